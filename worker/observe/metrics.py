"""The catalogue of metrics. `Metrics().catalogue` lists them for the reference page."""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from miner.errors import Reason

Metric = TypeVar("Metric", Counter, Gauge, Histogram)

STAGES = ("consume", "decode", "update", "refresh", "search", "render", "commit", "answer", "recover")
PAUSES = ("registry", "catalog")  # what a leader can wait for
ROLES = ("leader", "recovering", "standby")
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

disable_created_metrics()  # type: ignore[no-untyped-call]


class MetricDeclaration(NamedTuple):
    name: str
    kind: str
    labels: tuple[str, ...]
    help: str


class Catalogue:
    """Metrics in a registry of their own, each declared once."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.catalogue: list[MetricDeclaration] = []
        ProcessCollector(registry=self.registry)

    def _counter(self, name: str, help: str, **labels: Iterable[str]) -> Counter:
        return self._declare(Counter, name, help, labels)

    def _gauge(self, name: str, help: str, **labels: Iterable[str]) -> Gauge:
        return self._declare(Gauge, name, help, labels)

    def _declare(
        self, kind: type[Metric], name: str, help: str, labels: dict[str, Iterable[str]], **extra: Any
    ) -> Metric:
        metric = kind(f"iihum_{name}", help, labels, registry=self.registry, **extra)
        self.catalogue.append(MetricDeclaration(f"iihum_{name}", kind.__name__.lower(), tuple(labels), help))
        for value in next(iter(labels.values()), ()):  # a series that starts at 0 shows its first rise
            metric.labels(str(value))
        return metric


class Metrics(Catalogue):
    """One worker's. Unless it says otherwise, a gauge covers the shards that it leads: 0 on a standby."""

    def __init__(self) -> None:
        super().__init__()
        counter, gauge = self._counter, self._gauge

        self.messages = counter("messages_total", "Input messages committed.")
        self.transactions = counter("transactions_total", "Transactions counted, replaced or cancelled.")
        self.rejected = counter("rejected_total", "Transactions and messages rejected.", reason=Reason)
        self.duplicates = counter("duplicates_total", "Transactions whose id was counted already.")
        self.late = counter("late_total", "Transactions older than the time window.")
        self.unmatched_cancels = counter(
            "unmatched_cancels_total", "Cancels that found no order. The order will not count if it comes."
        )
        self.skipped = counter("skipped_total", "Input left out by --skip-when, and tombstones.")
        self.waiting_orders = gauge("waiting_orders", "Orders that wait for an item to enter the catalog.")
        self.catalog_entries = counter(
            "catalog_entries_total", "Messages of --catalog-topic.", outcome=("read", "bad")
        )
        self.history_progress = gauge(
            "history_progress", "The share of --history that is counted; 1 without it."
        )
        self.orders_ahead = gauge("orders_ahead", "Orders that wait for the window to reach their time.")
        self.consumer_lag = gauge("consumer_lag", "How many input messages the worker is behind.")
        self.paused = gauge("paused", "1 while the worker takes no input.", cause=("memory", *PAUSES))

        self.stage_seconds = self._declare(
            Histogram,
            "stage_seconds",
            "Time in each stage. A refresh updates the last result, and a search starts afresh.",
            {"stage": STAGES},
            buckets=_BUCKETS,
        )
        self.order_changes = counter(
            "order_changes_total", "Batches in which an item passed its neighbour in the lists' TWU order."
        )
        self.restructures = counter("restructures_total", "Times that the lists were restructured.")
        self.restructure_seconds = counter("restructure_seconds_total", "Time spent restructuring.")
        self.refreshes = counter(
            "refreshes_total", "Results that were updated from the last one, without a full search."
        )
        self.full_searches = counter("full_searches_total", "Searches of the whole lists.")

        self.published = counter("published_total", "Pattern sets published.")
        self.incomplete = counter(
            "incomplete_results_total", "Pattern sets published that were not complete."
        )
        self.result_complete = gauge("result_complete", "0 while any stream's latest set is not complete.")
        self.patterns = gauge("patterns", "Patterns in the latest sets of all streams.")
        self.min_utility = gauge("min_utility", "The threshold that the latest published set states.")
        self.last_publish = gauge("last_publish_timestamp_seconds", "When a set was last published.")
        self.unpublished_seconds = gauge(
            "unpublished_seconds", "Age of the oldest input that is counted but in no published set yet."
        )
        self.top_pattern_utility = gauge(
            "top_pattern_utility",
            "The best patterns of the latest sets. Only with --metrics-top-patterns.",
            view=(),
            stream=(),
            items=(),
            labels=(),
        )
        self.view_published = counter("view_sets_published_total", "Pattern sets of each view.", view=())
        self.view_patterns = gauge("view_patterns", "Patterns in a view's latest sets.", view=())
        self.view_incomplete = gauge(
            "view_incomplete", "Streams whose latest set in a view is not complete.", view=()
        )
        self.view_unpublished_seconds = gauge(
            "view_unpublished_seconds",
            "Age of the oldest counted input that a view has yet to publish.",
            view=(),
        )
        self.questions = counter(
            "questions_total", "Questions from `iihum ask`.", outcome=("complete", "incomplete", "refused")
        )

        self.streams = gauge("streams", "Streams in memory, on a standby too.")
        self.stored_transactions = gauge(
            "stored_transactions", "Transactions in the lists, on a standby too."
        )
        self.stored_items = gauge("stored_items", "Items with a list, on a standby too.")
        self.stored_entries = gauge("stored_entries", "Entries in the lists, on a standby too.")
        self.tracked_patterns = gauge("tracked_patterns", "Patterns that refreshes keep up to date.")
        self.memory = gauge("memory_bytes", "Resident memory of the worker.")
        self.memory_limit = gauge(
            "memory_limit_bytes", "Resident memory at which the worker stops consuming."
        )
        self.changelog_bytes = gauge("changelog_bytes", "Size of the changelog chunks that recovery needs.")
        self.changelog_lag = gauge(
            "changelog_lag", "Changelog offsets that recovery or a standby has yet to read."
        )

        self.leader = gauge("leader", "1 while this worker leads a shard.")
        self.shards = gauge("shards", "Shards in each role on this worker.", role=ROLES)
        self.group_shards = gauge("group_shards", "Shards in the whole group; each needs a leader.")
        self.spread_missing_shards = gauge(
            "spread_missing_shards",
            "Shards that did not report their counts. While any is missing, no total of all shards is "
            "published.",
        )
        self.takeovers = counter("takeovers_total", "Times that this worker began to lead a shard.")
        self.commit_failures = counter(
            "commit_failures_total", "Commits that were aborted, fenced or left unknown."
        )
        self.broker_reachable = gauge("broker_reachable", "1 while a Kafka broker answers.")
        gauge("build_info", "Always 1.", version=[version("iihum")]).labels(version("iihum")).set(1)
