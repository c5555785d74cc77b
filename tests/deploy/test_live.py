"""Every query of the dashboard and the alerts, on a real Prometheus that scrapes real workers."""

import json
import math
import re
import tomllib
from urllib.parse import urlencode

import pytest
import yaml

from deploy.generate.alerts import ALERTS
from tests.deploy.tools import DEPLOY, compose_services, environment, find, panels, run
from tests.http.served import client_of
from tests.processes import Process, Worker, free_port, wait_for
from tests.shop import Shop

CONFIG = tomllib.loads((DEPLOY / "compose/iihum.toml").read_text())
QUERIES = {
    f"{panel['title']}: {target['legendFormat']}": target["expr"]
    for panel in panels()
    for target in panel["targets"]
}


class Prometheus(Process):
    get = Worker.get

    def __init__(self, workers, server, folder):
        """As the Compose stack sets it up, but quicker, and with the addresses given."""
        config = yaml.safe_load((DEPLOY / "compose/prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        config["rule_files"] = [str(DEPLOY / "monitoring" / name) for name in config["rule_files"]]
        for scrape, targets in zip(config["scrape_configs"], [workers, [server]], strict=True):
            del scrape["dns_sd_configs"]
            scrape["static_configs"] = [{"targets": [f"127.0.0.1:{target.port}" for target in targets]}]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        self.job, self.port = config["scrape_configs"][0]["job_name"], free_port()
        command = [
            find("prometheus"),
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'series'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]
        super().__init__(command, folder)

    def api(self, path, **parameters):
        status, body = self.get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def query(self, query):
        """The labels and value of each series that is a number. Grafana's variables are filled in."""
        query = query.replace("$job", self.job).replace("$view", ".*").replace("$__rate_interval", "5m")
        found = [(one["metric"], float(one["value"][1])) for one in self.api("query", query=query)["result"]]
        return [(labels, value) for labels, value in found if math.isfinite(value)]

    def wait_for_data(self, query):
        """A scrape that a busy machine makes late leaves the worker without series until the next one."""
        return self.wait_for(lambda: self.query(query), f"data for {query}", seconds=30)

    def values(self, query):
        return [value for _, value in self.query(query)]

    def wait_for_alerts(self, *names):
        """Until these and no others are pending or firing."""

        def raised():
            return {alert["labels"]["alertname"] for alert in self.api("alerts")["alerts"]}

        wait_for(lambda: raised() == set(names), f"{names} in place of {raised()}")


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    """A leader, a standby and a server under the feeder's load, with some bad messages among it."""
    find("prometheus")
    services, folder = compose_services(), tmp_path_factory.mktemp("stack")
    with Shop(broker.address, folder) as shop:
        shop.create()
        workers = [shop.worker(env=environment("worker") | shop.env) for _ in range(2)]
        server = client_of(shop.start("serve", "--port", 0))
        prometheus = shop.enter_context(Prometheus(workers, server, folder))
        shop.start(*services["feeder"]["command"])
        prometheus.wait_for(lambda: prometheus.get("/-/ready")[0] == 200, "Prometheus to be ready")
        for worker in workers:
            worker.wait_until_ready()
        shop.wait_until(lambda: prometheus.values("sum(rate(iihum_published_total[5m])) > 0"), "scraped sets")
        shop.send([b"{"] * 2000)
        shop.wait_until(lambda: prometheus.values("iihum_serve_ready == 1"), "the server to be scraped")
        assert server.json("patterns")["patterns"]
        for counter in ("rejected", "order_changes", "serve_responses"):
            rising = f"sum(rate(iihum_{counter}_total[5m])) > 0"
            shop.wait_until(lambda rising=rising: prometheus.values(rising), rising)
        shop.wait_until(
            lambda: prometheus.values("sum(rate(iihum_serve_seconds_count[5m])) > 0"), "its times"
        )
        yield prometheus, workers, server


@pytest.fixture
def prometheus(stack):
    return stack[0]


@pytest.mark.parametrize("name", QUERIES)
def test_the_panel_has_data_with_the_labels_of_its_legend(prometheus, name):
    for labels, _ in prometheus.wait_for_data(QUERIES[name]):
        assert set(re.findall(r"{{(\w+)}}", name)) <= set(labels)


@pytest.mark.parametrize("name", QUERIES)
def test_the_panel_shows_nothing_of_another_group(prometheus, name):
    assert prometheus.query(QUERIES[name].replace("$job", "other")) == []


@pytest.mark.parametrize(("name", "values"), [("job", ["iihum"]), ("view", sorted(CONFIG["views"]))])
def test_the_dashboard_can_list_groups_and_views(prometheus, name, values):
    board = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())
    (query,) = (variable["query"] for variable in board["templating"]["list"] if variable["name"] == name)
    metric, label = re.fullmatch(
        r"label_values\((\S+), (\w+)\)", query.replace("$job", prometheus.job)
    ).groups()
    assert prometheus.api(f"label/{label}/values", **{"match[]": metric}) == values


def test_the_first_row_says_that_all_is_well(prometheus):
    expected = {"Workers up": [2], "Leading": [1], "Consuming": [1], "Complete": [1]}

    def shown():
        return {title: prometheus.values(QUERIES[f"{title}: {title}"]) for title in expected}

    wait_for(lambda: shown() == expected, f"{expected}, not {shown()}")


@pytest.mark.parametrize(
    "name",
    [
        "Throughput: messages",
        "Throughput: counted",
        "Patterns: published",
        "Threshold: {{instance}}",
        "Restructuring: order changes",
        "Stored: entries",
        "Changelog: needed for recovery",
        "Memory against its limit: limit",
    ],
)
def test_the_panel_shows_the_load(prometheus, name):
    prometheus.wait_for(lambda: min(prometheus.values(QUERIES[name]), default=0) > 0, "the load", seconds=30)


def test_the_top_patterns_are_as_many_as_asked_for(prometheus):
    query = QUERIES["Top patterns: {{labels}} ({{stream}}) {{view}}"].replace("$view", "recent")
    wait_for(lambda: len(prometheus.query(query)) == CONFIG["metrics-top-patterns"], "that many patterns")


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert.name)
def test_what_the_alert_measures_has_data(prometheus, alert):
    """Without their comparisons. Joining them shows that their labels match too."""
    assert prometheus.wait_for_data(" and ".join(alert.conditions))


def test_only_the_bad_messages_raise_an_alert(prometheus):
    prometheus.wait_for_alerts("IihumRejections")
    (group,) = prometheus.api("rules")["groups"]
    assert {rule["name"]: rule["health"] for rule in group["rules"]} == {alert.name: "ok" for alert in ALERTS}


def test_promtool_finds_no_fault_in_the_metrics(stack):
    for worker in stack[1]:
        page = worker.get("/metrics")[1]
        assert "iihum_transactions_total" in page
        run("promtool", "check", "metrics", input=page)
    run("promtool", "check", "metrics", input=stack[2].get("/metrics").body.decode())


def test_losing_the_workers_shows(stack):
    """It ends the stack, so it comes last."""
    prometheus, workers, _ = stack
    standby, leader = sorted(workers, key=lambda worker: worker.leading)
    standby.stop()
    wait_for(lambda: prometheus.values(QUERIES["Workers up: Workers up"]) == [1], "one worker to be shown")
    prometheus.wait_for_alerts("IihumRejections")
    leader.kill()
    prometheus.wait_for_alerts("IihumRejections", "IihumDown", "IihumServeStale")
    assert prometheus.query(QUERIES["Complete: Complete"]) == []
