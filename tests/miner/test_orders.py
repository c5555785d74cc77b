"""Ids, streams, windows, levels and every filter together, against a plain model of the rules."""

import pickle
from collections import Counter
from datetime import timedelta
from random import Random

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from miner import Options, Query, Streams, View, stream_miners
from miner.batch import ADD, CANCEL, REPLACE
from miner.clock import MILLISECOND, to_time
from miner.ledger import event_clock
from miner.view import TOTAL
from tests.baskets import random_query
from tests.miner.orders import HOUR, MINUTE, NOON, Log, batch, span
from tests.oracle import answer

STORES = "xyz"
CATEGORIES = {"a": "A", "b": "A", "c": "B"}
SEEDS = st.integers(0, 10**6).map(Random)


def random_messages(random, end):
    for _ in range(random.randint(1, 14)):
        order_id = random.choice([*"12345678", None, None])
        op = random.choice([ADD, ADD, ADD, REPLACE, CANCEL]) if order_id else ADD
        items = {item: random.randint(-2, 4) for item in random.sample("abcde", random.randint(1, 4))}
        minutes = random.choice([random.randint(-70, 25), random.randint(0, 15), random.randint(-99, 99)])
        message = {"id": order_id, "op": op, "stream": random.choice(STORES + "xx")}
        if op != CANCEL:
            message |= {"items": random.choice([items, {"a": 1, "b": 2}]), "time": end + minutes * MINUTE}
        yield message


