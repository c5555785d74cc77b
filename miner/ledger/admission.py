"""Turns a batch into the update that a ledger will enter, without changing the ledger."""

from typing import NamedTuple

import numpy as np

from miner.amounts import MAX_LINES, MAX_TOTAL, to_amount
from miner.batch import CANCEL, NO_TIME, Batch
from miner.clock import spell_time
from miner.errors import Reason, RejectedRow
from miner.ledger import room, screening
from miner.ledger.event_clock import DAY, FOLLOWERS, MAX_LEAD, EventClock
from miner.ledger.id_table import new_table
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.ledger import Ledger
from miner.ledger.offer import Offer, offer, priced_hashes
from miner.ledger.orders import NONE
from miner.ledger.screening import ACCEPTED, DATED, DUPLICATE, LATE, UNMATCHED, WRITTEN, Judged, Sent
from miner.ledger.update import ERASE, KIND, TIMED, UNPLACED, Marks, Outcome, Update
from miner.ledger.whereabouts import with_whereabouts
from miner.native.arrays import UNBOUNDED, BoolArray, Int64Array, Records, UInt8Array, starts
from miner.options import Options
from miner.rows import Rows, drop_unused, join_rows, take_rows

_TRIES_WITH_EXPIRY = 4  # each rejection brings an older order back into a count window
_NO_ENTRIES = Rows(np.zeros(2, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int64))


class Admission(NamedTuple):
    update: Update
    priced: Int64Array  # for each row of the update
    clock: EventClock
    verdict: UInt8Array  # for each row that was offered
    written: Int64Array  # the offered row that each row of the update stands for, or NONE


