"""Decodes input messages into a `Batch`, and sets aside each transaction that cannot count.

Usual messages are read by compiled code. The rest are parsed with orjson, and then read a whole column
in each call, as are messages that come as dicts. Python looks at single values only to find the bad ones.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, compress, pairwise
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from miner.batch import NO_TIME, Batch
from miner.errors import Reason
from miner.formats.layout import Layout, Pricing
from miner.formats.limits import MAX_ITEMS, MAX_MESSAGE_BYTES
from miner.formats.messages import parsing
from miner.formats.messages.fast_json.reader import FastReader
from miner.formats.messages.lines import LineReader
from miner.formats.messages.order_fields import OrderFieldReader, OrderFields
from miner.formats.messages.unwrap import ALONE, Placed, Unwrapped, Unwrapper
from miner.formats.rejection import Rejected, Rejection, shown
from miner.formats.values import paths
from miner.native.arrays import BoolArray, Int64Array, UInt8Array
from miner.rows import Rows, drop_unused, join_rows, merge_repeats, take_rows

# Messages are read a chunk at a time, so that what is made from them stays in the processor's cache.
_FAST_BYTES = 2**20
_PARSE_BYTES = 2**18
_OBJECTS = 1024


class RejectedMessage(NamedTuple):
    """A transaction that cannot count, or a message that cannot be read."""

    message: int
    reason: Reason
    detail: str
    payload: bytes  # the message as it came, or one transaction of a micro-batch as JSON


@dataclass(frozen=True)
class Decoded:
    """What some messages held."""

    batch: Batch
    origin: Int64Array  # the message of each row
    place: Int64Array  # each row's place in its micro-batch, or -1
    rejects: list[RejectedMessage]
    skipped: int
    _payload: Callable[[int, int], bytes]

    def payload(self, row: int) -> bytes:
        """A message that holds this row's transaction and no other."""
        return self._payload(int(self.origin[row]), int(self.place[row]))


class _Chunk(NamedTuple):
    """The good transactions of some messages, as columns."""

    rows: Rows
    origin: Int64Array
    place: Int64Array
    ops: UInt8Array
    times: Int64Array
    ids: list[str | None]
    streams: list[str]
    rejections: Placed
    skipped: int


def _chunk(
    rows: Rows,
    origin: Int64Array,
    place: Int64Array,
    order_fields: OrderFields,
    bad: BoolArray,
    rejections: Placed,
) -> _Chunk:
    """The transactions that are neither bad nor skipped."""
    ids, ops, times, streams, skipped, _ = order_fields
    if not (good := ~(bad | skipped)).all():
        rows = take_rows(rows, np.flatnonzero(good))
        origin, place, ops, times = origin[good], place[good], ops[good], times[good]
        ids, streams = list(compress(ids, good.tolist())), list(compress(streams, good.tolist()))
    return _Chunk(rows, origin, place, ops, times, ids, streams, rejections, int((skipped & ~bad).sum()))


