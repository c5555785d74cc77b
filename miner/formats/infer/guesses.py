"""What the values at the top of a table suggest, in any language. A guess is only ever advice."""

import re
from collections import Counter
from itertools import chain, permutations
from operator import eq

import numpy as np

from miner.errors import BadInput, Keywords, typed, unclear
from miner.formats.infer.header import TableHeader
from miner.formats.rejection import shown
from miner.formats.tables.local_dates import looks_like_time
from miner.formats.tables.local_numbers import is_number, read_local_numbers
from miner.formats.tables.shapes import is_no, item_places, listed
from miner.formats.tables.table import CodedColumn
from miner.formats.values.item_text import is_blank
from miner.native.arrays import BoolArray, Float64Array

_LIST_SEPARATORS = ",;|\n+"
_NO_AMOUNT = "(id|no|nr|number|code)$|rating"


def changes(column: CodedColumn) -> BoolArray:
    """The rows that begin a run of one value. A blank cell goes on with the run above."""
    return np.asarray((np.diff(column.codes, prepend=-1) != 0) & ~column.blanks())


def runs(column: CodedColumn) -> bool:
    """Whether the column has the look of an order's id: each value once, on rows that follow each other."""
    count, distinct = int(changes(column).sum()), sum(not is_blank(value) for value in column.values)
    return 0 < count < len(column.codes) and count <= 1.1 * distinct


def is_unique(column: CodedColumn) -> bool:
    return len(column.values) == len(column.codes) and not column.blanks().any()


def varies(column: CodedColumn, order: CodedColumn) -> bool:
    """Whether it can be a line's own: it changes within orders, unless each has only one line."""
    return bool((changes(column) & ~changes(order)).any() or changes(order).all())


def counts_lines(column: CodedColumn, order: CodedColumn) -> bool:
    """Whether the column numbers the lines of each order: 1, 2, 3, 1, 2."""
    rows = np.arange(len(order.codes))
    line = rows - np.maximum.accumulate(np.where(changes(order), rows, 0)) + 1
    cells = (str(column.cell(row)).removesuffix(".0") for row in rows.tolist())
    has_several = line.max(initial=0) > 1 and changes(order).sum() > 1
    return bool(has_several and all(map(eq, cells, map(str, line.tolist()))))


def follows(column: CodedColumn, item: CodedColumn) -> bool:
    """Whether each item keeps one value in this column, with few exceptions."""
    return len(set(zip(item.codes.tolist(), column.codes.tolist(), strict=True))) <= 1.25 * len(item.values)


def is_like_quantity(header: TableHeader, place: int, order: CodedColumn) -> bool:
    """Small whole numbers, of which 1 is the commonest."""
    column = header.peek(place)
    texts = [str(value).removesuffix(".0") for value in column.values[:200]]
    return (
        "1" in texts
        and len(texts) > 1
        and set(texts) != {"0", "1"}
        and all(text.lstrip("-").isdecimal() and len(text) < 4 for text in texts)
        and np.bincount(column.codes).argmax() == texts.index("1")
        and not (header.says(place, _NO_AMOUNT) or header.fits(place, "kind"))
        and varies(column, order)
        and not counts_lines(column, order)
    )


def _numbers(header: TableHeader, places: list[int]) -> dict[int, Float64Array]:
    """The top of each of these columns that holds numbers."""
    columns = {at: header.peek(at) for at in places if all(map(is_number, header.values(at)))}
    read = read_local_numbers(columns, None, header.table.decimal_point)
    return {place: column.floats() for place, column in read.items()}


def _is_total(total: Float64Array, quantity: Float64Array, price: Float64Array) -> bool:
    """It is quantity x price on many lines, and near that on the rest, as after a discount."""
    with np.errstate(all="ignore"):
        ratio = (total / (quantity * price))[rows := (quantity > 0) & (price > 0) & (total > 0)]
    is_near, several = (ratio > 0.55) & (ratio < 1.3), quantity[rows] > 1
    return bool(
        several.any() and is_near[several].mean() >= 0.9 and (np.abs(ratio - 1) < 0.001).mean() >= 0.25
    )


