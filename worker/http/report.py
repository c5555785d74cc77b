"""Results as HTML: the tables of the page, and the report that stands alone.

Users' text enters only through `text`. There is no script, so a report also shows in a mail's preview.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from html import escape
from importlib.resources import files
from typing import Any

from miner.bundles import Bundle, Rules
from miner.common import times
from miner.common.amounts import to_amount
from miner.patterns import Pattern, PatternSet, explain_failure
from miner.query import Query, Unmatched
from miner.result import Column, Result, Table
from worker.text import counted, display_names, printable

MAX_ROWS = 10_000  # a browser takes seconds over more
MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "html": "text/html",
}

Link = Callable[[tuple[str, ...]], str | None]

_MOST_NAMES = 12  # in one row
_MOST_UNMATCHED = 5
HEADINGS: dict[object, str] = {
    Bundle: "One bundle",
    Rules: "Each product's best partners",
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
_MEMBERS_KEY = "<b>Earns</b> is the item's part of the bundle, and <b>Orders</b> are all that hold the item."
_CONFIDENCE = "<b>Confidence</b> is the share of the orders with the other items that hold this one too."
_RULES_KEY = (
    "<b>Confidence</b> is the share of the item's orders that hold the partner. <b>Lift</b> is that share "
    "divided by the share of all orders that hold the partner."
)
_AND = '</span> <span><b class="and">+</b> '
_UNCLEAR = "The bundles below are not clear, and each says why. They go by {}."
_CHART = (
    '<figure class="chart"><svg role="img" aria-label="Orders and chance, by {every}">{marks}</svg>'
    '<figcaption class="note">Each bar has the orders of one {every}. The line is what chance would give, '
    "and the part above it is beyond chance.</figcaption></figure>"
)
_GRID_LINE = (
    '<line class="grid" x2="100%" y1="{y}%" y2="{y}%"/>'
    '<text x="-8" y="{y}%" dy="0.35em" text-anchor="end">{orders:,}</text>'
)
_DATE = '<text class="{side}" x="{x:.2f}%" y="100%" dy="1.4em" text-anchor="{side}">{day}</text>'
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


def text(words: str) -> str:
    return f"<bdi>{escape(printable(words))}</bdi>"


def money(amounts: Sequence[Decimal], sign: str = "") -> list[str]:
    """Rounded alike for reading. The exact amount is the element's value."""
    largest = max(map(abs, amounts))
    is_whole = all(amount == amount.to_integral() for amount in amounts)
    places = 0 if is_whole else max(2, 2 - largest.adjusted())
    return [f'<data value="{amount:f}">{amount:{sign},.{places}f}</data>' for amount in amounts]


def _figure_columns(table: Table) -> list[Column]:
    return [own for own in map(table.column, table.shown) if own.kind not in ("text", "list", "joined")]


def _cells(column: Column, rows: int, longest: Decimal = Decimal(), colour: str | None = None) -> list[str]:
    """Given a `colour`, each amount has a bar."""
    if column.kind != "amount":
        return list(map(escape, column.spelled(rows, 0)))
    amounts = column.plain(rows)
    figures = money(amounts, "+" * (column.name == "change"))
    if not colour:
        return figures
    return [
        f'{figure}<svg aria-hidden="true"><rect class="{"minus" if amount < 0 else colour}" '
        f'width="{min(100, 100 * abs(amount) / (longest or 1)):.1f}%" height="100%" rx="2"/></svg>'
        for figure, amount in zip(figures, amounts, strict=True)
    ]


