"""The figures of the page's panels, as HTML. Users' text enters it only through `text`."""

from collections.abc import Iterator, Mapping
from html import escape
from math import ceil
from typing import Any
from urllib.parse import urlencode

from miner.bundles import Bundle
from miner.patterns import PatternSet
from miner.query import MAX_BUNDLE, Unmatched
from miner.suggestions.suggestions import Cart
from worker.http import report
from worker.http.page.choices import Content
from worker.http.page.periods import length_in_words
from worker.http.page.request import NothingToShow, PageRequest
from worker.http.report import paragraph, text
from worker.text import counted

_PAGE_ROWS, _STORE_ROWS, _TREND_ROWS = 20, 10, 3
_MOST_BARS = 200
_LONGEST_LINK = 4_000  # characters; a proxy may refuse an address of twice that


def _paged(count: int, number: int, size: int) -> tuple[range, Content]:
    """The rows of a page, and what the pager says. A list that has shrunk shows its last page."""
    pages = max(1, ceil(count / size))
    number = min(number, pages)
    rows = range((number - 1) * size, min(count, number * size))
    return rows, {"page": number, "pages": pages, "rows": f"{rows.start + 1:,} to {rows.stop:,} of {count:,}"}


def _why_no_orders(request: PageRequest, waiting: int) -> str:
    source = request.source
    if waiting:
        return "No order counts in this period yet."
    if not source.has_counted:
        return "Every order so far was rejected." if source.rejected else "No order has come in yet."
    if request.store:
        return f"{escape(request.store_noun or 'Store')} {text(request.store)} sold nothing in this period."
    return "Nothing was sold in this period."


def _bundle_table(request: PageRequest, result: PatternSet, rows: range) -> str:
    if not rows:
        if not result.transactions:
            return paragraph("empty", _why_no_orders(request, result.waiting))
        return "" if result.is_cut_short else paragraph("empty", "No bundle fits these choices.")
    items = {item for pattern in result[rows.start : rows.stop] for item in pattern.items}
    return report.pattern_table(result.labelled(request.names(items, result.labels)), rows, _link)


def _link(items: tuple[str, ...]) -> str | None:
    link = "?" + urlencode({"bundle": items}, doseq=True)
    return link if len(items) <= MAX_BUNDLE and len(link) <= _LONGEST_LINK else None


async def bundles(request: PageRequest) -> Content:
    """One page of the list."""
    result = await request.answer(await request.list_question())
    rows, pager = _paged(len(result), request.address.page, _PAGE_ROWS)
    return {"html": "".join([report.preamble(result), _bundle_table(request, result, rows)]), **pager}


async def trend(request: PageRequest) -> Content:
    """The first of those that rise or fall. It names its period, which may be shorter than the chosen one."""
    question = await request.list_question()
    result = await request.answer(question.with_query(question.view.query.changed(top_k=_TREND_ROWS)))
    assert question.view.window
    length = length_in_words(question.view.window)
    html = [paragraph("summary", f"The last {length}, against the {length} before.")]
    html += [paragraph("warning", one) for one in report.warnings(result)] if result.reason else []
    return {"html": "".join([*html, _bundle_table(request, result, range(len(result)))])}


async def bundle(request: PageRequest) -> Content:
    found = await request.bundle()
    found = found.labelled(request.names(found.items, found.labels))
    html = [report.preamble(found), *_bundle_parts(request, found)]
    return {"title": report.bundle_name(found), "html": "".join(html)}


def _bundle_parts(request: PageRequest, found: Bundle) -> Iterator[str]:
    if not found.transactions:
        yield paragraph("empty", _why_no_orders(request, found.waiting))
        return
    pattern, every = found.pattern, found.asked.every
    yield report.bundle_figures(found)
    if not pattern.support:
        yield paragraph("empty", "No order here holds all of these items.")
    else:
        yield from (f"<h3>Orders by {every}</h3>", report.chart(found, _MOST_BARS))
    if pattern.support and len(found.periods) > _MOST_BARS:
        yield paragraph("note", f"These are the last {_MOST_BARS} {every}s. The download has them all.")
    if pattern.customers and pattern.top_customer_share is not None:
        bought = f"{counted(pattern.customers, 'customer')} bought it"
        largest = f"the largest gave {pattern.top_customer_share:.1%} of its gains"
        yield "<h3>Its customers</h3>"
        yield paragraph("summary", f"{bought}, and {largest}. An order with no customer counts as one.")
    yield from ("<h3>Its items</h3>", report.member_table(found))


async def stores(request: PageRequest) -> Content:
    """One page of the stores in which the open bundle sells."""
    noun = request.store_noun
    if not noun or (request.source.is_sharded and not request.view.total):
        return {"html": ""}
    found = await request.bundle_by("week")
    if len(found.streams) < 2:
        return {"html": ""}
    rows, pager = _paged(len(found.streams), request.address.stores, _STORE_ROWS)
    link = None if request.view.total else lambda names: "?" + urlencode({"stream": names[0]})
    heading = f"<h3>By {escape(noun.lower())}, the most above chance first</h3>"
    return {"html": heading + report.stream_table(found, rows, noun, link), **pager}


async def cart(request: PageRequest) -> Content:
    address = request.address
    if not request.source.is_local(request.view):
        raise NothingToShow("This view adds up what several workers count, so it has no suggestions.")
    asked = Cart(cart=address.cart, by=address.by, exclude=address.exclude)
    answer = await request.answer(await request.question(asked))
    suggestions = answer["recommendations"]
    items = [*answer["unknown"], *(item for one in suggestions for item in (one["item"], *one["because"]))]
    labels = request.names(items, answer["labels"])
    names = {item: text(labels.get(item, item)) for item in items}
    html = [paragraph("warning", one) for one in _cart_warnings(answer, names)]
    if answer.get("from_total"):
        html.append(paragraph("summary", "Too few orders here hold these items, so this is from all stores."))
    rows = "".join(
        f"<li>{names[one['item']]}<p>{_evidence(one, asked, names)}</p></li>" for one in suggestions
    )
    return {
        "html": "".join([*html, f"<ol>{rows}</ol>" if rows else paragraph("empty", "Nothing to suggest.")])
    }


def _cart_warnings(answer: Content, names: Mapping[str, str]) -> Iterator[str]:
    yield from report.left_out([Unmatched(**one) for one in answer.get("unmatched", ())], answer["waiting"])
    if missing := answer.get("missing"):
        yield f"Orders are missing: {text(missing)}."
    for item in answer["unknown"]:
        yield f"No order here holds {names[item]}."


def _evidence(suggestion: Mapping[str, Any], asked: Cart, names: Mapping[str, str]) -> str:
    orders, share = counted(suggestion["support"], "order"), suggestion["confidence"]
    if because := " and ".join(names[item] for item in suggestion["because"]):
        evidence = f"In {share:.{int(share < 0.1)}%} of orders with {because} ({orders})"
    else:
        evidence = f"A best seller, in {orders}"
    score = suggestion["score"]
    amount = f"{score:,.2f}" if abs(score) >= 0.1 else f"{score:.2g}"
    return f"Should add {amount} to an order. {evidence}" if asked.by == "earnings" else evidence
