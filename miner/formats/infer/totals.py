"""Holds a reading against the table's own totals of lines and orders, and takes the one that agrees."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import get_args

import numpy as np

from miner.errors import Keywords, advice, unclear
from miner.formats.infer.header import Header
from miner.formats.infer.sample import Sample, agree
from miner.formats.layout import DiscountForm
from miner.formats.rejection import shown
from miner.formats.roles import CHARGES, key, says
from miner.formats.rules.plan import Plan
from miner.native.arrays import BoolArray, Float64Array

log = logging.getLogger("miner")

_MOST = 0.9  # of the lines or orders must agree; an export has a few that were edited by hand
_HIGHEST_TAX = 1.3
_OWED = "balance|outstanding|(amount|total)due"
_IN_CURRENCY = "(eur|usd|gbp|chf|inr|jpy|cad|aud)$"
_SUBTOTAL = "subtotal|zwischensumme|net|gross"


def as_total(plan: Plan, place: int) -> Plan:
    return plan.with_roles(total=place, price=None)


def as_price(plan: Plan, place: int) -> Plan:
    return plan.with_roles(total=None, price=place)


def naming(plan: Plan, header: Header) -> Keywords:
    """The options that name a plan's amount. They name its cost too, as that is then not looked for."""
    places = {"price" if "price" in plan else "utility": plan.place("total", "price")}
    places |= {"price": None} if "price" in header.named and "price" not in plan else {}
    places |= {"cost": plan.place("cost")} if "cost" in plan and "cost" not in header.named else {}
    return header.naming(**places)


def is_of_orders(sample: Sample, place: int, plan: Plan | None) -> bool:
    """Whether a total is the whole order's, on its first row or repeated on each."""
    header, several = sample.header, sample.sizes > 1
    if sample.is_on_first_rows(place):
        return True
    if not several.any():
        has_parts = header.like(*CHARGES) or any(says(name, "subtotal") for name in header.names)
        return bool(
            plan
            and (has_parts or header.says(place, "order|grand"))
            and not header.says(place, "line|item|net")
        )
    if plan:
        gross, discounted, _ = sample.stages(plan)
        is_own = agree(discounted, sample[place]) | agree(gross, sample[place])
        return sample.repeats(place) > 0 and not is_own[np.repeat(several, sample.sizes)].all()
    enough = 3 if "utility" in header.named else 1 if header.says(place, "order|grand") else 2
    return sample.repeats(place) >= enough and len(np.unique(sample[place])) > 1


def reconciled(plan: Plan, sample: Sample, totals: list[int], is_net: bool) -> Plan:
    """Every total has its say, unless an option has answered for that kind of total."""
    header = sample.header
    totals = [
        at for at in totals if at != plan.place("total", "price") and (not is_net or header.fits(at, "total"))
    ]
    of_orders = [total for total in totals if is_of_orders(sample, total, plan)]
    of_lines = [total for total in totals if total not in of_orders]
    if of_lines and not is_net and "utility" not in header.named:
        plan = _with_lines(plan, sample, of_lines)
    if of_orders and "subtotal" not in header.named:
        plan = _with_orders(plan, sample, of_orders)
    return plan


def _variants(plan: Plan, header: Header) -> Iterator[Plan]:
    """The plan itself, and then the others that the same columns allow."""
    [amount], line, order = plan.all("total", "price"), plan.place("discount"), plan.place("order_discount")
    may_turn = header.fits(amount, "price") and not header.named & {"price", "utility"}
    turned = as_total(plan, amount) if "price" in plan else as_price(plan, amount)
    for base in (plan, turned) if may_turn else (plan,):
        yield base
        if plan.all("discount")[1:]:  # the first may include the others
            yield base.with_roles(discount=line)
        for form in get_args(DiscountForm) if plan.pricing.discount_as is None else ():
            yield replace(base, discount_as=form) if line is not None else base
            yield replace(base, order_discount_as=form) if order is not None and form != "unit" else base
        if line is not None and order is not None:
            yield replace(base, discounts_add_up=True)
        elif (line, order) != (None, None) and (
            "order_discount" if line is None else "discount"
        ) not in header.named:
            swapped = base.with_roles(discount=order, order_discount=line)
            yield replace(swapped, discount_as=base.order_discount_as, order_discount_as=base.discount_as)


