"""Works the page in Chromium on large data, and writes a table in docs/serve.md.

`python -m benchmarks.browser`. It needs the public data sets, and fails if an answer or a task is too large.
"""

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

MOST_BYTES, MOST_MILLISECONDS = 200_000, 100

CHAIN = [FOLDER / "journey_lines.parquet", "--catalog", FOLDER / "journey_catalog.csv.gz"]
CHAIN_OPTIONS = ["--stream-column", "store", "--utility-column", "net_sales"]
LONG = [FOLDER / "chess.txt.gz", "--top-k", 10_000, "--min-size", 12]

# A browser reports only the tasks that take over 50 ms.
_NOTE_TASKS = """
window.longest = 0;
new PerformanceObserver((list) => {
  for (const task of list.getEntries()) longest = Math.max(longest, task.duration);
}).observe({ type: "longtask", buffered: true });
"""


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


def measure(
    browser: Browser, arguments: Sequence[object], work: Callable[[Page], None]
) -> tuple[int, int, int]:
    """How many answers came, the bytes of the largest, and the milliseconds of the longest task."""
    with (
        TemporaryDirectory() as folder,
        Process([*IIHUM, "serve", "--port", 0, *arguments], Path(folder)) as server,
    ):
        page, sizes = browser.new_page(viewport={"width": 1280, "height": 900}), []
        page.add_init_script(_NOTE_TASKS)
        page.on("response", lambda response: sizes.append(int(response.headers["content-length"])))
        page.goto(client_of(server).address)
        settle(page)
        work(page)
        longest = round(page.evaluate("longest"))
        page.close()
        return len(sizes), max(sizes), longest


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        found = {
            "`journey`, with 457 stores": measure(browser, [*CHAIN, *CHAIN_OPTIONS], browse_chain),
            "`chess`, 10,000 patterns of 12 items or more": measure(browser, LONG, browse),
        }
    rows: list[list[Cell]] = [
        [name, answers, size / 1000, longest or "under 50"]
        for name, (answers, size, longest) in found.items()
    ]
    print(*rows, sep="\n")
    write_table("page", ["Data", "Answers", "Largest answer, KB", "Longest task, ms"], rows)
    if any(size > MOST_BYTES or longest > MOST_MILLISECONDS for _, size, longest in found.values()):
        raise SystemExit(f"no answer may pass {MOST_BYTES:,} bytes, and no task {MOST_MILLISECONDS} ms")


if __name__ == "__main__":
    main()
