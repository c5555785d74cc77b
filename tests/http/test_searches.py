"""A costly query holds up nothing else. Here one is costly for exactly as long as the test wants."""

from queue import Queue
from threading import current_thread

import pytest

from miner.asking.datasets import Datasets
from tests.http.inside import served, small_source
from tests.processes import PATIENCE, wait_for
from tests.worker.costly import make_costly
from worker.http.searches import MAX_WAITING


@pytest.fixture
def stalled(monkeypatch):
    """A client, and the `stop` of each search on a snapshot, which goes on until that is set."""
    source, stops = small_source(), Queue()
    make_costly(monkeypatch, lambda stop: stops.put(stop) or stop.wait(PATIENCE))
    with served(source) as client:
        yield client, stops, source


def searches(client):
    [line] = [
        line for line in client.get("/metrics").body.splitlines() if line.startswith(b"iihum_serve_searches")
    ]
    return float(line.split()[1])


def test_suggestions_views_and_commits_go_on_beside_it(stalled):
    client, stops, source = stalled
    caller = client.send("/v1/patterns", top_k=1)
    stop = stops.get(timeout=PATIENCE)
    assert client.json("recommendations", item="oolong")["recommendations"][0]["item"] == "milk"
    assert client.json("patterns")["patterns"][0]["items"] == ["milk", "oolong"]
    with source.changing():
        assert not stop.is_set()
    caller.close()
    assert stop.wait(PATIENCE)


def test_the_queue_is_short_and_empties_as_callers_leave(stalled):
    client, stops, _ = stalled
    callers = [client.send("/v1/patterns", top_k=k) for k in range(1, MAX_WAITING + 2)]
    wait_for(lambda: searches(client) == MAX_WAITING + 1, "a full queue")
    refused = client.get("/v1/patterns", top_k=99)
    assert (refused.status, refused.headers["retry-after"]) == (429, "1")
    for caller in callers:
        caller.close()
    wait_for(lambda: searches(client) == 0, "an empty queue")
    assert all(stop.is_set() for stop in stops.queue)


def test_callers_share_a_search_which_outlives_one_of_them(stalled):
    client, stops, _ = stalled
    first, second = (client.send("/v1/patterns", top_k=1) for _ in range(2))
    stop = stops.get(timeout=PATIENCE)
    assert searches(client) == 1
    first.close()
    wait_for(lambda: b'status="499"} 1' in client.get("/metrics").body, "the first caller to be gone")
    assert not stop.is_set()
    stop.set()
    assert second.getresponse().status == 200
    assert stops.empty()


def test_a_request_that_waits_for_a_large_commit_holds_up_no_other():
    source = small_source()
    with served(source) as client:
        with source.changing():
            paths = "recommendations", "items", "streams", "views", "patterns"
            callers = [client.send(f"/v1/{path}") for path in paths]
            assert [client.get(path).status for path in ("/healthz", "/v1/status", "/metrics")] == [200] * 3
        assert [caller.getresponse().status for caller in callers] == [200] * len(paths)


def test_a_cart_with_filters_at_a_level_never_groups_the_orders_on_the_event_loop(monkeypatch):
    source, threads, find = small_source(), set(), Datasets.find
    source.holder("").describe(levels={"aisle": {"oolong": "drinks", "milk": "dairy"}})
    monkeypatch.setattr(Datasets, "find", lambda *given: threads.add(current_thread().name) or find(*given))
    with served(source) as client:
        for item in "milk", "oolong", "milk":
            client.json("recommendations", level="aisle", exclude=item)
    assert threads
    assert "http" not in threads


def test_suggestions_leave_out_what_the_view_excludes():
    for query, expected in ({}, ["milk"]), ({"exclude": ["milk"]}, []):
        with served(small_source(**query)) as client:
            found = client.json("recommendations", item="oolong")["recommendations"]
        assert [one["item"] for one in found] == expected


def test_servers_of_the_same_orders_have_the_same_identity_and_no_others():
    first, same, other = (small_source([{"time": f"2021-01-0{day}"}]) for day in (1, 1, 2))
    assert first.identity == same.identity != other.identity
