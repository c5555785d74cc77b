"""Works out how a table prices its lines: names suggest a rule, and the data confirms or changes it."""

from dataclasses import replace

import numpy as np

from miner.errors import BadInput
from miner.formats.layout import Pricing
from miner.formats.tables import reconcile
from miner.formats.tables.column_names import rank, says
from miner.formats.tables.column_roles import Header
from miner.formats.tables.discounts import check_size, is_taken_off, with_discounts
from miner.formats.tables.keys import changes, counts_lines
from miner.formats.tables.rule import Rule
from miner.formats.tables.sample import Sample, agree

TOTALS = ("net", "gross", "total")
_BY_UNIT = {"quantity", "price", "cost"}
_ROLES = {"utility", "discount", "order_discount", "subtotal", *_BY_UNIT}


def money_columns(header: Header, pricing: Pricing, has_profits: bool, has_costs: bool) -> list[int] | None:
    """Choose what names alone settle. Gives the columns that may bear on amounts, or None for too few."""
    if "utility" in header.chosen and (
        pricing.count or pricing.profits is not None or "price" in header.chosen
    ):
        raise BadInput(
            "--utility-column is a whole line's amount, so it goes without --price-column, --profits and "
            "--count"
        )
    by_item = pricing.count or (has_profits and "utility" not in header.chosen)
    if not (by_item or has_costs or header.named & _BY_UNIT):
        header.choose("utility")
    others = [] if pricing.gross else header.like("refunded amount", "refunded quantity")
    is_final = not (
        header.like("price", "cost", "discount") or header.chosen.keys() & (_ROLES - {"utility"}) or has_costs
    )
    if by_item or others or not (is_profit(header) or (is_final and len(header.like(*TOTALS)) <= 1)):
        header.choose("quantity")
    if by_item or is_profit(header):
        others += header.like("total") if others else []
    else:
        if "utility" not in header.chosen:
            prices = [place for place in header.like("price") if header.is_filled(place)] or header.like(
                "price"
            )
            before = [place for place in prices if rank(header.names[place], "price")]
            header.choose("price", before if pricing.gross and before else prices)
        others += header.like(*TOTALS, "cost", "discount")
        others += [place for place in header.like("price") if says(header.names[place], "gross")]
        others += header.like("charge") if header.like(*TOTALS) else []
        if not (header.chosen.keys() & {"utility", "price"} or header.like(*TOTALS)):
            return None
    return [place for role, place in header.chosen.items() if role in _ROLES] + others


def is_profit(header: Header) -> bool:
    return "utility" in header.chosen and header.fits(header.chosen["utility"], "utility")


def _doubt_quantity(header: Header, doubts: list[str]) -> None:
    """Without a quantity each row is one unit, unless a column of another name looks like one."""
    if "quantity" in header.chosen or "quantity" in header.named or header.order[0] < 0:
        return
    order = header.peek(header.order[0])
    for place, name in enumerate(header.names):
        if (
            not header.is_free(place)
            or says(name, "(id|no|nr|number|code)$|rating")
            or not header.is_filled(place)
        ):
            continue
        column = header.peek(place)
        texts = [str(value).removesuffix(".0") for value in column.values[:200]]
        if (
            "1" in texts
            and len(texts) > 1
            and all(text.lstrip("-").isdecimal() and len(text) < 4 for text in texts)
        ):
            varies = (changes(column) & ~changes(order)).any() or changes(order).all()
            is_usual = np.bincount(column.codes).argmax() == texts.index("1")
            if varies and is_usual and set(texts) != {"0", "1"} and not counts_lines(column, order):
                doubts.append(
                    f"{header.file} has no column named as a quantity, but {header.shown(place)} looks like "
                    f"one. Give `{header.option('quantity', place)}`, or `--quantity-column ''` if each row "
                    "is one unit"
                )


