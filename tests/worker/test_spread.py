"""Views that span the shards: each set is that of all input up to its offsets."""

import time
from collections import deque
from datetime import datetime, timedelta
from functools import partial
from random import Random

import pytest

from miner import Query
from miner.common.times import spell_time
from miner.errors import BadSetting
from miner.question import Question, resolve
from miner.view import View
from tests.formats.test_layouts import segment
from tests.oracle import answer
from tests.processes import wait_for
from tests.shop import triples
from tests.worker.running import ask
from tests.worker.shard import FirstToAsk, Led
from worker.kafka.placement import PARTITIONERS, partitions_of

SHARDS, START, HOUR = 3, 1_600_000_000, 3600
DAY = timedelta(days=1)


class LocalRounds:
    """Stands in for `Rounds`. A shard that is `away` is not waited for."""

    shards = SHARDS

    def __init__(self):
        self._requests, self.away = [deque() for _ in range(SHARDS)], set()

    def ask(self, request, shards, stop, timeout):
        reports, here = {}, set(range(shards)) - self.away
        for shard in here:
            self._requests[shard].append((request, partial(reports.__setitem__, shard)))
        while here - self.away - reports.keys() and not stop.is_set():
            time.sleep(0.001)
        return dict(reports)

    def take(self, shard):
        waiting = self._requests[shard]
        return [waiting.popleft() for _ in range(len(waiting))]


