"""Seeded input whose every loss or repeat shows in the result."""

import random

ITEMS = [f"item-{letter}" for letter in "abcdefghijkl"]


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
