"""Real processes for tests, and waiting for what they do."""

import itertools
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[1]
PATIENCE = 120  # seconds; only a failing test waits this long
IIHUM = (sys.executable, "-m", "worker")

_ports = itertools.count(os.getpid() * 293)  # so that test runs side by side draw from different ranges
# The processes of one run never draw the same port, which is still free until its server has started.
_SHARE = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_SHARES = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_local = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    """A port under the range of outgoing connections, which could take it during a restart."""
    while True:
        port = 20_000 + next(_ports) % (12_000 // _SHARES) * _SHARES + _SHARE
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def wait_for(condition, what, seconds=PATIENCE, pause=0.1):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {seconds} s for {what}")
        time.sleep(pause)
    return value


class Process:
    """A child whose output goes to files in `folder`. Leaving its `with` block kills it."""

    def __init__(self, command, folder, env=None, cwd=ROOT):
        self.command = list(map(str, command))
        self._path = Path(folder) / uuid.uuid4().hex[:8]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("IIHUM_")}
        with (
            self._path.with_suffix(".out").open("wb") as out,
            self._path.with_suffix(".log").open("wb") as log,
        ):
            self.popen = subprocess.Popen(
                self.command,
                cwd=cwd,
                env=inherited | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=log,
            )

    @property
    def output(self):
        return self._path.with_suffix(".out").read_text(errors="replace")

    @property
    def log(self):
        return self._path.with_suffix(".log").read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def paused(self):
        command = ["ps", "-o", "stat=", "-p", str(self.popen.pid)]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip().startswith("T")

    def __repr__(self):
        return f"<{' '.join(self.command)}: status {self.popen.poll()}>\n{self.log[-4000:]}"

    def wait_for(self, condition, what, seconds=PATIENCE):
        """As `wait_for`, but fails as soon as the process has ended."""

        def checked():
            running, value = self.running, condition()
            assert value or running, f"ended before {what}: {self!r}"
            return value

        return wait_for(checked, what, seconds)

    def wait_for_log(self, text, seconds=PATIENCE):
        self.wait_for(lambda: text in self.log, f"{text!r} in the log", seconds)

    def wait(self, seconds=PATIENCE):
        """The exit status."""
        try:
            return self.popen.wait(seconds)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"still running after {seconds} s: {self!r}") from None

    def finish(self, status=0, seconds=PATIENCE):
        """Wait for the end, and require this exit status."""
        assert self.wait(seconds) == status, f"expected status {status}: {self!r}"
        return self

    def stop(self, how=signal.SIGTERM, seconds=PATIENCE):
        self.popen.send_signal(how)
        return self.wait(seconds)

    def kill(self):
        self.stop(signal.SIGKILL)

    def pause(self):
        self.popen.send_signal(signal.SIGSTOP)
        self.wait_for(lambda: self.paused, "the pause")  # on a busy machine, it runs on for a while

    def resume(self):
        self.popen.send_signal(signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Worker(Process):
    """`iihum run`, with a metrics port of its own."""

    def __init__(self, options, folder, env=None, program=IIHUM):
        self.port = free_port()
        super().__init__([*program, "run", "--metrics-port", self.port, *options], folder, env)

    def get(self, path):
        """The status and body of a page; 0 and nothing while the worker does not answer."""
        try:
            with _local.open(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels; 0 where there is none."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    @property
    def ready(self):
        return self.get("/readyz")[0] == 200

    @property
    def leading(self):
        return self.metric("iihum_leader") > 0

    def wait_until_ready(self):
        self.wait_for(lambda: self.ready, "the worker to be ready")
        return self

    def wait_until_leading(self):
        self.wait_for(lambda: self.leading and self.ready, "the worker to lead")
        return self


def peak_bytes(process):
    """The most resident memory that it has had, on Linux."""
    lines = Path(f"/proc/{process.popen.pid}/status").read_text().splitlines()
    return int(dict(line.split(":", 1) for line in lines)["VmHWM"].split()[0]) * 1024
