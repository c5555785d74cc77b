"""Results as HTML: the tables of the page, and the report that stands alone.

Users' text enters only through `_text`. There is no script, so a report also shows in a mail's preview.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from html import escape
from importlib.resources import files

from miner.common import times
from miner.patterns import PatternSet, explain_failure
from miner.result import Column, Result, Table
from worker.text import counted, display_names, printable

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


def _text(text: str) -> str:
    return f"<bdi>{escape(printable(text))}</bdi>"


def _money(amounts: Sequence[Decimal], sign: str = "") -> list[str]:
    """Rounded alike for reading. The exact amount is the element's value."""
    largest = max(map(abs, amounts))
    is_whole = all(amount == amount.to_integral() for amount in amounts)
    places = 0 if is_whole else max(2, 2 - largest.adjusted())
    return [f'<data value="{amount:f}">{amount:{sign},.{places}f}</data>' for amount in amounts]


def _cells(column: Column, rows: int, longest: Decimal | None, colour: str) -> list[str]:
    """Given the `longest` amount, each has a bar."""
    if column.kind != "amount":
        return list(map(escape, column.spelled(rows, 0)))
    amounts = column.plain(rows)
    figures = _money(amounts, "+" * (column.name == "change"))
    if longest is None:
        return figures
    return [
        f'{figure}<svg aria-hidden="true"><rect class="{"minus" if amount < 0 else colour}" '
        f'width="{min(100, 100 * abs(amount) / (longest or 1)):.1f}%" height="100%" rx="2"/></svg>'
        for figure, amount in zip(figures, amounts, strict=True)
    ]


def _table(table: Table, heading: str, subjects: Sequence[str], dividers: Mapping[int, str]) -> Iterator[str]:
    """A row for each of `subjects`, which are HTML, with the table's figures. A divider precedes a row."""
    rows, columns = len(subjects), list(map(table.column, table.shown))
    if "change" in table.shown:
        bars = {"change": "plus"}  # their colours
    else:
        bars = {"utility": "utility" if "surplus" in table.shown else "surplus", "surplus": "surplus"}
    longest = max(map(abs, table.column(next(iter(bars))).plain(rows)))
    kinds = ["bar" if own.name in bars else "figure" + " faint" * (own.name == "expected") for own in columns]
    cells = [
        _cells(own, rows, longest if own.name in bars else None, bars.get(own.name, "")) for own in columns
    ]
    headings = "".join(
        f'<th scope="col" class="{kind}">{own.heading}</th>' for own, kind in zip(columns, kinds, strict=True)
    )
    yield f'<table><thead><tr><th scope="col" class="rank">#</th><th scope="col">{heading}</th>{headings}'
    yield "</tr></thead><tbody>"
    for n, subject in enumerate(subjects):
        if n in dividers:
            yield f'<tr class="divider"><td colspan="{len(columns) + 2}">{dividers[n]}</td></tr>'
        figures = "".join(
            f'<td class="{kind}" data-heading="{own.heading}">{texts[n]}</td>'
            for own, kind, texts in zip(columns, kinds, cells, strict=True)
        )
        yield f'<tr><td class="rank">{n + 1}</td><th scope="row">{subject}</th>{figures}</tr>'
    yield "</tbody></table>"


def _patterns(result: PatternSet) -> Iterator[str]:
    rows, query = result[:MAX_ROWS], result.query
    names = display_names((row.items for row in rows), result.labels)
    subjects = [
        f"<span>{_AND.join(_text(names[item]) for item in row.items)}</span>"
        + (f'<small class="why">{explain_failure(row.failed_test, query)}</small>' if row.failed_test else "")
        for row in rows
    ]
    unclear = [n for n, row in enumerate(rows) if row.clear is False]
    divider = _UNCLEAR.format("their change" if query.compares else "what they earn")
    yield from _table(result.table("people"), "Bundle", subjects, dict.fromkeys(unclear[:1], divider))


def _moment(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M}"


def _summary(result: Result) -> str:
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


def _warnings(result: Result) -> Iterator[str]:
    if result.waiting:
        verb = "is" if result.waiting == 1 else "are"
        yield (
            f"<b>{counted(result.waiting, 'more order')} {verb} not counted yet.</b> An order waits if it is "
            "dated later than this period, or if one of its products is not in the catalog."
        )
    if result.reason:
        lead = "Orders are missing:" if result.missing else "What it shows is exact, but"
        yield f"<b>This list is not complete.</b> {lead} {_text(result.reason.rstrip('.'))}."


def fragment(result: PatternSet) -> str:
    """One result: which orders it covers, what it lacks, and its table."""
    parts = [_summary(result), *(f'<p class="warning">{warning}</p>' for warning in _warnings(result))]
    if len(result):
        parts += _patterns(result)
    elif not result.reason:
        cause = "No bundle fits these choices" if result.transactions else "There are no orders here yet"
        parts.append(f'<p class="empty">{cause}.</p>')
    if len(result) > MAX_ROWS:
        parts.append(f'<p class="note">These are the first {MAX_ROWS:,} of {len(result):,}. CSV has all.</p>')
    if len(result) and result.surplus is not None:
        parts.append(f'<p class="note">{_KEY}</p>')
    return "\n".join(parts)


def _section(title: str, result: PatternSet) -> str:
    settings = "; ".join(
        f"{name.replace('_', ' ')} {', '.join(value) if isinstance(value, tuple) else value}"
        for name, value in result.query.as_dict().items()
    )
    heading = f"<h2>{_text(title)}</h2>" if title else ""
    query = f'<p class="note">Query: {_text(settings)}.</p>'
    return f'<section class="card">{heading}\n{fragment(result)}\n{query}</section>'


def html_report(results: Sequence[tuple[str, PatternSet]]) -> bytes:
    """One file, which loads nothing else, with a section for each result under its title."""
    ranks = {result.query.rank or "utility" for _, result in results}
    return _DOCUMENT.format(
        heading=_HEADINGS[ranks.pop()] if len(ranks) == 1 else "Bundles",
        style=files("worker.http").joinpath("static/table.css").read_text(encoding="utf-8"),
        made=f"{_moment(times.to_datetime(times.now()))} UTC",
        sections="\n".join(_section(title, result) for title, result in results),
    ).encode()
