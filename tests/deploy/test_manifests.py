"""The Compose stack and the Kubernetes manifests, as their own tools read them."""

import re
import shutil
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.deploy.tools import DEPLOY, compose_services, kustomized, mounts, pod_of, run
from tests.processes import ROOT
from worker.cli import load
from worker.cli.options.config import read_config
from worker.http.settings import Serving
from worker.option import variable
from worker.settings import Settings

PODS = [("kubernetes", "iihum"), ("kubernetes/serve", "iihum-serve")]


def test_compose_publishes_ports_on_loopback_alone():
    ports = [port for service in compose_services().values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_mounts_files_that_exist():
    sources = [source for service in compose_services() for source in mounts(service).values()]
    assert sources
    assert [source for source in sources if not source.is_file()] == []


def test_prometheus_takes_its_configuration_as_mounted(tmp_path):
    for target, source in mounts("prometheus").items():
        (tmp_path / target.name).write_bytes(source.read_bytes())
    assert "1 rule files found" in run("promtool", "check", "config", tmp_path / "prometheus.yml")


def test_grafana_is_pointed_at_the_dashboard_and_at_prometheus():
    services = compose_services()
    files = {
        target.parent.name: source for target, source in mounts("grafana").items() if target.suffix == ".yaml"
    }
    (provider,) = yaml.safe_load(files["dashboards"].read_text())["providers"]
    (source,) = yaml.safe_load(files["datasources"].read_text())["datasources"]
    home = Path(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert mounts("grafana")[home] == DEPLOY / "monitoring/dashboard.json"
    assert home.parent == Path(provider["options"]["path"])
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"


def test_every_variable_is_an_option_of_its_command():
    """A misspelt one would be ignored."""
    shared = kustomized("kubernetes")["ConfigMap", "iihum"]["data"]
    containers = [pod_of(*place)[1] for place in PODS]
    given = [(one.get("args"), {*shared, *(pair["name"] for pair in one["env"])}) for one in containers]
    given += [
        (one["command"], set(one["environment"])) for one in compose_services().values() if "build" in one
    ]
    for command, names in given:
        assert names <= {variable(option.name) for option in load(command[0] if command else "run").options}


@pytest.mark.parametrize("folder", ["kubernetes", "kubernetes/serve", "monitoring"])
def test_it_fits_the_kubernetes_schema(folder):
    built_in = [one for one in kustomized(folder).values() if "coreos" not in one["apiVersion"]]
    assert {kubernetes_validate.validate(one, "1.30", strict=True) for one in built_in} == {"1.30"}


@pytest.mark.parametrize(("place", "number"), [(PODS[0], Settings().metrics_port), (PODS[1], Serving().port)])
def test_the_budget_and_the_monitor_find_their_own_pods(place, number):
    (folder, name), (pod, container) = place, pod_of(*place)
    monitor = kustomized("monitoring")["PodMonitor", name]["spec"]
    for spec in (monitor, kustomized(folder)["PodDisruptionBudget", name]["spec"]):
        assert (
            spec["selector"]["matchLabels"] == pod["metadata"]["labels"] == {"app.kubernetes.io/name": name}
        )
    (port,) = container["ports"]
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]
    assert port["containerPort"] == number
    assert container["image"] == f"iihum:{version('iihum')}"


def test_the_overlay_in_the_manual_builds(tmp_path):
    manual = (ROOT / "docs/deploy.md").read_text()
    shutil.copytree(DEPLOY, tmp_path / "deploy")
    (tmp_path / "shop").mkdir()
    for language, name in (("yaml", "kustomization.yaml"), ("toml", "iihum.toml")):
        (text,) = re.findall(rf"```{language}\n(.*?)```", manual, re.DOTALL)
        (tmp_path / "shop" / name).write_text(text)
    built = list(yaml.safe_load_all(run("kustomize", "build", tmp_path / "shop")))
    maps = {one["metadata"]["name"]: one["data"] for one in built if one["kind"] == "ConfigMap"}
    pods = [one["spec"]["template"]["spec"] for one in built if one["kind"] == "Deployment"]
    assert len(pods) == len(PODS)
    for pod in pods:
        (container,) = pod["containers"]
        settings = maps[container["envFrom"][0]["configMapRef"]["name"]]
        assert container["image"] == f"registry.example.com/iihum:{version('iihum')}"
        assert settings.items() >= {"IIHUM_GROUP": "iihum", "IIHUM_INPUT_TOPIC": "orders"}.items()
        assert maps[pod["volumes"][0]["configMap"]["name"]] == {"iihum.toml": text}
    assert list(read_config(tmp_path / "shop/iihum.toml", load("run").options, tuple).views) == [
        "day",
        "chain",
    ]


def test_every_dependency_is_pinned_by_version_alone():
    pins = (DEPLOY / "image/requirements.txt").read_text().split()
    assert pins
    assert [pin for pin in pins if not re.fullmatch(r"[\w.-]+==[\w.]+", pin)] == []
