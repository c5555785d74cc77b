"""Stops where the data contradicts the reading: ids used twice, two currencies, rows that are no sales."""

from collections.abc import Collection, Iterator, MutableMapping

import numpy as np

from miner.batch import NO_TIME
from miner.common.hashes import content_hashes, name_hashes
from miner.errors import Keywords, advice, unclear
from miner.formats.limits import MAX_ITEMS
from miner.formats.rejection import shown
from miner.formats.roles import fits
from miner.formats.rules import currencies
from miner.formats.rules.kinds import (
    FEW,
    is_known,
    is_return,
    is_sale,
    is_way_of_selling,
    sales_among,
    says_kind,
)
from miner.formats.rules.plan import DAY, OF_LINES, OF_ORDERS, Plan
from miner.formats.settings import ReadSettings
from miner.formats.tables.lines import NUMBER_ROLES, OrderLines
from miner.formats.tables.table import FILE, Column
from miner.formats.values.dictionary import pair_codes
from miner.formats.values.item_text import PLACEHOLDERS, is_blank
from miner.native.arrays import BoolArray

_LONGEST_ORDER_MS = 43_200_000
_RARE = 0.02  # of orders: so few may have had a line added on a later day


def _is_of_events(lines: OrderLines, column: Column) -> bool:
    """In any language, a log of events has kinds that follow neither from the order nor from the item."""
    if not fits(column.name, "kind") or (lines.items.codes < 0).any():
        return False
    of_items = np.zeros(len(lines.items.names), np.int32)
    of_items[lines.items.codes] = column.codes
    of_orders = lines.of_orders(column.codes[lines.start[:-1]])
    return bool((of_items[lines.items.codes] != column.codes).any() and (of_orders != column.codes).any())


def check_kinds(lines: OrderLines, skips: Collection[str], is_named: bool) -> None:
    """A return that pays money back is in its place among sales. `skips` are the present --skip-line-when."""
    good = lines.checks.good
    for column in map(lines.cells.columns.__getitem__, lines.plan.all("kind")):
        if len(column.values) > FEW and not (fits(column.name, "kind") and any(map(is_sale, column.values))):
            continue
        words = {code: value for code, value in enumerate(column.values) if not is_blank(value)}
        if not (is_named or says_kind(column.name, words.values()) or _is_of_events(lines, column)):
            continue
        rows = np.bincount(column.codes[good], minlength=len(column.values))
        sold = sales_among(words.values())
        if not fits(column.name, "kind"):  # in a log of events, a subscription may be to a newsletter
            sold += filter(is_way_of_selling, words.values())
        if all(word in sold for code, word in words.items() if rows[code]):
            continue
        money = np.bincount(column.codes[good], lines.rough_amounts()[good], len(column.values))
        others = [
            code
            for code, word in words.items()
            if rows[code] and word not in sold and not (is_return(word) and money[code] <= 0)
        ]
        kept = [code for code in np.flatnonzero(rows).tolist() if code not in others]
        if not others or (not kept and len(others) < len(words)):
            continue
        listed = "".join(
            f"\n  {shown(column.values[code])}: {rows[code]:,} row{'s' * int(rows[code] > 1)}, "
            f"worth {money[code]:,.2f}"
            for code in np.argsort(-rows, kind="stable")[: min(np.count_nonzero(rows), FEW)].tolist()
        )
        unknown = [code for code in others if not is_known(words[code])]
        sales = kept or sorted(unknown, key=rows.__getitem__)[:1]  # of all that people do, they buy least
        tests = [f"{column.name}={str(column.values[code]).strip()}" for code in others]
        if len(sales) == 1 and sales[0] in words:
            tests = [f"{column.name}!={str(column.values[sales[0]]).strip()}"]
        choices: list[tuple[Keywords, str]] = [
            ({"skip_line_when": [*skips, *tests]}, "to count only the sales")
        ]
        raise unclear(
            f"In {lines.cells.origins[0].name}, {shown(column.name)} says what kind of row each is:{listed}\n"
            "They do not all seem to be sales",
            *choices[: len(sales)],
            ({"kind_column": ""}, "to count every row"),
        )


def _id_of_columns(plan: Plan, *more: str) -> Keywords:
    names = ["day" if place == DAY else plan.names[place] for place in plan.all("order")]
    return {"order_column": [" ".join(name.split()) for name in (*names, *more)]}


def _reuses(lines: OrderLines) -> Iterator[tuple[str, Column, BoolArray]]:
    """Each column that might belong in the id, by its name in an option, and the orders that it divides."""
    if times := lines.times:  # a return may come days after its sale
        first, last = lines.spans(times.column.codes, times.values, lines.checks.good & ~lines.pay_back)
        column = lines.cells.columns[lines.plan.all("time")[0]]
        is_timed = any(":" in str(column.cell(row)) for row in range(min(len(lines), 100)))
        yield "day" if is_timed else column.name, times.column, last - first > _LONGEST_ORDER_MS
    for outlet in map(lines.cells.columns.__getitem__, lines.plan.all("outlet")):
        if len(outlet.values) > 1:
            codes = [NO_TIME if is_blank(value) else code for code, value in enumerate(outlet.values)]
            yield outlet.name, outlet, np.not_equal(*lines.spans(outlet.codes, np.array(codes)))


