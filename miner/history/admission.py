"""Turns a batch into the update that a miner will count, without changing the miner."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from miner.batch import NO_TIME, Batch
from miner.errors import BadInput, Reason, RejectedRow
from miner.history import ledger
from miner.history.update import TIMED, Marks, Outcome, Update
from miner.native.arrays import Int64Array, Records
from miner.options import Options
from miner.rows import Rows, drop_unused, take_rows

_REJECTIONS = {
    ledger.CONFLICT: (
        Reason.CONFLICT,
        'its id is already counted with other content; send "op": "replace", or set --on-duplicate replace',
    ),
    ledger.CANCELLED: (Reason.CANCELLED, "its id was cancelled; a new order needs a new id"),
    ledger.UNKNOWN_ID: (Reason.UNKNOWN_ID, "it cancels an id that was never counted or has left the window"),
    ledger.FUTURE_TIME: (
        Reason.FUTURE_TIME,
        "its time is too far ahead of the clock; check the sender's clock and --timezone",
    ),
    ledger.MISSING_TIME: (Reason.MISSING_TIME, "it has no time, though this stream has been giving times"),
}


class Admission(NamedTuple):
    outcome: Outcome
    orders: Records  # the ledger's records for the rows of the update


def admit(batch: Batch, book: ledger.Ledger, options: Options, now_ms: int) -> Admission:
    if batch.decimals != options.decimals:
        raise BadInput(
            f"the batch has {batch.decimals} decimals and the miner {options.decimals}; "
            f"read it with decimals={options.decimals}"
        )
    update = _with_used_names(batch.rows, batch.names, _marks(batch, now_ms))
    orders = describe_update(update)
    verdicts = book.screen(update.marks, orders, now_ms, options.on_duplicate == "replace")
    if not verdicts.any():
        return Admission(Outcome(update, [], 0, 0), orders)
    accepted = np.flatnonzero(verdicts == ledger.ACCEPTED)
    marks = Marks._make(column[accepted] for column in update.marks)
    update = _with_used_names(take_rows(update.rows, accepted), update.names, marks)
    rejected = np.flatnonzero(verdicts > ledger.LATE).tolist()
    rejections = [RejectedRow(row, *_REJECTIONS[verdicts[row]]) for row in rejected]
    duplicates, late = (
        int(np.count_nonzero(verdicts == verdict)) for verdict in (ledger.DUPLICATE, ledger.LATE)
    )
    return Admission(Outcome(update, rejections, duplicates, late), orders[accepted])


def describe_update(update: Update) -> Records:
    # Python's string hashes differ between processes, which is fine: these are never stored.
    names = update.names if update.marks.id_low.any() else ()
    return ledger.describe(update.marks, update.rows, np.fromiter(map(hash, names), np.int64, len(names)))


def name_transaction(batch: Batch, row: int) -> str:
    order_id = batch.ids[row] if batch.ids else None
    return f"transaction {row + 1}" + ("" if order_id is None else f" (id {order_id!r})")


def _with_used_names(rows: Rows, names: Sequence[str], marks: Marks) -> Update:
    names, item = drop_unused(names, rows.item)
    return Update(rows._replace(item=item), names, marks)


def _marks(batch: Batch, now_ms: int) -> Marks:
    op = np.zeros(len(batch), np.uint8) if batch.ops is None else batch.ops.copy()
    time = np.full(len(batch), now_ms, np.int64)
    for given in (batch.arrivals, batch.times):
        if given is not None:
            np.copyto(time, given, where=given != NO_TIME)
    if batch.times is not None:
        op[batch.times != NO_TIME] |= TIMED
    id_low, id_high = _digests(batch.ids) if batch.ids else np.zeros((2, len(batch)), np.int64)
    return Marks(op, np.zeros(len(batch), np.int64), time, id_low, id_high)


def _digests(ids: Sequence[str | None]) -> Int64Array:
    digests = b"".join([bytes(16) if text is None else xxh3_128_digest(text.encode()) for text in ids])
    return np.frombuffer(digests, "<i8").reshape(-1, 2).T.astype(np.int64, order="C")
