"""The Grafana dashboard: what it shows, row by row."""

from itertools import count

from grafana_foundation_sdk.builders.dashboard import Dashboard, DatasourceVariable, QueryVariable, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, VariableRefresh

from deploy.generate.panels import SOURCE, Panel, figure, graph, ranking, verdict

_COLUMNS = 24


def _rate(metric: str, by: str = "") -> str:
    return f"sum{f' by ({by}) ' if by else ''}(rate({metric}[$__rate_interval]))"


def _glance() -> list[Panel]:
    return [
        figure(
            "Workers up",
            "Workers that Prometheus can scrape. With only one, there is no standby.",
            "sum(up)",
            "none",
            {1: "yellow", 2: "green"},
        ),
        verdict(
            "Leading",
            "Whether every shard has a leader.",
            'sum(iihum_shards{role="leader"}) >= bool clamp_min(max(iihum_group_shards), 1)',
        ),
        verdict(
            "Consuming",
            "Whether every worker reaches Kafka, and none is paused for memory or the schema registry.",
            "min(iihum_broker_reachable) * (1 - max(iihum_paused))",
        ),
        figure(
            "Lag",
            "Input offsets that the leaders have yet to commit.",
            "sum(iihum_consumer_lag and iihum_leader == 1)",
            "short",
            {0: "green", 10_000: "yellow", 1_000_000: "red"},
        ),
        verdict(
            "Complete",
            "Whether every stream's latest set is complete. If not, the set's `reason` says what would help.",
            "min(iihum_result_complete and iihum_leader == 1)",
        ),
        figure(
            "Unpublished for",
            "Age of the oldest input that is counted but in no set yet. It is 0 while no input comes.",
            "max(iihum_unpublished_seconds and iihum_leader == 1)",
            "s",
            {0: "green", 15: "yellow", 120: "red"},
        ),
    ]


def _results() -> list[Panel]:
    return [
        ranking(
            "Top patterns",
            "The utility of the best patterns. Item names are business data, so this is off by default.",
            "{{items}} ({{stream}})",
            "sort_desc(max by (stream, items) (iihum_top_pattern_utility))",
            "Start the worker with --metrics-top-patterns 10",
        ),
        graph(
            "Patterns",
            "Patterns in the latest sets, and those kept up to date so that a refresh is cheap.",
            "short",
            {"published": "sum(iihum_patterns)", "tracked": "sum(iihum_tracked_patterns)"},
        ),
        graph(
            "Threshold",
            "The `min_utility` of the latest set. It jumps when a search runs out of budget.",
            "short",
            {"{{instance}}": "iihum_min_utility and iihum_leader == 1"},
        ),
    ]


def _input() -> list[Panel]:
    return [
        graph(
            "Throughput",
            "Messages committed, and what became of their transactions.",
            "cps",
            {
                "messages": _rate("iihum_messages_total"),
                "counted": _rate("iihum_transactions_total"),
                "duplicate": _rate("iihum_duplicates_total"),
                "late": _rate("iihum_late_total"),
                "skipped": _rate("iihum_skipped_total"),
            },
        ),
        graph(
            "Offsets behind",
            "What leaders have yet to read of the input, and standbys or recovery of the changelog.",
            "short",
            {"input": "sum(iihum_consumer_lag)", "changelog, {{instance}}": "iihum_changelog_lag"},
        ),
        graph(
            "Rejections by reason",
            "Each of these is in the group's rejected topic, with a sentence on what is wrong.",
            "cps",
            {"{{reason}}": _rate("iihum_rejected_total", "reason") + " > 0"},
            stacked=True,
        ).no_value("None"),
    ]


def _time() -> list[Panel]:
    return [
        graph(
            "Time in each stage",
            "Seconds spent in each second, over all workers. `consume` includes waiting for input.",
            "percentunit",
            {"{{stage}}": _rate("iihum_stage_seconds_sum", "stage")},
            stacked=True,
        ),
        graph(
            "Slowest 1% of each stage",
            "The 99th percentile of one pass through a stage.",
            "s",
            {"{{stage}}": f"histogram_quantile(0.99, {_rate('iihum_stage_seconds_bucket', 'stage, le')})"},
        ),
        graph(
            "Sets and questions",
            "Sets published, and questions from `iihum ask`.",
            "cps",
            {
                "sets": _rate("iihum_published_total"),
                "incomplete sets": _rate("iihum_incomplete_results_total"),
                "{{outcome}} questions": _rate("iihum_questions_total", "outcome"),
            },
        ),
    ]


def _mining() -> list[Panel]:
    return [
        graph(
            "Refresh against full search",
            "A refresh costs in proportion to the batch, a full search to all that is stored.",
            "cps",
            {
                "refreshes": _rate("iihum_refreshes_total"),
                "full searches": _rate("iihum_full_searches_total"),
            },
        ),
        graph(
            "Restructuring",
            "Batches that changed the TWU order, and the restructures that these changes came to.",
            "cps",
            {
                "order changes": _rate("iihum_order_changes_total"),
                "restructures": _rate("iihum_restructures_total"),
            },
        ),
        graph(
            "CPU",
            "Cores in use on each worker, and what restructuring takes of them.",
            "short",
            {
                "{{instance}}": _rate("process_cpu_seconds_total", "instance"),
                "restructuring": _rate("iihum_restructure_seconds_total"),
            },
        ),
    ]


def _state() -> list[Panel]:
    return [
        graph(
            "Memory against its limit",
            "A worker stops consuming at the limit, `--max-memory`.",
            "bytes",
            {"{{instance}}": "iihum_memory_bytes", "limit": "min(iihum_memory_limit_bytes)"},
        ),
        graph(
            "Stored",
            "What the fullest worker holds. Without a window, it grows for ever.",
            "short",
            {name: f"max(iihum_stored_{name})" for name in ("transactions", "entries", "items")}
            | {"streams": "max(iihum_streams)"},
        ),
        graph(
            "Changelog",
            "What a starting worker has to read.",
            "bytes",
            {"needed for recovery": "sum(iihum_changelog_bytes)"},
        ),
    ]


def _group() -> list[Panel]:
    return [
        graph(
            "Roles",
            "The shards in each role on each worker.",
            "none",
            {"{{instance}} {{role}}": "iihum_shards > 0"},
            stacked=True,
        ),
        graph(
            "Takeovers and failed commits",
            "Both are rare in a steady group. Neither loses or repeats anything.",
            "none",
            {
                "takeovers": "sum(increase(iihum_takeovers_total[$__rate_interval]))",
                "failed commits": "sum(increase(iihum_commit_failures_total[$__rate_interval]))",
            },
        ),
        graph(
            "Time since the last set",
            "It also rises while no input comes.",
            "s",
            {"last set": "time() - max(iihum_last_publish_timestamp_seconds > 0)"},
        ),
    ]


def render() -> str:
    rows = {
        "Up, keeping up, complete and fresh?": _glance(),
        "Results": _results(),
        "Input": _input(),
        "Time": _time(),
        "Mining": _mining(),
        "State": _state(),
        "Group": _group(),
    }
    job = QueryVariable("job").label("Group").datasource(SOURCE).query("label_values(iihum_build_info, job)")
    board = (
        Dashboard("iihum")
        .uid("iihum")
        .description("`make docs` writes this dashboard from deploy/generate/dashboard.py.")
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(DatasourceVariable("datasource").label("Prometheus").type("prometheus"))
        .with_variable(job.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED))
    )
    ids = count(1)
    for title, panels in rows.items():
        board.with_row(Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)).span(_COLUMNS // len(panels)))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"
