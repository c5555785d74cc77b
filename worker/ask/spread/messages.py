"""What shards say to each other in a round: a line of JSON, and then the bytes of `miner.spread`."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import orjson

from miner.view import View
from miner.window import parse_window, spell_window

HOLD_SECONDS = 3.0  # the longest that a shard waits for a release

Revision = str  # of a shard's part of a view; each change and each leader makes another
Shape = list[str | None]  # a view's window and level


def shape(view: View) -> Shape:
    return [None if view.window is None else spell_window(view.window), view.level]


def with_shape(view: View, wanted: Shape) -> View:
    window, level = wanted
    return replace(view, window=None if window is None else parse_window(window), level=level)


class _RoundHeader:
    def encode(self, body: bytes = b"") -> bytes:
        return orjson.dumps(self) + b"\n" + body

    @classmethod
    def decode(cls, data: bytes) -> tuple[Self, bytes]:
        """Raises `ValueError` or `TypeError` for anything else."""
        head, _, body = data.partition(b"\n")
        return cls(**orjson.loads(head)), body


@dataclass(kw_only=True)
class RoundRequest(_RoundHeader):
    """With a body, it asks each shard for a report on a view. Without, it is a poll of how they stand."""

    epoch: str
    clock: list[list[int]] | None = None  # the `Readings` of all shards together
    is_settled: bool = False  # no shard had a backlog when that was taken
    published: dict[str, list[Revision]] = field(default_factory=dict)  # in each view, of each shard
    hold: str | None = None  # count nothing more until a request has this as its `release`
    release: str | None = None
    view: str | None = None
    own_shape: Shape = field(default_factory=list)  # the view's, as the sender knows it
    shape: Shape = field(default_factory=list)  # the one that is asked about
    until: int | None = None  # of the query, for which the clock must be read too
    is_standing: bool = False  # whether it is for the view's published set
    seconds: float = 0


@dataclass(kw_only=True)
class ShardReply(_RoundHeader):
    offsets: dict[str, int]
    clock: dict[str, Any]  # the summary of its own
    is_behind: bool
    revisions: dict[str, Revision]
    pending: list[str]  # the views in which it has changed since their last set
    currency: str | None = None
    coverage: list[list[int]] = field(default_factory=list)  # of the window reported on, and the one before
    refusal: str | None = None
    is_bad_question: bool = False  # every shard would refuse it, now and later

    @property
    def positions(self) -> dict[int, int]:
        return {int(partition): offset for partition, offset in self.offsets.items()}
