"""What --help shows, and that its examples work as they are printed."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.http.served import client_of
from tests.processes import IIHUM, ROOT, Process
from worker.cli import COMMANDS, load

each_command = pytest.mark.parametrize("name", COMMANDS)
EXAMPLES = [line for name in COMMANDS for line in load(name).help.examples]
# These name a broker or a group that is not the test's, so they only go through the parser.
ELSEWHERE = [line for line in EXAMPLES if re.search("--(brokers|group) ", line)]
WITHOUT_KAFKA = [line for line in EXAMPLES if re.match(r"iihum (demo|(?!produce)\w+ orders\.csv)", line)]


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def folder(tmp_path):
    """Where the examples find their files."""
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def start(line, folder, env=None):
    """Only the server's port is not as printed."""
    env = {"PYTHONPATH": str(ROOT), "IIHUM_PORT": "0", "IIHUM_METRICS_PORT": "-1"} | (env or {})
    return Process([*IIHUM, *shlex.split(line)[1:]], folder, env, cwd=folder)


def listed(text):
    return re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)


@each_command
def test_help_is_short_and_has_examples(iihum, name):
    text, shown = iihum(name, "--help").output, load(name).help
    assert text.startswith(f"usage: iihum {name} [OPTIONS]")
    assert len(text.splitlines()) <= 60
    assert max(map(len, text.splitlines())) <= 90
    assert 2 <= len(shown.examples) <= 3
    assert re.findall(rf"^  (iihum {name}\b.*)", text, re.MULTILINE) == list(shown.examples)
    assert 1 <= len(listed(text)) <= 12
    assert listed(text) == shown.common
    assert iihum(name, "-h").output == text


@each_command
def test_help_all_explains_every_option_once(iihum, name):
    options = load(name).options
    assert sorted(listed(iihum(name, "--help-all").output)) == sorted(one.usage.split()[0] for one in options)
    assert [option.name for option in options if not option.help.endswith(".")] == []


@each_command
def test_help_names_only_options_that_the_command_has(iihum, name):
    text = iihum(name, "--help").output
    known = {"--help-all", *listed(iihum(name, "--help-all").output)}
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text)) <= known


def test_the_overview_lists_every_command_under_a_heading(iihum):
    text = iihum("--help").output
    assert re.findall(r"^  (\w+)  ", text, re.MULTILINE) == COMMANDS
    assert "Live on Kafka:\n  run " in text
    assert iihum(status=2).output == text


def test_help_wins_over_mistakes_but_may_be_a_value(iihum):
    assert iihum("backup", "--nonsense", "--help").output.startswith("usage:")
    assert "--top-k is '--help'" in iihum("mine", "x", "--top-k", "--help", status=2).log


@pytest.mark.parametrize("words", ["--help", "mine --help", "run --help-all"])
def test_help_loads_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "worker", *words.split()]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"numpy", "numba", "confluent_kafka", "pyarrow", "prometheus_client"}


@pytest.mark.parametrize("line", EXAMPLES)
def test_an_example_parses(line):
    _, name, *words = shlex.split(line)
    given = load(name).parse(words)
    for option in load(name).options:
        option.value(given.get(option.name))


@pytest.mark.parametrize("line", WITHOUT_KAFKA)
def test_an_example_without_kafka_runs(iihum, monkeypatch, folder, line):
    _, name, *words = shlex.split(line)
    if name == "serve":
        with start(line, folder) as server:
            assert client_of(server).json("patterns")["patterns"]
            assert server.stop() == 0
        return
    monkeypatch.chdir(folder)
    monkeypatch.setenv("IIHUM_SECONDS", "1")  # of the demo
    before = set(folder.iterdir())
    ran = iihum(name, *words)
    assert ran.output or set(folder.iterdir()) - before
    assert "warning" not in ran.log


def test_the_examples_with_kafka_run(shop, folder):
    """In an order in which each has what it needs."""
    left = [line for line in EXAMPLES if line not in ELSEWHERE + WITHOUT_KAFKA]

    def started(line):
        left.remove(line)
        shop.processes.append(shop.enter_context(start(line, folder, shop.env)))
        return shop.processes[-1]

    shop.create()
    worker = started("iihum run --history orders.csv")
    shop.wait_for_set(120)
    server, watcher = started("iihum serve"), started("iihum watch")
    for line in [line for line in left if line.split()[1] not in ("run", "produce", "reset", "restore")]:
        started(line).finish()
    assert client_of(server).json("patterns")["patterns"]
    watcher.wait_for(lambda: "pasta" in watcher.output, "the table")
    assert [process.stop() for process in (server, watcher, worker)] == [0, 0, 0]

    left.remove("iihum reset")
    start("iihum reset", folder, shop.env | {"IIHUM_YES": "true"}).finish()
    assert "Restored 120 transactions" in started("iihum restore shop.backup").finish().log
    shop.iihum("reset", "--yes")

    started("iihum produce orders.csv").finish()
    worker = started("iihum run --window 30d --catalog catalog.csv")
    assert shop.wait_for_set(1)["patterns"]
    feeder = started("iihum produce --demo-shop --rate 100")
    feeder.wait_for(lambda: sum(shop.ends().values()) > 130, "made-up orders")
    assert [feeder.stop(), worker.stop()] == [0, 0]
    assert left == []


def test_top_k_alone_says_how_to_get_bundles(iihum):
    mine = "mine", "examples/orders.csv", "--top-k", 5, "--format", "jsonl"
    first = iihum(*mine)
    assert min(len(line["items"]) for line in first.lines) == 1
    [advice] = re.findall(r"For the best bundles, add `(.*)`", first.log)
    second = iihum(*mine, *advice.split())
    assert second.lines == iihum("mine", "examples/orders.csv", "--format", "jsonl").lines[:5]
    assert "best bundles" not in second.log


@pytest.mark.parametrize("words", ["--rank utility", "--min-share 1%", "--max-size 1", "--min-size 2"])
def test_a_list_that_was_asked_for_gets_no_such_hint(iihum, words):
    assert "best bundles" not in iihum("mine", "examples/orders.csv", "--top-k", 5, *words.split()).log
