"""Patterns for a terminal, and the sentences around a result: what was asked, found, and to try next."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np

from miner.patterns import FAILED_TESTS, PatternSet, explain_failure
from miner.query import Query
from miner.result import Result, Tags, money_places
from miner.view import DEFAULT_STREAM
from miner.window import Span
from worker.cli.output.layout import Cell, Line, figures, grid, plain, ranks
from worker.option import flag
from worker.protocol.reading import Message, Summary
from worker.text import counted, display_names

Moves = Sequence[int | None]  # how many places each row has risen; None if it is new

CHANCE_LEGEND = "Orders: those with all the items. By chance: how many to expect if they were unrelated."

_LEGENDS: dict[str | None, str] = {
    "surplus": CHANCE_LEGEND,
    "rise": "Before: one window earlier.",
    "fall": "Before: one window earlier.",
}
_FEW = 5  # under this many patterns, "most of them" says nothing
_NOTHING = {"loss": "loses money", "rise": "has risen", "fall": "has fallen"}


def pattern_lines(
    result: PatternSet, summary: Summary, rows: int, title: str, moves: Moves | None = None
) -> Iterator[Line]:
    """The first `rows` of a result, with its heading and hints. A live one has `moves`."""
    shown = result.take(np.arange(min(rows, len(result))))
    yield from heading(result, patterns_found(shown, summary.patterns, title))
    if len(shown):
        yield Line([])
        yield from _rows(shown, moves)
    if summary.patterns > len(shown) and moves is None:
        yield Line([(_hidden(summary, len(shown)), "dim")])
    failed = {pattern.failed_test for pattern in shown}
    tests = [test for test in FAILED_TESTS if test and test in failed]
    notes = [(f"Fails {test}: {explain_failure(test, result.query)}", "dim") for test in tests]
    notes += [plain(shortfall(result), "bold red")] if result.reason else []
    notes += [plain("Hint: " + hint, "yellow") for hint in _hints(result, summary)]
    if notes:
        yield Line([])
        yield from (Line([note]) for note in notes)


def legend(result: PatternSet) -> list[Line]:
    """What the columns mean. It follows the first table of an output."""
    text = _LEGENDS.get(result.query.rank)
    return [Line([]), Line([(text, "dim")])] if text and len(result) else []


def heading(result: Result, text: str) -> list[Line]:
    return [Line([plain(text, "bold")]), *(Line([plain(line, "dim")]) for line in asked(result))]


def _rows(shown: PatternSet, moves: Moves | None) -> list[Line]:
    table, rows = shown.table("people"), len(shown)
    columns = {**ranks(rows), " " * 4: list(map(_move, moves or ())), **figures(table, rows)}
    failed, clear = table.column("failed_test"), 0 if shown.clear is None else int(shown.clear.sum())
    if not failed.is_absent and clear < rows:
        columns[failed.heading] = [(test, "yellow") for test in failed.spelled(rows, 0)]
    if "surplus" in table.shown:  # only the clear bundles go by it
        name = table.column("surplus").heading
        columns[name] = columns[name][:clear] + [("", "")] * (rows - clear) if clear else []
    itemsets, parts = table.column("items").plain(rows), table.column("parts").plain(rows)
    names = display_names(itemsets, shown.labels)
    texts = [_items([names[item] for item in items], own) for items, own in zip(itemsets, parts, strict=True)]
    lines = list(grid(columns, table.column("bundle").heading, texts))
    if 0 < clear < rows:
        divider = f"-- The clear bundles end here. The rest go by {_order_of_rest(shown.query)}."
        lines.insert(1 + clear, Line([(divider, "yellow")]))
    return lines


def _items(names: Sequence[str], parts: Sequence[Decimal] | None) -> list[Cell]:
    cells: list[Cell] = []
    for place, name in enumerate(names):
        cells += [(" + ", "cyan"), plain(name, "")]
        if parts and len(parts) > 1:
            cells.append((f" ({parts[place]:,.{money_places(parts)}f})", "dim"))
    return cells[1:]


def _move(places: int | None) -> Cell:
    if places is None:
        return "new", "bold green"
    return (f"↑{places}", "green") if places > 0 else (f"↓{-places}" if places else "", "red")


def _spell_option(name: str, value: Any) -> Iterator[str]:
    if value is True:
        yield flag(name)
    elif name in ("min_share", "min_confidence"):
        yield f"{flag(name)} {(Decimal(value) * 100).normalize():f}%"
    elif isinstance(value, list | tuple):
        yield from (f"{flag(name)} {shlex.quote(item)}" for item in value)
    elif isinstance(value, str):
        yield f"{flag(name)} {shlex.quote(value.removesuffix('T00:00:00'))}"
    else:
        yield f"{flag(name)} {Decimal(value):f}"


def asked(result: Result) -> Iterator[str]:
    """The query in force, as the options that ask for it, and then the window's ends."""
    options = [text for name, value in result.full_settings.items() for text in _spell_option(name, value)]
    yield " ".join(["Query:", *options])
    yield from ends(result.window)


