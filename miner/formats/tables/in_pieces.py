"""Reads a table of any length as batches of whole orders.

A first pass notes the last piece in which each order has a line. The second holds an order's lines
back until then, so memory follows a piece and the orders that are open, plus 12 bytes for each order.
"""

from collections.abc import Callable, Iterator

import numpy as np

from miner.batch import Batch
from miner.formats.tables.lines import Lines
from miner.formats.tables.orders import OrderReader
from miner.formats.tables.table import Cells, join_cells
from miner.hashes import name_hashes
from miner.native.arrays import Int32Array, Int64Array

Progress = Callable[[int, int], object]  # takes the rows that are done, and all the rows


def _order_hashes(lines: Lines) -> Int64Array:
    """Orders that share one by chance are merely held back for longer."""
    firsts, hashes = lines.start[:-1], np.zeros(len(lines.sizes), np.int64)
    for names in filter(None, [lines.ids, lines.streams]):
        hashes = hashes * 31 + name_hashes([*names.names, ""])[np.maximum(names.codes[firsts], -1)]
    return hashes


def _last_pieces(reader: OrderReader, size: int) -> tuple[Int64Array, Int32Array, int, int]:
    """The sorted hashes of the orders in several pieces, the last piece of each, all pieces, and all rows."""
    hashes, rows = [], 0
    for cells in reader.pieces(size, only_ids=True):
        hashes.append(_order_hashes(reader.lines(cells)) if len(cells.numbers) else np.empty(0, np.int64))
        rows += len(cells.numbers)
    every = np.concatenate(hashes)
    every.sort()
    shared = np.unique(every[1:][every[1:] == every[:-1]])
    last = np.zeros(len(shared) + 1, np.int32)
    for number, found in enumerate(hashes):
        last[_places(shared, found)] = number
    last[-1] = 0  # for the orders that are in one piece only
    return shared, last, len(hashes), rows


def _places(shared: Int64Array, hashes: Int64Array) -> Int64Array:
    places = np.searchsorted(shared, hashes)
    return np.where(np.append(shared, 0)[places] == hashes, places, len(shared))


def batches(reader: OrderReader, size: int, progress: Progress) -> Iterator[Batch]:
    shared, last, count, rows = _last_pieces(reader, size)
    held: list[Cells] = []
    done = 0
    for number, piece in enumerate(reader.pieces(size)):
        cells, done = join_cells([*held, piece]), done + len(piece.numbers)
        if number + 1 < count and len(cells.numbers):
            lines = reader.lines(cells)
            waits = lines.of_orders(last[_places(shared, _order_hashes(lines))] > number)
            # The last order may go on in rows without an id.
            waits |= lines.whole_orders(lines.cells.numbers == cells.numbers[-1])
            waits = np.isin(cells.numbers, lines.cells.numbers[waits])
            held, cells = [cells.take(waits)._replace(broken=None)], cells.take(~waits)
        if len(batch := reader.batch(reader.lines(cells))):
            yield batch
        progress(done, rows)