def random_views(random):
    windows = random.choice(
        [[None, 4, span(HOUR)], [1, 4, 12], [span(HOUR), span(HOUR // 3)], [4, span(HOUR)]]
    )
    for name in "uvw"[: random.randint(1, 3)]:
        window = random.choice(windows)
        compares = window and random.random() < 0.3
        yield View(
            name=name,
            query=Query(rank="rise", min_size=1) if compares else random_query(random, "abcdeAB"),
            window=window,
            level=random.choice([None, None, "category"]),
            total=random.random() < 0.4,
        )


class Shop:
    """The rules, one message at a time. The clock has tests of its own, so this one is told the time."""

    def __init__(self, views, replaces):
        self.windows = [
            (view.window and view.window * (1 + view.query.compares), view.total) for view in views
        ]
        is_by_time = all(isinstance(window, timedelta) for window, _ in self.windows)
        self.has_time_window = any(isinstance(window, timedelta) for window, _ in self.windows)
        self.longest = max(self.windows)[0] // MILLISECOND if is_by_time else None
        self.replaces, self.orders, self.accepted = replaces, [], Counter()
        self.settled = self.end = None

    def inside(self, order, window, is_total, end):
        if isinstance(window, int):
            return (
                order["overall" if is_total else "serial"]
                > self.accepted[is_total or order["stream"]] - window
            )
        return window is None or end is None or order["time"] > end - window // MILLISECOND

    def is_kept(self, order):
        return any(self.inside(order, *window, self.settled) for window in self.windows)

    def take(self, message):
        key = message["stream"], message["id"]
        known = [order for order in self.orders if message["id"] and order["key"] == key]
        is_fresh = known and known[-1].get("is_fresh_cancel") and self.has_time_window
        known = known[-1] if known and (is_fresh or self.is_kept(known[-1])) else None
        if message["op"] == CANCEL:
            known = known or self.open(message | {"time": 2**62, "items": None}, 0)
            known["is_fresh_cancel"] = known.get("is_fresh_cancel") or not known.get("cancelled")
            known["cancelled"] = True
            return None
        if known and not self.is_another(message, known):
            return self.change(message, known)
        if not self.longest or self.settled is None or message["time"] > self.settled - self.longest:
            self.open(message, 1)
        return None

    def is_another(self, message, known):
        is_add = message["op"] == ADD and known["added"] and not self.replaces
        is_later = self.longest and message["time"] - known["time"] >= self.longest
        return is_add and is_later and message["items"] != known["items"]

    def change(self, message, known):
        if (message["op"] == REPLACE or self.replaces) and not known.get("cancelled"):
            known.update(items=message["items"], time=message["time"])
            known["added"] = known["added"] or (message["items"] if message["op"] == ADD else None)
            return None
        if message["op"] == ADD and not known["added"]:  # it was overtaken
            known["added"] = message["items"]
            if known.get("cancelled"):
                known["items"] = known["items"] or message["items"]
                known["time"] = (
                    message["time"] if known["time"] == 2**62 else max(known["time"], message["time"])
                )
                known["is_fresh_cancel"] = True
            return None
        if known["items"] is None or message["items"] in (known["items"], known["added"]):
            return None
        return "cancelled" if known.get("cancelled") else "conflict"

    def open(self, message, count):
        self.accepted.update({message["stream"]: count, True: count})
        serials = {"serial": self.accepted[message["stream"]], "overall": self.accepted[True]}
        added = message["items"] if message["op"] == ADD else None
        self.orders.append(message | serials | {"key": (message["stream"], message["id"]), "added": added})
        return self.orders[-1]

    def move(self, clock):
        time = clock.get("time", {})
        self.end = time.get("end")
        self.settled = time["settled"] if time.get("settled", 0) > 0 else None
        for order in self.orders:
            if order.pop("is_fresh_cancel", False):
                order["time"] = max(order["time"] % 2**62, self.end or NOW)
        latest = {order["key"]: order for order in self.orders}
        for order in self.orders:
            if latest[order["key"]] is not order:
                order["key"] = None
        self.orders = list(filter(self.is_kept, self.orders))

    def transactions(self, view, stream, is_previous=False):
        for order in self.orders:
            is_ahead = isinstance(view.window, timedelta) and order["time"] > (self.end or 0)
            if order.get("cancelled") or is_ahead or stream not in (TOTAL, order["stream"]):
                continue
            is_inside = self.inside(order, view.window, view.total, self.end)
            if is_previous:
                is_inside = not is_inside and self.inside(order, 2 * view.window, view.total, self.end)
            if is_inside:
                basket = {}
                for item, amount in order["items"].items():
                    name = CATEGORIES.get(item, item) if view.level else item
                    basket[name] = basket.get(name, 0) + amount
                yield basket


NOW = NOON + 1000 * HOUR


class Orders(RuleBasedStateMachine):
    @initialize(random=SEEDS, on_duplicate=st.sampled_from(["reject", "replace"]))
    def open(self, random, on_duplicate):
        self.views = list(random_views(random))
        self.log = Log(lambda: Streams(self.views, Options(on_duplicate=on_duplicate)))
        self.streams, self.shop = self.log.new_streams(), Shop(self.views, on_duplicate == "replace")
        self.streams.describe(levels={"category": CATEGORIES})
        self.published = {}

    @rule(random=SEEDS, batches=st.integers(1, 3))
    def send(self, random, batches):
        for _ in range(batches):
            messages = list(random_messages(random, self.shop.end or NOON))
            outcome = self.streams.accept(batch(messages), NOW)
            rejected = {rejection.row: rejection.reason for rejection in outcome.rejections}
            assert rejected == {row: why for row, why in enumerate(map(self.shop.take, messages)) if why}
            self.shop.move(self.streams.clock)
            self.log.updates.append(outcome.update)

    @rule()
    def restart_from_what_is_still_needed(self):
        self.streams, self.published = self.log.restart(self.streams), {}

    @rule()
    def pickle(self):
        self.streams = pickle.loads(pickle.dumps(self.streams))

    @rule(random=SEEDS)
    def ask(self, random):
        view, stream, query = (
            random.choice(self.views),
            random.choice(STORES),
            random_query(random, "abcdeAB"),
        )
        miner = self.streams.miner(view.name, stream)
        miner = miner.snapshot() if random.random() < 0.5 else miner
        assert list(miner.mine(query)) == answer(list(self.shop.transactions(view, stream)), query)

    @invariant()
    def every_set_agrees_and_each_change_is_reported(self):
        changed = self.streams.take_changed()
        for view in self.views:
            for stream in [TOTAL] if view.total else STORES:
                transactions = list(self.shop.transactions(view, stream))
                previous = list(self.shop.transactions(view, stream, True)) if view.query.compares else []
                if stream not in changed[view.name]:
                    assert self.published.get((view, stream), ([], [])) == (transactions, previous)
                    continue
                self.published[view, stream] = transactions, previous
                result = self.streams.patterns(view.name, stream)
                assert list(result) == answer(transactions, view.query, previous=previous)
                assert (
                    result.transactions == self.streams.transactions(view.name, stream) == len(transactions)
                )
                assert result.total_utility == sum(sum(basket.values()) for basket in transactions)
                if isinstance(view.window, timedelta):
                    assert to_time(result.window.through) == self.shop.end


@pytest.mark.usefixtures("always_tracking")
@pytest.mark.parametrize("small_kept", [0, 32])
def test_streams_follow_the_rules_after_every_step(small_kept, monkeypatch):
    monkeypatch.setattr(event_clock, "VOTERS", 5)  # so that these few orders settle the clock
    monkeypatch.setattr(stream_miners, "_SMALL_KEPT", small_kept)
    chosen = settings(max_examples=60, stateful_step_count=20, deadline=None, derandomize=True, database=None)
    run_state_machine_as_test(Orders, settings=chosen)