class Group:
    """Shard 0's coordinator has its thread; the leaders step only in `until`."""

    def __init__(self, **given):
        self.rounds, self.sent = LocalRounds(), [[] for _ in range(SHARDS)]
        self._given = given | {"key_owners": FirstToAsk(), "rounds": self.rounds, "publish_interval": 0}
        self.shards = [Led(shard=shard, **self._given) for shard in range(SHARDS)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.shards[0].leader.close()

    def send(self, shard, key, order):
        self.shards[shard].source.send(order, key=str(key).encode())
        self.sent[shard].append(order)

    def take_over(self, shard):
        self.shards[shard].leader.close()
        self.shards[shard] = Led(self.shards[shard], shard=shard, **self._given)

    def step(self):
        for shard in set(range(SHARDS)) - self.rounds.away:
            self.shards[shard].now += 1
            self.shards[shard].leader.step()

    def until(self, condition):
        wait_for(lambda: self.step() or condition(), "the shards", pause=0.001)

    def drain(self):
        self.until(lambda: all([led.leader.drain({0: len(led.source.messages)}) for led in self.shards]))  # noqa: C419

    def expected(self, whole, view, stream=None):
        """By enumeration, for the input up to the set's offsets. A store's window ends where it says."""
        counted = {}
        for shard, orders in enumerate(self.sent):
            for order in orders[: whole["offsets"].get(str(shard), 0)]:
                counted[order["id"]] = order
        orders = [o for o in counted.values() if o.get("op") != "cancel" and stream in (None, o.get("store"))]
        if not view.window:
            return answer([order["items"] for order in orders], view.query)
        sent = [o for shard, own in enumerate(self.sent) for o in own[: whole["offsets"].get(str(shard), 0)]]
        end = max((order.get("time", 0) for order in sent), default=0)
        end, length = _seconds(whole["window"]["through"]) if stream else end, view.window.total_seconds()
        now, before = (
            [o["items"] for o in orders if 0 <= end - back - o["time"] < length] for back in (0, length)
        )
        return answer(now, view.query, previous=before)


def _seconds(text):
    return datetime.fromisoformat(text).timestamp() if text else 0


def home(key):
    return int(partitions_of([str(key).encode()], next(iter(PARTITIONERS)), SHARDS)[0])


def order(random, number):
    items = {item: random.randint(-3, 9) for item in random.sample("abcdefg", random.randint(1, 4))}
    return {"id": number, "time": START + number * HOUR // 6, "items": items}


@pytest.mark.parametrize(
    "views",
    [
        (View(name="all"), View(name="over", query=Query(min_share="3%", closed=True))),
        (
            View(name="day", query=Query(top_k=7), window=DAY),
            View(name="up", query=Query(rank="rise"), window=DAY / 2),
        ),
    ],
)
def test_every_spread_set_is_exact_at_its_offsets_through_cancels_and_takeovers(views):
    random = Random(3)
    with Group(spread=True, views=views, batch_size=17) as group:
        for number in range(360):
            group.send(home(number), number, order(random, number))
            if number % 9 == 8:
                group.send(home(number - 5), number - 5, {"id": number - 5, "op": "cancel"})
            if number % 4 == 0:
                group.step()
                time.sleep(0.01)  # so that input arrives during rounds
            if number % 90 == 89:
                group.take_over(number // 90 % SHARDS)
                before = len(group.shards[0].sets(views[0].name))
                group.until(lambda: len(group.shards[0].sets(views[0].name)) > before)  # noqa: B023
        group.drain()
    for view in views:
        sets = group.shards[0].sets(view.name)
        assert [whole["version"] for whole in sets] == list(range(1, len(sets) + 1))
        for whole in sets:
            assert (whole["stream"], whole["complete"]) == ("default", True)
            assert triples(whole["patterns"]) == group.expected(whole, view)
        assert sets[-1]["offsets"] == {str(shard): len(sent) for shard, sent in enumerate(group.sent)}
        assert sets[-1]["patterns"]
        assert not view.window or _seconds(sets[-1]["window"]["through"]) == START + 359 * HOUR // 6
        assert not any(led.sets(view.name) or led.rejected() for led in group.shards[1:])


def test_a_message_in_the_wrong_partition_does_not_count_twice():
    with Group(spread=True, top_k=1) as group:
        for number in range(60):
            group.send(home(number), number, {"id": number, "items": {"tea": 1}})
        group.drain()
        group.send(wrong := (home(7) + 1) % SHARDS, 7, {"id": 7, "items": {"tea": 1}})
        group.send(home(99), 99, {"id": 99, "items": {"jam": 99}})
        group.until(lambda: group.shards[0].latest()["default"]["patterns"][0]["items"] == ["jam"])
    assert group.shards[0].latest()["default"]["transactions"] == 61
    [rejected] = group.shards[wrong].written("iihum-rejected")
    assert (rejected.headers["reason"], rejected.headers["shard"]) == ("split_stream", str(home(7)))


def test_keyed_streams_share_a_clock_and_their_total_stands_while_a_shard_is_away():
    stores, total = (
        View(name="stores", query=Query(top_k=3), window=DAY),
        View(name="chain", window=DAY, total=True),
    )
    random = Random(1)
    with Group(keyed=True, views=(stores, total)) as group:
        first = group.shards[0]
        for number in range(300):
            shard = number % (3 if number < 120 else 2)  # the third store sells nothing after the first day
            group.send(shard, shard, order(random, number) | {"store": str(shard)})
        group.drain()
        assert group.shards[2].latest("stores")["2"]["transactions"] == 0
        for shard, led in enumerate(group.shards):
            whole = led.latest("stores")[str(shard)]
            assert triples(whole["patterns"]) == group.expected(whole, stores, str(shard))
            assert whole["window"] == first.latest("chain")["total"]["window"]

        group.rounds.away.add(2)
        group.until(lambda: first.metric("spread_missing_shards") == 1)
        standing = first.latest("chain")
        group.send(0, 0, order(random, 300) | {"store": "0"})
        group.until(lambda: first.latest("stores")["0"]["offsets"] == {"0": len(group.sent[0])})
        assert first.latest("chain") == standing
        group.rounds.away.clear()
        group.until(lambda: first.latest("chain") != standing and not first.metric("spread_missing_shards"))
    whole = first.latest("chain")["total"]
    assert (whole["transactions"], triples(whole["patterns"])) == (144, group.expected(whole, total))


def test_a_return_and_a_cancel_belong_to_the_shard_of_their_order():
    with Group(spread=True, layout="segment", top_k=1) as group:
        for number in map(str, range(12)):
            events = ["Order Completed", "Order Refunded", "Order Cancelled"][: 1 + int(number) % 3]
            for event in events:
                group.send(home(number), number, segment(event, number))
        group.drain()
        assert [led.rejected() for led in group.shards] == [[]] * SHARDS
        assert group.shards[0].latest()["default"]["transactions"] == 4 + 4 * 2


def test_shards_that_count_in_different_currencies_are_not_added_up():
    with Group(keyed=True, total=True, top_k=1, currency_field="currency") as group:
        for shard, currency in enumerate(["EUR", "USD"]):
            group.send(shard, shard, {"currency": currency, "items": {"tea": 1}})
        group.drain()
    whole = group.shards[0].latest()["total"]
    assert (whole["complete"], whole["patterns"]) == (False, [])
    assert "EUR and USD" in whole["reason"]


def test_a_total_of_a_view_of_stores_is_sent_to_the_view_that_adds_up_the_shards():
    views = View(name="stores"), View(name="chain", total=True)
    replicas = Led(key_owners=FirstToAsk(), keyed=True, views=views).questions.replicas
    with pytest.raises(BadSetting, match="Give chain as view"):
        replicas.find(resolve(Question(view="stores", total=True), replicas))


def test_a_question_with_until_ends_at_the_newest_order_of_all_shards_before_it(shop, work):
    orders = [{"id": n, "time": START + n * HOUR, "items": {"tea": n}} for n in range(1, 40)]
    shop.create(partitions=3)
    shop.send_each((order, {"key": str(order["id"])}) for order in orders)
    work.start(spread=True, window=DAY, top_k=1)
    shop.wait_for_set(24)
    query = Query(top_k=1, until=spell_time(1000 * (START + 30 * HOUR + HOUR // 2)))
    [whole] = ask(work.connection, work.topics, query, "default")
    assert (whole["transactions"], whole["total_utility"]) == (24, sum(range(7, 31)))
    [total] = ask(work.connection, work.topics, query, total=True)
    assert (total["stream"], total["patterns"]) == ("total", whole["patterns"])
