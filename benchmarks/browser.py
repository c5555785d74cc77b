"""Works the page in Chromium on large data, and writes a table in docs/performance.md.

`python -m benchmarks.browser`. It needs the public data sets, and fails if an answer or a task is too large.
"""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Browser, Page, expect, sync_playwright

from benchmarks.page import Cell, write_table
from tests.data import FOLDER
from tests.http.chain import pick, search
from tests.http.served import client_of
from tests.processes import IIHUM, Process

MOST_KB, MOST_MILLISECONDS = 200, 100

CHAIN = [FOLDER / "journey_lines.parquet", "--catalog", FOLDER / "journey_catalog.csv.gz"]
CHAIN_OPTIONS = ["--stream-column", "store", "--utility-column", "net_sales"]
LONG = [FOLDER / "chess.txt.gz", "--top-k", 10_000, "--min-size", 12]
COSTLY = [FOLDER / "online_retail.csv.gz", "--min-share", "0.1%"]


def settle(page: Page) -> None:
    expect(page.locator("#freshness")).to_have_text("Read from a file", timeout=120_000)


def browse(page: Page) -> None:
    """Turn a page, open a bundle, search and fill the cart."""
    for step in (
        page.get_by_role("button", name="Next").click,
        page.locator("#bundles tbody a").first.click,
        lambda: page.get_by_label("Chart by").select_option("day"),
        page.get_by_role("link", name="All bundles").click,
        lambda: pick(page, "Add to the cart", "1"),
        page.locator("#cart button").wait_for,
    ):
        step()
        settle(page)


def browse_chain(page: Page) -> None:
    browse(page)
    expect(search(page, "Store", "3").last).to_contain_text("more match")
    page.keyboard.press("Escape")
    for step in (
        page.get_by_role("switch").check,
        lambda: pick(page, "Item or category", "soft drinks"),
        page.locator("#filters button").wait_for,
        lambda: pick(page, "Store", "367"),
        lambda: page.wait_for_url("**stream=367**"),
        lambda: page.get_by_label("Level").select_option("category"),
    ):
        step()
        settle(page)


def longest_task(trace: bytes, address: str) -> tuple[float, float]:
    """In milliseconds of the tab's main thread, and of the clock, which other programs can stretch."""
    events = json.loads(trace)["traceEvents"]
    # Chromium draws its own address bar as a web page too, in another process.
    parsed = (one for one in events if one["name"] == "ParseHTML" and address in json.dumps(one["args"]))
    main = {(one["pid"], one["tid"]) for one in parsed}
    tasks = [one for one in events if one["name"] == "RunTask" and (one["pid"], one["tid"]) in main]
    cpu, clock = (max(task.get(key, 0) for task in tasks) / 1000 for key in ("tdur", "dur"))
    return cpu, clock


def measure(
    browser: Browser, arguments: Sequence[object], work: Callable[[Page], None]
) -> tuple[float, float, float]:
    """The kilobytes of the largest answer, and the `longest_task`."""
    with (
        TemporaryDirectory() as folder,
        Process([*IIHUM, "serve", "--port", 0, *arguments], Path(folder)) as server,
    ):
        address, sizes = client_of(server).address, []
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("response", lambda response: sizes.append(int(response.headers["content-length"])))
        browser.start_tracing(categories=["devtools.timeline", "disabled-by-default-devtools.timeline"])
        page.goto(address)
        settle(page)
        work(page)
        cpu, clock = longest_task(browser.stop_tracing(), address)
        page.close()
    return max(sizes) / 1000, cpu, clock


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        found = {
            "`journey`, with 457 stores": measure(browser, [*CHAIN, *CHAIN_OPTIONS], browse_chain),
            "`chess`, 10,000 patterns of 12 items or more": measure(browser, LONG, browse),
            "`online_retail` 0.1%": measure(browser, COSTLY, browse),
        }
    rows: list[list[Cell]] = [[name, *figures] for name, figures in found.items()]
    rows.append(["Load average meanwhile", "", "", f"{os.getloadavg()[0]:.1f}"])
    write_table("page", ["Data", "Largest answer, KB", "Longest task, CPU ms", "By the clock, ms"], rows)
    if any(size > MOST_KB or clock > MOST_MILLISECONDS for size, _, clock in found.values()):
        raise SystemExit(f"no answer may pass {MOST_KB} KB, and no task {MOST_MILLISECONDS} ms")


if __name__ == "__main__":
    main()
