"""A result as a table, with the columns that its ranking goes by."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from math import isnan
from typing import BinaryIO

import numpy as np

from miner.common.amounts import to_amount
from miner.patterns import FAILED_TESTS, Pattern, PatternSet
from worker.cli.output import wording
from worker.cli.output.layout import Cell, Line, grid, plain, write_lines
from worker.protocol.failed_tests import explain, spell_customers
from worker.protocol.summary import Summary
from worker.text import display_names

Moves = Sequence[int | None]  # how many places each row has risen; None if it is new


def _items(shown: PatternSet, index: int, items: Sequence[str], names: Mapping[str, str]) -> list[Cell]:
    cells: list[Cell] = []
    begin = shown.itemsets.start[index]
    units = [] if shown.parts is None or len(items) < 2 else shown.parts[begin : begin + len(items)].tolist()
    parts = [to_amount(part, shown.decimals) for part in units]
    places = max(map(wording.places, parts), default=0)
    for place, item in enumerate(items):
        cells += [(" + ", "cyan"), plain(names[item], "")]
        if parts:
            cells.append((f" ({parts[place]:,.{places}f})", "dim"))
    return cells[1:]


def _lift(lift: float) -> str:
    return f"{lift:.2f}" if lift < 100 else f"{lift:,.0f}" if lift < 1e6 else f"{lift:.0e}"


def _chance(expected: float) -> str:
    return "<0.1" if expected < 0.05 else f"{expected:,.{int(expected < 100)}f}"


def _move(places: int | None) -> Cell:
    if places is None:
        return "new", "bold green"
    return (f"↑{places}", "green") if places > 0 else (f"↓{-places}" if places else "", "red")


def _failed_tests(rows: Iterable[Pattern]) -> list[str]:
    failed = {row.failed_test for row in rows}
    return [test for test in FAILED_TESTS if test and test in failed]


def _figures(shown: PatternSet, rows: Sequence[Pattern]) -> dict[str, list[Cell]]:
    places = max(
        wording.places(amount) for row in rows for amount in (row.utility, row.previous_utility or Decimal())
    )

    def amounts(values: Iterable[Decimal | None], style: str = "", sign: str = "") -> list[Cell]:
        return [("" if value is None else f"{value:{sign},.{places}f}", style) for value in values]

    utilities, support = [row.utility for row in rows], [(f"{row.support:,}", "") for row in rows]
    lifts = [(_lift(lift), "") for lift in shown.lift().tolist() if not isnan(lift)]
    tests = {
        "Customers": [(spell_customers(row.customers), "") for row in rows if shown.customers is not None],
        "Fails": [(row.failed_test or "", "yellow") for row in rows] if _failed_tests(rows) else [],
    }
    if shown.surplus is not None:
        surplus = [row.surplus if row.clear else None for row in rows]
        return {
            "Surplus": amounts(surplus, "bold") if any(row.clear for row in rows) else [],
            "Utility": amounts(utilities),
            "Support": support,
            "Chance": [(_chance(row.expected or 0), "") for row in rows],
            "Lift": [] if shown.parts is None else lifts,
            **tests,
        }
    if shown.previous_utility is not None:
        return {
            "Change": amounts((row.utility - (row.previous_utility or 0) for row in rows), "bold", "+"),
            "Utility": amounts(utilities),
            "Before": amounts((row.previous_utility for row in rows), "dim"),
            "Support": support,
            "Was": [(f"{row.previous_support:,}", "dim") for row in rows],
            **tests,
        }
    return {"Utility": amounts(utilities, "bold"), "Support": support, "Lift": lifts}


def _rows(shown: PatternSet, moves: Moves | None) -> list[Line]:
    rows = list(shown)
    names = display_names((row.items for row in rows), shown.labels)
    columns = {
        "#": [(str(rank), "") for rank in range(1, len(rows) + 1)],
        " " * 4: list(map(_move, moves or ())),
        **_figures(shown, rows),
    }
    table = list(grid(columns, "Items", [_items(shown, n, row.items, names) for n, row in enumerate(rows)]))
    if shown.clear is not None and 0 < (clear := int(shown.clear.sum())) < len(rows):
        divider = f"-- The clear bundles end here. The rest go by {wording.order_of_rest(shown.query)}."
        table.insert(1 + clear, Line([(divider, "yellow")]))
    return table


def lines(
    result: PatternSet, summary: Summary, rows: int, title: str, moves: Moves | None = None
) -> Iterator[Line]:
    """The first `rows` of a result, with its heading and hints. A live one has `moves`."""
    shown = result.take(np.arange(min(rows, len(result))))
    yield Line([plain(wording.found(shown, summary.patterns, title), "bold")])
    yield from (Line([plain(text, "dim")]) for text in wording.asked(result))
    if len(shown):
        yield Line([])
        yield from _rows(shown, moves)
    if summary.patterns > len(shown) and moves is None:
        yield Line([(wording.hidden(summary, len(shown)), "dim")])
    notes = [(f"Fails {test}: {explain(test, result.query)}", "dim") for test in _failed_tests(shown)]
    notes += [plain(wording.shortfall(result), "bold red")] if result.reason else []
    notes += [plain("Hint: " + hint, "yellow") for hint in wording.hints(result, summary)]
    if notes:
        yield Line([])
        yield from (Line([note]) for note in notes)


def write_table(
    file: BinaryIO, result: PatternSet, summary: Summary, rows: int, title: str, is_first: bool = True
) -> None:
    """The first table of an output also says what its columns mean."""
    table = [*([] if is_first else [Line([])]), *lines(result, summary, rows, title)]
    if is_first and len(result) and (legend := wording.LEGENDS.get(result.query.rank)):
        table += [Line([]), Line([(legend, "dim")])]
    write_lines(file, table)
