"""Works out how a table prices its lines.

The headers suggest a plan: an amount, then its cost, its discounts and its tax. The plan is tried on a sample
of orders and compared with the totals that the table states. A *doubt* is a stop that is held back, because
a total that agrees with the plan may yet answer it.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import get_args

import numpy as np

from miner.errors import BadInput, Choice, Keywords, advice, option, typed, unclear
from miner.formats.infer.guesses import is_like_quantity
from miner.formats.infer.header import TableHeader
from miner.formats.infer.sample import OrderSample, agree
from miner.formats.layout import DiscountForm, condition
from miner.formats.rejection import shown
from miner.formats.roles import CHARGES, FURTHER_DISCOUNT, OF_LINE, OF_ORDER, TOTALS, key, rank, says
from miner.formats.rules.plan import DISCOUNTS, OF_LINES, OF_ORDERS, SHARES, Plan, discount_form
from miner.formats.tables.lines import OrderLines
from miner.native.arrays import BoolArray, Float64Array

log = logging.getLogger("miner")

_COGS = "cogs|costofgoods|costofsales"
_MOST = 0.9  # of the lines or orders must agree; an export has a few that were edited by hand
_HIGHEST_TAX = 1.3
_OWED = "balance|outstanding|(amount|total)due"
_IN_CURRENCY = "(eur|usd|gbp|chf|inr|jpy|cad|aud)$"
_SUBTOTAL = "subtotal|zwischensumme|net|gross"


def complete_plan(draft: Plan, header: TableHeader, lines: OrderLines) -> Plan:
    """Raises `Unclear`, with a row and the options that settle it, where the data leaves the rule open."""
    plan = replace(draft, date_order=lines.times and lines.times.order, decimal_mark=lines.decimal_mark)
    if not lines.has_times:
        plan = plan.without("time", "clock")
    if len(lines):
        for place in draft.all("profit", "total", "quantity", "price"):
            lines.numbers[place].settle_doubts(lines.checks)
        plan = _Inference(OrderSample(lines, header)).plan(plan)
    for role in header.named & header.chosen.keys() - plan.roles().keys() - {"kind", "time"}:
        if header.chosen[role][0] not in plan.all("total", "price"):
            unused = f"{role.replace('_', ' ')} {header.shown(header.chosen[role][0])}"
            log.warning("The %s is not used, since a line earns %s", unused, plan.rule())
    return plan.without("compared")


class _Inference:
    def __init__(self, sample: OrderSample) -> None:
        self.sample, self.header = sample, sample.header
        self.totals = list(filter(sample.has_numbers, self.header.like(*TOTALS)))
        self.doubts: list[BadInput] = []

    def plan(self, plan: Plan) -> Plan:
        pricing = plan.pricing
        if pricing.gross:
            plan = plan.without(*OF_ORDERS, "discount", "tax", "kept", "returned", "status")
        self._check_returned(plan)
        by_item = pricing.count or (pricing.read_catalog.profits and "utility" not in self.header.chosen)
        if by_item or "profit" in plan:
            plan = plan.without(*{*OF_LINES, *OF_ORDERS} - {"profit", "quantity", "kept", "returned"})
            if not ("profit" in plan or pricing.count):
                self._doubt_quantity()
        else:
            plan = self._with_price(plan) if "price" in plan else self._with_cost(self._without_price(plan))
            plan = plan if pricing.gross else _with_tax(self._net(plan), self.sample, self.totals)
        if self.doubts and plan.agrees_with is None:
            raise self.doubts[0]
        return plan

    def _check_returned(self, plan: Plan) -> None:
        sample, header = self.sample, self.header
        for place in plan.all("returned") if "returned" not in header.named else ():
            values = np.nan_to_num(sample.numbers[place].numbers.floats)
            either = sample.good & (sample[place] == 1) & (sample.quantity > 1)
            if key(header.names[place]) == "returned" and values.max() == 1 and either.any():
                skips = sample.lines.settings.layout.skip_line_when
                raise unclear(
                    f"{sample.seen(int(either.argmax()), plan.place('quantity'), place)}, which could be "
                    "one unit or the whole line",
                    (header.naming(returned=place), "if it counts units"),
                    ({"skip_line_when": [*skips, condition(header.names[place], 1)]}, "if it marks the line"),
                )

    def _doubt_quantity(self) -> None:
        """Without a quantity each row is one unit, unless a column of another name looks like one."""
        header, order = self.header, self.header.chosen["order"][0]
        if "quantity" in header.chosen or "quantity" in header.named or order < 0:
            return
        for place in header.others():
            if is_like_quantity(header, place, header.peek(order)):
                seen = (
                    f"{header.table.name} has no quantity by name, but {header.shown(place)} looks like one"
                )
                named, none = header.naming(quantity=place), header.naming(quantity=None)
                self.doubts.append(unclear(seen, (named, "if it is"), (none, "if each row is one unit")))

    def _with_price(self, plan: Plan) -> Plan:
        """A line's net total wins over its price, unless the price was named."""
        header, plan = self.header, self._with_cost(plan)
        for total in self.totals if not (plan.pricing.gross or "price" in header.named) else ():
            if header.fits(total, "net") and not _is_of_orders(self.sample, total, plan):
                return _as_total(plan, total)
        if plan.pricing.gross and "price" in header.named:
            return plan
        self._doubt_quantity()
        return self._with_price_checked(plan)

    def _with_price_checked(self, plan: Plan) -> Plan:
        """Some exports call a line's total its price. An item's price then grows with its quantity."""
        sample, header = self.sample, self.header
        [price], quantity = plan.all("price"), plan.place("quantity")
        places = [price, *(at for at in plan.all("compared") if header.fits(at, "price"))]
        with np.errstate(all="ignore"):  # discounts blur a net price, but not the gross one beside it
            found = [sample.votes(sample[place], sample[place] / sample.quantity) for place in places]
        votes = next((votes for votes in found if votes.first + votes.second), found[0])
        is_stated = "price" in header.named or header.says(price, "unit|each|per|einzel|stuck")
        if votes.prove_second and not is_stated:
            return _as_total(plan, price)
        choices = [(_naming(_as_total(plan, price), header), "if it is the whole line's")]
        choices += [(_naming(plan, header), "if it is one unit's")] * ("price" not in header.named)
        several = sample.good & (np.abs(sample.quantity) > 1)
        if votes.prove_second and votes.second > 2 if is_stated else votes.suggest_second:
            one, other = votes.example
            same = f"and for the same item at {sample.place(one)} {sample.cells(one, quantity, price)}"
            seen = f"{sample.seen(other, quantity, price)}, {same}: it grows with the quantity"
            self.doubts.append(unclear(seen, *choices))
        elif not (votes.first or is_stated) and several.any() and header.says(price, "^(net|gross)price$"):
            seen = sample.seen(int(several.argmax()), quantity, price)
            self.doubts.append(unclear(f"{seen}, which could be for one unit or for all", *choices))
        return plan

    def _without_price(self, plan: Plan) -> Plan:
        """The amount is a line's total, or else a cost that adds up to the orders' totals."""
        sample, header, candidates = self.sample, self.header, self.totals
        if (named := header.place("utility")) is not None:
            if plan.pricing.gross or not header.fits(named, *TOTALS):
                return plan
            candidates = [named]
        if of_lines := [total for total in candidates if not _is_of_orders(sample, total, None)]:
            total = min(of_lines, key=lambda at: plan.pricing.gross and header.fits(at, "net"))
            return _as_total(plan, total)
        count: Keywords = {"count": True, **({} if named is None else header.naming(utility=None))}
        if not candidates:
            ways = f"`{typed({'count': True})}` to count items, or {option('utility_column')}"
            raise header.refusal(f"has no numbers for what a line earns; give {ways}", count)
        for place in sample.like("cost"):  # the customer's cost is the shop's price
            for rule in (_as_price(plan, place), _as_total(plan, place)):
                if _agrees_on_most_orders(rule, sample, candidates):
                    return rule
        line = int(sample.start[(sample.sizes > 1).argmax()])
        own = f"{option('price_column')} or {option('utility_column')}"
        raise unclear(
            f"{header.table.name} has only whole orders' totals: at {sample.place(line)}, "
            f"{sample.cells(line, candidates[0])} for all the lines of that order",
            (count, f"to count items, or name a line's own {own}"),
        )

    def _with_cost(self, plan: Plan) -> Plan:
        """A cost is looked for only beside a price, as in messages."""
        sample, header = self.sample, self.header
        if "price" in header.chosen:
            costs = [at for at in header.like("cost") if sample.has_numbers(at) or header.is_filled(at)]
            # One that only repeats quantity x price is the cost to the customer.
            costs = [at for at in costs if not agree(sample.stages(plan).gross, sample[at], 0).all()]
            header.choose("cost", costs)
        if (cost := header.place("cost")) is None:
            self._mention_cost(plan)
            return plan
        with np.errstate(all="ignore"):
            votes = sample.votes(sample[cost], sample[cost] / sample.quantity)
        is_total = votes.prove_second or (header.says(cost, f"total|{_COGS}") and not votes.first)
        is_total = is_total and not header.says(cost, "unit|each|per")
        return replace(plan.with_roles(cost=cost), cost_is_total=is_total)

    def _mention_cost(self, plan: Plan) -> None:
        header = self.header
        if "cost" in header.named or "price" in header.chosen or plan.pricing.read_catalog.costs:
            return
        costs = [at for at in header.others() if header.fits(at, "cost") or header.says(at, _COGS)]
        if costs and not set(costs) & set(plan.all("total", "price")):
            margin, takings = header.naming(cost=costs[0]), header.naming(cost=None)
            choices = advice((margin, "to rank by margin"), (takings, "to rank by takings"))
            log.warning("%s is not subtracted. %s", header.shown(costs[0]), choices)

    def _net(self, plan: Plan) -> Plan:
        """The plan with the discounts that are still to come off."""
        header, [amount] = self.header, plan.all("total", "price")
        is_net, doubts = header.fits(amount, "net"), list[BadInput]()
        plan = self._with_discounts(plan, doubts, find=not is_net and "utility" not in header.named)
        presumed_net = header.fits(amount, "total") or rank(header.names[amount], "price") == 0
        if "discount" in plan and "discount" not in header.named and self._is_taken_off(plan, presumed_net):
            plan, doubts = plan.with_roles(discount=None, order_discount=header.place("order_discount")), []
        plan = _reconciled(plan, self.sample, self.totals, is_net)
        if "discount" in plan and not plan.pricing.discount_as:
            doubts += self._oversized(plan)
        # A total that stands before the discounts says nothing about them.
        is_before = "discount" in plan and plan.agrees_with == plan.place("total")
        if doubts and (plan.agrees_with is None or is_before):
            raise doubts[0]
        return plan

    def _with_discounts(self, plan: Plan, doubts: list[BadInput], find: bool) -> Plan:
        """The discounts that were named and, with `find`, others."""
        header, places = self.header, self.sample.like("discount") if find else []
        found = {role: plan.all(role) for role in DISCOUNTS}
        stated = plan.pricing.discount_as
        forms = {at: stated or self._form(at, doubts) for at in [*plan.all(*DISCOUNTS), *places]}
        for place in places:
            role = "order_discount" if self._is_of_order(place, forms[place], places, doubts) else "discount"
            found[role] += [place] * (role not in header.named)
        further = [at for at in found["discount"][1:] if self._adds_to(found["discount"][0], at, forms)]
        found["discount"] = [at for at in found["discount"] if at not in further]
        for role, places in found.items():
            places.sort(key=lambda at: forms[at] not in ("money", "unit"))  # a share beside it says the same
            sizes = [np.abs(np.nan_to_num(self.sample[at])) for at in places]
            for other, size in zip(places[1:], sizes[1:], strict=True):
                is_rival = forms[places[0]] == forms[other] or size[sizes[0] == 0].any()
                if is_rival and (size != sizes[0]).any():
                    doubts.append(header.tie(role, places[0], other))
        line, order = (next(iter(found[role]), None) for role in DISCOUNTS)
        line_form, order_form = (None if place is None else forms[place] for place in (line, order))
        plan = plan.with_roles(discount=line, order_discount=order)
        return replace(
            plan,
            places={**plan.places, "discount": (*plan.all("discount"), *further)},
            discount_as=line_form,
            order_discount_as=order_form,
            discounts_add_up=rank(plan.name("order_discount"), "discount") == FURTHER_DISCOUNT,
        )

    def _adds_to(self, first: int, other: int, forms: Mapping[int, DiscountForm]) -> bool:
        """Whether a line's discount comes on top of its first, and is neither a part nor a copy of that."""
        sample, header = self.sample, self.header
        given, added = np.abs(np.nan_to_num([sample[first], sample[other]]))
        return (
            rank(header.names[other], "discount") == FURTHER_DISCOUNT
            and all(forms[at] == "money" and not sample.numbers[at].is_percent.any() for at in (first, other))
            and not header.says(first, "total")
            and bool(((added != 0) & (added != given)).any())
        )

    def _form(self, place: int, doubts: list[BadInput]) -> DiscountForm:
        """Whether a discount's cells that have no percent sign are money or shares."""
        sample, column = self.sample, self.sample.numbers[place]
        name, values = self.header.names[place], column.numbers.floats[~column.is_percent]
        if column.is_percent.any() and not np.nan_to_num(values).any():
            return "percent"
        form = discount_form(name + " amount" * bool(column.currencies or column.is_percent.any()), values)
        if not form:
            seen = sample.seen(int((np.abs(sample[place]) == 1).argmax()), place)
            choices: list[Choice] = [
                ({"discount_as": "money"}, "if it is money"),
                ({"discount_as": "share"}, "if 1 means 100% off"),
                (self.header.naming(discount=None), "if it only marks a discounted line"),
            ]
            doubts.append(unclear(f"{seen}, which could be money or the whole price", *choices))
        return form or "money"

    def _is_of_order(self, place: int, form: str, others: list[int], doubts: list[BadInput]) -> bool:
        """Whether a discount is the whole order's, by its header or by the rows on which it stands."""
        sample, header = self.sample, self.header
        name = key(header.names[place])
        if says(name, OF_LINE) or says(name, OF_ORDER):
            return not says(name, OF_LINE)
        given = np.nan_to_num(sample[place]) != 0
        if any(header.says(other, OF_LINE) for other in others):  # an order has only one value of its own
            return not (given & (sample[place] != np.repeat(sample.once(place), sample.sizes))).any()
        on_first = given[sample.start] & (sample.sizes > 1)
        is_always_there = sample.is_on_first_rows(place) and not np.isnan(sample[place][sample.start]).any()
        if given.sum() == given[sample.start].sum() and (is_always_there or on_first.sum() >= 10):
            return True
        if form == "money" and sample.repeats(place) >= 2 and not sample.numbers[place].is_percent.any():
            seen = sample.seen(int(sample.start[on_first.argmax()]), place)
            of_order = header.naming(order_discount=place), "if that is the whole order's"
            of_line = header.naming(discount=place), "if it is each line's"
            doubts.append(
                unclear(f"{seen} on every line of its order, as in other orders", of_order, of_line)
            )
        return False

    def _is_taken_off(self, plan: Plan, presumed: bool) -> bool:
        """Whether the amounts are net: an item's usual price then shows once its discount is put back."""
        sample, (gross, discounted, _) = self.sample, self.sample.stages(plan)
        column = sample.numbers[plan.all("discount")[0]]
        is_share = column.is_percent[column.column.codes[sample.rows]] | (plan.discount_as in SHARES)
        with np.errstate(all="ignore"):
            as_given = gross / sample.quantity
            put_back = np.where(is_share, gross**2 / discounted, 2 * gross - discounted) / sample.quantity
        if presumed:
            return not sample.votes(put_back, as_given).prove_second
        return sample.votes(as_given, put_back).prove_second

    def _oversized(self, plan: Plan) -> list[BadInput]:
        """A discount that is larger than its line is not what it was taken for."""
        sample, [place, *_], stages = self.sample, plan.all("discount"), self.sample.stages(plan)
        if not (over := sample.good & (stages.discounted * np.sign(stages.gross) < -0.011)).any():
            return []
        choices: list[Choice] = [
            (self.header.naming(order_discount=place), "if it is the whole order's"),
            ({"discount_as": "money"}, "to take it off as it is"),
        ]
        if plan.discount_as == "money" and np.nanmax(np.abs(sample[place])) <= 100:
            choices.insert(0, ({"discount_as": "percent"}, "if it is in percent"))
        seen = sample.seen(int(over.argmax()), plan.place("total", "price"), place)
        return [unclear(f"{seen}, which is more than the line is worth", *choices)]


