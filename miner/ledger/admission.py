"""Turns a batch into the update that a ledger will enter, or says why a row cannot count."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL, INSERT, NO_TIME, NO_VERSION, TRUNCATE, UPDATE, Batch
from miner.common.amounts import MAX_LINES, MAX_TOTAL, to_amount
from miner.common.hashes import content_hashes, id_digests, name_hashes
from miner.common.rows import Rows, drop_unused, join_rows, merge_repeats, take_rows
from miner.errors import Reason, RejectedRow, option, typed
from miner.ledger import merging, overflow, versions
from miner.ledger.clock import DAY
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.ledger import Ledger
from miner.ledger.merging import ANY, Draft, Merging
from miner.ledger.table import (
    ANY_SALT,
    LINE_COLUMNS,
    ORDER_COLUMNS,
    IdIndex,
    index_all,
    new_slots,
    stream_salts,
)
from miner.ledger.update import (
    A_CANCEL,
    A_REPLACE,
    A_ROW,
    AN_ADD,
    HAS_ADD,
    HAS_ENTRIES,
    INHERITS,
    KIND,
    NONE,
    PLACED,
    STARTS,
    TIMED,
    VERSIONED,
    Columns,
    Update,
    without_zeros,
)
from miner.ledger.versions import DUPLICATE, LATE, RECORD
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, UInt8Array, starts
from miner.options import Options
from miner.view import DEFAULT_STREAM

_PAIRS_AT_ONCE = 1 << 20  # of an id and a stream, where an id is looked for in every stream


class Admission(NamedTuple):
    update: Update
    verdict: UInt8Array  # for each row of the batch
    owner: Int64Array  # for each row, its order in the update, or NONE
    edited: Int64Array  # the orders of the update that came from more than one plain add


def _states(add: int, replace: int) -> np.ndarray:
    """The state of a message, by its op."""
    kinds = np.array([add | HAS_ADD, replace, A_CANCEL, A_CANCEL, A_ROW | HAS_ADD, A_ROW], np.uint16)
    return np.where(kinds == A_CANCEL, kinds, kinds | HAS_ENTRIES)


_STATES = {"reject": _states(AN_ADD, A_REPLACE), "replace": _states(A_REPLACE, A_REPLACE)}
_LINE_STATES = _states(A_ROW, A_ROW)


def _digests(ids: Sequence[str | None]) -> Columns:
    low, high = id_digests(ids)
    return {"id_low": low, "id_high": high.astype(np.int32) | 1}  # format 2 has not that bit


def _columns_of(batch: Batch, options: Options, now: int) -> Columns:
    """Each message as a record of itself, but for its stream. Its id is not salted."""
    states = _LINE_STATES if batch.are_lines else _STATES[options.on_duplicate]
    state = np.full(len(batch), states[ADD]) if batch.ops is None else states[batch.ops]
    time = (
        np.full(len(batch), now)
        if batch.arrivals is None
        else np.where(batch.arrivals == NO_TIME, now, batch.arrivals)
    )
    columns = {"state": state, "time": time}
    if batch.are_lines or batch.ids:  # or nothing can ever be compared with them
        if ids := batch.line_ids if batch.are_lines else batch.ids:
            columns |= _digests(ids)
        if batch.positions is not None:
            columns["position"], columns["stamp"] = batch.positions + 1, time
        if batch.contents is not None:
            columns["content"] = batch.contents.astype(np.int32 if batch.are_lines else np.int64)
        if batch.versions is not None:
            has_version = batch.versions != NO_VERSION
            columns["version"] = batch.versions * has_version
            state[has_version] |= VERSIONED
    if batch.times is not None:
        is_timed = (batch.times != NO_TIME) & (state & HAS_ENTRIES != 0)
        columns["time"] = np.where(is_timed, batch.times, time)
        state |= is_timed * np.uint16(TIMED)
    if batch.customers is not None:
        columns["customer"] = batch.customers
    return columns


def _records(columns: Columns, size: int, spare: int = 0) -> Records:
    records = np.zeros(size + spare, RECORD)
    for name in columns:
        records[name][:size] = columns[name]
    return records


def _draft(columns: Columns, size: int, spare: int) -> Draft:
    records, room = _records(columns, size, spare), size + spare
    index = IdIndex(new_slots(room), np.zeros(room, np.int64), np.zeros(room, np.int32))
    records["read_at"][:size] = NONE
    index.id_low[:size], index.id_high[:size] = records["id_low"][:size], records["id_high"][:size]
    index_all(index, np.flatnonzero(index.id_low[:size]))
    return Draft(records, index)


def _with_values(records: Records, names: set[str]) -> Columns:
    return {
        name: column.copy() for name, column in without_zeros({name: records[name] for name in names}).items()
    }


class Admitter:
    """Admits one batch. If a view `is_total`, the amounts of all streams must fit 64 bits together."""

    def __init__(self, batch: Batch, ledger: Ledger, options: Options, is_total: bool, now: int) -> None:
        self._batch, self._ledger, self._options, self._is_total, self._now = (
            batch,
            ledger,
            options,
            is_total,
            now,
        )
        self._columns = _columns_of(batch, options, now)
        self._ops = np.zeros(len(batch), np.uint8) if batch.ops is None else batch.ops
        self._streams: Sequence[str] = (DEFAULT_STREAM,)
        self._stream = np.zeros(len(batch), np.int32)
        if batch.streams is not None:
            number = dict(zip(dict.fromkeys(batch.streams), count()))
            self._streams = list(number)
            self._stream = np.fromiter(map(number.__getitem__, batch.streams), np.int32, len(batch))
        self._verdict = np.zeros(len(batch), np.uint8)
        if ledger.retention.is_by_time_alone and self._columns["time"].max(initial=NO_TIME) > now + DAY:
            is_future = (self._columns["time"] > now + DAY) & (self._columns["state"] & TIMED != 0)
            self._verdict[is_future] = versions.FUTURE_TIME

    def admit(self) -> Admission:
        """The ledger is not changed, so a batch can still be refused as a whole."""
        self._is_stale = self._find_stale()
        return self._as_new_orders() or self._merged()

    def _find_stale(self) -> BoolArray | None:
        """Which rows may be edits of orders that a count window has forgotten, as their times show."""
        ledger, state, time = self._ledger, self._columns["state"], self._columns["time"]
        if not ledger.retention.has_counts or ledger.deleted_through == NO_TIME:
            return None
        adds_replace = self._options.on_duplicate == "replace" and not self._batch.are_lines
        is_new = (self._ops == INSERT) | ((self._ops == ADD) & (state & VERSIONED == 0) & (not adds_replace))
        is_stale: BoolArray = ~is_new & (state & TIMED != 0)
        is_stale &= (time >= ledger.totals["deleted_from"]) & (time <= ledger.deleted_through)
        if is_stale.any():
            numbers = ledger.stream_numbers(self._streams)[self._stream]
            is_stale[is_stale] = time[is_stale] < ledger.earliest_counted(numbers[is_stale])
        return is_stale

    def _as_new_orders(self) -> Admission | None:
        """Adds with ids that nothing else has are their own records. So the usual input needs no merge."""
        batch, ledger, orders = self._batch, self._ledger, dict(self._columns)
        if batch.are_lines or (batch.ops is not None and batch.ops.any()) or self._verdict.any():
            return None
        if ledger.has_loose_cancels or (self._is_stale is not None and self._is_stale.any()):
            return None
        if "id_low" in orders:
            if batch.streams is not None:
                orders["id_low"] = orders["id_low"] ^ stream_salts(self._streams)[self._stream] * (
                    orders["id_low"] != 0
                )
            ids = np.sort(orders["id_low"])
            if ((ids[1:] == ids[:-1]) & (ids[1:] != 0)).any():
                return None
            if ledger.find(orders["id_low"], orders["id_high"]).max(initial=NONE) != NONE:
                return None
        if not overflow.surely_fits(ledger, batch.rows, self._is_total):
            return None
        orders["state"], orders["stream"] = orders["state"] | PLACED | STARTS, self._stream
        update = Update(orders, batch.rows, batch.names, self._streams)
        rows = np.arange(len(batch))
        return Admission(update, self._verdict, rows, rows[:0])

    def _merged(self) -> Admission:
        """A rejection can change what later rows do, so after each the rest are merged again."""
        self._prepare()
        for attempt in count():
            admission, overflowing = self._merge(attempt)
            if overflowing is None:
                break
            self._verdict[overflowing] = versions.OVERFLOW
        return admission

    def _prepare(self) -> None:
        """Make records of the messages, and fetch the orders that they may be about."""
        batch, ledger, size = self._batch, self._ledger, len(self._batch)
        truncates = np.flatnonzero(self._ops == TRUNCATE)
        self._first = int(truncates.max(initial=NONE)) + 1  # the rows before it are undone
        self.truncated_at = (
            int(batch.positions[self._first - 1]) if self._first and batch.positions is not None else 0
        )
        if batch.replayed is not None and batch.positions is not None:
            self._verdict[batch.replayed & (batch.positions < ledger.truncated_at)] = DUPLICATE

        numbers, self._stream_names = ledger.foreseen_streams(self._streams)
        self._salts = np.append(ledger.streams["salt"], stream_salts(self._stream_names[len(ledger.names) :]))
        messages = self._messages = _records(self._columns, size)
        messages["op"], messages["stream"] = self._ops, numbers[self._stream]
        messages["is_replayed"] = False if batch.replayed is None else batch.replayed
        messages["is_stale"] = False if self._is_stale is None else self._is_stale
        ids = self._columns if not batch.are_lines else _digests(batch.ids) if batch.ids else {}
        self._order_ids = (
            ids.get("id_low", np.zeros(size, np.int64)),
            ids.get("id_high", np.zeros(size, np.int32)),
        )
        self._is_key = np.zeros(size, np.bool_) if batch.ids_are_keys is None else batch.ids_are_keys
        self._is_unique = (self._is_key | self._options.unique_line_ids) & batch.are_lines
        if batch.are_lines:
            by_own_id = (self._ops == CANCEL) & (messages["id_low"] != 0) & self._is_unique
            self._verdict[(self._order_ids[0] == 0) & ~by_own_id] = versions.NO_ORDER

        held = ledger.export(np.zeros(0, np.int32) if self._first else self._find_held())
        self._held = held._replace(
            orders=held.orders | {"stream": ledger.stream_numbers(held.streams)[held.column("stream")]}
        )
        items = ItemNumbers()
        items.number(held.names)
        names, item = drop_unused(batch.names, batch.rows.item)
        self._rows = join_rows([held.rows, batch.rows._replace(item=items.number(names)[item])])
        self._names, self._hashes = items.text, ~name_hashes(items.text)

    def _find_held(self) -> Int32Array:
        ledger, messages, (id_low, id_high) = self._ledger, self._messages, self._order_ids
        stream, is_cancel = messages["stream"], self._ops == CANCEL
        found = [own := ledger.find(id_low ^ self._salts[stream], id_high)]
        if ledger.has_loose_cancels:
            found.append(ledger.find(id_low ^ ANY_SALT, id_high))
        is_loose = is_cancel & (stream == ANY)
        anywhere = is_loose & (id_low != 0)
        if self._is_key.any() and not self._batch.are_lines:
            may_move = (self._ops == UPDATE) | ((self._ops == INSERT) & (messages["is_replayed"] != 0))
            anywhere |= may_move & self._is_key & ~ledger.have_entries(own)
        pairs = self._in_every_stream(id_low[anywhere], id_high[anywhere])
        found += [_known(ledger.find(*some)) for some in pairs]
        if self._is_unique.any() and "id_low" in self._columns:
            id_low, id_high = self._columns["id_low"], self._columns["id_high"]
            found.append(ledger.find_owners(id_low, id_high))
            if (self._is_unique & ~self._is_key).any():
                found.append(ledger.find_owners(id_low ^ self._salts[stream], id_high))
                pairs = self._in_every_stream(id_low[is_loose], id_high[is_loose])
                found += [_known(ledger.find_owners(*some)) for some in pairs]
        return np.unique(_known(np.concatenate(found)))

    def _in_every_stream(
        self, id_low: Int64Array, id_high: Int32Array
    ) -> Iterator[tuple[Int64Array, Int32Array]]:
        salts, step = self._salts, max(1, _PAIRS_AT_ONCE // len(self._salts))
        for first in range(0, len(id_low), step):
            some = slice(first, first + step)
            yield (id_low[some, None] ^ salts).ravel(), id_high[some].repeat(len(salts))

    def _merge(self, attempt: int) -> tuple[Admission, BoolArray | None]:
        """Also gives the rows with which the amounts would overflow, if any."""
        ledger, held, size, retention = self._ledger, self._held, len(self._batch), self._ledger.retention
        accepted = np.zeros(len(self._salts), np.int64)
        accepted[: len(ledger.names)] = 0 if self._first else ledger.streams["accepted"]
        rules = np.zeros(1, merging.RULES)
        for name in "is_everything", "time", "stream_count", "total_count":
            rules[name] = getattr(retention, name)
        rules["line_ids_are_unique"] = self._options.unique_line_ids
        rules["has_adds"], rules["has_loose"] = ledger.totals["has_adds"], ledger.has_loose_cancels
        rules["accepted"], rules["orders"] = 0 if self._first else ledger.totals["accepted"], held.size
        verdict, (owner, former) = self._verdict.copy(), np.full((2, size), NONE, np.int32)
        verdict[: self._first] = DUPLICATE
        scratch = np.zeros(2, RECORD)
        of_rows = self._messages, self._is_key, *self._order_ids, verdict, owner, former
        work = Merging(*of_rows, self._salts, accepted, rules, scratch)
        orders = _draft(held.orders, held.size, size)
        before = orders.records[: held.size]
        before["expires"] = np.maximum(
            before["time"], np.where(before["expires"], before["expires"], NO_TIME)
        )
        changed, update = (self._merge_lines if self._batch.are_lines else self._merge_orders)(orders, work)
        verdict[: self._first] = versions.ACCEPTED

        too_large = np.zeros(update.size, np.bool_)
        if self._batch.are_lines:
            sums = np.append(0, np.cumsum(np.abs(update.rows.utility), dtype=np.float64))
            too_large = np.diff(sums[update.rows.start]) > MAX_TOTAL
            update = update._replace(rows=merge_repeats(update.rows, len(update.names)))
        if not too_large.any() and not overflow.surely_fits(ledger, update.rows, self._is_total):
            too_large = overflow.overflowing(ledger, update, self._is_total, self._now, attempt)
        place = np.full(len(orders.records) + 1, NONE)
        place[changed] = np.arange(len(changed))
        is_plain = (update.orders["state"] & (KIND | VERSIONED) == AN_ADD) | (update.column("id_low") == 0)
        admission = Admission(update, verdict, place[owner], np.flatnonzero(~is_plain))
        return admission, self._blame(too_large, place[owner], place[former]) if too_large.any() else None

    def _blame(self, too_large: BoolArray, owner: Int64Array, former: Int64Array) -> BoolArray:
        """The rows that added to these orders, or else that changed them at all. There is always some row."""
        went_to, left = (np.append(too_large, False)[orders] for orders in (owner, former))
        choices = went_to & (self._ops != CANCEL), went_to, left, self._verdict == 0
        return next(rows for rows in choices if rows.any())

    def _merge_orders(self, orders: Draft, work: Merging) -> tuple[Int64Array, Update]:
        held, rows = self._held.size, self._rows
        priced = content_hashes(rows.start, rows.item, self._hashes, rows.utility)
        for records, own in ((orders.records[:held], slice(held)), (self._messages, slice(held, None))):
            _set_entries(records, priced[own], np.arange(len(priced))[own])
        of_lines = orders.records[:held][self._held.column("lines") > 0]  # a whole order takes their place
        orders.records["state"][:held][self._held.column("lines") > 0] = (
            of_lines["state"] & ~np.uint16(KIND) | A_ROW
        )
        merging.merge_orders(orders, work)
        changed = _changed(orders.records[: work.rules["orders"][0]])
        records = orders.records[changed]
        has_entries = records["state"] & HAS_ENTRIES != 0
        records["content"][has_entries & (records["content"] == records["priced"])] = 0
        taken = take_rows(rows, records["item"][has_entries].astype(np.int64))
        sizes = np.zeros(len(records), np.int64)
        sizes[has_entries] = np.diff(taken.start)
        return changed, self._update(records, taken._replace(start=starts(sizes)))

    def _merge_lines(self, orders: Draft, work: Merging) -> tuple[Int64Array, Update]:
        held, messages, rows = self._held, self._messages, self._rows
        known, before = _lines_of(held), orders.records[: held.size]
        lines = _draft(known, size := len(known["state"]), len(messages))
        before["state"][before["state"] & KIND != A_CANCEL] &= ~np.uint16(KIND | VERSIONED | INHERITS)
        has_own = (before["lines"] > 0) & (before["dated_at"] != 0)
        before["dated_at"] = np.where(has_own, before["dated_at"], before["time"])
        before["lines"] = np.bincount(known["order"], minlength=held.size)
        has_entry, first = np.diff(rows.start[held.size :]) > 0, len(held.rows.item)
        messages["item"] = NONE
        messages["item"][has_entry], messages["utility"][has_entry] = rows.item[first:], rows.utility[first:]
        for records in lines.records[:size], messages:
            priced = content_hashes(
                np.arange(len(records) + 1),
                records["item"].copy(),
                np.append(self._hashes, 0),
                records["utility"],
            )
            _set_entries(records, priced.astype(np.int32), records["item"])
        work.rules["lines"] = size
        merging.merge_lines(orders, lines, work)

        changed = _changed(orders.records[: work.rules["orders"][0]])
        place = np.full(len(orders.records) + 1, len(changed))
        place[changed] = np.arange(len(changed))
        owners = place[lines.records["order"][: work.rules["lines"][0]]]
        start = starts(np.bincount(owners, minlength=len(changed) + 1)[:-1])
        records, own = (
            orders.records[changed],
            lines.records.take(np.argsort(owners, kind="stable")[: start[-1]]),
        )
        summed = Rows(np.zeros_like(start), np.empty(len(own), np.int32), np.empty(len(own), np.int64))
        merging.add_up(records, own, start, np.zeros(len(self._names), np.int64), work, summed)
        own["content"][(own["state"] & HAS_ENTRIES != 0) & (own["content"] == own["priced"])] = 0
        summed = Rows(summed.start, summed.item[: summed.start[-1]], summed.utility[: summed.start[-1]])
        records["dated_at"] *= records["dated_at"] != records["time"]
        update = self._update(records, summed, own)
        update.orders["lines"] = np.diff(start)
        return changed, update

    def _update(self, orders: Records, rows: Rows, lines: Records | None = None) -> Update:
        """With only the names, streams and columns that it needs."""
        is_needed = (orders["expires"] > orders["time"]) & (self._ledger.retention.time > 0)
        orders["expires"] *= is_needed
        unneeded = {"lines"} | (set() if self._ledger.has_places else {"serial", "overall"})
        columns, of_lines = _with_values(orders, ORDER_COLUMNS.keys() - unneeded), {}
        streams, columns["stream"] = drop_unused(self._stream_names, orders["stream"].copy())
        if lines is None or not len(lines):
            names, item = drop_unused(self._names, rows.item)
        else:
            of_lines = _with_values(lines, set(LINE_COLUMNS))
            has_item = of_lines["item"] != NONE
            names, item = drop_unused(self._names, np.concatenate([rows.item, of_lines["item"][has_item]]))
            item, of_lines["item"][has_item] = np.split(item, [len(rows.item)])
        return Update(columns, rows._replace(item=item), names, streams, of_lines, erases=self._first > 0)

    def rejections(self, verdict: UInt8Array) -> list[RejectedRow]:
        if not len(rows := (verdict > LATE).nonzero()[0]):
            return []
        causes = self._causes()
        return [
            RejectedRow(row, *causes[cause])
            for row, cause in zip(rows.tolist(), verdict[rows].tolist(), strict=True)
        ]

    def _causes(self) -> dict[int, tuple[Reason, str]]:
        decimals = self._ledger.decimals
        return {
            versions.CONFLICT: (
                Reason.CONFLICT,
                'its id is already counted with other items or amounts; send "op": "replace", '
                f"or give {typed({'on_duplicate': 'replace'})}",
            ),
            versions.CANCELLED: (Reason.CANCELLED, "its id was cancelled; a new order needs a new id"),
            versions.FUTURE_TIME: (
                Reason.FUTURE_TIME,
                "its time is over a day in the future; check the sender's clock, and how it writes dates",
            ),
            versions.NO_ORDER: (
                Reason.BAD_ID,
                "the line does not name its order; to cancel a line by its own id alone, "
                f"give {typed({'unique_line_ids': True})}",
            ),
            versions.MANY_STREAMS: (
                Reason.BAD_STREAM,
                "the cancel names no stream, and several streams have its id; send it again with its stream",
            ),
            versions.TOO_MANY_LINES: (
                Reason.TOO_MANY_ITEMS,
                f"its order would have over {MAX_LINES:,} lines",
            ),
            versions.OVERFLOW: (
                Reason.OVERFLOW,
                f"with it, the amounts would add up to over {to_amount(MAX_TOTAL, decimals):.3g}, which "
                f"64 bits cannot hold at {decimals} decimals; use fewer {option('decimals')}, "
                f"or a shorter {option('window')}",
            ),
        }


def _known(numbers: Int32Array) -> Int32Array:
    return np.compress(numbers != NONE, numbers)


def _set_entries(records: Records, priced: Int64Array, item: Int64Array) -> None:
    records["priced"], records["item"] = priced * (records["state"] & HAS_ENTRIES != 0), item
    records["content"] = np.where(records["content"], records["content"], records["priced"])


def _changed(orders: Records) -> Int64Array:
    """In the sequence of their places, which is the one in which the ledger must open them."""
    changed = np.flatnonzero(orders["is_changed"])
    return changed[np.argsort(orders["overall"][changed], kind="stable")]


def _lines_of(orders: Update) -> Columns:
    """Their lines, each with its `order`. One that came whole has a line without an id for each entry."""
    counts, sizes = orders.column("lines"), np.diff(orders.rows.start)
    is_whole = np.repeat(counts == 0, sizes)
    owners = np.repeat(np.arange(orders.size), sizes)[is_whole]
    made = {name: orders.column(name)[owners] for name in ("time", "stamp", "position", "customer")}
    made["state"] = orders.column("state")[owners] & (TIMED | HAS_ADD | HAS_ENTRIES) | A_ROW
    made |= {"item": orders.rows.item[is_whole], "utility": orders.rows.utility[is_whole], "order": owners}
    own = dict(orders.lines) | {"order": np.repeat(np.arange(orders.size), counts)}
    return {
        name: np.concatenate([part.get(name, np.zeros(len(part["order"]), np.int64)) for part in (own, made)])
        for name in own | made
    }


def mark_late(
    ledger: Ledger, verdicts: UInt8Array, owner: Int64Array, numbers: Int32Array, known: int, end_before: int
) -> None:
    """The rows whose orders had left the windows when they came. The ledger had `known` orders before."""
    if ledger.retention.is_everything or not len(numbers):
        return
    state, time = ledger.orders["state"][numbers], ledger.orders["time"][numbers]
    is_late = (state & HAS_ENTRIES != 0) & ~ledger.count_somewhere(numbers)
    if not is_late.any():
        return
    # A new order is not late just because the rest of its batch pushes it out.
    was_inside = (numbers >= known) & (state & PLACED != 0)
    if ledger.retention.is_by_time_alone:
        end = ledger.clock.end
        reached = np.maximum.accumulate(np.where(time <= end, time, NO_TIME))
        was_inside &= time + ledger.retention.time > np.maximum(reached, min(end_before, end))
    verdicts[(verdicts == versions.ACCEPTED) & np.append(is_late & ~was_inside, False)[owner]] = LATE


def name_transaction(batch: Batch, row: int) -> str:
    order_id = batch.ids[row] if batch.ids else None
    what = "line" if batch.are_lines else "transaction"
    return f"{what} {row + 1}" + ("" if order_id is None else f" (id {order_id!r})")
