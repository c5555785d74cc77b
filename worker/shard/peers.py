"""What a leader does for the other shards: it follows their clock, and reports on views that span them."""

import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from threading import Event

from miner.asking.stream_miner import StreamMiner
from miner.errors import BadInput, BadSetting
from miner.ledger.clock import Reading
from miner.question import ResolvedQuestion
from miner.spread.messages import ReportRequest
from miner.spread.reporter import Reporter
from miner.view import TOTAL, View
from worker.ask.questions import Send
from worker.ask.runner import MAX_PAUSE_SECONDS, Answer, Position, Priority, Runner, Search, Target
from worker.ask.spread.coordinator import Coordinator
from worker.ask.spread.messages import HOLD_SECONDS, RoundRequest, ShardReply, shape, with_shape
from worker.shard.context import Context
from worker.shard.pending import PendingSets
from worker.state.records import spelled
from worker.state.replica import Replica
from worker.state.table import CURRENCY, SetName

log = logging.getLogger("worker")


class Peers:
    """The leader's view of the other shards. This one is for a shard that shares nothing with any."""

    @property
    def is_held(self) -> bool:
        """Whether a merge needs the shard to stay at its offsets for a moment."""
        return False

    def start(self) -> None:
        """The leader has made its first commit."""

    def respond(self, offsets: Mapping[int, int], is_behind: bool, commit: Callable[[], bool]) -> None:
        """Answer the requests that have come. `commit` commits all that is counted, or returns False."""

    def drain(self) -> bool:
        """Whether the clock is settled, and each set that spans the shards is newer than the first call."""
        return True

    def close(self) -> None:
        """The shard is no longer led here."""


@dataclass(kw_only=True)
class GroupPeers(Peers):
    context: Context
    shard: int
    replica: Replica
    pending: PendingSets
    runner: Runner
    backlog: Mapping[int, int]  # where the input ended at the takeover
    coordinator: Coordinator | None  # in shard 0

    def __post_init__(self) -> None:
        self._sets = {view: SetName(view, stream) for view, stream in self.replica.merged.items()}
        self._reporters = {view: Reporter() for view in self._sets}
        self._reported: dict[str, str] = {}  # the revision of each view's last report
        self._undrained: set[str] | None = None
        self._waiting: list[tuple[RoundRequest, bytes, Send]] = []  # for a report
        self._holds: dict[str, float] = {}  # until when
        self._is_settled = False  # whether its clock is that of all input so far

    @property
    def is_held(self) -> bool:
        now = time.monotonic()
        self._holds = {token: until for token, until in self._holds.items() if until > now}
        return bool(self._holds)

    def start(self) -> None:
        if self.coordinator:
            self.coordinator.start()

    def respond(self, offsets: Mapping[int, int], is_behind: bool, commit: Callable[[], bool]) -> None:
        assert self.context.rounds
        if self.coordinator:
            self.coordinator.require_working()
        is_behind |= any(offsets.get(partition, 0) < end for partition, end in self.backlog.items())
        for data, send in self.context.rounds.take(self.shard):
            with suppress(ValueError, TypeError, LookupError):  # not from a worker of this version
                request, body = RoundRequest.decode(data)
                if request.epoch != self.replica.epoch:
                    continue
                self._follow(request)
                if body:
                    self._waiting.append((request, body, send))
                else:
                    send(self._reply(offsets, is_behind, request.until).encode())
        if self._waiting and commit():  # a set must never state input that a takeover could count otherwise
            while self._waiting:
                self._report(*self._waiting.pop(0), offsets, is_behind)

    def drain(self) -> bool:
        if self._is_settled and self._undrained is None:
            self._undrained, self._reported = set(self._sets), {}
            for view, stream in self._sets.values():
                self.pending.add(view, [stream])
        return self._is_settled and not self._undrained

    def close(self) -> None:
        if self.coordinator:
            self.coordinator.close()

    def _follow(self, request: RoundRequest) -> None:
        self._holds.pop(request.release or "", None)
        if request.hold:
            self._holds[request.hold] = time.monotonic() + HOLD_SECONDS
            with self.context.compute:  # the question's time window may be the shard's first
                self.replica.streams.start_clock()
        elif request.view is None and not request.release:
            self._share_clock(request)
            self._is_settled = request.is_settled
        for view, revisions in request.published.items():
            if self._reported.get(view) == revisions[self.shard]:
                self.pending.remove(self._sets[view], None, self._reported.pop(view))
                (self._undrained or set()).discard(view)

    def _share_clock(self, request: RoundRequest) -> None:
        if request.clock:
            with self.context.compute:
                self.replica.share_clock([Reading(*reading) for reading in request.clock])

    def _reply(self, offsets: Mapping[int, int], is_behind: bool, until: int | None = None) -> ShardReply:
        return ShardReply(
            offsets=spelled(offsets),
            clock=self.replica.streams.clock_summary(until),
            is_behind=is_behind,
            revisions={view: self.pending.revision(name) for view, name in self._sets.items()},
            currency=(self.replica.table.get(CURRENCY) or b"").decode() or None,
            pending=[view for view in self.pending.streams() if view in self._sets],
        )

    def _report(
        self, request: RoundRequest, body: bytes, send: Send, offsets: Mapping[int, int], is_behind: bool
    ) -> None:
        context, budget = self.context, self.context.settings.budget
        self._share_clock(request)
        reply = self._reply(offsets, is_behind, request.until)
        try:
            view = self._view(request, body)
        except Exception as error:
            send(_refusal(reply, error))
            return
        budget = replace(budget, max_seconds=min(budget.max_seconds, request.seconds))
        reporter = self._reporters[view.name] if request.is_standing else Reporter()

        def find(question: ResolvedQuestion) -> Target:
            miner = self.replica.streams.miner(view, TOTAL, context.memory.require)
            reply.coverage = list(map(list, miner.history.coverages(view.query.compares)))
            return Target(miner, Position(request.epoch, 0, offsets))

        def report(question: ResolvedQuestion, miner: StreamMiner, stop: Event) -> bytes:
            return reporter.report(miner, body, question.budget, stop)

        search = Search(ResolvedQuestion(view, TOTAL, budget), find, compute=report, stop=context.halt)
        if request.is_standing:
            search.priority, self._reported[view.name] = Priority.STANDING, reply.revisions[view.name]
        else:
            search.max_pause = MAX_PAUSE_SECONDS
        search.outcome.add_done_callback(partial(_send_report, reply, send))
        with context.compute, context.compute.stage("search" if request.is_standing else "answer"):
            self.runner.run(search)

    def _view(self, request: RoundRequest, body: bytes) -> View:
        name = request.view or ""
        if name not in self._sets or shape(self.replica.views[name]) != request.own_shape:
            raise BadInput(
                "its worker has other views in its config file, which is usual until all workers have been "
                "restarted"
            )
        view = with_shape(self.replica.streams.views[name], request.shape)
        return replace(view, query=ReportRequest.decode(body).query)


def _send_report(reply: ShardReply, send: Send, outcome: Future[Answer]) -> None:
    error = outcome.exception()
    send(_refusal(reply, error) if error else reply.encode(outcome.result().result))


def _refusal(reply: ShardReply, error: BaseException) -> bytes:
    if not isinstance(error, BadInput | OverflowError):
        log.error("cannot report on this shard's part of a set", exc_info=error)
    return replace(reply, refusal=str(error), is_bad_question=isinstance(error, BadSetting)).encode()
