import subprocess
import sys
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest
import typer

from miner import BadInput, Budget, Query
from miner.options import Options
from worker.cli import COMMANDS
from worker.cli.options import command


@dataclass(frozen=True)
class Nested:
    query: Query = field(default=Query())
    budget: Budget = field(default=Budget(max_seconds=10))
    options: Options = field(default=Options())


def parsed(*arguments):
    got = []

    @command
    def probe(nested: Nested, dry_run: Annotated[int, typer.Option()] = 0):
        got.extend([nested, dry_run])

    app = typer.Typer()
    app.command()(probe)
    typer.main.get_command(app)(list(arguments), standalone_mode=False)
    return got


def test_nested_defaults_hold_and_the_default_query_yields_to_a_threshold():
    assert parsed() == [Nested(), 0]
    nested, _ = parsed("--min-share", "1%", "--max-patterns", "5", "--window", "2h")
    assert nested.query.as_dict() == {"min_share": Decimal("0.01")}
    assert nested.budget == Budget(max_seconds=10, max_patterns=5)
    assert nested.options.window == timedelta(hours=2)


def test_every_option_is_a_variable_and_the_option_wins(monkeypatch):
    for name, value in {
        "TOP_K": "3",
        "MAX_SIZE": "9",
        "CLOSED": "true",
        "DRY_RUN": "4",
        "WINDOW": "",
    }.items():
        monkeypatch.setenv(f"IIHUM_{name}", value)
    assert parsed("--max-size", "2") == [Nested(query=Query(top_k=3, max_size=2, closed=True)), 4]


@pytest.mark.parametrize(
    ("text", "items"),
    [("green tea, loose", ("green tea, loose",)), ("a b\nc\n", ("a b", "c")), ('["a b", 7]', ("7", "a b"))],
)
def test_a_repeatable_variable_keeps_spaces_and_commas(monkeypatch, text, items):
    monkeypatch.setenv("IIHUM_EXCLUDE", text)
    assert parsed()[0].query.exclude == items
    assert parsed("--exclude", "x", "--exclude", "y z")[0].query.exclude == ("x", "y z")


def test_a_broken_list_is_named(monkeypatch):
    monkeypatch.setenv("IIHUM_EXCLUDE", "[a, b]")
    with pytest.raises(BadInput, match="IIHUM_EXCLUDE"):
        parsed()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(iihum, name):
    assert f"iihum {name} [OPTIONS]" in iihum(name, "--help").output


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "worker", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "confluent_kafka", "pyarrow", "prometheus_client"}
