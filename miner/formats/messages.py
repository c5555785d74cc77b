"""Decodes input messages into a `Batch`, and sets aside each transaction that cannot count.

Every step takes a whole column in one call to C. Python looks at single values only to find the bad ones.
"""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, compress, pairwise, repeat
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL, NO_TIME, REPLACE, Batch
from miner.errors import Reason
from miner.formats import fields, wire
from miner.formats.envelopes import Envelopes, is_envelope
from miner.formats.faults import Fault, Faults, Refused, shown
from miner.formats.fields import Record
from miner.formats.layout import Layout, Pricing, parse_condition, parse_zone
from miner.formats.limits import MAX_MESSAGE_BYTES, MAX_TRANSACTIONS
from miner.formats.lines import LineReader, join_rows
from miner.formats.names import NameTable, read_ids
from miner.formats.times import read_times
from miner.rows import Int64Array, Rows, UInt8Array, merge_repeats, take_rows

# Messages are read a chunk at a time, so that the objects parsed from them stay in the processor's cache.
CHUNK_BYTES = 2**18
CHUNK_OBJECTS = 1024

_OPS = {"add": ADD, "replace": REPLACE, "cancel": CANCEL}
_ALONE = -1  # the place of a transaction that is a whole message


class Reject(NamedTuple):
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
    rejects: list[Reject]
    skipped: int
    _payload: Callable[[int, int], bytes]

    def payload(self, row: int) -> bytes:
        """A message that holds this row's transaction and no other."""
        return self._payload(int(self.origin[row]), int(self.place[row]))


class _Found(NamedTuple):
    """The transactions of a chunk of messages."""

    transactions: list[Record]
    origin: Int64Array
    place: Int64Array
    faults: list[tuple[int, int, Fault]]  # by message and place


class _Chunk(NamedTuple):
    """The good transactions of a chunk of messages, as columns."""

    rows: Rows
    origin: Int64Array
    place: Int64Array
    ops: UInt8Array
    times: Int64Array
    ids: list[str | None]
    streams: list[str]
    faults: list[tuple[int, int, Fault]]
    skipped: int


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


