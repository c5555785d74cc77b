"""Keeps Ctrl-C from leaving a change half made."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread

_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]


@contextmanager
def uninterrupted(note: str = "") -> Iterator[None]:
    """Put off the handlers of these signals until the end. If one then raises, that gets the `note`."""
    if current_thread() is not main_thread():  # which alone runs handlers
        yield
        return
    caught: list[int] = []
    with ExitStack() as handlers:
        for number in _STOPPING:
            if callable(handler := signal.getsignal(number)):
                handlers.callback(signal.signal, number, handler)
                signal.signal(number, lambda received, _: caught.append(received))
        yield
    try:
        for received in dict.fromkeys(caught):
            signal.raise_signal(received)
    except BaseException as error:
        if note:
            error.add_note(note)
        raise
