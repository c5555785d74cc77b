"""Each alert, on made-up series, through `promtool test rules`. A series has one value a minute."""

import re

import pytest
import yaml

from deploy.generate.alerts import ALERTS
from tests.deploy.tools import DEPLOY, run
from tests.processes import ROOT

RULES = DEPLOY / "monitoring/alerts.yaml"
JOB = {"job": "shop/iihum"}
A, B = JOB | {"instance": "a"}, JOB | {"instance": "b"}
SERVERS, HOUR = {"job": "shop/iihum-serve"}, JOB | {"view": "hour"}
ZERO, ONE, RISING = "0x40", "1x40", "0+6000x40"
LEADS, FOLLOWS = 'iihum_shards role="leader"', 'iihum_shards role="standby"'
BAD_JSON, BAD_ID = 'iihum_rejected_total reason="bad_json"', 'iihum_rejected_total reason="bad_id"'

STANDBY = {
    "up": ONE,
    "process_start_time_seconds": "1000x40",
    "iihum_group_shards": ONE,
    LEADS: ZERO,
    FOLLOWS: ONE,
    "iihum_leader": ZERO,
    "iihum_broker_reachable": ONE,
    'iihum_paused cause="memory"': ZERO,
    "iihum_consumer_lag": ZERO,
    "iihum_messages_total": ZERO,
    "iihum_transactions_total": ZERO,
    BAD_JSON: ZERO,
    BAD_ID: ZERO,
    "iihum_view_unpublished_seconds": ZERO,
    "iihum_view_incomplete": ZERO,
    "iihum_waiting_orders": ZERO,
    "iihum_memory_bytes": "500x40",
    "iihum_memory_limit_bytes": "1000x40",
}
IDLE_LEADER = STANDBY | {LEADS: ONE, FOLLOWS: ZERO, "iihum_leader": ONE}
LEADER = IDLE_LEADER | {
    "iihum_consumer_lag": "50x40",
    "iihum_messages_total": RISING,
    "iihum_transactions_total": RISING,
}
DOWN = {"up": ZERO}
OK, BUSY = (f'iihum_serve_responses_total status="{status}"' for status in (200, 429))
SERVER = {"up": ONE, "iihum_serve_ready": ONE, "iihum_serve_stale": ZERO, OK: RISING, BUSY: ZERO}


def leader(**changes):
    return LEADER | {f"iihum_{name}": values for name, values in changes.items()}, STANDBY


