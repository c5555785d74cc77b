"""Times decoding, encoding and output."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from miner.common.itemsets import Itemsets
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from miner.patterns import PatternSet
from miner.query import Query
from miner.writers.lines import Form, render
from miner.writers.messages import encode

Line = tuple[str, int, float]  # item, quantity, price

_OPENING = datetime(2027, 1, 2, tzinfo=UTC)
_SHOP = Layout(items_field="line_items", item_field="sku", time_field="created_at", skip_when=["test=true"])


def _map_form(number: int, moment: str, lines: list[Line]) -> dict[str, Any]:
    return {"id": f"o-{number}", "time": moment, "items": {item: price for item, _, price in lines}}


def _list_form(number: int, moment: str, lines: list[Line]) -> dict[str, Any]:
    items = [{"item": item, "quantity": quantity, "price": price} for item, quantity, price in lines]
    return {"id": f"o-{number}", "time": moment, "items": items}


def _shop_form(number: int, moment: str, lines: list[Line]) -> dict[str, Any]:
    items = [
        {"sku": item, "title": f"The {item}", "quantity": quantity, "price": f"{price:.2f}", "taxable": True}
        for item, quantity, price in lines
    ]
    customer = {"id": number % 977, "address": {"city": "Leeds", "country": "GB"}}
    return {
        "id": 10**12 + number,
        "created_at": moment,
        "test": False,
        "customer": customer,
        "line_items": items,
    }


SHAPES = {"map": (_map_form, Layout()), "list": (_list_form, Layout()), "shop": (_shop_form, _SHOP)}


def messages(shape: str, count: int, catalogue: int = 20_000) -> list[bytes]:
    """Orders of ten lines, with ids and times. A few items are popular, and most are rare."""
    random = np.random.default_rng(count)
    prices = np.round(random.lognormal(1, 1, catalogue + 10), 2).tolist()
    items = (np.sort(catalogue ** random.random((count, 10)), axis=1).astype(int) + np.arange(10)).tolist()
    quantities = random.geometric(0.6, (count, 10)).tolist()
    values = []
    for number in range(count):
        moment = (_OPENING + timedelta(milliseconds=37 * number)).isoformat(timespec="milliseconds")
        lines = [(f"sku-{i}", n, prices[i]) for i, n in zip(items[number], quantities[number], strict=True)]
        # A copy, because what orjson returns holds a larger buffer.
        values.append(bytes(memoryview(orjson.dumps(SHAPES[shape][0](number, moment, lines)))))
    return values


def _best_seconds(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """The least processor time of each job. They take turns, so that noise hits all alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, job in enumerate(jobs):
            began = time.thread_time()
            job()
            best[index] = min(best[index], time.thread_time() - began)
    return best


def time_decode(shape: str, batch_size: int, count: int = 50_000) -> dict[str, float]:
    """Microseconds for each message: `orjson.loads` alone, and all of decoding, `loads` included."""
    values = messages(shape, count)
    decoder = Decoder(SHAPES[shape][1], Pricing(), 6)

    def load() -> None:
        for value in values:
            orjson.loads(value)

    def decode() -> None:
        batches = (values[first : first + batch_size] for first in range(0, count, batch_size))
        if sum(len(decoder.decode(batch).batch) for batch in batches) != count:
            raise AssertionError("messages were rejected")

    loads, ours = _best_seconds(load, decode)
    return {"loads_us": loads / count * 1e6, "decode_us": ours / count * 1e6, "ratio": ours / loads}


def time_encode(count: int) -> dict[str, float]:
    """Microseconds for each message: `orjson.dumps` of ready dicts, and `encode` of the same batch."""
    values = messages("map", count)
    batch, objects = Decoder(Layout(), Pricing(), 6).decode(values).batch, list(map(orjson.loads, values))
    dumps, ours = _best_seconds(lambda: deque(map(orjson.dumps, objects), 0), lambda: deque(encode(batch), 0))
    return {"dumps_us": dumps / count * 1e6, "encode_us": ours / count * 1e6, "ratio": ours / dumps}


def patterns(count: int, size: int = 14) -> PatternSet:
    """A made-up result, with the short names and the amounts of the dense benchmark sets."""
    random = np.random.default_rng(count)
    names = sorted(map(str, range(1, 5 * size + 1)))
    item = np.cumsum(random.integers(1, 5, (count, size), np.int32), axis=1, dtype=np.int32).ravel()
    parts = random.integers(1, 100_000, count * size) * 10**6
    utility = parts.reshape(count, size).sum(axis=1)
    sets = Itemsets(np.arange(count + 1) * size, item, utility, random.integers(1, 3_000, count))
    support = np.full(len(names), 3_000)
    orders: dict[str, Any] = {"transactions": 3_200, "total_utility": Decimal(10**7), "window": None}
    query = Query(min_utility=1)
    return PatternSet(sets, names, support, Decimal(1), parts, decimals=6, query=query, reason=None, **orders)


def time_output(form: Form, count: int, explain: bool = False) -> dict[str, float]:
    """Milliseconds to render patterns of 14 items, and the megabytes that they make."""
    result, sizes = patterns(count), []
    result = result if explain else replace(result, parts=None)
    (seconds,) = _best_seconds(lambda: sizes.append(sum(map(len, render(result, form)))), rounds=4)
    return {"ms": seconds * 1e3, "megabytes": sizes[0] / 1e6}
