"""Searches a view that spans the shards: it asks them all, in rounds, until their reports prove a result."""

import secrets
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from datetime import timedelta
from threading import Event
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from miner.asking.stream_miner import StreamMiner
from miner.common import times
from miner.errors import BadInput
from miner.ledger.clock import read_together
from miner.ledger.coverage import Coverage, with_coverage
from miner.ledger.retention import Extent
from miner.patterns import PatternSet
from miner.query import Budget, BundleQuery, Query, RulesQuery
from miner.question import ResolvedQuestion
from miner.spread.merger import Gatherer, Merger
from miner.view import View, window_for
from worker.ask.runner import Position, Target
from worker.ask.spread.messages import RoundRequest, ShardReply, shape
from worker.errors import Unavailable
from worker.kafka.rounds import Rounds
from worker.state.replica import Replica

_GRACE_SECONDS = 5.0  # for a shard to finish its batch and commit, before it can search
_POLL_SECONDS = 2.0
_BEST_ITEMS = Query(top_k=10_000, max_size=1)


class ShardsMissing(Unavailable):
    def __init__(self, shards: list[int], refusal: str | None = None) -> None:
        super().__init__(f"shard {shards[0]} " + (refusal or "has no leader that answers; ask again later"))
        self.shards = shards


class MergedResult(NamedTuple):
    result: PatternSet
    replies: list[ShardReply]

    @property
    def offsets(self) -> dict[int, int]:
        return dict(sorted(place for reply in self.replies for place in reply.positions.items()))


class MergedViews:
    """The views that span the shards. `replica` is any shard's, and need not hold its orders."""

    def __init__(self, replica: Replica, rounds: Callable[[], Rounds], shards: int) -> None:
        self.replica, self._rounds, self.shards = replica, rounds, shards

    def __contains__(self, view: str) -> bool:
        return view in self.replica.merged

    def find(self, question: ResolvedQuestion) -> Target:
        replica, view = self.replica, question.view
        miner = MergedMiner(self, view)
        return Target(
            miner, Position(replica.epoch, replica.version(view.name, question.stream), miner.offsets)
        )

    def new_merger(self, query: Query, budget: Budget, explain: bool) -> Merger:
        return Merger(query, self.shards, self.replica.streams.decimals, budget, explain)

    def poll(
        self, request: RoundRequest, stop: Event, seconds: float = _POLL_SECONDS
    ) -> dict[int, ShardReply]:
        """How each shard stands that answers in time."""
        answers = self._rounds().ask(request.encode(), self.shards, stop, seconds)
        return {shard: ShardReply.decode(answer)[0] for shard, answer in answers.items()}

    def merge(self, view: View, request: RoundRequest, merger: Merger, stop: Event) -> MergedResult:
        """Exact at the replies' offsets. Raises `ShardsMissing` unless every shard reports."""
        deadline, (window, until) = time.monotonic() + request.seconds, window_for(view.query, view.window)
        own_shape, gap = shape(self.replica.views[view.name]), Extent.of(window, True).gap
        request = replace(request, view=view.name, own_shape=own_shape, shape=shape(view))
        request.until = until.time if until else None
        while True:
            held = self._hold(request, gap, stop) if isinstance(window, timedelta) else []
            replies, reports = self._round(request, merger.request(), stop)
            is_late = time.monotonic() > deadline
            if held and _days(held) != _days(replies):  # a hold ran out, and its shard counted on
                if is_late:
                    raise ShardsMissing(
                        [0], "could not get the counts of all shards for the same moment; ask again later"
                    )
                continue
            result = replace(merger.merge(reports, stop), level=view.level)
            if len(currencies := sorted({reply.currency for reply in replies if reply.currency})) > 1:
                reason = (
                    f"the shards' orders are in {' and '.join(currencies)}, which cannot be added up; start "
                    "a new group with --currency"
                )
                if isinstance(merger, Gatherer):
                    raise BadInput(reason)
                return MergedResult(replace(result.take(np.arange(0)), reason=reason), replies)
            if result.complete or not merger.can_go_on or is_late:
                windows = zip(*(reply.coverage for reply in replies), strict=False)
                coverage = [Coverage.added_up(map(Coverage._make, parts)) for parts in windows]
                return MergedResult(with_coverage(result, *coverage), replies)

    def _hold(self, request: RoundRequest, gap: int, stop: Event) -> list[ShardReply]:
        """Have all shards say their times and pause, and put the clock that follows into the request.

        A time window must end at the same time in all of them, given the orders that their offsets cover.
        """
        token = secrets.token_hex(4)
        # As long as for a report: a shard may be in a search, or this process may have yet to connect.
        seconds = request.seconds + _GRACE_SECONDS
        held = self.poll(replace(request, hold=token, release=None, clock=None), stop, seconds)
        if len(held) < self.shards:
            (at_once := Event()).set()
            self.poll(RoundRequest(epoch=request.epoch, release=token), at_once)
            self._require_all(held)
        request.clock, request.release = shared_clock(held.values(), gap), token
        return [held[shard] for shard in range(self.shards)]

    def _round(self, request: RoundRequest, body: bytes, stop: Event) -> tuple[list[ShardReply], list[bytes]]:
        answers = self._rounds().ask(
            request.encode(body), self.shards, stop, request.seconds + _GRACE_SECONDS
        )
        self._require_all(answers)
        replies, reports = zip(*(ShardReply.decode(answers[n]) for n in range(self.shards)), strict=True)
        if refusing := [shard for shard, reply in enumerate(replies) if reply.refusal]:
            first = replies[refusing[0]]
            if first.is_bad_question and not request.is_standing:
                raise BadInput(first.refusal)
            raise ShardsMissing(refusing, f"cannot give its counts: {first.refusal}")
        return list(replies), list(reports)

    def _require_all(self, answered: Collection[int]) -> None:
        if missing := [shard for shard in range(self.shards) if shard not in answered]:
            raise ShardsMissing(missing)


