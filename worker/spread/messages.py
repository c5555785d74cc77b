"""What shards say to each other: a line of JSON, and then whatever the arithmetic needs."""

from dataclasses import dataclass, field
from typing import Any, Self

import orjson

HOLD_SECONDS = 3.0  # the longest that a shard waits for a release

Revision = str  # of a shard's part of a view; each change and each leader makes another


class _Message:
    def encode(self, body: bytes = b"") -> bytes:
        return orjson.dumps(self) + b"\n" + body

    @classmethod
    def decode(cls, data: bytes) -> tuple[Self, bytes]:
        """Raises `ValueError` or `TypeError` for anything else."""
        head, _, body = data.partition(b"\n")
        return cls(**orjson.loads(head)), body


@dataclass(kw_only=True)
class Request(_Message):
    """Without a `view`, it asks only how each shard stands."""

    epoch: str
    clock: list[list[int]] | None = None  # the `Readings` of all shards together
    is_settled: bool = False  # no shard had a backlog when that was taken
    published: dict[str, list[Revision]] = field(default_factory=dict)  # in each view, of each shard
    hold: str | None = None  # count nothing more until a request has this as its `release`
    release: str | None = None
    until: int | None = None  # of a question, for which the clock must be read too
    view: str | None = None
    shape: list[Any] = field(default_factory=list)  # the view's window and level, as the asker has them
    level: str | None = None  # in place of the view's
    is_standing: bool = False
    seconds: float = 0


@dataclass(kw_only=True)
class Reply(_Message):
    offsets: dict[str, int]
    clock: dict[str, Any]  # the summary of its own
    is_behind: bool
    revisions: dict[str, Revision]
    owed: list[str]  # the views in which it has changed since their last set
    currency: str | None = None
    coverage: list[list[int]] = field(default_factory=list)  # of the window reported on, and the one before
    refusal: str | None = None

    @property
    def positions(self) -> dict[int, int]:
        return {int(partition): offset for partition, offset in self.offsets.items()}
