"""What is said about a whole result where only its first patterns are shown or sent."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from miner.patterns import PatternSet


class Summary(NamedTuple):
    patterns: int
    clear: int
    bought_once: int
    commonest: str | None  # the item in most patterns that was not asked for
    commonest_label: str | None
    commonest_patterns: int


def summarize(result: "PatternSet") -> Summary:
    import numpy as np

    _, item, _, support = result.itemsets
    asked, counts = {*result.query.include, *result.query.include_any}, np.bincount(item)
    leaders = np.argsort(-counts, kind="stable")[: len(asked) + 1].tolist()
    name, count = next(
        ((result.names[n], int(counts[n])) for n in leaders if result.names[n] not in asked), (None, 0)
    )
    return Summary(
        patterns=len(result),
        clear=0 if result.clear is None else int(result.clear.sum()),
        bought_once=int(np.count_nonzero(support == 1)),
        commonest=name,
        commonest_label=name and result.labels.get(name, name),
        commonest_patterns=count,
    )
