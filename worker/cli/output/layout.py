"""Lays out styled lines. Users' text enters only through `plain`, so it is never markup or an escape."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from worker.text import printable

if TYPE_CHECKING:
    from rich.console import Console, Group

    from miner.result import Table

_GAP = "  "
_NARROWEST_TEXT = 20

Cell = tuple[str, str]  # text and its style


class Line(NamedTuple):
    """What wraps or is cut at the edge of a terminal is `text`, never the figures before it."""

    text: list[Cell]
    figures: Sequence[Cell] = ()


def plain(text: str, style: str) -> Cell:
    return printable(text), style


def figures(table: "Table", rows: int) -> dict[str, list[Cell]]:
    """The first rows of the columns that a screen shows, by heading. The first column is bold."""
    places = table.places(rows)
    return {
        column.heading: [(text, "" if index else "bold") for text in column.spelled(rows, places)]
        for index, column in enumerate(map(table.column, table.shown))
    }


def ranks(rows: int) -> dict[str, list[Cell]]:
    return {"#": [(str(rank), "") for rank in range(1, rows + 1)]}


def grid(columns: Mapping[str, Sequence[Cell]], heading: str, texts: Sequence[list[Cell]]) -> Iterator[Line]:
    """Columns of figures, of which the empty ones are left out, and then one of text."""
    aligned = zip(*(_aligned(name, cells) for name, cells in columns.items() if cells), strict=True)
    return map(Line, [[(heading, "bold cyan")], *texts], aligned)


def _aligned(heading: str, cells: Sequence[Cell]) -> list[Cell]:
    column = [(heading, "bold cyan"), *cells]
    width = max(len(text) for text, _ in column)
    return [(text.rjust(width) + _GAP, style) for text, style in column]


def fitted(lines: Iterable[Line], console: "Console", cut: bool = False) -> "Group":
    """The lines for a terminal. Long text wraps under its heading, or is `cut`."""
    from rich.console import Group
    from rich.text import Text

    fit = []
    for line in lines:
        left, text = Text.assemble(*line.figures), Text.assemble(*line.text)
        width = max(_NARROWEST_TEXT, console.width - len(left))
        is_cut = cut and bool(left)
        for piece in text.wrap(console, width, overflow="ellipsis" if is_cut else "fold", no_wrap=is_cut):
            fit.append(left + piece)
            left = Text(" " * len(left))
    return Group(*fit)


def write_lines(file: BinaryIO, lines: Iterable[Line]) -> None:
    """Off a terminal a row is never wrapped, so that it can be searched for."""
    is_standard = file is sys.stdout.buffer
    if is_standard and (sys.stdout.isatty() or os.environ.keys() & {"FORCE_COLOR", "TTY_COMPATIBLE"}):
        from rich.console import Console

        if (console := Console()).is_terminal:
            console.print(fitted(lines, console))
            return
    text = "".join("".join(text for text, _ in (*line.figures, *line.text)) + "\n" for line in lines)
    file.write(text.encode(sys.stdout.encoding if is_standard else "utf-8", "backslashreplace"))
    file.flush()
