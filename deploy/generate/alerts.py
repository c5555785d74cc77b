"""The alert rules. One Prometheus job, with "iihum" in its name, is one group of workers.

The group's servers are the job of the same name with "-serve" after it.
"""

from typing import Literal, NamedTuple

import yaml

_UP = 'up{job=~".*iihum.*", job!~".*-serve"}'
_SERVED = "sum by (job) (rate(iihum_serve_responses_total{}[5m]))"
# Input is held back on purpose while --history is counted.
_LAG = "sum by (job) (iihum_consumer_lag unless iihum_history_progress < 1)"
_REJECTED = "sum by (job) (rate(iihum_rejected_total[10m]))"
_JOB, _WORKER = "{{ $labels.job }}", "{{ $labels.instance }} of {{ $labels.job }}"
_VIEW = "{{ with $labels.view }}View {{ . }} of {{ end }}" + _JOB


class Alert(NamedTuple):
    """Fires when every measure has passed its comparison for `wait`. `$value` is the first measure."""

    name: str
    severity: Literal["critical", "warning"]
    wait: str
    summary: str
    conditions: dict[str, str]
    when_absent: bool = False  # also fire if nothing is measured

    @property
    def expression(self) -> str:
        met = " and ".join(f"{measure} {comparison}" for measure, comparison in self.conditions.items())
        return f"{met} or absent({next(iter(self.conditions))})" if self.when_absent else met


ALERTS = [
    Alert(
        "IihumDown",
        "critical",
        "2m",
        '{{ or $labels.job "iihum" }} has no worker that Prometheus can scrape.',
        {f"sum by (job) ({_UP})": "== 0"},
        when_absent=True,
    ),
    Alert(
        "IihumNoLeader",
        "critical",
        "3m",
        _JOB + " has no leader for {{ $value }} of its shards.",
        {
            # A worker that has not yet seen its topics knows of no shard, but one is always needed.
            "clamp_min(max by (job) (iihum_group_shards), 1)"
            ' - sum by (job) (iihum_shards{role="leader"})': "> 0"
        },
    ),
    Alert(
        "IihumBrokerUnreachable",
        "critical",
        "2m",
        _WORKER + " cannot reach Kafka.",
        {"iihum_broker_reachable": "== 0"},
    ),
    Alert(
        "IihumPaused",
        "critical",
        "2m",
        _WORKER + " takes no input; the cause is {{ $labels.cause }}.",
        {"iihum_paused": "== 1"},
    ),
    Alert(
        "IihumInputStalled",
        "critical",
        "5m",
        _JOB + " commits nothing, though {{ $value | humanize }} offsets wait.",
        {_LAG: "> 0", "sum by (job) (rate(iihum_messages_total[5m]))": "== 0"},
    ),
    Alert(
        "IihumOutputStale",
        "critical",
        "2m",
        _VIEW + " has held input for {{ $value | humanizeDuration }} without publishing a set for it.",
        # The age of the last set would not do: a shop that is closed publishes nothing, and rightly.
        {"max by (job, view) (iihum_view_unpublished_seconds)": "> 120"},
    ),
    Alert(
        "IihumServeDown",
        "critical",
        "3m",
        _JOB + " has no server that is up and ready.",
        {'sum by (job) (iihum_serve_ready or 0 * up{job=~".*iihum.*-serve"})': "== 0"},
    ),
    Alert(
        "IihumLagGrowing",
        "warning",
        "15m",
        _JOB + " is {{ $value | humanize }} offsets behind its input, and losing ground.",
        {_LAG: "> 10000", "sum by (job) (deriv(iihum_consumer_lag[10m]))": "> 0"},
    ),
    Alert(
        "IihumResultsIncomplete",
        "warning",
        "15m",
        _VIEW + " publishes sets that are not complete.",
        {"sum by (job, view) (iihum_view_incomplete)": "> 0"},
    ),
    Alert(
        "IihumRejections",
        "warning",
        "5m",
        _JOB + " rejects {{ $value | humanizePercentage }} of its input.",
        {f"{_REJECTED} / ({_REJECTED} + sum by (job) (rate(iihum_transactions_total[10m])))": "> 0.01"},
    ),
    Alert(
        "IihumOrdersWaiting",
        "warning",
        "30m",
        _JOB + " has {{ $value | humanize }} orders that wait for an item to enter the catalog.",
        {"sum by (job) (iihum_waiting_orders)": "> 0"},
    ),
    Alert(
        "IihumMemoryNearLimit",
        "warning",
        "5m",
        _WORKER + " holds {{ $value | humanizePercentage }} of the memory at which it stops consuming.",
        {"iihum_memory_bytes / iihum_memory_limit_bytes": "> 0.8"},
    ),
    Alert(
        "IihumRestarting",
        "warning",
        "1m",
        _WORKER + " has restarted {{ $value }} times in half an hour.",
        {'changes(process_start_time_seconds{job=~".*iihum.*"}[30m])': ">= 3"},
    ),
    Alert(
        "IihumServeStale",
        "warning",
        "5m",
        _WORKER + " answers without the newest orders.",
        {"iihum_serve_stale": "== 1"},
    ),
    Alert(
        "IihumServeRefusing",
        "warning",
        "10m",
        _JOB + " turns away or fails {{ $value | humanizePercentage }} of its requests.",
        {_SERVED.format('{status=~"429|500"}') + " / " + _SERVED.format(""): "> 0.01"},
    ),
]


def _groups() -> dict[str, object]:
    rules = [
        {
            "alert": alert.name,
            "expr": alert.expression,
            "for": alert.wait,
            "labels": {"severity": alert.severity},
            "annotations": {"summary": alert.summary, "runbook": f"docs/runbook.md#{alert.name.lower()}"},
        }
        for alert in ALERTS
    ]
    return {"groups": [{"name": "iihum", "rules": rules}]}


def _dump(document: dict[str, object]) -> str:
    source = "# `make docs` writes this file from deploy/generate/alerts.py.\n"
    return source + yaml.safe_dump(document, sort_keys=False, width=1000)


def rule_file() -> str:
    return _dump(_groups())


def operator_resource() -> str:
    kind = {"apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule"}
    return _dump({**kind, "metadata": {"name": "iihum"}, "spec": _groups()})
