"""Leaves out what the user's conditions name, and sales that were cancelled, voided or refunded in full."""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from miner.formats.layout import Condition, parse_condition
from miner.formats.request import Request
from miner.formats.tables.column_names import says
from miner.formats.tables.column_roles import Header
from miner.formats.tables.lines import Lines
from miner.formats.tables.local_numbers import NumberColumn
from miner.formats.tables.table import is_blank
from miner.formats.values.conditions import is_true, is_void, meeting, unmatched_note
from miner.native.arrays import BoolArray

log = logging.getLogger("miner")

_DATE = re.compile(
    r"[1-9]\d*[-./]\d\d?[-./]\d|0[1-9][-./]\d\d?[-./]\d|[A-Za-z]{3,9}\.? \d|\d\d? [A-Za-z]{3}|\d{9}"
)
_OF_LINE = "line|item|product"


class Test(NamedTuple):
    option: str
    condition: Condition
    place: int


def tests_of(request: Request, header: Header) -> list[Test]:
    tests = []
    for name in ("skip_when", "cancel_when", "skip_line_when"):
        for text in getattr(request.layout, name):
            condition, option = parse_condition(text, name), f"--{name.replace('_', '-')}"
            if request.shares_conditions and not header.look_for(condition.field):
                log.warning("%s has no column for %s %s, which is passed over", header.file, option, text)
            else:
                tests.append(Test(option, condition, header.find(condition.field, option)))
    return tests


def skip(lines: Lines, tests: list[Test]) -> None:
    """An order has a value if any of its lines has: some exports state it on the first only."""
    for option, condition, place in tests:
        column = lines.cells.columns[place]
        values = [None if is_blank(v) else v.strip() if isinstance(v, str) else v for v in column.values]
        equal = column.of_rows(meeting(values, condition._replace(negated=False)))
        if not equal.any():
            log.warning("%s", unmatched_note(option, condition, values))
        lines.checks.leave_out(
            (equal if option == "--skip-line-when" else lines.whole_orders(equal)) != condition.negated
        )


def status_columns(header: Header) -> list[int]:
    return header.like("status", "flag")


def _is_date(cell: object) -> bool:
    return cell is not None and _DATE.match(str(cell).strip()) is not None


def _marked(lines: Lines, place: int) -> BoolArray:
    """The lines that one column takes back, by itself or through their order."""
    column, is_flag = lines.cells.columns[place], lines.header.fits(place, "flag")
    dated = column.where(_is_date) if is_flag else np.zeros(len(lines), np.bool_)
    marked = dated | column.where(
        lambda cell: is_void(cell) or (is_flag and (is_true(cell) or cell in (1, "x", "X")))
    )
    if not marked.any() or says(column.name, _OF_LINE):
        return marked
    stated = lines.count(~column.blanks())
    by_order = says(column.name, "order|financial|payment") or (stated > 0).mean() > 0.5
    if (dated.any() and not says(column.name, "void|delete")) or (by_order and stated.max() == 1):
        return lines.whole_orders(marked) if stated.max() == 1 else marked
    return marked


def _refunded_orders(lines: Lines, numbers: Mapping[int, NumberColumn]) -> BoolArray:
    """The lines of orders of which as much was paid back as their greatest total."""
    header, gone = lines.header, np.zeros(len(lines), np.bool_)
    totals = [
        numbers[at] for at in numbers if header.fits(at, "total") and not says(header.names[at], _OF_LINE)
    ]
    for place in header.like("refunded amount") if totals else ():
        if place in numbers and np.nan_to_num(numbers[place].numbers.floats).any():
            paid = np.fmax.reduce([total.of_rows(slice(None)).floats for total in totals])
            back = np.abs(numbers[place].of_rows(slice(None)).floats)
            full = (back >= paid - 0.005) & (back > 0) & (paid > 0)
            gone |= lines.whole_orders(full) if lines.count(~np.isnan(paid)).max() == 1 else full
    return gone


def _refunded_lines(lines: Lines, numbers: Mapping[int, NumberColumn]) -> BoolArray:
    places = [place for place in lines.header.like("refunded quantity") if place in numbers]
    if not places or "quantity" not in lines.header.chosen:
        return np.zeros(len(lines), np.bool_)
    back = sum(np.abs(np.nan_to_num(numbers[place].of_rows(slice(None)).floats)) for place in places)
    sold = numbers[lines.header.chosen["quantity"]].of_rows(slice(None)).floats
    return np.asarray((sold > 0) & (back >= sold))


def leave_out_cancelled(lines: Lines, numbers: Mapping[int, NumberColumn], statuses: list[int]) -> str:
    """Gives a few words on what was left out, if anything."""
    gone = _refunded_orders(lines, numbers) | _refunded_lines(lines, numbers)
    for place in statuses:
        gone |= _marked(lines, place)
    if not (gone := gone & lines.checks.good).any():
        return ""
    # A refund in a row of its own undoes a sale that counts, so it must count too.
    negative = lines.returns(numbers)
    lines.gone = gone & (~negative | lines.whole_orders(gone & ~negative))
    lines.checks.leave_out(lines.gone)
    lost, has_rest = lines.count(lines.gone), lines.count(lines.checks.good) > 0
    counts = {"order": np.count_nonzero(lost[~has_rest]), "line": lost[has_rest].sum()}
    parts = [f"{count:,} {unit}{'s' * int(count > 1)}" for unit, count in counts.items() if count]
    return f"left out as cancelled, voided or refunded: {' and '.join(parts)}" if parts else ""
