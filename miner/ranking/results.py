"""Makes a result of a ranking."""

from typing import Any

import numpy as np

from miner.common.amounts import to_amount
from miner.engine.selection import numbers_in
from miner.ledger.history import History
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.store import Store
from miner.native.arrays import Int64Array
from miner.patterns import PatternSet
from miner.query import Query
from miner.ranking.ranker import Ranking
from miner.window import Span


def make_result(
    query: Query,
    ranking: Ranking,
    reason: str | None,
    shown: Store,
    names: ItemNumbers,
    decimals: int,
    span: Span | None,
) -> PatternSet:
    """`names` are those of the store that was searched."""
    supports, least = shown.totals["support"], query.threshold(shown.gains, decimals)
    if names is shown.names:
        supports = supports[names.ranked]
    else:
        supports = np.append(supports, 0)[numbers_in(shown.names, names.ranked_text)]
    return PatternSet(
        itemsets=ranking.itemsets,
        names=names.ranked_text,
        item_support=supports.astype(np.int64),
        decimals=decimals,
        query=query,
        min_utility=to_amount(max(ranking.bar, least) if query.rank == "utility" else least, decimals),
        reason=reason,
        transactions=shown.transactions,
        total_utility=to_amount(shown.net, decimals),
        window=span,
        **ranking.measures,
    )


def about_orders(history: History, query: Query, rows: Int64Array) -> dict[str, Any]:
    """The fields of a `Result` that is about these rows of a history."""
    store, net = history.store, history.store.net
    if len(rows) < store.transactions:
        start = store.arena.start[: store.row_count + 1]
        net = int(np.add.reduceat(store.arena.utility[: start[-1]], start[:-1])[rows].sum())
    return {
        "decimals": history.decimals,
        "query": query,
        "reason": None,
        "transactions": len(rows),
        "total_utility": to_amount(net, history.decimals),
        "window": history.span,
    }
