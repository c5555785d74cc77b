"""A leader's side of the rounds: it follows the shared clock, and reports on its part of a view."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event, Thread

from miner.asking.stream_miner import StreamMiner
from miner.errors import BadInput
from miner.ledger.clock import Reading
from miner.query import Budget
from miner.spread.messages import Request as Question
from miner.spread.reporter import Reporter
from miner.view import TOTAL
from worker.kafka.rounds import Rounds
from worker.observe.compute import ComputeLock
from worker.settings import Settings
from worker.shard.owed import Owed
from worker.spread.asker import shape
from worker.spread.messages import HOLD_SECONDS, Reply, Request
from worker.state.records import spelled
from worker.state.replica import Replica
from worker.state.table import CURRENCY, SetName

log = logging.getLogger("worker")

_IN_PLACE_SECONDS = 0.7  # for a question, where there is no room for a copy

Send = Callable[[bytes], None]


@dataclass(kw_only=True)
class Responder:
    settings: Settings
    replica: Replica
    owed: Owed
    rounds: Rounds
    shard: int
    backlog: Mapping[int, int]  # where the input ended at the takeover
    room: Callable[[], int]
    compute: ComputeLock
    halt: Event

    def __post_init__(self) -> None:
        self._reporters = {view: Reporter() for view in self.replica.merged}
        self._reported: dict[str, str] = {}  # the revision of each view's last report
        self._unfinished: set[str] | None = None
        self._searches: list[tuple[Request, bytes, Send]] = []
        self._holds: dict[str, float] = {}  # until when
        self.is_settled = False  # whether its clock is that of all input so far

    @property
    def is_held(self) -> bool:
        """Whether an asker needs the shard to stay at its offsets for a moment."""
        now = time.monotonic()
        self._holds = {token: until for token, until in self._holds.items() if until > now}
        return bool(self._holds)

    def listen(self, offsets: Mapping[int, int], is_behind: bool) -> bool:
        """Answer polls. True if a request waits for a `report`, which needs all input committed."""
        for data, send in self.rounds.take(self.shard):
            with suppress(ValueError, TypeError, LookupError):  # not from a worker of this version
                request, body = Request.decode(data)
                if request.epoch != self.replica.epoch:
                    continue
                self._follow(request)
                if request.view is None:
                    send(self._reply(offsets, is_behind, request.until).encode())
                else:
                    self._searches.append((request, body, send))
        return bool(self._searches)

    def report(self, offsets: Mapping[int, int], is_behind: bool) -> None:
        while self._searches:
            request, body, send = self._searches.pop(0)
            self._share_clock(request)
            reply = self._reply(offsets, is_behind)
            try:
                with self.compute, self.compute.stage("search" if request.is_standing else "answer"):
                    self._report(request, body, reply, send)
            except Exception as error:
                send(_refusal(reply, error))

    def finish(self) -> bool:
        """Whether each view that spans the shards has had a set since the first call."""
        if self._unfinished is None:
            self._unfinished, self._reported = set(self.replica.merged), {}
            for view, stream in self.replica.merged.items():
                self.owed.add(view, [stream])
        return not self._unfinished

    def _share_clock(self, request: Request) -> None:
        if request.clock:
            with self.compute:
                self.replica.share_clock([Reading(*reading) for reading in request.clock])

    def _follow(self, request: Request) -> None:
        self._holds.pop(request.release or "", None)
        if request.hold:
            self._holds[request.hold] = time.monotonic() + HOLD_SECONDS
        if request.view is None and not (request.hold or request.release):
            self._share_clock(request)
            self.is_settled = request.is_settled
        for view, revisions in request.published.items():
            if self._reported.get(view) == revisions[self.shard]:
                self.owed.pay(SetName(view, self.replica.merged[view]), None, self._reported.pop(view))
                (self._unfinished or set()).discard(view)

    def _reply(self, offsets: Mapping[int, int], is_behind: bool, until: int | None = None) -> Reply:
        merged, owed = self.replica.merged, self.owed.streams()
        return Reply(
            offsets=spelled(offsets),
            clock=self.replica.streams.clock_summary(until),
            is_behind=is_behind,
            revisions={view: self.owed.revision(SetName(view, stream)) for view, stream in merged.items()},
            currency=(self.replica.table.get(CURRENCY) or b"").decode() or None,
            owed=[view for view in merged if view in owed],
        )

    def _report(self, request: Request, body: bytes, reply: Reply, send: Send) -> None:
        view, replica, room = request.view or "", self.replica, self.room()
        if view not in replica.merged or shape(replica.views[view]) != request.shape:
            raise BadInput("it has other views than the asker, as it may during a rolling restart")
        miner, budget = replica.streams.miner(view, TOTAL), self.settings.budget
        miner = miner.at_level(request.level) if request.level else miner
        miner = miner.standing(query := Question.decode(body).query)
        coverage = miner.history.coverages(query.compares)
        reply = replace(reply, coverage=list(map(list, coverage)))
        budget = replace(
            budget,
            max_seconds=min(budget.max_seconds, request.seconds),
            max_bytes=min(budget.max_bytes, room),
        )
        if request.is_standing:
            send(reply.encode(self._reporters[view].report(miner, body, budget, self.halt)))
            self._reported[view] = reply.revisions[view]
        elif 2 * miner.nbytes <= room:
            budget = replace(budget, max_bytes=max(1, min(budget.max_bytes, room - miner.nbytes)))
            Thread(
                target=self._answer, args=(miner.snapshot(), body, budget, reply, send), daemon=True
            ).start()
        else:
            budget = replace(budget, max_seconds=min(budget.max_seconds, _IN_PLACE_SECONDS))
            self._answer(miner, body, budget, reply, send)

    def _answer(self, miner: StreamMiner, body: bytes, budget: Budget, reply: Reply, send: Send) -> None:
        try:
            send(reply.encode(Reporter().report(miner, body, budget, self.halt)))
        except Exception as error:
            send(_refusal(reply, error))


def _refusal(reply: Reply, error: Exception) -> bytes:
    if not isinstance(error, BadInput | OverflowError):
        log.error("cannot report on this shard's part of a set", exc_info=error)
    return replace(reply, refusal=f"cannot report: {error}").encode()
