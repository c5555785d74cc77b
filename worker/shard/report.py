"""Feeds the counters. Only what is committed counts, so a restart or a takeover repeats nothing."""

from worker.observe.metrics import Metrics
from worker.shard.intake import Counted
from worker.shard.publisher import Round
from worker.state.stream import Figures


def count_commit(metrics: Metrics, counted: Counted, sets: Round, before: Figures, after: Figures) -> None:
    for name in ("messages", "transactions", "duplicates", "late", "skipped"):
        getattr(metrics, name).inc(getattr(counted, name))
    for reason, count in counted.reasons.items():
        metrics.rejected.labels(reason.value).inc(count)
    for name in ("order_changes", "restructures", "restructure_seconds", "refreshes", "full_searches"):
        getattr(metrics, name).inc(max(0, getattr(after, name) - getattr(before, name)))
    if sets.streams:
        metrics.published.inc(len(sets.streams))
        metrics.incomplete.inc(sum(not stream.state.complete for stream in sets.streams))
        metrics.min_utility.set(sets.min_utility)
        metrics.last_publish.set_to_current_time()
