"""The image, built from the Dockerfile and started as its own user: `make check-image`."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.deploy.image import built_image, pip_settings
from tests.deploy.tools import compose_services, kustomized, pod_of, run
from tests.http.served import client_of
from tests.processes import IIHUM, ROOT, Process

pytestmark = pytest.mark.timeout(1200)  # the first test waits for the build

LAUNCH = """
import runpy, shutil, sys
sys.path.insert(0, sys.prefix + "/bin")
runpy.run_path(shutil.which("iihum"))
"""


def on_cpu(features):
    """The entry point, on a CPU that reports these features otherwise than this one."""
    report = f"real = llvm.get_host_cpu_features(); llvm.get_host_cpu_features = lambda: real | {features}"
    return ["python", "-c", f"import llvmlite.binding as llvm; {report}{LAUNCH}"]


@pytest.fixture(scope="module")
def image():
    with built_image() as built:
        yield built


def shell(image, script):
    """The output of a script in a container."""
    return run(*image.command(entrypoint=["sh", "-c", script]))


def mounted(image, name, text):
    """The path in a container of a new file."""
    (image.data / name).write_text(text)
    (image.data / name).chmod(0o444)
    return f"/data/{name}"


def assert_nothing_compiled(process):
    """For a process under NUMBA_DEBUG_CACHE."""
    assert "data loaded from" in process.output
    assert re.findall(r"data saved to .*/(.*)'", process.output) == []


def test_its_user_is_not_root_and_cannot_change_the_install(image):
    assert shell(image, "id -u; id -g").split() == ["65532", "65532"]
    assert shell(image, "find /opt/iihum ! -type l -writable") == ""


def test_nothing_of_the_build_is_left_in_it(image):
    assert shell(image, "ls -d /src /etc/pip.conf /run/secrets/* 2>/dev/null; true") == ""
    assert not re.search(r"PIP_\w+=", json.dumps(image.config))
    indexes = " ".join(pip_settings().get(name, "") for name in ("index-url", "extra-index-url", "proxy"))
    assert [url for url in indexes.split() if urlsplit(url).hostname in image.description] == []


@pytest.mark.parametrize("entrypoint", [None, on_cpu({"avx2": False})], ids=["this CPU", "an older CPU"])
def test_it_mines_as_the_checkout_does_and_compiles_nothing(image, entrypoint, tmp_path):
    orders = ROOT / "examples/orders.csv"
    options = ["--top-k", "50", "--closed", "--explain", "--batches", "3", "--format", "jsonl"]
    mine = ["mine", mounted(image, orders.name, orders.read_text()), *options]
    with (
        Process(image.command(*mine, entrypoint=entrypoint, NUMBA_DEBUG_CACHE=1), tmp_path) as inside,
        Process([*IIHUM, "mine", orders, *options], tmp_path) as outside,
    ):
        expected = outside.finish().output.splitlines()
        assert len(expected) == 50
        assert re.findall(r'{"items".*', inside.finish().output) == expected
        assert_nothing_compiled(inside)


def test_its_modules_load_from_bytecode(image, tmp_path):
    """A layer keeps files' times only to the second, and Python compiles again if they then differ."""
    orders = mounted(image, "baskets.txt", "1 2:3:1 2\n")
    with Process(image.command("mine", orders, "--top-k", "1", PYTHONVERBOSE=1), tmp_path) as process:
        loaded = re.findall(r"code object from '?(/opt/iihum/\S+\.pyc?)", process.finish().log)
    assert any("/miner/" in path for path in loaded)
    assert [path for path in loaded if path.endswith(".py")] == []


def test_every_kernel_is_stored(image):
    """One that warming up misses would be compiled in the middle of the work, at every start."""
    declared = {
        f"{path.stem}.{name}"
        for package in ("miner", "worker")
        for path in (ROOT / package).rglob("*.py")
        if "fuup" not in path.parts  # the worker never uses that engine
        for name in re.findall(r"^@kernel\ndef (\w+)", path.read_text(), re.MULTILINE)
    }
    classes = shell(image, "ls /opt/iihum/kernels").split()
    assert declared
    assert "generic" in classes
    for cpu in classes:
        stored = shell(image, f"find /opt/iihum/kernels/{cpu} -name '*.nbc'").split()
        assert declared - {Path(path).name.rpartition("_")[0] for path in stored} == set()


@pytest.mark.parametrize("lacking", [{}, {"avx2": False}, {"bmi2": False}], ids=str)
def test_a_cpu_gets_the_fastest_kernels_that_it_can_run(image, lacking, tmp_path):
    *python, script = on_cpu(lacking)
    script = f"import os\ntry: exec({script!r})\nfinally: print(os.environ['NUMBA_CPU_NAME'])"
    is_modern = not lacking and " avx2 " in shell(image, "cat /proc/cpuinfo")
    with Process(image.command("--version", entrypoint=[*python, script]), tmp_path) as process:
        assert process.finish().output.split()[-1] == ("x86-64-v3" if is_modern else "generic")


def test_it_runs_the_worker_and_the_server_as_kubernetes_would(image, shop):
    _, container = pod_of()
    secret = mounted(image, "client.properties", f"bootstrap.servers={shop.address}\n")
    env = kustomized("kubernetes")["ConfigMap", "iihum"]["data"] | shop.env | {"IIHUM_KAFKA_CONFIG": secret}
    del env["IIHUM_BROKERS"]
    env |= {"NUMBA_DEBUG_CACHE": 1, "PYTHONUNBUFFERED": 1}
    assert (image.config["Entrypoint"], image.config["Cmd"]) == (["iihum"], ["run"])
    shop.create()
    *program, _ = image.command("run", IIHUM_WINDOW=500, **env)
    worker = shop.worker(program=program).wait_until_leading()
    with Process(image.command(*compose_services()["feeder"]["command"], **env), shop.folder) as feeder:
        assert shop.wait_for_set(500)["patterns"]
        worker.wait_for(lambda: worker.metric("iihum_transactions_total") > 1000, "the window to move")
        assert image.stop(feeder) == 0

    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert worker.get(container[probe]["httpGet"]["path"])[0] == 200
    _, *check = compose_services()["worker"]["healthcheck"]["test"]
    run(*image.command(entrypoint=[part.replace("9464", str(worker.port)) for part in check]))
    with Process(image.command("serve", "--port", "0", **env), shop.folder) as server:
        client = client_of(server)
        assert client.json("patterns")["patterns"]
        assert client.json("patterns", rank="rise", window=200)["patterns"]
        assert client.json("recommendations", item="tea")["recommendations"]
        assert {client.get(path).status for path in ("/", "/static/page.js", "/openapi.json")} == {200}
        assert image.stop(server) == 0
        assert_nothing_compiled(server)
    assert image.stop(worker) == 0
    assert_nothing_compiled(worker)
    assert list(image.tmp.iterdir()) == []


def test_without_a_writable_folder_it_says_what_is_missing(image, tmp_path):
    with Process(image.command("--version", has_tmp=False), tmp_path) as process:
        assert process.finish(1).log.startswith("error: iihum needs a writable /tmp")
