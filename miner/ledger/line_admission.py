"""Turns a batch of lines into an update in which each order that they change is replaced once."""

from typing import NamedTuple

import numpy as np

from miner.amounts import MAX_LINES, MAX_TOTAL
from miner.batch import ANY_STREAM, CANCEL, NO_TIME, REPLACE, TRUNCATE, UPDATE, Batch
from miner.hashes import id_digests, name_hashes
from miner.ledger import screening
from miner.ledger.admission import Admission, Judge
from miner.ledger.id_table import new_table
from miner.ledger.ledger import Ledger
from miner.ledger.line_screening import GROUP, LINE_RULES, SAID, Work, screen_lines
from miner.ledger.lines import CONTENT_SHIFT, Lines
from miner.ledger.offer import Offer, offer
from miner.ledger.orders import NONE
from miner.ledger.screening import ACCEPTED, LATE, REWRITE
from miner.ledger.update import DEFAULT_STREAM, NO_ADD, TIMED, UNPLACED, VERSIONED, LineMarks, Marks, Update
from miner.native.arrays import BoolArray, Int32Array, Int64Array, Records, UInt8Array, starts
from miner.rows import Rows, drop_unused, merge_repeats, take_rows


class _Orders(NamedTuple):
    """What the changed orders come to. Items have the ledger's numbers, and new ones follow those."""

    rows: Rows  # by group, with repeated items
    time: Int64Array
    lines: LineMarks  # what to write; `row` is the group


