"""A made-up chain with all that a page can get wrong, and the words in which tests work the page."""

import csv
import random
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.http.served import FORMULA, IMAGE, SCRIPT

MUGS = [f"mug {n}" for n in range(40)]
CATALOG = {
    "tea": ("Green tea", "drinks"),
    "milk": ("Oat milk", "drinks"),
    "bread": (IMAGE, "bakery"),
    "jam": ("Fig jam", "pantry"),
    "creme": ("Crème brûlée", "dairy"),
    "coffee": ("İstanbul coffee", "drinks"),
    "ice": ("Ice", "frozen"),
    "l1": ("Lime", "fruit"),
    "l2": ("Lime", "pantry"),
    "post": ("Postage", "fees"),
    SCRIPT: ("", "toys"),
    FORMULA: ("", "games"),
} | dict.fromkeys(MUGS, ("", "mugs"))
VIEWS = """
[views.stores]
exclude = ["post"]

[views.chain]
total = true
window = "14d"

[views.long]
total = true
min-share = "0.1%"

[views.latest]
window = 100

[views.year]
window = "365d"

[views.categories]
level = "Category"

[views.brief]
window = "30m"
"""
# Closed sold only in the first days.
STORES = ["10", "9", "Zürich"]
COUNT = 1200
_END = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)


def orders():
    """Sixty-two days, in whose middle crème with coffee takes over from ice with lime."""
    dice = random.Random(1)
    for n in range(COUNT):
        season = (
            ("creme", "coffee") if n > COUNT * 0.55 else ("ice", "l1") if n < COUNT / 2 else ("l2", "ice")
        )
        pair = dice.choice([("tea", "milk"), ("tea", "milk"), ("bread", "jam"), (SCRIPT, FORMULA), season])
        yield {
            "id": f"o-{n}",
            "time": f"{_END - timedelta(days=62 * (COUNT - n) / COUNT):%Y-%m-%dT%H:%M:%S}Z",
            "store": "Closed" if n < 12 else STORES[n % 3],
            "customer": f"c-{n % 97}",
            "items": dict.fromkeys(pair, 14.5) | dict.fromkeys([*dice.sample(MUGS, 2), "post"], 1.25),
        }


def write_files(folder):
    """Writes orders.csv, and gives the options that a file and a group share."""
    heads = ["id", "time", "store", "customer"]
    lines = [
        [*map(order.get, heads), item, 1, price, f"aisle {len(item)}"]
        for order in orders()
        for item, price in order["items"].items()
    ]
    tables = {
        "orders.csv": [["order", *heads[1:], "item", "quantity", "price", "department"], *lines],
        "catalog.csv": [("item", "label", "Category"), *((item, *row) for item, row in CATALOG.items())],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
    (folder / "views.toml").write_text(VIEWS)
    return ["--catalog", folder / "catalog.csv", "--config", folder / "views.toml"]


def bundles(page, panel="bundles"):
    return page.locator(f"#{panel} tbody th")


def summary(page, panel="bundles"):
    return page.locator(f"#{panel} .summary").first


def search(page, label, text):
    """Gives what is offered."""
    page.get_by_role("combobox", name=label, exact=True).focus()
    page.keyboard.insert_text(text)
    return page.get_by_role("listbox").get_by_role("option")


def pick(page, label, text):
    """By keyboard alone."""
    search(page, label, text)
    page.keyboard.press("Enter")


def says(page, word):
    expect(page.locator("#freshness")).to_have_text(word)


def download(page, group, button, folder):
    with page.expect_download() as started:
        page.get_by_role("group", name=group).get_by_role("button", name=button).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path
