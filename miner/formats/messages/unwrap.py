"""Finds the transactions in parsed messages: inside envelopes, change events and micro-batches, or alone."""

from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout, is_given
from miner.formats.limits import MAX_TRANSACTIONS
from miner.formats.messages import changes
from miner.formats.messages.connect import Envelopes, is_envelope
from miner.formats.messages.records import Parsed
from miner.formats.rejection import Rejected, Rejection, Rejections, positions, shown
from miner.formats.values import paths
from miner.formats.values.paths import Fields, holds_records
from miner.native.arrays import Int64Array

RETURNED = "__returned"  # marks the lines that were moved from an order's returns, and that order
ALONE = -1  # the place of a transaction that is a whole message

Placed = list[tuple[int, int, Rejection]]  # rejections by message and place


class Unwrapped(NamedTuple):
    transactions: list[Fields]
    origin: Int64Array  # the message of each
    place: Int64Array  # its place in a micro-batch, or `ALONE`
    rejections: Placed


class Unwrapper:
    """`leaves` are the plain paths that will be read from each transaction."""

    def __init__(self, layout: Layout, leaves: Sequence[str]) -> None:
        self._orders, self._items, self._preset = layout.orders_field, layout.items_field, layout.preset
        self._order_keys = paths.first_keys(self._orders) | {self._orders}
        self._line_keys = paths.first_keys(layout.item_field if layout.lines else layout.items_field)
        # A message with any of these is one transaction, and its list of "transactions" is its own affair.
        self.own_keys = self._line_keys | paths.first_keys(layout.op_field)
        # Paths may start outside an envelope, as in payload.items or after.items. Then it stays on.
        self.keeps_envelope = "payload" in self._line_keys
        self.keeps_changes = not self._line_keys.isdisjoint(changes.ROWS)
        self._is_plain = not is_given(self._orders) and not layout.layout
        self._outside = [
            (leaf, at) for leaf in set(leaves) - {changes.OP} if (at := changes.in_envelope(leaf))
        ]
        self.envelopes = Envelopes()

    def unwrap(self, content: Any) -> Fields:
        """The transaction or micro-batch that a message holds."""
        if isinstance(content, dict) and is_envelope(content):
            _, convert, marks = self.envelopes.schema_of(content)
            content = convert(content["payload"]) if convert else content["payload"]
            if self.keeps_envelope:
                return {"payload": content}
            content = marks | content if isinstance(content, dict) else content
        if isinstance(content, Mapping):
            message = content if type(content) is dict else dict(content)
            is_change = not self.keeps_changes and changes.is_change(message)
            return changes.flattened(message, self._outside) if is_change else message
        if content is None:
            raise Rejected(Reason.EMPTY, "the message is null")
        advice = '; send several as {"transactions": [...]}' if isinstance(content, list) else ""
        raise Rejected(Reason.BAD_LAYOUT, f"the message is {shown(content)}, but must be an object{advice}")

    def tombstone_in(self, content: Any) -> dict[str, Any] | None:
        """Flattening leaves a delete as JSON's null, perhaps in an envelope. Gives its schema's marks."""
        if content is None:
            return {}
        if isinstance(content, dict) and is_envelope(content) and content["payload"] is None:
            return self.envelopes.schema_of(content).marks
        return None

    def _with_returns(self, order: Any) -> Any:
        """The order with its returned lines among the others."""
        assert self._preset.returns
        returns, lines = self._preset.returns
        if not (isinstance(order, dict) and holds_records(order.get(returns))):
            return order
        lists: list[Any] = [entry.get(lines) for entry in order[returns] if isinstance(entry, dict)]
        back = [
            line | {RETURNED: True}
            for listed in filter(holds_records, lists)
            for line in listed
            if isinstance(line, dict)
        ]
        sold = order.get(self._items) or []
        return order | {self._items: sold + back, RETURNED: True} if isinstance(sold, list) else order

    def members(self, message: Fields) -> Sequence[Any] | None:
        """The transactions of a micro-batch, or None for any other message."""
        if self._order_keys.isdisjoint(message) or not self.own_keys.isdisjoint(message):
            return None
        [members] = Parsed([message]).values(self._orders)
        if self._is_plain and self._lists_payments(message, members):
            return None
        if not self._is_plain and (members is None or isinstance(members, Mapping)):
            return [members] if members else None
        if not isinstance(members, list | tuple):
            raise Rejected(Reason.BAD_LAYOUT, f"{self._orders} is {shown(members)}, but must be a list")
        inherited = {key: message[key] for key in self._preset.inherited if key in message}
        if not inherited:
            return members
        return [inherited | one if isinstance(one, dict) else one for one in members]

    def _lists_payments(self, message: Fields, members: Any) -> bool:
        """Whether this is an order in another layout: it has lines, and `transactions` holds no orders."""
        if not any(holds_records(value) for value in message.values() if value is not members):
            return False
        members = members if holds_records(members) else ()
        return not any(isinstance(member, dict) and member.keys() & self.own_keys for member in members)

    def find(self, contents: list[Any], unreadable: Rejections) -> Unwrapped:
        if (
            not unreadable
            and not (self.keeps_envelope or self._preset.returns)
            and set(map(type, contents)) == {dict}
            and all(map(dict.__contains__, contents, repeat(min(self._line_keys, default=None))))
            and not any(any(map(dict.__contains__, contents, repeat(key))) for key in changes.ROWS)
        ):
            return Unwrapped(contents, np.arange(len(contents)), np.full(len(contents), ALONE), [])
        transactions: list[Any] = []
        places: list[int] = []
        counts = [0] * len(contents)
        rejections = [(index, ALONE, rejection) for index, rejection in unreadable.items()]
        for index, content in enumerate(contents):
            if index in unreadable:
                continue
            try:
                message = self.unwrap(content)
                members = self.members(message)
                if members and len(members) > MAX_TRANSACTIONS:
                    count = f"{len(members):,} transactions; the limit is {MAX_TRANSACTIONS:,}"
                    raise Rejected(Reason.TOO_LARGE, f"the message has {count}")
            except Rejected as rejected:
                rejections.append((index, ALONE, rejected.rejection))
                continue
            transactions += [message] if members is None else members
            places += [ALONE] if members is None else range(len(members))
            counts[index] = 1 if members is None else len(members)
        origin = np.repeat(np.arange(len(contents)), counts)
        transactions = list(map(self._with_returns, transactions)) if self._preset.returns else transactions
        return _only_records(Unwrapped(transactions, origin, np.array(places, np.int64), rejections))


def _only_records(found: Unwrapped) -> Unwrapped:
    """Set aside the members of micro-batches that are not objects."""
    members, origin, place, rejections = found
    if set(map(type, members)) <= {dict}:
        return found
    wanted = np.array([isinstance(member, Mapping) for member in members])
    for row in positions(~wanted):
        detail = f"the transaction is {shown(members[row])}, but must be an object"
        rejections.append((int(origin[row]), int(place[row]), Rejection(Reason.BAD_LAYOUT, detail)))
    return Unwrapped(list(map(dict, compress(members, wanted))), origin[wanted], place[wanted], rejections)