class LineJudge:
    """Judges one batch."""

    def __init__(self, batch: Batch, ledger: Ledger, lines: Lines, judge: Judge, now: int) -> None:
        self._batch, self._ledger, self._lines, self._judge, self._now = batch, ledger, lines, judge, now
        self._made = made = offer(batch, ledger, now)
        self._first_row = int(np.flatnonzero(made.op == TRUNCATE).max(initial=NONE)) + 1
        numbers = ledger.stream_numbers(made.update.streams)
        is_new = numbers == NONE
        numbers[is_new] = len(ledger.names) + np.arange(np.count_nonzero(is_new))
        self._numbers = numbers
        self._new_streams = [made.update.streams[index] for index in np.flatnonzero(is_new).tolist()]
        self._items, self._new_items = ledger.store.names.foreseen(made.update.names)
        self._ids = id_digests(batch.line_ids) if batch.line_ids else np.zeros((2, len(batch)), np.int64)
        has_order = (made.update.marks.id_low != 0) | (made.op == TRUNCATE)
        made.verdict[~has_order & ((made.op != CANCEL) | (self._ids[0] == 0))] = screening.NO_ORDER

    def admit(self) -> Admission:
        """If an order cannot be taken, the lines that changed it are rejected, and all is judged again."""
        while True:
            work, groups = self._screen()
            orders = self._gather(work.said, groups)
            causes = self._too_large(orders.rows)
            if not causes.any():
                chosen = self._in_turn(work.said, groups)
                admission = self._judge.admit_offer(self._offer(orders, groups, chosen), None, self._now)
                causes[chosen] = admission.verdict[bool(self._first_row) :]
                if not (causes > LATE).any():
                    return self._with_lines(admission, orders.lines, work, groups, chosen, causes)
            self._reject(work.said, causes)

    def _read_rows(self) -> Records:
        batch, made, marks = self._batch, self._made, self._made.update.marks
        said, has_entry = np.zeros(len(batch), SAID), np.diff(batch.rows.start) > 0
        said["id_low"], said["id_high"] = self._ids
        said["item"][has_entry], said["utility"][has_entry] = made.update.rows[1:]
        said["time"], said["content"] = marks.time, marks.content.astype(np.int32)
        said["version"] = np.where(marks.op & VERSIONED, marks.version, marks.position)
        said["flags"] = marks.op | np.where((made.op == REPLACE) | (made.op == UPDATE), NO_ADD, 0)
        said["group"] = said["stored"] = said["was_in"] = NONE
        return said

    def _screen(self) -> tuple[Work, Records]:
        made, size, general = self._made, len(self._batch), self._judge.rules(self._now)[0]
        streams = made.update.streams
        salts = name_hashes(streams) * [
            self._batch.streams is not None and name != ANY_STREAM for name in streams
        ]
        tables = new_table(size), np.empty(2 * size, GROUP), new_table(2 * size)
        said, verdict = self._read_rows(), made.verdict.copy()
        work = Work(made.op, made.replayed, self._numbers, salts, self._items, said, verdict, *tables)
        awaits = general["expects_adds"], general["expects_adds"] and self._lines.has_adds
        rules = np.array(
            [(self._first_row, self._first_row, general["latest"], general["is_by_time"], *awaits, 0)],
            LINE_RULES,
        )
        screen_lines(self._ledger.book, self._lines.book, made.update.marks, work, rules, np.zeros(1, SAID))
        return work, work.groups[: rules["groups"][0]]

    def _gather(self, said: Records, groups: Records) -> _Orders:
        rows = np.flatnonzero(said["is_final"])
        new = said.take(rows)
        new["item"][rows < groups["cleared"][new["group"]]] = NONE
        numbers, owners = self._lines.present(groups["order"].copy())
        stays = groups["cleared"][owners] == NONE
        if len(numbers):
            stays &= ~np.isin(numbers, new["stored"][new["stored"] != NONE], kind="sort")
        old, owners, is_present = (
            self._lines.book.lines.take(numbers[stays]),
            owners[stays],
            new["item"] != NONE,
        )
        group = np.concatenate([owners, new["group"][is_present]])
        turn = np.argsort(group, kind="stable")
        item, utility, times = (
            np.concatenate([old[name], new[name][is_present]])[turn] for name in ("item", "utility", "time")
        )
        start, time = starts(np.bincount(group, minlength=len(groups))), np.full(len(groups), NO_TIME)
        has_lines = np.diff(start) > 0
        time[has_lines] = np.minimum.reduceat(times, start[:-1][has_lines])
        # An order that moves later outlasts the updates with its lines, so they are written again.
        is_later, is_stored = np.zeros(len(groups), np.bool_), groups["order"] != NONE
        is_later[is_stored] = time[is_stored] > self._ledger.orders["time"][groups["order"][is_stored]]
        lines = _line_marks(
            new, old[is_later[owners]], owners[is_later[owners]], is_later | (groups["cleared"] != NONE)
        )
        return _Orders(Rows(start, item.astype(np.int32), utility), time, lines)

    def _too_large(self, rows: Rows) -> UInt8Array:
        causes = np.zeros(len(rows.start) - 1, np.uint8)
        sums = np.append(0, np.cumsum(np.abs(rows.utility), dtype=np.float64))
        causes[np.diff(sums[rows.start]) > MAX_TOTAL] = screening.OVERFLOW
        causes[np.diff(rows.start) > MAX_LINES] = screening.TOO_MANY_LINES
        return causes

    def _in_turn(self, said: Records, groups: Records) -> Int64Array:
        """The orders that change. Known ones go first, or new ones could push them out of a window."""
        is_changed = groups["cleared"] != NONE
        is_changed[said["group"][said["is_final"] != 0]] = True
        is_changed[said["was_in"][said["was_in"] != NONE]] = True
        is_new = groups["order"] == NONE
        is_new[~is_new] = self._ledger.orders["state"][groups["order"][~is_new]] & UNPLACED != 0
        chosen = np.flatnonzero(is_changed)
        return chosen[np.argsort(np.where(is_new, groups["row"], NONE)[chosen], kind="stable")]

    def _offer(self, orders: _Orders, groups: Records, chosen: Int64Array) -> Offer:
        names, item = self._named(orders.rows.item)
        rows = take_rows(merge_repeats(orders.rows._replace(item=item), len(names)), chosen)
        groups, time = groups.take(chosen), orders.time[chosen]
        op, erases = np.where(time == NO_TIME, CANCEL, REWRITE).astype(np.uint8), bool(self._first_row)
        used, stream = np.unique(groups["stream"], return_inverse=True)
        streams = [self._stream_name(number) for number in used.tolist()] or [
            self._stream_name(self._numbers[0])
        ]
        number = dict(zip(dict.fromkeys(streams), range(len(streams)), strict=False))
        stream = np.array([number[name] for name in streams])[stream]
        columns = {"time": time, "id_low": groups["id_low"], "id_high": groups["id_high"], "stream": stream}
        columns = {
            name: np.concatenate([np.zeros(int(erases), np.int64), some]) for name, some in columns.items()
        }
        op = np.concatenate([np.full(int(erases), TRUNCATE, np.uint8), op])
        rows = rows._replace(start=np.append(0, rows.start)) if erases else rows
        marks = Marks.of(np.where(op == REWRITE, TIMED, 0).astype(np.uint8), **columns)
        return Offer(
            Update(rows, names, marks, list(number)), op, np.zeros(len(op), np.bool_), np.zeros_like(op)
        )

    def _stream_name(self, number: int) -> str:
        """A line that is cancelled before it comes, in no known stream, is remembered in any."""
        ledger = self._ledger
        name = (
            ledger.names[number]
            if number < len(ledger.names)
            else self._new_streams[number - len(ledger.names)]
        )
        if name != ANY_STREAM:
            return name
        return next(filter(None, self._made.update.streams), None) or next(
            reversed(ledger.numbers), DEFAULT_STREAM
        )

    def _named(self, items: Int32Array) -> tuple[list[str], Int32Array]:
        known = self._ledger.store.names.text
        used, places = drop_unused(range(len(known) + len(self._new_items)), items)
        return [known[n] if n < len(known) else self._new_items[n - len(known)] for n in used], places

    def _reject(self, said: Records, causes: UInt8Array) -> None:
        """Blame the lines that the batch gave such an order or, if there are none, those that it took."""
        cause = np.append(np.where(causes > LATE, causes, 0), 0).astype(np.uint8)
        blamed = cause[said["group"]] * (said["item"] != NONE)
        if not blamed.any():
            blamed = np.maximum(cause[said["group"]], cause[said["was_in"]])
        np.copyto(self._made.verdict, blamed, where=blamed != 0)

    def _with_lines(
        self,
        admission: Admission,
        lines: LineMarks,
        work: Work,
        groups: Records,
        chosen: Int64Array,
        causes: UInt8Array,
    ) -> Admission:
        erases, update = int(bool(self._first_row)), admission.update
        written = chosen[admission.written[erases:] - erases]
        row_of = np.full(len(groups), NONE)
        row_of[written] = erases + np.arange(len(written))
        lines = lines._replace(row=row_of[lines.row])
        lines = LineMarks._make(column[lines.row != NONE] for column in lines)
        names, places = self._named(lines.item[lines.item != NONE].astype(np.int32))
        place = dict(zip(update.names, range(len(update.names)), strict=True))
        lines.item[lines.item != NONE] = np.fromiter(map(place.__getitem__, names), np.int64, len(names))[
            places
        ]
        is_late = np.append(causes == LATE, False)[work.said["group"]] & (work.said["item"] != NONE)
        work.verdict[is_late & (work.verdict == ACCEPTED)] = LATE
        rows = np.concatenate([np.full(erases, NONE), groups["row"][written]])
        return admission._replace(update=update._replace(lines=lines), verdict=work.verdict, written=rows)


