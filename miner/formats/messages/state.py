"""What a batch depends on besides its own messages: earlier currencies, returns and names of items."""

import re
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from math import inf

import numpy as np
import orjson
from xxhash import xxh3_64_hexdigest

from miner.batch import ANY_STREAM, CANCEL, Batch
from miner.errors import Reason, typed
from miner.formats.rejection import Rejection, Rejections, positions, shown
from miner.formats.rules.currencies import clashes
from miner.formats.rules.voids import VOID_NAME
from miner.formats.values.dictionary import Dictionary
from miner.native.arrays import BoolArray, Int32Array, Int64Array, grown

_RETURN = re.compile(r"(.*) return [0-9a-f]{16}", re.DOTALL)
Pair = tuple[str, str]  # an item and a name

_MOST_PAIRS = 2**18  # that are remembered, and as many labels


class Labels:
    """An item's label is the name that it has on the most lines, and of several the first by the alphabet.

    Each pair of an item and a name has a number, so that lines are counted in bulk. 0 stands for no name.
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self._pairs: list[Pair] = [("", "")]
        self._numbers: dict[Pair, int] = {}
        self._lines, self._is_label = np.zeros(1, np.int64), np.ones(1, np.bool_)  # by number
        self._hashes, self._of_hash = Dictionary(), np.zeros(0, np.int32)
        self._of_items: dict[str, str] = {}
        self._void: list[int] = []  # the pairs whose name marks a line as voided
        self._last: list[Int32Array] = []

    def _number(self, pair: Pair | None) -> int:
        number = self._numbers.setdefault(pair, len(self._pairs)) if pair else 0
        if pair and number == len(self._pairs):
            self._pairs.append(pair)
            self._void += [number] if VOID_NAME.search(pair[1]) else []
            self._lines, self._is_label = grown(self._lines, number + 1), grown(self._is_label, number + 1)
        return number

    def numbers(self, hashes: Int64Array, read: Callable[[Int64Array], Iterable[Pair | None]]) -> Int32Array:
        """Each line's pair. Lines of one hash have the same, and `read` gives those of some lines."""
        known, codes = len(self._hashes), self._hashes.encode_numbers(hashes)
        if len(self._hashes) > known:
            new = np.flatnonzero(codes >= known)
            firsts = new[np.unique(codes[new], return_index=True)[1]]
            self._of_hash = grown(self._of_hash, len(self._hashes))
            self._of_hash[known : len(self._hashes)] = list(map(self._number, read(firsts)))
        return self._of_hash.take(codes)

    def are_void(self, numbers: Int32Array | None) -> BoolArray | None:
        return np.isin(numbers, self._void) if self._void and numbers is not None else None

    def count(self, parts: list[Int32Array]) -> None:
        """Count a line for each of these numbers."""
        self._last = parts
        for numbers in parts:
            np.add.at(self._lines, numbers, 1)
            self._choose(set(numbers[~self._is_label.take(numbers)].tolist()))

    def uncount(self) -> None:
        """Take back the last count, for lines that will be read again."""
        for numbers in self._last:
            np.subtract.at(self._lines, numbers, 1)

    def recall(self, labels: Mapping[str, str], lines: Int64Array | int) -> None:
        """Count so many lines for each of these labels."""
        numbers = list(map(self._number, labels.items()))
        self._lines[numbers] += lines
        self._choose(numbers)

    def _choose(self, rivals: Iterable[int]) -> None:
        for number in rivals:
            item, name = self._pairs[number]
            best = self._numbers[item, label := self._of_items.get(item, name)]
            if best == number or (self._lines[number], label) > (self._lines[best], name):
                self._is_label[best], self._is_label[number], self._of_items[item] = False, True, name

    def trim(self) -> None:
        """If there are too many pairs, keep only the labels. Earlier numbers then mean nothing."""
        if max(len(self._hashes), len(self._pairs)) > _MOST_PAIRS + min(len(self._of_items), _MOST_PAIRS):
            labels = self._of_items if len(self._of_items) <= _MOST_PAIRS else {}
            lines = self._lines[[self._numbers[pair] for pair in labels.items()]]
            self._clear()
            self.recall(labels, lines)

    def among(self, items: Iterable[str]) -> dict[str, str]:
        label = self._of_items.get
        return {item: name for item in items if (name := label(item, item)) != item} if self._of_items else {}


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
