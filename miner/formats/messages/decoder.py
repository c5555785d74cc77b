"""Decodes input messages into a `Batch`, and sets aside each transaction that cannot count.

1. `unwrap` finds the transactions, as columns by path. Usual JSON and Protobuf are read by columns. Any other
   message is parsed, and so is one that turns out to be bad, to say why.
2. `orders` and `lines` read the columns, and have the rules price them, wherever they came from.
3. `state` applies what depends on earlier messages.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import compress
from operator import itemgetter, length_hint
from typing import Any, NamedTuple

import numpy as np

from miner.batch import Batch
from miner.common.rows import Rows, drop_unused, join_rows, merge_repeats
from miner.errors import Reason
from miner.formats.joining import joined_columns
from miner.formats.layout import Layout, Pricing
from miner.formats.limits import MAX_MESSAGE_BYTES
from miner.formats.messages import changes, parsing
from miner.formats.messages.hints import Hints
from miner.formats.messages.json_reader import FastReader, Wanted
from miner.formats.messages.keys import Keys, RecordKeys
from miner.formats.messages.lines import LineReader
from miner.formats.messages.orders import OrderFields, OrderReader
from miner.formats.messages.parsing import Registry
from miner.formats.messages.plan import PricedLayout, for_priced
from miner.formats.messages.records import ALONE, FoundTransactions, Parsed, runs
from miner.formats.messages.state import DecoderState
from miner.formats.messages.unwrap import Placed, Unwrapper
from miner.formats.presets import PRICED, PRICED_START
from miner.formats.rejection import Rejected, Rejection, shown
from miner.formats.rules.plan import OF_LINES, OF_ORDERS, Plan
from miner.formats.values import paths
from miner.formats.values.item_text import MAX_REMEMBERED, NameTable
from miner.native.arrays import Int32Array, Int64Array

MessageKeys = Callable[[], Sequence[bytes | None]]  # called only if keys are needed

_OBJECTS = 1024  # read at a time
_MOST_FORMS = 4  # of message that are read by columns in one call
_MOST_ALONE = 100  # rejected transactions of a micro-batch that each become a message
_PLACE_BITS = 20  # while a batch is read, a row's position is its message, and in these bits its place + 2


@dataclass(frozen=True)
class ChunkSizes:
    """Messages are read a chunk at a time, so that what is made from them stays in the processor's cache."""

    compiled_bytes: int = 2**21
    parsed_bytes: int = 2**18
    lines: int = 2**17  # which bounds the memory that their rejections take
    name_bytes: int = MAX_REMEMBERED  # of items, past which they are forgotten


class RejectedMessage(NamedTuple):
    """A transaction that cannot count, a message that cannot be read, or many transactions of one message."""

    message: int
    reason: Reason
    detail: str
    payload: bytes  # the message as it came, or transactions of a micro-batch as JSON


@dataclass(frozen=True)
class Decoded:
    """What some messages held."""

    batch: Batch
    origin: Int64Array  # the message of each row
    place: Int64Array  # each row's place in its micro-batch, or `ALONE`
    rejects: list[RejectedMessage]
    rejected: int  # how many transactions or unreadable messages those stand for
    skipped: int
    voided: tuple[int, int]  # orders, and lines of other orders, that were cancelled, voided or refunded
    credit_notes: int  # orders that only pay money back
    _payload: Callable[[int, int], bytes]

    def payload(self, row: int) -> bytes:
        """A message that holds this row's transaction and no other."""
        return self._payload(int(self.origin[row]), int(self.place[row]))


class _Readers:
    """Those of one layout."""

    def __init__(self, decoder: "Decoder", layout: Layout, pricing: Pricing) -> None:
        self.layout, self.pricing = layout, pricing
        self.lines = LineReader(layout, pricing, decoder.decimals, decoder.items, decoder.with_quantities)
        plan = self.lines.pricer.plan
        self.orders = OrderReader(layout, plan, decoder.keys, decoder.timed)
        of_orders = Wanted([*self.orders.paths, *self.lines.pricer.order_paths], [*map(plan.name, OF_ORDERS)])
        of_lines = Wanted(self.lines.paths, [*map(plan.name, OF_LINES)])
        self.unwrapper = Unwrapper(layout, decoder.registry, of_orders.leaves)
        self.fast = FastReader(layout, self.unwrapper, of_orders, of_lines, decoder.items)