def _with_price_checked(rule: Rule, sample: Sample, doubts: list[str]) -> Rule:
    """Some exports call a line's total its price. An item's price then grows with its quantity."""
    header, price = sample.header, rule.amount
    assert price is not None
    with np.errstate(all="ignore"):  # discounts blur a net price, but not the one beside it
        places = [price, *(place for place in header.like("price") if says(header.names[place], "gross"))]
        found = [sample.votes(sample[place], sample[place] / sample.quantity) for place in places]
    votes = next((votes for votes in found if votes.first + votes.second), found[0])
    is_stated = "price" in header.named or says(header.names[price], "unit|each|per|einzel|stuck")
    if votes.prove_second and not is_stated:
        return replace(rule, per_unit=False)
    quantity, as_total = header.chosen.get("quantity"), reconcile.naming(rule, sample, "utility", price)
    as_price = reconcile.naming(rule, sample, "price", price)
    advice = f"Give `{as_total}` if it is the whole line's, or `{as_price}` if it is one unit's"
    if "price" in header.named:
        advice = f"Give `{as_total}` in place of --price-column"
    several = sample.good & (np.abs(sample.quantity) > 1)
    if votes.prove_second and votes.second > 2 if is_stated else votes.suggest_second:
        one, other = votes.example
        doubts.append(
            f"{sample.place(other)}: {sample.cells(other, quantity, price)}, and for the same item at "
            f"{sample.place(one)} {sample.cells(one, quantity, price)}: it grows with the quantity. {advice}"
        )
    elif not (votes.first or is_stated) and several.any() and says(header.names[price], "^(net|gross)price$"):
        line = int(several.argmax())
        doubts.append(f"{sample.place(line)}: {sample.cells(line, quantity, price)}. {advice}")
    return rule


def _is_of_orders(sample: Sample, place: int, rule: Rule | None) -> bool:
    """Whether a total is the whole order's, on its first row or repeated on each."""
    if sample.is_on_first_rows(place):
        return True
    if not (sample.sizes > 1).any():
        header = sample.header
        has_parts = header.like("charge") or any(says(name, "subtotal") for name in header.names)
        is_so_named = has_parts or says(header.names[place], "order|grand")
        return bool(rule and is_so_named and not says(header.names[place], "line|item|net"))
    if rule:
        is_own = agree(rule.net(sample), sample[place]) | agree(rule.gross(sample), sample[place])
        return sample.repeats(place) > 0 and not is_own[np.repeat(sample.sizes > 1, sample.sizes)].all()
    enough = (
        3 if "utility" in sample.header.named else 1 if says(sample.header.names[place], "order|grand") else 2
    )
    return sample.repeats(place) >= enough and len(np.unique(sample[place])) > 1


def _without_price(sample: Sample, totals: list[int], gross: bool) -> Rule:
    header = sample.header
    if "utility" in header.chosen:
        totals = [place := header.chosen["utility"]]
        if gross or not any(header.fits(place, role) for role in TOTALS):
            return Rule(place)
    if of_lines := [total for total in totals if not _is_of_orders(sample, total, None)]:
        return Rule(min(of_lines, key=lambda total: gross and header.fits(total, "net")))
    if not totals:
        raise header.refusal(
            "has no numbers for what a line earns; give `--count` to count items, or --utility-column"
        )
    for place in filter(sample.has_numbers, header.like("cost")):  # the customer's cost is the shop's price
        for rule in (Rule(place, per_unit=True), Rule(place)):
            if (
                np.any(reconcile.order_agreement(rule, sample, totals), axis=0).sum()
                >= reconcile.MOST * sample.whole.sum()
            ):
                return rule
    line = int(sample.start[(sample.sizes > 1).argmax()])
    raise header.refusal(
        f"has only whole orders' totals: at {sample.place(line)}, {sample.cells(line, totals[0])} for all "
        "the lines of that order. Give `--count` to count items, or name a line's own --price-column or "
        "--utility-column"
    )


