"""Makes order lines of other shapes: a list in a cell, a column for each item, a basket on each line."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np

from miner.errors import BadInput
from miner.formats.tables.column_names import rank, says
from miner.formats.tables.local_numbers import is_number
from miner.formats.tables.table import Cells, Column, Table, constant, encode, join_columns, recoded
from miner.formats.values.conditions import is_true
from miner.native.arrays import BoolArray, starts

_NO = {"", "none", "0", "0.0", "false", "f", "no", "n", "?"}
_ITEM_HEADING = re.compile(r"(item|product|article|column|col|v|unnamed:)?[ _]?(\d{1,9})", re.IGNORECASE)

Pieces = Callable[[int], Iterator[Cells]]  # of about so many rows


def is_no(cell: object) -> bool:
    return str(cell).strip().casefold() in _NO


def is_yes(cell: object) -> bool:
    return is_true(cell) or cell in (1, "1.0", "x", "X")


def listed(cell: object, separator: str) -> list[str]:
    """Also a list as Python or JSON prints it."""
    text = "" if cell is None else str(cell).strip()
    is_printed = text[:1] + text[-1:] in ("[]", "{}")
    parts = (part.strip() for part in (text[1:-1] if is_printed else text).split(separator))
    return list(filter(None, (part.strip("'\"") for part in parts) if is_printed else parts))


def unlisted(cells: Cells, item: int, separator: str) -> Cells:
    """A row for each of the items that a cell lists."""
    column = cells.columns[item]
    lists = [listed(cell, separator.replace("\\n", "\n")) or [""] for cell in column.values]
    name, names, codes = encode(column.name, list(chain(*lists)))
    start = starts(np.array(list(map(len, lists)), np.int64))
    sizes = np.diff(start)[column.codes]
    picks = np.repeat(start[column.codes] - starts(sizes)[:-1], sizes) + np.arange(sizes.sum())
    cells = cells.take(np.repeat(np.arange(len(sizes)), sizes))
    return cells._replace(columns=cells.columns | {item: Column(name, names, codes[picks])})


def _table(name: str, header: list[str], lines: Pieces) -> Table:
    def pieces(places: list[int], size: int) -> Iterator[Cells]:
        return (cells._replace(columns={at: cells.columns[at] for at in places}) for cells in lines(size))

    return Table(name, header, pieces, lambda place: encode(header[place], []), decimal_point=True)


def row_ids(cells: Cells) -> Column:
    """Ids that make each row of the file an order."""
    is_new = np.diff(cells.numbers, prepend=-1) != 0
    return Column(
        "order", list(map(str, cells.numbers[is_new].tolist())), np.cumsum(is_new, dtype=np.int32) - 1
    )


def _row_by_row(cells: Cells, marked: dict[int, BoolArray]) -> Cells:
    """A row for each marked cell, with the columns of `csv.every_cell`."""
    rows = {place: np.flatnonzero(mask) for place, mask in marked.items()}
    places = join_columns([constant("place", place, len(found)) for place, found in rows.items()])
    values = join_columns([cells.columns[place].take(found) for place, found in rows.items()])
    moved = np.argsort(owners := np.concatenate(list(rows.values())), kind="stable")
    return cells._replace(
        columns={0: values.take(moved), 1: places.take(moved)}, numbers=cells.numbers[owners[moved]]
    )


def _one_hot(table: Table) -> Table:
    """A column for each item, with a mark or a quantity. A first column of other things is the order's id."""
    names, first = table.header, table.peek(0).values
    has_id = not names[0] or rank(names[0], "order") is not None or says(names[0], "^(id|index|unnamed.*)$")
    has_id = has_id or not all(is_no(cell) or is_yes(cell) or is_number(cell) for cell in first)
    if len(names) <= has_id:
        raise BadInput(f"{table.name} has no column for any item")

    def lines(size: int) -> Iterator[Cells]:
        for cells in table.pieces(list(range(len(names))), size):
            flat = _row_by_row(
                cells, {at: ~cells.columns[at].where(is_no) for at in range(has_id, len(names))}
            )
            marks, places = flat.columns.values()
            ids = (
                cells.columns[0].take(np.searchsorted(cells.numbers, flat.numbers))
                if has_id
                else row_ids(flat)
            )
            items = recoded(places._replace(name="item"), [names[place] for place in places.values])
            counts = recoded(
                marks._replace(name="quantity"), ["1" if is_yes(cell) else cell for cell in marks.values]
            )
            yield flat._replace(columns={0: ids, 1: items, 2: counts})

    return _table(table.name, ["order", "item", "quantity"], lines)


def _every_cell(table: Table) -> Pieces:
    def pieces(size: int) -> Iterator[Cells]:
        for cells in table.pieces(list(range(len(table.header))), size):
            yield _row_by_row(cells, {place: ~column.blanks() for place, column in cells.columns.items()})

    return pieces


def _under_headings(cells: Cells) -> range | None:
    """The places of the items, if the first row is a header such as Item 1, Item 2 or 0, 1, 2."""
    values, places = cells.columns.values()
    top = np.flatnonzero(cells.numbers == cells.numbers[:1].sum()).tolist()
    headings = {
        places.cell(at): found for at in top if (found := _ITEM_HEADING.fullmatch(str(values.cell(at))))
    }
    if len(headings) < max(2, len(top) - 2):
        return None
    counts, first = [int(found[2]) for found in headings.values()], headings[min(headings)]
    is_header = counts == list(range(counts[0], counts[0] + len(counts))) and (first[1] or not counts[0])
    return range(min(headings), max(headings) + 1) if is_header else None


def baskets(name: str, every_cell: Pieces) -> Table:
    def lines(size: int) -> Iterator[Cells]:
        wanted = None
        for number, cells in enumerate(every_cell(size)):
            kept = ~cells.columns[0].blanks()
            if not number and (wanted := _under_headings(cells)):
                kept &= cells.numbers != cells.numbers[0]
            if wanted:
                kept &= cells.columns[1].where(wanted.__contains__)
            cells = cells.take(kept)
            yield cells._replace(columns={0: row_ids(cells), 1: cells.columns[0]._replace(name="item")})

    return _table(name, ["order", "item"], lines)


def reshaped(table: Table, shape: str | None) -> Table:
    if shape == "baskets":
        return baskets(table.name, _every_cell(table))
    return _one_hot(table) if shape == "one-hot" else table