def shared_clock(replies: Iterable[ShardReply], *gaps: int) -> list[list[int]]:
    """The ends of the views' windows, and of those with these further `gaps`, for all shards together."""
    clocks = [reply.clock | {"gaps": [*reply.clock["gaps"], *gaps]} for reply in replies]
    return list(map(list, read_together(clocks, times.now())))


def _days(replies: Iterable[ShardReply]) -> list[object]:
    return [reply.clock["days"] for reply in replies]


class MergedMiner(StreamMiner):
    """It has no orders of its own, so it can only search. `offsets` are those of its last result."""

    is_local = False

    def __init__(self, views: MergedViews, view: View) -> None:
        self._views, self._view, self.query = views, view, view.query
        self.offsets: dict[int, int] = {}
        self._labels: dict[str, str] = {}

    def mine(
        self, query: Query, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        budget = budget or self._views.replica.streams.shared.budget
        return self._merge(self._views.new_merger(query, budget, explain), budget, stop)

    def answer(
        self,
        query: Query,
        wants: BundleQuery | RulesQuery,
        budget: Budget | None = None,
        stop: Event | None = None,
    ) -> Any:
        streams = self._views.replica.streams
        budget = budget or streams.shared.budget
        return self._merge(Gatherer(query, wants, self._views.shards, streams.decimals, budget), budget, stop)

    def _merge(self, merger: Merger, budget: Budget, stop: Event | None) -> PatternSet:
        request = RoundRequest(epoch=self._views.replica.epoch, seconds=budget.max_seconds)
        merged = self._views.merge(replace(self._view, query=merger.query), request, merger, stop or Event())
        self.offsets.update(merged.offsets)
        self._labels.update(merged.result.labels)
        return merged.result

    def patterns(
        self, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        return self.mine(self.query, budget, stop, explain=explain)

    def items(self) -> dict[str, int]:
        """Only of the items that earn most."""
        return {pattern.items[0]: pattern.support for pattern in self.mine(_BEST_ITEMS)}

    def single_use_copy(self) -> Self:
        return self

    @property
    def labels(self) -> dict[str, str]:
        return self._labels

    @property
    def nbytes(self) -> int:
        return 0

    @property
    def dataset(self) -> NoReturn:
        raise BadInput(
            "suggestions are not available under --spread, or for the total of a --keyed group, since no "
            "one worker has all the orders"
        )
