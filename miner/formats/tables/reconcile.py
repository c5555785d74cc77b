"""Checks a reading against the table's own totals of lines and orders, and takes the one that agrees."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from miner.errors import BadInput
from miner.formats.rejection import shown
from miner.formats.tables.column_names import says
from miner.formats.tables.discounts import FORMS
from miner.formats.tables.rule import Rule
from miner.formats.tables.sample import Sample, agree
from miner.native.arrays import BoolArray, Float64Array

log = logging.getLogger("miner")

MOST = 0.9  # of the lines or orders must agree; an export has a few that were edited by hand
_HIGHEST_TAX = 1.3


class Reconciled(NamedTuple):
    rule: Rule
    total: int | None  # the column that it agrees with


def _variants(rule: Rule, sample: Sample, forms_are_open: bool) -> Iterator[Rule]:
    """The rule itself, and then the others that the same columns allow."""
    may_turn = sample.header.fits(rule.amount or 0, "price") and "price" not in sample.header.named
    for per_unit in (rule.per_unit, not rule.per_unit) if may_turn else (rule.per_unit,):
        yield (base := replace(rule, per_unit=per_unit))
        for form in FORMS if forms_are_open else ():
            if base.discount:
                yield replace(base, discount=base.discount._replace(form=form))
            if base.order_discount and form != "unit":
                yield replace(base, order_discount=base.order_discount._replace(form=form))
        if base.discount and not base.order_discount and "discount" not in sample.header.named:
            yield replace(base, discount=None, order_discount=base.discount)
        if base.order_discount and not base.discount and "order_discount" not in sample.header.named:
            yield replace(base, discount=base.order_discount, order_discount=None)
        if base.discount and base.order_discount:
            yield replace(base, covers_lines=False)


def _charges(sample: Sample, of_orders: bool) -> list[Float64Array]:
    """Every sum of the columns for tax, shipping and the like, of which the first is that of none."""
    columns = []
    for place in sample.header.like("charge"):
        if place in sample.numbers and (values := np.nan_to_num(sample[place])).any():
            once = sample.is_on_first_rows(place) or sample.repeats(place)
            columns.append((sample.once(values) if once else sample.total(values)) if of_orders else values)
    nothing = np.zeros(len(sample.sizes if of_orders else sample.rows))
    return [sum(some, nothing) for count in range(5) for some in combinations(columns[:7], count)]


def naming(rule: Rule, sample: Sample, role: str, place: int) -> str:
    """The options that make a column the line's price or its whole amount, and keep its cost."""
    cost = (
        [sample.header.option("cost", rule.cost)]
        if rule.cost is not None and "cost" not in sample.header.named
        else []
    )
    return " ".join([sample.header.option(role, place), *cost])


def _is_taxed(ours: Float64Array, theirs: Float64Array, rows: BoolArray) -> bool:
    """Whether a total is ours with one rate of tax on it."""
    rows = rows & (ours > 0)
    rate = np.median(theirs[rows] / ours[rows]) if len(np.unique(ours[rows])) > 2 else 0
    return bool(
        1 < rate <= _HIGHEST_TAX and agree(ours * rate, theirs, 2 + ours * rate / 10)[rows].mean() >= MOST
    )


def _by_line_total(rule: Rule, sample: Sample, total: int, forms_are_open: bool) -> tuple[Rule, BoolArray]:
    """The reading that agrees with a total on the most lines, and the lines on which it does not."""
    theirs, header, charges = sample[total], sample.header, _charges(sample, of_orders=False)
    rows = sample.good & ~np.isnan(theirs + rule.gross(sample))
    is_complete = not (sample.numbers[total].column.blanks() & sample.lines.checks.good).any()
    may_switch = is_complete and "price" not in header.named
    readings = []
    for variant in _variants(rule, sample, forms_are_open):
        own = replace(variant, amount=total, per_unit=False)  # the file's own rounding is what the shop got
        is_plain = may_switch and not (variant.discount and variant.order_discount) and variant.covers_lines
        readings.append((replace(own, discount=None) if is_plain else variant, variant.net(sample)))
        readings += [(variant, variant.net(sample) + charge) for charge in charges[1:]]
        readings.append((own if may_switch else variant, variant.gross(sample)))
    misses = [rows & ~agree(ours, theirs, sample.quantity) for _, ours in readings]
    best = min(range(len(misses)), key=lambda at: misses[at].sum())
    if misses[best].sum() > (1 - MOST) * rows.sum() and _is_taxed(rule.net(sample), theirs, rows):
        return rule, np.zeros(len(rows), np.bool_)
    return readings[best][0], misses[best]


