"""Stops where the data contradicts the reading: ids used twice, two currencies, files that overlap."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np

from miner.batch import NO_TIME
from miner.errors import BadInput
from miner.formats.rejection import shown
from miner.formats.tables.column_roles import option
from miner.formats.tables.keys import DAY
from miner.formats.tables.lines import Lines, Times
from miner.formats.tables.local_numbers import NumberColumn, currency_sign
from miner.formats.tables.table import FILE, Column, is_blank
from miner.hashes import content_hashes, name_hashes
from miner.native.arrays import BoolArray, Int64Array

log = logging.getLogger("miner")

_DAY_MS = 86_400_000
_LONGEST_ORDER_MS = _DAY_MS // 2
_RARE = 0.02  # of orders: so few may have had a line added on a later day


def _give_id(lines: Lines, *more: str) -> str:
    names = ["day" if place == DAY else lines.header.names[place] for place in lines.header.order]
    return " ".join(option("order-column", name) for name in (*names, *more))


def _differing(lines: Lines, column: Column) -> BoolArray:
    """The orders whose lines have several values in a column."""
    values = np.array([NO_TIME if is_blank(value) else 0 for value in column.values]) + np.arange(
        len(column.values)
    )
    low, high = lines.spans(column.codes, np.where(values < 0, NO_TIME, values))
    return np.asarray(low != high)


def check_ids(
    lines: Lines,
    times: Times | None,
    span: tuple[Int64Array, Int64Array] | None,
    numbers: Mapping[int, NumberColumn],
) -> None:
    """A till may start its receipt numbers again each day, and each outlet has its own."""
    header, found = lines.header, list[tuple[str, Column, BoolArray]]()
    has_id = lines.ids.codes[lines.start[:-1]] >= 0
    if times and span and (span[1] - span[0] > _LONGEST_ORDER_MS).any():
        first, last = lines.spans(
            times.column.codes, times.values, but=lines.returns(numbers)
        )  # these come later
        apart = last - first > _LONGEST_ORDER_MS
        column = lines.cells.columns[header.chosen["time"]]
        is_timed = any(":" in str(column.cell(row)) for row in range(min(len(lines), 100)))
        found.append(("day" if is_timed else column.name, times.column, apart))
    for place in header.like("outlet"):
        if (outlet := lines.cells.columns.get(place)) and len(outlet.values) > 1:
            found.append((outlet.name, outlet, _differing(lines, outlet)))
    found = [(name, column, apart & has_id) for name, column, apart in found if (apart & has_id).any()]
    if not found:
        return
    _, column, apart = found[0]
    rows = np.flatnonzero(lines.of_orders(np.arange(len(apart)) == apart.argmax()) & ~column.blanks())
    key = column.codes[rows] if not times or column is not times.column else times.values[column.codes[rows]]
    one, other = sorted(rows[[key.argmin(), key.argmax()]].tolist())
    affected = np.any([apart for _, _, apart in found], axis=0)
    seen = (
        f"{lines.checks.place(other)}: the order {shown(lines.id_of(one))} has {column.name} "
        f"{shown(column.cell(other))}, but {shown(column.cell(one))} at {lines.checks.place(one)}. "
        f"{affected.sum():,} of {len(affected):,} ids are like that"
    )
    advice = f"If they stand for several orders, give `{_give_id(lines, *(name for name, _, _ in found))}`"
    is_rare = affected.sum() <= _RARE * (lines.sizes > 1).sum() and lines.were_together
    if lines.settings.order_column or is_rare:
        log.warning("%s, and each counts as one order. %s", seen, advice)
    else:
        raise BadInput(f"{seen}. {advice}; if each is one order, give `{_give_id(lines)}`")


def _currencies(lines: Lines, amounts: Iterable[NumberColumn]) -> Iterable[tuple[Column, list[str]]]:
    """Each column that shows currencies, and that of each of its values."""
    if column := lines.column("currency"):
        yield column, ["" if is_blank(value) else currency_sign(str(value)) for value in column.values]
    yield from ((amount.column, list(amount.currencies)) for amount in amounts if amount.currencies)


def keep_currency(lines: Lines, amounts: Iterable[NumberColumn], wanted: str) -> None:
    for column, signs in _currencies(lines, amounts):
        if currency_sign(wanted) not in signs:
            found = ", ".join(map(shown, sorted(set(signs) - {""})))
            raise BadInput(f"{lines.header.file} has nothing in {shown(wanted)} (--currency); it has {found}")
        other = np.array([sign not in ("", currency_sign(wanted)) for sign in signs])
        lines.checks.leave_out(lines.whole_orders(column.of_rows(other)))
        return


def check_currencies(lines: Lines, amounts: Iterable[NumberColumn]) -> None:
    """Amounts in two currencies cannot be added up, but each stream may have its own."""
    for column, signs in _currencies(lines, amounts):
        if len(set(signs) - {""}) < 2:
            continue
        _, codes = np.unique(["", *signs], return_inverse=True)
        rows = np.flatnonzero(lines.checks.good & column.of_rows(codes[1:] > 0))
        streams = lines.streams.codes[rows] if lines.streams else np.zeros(len(rows), np.int32)
        _, firsts, which = np.unique(streams, return_index=True, return_inverse=True)
        currency = codes[1:][column.codes[rows]]
        if (differs := currency != currency[firsts[which]]).any():
            row, first = int(rows[differs.argmax()]), int(rows[firsts[which[differs.argmax()]]])
            is_own = column is lines.column("currency")
            one, other = (
                str(column.cell(at)).strip() if is_own else signs[column.codes[at]] for at in (first, row)
            )
            each = f", or `{option('stream-column', column.name)}` for a result in each" * (
                is_own and not lines.streams
            )
            raise BadInput(
                f"{lines.checks.place(row)}: {column.name} is {shown(column.cell(row))}, but the amounts "
                f"above are in {one}, and two currencies cannot be added up. Give "
                f"`{option('currency', one)}` or `{option('currency', other)}` to count one of them{each}"
            )


def _clash(lines: Lines, own: slice, above: slice) -> bool:
    """Whether two files' lines cannot be one order. A file may end in the middle of one."""
    item, numbers = lines.items.codes, lines.cells.numbers
    goes_on = numbers[own.start] - numbers[own.start - 1] <= 2  # past a header
    return bool(set(item[own].tolist()) & set(item[above].tolist())) or not (
        goes_on or lines.settings.order_column
    )