def _table(
    table: Table, rows: range, heading: str, subjects: Sequence[str], divider: tuple[int, str] = (-1, "")
) -> str:
    """These rows, each with its subject, which is HTML. Bars are to the scale of all rows.

    A `divider` is a row's number, and a sentence to put before it.
    """
    if "change" in table.shown:
        colours = {"change": "plus"}
    else:
        colours = {"utility": "utility" if "surplus" in table.shown else "surplus", "surplus": "surplus"}
    scale = table.column(next(iter(colours)))
    longest = to_amount(int(abs(scale.values).max()), scale.decimals or 0)
    columns = _figure_columns(table.take(rows))
    kinds = [
        "bar" if own.name in colours else "figure" + " faint" * (own.name == "expected") for own in columns
    ]
    cells = [_cells(own, len(rows), longest, colours.get(own.name)) for own in columns]
    lines = [f'<table><thead><tr><th scope="col" class="rank">#</th><th scope="col">{escape(heading)}</th>']
    lines += (
        f'<th scope="col" class="{kind}">{own.heading}</th>' for own, kind in zip(columns, kinds, strict=True)
    )
    lines.append("</tr></thead><tbody>")
    for number, subject, *figures in zip(rows, subjects, *cells, strict=True):
        if number == divider[0]:
            lines.append(f'<tr class="divider"><td colspan="{len(columns) + 2}">{divider[1]}</td></tr>')
        lines.append(f'\n<tr><td class="rank">{number + 1}</td><th scope="row">{subject}</th>')
        for own, kind, figure in zip(columns, kinds, figures, strict=True):
            lines.append(f'<td class="{kind}" data-heading="{own.heading}">{figure}</td>')
        lines.append("</tr>")
    return "".join([*lines, "</tbody></table>"])


def _and_more(items: int) -> str:
    return f" and {items - _MOST_NAMES:,} more" * (items > _MOST_NAMES)


def _subject(pattern: Pattern, names: Mapping[str, str], query: Query, href: str | None) -> str:
    """Its items and, if it is not clear, why."""
    items, failed = _AND.join(text(names[item]) for item in pattern.items[:_MOST_NAMES]), pattern.failed_test
    why = f'<small class="why">{explain_failure(failed, query)}</small>' if failed else ""
    return _linked(f"<span>{items}{_and_more(len(pattern.items))}</span>", href) + why


def _linked(html: str, href: str | None) -> str:
    return f'<a href="{escape(href)}">{html}</a>' if href else html


def pattern_table(result: PatternSet, rows: range, link: Link | None = None) -> str:
    """These rows of a list. `link` gives the address, if any, to which a pattern's items lead."""
    patterns, query = result[rows.start : rows.stop], result.query
    names = display_names((one.items for one in patterns), result.labels)
    subjects = [_subject(one, names, query, link and link(one.items)) for one in patterns]
    clear = -1 if result.clear is None else max(int(result.clear.sum()), rows.start)
    unclear = _UNCLEAR.format("their change" if query.compares else "what they earn")
    return _table(result.table("people"), rows, "Bundle", subjects, (clear, unclear))


def rule_table(rules: Rules, rows: range) -> str:
    table = rules.tables("people")["rules"]
    pairs = [(rule.antecedent, rule.consequent) for rule in table.take(rows)]
    names = {item: text(name) for item, name in display_names(pairs, rules.labels).items()}
    subjects = [
        f'<span>{names[item]}</span> <span><b class="and">→</b> {names[other]}</span>'
        for item, other in pairs
    ]
    return _table(table, rows, "Item → Partner", subjects)


def bundle_name(bundle: Bundle) -> str:
    """As plain text."""
    names = list(display_names([bundle.items], bundle.labels).values())
    return printable(" + ".join(names[:_MOST_NAMES])) + _and_more(len(names))


def bundle_figures(bundle: Bundle) -> str:
    table = bundle.tables("people")["bundle"]
    facts = "".join(
        f"<div><dt>{own.heading}</dt><dd>{_cells(own, 1)[0]}</dd></div>" for own in _figure_columns(table)
    )
    return f'<dl class="facts">{facts}</dl><p class="summary">{bundle.verdict}</p>'


