import random
from collections import Counter

import pytest

from miner import BadInput, Miner
from miner.suggestions import counting, scores


def shop_of(orders=(), **options):
    miner = Miner(**options)
    miner.add([{"items": items} for items in orders])
    return miner


def naive_scores(orders, cart, by):
    """The definition in docs/recommendations.md."""
    support = Counter(item for order in orders for item in order)
    cart = [item for item in cart if support[item]]
    lines = [amount for order in orders for amount in order.values()]
    cap = 4 * sum(max(amount, 0) for amount in lines) / len(lines)
    share, amount, seen = Counter(), Counter(), Counter()
    for held in cart:
        newest = [order for order in orders if held in order][-scores.NEWEST :]
        total = sum(15 / (len(order) + 4) for order in newest) + 20
        for order in newest:
            weight = 15 / (len(order) + 4) * len(order.keys() & cart) / total / len(cart)
            for item in order.keys() - cart:
                share[item] += weight
                amount[item] += weight * max(-cap, min(order[item], cap))
                seen[item] += 1
    damped = {item: (len(orders) / 100 + 20) / (support[item] + 20) for item in share}
    if by == "chance":
        return {item: share[item] * damped[item] ** 0.1 for item in share}
    return {i: amount[i] * seen[i] / (seen[i] + 10) * damped[i] ** 0.25 for i in share if amount[i] > 0}


@pytest.mark.parametrize(("seed", "items", "window"), [(1, 8, None), (2, 30, 700), (3, 400, 300)])
def test_scores_and_evidence_agree_with_counting_through_windows_and_cancels(seed, items, window):
    chance, shop, held, pairs = random.Random(seed), shop_of(window=window), {}, 0
    goods, weights = [f"g{n}" for n in range(items)], [1 / (n + 1) for n in range(items)]
    for step in range(30):
        new = {
            f"{step}-{n}": {good: chance.randint(-2, 30) for good in chance.choices(goods, weights, k=6)}
            for n in range(chance.randint(1, 90))
        }
        shop.add([{"id": name, "items": order} for name, order in new.items()])
        gone = chance.choice(list(new))
        shop.add([{"id": gone, "op": "cancel"}])
        held |= new | {gone: None}
        orders = [order for order in list(held.values())[-(window or len(held)) :] if order]
        for by in ("chance", "earnings") if orders else ():
            cart, barred = chance.sample(goods, chance.randint(1, 4)), chance.choice(goods)
            found = shop.recommend(cart, 20, by, exclude=[barred])
            wanted = {item: score for item, score in naive_scores(orders, cart, by).items() if item != barred}
            led = [suggestion for suggestion in found if suggestion.because]
            assert [s.score for s in led] == pytest.approx(
                sorted(wanted.values())[::-1][:20], rel=1e-4, abs=1e-5
            )
            assert [s.score for s in led] == pytest.approx([wanted[s.item] for s in led], rel=1e-4, abs=1e-5)
            assert found.unknown == sorted(
                item for item in cart if not any(item in order for order in orders)
            )
            assert len({s.item for s in found} - {*cart, barred}) == len(found)
            for suggestion in found:
                among = [order for order in orders if order.keys() >= set(suggestion.because)]
                assert set(suggestion.because) <= set(cart)
                assert suggestion.support == sum(suggestion.item in order for order in among) > 0
                assert suggestion.confidence == suggestion.support / len(among)
                pairs += len(suggestion.because) == 2
    assert pairs or items > 100


@pytest.mark.parametrize("window", [None, 6_000])
def test_counts_that_are_kept_follow_a_large_history(window, monkeypatch):
    monkeypatch.setattr(counting, "MOST_SLOTS", 16)  # so that bitmaps are given up and made again
    chance, shop, held = random.Random(4), shop_of(window=window), []
    goods, weights = [f"g{n}" for n in range(300)], [1 / (n + 1) for n in range(300)]
    for size in [6_000, *chance.choices([1, 20, 150], k=60)]:
        new = [set(chance.choices(goods, weights, k=5)) for _ in range(size)]
        shop.add([{"id": len(held) + n, "items": dict.fromkeys(order, 1)} for n, order in enumerate(new)])
        held += new
        shop.add([{"id": (gone := len(held) - chance.randint(1, 5_000)), "op": "cancel"}])
        held[gone] = None
        orders = list(filter(None, held[-(window or len(held)) :]))
        for found in shop.recommend(["g0", *chance.choices(goods, weights, k=2)], 3):
            among = [order for order in orders if order.issuperset(found.because)]
            support = sum(found.item in order for order in among)
            assert (found.support, found.confidence) == (support, support / len(among))


ORDERS = [{"tea": 3, "milk": 1}] * 30 + [{"tea": 3, "pot": 20}] * 12 + [{"bread": 2}] * 50


def test_chance_and_earnings_rank_differently_and_best_sellers_follow():
    shop = shop_of(ORDERS)
    milk, pot, bread = shop.recommend([" tea", "teapot"])
    assert (milk.item, milk.label, *milk[3:]) == ("milk", "milk", ("tea",), 30, 30 / 42)
    assert (pot.label, bread.item, bread.because, bread.score) == ("pot", "bread", (), 0)
    assert [found.item for found in shop.recommend("tea", 1, "earnings")] == ["pot"]


def test_an_empty_or_unknown_cart_gets_best_sellers():
    shop = shop_of(ORDERS)
    assert [(found.item, *found[3:]) for found in shop.recommend([], 2)] == [
        ("bread", (), 50, 50 / 92),
        ("tea", (), 42, 42 / 92),
    ]
    found = shop.recommend(["jam"], 2, "earnings", exclude=["tea"])
    assert ([suggestion.item for suggestion in found], found.unknown) == (["pot", "bread"], ["jam"])
    assert shop_of().recommend(["jam"]).as_dict() == {"recommendations": [], "unknown": ["jam"], "waiting": 0}


def test_ties_go_by_name():
    assert [found.item for found in shop_of([dict.fromkeys("zyxwa", 1)]).recommend("a", 2)] == ["w", "x"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(([], 0), "k is 0"), (([], 5, "luck"), "by is 'luck'"), ((range(101),), "101 items"), ((None,), "list")],
)
def test_a_bad_request_is_refused(arguments, said):
    with pytest.raises(BadInput, match=said):
        shop_of().recommend(*arguments)
