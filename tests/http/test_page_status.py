"""What the page says while servers, workers and orders come and go."""

import re
import socket
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.http import chain
from tests.http.chain import bundles, pick, says, summary
from tests.http.inside import served, small_source
from tests.http.proxy import Proxy
from tests.http.served import client_of
from tests.processes import IIHUM, Process
from worker.http.settings import Serving
from worker.http.source import FileSource


def kinds(client):
    return [notice["kind"] for notice in client.json("status")["notices"]]


def test_a_server_that_comes_back_on_a_newer_file_shows_its_figures(page):
    with served(small_source()) as first:
        page.goto(first.address)
        expect(summary(page)).to_contain_text("3 orders")
        why = "Fewer than 10 orders hold it, which is too few to rule out chance."
        assert bundles(page).first.inner_text().splitlines() == ["milk + oolong", why]
    says(page, "Not up to date")
    expect(page.locator("#notices")).to_contain_text("The server does not answer. It last gave figures on")
    expect(page.locator("#bundles")).to_have_attribute("data-state", "old")
    with served(small_source([{}] * 5), port=first.port):
        expect(summary(page)).to_contain_text("5 orders")
        says(page, "Read from a file")


def test_two_servers_behind_one_address_are_one_only_if_their_files_are(page):
    orders = [{"time": "2021-03-09T12:00:00Z"}] * 3
    with (
        served(small_source(orders)) as first,
        served(small_source(orders)) as twin,
        served(small_source([{}] * 5)) as newer,
        Proxy(first, twin) as proxy,
    ):
        page.goto(proxy.address)
        says(page, "Read from a file")
        proxy.routes = {"page/list": newer}
        page.get_by_label("Ranked by").select_option("utility")
        expect(page.locator("#bundles")).to_have_text(
            "The answer was about other orders than those named above."
        )
        proxy.clients = [newer]
        expect(summary(page)).to_contain_text("5 orders")


def test_a_files_origin_changes_with_its_customers_and_its_time_zone():
    def origin(customers, zone=UTC):
        orders = [{"time": "2021-03-09T12:00:00Z", "customer": name} for name in customers]
        return FileSource("orders", small_source(orders).holder(""), 2**50, zone).origin

    assert origin("abc") == origin("abc")
    assert len({origin("abc"), origin("aaa"), origin("abc", ZoneInfo("Asia/Tokyo"))}) == 3


def test_a_view_with_thousands_of_filters_still_gets_small_answers():
    gone = tuple(f"discontinued {number}" for number in range(2_000))
    source = small_source(exclude=gone)
    source.holder("").describe({item: item.title() for item in gone[:1_000]})
    with served(source) as client:
        answers = {route: client.get(f"/v1/page/{route}") for route in ("choices", "list", "cart")}
    assert all(one.status == 200 and len(one.body) < 10_000 for one in answers.values())
    assert b"more filters either." in answers["list"].body


def test_it_says_that_orders_wait_and_that_there_is_no_earlier_period(page):
    times = ["2021-03-09T12:00:00Z"] * 25 + ["2024-03-09T12:00:00Z"]
    with served(small_source([{"time": time} for time in times], timedelta(days=7))) as client:
        page.goto(client.address)
        for panel in ("bundles", "suggestions"):
            expect(page.locator(f"#{panel} .warning")).to_contain_text("1 more order is not counted yet.")
        expect(page.locator("#rise")).to_have_text("There is no earlier period to compare with.")
        assert kinds(client) == ["waiting"]
        page.goto(f"{client.address}?window=30d")
        expect(page.locator("#bundles")).to_contain_text("The orders of this period are not kept.")


def test_it_says_that_the_orders_do_not_cover_a_views_period(page):
    with served(small_source(window=timedelta(days=7), rank="rise")) as client:
        page.goto(client.address)
        expect(page.locator("#notices")).to_have_text("The orders do not reach back over the whole period.")
        expect(page.locator("#bundles .warning")).to_contain_text("This list is not complete.")
        assert kinds(client) == ["uncovered"]


