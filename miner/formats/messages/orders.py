"""Reads what a transaction says besides its lines: ids, op, time, version, stream, customer and currency."""

from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

import numpy as np

from miner.batch import ADD, ANY_STREAM, CANCEL, INSERT, NO_TIME, NO_VERSION, REPLACE, TRUNCATE
from miner.common.times import parse_zone
from miner.errors import Reason, option, typed
from miner.formats.layout import Layout, is_given
from miner.formats.messages import changes
from miner.formats.messages.changes import IGNORED, UNKNOWN, UNMARKED
from miner.formats.messages.ids import IdReader, Ids, are_absent
from miner.formats.messages.keys import Keys, RecordKeys
from miner.formats.messages.plan import spellings
from miner.formats.messages.records import Records
from miner.formats.messages.state import return_id
from miner.formats.rejection import Rejection, Rejections, positions, rejecting, shown
from miner.formats.rules import voids
from miner.formats.rules.conditions import Conditions, is_true, judged
from miner.formats.rules.currencies import is_other
from miner.formats.rules.plan import Plan
from miner.formats.values.customers import HASH_FIELD, customer_hashes, sent_hashes
from miner.formats.values.item_text import NameTable
from miner.formats.values.times import DAY_NUMBER, from_wall_clock, read_times, read_versions
from miner.native.arrays import BoolArray, Float64Array, Int64Array, UInt8Array

NO_ORDER = Rejection(Reason.BAD_ID, "the line does not name its order")

_OPS = {"": ADD, "add": ADD, "replace": REPLACE, "cancel": CANCEL}
_DAYS = 10**8  # a count of days that is read as seconds gives fewer milliseconds than this


@dataclass
class OrderFields:
    """Some transactions while they are read. Their lines may take them back, or get them rejected."""

    records: Records
    keys: RecordKeys
    ids: Ids
    ops: UInt8Array
    changes: UInt8Array  # the op that Debezium has given it, or `UNMARKED`
    skipped: BoolArray
    voided: BoolArray  # by its own word
    marks: UInt8Array  # `REFUNDED` leaves it to its lines whether it is void or pays money back
    refunds: Float64Array | None  # those with no total beside them, which only its lines can be compared with
    returns: BoolArray  # its lines come off
    rejections: Rejections
    bad_lines: dict[int, int] = field(default_factory=dict)  # where a rejection is for one line
    currencies: list[str | None] | None = None

    @property
    def lineless(self) -> BoolArray:
        """The transactions whose lines do not matter."""
        return np.asarray(self.skipped | (self.ops == CANCEL) | (self.ops == TRUNCATE))

    @property
    def is_change(self) -> BoolArray:
        return np.asarray(self.changes != UNMARKED)

    @property
    def deletes(self) -> list[int]:
        return positions((self.changes == CANCEL) | (self.changes == TRUNCATE))

    def take_back(self, chosen: BoolArray) -> None:
        """These earn nothing, and may have been counted before: cancel each that has an id."""
        for row in positions(chosen & ~self.lineless) if np.count_nonzero(chosen) else ():
            self.ops[row], self.skipped[row] = CANCEL, self.ids.own[row] is None

    def leave_out(self, unwanted: BoolArray) -> None:
        """A table's row may have counted before it changed."""
        self.skipped |= unwanted & ~self.is_change
        self.take_back(unwanted)

    def set_currencies(self, currencies: list[str | None], wanted: str | None) -> None:
        self.currencies = currencies
        if wanted:
            self.leave_out(judged(currencies, lambda code: is_other(code, wanted)))

    def reject(self, rejections: Rejections) -> None:
        """Those that have no rejection yet."""
        self.rejections = rejections | self.rejections


