"""Finds the transactions in messages: inside envelopes, change events and micro-batches, or alone.

Only this module tells those forms apart. What it gives is the same for all of them, and for every encoding.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from miner.batch import INSERT, UPDATE
from miner.errors import Reason
from miner.formats.layout import Layout, is_given
from miner.formats.limits import MAX_ITEMS, MAX_TRANSACTIONS
from miner.formats.messages import changes, parsing
from miner.formats.messages.connect import ConnectSchema, Envelopes
from miner.formats.messages.parsing import MessageType, Registry
from miner.formats.messages.records import ALONE, FoundTransactions, Lines, Parsed, runs, value_at
from miner.formats.rejection import Rejected, Rejection, Rejections, positions, shown
from miner.formats.values import paths
from miner.formats.values.numbers import read_numbers
from miner.formats.values.paths import Fields, holds_records
from miner.native.arrays import BoolArray, Int64Array, starts

RETURNED = "__returned"  # marks the lines that were moved from an order's returns, and that order
MISSING = Rejection(Reason.NO_ITEMS, "the order has no lines")
DELETED = Rejection(Reason.NO_ITEMS, "the order has no lines left")  # which is no fault

_CHANGE = b'{"before"'

Placed = list[tuple[int, int, Rejection]]  # rejections by message and place
Parts = Generator[tuple[slice, FoundTransactions], None, None]  # each is valid until the next is read


class MessageForm(NamedTuple):
    """What some messages have in common, so that they can be read by columns."""

    head: bytes  # what comes before the payload of an envelope
    schema: ConnectSchema | None
    are_changes: bool
    registered: MessageType | None

    @property
    def locate(self) -> Callable[[str], str]:
        """From a plain path in a transaction to its path in a message or payload."""
        return changes.path_in_event if self.are_changes else str

    def unusual(self, found: FoundTransactions) -> BoolArray:
        """The transactions that are left to be parsed: changes that set no row, and lists in envelopes."""
        unusual: BoolArray = (found.place != ALONE) & (self.are_changes or bool(self.schema))
        if self.are_changes:
            ops = changes.read_ops(found.orders.values(changes.OP))
            unusual |= (ops != INSERT) & (ops != UPDATE)
        return unusual


class Unwrapped(NamedTuple):
    records: list[Fields]
    origin: Int64Array
    place: Int64Array
    rejections: Placed


class Unwrapper:
    """`leaves` are the plain paths that will be read from each transaction."""

    def __init__(self, layout: Layout, registry: Registry | None, leaves: Sequence[str] = ()) -> None:
        self._layout, self._preset, self._registry = layout, layout.preset, registry
        self._order_keys = paths.first_keys(layout.orders_field) | {layout.orders_field}
        self._lines = layout.item_field if layout.lines else layout.items_field
        self._line_keys = paths.first_keys(self._lines)
        # A message with any of these is one transaction, and its list of "transactions" is its own affair.
        self.own_keys = self._line_keys | paths.first_keys(layout.op_field)
        # Paths may start outside an envelope or a row, as in payload.items or after.items. Then it stays on.
        self._keeps_envelope = "payload" in self._line_keys
        self._event_keys = changes.ROWS if self._line_keys.isdisjoint(changes.ROWS) else ()
        self.unusual_keys = [*self._event_keys, *(self._preset.returns or ())[:1]]  # in a plain message
        self._of_event = {leaf for leaf in leaves if not changes.path_in_event(leaf).startswith("after.")}
        self._of_event.discard(changes.OP)
        self._envelopes = Envelopes()

    # Messages of one form, by columns.

    def form_of(self, texts: Sequence[bytes]) -> tuple[MessageForm, BoolArray]:
        """That of the first message, and which of them have it."""
        first, registry = texts[0], None if self._keeps_envelope else self._registry
        if registry and parsing.needs_schema(first) and (kind := registry.kind_of(first, False)):
            are_changes = "op" in kind.fields and any(key in kind.fields for key in self._event_keys)
            return MessageForm(b"", None, are_changes, kind), parsing.starting_with(texts, kind.head)
        head, schema = (b"", None) if self._keeps_envelope else self._envelopes.head_of(first)
        are_changes = bool(self._event_keys) and first.startswith(_CHANGE, len(head))
        alike = np.ones(len(texts), np.bool_)
        if head or are_changes:
            alike = parsing.starting_with(texts, head + (_CHANGE if are_changes else b"{"))
        if head:
            alike &= np.frombuffer(bytes(map(itemgetter(-1), texts)), np.uint8) == ord("}")
        return MessageForm(head, schema, are_changes, None), alike

    def read_registered(
        self, texts: Sequence[bytes], sizes: Int64Array, form: MessageForm, most: int
    ) -> Parts:
        """In parts of about `most` bytes."""
        assert form.registered
        for part in runs(sizes, most):
            orders = form.registered.read(texts[part], form.locate)
            if not (orders and (leaves := list(filter(orders.has, paths.leaves(self._lines))))):
                continue
            each = np.arange(orders.count + 1)
            lines = Lines(orders, each) if self._layout.lines else not leaves[1:] and orders.lines(leaves[0])
            if lines and np.diff(lines.start).max() <= MAX_ITEMS:
                place, unread = np.full(orders.count, ALONE), np.zeros(orders.count, np.bool_)
                yield part, FoundTransactions(orders, lines, each[:-1], place, unread)

    # Single messages, as Python objects. A bad one raises `Rejected`.

    def load(self, value: bytes) -> Any:
        return parsing.load(value, self._registry, self._envelopes)

    def tombstone_in(self, content: Any) -> Mapping[str, Any] | None:
        """Flattening leaves a delete as JSON's null, perhaps in an envelope. Gives its schema's marks."""
        if content is not None and not (isinstance(content, dict) and content.get("payload", 0) is None):
            return None
        payload, schema = self._envelopes.opened(content)
        return None if payload is not None else schema.marks if schema else {}

    def unwrap(self, content: Any) -> Fields:
        """The transaction or micro-batch that a message holds."""
        content, schema = self._envelopes.opened(content)
        if schema and self._keeps_envelope:
            return {"payload": content}
        if content is None:
            raise Rejected(Reason.EMPTY, "the message is null")
        if type(content) is not dict and not isinstance(content, Mapping):
            advice = '; send several as {"transactions": [...]}' if isinstance(content, list) else ""
            raise Rejected(
                Reason.BAD_LAYOUT, f"the message is {shown(content)}, but must be an object{advice}"
            )
        if schema or type(content) is not dict:
            content = {**(schema.marks if schema else {}), **content}
        is_change = self._event_keys and changes.is_change(content)
        return changes.flattened(content, self._of_event) if is_change else content

    def members(self, message: Fields) -> Sequence[Any] | None:
        """The transactions of a micro-batch, or None for any other message."""
        if self._order_keys.isdisjoint(message) or not self.own_keys.isdisjoint(message):
            return None
        members = value_at(message, path := self._layout.orders_field)
        is_plain = not (is_given(path) or self._layout.layout)
        if is_plain and self._lists_payments(message, members):
            return None
        if not is_plain and (members is None or isinstance(members, Mapping)):
            return [members] if members else None
        if not isinstance(members, list | tuple):
            raise Rejected(Reason.BAD_LAYOUT, f"{path} is {shown(members)}, but must be a list")
        if not (inherited := {key: message[key] for key in self._preset.inherited if key in message}):
            return members
        return [inherited | one if isinstance(one, dict) else one for one in members]

    def _lists_payments(self, message: Fields, members: Any) -> bool:
        """Whether this is an order in another layout: it has lines, and `transactions` holds no orders."""
        if not any(holds_records(value) for value in message.values() if value is not members):
            return False
        members = members if holds_records(members) else ()
        return not any(isinstance(member, dict) and member.keys() & self.own_keys for member in members)

    def transactions_in(self, content: Any) -> Sequence[Any]:
        members = self.members(message := self.unwrap(content))
        return [message] if members is None else members

    # Many parsed messages.

    def find(self, contents: list[Any]) -> Unwrapped:
        if (
            not (self._keeps_envelope or self._preset.returns)
            and set(map(type, contents)) == {dict}
            and all(map(dict.__contains__, contents, repeat(min(self._line_keys, default=None))))
            and not any(any(map(dict.__contains__, contents, repeat(key))) for key in self._event_keys)
        ):
            return Unwrapped(contents, np.arange(len(contents)), np.full(len(contents), ALONE), [])
        found: list[Any] = []
        origin, place, rejections = list[int](), list[int](), Placed()
        for index, content in enumerate(contents):
            try:
                members = self.members(message := self.unwrap(content))
                if members and len(members) > MAX_TRANSACTIONS:
                    count = f"{len(members):,} transactions; the limit is {MAX_TRANSACTIONS:,}"
                    raise Rejected(Reason.TOO_LARGE, f"the message has {count}")
            except Rejected as rejected:
                rejections.append((index, ALONE, rejected.rejection))
                continue
            for at, one in [(ALONE, message)] if members is None else enumerate(members):
                if type(one) is dict or isinstance(one, Mapping):
                    found.append(one if type(one) is dict else dict(one))
                    origin.append(index)
                    place.append(at)
                else:
                    detail = f"the transaction is {shown(one)}, but must be an object"
                    rejections.append((index, at, Rejection(Reason.BAD_LAYOUT, detail)))
        found = list(map(self._with_returns, found)) if self._preset.returns else found
        return Unwrapped(found, np.array(origin, np.int64), np.array(place, np.int64), rejections)

    def _with_returns(self, order: Fields) -> Fields:
        """The order with its returned lines among the others."""
        assert self._preset.returns
        (returns, lines), sold = self._preset.returns, order.get(self._lines) or []
        if not (holds_records(order.get(returns)) and isinstance(sold, list)):
            return order
        lists: list[Any] = [entry.get(lines) for entry in order[returns] if isinstance(entry, dict)]
        back = paths.flatten(filter(holds_records, lists))
        back = [line | {RETURNED: True} for line in back if isinstance(line, dict)]
        return order | {self._lines: sold + back, RETURNED: True}

    def with_lines(self, found: Unwrapped, may_be_names: bool, most: int) -> Iterator[FoundTransactions]:
        """In parts of about `most` lines. If they `may_be_names`, a line can be just its item."""
        are_lines = self._layout.lines
        baskets, faults = ([], {}) if are_lines else self._baskets(found.records)
        sizes = np.ones(len(found.records), np.int64) if are_lines else _sizes(baskets)
        for part in runs(sizes, most) or [slice(0, 0)]:
            orders, start = Parsed(found.records[part]), starts(sizes[part])
            if are_lines:
                lines = Lines(orders, start, given=orders.records)
            else:
                own = {row - part.start: why for row, why in faults.items() if part.start <= row < part.stop}
                lines = self._lines_in(baskets[part], start, may_be_names)._replace(faults=own)
            yield FoundTransactions(orders, lines, found.origin[part], found.place[part])

    def _baskets(self, orders: list[Fields]) -> tuple[list[Any], Rejections]:
        """Each order's lines as a dict or a list, which is empty if it has a fault."""
        baskets, faults = Parsed(orders).values(self._lines), Rejections()
        are_usual = (kinds := set(map(type, baskets))) <= {dict, list}
        sizes = _sizes(baskets) if are_usual else np.zeros(len(baskets), np.int64)
        for row in positions((sizes == 0) | (sizes > MAX_ITEMS)):
            if type(baskets[row]) not in (dict, list) or not 0 < len(baskets[row]) <= MAX_ITEMS:
                baskets[row] = self._basket(baskets[row], orders[row])
            if isinstance(baskets[row], Rejection):
                faults[row], baskets[row] = baskets[row], {} if dict in kinds else []
        return baskets, faults

    def _basket(self, basket: Any, order: Fields) -> Any:
        """A dict or a list of a usable length, or else a rejection."""
        name, basket = self._lines, paths.opened(basket)
        if basket is None:
            return DELETED if self._preset.deletes_by_id and order.keys() == {"id"} else MISSING
        if isinstance(basket, str) and basket == changes.UNAVAILABLE:
            return Rejection(
                Reason.BAD_LAYOUT, f"the change event leaves out {name}; {changes.FULL_IDENTITY}"
            )
        if not isinstance(basket, Mapping | list | tuple) and getattr(basket, "ndim", 0) != 1:
            return Rejection(Reason.BAD_LAYOUT, f"{name} is {shown(basket)}, but must be an object or a list")
        if len(basket) > MAX_ITEMS:
            count = f"{len(basket):,} lines; the limit is {MAX_ITEMS:,}"
            return Rejection(Reason.TOO_MANY_ITEMS, f"{name} has {count}")
        if not len(basket):
            return DELETED if RETURNED in order else Rejection(Reason.NO_ITEMS, f"{name} is empty")
        return dict(basket) if isinstance(basket, Mapping) else list(basket)

    def _lines_in(self, baskets: list[Any], start: Int64Array, may_be_names: bool) -> Lines:
        def record(line: Any) -> Fields:
            if may_be_names and isinstance(line, str | int):
                return dict.fromkeys(paths.leaves(self._layout.item_field), line)
            return dict(line) if isinstance(line, Mapping) else {}

        given, kinds = paths.flatten(baskets), set(map(type, baskets))
        if dict not in kinds:
            are_records = set(map(type, given)) <= {dict}
            return Lines(Parsed(given if are_records else list(map(record, given))), start, given=given)
        records, names = Parsed([], len(given)), given
        if list in kinds:
            in_object = paths.flatten(repeat(type(basket) is dict, len(basket)) for basket in baskets)
            pairs = list(zip(given, in_object, strict=True))
            records = Parsed([{} if is_name else record(line) for line, is_name in pairs])
            names = [line if is_name else None for line, is_name in pairs]
        amounts = paths.flatten(own.values() if type(own) is dict else [None] * len(own) for own in baskets)
        return Lines(records, start, read_numbers(amounts, "the utility"), given=given, names=names)


def _sizes(baskets: list[Any]) -> Int64Array:
    return np.fromiter(map(len, baskets), np.int64, len(baskets))
