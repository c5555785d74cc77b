"""Which columns say what a row is about, and each row's order and item."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from miner.formats.rejection import shown
from miner.formats.tables.column_names import key, rank
from miner.formats.tables.column_roles import Header
from miner.formats.tables.dictionary import pair_codes
from miner.formats.tables.local_numbers import is_number
from miner.formats.tables.row_checks import Names, read_text
from miner.formats.tables.table import Cells, Column, encode, is_blank, join_columns
from miner.native.arrays import BoolArray, Int64Array

log = logging.getLogger("miner")

DAY = -1  # stands for a column: the day of the time column, as a part of an order's id
ROW = -2  # stands for a column of ids that makes each row an order
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def changes(column: Column) -> BoolArray:
    """The rows that begin a run of one value. A blank cell goes on with the run above."""
    return np.asarray((np.diff(column.codes, prepend=-1) != 0) & ~column.blanks())


def runs(column: Column) -> bool:
    """Whether the column has the look of an order's id: each value once, on rows that follow each other."""
    count, distinct = int(changes(column).sum()), sum(not is_blank(value) for value in column.values)
    return 0 < count < len(column.codes) and count <= 1.1 * distinct


def counts_lines(column: Column, order: Column) -> bool:
    """Whether the column numbers the lines of each order: 1, 2, 3, 1, 2."""
    rows = np.arange(len(order.codes))
    line = rows - np.maximum.accumulate(np.where(changes(order), rows, 0)) + 1
    cells = [str(column.cell(row)).removesuffix(".0") for row in rows.tolist()]
    return bool(line.max(initial=0) > 1 and changes(order).sum() > 1) and cells == list(
        map(str, line.tolist())
    )


def _is_unique(column: Column) -> bool:
    return len(column.values) == len(column.codes) and not column.blanks().any()


def choose_order(header: Header, names: Sequence[str]) -> bool:
    for name in names:
        is_day = name.casefold() == "day" and not header.look_for(name)
        header.order.append(DAY if is_day else header.find(name, "--order-column"))
    if not names:
        places = [place for place in header.like("order") if header.is_filled(place)] or header.like("order")
        keys = list(map(key, header.names))
        if (
            "name" in keys
            and "linequantity" in keys
            and not any(rank(header.names[p], "order") == 0 for p in places)
        ):
            places = [keys.index("name")]  # the lines' own columns are marked as such, so this is the order's
        if len(places) > 1 and _is_unique(header.peek(places[0])):  # it may number the lines
            places = [place for place in places if runs(header.peek(place))] or places
        elif len(places) > 1:  # or hold a rank, with a few values for all the orders
            few = 20 * len(header.peek(places[0]).values)
            finer = [
                at for at in places if len(header.peek(at).values) > few and not _is_unique(header.peek(at))
            ]
            places = finer or places
        if (place := header.best("order", places)) is not None:
            header.order.append(place)
    return bool(header.order)


def choose_item(header: Header) -> bool:
    """A code if there is one, and then a name to explain it and to stand in where it is blank."""
    places = [place for place in header.like("item") if header.is_filled(place)] or header.like("item")
    if len(places) > 1 and header.order and header.order[0] >= 0:
        order = header.peek(header.order[0])
        places = [place for place in places if not counts_lines(header.peek(place), order)] or places
    if len(places) > 1 and _is_unique(first := header.peek(places[0])):  # it may number the lines
        places = [at for at in places if 2 * len(header.peek(at).values) < len(first.values)] or places
    has_name = any(header.fits(place, "caption") for place in places)
    whole = [] if has_name else [place for place in places if not header.peek(place).blanks().any()]
    if not header.choose("item", whole or places):
        return False
    item = header.chosen["item"]
    if header.fits(item, "item") and not header.fits(item, "caption"):
        captions = [at for at in header.like("caption") if header.is_filled(at)]
        header.choose(
            "caption", [at for at in captions if not all(map(is_number, header.peek(at).values))][:1]
        )
    elif rank(header.names[item], "caption") == 1:  # such as Item, which may be a code all the same
        header.choose(
            "caption", [at for at in header.like("caption") if rank(header.names[at], "caption") != 1][:1]
        )
    return True


def with_ids_carried(cells: Cells, header: Header) -> Cells:
    """Where an order's id stands on its first row only, give it and its time to the rows below."""
    ids = cells.columns.get(next((place for place in header.order if place != DAY), DAY))
    if not ids or not (blank := ids.blanks()).any():
        return cells
    named = np.flatnonzero(~blank)
    if ((np.diff(named) == 1) & (np.diff(ids.codes[named]) == 0)).any():
        return cells
    above = np.maximum.accumulate(np.where(blank, 0, np.arange(len(blank))))
    carried = blank & ~blank[above] & (cells.files(above) == cells.files(slice(None)))
    others = [header.chosen[role] for role in ("time", "clock", "stream") if role in header.chosen]
    for column in (cells.columns[place] for place in others):
        carried &= column.blanks() | (column.codes == column.codes[above])
    columns = dict(cells.columns)
    for place in {*header.order, *others} - {DAY}:
        column = columns[place]
        codes = np.where(carried & column.blanks(), column.codes[above], column.codes)
        columns[place] = column._replace(codes=codes).take(slice(None))
    if carried.any():
        log.info("A row without %s belongs to the order above it", shown(ids.name))
    return cells._replace(columns=columns)


def joint(parts: Sequence[Names]) -> Names:
    """One name for several, with a bar between them."""
    first, *others = parts
    names = (
        [name.replace("\\", "\\\\").replace("|", "\\|") for name in first.names] if others else first.names
    )
    for other in others:
        codes, left, right = pair_codes(first.codes, other.codes)
        ends = [name.replace("\\", "\\\\").replace("|", "\\|") for name in other.names]
        names = [
            f"{names[a]}|{ends[b]}" if min(a, b) >= 0 else ""
            for a, b in zip(left.tolist(), right.tolist(), strict=True)
        ]
        faults = np.where(first.codes < 0, first.codes, other.codes - len(first.faults))
        is_bad = (first.codes < 0) | (other.codes < 0)
        first = Names(names, np.where(is_bad, faults, codes), first.faults + other.faults)
    return first


def days(times: Int64Array, column: Column) -> Column:
    """The day of each row, from the wall-clock time of each of the column's values."""
    texts = np.datetime_as_string(times.astype("datetime64[ms]"), "D").tolist()
    if column.joined():  # a time with an offset has the day that it shows, not that of UTC
        texts = [
            own[:10] if _ISO_DAY.match(own) else text for own, text in zip(column.values, texts, strict=True)
        ]
    _, values, codes = encode(column.name, [None if text == "NaT" else text for text in texts])
    return Column(column.name, values, codes[column.codes])


def read_items(item: Column, caption: Column | None) -> Names:
    """A line without its code is known by its name."""
    if caption and (blank := item.blanks() & ~caption.blanks()).any():
        both = join_columns([item, caption.take(blank)])
        codes = both.codes[: len(blank)].copy()
        codes[blank] = both.codes[len(blank) :]
        item = Column(item.name, both.values, codes).take(slice(None))
    names = read_text(item)
    return names._replace(names=list(names.names))
