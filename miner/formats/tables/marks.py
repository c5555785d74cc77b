"""Gathers what a table's columns say about each line being void, for the rules to judge."""

import re

import numpy as np

from miner.formats.questions import typed
from miner.formats.rejection import shown
from miner.formats.roles import OF_LINE, OF_ORDER, key, says
from miner.formats.rules import voids
from miner.formats.rules.kinds import FEW
from miner.formats.rules.voids import CANCELLED, REFUNDED
from miner.formats.tables.lines import OrderLines
from miner.formats.tables.table import Column
from miner.formats.values.item_text import is_blank
from miner.native.arrays import BoolArray, UInt8Array

_NO_GOODS = re.compile(r"Tip|Gift Card(?: - .*)?")  # as Shopify's export names them


def _by_status(lines: OrderLines, column: Column) -> UInt8Array | None:
    """A status that an order states on only one of its lines is for them all, unless it is a line's own."""
    marks = voids.marks_of(column.name, list(column.values))
    if not marks.any():
        return None
    has_others = any(
        not (mark or is_blank(value)) for mark, value in zip(marks.tolist(), column.values, strict=True)
    )
    is_dated = any(map(voids.is_date, column.values)) and not says(column.name, "void|delete")
    marks, stated = marks[column.codes], ~column.blanks()
    may_be_orders = has_others or is_dated or says(column.name, OF_ORDER)
    if says(column.name, OF_LINE) or stated.all() or not may_be_orders:
        return marks
    of_orders = np.maximum.reduceat(marks, lines.start[:-1]) * (lines.count(stated) == 1)
    return np.asarray(np.maximum(marks, lines.of_orders(of_orders)))


def _paid_back(lines: OrderLines, refunded: int) -> BoolArray:
    """The lines of which as much was paid back as their greatest total, which may be their order's."""
    totals = [lines.numbers[at].of_rows(slice(None)).floats for at in lines.plan.all("paid")]
    full = voids.paid_back(lines.numbers[refunded].of_rows(slice(None)).floats, totals)
    is_of_order = lines.of_orders(lines.count(~np.isnan(np.fmax.reduce(totals))) == 1)
    return np.asarray(full | lines.whole_orders(full & is_of_order))


def _names(lines: OrderLines) -> list[Column]:
    return [lines.cells.columns[place] for place in lines.plan.all("item", "label")]


def void_marks(lines: OrderLines) -> UInt8Array:
    plan, marks = lines.plan, np.zeros(len(lines), np.uint8)
    for place in plan.all("status"):
        if (found := _by_status(lines, lines.cells.columns[place])) is not None:
            np.maximum(marks, found, out=marks)
    for place in plan.all("refunded") if "paid" in plan else ():
        if np.nan_to_num(lines.numbers[place].numbers.floats).any():
            np.maximum(marks, _paid_back(lines, place) * np.uint8(REFUNDED), out=marks)
    for column in _names(lines):
        if voids.VOID_NAME.search(column.joined() or "\n".join(map(str, column.values))):
            marks[column.where(lambda name: voids.VOID_NAME.search(str(name)))] = CANCELLED
    return marks


def no_goods(lines: OrderLines) -> BoolArray:
    """Tips and gift cards."""
    found = np.zeros(len(lines), np.bool_)
    for column in _names(lines):
        if key(column.name) == "linename":
            found |= column.where(lambda name: _NO_GOODS.fullmatch(str(name)))
    return found


def unknown_statuses(lines: OrderLines) -> str:
    """A note on the lines that count although their status is not known to be that of a sale."""
    for column in map(lines.cells.columns.__getitem__, lines.plan.all("status")):
        if len(column.values) > FEW or not says(column.name, "status|statut|estado|статус"):
            continue
        texts = {code: text for code, text in enumerate(column.values) if type(text) is str and text.strip()}
        odd = [code for code, text in texts.items() if not (voids.stands(text) or voids.by_status(text))]
        if odd and not says(column.name, "return|refund"):
            rows = np.bincount(column.codes[lines.checks.good], minlength=len(column.values))
            found = sorted(filter(rows.__getitem__, odd), key=rows.__getitem__)
            if found and np.count_nonzero(rows[list(texts)]) > 1:
                listed = ", ".join(f"{shown(texts[code])} ({rows[code]:,})" for code in found)
                option = typed({"skip_when": f"{column.name}={texts[found[0]].strip()}"})
                return (
                    f"Rows count as sales where {shown(column.name)} is {listed}. "
                    f"If one of these is no sale, leave it out as with `{option}`"
                )
    return ""


def partial_refund(lines: OrderLines) -> str:
    """A note on the first line that counts although money was paid back."""
    for refunds in map(lines.numbers.__getitem__, lines.plan.all("refunded")):
        if (rows := refunds.column.of_rows(np.abs(refunds.numbers.floats) > 0) & lines.checks.good).any():
            place, name = lines.checks.place(lines.checks.first(rows)), shown(refunds.column.name)
            return f"{place}: {name} refunds part of an order. Such amounts are not taken off"
    return ""
