"""Saves a frame of the demo's terminal, and two pictures of the page in Chromium: `make picture`."""

import io
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, expect, sync_playwright
from rich.console import Console
from rich.text import Text

from tests.http.served import client_of
from tests.processes import IIHUM, PATIENCE, Process

_DOCS = Path(__file__).parent
_WIDTH = 108
_NEXT_FRAME = re.compile(r"\r\x1b\[2K(?:\x1b\[1A\x1b\[2K)*")  # a live table erases its lines, bottom up


def frames() -> list[str]:
    ours, theirs = pty.openpty()
    terminal = {"TERM": "xterm-256color", "COLUMNS": str(_WIDTH), "LINES": "40"}
    command = [sys.executable, "-m", "worker", "demo", "--seconds", "7.5", "--rows", "12"]
    seen = b""
    with subprocess.Popen(command, stdout=theirs, env=os.environ | terminal) as demo:
        os.close(theirs)
        with suppress(OSError):  # how Linux reports the end of a terminal
            while chunk := os.read(ours, 2**16):
                seen += chunk
    if demo.returncode:
        sys.exit(demo.returncode)
    return _NEXT_FRAME.split(seen.decode().replace("\r\n", "\n"))


def save_terminal() -> None:
    frame = next(frame for frame in reversed(frames()) if "Ctrl-C" in frame)
    console = Console(record=True, width=_WIDTH, file=io.StringIO())
    console.print(Text.from_ansi(frame))
    picture = console.export_svg(title="make demo", unique_id="demo")
    picture = re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.S)  # it would be fetched from the web
    (_DOCS / "demo.svg").write_text(picture, encoding="utf-8")


def save_list(page: Page, folder: Path) -> None:
    with Process([*IIHUM, "demo", "--seconds", PATIENCE], folder) as demo:
        address = demo.wait_for(lambda: re.search(r"http://\S+", demo.log), "the address")[0]
        page.goto(f"{address}?cart=pasta&cart=pesto")
        expect(page.locator("#bundles tbody tr").first).to_contain_text("charcoal")  # the first promotion
        expect(page.locator("#freshness")).to_have_text("Live")
        page.screenshot(path=_DOCS / "pictures/page.png")
        demo.stop()


def save_bundle(page: Page, folder: Path) -> None:
    with (year := folder / "year.csv").open("w") as file:
        subprocess.run([sys.executable, _DOCS.parent / "examples/year.py"], stdout=file, check=True)
    with Process([*IIHUM, "serve", year, "--stream-column", "store", "--port", 0], folder) as server:
        page.goto(f"{client_of(server).address}?bundle=cream&bundle=strawberries")
        expect(page.locator("#freshness")).to_have_text("Read from a file")
        page.locator("#bundle-card").screenshot(path=_DOCS / "pictures/bundle.png")


if __name__ == "__main__":
    save_terminal()
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright, TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for save in (save_list, save_bundle):
            save(browser.new_page(viewport={"width": 1280, "height": 880}), Path(folder))
