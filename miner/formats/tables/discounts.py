"""Tells from their cells what a table's discounts are: a line's or an order's, money or a share."""

from dataclasses import replace

import numpy as np

from miner.formats.tables.column_names import says
from miner.formats.tables.rule import Discount, Form, Rule
from miner.formats.tables.sample import Sample

FORMS: tuple[Form, ...] = ("money", "share", "percent", "unit")
_OF_LINE, _OF_ORDER = "line|item|product|unit", "order|cart|invoice"


def _form(sample: Sample, place: int, doubts: list[str]) -> Form:
    column, name = sample.numbers[place], sample.header.names[place]
    sizes = np.abs(np.nan_to_num(column.numbers.floats[~column.is_percent]))
    largest = sizes.max(initial=0)
    if says(name, "%|percent|pct|rate|prozent") or (column.is_percent.any() and not largest):
        return "percent" if largest > 1 or not largest else "share"
    if (
        largest > 1
        or column.currencies
        or column.is_percent.any()
        or says(name, "amount|amt|value|total|sum")
    ):
        return "unit" if says(name, "unit") else "money"
    if largest == 1 and not (sizes % 1).any():
        line = int((np.abs(sample[place]) == 1).argmax())
        doubts.append(
            f"{sample.place(line)}: {sample.cells(line, place)}, which could be money or the whole price; "
            "give `--discount-as money` or `--discount-as share`, or `--discount-column ''` if it is a mere "
            "mark"
        )
    return "money" if (column.numbers.floats < 0).any() or largest == 1 else "share"


def _is_of_order(sample: Sample, discount: Discount, others: list[int], doubts: list[str]) -> bool:
    header, place = sample.header, discount.place
    name = header.names[place].replace("Order Line", "Line")
    if says(name, _OF_LINE) or says(name, _OF_ORDER):
        return not says(name, _OF_LINE)
    if any(says(header.names[other], _OF_LINE) for other in others):
        return True
    given = np.nan_to_num(sample[place]) != 0
    on_first = int(given[sample.start][sample.sizes > 1].sum())
    only_there = given.sum() == given[sample.start].sum()
    if only_there and sample.is_on_first_rows(place) and not np.isnan(sample[place][sample.start]).any():
        return True
    if only_there and on_first >= 10:
        return True
    if discount.form == "money" and sample.repeats(place) >= 2 and not sample.numbers[place].is_percent.any():
        line = int(sample.start[(given[sample.start] & (sample.sizes > 1)).argmax()])
        doubts.append(
            f"{sample.place(line)}: {sample.cells(line, place)} on every line of its order, and likewise in "
            f"others. Give `{header.option('order-discount', place)}` if that is the whole order's, or "
            f"`{header.option('discount', place)}` if it is each line's"
        )
    return False


def with_discounts(rule: Rule, sample: Sample, stated: Form | None, doubts: list[str], find: bool) -> Rule:
    """The discounts that were named and, with `find`, others. What the cells leave open goes to `doubts`."""
    header = sample.header
    found: dict[str, list[Discount]] = {"discount": [], "order_discount": []}
    for role in found.keys() & header.chosen.keys():
        found[role].append(
            Discount(header.chosen[role], stated or _form(sample, header.chosen[role], doubts))
        )
    places = header.like("discount") if find else []
    for place in places:
        if sample.has_numbers(place) and np.nan_to_num(sample.numbers[place].numbers.floats).any():
            discount = Discount(place, stated or _form(sample, place, doubts))
            role = "order_discount" if _is_of_order(sample, discount, places, doubts) else "discount"
            if role not in header.named:
                found[role].append(discount)
    for role, discounts in found.items():
        # A share beside an amount says the same thing again.
        discounts.sort(key=lambda discount: discount.form not in ("money", "unit"))
        if len(discounts) > 1 and discounts[0].form == discounts[1].form:
            one, other = discounts[0].place, discounts[1].place
            doubts.append(
                f"{header.file} has {header.shown(one)} and {header.shown(other)}, which could each be the "
                f"discount; give `{header.option(role, one)}` or `{header.option(role, other)}`"
            )
    line, order = (next(iter(discounts), None) for discounts in found.values())
    return replace(rule, discount=line, order_discount=order)


def is_taken_off(rule: Rule, sample: Sample, presumed: bool) -> bool:
    """Whether the amounts are net already: an item's usual price then shows once its discount is put back."""
    assert rule.discount
    money, share = rule.discount.of(sample)
    with np.errstate(all="ignore"):
        as_given = rule.gross(sample) / sample.quantity
        put_back = (rule.gross(sample) + money) / (1 - share) / sample.quantity
    if presumed:
        return not sample.votes(put_back, as_given).prove_second
    return sample.votes(as_given, put_back).prove_second


def check_size(rule: Rule, sample: Sample, doubts: list[str]) -> None:
    """A discount that is larger than its line is not what it was taken for."""
    if (
        rule.discount
        and (over := sample.good & (rule.net(sample) * np.sign(rule.gross(sample)) < -0.011)).any()
    ):
        line, place = int(over.argmax()), rule.discount.place
        as_percent = rule.discount.form == "money" and np.nanmax(np.abs(sample[place])) <= 100
        advice = "`--discount-as percent` if it is in percent, " * bool(as_percent)
        doubts.append(
            f"{sample.place(line)}: {sample.cells(line, rule.amount, place)}, which is more than the line is "
            f"worth. Give {advice}`{sample.header.option('order-discount', place)}` if it is the whole "
            "order's, or `--discount-as money` to take it off as it is"
        )
