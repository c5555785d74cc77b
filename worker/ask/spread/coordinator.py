"""Shard 0's further job: it keeps all shards on one clock, and merges the sets that span them."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from threading import Event, Thread

from miner.patterns import PatternSet
from miner.view import View
from worker.ask.spread.merged import MergedViews, ShardsMissing, shared_clock
from worker.ask.spread.messages import RoundRequest, ShardReply
from worker.observe.logs import RateLimit
from worker.observe.metrics import Metrics
from worker.settings import Settings
from worker.state.table import SetName

log = logging.getLogger("worker")

_LEAST_PAUSE, _LONGEST_PAUSE = 0.05, 0.25  # between polls
_REST_INCOMPLETE, _REST_BEHIND = 4, 10  # times as long as the merge took

# Has the leader publish a set. The event is set once that is committed.
Publish = Callable[[SetName, PatternSet, Mapping[int, int]], Event]


class Coordinator:
    """It has a thread of its own, so that its shard counts on, and answers it like any other."""

    def __init__(self, settings: Settings, merged: MergedViews, publish: Publish, metrics: Metrics) -> None:
        self._settings, self._merged, self._publish = settings, merged, publish
        self._views = [merged.replica.views[name] for name in merged.replica.merged]
        budget = replace(settings.budget, abridge=True)
        self._mergers = {
            view.name: merged.new_merger(view.query, budget, settings.explain) for view in self._views
        }
        self._missing, self._rate_limit, self._stop = metrics.spread_missing_shards, RateLimit(), Event()
        self._request = RoundRequest(epoch=merged.replica.epoch)  # with what every request tells the shards
        self._due_at = dict.fromkeys(self._mergers, 0.0)
        self._replies: dict[int, ShardReply] = {}  # the latest of each shard
        self._offsets: dict[int, int] = {}
        self._failure: BaseException | None = None

    def start(self) -> None:
        Thread(target=self._run, name="coordinator", daemon=True).start()

    def require_working(self) -> None:
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._stop.set()
        self._missing.set(0)

    def _run(self) -> None:
        pause = min(max(self._settings.publish_interval / 2, _LEAST_PAUSE), _LONGEST_PAUSE)
        try:
            while not self._stop.is_set():
                self._step()
                self._stop.wait(pause)
        except BaseException as error:
            self._failure = error

    def _step(self) -> None:
        replies = self._merged.poll(self._request, self._stop)
        missing = [shard for shard in range(self._merged.shards) if shard not in replies]
        self._replies |= replies
        is_behind = any(reply.is_behind for reply in replies.values())
        self._request = replace(self._request, clock=self._clock(), is_settled=not (missing or is_behind))
        try:
            if missing:
                raise ShardsMissing(missing)
            for view in self._views:
                is_pending = any(view.name in reply.pending for reply in replies.values())
                if is_pending and time.monotonic() >= self._due_at[view.name]:
                    self._merge(view, is_behind)
        except ShardsMissing as error:
            if not self._stop.is_set():
                self._missing.set(len(error.shards))
                if self._views and self._rate_limit.allows("missing"):
                    log.warning(f"the lists that add up all shards are not being updated, since {error}")
        else:
            self._missing.set(0)

    def _clock(self) -> list[list[int]] | None:
        return shared_clock(self._replies.values()) if len(self._replies) == self._merged.shards else None

    def _merge(self, view: View, is_behind: bool) -> None:
        settings, began = self._settings, time.monotonic()
        request = replace(self._request, is_standing=True, seconds=settings.budget.max_seconds)
        merged = self._merged.merge(view, request, self._mergers[view.name], self._stop)
        rest = _REST_BEHIND if is_behind else _REST_INCOMPLETE * merged.result.is_cut_short
        seconds = time.monotonic() - began
        self._due_at[view.name] = began + max(settings.publish_interval, seconds * (1 + rest))
        if self._stop.is_set():  # which may have cut the search short
            return
        if any(offset < self._offsets.get(partition, 0) for partition, offset in merged.offsets.items()):
            return  # from a leader that has not noticed its successor
        name = SetName(view.name, self._merged.replica.merged[view.name])
        self._offsets, is_committed = merged.offsets, self._publish(name, merged.result, merged.offsets)
        while not is_committed.wait(0.05):
            if self._stop.is_set():
                return
        self._replies = dict(enumerate(merged.replies))
        revisions = [reply.revisions[view.name] for reply in merged.replies]
        published = self._request.published | {view.name: revisions}
        self._request = replace(self._request, clock=self._clock(), published=published)
