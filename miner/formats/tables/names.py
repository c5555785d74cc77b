"""The ids and items of a table's rows, and what its other columns say about each item."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.rejection import Rejection, shown
from miner.formats.rules.plan import Plan
from miner.formats.tables.row_checks import RowChecks
from miner.formats.tables.table import Cells, Column, join_columns, recoded
from miner.formats.values.dictionary import DistinctTexts, pair_codes
from miner.formats.values.item_text import PLACEHOLDERS, is_placeholder, read_names
from miner.native.arrays import BoolArray, Int32Array

_ROUNDED_CODE = re.compile(r"^[1-9][.,][0-9]{1,5}E\+[0-9][0-9]$", re.MULTILINE)


class Names(NamedTuple):
    """A column of ids or items: its distinct clean names, and each row's place among them."""

    names: Sequence[str]
    codes: Int32Array  # -1 - n for a row with the fault `faults[n]`
    faults: list[Rejection]

    def check(self, checks: RowChecks, sales: bool = True) -> None:
        if self.faults:
            checks.reject(self.codes < 0, lambda row: self.faults[-1 - self.codes[row]].detail, sales=sales)


def _unwrapped(cell: object) -> object:
    """Exports write ="007" so that a spreadsheet keeps the zeros, and some pad a text with NULs."""
    if not isinstance(cell, str):
        return str(cell) if hasattr(cell, "isoformat") else cell
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.rstrip("\0")


def _are_clean(column: Column) -> bool:
    names, text = column.values, column.joined()
    if not text or not text.isascii() or any(odd in text for odd in ("\0", '="', "E+")):
        return False
    return isinstance(names, DistinctTexts) or (
        all(names)
        and list(map(str.strip, names)) == names
        and max(map(len, names), default=0) <= MAX_NAME_LENGTH
    )


def read_text(column: Column) -> Names:
    if _are_clean(column):
        return Names(column.values, column.codes, [])
    names, codes, rejections = read_names(list(map(_unwrapped, column.values)), column.name)
    if rounded := set(_ROUNDED_CODE.findall("\n".join(names))):
        for value, code in enumerate(codes.tolist()):
            if code >= 0 and names[code] in rounded:
                cause = "a code that a spreadsheet has rounded; export it again as text"
                rejections[value] = Rejection(
                    Reason.BAD_ITEM, f"{column.name} is {shown(names[code])}, {cause}"
                )
    codes[list(rejections)] = -1 - np.arange(len(rejections))
    return Names(names, codes[column.codes], list(rejections.values()))


def read_items(item: Column, label: Column | None, literal: bool = True) -> Names:
    """A line without its code is known by its name. Unless items are `literal`, a placeholder is no code."""
    if label:
        blank = item.blanks()
        if not literal and not PLACEHOLDERS.isdisjoint(map(str.strip, map(str, item.values))):
            blank |= item.where(is_placeholder)
        if blank.any() and (blank := blank & ~label.blanks()).any():
            both = join_columns([item, label.take(blank)])
            codes = both.codes[: len(blank)].copy()
            codes[blank] = both.codes[len(blank) :]
            item = Column(item.name, both.values, codes).take(slice(None))
    names = read_text(item)
    return names._replace(names=list(names.names))


def joint(parts: Sequence[Names]) -> Names:
    """One name for several, with a bar between them."""

    def escaped(names: Sequence[str]) -> list[str]:
        return [name.replace("\\", "\\\\").replace("|", "\\|") for name in names]

    first, *others = parts
    names = escaped(first.names) if others else []
    for other in others:
        codes, left, right = pair_codes(first.codes, other.codes)
        ends, pairs = escaped(other.names), zip(left.tolist(), right.tolist(), strict=True)
        names = [f"{names[a]}|{ends[b]}" if min(a, b) >= 0 else "" for a, b in pairs]
        faults = np.where(first.codes < 0, first.codes, other.codes - len(first.faults))
        is_bad = (first.codes < 0) | (other.codes < 0)
        first = Names(names, np.where(is_bad, faults, codes), first.faults + other.faults)
    return first


def with_ids_carried(cells: Cells, plan: Plan) -> Cells:
    """Where an order's id stands on its first row only, give it and its time to the rows below."""
    order = [place for place in plan.all("order") if place in cells.columns]
    if not order or not (blank := (ids := cells.columns[order[0]]).blanks()).any():
        return cells
    named = np.flatnonzero(~blank)
    if ((np.diff(named) == 1) & (np.diff(ids.codes[named]) == 0)).any():
        return cells
    above = np.maximum.accumulate(np.where(blank, 0, np.arange(len(blank))))
    carried = blank & ~blank[above] & (cells.files(above) == cells.files(slice(None)))
    others, columns = plan.all("time", "clock", "stream"), dict(cells.columns)
    for column in map(columns.__getitem__, others):
        carried &= column.blanks() | (column.codes == column.codes[above])
    for place in {*order, *others}:
        column = columns[place]
        codes = np.where(carried & column.blanks(), column.codes[above], column.codes)
        columns[place] = column._replace(codes=codes).take(slice(None))
    return cells._replace(columns=columns)


def first_codes(codes: Int32Array, known: BoolArray, items: Names) -> Int32Array:
    """For each item, the code on its first row that has one, or -1."""
    rows = slice(None) if (known := known & (items.codes >= 0)).all() else known
    first = np.full(len(items.names), -1, np.int32)
    first[items.codes[rows][::-1].copy()] = codes[rows][::-1].copy()  # the last to be written stays
    return first


def commonest_labels(column: Column, items: Names) -> dict[str, str]:
    """A stray note in place of a name does not count. Of names that are equally common, the first does."""
    texts = (str(value).strip() for value in column.values)  # "None" is a placeholder too
    column = recoded(column, ["" if text in PLACEHOLDERS else text for text in texts])
    pairs, item, label = pair_codes(items.codes, column.codes)
    order = np.argsort(-np.bincount(pairs, minlength=len(item)), kind="stable")[::-1]
    found = {
        items.names[code]: text
        for code, at in zip(item[order].tolist(), label[order].tolist(), strict=True)
        if code >= 0 and (text := column.values[at])
    }
    return {name: found[name] for name in items.names if found.get(name, name) != name}
