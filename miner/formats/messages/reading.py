"""One call of a decoder: usual messages through compiled code, and then the rest through orjson."""

import gc
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import compress, pairwise, repeat, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from miner.batch import Batch
from miner.errors import Reason, typed
from miner.formats.layout import Layout, Pricing
from miner.formats.limits import MAX_ITEMS, MAX_MESSAGE_BYTES
from miner.formats.messages import changes, parsing
from miner.formats.messages.chunks import Chunk, RejectedMessage, chunk_of, joined, rejected_messages
from miner.formats.messages.connect import Schema
from miner.formats.messages.fast_json.plan import Wanted
from miner.formats.messages.fast_json.reader import FastColumns, FastReader, Parts
from miner.formats.messages.hints import Hints
from miner.formats.messages.ids import IdReader, KeysOf
from miner.formats.messages.keys import Keys
from miner.formats.messages.lines import LineReader
from miner.formats.messages.order_fields import NO_ORDER, OrderFieldReader
from miner.formats.messages.records import Parsed
from miner.formats.messages.registered import Kind, Registry, transactions
from miner.formats.messages.returns import Returns
from miner.formats.messages.unwrap import ALONE, Placed, Unwrapped, Unwrapper
from miner.formats.rejection import Rejected, Rejection, Rejections, shown
from miner.formats.rules.currencies import clashes
from miner.formats.rules.plan import OF_LINES, OF_ORDERS
from miner.formats.values.item_text import NameTable
from miner.native.arrays import BoolArray, Int64Array

# Messages are read a chunk at a time, so that what is made from them stays in the processor's cache.
_FAST_BYTES = 2**21
_PARSE_BYTES = 2**18
_MOST_LINES = 2**17  # read in one go, which bounds the memory that their rejections take
_MOST_FORMS = 4  # of message that the compiled reader takes in one call
_SKIPPED = object()
_CHANGE = b'{"before"'

_Read = Callable[[Sequence[bytes], Int64Array], Parts]  # takes messages of one form, and their sizes
MessageKeys = Callable[[], Sequence[bytes | None]]  # called only if keys are needed
Groups = Callable[[Batch, Int64Array], Sequence[str] | None]  # names for a batch's rows, given their messages


@dataclass(frozen=True)
class Decoded:
    """What some messages held."""

    batch: Batch
    origin: Int64Array  # the message of each row
    place: Int64Array  # each row's place in its micro-batch, or -1
    rejects: list[RejectedMessage]
    rejected: int  # how many transactions or unreadable messages those stand for
    skipped: int
    voided: tuple[int, int]  # orders, and lines of other orders, that were cancelled, voided or refunded
    credit_notes: int  # orders that only pay money back
    _payload: Callable[[int, int], bytes]

    def payload(self, row: int) -> bytes:
        """A message that holds this row's transaction and no other."""
        return self._payload(int(self.origin[row]), int(self.place[row]))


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


