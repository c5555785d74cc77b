"""Reads what a transaction says besides its lines: ids, op, time, version, stream, customer and currency."""

from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

import numpy as np

from miner.batch import ADD, ANY_STREAM, CANCEL, INSERT, NO_TIME, NO_VERSION, REPLACE, TRUNCATE
from miner.errors import Reason
from miner.formats.layout import Layout, is_given, parse_zone
from miner.formats.messages import changes
from miner.formats.messages.changes import IGNORED, UNKNOWN, UNMARKED
from miner.formats.messages.ids import IdReader, Ids, KeysOf
from miner.formats.messages.plan import spellings
from miner.formats.messages.records import Records
from miner.formats.rejection import Rejection, Rejections, positions, rejecting, shown
from miner.formats.rules import voids
from miner.formats.rules.conditions import Conditions, is_true, judged
from miner.formats.rules.currencies import is_other
from miner.formats.rules.plan import Plan
from miner.formats.values.customers import HASH_FIELD, customer_hashes, sent_hashes
from miner.formats.values.item_text import NameTable
from miner.formats.values.times import from_wall_clock, read_times, read_versions
from miner.native.arrays import BoolArray, Int64Array, UInt8Array

_OPS = {"": ADD, "add": ADD, "replace": REPLACE, "cancel": CANCEL}
_DAYS = 10**8  # a count of days that is read as seconds gives fewer milliseconds than this

NO_ORDER = Rejection(Reason.BAD_ID, "the line does not name its order")
_TIMELESS_SNAPSHOT = Rejection(
    Reason.MISSING_TIME,
    "a row of a snapshot has no time, and would count as sold today; give --time-field, or "
    "--time-field= to use Kafka's timestamp",
)


@dataclass
class OrderFields:
    """What must be known of each transaction before its lines are read. Reading them may take it back."""

    ids: Ids
    ops: UInt8Array
    changes: UInt8Array  # the op that Debezium has given it, or `UNMARKED`
    skipped: BoolArray
    voided: BoolArray  # by its own word
    marks: UInt8Array  # `REFUNDED` leaves it to its lines whether it is void or pays money back
    returns: BoolArray  # its lines come off
    rejections: Rejections
    currencies: list[str | None] | None = None
    events: list[Any] | None = None  # each message's own id, where a return may be a message

    @property
    def lineless(self) -> BoolArray:
        """The transactions whose lines do not matter."""
        return np.asarray(self.skipped | (self.ops == CANCEL) | (self.ops == TRUNCATE))

    @property
    def is_change(self) -> BoolArray:
        return np.asarray(self.changes != UNMARKED)

    @property
    def is_gone(self) -> BoolArray:
        return np.asarray((self.changes == CANCEL) | (self.changes == TRUNCATE))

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


@dataclass
class Particulars:
    """The rest of a transaction's fields. The values of a skipped or rejected one mean nothing."""

    times: Int64Array
    versions: Int64Array
    streams: list[str] | None
    customers: Int64Array
    rejections: Rejections = field(default_factory=dict)


class VoidFields:
    """The fields by which an order or a line says that it is void."""

    def __init__(self, layout: Layout, plan: Plan) -> None:
        self._statuses = {plan.names[place] for place in plan.all("status")}
        is_plain = not (layout.layout or plan.pricing.gross)
        self._signs = self._statuses.union(spellings(voids.REFUND_FIELDS, layout) * is_plain)
        self._totals = spellings(voids.PAID_FIELDS, layout) * is_plain
        self.paths = [*sorted(self._signs), *self._totals]

    def marks(self, records: Records) -> UInt8Array:
        marks = np.zeros(records.count, np.uint8)
        for path in records.among(self._signs):
            if path in self._statuses:
                np.maximum(marks, voids.marks_of(path, records.values(path)), out=marks)
            elif refunded := records.numbers(path)[0]:
                totals = [found.floats for total in self._totals if (found := records.numbers(total)[0])]
                if totals:
                    marks[voids.paid_back(refunded.floats, totals) & (marks == voids.SOLD)] = voids.REFUNDED
        return marks


def _absent(values: list[Any]) -> BoolArray:
    return np.zeros(len(values), np.bool_) if all(values) else ~np.fromiter(map(bool, values), np.bool_)