class Judge:
    """Admits batches to one ledger. If a view `is_total`, all streams must fit 64 bits together."""

    def __init__(self, ledger: Ledger, options: Options, is_total: bool) -> None:
        self._ledger, self._options, self._is_total = ledger, options, is_total

    def admit(self, batch: Batch, now: int) -> Admission:
        batch, origin = with_whereabouts(batch, self._ledger)
        made = offer(batch, self._ledger, now)
        if admission := self._as_new_orders(made):
            return admission
        if batch.arrivals is None:
            made.verdict[self._are_undatable(made, now)] = screening.MISSING_TIME
        admission = self.admit_offer(made, batch.arrivals, now)
        if origin is None:
            return admission
        return admission._replace(
            verdict=admission.verdict[origin != NONE], written=origin[admission.written]
        )

    def admit_offer(self, made: Offer, arrivals: Int64Array | None, now: int) -> Admission:
        """A rejection can change how later rows are judged, so after each kind all are judged again."""
        ledger, priced, tries = self._ledger, priced_hashes(made.update), 0
        times = made.update.marks.time
        while True:
            sent, judged = self._screen(made, priced, now)
            dated = np.flatnonzero(judged.effect & DATED)
            clock = ledger.ticked(times[dated], now)
            if len(strays := self._strays(made, dated, arrivals, clock, now)):
                is_timed = made.update.marks.op[strays] & TIMED != 0
                made.verdict[strays] = np.where(is_timed, screening.STRAY_TIME, screening.MISSING_TIME)
                continue
            written = np.flatnonzero(judged.effect & WRITTEN)
            update = self._written(
                made, sent.marks, judged, written, now if clock.end == NO_TIME else clock.end
            )
            if not room.surely_fits(ledger, update, self._is_total):
                replaced, tries = judged.replaced[written], tries + 1
                replaced[replaced < NONE] = ~(1 + written.searchsorted(~replaced[replaced < NONE] - 1))
                settled = clock.kept if tries <= _TRIES_WITH_EXPIRY else None
                if (too_large := room.overflowing(ledger, update, replaced, self._is_total, settled)).any():
                    made.verdict[written[too_large]] = screening.OVERFLOW
                    continue
            self._mark_late(judged.verdict, sent.marks, written, clock)
            return Admission(update, sent.priced[written], clock, judged.verdict, written)

    def outcome(self, admission: Admission) -> Outcome:
        verdicts = admission.verdict
        counts = np.bincount(verdicts, minlength=LATE + 1).tolist()
        rejected = np.flatnonzero(verdicts > LATE).tolist()
        causes = {
            verdict: self._cause(verdict, admission.clock) for verdict in set(verdicts[rejected].tolist())
        }
        rejections = [RejectedRow(row, *causes[verdicts[row]]) for row in rejected]
        return Outcome(
            admission.update, rejections, counts[DUPLICATE], counts[LATE], counts[ACCEPTED], counts[UNMATCHED]
        )

    def rules(self, now: int) -> Records:
        retention, totals = self._ledger.retention, self._ledger.totals
        lead = min(MAX_LEAD, retention.shortest_time // 10)
        rules = (
            retention.horizon(self._ledger.clock.kept),
            UNBOUNDED // 2 if retention.is_everything else retention.stream_count,
            retention.total_count,
            retention.time if retention.is_by_time_alone else 0,
            now + lead if retention.time else UNBOUNDED,
            self._options.on_duplicate == "replace",
            not retention.is_everything and totals["has_adds"] and totals["has_forgotten"],
            retention.time > 0,
            totals["accepted"],
            0,
        )
        return np.array([rules], screening.RULES)

    def _screen(self, made: Offer, priced: Int64Array, now: int) -> tuple[Sent, Judged]:
        ledger, size, said = self._ledger, len(made.op), made.update.marks
        has_ids = bool(said.id_low.any())
        changing = ["op", "time", "serial", "overall"]
        changing += ["content", "first_content", "version", "position"] if has_ids else []
        marks = said._replace(**{name: getattr(said, name).copy() for name in changing})
        streams = ledger.stream_numbers(made.update.streams)
        sent = Sent(marks, made.op, priced.copy(), made.replayed, streams, ledger.accepted(streams))
        effect, state = np.zeros((2, size), np.uint8)
        source, replaced = np.empty((2, size), np.int32)
        judged = Judged(made.verdict.copy(), effect, source, replaced, new_table(size * has_ids), state)
        screening.screen(ledger.book, sent, self.rules(now), np.zeros(2, screening.KNOWN), judged)
        return sent, judged

    def _as_new_orders(self, made: Offer) -> Admission | None:
        """The usual file, or input without ids, has nothing to judge, and so need not compile `screen`."""
        ledger, update, size = self._ledger, made.update, len(made.op)
        if ledger.clock_window or made.op.any() or made.verdict.any():
            return None
        marks = update.marks
        if marks.id_low.any() and (ledger.totals["held"] or not np.diff(np.sort(marks.id_low)).all()):
            return None
        if not room.surely_fits(ledger, update, self._is_total):
            return None
        rows, accepted = np.arange(size), ledger.accepted(ledger.stream_numbers(update.streams))
        serial = rows + 1
        if len(accepted) > 1:
            turn = np.argsort(marks.stream.astype(np.min_scalar_type(len(accepted))), kind="stable")
            serial[turn] = rows + 1 - starts(np.bincount(marks.stream))[marks.stream[turn]]
        marks = marks._replace(
            serial=serial + accepted[marks.stream], overall=rows + (ledger.totals["accepted"] + 1)
        )
        return Admission(
            update._replace(marks=marks), priced_hashes(update), ledger.clock, made.verdict, rows
        )

    def _are_undatable(self, made: Offer, now: int) -> BoolArray:
        """Among orders of the past, one without a time cannot be taken for an order of the present."""
        ledger, marks = self._ledger, made.update.marks
        is_timed = marks.op & TIMED != 0
        is_undated: BoolArray = ~is_timed & (made.op == 0)
        if not ledger.retention.time or not is_undated.any():
            return np.zeros(len(is_timed), np.bool_)
        states = ledger.orders["state"][-len(ledger.clock.recent) :]
        timed = np.count_nonzero(is_timed) + np.count_nonzero(states & TIMED)
        newest = max(int(marks.time[is_timed].max(initial=NO_TIME)), ledger.clock.end)
        is_past = 2 * timed > len(is_timed) + len(states) and newest < now - ledger.retention.time
        if is_past and marks.id_low.any():  # a known id keeps its time
            streams = ledger.stream_numbers(made.update.streams)[marks.stream]
            is_undated &= ledger.find(streams, marks.id_low, marks.id_high) == NONE
            is_undated &= ~np.isin(marks.id_low, marks.id_low[is_timed & (marks.id_low != 0)])
        return is_undated & is_past

    def _strays(
        self, made: Offer, dated: Int64Array, arrivals: Int64Array | None, clock: EventClock, now: int
    ) -> Int64Array:
        """The rows that are very far ahead of those after them. A live order among old ones only waits."""
        longest, marks = self._ledger.retention.time, made.update.marks
        if not longest or len(dated) <= FOLLOWERS:
            return dated[:0]
        is_far = marks.time[dated] > clock.end + max(longest, DAY)
        followed = np.flatnonzero(~is_far)[-FOLLOWERS:]
        rows = dated[: followed[0] if len(followed) == FOLLOWERS else 0]
        rows = rows[is_far[: len(rows)]]
        is_prompt = np.abs(marks.time[rows] - (now if arrivals is None else arrivals[rows])) <= MAX_LEAD
        is_live = is_prompt & (marks.op[rows] & TIMED != 0) & (marks.time[rows] > now - DAY)
        strays: Int64Array = rows[~is_live]
        return strays

    def _written(self, made: Offer, marks: Marks, judged: Judged, written: Int64Array, end: int) -> Update:
        rows, names = made.update.rows, made.update.names
        if len(written) < len(made.op):
            marks = Marks._make(column[written] for column in marks)
        if judged.verdict.any():
            source = np.where(marks.op & KIND < CANCEL, judged.source[written], NONE).astype(np.int64)
            stored, stored_names = self._ledger.store.copied(source[source > NONE])
            if stored_names:
                (numbers := ItemNumbers()).number(names)
                stored, names = stored._replace(item=numbers.number(stored_names)[stored.item]), numbers.text
            picks = np.where(source == NONE, len(made.op), ~source - 1)
            picks[source > NONE] = len(made.op) + 1 + np.arange(len(stored.start) - 1)
            rows = take_rows(join_rows([rows, _NO_ENTRIES, stored]), picks)
            names, item = drop_unused(names, rows.item)
            rows = rows._replace(item=item)
        # What has no time of its own in the window is remembered for a window from now on.
        is_loose = (marks.op & KIND == CANCEL) | (marks.op & UNPLACED != 0) | (marks.op == ERASE)
        np.maximum(marks.time, end, out=marks.time, where=is_loose)
        streams = made.update.streams
        if len(streams) > 1:
            streams, stream = drop_unused(streams, marks.stream.astype(np.int32))
            marks = marks._replace(stream=stream.astype(np.int64))
        return Update(rows, names, marks, streams)

    def _mark_late(self, verdicts: UInt8Array, marks: Marks, written: Int64Array, clock: EventClock) -> None:
        """Those that are kept, but that the window had passed when they came."""
        if not self._ledger.retention.is_by_time_alone or clock.end == NO_TIME:
            return
        rows = written[(verdicts[written] == ACCEPTED) & (marks.op[written] & KIND < CANCEL)]
        times = marks.time[rows]
        reached = np.maximum.accumulate(np.where(times <= clock.end, times, NO_TIME))
        reached = np.maximum(reached, min(self._ledger.clock.end, clock.end))
        verdicts[rows[times + self._ledger.retention.time <= reached]] = LATE

    def _cause(self, verdict: int, clock: EventClock) -> tuple[Reason, str]:
        around = "" if clock.end == NO_TIME else f", which end at {spell_time(clock.end, 'seconds')}"
        most = to_amount(MAX_TOTAL, self._ledger.decimals)
        return {
            screening.CONFLICT: (
                Reason.CONFLICT,
                'its id is already counted with other content; send "op": "replace", or set '
                "--on-duplicate replace",
            ),
            screening.CANCELLED: (Reason.CANCELLED, "its id was cancelled; a new order needs a new id"),
            screening.FUTURE_TIME: (
                Reason.FUTURE_TIME,
                "its time is too far ahead of the clock; check the sender's clock and --timezone",
            ),
            screening.MISSING_TIME: (
                Reason.MISSING_TIME,
                f"it has no time, and the present is far ahead of the orders around it{around}",
            ),
            screening.STRAY_TIME: (
                Reason.STRAY_TIME,
                f"its time is far ahead of the orders around it{around}",
            ),
            screening.NO_ORDER: (Reason.BAD_ID, "the line does not name its order"),
            screening.TOO_MANY_LINES: (
                Reason.TOO_MANY_ITEMS,
                f"its order would have over {MAX_LINES:,} lines",
            ),
            screening.OVERFLOW: (
                Reason.OVERFLOW,
                f"with it, the amounts would add up to over {most:.3g}, which 64 bits cannot hold at "
                f"{self._ledger.decimals} decimals; use fewer --decimals, or a shorter --window",
            ),
        }[verdict]


def name_transaction(batch: Batch, row: int) -> str:
    order_id = batch.ids[row] if batch.ids else None
    what = "line" if batch.are_lines else "transaction"
    return f"{what} {row + 1}" + ("" if order_id is None else f" (id {order_id!r})")
