"""Keeps Ctrl-C from leaving a change half made."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which cost ten times as much
import signal
from threading import current_thread, main_thread
from typing import Any

_STOPPING = [int(getattr(signal, name)) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(signal, name)]


class Uninterrupted:
    """Puts off the handlers of these signals until the end. If one then raises, that gets the `note`."""

    def __init__(self, note: str = "") -> None:
        self._note = note
        self._handlers: dict[int, Any] = {}
        self._caught: dict[int, None] = {}

    def __enter__(self) -> None:
        if current_thread() is main_thread():  # which alone runs handlers
            try:
                for number in _STOPPING:
                    if callable(handler := _signal.getsignal(number)):
                        self._handlers[number] = handler
                        _signal.signal(number, self._catch)
            except BaseException:  # from a handler that was not yet put off
                self.__exit__()
                raise

    def __exit__(self, *_: object) -> None:
        try:
            self._restore(list(self._handlers))
            for number in self._caught:
                signal.raise_signal(number)
        except BaseException as error:
            if self._note:
                error.add_note(self._note)
            raise

    def _catch(self, number: int, _: object) -> None:
        self._caught[number] = None

    def _restore(self, numbers: list[int]) -> None:
        """All of them, even if one that is back in place raises meanwhile."""
        if numbers:
            try:
                _signal.signal(numbers[0], self._handlers[numbers[0]])
            finally:
                self._restore(numbers[1:])
