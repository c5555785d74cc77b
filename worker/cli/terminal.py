"""Writes for people: notes and errors on standard error, with users' text kept as text."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

FAILED, BAD_INPUT, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130  # exit statuses


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal spelled out as an escape."""
    if text.isprintable():
        return text
    return "".join(char if _is_safe(char) else char.encode("unicode_escape").decode() for char in text)


def _is_safe(char: str) -> bool:
    # Joiners belong to emoji and to Persian and Indic words; the others are ordinary spaces.
    return char.isprintable() or char in "\u200c\u200d\u00a0\u2009\u202f\u3000"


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
        threading.Thread(target=stop.set).start()  # this thread may hold the event's lock

    usual = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        restore()
