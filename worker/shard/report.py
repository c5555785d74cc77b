"""Feeds the counters. Only what is committed counts, so a restart or a takeover repeats nothing."""

from worker.observe.metrics import Metrics
from worker.shard.counted import Counted
from worker.shard.publisher import Round
from worker.state.replica import Figures


def count_commit(metrics: Metrics, counted: Counted, sets: Round, before: Figures, after: Figures) -> None:
    for name in ("messages", "transactions", "duplicates", "late", "skipped", "unmatched_cancels"):
        getattr(metrics, name).inc(getattr(counted, name))
    for reason, count in counted.reasons.items():
        metrics.rejected.labels(reason.value).inc(count)
    for name in ("order_changes", "restructures", "restructure_seconds", "refreshes", "full_searches"):
        getattr(metrics, name).inc(max(0, getattr(after, name) - getattr(before, name)))
    if sets.published:
        metrics.published.inc(sets.published.total())
        for view, count in sets.published.items():
            metrics.view_published.labels(view).inc(count)
        metrics.incomplete.inc(sets.incomplete)
        metrics.min_utility.set(sets.min_utility)
        metrics.last_publish.set_to_current_time()
