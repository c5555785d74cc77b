"""`produce`, `watch`, `ask` and the example consumer, on a real broker."""

import csv
import json
import signal
import sys
from contextlib import closing
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from rich.console import Console
from rich.live import Live

from tests.processes import ROOT, Process
from tests.shop import parse, triples
from worker.cli.output.screen import Screen
from worker.kafka.clients import Clients
from worker.kafka.placement import MURMUR2, partitions_of
from worker.kafka.sets import SetReader
from worker.settings import Connection

ORDERS = "examples/orders.csv"


@pytest.fixture
def here(iihum, shop, monkeypatch):
    """Runs a command in this process, on the shop's topics."""
    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)
    return iihum


def part(stream, version, number, of, item, **changes):
    pattern = {"items": [item], "utility": version, "support": 1}
    head = {"schema": 1, "stream": stream, "epoch": "e", "version": version, "part": number, "parts": of}
    about = {"published_at": "2027-01-02T09:30:01Z", "query": {"top_k": 9}, "window": None, "offsets": {}}
    figures = {"complete": True, "reason": None, "transactions": 1, "total_utility": 9, "min_utility": 1}
    return f"{stream}/{number}", json.dumps(head | about | figures | {"patterns": [pattern]} | changes)


def publish(shop, *parts):
    for key, value in parts:
        shop.send([value], shop.output, key=key)


def test_produce_creates_the_topic_and_keeps_ids_times_and_amounts(here, shop):
    assert "Sent 120 messages" in here("produce", ORDERS, "--stream", "leeds").log
    messages = shop.read(shop.input)
    assert {(message.key(), message.partition()) for message in messages} == {
        (b"leeds", messages[0].partition())
    }
    assert [parse(message)["id"] for message in messages] == [f"o-{n}" for n in range(1001, 1121)]
    assert parse(messages[0]) == {
        "priced": True,
        "id": "o-1001",
        "time": "2026-11-02T16:13:00.000Z",
        "items": [
            {"item": "pasta", "revenue": Decimal("1.85"), "quantity": 1},
            {"item": "pesto", "revenue": Decimal("7.2"), "quantity": 2},
            {"item": "POSTAGE", "revenue": Decimal("4.95"), "quantity": 1},
        ],
    }


@pytest.mark.parametrize("file", [ORDERS, "examples/orders.jsonl"])
def test_produce_keys_by_order_for_a_worker_that_spreads(here, shop, file):
    shop.create(partitions=3)
    assert "give one of them" in here("produce", file, "--spread", "--stream", "a", status=2).log
    here("produce", file, "--spread")
    messages = shop.read(shop.input)
    assert all(message.key().decode() == parse(message)["id"] for message in messages)
    for partition in range(3):
        keys = [message.key() for message in messages if message.partition() == partition]
        assert set(partitions_of(keys, MURMUR2, 3)) == {partition}


def test_produce_sends_json_as_written_and_in_order_over_many_partitions(here, shop):
    shop.create(partitions=4)
    lines = [
        b'{"id": %d, "status": "test", "items": [{"item": "A", "quantity": 3}]}' % n for n in range(30_000)
    ]
    here("produce", "-", stdin=b"\n".join(lines))
    assert [message.value() for message in shop.read(shop.input)] == lines


@pytest.mark.parametrize("options", [(), ("--lines", "--item-field", "sku")])
def test_produce_keeps_a_files_keys_and_tombstones(here, shop, options):
    pairs = [(b'{"line_id":1}', b'{"order_id":7,"sku":"tea","price":2}'), (b'{"line_id":1}', None)]
    text = b"".join(b"%s\t%s\n" % (key, value or b"null") for key, value in pairs)
    assert "would replace the keys" in here("produce", "-", "--stream", "web", stdin=text, status=2).log
    here("produce", "-", *options, stdin=text)
    assert [(message.key(), message.value()) for message in shop.read(shop.input)] == pairs


def test_produce_sends_nothing_of_a_file_with_a_bad_line(here, shop):
    shop.create()
    text = b'{"items": {"tea": 1}}\n{"items": \n'
    assert "line 2" in here("produce", "-", stdin=text, status=2).log
    assert shop.read(shop.input) == []
    assert "Sent 1 message " in here("produce", "-", "--skip-bad-rows", stdin=text).log


