"""Suggestions on two real shops, beside the usual baselines: `python -m benchmarks.recommend`.

It writes its tables into docs/recommendations.md. With `--earlier` it only prints, for the split on which the
weighting was chosen: that one never sees the last fifth of the orders.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from time import thread_time
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from miner import Batch, Miner, read
from miner.common.rows import Rows
from miner.native.arrays import starts
from tests.data import FOLDER

SHOPS = {
    "online_retail": ("online_retail.csv.gz", {}),
    "journey": ("journey_lines.parquet", {"utility_column": "net_sales"}),
}
POSTAGE = {"POST", "DOT"}
ORDERS, CART, SUGGESTIONS, MOST_EARNED = 1_500, 3, 5, 200
EASE_ITEMS, EASE_PENALTIES = 3_500, (300, 3_000)

Method = Callable[[np.ndarray], np.ndarray]  # from a cart to its suggestions


class Trial(NamedTuple):
    cart: np.ndarray
    rest: dict[int, float]  # what else the order holds, and its amounts


def sales(name: str) -> Batch:
    """The shop's orders by time, with only their lines of a positive amount, and no postage."""
    file, columns = SHOPS[name]
    data = read(FOLDER / file, timed=True, **columns)
    data = data[np.argsort(data.times, kind="stable")]
    start, item, utility = data.rows
    kept = (utility > 0) & ~np.array([name in POSTAGE for name in data.names])[item]
    sizes = np.diff(starts(kept)[start])
    return Batch(Rows(starts(sizes[sizes > 0]), item[kept], utility[kept]), data.names, data.decimals)


def trials(later: Batch, count: int, size: int = CART) -> list[Trial]:
    chance, (start, item, utility) = np.random.default_rng(1), later.rows
    made = []
    for row in chance.choice(np.flatnonzero(np.diff(start) > 1), count, replace=False):
        lines = chance.permutation(np.arange(start[row], start[row + 1]))
        cart, rest = np.split(lines, [min(size, len(lines) - 1)])
        amounts = np.minimum(utility[rest] / 10**later.decimals, MOST_EARNED)
        made.append(Trial(item[cart], dict(zip(item[rest].tolist(), amounts.tolist(), strict=True))))
    return made


def baselines(train: Batch) -> dict[str, Method]:
    start, item, utility = train.rows
    shape = len(train), len(train.names)
    orders = sparse.csr_array((np.ones(len(item), np.float32), item.copy(), start.copy()), shape)
    by_item = orders.T.tocsr()
    weighted = (by_item * (1 / np.maximum(np.diff(start) - 1, 1)).astype(np.float32)).tocsr()
    support, weight = by_item.sum(1), weighted.sum(1)
    mean_amount = np.bincount(item, utility, shape[1]) / np.maximum(support, 1)
    popularity, root = support / support.max() * 1e-9, np.sqrt(np.maximum(support, 1))

    def shares(cart: np.ndarray, of: np.ndarray, lists: sparse.csr_array = by_item) -> np.ndarray:
        return (lists[cart] @ orders).toarray() / of[:, None]

    def ranked(score: Callable[[np.ndarray], np.ndarray]) -> Method:
        def suggest(cart: np.ndarray) -> np.ndarray:
            scores = score(cart) + popularity
            scores[cart] = -np.inf
            return np.argpartition(-scores, SUGGESTIONS)[:SUGGESTIONS]

        return suggest

    def summed(cart: np.ndarray) -> np.ndarray:
        return shares(cart, support[cart] + 20).sum(0)

    def rules(cart: np.ndarray) -> np.ndarray:
        counts = shares(cart, np.ones(len(cart)))
        return (counts * (counts >= 5) / np.maximum(support[cart], 1)[:, None]).max(0)

    methods = {
        "Best sellers": lambda cart: 0,
        "Item cosine": lambda cart: shares(cart, root[cart]).sum(0) / root,
        "Association rules of support 5, best confidence": rules,
        "Summed confidence, over support + 20": summed,
        "The same, each order weighted by 1 / (size - 1)": lambda cart: shares(
            cart, weight[cart] + 2, weighted
        ).sum(0),
        "Summed confidence x mean amount": lambda cart: summed(cart) * mean_amount,
    }
    common = np.argsort(-support)[:EASE_ITEMS]
    gram = (by_item[common] @ by_item[common].T).toarray()
    methods |= {
        f"EASE, penalty {penalty:,}": _ease(gram, common, shape[1], penalty) for penalty in EASE_PENALTIES
    }
    return {name: ranked(score) for name, score in methods.items()}


