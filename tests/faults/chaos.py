"""Three workers under load, through seeded faults: `python -m tests.faults.chaos --help`."""

import argparse
import random
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from typing import NamedTuple

from tests.broker import QUICK_RESTART, NoBroker, jar_cluster
from tests.faults.checker import Rules, Violation, output_of, require
from tests.faults.rigged import SABOTAGE
from tests.faults.topics import send_with_header_name
from tests.faults.workers import COMMIT_STEPS, Workers, compile_once
from tests.model.model import Settings, View
from tests.processes import PATIENCE, wait_for
from tests.shop import Shop

WORKERS, SESSION = 3, 2
MAX_MEMORY = 600  # MiB
CONFIG = f"""
min-utility = 5
max-size = 4
window = "3d"
max-memory = "{MAX_MEMORY}M"
"""
VIEWS_CONFIG = """
stream-field = "store"
views.stores = {}
views.hour = { window = "1h" }
views.chain = { total = true }
"""
WINDOW = timedelta(days=3)  # about 4,300 orders, so that older ones are deleted during a run
ONE_VIEW = Settings((View(window=WINDOW),))
VIEWS = View("stores", WINDOW), View("hour", timedelta(hours=1)), View("chain", WINDOW, total=True)


class Kind(NamedTuple):
    """A kind of group: its lines of the config file, the same for the checker, and how its input comes."""

    config: str
    rules: Rules
    till: dict


LINES, VERSIONS = Rules(replace(ONE_VIEW, lines=True)), 'version-field = "version"\n'
KINDS = {
    "plain": Kind("", Rules(ONE_VIEW), {"keyed_by": "chance"}),
    "keyed": Kind("keyed = true", Rules(ONE_VIEW, "key"), {"keyed_by": "store"}),
    "spread": Kind(VERSIONS + "spread = true", Rules(ONE_VIEW), {"keyed_by": "id", "edits": "versions"}),
    "lines": Kind('lines = true\nline-id-field = "line"', LINES, {"keyed_by": "chance"}),
    "bare-lines": Kind("lines = true", LINES, {"keyed_by": "chance", "line_ids": False}),
    "views": Kind(
        VERSIONS + VIEWS_CONFIG, Rules(Settings(VIEWS), "store"), {"keyed_by": "chance", "edits": "versions"}
    ),
}
DECK = {  # how many of each fault in every 25
    "bad_batches": 1,
    "large_orders": 1,
    "costly_questions": 2,
    "odd_header": 1,
    "kill": 4,
    "kill_in_commit": 5,
    "terminate": 1,
    "kill_all": 1,
    "pause": 2,
    "pause_in_commit": 3,
    "short_pause": 1,
    "restart_broker": 1,
    "kill_broker": 1,
    "pause_broker": 1,
}