def _with_cost(rule: Rule, sample: Sample) -> Rule:
    header = sample.header
    if "price" in header.chosen and "price" not in header.named:
        costs = [place for place in header.like("cost") if not sample.numbers[place].column.blanks().all()]
        # One that only repeats quantity x price is the customer's cost.
        header.choose("cost", [at for at in costs if not agree(rule.gross(sample), sample[at], 0).all()])
    if (cost := header.chosen.get("cost")) is None:
        return rule
    with np.errstate(all="ignore"):
        votes = sample.votes(sample[cost], sample[cost] / sample.quantity)
    return replace(
        rule, cost=cost, cost_per_unit=says(header.names[cost], "unit|each|per") or not votes.prove_second
    )


def _base(sample: Sample, pricing: Pricing, totals: list[int], doubts: list[str]) -> Rule:
    """The rule that the names and each item's own sales suggest, before it is held against any total."""
    header = sample.header
    if "price" not in header.chosen:
        return _with_cost(_without_price(sample, totals, pricing.gross), sample)
    rule = _with_cost(Rule(header.chosen["price"], per_unit=True), sample)
    for total in totals if not (pricing.gross or "price" in header.named) else ():
        if header.fits(total, "net") and not _is_of_orders(sample, total, rule):
            return replace(rule, amount=total, per_unit=False)
    if pricing.gross and "price" in header.named:
        return rule
    _doubt_quantity(header, doubts)
    return _with_price_checked(rule, sample, doubts)


def _reconciled(rule: Rule, sample: Sample, pricing: Pricing, totals: list[int]) -> reconcile.Reconciled:
    header, is_open = sample.header, pricing.discount_as is None
    totals = [total for total in totals if total != rule.amount]
    of_orders = [total for total in totals if _is_of_orders(sample, total, rule)]
    found = reconcile.Reconciled(rule, None)
    if (of_lines := [total for total in totals if total not in of_orders]) and "utility" not in header.named:
        found = reconcile.with_lines(rule, sample, of_lines, is_open)
    if of_orders and "subtotal" not in header.named:
        rule, total = reconcile.with_orders(found.rule, sample, of_orders, is_open)
        found = reconcile.Reconciled(rule, found.total if total is None else total)
    return found


def _net(rule: Rule, sample: Sample, pricing: Pricing, totals: list[int]) -> reconcile.Reconciled:
    """The rule with the discounts that are still to come off."""
    header, doubts, total = sample.header, list[str](), None
    assert rule.amount is not None
    is_net = header.fits(rule.amount, "net")
    presumed_net = header.fits(rule.amount, "total") or rank(header.names[rule.amount], "price") == 0
    rule = with_discounts(
        rule, sample, pricing.discount_as, doubts, not is_net and "utility" not in header.named
    )
    if rule.discount and "discount" not in header.named and is_taken_off(rule, sample, presumed_net):
        rule, doubts = replace(rule, discount=None, order_discount=None), []
    if not is_net:
        rule, total = _reconciled(rule, sample, pricing, totals)
    check_size(rule, sample, [] if pricing.discount_as else doubts)
    # A total that stands before the discounts says nothing about them.
    if doubts and (total is None or (rule.discount and total == rule.amount)):
        raise BadInput(doubts[0])
    return reconcile.Reconciled(replace(rule, subtotal=header.chosen.get("subtotal", rule.subtotal)), total)


def choose_rule(sample: Sample, pricing: Pricing, by_item: bool) -> reconcile.Reconciled:
    """Raises `BadInput`, with a row and the options that settle it, where the data leaves the rule open."""
    header, doubts = sample.header, list[str]()
    if by_item:
        found = reconcile.Reconciled(Rule(), None)
        _doubt_quantity(header, [] if pricing.count else doubts)
    elif is_profit(header):
        found = reconcile.Reconciled(Rule(header.chosen["utility"], is_profit=True), None)
    else:
        totals = list(filter(sample.has_numbers, header.like(*TOTALS)))
        rule = _base(sample, pricing, totals, doubts)
        found = reconcile.Reconciled(rule, None) if pricing.gross else _net(rule, sample, pricing, totals)
    if doubts and found.total is None:
        raise BadInput(doubts[0])
    return found
