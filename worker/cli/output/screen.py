"""A table that is drawn again in place as sets arrive."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live

from worker.cli.output.layout import Line, fitted, plain
from worker.cli.output.table import pattern_lines, title
from worker.protocol.reading import Message, summarize, to_result
from worker.text import counted

_MEMORY = 3.0  # an arrow compares a pattern's place with its place this many seconds ago
_MOST_ROWS = 30
_LEAST_ROWS = 5
_FRAME = 8  # lines around a table's rows, with room for a hint

Places = dict[tuple[str, ...], int]


class Screen:
    """Holds the latest set of each stream, and shows as many streams as fit."""

    def __init__(self, live: Live, labels: Mapping[str, str], rows: int | None) -> None:
        self._live, self._labels, self._rows = live, labels, rows
        self._sets: dict[str, Message] = {}
        self._history: dict[str, deque[tuple[float, Places]]] = {}

    def add(self, message: Message) -> None:
        self._sets[message["stream"]] = message

    def drop(self, streams: Iterable[str]) -> None:
        for stream in streams:
            self._sets.pop(stream, None)
            self._history.pop(stream, None)

    def refresh(self, heading: str, footer: str) -> None:
        height = self._live.console.height - 4
        shown = sorted(self._sets)[: max(1, height // ((self._rows or _LEAST_ROWS) + _FRAME))]
        rows = self._rows or max(1, min(_MOST_ROWS, height // max(1, len(shown)) - _FRAME))
        table = [Line([plain(heading, "bold magenta")]), Line([])]
        for stream in shown:
            table += [*self._draw(self._sets[stream], rows), Line([])]
        if hidden := len(self._sets) - len(shown):
            footer = f"{counted(hidden, 'more stream')} not shown. {footer}"
        table.append(Line([plain(footer, "dim")]))
        self._live.update(fitted(table, self._live.console, cut=True), refresh=True)

    def _draw(self, message: Message, rows: int) -> Iterator[Line]:
        now = time.monotonic()
        places = {tuple(pattern["items"]): n for n, pattern in enumerate(message["patterns"][: rows + 100])}
        history = self._history.setdefault(message["stream"], deque())
        history.append((now, places))
        while len(history) > 1 and history[1][0] <= now - _MEMORY:
            history.popleft()
        before = history[0][1] or places
        result = to_result(message)
        result = result.labelled({**result.labels, **self._labels})
        moves = [before[items] - n if items in before else None for items, n in list(places.items())[:rows]]
        return pattern_lines(result, summarize(result), rows, title(message), moves)


@contextmanager
def screen(labels: Mapping[str, str], rows: int | None) -> Iterator[Screen]:
    """The last table stays on the terminal afterwards."""
    with Live(console=Console(), auto_refresh=False, vertical_overflow="crop") as live:
        yield Screen(live, labels, rows)
