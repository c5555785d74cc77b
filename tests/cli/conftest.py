import io
import json
import os
import sys
from decimal import Decimal
from typing import NamedTuple

import pytest

from tests.processes import ROOT
from worker.cli import main


class Ran(NamedTuple):
    output: str
    log: str

    @property
    def lines(self):
        return [json.loads(line, parse_float=Decimal) for line in self.output.splitlines()]


@pytest.fixture
def iihum(capfd, monkeypatch):
    """Runs a command in this process, from the project's folder, and requires its exit status."""
    monkeypatch.chdir(ROOT)
    for name in os.environ.copy():
        if name.startswith("IIHUM_") or name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
            monkeypatch.delenv(name)

    def run(*arguments, status=0, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin))))
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        ran = Ran(*capfd.readouterr())
        assert ended.value.code == status, ran.log
        return ran

    return run


@pytest.fixture
def jsonl(tmp_path):
    """Writes input messages to a file."""

    def write(*messages):
        path = tmp_path / "orders.jsonl"
        path.write_text("".join(json.dumps(message) + "\n" for message in messages))
        return path

    return write