@dataclass(eq=False)
class Decoder:
    """Reads messages of one layout. It remembers item names, so keep one. Not thread-safe."""

    layout: Layout
    pricing: Pricing
    decimals: int
    registry: Registry | None = None
    timed: bool = False  # a window of time needs the orders' times
    with_quantities: bool = False
    chunks: ChunkSizes = ChunkSizes()

    def __post_init__(self) -> None:
        self.items, self.keys = NameTable("the item"), Keys(self.layout.key_format, self.registry)
        self.state = DecoderState()  # for the calls that bring none
        self._plain = _Readers(self, self.layout, self.pricing)
        self._priced = _Readers(self, *for_priced(self.layout, self.pricing))
        self.unwrapper, self.pricer = self._plain.unwrapper, self._plain.lines.pricer
        self._lacking = {"customer", "time"}  # in every order so far

    def decode(
        self,
        values: Sequence[bytes | None],
        keys: MessageKeys | None = None,
        *,
        state: DecoderState | None = None,
        streams: Sequence[str] | None = None,
        by_columns: bool = True,
    ) -> Decoded:
        """Read Kafka values or JSON lines. Bad input never raises; it becomes `rejects`.

        `streams` has that of each message, in place of any field. Without `by_columns` all are parsed, which
        spares a few messages the wait for compiled code.
        """
        call = _Decoding(self, state or self.state, values, self.unwrapper.load, keys)
        sizes, left = np.fromiter(map(length_hint, values), np.int64, len(values)), np.arange(len(values))
        if by_columns:
            begins_priced = bool(values) and (values[0] or b"").startswith(PRICED_START)
            if not begins_priced:  # so that a topic of one kind is walked once
                left = call.read_columns(self._plain, sizes, left)
            is_priced = parsing.starting_with([values[at] or b"" for at in left.tolist()], PRICED_START)
            if is_priced.any():
                others = left[~is_priced]
                others = call.read_columns(self._plain, sizes, others) if begins_priced else others
                left = np.union1d(others, call.read_columns(self._priced, sizes, left[is_priced]))
        for part in runs(sizes[left], self.chunks.parsed_bytes) if len(left) else ():
            with _no_collections():
                self._read_objects(call, call.parsed(self._plain, left[part].tolist()))
        return self._result(call, streams)

    def decode_objects(self, messages: Iterable[object]) -> Decoded:
        """Read messages that are already dicts. They are not changed."""
        call = _Decoding(self, self.state, contents := list(messages), None, None)
        for first in range(0, len(contents), _OBJECTS):
            self._read_objects(call, dict(enumerate(contents[first : first + _OBJECTS], first)))
        return self._result(call, None)

    def _read_objects(self, call: "_Decoding", contents: dict[int, Any]) -> None:
        """`contents` are messages by their numbers."""
        if priced := {at: content for at, content in contents.items() if _is_priced(content)}:
            call.read_objects(self._priced, priced)
            contents = {at: contents[at] for at in contents if at not in priced}
        call.read_objects(self._plain, contents)

    def _result(self, call: "_Decoding", streams: Sequence[str] | None) -> Decoded:
        if not call.batches:
            call.read_objects(self._plain, {})
        batch, state = _joined(call.batches, self.items.names), call.state
        if self.items.trim(self.chunks.name_bytes):
            self._plain.fast.forget()
            self._priced.fast.forget()
        if streams is not None:
            batch = replace(batch, streams=list(map(streams.__getitem__, _places(batch)[0].tolist())))
        if others := state.in_other_currencies(batch, self.layout.currency_field):
            origin, place = _places(batch)
            call.rejections += [(int(origin[row]), int(place[row]), why) for row, why in others.items()]
            batch = batch[np.delete(np.arange(len(batch)), list(others))]
        if call.has_priced or self.layout.preset.return_when:
            batch = state.with_returns(batch)
        state.labels.count(call.names)
        labels = state.labels.among(batch.names) | (batch.labels or {})
        self._lacking -= {role for role in self._lacking if getattr(batch, f"{role}s") is not None}
        return call.result(replace(batch, labels=labels or None, positions=None), *_places(batch))

    def release(self) -> None:
        """Let go of the buffers that large batches took."""
        self._plain.fast.release()
        self._priced.fast.release()

    def transactions_in(self, value: bytes) -> Sequence[Any]:
        """Those of one message, as dicts, for a hint. It has none if it is priced or cannot be read."""
        with suppress(Rejected):
            if not _is_priced(content := self.unwrapper.load(value)):
                return self.unwrapper.transactions_in(content)
        return []

    def plan_so_far(self) -> Plan:
        """The plan without the roles that no message has had."""
        plan, seen = self.pricer.plan, {role.removesuffix("%") for role in self.pricer.seen}
        return plan.with_roles(**dict.fromkeys(plan.places.keys() - seen))

    def empty_fields(self) -> dict[str, str]:
        """A note on each named field that has had no value so far, and on a cost that some lines lack."""
        seen = self.plan_so_far().amounts.keys()
        lacking = self._lacking | (self.pricer.plan.amounts.keys() - seen if seen else set())
        notes = {
            role: f"no message has a value in {shown(path)}, which an option names"
            for role, path in self.layout.named().items()
            if path and role in lacking
        }
        return notes | {"cost": str(mixed)} if (mixed := self.pricer.mixed_costs()) else notes

    def unmatched(self) -> list[str]:
        """A note on each condition that has applied to nothing so far."""
        groups = self._plain.orders.skips, self._plain.orders.cancels, self._plain.lines.skips
        return [note for group in groups for note in group.notes()]