# For each alert, the series of workers a and b, and of any servers c and d.
# At minute 40 it fires, with these labels and this summary.
FIRING = {
    "IihumDown": {
        "every scrape fails": ((DOWN, DOWN), JOB, "shop/iihum has no worker that Prometheus can scrape."),
        "only servers are up": (
            (DOWN, DOWN, SERVER),
            JOB,
            "shop/iihum has no worker that Prometheus can scrape.",
        ),
        "there is no target": (({}, {}), {}, "iihum has no worker that Prometheus can scrape."),
    },
    "IihumNoLeader": {
        "both stand by": ((STANDBY, STANDBY), JOB, "shop/iihum has no leader for 1 of its shards."),
        "some shards are led": (
            leader(group_shards="3x40"),
            JOB,
            "shop/iihum has no leader for 2 of its shards.",
        ),
        "no shard is known": (
            (STANDBY | {"iihum_group_shards": ZERO}, DOWN),
            JOB,
            "shop/iihum has no leader for 1 of its shards.",
        ),
    },
    "IihumBrokerUnreachable": {
        "one is cut off": (leader(broker_reachable="1x35 0x4"), A, "a of shop/iihum cannot reach Kafka."),
    },
    "IihumPaused": {
        "the standby is full": (
            (LEADER, STANDBY | {'iihum_paused cause="memory"': ONE}),
            B | {"cause": "memory"},
            "b of shop/iihum takes no input; the cause is memory.",
        ),
    },
    "IihumInputStalled": {
        "a few orders wait": (
            leader(messages_total="0+10x25 250x14"),
            JOB,
            "shop/iihum commits nothing, though 50 offsets wait.",
        ),
    },
    "IihumOutputStale": {
        "no set comes": (
            leader(view_unpublished_seconds="0x34 0+60x5"),
            JOB,
            "shop/iihum has held input for 5m 0s without publishing a set for it.",
        ),
        "one view is late": (
            (LEADER | {'iihum_view_unpublished_seconds view="hour"': "0x34 0+60x5"}, STANDBY),
            HOUR,
            "View hour of shop/iihum has held input for 5m 0s without publishing a set for it.",
        ),
    },
    "IihumServeDown": {
        "one is gone and one catches up": (
            (LEADER, STANDBY, DOWN, SERVER | {"iihum_serve_ready": ZERO}),
            SERVERS,
            "shop/iihum-serve has no server that is up and ready.",
        ),
        "both are gone": (
            (LEADER, STANDBY, DOWN, DOWN),
            SERVERS,
            "shop/iihum-serve has no server that is up and ready.",
        ),
    },
    "IihumServeStale": {
        "one falls behind": (
            (LEADER, STANDBY, SERVER | {"iihum_serve_stale": "0x30 1x9"}, SERVER),
            SERVERS | {"instance": "c"},
            "c of shop/iihum-serve answers without the newest orders.",
        ),
    },
    "IihumServeRefusing": {
        "the queue stays full": (
            (LEADER, STANDBY, SERVER | {BUSY: "0+2000x40"}),
            SERVERS,
            "shop/iihum-serve turns away or fails 25% of its requests.",
        ),
    },
    "IihumOrdersWaiting": {
        "an item stays unknown": (
            leader(waiting_orders="0+1x40"),
            JOB,
            "shop/iihum has 40 orders that wait for an item to enter the catalog.",
        ),
    },
    "IihumLagGrowing": {
        "input is faster": (
            leader(consumer_lag="0+1000x40"),
            JOB,
            "shop/iihum is 40k offsets behind its input, and losing ground.",
        ),
    },
    "IihumResultsIncomplete": {
        "on a cliff": (
            leader(view_incomplete="0x20 1x19"),
            JOB,
            "shop/iihum publishes sets that are not complete.",
        ),
        "one view is": (
            (LEADER | {'iihum_view_incomplete view="hour"': "3x40"}, STANDBY),
            HOUR,
            "View hour of shop/iihum publishes sets that are not complete.",
        ),
    },
    "IihumRejections": {
        "two reasons add up": (
            (
                LEADER | {"iihum_transactions_total": "0+984x40", BAD_JSON: "0+8x40", BAD_ID: "0+8x40"},
                STANDBY,
            ),
            JOB,
            "shop/iihum rejects 1.6% of its input.",
        ),
        "nothing is counted": (
            (LEADER | {"iihum_transactions_total": ZERO, BAD_JSON: RISING}, STANDBY),
            JOB,
            "shop/iihum rejects 100% of its input.",
        ),
    },
    "IihumMemoryNearLimit": {
        "history grows": (
            leader(memory_bytes="500+10x40"),
            A,
            "a of shop/iihum holds 90% of the memory at which it stops consuming.",
        ),
    },
    "IihumRestarting": {
        "a crash loop": (
            (LEADER | {"process_start_time_seconds": "1x20 2x4 3x4 4x9"}, STANDBY),
            A,
            "a of shop/iihum has restarted 3 times in half an hour.",
        ),
    },
}

