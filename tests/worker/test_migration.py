"""From the older formats to the present one, whenever the leader dies."""

import sys
from datetime import timedelta

import orjson
import pytest
from xxhash import xxh3_64_digest

from miner import Query
from tests.oracle import answer
from tests.shop import triples
from tests.worker.changelog import compacted, stored_in
from tests.worker.shard import Led, left_by
from tests.worker.test_stored import NORTH
from worker.errors import Failure
from worker.state import format1
from worker.state.records import FORMAT, STATE

GIVEN = {"window": timedelta(days=30), "stream_field": "store", "min_utility": "0.000001", "gross": True}
older_formats = pytest.mark.parametrize("number", range(1, FORMAT))
DISCOUNTED = {
    "store": "east",
    "time": "2026-03-08T00:00:00Z",
    "items": [{"item": "tea", "price": 10, "quantity": 1, "discount": 4}],
}


def format_of(value):
    return value[len(b"iih")]


def released(number, **changes):
    """The stored changelog of that format, with other fields in its last state."""
    records, mark = stored_in(number), b"iih%c" % number
    at = max(index for index, (key, _) in enumerate(records) if key == STATE)
    state = orjson.loads(records[at][1][12:])
    payload = orjson.dumps(state | changes | {"basis": state["basis"] | changes.get("basis", {})})
    records[at] = STATE, mark + xxh3_64_digest(mark + STATE + payload) + payload
    return records


def upgrading(number=1):
    return left_by(released(number, offsets={"0": 0}))


def store_released(shop, number):
    shop.create(partitions=2)
    for partition, count in enumerate([9, 2]):
        shop.send([b"counted long ago"] * count, partition=partition)
    shop.create(shop.changelog, config={"cleanup.policy": "compact"})
    shop.send_keyed(released(number, basis={"input_topic": shop.input}, outputs=[]), shop.changelog)


@older_formats
def test_a_migration_that_is_cut_short_after_any_commit_ends_the_same(number):
    given = GIVEN | {"rewrite_bytes": 1, "deletes_per_commit": 3, "chunk_bytes": 1}
    whole = Led(upgrading(number), **given).drain()
    assert len(whole.commits) > 2
    for count in range(1, len(whole.commits)):
        given["chunk_bytes"] = 2**20 * (count % 2)  # the next leader may cut its chunks otherwise
        killed = upgrading(number)
        killed.commits = whole.commits[:count]
        led = Led(Led(killed, **given).drain(), **given).drain()
        assert triples(led.latest()["north"]["patterns"]) == answer(NORTH, Query(min_utility=0))
        versions = [s["version"] for s in led.sets() if s["stream"] == "süd/1"]
        assert versions == list(range(8, 8 + len(versions)))
        live = dict(compacted(led.changelog()))
        assert not [key for key in live if key.startswith(format1.KINDS)]
        assert format_of(live[STATE]) == FORMAT


@pytest.mark.parametrize(("given", "is_published"), [({}, False), ({"min_utility": 1}, True)])
def test_a_migration_publishes_only_the_sets_that_it_can_change(given, is_published):
    unbounded = GIVEN | {"window": None}
    view = Led(upgrading(2), reconfigure=True, **unbounded).replica.state.views[""]
    as_in_format_2 = {name: value for name, value in view.items() if name not in ("given", "changes")}
    old = left_by(released(2, offsets={"0": 0}, window=None, views={"": as_in_format_2}))
    led = Led(old, **unbounded | given).count()
    assert format_of(dict(led.changelog())[STATE]) == FORMAT
    assert bool(led.sets()) == is_published


def test_spelling_out_a_default_publishes_nothing():
    led = Led(top_k=1).count({"items": {"tea": 1}})
    assert Led(led, top_k=1, rank="utility").count().sets() == led.sets()


@older_formats
def test_a_group_from_before_discounts_needs_gross_until_it_is_reconfigured(number):
    def earned(led):
        return led.drain(DISCOUNTED).latest()["east"]["total_utility"]

    old = left_by(
        released(number, offsets={"0": 0}, **{"rules": {"gross": "inherited"}} if number == 2 else {})
    )
    net = GIVEN | {"gross": False}
    led = Led(old, **GIVEN)
    assert earned(led) == 10
    for before in (old, led):
        with pytest.raises(Failure, match=r"with --gross.*--reconfigure"):
            Led(before, **net)
    led = Led(led, reconfigure=True, **net)
    assert earned(led) == 16
    assert earned(Led(led, **net)) == 22


@older_formats
def test_a_worker_that_is_killed_while_it_migrates_loses_nothing(number, shop, work, tmp_path):
    store_released(shop, number)
    trap, options = (
        tmp_path / "trap",
        ["--window", "30d", "--stream-field", "store", "--gross", "--session-timeout", "1"],
    )
    trap.write_text("SIGKILL before send_offsets_to_transaction")  # the log is committed, the state is not
    rigged = [sys.executable, "-m", "tests.faults.rigged"]
    shop.worker(*options, env={"RIG_TRAP": str(trap)}, program=rigged).finish(-9)
    last = {message.key(): message.value() for message in shop.read(shop.changelog)}
    assert {format_of(value) for key, value in last.items() if key.startswith(b"log/") and value} >= {FORMAT}
    assert format_of(last[STATE]) == number

    work.drain(**GIVEN)
    assert triples(work.latest()["north"]["patterns"]) == answer(NORTH, Query(min_utility=0))
    assert (work.latest()["süd/1"]["version"], shop.read(shop.rejected)) == (8, [])


@older_formats
def test_a_backup_of_an_older_format_is_restored_whole(number, shop, work, iihum, tmp_path):
    store_released(shop, number)
    iihum("backup", file := str(tmp_path / "shop.backup"))
    shop.delete(shop.changelog)
    iihum("restore", file, "--resume", "same")
    work.drain(**GIVEN)
    assert triples(work.latest()["north"]["patterns"]) == answer(NORTH, Query(min_utility=0))
