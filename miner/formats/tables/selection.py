"""Decides which lines of a table count, and stops where they contradict the reading."""

import logging
import re
from collections.abc import Iterator, MutableMapping, Sequence

import numpy as np

from miner.batch import NO_TIME
from miner.common.hashes import content_hashes, name_hashes
from miner.errors import BadInput, Choice, Keywords, advice, typed, unclear
from miner.formats.layout import condition, parse_condition
from miner.formats.limits import MAX_ITEMS
from miner.formats.rejection import positions, shown
from miner.formats.roles import OF_LINE, OF_ORDER, fits, key, says
from miner.formats.rules import currencies, voids
from miner.formats.rules.conditions import Conditions
from miner.formats.rules.earnings import Sales, emptied, voided
from miner.formats.rules.kinds import FEW, is_known, is_return, is_sale, sales_among, says_kind
from miner.formats.rules.plan import DAY, NO_GOODS, OF_LINES, OF_ORDERS, VOID, Plan, ReadReport
from miner.formats.rules.voids import CANCELLED, REFUNDED
from miner.formats.settings import ReadSettings
from miner.formats.tables.lines import NUMBER_ROLES, OrderLines
from miner.formats.tables.rows import read_text
from miner.formats.tables.table import FILE, CodedColumn, encode
from miner.formats.values.dictionary import DistinctTexts, pair_codes
from miner.formats.values.item_text import PLACEHOLDERS, is_blank, missing_ids
from miner.native.arrays import BoolArray, UInt8Array

log = logging.getLogger("miner")

_LONGEST_ORDER_MS = 43_200_000
_RARE = 0.02  # of orders: so few may have had a line added on a later day

_NO_DIGIT = re.compile(r"\n[^0-9\n]++\n")
_NO_GOODS = re.compile(r"Tip|Gift Card(?: - .*)?")  # as Shopify's export names them


def _is_of_events(lines: OrderLines, column: CodedColumn) -> bool:
    """In any language, a log of events has kinds that follow neither from the order nor from the item."""
    if not fits(column.name, "kind") or (lines.items.codes < 0).any():
        return False
    of_items = np.zeros(len(lines.items.names), np.int32)
    of_items[lines.items.codes] = column.codes
    of_orders = lines.of_orders(column.codes[lines.start[:-1]])
    return bool((of_items[lines.items.codes] != column.codes).any() and (of_orders != column.codes).any())


def _sold_kinds(lines: OrderLines, column: CodedColumn, is_named: bool) -> list[object] | None:
    """The values that are sales, or None if the column does not say what kind of row each is."""
    if len(column.values) > FEW and not (fits(column.name, "kind") and any(map(is_sale, column.values))):
        return None
    words = [value for value in column.values if not is_blank(value)]
    if not (is_named or says_kind(column.name, words) or _is_of_events(lines, column)):
        return None
    return sales_among(column.name, words)


def _check_kinds(lines: OrderLines, column: CodedColumn, sold: list[object]) -> None:
    """A return that pays money back is in its place among sales."""
    values, good, settings = column.values, lines.checks.good & ~lines.returns, lines.settings
    rows = np.bincount(column.codes[good], minlength=len(values))
    others = [code for code in positions(rows > 0) if not (is_blank(values[code]) or values[code] in sold)]
    if not others:
        return
    money = np.bincount(column.codes[good], lines.rough_amounts()[good], len(values))
    others = [code for code in others if not (is_return(values[code]) and money[code] <= 0)]
    kept = [code for code in positions(rows > 0) if code not in others]
    if not others or (not kept and len(others) < sum(not is_blank(value) for value in values)):
        return

    def naming(codes: list[int], negated: bool = False) -> list[str]:
        return [condition(column.name, values[code], negated) for code in codes]

    choices: list[Choice] = []
    returns = [code for code in others if is_return(values[code])]
    if returns and kept:
        options = {"return_when": [*settings.columns.return_when, *naming(returns)]}
        if rest := naming([code for code in others if code not in returns]):
            options["skip_line_when"] = [*settings.layout.skip_line_when, *rest]
        choices.append((options, "to count the returns against the sales"))
    unknown = [code for code in others if not is_known(values[code])]
    if sales := kept or sorted(unknown, key=rows.__getitem__)[:1]:  # of all that people do, they buy least
        is_one = len(sales) == 1 and not is_blank(values[sales[0]]) and not lines.returns.any()
        skips = [*settings.layout.skip_line_when, *(naming(sales, True) if is_one else naming(others))]
        choices.append(({"skip_line_when": skips}, "to count only the sales"))
    listed = "".join(
        f"\n  {shown(values[code])}: {rows[code]:,} row{'s' * int(rows[code] > 1)}, worth {money[code]:,.2f}"
        for code in np.argsort(-rows, kind="stable")[: min(np.count_nonzero(rows), FEW)].tolist()
    )
    raise unclear(
        f"In {lines.cells.origins[0].name}, {shown(column.name)} says what kind of row each is:{listed}\n"
        "They do not all seem to be sales",
        *choices,
        ({"kind_column": ""}, "to count every row"),
    )


