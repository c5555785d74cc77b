"""Mining by enumeration: slow, and plainly right."""

from collections import Counter
from decimal import Decimal
from itertools import combinations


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


def answer(transactions, query, at_least=0):
    """What a miner must report, as (items, utility, support) in order."""
    gains = sum(max(amount, 0) for transaction in transactions for amount in transaction.values())
    threshold = max(query.min_utility or 0, (query.min_share or 0) * gains, at_least)
    passing = [
        (items, utility, support)
        for items, utility, support in all_patterns(transactions)
        if utility > 0
        and utility >= threshold
        and (query.min_size or 1) <= len(items) <= (query.max_size or len(items))
        and support >= (query.min_support or 1)
        and set(query.include) <= set(items)
        and not set(query.exclude) & set(items)
        and (not query.closed or is_closed(items, transactions, query.exclude))
    ]
    passing.sort(key=lambda pattern: (-pattern[1], len(pattern[0]), pattern[0]))
    return passing[: query.top_k]
