"""Helpers for tests of input messages."""

import json
from dataclasses import fields
from functools import partial
from itertools import pairwise

from miner.batch import NO_TIME
from miner.common.amounts import to_amount
from miner.formats.files.read import with_profits_read
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import ChunkSizes, Decoder

_CHUNKS = ChunkSizes()
_PRICING = {field.name for field in fields(Pricing)}


def decoder(decimals=6, registry=None, fast=True, chunks=_CHUNKS, **settings):
    """With `fast` false, every message is parsed on its own."""
    pricing = Pricing(**{name: settings.pop(name) for name in _PRICING & set(settings)})
    made = Decoder(Layout(**settings), with_profits_read(pricing), decimals, registry, chunks=chunks)
    made.decode = partial(made.decode, by_columns=fast)
    return made


def as_bytes(message):
    if isinstance(message, str):
        return message.encode()
    return message if message is None or isinstance(message, bytes) else json.dumps(message).encode()


def baskets(batch):
    """Each row as {item: amount}, with the amounts as text."""
    start, item, utility = (column.tolist() for column in batch.rows)
    names = [batch.names[code] for code in item]
    amounts = [format(to_amount(units, batch.decimals), "f") for units in utility]
    return [dict(zip(names[a:b], amounts[a:b], strict=True)) for a, b in pairwise(start)]


def transactions(batch):
    """Each row as (id, op, time, stream, basket)."""
    nothing = [None] * len(batch)
    ops = [0] * len(batch) if batch.ops is None else batch.ops.tolist()
    times = nothing if batch.times is None else [None if t == NO_TIME else t for t in batch.times.tolist()]
    return list(zip(batch.ids or nothing, ops, times, batch.streams or nothing, baskets(batch), strict=True))


def everything(decoded):
    places = decoded.origin.tolist(), decoded.place.tolist()
    batch = decoded.batch
    columns = [
        None if column is None else list(column)
        for column in (batch.line_ids, batch.versions, batch.contents)
    ]
    return (
        transactions(batch),
        columns,
        places,
        decoded.rejects,
        decoded.skipped,
        decoded.voided,
        batch.labels,
    )


def decode(*messages, keys=None, **settings):
    """Decode dicts, text or bytes, and check that the compiled reader changes nothing."""
    values, keys_of = list(map(as_bytes, messages)), keys and (lambda: keys)
    decoded = decoder(**settings).decode(values, keys_of)
    assert everything(decoded) == everything(decoder(fast=False, **settings).decode(values, keys_of))
    return decoded


def basket(message, **settings):
    decoded = decode(message, **settings)
    assert not decoded.rejects
    (only,) = baskets(decoded.batch)
    return only


def reject(message, **settings):
    decoded = decode(message, **settings)
    assert not len(decoded.batch)
    (only,) = decoded.rejects
    return only