class _Decoding:
    """One call of a decoder. Its `messages` are bytes for `load`, or without that are objects already."""

    def __init__(
        self,
        decoder: Decoder,
        state: DecoderState,
        messages: Sequence[Any],
        load: Callable[[bytes], Any] | None,
        keys: MessageKeys | None,
    ) -> None:
        self._decoder, self._messages, self._load, self._keys = decoder, messages, load, keys and cache(keys)
        self.batches: list[Batch] = []  # their items are codes of the name table, and may repeat in a row
        self.names: list[Int32Array] = []  # the numbers that `Labels` has for the lines
        self.state, self.has_priced = state, False
        state.labels.trim()
        self.rejections: Placed = []
        self._skipped = self._void_orders = self._void_lines = self._credit_notes = 0

    def read_columns(self, readers: _Readers, sizes: Int64Array, untried: Int64Array) -> Int64Array:
        """Read those of the `untried` messages that are usual and good. Gives the others."""
        values, left, chunks = self._messages, np.zeros(len(sizes), np.bool_), self._decoder.chunks
        left[untried] = True
        untried = (left & (sizes > 0) & (sizes <= MAX_MESSAGE_BYTES)).nonzero()[0]
        for _ in range(_MOST_FORMS):
            if not len(untried):
                break
            texts = values if len(untried) == len(values) else [values[number] for number in untried.tolist()]
            form, alike = readers.unwrapper.form_of(texts)
            numbers, untried = untried[alike], untried[1:][~alike[1:]]
            texts = texts if alike.all() else list(compress(texts, alike.tolist()))
            if form.registered:
                parts = readers.unwrapper.read_registered(texts, sizes[numbers], form, chunks.parsed_bytes)
            else:
                parts = readers.fast.read(texts, sizes[numbers], form, chunks.compiled_bytes)
            with closing(parts):
                for part, found in parts:
                    if len(found.origin):
                        found.unread[found.origin[form.unusual(found)]] = True
                        self._read(readers, found, numbers[part])
                    left[numbers[part]] = found.unread
        return left.nonzero()[0]

    def parsed(self, readers: _Readers, numbers: list[int]) -> dict[int, Any]:
        """The content of these messages, by number. A null value becomes the delete that it stands for."""
        contents: dict[int, Any] = {}
        for number in numbers:
            value = self._messages[number]
            try:
                content = None if value is None else readers.unwrapper.load(value)
                if (marks := readers.unwrapper.tombstone_in(content)) is not None:
                    key = self._keys()[number] if self._keys else None
                    delete = readers.orders.ids.tombstone(key, is_of_row=changes.DELETED in marks)
                    if not delete and (value is None or key):
                        self._skipped += 1
                        continue
                    content = delete or content
                contents[number] = content
            except Rejected as rejected:
                self.rejections.append((number, ALONE, rejected.rejection))
        return contents

    def read_objects(self, readers: _Readers, contents: dict[int, Any]) -> None:
        """Read these messages, and say what is wrong with each bad transaction."""
        hints, names = Hints(readers.layout, readers.pricing), self._decoder.items.names
        unwrapped, numbers = readers.unwrapper.find(list(contents.values())), np.fromiter(contents, np.int64)
        self.rejections += [(int(numbers[index]), place, why) for index, place, why in unwrapped.rejections]
        most = self._decoder.chunks.lines
        for found in readers.unwrapper.with_lines(unwrapped, readers.pricing.count, most):
            assert isinstance(found.orders, Parsed)
            orders, items = self._read(readers, found, numbers)
            for row, why in orders.rejections.items():
                order = found.orders.records[row]
                if (at := orders.bad_lines.get(row)) is None:
                    reason, detail = why.reason, hints.of_order(why, order)
                else:
                    item = names[items[at]] if items[at] >= 0 else ""
                    reason, detail = hints.of_line(why, order, found.lines, row, at, item)
                named = f"id {shown(name)}: " if (name := orders.ids.orders[row]) else ""
                place = int(numbers[found.origin[row]]), int(found.place[row])
                self.rejections.append((*place, Rejection(reason, named + detail)))

    def _read(
        self, readers: _Readers, found: FoundTransactions, numbers: Int64Array
    ) -> tuple[OrderFields, Int32Array]:
        """Keep the good transactions. Gives the fields of them all, and the item of each line."""
        decoder, origin = self._decoder, numbers[found.origin]
        orders = readers.orders.read(found.orders, RecordKeys(decoder.keys, self._keys, origin))
        lines = readers.lines.read(found.lines, orders, self.state.labels, decoder.registry is not None)
        batch = Batch(
            lines.rows,
            (),
            decoder.decimals,
            contents=lines.contents,
            quantities=lines.quantities,
            labels=readers.lines.stated_labels(found.orders),
            positions=origin << _PLACE_BITS | found.place + 2,
            are_lines=readers.layout.lines,
            **readers.orders.columns(orders, lines.contents),
        )
        good = np.ones(len(batch), np.bool_)
        good[list(orders.rejections)] = False
        if len(found.unread):  # a message with a bad transaction is parsed and read again, to say why
            found.unread[found.origin[~good]] = True
            good = ~found.unread[found.origin]
        kept = good & ~orders.skipped
        self.batches.append(batch if kept.all() else batch[kept])
        if lines.labels is not None:
            self.names.append(
                lines.labels if good.all() else lines.labels[np.repeat(good, np.diff(found.lines.start))]
            )
        self.has_priced |= isinstance(readers.layout, PricedLayout)
        self._skipped += int(np.count_nonzero(orders.skipped & good))
        self._void_orders += int(np.count_nonzero(orders.voided & good))
        self._void_lines += int(lines.voided @ good)
        self._credit_notes += int(np.count_nonzero(lines.credit_notes & kept))
        return orders, lines.item

    def result(self, batch: Batch, origin: Int64Array, place: Int64Array) -> Decoded:
        unwrapper, messages, load = self._decoder.unwrapper, self._messages, self._load

        @lru_cache(1)
        def members(message: int) -> Sequence[Any]:
            return unwrapper.transactions_in(load(messages[message]) if load else messages[message])

        def payload(message: int, at: int) -> bytes:
            if at == ALONE:
                return messages[message] or b"" if load else parsing.dump(messages[message])
            return parsing.dump(members(message)[at])

        rejects, voided = list(self._rejects(members, payload)), (self._void_orders, self._void_lines)
        counts = len(self.rejections), self._skipped, voided, self._credit_notes
        return Decoded(batch, origin, place, rejects, *counts, payload)

    def _rejects(
        self, members_of: Callable[[int], Sequence[Any]], payload: Callable[[int, int], bytes]
    ) -> Iterator[RejectedMessage]:
        """Many rejected transactions of one micro-batch stay together, to take no more room than it."""
        by_message: dict[int, list[tuple[int, Rejection]]] = defaultdict(list)
        for message, place, why in sorted(self.rejections, key=itemgetter(0, 1)):
            by_message[message].append((place, why))
        name = next(iter(paths.leaves(self._decoder.layout.orders_field)), "")
        for message, found in by_message.items():
            if found[0][0] == ALONE:
                yield RejectedMessage(message, *found[0][1], payload(message, ALONE))
                continue
            members, groups = members_of(message), defaultdict(list)
            for place, why in found:
                groups[why.reason if len(found) > _MOST_ALONE else place].append((place, why))
            for group in groups.values():
                (place, (reason, detail)), own = group[0], [members[at] for at, _ in group]
                more = f" and {len(own) - 1:,} more" * (len(own) > 1)
                if more and len(own) == len(members):
                    sent = payload(message, ALONE)
                else:
                    sent = parsing.dump({name: own} if more else own[0])
                yield RejectedMessage(message, reason, f"{name}[{place}]{more}: {detail}", sent)


def _is_priced(content: object) -> bool:
    return type(content) is dict and content.get(PRICED) is True


def _places(batch: Batch) -> tuple[Int64Array, Int64Array]:
    """Each row's message, and its place there."""
    positions = np.arange(0) if batch.positions is None else batch.positions
    return positions >> _PLACE_BITS, (positions & 2**_PLACE_BITS - 1) - 2


def _joined(batches: Sequence[Batch], names: list[str]) -> Batch:
    """One batch in the order of the messages, without the columns that no row has."""
    rows, columns = join_rows([batch.rows for batch in batches]), joined_columns(batches)
    used, item = drop_unused(names, rows.item)
    if columns["quantities"] is not None:
        counted = Rows(rows.start.copy(), item.copy(), columns["quantities"])
        columns["quantities"] = merge_repeats(counted, len(used)).utility
    columns["contents"] = columns["contents"] if columns["ids"] else None
    batch, positions = (
        Batch(merge_repeats(rows._replace(item=item), len(used)), used, **columns),
        columns["positions"],
    )
    is_sorted = positions is None or (positions[1:] > positions[:-1]).all()
    return batch if is_sorted else batch[np.argsort(positions)]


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