def _sums(columns: list[Float64Array], size: int) -> list[Float64Array]:
    """Every sum of some of the columns for tax, shipping and the like, of which the first is that of none."""
    return [sum(some, np.zeros(size)) for count in range(5) for some in combinations(columns[:7], count)]


def _charges(sample: Sample) -> list[int]:
    return list(dict.fromkeys([*sample.like(*CHARGES), *sample.header.chosen.get("tax", ())]))


def _is_taxed(ours: Float64Array, theirs: Float64Array, rows: BoolArray) -> bool:
    """Whether a total is ours with one rate of tax on it."""
    rows = rows & (ours > 0)
    rate = np.median(theirs[rows] / ours[rows]) if len(np.unique(ours[rows])) > 2 else 0
    return bool(
        1 < rate <= _HIGHEST_TAX and agree(ours * rate, theirs, 2 + ours * rate / 10)[rows].mean() >= _MOST
    )


def _readings(plan: Plan, sample: Sample, total: int) -> Iterator[tuple[Plan, Float64Array]]:
    """What a line's total might be, each with the plan that would follow from that."""
    charges = _sums([np.nan_to_num(sample[place]) for place in _charges(sample)], len(sample.rows))
    is_complete = not (sample.numbers[total].column.blanks() & sample.lines.checks.good).any()
    may_switch = is_complete and "price" not in sample.header.named
    for variant in _variants(plan, sample.header):
        gross, discounted, _ = sample.stages(variant)
        own = as_total(variant, total)  # the file's own rounding is what the shop got
        has_both = "discount" in variant and "order_discount" in variant
        yield own.with_roles(discount=None) if may_switch and not has_both else variant, discounted
        yield from ((variant, discounted + charge) for charge in charges[1:])
        yield own if may_switch else variant, gross
    for place in sample.like("discount") if "total" in plan and "discount" not in plan else ():
        yield plan, sample.stages(plan).gross + np.abs(np.nan_to_num(sample[place]))  # it stands before that


def _by_line_total(plan: Plan, sample: Sample, total: int) -> tuple[Plan, BoolArray]:
    """The reading that agrees with a total on the most lines, and the lines on which it does not."""
    theirs, stages = sample[total], sample.stages(plan)
    rows = sample.good & ~np.isnan(theirs + stages.gross)
    best, fewest = plan, None
    for reading, ours in _readings(plan, sample, total):
        misses = rows & ~agree(ours, theirs, sample.quantity)
        if fewest is None or misses.sum() < fewest.sum():
            best, fewest = reading, misses
        if not fewest.any():
            break
    assert fewest is not None
    if fewest.sum() > (1 - _MOST) * rows.sum() and _is_taxed(stages.discounted, theirs, rows):
        return plan, np.zeros(len(rows), np.bool_)
    return best, fewest


def _with_lines(plan: Plan, sample: Sample, totals: list[int]) -> Plan:
    header, count = sample.header, max(1, int(sample.good.sum()))
    tried = {total: _by_line_total(plan, sample, total) for total in totals}
    agreeing = [total for total, (_, misses) in tried.items() if misses.sum() <= (1 - _MOST) * count]
    # A total that is net says more than one that only repeats quantity x price.
    agreeing.sort(key=lambda total: ("discount" in tried[total][0], tried[total][0].place("total") != total))
    found = replace(tried[agreeing[0]][0], agrees_with=agreeing[0]) if agreeing else plan
    for total, (_, misses) in tried.items():
        is_lower = (sample[total] < sample.stages(found).discounted - 0.011)[misses]
        if not misses.any() or (agreeing and total not in agreeing and not is_lower.any()):
            continue  # it may hold tax
        is_twin = any(key(header.names[at]) == key(header.names[total]) for at in agreeing)
        if is_twin and total not in agreeing and says(header.names[total], _IN_CURRENCY):
            continue  # the same total in another currency
        line, places = int(misses.argmax()), map(plan.place, ("quantity", "total", "price", "discount"))
        seen = (
            f"{sample.seen(line, *places)}, but {sample.cells(line, total)}. "
            f"{misses.sum():,} of {count:,} lines checked disagree so"
        )
        if total in agreeing:
            log.warning("%s; %s counts", seen, shown(found.name("total", "price")))
            continue
        choices = [
            (naming(as_total(plan, total), header), "if that is what the line earns"),
            ({**header.naming(utility=None), **naming(plan, header)}, "to pass over it"),
        ]
        if "quantity" not in plan and "price" in plan and not (np.nan_to_num(sample[total]) % 1).any():
            choices.append((header.naming(quantity=total), "if it is the quantity"))
        raise unclear(seen, *choices)
    return found


