"""One bundle, and rules, for a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from miner.bundles import Bundle, Rules
from miner.result import Result, Table
from worker.cli.output.layout import Cell, Line, figures, grid, plain
from worker.cli.output.table import CHANCE_LEGEND, found, heading, shortfall
from worker.text import counted, display_names

_ROWS, _STREAMS = 100, 10  # that are shown unless --rows says otherwise
_CHART_WIDTH = 30
_CHART_LEGEND = "In the chart, = is what chance explains, # is beyond it, and . is short of it."
_RULES_LEGEND = "Confidence: the share of the item's orders that hold the partner."


def bundle_lines(bundle: Bundle, rows: int | None, title: str) -> Iterator[Line]:
    """With the latest periods and the first streams, as many as `rows`."""
    names = display_names([bundle.items], bundle.labels)
    yield from heading(bundle, found(bundle, bundle.contents, title))
    yield from _section(
        bundle.tables("people")["bundle"], "Bundle", [[plain(" + ".join(names.values()), "")]]
    )
    yield Line([(bundle.verdict, "green" if bundle.clear and not bundle.filtered_out else "yellow")])
    members = replace(bundle.members, shown=bundle.members.shown[1:])
    yield from _section(members, "Item", [[plain(name, "")] for name in names.values()])
    yield from (Line([plain(sentence, "")]) for sentence in bundle.directions(names))
    if periods := bundle.periods:
        shown = periods.take(range(len(periods))[-(rows or _ROWS) :])
        yield from _section(shown, f"Orders against chance, by {bundle.asked.every}", _chart(shown))
        yield from _hidden(len(periods) - len(shown), "earlier period")
    if len(streams := bundle.streams) > 1:
        shown = replace(streams.take(range(len(streams))[: rows or _STREAMS]), shown=streams.shown[1:])
        yield from _section(shown, "Stream", [[plain(row.stream, "")] for row in shown])
        yield from _hidden(len(streams) - len(shown), "more stream")
    notes = [
        CHANCE_LEGEND,
        "Confidence: the share of the orders with the other items that hold this one too.",
    ]
    is_undated = bundle.transactions and not periods
    notes.append("The orders have no times, so there are no periods." if is_undated else _CHART_LEGEND)
    yield from _notes(bundle, notes)


def rule_lines(rules: Rules, rows: int | None, title: str, with_legend: bool) -> Iterator[Line]:
    yield from heading(rules, found(rules, rules.contents, title))
    if not (shown := rules.tables("people")["rules"].take(range(len(rules))[: rows or _ROWS])):
        hint = "No clear pair passes this query. `iihum mine` says which test each of the best bundles fails."
        yield from _notes(rules, [] if rules.reason else [hint])
        return
    pairs = [(rule.antecedent, rule.consequent) for rule in shown]
    names = display_names(pairs, rules.labels)
    texts = [[plain(names[item], ""), (" -> ", "cyan"), plain(names[partner], "")] for item, partner in pairs]
    yield from _section(shown, "Item -> Partner", texts)
    yield from _hidden(len(rules) - len(shown), "more rule")
    yield from _notes(rules, [CHANCE_LEGEND, _RULES_LEGEND] * with_legend)


def _section(table: Table, subject: str, texts: Sequence[list[Cell]]) -> list[Line]:
    return [Line([]), *grid(figures(table, len(texts)), subject, texts)]


def _hidden(count: int, noun: str) -> list[Line]:
    return [Line([(f"and {counted(count, noun)}: see --rows and --format", "dim")])] if count else []


def _notes(result: Result, legends: list[str]) -> list[Line]:
    notes = [plain(shortfall(result), "bold red")] if result.reason else []
    notes += [(text, "dim") for text in legends]
    return [Line([]), *(Line([note]) for note in notes)] if notes else []


def _chart(periods: Table) -> list[list[Cell]]:
    """A bar for each period. Its characters differ, so that it can be read without colours."""
    scale = _CHART_WIDTH / max(1, *(max(row.support, row.expected) for row in periods))
    widths = ((round(row.support * scale), round(row.expected * scale)) for row in periods)
    return [
        [
            ("=" * min(orders, chance), "dim"),
            ("#" * (orders - chance), "green"),
            ("." * (chance - orders), "red"),
        ]
        for orders, chance in widths
    ]