def _as_total(plan: Plan, place: int) -> Plan:
    return plan.with_roles(total=place, price=None)


def _as_price(plan: Plan, place: int) -> Plan:
    return plan.with_roles(total=None, price=place)


def _naming(plan: Plan, header: TableHeader) -> Keywords:
    """The options that name a plan's amount. They name its cost too, as that is then not looked for."""
    places = {"price" if "price" in plan else "utility": plan.place("total", "price")}
    places |= {"price": None} if "price" in header.named and "price" not in plan else {}
    places |= {"cost": plan.place("cost")} if "cost" in plan and "cost" not in header.named else {}
    return header.naming(**places)


def _is_of_orders(sample: OrderSample, place: int, plan: Plan | None) -> bool:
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


def _reconciled(plan: Plan, sample: OrderSample, totals: list[int], is_net: bool) -> Plan:
    """The plan that the totals of lines and of orders bear out. An option can turn either check off."""
    header = sample.header
    totals = [at for at in totals if at != plan.place("total", "price")]
    totals = [at for at in totals if not is_net or header.fits(at, "total")]
    of_orders = [total for total in totals if _is_of_orders(sample, total, plan)]
    of_lines = [total for total in totals if total not in of_orders]
    if of_lines and not is_net and "utility" not in header.named:
        plan = _by_line_totals(plan, sample, of_lines)
    if of_orders and "subtotal" not in header.named:
        plan = _by_order_totals(plan, sample, of_orders)
    return plan