def _cuts(sizes: Int64Array, most: int) -> Iterable[tuple[int, int]]:
    """Runs whose sizes add up to about `most` each."""
    ends = (sizes + 1).cumsum()
    count = round(int(ends[-1]) / most) if len(ends) else 0
    inner = np.searchsorted(ends, np.arange(1, count) * (ends[-1] // count)).tolist() if count > 1 else []
    return pairwise(sorted({0, *inner, len(sizes)}))


class Readers:
    """What reads each part of a message, and lasts from one call to the next."""

    def __init__(
        self,
        layout: Layout,
        pricing: Pricing,
        decimals: int,
        registry: Registry | None = None,
        timed: bool = False,
        table: NameTable | None = None,
    ) -> None:
        self.layout, self.pricing, self.decimals, self.registry = layout, pricing, decimals, registry
        self.table = NameTable("the item") if table is None else table
        self.keys = Keys(layout.key_format, registry)
        self.returns = Returns()
        self.ids = IdReader(layout, self.keys)
        self.lines = LineReader(layout, pricing, decimals, self.table, registry is not None)
        plan = self.lines.pricer.plan
        self.order_fields = OrderFieldReader(layout, plan, self.ids, timed)
        self.of_orders = Wanted(
            [*self.order_fields.paths, *self.lines.pricer.order_paths], list(map(plan.name, OF_ORDERS))
        )
        self.of_lines = Wanted(self.lines.paths, list(map(plan.name, OF_LINES)))
        self.unwrapper = Unwrapper(layout, self.of_orders.leaves)
        self.fast_reader = FastReader(layout, self.unwrapper, self.of_orders, self.of_lines, self.table)

    def load(self, value: bytes) -> Any:
        """The content of one message, else `Rejected`."""
        return parsing.load(value, self.registry, self.unwrapper.envelopes)

    def members(self, content: Any) -> Sequence[Any]:
        """The transactions in the content of a message, else `Rejected`."""
        message = self.unwrapper.unwrap(content)
        members = self.unwrapper.members(message)
        return [message] if members is None else members


class Reading:
    """`content` and `whole` give a message by its number, parsed and as bytes."""

    def __init__(
        self,
        readers: Readers,
        content: Callable[[int], Any],
        whole: Callable[[int], bytes],
        keys: MessageKeys | None,
    ) -> None:
        self._readers, self._content, self._whole, self._keys = readers, content, whole, keys and cache(keys)
        self._hints = Hints(readers.layout, readers.pricing)
        self._chunks: list[Chunk] = []
        self._rejects: list[RejectedMessage] = []
        self._rejected = self._tombstones = 0

    def switch_to(self, readers: Readers) -> None:
        """Read the next messages by another layout. Its readers must share the table of names."""
        self._readers = readers

    def _keys_of(self, origin: Int64Array) -> KeysOf | None:
        keys = self._keys
        return keys and cache(lambda: list(map(keys().__getitem__, origin.tolist())))

    def read_fast(self, values: Sequence[Any], sizes: Int64Array, untried: Int64Array) -> Int64Array:
        """Read the messages that are usual and good. Gives those that are left."""
        left = np.zeros(len(values), np.bool_)
        left[untried] = True
        untried = (left & (sizes > 0) & (sizes <= MAX_MESSAGE_BYTES)).nonzero()[0]
        for _ in range(_MOST_FORMS):
            if not len(untried):
                break
            texts = values if len(untried) == len(values) else [values[number] for number in untried.tolist()]
            alike, read = self._form_of(texts)
            numbers, untried = untried[alike], untried[1:][~alike[1:]]
            texts = texts if alike.all() else list(compress(texts, alike.tolist()))
            with closing(read(texts, sizes[numbers])) as found:
                for part, fast in found:
                    left[numbers[part]] = self._take(fast, numbers[part])
        return left.nonzero()[0]

    def _form_of(self, texts: Sequence[bytes]) -> tuple[BoolArray, _Read]:
        """Which messages are like the first, and what reads those."""
        unwrapper, registry, first = self._readers.unwrapper, self._readers.registry, texts[0]
        may_be_typed = not unwrapper.keeps_envelope and parsing.needs_schema(first)
        if registry and may_be_typed and (kind := registry.kind_of(first, False)):
            return parsing.starting_with(texts, kind.head), partial(self._read_typed, kind)
        head, schema = (not unwrapper.keeps_envelope and unwrapper.envelopes.head_of(first)) or (b"", None)
        are_changes = not unwrapper.keeps_changes and first.startswith(_CHANGE, len(head))
        alike = np.ones(len(texts), np.bool_)
        if head or are_changes:
            alike = parsing.starting_with(texts, head + (_CHANGE if are_changes else b"{"))
        if head:
            alike &= np.frombuffer(bytes(map(itemgetter(-1), texts)), np.uint8) == ord("}")
        return alike, partial(self._read_json, len(head), schema, are_changes)

    def _read_json(
        self, head: int, schema: Schema | None, are_changes: bool, texts: Sequence[bytes], sizes: Int64Array
    ) -> Parts:
        if head:
            texts, sizes = list(map(itemgetter(slice(head, -1)), texts)), sizes - head - 1
        parts = list(starmap(slice, _cuts(sizes, _FAST_BYTES)))
        return self._readers.fast_reader.read(texts, sizes, parts, schema, are_changes)

    def _read_typed(self, kind: Kind, texts: Sequence[bytes], sizes: Int64Array) -> Parts:
        layout, keeps_changes = self._readers.layout, self._readers.unwrapper.keeps_changes
        for part in starmap(slice, _cuts(sizes, _PARSE_BYTES)):
            if (read := kind.read(texts[part])) and (found := transactions(read, layout, keeps_changes)):
                orders, lines, unusual = found
                yield (
                    part,
                    FastColumns(unusual, np.arange(read.count), np.full(read.count, ALONE), orders, lines),
                )

    def _take(self, fast: FastColumns, numbers: Int64Array) -> BoolArray:
        """Keep the good transactions. Gives the messages that must be read again."""
        if not len(fast.origin):
            return fast.passed
        readers = self._readers
        origin, left = numbers[fast.origin], fast.passed
        fields = readers.order_fields.read(fast.orders, keys_of := self._keys_of(origin))
        entries = readers.lines.read_fast(fast.lines, fast.orders, fields)
        rest = readers.order_fields.read_rest(fast.orders, keys_of, fields)
        left[fast.origin[[*entries.rejections, *rest.rejections]]] = True
        self._chunks.append(
            chunk_of(fields, rest, entries, origin, fast.place, left[fast.origin], readers.returns)
        )
        return left

    def parse(self, values: Sequence[bytes | None], sizes: Int64Array, numbers: Int64Array) -> None:
        if not len(numbers):
            return
        with _no_collections():
            for first, last in _cuts(sizes[numbers], _PARSE_BYTES):
                self._parse(values, numbers[first:last])

    def _loaded(self, value: bytes | None, number: int) -> Any:
        """A message's content, which for a tombstone is the delete that it stands for. Raises `Rejected`."""
        readers = self._readers
        content = None if value is None else readers.load(value)
        if (marks := readers.unwrapper.tombstone_in(content)) is None:
            return content
        key = self._keys()[number] if self._keys else None
        delete = readers.ids.tombstone(key, is_of_row=changes.DELETED in marks)
        return delete or (_SKIPPED if value is None or key else content)

    def _parse(self, values: Sequence[bytes | None], numbers: Int64Array) -> None:
        readers, wanted = self._readers, []
        contents: list[Any] = []
        rejections: Rejections = {}
        for number in numbers.tolist():
            try:
                if (content := self._loaded(values[number], number)) is _SKIPPED:
                    self._tombstones += 1
                    continue
            except Rejected as rejected:
                content, rejections[len(contents)] = None, rejected.rejection
            contents.append(content)
            wanted.append(number)
        found = readers.unwrapper.find(contents, rejections)
        # Of an item that is named twice in one object, orjson keeps only the last amount.
        baskets = Parsed(found.transactions).values(readers.layout.items_field)
        maps = [type(basket) is dict and len(basket) <= MAX_ITEMS for basket in baskets]
        changed = False
        for index in set(compress(found.origin.tolist(), maps)):
            try:
                before, contents[index] = (
                    contents[index],
                    parsing.with_repeats(self._whole(wanted[index]), contents[index]),
                )
                changed |= contents[index] is not before
            except Rejected as rejected:
                rejections[index], changed = rejected.rejection, True
        found = readers.unwrapper.find(contents, rejections) if changed else found
        self.read(found, contents, np.array(wanted, np.int64))

    def read(self, found: Unwrapped, contents: list[Any], numbers: Int64Array) -> None:
        """Read the transactions that were found in the contents of the messages with these numbers."""
        readers, placed = self._readers, found.rejections
        baskets = Parsed(found.transactions).values(readers.layout.items_field)
        sizes = np.array([len(basket) if type(basket) in (dict, list) else 1 for basket in baskets], np.int64)
        for first, last in list(_cuts(sizes, _MOST_LINES)) or [(0, 0)]:
            orders, within, place = (
                Parsed(found.transactions[first:last]),
                found.origin[first:last],
                found.place[first:last],
            )
            fields = readers.order_fields.read(orders, keys_of := self._keys_of(numbers[within]))
            entries = readers.lines.read(orders, fields, self._hints)
            rest = readers.order_fields.read_rest(orders, keys_of, fields)
            bad = np.zeros(orders.count, np.bool_)
            for row, rejection in (rest.rejections | entries.rejections).items():
                reason, detail = rejection
                if rejection is NO_ORDER:
                    detail += f"; {self._hints.advice(orders.records[row], orders.records[row], 'id')}"
                named = f"id {shown(name)}: " if (name := fields.ids.orders[row]) else ""
                placed.append((int(within[row]), int(place[row]), Rejection(reason, named + detail)))
                bad[row] = True
            self._chunks.append(chunk_of(fields, rest, entries, numbers[within], place, bad, readers.returns))
        by_number = dict(zip(numbers.tolist(), contents, strict=True)) if placed else {}
        self._reject([(int(numbers[index]), at, why) for index, at, why in placed], by_number.__getitem__)

    def _reject(self, placed: Placed, content: Callable[[int], Any]) -> None:
        path, members = self._readers.layout.orders_field, self._readers.members
        self._rejected += len(placed)
        self._rejects += rejected_messages(
            placed, path, self._whole, lambda message: members(content(message))
        )

    def result(self, usual: MutableMapping[str, str], groups: Groups | None) -> Decoded:
        readers = self._readers
        if not self._chunks:
            self.read(readers.unwrapper.find([], {}), [], np.arange(0))
        batch, origin, place, currencies, skipped, voided, credit_notes = joined(
            self._chunks, readers.table.names, readers.layout, readers.decimals, readers.ids.are_keys
        )
        self._chunks.clear()
        if currencies and not readers.pricing.count:
            batch = replace(batch, currencies=currencies)
            streams = groups(batch, origin) if groups else batch.streams
            if others := self._other_currencies(batch, streams, currencies, usual):
                self._reject(
                    [(int(origin[row]), int(place[row]), why) for row, why in others.items()], self._content
                )
                good = np.delete(np.arange(len(batch)), list(others))
                batch, origin, place = batch[good], origin[good], place[good]
        members = lru_cache(1)(lambda message: readers.members(self._content(message)))

        def payload(message: int, at: int) -> bytes:
            return self._whole(message) if at == ALONE else parsing.dump(members(message)[at])

        rejects = sorted(self._rejects, key=itemgetter(0))
        skipped += self._tombstones
        return Decoded(batch, origin, place, rejects, self._rejected, skipped, voided, credit_notes, payload)

    def _other_currencies(
        self,
        batch: Batch,
        streams: Sequence[str] | None,
        currencies: list[str | None],
        usual: MutableMapping[str, str],
    ) -> Rejections:
        codes = [
            code if size else None
            for code, size in zip(currencies, np.diff(batch.rows.start).tolist(), strict=True)
        ]
        sales, others = list(zip(streams or repeat(""), codes, strict=False)), {}
        for sale, first in clashes(sales, usual).items():
            apart = (
                f", or {typed({'stream_field': self._readers.layout.currency_field})} for a result in each"
                * (not streams)
            )
            detail = f"the order is in {shown(sale[1])}, but earlier ones are in {shown(first)}"
            others[sale] = Rejection(
                Reason.CURRENCY, f"{detail}; give --currency {first if first.isalpha() else 'CODE'}{apart}"
            )
        return {row: others[sale] for row, sale in enumerate(sales if others else ()) if sale in others}