def member_table(bundle: Bundle) -> str:
    names = display_names([bundle.items], bundle.labels)
    table = _table(bundle.members, range(len(names)), "Item", list(map(text, names.values())))
    directions = " ".join(map(text, bundle.directions(names))) or _CONFIDENCE
    return f'{table}<p class="note">{_MEMBERS_KEY} {directions}</p>'


def stream_table(bundle: Bundle, rows: range, heading: str = "Store", link: Link | None = None) -> str:
    streams = [row.stream for row in bundle.streams.take(rows)]
    return _table(
        bundle.streams, rows, heading, [_linked(text(one), link and link((one,))) for one in streams]
    )


def chart(bundle: Bundle, most: int = MAX_ROWS) -> str:
    """A bar of orders for each of the last `most` periods, with a line across it at what chance would give.

    Places are percentages, so that it fits any width while its words keep their size. Colours are classes.
    """
    periods, every = bundle.periods[-most:], bundle.asked.every
    if not periods:
        return '<p class="empty">No order has a time, so there is nothing to draw.</p>'
    top, width = _round_up(max(max(row.support, row.expected) for row in periods)), 100 / len(periods)
    marks = [_GRID_LINE.format(y=y, orders=top * (100 - y) // 100) for y in (0, 50, 100)]
    marks += (_bar(row, place * width, width, top) for place, row in enumerate(periods))
    middle = (len(periods) - 1) // 2
    dates = {middle: ((middle + 0.5) * width, "middle"), len(periods) - 1: (100, "end"), 0: (0, "start")}
    marks += (_DATE.format(x=x, side=side, day=_day(periods[n].start)) for n, (x, side) in dates.items())
    return _CHART.format(every=every, marks="".join(marks))


def _bar(period: Any, left: float, width: float, top: int) -> str:
    orders, chance = (100 - 100 * count / top for count in (period.support, period.expected))  # from the top
    title = f"{_day(period.start)}: {counted(period.support, 'order')}, and {period.expected:,.1f} by chance"
    place = f'x="{left + width * 0.12:.3f}%" width="{width * 0.76:.3f}%" y="{orders:.2f}%"'
    return (
        f'<g><title>{title}</title><rect class="period" x="{left:.3f}%" width="{width:.3f}%" height="100%"/>'
        f'<rect class="utility" {place} height="{100 - orders:.2f}%"/>'
        f'<rect class="surplus" {place} height="{max(chance - orders, 0):.2f}%"/><line class="chance" '
        f'x1="{left:.3f}%" x2="{left + width:.3f}%" y1="{chance:.2f}%" y2="{chance:.2f}%"/></g>'
    )


def _round_up(most: float) -> int:
    """The top of a chart: a round number whose half is whole."""
    unit: int = 10 ** max(len(str(int(most))) - 2, 0)
    return next(step * unit for step in (2, 4, 6, 10, 20, 30, 40, 60, 80, 100) if step * unit >= most)


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def _moment(moment: datetime) -> str:
    return f"{_day(moment)}, {moment:%H:%M}"


def _summary(result: Result) -> str:
    """Which orders were counted."""
    sentence = f"{counted(result.transactions, 'order')} worth {money([result.total_utility])[0]}"
    sentence = f"Among {sentence}" if isinstance(result, Bundle) else sentence
    span = result.window
    if span and isinstance(span.after, datetime) and isinstance(span.through, datetime):
        sentence += f", from {_moment(span.after)} to {_moment(span.through)} UTC"
    elif span and isinstance(span.length, int):
        sentence += f", in a window of the last {span.length:,}"
    if result.query.compares:
        sentence += ", against the period before"
    if span and span.covered_from and span.covered_from != span.after:
        sentence += f". The orders cover this period only from {_moment(span.covered_from)}"
    return f'<p class="summary">{sentence}.</p>'


def _unmatched_words(one: Unmatched) -> str:
    cause = "No item has a value for" if one.is_column else "Nothing here is called"
    hint = f" Did you mean {' or '.join(map(text, one.near))}?" if one.near else ""
    return f"{cause} {text(one.text)}.{hint}"


def left_out(unmatched: Sequence[Unmatched], waiting: int) -> Iterator[str]:
    """The filters that match nothing, and the orders that do not count yet."""
    yield from map(_unmatched_words, unmatched[:_MOST_UNMATCHED])
    if more := len(unmatched[_MOST_UNMATCHED:]):
        yield f"Nothing matches {counted(more, 'more filter')} either."
    if waiting:
        verb = "is" if waiting == 1 else "are"
        yield (
            f"<b>{counted(waiting, 'more order')} {verb} not counted yet.</b> An order waits if it is "
            "dated later than this period, or if one of its products is not in the catalog."
        )


def warnings(result: Result) -> Iterator[str]:
    yield from left_out(result.unmatched, result.waiting)
    if result.reason:
        lead = "Orders are missing:" if result.missing else "What it shows is exact, but"
        yield f"<b>This list is not complete.</b> {lead} {text(result.reason.rstrip('.'))}."


def paragraph(kind: str, html: str) -> str:
    return f'<p class="{kind}">{html}</p>'


def preamble(result: Result) -> str:
    """Which orders it covers, and what it lacks."""
    return _summary(result) + "".join(paragraph("warning", one) for one in warnings(result))


def _body(result: Result) -> Iterator[str]:
    if isinstance(result, Bundle):
        yield f"<h3>{text(bundle_name(result))}</h3>"
        yield from (bundle_figures(result), f'<p class="note">{_KEY}</p>')
        yield from (f"<h3>Orders by {result.asked.every}</h3>", chart(result))
        if days := [_day(row.start) for row in result.periods]:
            table = _table(result.periods, range(len(days)), "From", days)
            yield f"<details><summary>The figures of each {result.asked.every}</summary>{table}</details>"
        yield from ("<h3>Its items</h3>", member_table(result))
        if len(result.streams) > 1:
            yield "<h3>Its stores, the most above chance first</h3>"
            yield stream_table(result, range(len(result.streams)))
        return
    assert isinstance(result, PatternSet | Rules)
    if rows := range(min(len(result), MAX_ROWS)):
        yield rule_table(result, rows) if isinstance(result, Rules) else pattern_table(result, rows)
    elif not result.reason:
        cause = "No bundle fits these choices" if result.transactions else "No order counts in this period"
        yield f'<p class="empty">{cause}.</p>'
    if len(result) > MAX_ROWS:
        yield f'<p class="note">These are the first {MAX_ROWS:,} of {len(result):,}. CSV has all.</p>'
    if rows and result.query.rank == "surplus":
        yield f'<p class="note">{_KEY}</p>'
    if rows and isinstance(result, Rules):
        yield f'<p class="note">{_RULES_KEY}</p>'


def _section(title: str, result: Result) -> str:
    settings = "; ".join(
        f"{name.replace('_', ' ')} {', '.join(value) if isinstance(value, tuple) else value}"
        for name, value in result.full_settings.items()
    )
    heading = f"<h2>{text(title)}</h2>" if title else ""
    query = f'<p class="note">Query: {text(settings)}.</p>'
    return "\n".join(
        ['<section class="card">', heading, preamble(result), *_body(result), query, "</section>"]
    )


def html_report(results: Sequence[tuple[str, Result]]) -> bytes:
    """One file, which loads nothing else, with a section for each result under its title."""
    kinds = {one.query.rank if isinstance(one, PatternSet) else type(one) for _, one in results}
    return _DOCUMENT.format(
        heading=HEADINGS[kinds.pop()] if len(kinds) == 1 else "Bundles",
        style=files("worker.http").joinpath("static/table.css").read_text(encoding="utf-8"),
        made=f"{_moment(times.to_datetime(times.now()))} UTC",
        sections="\n".join(_section(title, result) for title, result in results),
    ).encode()