# For each alert, what comes near to it. No alert at all may fire at any minute.
QUIET = {
    "IihumDown": {"the standby is down": (LEADER, DOWN)},
    "IihumNoLeader": {
        "a failover": (
            LEADER | {LEADS: "1x20 0x19"},
            STANDBY | {LEADS: "0x22 1x17"},
        ),
        "two workers share the shards": (LEADER | {"iihum_group_shards": "2x40"},) * 2,
    },
    "IihumBrokerUnreachable": {"the broker restarts": leader(broker_reachable="1x20 0 1x18")},
    "IihumPaused": {
        "the registry restarts": (LEADER | {'iihum_paused cause="registry"': "0x20 1 0x18"}, STANDBY)
    },
    "IihumInputStalled": {
        "history is counted first": leader(
            messages_total=ZERO, consumer_lag=RISING, history_progress="0+0.01x40"
        ),
        "the shop is closed": (IDLE_LEADER, STANDBY),
        "the day's first order": leader(messages_total="0x20 1x19", consumer_lag="0x19 1 0x19"),
    },
    "IihumOutputStale": {"searches are slow": leader(view_unpublished_seconds="50x40")},
    "IihumServeDown": {"one server is left": (LEADER, STANDBY, SERVER, DOWN)},
    "IihumServeStale": {"a failover": (LEADER, STANDBY, SERVER | {"iihum_serve_stale": "0x20 1 0x18"})},
    "IihumServeRefusing": {"a burst": (LEADER, STANDBY, SERVER | {BUSY: "0x20 900x19"})},
    "IihumOrdersWaiting": {"the catalog follows soon": leader(waiting_orders="0x10 5x10 0x18")},
    "IihumLagGrowing": {
        "it catches up on a backlog": leader(consumer_lag="9000000-100000x40"),
        "a burst": leader(consumer_lag="0x5 0+100000x5 400000-100000x4 0x23"),
        "the lag stays small": leader(consumer_lag="0+10x40"),
    },
    "IihumResultsIncomplete": {"a young stream": leader(view_incomplete="1x10 0x29")},
    "IihumRejections": {"a few are bad": (LEADER | {BAD_JSON: "0+30x40"}, STANDBY)},
    "IihumMemoryNearLimit": {"a brief peak": leader(memory_bytes="700x20 950x2 700x16")},
    "IihumRestarting": {"one restart": (LEADER | {"process_start_time_seconds": "1x20 2x19"}, STANDBY)},
}


def series(workers):
    for instance, worker in zip("abcd", workers, strict=False):
        job = (JOB if instance in "ab" else SERVERS)["job"]
        for key, values in worker.items():
            name, *labels = key.split()
            labels = ", ".join([f'job="{job}"', f'instance="{instance}"', *labels])
            yield {"series": f"{name}{{{labels}}}", "values": values}


def check(folder, workers, **expectations):
    case = {"interval": "1m", "input_series": list(series(workers)), **expectations}
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [case]}))
    run("promtool", "test", "rules", folder / "test.yaml")


def cases(table):
    """A missing entry stops the collection, so every alert has a case in each table."""
    return [
        pytest.param(alert, case, id=f"{alert.name}: {story}")
        for alert in ALERTS
        for story, case in table[alert.name].items()
    ]


@pytest.mark.parametrize(("alert", "case"), cases(FIRING))
def test_it_fires(alert, case, tmp_path):
    workers, labels, summary = case
    expected = {
        "exp_labels": labels | {"severity": alert.severity},
        "exp_annotations": {"summary": summary, "runbook": f"docs/runbook.md#{alert.name.lower()}"},
    }
    check(
        tmp_path,
        workers,
        alert_rule_test=[{"eval_time": "40m", "alertname": alert.name, "exp_alerts": [expected]}],
    )


@pytest.mark.parametrize(("alert", "workers"), cases(QUIET))
def test_all_stays_quiet(alert, workers, tmp_path):
    ever_fired = {
        "expr": 'count_over_time(ALERTS{alertstate="firing"}[1h])',
        "eval_time": "40m",
        "exp_samples": [],
    }
    check(tmp_path, workers, promql_expr_test=[ever_fired])


def test_the_runbook_has_an_entry_for_each_alert_and_no_other():
    entries = re.findall(r"^### (Iihum\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert entries == [alert.name for alert in ALERTS]


def test_the_messages_that_the_runbook_quotes_are_the_workers():
    source = "".join(path.read_text() for path in (ROOT / "worker").rglob("*.py"))
    quoted = re.findall(r"`([^`]+)`", (ROOT / "docs/runbook.md").read_text())
    messages = [text for text in quoted if re.fullmatch(r"(?!iihum)\w+( \w+)+", text)]
    assert messages
    assert [text for text in messages if text.removesuffix(" N") not in source] == []