def _id_of_columns(plan: Plan, *more: str) -> Keywords:
    names = ["day" if place == DAY else plan.names[place] for place in plan.all("order")]
    return {"order_column": [" ".join(name.split()) for name in (*names, *more)]}


def _reuses(lines: OrderLines) -> Iterator[tuple[str, CodedColumn, BoolArray]]:
    """Each column that might belong in the id, by its name in an option, and the orders that it divides."""
    if times := lines.times:  # a return may come days after its sale
        first, last = lines.spans(times.column.codes, times.values, lines.checks.good & ~lines.pay_back)
        column = lines.columns("time")[0]
        is_timed = any(":" in str(column.cell(row)) for row in range(min(len(lines), 100)))
        yield "day" if is_timed else column.name, times.column, last - first > _LONGEST_ORDER_MS
    for outlet in lines.columns("outlet"):
        if len(outlet.values) > 1:
            folded = [value.casefold() if isinstance(value, str) else value for value in outlet.values]
            names = read_text(encode(outlet.name, folded))
            codes = np.where(names.codes < 0, NO_TIME, names.codes.astype(np.int64))
            yield outlet.name, outlet, np.not_equal(*lines.spans(outlet.codes, codes))


def _check_ids(lines: OrderLines, is_named: bool) -> str:
    """A till may start its receipt numbers again each day, and each outlet has its own. Gives a warning."""
    has_id, times = lines.ids.codes[lines.start[:-1]] >= 0, lines.times
    found = [(name, column, ids) for name, column, apart in _reuses(lines) if (ids := apart & has_id).any()]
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
        f"{affected.sum():,} of {len(affected):,} order ids differ in this way"
    )
    several = _id_of_columns(lines.plan, *(name for name, _, _ in found)), "if they stand for several orders"
    if is_named or (affected.sum() <= _RARE * (lines.sizes > 1).sum() and lines.were_together):
        return f"{seen}, and each counts as one order. {advice(several)}"
    raise unclear(seen, several, (_id_of_columns(lines.plan), "if each is one order"))


def _currencies(lines: OrderLines, plan: Plan) -> Iterator[tuple[CodedColumn, list[str]]]:
    """Each column that shows currencies, and that of each of its values."""
    if column := lines.column("currency"):
        yield column, ["" if is_blank(value) else str(value).strip() for value in column.values]
    for amount in map(lines.numbers.__getitem__, plan.all(*OF_LINES, *OF_ORDERS)):
        if amount.currencies:
            yield amount.column, list(amount.currencies)


def _in_other_currencies(lines: OrderLines, wanted: str) -> BoolArray:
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
            choices: list[Choice] = [({"currency": earlier}, ""), ({"currency": code}, "to count only one")]
            if column is lines.column("currency") and not streams:
                choices.append(({"stream_column": column.name}, "for a result in each currency"))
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


def _without_copy(lines: OrderLines, *parts: slice) -> Iterator[Choice]:
    """The choice to leave out a sheet that only repeats lines of the others, as a filtered copy does."""
    sheets = [origin.sheet for origin in lines.cells.origins]
    if all(sheets):
        files = lines.cells.files(slice(None))
        copy = min((files[part.start] for part in parts), key=lambda file: (files == file).sum())
        rows = np.column_stack([lines.ids.codes, lines.items.codes, lines.rough_amounts()])
        own, rest = (set(map(tuple, rows[side].tolist())) for side in (files == copy, files != copy))
        if own <= rest and (others := [name for name in dict.fromkeys(sheets) if name != sheets[copy]]):
            yield {"sheet": others}, f"if {shown(sheets[copy])} is a filtered copy"