def ends(span: Span | None) -> Iterator[str]:
    if span and isinstance(span.through, datetime):
        yield f"Window: after {span.after:%Y-%m-%d %H:%M:%S}, through {span.through:%Y-%m-%d %H:%M:%S} UTC"
        if span.covered_from and span.covered_from != span.after:
            yield f"The orders cover it from {span.covered_from:%Y-%m-%d %H:%M:%S}"
    elif span and isinstance(span.after, int):
        yield f"Window: after transaction {span.after:,}, through {span.through:,}"


def spell_tags(named: Tags) -> str:
    return ", ".join(f"{name} {value}" for name, value in named.items())


def title(message: Message, is_answer: bool = False) -> str:
    """What tells a set from the others. The answer to a question is none of the published versions."""
    names = ["view", "stream" * (message["stream"] != DEFAULT_STREAM), "version" * (not is_answer)]
    return spell_tags({name: message[name] for name in names if name in message})


def found(result: Result, what: str, title: str, places: int = 0) -> str:
    """`what` was found in these orders. Their total has at least so many decimal places."""
    places = max(places, money_places([result.total_utility]))
    waiting = f", and {result.waiting:,} more waiting" if result.waiting else ""
    return (f"{title}: " if title else "") + (
        f"{what} in {counted(result.transactions, 'transaction')} "
        f"worth {result.total_utility:,.{places}f}{waiting}"
    )


def patterns_found(first: PatternSet, count: int, title: str) -> str:
    """The total has as many decimal places as the utilities under it."""
    return found(first, counted(count, "pattern"), title, first.table("json").places(min(len(first), 100)))


def _hidden(summary: Summary, shown: int) -> str:
    clear = f", {summary.clear - shown:,} of them clear" if summary.clear > shown else ""
    return f"and {summary.patterns - shown:,} more{clear}: see --rows and --format"


def shortfall(result: Result) -> str:
    """Why a result is not complete, and what it still guarantees."""
    sentence = f"Not complete: {str(result.reason).rstrip('.')}."
    if result.missing or not isinstance(result, PatternSet):
        return sentence
    if result.query.rank != "utility":
        return f"{sentence} The patterns that it has are exact, and come first in the full list."
    least = result.min_utility
    return f"{sentence} It has every pattern that earns {least:,.{money_places([least])}f} or more."


def _order_of_rest(query: Query) -> str:
    """What the patterns that are not clear go by."""
    return "their change" if query.compares else "what they earn"


def _hints(result: PatternSet, summary: Summary) -> Iterator[str]:
    total, query = summary.patterns, result.query
    if query.period and not result.transactions:
        yield "No counted order is from the time between --since and --until."
    if not total and result.transactions and not result.reason:
        if query.only_clear:
            yield "No clear bundle passes this query. Without --only-clear, it lists the others too."
        elif query.rank in _NOTHING:
            single = " --min-size 1 also looks at single items." * ((query.min_size or 1) > 1)
            yield f"No pattern that passes this query {_NOTHING[query.rank]}.{single}"
        else:
            yield "No pattern passes this query. --top-k 20, given alone, shows the best that there are."
    if total and result.clear is not None and not summary.clear and query.max_size != 1:
        yield f"No bundle that passes this query is clear, so these go by {_order_of_rest(query)}."
        if any(pattern.failed_test == "customers" for pattern in result[:100]):
            yield (
                "Some have too few customers. Does --customer-column or --customer-field name the buyer? "
                "In a shop with a handful of buyers, give --min-customers 1."
            )
    if total < _FEW:
        return
    if summary.commonest and 2 * summary.commonest_patterns > total:
        label = result.labels.get(summary.commonest, summary.commonest_label)
        yield (
            f"{label} is in {summary.commonest_patterns:,} of {total:,} patterns. "
            f"To leave it out, add --exclude {shlex.quote(summary.commonest)}"
        )
    if 2 * summary.bought_once > total and not query.compares:
        yield f"{summary.bought_once:,} of {total:,} patterns were bought only once. Try --min-support 2"