def _variants(plan: Plan, header: TableHeader) -> Iterator[Plan]:
    """The plan itself, and then the others that the same columns allow."""
    [amount], line, order = plan.all("total", "price"), plan.place("discount"), plan.place("order_discount")
    may_turn = header.fits(amount, "price") and not header.named & {"price", "utility"}
    turned = _as_total(plan, amount) if "price" in plan else _as_price(plan, amount)
    for base in (plan, turned) if may_turn else (plan,):
        yield base
        if plan.all("discount")[1:]:  # the first may include the others
            yield base.with_roles(discount=line)
        for form in get_args(DiscountForm) if plan.pricing.discount_as is None else ():
            yield replace(base, discount_as=form) if line is not None else base
            yield replace(base, order_discount_as=form) if order is not None and form != "unit" else base
        if line is not None and order is not None:
            yield replace(base, discounts_add_up=True)
        elif any(role in plan and role not in header.named for role in DISCOUNTS):
            swapped = base.with_roles(discount=order, order_discount=line)
            yield replace(swapped, discount_as=base.order_discount_as, order_discount_as=base.discount_as)


def _sums(columns: list[Float64Array], size: int) -> list[Float64Array]:
    """Every sum of some of the columns for tax, shipping and the like, of which the first is that of none."""
    return [sum(some, np.zeros(size)) for count in range(5) for some in combinations(columns[:7], count)]


