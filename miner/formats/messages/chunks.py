"""What some messages held, and how such parts are put together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import numpy as np

from miner.batch import Batch
from miner.common.rows import drop_unused, join_rows, merge_repeats
from miner.errors import Reason
from miner.formats.joining import joined_columns
from miner.formats.layout import Layout
from miner.formats.messages import parsing
from miner.formats.messages.lines import Entries
from miner.formats.messages.order_fields import OrderFields, Particulars
from miner.formats.messages.returns import Returns
from miner.formats.messages.unwrap import ALONE, Placed
from miner.formats.rejection import positions
from miner.formats.values import paths
from miner.native.arrays import BoolArray, Int64Array

_MOST_ALONE = 100  # rejected transactions of a micro-batch that each become a message


class RejectedMessage(NamedTuple):
    """A transaction that cannot count, a message that cannot be read, or many transactions of one message."""

    message: int
    reason: Reason
    detail: str
    payload: bytes  # the message as it came, or transactions of a micro-batch as JSON


class Chunk(NamedTuple):
    """The good transactions of some messages. Items are codes of the name table, and may repeat in a row."""

    batch: Batch
    origin: Int64Array
    place: Int64Array
    currencies: list[str | None] | None
    skipped: int
    voided: tuple[int, int]  # orders, and lines of other orders
    credit_notes: int


def chunk_of(
    fields: OrderFields,
    rest: Particulars,
    entries: Entries,
    origin: Int64Array,
    place: Int64Array,
    bad: BoolArray,
    returns: Returns,
) -> Chunk:
    """The transactions that are neither bad nor skipped."""
    ids, currencies = fields.ids.orders, fields.currencies
    batch = Batch(
        entries.rows,
        (),
        0,
        ids=ids,
        ops=fields.ops,
        times=rest.times,
        streams=rest.streams,
        labels=entries.labels,
        contents=entries.contents,
        versions=rest.versions,
        line_ids=fields.ids.lines,
        customers=rest.customers,
    )
    if not (good := ~(bad | fields.skipped)).all():
        batch, origin, place = batch[good], origin[good], place[good]
        currencies = currencies and list(compress(currencies, good.tolist()))
    if fields.events is not None and len(batch):
        are_returns = positions((fields.returns & ~fields.lineless)[good])
        events = list(compress(fields.events, good.tolist()))
        batch, rows = returns.apart(batch, {row: events[row] for row in are_returns})
        origin, place = origin[rows], place[rows]
        currencies = currencies and [currencies[row] for row in rows.tolist()]
    voided = int(np.count_nonzero(fields.voided & ~bad)), int(entries.voided @ ~bad)
    skipped, credit_notes = map(np.count_nonzero, (fields.skipped & ~bad, entries.credit_notes & good))
    return Chunk(batch, origin, place, currencies, int(skipped), voided, int(credit_notes))


def joined(
    chunks: Sequence[Chunk], names: list[str], layout: Layout, decimals: int, ids_are_keys: bool
) -> Chunk:
    """One batch in the order of the messages, without the columns that no row has."""
    batches, origins, places, currency_lists, skips, voids, credit_notes = zip(*chunks, strict=True)
    rows, columns = join_rows([batch.rows for batch in batches]), joined_columns(batches)
    used, item = drop_unused(names, rows.item)
    columns |= {
        "decimals": decimals,
        "contents": columns["contents"] if columns["ids"] else None,
        "are_lines": layout.lines,
        "ids_are_keys": np.full(len(rows.start) - 1, ids_are_keys),
    }
    batch = Batch(merge_repeats(rows._replace(item=item), len(used)), used, **columns)
    origin, place, currencies = np.concatenate(origins), np.concatenate(places), None
    if any(currency_lists):
        currencies = paths.flatten(chunk.currencies or repeat(None, len(chunk.origin)) for chunk in chunks)
    if (origin[1:] < origin[:-1]).any():
        order = np.argsort(origin, kind="stable")
        batch, origin, place = batch[order], origin[order], place[order]
        currencies = currencies and [currencies[row] for row in order.tolist()]
    orders, lines = map(sum, zip(*voids, strict=True))
    return Chunk(batch, origin, place, currencies, sum(skips), (orders, lines), sum(credit_notes))


def rejected_messages(
    placed: Placed, path: str, whole: Callable[[int], bytes], members_of: Callable[[int], Sequence[Any]]
) -> Iterator[RejectedMessage]:
    """Many rejected transactions of one micro-batch stay together, so that they take no more room than it."""
    by_message: dict[int, Placed] = defaultdict(list)
    for one in sorted(placed):
        by_message[one[0]].append(one)
    name = next(iter(paths.leaves(path)), "")
    for message, found in by_message.items():
        if found[0][1] == ALONE:
            yield RejectedMessage(message, *found[0][2], whole(message))
            continue
        members = members_of(message)
        groups: dict[Any, Placed] = defaultdict(list)
        for one in found:
            groups[one[2].reason if len(found) > _MOST_ALONE else one[1]].append(one)
        for (_, at, (reason, detail)), *others in groups.values():
            content = members[at]
            if others:
                content = {name: [members[place] for place in chain([at], (one[1] for one in others))]}
            payload = whole(message) if others and len(others) + 1 == len(members) else parsing.dump(content)
            more = f" and {len(others):,} more" if others else ""
            yield RejectedMessage(message, reason, f"{name}[{at}]{more}: {detail}", payload)