def _ease(
    gram: np.ndarray, common: np.ndarray, items: int, penalty: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Steck's closed form (2019), on the commonest items."""
    inverse = linalg.inv(gram + np.float32(penalty) * np.eye(len(gram), dtype=np.float32))
    weights, place = -inverse / inverse.diagonal(), np.full(items, -1)
    place[common] = np.arange(len(common))

    def score(cart: np.ndarray) -> np.ndarray:
        scores, known = np.zeros(items), place[cart]
        scores[common] = weights[known[known >= 0]].sum(0)
        return scores

    return score


def ours(train: Batch) -> dict[str, Method]:
    miner, number = Miner(), {name: place for place, name in enumerate(train.names)}
    miner.add(train)

    def method(by: str) -> Method:
        return lambda cart: np.array(
            [number[found.item] for found in miner.recommend([train.names[n] for n in cart], SUGGESTIONS, by)]
        )

    return {f"**iihum, by {by}**": method(by) for by in ("chance", "earnings")}


def judged(method: Method, tried: list[Trial]) -> tuple[float, float]:
    """The share of orders in which a suggestion was bought, and what the suggestions earned in an order."""
    bought = [[rest[item] for item in method(cart).tolist() if item in rest] for cart, rest in tried]
    return float(np.mean(list(map(bool, bought)))), float(np.mean(list(map(sum, bought))))


def speed(data: Batch, copies: int) -> list[int | float]:
    """Microseconds of CPU time for carts of four from real orders, while an order arrives before each."""
    miner, plain = Miner(), replace(data, ids=None)
    for _ in range(copies):
        miner.add(plain)
    carts = [[data.names[n] for n in cart] for cart, _ in trials(data, 3_000, 4) if len(cart) == 4]
    miner.recommend(carts[0])
    times = []
    for number, cart in enumerate(carts):
        miner.add(plain[number : number + 1])
        began = thread_time()
        miner.recommend(cart, by="earnings" if number % 2 else "chance")
        times.append(1e6 * (thread_time() - began))
    return [copies * len(data), float(np.mean(times)), *np.percentile(times, [50, 99]).tolist()]


def main(is_earlier: bool) -> None:
    from benchmarks.page import write_table

    low, high = (0.64, 0.8) if is_earlier else (0.8, 1)
    shops, rows = {name: sales(name) for name in SHOPS}, {}
    for data in shops.values():
        train, later = data[: int(low * len(data))], data[int(low * len(data)) : int(high * len(data))]
        tried = trials(later, ORDERS)
        for name, method in (baselines(train) | ours(train)).items():
            hit, earned = judged(method, tried)
            rows.setdefault(name, [name]).extend([f"{hit:.3f}", f"{earned:.2f}"])
    print(*("  ".join([*row[1:], row[0]]) for row in rows.values()), sep="\n")
    if not is_earlier:
        heads = [f"`{shop}` {measure}" for shop in shops for measure in ("hit", "earned")]
        write_table("suggestions", ["Method", *heads], list(rows.values()))
        cases = [("online_retail", 1), ("journey", 1), ("journey", 7)]
        timed = [[f"`{name}`" + f" x {n}" * (n > 1), *speed(shops[name], n)] for name, n in cases]
        write_table("suggestion-times", ["Shop", "Orders", "Mean, µs", "Median", "99th percentile"], timed)
        print(*timed, sep="\n")


if __name__ == "__main__":
    main("--earlier" in sys.argv)
