"""Decodes input messages into a `Batch`, and sets aside each transaction that cannot count.

Usual messages are read by compiled code. The rest are parsed with orjson, and then read a whole column
in each call, as are messages that come as dicts. Python looks at single values only to find the bad ones.
"""

from collections.abc import Iterable, MutableMapping, Sequence
from contextlib import suppress
from operator import length_hint
from typing import Any

import numpy as np

from miner.formats.layout import Layout, Pricing
from miner.formats.messages import parsing
from miner.formats.messages.chunks import RejectedMessage
from miner.formats.messages.plan import PricedLayout
from miner.formats.messages.reading import Decoded, Groups, MessageKeys, Readers, Reading
from miner.formats.messages.registered import Registry
from miner.formats.presets import PRICED_START
from miner.formats.rejection import Rejected
from miner.formats.rules.plan import Plan
from miner.native.arrays import Int64Array

__all__ = ["Decoded", "Decoder", "RejectedMessage"]

_OBJECTS = 1024  # read at a time
_FEW_BYTES = 2**18


def _tests_of(field: str, path: str, conditions: Iterable[str]) -> list[str]:
    """Those that name ids or items to leave out. A priced message has lost its other fields."""
    return [text for text in conditions if path == field and text.startswith(f"{field}=")]


class Decoder:
    """Reads messages of one layout. It remembers item names, so keep one. Not thread-safe."""

    def __init__(
        self,
        layout: Layout,
        pricing: Pricing,
        decimals: int,
        registry: Registry | None = None,
        timed: bool = False,
    ) -> None:
        """With `timed`, a window of time needs the orders' times."""
        self.layout, self.pricing = layout, pricing
        self.readers = Readers(layout, pricing, decimals, registry, timed)
        self.keys = self.readers.keys
        self.currencies: dict[str, str] = {}  # of each stream
        priced = PricedLayout(
            stream_field="stream" if layout.stream_field else None,
            lines=layout.lines,
            currency_field="currency" if layout.currency_field else "",
            skip_when=_tests_of("id", layout.id_field, layout.skip_when),
            skip_line_when=_tests_of("item", layout.item_field, layout.skip_line_when),
        )
        self._priced = Readers(
            priced,
            Pricing(max_amount=pricing.max_amount, currency=pricing.currency),
            decimals,
            table=self.readers.table,
        )

    def decode(
        self,
        values: Sequence[bytes | None],
        keys: MessageKeys | None = None,
        *,
        currencies: MutableMapping[str, str] | None = None,
        groups: Groups | None = None,
        once: bool = False,
    ) -> Decoded:
        """Read Kafka values or JSON lines. Bad input never raises; it becomes `rejects`.

        Each stream, or each of the `groups`, keeps to its first currency, which is noted in `currencies`.
        A few messages that are read `once` are not worth compiling for.
        """

        def content(message: int) -> Any:
            loaded = self.readers.load(values[message] or b"")
            with suppress(Rejected):  # what it refuses here was in a field that nothing reads
                return parsing.with_repeats(values[message] or b"", loaded)
            return loaded

        reading = Reading(self.readers, content, lambda message: values[message] or b"", keys)
        sizes = np.fromiter(map(length_hint, values), np.int64, len(values))
        is_few = once and sizes.sum() < _FEW_BYTES

        def unread(numbers: Int64Array) -> Int64Array:
            return numbers if is_few else reading.read_fast(values, sizes, numbers)

        left = np.arange(len(values))
        begins_priced = bool(values) and (values[0] or b"").startswith(PRICED_START)
        left = left if begins_priced else unread(left)  # so a topic of one kind is walked once
        is_priced = np.array([(values[at] or b"").startswith(PRICED_START) for at in left.tolist()], np.bool_)
        if is_priced.any():
            reading.switch_to(self._priced)
            reading.parse(values, sizes, unread(left[is_priced]))
            reading.switch_to(self.readers)
            left = unread(left[~is_priced]) if begins_priced else left[~is_priced]
        reading.parse(values, sizes, left)
        return self._result(reading, self.currencies if currencies is None else currencies, groups)

    def decode_objects(self, messages: Iterable[object]) -> Decoded:
        """Read messages that are already dicts. They are not changed."""
        contents = list(messages)
        reading = Reading(self.readers, contents.__getitem__, lambda at: parsing.dump(contents[at]), None)
        numbers = np.arange(len(contents))
        for first in range(0, len(contents), _OBJECTS):
            part = contents[first : first + _OBJECTS]
            reading.read(self.readers.unwrapper.find(part, {}), part, numbers[first : first + _OBJECTS])
        return self._result(reading, self.currencies, None)

    def _result(
        self, reading: Reading, currencies: MutableMapping[str, str], groups: Groups | None
    ) -> Decoded:
        decoded = reading.result(currencies, groups)
        for readers in (self.readers, self._priced) if self.readers.table.trim() else ():
            readers.fast_reader.forget()
        return decoded

    def plan_so_far(self) -> Plan:
        """The plan without the roles that no message has had."""
        pricer = self.readers.lines.pricer
        plan, seen = pricer.plan, {role.removesuffix("%") for role in pricer.seen}
        return plan.with_roles(**dict.fromkeys(plan.places.keys() - seen))

    def release(self) -> None:
        """Let go of the buffers that large batches took."""
        self.readers.fast_reader.release()
        self._priced.fast_reader.release()

    def transactions_in(self, value: bytes) -> Sequence[Any]:
        """Those of one message, as dicts, for a hint. None if it cannot be read."""
        with suppress(Rejected):
            return [] if value.startswith(PRICED_START) else self.readers.members(self.readers.load(value))
        return []

    def unmatched(self) -> list[str]:
        """A note on each condition that has applied to nothing so far."""
        groups = self.readers.order_fields.skips, self.readers.order_fields.cancels, self.readers.lines.skips
        return [note for group in groups for note in group.notes()]