def _is_rounded(values: Float64Array, amounts: Float64Array) -> bool:
    """Whether they are only the amounts in whole numbers, as loyalty points are."""
    gaps = np.nan_to_num(np.abs(values - amounts))
    return bool(not (np.nan_to_num(values) % 1).any() and 0.005 < gaps.max() < 1)


def unnamed_totals(header: TableHeader) -> list[int]:
    """The columns whose values show them to be a line's total, whatever they are called."""
    factors = [place for role in ("quantity", "price") if (place := header.place(role)) is not None]
    if len(factors) < 2:
        return []
    others = [at for at in header.others() if not header.fits(at, "cost", "discount")]
    others = [at for at in others if not header.says(at, "tax|cost|cogs|base|list")]
    numbers = _numbers(header, [*factors, *others])
    if not numbers.keys() >= set(factors):
        return []
    quantity, price = map(numbers.__getitem__, factors)
    found = [at for at in others if at in numbers and _is_total(numbers[at], quantity, price)]
    return [at for at in found if not _is_rounded(numbers[at], quantity * price)]


def _likely_order(header: TableHeader, places: list[int]) -> int | None:
    """Of the columns that repeat, the first that has nearly the most values. Those in runs come first."""
    repeating = [at for at in places if not is_unique(header.peek(at))]
    buyers = header.chosen.get("customer", [])
    in_runs = [at for at in repeating if runs(header.peek(at))]
    returning = [at for at in repeating if at in buyers]
    likeliest = [at for at in in_runs if at not in buyers] or in_runs or returning
    sizes = {at: len(header.peek(at).values) for at in likeliest or repeating}
    return next((at for at, size in sizes.items() if 2 * size > max(sizes.values())), None)


def _likely_amount(
    header: TableHeader, numbers: dict[int, Float64Array], found: dict[str, int]
) -> dict[str, int]:
    """A line's total beside its price, else a price that follows its item, else a column of fractions."""
    quantity = found.get("quantity", -1)
    places = [at for at in numbers if at not in found.values() and not header.says(at, _NO_AMOUNT)]
    for total, price in permutations(places[:12], 2) if quantity in numbers else ():
        if _is_total(numbers[total], numbers[quantity], numbers[price]):
            return {"utility": total}
    fractions = [at for at in places if _has_fractions(header, at)]
    item = header.peek(found["item"]) if "item" in found else None
    steady = [at for at in fractions or places if item and follows(header.peek(at), item)]
    return {"price": steady[-1]} if steady else {"utility": fractions[-1]} if fractions else {}


def _has_fractions(header: TableHeader, place: int) -> bool:
    return any(
        re.search(r"\d[.,]\d", value) if isinstance(value, str) else isinstance(value, float) and value % 1
        for value in header.peek(place).values[:200]
    )


def likely_columns(header: TableHeader, needs_amount: bool) -> dict[str, int]:
    """For the order, the item, the quantity and the amount, as far as they have no column yet."""
    known = {role: places[0] for role, places in header.chosen.items() if places[0] >= 0}
    places = [at for at in header.others() if not all(map(looks_like_time, header.values(at)))]
    numbers = _numbers(header, places + [at for role, at in known.items() if role == "quantity"])
    codes = [at for at in places if at not in numbers or not _has_fractions(header, at)]
    codes = [at for at in codes if not header.fits(at, "kind", "outlet", "currency")]
    found = dict(known)
    if "order" not in header.chosen and (place := _likely_order(header, codes)) is not None:
        found["order"] = place
    if "order" not in found:
        return {}
    order = header.peek(found["order"])
    own = [at for at in places if at != found["order"] and varies(header.peek(at), order)]
    own = [at for at in own if not counts_lines(header.peek(at), order)]
    counts = [at for at in own if is_like_quantity(header, at, order)]
    if counts and "quantity" not in header.named:
        found.setdefault("quantity", counts[0])
    items = [at for at in own if at in codes and at not in found.values()]
    items = [at for at in items if not is_unique(header.peek(at))] or items
    if items := [at for at in items if at not in numbers] or items:
        found.setdefault("item", max(items, key=lambda at: len(header.peek(at).values)))
    if needs_amount:
        numbers = {at: numbers[at] for at in numbers if at in own or at in found.values()}
        found |= _likely_amount(header, numbers, found)
    return {role: place for role, place in found.items() if role not in known}


