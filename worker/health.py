"""The health checks and the gauges, and the port that serves them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from heapq import nlargest
from math import inf

from confluent_kafka import KafkaException
from prometheus_client import make_asgi_app
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from miner.patterns import Pattern
from worker.observe.metrics import PAUSES, ROLES, Metrics
from worker.shard.context import Context
from worker.shard.leader import Leader
from worker.shard.lifecycle import Shard, lost_changelog
from worker.webserver import answering, open_port

log = logging.getLogger("worker")

_PROBE_TIMEOUT = 3.0
_MOST_MISSES = 5  # probes in a row that may find no changelog, as a restarting broker may not know it yet
_LONGEST_LABEL = 200


class Monitor:
    """Watches the broker and the shards from outside, for the health checks and the gauges."""

    def __init__(self, context: Context, shards: Sequence[Shard]) -> None:
        self._context, self._metrics, self._shards = context, context.metrics, shards
        self._is_reachable, self._unreachable_at, self._misses = True, -inf, 0
        self._ends: dict[int, int] = {}
        self._exported: dict[tuple[str, ...], float] = {}
        self._bind_gauges()

    def liveness_error(self) -> str | None:
        """Why a restart would help."""
        compute, settings = self._context.compute, self._context.settings
        most = settings.budget.max_seconds + settings.tuning.stuck_seconds
        if (seconds := compute.held_seconds) > most:
            return f"one step has been running for {seconds:.0f} s"
        thread, seconds = compute.watchdog.slowest()
        # In an outage, a client may rightly wait for the broker's return.
        if min(seconds, time.monotonic() - self._unreachable_at) > most:
            return f"{thread} has been stuck for {seconds:.0f} s, though Kafka answers"
        return None

    def readiness_error(self) -> str | None:
        leases = self._context.leases
        if not self._is_reachable:
            return "no broker answers"
        if not leases.has_joined:
            return "joining the group"
        for shard in self._shards:
            if shard.role == "recovering" or (shard.role != "leader" and shard.number in leases.held):
                return f"recovering shard {shard.number}"
        return None

    def probe(self) -> None:
        """Runs on its own thread, since an outage looks to a consumer like an idle topic."""
        context, topic = self._context, self._context.settings.topics.input_topic
        while not context.halt.is_set():
            context.compute.watchdog.step()
            try:
                listed = context.cluster.admin.list_topics(topic, _PROBE_TIMEOUT).topics[topic]
                if not self._is_reachable:
                    log.info("Kafka can be reached again")
                self._is_reachable = True
            except KafkaException as error:
                context.cluster.admin.poll(0)
                if self._is_reachable:
                    log.warning(context.clients.failure(error.args[0], "reach Kafka, and will keep trying"))
                self._is_reachable, self._unreachable_at = False, time.monotonic()
            else:
                with suppress(KafkaException):  # a partition without a leader; the lag stays as it was
                    self._ends = context.cluster.ends(topic, listed.partitions)
                    self._require_changelog()
            context.cluster.admin.poll(0)
            self._export_top_patterns()
            context.halt.wait(context.settings.tuning.probe_seconds)

    def _require_changelog(self) -> None:
        """A deleted changelog ends all leases, and a shard without a lease would only wait."""
        name = self._context.settings.topics.changelog
        changelog = self._context.cluster.describe(name)
        self._misses = 0 if changelog else self._misses + 1
        if self._misses > _MOST_MISSES or (changelog and changelog.id != self._context.changelog_id):
            raise lost_changelog(name)

    def _bind_gauges(self) -> None:
        """They are read at each scrape, while the shards go on, so a collection is copied to be walked."""
        metrics, shards = self._metrics, self._shards

        def total(figure: str, led_only: bool) -> int:
            return sum(getattr(s.replica.totals, figure) for s in shards if s.leader or not led_only)

        for role in ROLES:
            metrics.shards.labels(role).set_function(partial(self._count_role, role))
        for gauge, figure, led_only in [
            (metrics.stored_transactions, "transactions", False),
            (metrics.stored_items, "items", False),
            (metrics.stored_entries, "entries", False),
            (metrics.tracked_patterns, "tracked_patterns", True),
            (metrics.changelog_bytes, "size", True),
            (metrics.patterns, "patterns", True),
        ]:
            gauge.set_function(partial(total, figure, led_only))
        metrics.result_complete.set_function(lambda: not total("incomplete", led_only=True))
        metrics.leader.set_function(lambda: bool(self._leaders()))
        metrics.streams.set_function(lambda: sum(len(shard.replica.streams) for shard in shards))
        metrics.changelog_lag.set_function(lambda: sum(shard.changelog_lag for shard in shards if shard.role))
        metrics.broker_reachable.set_function(lambda: self._is_reachable)
        metrics.consumer_lag.set_function(self._lag)
        views = [view.name for view in self._context.settings.all_views]
        metrics.unpublished_seconds.set_function(partial(self._unpublished_seconds, *views))
        for view in views:
            metrics.view_published.labels(view)
            metrics.view_unpublished_seconds.labels(view).set_function(
                partial(self._unpublished_seconds, view)
            )
            for gauge, figure in (
                (metrics.view_patterns, "patterns"),
                (metrics.view_incomplete, "incomplete"),
            ):
                gauge.labels(view).set_function(partial(self._view_total, view, figure))
        metrics.waiting_orders.set_function(
            lambda: sum(one.replica.streams.unpriced for one in self._leaders())
        )
        metrics.orders_ahead.set_function(lambda: sum(one.replica.streams.waiting for one in self._leaders()))
        metrics.history_progress.set_function(
            lambda: min((leader.source.history_share for leader in self._leaders()), default=1)
        )
        for cause in PAUSES:
            metrics.paused.labels(cause).set_function(partial(self._is_paused, cause))
        metrics.group_shards.set(len(shards))

    def _leaders(self) -> list[Leader]:
        return [leader for shard in self._shards if (leader := shard.leader)]

    def _count_role(self, role: str) -> int:
        return sum(shard.role == role for shard in self._shards)

    def _lag(self) -> int:
        committed = [place for leader in self._leaders() for place in leader.committer.offsets.items()]
        return sum(max(0, self._ends.get(partition, 0) - offset) for partition, offset in committed)

    def _unpublished_seconds(self, *views: str) -> float:
        waits = [leader.pending.seconds(view) for leader in self._leaders() for view in views]
        return max(waits, default=0)

    def _view_total(self, view: str, figure: str) -> int:
        return sum(getattr(leader.replica.sets, figure)[view] for leader in self._leaders())

    def _is_paused(self, cause: str) -> bool:
        return any(leader.pause == cause for leader in self._leaders())

    def _export_top_patterns(self) -> None:
        gauge, most = self._metrics.top_pattern_utility, self._context.settings.metrics_top_patterns
        best: dict[str, list[tuple[str, Pattern]]] = {}
        for leader in self._leaders():
            for (view, stream), patterns in leader.publisher.best.copy().items():
                best.setdefault(view, []).extend((stream, pattern) for pattern in patterns)
        shown = {
            _labels(view, stream, pattern): float(pattern.utility)
            for view, entries in best.items()
            for stream, pattern in nlargest(most, entries, key=lambda entry: _rank_key(entry[1]))
        }
        for labels in self._exported.keys() - shown.keys():
            gauge.remove(*labels)
        for labels, value in shown.items():
            gauge.labels(*labels).set(value)
        self._exported = shown


def _rank_key(pattern: Pattern) -> tuple[bool, float]:
    """What its ranking goes by, so that the best of several streams can be told."""
    if pattern.clear and pattern.surplus is not None:
        return True, float(pattern.surplus)
    return bool(pattern.clear), abs(float(pattern.utility - (pattern.previous_utility or 0)))


def _labels(view: str, stream: str, pattern: Pattern) -> tuple[str, ...]:
    texts = view, stream, " + ".join(pattern.items), " + ".join(pattern.labels or pattern.items)
    return tuple(text[:_LONGEST_LABEL] for text in texts)


@contextmanager
def serving_health(
    metrics: Metrics, monitor: Callable[[], Monitor | None], host: str, port: int
) -> Iterator[None]:
    """The pages are up before there is a `monitor`, so that a slow start is not taken for a dead worker."""

    def page(path: str) -> ASGIApp:
        started, status = monitor(), 503
        if path == "/metrics":
            return scrape
        if path == "/healthz":
            error = started.liveness_error() if started else None
        elif path == "/readyz":
            error = started.readiness_error() if started else "starting"
        else:
            error, status = "the pages are /metrics, /healthz and /readyz", 404
        return PlainTextResponse(f"{error or 'ok'}\n", status if error else 200)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await page(scope["path"])(scope, receive, send)

    scrape: ASGIApp = make_asgi_app(metrics.registry)
    listener = open_port(host, port, "--metrics-host or --metrics-port")
    with listener, answering(application, listener):
        log.info(f"metrics are at http://{host}:{listener.getsockname()[1]}/metrics")
        yield
