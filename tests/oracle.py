"""Mining by enumeration: slow, and plainly right."""

from collections import Counter
from decimal import Decimal
from itertools import combinations
from math import ceil, sqrt


def all_patterns(transactions, max_size=None):
    """Utility and support of every itemset, given transactions as dicts from item to amount."""
    utility, support = Counter(), Counter()
    for transaction in transactions:
        for size in range(1, (max_size or len(transaction)) + 1):
            for items in combinations(sorted(transaction), size):
                utility[items] += sum(transaction[item] for item in items)
                support[items] += 1
    return [(items, Decimal(utility[items]), support[items]) for items in support]


class Wanted:
    """What the filters mean, given the items that are sold and a catalog: each item's values, by column."""

    def __init__(self, filters, catalog=None, sold=(), level=None):
        self.filters, self.catalog = filters, catalog or {}
        self.groups = {item: own[level] for item, own in self.catalog.items() if level in own}
        self.values = {
            item: own[filters.across] for item, own in self.catalog.items() if filters.across in own
        }
        for group in set(self.groups.values()):
            members = (item for item in self.groups if self.groups[item] == group)
            if values := sorted(filter(None, (self.catalog[item].get(filters.across) for item in members))):
                self.values[group] = max(values, key=values.count)
        self.matches, self.named, self.apart, self.unmatched = {}, set(), set(), set()
        self.unmatched |= {level} if level and not self.groups else set()
        for term in filters.terms:
            is_name = term in sold or self.catalog.get(term) or term in self.groups.values()
            items = {term} if is_name else self.having("label", term)
            self.named |= items if term not in filters.exclude else set()
            whole = set()
            if not items and "=" in term:
                items = self.having(*term.split("="))
                whole = {group for group in self.groups.values() if self.having(level, group) <= items}
            self.apart |= {item for item in items if self.groups.get(item) not in whole}
            self.matches[term] = items | whole
            self.unmatched |= set() if items else {term}

    def having(self, column, value):
        return {item for item, own in self.catalog.items() if own.get(column) == value}

    def at_level(self, transaction):
        amounts = Counter()
        for item, amount in transaction.items():
            amounts.update({item if item in self.apart else self.groups.get(item, item): amount})
        return Order(amounts, getattr(transaction, "customer", None))

    def holds(self, items, terms):
        return any(self.matches[term] & set(items) for term in terms)

    def allows(self, items):
        values = [self.values[item] for item in items if item in self.values]
        return len(set(values)) == len(values) and not self.holds(items, self.filters.exclude)

    def admits(self, items):
        has_some = not self.filters.include_any or self.holds(items, self.filters.include_any)
        return (
            self.allows(items) and has_some and all(self.holds(items, [one]) for one in self.filters.include)
        )


def is_closed(items, transactions, allows):
    holders = [set(transaction) for transaction in transactions if set(items) <= set(transaction)]
    return not any(allows([*items, other]) for other in set.intersection(*holders) - set(items))


class Order(dict):
    """A transaction with a customer. A plain dict has none."""

    def __init__(self, amounts, customer=None):
        super().__init__(amounts)
        self.customer = customer


def size_bin(size):
    return size if size <= 16 else 16 + sum(size >= ceil(17 * 1.25**step) for step in range(31))


def by_chance(item, rest, transactions, group):
    """How many orders with `rest` would hold the item, at its rate in their group."""
    groups = {}
    for transaction in transactions:
        groups.setdefault(group(transaction), []).append(transaction)
    total = 0.0
    for _, orders in sorted(groups.items()):
        total += sum(rest <= t.keys() for t in orders) * sum(item in t for t in orders) / len(orders)
    return total


