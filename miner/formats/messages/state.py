"""What a batch depends on besides its own messages: earlier currencies, returns and names of items."""

import re
from collections.abc import MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from math import inf

import numpy as np
import orjson
from xxhash import xxh3_64_hexdigest

from miner.batch import ANY_STREAM, CANCEL, Batch
from miner.errors import Reason, typed
from miner.formats.messages.labels import Labels
from miner.formats.rejection import Rejection, Rejections, positions, shown
from miner.formats.rules.currencies import clashes

_RETURN = re.compile(r"(.*) return [0-9a-f]{16}", re.DOTALL)


def return_id(order: str, event: object) -> str:
    """A return is a transaction of its own. `event` tells it from the order's other returns."""
    return f"{order} return {xxh3_64_hexdigest(str(event).encode())}"


def order_ids(ids: Sequence[str | None] | None) -> Sequence[str | None] | None:
    """The ids by which the messages are keyed. A return has that of its order."""
    if not ids or " return " not in "".join(filter(None, ids)):
        return ids
    return [found[1] if name and (found := _RETURN.fullmatch(name)) else name for name in ids]


@dataclass
class DecoderState:
    """That of one input, or of one shard. A worker gives mappings that it stores."""

    currencies: MutableMapping[str, str] = field(default_factory=dict)  # the first of each stream
    returns: MutableMapping[str, str] = field(default_factory=dict)  # see `with_returns`; the oldest first
    labels: Labels = field(default_factory=Labels)
    streams_add_up: bool = False  # so that all must be in one currency
    most_returns: float = inf  # orders in `returns`

    def in_other_currencies(self, batch: Batch, path: str) -> Rejections:
        """The sales that are not in their stream's first currency. `path` is where orders state theirs."""
        if not batch.currencies:
            return {}
        streams, codes = None if self.streams_add_up else batch.streams, list(batch.currencies)
        for row in positions(np.diff(batch.rows.start) == 0):
            codes[row] = None
        sales, others = list(zip(streams or repeat(""), codes, strict=False)), {}
        for sale, first in clashes(sales, self.currencies).items():
            advice = typed({"currency": first if first.isalpha() else "CODE"})
            advice += "" if streams else f", or {typed({'stream_field': path})} for a result in each"
            seen = f"the order is in {shown(sale[1])}, but earlier ones are in {shown(first)}"
            others[sale] = Rejection(Reason.CURRENCY, f"{seen}; give {advice}")
        return {row: others[sale] for row, sale in enumerate(sales if others else ()) if sale in others}

    def with_returns(self, batch: Batch) -> Batch:
        """A cancel of an order takes its returns too: earlier ones get cancels, and later ones are dropped.

        An order's entry in `returns` lists the stream and the id of each of its returns and cancels.
        """
        if batch.are_lines or not (ids := batch.ids):
            return batch
        orders, is_cancel = order_ids(ids) or (), np.broadcast_to(batch.ops == CANCEL, len(ids))
        changed: dict[int, list[str]] = {}  # the ids that take the place of a row's
        for row in range(len(ids)) if orders is not ids else np.flatnonzero(is_cancel).tolist():
            own, order, stream = ids[row], orders[row], batch.streams[row] if batch.streams else ANY_STREAM
            if not (own and order) or (own == order) != is_cancel[row]:
                continue
            known = orjson.loads(self.returns.get(order, "[]"))
            related = [name for other, name in known if other == stream or ANY_STREAM in (other, stream)]
            if own == order:
                changed[row] = list(dict.fromkeys([own, *related]))
            elif order in related:
                changed[row] = []
            if [stream, own] not in known:
                self.returns[order] = orjson.dumps([*known, [stream, own]]).decode()
        while len(self.returns) > self.most_returns:
            del self.returns[next(iter(self.returns))]
        if all(len(names) == 1 for names in changed.values()):
            return batch
        listed: list[Sequence[str | None]] = [changed.get(row, [name]) for row, name in enumerate(ids)]
        rows = np.repeat(np.arange(len(ids)), list(map(len, listed)))
        return replace(batch[rows], ids=[name for names in listed for name in names])