def _agreement(plan: Plan, sample: Sample, total: int, charges: list[Float64Array]) -> BoolArray:
    """The orders on which a total agrees. A subtotal may stand before the discounts, and holds no charges."""
    stages, count = list(map(sample.total, sample.stages(plan))), sample.total(np.abs(sample.quantity)) + 1
    ours = stages if sample.header.says(total, _SUBTOTAL) else [stages[-1] + charge for charge in charges]
    theirs = sample.once(total)
    return np.asarray(sample.whole & np.any([agree(sums, theirs, count) for sums in ours], axis=0))


def _order_charges(sample: Sample, but: int | None = None) -> list[Float64Array]:
    return _sums([sample.of_orders(place) for place in _charges(sample) if place != but], len(sample.sizes))


def agrees_on_most_orders(plan: Plan, sample: Sample, totals: list[int]) -> bool:
    agreement = [_agreement(plan, sample, total, _order_charges(sample)) for total in totals]
    return bool(np.any(agreement, axis=0).sum() >= _MOST * sample.whole.sum())


def _net_subtotal(plan: Plan, sample: Sample, totals: list[int]) -> int | None:
    """A subtotal that stands after all discounts. It also knows which of them were on shipping."""
    gross, _, net = map(sample.total, sample.stages(plan))
    discounted = sample.whole & (np.abs(gross - net) > 0.02)
    for total in totals if discounted.any() else ():
        is_net = agree(net, sample.once(total)) & ~agree(gross, sample.once(total))
        if sample.header.says(total, _SUBTOTAL) and is_net[discounted].mean() >= 0.25:
            return total
    return None


def _with_orders(plan: Plan, sample: Sample, totals: list[int]) -> Plan:
    header, charges = sample.header, _order_charges(sample)
    stated = [sample.whole & ~np.isnan(sample.once(total)) for total in totals]
    checked = np.any(stated, axis=0)
    variants = list(_variants(plan, header))
    if not header.named & {"discount", "order_discount"}:  # the prices may be after them
        variants += [
            plan.with_roles(order_discount=None),
            plan.with_roles(discount=None, order_discount=None),
        ]
    tried = []
    for variant in variants:
        tried.append((variant, [_agreement(variant, sample, total, charges) for total in totals]))
        if np.sum(tried[-1][1]) == np.sum(stated):
            break
    best = max(tried, key=lambda found: np.sum(found[1]))
    plan, agreement = best if np.any(best[1], axis=0).sum() >= _MOST * checked.sum() else tried[0]
    agrees = np.any(agreement, axis=0)
    total = max(totals, key=lambda at: (header.says(at, _SUBTOTAL), agreement[totals.index(at)].sum()))
    ours, theirs = sample.total(sample.stages(plan).net), sample.once(total)
    # A grand total may hold charges that have no column, but nothing can make it lower.
    is_off = ~np.isnan(theirs) if header.says(total, _SUBTOTAL) else np.abs(theirs) < np.abs(ours)
    misses = checked & ~agrees & is_off
    plan = plan.with_roles(subtotal=_net_subtotal(plan, sample, totals))
    if not misses.any():
        return replace(plan, agrees_with=total) if agrees.sum() >= _MOST * max(1, checked.sum()) else plan
    order = int(misses.argmax())
    line = int(sample.start[order])
    seen = (
        f"{sample.place(line)}: the lines of the order {shown(sample.lines.id_of(sample.rows[line]))} come "
        f"to {ours[order]:.2f}, but its {header.names[total]} is {theirs[order]:.2f}. "
        f"{misses.sum():,} of {checked.sum():,} orders checked disagree so"
    )
    if misses.sum() > (1 - _MOST) * checked.sum():
        lower = [(header.naming(subtotal=total), "to lower their lines to it")] * bool(
            (theirs < ours)[misses].any()
        )
        choices = [*lower, (header.naming(subtotal=None), "to count the lines as they are")]
        is_owed = header.says(total, "paid") and any(says(name, _OWED) for name in header.names)
        raise unclear(seen, *choices[:: -1 if is_owed else 1])
    log.warning("%s%s", seen, "; lines that come to more are lowered to it" * ("subtotal" in plan))
    return plan


