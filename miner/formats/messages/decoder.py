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
from miner.formats.messages.reading import Decoded, Groups, MessageKeys, Readers, Reading
from miner.formats.messages.registered import Registry
from miner.formats.rejection import Rejected

__all__ = ["Decoded", "Decoder", "RejectedMessage"]

_OBJECTS = 1024  # read at a time
_FEW_BYTES = 2**18


class Decoder:
    """Reads messages of one layout. It remembers item names, so keep one. Not thread-safe."""

    def __init__(
        self, layout: Layout, pricing: Pricing, decimals: int, registry: Registry | None = None
    ) -> None:
        self.layout, self.pricing = layout, pricing
        self.readers = Readers(layout, pricing, decimals, registry)
        self.keys = self.readers.keys
        self._currencies: dict[str, str] = {}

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
        left = np.arange(len(values)) if is_few else np.flatnonzero(reading.read_fast(values, sizes))
        reading.parse(values, sizes, left)
        return reading.result(self._currencies if currencies is None else currencies, groups)

    def decode_objects(self, messages: Iterable[object]) -> Decoded:
        """Read messages that are already dicts. They are not changed."""
        contents = list(messages)
        reading = Reading(self.readers, contents.__getitem__, lambda at: parsing.dump(contents[at]), None)
        numbers = np.arange(len(contents))
        for first in range(0, len(contents), _OBJECTS):
            part = contents[first : first + _OBJECTS]
            reading.read(self.readers.unwrapper.find(part, {}), part, numbers[first : first + _OBJECTS])
        return reading.result(self._currencies, None)

    def release(self) -> None:
        """Let go of the buffers that large batches took."""
        self.readers.fast_reader.release()

    def transactions_in(self, value: bytes) -> Sequence[Any]:
        """Those of one message, as dicts, for a hint. None if it cannot be read."""
        with suppress(Rejected):
            return self.readers.members(self.readers.load(value))
        return []

    def unmatched(self) -> list[str]:
        """A note on each condition that has applied to nothing so far."""
        groups = self.readers.order_fields.skips, self.readers.order_fields.cancels, self.readers.lines.skips
        return [note for group in groups for note in group.notes()]