def _charges(sample: OrderSample) -> list[int]:
    return list(dict.fromkeys([*sample.like(*CHARGES), *sample.header.chosen.get("tax", ())]))


def _is_taxed(ours: Float64Array, theirs: Float64Array, rows: BoolArray) -> bool:
    """Whether a total is ours with one rate of tax on it."""
    rows = rows & (ours > 0)
    rate = np.median(theirs[rows] / ours[rows]) if len(np.unique(ours[rows])) > 2 else 0
    return bool(
        1 < rate <= _HIGHEST_TAX and agree(ours * rate, theirs, 2 + ours * rate / 10)[rows].mean() >= _MOST
    )


def _readings(plan: Plan, sample: OrderSample, total: int) -> Iterator[tuple[Plan, Float64Array]]:
    """What a line's total might be, each with the plan that would follow from that."""
    charges = _sums([np.nan_to_num(sample[place]) for place in _charges(sample)], len(sample.rows))
    is_complete = not (sample.numbers[total].column.blanks() & sample.lines.checks.good).any()
    may_switch = is_complete and "price" not in sample.header.named
    for variant in _variants(plan, sample.header):
        gross, discounted, _ = sample.stages(variant)
        own = _as_total(variant, total)  # the file's own rounding is what the shop got
        has_both = "discount" in variant and "order_discount" in variant
        yield own.without("discount") if may_switch and not has_both else variant, discounted
        yield from ((variant, discounted + charge) for charge in charges[1:])
        yield own if may_switch else variant, gross
    for place in sample.like("discount") if "total" in plan and "discount" not in plan else ():
        yield plan, sample.stages(plan).gross + np.abs(np.nan_to_num(sample[place]))  # it stands before that