def check_ids(lines: OrderLines, is_named: bool) -> str:
    """A till may start its receipt numbers again each day, and each outlet has its own. Gives a warning."""
    has_id, times = lines.ids.codes[lines.start[:-1]] >= 0, lines.times
    found = [
        (name, column, apart & has_id) for name, column, apart in _reuses(lines) if (apart & has_id).any()
    ]
    if not found:
        return ""
    _, column, apart = found[0]
    rows = np.flatnonzero(lines.of_orders(np.arange(len(apart)) == apart.argmax()) & ~column.blanks())
    key = times.values[column.codes[rows]] if times and column is times.column else column.codes[rows]
    one, other = sorted(rows[[key.argmin(), key.argmax()]].tolist())
    affected = np.any([apart for _, _, apart in found], axis=0)
    seen = (
        f"{lines.checks.place(other)}: the order {shown(lines.id_of(one))} has {column.name} "
        f"{shown(column.cell(other))}, but {shown(column.cell(one))} at {lines.checks.place(one)}. "
        f"{affected.sum():,} of {len(affected):,} ids are like that"
    )
    several = _id_of_columns(lines.plan, *(name for name, _, _ in found)), "if they stand for several orders"
    if is_named or (affected.sum() <= _RARE * (lines.sizes > 1).sum() and lines.were_together):
        return f"{seen}, and each counts as one order. {advice(several)}"
    raise unclear(seen, several, (_id_of_columns(lines.plan), "if each is one order"))


def _currencies(lines: OrderLines, plan: Plan) -> Iterator[tuple[Column, list[str]]]:
    """Each column that shows currencies, and that of each of its values."""
    if column := lines.column("currency"):
        yield column, ["" if is_blank(value) else str(value).strip() for value in column.values]
    for amount in map(lines.numbers.__getitem__, plan.all(*OF_LINES, *OF_ORDERS)):
        if amount.currencies:
            yield amount.column, list(amount.currencies)


def in_other_currencies(lines: OrderLines, wanted: str) -> BoolArray:
    """The lines of the orders that are not in the wanted one."""
    for column, codes in _currencies(lines, lines.plan):
        others = np.array([currencies.is_other(code, wanted) for code in codes], np.bool_)
        return lines.whole_orders(column.of_rows(others))
    return np.zeros(len(lines), np.bool_)


def check_currencies(lines: OrderLines, plan: Plan, first: dict[str, MutableMapping[str, str]]) -> None:
    """Each stream may have its own. `first` has, for each column, those that earlier rows have settled."""
    good, streams = lines.checks.good, lines.streams
    for column, codes in _currencies(lines, plan):
        usual = first.setdefault(column.name, {})
        if not streams and len(set(codes) - {""}) == 1 and not usual:
            usual[""] = max(codes)
        if set(codes) <= {"", usual.get("")}:
            continue
        rows = np.flatnonzero(good)
        pairs, stream, value = pair_codes(
            streams.codes[rows] if streams else np.zeros_like(column.codes[rows]), column.codes[rows]
        )
        names = [streams.names[at] for at in stream.tolist()] if streams else [""] * len(stream)
        sales = list(zip(names, map(codes.__getitem__, value.tolist()), strict=True))
        for (name, code), earlier in currencies.clashes(sales, usual).items():
            row = int(rows[(pairs == sales.index((name, code or ""))).argmax()])
            choices: list[tuple[Keywords, str]] = [
                ({"currency": earlier}, ""),
                ({"currency": code}, "to count one of them"),
            ]
            if column is lines.column("currency") and not streams:
                choices.append(({"stream_column": column.name}, "for a result in each"))
            raise unclear(
                f"{lines.checks.place(row)}: {column.name} is {shown(column.cell(row))}, but the amounts "
                f"above are in {earlier}, and two currencies cannot be added up",
                *choices,
            )


def _clash(lines: OrderLines, own: slice, above: slice, is_named: bool) -> bool:
    """Whether two files' lines cannot be one order. A file may end in the middle of one."""
    item, numbers = lines.items.codes, lines.cells.numbers
    goes_on = numbers[own.start] - numbers[own.start - 1] <= 2  # past a header
    return bool(set(item[own].tolist()) & set(item[above].tolist())) or not (goes_on or is_named)


