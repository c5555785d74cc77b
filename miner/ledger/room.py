"""Finds the orders with which the amounts would no longer fit 64 bits."""

import numpy as np

from miner.amounts import MAX_TOTAL
from miner.ledger.ledger import Ledger
from miner.ledger.orders import GONE, NONE
from miner.ledger.update import Update
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.native.jit import kernel
from miner.rows import Rows, magnitude


def surely_fits(ledger: Ledger, update: Update, is_total: bool) -> bool:
    held = ledger.book.streams["magnitude"]
    most = float(held.sum(dtype=np.float64) if is_total else held.max(initial=0))
    return most + magnitude(update.rows.utility) < 0.99 * MAX_TOTAL


def overflowing(
    ledger: Ledger, update: Update, replaced: Int32Array, is_total: bool, settled: int | None
) -> BoolArray:
    """The rows that do not fit, taken in turn. Each stream has its own room, unless a view `is_total`.

    `replaced` is the order that each row ends or, under NONE, ~(1 + the row that it ends). With the time
    that will be `settled`, what is going to leave the windows takes no room.
    """
    marks, orders = update.marks, ledger.orders
    numbers = ledger.stream_numbers(update.streams)
    numbers[numbers == NONE] = len(ledger.names) + np.arange(np.count_nonzero(numbers == NONE))
    stream = numbers[marks.stream]
    stays = (orders["row"] != NONE) & (orders["state"] & GONE == 0)
    stays[replaced[replaced > NONE]] = False
    enters = np.ones(len(stream), np.bool_)
    enters[~replaced[replaced < NONE] - 1] = False
    accepted = np.zeros(len(ledger.names) + len(numbers), np.int64)
    if settled is not None:
        accepted[: len(ledger.names)] = ledger.book.streams["accepted"][: len(ledger.names)]
        np.maximum.at(accepted, stream, marks.serial)
        overall, keeps = max(ledger.totals["accepted"], marks.overall.max(initial=0)), ledger.retention.keeps
        behind = accepted[orders["stream"]] - orders["serial"]
        stays &= keeps(settled, orders["time"], behind, overall - orders["overall"])
        enters &= keeps(settled, marks.time, accepted[stream] - marks.serial, overall - marks.overall)
    used = np.zeros(len(accepted), np.int64)
    rooms = orders["stream"][stays] * (not is_total)
    np.add.at(used, rooms, _magnitudes(ledger.store.rows, orders["row"][stays].astype(np.int64)))
    rows, totals, too_large = np.flatnonzero(enters), used.tolist(), np.zeros(len(stream), np.bool_)
    sizes = _magnitudes(update.rows, rows).tolist()
    for row, room, size in zip(rows.tolist(), (stream[rows] * (not is_total)).tolist(), sizes, strict=True):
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
