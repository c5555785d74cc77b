"""Workers die, freeze, come and go, and a reader of the output cannot tell."""

import gzip
import signal
from collections import Counter

import pytest

from tests.data import data_file, digest, expected_rows
from tests.faults.topics import transactional
from tests.faults.workers import COMMIT_STEPS, RIGGED, Workers, shards_led
from tests.processes import Process
from tests.shop import triples

pytestmark = pytest.mark.faults


def test_kill_at_each_step_of_a_commit(crew, shop):
    crew.session = 1
    worker = crew.lead()
    for step in COMMIT_STEPS:
        crew.kill_at(worker, step)
        worker = crew.start()
        crew.verify()
    assert all(shop.uncommitted(topic) for topic in (shop.changelog, shop.rejected, shop.output))


def test_kill_at_each_step_of_a_takeover(crew):
    crew.session = 1
    crew.kill_at(crew.lead(), "before commit_transaction")
    for step in ("after init_transactions", "after produce changelog", "before send_offsets_to_transaction"):
        crew.start(trap=f"SIGKILL {step}").finish(-signal.SIGKILL)
    crew.start()
    crew.verify()


@pytest.mark.parametrize(("name", "share"), [("retail.txt.gz", "0.2%"), ("journey.txt.gz", "0.1%")])
def test_public_data_ends_in_its_digest_after_a_kill(crew, shop, tmp_path, name, share):
    path = data_file(name)
    (row,) = (
        row for row in expected_rows() if (row["file"], row["options"]) == (name, f"--min-share {share}")
    )
    crew.options = ["--min-share", share]
    lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
    first, second = tmp_path / "first.txt", tmp_path / "second.txt"
    first.write_bytes(b"".join(lines[:50_000]))
    second.write_bytes(b"".join(lines[50_000:]))

    shop.iihum("produce", first)
    worker = crew.start()
    shop.wait_for_set(50_000)
    crew.set_trap(worker, "SIGKILL", "before commit_transaction")
    shop.iihum("produce", second)
    worker.finish(-signal.SIGKILL)
    crew.drain()
    sets = shop.sets()
    assert sets[-1]["complete"]
    assert digest(triples(sets[-1]["patterns"])) == row["digest"]
    assert [each["version"] for each in sets] == list(range(1, len(sets) + 1))


def test_a_standby_is_warm_and_takes_over(crew):
    crew.session = 3
    first = crew.lead()
    second, third = crew.start().wait_until_ready(), crew.start().wait_until_ready()
    transactions = crew.sell_and_verify().transactions
    for standby in (second, third):
        standby.wait_for(
            lambda standby=standby: standby.metric("iihum_stored_transactions") == transactions,
            "the standby to hold what the leader holds",
        )
    assert [worker.leading for worker in (first, second, third)] == [True, False, False]

    crew.kill_at(first, "before commit_transaction")
    crew.verify()
    (heir,) = (worker for worker in (second, third) if worker.leading)
    crew.till.sell()
    assert heir.stop() == 0
    crew.verify()


@pytest.mark.parametrize(
    "step", ["before begin_transaction", "after produce out", "before commit_transaction"]
)
def test_a_paused_leader_is_fenced_when_it_wakes(crew, shop, step):
    old = crew.lead()
    new = crew.start().wait_until_ready()
    crew.pause_at(old, step)
    crew.verify()
    before = shop.read(shop.output, "read_uncommitted")

    old.resume()
    old.wait_for(lambda: old.metric("iihum_commit_failures_total"), "the stale commit to fail")
    old.wait_until_ready()
    assert len(shop.read(shop.output, "read_uncommitted")) == len(before)
    crew.sell_and_verify()
    shop.wait_until(lambda: old.leading + new.leading == 1, "exactly one leader")


def test_a_leader_that_is_fenced_but_keeps_its_lease_leads_again(crew, shop):
    worker = crew.lead()
    transactional(shop, f"{shop.group}-0")  # as a worker would that froze just before its claim
    crew.sell_and_verify()
    assert worker.metric("iihum_commit_failures_total") >= 1