def _best_reading(plan: Plan, sample: OrderSample, total: int) -> tuple[Plan, BoolArray]:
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


def _by_line_totals(plan: Plan, sample: OrderSample, totals: list[int]) -> Plan:
    """The plan that agrees with a total of lines. Stops at a total that no reading explains."""
    header, count = sample.header, max(1, int(sample.good.sum()))
    tried = {total: _best_reading(plan, sample, total) for total in totals}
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
            f"{misses.sum():,} of {count:,} lines checked disagree in this way"
        )
        if total in agreeing:
            log.warning("%s. The amounts are taken from %s", seen, shown(found.name("total", "price")))
            continue
        choices = [
            (_naming(_as_total(plan, total), header), "if that is what the line earns"),
            ({**header.naming(utility=None), **_naming(plan, header)}, "to ignore that total"),
        ]
        if "quantity" not in plan and "price" in plan and not (np.nan_to_num(sample[total]) % 1).any():
            choices.append((header.naming(quantity=total), "if it is the quantity"))
        raise unclear(seen, *choices)
    return found


def _agreement(plan: Plan, sample: OrderSample, total: int, charges: list[Float64Array]) -> BoolArray:
    """The orders on which a total agrees. A subtotal may stand before the discounts, and holds no charges."""
    stages, count = list(map(sample.total, sample.stages(plan))), sample.total(np.abs(sample.quantity)) + 1
    ours = stages if sample.header.says(total, _SUBTOTAL) else [stages[-1] + charge for charge in charges]
    theirs = sample.once(total)
    return np.asarray(sample.whole & np.any([agree(sums, theirs, count) for sums in ours], axis=0))