def _without_copy(lines: OrderLines, *parts: slice) -> Iterator[tuple[Keywords, str]]:
    """The choice to leave out a sheet that only repeats lines of the others, as a filtered copy does."""
    sheets = [origin.sheet for origin in lines.cells.origins]
    if all(sheets):
        files = lines.cells.files(slice(None))
        copy = min((files[part.start] for part in parts), key=lambda file: (files == file).sum())
        rows = np.column_stack([lines.ids.codes, lines.items.codes, lines.rough_amounts()])
        own, rest = (set(map(tuple, rows[side].tolist())) for side in (files == copy, files != copy))
        if own <= rest and (others := [name for name in dict.fromkeys(sheets) if name != sheets[copy]]):
            yield {"sheet": others}, f"if {shown(sheets[copy])} is a filtered copy"


def leave_out_repeats(lines: OrderLines, is_one_table: bool, is_named: bool) -> int:
    """An order that two exports both hold counts once. One whose lines are divided among files is joined."""
    if len(lines.cells.origins) < 2:
        return 0
    is_first = np.zeros(len(lines), np.bool_)
    is_first[lines.start[:-1]] = True
    start = np.flatnonzero(
        np.append(is_first | (np.diff(lines.cells.files(slice(None)), prepend=0) != 0), True)
    )
    if len(start) == len(lines.start):
        return 0
    item, seen = np.maximum(lines.items.codes, 0), lines.cells.numbers
    places = lines.plan.all(*(role for role in NUMBER_ROLES if role not in ("refunded", "returned", "kept")))
    amounts = [np.nan_to_num(lines.numbers[at].of_rows(slice(None)).floats).view(np.int64) for at in places]
    contents = content_hashes(
        start, item, name_hashes([*lines.items.names, ""]), *amounts, np.ones(len(item), np.int64)
    )
    repeats, earlier, heads = 0, list[int](), start.tolist()
    for part in np.flatnonzero(~is_first[start[:-1]]).tolist():
        earlier = [*earlier, part - 1] if not is_first[heads[part - 1]] else [part - 1]
        own, above = slice(heads[part], heads[part + 1]), slice(heads[earlier[0]], heads[part])
        if is_one_table and seen[own.start] == seen[own.start - 1] + 1:
            continue  # a writer of Parquet went on in its next file
        if twins := [at for at in earlier if contents[at] == contents[part]]:
            twin = slice(heads[twins[-1]], heads[twins[-1] + 1])  # the later one may know of a return
            lines.checks.good[own] &= lines.checks.good[twin].any()
            lines.checks.good[twin], lines.void[twin], repeats = False, True, repeats + 1
        elif not is_one_table and _clash(lines, own, above, is_named):
            raise unclear(
                f"{lines.checks.place(own.start)}: the order {shown(lines.id_of(own.start))} is also at "
                f"{lines.checks.place(above.start)}, with other lines. If it was edited between the exports, "
                "take it out of the older",
                *_without_copy(lines, own, above),
                (_id_of_columns(lines.plan, FILE), "if these are two orders"),
            )
    return repeats


def check_names(lines: OrderLines, settings: ReadSettings) -> None:
    """Each line needs its order and its item. Rows that earn nothing, as in stocktaking, are safe to skip."""
    checks, amounts = lines.checks, [lines.numbers[at] for at in lines.plan.all("price", "profit", "total")]
    for names in filter(None, [lines.ids, lines.streams, lines.line_ids, lines.items]):
        if names.faults:
            are_free = any(not amount.of_rows(names.codes < 0).floats.any() for amount in amounts)
            names.check(checks, sales=not are_free)
    # A placeholder for an id gathers unrelated lines, and so is likely to make the longest order.
    longest = lines.start[lines.sizes.argmax()]
    if (name := lines.id_of(longest)) in PLACEHOLDERS:
        cause = f"{lines.plan.name('order')} is {shown(name)}, which stands for no id"
        checks.reject(lines.ids.codes == lines.ids.codes[longest], lambda _: cause, sales=True)
    if not settings.layout.literal_items:
        _check_placeholders(lines, settings)
    if lines.sizes.max() > MAX_ITEMS:
        limit = f"has more lines than the limit of {MAX_ITEMS:,}"
        too_long = lines.of_orders(lines.sizes > MAX_ITEMS)
        checks.reject(too_long, lambda row: f"the order {shown(lines.id_of(row))} {limit}", sales=True)


def _check_placeholders(lines: OrderLines, settings: ReadSettings) -> None:
    (names, item, _), checks, column = lines.items, lines.checks, lines.plan.name("item")
    found = list(map(names.index, sorted(PLACEHOLDERS.intersection(names))))
    if not found or not (rows := np.isin(item, found) & checks.good).any():
        return
    row = checks.first(rows)
    seen = f"{column} is {shown(names[item[row]])}, which stands for no item"
    checks.reject(rows, lambda _: seen)
    if not settings.columns.skip_bad_rows:
        skips = [*settings.layout.skip_line_when, *(f"{column}={names[code]}" for code in found)]
        raise unclear(
            f"{checks.place(row)}: {seen}",
            ({"skip_line_when": skips}, "to leave such lines out"),
            ({"literal_items": True}, "if that is an item's name"),
        )
