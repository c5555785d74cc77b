"""Makes order lines of other shapes: a list in a cell, a column for each item, a basket on each line."""

import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import chain

import numpy as np

from miner.errors import BadInput
from miner.formats.roles import TOTALS, fits, says
from miner.formats.rules.conditions import is_yes
from miner.formats.tables.local_dates import looks_like_time
from miner.formats.tables.local_numbers import is_number
from miner.formats.tables.table import Cells, CodedColumn, InputTable, constant, encode, join_columns, recoded
from miner.formats.values.item_text import is_placeholder
from miner.native.arrays import BoolArray, starts

_NO = {"", "none", "0", "0.0", "false", "f", "no", "n"}
_ITEM_HEADING = re.compile(r"(item|product|article|column|col|v|unnamed:)?[ _]?(\d{1,9})", re.IGNORECASE)

_Lines = Callable[[int], Iterator[Cells]]  # of about so many rows


def is_no(cell: object) -> bool:
    return str(cell).strip().casefold() in _NO or is_placeholder(cell)


def listed(cell: object, separator: str) -> list[str]:
    """Also a list as Python or JSON prints it."""
    if isinstance(cell, tuple):
        return [str(part) for part in cell if part is not None]
    separator = separator or "\0"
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
    return cells._replace(columns=cells.columns | {item: CodedColumn(name, names, codes[picks])})


def _table(name: str, header: list[str], lines: _Lines) -> InputTable:
    def pieces(places: list[int], size: int, may_repeat: Collection[int] = ()) -> Iterator[Cells]:
        return (cells._replace(columns={at: cells.columns[at] for at in places}) for cells in lines(size))

    return InputTable(name, header, pieces, lambda place: encode(header[place], []), decimal_point=True)


def row_ids(cells: Cells) -> CodedColumn:
    """Ids that make each row of the file an order."""
    is_new = np.diff(cells.numbers, prepend=-1) != 0
    ids = list(map(str, cells.numbers[is_new].tolist()))
    return CodedColumn("order", ids, np.cumsum(is_new, dtype=np.int32) - 1)


def _row_by_row(cells: Cells, marked: dict[int, BoolArray]) -> Cells:
    """A row for each marked cell, with the columns of `csv.every_cell`."""
    rows = {place: np.flatnonzero(mask) for place, mask in marked.items()}
    places = join_columns([constant("place", place, len(found)) for place, found in rows.items()])
    values = join_columns([cells.columns[place].take(found) for place, found in rows.items()])
    moved = np.argsort(owners := np.concatenate(list(rows.values())), kind="stable")
    columns = {0: values.take(moved), 1: places.take(moved)}
    return cells._replace(columns=columns, numbers=cells.numbers[owners[moved]])


def item_places(table: InputTable) -> list[int]:
    """The columns of marks or quantities, in a table with a column for each item."""

    def is_item(place: int, name: str) -> bool:
        if not name or fits(name, "order", "customer", *TOTALS) or says(name, "^(id|index|unnamed.*)$"):
            return False
        return all(is_no(cell) or is_yes(cell) or is_number(cell) for cell in table.peek(place).values)

    return [place for place, name in enumerate(table.header) if is_item(place, name)]


def _one_hot(table: InputTable) -> InputTable:
    """Each row is an order. The other columns stay, and the first is its id unless it holds times."""
    names, places = table.header, item_places(table)
    if not places:
        raise BadInput(f"{table.name} has no column for any item")
    others = sorted(set(range(len(names))) - set(places))
    has_id = 0 in others and not (
        fits(names[0], "customer", *TOTALS) or any(map(looks_like_time, table.peek(0).values[:5]))
    )
    others = [at for at in others[has_id:] if names[at] and not fits(names[at], "order", "item", "quantity")]

    def lines(size: int) -> Iterator[Cells]:
        for cells in table.pieces(list(range(len(names))), size):
            flat = _row_by_row(cells, {at: ~cells.columns[at].where(is_no) for at in places})
            (marks, owners), rows = flat.columns.values(), np.searchsorted(cells.numbers, flat.numbers)
            quantities = ["1" if is_yes(cell) else cell for cell in marks.values]
            columns = [
                cells.columns[0].take(rows) if has_id else row_ids(flat),
                recoded(owners._replace(name="item"), [names[place] for place in owners.values]),
                recoded(marks._replace(name="quantity"), quantities),
                *(cells.columns[place].take(rows) for place in others),
            ]
            yield flat._replace(columns=dict(enumerate(columns)))

    return _table(table.name, ["order", "item", "quantity", *map(names.__getitem__, others)], lines)


def _every_cell(table: InputTable, size: int) -> Iterator[Cells]:
    for cells in table.pieces(list(range(len(table.header))), size):
        yield _row_by_row(cells, {place: ~column.blanks() for place, column in cells.columns.items()})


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


def _numbers_its_rows(cells: Cells) -> bool:
    """Whether the lines begin 1, 2, 3 or 0, 1, 2, perhaps below a header, as R and pandas write them."""
    values, places = cells.columns.values()
    starting = np.flatnonzero(places.where(lambda at: at == 0))[:100]
    firsts = [str(values.cell(at)).removesuffix(".0") for at in starting]
    counts = firsts if firsts[:1] in (["0"], ["1"]) else firsts[1:]
    rows = list(map(str, range(len(counts) + 1)))
    has_names = not all(is_number(value) or not value for value in values.values[:1000])
    return len(counts) > 2 and counts in (rows[:-1], rows[1:]) and (has_names or len(counts) > 20)


def baskets(name: str, every_cell: _Lines) -> InputTable:
    def lines(size: int) -> Iterator[Cells]:
        wanted = range(0, 2**31)
        for number, cells in enumerate(every_cell(size)):
            values, places = cells.columns.values()
            kept = ~(values.blanks() | values.where(is_placeholder))
            if not number and len(kept):
                headings, is_numbered = _under_headings(cells), _numbers_its_rows(cells)
                wanted = headings or wanted[is_numbered:]
                if headings or (is_numbered and not (places.cell(0) == 0 and is_number(values.cell(0)))):
                    kept &= cells.numbers != cells.numbers[0]
            cells = cells.take(kept & places.where(wanted.__contains__))
            yield cells._replace(columns={0: row_ids(cells), 1: cells.columns[0]._replace(name="item")})

    return _table(name, ["order", "item"], lines)


def reshaped(table: InputTable, shape: str | None) -> InputTable:
    if shape == "baskets":
        return baskets(table.name, partial(_every_cell, table))
    return _one_hot(table) if shape == "one-hot" else table