def _leave_out_repeats(lines: OrderLines, is_one_table: bool, is_named: bool) -> int:
    """An order that two exports both hold counts once. One whose lines are divided among files is joined."""
    if len(lines.cells.origins) < 2:
        return 0
    is_first = np.zeros(len(lines), np.bool_)
    is_first[lines.start[:-1]] = True
    changes_file = np.diff(lines.cells.files(slice(None)), prepend=0) != 0
    start = np.flatnonzero(np.append(is_first | changes_file, True))  # of each order's part in each file
    if len(start) == len(lines.start):
        return 0
    item, seen = np.maximum(lines.items.codes, 0), lines.cells.numbers
    roles = [role for role in NUMBER_ROLES if role not in ("refunded", "returned", "kept")]
    amounts = [np.nan_to_num(amount.floats()).view(np.int64) for amount in lines.amounts(*roles)]
    names = name_hashes([*lines.items.names, ""])
    contents = content_hashes(start, item, names, *amounts, np.ones(len(item), np.int64))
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
                "take it out of the older file",
                *_without_copy(lines, own, above),
                (_id_of_columns(lines.plan, FILE), "if these are two orders"),
            )
    return repeats


def _all_have_digits(names: Sequence[str]) -> bool:
    """No placeholder has one. It is False where that cannot be told without a look at each name."""
    return isinstance(names, DistinctTexts) and not _NO_DIGIT.search(names.text)


def _check_names(lines: OrderLines) -> None:
    """Each line needs its order and its item. Rows that earn nothing, as in stocktaking, are safe to skip."""
    checks, amounts = lines.checks, lines.amounts("price", "profit", "total")
    for names in filter(None, [lines.ids, lines.streams, lines.line_ids, lines.items]):
        if names.faults:
            are_free = any(not amount.floats(names.codes < 0).any() for amount in amounts)
            names.check(checks, sales=not are_free)
    if not lines.settings.layout.literal_items:
        for role, ids in ("order", lines.ids), ("line_id", lines.line_ids):
            if ids and not _all_have_digits(ids.names):
                checks.reject_values(ids.codes, missing_ids(ids.names, lines.plan.name(role)), sales=True)
        _check_placeholders(lines)
    if lines.sizes.max() > MAX_ITEMS:
        limit = f"has more lines than the limit of {MAX_ITEMS:,}"
        too_long = lines.of_orders(lines.sizes > MAX_ITEMS)
        checks.reject(too_long, lambda row: f"the order {shown(lines.id_of(row))} {limit}", sales=True)


def _check_placeholders(lines: OrderLines) -> None:
    (names, item, _), checks, settings = lines.items, lines.checks, lines.settings
    found = list(map(names.index, sorted(PLACEHOLDERS.intersection(names))))
    if not found or not (rows := np.isin(item, found) & checks.good).any():
        return
    row, column = checks.first(rows), lines.plan.name("item")
    seen = f"{column} is {shown(names[item[row]])}, which stands for no item"
    checks.reject(rows, lambda _: seen)
    if not settings.columns.skip_bad_rows:
        skips = [*settings.layout.skip_line_when, *(condition(column, names[code]) for code in found)]
        raise unclear(
            f"{checks.place(row)}: {seen}",
            ({"skip_line_when": skips}, "to leave such lines out"),
            ({"literal_items": True}, "if that is an item's name"),
        )


def _may_be_of_orders(column: CodedColumn) -> bool:
    """A column that only ever marks what is void marks single lines, unless its name or a date says more."""
    if says(column.name, OF_LINE):
        return False
    marks = voids.marks_of(column.name, list(column.values)).tolist()
    has_others = any(not (mark or is_blank(value)) for mark, value in zip(marks, column.values, strict=True))
    is_dated = any(map(voids.is_date, column.values)) and not says(column.name, "void|delete")
    return has_others or is_dated or says(column.name, OF_ORDER)


def _by_status(lines: OrderLines, column: CodedColumn, may_be_of_orders: bool) -> UInt8Array | None:
    """A status that an order states on only one of its lines is for them all, unless it is a line's own."""
    marks = voids.marks_of(column.name, list(column.values))
    if not marks.any():
        return None
    marks, stated = marks[column.codes], ~column.blanks()
    if stated.all() or not may_be_of_orders:
        return marks
    of_orders = np.maximum.reduceat(marks, lines.start[:-1]) * (lines.count(stated) == 1)
    return np.asarray(np.maximum(marks, lines.of_orders(of_orders)))


