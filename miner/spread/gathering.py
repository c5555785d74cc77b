"""Brings the shards' transactions to one place, where they are less to send than their candidates.

A shard cannot judge support. In a short window, each long basket gives it thousands of patterns to list.
"""

from collections.abc import Sequence

import numpy as np

from miner.asking.dataset import Dataset, Shared
from miner.engine.selection import names_added
from miner.ledger.filters import merged
from miner.ledger.history import History
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.store import Store
from miner.options import Options
from miner.query import Budget, Query
from miner.spread.messages import ShardOrders, ShardReport
from miner.window import Span

MOST_ENTRIES = 2_000_000  # of all shards: 24 MB to send
MOST_EVER = 4 * MOST_ENTRIES  # however they are shared out, and whatever is asked
_ENTRIES_A_CANDIDATE = 16  # that take about as long in a round
FEW_CANDIDATES = 5_000


def limit(candidates: int, entries: Sequence[int]) -> int:
    """Given each shard's entries, how many of all to gather from now on; 0 if candidates are cheaper."""
    worth = min(_ENTRIES_A_CANDIDATE * candidates, MOST_ENTRIES)
    most = min(max(worth, 2 * sum(entries)), MOST_ENTRIES)
    is_cheaper = candidates > FEW_CANDIDATES and sum(entries) < worth
    return most if is_cheaper and max(entries) <= shard_limit(most, len(entries)) else 0


def shard_limit(most: int, shards: int) -> int:
    """So that shards which all grow at once do not send too much."""
    return min(most, MOST_EVER // shards)


def transactions(history: History, query: Query) -> list[ShardOrders]:
    """Those that the query looks at: of the window and, if it compares, of the one before."""
    sent = []
    for own in filter(None, [history, history.previous if query.compares else None]):
        rows = own.counted(query.period if own is history else None)
        entries, names = own.store.copied(rows)
        sent.append(ShardOrders(entries, names, own.times(rows), own.customers(rows), *own.streams(rows)))
    return sent


def gathered(
    reports: Sequence[ShardReport], query: Query, span: Span | None, budget: Budget
) -> Dataset | None:
    """None if a shard has grown too large to send its transactions."""
    sent, history = [report.transactions for report in reports], None
    if not all(sent):
        return None
    for parts in reversed(list(zip(*sent, strict=True))):
        store, times = Store(), np.concatenate([part.times for part in parts])
        for part in parts:
            store.add(part.rows, part.names)
        customers, names = np.concatenate([part.customers for part in parts]), ItemNumbers()
        streams = np.concatenate([names_added(names, part.stream_names, part.streams) for part in parts])
        options = Options(decimals=reports[0].decimals)
        history = History.of(options, store, times, span, history, customers, (names.text, streams))
    assert history
    item_filter = merged(query, [report.item_filter for report in reports])
    return Dataset(history, Shared("iihum", budget, {}, lambda *_: item_filter, lambda name, _: name), query)