def expected_support(items, transactions):
    if len(items) == 1:
        return float(sum(items[0] in t for t in transactions))
    small, large = [t for t in transactions if len(t) <= 16], [t for t in transactions if len(t) > 16]
    estimates, supports = [], []
    for item in items:
        rest = set(items) - {item}
        in_small = by_chance(item, rest, small, len)
        if len(items) <= 3:
            in_small = min(in_small, by_chance(item, rest, small, lambda t, rest=rest: len(t.keys() - rest)))
        estimates.append(by_chance(item, rest, large, lambda t: size_bin(len(t))) + in_small)
        supports.append(sum(rest <= t.keys() for t in transactions))
    return min(max(estimates), *supports)


def trial(items, transactions, min_customers=10):
    """A pattern's `expected`, `customers`, `top_customer_share` and `failed_test`."""
    given, support = Counter(), 0
    for number, transaction in enumerate(transactions):
        if set(items) <= transaction.keys():
            customer = getattr(transaction, "customer", None) or ("alone", number)
            given[customer] += sum(max(transaction[item], 0) for item in items)
            support += 1
    expected, top, gains = (
        expected_support(items, transactions),
        max(given.values(), default=0),
        given.total(),
    )
    fails = {
        "size": len(items) < 2,
        "support": support < 10,
        "chance": expected > support - 3 * sqrt(support),
        "customers": min_customers > 1 and len(given) < min_customers,
        "top_customer": min_customers > 1 and 2 * top > gains,
    }
    failed = next((test for test in fails if fails[test]), None)
    parts = combinations(items, len(items) - 1)
    if not failed and len(items) > 2 and all(trial(part, transactions, min_customers)[-1] for part in parts):
        failed = "parts"
    return expected, len(given), float(top / gains) if gains else 0.0, failed


def measures(items, utility, support, transactions, query):
    """What a ranking that tests bundles adds, from `expected` on."""
    expected, customers, share, failed = trial(items, transactions, query.min_customers or 10)
    surplus = [] if query.compares else [round(float(utility * 10**6) * (1 - expected / support))]
    return expected, *(Decimal(units).scaleb(-6) for units in surplus), not failed, customers, share, failed


def ranking(transactions, query, previous=(), at_least=0, wanted=None):
    """What a miner must report, in order: (items, utility, support), and what the ranking adds."""
    both = [*transactions, *previous] if query.compares else transactions
    wanted = wanted or Wanted(query, sold=query.terms)
    gains = sum(max(amount, 0) for transaction in transactions for amount in transaction.values())
    threshold = max(query.min_utility or 0, (query.min_share or 0) * gains, at_least)
    min_support = query.min_support or 1
    if isinstance(min_support, str):
        min_support = Decimal(min_support[:-1]) * len(both) / 100
    now, before = (
        {p[0]: p[1:] for p in all_patterns(ts, query.max_size)}
        for ts in (transactions, both[len(transactions) :])
    )
    keyed, tested = [], previous if query.rank == "fall" else transactions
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
            and wanted.admits(items)
            and (not query.closed or is_closed(items, both, wanted.allows))
        ):
            first, tested_support = None, times if query.rank == "fall" else support
            if query.tests_bundles and tested_support >= 10:
                figures = measures(items, utility, support, tested, query)
                first = None if figures[-1] else key if query.compares else figures[1]
            if first is not None or not query.only_clear:
                pattern = items, utility, support, *((earlier, times) if query.compares else ())
                keyed.append(((first is None, -(first or 0), -key, len(items), items), pattern))
    listed, repeats = [], Counter()
    for _, pattern in sorted(keyed):
        limited = set(pattern[0]) - wanted.named
        if len(listed) != query.top_k and all(repeats[item] != (query.max_repeats or -1) for item in limited):
            listed.append(pattern + (measures(*pattern[:3], tested, query) if query.tests_bundles else ()))
            repeats.update(limited)
    return listed


def answer(transactions, query, at_least=0, previous=()):
    """What a miner must report, as (items, utility, support) in order."""
    return [pattern[:3] for pattern in ranking(transactions, query, previous, at_least)]


def with_measures(result):
    """A result in the form of `ranking`."""
    return [(*pattern, *(getattr(pattern, name) for name in result.measures)) for pattern in result]
