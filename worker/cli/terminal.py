"""Writes for people: notes and errors on standard error, with users' text kept as text."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from worker.text import printable

FAILED, BAD_INPUT, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130  # exit statuses


def say(text: str) -> None:
    """Write a note for the user to standard error."""
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


_NOTES = _Notes()


def show_notes() -> None:
    """Pass on what the library logs, such as the columns that it chose."""
    logger = logging.getLogger("miner")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NOTES)


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """During the block, the first Ctrl-C or SIGTERM only sets the event. A second acts as usual."""
    stop = threading.Event()

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        restore()
        setter = threading.Thread(target=stop.set)  # this thread may hold the event's lock
        setter.start()
        setter.join(0.1)

    usual = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        restore()
