"""Draws an excerpt. Users' text enters only through `plain`, so it is never markup or an escape."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rich.console import Console, Group
from rich.text import Text

from worker.cli.output import wording
from worker.cli.output.excerpt import Excerpt, Row
from worker.text import printable

_GAP = "  "
_NARROWEST_ITEMS = 20

Cell = tuple[str, str]  # text and its style
Moves = Sequence[int | None]  # how many places each row has risen; None if it is new


class Line(NamedTuple):
    """What wraps or is cut at the edge of a terminal is `text`, never the figures before it."""

    text: list[Cell]
    figures: Sequence[Cell] = ()


def plain(text: str, style: str) -> Cell:
    return printable(text), style


def _display_names(rows: Sequence[Row], labels: Mapping[str, str]) -> dict[str, str]:
    """Each item's label, with the item beside it where two would look the same."""
    names = {item: labels.get(item) or item for row in rows for item in row.items}
    uses = Counter(names.values())
    return {
        item: name if uses[name] == 1 or name == item else f"{name} ({item})" for item, name in names.items()
    }


def _items(row: Row, names: Mapping[str, str]) -> list[Cell]:
    cells: list[Cell] = []
    places = max(map(wording.places, row.parts or ()), default=0)
    for index, item in enumerate(row.items):
        cells += [(" + ", "cyan"), plain(names[item], "")]
        if row.parts and len(row.items) > 1:
            cells.append((f" ({row.parts[index]:,.{places}f})", "dim"))
    return cells[1:]


def _lift(lift: float) -> str:
    return f"{lift:.2f}" if lift < 100 else f"{lift:,.0f}" if lift < 1e6 else f"{lift:.0e}"


def _move(places: int | None) -> Cell:
    if places is None:
        return "new", "bold green"
    return (f"↑{places}", "green") if places > 0 else (f"↓{-places}" if places else "", "red")


def _aligned(heading: str, cells: list[Cell]) -> list[Cell]:
    column = [(heading, "bold cyan"), *cells]
    width = max(len(text) for text, _ in column)
    return [(text.rjust(width) + _GAP, style) for text, style in column]


def _grid(rows: Sequence[Row], labels: Mapping[str, str], moves: Moves | None) -> Iterator[Line]:
    names, places = _display_names(rows, labels), max(wording.places(row.utility) for row in rows)
    columns = {
        "#": [(str(rank), "") for rank in range(1, len(rows) + 1)],
        " " * 4: list(map(_move, moves or ())),
        "Utility": [(f"{row.utility:,.{places}f}", "bold") for row in rows],
        "Support": [(f"{row.support:,}", "") for row in rows],
        "Lift": [(_lift(row.lift), "") for row in rows if row.lift is not None],
    }
    figures = zip(*(_aligned(heading, cells) for heading, cells in columns.items() if cells), strict=True)
    return map(Line, [[("Items", "bold cyan")], *(_items(row, names) for row in rows)], figures)


def lines(
    excerpt: Excerpt, title: str, labels: Mapping[str, str], moves: Moves | None = None
) -> Iterator[Line]:
    """An excerpt with its heading and hints. A live one has `moves`."""
    yield Line([plain(wording.found(excerpt, title), "bold")])
    yield Line([plain(wording.asked(excerpt), "dim")])
    if excerpt.rows:
        yield Line([])
        yield from _grid(excerpt.rows, labels, moves)
    if (hidden := excerpt.patterns - len(excerpt.rows)) and moves is None:
        yield Line([(f"and {hidden:,} more: see --rows and --format", "dim")])
    notes = [plain(wording.shortfall(excerpt), "bold red")] if excerpt.reason else []
    notes += [plain("Hint: " + hint, "yellow") for hint in wording.hints(excerpt, labels)]
    if notes:
        yield Line([])
        yield from (Line([note]) for note in notes)


def fitted(table: Iterable[Line], console: Console, cut: bool = False) -> Group:
    """The lines for a terminal. Long items wrap under their heading, or are `cut`."""
    fit = []
    for line in table:
        figures, text = Text.assemble(*line.figures), Text.assemble(*line.text)
        width = max(_NARROWEST_ITEMS, console.width - len(figures))
        is_cut = cut and bool(figures)
        for piece in text.wrap(console, width, overflow="ellipsis" if is_cut else "fold", no_wrap=is_cut):
            fit.append(figures + piece)
            figures = Text(" " * len(figures))
    return Group(*fit)


def print_table(excerpt: Excerpt, title: str, labels: Mapping[str, str]) -> None:
    """Write to standard output. Off a terminal a row is never wrapped, so that it can be searched for."""
    table, console = lines(excerpt, title, labels), Console()
    if console.is_terminal:
        console.print(fitted(table, console))
    else:
        sys.stdout.writelines(
            "".join(text for text, _ in (*line.figures, *line.text)) + "\n" for line in table
        )
        sys.stdout.flush()
