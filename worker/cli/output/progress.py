"""A progress bar on standard error, which shows only on a terminal and only for work that lasts."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from worker.cli.terminal import say
from worker.text import printable

_PATIENCE = 0.5  # seconds before a bar appears


@dataclass
class Bar:
    """The work sets `done`, and another thread draws it."""

    doing: str
    total: float | None
    done: float = 0


def _draw(bar: Bar, finished: threading.Event, against_clock: bool) -> None:
    began = time.monotonic()
    if finished.wait(_PATIENCE):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[note]}"))
    console = Console(stderr=True)
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
    ) as shown:
        task = shown.add_task(printable(bar.doing), total=bar.total, note="")
        while not finished.is_set():
            seconds = time.monotonic() - began
            if against_clock:
                done, note = seconds, f"{seconds:.0f} s of at most {bar.total:g} s"
            elif bar.total:
                done, note = bar.done, f"{bar.done:,} of {bar.total:,}"
            else:
                done, note = 0, f"{bar.done:,}" if bar.done else f"{seconds:.0f} s"
            shown.update(task, completed=done, note=note, refresh=True)
            finished.wait(0.1)


@contextmanager
def progress(doing: str, total: float | None = None, *, against_clock: bool = False) -> Iterator[Bar]:
    """Show a bar during the block. `against_clock` fills it as `total` seconds pass."""
    bar, finished = Bar(doing, total), threading.Event()
    if not sys.stderr.isatty():
        yield bar
        return
    drawer = threading.Thread(target=_draw, args=(bar, finished, against_clock), daemon=True)
    drawer.start()
    try:
        yield bar
    finally:
        finished.set()
        drawer.join()


def compile_once() -> None:
    """On the first start after an install, say why it takes a while."""
    from miner.warmup import compile_kernels, is_compiled

    if not is_compiled():
        say("First start: compiling the search for this machine, which takes about half a minute.")
        with progress("Compiling"):
            compile_kernels()
