"""What the page's pickers and searches offer."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from miner.query import Query, split_term
from miner.view import ITEM_LEVEL
from miner.window import spell_window
from worker.http.lookup import matching, matching_items, natural_order
from worker.http.page.periods import period_in_words
from worker.http.page.request import TOGETHER, PageRequest
from worker.http.searches import item_supports
from worker.text import counted, printable

Content = dict[str, Any]

_MOST_FOUND = 30
_MOST_CATEGORIES = 5  # that stand before the items, so that neither hides the other
_MOST_NAMED = 8


async def choices(request: PageRequest) -> Content:
    address, view, source = request.address, request.view, request.source
    own, noun, levels = view.query, request.store_noun, await source.read(lambda: source.levels)
    chosen = [*address.include, *address.exclude, *address.cart]
    names = await _names(request, [*chosen, *own.terms])
    periods, pinned = await _periods(request)
    if request.store and not address.stream:
        pinned |= {"view": view.name, "stream": request.store}
    return {
        "view": view.name,
        "views": list(source.views),
        "stores": noun and {"noun": noun, "is_fixed": view.total},
        "levels": [
            (level, level.replace("_", " ").capitalize()) for level in dict.fromkeys([ITEM_LEVEL, *levels])
        ],
        "periods": periods,
        "columns": levels,
        "names": {term: names[term] for term in chosen if term in names},
        "pinned": pinned or None,
        "own": {
            "level": (view.level or ITEM_LEVEL).casefold(),
            "rank": own.rank,
            "across": own.across,
            "filters": " ".join(_own_filters(own, names)),
        },
    }


async def _periods(request: PageRequest) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """Those to offer, and one to write into the address if the list cannot be about the chosen one."""
    address, own = request.address, request.view.window
    chosen, windows = address.window or own, [own]
    pinned = {}
    if not request.store or request.view.total or request.store in request.stores:
        periods = await request.periods()
        windows += periods.shorter
        if request.compares and not address.bundle and (compared := await request.compared()):
            windows = [one for one in windows if one and periods.compared(one) == one]
            pinned = {"window": spell_window(compared)} if compared != chosen else {}
    offered = {"" if one is None or one == own else spell_window(one): one for one in windows}
    if chosen not in windows or address.window == own is not None:
        offered = {key: one for key, one in offered.items() if one != chosen}
        offered[spell_window(address.window) if address.window else ""] = chosen
    return [(key, period_in_words(one)) for key, one in offered.items()], pinned


def _own_filters(query: Query, names: Mapping[str, str]) -> Iterator[str]:
    starts = {
        "This view leaves out": query.exclude,
        "This view shows only bundles with": query.include,
        "This view shows only bundles with one of": query.include_any,
    }
    for start, terms in starts.items():
        if listed := [printable(names.get(term, term)) for term in terms]:
            more = f" and {len(listed) - _MOST_NAMED:,} more" * (len(listed) > _MOST_NAMED)
            yield f"{start} {', '.join(listed[:_MOST_NAMED])}{more}."


async def _names(request: PageRequest, terms: Sequence[str]) -> dict[str, str]:
    is_remote = terms and not request.source.is_local(request.view)
    labels = (await _supports(request, ITEM_LEVEL))[1] if is_remote else {}
    categories = {
        term: _category(*split_term(term)) for term in terms if split_term(term)[0] in request.columns
    }
    return categories | (request.names(terms, labels) if terms else {})


def _category(column: str, value: str) -> str:
    return f"{value} ({column.replace('_', ' ')})"


def _found(options: Iterable[tuple[str, str, str]], count: int) -> Content:
    """Each option is its value for the address, its text and a note."""
    found = [
        {"value": value, "text": printable(text), "note": printable(note)} for value, text, note in options
    ]
    return {"found": found, "more": count - len(found)}


async def streams(request: PageRequest) -> Content:
    """Each store, with its orders in the view's own period."""
    source, words = request.source, request.address.q
    names = matching(words, ((name, name) for name in sorted(request.stores, key=natural_order)))
    orders = await source.read(lambda: {name: request.orders_of(name) for name in names[:_MOST_FOUND]})
    options = [(name, name, counted(count, "order")) for name, count in orders.items()]
    together = [] if source.is_sharded else matching(words, [(TOGETHER, TOGETHER)])
    return _found([*(("", text, "") for text in together), *options], len(names) + len(together))


async def items(request: PageRequest) -> Content:
    """For the cart: those of the chosen level, also if they did not sell in this store and period."""
    return _found(*await _items(request, request.address.level, _MOST_FOUND))


async def filters(request: PageRequest) -> Content:
    """Categories, and then items. Both keep their meaning at any level."""
    columns = await request.source.read(
        lambda: {column: set(values.values()) for column, values in request.columns.items()}
    )
    named = ((f"{column}={value}", value) for column, values in columns.items() for value in sorted(values))
    terms = sorted(matching(request.address.q, named), key=len)
    found, count = await _items(request, ITEM_LEVEL, _MOST_FOUND - min(len(terms), _MOST_CATEGORIES))
    categories = [(term, _category(*split_term(term)), "") for term in terms[: _MOST_FOUND - len(found)]]
    return _found([*categories, *found], len(terms) + count)


async def _supports(request: PageRequest, level: str | None) -> tuple[dict[str, int], dict[str, str]]:
    supports, labels = await request.answer(await request.question(level=level), item_supports)
    return supports, labels


async def _items(
    request: PageRequest, level: str | None, most: int
) -> tuple[list[tuple[str, str, str]], int]:
    supports, labels = await _supports(request, level)
    streams, groups = request.streams, request.columns.get((level or request.view.level or "").casefold())
    known, labels = await request.source.read(
        lambda: (list(groups.values() if groups else chain(streams.items, streams.labels)), dict(labels))
    )
    supports = dict.fromkeys(known, 0) | supports
    found = await asyncio.to_thread(matching_items, request.address.q, supports, labels)
    names = request.names(found[:most], labels)
    notes = {
        item: counted(supports[item], "order") if supports[item] else "no orders here"
        for item in found[:most]
    }
    return [(item, names.get(item, item), note) for item, note in notes.items()], len(found)