def test_a_replay_that_is_killed_sends_each_message_once(crew, shop, tmp_path):
    shop.send([b"not JSON"] * 5)
    crew.drain()
    for step in ("before commit_transaction", "after commit_transaction"):
        (trap := tmp_path / "trap").write_text(f"SIGKILL {step}")
        with Process([*RIGGED, "replay"], tmp_path, shop.env | {"RIG_TRAP": str(trap)}) as replay:
            replay.finish(-signal.SIGKILL)
    shop.iihum("replay")
    replays = f"{shop.group}-replays"
    shop.wait_until(lambda: len(shop.read(replays)) >= 5, "the replayed messages")
    assert (len(shop.read(replays)), len(shop.read(shop.input))) == (5, 5)


def test_a_commit_that_outlasts_the_transaction_timeout_is_done_again(crew, shop):
    crew.session = 60  # so that it keeps its lease
    worker = crew.lead("--transaction-timeout", 2)
    crew.pause_at(worker, "after produce out")
    shop.send([None], shop.output, key="default/99")  # readable once the broker has aborted the commit
    shop.wait_until(lambda: shop.read(shop.output)[-1].key() == b"default/99", "the broker to abort")
    worker.resume()
    crew.verify()
    assert worker.metric("iihum_commit_failures_total") >= 1


class TestKeyedShards:
    @pytest.fixture
    def crew(self, shop):
        return Workers(shop, partitions=6, keyed=True, keys=[f"store-{n}" for n in range(24)])

    def settled(self, crew, *workers):
        """Each shard's owner, once these workers lead equal numbers of them."""

        def even():
            owners = crew.owners()
            fair = {worker.popen.pid: 6 // len(workers) for worker in workers}
            is_led = all(shards_led(worker) == 6 // len(workers) for worker in workers)
            return is_led and Counter(owners.values()) == fair and owners

        return crew.shop.wait_until(even, "the shards to spread evenly")

    def test_spread_and_move_only_when_they_must(self, crew):
        crew.session = 20  # so that nothing but joining and leaving moves a shard
        first = crew.lead()
        second = crew.start()
        two = self.settled(crew, first, second)
        crew.sell_and_verify()

        third = crew.start()
        three = self.settled(crew, first, second, third)
        crew.sell_and_verify()
        assert {three[shard] for shard in two if three[shard] != two[shard]} == {third.popen.pid}

        assert first.stop() == 0
        after = self.settled(crew, second, third)
        crew.sell_and_verify()
        assert {three[shard] for shard in three if after[shard] != three[shard]} == {first.popen.pid}
        assert [worker.metric("iihum_takeovers_total") for worker in (second, third)] == [3 + 1, 2 + 1]

    def test_a_key_that_strays_to_another_workers_shard_is_rejected_there(self, crew, shop):
        crew.session = 20
        owners = self.settled(crew, crew.start(), crew.start())
        other = next(shard for shard in owners if owners[shard] != owners[0])
        shop.send([{"items": {"tea": 1}}] * 2, key="north", partition=0)
        shop.wait_for_set(2, "north")
        shop.send([{"items": {"tea": 5}}], key="north", partition=other)
        [stray] = shop.wait_until(lambda: shop.read(shop.rejected), "the rejection")
        assert dict(stray.headers())["reason"] == b"split_stream"
        assert shop.sets("north")[-1]["total_utility"] == 2

    def test_move_in_the_middle_of_a_batch(self, crew):
        first = crew.lead()
        crew.pause_at(first, "after produce out")
        second = crew.start()
        crew.verify()

        first.resume()  # it takes half of them back while both are busy

        def has_moved_under_load():
            crew.till.sell(50)
            return first.metric("iihum_takeovers_total") > 6 and shards_led(first) == shards_led(second) == 3

        first.wait_for(has_moved_under_load, "shards to move back")
        crew.kill_at(second, "before commit_transaction")
        crew.verify()
