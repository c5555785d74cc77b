"""Reads what a transaction says besides its lines: ids, op, time, version, stream and currency."""

from dataclasses import dataclass
from datetime import UTC
from typing import Any

import numpy as np

from miner.batch import ADD, CANCEL, INSERT, NO_TIME, NO_VERSION, REPLACE, TRUNCATE
from miner.errors import Reason
from miner.formats.layout import Layout, Pricing, is_given, parse_zone
from miner.formats.messages import changes
from miner.formats.messages.changes import IGNORED, UNKNOWN, UNMARKED
from miner.formats.messages.ids import IdReader, Ids, KeysOf
from miner.formats.messages.records import Records
from miner.formats.messages.rules import VOID_PATHS, Conditions, are_void
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values.conditions import is_true, judged
from miner.formats.values.customers import HASH_FIELD, customer_hashes, sent_hashes
from miner.formats.values.item_text import NameTable
from miner.formats.values.times import from_wall_clock, read_times
from miner.formats.values.versions import read_versions
from miner.native.arrays import BoolArray, Int64Array, UInt8Array

_OPS = {"": ADD, "add": ADD, "replace": REPLACE, "cancel": CANCEL}
_DAYS = 10**8  # a count of days that is read as seconds gives fewer milliseconds than this

NO_ORDER = Rejection(Reason.BAD_ID, "the line does not name its order")


@dataclass
class OrderFields:
    """A column for each field. The values of a skipped or rejected transaction mean nothing."""

    ids: Ids
    ops: UInt8Array
    skipped: BoolArray
    voided: BoolArray  # by their own word
    returns: BoolArray
    rejections: Rejections
    times: Int64Array
    versions: Int64Array | None = None
    streams: list[str] | None = None
    currencies: list[str | None] | None = None
    customers: Int64Array | None = None

    @property
    def lineless(self) -> BoolArray:
        """The transactions whose lines do not matter."""
        lineless: BoolArray = self.skipped | (self.ops == CANCEL) | (self.ops == TRUNCATE)
        return lineless

    def take_back(self, chosen: BoolArray) -> None:
        """These earn nothing, and may have been counted before: cancel each that has an id."""
        own = self.ids.own
        for row in np.flatnonzero(chosen & ~self.lineless).tolist():
            self.ops[row], self.skipped[row], self.times[row] = CANCEL, own[row] is None, NO_TIME


def _at(chosen: BoolArray, rejection: Rejection) -> Rejections:
    return dict.fromkeys(np.flatnonzero(chosen).tolist(), rejection)


def _absent(values: list[Any]) -> BoolArray:
    return np.zeros(len(values), np.bool_) if all(values) else ~np.fromiter(map(bool, values), np.bool_)


