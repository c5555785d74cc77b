"""Names an order in a message to the user. Ids are kept as digests, except those of outliers."""

import numpy as np

from miner.batch import OFFSET_BITS, Batch
from miner.ledger.ledger import Ledger
from miner.ledger.update import Update
from miner.native.arrays import Int64Array

_MOST = 1000


class OutlierIds(dict[int, str]):
    """The ids of very long, rich or late orders, any of which may spoil a result, by their `id_low`."""

    longest = richest = 0

    def note(self, batch: Batch, update: Update, owner: Int64Array, end: int | None) -> None:
        """`owner` has each row's order in the update, and `end` is where time windows end."""
        start, _, utility = update.rows
        if not batch.ids or not len(utility) or "id_low" not in update.orders:
            return
        longest, richest = int((start[1:] - start[:-1]).argmax()), int(utility.argmax())
        size, amount = int(start[longest + 1] - start[longest]), int(utility[richest])
        orders = [longest] * (2 * size > self.longest)
        orders += [int(start.searchsorted(richest, "right")) - 1] * (2 * amount > self.richest)
        self.longest, self.richest = (
            max(size, self.longest * 99 // 100),
            max(amount, self.richest * 99 // 100),
        )
        if end is not None and update.orders["time"][latest := int(update.orders["time"].argmax())] > end:
            orders.append(latest)
        for order in set(orders):
            if owner[row := (owner == order).argmax()] == order and (name := batch.ids[row]):
                self[int(update.orders["id_low"][order])] = name
        while len(self) > _MOST:
            del self[next(iter(self))]


def name_order(ledger: Ledger, number: int, outliers: dict[int, str]) -> str:
    own = {
        name: int(value)
        for name, [value] in ledger.orders.take(np.array([number]), ["id_low", "position"]).items()
    }
    if name := outliers.get(own.get("id_low", 0)):
        return f"order {name!r}"
    if own.get("position", 0) > 0:
        partition, offset = divmod(own["position"] - 1, 1 << OFFSET_BITS)
        return f"the order at offset {offset} of partition {partition}"
    if "lines" in ledger.orders.used:
        return "an order"
    return f"transaction {ledger.totals['opened'] - ledger.orders.size + number + 1:,}"