@pytest.mark.parametrize("option", ["--stream-field", "--stream-column"])
def test_produce_picks_one_of_a_files_streams(here, shop, option):
    here("produce", "examples/orders.jsonl", option, "store", "--stream", "web")
    orders = map(json.loads, (ROOT / "examples/orders.jsonl").read_text().splitlines())
    sent = [(message.key(), parse(message)["id"]) for message in shop.read(shop.input)]
    assert sent == [(b"web", order["id"]) for order in orders if order["store"] == "web"]


def test_produce_fails_on_a_refused_message_and_writes_none_after_it(here, shop):
    shop.create(config={"max.message.bytes": "2000"})
    lines = [json.dumps({"id": n, "note": [hash(str(k)) for k in range(500 * (n == 1))]}) for n in range(3)]
    options = ["--kafka", "batch.num.messages=1"]
    log = here("produce", "-", *options, stdin="\n".join(lines).encode(), status=1).log
    assert "too large" in log
    assert [parse(message)["id"] for message in shop.read(shop.input)] == [0]


def test_the_demo_shop_is_sent_until_a_signal(shop):
    feeder = shop.start("produce", "--demo-shop", "--rate", 200)
    feeder.wait_for(lambda: sum(shop.ends().values()), "orders")
    assert feeder.stop() == 0
    assert f"Sent {sum(shop.ends().values()):,} messages" in feeder.log


def test_watch_gives_the_latest_whole_committed_set_of_each_stream(here, shop):
    shop.create(shop.output)
    publish(shop, part("a/b", 1, 3, 3, "stale"), part("a/b", 2, 1, 2, "x"), part("c", 7, 1, 1, "z"))
    publish(shop, part("a/b", 2, 2, 2, "y"), ("a/b/3", None))
    aborter = Producer(shop.client | {"transactional.id": shop.group})
    aborter.init_transactions()
    aborter.begin_transaction()
    aborter.produce(shop.output, *reversed(part("c", 8, 1, 1, "aborted")))
    aborter.flush()
    aborter.abort_transaction()

    lines = here("watch", "--once", "--format", "jsonl").lines
    assert [(line["stream"], *line["items"]) for line in lines] == [("a/b", "x"), ("a/b", "y"), ("c", "z")]
    assert here("watch", "--once", "--format", "jsonl", "--stream", "c").lines == [
        {"items": ["z"], "utility": 7, "support": 1}
    ]
    assert "stream a/b, version 2: 2 patterns" in here("watch", "--once").output
    assert "no pattern set" in here("watch", "--once", "--stream", "a", "--wait", 0, status=1).log

    with Process([sys.executable, "examples/consumer.py", shop.address, shop.output], shop.folder) as example:
        example.wait_for(lambda: "['y']" in example.output, "the joined set")
        assert example.output.splitlines() == [
            *("'c' version 7: 1 patterns, complete", "  7 ['z']"),
            *("'a/b' version 2: 2 patterns, complete", "  2 ['x']", "  2 ['y']"),
        ]


def test_the_live_table_drops_a_stream_whose_set_is_withdrawn(shop):
    shop.create(shop.output)
    publish(shop, part("north", 1, 1, 1, "tea"), part("south", 1, 1, 1, "jam"), part("west", 1, 1, 1, "ham"))
    with closing(
        SetReader(Clients(Connection(brokers=shop.address)), shop.group, shop.output, None)
    ) as reader:
        live = Live(console=Console(height=100))
        screen = Screen(live, {}, None)

        def shown():
            for message in reader.poll(0.05):
                screen.add(message)
            screen.drop(reader.withdrawn)
            screen.refresh("", "")
            with live.console.capture() as drawn:
                live.console.print(live.renderable)
            return [item for item in ("tea", "jam", "ham", "oats") if item in drawn.get()]

        shop.wait_until(lambda: shown() == ["tea", "jam", "ham"], "every set")
        publish(shop, ("north/1", None), ("south/2", None), ("west/1", None), part("west", 1, 1, 1, "oats"))
        shop.wait_until(lambda: shown() == ["jam", "oats"], "north to go")


def test_watch_waits_for_the_topic_then_writes_every_set_once_whole(shop):
    watch = shop.start("watch", "--format", "json")
    watch.wait_for_log("Watching")
    shop.create(shop.output)
    publish(shop, part("s", 1, 1, 1, "w"))
    watch.wait_for(lambda: watch.output, "the first set")
    publish(
        shop,
        part("s", 2, 1, 2, "x"),
        part("s", 2, 2, 2, "y"),
        part("s", 3, 1, 1, "z"),
        part("s", 4, 1, 2, "half"),
    )
    watch.wait_for(lambda: '"z"' in watch.output, "the third set")
    assert watch.stop(signal.SIGINT) == 0
    sets = map(json.loads, watch.output.splitlines())
    assert [[pattern["items"][0] for pattern in whole["patterns"]] for whole in sets] == [
        ["w"],
        ["x", "y"],
        ["z"],
    ]