def _paid_back(lines: OrderLines, refunded: int) -> BoolArray:
    """The lines of which as much was paid back as their greatest total, which may be their order's."""
    back = lines.numbers[refunded].floats()
    if "paid" not in lines.plan:
        own = np.maximum(lines.rough_amounts(), 0)
        return voids.paid_back_lines(back, own, lines.start)
    totals = [amount.floats() for amount in lines.amounts("paid")]
    full = voids.paid_back(back, totals)
    is_of_order = lines.of_orders(lines.count(~np.isnan(np.fmax.reduce(totals))) == 1)
    return np.asarray(full | lines.whole_orders(full & is_of_order))


def _void_marks(lines: OrderLines, of_orders: dict[int, bool]) -> UInt8Array:
    plan, marks = lines.plan, np.zeros(len(lines), np.uint8)
    for place in plan.all("status"):
        column = lines.cells.columns[place]
        if place not in of_orders:
            of_orders[place] = _may_be_of_orders(column)
        if (found := _by_status(lines, column, of_orders[place])) is not None:
            np.maximum(marks, found, out=marks)
    # A net amount or quantity has lost its refunds already.
    is_gross = plan.all("price", "total") and not any(
        fits(name, "net") or says(name, "^net(quantity|qty)") for name in plan.names
    )
    for place in plan.all("refunded") if "paid" in plan or is_gross else ():
        if np.nan_to_num(lines.numbers[place].numbers.floats).any():
            np.maximum(marks, _paid_back(lines, place) * np.uint8(REFUNDED), out=marks)
    for column in lines.columns("item", "label"):
        if voids.VOID_NAME.search(column.joined() or "\n".join(map(str, column.values))):
            marks[column.where(lambda name: voids.VOID_NAME.search(str(name)))] = CANCELLED
    return marks


def _no_goods(lines: OrderLines) -> BoolArray:
    """Tips and gift cards."""
    found = np.zeros(len(lines), np.bool_)
    for column in lines.columns("item", "label"):
        if key(column.name) == "linename":
            found |= column.where(lambda name: _NO_GOODS.fullmatch(str(name)))
    return found


def _unknown_statuses(lines: OrderLines) -> str:
    """A note on the lines that count although their status is not known to be that of a sale."""
    for column in lines.columns("status"):
        if len(column.values) > FEW or not says(column.name, "status|statut|estado|статус"):
            continue
        texts = {code: text for code, text in enumerate(column.values) if type(text) is str and text.strip()}
        odd = [code for code, text in texts.items() if not (voids.stands(text) or voids.by_status(text))]
        if odd and not says(column.name, "return|refund"):
            rows = np.bincount(column.codes[lines.checks.good & ~lines.returns], minlength=len(column.values))
            found = sorted(filter(rows.__getitem__, odd), key=rows.__getitem__)
            if found and np.count_nonzero(rows[list(texts)]) > 1:
                listed = ", ".join(f"{shown(texts[code])} ({rows[code]:,})" for code in found)
                remedy = typed({"skip_when": condition(column.name, texts[found[0]])})
                return (
                    f"Rows count as sales where {shown(column.name)} is {listed}. "
                    f"If one of these is no sale, leave it out as with `{remedy}`"
                )
    return ""


def _partial_refund(lines: OrderLines) -> str:
    """A note on the first line that counts although money was paid back."""
    for refunds in lines.amounts("refunded"):
        if (rows := refunds.column.of_rows(np.abs(refunds.numbers.floats) > 0) & lines.checks.good).any():
            place, name = lines.checks.place(lines.checks.first(rows)), shown(refunds.column.name)
            return f"{place}: {name} refunds part of an order. That is not taken off, as it names no item"
    return ""


