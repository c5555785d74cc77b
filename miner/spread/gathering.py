"""Mines the shards' transactions in one place, where they are less to send than their candidates.

A shard cannot judge support. In a short window, each long basket gives it thousands of patterns to list.
"""

from collections.abc import Sequence
from threading import Event

import numpy as np

from miner.asking.dataset import Dataset, Shared
from miner.asking.standing import StandingQuery
from miner.ledger.history import History
from miner.ledger.store import Store
from miner.options import Options
from miner.patterns import PatternSet
from miner.query import Budget, Query
from miner.spread.messages import Report, Request, Transactions
from miner.window import Span

MOST_ENTRIES = 2_000_000  # of all shards: 24 MB to send
_ENTRIES_A_CANDIDATE = 16  # that take about as long in a round
_FEW_CANDIDATES = 5_000


def limit(candidates: int, entries: Sequence[int]) -> int:
    """Given each shard's entries, how many of all to gather from now on; 0 if candidates are cheaper."""
    worth = min(_ENTRIES_A_CANDIDATE * candidates, MOST_ENTRIES)
    most = min(max(worth, 2 * sum(entries)), MOST_ENTRIES)
    is_cheaper = candidates > _FEW_CANDIDATES and sum(entries) < worth
    return most if is_cheaper and max(entries) <= shard_limit(most, len(entries)) else 0


def shard_limit(most: int, shards: int) -> int:
    """So that shards which all grow at once do not send too much."""
    return min(most, 4 * MOST_ENTRIES // shards)


def transactions(history: History, query: Query) -> list[Transactions]:
    """Those that the query looks at: of the window and, if it compares, of the one before."""
    sent = []
    for own in filter(None, [history, history.previous if query.compares else None]):
        rows = np.flatnonzero(own.store.arena.live[: own.store.row_count])
        if own is history and (is_within := own.within(query.period)):
            rows = rows[is_within(rows)]
        entries, names = own.store.copied(rows)
        sent.append(Transactions(entries, names, own.times(rows), own.customers(rows)))
    return sent


def mine(
    reports: Sequence[Report], request: Request, span: Span | None, budget: Budget, stop: Event | None
) -> PatternSet | None:
    """None if a shard has grown too large to send its transactions."""
    sent, history = [report.transactions for report in reports], None
    if not all(sent):
        return None
    for parts in reversed(list(zip(*sent, strict=True))):
        store, times = Store(), np.concatenate([part.times for part in parts])
        for part in parts:
            store.add(part.rows, part.names)
        customers = np.concatenate([part.customers for part in parts])
        history = History.of(Options(decimals=reports[0].decimals), store, times, span, history, customers)
    assert history
    dataset = Dataset(history, Shared("iihum", budget, {}), request.query)
    return StandingQuery(dataset, request.query, once=True).search(budget, stop, request.explain)
