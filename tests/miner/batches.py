"""Batches written by hand, with every column that a reader or the worker can fill."""

from datetime import timedelta
from random import Random

import numpy as np

from miner import Batch, Streams, View
from miner.batch import ADD, NO_TIME, NO_VERSION, OFFSET_BITS
from miner.common.rows import Rows
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from miner.native.arrays import starts
from tests import baskets

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
NOON = 1_577_880_000_000  # 2020-01-01


def span(milliseconds):
    return timedelta(milliseconds=milliseconds)


def batch(messages, **others):
    """Each message is a dict of `items` and any of id, op, time, stream, arrival, version, at and line."""
    messages = list(messages)
    baskets = [message.get("items", {}) for message in messages]
    names = list(dict.fromkeys(item for basket in baskets for item in basket))
    rows = Rows(
        starts(np.array(list(map(len, baskets)), np.int64)),
        np.array([names.index(item) for basket in baskets for item in basket], np.int32),
        np.array([amount * 10**6 for basket in baskets for amount in basket.values()], np.int64),
    )

    def column(key, absent, dtype=None):
        if not any(key in message for message in messages):
            return None
        values = [message.get(key, absent) for message in messages]
        return np.array(values, dtype) if dtype else values

    places = column("at", (0, 0))
    return Batch(
        rows,
        names,
        6,
        ids=column("id", None),
        ops=column("op", ADD, np.uint8),
        times=column("time", NO_TIME, np.int64),
        arrivals=column("arrival", NO_TIME, np.int64),
        streams=column("stream", "default"),
        contents=column("content", 0, np.int64),
        versions=column("version", NO_VERSION, np.int64),
        positions=places and np.array([partition << OFFSET_BITS | offset for partition, offset in places]),
        replayed=column("replayed", False, np.bool_),
        line_ids=column("line", None),
        **others,
    )


def totals(miner):
    """What each item has earned."""
    store = miner.history.store
    earned = zip(store.names.text, store.totals.tolist(), strict=True)
    return {item: units / 10**6 for item, (_, units, _, support, _) in earned if support}


def small_result(query, transactions, others=(), budget=None):
    """The result for a stream beside another, or None if it took lists."""
    streams = Streams([View(query=query)])
    own, others = baskets.messages(transactions), baskets.messages(others)
    decoder = Decoder(Layout(stream_field="store"), Pricing(), 6)
    mixed = [one | {"store": "a"} for one in own] + [one | {"store": "b"} for one in others]
    streams.add(decoder.decode_objects(Random(0).sample(mixed, len(mixed))).batch)
    result = streams.patterns("", "a", budget)
    return result if streams.work.small_searches else None