def with_lines(rule: Rule, sample: Sample, totals: list[int], forms_are_open: bool) -> Reconciled:
    header, count = sample.header, max(1, int(sample.good.sum()))
    tried = {total: _by_line_total(rule, sample, total, forms_are_open) for total in totals}
    agreeing = [total for total, (_, misses) in tried.items() if misses.sum() <= (1 - MOST) * count]
    # A total that is net says more than one that only repeats quantity x price.
    agreeing.sort(key=lambda total: (tried[total][0].discount is not None, tried[total][0].amount != total))
    found = tried[agreeing[0]][0] if agreeing else rule
    for total, (_, misses) in tried.items():
        is_lower = (sample[total] < found.net(sample) - 0.011)[misses]
        if not misses.any() or (agreeing and total not in agreeing and not is_lower.any()):
            continue  # it may hold tax
        line = int(misses.argmax())
        places = header.chosen.get("quantity"), rule.amount, rule.discount and rule.discount.place
        seen = (
            f"{sample.place(line)}: {sample.cells(line, *places)}, but {sample.cells(line, total)}. "
            f"{misses.sum():,} of {count:,} lines checked disagree so"
        )
        if total in agreeing or "price" in header.named:
            log.warning("%s; %s counts", seen, header.shown(found.amount or 0))
            continue
        assert rule.amount is not None
        choices = [
            f"`{naming(rule, sample, 'utility', total)}` if that is what the line earns",
            f"`{naming(rule, sample, 'price' if rule.per_unit else 'utility', rule.amount)}` to go by that "
            "instead",
        ]
        if "quantity" not in header.chosen and rule.per_unit and not (np.nan_to_num(sample[total]) % 1).any():
            choices.append(f"`{header.option('quantity', total)}` if it is the quantity")
        raise BadInput(f"{seen}. Give {', or '.join(choices)}")
    return Reconciled(found, agreeing[0] if agreeing else None)


def is_subtotal(sample: Sample, place: int) -> bool:
    return says(sample.header.names[place], "subtotal|zwischensumme|net|gross")


def order_agreement(rule: Rule, sample: Sample, totals: list[int]) -> list[BoolArray]:
    """For each total, the orders on which it agrees. A subtotal may stand before the discounts."""
    stages, charges = rule.of_orders(sample), _charges(sample, of_orders=True)
    count = sample.total(np.abs(sample.quantity)) + 1
    found = []
    for total in totals:
        ours = stages if is_subtotal(sample, total) else [stages[-1] + charge for charge in charges]
        theirs = sample.once(sample[total])
        found.append(sample.whole & np.any([agree(sums, theirs, count) for sums in ours], axis=0))
    return found


def _net_subtotal(rule: Rule, sample: Sample, totals: list[int]) -> int | None:
    """A subtotal that stands after all discounts. It also knows which of them were on shipping."""
    gross, _, net = rule.of_orders(sample)
    discounted = sample.whole & (np.abs(gross - net) > 0.02)
    for total in totals:
        if is_subtotal(sample, total) and discounted.any():
            theirs = sample.once(sample[total])
            if (agree(net, theirs) & ~agree(gross, theirs))[discounted].mean() >= 0.25:
                return total
    return None


def with_orders(rule: Rule, sample: Sample, totals: list[int], forms_are_open: bool) -> Reconciled:
    header = sample.header
    variants = list(_variants(rule, sample, forms_are_open))
    if not header.named & {"discount", "order_discount"}:  # the prices may be after them
        variants += [replace(rule, order_discount=None), replace(rule, discount=None, order_discount=None)]
    scores = [np.sum(order_agreement(variant, sample, totals)) for variant in variants]
    checked = sample.whole & np.any([~np.isnan(sample.once(sample[total])) for total in totals], axis=0)
    best = variants[int(np.argmax(scores))]
    rule = (
        best if np.any(order_agreement(best, sample, totals), axis=0).sum() >= MOST * checked.sum() else rule
    )
    agreement = order_agreement(rule, sample, totals)
    total = max(totals, key=lambda at: (is_subtotal(sample, at), agreement[totals.index(at)].sum()))
    ours, theirs = rule.of_orders(sample)[-1], sample.once(sample[total])
    # A grand total may hold charges that have no column, but nothing can make it lower.
    is_off = np.abs(theirs) < np.abs(ours) if not is_subtotal(sample, total) else ~np.isnan(theirs)
    misses = checked & ~np.any(agreement, axis=0) & is_off
    rule = replace(rule, subtotal=_net_subtotal(rule, sample, totals))
    if not misses.any():
        return Reconciled(
            rule, total if np.any(agreement, axis=0).sum() >= MOST * max(1, checked.sum()) else None
        )
    order = int(misses.argmax())
    line = int(sample.start[order])
    seen = (
        f"{sample.place(line)}: the lines of the order {shown(sample.lines.id_of(sample.rows[line]))} come "
        f"to {ours[order]:.2f}, but its {header.names[total]} is {theirs[order]:.2f}. "
        f"{misses.sum():,} of {checked.sum():,} orders checked disagree so"
    )
    lower = f"`{header.option('subtotal', total)}` to lower their lines to it, or " * bool(
        (theirs < ours)[misses].any()
    )
    if misses.sum() > (1 - MOST) * checked.sum() and not header.named & {"price", "utility"}:
        raise BadInput(f"{seen}. Give {lower}`--subtotal-column ''` to count the lines as they are")
    log.warning("%s%s", seen, "; lines that come to more are lowered to it" * (rule.subtotal is not None))
    return Reconciled(rule, None)
