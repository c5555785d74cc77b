"""Brokers go away, searches drag on, memory runs out, and workers are told to stop.

The first test takes a broker away and the last brings it back, so that the others fill that minute.
"""

import random
import signal
import sys
import time

import pytest

from tests.broker import QUICK_RESTART, JarBroker
from tests.faults.topics import leave_open, transactional
from tests.faults.workers import Workers, require_failure
from tests.processes import PATIENCE
from tests.shop import Shop, triples

pytestmark = pytest.mark.faults

STOP_SECONDS = 10
# A worker that commits after each batch, and stands still once it has counted 150,000 orders of its history.
STOPS_IN_HISTORY = (
    sys.executable,
    "-c",
    """
import sys, threading, time, worker.cli
from worker.kafka.backfill import Backfill

def advance(backfill, usual=Backfill.advance):
    usual(backfill)
    time.sleep(1.1)  # a leader that is behind commits every second
    if backfill.progress["rows"] > 100_000:
        print("stopped in the history", file=sys.stderr, flush=True)
        threading.Event().wait()

Backfill.advance = advance
worker.cli.main()
""",
)


def is_cut_off(worker):
    return worker.get("/readyz")[0] == 503 and not worker.metric("iihum_broker_reachable")


def hard_orders():
    """Long baskets with gains and losses, which no bound can prune."""
    dice = random.Random(7)
    baskets = (dice.sample(range(200), 120) for _ in range(300))
    return [{"items": {str(item): dice.randint(-1000, 1000) for item in basket}} for basket in baskets]


@pytest.fixture(scope="module")
def outage(own_broker, tmp_path_factory):
    """A leader in the middle of a commit, and a standby, whose broker has just been killed."""
    broker = own_broker()
    with Shop(broker.address, tmp_path_factory.mktemp("outage"), tidy=False) as shop:
        crew = Workers(shop)
        workers = crew.lead(), crew.start().wait_until_ready()
        crew.pause_at(workers[0], "before commit_transaction")
        broker.stop()
        workers[0].resume()
        yield broker, crew, workers, time.monotonic()


def test_without_a_broker_workers_are_healthy_but_not_ready(outage):
    for worker in outage[2]:
        worker.wait_for(lambda worker=worker: is_cut_off(worker), "the worker to notice")
        assert worker.get("/healthz")[0] == 200


class TestBrokerTrouble:
    @pytest.fixture(scope="class")
    @classmethod
    def broker(cls, own_broker):
        return own_broker(lambda folder: JarBroker(folder, settings=QUICK_RESTART))

    def test_a_restart_is_survived(self, broker, crew):
        worker = crew.lead()
        crew.till.sell()
        broker.stop(signal.SIGTERM)
        broker.start()
        crew.sell_and_verify()
        worker.wait_until_leading()

    def test_an_idle_leader_goes_on_after_its_broker_is_killed(self, broker, crew):
        crew.session = 60  # so that the same writer makes the next commit
        worker = crew.lead()
        broker.stop()
        broker.start()
        crew.sell_and_verify()
        assert "did not accept the input offsets" not in worker.log

    def test_offsets_that_are_never_taken_do_not_stall_the_leader(self, crew):
        worker = crew.lead()
        crew.set_trap(worker, "HANG", "before send_offsets_to_transaction")
        crew.sell_and_verify()
        assert "did not accept the input offsets" in worker.log

    def test_a_commit_that_times_out_and_then_succeeds_counts_once(self, broker, crew):
        crew.session = 60
        worker = crew.lead("--transaction-timeout", 2)
        crew.pause_at(worker, "before commit_transaction")
        broker.process.pause()  # the request will wait in its socket
        try:
            worker.resume()
            worker.wait_for(lambda: worker.metric("iihum_commit_failures_total"), "the worker to give up")
        finally:
            broker.process.resume()
        crew.sell_and_verify()

    def test_sigterm_while_cut_off(self, broker, crew):
        workers = crew.lead(), crew.start().wait_until_ready()
        crew.pause_at(workers[0], "after produce out")
        broker.process.pause()  # silence is harder than a refusal
        try:
            workers[0].resume()
            workers[1].wait_for(lambda: is_cut_off(workers[1]), "the worker to notice")
            deadline = time.monotonic() + STOP_SECONDS
            for worker in workers:
                worker.popen.terminate()
            for worker in workers:
                worker.finish(0, deadline - time.monotonic())
        finally:
            broker.process.resume()
        crew.start()
        crew.verify()


