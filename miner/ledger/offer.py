"""A batch in the ledger's terms, before it is judged."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from miner.batch import ANY_STREAM, CANCEL, NO_TIME, NO_VERSION, Batch
from miner.hashes import content_hashes, id_digests, name_hashes
from miner.ledger.event_clock import MAX_LEAD
from miner.ledger.ledger import Ledger
from miner.ledger.screening import UNMATCHED
from miner.ledger.update import DEFAULT_STREAM, TIMED, VERSIONED, Marks, Update
from miner.native.arrays import BoolArray, Int64Array, UInt8Array
from miner.rows import drop_unused


class Offer(NamedTuple):
    update: Update  # every row, with only the names in use, and marks that hold what it says
    op: UInt8Array  # as in the batch
    replayed: BoolArray
    verdict: UInt8Array  # for the rows that are passed over


def offer(batch: Batch, ledger: Ledger, now: int) -> Offer:
    size = len(batch)
    flags, time = np.zeros(size, np.uint8), np.full(size, now, np.int64)
    columns = {"time": time}
    if batch.arrivals is not None:
        np.copyto(time, batch.arrivals, where=batch.arrivals != NO_TIME)
    if batch.positions is not None:
        columns["position"], columns["version"] = batch.positions + 1, time.copy()
    if batch.versions is not None:
        has_version = batch.versions != NO_VERSION
        columns["version"] = np.where(has_version, batch.versions, columns.get("version", 0))
        flags[has_version] |= VERSIONED
    if batch.times is not None:
        np.copyto(time, batch.times, where=(is_timed := batch.times != NO_TIME))
        flags[is_timed] |= TIMED
    if batch.arrivals is not None and not ledger.retention.time:
        time[time > now + MAX_LEAD] = now  # it is stored, and could not count in a window that is set later
    if batch.contents is not None:
        columns["content"] = batch.contents.astype(np.int64)
    if batch.ids:
        columns["id_low"], columns["id_high"] = id_digests(batch.ids)
        has_id = (columns["id_low"] | columns["id_high"]) != 0
    else:
        has_id = np.zeros(size, np.bool_)
    if not batch.are_lines and not has_id.all():  # nothing can ever be compared with these
        flags[~has_id] &= TIMED
        for name in columns.keys() & {"content", "version", "position"}:
            columns[name][~has_id] = 0
    streams: Sequence[str] = (DEFAULT_STREAM,)
    if batch.streams is not None:
        number = dict(zip(dict.fromkeys(batch.streams), count()))
        streams = list(number)
        columns["stream"] = np.fromiter(map(number.__getitem__, batch.streams), np.int64, size)
    op = np.zeros(size, np.uint8) if batch.ops is None else np.array(batch.ops, np.uint8)
    verdict = np.zeros(size, np.uint8)
    if ANY_STREAM in streams and not batch.are_lines:
        verdict[(op == CANCEL) & (columns["stream"] == streams.index(ANY_STREAM))] = UNMATCHED
    names, item = drop_unused(batch.names, batch.rows.item)
    replayed = np.zeros(size, np.bool_) if batch.replayed is None else np.array(batch.replayed, np.bool_)
    update = Update(batch.rows._replace(item=item), names, Marks.of(flags, **columns), streams)
    return Offer(update, op, replayed, verdict)


def priced_hashes(update: Update) -> Int64Array:
    """A hash of the entries of each row, if there are ids."""
    start, item, utility = update.rows
    if not update.marks.id_low.any():
        return np.zeros(len(start) - 1, np.int64)
    return content_hashes(start, item, ~name_hashes(update.names), utility)
