"""Puts a query to all shards, round after round, until their reports prove the result."""

import secrets
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from miner.common import times as clock
from miner.errors import BadInput, BadSetting
from miner.ledger.clock import read_together
from miner.ledger.coverage import Coverage, with_coverage
from miner.patterns import PatternSet
from miner.query import Budget, BundleQuery, Query, RulesQuery
from miner.result import Result
from miner.spread.merger import Gatherer, Merger
from miner.view import View
from worker.kafka.rounds import Rounds
from worker.spread.messages import Reply, Request
from worker.state.views import describe_view

_GRACE_SECONDS = 5.0  # for a shard to finish its batch and commit, before it can search
_POLL_SECONDS = 2.0


class Away(BadInput):
    def __init__(self, shards: list[int], refusal: str | None = None) -> None:
        super().__init__(f"shard {shards[0]} " + (refusal or "has no leader that answers; ask again later"))
        self.shards = shards


class Merged(NamedTuple):
    result: PatternSet
    replies: list[Reply]

    @property
    def offsets(self) -> dict[int, int]:
        return dict(sorted(place for reply in self.replies for place in reply.positions.items()))


def shape(view: View) -> list[Any]:
    described = describe_view(view)
    return [described["window"], described["level"]]


@dataclass(frozen=True)
class Asker:
    rounds: Rounds
    shards: int
    epoch: str
    decimals: int

    def poll(self, request: Request, stop: Event) -> dict[int, Reply]:
        """How each shard stands that answers in time."""
        answers = self.rounds.ask(request.encode(), self.shards, stop, _POLL_SECONDS)
        return {shard: Reply.decode(answer)[0] for shard, answer in answers.items()}

    def merge(self, request: Request, merger: Merger, seconds: float, stop: Event) -> Merged:
        """Exact at the replies' offsets. Raises `Away` unless every shard reports."""
        deadline = time.monotonic() + seconds
        while True:
            replies, reports, held = self._round(replace(request, seconds=seconds), merger.request(), stop)
            is_late = time.monotonic() > deadline
            if held and _clocks(held) != _clocks(replies):  # a shard tired of waiting, and counted on
                if is_late:
                    raise Away([0], "cannot hold the shards at one time; ask again later")
                continue
            result = merger.merge(reports, stop)
            if len(currencies := sorted({reply.currency for reply in replies if reply.currency})) > 1:
                reason = f"the shards have counted in {' and '.join(currencies)}; start anew with --currency"
                if isinstance(merger, Gatherer):
                    raise BadInput(reason)
                return Merged(replace(result.take(np.arange(0)), reason=reason), replies)
            if result.complete or not merger.can_go_on or is_late:
                windows = zip(*(reply.coverage for reply in replies), strict=False)
                coverage = [Coverage.added_up(map(Coverage._make, parts)) for parts in windows]
                return Merged(with_coverage(result, *coverage), replies)

    def _round(
        self, request: Request, body: bytes, stop: Event
    ) -> tuple[list[Reply], list[bytes], list[Reply]]:
        """A time window must end where the orders that the offsets cover make it end, in all shards.

        So the shards first say their times, and count nothing more until they are asked to report.
        What they said is returned after the replies and reports.
        """
        held: dict[int, Reply] = {}
        if _is_timed(request):
            token = secrets.token_hex(4)
            held = self.poll(Request(epoch=self.epoch, hold=token, until=request.until), stop)
            if len(held) < self.shards:
                (at_once := Event()).set()
                self.poll(Request(epoch=self.epoch, release=token), at_once)
                self._require_all(held)
            request = replace(request, clock=shared_clock(held.values()), release=token)
        answers = self.rounds.ask(request.encode(body), self.shards, stop, request.seconds + _GRACE_SECONDS)
        self._require_all(answers)
        replies, reports = zip(*(Reply.decode(answers[shard]) for shard in range(self.shards)), strict=True)
        if refusing := [shard for shard, reply in enumerate(replies) if reply.refusal]:
            raise Away(refusing, replies[refusing[0]].refusal)
        return list(replies), list(reports), [held[shard] for shard in sorted(held)]

    def _require_all(self, answered: Collection[int]) -> None:
        if away := [shard for shard in range(self.shards) if shard not in answered]:
            raise Away(away)


def shared_clock(replies: Iterable[Reply]) -> list[list[int]]:
    return list(map(list, read_together([reply.clock for reply in replies], clock.now())))


def _clocks(replies: Iterable[Reply]) -> list[Any]:
    return [reply.clock["days"] for reply in replies]


def _is_timed(request: Request) -> bool:
    return request.shape[0] is not None


@dataclass(frozen=True)
class MergedMiner:
    """Stands in for the miner of a view that spans the shards. `offsets` are those of its last result."""

    asker: Asker
    view: View
    level: str | None = None
    offsets: dict[int, int] = field(default_factory=dict)
    nbytes = 0

    @classmethod
    def of(cls, asker: Asker, own: View, asked: View) -> Self:
        if asked.window != own.window:
            raise BadSetting("window", "cannot be changed for a view that spans the shards")
        if own.level and not asked.level:
            raise BadSetting("level", "cannot go back to items for a view that spans the shards")
        return cls(asker, own, asked.level)

    def snapshot(self) -> Self:
        return self

    def mine(self, query: Query, budget: Budget, stop: Event, *, explain: bool = False) -> PatternSet:
        return self._ask(Merger(query, self.asker.shards, self.asker.decimals, budget, explain), budget, stop)

    def answer(self, query: Query, wants: BundleQuery | RulesQuery, budget: Budget, stop: Event) -> Result:
        return self._ask(Gatherer(query, wants, self.asker.shards, self.asker.decimals, budget), budget, stop)

    def _ask(self, merger: Merger, budget: Budget, stop: Event) -> PatternSet:
        asker, view, query = self.asker, self.view, merger.query
        request = Request(epoch=asker.epoch, view=view.name, shape=shape(view), level=self.level)
        request.until = query.period[1] if query.until and query.period else None
        merged = asker.merge(request, merger, budget.max_seconds, stop)
        self.offsets.update(merged.offsets)
        return merged.result

    def recommend(self, *_: object, **__: object) -> NoReturn:
        raise BadInput("suggestions need a stream that one shard holds whole, and this one spans the shards")
