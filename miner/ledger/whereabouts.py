"""A database's changes do not say which stream an order was in, so this looks for its id in all of them."""

from dataclasses import replace

import numpy as np

from miner.batch import ANY_STREAM, CANCEL, INSERT, UPDATE, Batch
from miner.hashes import id_digests
from miner.ledger.ledger import Ledger
from miner.ledger.orders import GONE, NONE
from miner.ledger.update import KIND
from miner.native.arrays import Int64Array, starts
from miner.rows import Rows


def with_whereabouts(batch: Batch, ledger: Ledger) -> tuple[Batch, Int64Array | None]:
    """Give each cancel its stream, and put a cancel before each order that moves to another.

    If rows are added, also returns the old number of each row, and NONE for the new ones.
    """
    if batch.streams is None or batch.ops is None or not batch.ids:
        return batch, None
    streams, moves = list(batch.streams), dict[int, str]()
    last: dict[str | None, str] = {}  # where the batch has put an id
    id_low, id_high = id_digests(batch.ids)
    is_open = batch.ops == CANCEL
    is_open[is_open] = [streams[row] == ANY_STREAM for row in np.flatnonzero(is_open).tolist()]
    may_move = (batch.ops == UPDATE) & batch.ids_span_streams
    own = ledger.find(ledger.stream_numbers(streams), id_low, id_high) if may_move.any() else None
    for row in np.flatnonzero(np.isin(id_low, id_low[is_open | may_move])).tolist():
        stream = last.get(batch.ids[row])
        if stream is None and (
            is_open[row] or (own is not None and may_move[row] and not _counts(ledger, own[row]))
        ):
            stream = _stream_of(ledger, id_low[row], id_high[row])
        if is_open[row]:
            streams[row] = stream or ANY_STREAM
        elif may_move[row] and stream and stream != streams[row]:
            moves[row] = stream
        last[batch.ids[row]] = streams[row]
    batch = replace(batch, streams=streams)
    return _with_cancels(batch, moves) if moves else (batch, None)


def _counts(ledger: Ledger, order: int) -> bool:
    state = GONE if order == NONE else ledger.book.orders["state"][order]
    return not state & GONE and state & KIND != CANCEL


def _stream_of(ledger: Ledger, id_low: int, id_high: int) -> str | None:
    """Of the latest order with this id, and of one that is not cancelled if there is any."""
    every = np.arange(len(ledger.names))
    found = ledger.find(every, np.full(len(every), id_low), np.full(len(every), id_high))
    orders = [
        order for order in found[found != NONE].tolist() if not ledger.book.orders["state"][order] & GONE
    ]
    if not orders:
        return None
    return ledger.names[int(ledger.book.orders["stream"][max(orders, key=lambda n: (_counts(ledger, n), n))])]


def _with_cancels(batch: Batch, moves: dict[int, str]) -> tuple[Batch, Int64Array]:
    origin = np.sort(np.concatenate([np.arange(len(batch)), list(moves)]))
    longer, cancels = batch[origin], origin.searchsorted(list(moves))
    ops, streams = np.array(longer.ops), list(longer.streams or ())
    ops[cancels], ops[cancels + 1], origin[cancels] = CANCEL, INSERT, NONE
    for row, stream in zip(cancels.tolist(), moves.values(), strict=True):
        streams[row] = stream
    start, item, utility = longer.rows
    kept = np.repeat(origin != NONE, np.diff(start))
    rows = Rows(starts(np.diff(start) * (origin != NONE)), item[kept], utility[kept])
    return replace(longer, rows=rows, ops=ops, streams=streams), origin
