"""Shard 0's further job: it keeps all shards on one clock, and merges the views that span them."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from threading import Event, Thread

from miner.patterns import PatternSet
from miner.spread.merger import Merger
from miner.view import View
from worker.observe.logs import RateLimit
from worker.observe.metrics import Metrics
from worker.settings import Settings
from worker.spread.asker import Asker, Away, shape, shared_clock
from worker.spread.messages import Reply, Request

log = logging.getLogger("worker")

_LEAST_PAUSE, _LONGEST_PAUSE = 0.05, 0.25  # between polls
_REST_INCOMPLETE, _REST_BEHIND = 4, 10  # times as long as the merge took

# Has the leader publish a view's set. The event is set once that is committed.
Publish = Callable[[str, PatternSet, Mapping[int, int]], Event]


class Coordinator:
    """It has a thread of its own, so that its shard counts on, and answers it like any other."""

    def __init__(
        self, settings: Settings, views: list[View], asker: Asker, publish: Publish, metrics: Metrics
    ) -> None:
        self._settings, self._views, self._asker, self._publish = settings, views, asker, publish
        budget = replace(settings.budget, abridge=True)
        self._mergers = {
            view.name: Merger(view.query, asker.shards, asker.decimals, budget, settings.explain)
            for view in views
        }
        self._missing, self._rate_limit, self._stop = metrics.spread_missing_shards, RateLimit(), Event()
        self._news = Request(epoch=asker.epoch)  # what every request tells the shards
        self._due_at = dict.fromkeys(self._mergers, 0.0)
        self._heard: dict[int, Reply] = {}  # the latest of each shard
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

    def step(self) -> None:
        replies = self._asker.poll(self._news, self._stop)
        away = [shard for shard in range(self._asker.shards) if shard not in replies]
        self._heard |= replies
        is_behind = any(reply.is_behind for reply in replies.values())
        self._news = replace(self._news, clock=self._clock(), is_settled=not (away or is_behind))
        try:
            if away:
                raise Away(away)
            for view in self._views:
                is_owed = any(view.name in reply.owed for reply in replies.values())
                if is_owed and time.monotonic() >= self._due_at[view.name]:
                    self._merge(view, is_behind)
        except Away as absence:
            if not self._stop.is_set():
                self._missing.set(len(absence.shards))
                if self._views and self._rate_limit.allows("away"):
                    log.warning(f"the last sets of all shards together stand, since {absence}")
        else:
            self._missing.set(0)

    def _clock(self) -> list[list[int]] | None:
        return shared_clock(self._heard.values()) if len(self._heard) == self._asker.shards else None

    def _run(self) -> None:
        pause = min(max(self._settings.publish_interval / 2, _LEAST_PAUSE), _LONGEST_PAUSE)
        try:
            while not self._stop.is_set():
                self.step()
                self._stop.wait(pause)
        except BaseException as error:
            self._failure = error

    def _merge(self, view: View, is_behind: bool) -> None:
        settings, began = self._settings, time.monotonic()
        request = replace(self._news, view=view.name, shape=shape(view), is_standing=True)
        merged = self._asker.merge(request, self._mergers[view.name], settings.budget.max_seconds, self._stop)
        rest = _REST_BEHIND if is_behind else _REST_INCOMPLETE * merged.result.is_cut_short
        seconds = time.monotonic() - began
        self._due_at[view.name] = began + max(settings.publish_interval, seconds * (1 + rest))
        if self._stop.is_set():  # which may have cut the search short
            return
        if any(offset < self._offsets.get(partition, 0) for partition, offset in merged.offsets.items()):
            return  # from a leader that has not noticed its successor
        self._offsets, is_committed = merged.offsets, self._publish(view.name, merged.result, merged.offsets)
        while not is_committed.wait(0.05):
            if self._stop.is_set():
                return
        self._heard = dict(enumerate(merged.replies))
        revisions = [reply.revisions[view.name] for reply in merged.replies]
        published = self._news.published | {view.name: revisions}
        self._news = replace(self._news, clock=self._clock(), published=published)
