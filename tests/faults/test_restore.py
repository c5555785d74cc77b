"""A group moves to another broker."""

import stat
from random import Random

import pytest

from miner import Query
from tests.baskets import basket_maker, messages
from tests.oracle import answer
from tests.shop import Shop, triples
from tests.worker.running import Harness

pytestmark = pytest.mark.faults


@pytest.fixture
def there(own_broker, tmp_path):
    with Shop(own_broker().address, tmp_path) as shop:
        yield shop


@pytest.fixture
def work(shop):
    with Harness(shop) as harness:
        yield harness


def test_a_restore_to_another_broker_and_group_gives_the_same_sets_and_goes_on(shop, work, there, tmp_path):
    basket, file = basket_maker(Random(8)), tmp_path / "shop.backup"
    orders, given = [basket() for _ in range(400)], {"keyed": True, "window": 120, "top_k": 15}
    shop.create(partitions=2)
    sent = [("ab"[n % 2], order | {"id": n}) for n, order in enumerate(messages(orders))]
    shop.send_keyed(sent[:100])
    work.drain(**given)
    shop.send_keyed(sent[100:300])
    worker = work.start(**given).wait_until_published(200)
    assert "Saved 240 transactions" in shop.iihum("backup", file).log
    worker.stop()

    there.create(partitions=2)
    assert "from its beginning" in there.iihum("restore", file).log
    with Harness(there) as other:
        other.drain(**given)
        for stream in "ab":
            assert other.latest()[stream]["patterns"] == work.latest()[stream]["patterns"] != []
        there.send_keyed(sent[290:])  # some again
        assert other.drain(**given).metric("duplicates_total") == 10
        assert triples(other.latest()["b"]["patterns"]) == answer(orders[1::2][-120:], Query(top_k=15))
    assert "has state already" in there.iihum("restore", file, status=1).log
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