class OrderFieldReader:
    def __init__(self, layout: Layout, pricing: Pricing, ids: IdReader) -> None:
        self._layout, self._pricing, self._ids, preset = layout, pricing, ids, layout.preset
        self._zone = parse_zone(
            preset.zone if preset.zone and not is_given(layout.time_field) else layout.timezone
        )
        self.skips, self.cancels = (
            Conditions(layout.skip_when, "skip_when"),
            Conditions(layout.cancel_when, "cancel_when"),
        )
        self._only, self._tests = Conditions(preset.only_when), Conditions(preset.skip_when)
        self._voids = Conditions(() if pricing.gross else preset.cancel_when)
        self._returns = Conditions(() if pricing.gross else preset.return_when)
        self._replaces = Conditions(preset.replace_when)
        self._streams = NameTable(layout.stream_field or "", Reason.BAD_STREAM)
        groups = self.skips, self.cancels, self._only, self._tests, self._voids, self._returns, self._replaces
        self.paths = [
            *(layout.id_field, layout.time_field, layout.line_id_field, layout.op_field),
            *(layout.stream_field or "", layout.currency_field, layout.version_field),
            *(layout.customer_field, HASH_FIELD),
            *(path for group in groups for path in group.paths),
            *(changes.OP, changes.DELETED, changes.TYPED, *VOID_PATHS),
        ]

    def read(self, orders: Records, keys_of: KeysOf | None) -> OrderFields:
        marks = self._marks(orders)
        rows, unclear = self._ids.unmarked_rows(keys_of, marks != UNMARKED)
        marks[rows] = INSERT
        is_change, is_gone = marks != UNMARKED, (marks == CANCEL) | (marks == TRUNCATE)
        ids = self._ids.read(orders, keys_of, is_change, marks == CANCEL)
        ops, bad_ops = self._read_ops(orders, marks, ids, is_gone)

        currencies = self._read_currencies(orders)
        unwanted = self.skips.met(orders) | self._tests.met(orders)
        if currencies and (wanted := self._pricing.currency):
            unwanted |= judged(currencies, lambda code: code not in (None, wanted.upper()))
        voided, returns = self._voids.met(orders), self._returns.met(orders)
        if self._only.paths:
            unwanted |= ~(self._only.met(orders) | voided | returns)
        if not self._pricing.gross:
            voided |= are_void(orders)
        skipped = (unwanted & ~is_change) | (marks == IGNORED)
        fields = OrderFields(
            ids, ops, skipped, voided & ~unwanted & ~is_gone, returns, {}, np.full(len(ops), NO_TIME)
        )
        fields.take_back(voided | unwanted)

        fields.currencies, fields.customers = currencies, self._read_customers(orders)
        fields.times, bad_times = self._read_times(orders, keys_of, fields.lineless, is_change)
        fields.versions, bad_versions = self._read_versions(orders, fields, is_gone)
        fields.streams, bad_streams = self._read_streams(orders, is_gone)
        found = (
            bad_times
            | bad_versions
            | bad_streams
            | self._nameless(orders, fields)
            | bad_ops
            | unclear
            | ids.rejections
        )
        fields.rejections = {row: found[row] for row in found if not fields.skipped[row]}
        return fields

    def _marks(self, orders: Records) -> UInt8Array:
        """The op of each row that Debezium has marked."""
        marks = np.full(orders.count, UNMARKED, np.uint8)
        if orders.has(changes.OP):
            marks = changes.read_ops(orders.leaf(changes.OP))
        if orders.has(changes.DELETED):
            flags = orders.leaf(changes.DELETED)
            marks[(marks == UNMARKED) & judged(flags, lambda flag: flag is not None)] = INSERT
            marks[judged(flags, is_true)] = CANCEL
        return marks

    def _read_ops(
        self, orders: Records, marks: UInt8Array, ids: Ids, is_gone: BoolArray
    ) -> tuple[UInt8Array, Rejections]:
        path = self._layout.op_field
        ops = np.where(marks < UNMARKED, marks, ADD).astype(np.uint8)
        if self._replaces.paths:
            ops[self._replaces.met(orders) & (ops == ADD) & ~_absent(ids.own)] = INSERT
        ops[self.cancels.met(orders) & ~is_gone] = CANCEL
        rejections = _at(marks == UNKNOWN, Rejection(Reason.BAD_OP, f"{changes.OP} is not r, c, u, d or t"))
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
        return ops, rejections

    def _nameless(self, orders: Records, fields: OrderFields) -> Rejections:
        layout, ids, ops = self._layout, fields.ids, fields.ops
        needs_id = (ops != ADD) & (ops != TRUNCATE)
        if ids.lines is None:
            detail = f"a cancel, replace or change needs {layout.id_field or 'an id'}; see --id-field"
            return (
                _at(needs_id & _absent(ids.orders), Rejection(Reason.BAD_ID, detail))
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
            rejections = _at(nameless, Rejection(Reason.BAD_ID, detail))
        return rejections | _at(orderless & ~fields.lineless, NO_ORDER)

    def _read_times(
        self, orders: Records, keys_of: KeysOf | None, lineless: BoolArray, is_change: BoolArray
    ) -> tuple[Int64Array, Rejections]:
        path = self._layout.time_field
        moments = orders.values(path)
        for row in np.flatnonzero(lineless).tolist():
            moments[row] = None  # a cancel has the time of its order
        times, rejections = read_times(moments, path, self._zone)
        early = (times != NO_TIME) & (np.abs(times) < _DAYS)
        if not early.any() and (self._zone is UTC or not is_change.any()):
            return times, rejections
        # Without a schema, Debezium's dates and timestamps are bare numbers, and neither has a zone.
        pairs = zip(moments, orders.values(changes.TYPED), strict=True)
        bare = np.array([type(moment) is int and not typed for moment, typed in pairs])
        keys = keys_of() if keys_of else [None] * orders.count
        for row in np.flatnonzero(early & bare).tolist():
            if is_change[row] or self._ids.has_fields(keys[row]):
                rejections[row] = Rejection(
                    Reason.BAD_TIME,
                    f"{path} is {moments[row]}, which may be a count of days; send the schema with each "
                    "message, or give --time-field= to use Kafka's timestamp",
                )
        return np.where(bare & is_change, from_wall_clock(times, self._zone), times), rejections

    def _read_versions(
        self, orders: Records, fields: OrderFields, is_gone: BoolArray
    ) -> tuple[Int64Array | None, Rejections]:
        if not (path := self._layout.version_field):
            return None, {}
        values = orders.values(path)
        for row in () if path.startswith("__") else np.flatnonzero(is_gone).tolist():
            values[row] = None  # a delete has the version of the row before it, or a zero
        versions, rejections = read_versions(values, path, self._zone)
        missing = (versions == NO_VERSION) & ~fields.lineless & ~_absent(fields.ids.own) & is_given(path)
        return versions, _at(missing, Rejection(Reason.BAD_VERSION, f"{path} is missing")) | rejections

    def _read_streams(self, orders: Records, is_gone: BoolArray) -> tuple[list[str] | None, Rejections]:
        """A delete that does not name its stream has "", and is for whichever stream has its id."""
        if not self._layout.stream_field:
            return None, {}
        self._streams.trim()
        values = orders.values(self._layout.stream_field)
        codes, rejections = self._streams.read(values)
        for row in np.flatnonzero(is_gone).tolist():
            if codes[row] < 0 or values[row] == 0:
                codes[row] = -1
                rejections.pop(row, None)
        names = self._streams.names
        return [names[code] if code >= 0 else "" for code in codes.tolist()], rejections

    def _read_customers(self, orders: Records) -> Int64Array:
        hashes = np.zeros(orders.count, np.int64)
        if orders.has_any(path := self._layout.customer_field):
            hashes = customer_hashes(orders.values(path, zero_is_blank=True))
        return (
            np.where(hashes, hashes, sent_hashes(orders.leaf(HASH_FIELD)))
            if orders.has(HASH_FIELD)
            else hashes
        )

    def _read_currencies(self, orders: Records) -> list[str | None] | None:
        if not orders.has_any(self._layout.currency_field):
            return None
        values = orders.values(self._layout.currency_field)
        return [value.strip()[:20].upper() or None if type(value) is str else None for value in values]
