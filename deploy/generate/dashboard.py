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
            "Whether every worker reaches Kafka, and none is paused for memory, registry or catalog.",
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
            "{{labels}} ({{stream}}) {{view}}",
            'sort_desc(max by (view, stream, items, labels) (iihum_top_pattern_utility{view=~"$view"}))',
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


def _views() -> list[Panel]:
    def of(metric: str) -> str:
        return f'iihum_view_{metric}{{view=~"$view"}}'

    return [
        graph(
            "Sets by view",
            "A view publishes a set for each stream that has changed.",
            "cps",
            {"view {{view}}": _rate(of("sets_published_total"), "view")},
        ),
        graph(
            "Unpublished by view",
            "Age of the oldest counted input that is in none of the view's sets. A costly view lags most.",
            "s",
            {"view {{view}}": f"max by (view) ({of('unpublished_seconds')})"},
        ),
        graph(
            "Patterns by view",
            "Patterns in the latest sets of all streams.",
            "short",
            {"view {{view}}": f"sum by (view) ({of('patterns')})"},
        ),
        graph(
            "Incomplete by view",
            "Streams whose latest set is not complete.",
            "none",
            {"view {{view}}": f"sum by (view) ({of('incomplete')})"},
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
                "cancel without its order": _rate("iihum_unmatched_cancels_total"),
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
        graph(
            "Orders that wait",
            "They count once the catalog has a good entry for each item, or once the clock reaches them.",
            "short",
            {
                "for the catalog": "sum(iihum_waiting_orders)",
                "for the clock": "max(iihum_orders_ahead)",
                "bad catalog entries": 'max(iihum_catalog_entries_total{outcome="bad"})',
            },
        ),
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
            "The shards in each role on each worker, and those for which a view of all shards waits.",
            "none",
            {"{{instance}} {{role}}": "iihum_shards > 0", "missing": "max(iihum_spread_missing_shards)"},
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
            "History",
            "The share of `--history` that is counted. The input topic waits until it is all in.",
            "percentunit",
            {"counted": "min(iihum_history_progress and iihum_leader == 1)"},
        ),
        graph(
            "Time since the last set",
            "It also rises while no input comes.",
            "s",
            {"last set": "time() - max(iihum_last_publish_timestamp_seconds > 0)"},
        ),
    ]


def _serving() -> list[Panel]:
    slowest = f"histogram_quantile(0.99, {_rate('iihum_serve_seconds_bucket', 'route, le')})"
    panels = [
        graph(
            "Responses",
            "From `iihum serve`, by status. 429 is a full queue of searches, and 499 a caller that left.",
            "reqps",
            {"{{status}}": _rate("iihum_serve_responses_total", "status") + " > 0"},
            stacked=True,
        ),
        graph("Slowest 1% of answers", "The 99th percentile, by route.", "s", {"{{route}}": slowest}),
        graph(
            "Servers",
            "Those that answer, those whose answers may lack recent orders, and searches running or waiting.",
            "none",
            {name: f"sum(iihum_serve_{name})" for name in ("ready", "stale", "searches")},
        ),
        graph(
            "Servers' memory",
            "A server stops following at its limit, `--max-memory`.",
            "bytes",
            {"{{instance}}": "iihum_serve_memory_bytes", "limit": "min(iihum_serve_memory_limit_bytes)"},
        ),
    ]
    return [panel.no_value("No `iihum serve` is scraped") for panel in panels]


def render() -> str:
    rows = {
        "Up, keeping up, complete and fresh?": _glance(),
        "Results": _results(),
        "Views": _views(),
        "Input": _input(),
        "Time": _time(),
        "Mining": _mining(),
        "State": _state(),
        "Group": _group(),
        "HTTP": _serving(),
    }
    job = QueryVariable("job").label("Group").datasource(SOURCE).query("label_values(iihum_build_info, job)")
    views = 'label_values(iihum_view_patterns{job="$job"}, view)'
    view = QueryVariable("view").label("View").datasource(SOURCE).query(views)
    board = (
        Dashboard("iihum")
        .uid("iihum")
        .description("`make docs` writes this dashboard from deploy/generate/dashboard.py.")
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(DatasourceVariable("datasource").label("Prometheus").type("prometheus"))
        .with_variable(job.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED))
        # Without named views the label is empty, which only this pattern matches.
        .with_variable(view.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED).include_all(True).all_value(".*"))
    )
    ids = count(1)
    for title, panels in rows.items():
        board.with_row(Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)).span(_COLUMNS // len(panels)))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"