class TestLongSearch:
    @pytest.fixture
    def crew(self, crew):
        crew.options = ["--top-k", 10]
        return crew

    def test_it_costs_neither_the_lease_nor_the_commit(self, crew, shop):
        crew.session = 3
        limits = "--transaction-timeout", 3, "--kafka", "max.poll.interval.ms=3000"
        worker = crew.start("--max-seconds", 6, *limits).wait_until_leading()
        owners, failures = crew.owners(), worker.metric("iihum_commit_failures_total")
        shop.send([{"transactions": hard_orders()}])
        assert not shop.wait_for_set(300)["complete"]
        assert worker.metric("iihum_stage_seconds_sum", stage="search") > 3
        assert crew.owners() == owners
        assert worker.metric("iihum_takeovers_total") == 1
        assert worker.metric("iihum_commit_failures_total") == failures

    def test_sigterm_ends_it(self, crew, shop):
        shop.send([{"transactions": hard_orders()}])
        worker = crew.start("--max-seconds", 600).wait_until_leading()
        busy = worker.metric("process_cpu_seconds_total") + 2
        worker.wait_for(
            lambda: worker.metric("process_cpu_seconds_total") > busy, "the search to be under way"
        )
        assert worker.stop(seconds=STOP_SECONDS) == 0

        crew.drain("--max-size", 1)
        assert shop.sets()[-1]["transactions"] == 300


def test_sigterm_while_recovering(crew, shop):
    crew.till.sell()
    crew.drain()
    crew.till.sell()
    obstacle = transactional(shop, f"{shop.group}-other")  # recovery cannot pass its open transaction
    leave_open(obstacle, shop.changelog, [(b"state", b"never committed")])
    worker = crew.start()
    worker.wait_for(lambda: "recovering" in worker.get("/readyz")[1], "recovery to begin")
    assert worker.get("/healthz")[0] == 200
    assert not worker.leading
    assert worker.stop(seconds=STOP_SECONDS) == 0

    obstacle.abort_transaction(PATIENCE)
    crew.drain()
    crew.verify()


def test_kill_9_midway_through_the_history(shop, tmp_path):
    """The orders have no ids, so one that counted twice would show."""
    path, count = tmp_path / "baskets.txt", 400_000
    path.write_text("".join(f"1 {2 + number % 7}:3:1 2\n" for number in range(count)))
    shop.create()
    options = "--history", path, "--top-k", 1, "--max-size", 1
    worker = shop.worker(*options, program=STOPS_IN_HISTORY)
    worker.wait_for(lambda: "stopped in the history" in worker.log, "part of the history")
    worker.kill()
    assert "counting its history: 100,000 orders" in shop.iihum("status").output
    shop.worker("--drain", *options).finish()
    last = shop.sets()[-1]
    assert (last["transactions"], triples(last["patterns"])) == (count, [(("1",), count, count)])


def test_at_max_memory_a_worker_stops_consuming_and_loses_nothing(crew, shop):
    crew.options = ["--top-k", 3, "--max-size", 1]
    sent = 0

    def send():  # new names, which cost far more memory than amounts do
        nonlocal sent
        names = [f"{number:0200}" for number in range(sent * 20, (sent + 1000) * 20)]
        shop.send([{"items": dict.fromkeys(names[at : at + 20], 1)} for at in range(0, len(names), 20)])
        sent += 1000

    send()
    probe = crew.start()
    shop.wait_for_set(sent)
    limit = int(probe.metric("iihum_memory_bytes")) + (40 << 20)
    probe.stop()

    worker = crew.start("--max-memory", limit).wait_until_leading()
    assert worker.metric("iihum_memory_limit_bytes") == limit

    def is_full():
        if worker.metric("iihum_transactions_total") + 2000 >= sent:
            send()
        return worker.metric("iihum_paused", cause="memory")

    worker.wait_for(is_full, "memory to run out")
    send()
    worker.wait_for_log("stopped consuming")
    worker.wait_for(lambda: worker.metric("iihum_consumer_lag") >= 1000, "the lag to show")
    assert worker.get("/healthz")[0] == 200
    assert worker.stop() == 0
    assert shop.sets()[-1]["transactions"] < sent

    require_failure(crew.start("--window", 500), "--shorten-window")
    crew.drain()
    assert shop.sets()[-1]["total_utility"] == sent * 20
    crew.drain("--window", 500, "--shorten-window", "--max-memory", limit)
    assert shop.sets()[-1]["total_utility"] == 500 * 20


def test_after_a_minute_without_a_broker_workers_resume(outage):
    broker, crew, workers, since = outage
    time.sleep(max(0, since + 60 - time.monotonic()))
    for worker in workers:
        worker.wait_for(lambda worker=worker: is_cut_off(worker), "the worker to be cut off")
        assert worker.get("/healthz")[0] == 200
    broker.start()
    crew.sell_and_verify()
    for worker in workers:
        worker.wait_until_ready()
        assert len(worker.log.splitlines()) < 40, worker
    crew.shop.wait_until(lambda: sum(worker.leading for worker in workers) == 1, "exactly one leader")