@contextmanager
def _no_collections() -> Iterator[None]:
    """Parsed messages have no cycles, yet the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _cuts(sizes: Int64Array, chunk_bytes: int) -> Iterable[tuple[int, int]]:
    """Runs of messages of about `chunk_bytes` each."""
    ends = np.cumsum(sizes + 1)
    count = round(int(ends[-1]) / chunk_bytes) if len(ends) else 0
    inner = np.searchsorted(ends, np.arange(1, count) * (ends[-1] // count)).tolist() if count > 1 else []
    return pairwise(sorted({0, *inner, len(sizes)}))


class Decoder:
    """Reads messages of one layout. It remembers item names, so keep one. Not thread-safe."""

    def __init__(
        self, layout: Layout, pricing: Pricing, decimals: int, avro: parsing.AvroReader | None = None
    ) -> None:
        self._layout, self._decimals, self._avro = layout, decimals, avro
        self._unwrapper = Unwrapper(layout)
        self._order_fields = OrderFieldReader(layout)
        self._lines = LineReader(layout, pricing, decimals)

    @cached_property
    def _fast_reader(self) -> FastReader:
        return FastReader(self._layout, self._order_fields.paths, self._lines.table)

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        """Read Kafka values or JSON lines. Bad input never raises; it becomes `rejects`."""
        sizes = np.fromiter(map(length_hint, values), np.int64, len(values))
        texts: Sequence[Any] = values
        if (unfit := (sizes == 0) | (sizes > MAX_MESSAGE_BYTES)).any():
            texts = [b"" if out else value for value, out in zip(values, unfit.tolist(), strict=True)]
            sizes[unfit] = 0
        chunks: list[_Chunk] = []
        left = np.ones(len(values), np.bool_)
        for first, last in _cuts(sizes, _FAST_BYTES):
            chunks += self._read_fast(texts[first:last], sizes[first:last], first, left[first:last])
        numbers = np.flatnonzero(left)
        with _no_collections():
            for first, last in _cuts(sizes[numbers], _PARSE_BYTES):
                chosen = numbers[first:last]
                chunks.append(self._parse([values[number] for number in chosen.tolist()], chosen))

        def content(message: int) -> Any:
            loaded = parsing.load(values[message], self._avro)
            with suppress(Rejected):  # what it refuses here was in a field that nothing reads
                return parsing.with_repeats(values[message] or b"", loaded)
            return loaded

        return self._join(chunks, content, lambda message: values[message] or b"")

    def decode_objects(self, messages: Iterable[object]) -> Decoded:
        """Read messages that are already dicts. They are not changed."""
        contents = list(messages)
        numbers = np.arange(len(contents))
        parts = [slice(first, first + _OBJECTS) for first in range(0, len(contents), _OBJECTS)]
        chunks = [self._read(self._unwrapper.find(contents[part], {}), numbers[part]) for part in parts]
        return self._join(chunks, contents.__getitem__, lambda message: parsing.dump(contents[message]))

    def _read_fast(
        self, texts: Sequence[bytes], sizes: Int64Array, first: int, left: BoolArray
    ) -> list[_Chunk]:
        """Read the messages that are usual and have no fault, and clear their marks in `left`."""
        fast = self._fast_reader.read(texts, sizes)
        if fast is None:
            return []
        order_fields = self._order_fields.read(fast.column, len(fast.origin))
        rows, bad = self._lines.read_fast(fast, order_fields.lineless)
        left[:] = fast.passed
        left[fast.origin[[*bad, *order_fields.rejections]]] = True
        return [_chunk(rows, fast.origin + first, fast.place, order_fields, left[fast.origin], [])]

    def _parse(self, values: list[Any], numbers: Int64Array) -> _Chunk:
        contents, rejections = parsing.load_all(values, self._avro)
        found = self._unwrapper.find(contents, rejections)
        # Of an item that is named twice in one object, orjson keeps only the last amount.
        baskets = paths.column(found.transactions, self._layout.items_field)
        maps = [type(basket) is dict and len(basket) <= MAX_ITEMS for basket in baskets]
        changed = False
        for index in set(compress(found.origin.tolist(), maps)):
            try:
                contents[index], before = (
                    parsing.with_repeats(values[index], contents[index]),
                    contents[index],
                )
                changed |= contents[index] is not before
            except Rejected as rejected:
                rejections[index], changed = rejected.rejection, True
        return self._read(self._unwrapper.find(contents, rejections) if changed else found, numbers)

    def _read(self, found: Unwrapped, numbers: Int64Array) -> _Chunk:
        """Read transactions that were found in the messages with these numbers."""
        transactions, origin, place = found.transactions, numbers[found.origin], found.place
        order_fields = self._order_fields.read(partial(paths.column, transactions), len(transactions))
        rows, bad_lines = self._lines.read(transactions, order_fields.lineless)
        rejections = [(int(numbers[index]), at, rejection) for index, at, rejection in found.rejections]
        bad = np.zeros(len(transactions), np.bool_)
        for row, (reason, detail) in (order_fields.rejections | bad_lines).items():
            named = f"id {shown(order_fields.ids[row])}: " if order_fields.ids[row] else ""
            rejections.append((int(origin[row]), int(place[row]), Rejection(reason, named + detail)))
            bad[row] = True
        return _chunk(rows, origin, place, order_fields, bad, rejections)

    def _join(
        self, chunks: list[_Chunk], content: Callable[[int], Any], whole: Callable[[int], bytes]
    ) -> Decoded:
        """Put the chunks together in the order of their messages, which `content` and `whole` give."""
        chunks = chunks or [self._read(self._unwrapper.find([], {}), np.arange(0))]
        rows, origins, places, ops, times, ids, streams, rejections, skipped = zip(*chunks, strict=True)
        batch = self._batch(join_rows(rows), np.concatenate(ops), np.concatenate(times), ids, streams)
        origin, place = np.concatenate(origins), np.concatenate(places)
        if (origin[1:] < origin[:-1]).any():
            order = np.argsort(origin, kind="stable")
            batch, origin, place = batch[order], origin[order], place[order]
        members = lru_cache(1)(lambda message: self._unwrapper.unwrap(content(message))["transactions"])

        def payload(message: int, at: int) -> bytes:
            return whole(message) if at == ALONE else parsing.dump(members(message)[at])

        rejects = [
            RejectedMessage(
                message,
                reason,
                detail if at == ALONE else f"transactions[{at}]: {detail}",
                payload(message, at),
            )
            for message, at, (reason, detail) in sorted(chain.from_iterable(rejections))
        ]
        return Decoded(batch, origin, place, rejects, sum(skipped), payload)

    def _batch(
        self,
        rows: Rows,
        ops: UInt8Array,
        times: Int64Array,
        ids: Sequence[list[Any]],
        streams: Sequence[list[str]],
    ) -> Batch:
        names, item = drop_unused(self._lines.table.names, rows.item)
        if self._lines.table.trim():
            self._fast_reader.forget()
        return Batch(
            merge_repeats(rows._replace(item=item), len(names)),
            names,
            self._decimals,
            ids=paths.flatten(ids) if any(map(any, ids)) else None,
            ops=ops if ops.any() else None,
            times=times if (times != NO_TIME).any() else None,
            streams=paths.flatten(streams) if self._layout.stream_field else None,
        )