class OrderFieldReader:
    def __init__(self, layout: Layout, plan: Plan, ids: IdReader, timed: bool) -> None:
        self._needs_times = timed and bool(layout.time_field)
        self._layout, self._plan, self._ids, preset = layout, plan, ids, layout.preset
        self._zone = parse_zone(
            preset.zone if preset.zone and not is_given(layout.time_field) else layout.timezone
        )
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
            *(layout.op_field, layout.version_field, preset.labels, preset.event_id, HASH_FIELD, *ids.paths),
            *(path for group in groups for path in group.paths),
            *(changes.OP, changes.DELETED, changes.TYPED, *self._void_fields.paths),
        ]

    def read(self, orders: Records, keys_of: KeysOf | None) -> OrderFields:
        def met(conditions: Conditions) -> BoolArray:
            return conditions.met(orders.count, orders.values)

        changed = self._changes(orders)
        rows, unclear = self._ids.unmarked_rows(keys_of, changed != UNMARKED)
        changed[rows] = INSERT
        ids = self._ids.read(orders, keys_of, changed != UNMARKED, changed == CANCEL)
        ops = np.where(changed < UNMARKED, changed, ADD).astype(np.uint8)
        if self._replaces.paths:
            ops[met(self._replaces) & (ops == ADD) & ~_absent(ids.own)] = INSERT
        if self.cancels.paths:
            ops[met(self.cancels) & (ops != TRUNCATE)] = CANCEL
        rejections = self._read_ops(orders, changed, ops) | unclear | ids.rejections

        marks, voided, returns = self._void_fields.marks(orders), met(self._voids), met(self._returns)
        fields = OrderFields(ids, ops, changed, changed == IGNORED, voided, marks, returns, rejections)
        if self._returns.paths:
            fields.events = orders.values(self._layout.preset.event_id)
        if self.skips.paths or self._tests.paths:
            fields.leave_out(met(self.skips) | met(self._tests))
        if self._only.paths:
            fields.leave_out(~(met(self._only) | voided | returns))
        if orders.has_any(path := self._plan.name("currency")):
            codes = [
                code.strip()[:20].upper() or None if type(code) is str else None
                for code in orders.values(path)
            ]
            fields.set_currencies(codes, self._plan.pricing.currency)
        fields.voided = (voided | (marks == voids.CANCELLED)) & ~fields.lineless
        fields.take_back(fields.voided)
        return fields

    def read_rest(self, orders: Records, keys_of: KeysOf | None, fields: OrderFields) -> Particulars:
        """Once it is known which transactions are taken back, since those need less."""
        times, bad_times = self._read_times(orders, keys_of, fields)
        versions, bad_versions = self._read_versions(orders, fields)
        streams, bad_streams = self._read_streams(orders, keys_of, fields)
        found = bad_times | bad_versions | bad_streams | self._nameless(orders, fields) | fields.rejections
        rejections = {row: found[row] for row in found if not fields.skipped[row]}
        return Particulars(times, versions, streams, self._read_customers(orders), rejections)

    def _changes(self, orders: Records) -> UInt8Array:
        changed = np.full(orders.count, UNMARKED, np.uint8)
        if orders.has(changes.OP):
            changed = changes.read_ops(orders.leaf(changes.OP))
        if orders.has(changes.DELETED):
            flags = orders.leaf(changes.DELETED)
            changed[(changed == UNMARKED) & judged(flags, lambda flag: flag is not None)] = INSERT
            changed[judged(flags, is_true)] = CANCEL
        return changed

    def _read_ops(self, orders: Records, changed: UInt8Array, ops: UInt8Array) -> Rejections:
        """Fill in the ops that the transactions state themselves."""
        path = self._layout.op_field
        rejections = rejecting(
            changed == UNKNOWN, Rejection(Reason.BAD_OP, f"{changes.OP} is not r, c, u, d or t")
        )
        for row, word in enumerate(orders.values(path) if orders.has_any(path) else ()):
            if word is None or ops[row] in (CANCEL, TRUNCATE):
                continue
            if isinstance(word, str) and (op := _OPS.get(word.strip().lower())) is not None:
                ops[row] = op if op == CANCEL or ops[row] == ADD else ops[row]
            else:
                detail = f"{path} is {shown(word)}, but must be add, replace or cancel"
                rejections[row] = Rejection(
                    Reason.BAD_OP, f"{detail}; if it means something else, give --op-field="
                )
        return rejections

    def _nameless(self, orders: Records, fields: OrderFields) -> Rejections:
        layout, ids, ops = self._layout, fields.ids, fields.ops
        needs_id = (ops != ADD) & (ops != TRUNCATE)
        if ids.lines is None:
            detail = f"a cancel, replace or change needs {layout.id_field or 'an id'}; see --id-field"
            return (
                rejecting(needs_id & _absent(ids.orders), Rejection(Reason.BAD_ID, detail))
                if needs_id.any()
                else {}
            )
        orderless, rejections = _absent(ids.orders), {}
        if layout.line_id_field or needs_id.any():
            nameless = _absent(ids.lines) & (needs_id | (bool(layout.line_id_field) & (ops == ADD)))
            if nameless.any():  # a cancel that names an order and no item is for all of that order
                itemless = judged(orders.values(layout.item_field), lambda item: item is None)
                nameless &= ~((ops == CANCEL) & itemless & ~orderless)
            detail = f"the line needs {layout.line_id_field or 'an id of its own'}; see --line-id-field"
            rejections = rejecting(nameless, Rejection(Reason.BAD_ID, detail))
        return rejections | rejecting(orderless & ~fields.lineless, NO_ORDER)

    def _read_times(
        self, orders: Records, keys_of: KeysOf | None, fields: OrderFields
    ) -> tuple[Int64Array, Rejections]:
        path, is_change = self._layout.time_field, fields.is_change
        moments = orders.values(path)
        for row in positions(fields.lineless):
            moments[row] = None  # a cancel has the time of its order
        times, rejections = read_times(moments, path, self._zone)
        if self._needs_times and (timeless := (times == NO_TIME) & is_change & ~fields.lineless).any():
            is_snapshot = judged(orders.values(changes.OP), lambda op: op == "r")
            rejections = rejecting(timeless & is_snapshot, _TIMELESS_SNAPSHOT) | rejections
        early = (times != NO_TIME) & (np.abs(times) < _DAYS)
        if changes.is_of_event(path) or (not early.any() and (self._zone is UTC or not is_change.any())):
            return times, rejections
        # Without a schema, a row's dates and timestamps are bare numbers, and neither has a zone.
        pairs = zip(moments, orders.values(changes.TYPED), strict=True)
        bare = np.array([type(moment) is int and not typed for moment, typed in pairs])
        for row in positions(early & bare):
            if is_change[row] or (keys_of and self._ids.has_fields(keys_of()[row])):
                rejections[row] = Rejection(
                    Reason.BAD_TIME,
                    f"{path} is {moments[row]}, which may be a count of days; send the schema with each "
                    "message, or give --time-field= to use Kafka's timestamp",
                )
        return np.where(bare & is_change, from_wall_clock(times, self._zone), times), rejections

    def _read_versions(self, orders: Records, fields: OrderFields) -> tuple[Int64Array, Rejections]:
        if not (path := self._layout.version_field):
            return np.full(orders.count, NO_VERSION), {}
        values, is_of_event = orders.values(path), changes.is_of_event(path)
        for row in () if is_of_event else positions(fields.is_gone):
            values[row] = None  # a delete has the version of the row before it, or a zero
        versions, rejections = read_versions(values, path, self._zone)
        missing = (versions == NO_VERSION) & ~fields.lineless & ~_absent(fields.ids.own) & is_given(path)
        if is_of_event and missing.any():  # an incremental snapshot has no place in the database's log
            missing &= judged(orders.values(changes.OP), lambda op: op != "r")
        return versions, rejecting(missing, Rejection(Reason.BAD_VERSION, f"{path} is missing")) | rejections

    def _read_streams(
        self, orders: Records, keys_of: KeysOf | None, fields: OrderFields
    ) -> tuple[list[str] | None, Rejections]:
        """A cancel that does not name its stream is for whichever stream has its id."""
        if not (path := self._layout.stream_field):
            return None, {}
        self._streams.trim()
        values = orders.values(path)
        for row in positions(fields.is_gone):
            values[row] = self._ids.stream_of_delete(keys_of()[row] if keys_of else None, values[row])
        codes, bad = self._streams.read(values)
        lineless = fields.lineless
        rejections = {
            row: why for row, why in bad.items() if not (lineless[row] and values[row] in (None, ""))
        }
        return [self._streams.names[code] if code >= 0 else ANY_STREAM for code in codes.tolist()], rejections

    def _read_customers(self, orders: Records) -> Int64Array:
        hashes = np.zeros(orders.count, np.int64)
        if orders.has(HASH_FIELD):
            hashes = sent_hashes(orders.leaf(HASH_FIELD))
        if orders.has_any(path := self._plan.name("customer")):
            return np.where(hashes, hashes, customer_hashes(orders.values(path, zero_is_blank=True)))
        return hashes
