"""Results as HTML: the tables of the page, and the report that stands alone.

Users' text enters only through `_text`. There is no script, so a report also shows in a mail's preview.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from miner.common import times
from miner.query import Query
from worker.protocol.failed_tests import explain, spell_customers
from worker.text import counted, display_names, printable

if TYPE_CHECKING:
    from miner.patterns import Pattern, PatternSet

MAX_ROWS = 10_000  # a browser takes seconds over more

_HEADINGS = {
    "surplus": "Bundles by what they earn beyond chance",
    "utility": "Bundles by what they earn",
    "loss": "Bundles by what they lose",
    "rise": "Rising bundles",
    "fall": "Falling bundles",
}
_KEY = (
    "<b>Earns</b> is what the items brought in the orders that hold them all. <b>By chance</b> is how many "
    "such orders there would be if the items had nothing to do with each other. <b>Beyond chance</b> is "
    "what the other orders earned. It is a share of past sales, and not extra money to be had."
)
_AND = '</span> <span><b class="and">+</b> '
_UNCLEAR = "The bundles below are not clear, and each says why. They go by {}."
_DOCUMENT = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{heading}</title>
<style>
{style}</style>
</head>
<body class="report">
<header><h1>{heading}</h1><p class="note">Made by iihum on {made}</p></header>
<main>
{sections}
</main>
</body>
</html>
"""


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    kind: str = "figure"


def _text(text: str) -> str:
    return f"<bdi>{escape(printable(text))}</bdi>"


def _money(amounts: Sequence[Decimal], sign: str = "") -> list[str]:
    """Rounded alike for reading. The exact amount is the element's value."""
    largest = max(map(abs, amounts))
    is_whole = all(amount == amount.to_integral() for amount in amounts)
    places = 0 if is_whole else max(2, 2 - largest.adjusted())
    return [f'<data value="{amount:f}">{amount:{sign},.{places}f}</data>' for amount in amounts]


def _bars(heading: str, amounts: list[Decimal], longest: Decimal, colour: str, sign: str = "") -> _Column:
    cells = [
        f'{figure}<svg aria-hidden="true"><rect class="{"minus" if amount < 0 else colour}" '
        f'width="{min(100, 100 * abs(amount) / (longest or 1)):.1f}%" height="100%" rx="2"/></svg>'
        for figure, amount in zip(_money(amounts, sign), amounts, strict=True)
    ]
    return _Column(heading, cells, "bar")


def _columns(rows: Sequence["Pattern"], query: Query) -> list[_Column]:
    utility = [row.utility for row in rows]
    orders = _Column("Orders", [f"{row.support:,}" for row in rows])
    counts = [spell_customers(row.customers) for row in rows]
    customers = _Column("Customers before" if query.rank == "fall" else "Customers", counts)
    if query.compares:
        before = [row.previous_utility or Decimal(0) for row in rows]
        change = [now - then for now, then in zip(utility, before, strict=True)]
        return [
            _bars("Change", change, max(map(abs, change)), "plus", "+"),
            _Column("Before", _money(before)),
            _Column("Now", _money(utility)),
            customers,
        ]
    longest = max(map(abs, utility))
    if rows[0].surplus is None:
        return [_bars("Earns", utility, longest, "surplus"), orders]
    return [
        _bars("Beyond chance", [row.surplus or Decimal(0) for row in rows], longest, "surplus"),
        _bars("Earns", utility, longest, "utility"),
        orders,
        _Column("By chance", [f"{row.expected:,.1f}" for row in rows], "figure faint"),
        customers,
    ]


