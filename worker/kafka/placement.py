"""Under `--spread`, which shard an order belongs to. Only there can its repeats and cancels find it.

Producers choose the partition, by one of a few partitioners, and a first message may fit several of those.
So the group strikes them off as evidence comes, and a shard takes only orders that all the rest send to it.
Whichever is left in the end then agrees with everything that was counted.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from miner.native.arrays import Int64Array
from worker.kafka.key_owners import KeyOwners
from worker.kafka.partitioners import PARTITIONERS, partitions_of

_ALL = 2 ** len(PARTITIONERS) - 1  # sets of partitioners are bit masks
_TEXT = -1  # the form of a key that is the id's text


def _form(key: bytes) -> int:
    """Keys of other forms hash to other partitions. With a Schema Registry, the schema's id is part of it."""
    return (
        int.from_bytes(key[:5])
        if key[:1] == b"\0" and len(key) not in (4, 8)
        else 2**40 + key.startswith(b"{")
    )


class Placement:
    """It may wait on Kafka, and raise a `KafkaException`, after which it is safe to call again."""

    def __init__(self, owners: KeyOwners, shard: int, shards: int) -> None:
        self._owners, self._shard, self._shards = owners, shard, shards
        self._left: int = _ALL

    def misplaced(
        self, ids: Sequence[str | None] | None, keys: Sequence[bytes | None], name_of: Callable[[bytes], str]
    ) -> dict[int, int | None]:
        """The rows that may not count here, and the shard of each if it has one.

        `keys` has the message key of each row, and `name_of` decodes one. A row without an id fits anywhere.
        """
        if not (rows := [row for row, name in enumerate(ids or ()) if name is not None]):
            return {}
        names: list[str] = [ids[row] for row in rows]  # type: ignore[index, misc]
        hashed, unplaced = list(map(str.encode, names)), []
        key = keys[rows[0]]
        is_text = not key or key == hashed[0] or name_of(key) != names[0]
        if (form := self._owners.agree_on("form", _TEXT if is_text else _form(key or b""))) != _TEXT:
            hashed = [keys[row] or b"" for row in rows]
            pairs = zip(rows, hashed, names, strict=True)
            unplaced = [row for row, key, name in pairs if _form(key) != form or name_of(key) != name]
        owners, fits = self._narrow(hashed)
        wrong: dict[int, int | None] = {rows[at]: int(owners[at]) for at in np.flatnonzero(~fits).tolist()}
        return wrong | dict.fromkeys(unplaced)

    def settle(self, partitioner: int) -> int | None:
        """Leave one partitioner, this one if it can be, and return it. None if keys are not the ids' text."""
        if self._owners.agree_on("form", _TEXT) != _TEXT:
            return None
        while self._left.bit_count() > 1:
            self._strike(self._left & 1 << partitioner or self._left & -self._left)
        return self._left.bit_length() - 1

    def _narrow(self, keys: list[bytes]) -> tuple[Int64Array, np.ndarray]:
        """Where each key belongs, and whether that is here."""
        while True:
            owners = {
                one: partitions_of(keys, one, self._shards) for one in PARTITIONERS if self._left >> one & 1
            }
            fitting = np.sum([(owner == self._shard) << one for one, owner in owners.items()], axis=0)
            if not len(open_ := fitting[(fitting != 0) & (fitting != self._left)]):
                return owners[min(owners)], fitting != 0
            votes = Counter({one: int((fitting >> one & 1).sum()) for one in owners})
            best = sum(1 << one for one, count in votes.items() if count == max(votes.values()))
            self._strike(best if best != self._left else int(open_[0]))

    def _strike(self, rest: int) -> None:
        self._left = self._owners.agree_on(f"partitioners {self._left}", rest)
