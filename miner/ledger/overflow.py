"""Finds the orders with which the amounts in a window would no longer fit 64 bits."""

from copy import deepcopy

import numpy as np

from miner.batch import NO_TIME
from miner.common.amounts import MAX_TOTAL
from miner.common.rows import Rows, magnitude
from miner.ledger.ledger import Ledger
from miner.ledger.update import GONE, HAS_ENTRIES, NONE, Columns, Update
from miner.native.arrays import BoolArray, Int64Array
from miner.native.jit import kernel

_ATTEMPTS_WITH_EXPIRY = 4  # each rejection brings an older order back into a count window


def surely_fits(ledger: Ledger, rows: Rows, is_total: bool) -> bool:
    held = ledger.streams["magnitude"]
    return float(held.sum() if is_total else held.max()) + magnitude(rows.utility) < 0.99 * MAX_TOTAL


def overflowing(ledger: Ledger, update: Update, is_total: bool, now: int, attempt: int) -> BoolArray:
    """The orders that do not fit, taken in turn. Each stream has its own room, unless a view `is_total`.

    What the update pushes out of the windows takes no room.
    """
    numbers, names = ledger.foreseen_streams(update.streams)
    new: Columns = {name: update.column(name) for name in ("time", "serial", "overall")}
    new["stream"] = numbers[update.column("stream")]
    stays = (ledger.orders["state"] & (HAS_ENTRIES | GONE) == HAS_ENTRIES) & (not update.erases)
    replaced = ledger.find(update.column("id_low"), update.column("id_high").astype(np.int32))
    stays[replaced[replaced != NONE]] = False
    old = ledger.orders.take(np.flatnonzero(stays), [*new, "row"])

    accepted, overall, end = np.zeros(len(names), np.int64), 0, NO_TIME
    if attempt < _ATTEMPTS_WITH_EXPIRY:
        for orders in (old, new) if ledger.has_places else ():
            np.maximum.at(accepted, orders["stream"], orders["serial"])
            overall = max(overall, orders["overall"].max(initial=0))
        clock = deepcopy(ledger.clock)
        clock.tally(new["time"][update.orders["state"] & HAS_ENTRIES != 0], new["time"][:0])
        clock.read(now)
        end = clock.end

    def are_inside(orders: Columns) -> BoolArray:
        unplaced = np.zeros_like(orders["time"])
        behind = accepted[orders["stream"]] - orders.get("serial", unplaced)
        return ledger.retention.keeps(end, orders["time"], behind, overall - orders.get("overall", unplaced))

    used, inside = np.zeros(len(names), np.int64), are_inside(old)
    rows = old["row"][inside].astype(np.int64)
    np.add.at(used, old["stream"][inside] * (not is_total), _magnitudes(ledger.store.rows, rows))
    rows, totals, too_large = np.flatnonzero(are_inside(new)), used.tolist(), np.zeros(update.size, np.bool_)
    rooms, sizes = (new["stream"][rows] * (not is_total)).tolist(), _magnitudes(update.rows, rows).tolist()
    for row, room, size in zip(rows.tolist(), rooms, sizes, strict=True):
        if size and totals[room] + size > MAX_TOTAL:
            too_large[row] = True
        else:
            totals[room] += size
    return too_large


@kernel
def _measure(rows: Rows, chosen: Int64Array, sizes: Int64Array) -> None:
    for index, row in enumerate(chosen):
        for amount in rows.utility[rows.start[row] : rows.start[row + 1]]:
            sizes[index] += min(abs(amount), MAX_TOTAL + 1 - sizes[index])


def _magnitudes(rows: Rows, chosen: Int64Array) -> Int64Array:
    """The sum of each row's absolute amounts, or something over `MAX_TOTAL`."""
    sizes = np.zeros(len(chosen), np.int64)
    _measure(rows, chosen, sizes)
    return sizes
