"""Works out how a table prices its lines: names suggest a rule, and the data confirms or changes it."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from miner.errors import BadInput, Choice, Keywords, advice, option, typed, unclear
from miner.formats.infer import totals
from miner.formats.infer.guesses import is_like_quantity
from miner.formats.infer.header import Header
from miner.formats.infer.sample import Sample, agree
from miner.formats.infer.totals import as_price, as_total, naming
from miner.formats.layout import DiscountForm, condition
from miner.formats.roles import FURTHER_DISCOUNT, OF_LINE, OF_ORDER, TOTALS, key, rank, says
from miner.formats.rules.plan import DISCOUNTS, OF_LINES, OF_ORDERS, Plan, discount_form
from miner.formats.tables.lines import OrderLines

log = logging.getLogger("miner")

_COGS = "cogs|costofgoods|costofsales"


def complete_plan(draft: Plan, header: Header, lines: OrderLines) -> Plan:
    """Raises `Unclear`, with a row and the options that settle it, where the data leaves the rule open."""
    plan = replace(draft, date_order=lines.times and lines.times.order, decimal_mark=lines.decimal_mark)
    if not lines.has_times:
        plan = plan.with_roles(time=None, clock=None)
    if len(lines):
        for place in draft.all("profit", "total", "quantity", "price"):
            lines.numbers[place].settle_doubts(lines.checks)
        plan = _Inference(Sample(lines, header)).plan(plan)
    for role in header.named & header.chosen.keys() - plan.roles().keys() - {"kind", "time"}:
        if header.chosen[role][0] not in plan.all("total", "price"):
            log.warning(
                "The %s %s is not used: a line earns %s",
                role.replace("_", " "),
                header.shown(header.chosen[role][0]),
                plan.rule(),
            )
    return plan.with_roles(compared=None)


class _Inference:
    def __init__(self, sample: Sample) -> None:
        self.sample, self.header = sample, sample.header
        self.totals = list(filter(sample.has_numbers, self.header.like(*TOTALS)))
        self.doubts: list[BadInput] = []  # a total that agrees with the rule lifts them

    def plan(self, plan: Plan) -> Plan:
        pricing = plan.pricing
        if pricing.gross:
            plan = plan.with_roles(
                **dict.fromkeys([*OF_ORDERS, "discount", "tax", "kept", "returned", "status"])
            )
        self._check_returned(plan)
        by_item = pricing.count or (pricing.read_catalog.profits and "utility" not in self.header.chosen)
        if by_item or "profit" in plan:
            unused = {*OF_LINES, *OF_ORDERS} - {"profit", "quantity", "kept", "returned"}
            plan = plan.with_roles(**dict.fromkeys(unused))
            if not ("profit" in plan or pricing.count):
                self._doubt_quantity()
        else:
            plan = self._with_price(plan) if "price" in plan else self._with_cost(self._without_price(plan))
            plan = plan if pricing.gross else totals.with_tax(self._net(plan), self.sample, self.totals)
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
        self.doubts += [
            unclear(
                f"{header.table.name} has no quantity by name, but {header.shown(place)} looks like one",
                (header.naming(quantity=place), ""),
                (header.naming(quantity=None), "if each row is one unit"),
            )
            for place in header.others()
            if is_like_quantity(header, place, header.peek(order))
        ]

    def _with_price(self, plan: Plan) -> Plan:
        header, plan = self.header, self._with_cost(plan)
        for total in self.totals if not (plan.pricing.gross or "price" in header.named) else ():
            if header.fits(total, "net") and not totals.is_of_orders(self.sample, total, plan):
                return as_total(plan, total)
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
            return as_total(plan, price)
        choices = [(naming(as_total(plan, price), header), "if it is the whole line's")]
        choices += [(naming(plan, header), "if it is one unit's")] * ("price" not in header.named)
        several = sample.good & (np.abs(sample.quantity) > 1)
        if votes.prove_second and votes.second > 2 if is_stated else votes.suggest_second:
            one, other = votes.example
            same = f"and for the same item at {sample.place(one)} {sample.cells(one, quantity, price)}"
            seen = f"{sample.seen(other, quantity, price)}, {same}: it grows with the quantity"
            self.doubts.append(unclear(seen, *choices))
        elif not (votes.first or is_stated) and several.any() and header.says(price, "^(net|gross)price$"):
            self.doubts.append(unclear(sample.seen(int(several.argmax()), quantity, price), *choices))
        return plan

    def _without_price(self, plan: Plan) -> Plan:
        sample, header, candidates = self.sample, self.header, self.totals
        if (named := header.place("utility")) is not None:
            if plan.pricing.gross or not header.fits(named, *TOTALS):
                return plan
            candidates = [named]
        if of_lines := [total for total in candidates if not totals.is_of_orders(sample, total, None)]:
            return as_total(plan, min(of_lines, key=lambda at: plan.pricing.gross and header.fits(at, "net")))
        count: Keywords = {"count": True, **({} if named is None else header.naming(utility=None))}
        if not candidates:
            ways = f"`{typed({'count': True})}` to count items, or {option('utility_column')}"
            raise header.refusal(f"has no numbers for what a line earns; give {ways}", count)
        for place in sample.like("cost"):  # the customer's cost is the shop's price
            for rule in (as_price(plan, place), as_total(plan, place)):
                if totals.agrees_on_most_orders(rule, sample, candidates):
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
            # One that only repeats quantity x price is the customer's cost.
            header.choose(
                "cost", [at for at in costs if not agree(sample.stages(plan).gross, sample[at], 0).all()]
            )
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
        plan = totals.reconciled(plan, self.sample, self.totals, is_net)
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
        forms = {
            at: plan.pricing.discount_as or self._form(at, doubts) for at in [*plan.all(*DISCOUNTS), *places]
        }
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
        """Of the cells without a percent sign."""
        sample, column = self.sample, self.sample.numbers[place]
        name, values = self.header.names[place], column.numbers.floats[~column.is_percent]
        if column.is_percent.any() and not np.nan_to_num(values).any():
            return "percent"
        form = discount_form(name + " amount" * bool(column.currencies or column.is_percent.any()), values)
        if not form:
            seen = sample.seen(int((np.abs(sample[place]) == 1).argmax()), place)
            doubts.append(
                unclear(
                    f"{seen}, which could be money or the whole price",
                    ({"discount_as": "money"}, ""),
                    ({"discount_as": "share"}, ""),
                    (self.header.naming(discount=None), "if it is a mere mark"),
                )
            )
        return form or "money"

    def _is_of_order(self, place: int, form: str, others: list[int], doubts: list[BadInput]) -> bool:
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
            doubts.append(
                unclear(
                    f"{seen} on every line of its order, and likewise in others",
                    (header.naming(order_discount=place), "if that is the whole order's"),
                    (header.naming(discount=place), "if it is each line's"),
                )
            )
        return False

    def _is_taken_off(self, plan: Plan, presumed: bool) -> bool:
        """Whether the amounts are net: an item's usual price then shows once its discount is put back."""
        sample, (gross, discounted, _) = self.sample, self.sample.stages(plan)
        column = sample.numbers[plan.all("discount")[0]]
        is_share = column.is_percent[column.column.codes[sample.rows]] | (
            plan.discount_as in ("share", "percent")
        )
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
