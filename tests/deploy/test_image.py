"""The image's own install and start commands, as a user who can write nothing but the temporary folder."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from tests.deploy.image import Image
from tests.deploy.tools import DEPLOY, compose_services, kustomized, pod_of
from tests.http.served import client_of
from tests.processes import IIHUM, ROOT, Process

pytestmark = pytest.mark.timeout(900)  # the first test waits for the build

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
    with TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        yield Image(Path(folder))


def assert_nothing_compiled(process):
    """For a process under NUMBA_DEBUG_CACHE."""
    assert "data loaded from" in process.output
    assert re.findall(r"data saved to .*/(.*)'", process.output) == []


def test_every_dependency_is_pinned_by_version_alone():
    pins = (DEPLOY / "image/requirements.txt").read_text().split()
    assert pins
    assert [pin for pin in pins if not re.fullmatch(r"[\w.-]+==[\w.]+", pin)] == []


@pytest.mark.parametrize("entrypoint", [None, on_cpu({"avx2": False})], ids=["this CPU", "an older CPU"])
def test_it_mines_as_the_checkout_does_and_compiles_nothing(image, entrypoint, tmp_path):
    orders = shutil.copy(ROOT / "examples/orders.csv", image.root)
    mine = ["mine", orders, "--top-k", "50", "--closed", "--explain", "--batches", "3", "--format", "jsonl"]
    with (
        Process(image.command(*mine, entrypoint=entrypoint, NUMBA_DEBUG_CACHE=1), tmp_path) as inside,
        Process([*IIHUM, *mine], tmp_path) as outside,
    ):
        expected = outside.finish().output.splitlines()
        assert len(expected) == 50
        assert re.findall(r'{"items".*', inside.finish().output) == expected
        assert_nothing_compiled(inside)


def test_every_kernel_is_stored(image):
    """One that warming up misses would be compiled in the middle of the work, at every start."""
    (packages,) = image.install.glob("lib/*/site-packages")
    declared = {
        f"{path.stem}.{name}"
        for package in ("miner", "worker")
        for path in (packages / package).rglob("*.py")
        if "fuup" not in path.parts  # the worker never uses that engine
        for name in re.findall(r"^@kernel\ndef (\w+)", path.read_text(), re.MULTILINE)
    }
    assert declared
    for cpu in (image.install / "kernels").iterdir():
        assert declared - {path.name.rpartition("_")[0] for path in cpu.rglob("*.nbc")} == set()


@pytest.mark.parametrize("lacking", [{}, {"avx2": False}, {"bmi2": False}], ids=str)
def test_a_cpu_gets_the_fastest_kernels_that_it_can_run(image, lacking, tmp_path):
    *python, script = on_cpu(lacking)
    script = "import atexit, os; atexit.register(lambda: print(os.environ['NUMBA_CPU_NAME']))\n" + script
    is_modern = not lacking and " avx2 " in Path("/proc/cpuinfo").read_text()
    with Process(image.command("--version", entrypoint=[*python, script]), tmp_path) as process:
        assert process.finish().output.split()[-1] == ("x86-64-v3" if is_modern else "generic")


def test_it_runs_the_worker_as_kubernetes_would(image, shop):
    _, container = pod_of()
    secret = image.root / "client.properties"
    secret.write_text(f"bootstrap.servers={shop.address}\n")
    secret.chmod(0o444)
    env = kustomized("kubernetes")["ConfigMap", "iihum"]["data"] | shop.env | {"IIHUM_KAFKA_CONFIG": secret}
    del env["IIHUM_BROKERS"]
    *program, start = image.command(NUMBA_DEBUG_CACHE=1, PYTHONUNBUFFERED=1, IIHUM_WINDOW=500, **env)
    assert start == "run"
    shop.create()
    worker = shop.worker(program=program).wait_until_leading()
    feed = image.command(*compose_services()["feeder"]["command"], **env)
    with Process(feed, shop.folder) as feeder:
        assert shop.wait_for_set(500)["patterns"]
        worker.wait_for(lambda: worker.metric("iihum_transactions_total") > 1000, "the window to move")
        assert feeder.stop() == 0

    assert psutil.Process(worker.popen.pid).uids().real != 0
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert worker.get(container[probe]["httpGet"]["path"])[0] == 200
    _, *check = (
        part.replace("9464", str(worker.port)) for part in compose_services()["worker"]["healthcheck"]["test"]
    )
    with Process(image.command(*check[1:], entrypoint=check[:1]), shop.folder) as health:
        health.finish()
    with Process(image.command("serve", "--port", "0", NUMBA_DEBUG_CACHE=1, **env), shop.folder) as server:
        client = client_of(server)
        assert client.json("patterns")["patterns"]
        assert client.json("patterns", rank="rise", window=200)["patterns"]
        assert client.json("recommendations", item="tea")["recommendations"]
        assert {client.get(path).status for path in ("/", "/static/page.js", "/openapi.json")} == {200}
        assert server.stop() == 0
        assert_nothing_compiled(server)
    assert worker.stop() == 0
    assert_nothing_compiled(worker)
    assert list(image.tmp.iterdir()) == []


def test_without_a_writable_folder_it_says_what_is_missing(image, tmp_path):
    script = "import tempfile; tempfile.tempdir = '/proc'" + LAUNCH
    with Process(image.command("--version", entrypoint=["python", "-c", script]), tmp_path) as process:
        assert process.finish(1).log.startswith("error: iihum needs a writable /tmp")
