"""Mining by enumeration: slow, and plainly right."""

from collections import Counter
from decimal import Decimal
from itertools import combinations
from math import sqrt


def all_patterns(transactions):
    """Utility and support of every itemset, given transactions as dicts from item to amount."""
    utility, support = Counter(), Counter()
    for transaction in transactions:
        for size in range(1, len(transaction) + 1):
            for items in combinations(sorted(transaction), size):
                utility[items] += sum(transaction[item] for item in items)
                support[items] += 1
    return [(items, Decimal(utility[items]), support[items]) for items in support]


def is_closed(items, transactions, exclude):
    holders = [set(transaction) for transaction in transactions if set(items) <= set(transaction)]
    return set.intersection(*holders) - set(exclude) == set(items)


def chance(items, utility, support, transactions, decimals=6):
    """A pattern's expected support, its surplus, and whether it is clear."""
    lines, supports = sum(map(len, transactions)), Counter(i for t in transactions for i in t)
    expected = 0.0
    for item in items:
        rest = set(items) - {item}
        places = sum(len(t) - len(rest) for t in transactions if rest <= t.keys())
        expected = max(expected, places * supports[item] / (lines - sum(supports[i] for i in rest)))
    surplus = Decimal(round(float(utility * 10**decimals) * (1 - expected / support))).scaleb(-decimals)
    return expected, surplus, len(items) > 1 and support - expected >= 3 * sqrt(support)


def ranking(transactions, query, previous=(), at_least=0):
    """What a miner must report, in order: (items, utility, support), and what the ranking adds."""
    both = [*transactions, *previous] if query.compares else transactions
    gains = sum(max(amount, 0) for transaction in transactions for amount in transaction.values())
    threshold = max(query.min_utility or 0, (query.min_share or 0) * gains, at_least)
    min_support = query.min_support or 1
    if isinstance(min_support, str):
        min_support = Decimal(min_support[:-1]) * len(both) / 100
    now, before = (
        {p[0]: p[1:] for p in all_patterns(ts)} for ts in (transactions, both[len(transactions) :])
    )
    keyed = []
    for items in now | before:
        (utility, support), (earlier, times) = now.get(items, (0, 0)), before.get(items, (0, 0))
        change = {"loss": -utility, "rise": utility - earlier, "fall": earlier - utility}
        key, bounded = change.get(query.rank, utility), -utility if query.rank == "loss" else utility
        if (
            key > 0
            and (not query.has_threshold or bounded > 0)
            and (not threshold or bounded >= threshold)
            and (query.min_size or 1) <= len(items) <= (query.max_size or len(items))
            and support + times >= min_support
            and set(query.include) <= set(items)
            and (not query.include_any or set(query.include_any) & set(items))
            and not set(query.exclude) & set(items)
            and (not query.closed or is_closed(items, both, query.exclude))
        ):
            added, first = (earlier, times) if query.compares else (), 0
            if query.rank == "surplus":
                added = _, surplus, clear = chance(items, utility, support, transactions)
                first = 1 + surplus if clear else 0
            keyed.append(((-first, -key, len(items), items), (items, utility, support, *added)))
    listed, repeats = [], Counter()
    for _, pattern in sorted(keyed):
        limited = set(pattern[0]) - {*query.include, *query.include_any}
        if not query.max_repeats or all(repeats[item] < query.max_repeats for item in limited):
            listed.append(pattern)
            repeats.update(limited)
    return listed[: query.top_k]


def answer(transactions, query, at_least=0, previous=()):
    """What a miner must report, as (items, utility, support) in order."""
    return [pattern[:3] for pattern in ranking(transactions, query, previous, at_least)]


def with_measures(result):
    """A result in the form of `ranking`."""
    return [(*pattern, *(getattr(pattern, name) for name in result.measures)) for pattern in result]