class Chaos:
    """The seed fixes the input and the order of faults. Their timing is the machine's."""

    def __init__(self, brokers, shop, seed, kind, sabotage=None):
        settings, rules, till = KINDS[kind]
        # Long names make the one set of a plain group large enough to be split.
        items = [letter * (300 if kind == "plain" else 8) for letter in "abcdefghijklmnopqr"]
        self.crew = Workers(shop, rules=rules, seed=seed, items=items, **till)
        self.crew.session, self.crew.env = SESSION, {"RIG_SABOTAGE": sabotage or ""}
        (config := shop.folder / "iihum.toml").write_text(CONFIG + settings)
        self.changes = f"{shop.group}-changes"
        self.crew.options = ["--config", config, "--changes-topic", self.changes]
        self.brokers, self.shop, self.seed, self.kind = brokers, shop, seed, kind
        self.dice = random.Random(seed)
        self.workers = [self.start() for _ in range(WORKERS)]
        self.done, self.peak_memory = Counter(), 0

    def start(self):
        patient = "--connect-timeout", PATIENCE  # it may start while the broker is away
        return self.crew.start("--publish-interval", 0.3, "--transaction-timeout", 10, *patient)

    def check_memory(self, worker):
        """By the kernel's own record of the peak, so that no spike falls between two looks."""
        with suppress(FileNotFoundError, ProcessLookupError):
            for peak in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.popen.pid}/status").read_text()):
                self.peak_memory = max(self.peak_memory, int(peak) // 1024)
        require(self.peak_memory < 1.25 * MAX_MEMORY, f"a worker took {self.peak_memory} MiB: {worker!r}")

    def run(self, faults, report=lambda line: None):
        """Apply the faults under load, then check. Returns what was checked."""
        self.crew.till.sell(4000)
        closed, output = Event(), output_of(self.shop, self.crew.rules.settings.views[0])
        with ThreadPoolExecutor(1) as pool, self.shop.reader(output) as self.output:
            load = pool.submit(self.sell_until, closed)
            try:
                for number, fault in enumerate(faults, 1):
                    self.dice = random.Random(f"{self.seed} {number}")
                    if number == 1 or self.dice.random() < 0.75:  # the others strike during a recovery
                        self.wait_for_output()
                    report(f"{number:4} {fault.replace('_', ' ')}")
                    getattr(self, fault)()
                    self.done[fault] += 1
                    for worker in self.workers:
                        require(worker.running, f"a worker ended by itself: {worker!r}")
                        self.check_memory(worker)
            finally:
                closed.set()
            load.result()
        self.crew.till.close()
        checked = self.crew.verify(self.changes)
        for worker in self.workers:
            self.check_memory(worker)
        return checked

    def sell_until(self, closed):
        while not closed.wait(0.2):
            self.crew.till.sell(10)
            for worker in list(self.workers):
                self.check_memory(worker)

    def wait_for_output(self):
        """Wait for a set that is made from now on."""
        since = time.time() * 1000

        def is_fresh():
            messages = self.output.consume(100, 0.02)
            return any(not message.error() and message.timestamp()[1] > since for message in messages)

        try:
            self.shop.wait_until(is_fresh, "output to resume")
        except AssertionError as error:
            raise Violation("\n".join([str(error), *map(repr, self.workers)])) from None

    def victim(self):
        """Mostly one that leads."""
        leaders = [worker for worker in self.workers if worker.leading]
        return self.dice.choice(leaders if leaders and self.dice.random() < 0.85 else self.workers)

    def trapped(self, how):
        """The first worker to reach a step of a commit, where it gets this signal."""
        step = self.dice.choice(COMMIT_STEPS)
        for worker in self.workers:
            self.crew.set_trap(worker, how, step)
        self.shop.wait_until(lambda: not all(worker.trap.exists() for worker in self.workers), step)
        return [worker for worker in self.workers if not self.crew.lift_trap(worker)]

    def replace(self, worker, how=signal.SIGKILL):
        status = worker.stop(how)
        require(status in (0, -how), f"a worker failed as it stopped: {worker!r}")
        self.workers[self.workers.index(worker)] = self.start()

    def bad_batches(self):
        self.crew.till.flood_with_bad_batches()

    def large_orders(self):
        self.crew.till.flood_with_large_orders()

    def odd_header(self):
        """It is written without a client, so it must go to the right broker."""
        cluster = self.shop.admin.list_topics(timeout=PATIENCE)
        broker = cluster.brokers[cluster.topics[self.shop.input].partitions[0].leader]
        leader = SimpleNamespace(input=self.shop.input, address=f"{broker.host}:{broker.port}")
        with self.crew.till.lock:
            send_with_header_name(leader, b"\xff\xfe", self.crew.till.bad_order()["note"].encode())

    def costly_questions(self):
        self.crew.till.sell_long_basket()
        stream = "default" if self.crew.rules.stream == "default" else self.crew.till.keys[0]
        question = {"stream": stream, "query": {"min_utility": 1}, "budget": {"max_seconds": 3}}
        question |= {"view": "stores"} if self.kind == "views" else {}
        keys = [self.dice.randbytes(8).hex() for _ in range(3)]
        with self.crew.till.lock:
            self.shop.send_keyed([(key, question) for key in keys], f"{self.shop.group}-questions")

    def kill(self):
        self.replace(self.victim())

    def terminate(self):
        self.replace(self.victim(), signal.SIGTERM)

    def kill_all(self):
        for worker in self.workers:
            self.replace(worker)

    def kill_in_commit(self):
        for worker in self.trapped("SIGKILL"):
            worker.wait()
            self.replace(worker)

    def freeze(self, processes, seconds):
        for process in processes:
            process.pause()
        time.sleep(seconds)
        for process in processes:
            process.resume()

    def pause(self):
        self.freeze([self.victim()], SESSION + self.dice.uniform(0, 1.5))

    def short_pause(self):
        self.freeze([self.victim()], self.dice.uniform(0.2, SESSION))

    def pause_in_commit(self):
        workers = self.trapped("SIGSTOP")
        wait_for(lambda: all(worker.paused for worker in workers), "the pause")
        self.freeze(workers, SESSION + self.dice.uniform(0, 1.5))

    def pause_broker(self):
        self.freeze([self.dice.choice(self.brokers).process], self.dice.uniform(1, 2 * SESSION))

    def restart_broker(self, how=signal.SIGTERM):
        broker = self.dice.choice(self.brokers)
        broker.stop(how)
        if len(self.brokers) > 1:
            self.wait_for_output()  # the others must be enough
        broker.start()
        wait_for(self.is_replicated, "the broker to catch up")

    def is_replicated(self):
        topics = self.shop.admin.list_topics(timeout=PATIENCE).topics.values()
        return all(
            len(each.isrs) == len(self.brokers) for topic in topics for each in topic.partitions.values()
        )

    def kill_broker(self):
        self.restart_broker(signal.SIGKILL)


def deal(count, seed):
    dice, cards = random.Random(seed), list(Counter(DECK).elements())
    return [fault for _ in range(0, count, len(cards)) for fault in dice.sample(cards, len(cards))][:count]


def run_group(folder, faults, seed, kind, sabotage, brokers):
    began = time.monotonic()
    print(f"{kind}, seed {seed}")
    with (
        jar_cluster(folder, brokers, QUICK_RESTART) as nodes,
        Shop(",".join(node.address for node in nodes), folder, tidy=False) as shop,
    ):
        chaos = Chaos(nodes, shop, seed, kind, sabotage)
        checked = chaos.run(deal(faults, seed), lambda line: print(line, flush=True))
        outputs = [output_of(shop, view) for view in chaos.crew.rules.settings.views]
        aborted = sum(map(shop.uncommitted, (shop.changelog, *outputs, shop.rejected)))
        fenced = sum(worker.log.count("fenced") for worker in shop.processes)
    print(f"PASSED: {kind}, {faults} faults in {time.monotonic() - began:.0f} s")
    figures = (
        dict(sorted(chaos.done.items()))
        | vars(checked)
        | {"aborted records": aborted, "fenced": fenced, "MiB at the peak": chaos.peak_memory}
    )
    print(*(f"{count:10,} {name.replace('_', ' ')}" for name, count in figures.items()), sep="\n")


def main():
    parser = argparse.ArgumentParser(
        description="Kill, pause and cut off three workers, and check the output."
    )
    parser.add_argument("--faults", type=int, default=50, help="for each kind of group (default: 50)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1, help="3 replicates every topic")
    parser.add_argument("--only", choices=KINDS, help="one kind of group (default: each)")
    parser.add_argument("--sabotage", choices=SABOTAGE, help="break the guarantee, to see the checker fail")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    compile_once()
    folder = Path(tempfile.mkdtemp(prefix="iihum-chaos-"))
    try:
        for kind in [given.only] if given.only else KINDS:
            run_group(folder / kind, given.faults, given.seed, kind, given.sabotage, given.brokers)
    except (AssertionError, NoBroker) as error:
        raise SystemExit(f"FAILED: {error}\nThe logs are in {folder}") from None
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