def leave_out_repeats(lines: Lines, numbers: Iterable[NumberColumn], is_one_table: bool) -> None:
    """An order that two exports both hold counts once. One whose lines are divided among files is joined."""
    if len(lines.cells.origins) < 2:
        return
    files = lines.cells.files(slice(None))
    is_first = np.zeros(len(lines), np.bool_)
    is_first[lines.start[:-1]] = True
    start = np.flatnonzero(np.append(is_first | (np.diff(files, prepend=0) != 0), True))
    if len(start) == len(lines.start):
        return
    item, seen = np.maximum(lines.items.codes, 0), lines.cells.numbers
    amounts = [np.nan_to_num(column.of_rows(slice(None)).floats).view(np.int64) for column in numbers]
    contents = content_hashes(
        start, item, name_hashes([*lines.items.names, ""]), *amounts, np.ones(len(item), np.int64)
    )
    repeats, earlier, heads = 0, list[int](), start.tolist()
    for part in np.flatnonzero(~is_first[start[:-1]]).tolist():
        earlier = [*earlier, part - 1] if not is_first[heads[part - 1]] else [part - 1]
        own, above = slice(heads[part], heads[part + 1]), slice(heads[earlier[0]], heads[part])
        if is_one_table and seen[own.start] == seen[own.start - 1] + 1:
            continue  # a writer of Parquet went on in its next file
        if contents[part] in contents[earlier]:
            lines.gone[above] |= lines.gone[own].all()
            lines.checks.good[above] &= lines.checks.good[own].any()  # the later export may know of a refund
            lines.checks.good[own], repeats = False, repeats + 1
        elif not is_one_table and _clash(lines, own, above):
            raise BadInput(
                f"{lines.checks.place(own.start)}: the order {shown(lines.id_of(own.start))} is also at "
                f"{lines.checks.place(above.start)}, with other lines. If these are two orders, give "
                f"`{_give_id(lines, FILE)}`; if it was edited between the exports, take it out of the older"
            )
    if repeats:
        log.info("%s of the orders are in two files, and count once", f"{repeats:,}")
