"""Sends the model's generated orders without end, with bad messages among them."""

import json
from dataclasses import replace
from itertools import count
from random import Random
from threading import RLock

from confluent_kafka import Producer

from tests.model import cases
from tests.model.model import DAY, Message
from tests.processes import PATIENCE
from tests.shop import SENDER

ITEMS = [f"item-{letter}" for letter in "abcdefghijkl"]
OPENING, MINUTE = 1_583_020_800_000, 60_000  # 2020-03-01


class Sales(cases.Shop):
    """With a range of items that can make a set large."""

    names = ITEMS

    def items(self, most):
        prices = super().items(most).values()
        return dict(zip(self.random.sample(self.names, len(prices)), prices, strict=True))


class Till:
    """Many of the orders have no id, since an id would hide an order that is counted twice.

    Each bad message carries a serial number, by which the checker finds it on the rejected topic.
    Messages are `keyed_by` "store", "id" or "chance". By chance, one order's go to any partitions.
    """

    def __init__(
        self, shop, rules, seed=0, edits="ops", keyed_by="store", line_ids=True, keys="abcdefgh", items=ITEMS
    ):
        self.shop, self.keyed_by, self.keys, self.random = shop, keyed_by, keys, Random(seed)
        self.case = cases.Case(rules.settings, edits, OPENING, has_streams=rules.stream == "store")
        self.is_timed = any(view.length for view in rules.settings.views)
        self.sales = sales = Sales(
            self.random, rules.settings, edits, keys, cases.Limits(reuse=False), OPENING
        )
        sales.names, sales.step, sales.is_timeless = items, MINUTE, not self.is_timed
        sales.edited, sales.nameless, sales.untimed, sales.wrong = 0.4, 0.5, 0.1, 0.005
        sales.shares_ids, sales.has_loose_cancels, sales.has_line_ids = False, self.case.has_streams, line_ids
        self.serials, self.stamp = count(1), OPENING
        self.unsent = []  # each order's store, and its messages that are still to come
        self.together = set()  # the ids of orders whose messages share a partition
        self.lock = RLock()  # floods come from another thread

    def order(self, store=None, items=None):
        """A good order without an id or, where orders come as lines, one line of a new order."""
        lines, time = self.case.settings.lines, self.sales.now if self.is_timed else None
        order = Message(stream=store, items=items or self.sales.items(1 if lines else 3), time=time)
        if lines:
            name = f"p{next(self.serials)}"
            order = replace(order, order=name, line=name if self.sales.has_line_ids else None)
        return cases.as_json(order, self.case)

    def bad_order(self):
        return {"items": {"tea": "plenty"}, "note": f"bad-{next(self.serials)}"}

    def sell(self, orders=200):
        """Begin about this many orders, and go on with earlier ones. Each store gets a good one and a bad."""
        with self.lock:
            pairs = []
            for _ in range(orders):
                pairs += self._turn()
            for store in self.keys:
                pairs += [(store, self.bad_order()), (store, self.order(store))]
            self.send(pairs)

    def _turn(self):
        sales, dice, store = self.sales, self.random.random(), self.random.choice(self.keys)
        if dice < 0.01:
            yield store, f"bad-{next(self.serials)} is not JSON".encode()
        elif dice < 0.03:
            yield store, {"transactions": [self.order(store), self.bad_order(), self.order(store)]}
        sales.now, sales.streams = sales.now + sales.step, [store]
        messages = sales.order()
        if self.case.edits == "versions":
            self.random.shuffle(messages)
        begun = [one.time or sales.now for one in messages if one.op == "add"]
        if self.case.settings.lines and begun and max(begun) - min(begun) > DAY:
            # Its lines may pass for two orders with one id, and then the sequence of reading decides.
            self.together.add(messages[0].order)
        self.unsent.append((store, messages))
        while self.unsent and self.random.random() < len(self.unsent) / 40:
            store, messages = self.unsent.pop(self.random.randrange(len(self.unsent)))
            yield store, cases.as_json(messages[0], self.case)
            self.unsent += [(store, messages[1:])] * (len(messages) > 1)

    def close(self):
        """End every partition with an order of each store that it can hold, so that every set covers it."""
        self.sales.now += 2 * self.sales.step  # after any edit's time
        for partition in [-1] if self.keyed_by == "store" else self.shop.partitions(self.shop.input):
            self.send([(store, self.order(store)) for store in self.keys], partition=partition)

    def send(self, pairs, **keywords):
        """Each is a store and a value."""
        keywords["headers"] = [("trace", self.random.randbytes(8)), ("empty", None)]
        self.shop.send_each((value, keywords | self._envelope(store, value)) for store, value in pairs)

    def _envelope(self, store, value):
        """Kafka's timestamp is the shop's own time, since it dates the orders that give none."""
        self.stamp = max(self.stamp + 1, self.sales.now)
        name = value.get("id", value.get("order_id")) if isinstance(value, dict) else None
        name = name if self.keyed_by == "id" or name in self.together else None
        key = store if self.keyed_by == "store" else name or self.random.randbytes(4)
        return {"key": key} | ({"timestamp": self.stamp} if self.is_timed else {})

    def sell_long_basket(self):
        """It holds a quarter of a billion patterns, of which none of four items earns 5."""
        with self.lock:
            store, serial = self.keys[0], next(self.serials)
            pennies = {f"penny-{serial}-{n}": 1 for n in range(28)}
            if self.case.settings.lines:
                lines = (self.order(store, {penny: 1}) | {"order_id": f"p{serial}"} for penny in pennies)
                self.send([(store, line) for line in lines])
            else:
                self.send([(store, self.order(store, pennies))])

    def flood_with_bad_batches(self):
        """Micro-batches of about 450 KB, with a wrong field name."""
        for _ in range(8):
            with self.lock:
                orders = [{"lines": "x" * 300, "note": self.bad_order()["note"]} for _ in range(1300)]
                self.send([(self.keys[0], {"transactions": orders})])

    def flood_with_large_orders(self):
        """Good orders of 4 MB, which compress to almost nothing."""
        producer, store = Producer(self.shop.client | SENDER | {"compression.type": "zstd"}), self.keys[0]
        with self.lock:
            for _ in range(30):
                order = self.order(store) | {"padding": " " * 4_000_000}
                producer.produce(self.shop.input, json.dumps(order), **self._envelope(store, order))
            assert producer.flush(PATIENCE) == 0