def _cuts(values: Sequence[bytes | None]) -> list[int]:
    """Where chunks start and end. A message over the size limit is a chunk of its own."""
    sizes = np.fromiter(map(length_hint, values), np.int64, len(values))
    huge = np.flatnonzero(sizes > MAX_MESSAGE_BYTES)
    ends = np.cumsum(sizes)
    total = int(sizes.sum())
    count = max(1, round(total / CHUNK_BYTES))
    even = np.searchsorted(ends, np.arange(1, count) * (total // count))
    return sorted({0, len(values), *even.tolist(), *huge.tolist(), *(huge + 1).tolist()})


class Decoder:
    """Reads messages of one layout. Not thread-safe."""

    def __init__(
        self, layout: Layout, pricing: Pricing, decimals: int, avro: wire.AvroReader | None = None
    ) -> None:
        self._layout, self._decimals, self._avro = layout, decimals, avro
        self._zone = parse_zone(layout.timezone)
        self._skips = [parse_condition(text, "skip_when") for text in layout.skip_when]
        self._cancels = [parse_condition(text, "cancel_when") for text in layout.cancel_when]
        self._items_key = layout.items_field.partition(".")[0]
        self._lines = LineReader(layout, pricing, decimals)
        self._streams = NameTable(layout.stream_field or "", Reason.BAD_STREAM)
        self._envelopes = Envelopes()

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        """Read Kafka values or JSON lines. Bad input never raises; it becomes `rejects`."""
        with _no_collections():
            chunks = [self._decode_chunk(values[a:b], a) for a, b in pairwise(_cuts(values))]

        @lru_cache(1)
        def transactions(message: int) -> Any:
            value = values[message] or b""
            return self._unwrap(wire.with_repeats(value, wire.load(value, self._avro)))["transactions"]

        def payload(message: int, place: int) -> bytes:
            return (values[message] or b"") if place == _ALONE else wire.dump(transactions(message)[place])

        return self._join(chunks, payload)

    def decode_objects(self, messages: Iterable[object]) -> Decoded:
        """Read messages that are already dicts. They are not changed."""
        contents = list(messages)
        with _no_collections():
            chunks = [
                self._read(self._find(contents[first : first + CHUNK_OBJECTS], {}, first), from_json=False)
                for first in range(0, len(contents), CHUNK_OBJECTS)
            ]

        @lru_cache(1)
        def transactions(message: int) -> Any:
            return self._unwrap(contents[message])["transactions"]

        def payload(message: int, place: int) -> bytes:
            return wire.dump(contents[message] if place == _ALONE else transactions(message)[place])

        return self._join(chunks, payload)

    def _decode_chunk(self, values: Sequence[Any], first: int) -> _Chunk:
        contents, faults, from_json = wire.load_all(values, self._avro)
        found = self._find(contents, faults, first)
        if self._may_repeat_items(values, found, trusted=from_json and not faults):
            for index, content in enumerate(contents):
                try:
                    if index not in faults:
                        contents[index] = wire.with_repeats(values[index], content)
                except Refused as refused:
                    faults[index] = refused.fault
            found = self._find(contents, faults, first)
        return self._read(found, from_json)

    def _may_repeat_items(self, values: Sequence[bytes], found: _Found, trusted: bool) -> bool:
        """Whether an `items` object may have named an item twice, of which orjson keeps only the last.

        None has if the fields that were read account for every comma.
        """
        baskets = fields.column(found.transactions, self._layout.items_field)
        maps = list(filter(dict.__instancecheck__, baskets))
        if not maps or not trusted:
            return bool(maps)
        members = sum(map(len, found.transactions)) + sum(map(len, maps)) - len(maps)
        return wire.count_commas(values) != members - len(values)

    def _unwrap(self, content: Any) -> Record:
        """The transaction or micro-batch in a message."""
        if isinstance(content, dict) and is_envelope(content):
            payload = self._envelopes.open(content)
            content = {"payload": payload} if self._items_key == "payload" else payload
        if isinstance(content, Mapping):
            return content if type(content) is dict else dict(content)
        if content is None:
            raise Refused(Reason.EMPTY, "the message is null")
        advice = '; send several as {"transactions": [...]}' if isinstance(content, list) else ""
        raise Refused(Reason.BAD_LAYOUT, f"the message is {shown(content)}, but must be an object{advice}")

    def _micro_batch(self, message: Record) -> Sequence[Any] | None:
        """A micro-batch's transactions. An order that has a field of that name, for payments, is none."""
        if "transactions" not in message or self._items_key in message or self._layout.op_field in message:
            return None
        inner = message["transactions"]
        if not isinstance(inner, list | tuple):
            raise Refused(Reason.BAD_LAYOUT, f"transactions is {shown(inner)}, but must be a list")
        if len(inner) > MAX_TRANSACTIONS:
            detail = f"the message has {len(inner):,} transactions; the limit is {MAX_TRANSACTIONS:,}"
            raise Refused(Reason.TOO_LARGE, detail)
        return inner

    def _find(self, contents: list[Any], faults: Faults, first: int) -> _Found:
        """The transactions in messages `first` and on."""
        if (
            not faults
            and self._items_key != "payload"
            and set(map(type, contents)) == {dict}
            and all(map(dict.__contains__, contents, repeat(self._items_key)))
        ):
            return _Found(
                contents, np.arange(first, first + len(contents)), np.full(len(contents), _ALONE), []
            )
        transactions: list[Any] = []
        places: list[int] = []
        counts = [0] * len(contents)
        bad = [(first + index, _ALONE, fault) for index, fault in faults.items()]
        plain = self._items_key if self._items_key != "payload" else None
        for index, content in enumerate(contents):
            inner = None
            if index in faults:
                continue
            if type(content) is not dict or plain not in content:
                try:
                    content = self._unwrap(content)
                    inner = self._micro_batch(content)
                except Refused as refused:
                    bad.append((first + index, _ALONE, refused.fault))
                    continue
            if inner is None:
                transactions.append(content)
                places.append(_ALONE)
                counts[index] = 1
            else:
                transactions += inner
                places += range(len(inner))
                counts[index] = len(inner)
        origin = np.repeat(np.arange(first, first + len(contents)), counts)
        return _only_records(_Found(transactions, origin, np.array(places, np.int64), bad))

    def _read(self, found: _Found, from_json: bool) -> _Chunk:
        layout, skipped = self._layout, 0
        if self._skips:
            wanted = ~fields.matching(found.transactions, self._skips)
            found, skipped = _keep(found, wanted), int(np.count_nonzero(~wanted))
        transactions, origin, place, faults = found
        ids, bad_ids = read_ids(fields.column(transactions, layout.id_field), layout.id_field)
        ops, bad_ops = self._read_ops(transactions, ids)
        cancels = np.flatnonzero(ops == CANCEL).tolist()
        rows, bad_lines = self._lines.read(transactions, cancels, from_json)
        moments = fields.column(transactions, layout.time_field)
        for row in cancels:
            moments[row] = None
        times, bad_times = read_times(moments, layout.time_field, self._zone)
        streams, bad_streams = self._read_streams(transactions)
        if bad := bad_times | bad_streams | bad_lines | bad_ops | bad_ids:
            for row, (reason, detail) in bad.items():
                named = f"id {shown(ids[row])}: " if ids[row] else ""
                faults.append((int(origin[row]), int(place[row]), Fault(reason, named + detail)))
            good = np.ones(len(transactions), np.bool_)
            good[list(bad)] = False
            rows = take_rows(rows, np.flatnonzero(good))
            origin, place, ops, times = origin[good], place[good], ops[good], times[good]
            ids, streams = list(compress(ids, good.tolist())), list(compress(streams, good.tolist()))
        return _Chunk(rows, origin, place, ops, times, ids, streams, faults, skipped)

    def _read_ops(self, transactions: list[Record], ids: list[str | None]) -> tuple[UInt8Array, Faults]:
        layout = self._layout
        ops = np.zeros(len(transactions), np.uint8)
        ops[fields.matching(transactions, self._cancels)] = CANCEL
        faults: Faults = {}
        words = fields.column(transactions, layout.op_field)
        for row, word in () if fields.is_absent(words) else enumerate(words):
            if word is None or ops[row] == CANCEL:
                continue
            if isinstance(word, str) and (op := _OPS.get(word.strip().lower() or "add")) is not None:
                ops[row] = op
            else:
                detail = f"{layout.op_field} is {shown(word)}, but must be add, replace or cancel"
                faults[row] = Fault(Reason.BAD_OP, f"{detail}; if it means something else, give --op-field=")
        for row in np.flatnonzero(ops).tolist():
            if ids[row] is None:
                advice = fields.hint(transactions[row], "--id-field", r"order_?(id|number) \bid _id", bool)
                faults[row] = Fault(
                    Reason.BAD_ID, f"a cancel or replace needs {layout.id_field or 'an id'}; {advice}"
                )
        return ops, faults

    def _read_streams(self, transactions: list[Record]) -> tuple[list[str], Faults]:
        if not self._layout.stream_field:
            return [], {}
        codes, faults = self._streams.read(fields.column(transactions, self._layout.stream_field))
        names = self._streams.names
        return [names[code] if code >= 0 else "" for code in codes.tolist()], faults

    def _join(self, chunks: list[_Chunk], payload: Callable[[int, int], bytes]) -> Decoded:
        chunks = chunks or [self._read(self._find([], {}, 0), from_json=True)]
        parts, origin, place, ops, times, ids, streams, faults, skipped = zip(*chunks, strict=True)
        rows = join_rows(parts)
        names, item = self._lines.table.used(rows.item)
        self._lines.table.trim()
        self._streams.trim()
        all_ops, all_times = np.concatenate(ops), np.concatenate(times)
        batch = Batch(
            merge_repeats(Rows(rows.start, item, rows.utility), len(names)),
            names,
            self._decimals,
            ids=list(chain.from_iterable(ids)) if any(map(any, ids)) else None,
            ops=all_ops if all_ops.any() else None,
            times=all_times if (all_times != NO_TIME).any() else None,
            streams=list(chain.from_iterable(streams)) if self._layout.stream_field else None,
        )
        rejects = [
            Reject(
                message,
                reason,
                detail if at == _ALONE else f"transactions[{at}]: {detail}",
                payload(message, at),
            )
            for message, at, (reason, detail) in sorted(chain.from_iterable(faults))
        ]
        return Decoded(batch, np.concatenate(origin), np.concatenate(place), rejects, sum(skipped), payload)


def _keep(found: _Found, wanted: Any) -> _Found:
    transactions = list(compress(found.transactions, wanted.tolist()))
    return _Found(transactions, found.origin[wanted], found.place[wanted], found.faults)


def _only_records(found: _Found) -> _Found:
    """Set aside the members of micro-batches that are not objects."""
    if set(map(type, found.transactions)) <= {dict}:
        return found
    wanted = np.array([isinstance(member, Mapping) for member in found.transactions])
    for row, member in enumerate(found.transactions):
        if wanted[row]:
            found.transactions[row] = dict(member)
        else:
            fault = Fault(Reason.BAD_LAYOUT, f"the transaction is {shown(member)}, but must be an object")
            found.faults.append((int(found.origin[row]), int(found.place[row]), fault))
    return _keep(found, wanted)