class LineSelector:
    """Serves all the pieces of one table."""

    def __init__(self, plan: Plan, settings: ReadSettings, report: ReadReport, is_one_table: bool) -> None:
        self._settings, self._report, self._is_one_table = settings, report, is_one_table
        self._named = settings.named_columns()
        self._of_orders: dict[int, bool] = {}  # for each status, settled by the whole table or its sample
        self._conditions: dict[str, Conditions] = {}
        for setting, texts in settings.conditions().items():
            usable = [text for text in texts if f"if {parse_condition(text, setting).field}" in plan]
            self._conditions |= {setting: Conditions(usable, setting)} if usable else {}

    def select(self, lines: OrderLines) -> None:
        if not len(lines):
            return
        settings, has_named_id = self._settings, "order" in self._named
        for setting, conditions in self._conditions.items():
            met = _meeting(lines, conditions, whole_orders=setting in ("skip_when", "cancel_when"))
            if setting == "return_when":
                lines.returns = met
                continue
            if setting == "cancel_when":
                lines.taken_back |= met & lines.checks.good
            self._leave_out(lines, met, f"matching {conditions.option}")
        if wanted := settings.pricing.currency:
            self._leave_out(lines, _in_other_currencies(lines, wanted), f"not in {wanted}")
        self._read_times(lines)
        self._report.warn("ids", _check_ids(lines, has_named_id))
        if not settings.pricing.gross:
            self._leave_out_voids(lines)
        repeats = _leave_out_repeats(lines, self._is_one_table, has_named_id)
        self._report.left_out["held by two files", "order"] += repeats
        for column in lines.columns("kind"):
            if (sold := _sold_kinds(lines, column, "kind" in self._named)) is not None:
                _check_kinds(lines, column, sold)
        _check_names(lines)

    def notes(self) -> Iterator[str]:
        """On each condition that has applied to nothing so far."""
        for conditions in self._conditions.values():
            yield from conditions.notes()

    def _leave_out(self, lines: OrderLines, chosen: BoolArray, reason: str) -> None:
        if (chosen := chosen & lines.checks.good).any():
            lines.checks.leave_out(chosen)
            lost, has_rest = lines.count(chosen), lines.count(lines.checks.good) > 0
            self._report.left_out[reason, "order"] += int(np.count_nonzero(lost[~has_rest]))
            self._report.left_out[reason, "line"] += int(lost[has_rest].sum())

    def _read_times(self, lines: OrderLines) -> None:
        """A column that nobody asked for never stops the reading."""
        is_asked = self._settings.timed or "time" in self._named
        try:
            lines.times = times = lines.read_times(lines.plan.date_order)
        except BadInput as error:
            if is_asked:
                raise
            self._report.warn("times", f"The orders are read without times. {error}")
            lines.times = lines.read_times("dmy")  # either order shows whether two days differ
            return
        if times and is_asked:
            lines.checks.reject_values(times.column.codes, times.rejections, sales=True)
        elif times and times.rejections:
            first = min(times.rejections)
            place, cause = lines.checks.place_of(times.column, first), times.rejections[first].detail
            self._report.warn("times", f"{place}: {cause}. Such orders are read without a time")
        lines.has_times = bool(times and (is_asked or (times.values != NO_TIME).any()))

    def _leave_out_voids(self, lines: OrderLines) -> None:
        found = _void_marks(lines, self._of_orders)

        def are_void(sales: Sales, lot: slice) -> BoolArray:
            return voided(sales, found[lot], lines.items.codes[lot])

        lines.void = gone = found > 0
        if gone.any() and (lines.pay_back.any() or "profit" in lines.plan):
            lines.void = gone = lines.where(are_void, "quantity", "price", "total", "profit")
        if lines.plan.all("kept", "returned"):
            gone = gone | lines.where(lambda sales, _: emptied(sales), "quantity", "kept", "returned")
        lines.taken_back |= gone & lines.checks.good
        self._leave_out(lines, gone, VOID)
        lines.void |= (no_goods := _no_goods(lines))
        self._leave_out(lines, no_goods, NO_GOODS)
        self._report.warn("statuses", _unknown_statuses(lines))
        if note := _partial_refund(lines):
            log.info("%s", note)


def _meeting(lines: OrderLines, conditions: Conditions, whole_orders: bool) -> BoolArray:
    """An order has a value if any of its lines has: some exports state it on the first only."""

    def column(field: str) -> CodedColumn:
        return lines.columns(f"if {field}")[0]

    def of_rows(field: str, equal: BoolArray) -> BoolArray:
        rows = column(field).of_rows(equal)
        return lines.whole_orders(rows) if whole_orders else rows

    return conditions.met(len(lines), lambda field: column(field).values, of_rows)
