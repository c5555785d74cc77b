"""Runs each page's commands and code, in order, in a folder that holds a copy of examples/."""

import doctest
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, blocks
from tests.http.served import client_of
from tests.processes import ROOT, Process, wait_for

# These need the network or a cluster. tests/deploy and `make check-package` cover what can be.
ELSEWHERE = re.compile(
    r"(\w+=\S* )*(sudo|docker|kubectl|kustomize|kafka-\S+|pip|git|curl|openssl|promtool|\.) "
)
USUAL_ADDRESS = "http://127.0.0.1:8080"
ON_FILE = re.compile(r"iihum (mine|(bundle|rules) [^-])")
ON_KAFKA = re.compile(r"\biihum (?!mine\b|demo\b|(recommend|serve) examples/)[a-z]")
ENDLESS = re.compile(r"iihum (run|watch|serve)\b(?!.*--(drain|dry-run|once))|.*&$", re.S)


def _is_server(process):
    return "iihum serve" in process.command[-1]


class Reader:
    """Someone who follows one page."""

    def __init__(self, request, iihum, folder, stack):
        self._request, self._iihum, self._folder, self._stack = request, iihum, folder, stack
        self._names = {"__name__": "__main__"}
        self._left_running = []

    def follow(self, block):
        if block.language in ("python", "pycon") and ">>>" in block.text:
            test = doctest.DocTestParser().get_doctest(block.text, self._names, "example", None, 0)
            assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed
            self._names = test.globs
        elif block.language == "python":
            exec(block.text, self._names)
        elif block.language == "json":
            rest = block.text
            while rest := rest.strip():
                rest = rest[json.JSONDecoder().raw_decode(rest)[1] :]
        for command, shown in block.commands():
            is_request = shown is not None and command.startswith("curl ")
            output = self._ask_server(command) if is_request else self._run(command)
            if shown is not None and output is not None:
                matches = doctest.OutputChecker().check_output(shown, output, doctest.ELLIPSIS)
                assert matches, f"$ {command}\n{output}"

    def finish(self):
        for process in self._left_running:
            if _is_server(process):  # it logs while it reads, and takes a signal calmly only once it listens
                client_of(process, ready=False)
            else:
                wait_for(lambda process=process: process.log or not process.running, "a first line")
            assert process.stop(signal.SIGINT) == 0, process

    def _ask_server(self, command):
        """The page's own server, which has another port than the page shows."""
        [server] = filter(_is_server, self._left_running)
        assert USUAL_ADDRESS in command
        body = self._in_shell(command.replace(USUAL_ADDRESS, client_of(server).address.rstrip("/")), 0)
        return body.removesuffix("\n") + "\n"  # as a page shows it

    def _run(self, command):
        """The command's output, or None if it has not been run to its end."""
        status = int(match[1]) if (match := re.search(r"# exit (\d+)$", command)) else 0
        command = re.sub(r"\s+# [^\n'\"]*$", "", command)
        if ELSEWHERE.match(command):
            return None
        if re.match(r"(\w+=\S* )*make ", command):
            subprocess.run(command.replace("make ", "make -n ", 1), shell=True, cwd=ROOT, check=True)
            return None
        if command.startswith("iihum demo"):
            return self._iihum(*shlex.split(command)[1:], "--seconds", 0.5).output
        if ON_FILE.match(command) and not re.search(r"[|<>&$;]", command):
            return self._iihum(*shlex.split(command.replace("\\\n", ""))[1:], status=status).output
        return self._in_shell(command, status)

    def _in_shell(self, command, status):
        env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "IIHUM_PORT": "0"}
        if ON_KAFKA.search(command):
            shop = self._request.getfixturevalue("shop")
            env |= shop.env | {"IIHUM_METRICS_PORT": "0", "IIHUM_SESSION_TIMEOUT": "3"}
        endless = ENDLESS.match(command)
        script = f"cd {shlex.quote(str(self._folder))}\n{'exec ' if endless else ''}{command.rstrip('&')}"
        process = self._stack.enter_context(
            Process(["bash", "-o", "pipefail", "-c", script], self._folder, env)
        )
        if endless:
            self._left_running.append(process)
            return None
        return process.finish(status).output


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples(page, request, iihum, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as stack:
        reader = Reader(request, iihum, tmp_path, stack)
        for block in blocks(page):
            if block.runs:
                reader.follow(block)
        reader.finish()