def _is_one_hot(header: TableHeader) -> bool:
    """Several columns of marks or small counts, which are mostly empty or only ever say yes and no."""
    order = header.place("order")
    has_lines = order is not None and order >= 0 and runs(header.peek(order))
    if has_lines or header.chosen.keys() & {"quantity", "price"}:
        return False
    columns = list(map(header.peek, header.filled(item_places(header.table)[:50])))
    if len(columns) < max(2, min(len(header.names), 50) / 2) or not len(columns[0].codes):
        return False
    empty = [column.where(is_no).mean() for column in columns]
    return bool(np.mean(empty) >= 0.3 or (all(len(column.values) <= 2 for column in columns) and any(empty)))


def _is_baskets(header: TableHeader) -> bool:
    """Whether the same items turn up in different columns."""
    columns = [
        {header.names[at], *header.peek(at).values} - {"", None} for at in range(min(len(header.names), 4))
    ]
    shared = {cell for cell, count in Counter(chain(*columns)).items() if count > 1}
    words = {cell for cell in shared if not is_number(cell) and not looks_like_time(cell)}
    has_gaps = any(header.peek(at).blanks().any() for at in range(1, len(columns)))
    return len(columns) > 1 and len(shared if has_gaps else words) >= max(2, len(columns[1]) / 4)


def other_shape(header: TableHeader, has_header: bool) -> BadInput | None:
    """The stop for a table that does not have a row for each order line, or has no header."""
    options: Keywords
    if not all(map(header.holds_values, range(min(len(header.names), 50)))):
        return None
    if has_header and _is_one_hot(header):
        seen, options = "seems to have a column for each item. If so, give", {"input_format": "one-hot"}
    elif header.table.is_ragged or _is_baskets(header):
        seen, options = "seems to have a basket on each line. If so, give", {"input_format": "baskets"}
    elif has_header and any(is_number(name) or looks_like_time(name) for name in header.names):
        seen = "seems to have no header. Check these column numbers, which count from 1, and give"
        found = likely_columns(TableHeader(header.table), needs_amount=True)
        options = {"no_header": True, **{f"{role}_column": str(place + 1) for role, place in found.items()}}
        options = {**options, "count": True} if found and not found.keys() & {"price", "utility"} else options
    else:
        return None
    return header.refusal(f"{seen} `{typed(options)}`", options, "first row has")


def check_lists(header: TableHeader) -> None:
    """Names may hold commas too, but only a list has one part now at its start and now further on."""
    item, order = header.place("item"), header.place("order")
    if item is None or (order is not None and order >= 0 and not changes(header.peek(order)).all()):
        return
    column = header.peek(item)
    text = "".join(map(str, column.values))
    for separator in filter(text.__contains__, _LIST_SEPARATORS if column.joined() else ""):
        lists = [listed(cell, separator) for cell in column.values]
        moving = {parts[0] for parts in lists if parts} & {part for parts in lists for part in parts[1:]}
        listing = [at for at, parts in enumerate(lists) if len(parts) > 1 and moving.intersection(parts)]
        if len(listing) >= max(2, len(lists) / 4):
            raise unclear(
                f"{header.table.name} has one row for each order, and {column.name} is "
                f"{shown(column.values[listing[0]])}, which lists several items with no amounts of their own",
                ({"item_separator": separator.replace("\n", "\\n"), "count": True}, "to count them"),
                ({"item_separator": ""}, "if that is one item's name"),
            )