def _table(rows: Sequence["Pattern"], query: Query, labels: Mapping[str, str]) -> Iterator[str]:
    columns, names = _columns(rows, query), display_names((row.items for row in rows), labels)
    headings = "".join(f'<th scope="col" class="{kind}">{heading}</th>' for heading, _, kind in columns)
    yield f'<table><thead><tr><th scope="col" class="rank">#</th><th scope="col">Bundle</th>{headings}</tr>'
    yield "</thead><tbody>"
    first_unclear = next((n for n, row in enumerate(rows) if row.clear is False), None)
    unclear = _UNCLEAR.format("their change" if query.compares else "what they earn")
    for n, row in enumerate(rows):
        if n == first_unclear:
            yield f'<tr class="divider"><td colspan="{len(columns) + 2}">{unclear}</td></tr>'
        items = _AND.join(_text(names[item]) for item in row.items)
        figures = "".join(
            f'<td class="{kind}" data-heading="{heading}">{cells[n]}</td>' for heading, cells, kind in columns
        )
        why = f'<small class="why">{explain(row.failed_test, query)}</small>' if row.failed_test else ""
        yield f'<tr><td class="rank">{n + 1}</td><th scope="row"><span>{items}</span>{why}</th>{figures}</tr>'
    yield "</tbody></table>"


def _moment(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M}"


def _summary(result: "PatternSet") -> str:
    """Which orders were counted."""
    sentence = f"{counted(result.transactions, 'order')} worth {_money([result.total_utility])[0]}"
    span = result.window
    if span and isinstance(span.after, datetime) and isinstance(span.through, datetime):
        sentence += f", from {_moment(span.after)} to {_moment(span.through)} UTC"
    elif span and isinstance(span.length, int):
        sentence += f", in a window of the last {span.length:,}"
    if result.query.compares:
        sentence += ", against the window before"
    if span and span.covered_from and span.covered_from != span.after:
        sentence += f". The orders cover this period only from {_moment(span.covered_from)}"
    return f'<p class="summary">{sentence}.</p>'


def _warnings(result: "PatternSet") -> Iterator[str]:
    if result.waiting:
        verb = "is" if result.waiting == 1 else "are"
        yield (
            f"<b>{counted(result.waiting, 'more order')} {verb} not counted yet.</b> An order waits if it is "
            "dated later than this period, or if one of its products is not in the catalog."
        )
    if result.reason:
        lead = "Orders are missing:" if result.missing else "What it shows is exact, but"
        yield f"<b>This list is not complete.</b> {lead} {_text(result.reason.rstrip('.'))}."


def fragment(result: "PatternSet") -> str:
    """One result: which orders it covers, what it lacks, and its table."""
    parts = [_summary(result), *(f'<p class="warning">{warning}</p>' for warning in _warnings(result))]
    if rows := result[:MAX_ROWS]:
        parts += _table(rows, result.query, result.labels)
    elif not result.reason:
        cause = "No bundle fits these choices" if result.transactions else "There are no orders here yet"
        parts.append(f'<p class="empty">{cause}.</p>')
    if len(result) > MAX_ROWS:
        parts.append(f'<p class="note">These are the first {MAX_ROWS:,} of {len(result):,}. CSV has all.</p>')
    if rows and rows[0].surplus is not None:
        parts.append(f'<p class="note">{_KEY}</p>')
    return "\n".join(parts)


def _section(title: str, result: "PatternSet") -> str:
    settings = "; ".join(
        f"{name.replace('_', ' ')} {', '.join(value) if isinstance(value, tuple) else value}"
        for name, value in result.query.as_dict().items()
    )
    heading = f"<h2>{_text(title)}</h2>" if title else ""
    query = f'<p class="note">Query: {_text(settings)}.</p>'
    return f'<section class="card">{heading}\n{fragment(result)}\n{query}</section>'


def html_report(results: Sequence[tuple[str, "PatternSet"]]) -> bytes:
    """One file, which loads nothing else, with a section for each result under its title."""
    ranks = {result.query.rank or "utility" for _, result in results}
    return _DOCUMENT.format(
        heading=_HEADINGS[ranks.pop()] if len(ranks) == 1 else "Bundles",
        style=files("worker.http").joinpath("static/table.css").read_text(encoding="utf-8"),
        made=f"{_moment(times.to_datetime(times.now()))} UTC",
        sections="\n".join(_section(title, result) for title, result in results),
    ).encode()
