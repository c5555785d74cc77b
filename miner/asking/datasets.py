"""Finds the dataset that a view and a stream are about. One lasts for as long as a miner uses it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from miner.asking.dataset import Dataset, Shared
from miner.catalog import column_key
from miner.common import times
from miner.errors import BadSetting
from miner.ledger.filters import Descriptions, MatchKind
from miner.ledger.ledger import Ledger
from miner.ledger.levels import Level
from miner.ledger.live_history import LiveHistory
from miner.ledger.retention import Extent
from miner.ledger.selection import LastBefore, Selection
from miner.options import Options
from miner.query import Filters
from miner.view import View, window_for
from miner.window import spell_window

_MAKING_TIMES = 2  # its rows are copied out of the ledger, and then into its store


def can_change_dataset(view: View) -> bool:
    """Whether new orders or a new catalog can make the view need another dataset.

    A comparison from `since` on is as long as the time since then. At a level, a term that names a group
    today may name an item tomorrow, which must then stand for itself.
    """
    query = view.query
    return bool((query.compares and query.since) or (view.level and query.terms))


class Datasets:
    """A stream of None stands for all streams as one."""

    def __init__(
        self,
        ledger: Ledger,
        options: Options,
        shared: Shared,
        descriptions: Descriptions,
        outliers: dict[int, str],
    ) -> None:
        self._ledger, self._options, self._shared = ledger, options, shared
        self._descriptions, self._outliers = descriptions, outliers
        self.has_all_streams = True  # unlike those of one shard among several
        self._selections: WeakValueDictionary[object, Selection] = WeakValueDictionary()
        self._datasets: WeakValueDictionary[tuple[Selection, str | None], Dataset] = WeakValueDictionary()

    @property
    def tracked_patterns(self) -> int:
        return sum(dataset.counters.get("tracked_patterns", 0) for dataset in list(self._datasets.values()))

    def find(self, view: View, stream: str | None, reserve: Callable[[int], None] | None = None) -> Dataset:
        """`reserve` is told of the bytes that making it will take, and may raise."""
        with self._shared.rows:
            key = self.selection(view, stream), stream
            if not (dataset := self._datasets.get(key)):
                if reserve:
                    reserve(_MAKING_TIMES * key[0].nbytes(stream) * (1 + view.query.compares))
                dataset = self._datasets[key] = Dataset(LiveHistory(*key), self._shared, view.query)
            return dataset

    def selection(self, view: View, stream: str | None) -> Selection:
        window, until = window_for(view.query, view.window)
        selection = self._selection(Extent.of(window, view.total, until), view, stream is None)
        if view.query.compares and view.query.since and view.query.period:  # so that the lengths are the same
            window = selection.window_since(view.query.period[0], stream)
            return self._selection(selection.extent._replace(window=window), view, stream is None)
        return selection

    def _selection(self, extent: Extent, view: View, is_of_all_streams: bool) -> Selection:
        window, column = extent.window, view.level and column_key(view.level)
        picking = self._picking_items(view.query, column) if column else None
        key = extent, column, picking, is_of_all_streams
        if selection := self._selections.get(key):
            return selection
        ledger, options = self._ledger, replace(self._options, window=window, level=view.level)
        if not ledger.retention.covers(extent):
            kept = " and ".join(spell_window(one.window or 0) for one in ledger.retention.longest)
            asked = "everything" if window is None else spell_window(window)
            raise BadSetting(
                "window",
                f"is {asked}, but only the last {kept} is kept, so ask for a window of that kind and at most "
                "that length",
            )
        level = Level(partial(self._descriptions.replacements, picking, column)) if picking else None
        if extent.is_count_until:
            kind, membership = LastBefore, ledger.membership(ledger.retention.holding(extent), times.now())
        else:
            kind, membership = Selection, ledger.membership(extent, times.now())  # type: ignore[assignment]
        selection = self._selections[key] = kind(ledger, options, extent, membership, level, self._outliers)
        return selection

    def _picking_items(self, filters: Filters, level: str) -> Filters:
        """The terms that can make an item stand for itself, and so need orders of their own at this level."""
        matches = self._descriptions.resolve(filters, level).matches
        return Filters(exclude=[term for term in matches if matches[term].by != MatchKind.LEVEL_VALUE])
