"""The Compose stack and the Kubernetes manifests, as their own tools read them."""

import re
import shutil
from dataclasses import fields, is_dataclass
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.deploy.tools import DEPLOY, compose_services, kustomized, run, worker_pod
from tests.processes import ROOT
from worker.settings import Settings


def variables(settings):
    for field in fields(settings):
        value = getattr(settings, field.name)
        yield from variables(value) if is_dataclass(value) else [f"IIHUM_{field.name.upper()}"]


def mounts(service):
    """The file behind each path in the container."""
    volumes = compose_services()[service].get("volumes", [])
    return {Path(volume["target"]): Path(volume["source"]) for volume in volumes if volume["type"] == "bind"}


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


def test_every_variable_is_a_setting():
    """The worker would ignore a misspelt one."""
    names = {variable["name"] for variable in worker_pod()[1]["env"]}
    names |= {*kustomized("kubernetes")["ConfigMap"]["data"], *compose_services()["worker"]["environment"]}
    assert names - set(variables(Settings())) == set()


@pytest.mark.parametrize(
    ("folder", "kind"),
    [
        ("kubernetes", "Deployment"),
        ("kubernetes", "PodDisruptionBudget"),
        ("kubernetes", "ConfigMap"),
        ("monitoring", "ConfigMap"),
    ],
)
def test_it_fits_the_kubernetes_schema(folder, kind):
    assert kubernetes_validate.validate(kustomized(folder)[kind], "1.30", strict=True) == "1.30"


def test_the_budget_and_the_monitor_find_the_pods():
    pod, container = worker_pod()
    monitor = kustomized("monitoring")["PodMonitor"]["spec"]
    for spec in (monitor, kustomized("kubernetes")["PodDisruptionBudget"]["spec"]):
        assert spec["selector"]["matchLabels"] == pod["metadata"]["labels"]
    (port,) = container["ports"]
    assert monitor["podMetricsEndpoints"][0]["port"] == port["name"]
    assert port["containerPort"] == Settings().metrics_port


def test_the_pods_run_this_version():
    assert worker_pod()[1]["image"] == f"iihum:{version('iihum')}"


def test_the_overlay_in_the_manual_builds(tmp_path):
    (overlay,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)
    shutil.copytree(DEPLOY, tmp_path / "deploy")
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/kustomization.yaml").write_text(overlay)
    built = list(yaml.safe_load_all(run("kustomize", "build", tmp_path / "shop")))
    (pod,) = (found["spec"]["template"]["spec"] for found in built if found["kind"] == "Deployment")
    (container,) = pod["containers"]
    settings_name = container["envFrom"][0]["configMapRef"]["name"]
    (settings,) = (found["data"] for found in built if found["metadata"]["name"] == settings_name)
    assert container["image"] == f"registry.example.com/iihum:{version('iihum')}"
    assert settings.items() >= {"IIHUM_GROUP": "iihum", "IIHUM_WINDOW": "30d"}.items()