def _line_marks(new: Records, again: Records, owners: Int64Array, is_cleared: BoolArray) -> LineMarks:
    """Whole orders are cleared, their lines that stay come `again`, lines leave, and then lines come."""
    again_flags = VERSIONED * (again["id_high"] & 1) | NO_ADD
    moved = new[(new["was_in"] != NONE) & (new["was_in"] != new["group"])]
    moved["item"] = NONE
    new = new.compress((new["item"] != NONE) | (new["id_low"] != 0))
    cleared = np.zeros(np.count_nonzero(is_cleared), SAID)
    cleared["item"] = NONE
    parts = cleared, again, moved, new

    def joined(name: str) -> Int64Array:
        return np.concatenate([part[name] for part in parts], dtype=np.int64)

    item = joined("item")
    flags = np.concatenate([cleared["flags"], again_flags, moved["flags"], new["flags"]])
    return LineMarks(
        row=np.concatenate([np.flatnonzero(is_cleared), owners, moved["was_in"], new["group"]]),
        item=item,
        utility=joined("utility"),
        time=np.where(item == NONE, 0, joined("time")),
        id_low=joined("id_low"),
        id_high=joined("id_high"),
        version=joined("version"),
        flags=flags & (VERSIONED | NO_ADD) | (joined("content") & 0xFFFFFFFF) << CONTENT_SHIFT,
    )
