"""Ids, windows and every filter together, against a plain model of the rules."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from miner import Miner
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from tests.baskets import random_query
from tests.oracle import answer

NOON = datetime(2020, 1, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)

BASKETS = st.dictionaries(st.sampled_from("abcde"), st.integers(-2, 4), min_size=1, max_size=4)
MESSAGES = st.fixed_dictionaries(
    {
        "id": st.sampled_from([*"12345678", None, None]),
        "op": st.sampled_from(["add", "add", "add", "replace", "cancel"]),
        "items": st.one_of(st.just({"a": 1, "b": 2}), BASKETS),
        "minutes": st.integers(-70, 25),
    }
).filter(lambda message: message["id"] or message["op"] == "add")
QUERIES = st.integers(0, 10**6).map(lambda seed: random_query(Random(seed), "abcdef"))


class Shop:
    """The rules, one message at a time."""

    def __init__(self, window, on_duplicate):
        self.window, self.replaces = window, on_duplicate == "replace"
        self.orders, self.accepted, self.newest = [], 0, NOON - 100 * HOUR

    def inside(self, order):
        if isinstance(self.window, int):
            return order["serial"] > self.accepted - self.window
        return self.window is None or order["time"] > self.newest - self.window

    def take(self, message):
        known = next((order for order in self.orders if message["id"] and order["id"] == message["id"]), None)
        if message["op"] == "cancel":
            if not known:
                return "unknown_id"
            known["cancelled"] = True
        elif known:
            if known["items"] == message["items"]:
                return None
            if known["cancelled"]:
                return "cancelled"
            if message["op"] != "replace" and not self.replaces:
                return "conflict"
            known.update(items=message["items"], time=message["time"])
        elif self.inside(order := {**message, "serial": self.accepted + 1, "cancelled": False}):
            self.orders.append(order)
            self.accepted += 1
        self.newest = max([self.newest, *(order["time"] for order in self.orders)])
        self.orders = list(filter(self.inside, self.orders))
        return None

    @property
    def transactions(self):
        return [order["items"] for order in self.orders if not order["cancelled"]]


class Orders(RuleBasedStateMachine):
    @initialize(
        query=QUERIES,
        window=st.sampled_from([None, 1, 4, 12, HOUR]),
        on_duplicate=st.sampled_from(["reject", "replace"]),
    )
    def open(self, query, window, on_duplicate):
        self.new_miner = lambda: Miner(query, window=window, on_duplicate=on_duplicate)
        self.miner, self.shop, self.log = self.new_miner(), Shop(window, on_duplicate), []
        self.decoder = Decoder(Layout(), Pricing(), 6)

    @rule(batch=st.lists(MESSAGES, min_size=1, max_size=10))
    def send(self, batch):
        verdicts, messages = [], []
        for message in batch:
            time = max(self.shop.newest, NOON) + timedelta(minutes=message["minutes"])
            messages.append({**message, "time": time})
            verdicts.append(self.shop.take(messages[-1]))
        decoded = self.decoder.decode_objects(messages)
        assert not decoded.rejects
        outcome = self.miner.accept(decoded.batch)
        rejected = {rejection.row: rejection.reason for rejection in outcome.rejections}
        assert rejected == {row: reason for row, reason in enumerate(verdicts) if reason}
        if len(outcome.update.marks.op):
            self.log.append(outcome.update)

    @rule()
    def restart_from_what_is_still_needed(self):
        while self.log and not self.miner.history.ledger.needs(
            self.log[0].marks.serial.max(), self.log[0].marks.time.max()
        ):
            del self.log[0]
        self.miner = self.new_miner()
        for update in self.log:
            self.miner.restore(update)

    @rule(query=QUERIES)
    def ask(self, query):
        assert list(self.miner.mine(query)) == answer(self.shop.transactions, query)

    @invariant()
    def standing_query_agrees(self):
        result, transactions = self.miner.patterns(), self.shop.transactions
        assert list(result) == answer(transactions, self.miner.query)
        assert result.transactions == len(transactions)
        assert result.total_utility == sum(sum(transaction.values()) for transaction in transactions)


@pytest.mark.usefixtures("always_tracking")
def test_a_miner_follows_the_rules_after_every_step():
    chosen = settings(
        max_examples=120, stateful_step_count=20, deadline=None, derandomize=True, database=None
    )
    run_state_machine_as_test(Orders, settings=chosen)
