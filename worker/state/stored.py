"""Sorts the records of a changelog partition into the parts of a shard's state, a whole commit at a time."""

from collections.abc import Iterable
from dataclasses import replace

from worker.settings import Tuning
from worker.state import format1, table
from worker.state.log import LOG, Log
from worker.state.records import (
    CLAIM,
    REPLAY,
    STATE,
    Damaged,
    Record,
    ShardState,
    dump,
    shown,
    unseal,
    whole_key,
)
from worker.state.table import PublishedSets, StateTable


class StoredShard:
    """Records are compacted as they come, so that only the live chunks are ever counted."""

    def __init__(self, tuning: Tuning) -> None:
        self.log, self.table, self._most_deletes = Log(tuning), StateTable(), tuning.deletes_per_commit
        self.sets = PublishedSets(self.table)
        self.state: bytes | None = None  # the latest state record
        self.is_restored = False  # whether the replica has been brought up to that record
        self.changed: set[bytes] = set()  # the keys of the table that are not yet restored
        self.old: dict[bytes, bytes] = {}  # the records of format 1
        self.garbage: list[bytes] = []  # the keys that the coming commits delete
        self._pending: list[Record] = []

    def read(self, records: Iterable[Record]) -> None:
        for key, value in records:
            if key == STATE:
                self.state, self.is_restored = value, False
                self.flush()
            elif key not in (CLAIM, REPLAY):
                self._pending.append((key, value))

    def flush(self) -> None:
        """Take in the pending records. A state record ends each commit, and so calls for this."""
        pending, self._pending = self._pending, []
        for key, value in pending:
            if key.startswith(LOG):
                self.log.read(key, value)
            elif key.startswith(table.KINDS):
                self.table.read(key, value)
                self.changed.add(whole_key(key))
            elif value is None:
                self.old.pop(key, None)
            elif key.startswith(format1.KINDS):
                self.old[key] = value
            else:
                unseal(key, value)
                raise Damaged(f"the record {shown(key)} is of no known kind")

    @property
    def is_empty(self) -> bool:
        return not (self.old or self.changed or self.log.has_unread)

    def discard_old(self) -> None:
        """Have the coming commits delete what is left of format 1."""
        self.garbage, self.old = list(dict.fromkeys([*self.garbage, *self.old])), {}

    def describe(self, state: ShardState) -> ShardState:
        """The state with the counts and the digest that `require_whole` checks."""
        log = self.log
        return replace(state, next=log.next, chunks=len(log), size=log.size, digest=self.table.digest)

    def save(self, state: ShardState) -> list[Record]:
        """What has changed, some of the garbage, and the state."""
        self.garbage += self.log.garbage
        self.log.garbage = {}
        garbage = [(key, None) for key in self.garbage[-self._most_deletes :]]
        del self.garbage[-self._most_deletes :]
        _, self.state = record = dump(STATE, state)
        return [*self.log.save(), *self.table.save(), *garbage, record]

    def require_whole(self, state: ShardState) -> None:
        self.log.require_whole(state)
        if self.table.digest != state.digest:
            raise Damaged("a record of sets, items or waiting orders is missing, or belongs to no commit")
