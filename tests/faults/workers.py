"""Workers with short timeouts, which a test can trip at a chosen step of a commit."""

import re
import subprocess
import sys
import uuid

from tests.faults.checker import Rules, check, output_of, wait_until_published
from tests.faults.till import Till
from tests.processes import ROOT

RIGGED = (sys.executable, "-m", "tests.faults.rigged")
QUERY = ("--min-utility", "1")

# Output is compacted in use, but the checker needs every version.
EVERY_VERSION = {"cleanup.policy": "compact", "min.compaction.lag.ms": "86400000"}

COMMIT_STEPS = [
    "before begin_transaction",
    "after produce changelog",
    "after produce rejected",
    "after produce out",
    "before send_offsets_to_transaction",
    "before commit_transaction",
    "after commit_transaction",
]


def compile_once():
    """So that no worker is killed or timed while it compiles."""
    kernels = "from miner import warmup; from worker.state import codec"
    script = f"{kernels}; warmup.compile_kernels(); codec.compile_kernels()"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


class Workers:
    """A shop with its input and output topics, a till, and the workers of its group."""

    def __init__(self, shop, partitions=3, keyed=False, rules=None, **till):
        self.shop, self.rules = shop, rules or Rules(stream="key" if keyed else "default")
        self.till, keyed = Till(shop, self.rules, **till), self.rules.stream == "key"
        self.options = [*QUERY, *["--keyed"] * keyed]
        self.session = 2
        self.env = {}
        shop.create(partitions=partitions)
        for view in self.rules.settings.views:
            shop.create(output_of(shop, view), partitions if keyed else 1, EVERY_VERSION)

    def start(self, *options, trap=""):
        path = self.shop.folder / f"trap-{uuid.uuid4().hex[:8]}"
        path.write_text(trap)
        quick = {"IIHUM_SESSION_TIMEOUT": str(self.session), "IIHUM_PUBLISH_INTERVAL": "0.1"}  # options win
        env = quick | self.env | {"RIG_TRAP": str(path), "PYTHONFAULTHANDLER": "1"}
        worker = self.shop.worker(*self.options, *options, env=env, program=RIGGED)
        worker.trap = path
        return worker

    def lead(self, *options):
        """A worker that has published some input."""
        self.till.sell()
        worker = self.start(*options)
        self.verify()
        return worker

    def drain(self, *options):
        self.start("--drain", *options).finish()

    def sell_and_verify(self):
        self.till.sell()
        return self.verify()

    def verify(self, changes_topic=None):
        """Wait for the workers to catch up, then check."""
        wait_until_published(self.shop, self.rules)
        return check(self.shop, self.rules, changes_topic)

    def set_trap(self, worker, signal, step):
        draft = worker.trap.with_suffix(".draft")
        draft.write_text(f"{signal} {step}")
        draft.rename(worker.trap)

    def lift_trap(self, worker):
        """False if it has sprung."""
        try:
            worker.trap.unlink()
        except FileNotFoundError:
            return False
        return True

    def kill_at(self, worker, step):
        self.set_trap(worker, "SIGKILL", step)
        self.till.sell()
        worker.finish(-9)

    def pause_at(self, worker, step):
        self.set_trap(worker, "SIGSTOP", step)
        self.till.sell()
        worker.wait_for(lambda: worker.paused, f"the worker to pause {step}")

    def owners(self):
        """The process id that holds each shard's lease, as the broker sees it."""
        group = self.shop.admin.describe_consumer_groups([self.shop.group])[self.shop.group].result()
        return {
            place.partition: int(member.client_id.rpartition("-")[2])
            for member in group.members
            for place in member.assignment.topic_partitions
        }

    def refused(self, pattern, *options):
        """Require that a new worker stops with an error that matches, having published nothing."""
        before = len(self.shop.read(self.shop.output))
        require_failure(self.start(*options), pattern)
        assert len(self.shop.read(self.shop.output)) == before


def require_failure(process, pattern, status=1):
    log = process.finish(status).log
    assert re.search(pattern, " ".join(log.split())), process
    assert "Traceback" not in log, process


def shards_led(worker):
    return worker.metric("iihum_shards", role="leader")
