"""Makes a `PatternSet` of an output message, so that the library's writers can take it."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from miner.patterns import Itemsets, PatternSet
from miner.query import Query
from miner.rows import starts
from worker.cli.view.ranking import Message
from worker.cli.view.wording import exact_places


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Revived(PatternSet):
    """A message states each lift, and not the supports of single items that it came from."""

    lifts: NDArray[np.float64]

    def lift(self) -> NDArray[np.float64]:
        return self.lifts


def revived(message: Message) -> PatternSet:
    patterns = message["patterns"]
    utilities = [Decimal(pattern["utility"]) for pattern in patterns]
    parts = [Decimal(part) for pattern in patterns for part in pattern.get("parts", ())]
    decimals = max(map(exact_places, utilities + parts), default=0)
    names, item = np.unique(
        np.array([name for pattern in patterns for name in pattern["items"]], object), return_inverse=True
    )

    def units(amounts: list[Decimal]) -> NDArray[np.int64]:
        return np.array([int(amount.scaleb(decimals)) for amount in amounts], np.int64)

    return _Revived(
        itemsets=Itemsets(
            starts(np.array([len(pattern["items"]) for pattern in patterns], np.int64)),
            item.astype(np.int32),
            units(utilities),
            np.array([pattern["support"] for pattern in patterns], np.int64),
        ),
        names=names.tolist(),
        item_support=np.zeros(0, np.int64),
        decimals=decimals,
        query=Query(**message["query"]),
        min_utility=Decimal(message["min_utility"]),
        reason=message["reason"],
        transactions=message["transactions"],
        total_utility=Decimal(message["total_utility"]),
        window=None,
        parts=units(parts),
        lifts=np.array([pattern.get("lift", 1) for pattern in patterns], np.float64),
    )
