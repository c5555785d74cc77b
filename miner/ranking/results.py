"""Makes a result of a ranking."""

import numpy as np

from miner.common.amounts import to_amount
from miner.engine.selection import numbers_in
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.store import Store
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