def test_it_asks_for_the_token(page):
    with served(small_source(), Serving(token="sesame")) as client:
        page.goto(client.address)
        for token, outcome in (("wrong", "That is not this server's token"), ("sesame", "milk + oolong")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(outcome).first).to_be_visible()
        assert "sesame" not in page.url


def test_a_server_that_starts_before_its_broker_waits_and_says_so(page, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Process(
            [*IIHUM, "serve", "--port=0", f"--brokers=127.0.0.1:{silent.getsockname()[1]}"], tmp_path
        ) as server,
    ):
        page.goto(client_of(server, ready=False).address)
        expect(page.locator("#notices")).to_have_text("The server is waiting for Kafka.")
        says(page, "Waiting")
        assert server.stop() == 0


def test_it_follows_a_group_from_before_its_start_until_its_worker_stops(page, shop):
    serve = "serve", "--port", 0, "--token", "sesame"
    servers = [shop.start(*serve) for _ in range(2)]
    sold, notices = list(chain.orders()), page.locator("#notices")
    with Proxy(*(client_of(server, ready=False) for server in servers)) as proxy:
        page.goto(proxy.address)
        for token in ("wrong", "sesame"):
            expect(page.locator("#refused")).to_be_visible(visible=token == "sesame")
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
        expect(notices).to_contain_text("has not started")
        expect(page.locator("#login")).to_be_hidden()

        shop.create()
        shop.send([b"not an order"])
        worker = shop.worker("--stream-field", "store", "--window", "7d")
        expect(page.locator("#bundles .empty")).to_have_text("Every order so far was rejected.")
        expect(notices).to_contain_text("1 order could not be read")

        shop.send(sold[-30:-20])
        expect(summary(page)).to_contain_text("10 orders")
        says(page, "Live")
        expect(page.locator("#counted")).to_have_text(re.compile(r"Last count \w+ \d+, 20\d\d"))

        # Both servers go, and one comes back after further orders.
        assert [server.stop() for server in servers] == [0, 0]
        says(page, "Not up to date")
        pick(page, "Store", "9")
        shop.send(sold[-20:])
        proxy.clients = [client_of(shop.start(*serve), ready=False)]
        expect(summary(page)).to_contain_text("30 orders")
        says(page, "Live")

        proxy.failing = "page/list"
        shop.send([sold[-1] | {"id": "one more"}])
        says(page, "Not up to date")
        expect(page.locator("#bundles .warning")).to_contain_text("These figures are from")
        proxy.failing = None
        expect(summary(page)).to_contain_text("31 orders")
        says(page, "Live")

        assert worker.stop() == 0
        says(page, "Not up to date")
        expect(notices).to_contain_text("No worker")
        expect(summary(page)).to_contain_text("31 orders")


@pytest.mark.broker
def test_a_keyed_group_opens_on_its_total_and_its_stores_stay_chosen(page, shop):
    (config := shop.folder / "views.toml").write_text("[views.stores]\n[views.chain]\ntotal = true")
    shop.create(partitions=2)
    shop.send_keyed((order["store"], order) for order in list(chain.orders())[:112])
    shop.worker("--keyed", "--config", config)
    page.goto(client_of(shop.start("serve", "--port", 0), ready=False).address)
    expect(summary(page)).to_contain_text("112 orders")
    expect(page.locator("#suggestions")).to_contain_text("so it has no suggestions")
    expect(page.locator("#rise")).to_contain_text("keeps no earlier period")
    page.get_by_role("link", name="milk + tea").first.click()
    expect(bundles(page, "stores")).to_have_count(4)
    page.locator("#view").select_option("stores")
    expect(page).to_have_url(re.compile("stream=10"))
    expect(summary(page)).to_contain_text("34 orders")
