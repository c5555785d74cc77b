"""Many streams under many windows and levels, on one clock. Input is judged and kept once."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any

import numpy as np
from xxhash import xxh3_64

from miner.asking import small
from miner.asking.dataset import Shared
from miner.asking.datasets import Datasets, can_change_dataset
from miner.asking.stream_miner import StreamMiner
from miner.batch import NO_TIME, Batch
from miner.catalog import column_key
from miner.common import times
from miner.common.amounts import MAX_TOTAL
from miner.common.stats import Size, Work
from miner.engine.iihum.refresh.policy import FEW_ENTRIES
from miner.errors import BadInput, BadSetting, Reason, TotalOverflow
from miner.ledger.admission import Admitter, mark_late, name_transaction
from miner.ledger.changes import ChangedStreams
from miner.ledger.clock import DAY, Clock, Readings
from miner.ledger.filters import Descriptions
from miner.ledger.ledger import Ledger
from miner.ledger.membership import BY_TIME
from miner.ledger.outliers import OutlierIds, name_order
from miner.ledger.retention import SPARE_ORDERS, Extent, Retention
from miner.ledger.selection import Selection
from miner.ledger.update import TIMED, Outcome, Update
from miner.ledger.versions import LATE
from miner.native.interrupts import Uninterrupted
from miner.options import Options
from miner.patterns import PatternSet
from miner.query import Budget
from miner.view import TOTAL, View, window_for

_BUDGET, _OPTIONS = Budget(), Options()
_SMALL_KEPT = 32  # so that a run of questions about one small stream builds it once


class Streams:
    """A batch names each row's stream, and each view has its own query, window and level.

    It contains the streams that have an order. One costs nothing until it is asked. Threads take turns.
    """

    def __init__(
        self,
        views: Sequence[View],
        options: Options = _OPTIONS,
        engine: str = "iihum",
        budget: Budget = _BUDGET,
    ) -> None:
        if engine not in ("iihum", "fuup"):
            raise BadInput(f"engine is {engine!r}, but must be 'iihum' or 'fuup'")
        self.views, self.options = {view.name: view for view in views}, options
        if not views or len(self.views) < len(views):
            raise BadSetting("views", "must be one or more, each with a name of its own")
        extents = {view.name: _extents(view, view.query.compares) for view in views}
        kept = kept_extents(views, options.compare)
        self._ledger, self._is_total = Ledger(kept, options.decimals), any(view.total for view in views)
        self._descriptions, self._outliers = Descriptions(self._ledger, len(views)), OutlierIds()
        self._windows = {
            name: [self._ledger.membership(one, 0) for one in some] for name, some in extents.items()
        }
        self._changes = ChangedStreams({view: self._windows[view.name] for view in views})
        self._lacks_orders: dict[str, bool] = {}  # by view, as of the last `take_changed`
        self._open(engine, budget)

    def __getstate__(self) -> dict[str, Any]:
        shared = self.shared
        with shared.turn:
            built = dict.fromkeys(["datasets", "_large", "_small", "_selections"])
            return vars(self) | built | {"shared": (shared.engine, shared.budget)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(*state["shared"])

    def __contains__(self, stream: str) -> bool:
        return stream in self._ledger.numbers

    def __iter__(self) -> Iterator[str]:
        with self.shared.rows:
            return iter(list(self._ledger.numbers))

    def __len__(self) -> int:
        return len(self._ledger.numbers)

    def add(self, batch: Batch, now_ms: int | None = None) -> Outcome:
        """Count all of a batch or, if a transaction is bad, none."""
        return self._count(batch, now_ms, is_whole=True)

    def accept(self, batch: Batch, now_ms: int | None = None) -> Outcome:
        """Count the good transactions of a batch, and report the others."""
        return self._count(batch, now_ms, is_whole=False)

    def advance(self, now_ms: int, is_live: bool = True) -> bool:
        """Time has gone on. If all input so far is in, and it `is_live`, time windows end at the present.

        Returns whether they have moved.
        """
        if is_live:  # also without a time window, since a question may bring one
            self._ledger.clock.present = now_ms
        if not self._ledger.has_clock:
            return False
        with self._changing():
            if has_moved := self._ledger.read_clock(now_ms):
                self._move()
        return has_moved

    def start_clock(self) -> None:
        """Keep the days of the orders from now on, as a question with a time window needs."""
        with self.shared.rows:
            self._ledger.start_clock()

    def share_clock(self, readings: Readings, now_ms: int) -> None:
        """These orders are one shard's, and the clock of all shards reads so."""
        if self._ledger.has_clock and readings != self._ledger.clock.shared:
            with self._changing():
                self._ledger.clock.shared = readings
                self._ledger.read_clock(now_ms)
                self._move()

    @property
    def clock(self) -> Clock:
        return self._ledger.clock

    def clock_summary(self, until: int | None = None) -> dict[str, Any]:
        """What `read_together` needs of this shard."""
        with self.shared.rows:
            return self._ledger.clock_summary(until)

    def restore(self, update: Update) -> None:
        """Take in what was accepted earlier. Call `resume` before the next question."""
        with self._changing():
            self._ledger.enter(update)

    def export(self, with_places: bool) -> Iterator[Update]:
        """Updates from which `restore` makes the same orders."""
        return self._ledger.export_all(with_places)

    def stored(self) -> dict[str, Any]:
        """All that must be stored beside the updates, as JSON can hold it."""
        return self._ledger.stored()

    def resume(self, stored: Mapping[str, Any]) -> None:
        with self._changing():
            self.set_unpriced(stored.get("unpriced", self._ledger.unpriced))
            self._ledger.resume(stored, times.now())
            self._move()
            self._ledger.resume_counts(stored)

    def set_unpriced(self, orders: Mapping[str, int]) -> None:
        """So many orders of each stream wait for the catalog, which results must say."""
        with self.shared.rows:
            old, self._ledger.unpriced = self._ledger.unpriced, Counter(orders)
            if changed := [name for name in old | self._ledger.unpriced if old[name] != orders.get(name, 0)]:
                for view in self.views.values():
                    self._changes.note(view, filter(None, changed))

    @property
    def unpriced(self) -> int:
        return self._ledger.unpriced.total()

    @property
    def waiting(self) -> int:
        """How many orders are later than the clock, and so do not count yet. It never waits for a change."""
        return len(self._ledger.waiting()) if self._ledger.has_clock else 0

    def explain_waiting(self) -> str:
        """A sentence that names the latest of the orders that are `waiting`."""
        with self.shared.rows:
            ledger, waiting = self._ledger, self._ledger.waiting()
            number = int(waiting[ledger.orders["time"][waiting].argmax()])
            time, end = int(ledger.orders["time"][number]), ledger.clock.end
            is_timed = ledger.orders["state"][number] & TIMED
            has = f"has the time {times.spell_time(time, 'seconds')}" if is_timed else "has no time"
            ends = "" if end == NO_TIME else f", and the window ends at {times.spell_time(end, 'seconds')}"
            others = f". So do {len(waiting) - 1:,} more" if len(waiting) > 1 else ""
            return f"{name_order(ledger, number, self._outliers)} {has}{ends}, so it waits uncounted{others}"

    @property
    def decimals(self) -> int:
        return self._ledger.decimals

    @decimals.setter
    def decimals(self, decimals: int) -> None:
        assert not self._ledger.totals["entries"], "amounts that are kept would change"
        self._ledger.decimals = decimals

    def describe(
        self, labels: Mapping[str, str] | None = None, levels: Mapping[str, Mapping[str, str]] | None = None
    ) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
        """Note items' labels, and their values in columns such as category. "" takes one away.

        Returns those that are new.
        """
        with self.shared.turn, self.shared.rows:
            known, views = self._descriptions, self.views.values()
            before = [known.resolve(view.query, view.level) for view in views]
            new_labels = known.merge(None, labels or {})
            merged = {
                column_key(name): known.merge(column_key(name), own) for name, own in (levels or {}).items()
            }
            new_levels = {column: new for column, new in merged.items() if new}
            sold = self._ledger.store.names.numbers.keys()
            is_sold = not all(map(sold.isdisjoint, [new_labels, *new_levels.values()]))
            for view, old in zip(views, before, strict=True):
                may_matter = is_sold or view.query.terms or view.query.across
                if may_matter and (new := known.resolve(view.query, view.level)) is not old and new != old:
                    self._changes.note(view, self)
            return new_labels, new_levels

    @property
    def labels(self) -> dict[str, str]:
        return self.shared.labels

    @property
    def levels(self) -> dict[str, dict[str, str]]:
        return {column: values for column, values in self._descriptions.columns.items() if values}

    def count_active(self) -> int:
        """How many streams have an order that some window holds, or waits to."""
        with self.shared.rows:
            return self._ledger.count_active_streams()

    def names(self, view: str = "") -> list[str]:
        return [TOTAL] if self._view(view).total else list(self)

    def take_changed(self) -> dict[str, list[str]]:
        """For each view, the streams whose result may have changed since the last call."""
        with self.shared.rows:
            self._note_coverage()
            return self._changes.take()

    def transactions(self, view: str, stream: str) -> int:
        membership, number = self._windows[view][0], self._ledger.numbers.get(stream)
        if self.views[view].total and stream == TOTAL:
            return int(membership.tally(None)["transactions"])
        return 0 if number is None else int(membership.tally(number)["transactions"])

    def lacks_orders(self, view: str) -> bool:
        """Whether its time window, or the one that it compares with, reaches back past the orders."""
        ledger, membership = self._ledger, self._windows[view][-1]
        if membership.measure != BY_TIME or ledger.end_of(membership) == NO_TIME:
            return False
        start = ledger.end_of(membership) - membership.length
        return ledger.deleted_through > start or (
            self.views[view].query.compares and ledger.clock.begin(membership.ending) - start > DAY
        )

    @property
    def items(self) -> list[str]:
        """Of all orders that are held, in any stream and window."""
        with self.shared.rows:
            return list(self._ledger.store.names.text)

    def has(self, view: str, stream: str) -> bool:
        return stream == TOTAL if self._view(view).total else stream in self

    def miner(
        self, view: str | View, stream: str, reserve: Callable[[int], None] | None = None
    ) -> StreamMiner:
        """Of one stream, or of `TOTAL` in a total view. An unknown stream is empty.

        The view is named, or is any other that looks no further back than what is kept. For such a one,
        `reserve` is first told of the bytes that its dataset will need, and may raise.
        """
        view = self._view(view) if isinstance(view, str) else view
        with self.shared.rows:
            own = _stream_in(view, stream)
            if own is None and len(self) > 1 and self._passes_64_bits():
                raise TotalOverflow(
                    "the streams' amounts together are too large to add exactly; shorten the window"
                )
            if view != self.views.get(view.name):
                _kept = self.datasets.find(view, own, reserve)  # until the miner refers to it
                return StreamMiner(self.datasets, view, own)
            key = view.name, own
            miner = self._large.pop(key, None) or self._small.pop(key, None)
            miner = miner or StreamMiner(self.datasets, view, own)
            (self._large if miner.history.store.entries >= FEW_ENTRIES else self._small)[key] = miner
            if len(self._small) > _SMALL_KEPT:
                del self._small[next(iter(self._small))]
            return miner

    def patterns(
        self,
        view: str,
        stream: str,
        budget: Budget | None = None,
        stop: Event | None = None,
        *,
        explain: bool = False,
    ) -> PatternSet:
        """The view's result for a stream. A small stream's comes straight from the ledger's rows."""
        chosen = self._view(view)
        own = _stream_in(chosen, stream)
        if not explain and (view, own) not in self._large and small.serves(chosen.query):
            with self.shared.turn, self.shared.rows:
                if view not in self._selections or can_change_dataset(chosen):
                    self._selections[view] = self.datasets.selection(chosen, own)
                result = small.search_stream(self._selections[view], own, chosen.query, budget, self.shared)
            if result is not None:
                return result
        return self.miner(view, stream).patterns(budget, stop, explain=explain)

    @property
    def retention(self) -> Retention:
        return self._ledger.retention

    def needs(self, newest: int, opened: int) -> bool:
        """Whether a stored update is needed, given its `newest` time and the orders `opened` by then."""
        return newest > self._ledger.horizon or opened > self.opened - SPARE_ORDERS

    @property
    def opened(self) -> int:
        return int(self._ledger.totals["opened"])

    def trimmed(self, update: Update) -> Update:
        """An earlier update without the orders that have been forgotten; itself, if there are none."""
        with self.shared.rows:
            is_held = self._ledger.holds(update)
        return update if is_held.all() else update.take(np.flatnonzero(is_held))

    @property
    def size(self) -> Size:
        """Of all streams, in the longest window."""
        with self.shared.rows:
            store = self._ledger.store
            items = int(np.count_nonzero(store.totals["support"]))
            return Size(store.transactions, items, store.entries, self.datasets.tracked_patterns)

    def digest(self) -> str:
        """It is the same wherever the same orders were added in the same way, under the same views."""
        with self.shared.rows:
            ledger, store = self._ledger, self._ledger.store
            texts = self.views, self.decimals, ledger.names, store.names.text, self.labels, self.levels
            digest, entries = xxh3_64(ascii(texts).encode()), store.stored_entries
            start, item, utility = store.rows
            columns = [ledger.orders[name] for name in ("state", "time", "stream")]
            columns.append(ledger.customers(np.arange(ledger.orders.size, dtype=np.int32)))
            for array in start[: store.row_count], item[:entries], utility[:entries], *columns:
                digest.update(np.ascontiguousarray(array).data)
            return digest.hexdigest()

    @property
    def work(self) -> Work:
        return self.shared.work

    def _open(self, engine: str, budget: Budget) -> None:
        self.shared = shared = Shared(
            engine, budget, self._descriptions.labels, self._descriptions.resolve, self._descriptions.code_of
        )
        self.datasets = Datasets(self._ledger, self.options, shared, self._descriptions, self._outliers)
        # The views' miners, by view and stream. A small one is quick to make again, so only the latest stay.
        self._large: dict[tuple[str, str | None], StreamMiner] = {}
        self._small: dict[tuple[str, str | None], StreamMiner] = {}
        self._selections: dict[str, Selection] = {}  # by view

    def _view(self, name: str) -> View:
        if name not in self.views:
            raise BadSetting("view", f"is {name!r}, but the views are {', '.join(map(repr, self.views))}")
        return self.views[name]

    def _count(self, batch: Batch, now_ms: int | None, is_whole: bool) -> Outcome:
        ledger, now = self._ledger, times.now() if now_ms is None else now_ms
        with self.shared.turn:
            self.shared.require_sound()
            admitter = Admitter(
                batch.with_decimals(ledger.decimals), ledger, self.options, self._is_total, now
            )
            update, verdicts, owner, edited = admitter.admit()
            rejections = admitter.rejections(verdicts)
            if is_whole and rejections:
                row, reason, detail = rejections[0]
                error = TotalOverflow if reason == Reason.OVERFLOW else BadInput
                raise error(f"{name_transaction(batch, row)}: {detail}")
            with self._changing("The whole batch was counted."):
                labels, levels = (
                    self.describe(batch.labels, batch.levels) if batch.labels or batch.levels else ({}, {})
                )
                end_before, known = ledger.clock.end, ledger.orders.size
                numbers = ledger.enter(update)
                if update.erases:
                    ledger.truncated_at = admitter.truncated_at
                ledger.read_clock(now)
                ledger.remember(update, edited, numbers, now)
                ledger.move()
                mark_late(ledger, verdicts, owner, numbers, known, end_before)
                self._outliers.note(batch, update, owner, ledger.clock.end if ledger.has_clock else None)
                self._after_move()
            counted, unmatched, duplicates, late = np.bincount(verdicts, minlength=LATE + 1)[
                : LATE + 1
            ].tolist()
            return Outcome(update, rejections, duplicates, late, counted, unmatched, labels, levels)

    def _move(self) -> None:
        self._ledger.move()
        self._after_move()

    @contextmanager
    def _changing(self, note: str = "") -> Iterator[None]:
        shared = self.shared
        with shared.turn, shared.rows, self._ledger.store.lock, Uninterrupted(note):
            shared.require_sound()
            shared.is_broken = True
            yield
            shared.is_broken = False

    def _passes_64_bits(self) -> bool:
        """A total that was added to a group may find more than was ever checked."""
        ledger = self._ledger
        return ledger.streams["magnitude"].sum() > MAX_TOTAL and ledger.counted_magnitude() > MAX_TOTAL

    def _note_coverage(self) -> None:
        """A window can come to be covered, or cease to be, while a stream's own orders stay the same."""
        for view in self.views.values():
            lacks = self.lacks_orders(view.name)
            if lacks != self._lacks_orders.setdefault(view.name, lacks):
                self._changes.note(view, self)
            self._lacks_orders[view.name] = lacks

    def _after_move(self) -> None:
        self._ledger.compact_if_wasteful()
        self._changes.collect(self._ledger.names)
        for key in [key for key in self._large if key[1] is not None and key[1] not in self]:
            del self._large[key]


def _stream_in(view: View, stream: str) -> str | None:
    """None for all streams as one."""
    return None if view.total and stream == TOTAL else stream


def kept_extents(views: Sequence[View], compare: bool) -> list[Extent]:
    return [extent for view in views for extent in _extents(view, view.query.compares or compare)]


def _extents(view: View, with_previous: bool) -> list[Extent]:
    """Its window, and the one that also holds the window before."""
    window, until = window_for(view.query, view.window)
    extent = Extent.of(window, view.total, until)
    if extent.is_count_until:
        return [Extent(None)]
    return [extent, extent.doubled()] if with_previous and window else [extent]