class VoidFields:
    """The fields by which an order or a line says that it is void."""

    def __init__(self, layout: Layout, plan: Plan) -> None:
        self._statuses = {plan.names[place] for place in plan.all("status")}
        is_plain = not (layout.layout or plan.pricing.gross)
        self._signs = self._statuses.union(spellings(voids.REFUND_FIELDS, layout) * is_plain)
        self._totals = spellings(voids.PAID_FIELDS, layout) * is_plain
        self.paths = [*sorted(self._signs), *self._totals]

    def read(self, records: Records) -> tuple[UInt8Array, Float64Array | None]:
        """Each record's mark and, if any has one, the amount that it refunds with no total beside it."""
        marks, bare = np.zeros(records.count, np.uint8), None
        for path in records.among(self._signs):
            if path in self._statuses:
                np.maximum(marks, voids.marks_of(path, records.values(path)), out=marks)
            elif refunded := records.numbers(path)[0]:
                totals = [found.floats for total in self._totals if (found := records.numbers(total)[0])]
                paid = np.fmax.reduce([np.full(records.count, np.nan), *totals])
                marks[voids.paid_back(refunded.floats, [paid]) & (marks == voids.SOLD)] = voids.REFUNDED
                bare = np.fmax(
                    np.where(np.isnan(paid), np.abs(refunded.floats), 0), 0 if bare is None else bare
                )
        return marks, bare


