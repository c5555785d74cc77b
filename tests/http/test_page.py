"""The page's jobs, in Chromium, on a file."""

import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from miner.common.times import to_time
from miner.ledger.coverage import Coverage
from miner.ledger.live_history import LiveHistory
from tests.http.inside import served, small_source
from tests.http.served import FORMULA, IMAGE, SCRIPT
from worker.http.settings import Serving


def bundles(page, panel="bundles"):
    return page.locator(f"#{panel} tbody th")


def pick(page, label, text):
    """By keyboard alone."""
    page.get_by_role("combobox", name=label, exact=True).focus()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def test_it_shows_bundles_and_trends_with_names_as_text(page, plain):
    page.goto(plain.address)
    expect(bundles(page).first).to_have_text("Oat milk + Green tea")
    assert {f"{SCRIPT} + {FORMULA}", f"{IMAGE} + Fig jam"} <= set(bundles(page).all_inner_texts())
    first = page.locator("#bundles tbody tr").first
    best = plain.json("patterns")["patterns"][0]
    assert first.locator("data").evaluate_all("all => all.map(one => +one.value)") == [
        float(best["surplus"]),
        float(best["utility"]),
    ]
    surplus, utility = (bar.bounding_box()["width"] for bar in first.locator("rect").all())
    assert abs(surplus / utility - float(best["surplus"] / best["utility"])) < 0.05
    page.get_by_label("Period").select_option(label="Last 30 days")
    expect(page).to_have_url(re.compile("window=30d"))
    expect(bundles(page, "rise").first).to_have_text(re.compile("Cocoa . Cream"))
    expect(bundles(page, "fall").first).to_have_text(re.compile("Ice . Lime"))
    assert page.locator("main img, main script").count() == 0


def test_filters_and_the_cart_work_by_keyboard_and_live_in_the_address(page, plain):
    page.goto(plain.address)
    expect(page.locator("#suggestions li").first).to_contain_text("A best seller")
    pick(page, "Add to the cart", "<scr")
    expect(page.locator("#suggestions li").first).to_contain_text(f"{FORMULA}In 100% of orders with {SCRIPT}")
    pick(page, "Item", "fig")
    expect(bundles(page).first).to_have_text(f"{IMAGE} + Fig jam")
    page.reload()
    expect(page.get_by_role("button", name="With Fig jam")).to_be_visible()
    expect(page.locator("#cart button")).to_have_text([SCRIPT])
    expect(bundles(page).first).to_have_text(f"{IMAGE} + Fig jam")
    page.get_by_role("button", name="With Fig jam").press("Enter")
    expect(bundles(page).first).to_have_text("Oat milk + Green tea")
    page.get_by_label("What to do with the item").select_option("exclude")
    pick(page, "Item", "green")
    expect(bundles(page).filter(has_text="Green tea")).to_have_count(0)
    page.go_back()
    expect(bundles(page).first).to_have_text("Oat milk + Green tea")


def test_the_cart_says_when_orders_wait_or_are_missing(page, monkeypatch):
    orders = [{"time": "2021-03-09T12:00:00Z"}] * 25 + [{"time": "2024-03-09T12:00:00Z"}]
    with served(small_source(orders, timedelta(days=7))) as client:
        page.goto(client.address)
        warnings = page.locator("#suggestions .warning")
        expect(warnings).to_have_text(["1 more order is not counted yet."])
        deleted = Coverage(25, deleted_through=to_time(datetime(2021, 3, 8, tzinfo=UTC)))
        monkeypatch.setattr(LiveHistory, "coverage", deleted)
        page.reload()
        expect(warnings).to_have_text([re.compile("Orders are missing: the orders up to 2021-03-08")])


def test_the_pickers_choose_view_stream_and_level(page, viewed):
    page.goto(viewed.address)
    summary = page.locator("#bundles .summary")
    page.get_by_label("Stream", exact=False).first.select_option("B")
    worth = viewed.json("patterns", stream="B")["total_utility"]
    expect(summary).to_have_text(f"600 orders worth {worth:,}.")
    page.locator("#view").select_option("chain")
    expect(summary).to_contain_text(f"{viewed.json('patterns', view='chain')['transactions']} orders")
    page.locator("#level").select_option("category")
    expect(bundles(page).filter(has_text="bakery + pantry").first).to_be_visible()
    page.goto(f"{viewed.address}?view=gone")
    expect(page.locator("#bundles")).to_contain_text("There is no view 'gone'")


def test_a_download_is_what_is_shown_and_the_report_stands_alone(page, plain, tmp_path):
    page.goto(f"{plain.address}?exclude=tea")
    expect(bundles(page).first).to_be_visible()
    shown = bundles(page).all_text_contents()
    for button in ("CSV", "Report"):
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    assert (tmp_path / "bundles.csv").read_bytes() == plain.get(
        "/v1/patterns", exclude="tea", format="csv"
    ).body
    page.goto((tmp_path / "bundles.html").as_uri())
    assert page.locator("tbody th").all_text_contents() == shown
    assert page.locator("rect").first.bounding_box()["width"] > 20


def test_it_fits_a_phone(page, viewed):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{viewed.address}?cart={IMAGE}&include=bread")
    for panel in ("bundles", "rise"):
        expect(page.locator(f"#{panel} .summary")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_it_asks_for_the_token_and_says_when_the_server_has_gone(page):
    with served(small_source(), Serving(token="sesame")) as client:
        page.goto(client.address)
        for token, outcome in (("wrong", "That is not this server's token"), ("sesame", "milk + oolong")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(outcome).first).to_be_visible()
        assert "sesame" not in page.url
    expect(page.locator("#trouble")).to_contain_text("The server does not answer. What you see is from")
    why = "Fewer than 10 orders hold it, which is too few to rule out chance."
    assert bundles(page).first.inner_text().splitlines() == ["milk + oolong", why]


def test_it_says_that_orders_wait(page):
    times = ["2021-03-09T12:00:00Z"] * 20 + ["2024-03-09T12:00:00Z"]
    with served(small_source([{"time": time} for time in times], timedelta(days=7))) as client:
        page.goto(client.address)
        expect(page.locator("#bundles .warning")).to_contain_text("1 more order is not counted yet.")
