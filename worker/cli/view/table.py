"""Draws a ranking. Users' text enters only through `plain`, so it is never markup or an escape."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from worker.cli.view import wording
from worker.cli.view.ranking import Ranking, Row
from worker.text import printable


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _display_names(rows: Sequence[Row], labels: Mapping[str, str]) -> dict[str, str]:
    """Each item's label, with the item beside it where two would look the same."""
    names = {item: labels.get(item) or item for row in rows for item in row.items}
    uses = Counter(names.values())
    return {
        item: name if uses[name] == 1 or name == item else f"{name} ({item})" for item, name in names.items()
    }


def _items(row: Row, names: Mapping[str, str]) -> Text:
    cells = [plain(names[item]) for item in row.items]
    if row.parts and len(cells) > 1:
        places = max(map(wording.places, row.parts))
        for cell, part in zip(cells, row.parts, strict=True):
            cell.append(f" ({part:,.{places}f})", "dim")
    return Text().append(" + ", "cyan").join(cells)


def _lift(lift: float | None) -> str:
    if lift is None:
        return ""
    return f"{lift:.2f}" if lift < 100 else f"{lift:,.0f}" if lift < 1e6 else f"{lift:.0e}"


def _move(places: int | None) -> Text:
    if places is None:
        return Text("new", "bold green")
    return Text(f"↑{places}", "green") if places > 0 else Text(f"↓{-places}" if places else "", "red")


def _grid(rows: Sequence[Row], labels: Mapping[str, str], moves: Sequence[int | None] | None) -> Table:
    names = _display_names(rows, labels)
    places = max(wording.places(row.utility) for row in rows)
    columns: dict[str, Sequence[RenderableType]] = {"#": [str(rank) for rank in range(1, len(rows) + 1)]}
    if moves is not None:
        columns[" " * 4] = list(map(_move, moves))
    columns["Utility"] = [Text(f"{row.utility:,.{places}f}", "bold") for row in rows]
    columns["Support"] = [f"{row.support:,}" for row in rows]
    if rows[0].lift is not None:
        columns["Lift"] = [_lift(row.lift) for row in rows]

    # The items take what the figures leave. In a live table, which has `moves`, each row keeps to one line.
    table = Table(box=None, pad_edge=False, header_style="bold cyan", expand=True)
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column(
        "Items", ratio=1, no_wrap=moves is not None, overflow="fold" if moves is None else "ellipsis"
    )
    for cells in zip(*columns.values(), (_items(row, names) for row in rows), strict=True):
        table.add_row(*cells)
    return table


def _lines(
    ranking: Ranking, title: str, labels: Mapping[str, str], moves: Sequence[int | None] | None
) -> Iterator[RenderableType]:
    yield plain(wording.found(ranking, title), "bold")
    yield plain(wording.asked(ranking), "dim")
    if ranking.rows:
        yield Text()
        yield _grid(ranking.rows, labels, moves)
    if (hidden := ranking.patterns - len(ranking.rows)) and moves is None:
        yield Text(f"and {hidden:,} more: see --rows and --format", "dim")
    notes = [plain("Hint: " + hint, "yellow") for hint in wording.hints(ranking, labels)]
    if ranking.reason:
        notes.insert(0, plain(wording.shortfall(ranking), "bold red"))
    if notes:
        yield from (Text(), *notes)


def draw(
    ranking: Ranking, title: str, labels: Mapping[str, str], moves: Sequence[int | None] | None = None
) -> Group:
    """A ranking with its heading and hints. `moves` says how far each row has risen; None is new."""
    return Group(*_lines(ranking, title, labels, moves))


def print_table(ranking: Ranking, title: str, labels: Mapping[str, str]) -> None:
    """Write to standard output. Off a terminal a row is never wrapped, so that it can be searched for."""
    console = Console()
    if console.is_terminal:
        console.print(draw(ranking, title, labels))
        return
    console.width = _widest(ranking, labels)
    with console.capture() as capture:
        console.print(draw(ranking, title, labels))
    print(*map(str.rstrip, capture.get().splitlines()), sep="\n", flush=True)


def _widest(ranking: Ranking, labels: Mapping[str, str]) -> int:
    names = _display_names(ranking.rows, labels)
    return 400 + max((_items(row, names).cell_len for row in ranking.rows), default=0)