@pytest.mark.parametrize(
    ("record", "status", "said"),
    [
        (part("s", 1, 1, 1, "x", complete=False, reason="time ran out"), 3, "Not complete: time ran out"),
        (part("s", 1, 1, 1, "x", schema=2), 1, "has schema 2"),
        (("order", '{"items": {}}'), 1, "offset 0 holds something other than a pattern set"),
    ],
)
def test_watch_says_what_is_wrong_with_a_set(here, shop, record, status, said):
    shop.create(shop.output)
    publish(shop, record)
    assert said in here("watch", "--once", "--format", "jsonl", status=status).log


def test_watch_and_ask_write_what_mine_does(here, shop):
    everything = ["--min-utility", "0.01", "--explain"]
    here("produce", ORDERS)
    shop.worker(*everything)
    shop.wait_for_set(120)
    mined = here("mine", ORDERS, *everything, "--format", "jsonl").lines
    assert here("watch", "--once", "--format", "jsonl").lines == mined
    assert triples(here("ask", "--min-utility", "0.01", "--format", "jsonl").lines) == triples(mined)
    for options in (
        "--format csv --explain --top-k 20",
        "--format spmf --include wine",
        "--explain --rows 5",
    ):
        asked, expected = (here(*command, *options.split()).output for command in (["ask"], ["mine", ORDERS]))
        assert asked == expected
    assert "Not complete" in here("ask", *everything, "--max-patterns", 3, status=3).output
    assert "no stream 'leeds'" in here("ask", "--stream", "leeds", status=2).log


def test_a_question_is_answered_once_and_with_only_what_is_shown(here, shop):
    shop.create()
    shop.send([{"items": {f"item-{n}": 1 for n in range(14)}}])
    shop.worker("--top-k", 1)
    shop.wait_for_set(1)
    assert "and 16,382 more" in here("ask", "--min-utility", 1, "--rows", 1).output
    questions, answers = f"{shop.group}-questions", f"{shop.group}-answers"
    asked = shop.read(questions)[0]
    shop.send([asked.value()] * 3, questions, key=asked.key().decode())  # repeats that come late
    here("ask", "--top-k", 1)  # it waits its turn behind them
    parts = [m.value() for m in shop.read(answers) if m.key() == asked.key() and b'"patterns"' in m.value()]
    assert [len(part) < 2000 for part in parts] == [True]


def test_views_give_through_the_worker_what_they_give_from_the_file(here, shop, tmp_path):
    config = tmp_path / "views.toml"
    config.write_text('stream-field = "stream"\n' + (ROOT / "examples/views.toml").read_text())
    here("produce", ORDERS, "--stream-column", "store", "--catalog", "examples/catalog.csv")
    catalog = tmp_path / "names.csv"
    rows = csv.reader((ROOT / "examples/catalog.csv").read_text().splitlines())
    catalog.write_text("".join(f'{item},"{label}",{category}\n' for item, label, _, category in rows))
    shop.worker("--config", config, "--catalog", catalog)
    cart = ["--cart", "olives", "--format", "jsonl", "--view", "fortnight", "--stream", "web"]
    for choice in (["--view", "chain"], ["--view", "fortnight", "--stream", "web"]):
        mined = here("mine", ORDERS, "--config", "examples/views.toml", *choice, "--format", "jsonl").lines
        wanted = [{name: value for name, value in line.items() if name != "stream"} for line in mined]
        watch = ["watch", "--once", "--wait", 60, *choice, "--format", "jsonl"]
        shop.wait_until(lambda watch=watch, wanted=wanted: here(*watch).lines == wanted != [], "the last set")
        for known in ([], ["--config", config]):
            assert here("ask", *known, *choice, "--format", "jsonl").lines == wanted
    suggested = here("recommend", ORDERS, "--config", "examples/views.toml", *cart).lines
    assert here("recommend", "--exclude", "POSTAGE", *cart).lines == suggested != []
    assert "view chain, stream total" in here("ask", "--total").output
    assert "Wine" in here("ask", "--stream", "web", "--level", "category", "--top-k", 9).output
    assert "'north', 'south', 'web'" in here("ask", "--view", "fortnight", status=2).log
    assert "views are 'fortnight', 'chain'" in here("ask", "--view", "day", status=2).log