class OrderReader:
    """With `timed`, a window of time needs the orders' times."""

    def __init__(self, layout: Layout, plan: Plan, keys: Keys, timed: bool) -> None:
        self._needs_times = timed and bool(layout.time_field)
        self._layout, self._plan, self.ids, preset = layout, plan, IdReader(layout, keys), layout.preset
        is_preset_time = not is_given(layout.time_field)
        self._zone = parse_zone(preset.zone if preset.zone and is_preset_time else layout.timezone)
        self.skips = Conditions(layout.skip_when, "skip_when")
        self.cancels = Conditions(layout.cancel_when, "cancel_when")
        self._only, self._tests = Conditions(preset.only_when), Conditions(preset.skip_when)
        self._voids = Conditions(() if plan.pricing.gross else preset.cancel_when)
        self._returns = Conditions(() if plan.pricing.gross else preset.return_when)
        self._replaces = Conditions(preset.replace_when)
        self._streams = NameTable(layout.stream_field or "", Reason.BAD_STREAM)
        self._void_fields = VoidFields(layout, plan)
        groups = self.skips, self.cancels, self._only, self._tests, self._voids, self._returns, self._replaces
        self.paths = [
            *map(plan.name, ("order", "time", "stream", "currency", "customer")),
            *(layout.op_field, layout.version_field, preset.labels, preset.event_id, HASH_FIELD),
            *(path for group in (self.ids, *groups) for path in group.paths),
            *(changes.OP, changes.DELETED, changes.TYPED, *self._void_fields.paths),
        ]

    def read(self, records: Records, keys: RecordKeys) -> OrderFields:
        """What must be known of each transaction before its lines are read."""

        def met(conditions: Conditions) -> BoolArray:
            return conditions.met(records.count, records.values)

        changed = self._changes(records)
        rows, unclear = self.ids.unmarked_rows(keys, changed == UNMARKED)
        changed[rows] = INSERT
        ids = self.ids.read(records, keys, changed != UNMARKED, changed == CANCEL)
        ops = np.where(changed < UNMARKED, changed, ADD).astype(np.uint8)
        if self._replaces.paths:
            ops[met(self._replaces) & (ops == ADD) & ~are_absent(ids.own)] = INSERT
        if self.cancels.paths:
            ops[met(self.cancels) & (ops != TRUNCATE)] = CANCEL
        bad = self._read_ops(records, changed, ops) | unclear | ids.rejections

        marks, refunds = self._void_fields.read(records)
        voided, returns = met(self._voids), met(self._returns)
        orders = OrderFields(
            records, keys, ids, ops, changed, changed == IGNORED, voided, marks, refunds, returns, bad
        )
        if self.skips.paths or self._tests.paths:
            orders.leave_out(met(self.skips) | met(self._tests))
        if self._only.paths:
            orders.leave_out(~(met(self._only) | voided | returns))
        if records.has_any(path := self._plan.name("currency")):
            codes = _currencies(records.values(path))
            orders.set_currencies(codes, self._plan.pricing.currency)
        orders.voided = (voided | (marks == voids.CANCELLED)) & ~orders.lineless
        orders.take_back(orders.voided)
        return orders

    def columns(self, orders: OrderFields, contents: Int64Array) -> dict[str, Any]:
        """Those of a `Batch`, once it is known which transactions are taken back, since those need less."""
        self._require_ids(orders)
        streams, versions, times = self._read_streams(orders), self._versions(orders), self._times(orders)
        orders.rejections = {row: why for row, why in orders.rejections.items() if not orders.skipped[row]}
        ids = orders.ids.orders
        if orders.returns.any():
            ids, events = ids.copy(), orders.records.values(self._layout.preset.event_id)
            for row in positions(orders.returns & ~orders.lineless & ~are_absent(ids)):
                ids[row] = return_id(str(ids[row]), events[row] or f"{times[row]} {contents[row]}")
        return {
            "ids": ids,
            "line_ids": orders.ids.lines,
            "ids_are_keys": orders.ids.are_keys,
            "ops": orders.ops,
            "times": times,
            "versions": versions,
            "streams": streams,
            "customers": self._customers(orders.records),
            "currencies": None if self._plan.pricing.count else orders.currencies,
        }

    def _changes(self, records: Records) -> UInt8Array:
        changed = np.full(records.count, UNMARKED, np.uint8)
        if records.has(changes.OP):
            changed = changes.read_ops(records.leaf(changes.OP))
        if records.has(changes.DELETED):
            flags = records.leaf(changes.DELETED)
            changed[(changed == UNMARKED) & judged(flags, lambda flag: flag is not None)] = INSERT
            changed[judged(flags, is_true)] = CANCEL
        return changed

    def _read_ops(self, records: Records, changed: UInt8Array, ops: UInt8Array) -> Rejections:
        """Fill in the ops that the transactions state themselves."""
        path = self._layout.op_field
        unknown = Rejection(
            Reason.BAD_OP, f"{changes.OP} is not r, c, u, d or t, which are Debezium's operations"
        )
        bad = rejecting(changed == UNKNOWN, unknown)
        for row, word in enumerate(records.values(path) if records.has_any(path) else ()):
            if word is None or ops[row] in (CANCEL, TRUNCATE):
                continue
            if isinstance(word, str) and (op := _OPS.get(word.strip().lower())) is not None:
                ops[row] = op if op == CANCEL or ops[row] == ADD else ops[row]
            else:
                detail = f"{path} is {shown(word)}, but must be add, replace or cancel"
                advice = f"if it means something else, give {typed({'op_field': ''})}"
                bad[row] = Rejection(Reason.BAD_OP, f"{detail}; {advice}")
        return bad

    def _require_ids(self, orders: OrderFields) -> None:
        layout, ids, ops = self._layout, orders.ids, orders.ops
        needs_id = ((ops != ADD) | bool(layout.line_id_field)) & (ops != TRUNCATE)
        nameless = needs_id & are_absent(ids.own) if needs_id.any() else needs_id
        if ids.lines is None:
            detail = (
                f"a cancel, replace or change needs {layout.id_field or 'an id'}; see {option('id_field')}"
            )
        else:
            orders.reject(rejecting((orderless := are_absent(ids.orders)) & ~orders.lineless, NO_ORDER))
            if nameless.any():  # a cancel that names an order and no item is for all of that order
                itemless = judged(orders.records.values(layout.item_field), lambda item: item is None)
                nameless &= ~((ops == CANCEL) & itemless & ~orderless)
            detail = (
                f"the line needs {layout.line_id_field or 'an id of its own'}; see {option('line_id_field')}"
            )
        orders.reject(rejecting(nameless, Rejection(Reason.BAD_ID, detail)))

    def _times(self, orders: OrderFields) -> Int64Array:
        path, records, is_change = self._layout.time_field, orders.records, orders.is_change
        moments, lineless = records.values(path), orders.lineless
        for row in positions(lineless):
            moments[row] = None  # a cancel has the time of its order
        times, bad = read_times(moments, path, self._zone)
        early = (times != NO_TIME) & (np.abs(times) < _DAYS)
        for row in positions(early):
            if DAY_NUMBER.fullmatch(str(moments[row]).strip()):  # from 1900 in a spreadsheet, else from 1970
                bad[row] = _count_of_days(path, moments[row], "the time as ISO 8601")
        if not changes.is_of_event(path) and (early.any() or (self._zone is not UTC and is_change.any())):
            # Without a schema, a row's dates and timestamps are bare numbers, and neither has a zone.
            pairs = zip(moments, records.values(changes.TYPED), strict=True)
            bare = np.array([type(moment) is int and not is_typed for moment, is_typed in pairs])
            for row in positions(early & bare & (is_change | orders.keys.where(bool))):
                bad[row] = _count_of_days(path, moments[row], "the schema with each message")
            times = np.where(bare & is_change, from_wall_clock(times, self._zone), times)
        orders.reject(bad)
        if self._needs_times and (timeless := (times == NO_TIME) & is_change & ~lineless).any():
            is_snapshot = judged(records.values(changes.OP), lambda op: op == "r")
            seen = "a row of a snapshot has no time, and would count as sold today"
            detail = f"{seen}; give {option('time_field')}, or {_no_time()}"
            orders.reject(rejecting(timeless & is_snapshot, Rejection(Reason.MISSING_TIME, detail)))
        return times

    def _versions(self, orders: OrderFields) -> Int64Array | None:
        if not (path := self._layout.version_field):
            return None
        values, is_of_event = orders.records.values(path), changes.is_of_event(path)
        for row in () if is_of_event else orders.deletes:
            values[row] = None  # a delete has the version of the row before it, or a zero
        versions, bad = read_versions(values, path, self._zone)
        missing = (versions == NO_VERSION) & ~orders.lineless & ~are_absent(orders.ids.own) & is_given(path)
        if is_of_event and missing.any():  # an incremental snapshot has no place in the database's log
            missing &= judged(orders.records.values(changes.OP), lambda op: op != "r")
        orders.reject(rejecting(missing, Rejection(Reason.BAD_VERSION, f"{path} is missing")) | bad)
        return versions

    def _read_streams(self, orders: OrderFields) -> list[str] | None:
        """A cancel that does not name its stream is for whichever stream has its id."""
        if not (path := self._layout.stream_field):
            return None
        self._streams.trim()
        values, lineless = orders.records.values(path), orders.lineless
        for row in orders.deletes:
            values[row] = self.ids.stream_of_delete(orders.keys, row, values[row])
        codes, bad = self._streams.read(values)
        orders.reject(
            {row: why for row, why in bad.items() if not (lineless[row] and values[row] in (None, ""))}
        )
        return [self._streams.names[code] if code >= 0 else ANY_STREAM for code in codes.tolist()]

    def _customers(self, records: Records) -> Int64Array | None:
        sent = sent_hashes(records.leaf(HASH_FIELD)) if records.has(HASH_FIELD) else None
        if not records.has_any(path := self._plan.name("customer")):
            return sent
        hashes = customer_hashes(records.values(path, zero_is_blank=True))
        return hashes if sent is None else np.where(sent, sent, hashes)


def _currencies(values: list[Any]) -> list[str | None]:
    texts = [value if type(value) is str else "" for value in values]
    codes = {text: text.strip()[:20].upper() or None for text in set(texts)}
    return list(map(codes.__getitem__, texts))


def _count_of_days(path: str, moment: object, to_send: str) -> Rejection:
    seen = f"{path} is {moment}, which may be a count of days"
    return Rejection(Reason.BAD_TIME, f"{seen}; send {to_send}, or give {_no_time()}")


def _no_time() -> str:
    return f"{typed({'time_field': ''})} to use Kafka's timestamp"
