"""Seeded input whose every loss or repeat shows in the result."""

import json
import random
from datetime import UTC, datetime, timedelta
from threading import Lock

from confluent_kafka import Producer

from tests.processes import PATIENCE
from tests.shop import SENDER

ITEMS = [f"item-{letter}" for letter in "abcdefghijkl"]
OPENING = datetime(2020, 3, 1, tzinfo=UTC)


class Till:
    """Sends orders, most without an id, since an id would hide an order that is counted twice.

    Among them are micro-batches, repeats, cancels, replacements and bad messages. Each bad one
    carries a serial number, by which the checker finds it on the rejected topic.
    """

    def __init__(self, shop, seed=0, keys=("a", "b", "c", "d", "e", "f", "g", "h"), items=ITEMS):
        self.shop, self.keys, self.items = shop, keys, items
        self.random = random.Random(seed)
        self.serial = 0
        self.open = {key: [] for key in keys}  # orders with an id, which stay with their key and partition

    def order(self):
        basket = self.random.sample(self.items, self.random.randint(1, 4))
        return {"items": {item: self.random.randint(-200, 9999) for item in basket}}

    def bad_order(self):
        return {"items": {self.items[0]: "plenty"}, "note": f"bad-{self.serial}"}

    def message(self, key):
        self.serial += 1
        dice, known = self.random.random(), self.open[key]
        if dice < 0.02:
            return f"bad-{self.serial} is not JSON".encode()
        if dice < 0.04:
            return {"transactions": [self.order(), self.bad_order(), self.order()]}
        if dice < 0.14:
            known.append(self.order() | {"id": f"o-{self.serial}"})
            return known[-1]
        if dice > 0.20 or not known:
            return self.order()
        earlier = known.pop(self.random.randrange(len(known)))
        cancel = {"id": earlier["id"], "op": "cancel"}
        return self.random.choice([earlier, cancel, cancel | self.order() | {"op": "replace"}])

    def sell(self, messages=200):
        """Send about this many messages. Each key gets at least one good order and one bad."""
        pairs = []
        for key in self.keys:
            values = [self.message(key) for _ in range(messages // len(self.keys))]
            self.serial += 1
            pairs += [(key, value) for value in (*values, self.bad_order(), self.order())]
        self.shop.send_keyed(pairs)


class RoughTill(Till):
    """Sends what a careless shop would: timed orders with strays among them, and versions out of turn.

    Messages are `keyed_by` "store", "id" or "chance". By chance, one order's go to any partitions.
    """

    def __init__(self, shop, keyed_by="chance", **till):
        super().__init__(shop, **till)
        self.keyed_by = keyed_by
        self.later = []  # messages that are held back, with their stores
        self.lock = Lock()  # floods come from another thread

    def order(self):
        time = OPENING + timedelta(seconds=5 * self.serial)
        return super().order() | {"time": time.isoformat(), "store": self.store}

    def bad_order(self):
        self.serial += 1
        return super().bad_order()

    def stray(self):
        order = self.order()
        year = self.random.choice(["2021", "2025", "2200"])
        return order | {"time": year + order["time"][4:], "note": f"bad-{self.serial}-stray"}

    def versions(self):
        """An order's add, replaces and perhaps cancel, some of them twice, in any order."""
        first = self.order() | {"id": f"o-{self.serial}", "version": 1}
        replaces = [
            {"op": "replace", "items": self.order()["items"]} for _ in range(self.random.randint(0, 2))
        ]
        changes = replaces + [{"op": "cancel"}] * self.random.randint(0, 1)
        messages = [first, *(first | change | {"version": n} for n, change in enumerate(changes, 2))]
        return self.random.sample(messages * 2, 2 * len(messages))

    def message(self, key):
        self.serial += 1
        dice, self.store = self.random.random(), key
        if dice < 0.01:
            return f"bad-{self.serial} is not JSON".encode()
        if dice < 0.02:
            return {"transactions": [self.order(), self.bad_order(), self.order()]}
        if dice < 0.022:
            return self.stray()
        if dice < 0.06:
            self.later += [(key, message) for message in self.versions()]
        return self.order()

    def sell(self, messages=200):
        with self.lock:
            due, self.later = self.later[::2], self.later[1::2]
            pairs = []
            for key in self.keys:
                pairs += [(key, self.message(key)) for _ in range(messages // len(self.keys))]
                pairs += [(key, self.bad_order()), (key, self.order())]
            self.send(due + pairs)

    def close(self):
        """End every partition with an order of each store that it can hold, so that every set covers it."""
        for partition in [-1] if self.keyed_by == "store" else self.shop.partitions(self.shop.input):
            for store in self.keys:
                self.store = store
                self.shop.send([self.order()], key=store, partition=partition)

    def key_for(self, store, value):
        has_id = self.keyed_by == "id" and isinstance(value, dict) and "id" in value
        return store if self.keyed_by == "store" else value["id"] if has_id else self.random.randbytes(4)

    def send(self, pairs):
        keyed = [(self.key_for(store, value), value) for store, value in pairs]
        self.shop.send_keyed(keyed, headers=[("trace", self.random.randbytes(8)), ("empty", None)])

    def sell_long_basket(self):
        """It holds a quarter of a billion patterns, of which none of four items earns 5."""
        with self.lock:
            self.store = self.keys[0]
            self.send([(self.store, self.order() | {"items": {f"penny-{n}": 1 for n in range(28)}})])

    def flood_with_bad_batches(self):
        """Micro-batches of about 450 KB, with a wrong field name."""
        for _ in range(8):
            with self.lock:
                orders = [{"lines": "x" * 300, "note": self.bad_order()["note"]} for _ in range(1300)]
                self.send([(self.keys[0], {"transactions": orders})])

    def flood_with_large_orders(self):
        """Good orders of 4 MB, which compress to almost nothing."""
        with self.lock:
            self.store = self.keys[0]
            values = [json.dumps(self.order() | {"padding": " " * 4_000_000}) for _ in range(30)]
        producer = Producer(self.shop.client | SENDER | {"compression.type": "zstd"})
        for value in values:
            producer.produce(self.shop.input, value, self.keys[0])
        assert producer.flush(PATIENCE) == 0