def _order_charges(sample: OrderSample, but: int | None = None) -> list[Float64Array]:
    return _sums([sample.of_orders(place) for place in _charges(sample) if place != but], len(sample.sizes))


def _agrees_on_most_orders(plan: Plan, sample: OrderSample, totals: list[int]) -> bool:
    agreement = [_agreement(plan, sample, total, _order_charges(sample)) for total in totals]
    return bool(np.any(agreement, axis=0).sum() >= _MOST * sample.whole.sum())


def _net_subtotal(plan: Plan, sample: OrderSample, totals: list[int]) -> int | None:
    """A subtotal that stands after all discounts. It also knows which of them were on shipping."""
    gross, _, net = map(sample.total, sample.stages(plan))
    discounted = sample.whole & (np.abs(gross - net) > 0.02)
    for total in totals if discounted.any() else ():
        is_net = agree(net, sample.once(total)) & ~agree(gross, sample.once(total))
        if sample.header.says(total, _SUBTOTAL) and is_net[discounted].mean() >= 0.25:
            return total
    return None


def _by_order_totals(plan: Plan, sample: OrderSample, totals: list[int]) -> Plan:
    """The variant whose lines add up to the orders' totals. Stops if too many orders still disagree."""
    header, charges = sample.header, _order_charges(sample)
    stated = [sample.whole & ~np.isnan(sample.once(total)) for total in totals]
    checked = np.any(stated, axis=0)
    variants = list(_variants(plan, header))
    if not header.named & {"discount", "order_discount"}:  # the prices may be after them
        variants += [plan.without("order_discount"), plan.without(*DISCOUNTS)]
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
        f"{misses.sum():,} of {checked.sum():,} orders checked disagree in this way"
    )
    if misses.sum() > (1 - _MOST) * checked.sum():
        choices = [(header.naming(subtotal=None), "to count the lines as they are")]
        if (theirs < ours)[misses].any():
            choices.insert(0, (header.naming(subtotal=total), "if that total is what the order earned"))
        is_owed = header.says(total, "paid") and any(says(name, _OWED) for name in header.names)
        raise unclear(seen, *choices[:: -1 if is_owed else 1])
    log.warning("%s%s", seen, "; where the lines come to more, they are lowered" * ("subtotal" in plan))
    return plan


def _is_round_rate(tax: Float64Array, base: Float64Array, step: float) -> bool:
    """Whether the usual rate is a multiple of `step` percent. Sums cancel the rounding of single amounts."""
    rates = tax / base
    usual = np.abs(rates - np.quantile(rates, 0.5, method="lower")) < 0.005
    percent = 100 * tax[usual].sum() / base[usual].sum()
    return bool(abs(percent - step * round(percent / step)) < 0.02)


def _with_tax(plan: Plan, sample: OrderSample, totals: list[int]) -> Plan:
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


def _with_found_tax(plan: Plan, sample: OrderSample, place: int, totals: list[int]) -> Plan:
    """The prices include the tax if an order's total is reached without it. A round rate is only a hint."""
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
        if not header.says(total, _SUBTOTAL) and _is_of_orders(sample, total, plan):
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
