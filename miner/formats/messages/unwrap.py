"""Finds the transactions in parsed messages: inside envelopes and micro-batches, or alone."""

from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout
from miner.formats.limits import MAX_TRANSACTIONS
from miner.formats.messages.connect import Envelopes, is_envelope
from miner.formats.rejection import Rejected, Rejection, Rejections, shown
from miner.formats.values.paths import Fields, holds_records
from miner.native.arrays import Int64Array

ALONE = -1  # the place of a transaction that is a whole message

Placed = list[tuple[int, int, Rejection]]  # faults by message and place


class Unwrapped(NamedTuple):
    transactions: list[Fields]
    origin: Int64Array  # the message of each
    place: Int64Array  # its place in a micro-batch, or `ALONE`
    rejections: Placed


class Unwrapper:
    def __init__(self, layout: Layout) -> None:
        self._keys = layout.transaction_keys
        # Paths may start outside the envelope, as in payload.items. Then it stays on.
        self._keeps_envelope = self._keys[0] == "payload"
        self._envelopes = Envelopes()

    def unwrap(self, content: Any) -> Fields:
        """The transaction or micro-batch that a message holds."""
        if isinstance(content, dict) and is_envelope(content):
            payload = self._envelopes.open(content)
            content = {"payload": payload} if self._keeps_envelope else payload
        if isinstance(content, Mapping):
            return content if type(content) is dict else dict(content)
        if content is None:
            raise Rejected(Reason.EMPTY, "the message is null")
        advice = '; send several as {"transactions": [...]}' if isinstance(content, list) else ""
        raise Rejected(Reason.BAD_LAYOUT, f"the message is {shown(content)}, but must be an object{advice}")

    def _members(self, message: Fields) -> Sequence[Any] | None:
        """The transactions of a micro-batch, or None for any other message."""
        if "transactions" not in message or self._keys[0] in message or self._keys[1] in message:
            return None
        if self._lists_payments(message):
            return None
        members = message["transactions"]
        if not isinstance(members, list | tuple):
            raise Rejected(Reason.BAD_LAYOUT, f"transactions is {shown(members)}, but must be a list")
        if len(members) > MAX_TRANSACTIONS:
            detail = f"the message has {len(members):,} transactions; the limit is {MAX_TRANSACTIONS:,}"
            raise Rejected(Reason.TOO_LARGE, detail)
        return members

    def _lists_payments(self, message: Fields) -> bool:
        """Whether this is an order in another layout: it has lines, and `transactions` holds no orders."""
        if not any(holds_records(value) for key, value in message.items() if key != "transactions"):
            return False
        members = message["transactions"] if holds_records(message["transactions"]) else ()
        return not any(isinstance(member, dict) and member.keys() & self._keys for member in members)

    def find(self, contents: list[Any], unreadable: Rejections) -> Unwrapped:
        if (
            not unreadable
            and not self._keeps_envelope
            and set(map(type, contents)) == {dict}
            and all(map(dict.__contains__, contents, repeat(self._keys[0])))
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
                members = self._members(message)
            except Rejected as rejected:
                rejections.append((index, ALONE, rejected.rejection))
                continue
            transactions += [message] if members is None else members
            places += [ALONE] if members is None else range(len(members))
            counts[index] = 1 if members is None else len(members)
        origin = np.repeat(np.arange(len(contents)), counts)
        return _only_records(Unwrapped(transactions, origin, np.array(places, np.int64), rejections))


def _only_records(found: Unwrapped) -> Unwrapped:
    """Set aside the members of micro-batches that are not objects."""
    members, origin, place, rejections = found
    if set(map(type, members)) <= {dict}:
        return found
    wanted = np.array([isinstance(member, Mapping) for member in members])
    for row in np.flatnonzero(~wanted).tolist():
        detail = f"the transaction is {shown(members[row])}, but must be an object"
        rejections.append((int(origin[row]), int(place[row]), Rejection(Reason.BAD_LAYOUT, detail)))
    return Unwrapped(list(map(dict, compress(members, wanted))), origin[wanted], place[wanted], rejections)