def _is_round_rate(tax: Float64Array, base: Float64Array, step: float) -> bool:
    """Whether the usual rate is a multiple of `step` percent. Sums cancel the rounding of single amounts."""
    rates = tax / base
    usual = np.abs(rates - np.quantile(rates, 0.5, method="lower")) < 0.005
    percent = 100 * tax[usual].sum() / base[usual].sum()
    return bool(abs(percent - step * round(percent / step)) < 0.02)


def with_tax(plan: Plan, sample: Sample, totals: list[int]) -> Plan:
    """The plan with a tax that its amounts include."""
    header = sample.header
    if not header.named & {"tax", "order_tax"} and (taxes := sample.like("tax")):
        plan = _with_found_tax(plan, sample, taxes[0], [at for at in totals if at != plan.place("total")])
    if "order_tax" in plan and (shipping := sample.like("shipping")):
        tax, goods = sample.of_orders(plan.all("order_tax")[0]), sample.total(sample.stages(plan).net)
        shipped = sample.whole & (tax > 0) & (goods > tax) & (sample.of_orders(shipping[0]) > 0)
        if shipped.any() and not _is_round_rate(tax[shipped], (goods - tax)[shipped], 0.5):
            return plan.with_roles(shipping=shipping[0])
    return plan


def _with_found_tax(plan: Plan, sample: Sample, place: int, totals: list[int]) -> Plan:
    """An order's total shows that its tax is in the prices by having no room for it. A rate only hints so."""
    header, net = sample.header, sample.stages(plan).net
    role = "order_tax" if sample.is_stated_once(place) else "tax"
    tax, goods = sample.of_orders(place), sample.total(net)
    if not (taxed := sample.whole & (tax > 0) & (goods > tax)).any():
        return plan
    choices = [
        (header.naming(**{role: place}), "if the amounts include it"),
        (header.naming(**{role: None}), "if it comes on top of them"),
    ]
    charges, has_parts = _order_charges(sample, but=place), bool(totals[1:] or sample.like("shipping"))
    for total in totals:
        if not header.says(total, _SUBTOTAL) and is_of_orders(sample, total, plan):
            on_top = _agreement(plan, sample, total, [charge + tax for charge in charges])
            included = (_agreement(plan, sample, total, charges) & ~on_top)[taxed]
            if has_parts and included.mean() >= _MOST:
                return plan.with_roles(**{role: place})
            if has_parts and included.mean() > 1 - _MOST:
                seen = f"{included.sum():,} of {len(included):,} orders include their {header.shown(place)}"
                log.warning("%s, and it is not taken off. %s", seen, advice(choices[0]))
            if on_top[taxed].mean() > 1 - _MOST:
                return plan
    if says(plan.name("total", "price"), "in[ck]l?(uding|usive)?(of)?(vat|tax|gst|mwst)"):
        return plan.with_roles(**{role: place})
    tax, goods = tax[taxed], goods[taxed]
    if _is_round_rate(tax, goods - tax, 1) and not _is_round_rate(tax, goods, 0.25):
        line = int((sample.good & (sample[place] > 0)).argmax())
        seen = sample.seen(line, plan.place("total", "price"), place)
        raise unclear(f"{seen}. Its rate suggests that the tax is included", *choices)
    return plan
