"""The tree after each kind of change, and the places where a careless one would lose a pattern."""

from collections import Counter
from random import Random

import pytest

from miner import Miner, Query
from miner.common.amounts import MAX_TOTAL
from miner.formats.layout import Pricing
from tests.baskets import basket_maker, messages
from tests.oracle import answer


def fed(query, *batches):
    """A miner that has taken the batches, and was right after each."""
    miner, seen = Miner(query, engine="fuup", decimals=0), []
    for batch in batches:
        seen += batch
        miner.add(messages(batch))
        assert list(miner.patterns()) == answer(seen, query)
    return miner


def nodes(miner):
    return {"".join(path): node for path, node in miner.engine.tree.view().items()}


def check_tree(miner, transactions):
    """The header has just the promising items, counts are exact, and no node utility is too low."""
    tree, twu = miner.engine.tree, Counter()
    gains = [{item: max(amount, 0) for item, amount in transaction.items()} for transaction in transactions]
    for transaction in gains:
        twu.update(dict.fromkeys(transaction, sum(transaction.values())))
    threshold = miner.query.threshold(sum(sum(transaction.values()) for transaction in gains), 0)
    order = [tree.store.names.text[item] for item in tree.header["item"]]
    assert sorted(order) == sorted(item for item in twu if twu[item] >= threshold)

    count, utility = Counter(), Counter()
    for transaction in gains:
        path = tuple(item for item in order if item in transaction)
        for depth in range(1, len(path) + 1):
            count[path[:depth]] += 1
            utility[path[:depth]] += sum(transaction[item] for item in path[:depth])
    view = tree.view()
    assert {path: node[0] for path, node in view.items()} == count
    assert all(view[path][1] >= utility[path] for path in count)
    assert tree.header["count"].tolist() == [sum(item in t for t in transactions) for item in order]


@pytest.mark.usefixtures("no_drift")
def test_the_tree_matches_its_transactions_through_adds_cancels_and_replaces():
    work = Counter()
    for seed in range(120):
        random = Random(seed)
        query = random.choice([Query(min_share=random.uniform(0.1, 0.6)), Query(min_utility=150)])
        miner, orders = Miner(query, engine="fuup", decimals=0), {}
        for step in range(8):
            basket, batch = basket_maker(random), []
            for number in range(random.randint(1, 8)):
                if seed % 2 and orders and random.random() < 0.2:
                    key = random.choice([*orders])
                    del orders[key]
                    if random.random() < 0.5:
                        batch.append({"id": key, "op": "cancel"})
                        continue
                else:
                    key = f"{step}-{number}"
                orders[key] = basket()
                batch.append({"id": key, "op": "replace", "items": orders[key]})
            miner.add(batch)
            check_tree(miner, [*orders.values()])
            assert list(miner.patterns()) == answer([*orders.values()], query), seed
        work.update(miner.counters)
    assert min(work["items_left"], work["rescans"]) > 100
    assert work["rebuilds"] < 120


@pytest.mark.usefixtures("no_drift")
def test_the_children_of_an_item_that_leaves_merge_and_lose_only_its_least_utility():
    history = [{"a": 1, "x": 10, "b": 2}, {"a": 1, "x": 30, "b": 2}, {"a": 20, "x": 10}, {"a": 1, "b": 3}]
    assert nodes(fed(Query(min_share="50%"), history)) == {
        "a": (4, 23),
        "ax": (3, 72),
        "axb": (2, 46),
        "ab": (1, 4),
    }
    miner = fed(Query(min_share="50%"), history, [{"a": 1, "b": 99}])
    assert nodes(miner) == {"a": (5, 24), "ab": (4, 4 + (46 - 2 * 10) + 100)}
    assert (miner.counters["items_left"], miner.counters["rescanned_transactions"]) == (1, 0)


@pytest.mark.usefixtures("no_drift")
def test_a_minimum_item_utility_that_falls_later_loses_no_pattern():
    # If x still counted for 50 in the last transaction, DLU would take 50 too much from {a, b}.
    miner = fed(Query(min_utility=100), [{"x": 50, "a": 30, "b": 30}], [{"x": 1, "a": 20, "b": 20}])
    query = Query(min_utility=100, exclude=["x"])
    assert list(miner.mine(query)) == [(("a", "b"), 100, 2)]


@pytest.mark.usefixtures("no_drift")
def test_items_that_join_together_get_their_history_and_change_no_node_above_them():
    miner = fed(Query(min_utility=50), [{"a": 60}, {"a": 5, "b": 7, "c": 9}], [{"b": 20, "c": 15}, {"b": 1}])
    assert nodes(miner) == {"a": (2, 65), "ab": (1, 12), "abc": (1, 21), "b": (2, 21), "bc": (1, 35)}
    assert (miner.counters["rescans"], miner.counters["rescanned_transactions"]) == (1, 1)


def test_under_a_fixed_threshold_an_item_small_in_every_batch_still_joins():
    miner = fed(Query(min_utility=10), [{"a": 4}], [{"a": 4}], [{"a": 4}])
    assert list(miner.patterns()) == [(("a",), 12, 3)]


def test_an_item_joins_when_a_cancel_lowers_the_threshold():
    miner = Miner(Query(min_share="50%"), engine="fuup")
    miner.add([{"id": "big", "items": {"a": 100}}, *messages([{"b": 1}] * 9)])
    miner.add([{"id": "big", "op": "cancel"}])
    assert list(miner.patterns()) == [(("b",), 9, 9)]


def test_the_tree_is_rebuilt_when_the_order_has_drifted_and_not_for_a_near_tie():
    history = [{"a": 100}, {"b": 99}, {"c": 10}]
    near_tie, drifted = (fed(Query(min_utility=5), history, [late]) for late in ({"b": 2}, {"c": 200}))
    assert ("".join(nodes(near_tie)), near_tie.counters["rebuilds"]) == ("abc", 0)
    assert ("".join(nodes(drifted)), drifted.counters["rebuilds"]) == ("cab", 1)


@pytest.mark.usefixtures("no_drift")
def test_an_item_that_keeps_leaving_and_joining_does_not_pile_up_nodes():
    miner = Miner(Query(min_share="50%"), engine="fuup")
    miner.add(messages([{"a": 1}]))
    for turn in range(60):
        miner.add(messages([{"ba"[turn % 2]: 2}]))
    assert miner.counters["items_left"] == 60
    assert miner.engine.tree.gone <= 2


@pytest.mark.usefixtures("no_drift")
def test_what_cancelled_orders_leave_in_the_node_utilities_cannot_overflow():
    # Each round an item leaves with its utility still counted in b, and then its order is cancelled.
    # The padding keeps away the other causes of a rebuild: nodes that are gone, and compaction.
    part, doomed, padding = MAX_TOTAL // 5, "uvwxyz", dict.fromkeys(map(str, range(100)), 0)
    miner = Miner(Query(min_share="50%"), engine="fuup", decimals=0, pricing=Pricing(max_amount=MAX_TOTAL))
    miner.add(messages([padding | dict.fromkeys(doomed + "b", 1), *[padding] * 50]))
    for turn, item in enumerate(doomed):
        others = padding | dict.fromkeys(doomed[turn + 1 :], 0)
        miner.add([{"id": f"first {turn}", "items": others | {item: str(part), "b": 0}}])
        miner.add([{"id": f"second {turn}", "items": others | {"b": str(2 * part)}}])
        assert list(miner.mine(Query(min_share="50%", max_size=1))) == [(("b",), 2 * part + 1, 3)]
        miner.add([{"id": f"{order} {turn}", "op": "cancel"} for order in ("first", "second")])
