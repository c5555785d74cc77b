"""Puts a case through the library, `iihum mine` or the worker, and compares the results with the model's."""

import csv
import json
import pickle
from collections import Counter
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from datetime import UTC, datetime
from io import StringIO
from itertools import combinations
from random import Random

import numpy as np

from miner import Catalog, Query, Streams, View
from miner.batch import OFFSET_BITS, UNDATED
from miner.common.hashes import name_hashes
from miner.window import spell_window
from tests.model import model
from tests.model.cases import Limits, as_json, options_of, placed, random_case, shuffled
from tests.shop import whole_sets
from tests.worker.changelog import compacted
from tests.worker.running import Harness, settings
from tests.worker.shard import Led, left_by
from worker.cli import main
from worker.decoding.decoder import make_decoder
from worker.protocol.output import whole
from worker.state.log import Log
from worker.state.records import ShardState

PRESENT = 1_700_000_000_000
QUERIES = {
    False: {"rank": "utility", "min_utility": 1, "max_size": 2},
    True: {"rank": "rise", "min_size": 1, "max_size": 1, "min_support": 1, "top_k": 20},
}
ON_KAFKA = Limits(reuse=False, changing_catalog=True, history=True)
SHARDINGS = {
    "plain": ON_KAFKA,
    "keyed": replace(ON_KAFKA, total_counts=False, loose_cancels=False),
    "spread": replace(ON_KAFKA, counts=False, total_counts=False, streams=False, moves=False),
}


def spelled(time):
    return datetime.fromtimestamp(time / 1000, UTC).isoformat(timespec="milliseconds")


def query_of(view):
    return QUERIES[view.compares] | ({"until": spelled(view.until)} if view.until else {})


def views_of(case):
    return tuple(
        View(
            name=view.name,
            query=Query(**query_of(view)),
            window=view.window,
            total=view.total,
            level="category" if view.by_category else None,
        )
        for view in case.settings.views
    )


def earnings(orders, largest):
    earned = Counter()
    for order in orders:
        for size in range(1, largest + 1):
            for items in combinations(sorted(order.amounts), size):
                earned[items] += sum(map(order.amounts.get, items))
    return earned


def expected(counted, compares):
    now, before = earnings(counted.orders, 2 - compares), earnings(counted.earlier * compares, 1)
    return {
        "transactions": len(counted.orders),
        "total": sum(sum(order.amounts.values()) for order in counted.orders),
        "patterns": {items: now[items] for items in {*now, *before} if now[items] > before[items]},
        "waiting": counted.waiting,
        "complete": counted.is_complete,
        "end": counted.end,
    }


def stated(message):
    """The same, from a published set."""
    end = (message["window"] or {}).get("through")
    return {
        "transactions": message["transactions"],
        "total": message["total_utility"],
        "patterns": {tuple(pattern["items"]): pattern["utility"] for pattern in message["patterns"]},
        "waiting": message["waiting"],
        "complete": message["complete"],
        "end": round(datetime.fromisoformat(end).timestamp() * 1000) if isinstance(end, str) else None,
    }


def compare(case, messages, sets):
    """`sets` has the latest of each view and stream. One that holds nothing need not have any."""
    counts = model.count(messages, case.settings, case.present)
    compares = {view.name: view.compares for view in case.settings.views}
    assert all(stream for _, stream in sets), "a set is of no stream"
    for (view, stream), counted in counts.items():
        wanted = expected(counted, compares[view])
        if (view, stream) in sets or wanted["transactions"] or wanted["waiting"]:
            assert (view, stream) in sets, f"view {view} has no set for {stream}, but should have {wanted}"
            found = stated(sets[view, stream])
            differing = {name: (found[name], wanted[name]) for name in wanted if found[name] != wanted[name]}
            assert not differing, f"view {view} of {stream} has (found, wanted): {differing}"
    return counts


def in_batches(messages, random):
    size = random.choice([1, 3, 10, 10_000] if len(messages) < 1000 else [100, 400, 10_000])
    return [messages[first : first + size] for first in range(0, len(messages), size)]


class Library:
    """`Streams`, with its updates in a log from which it is built again."""

    def __init__(self, case):
        self.case, self.records = case, []
        catalog = Catalog(case.settings.catalogs[0])
        self.settings = settings(**options_of(case), views=views_of(case), catalog=catalog)
        self.decoder = make_decoder(self.settings)
        self.streams, self.log = self.new()

    def new(self):
        streams, log = Streams(self.settings.views, self.settings.options), Log(self.settings.tuning)
        streams.describe(levels={"category": self.settings.pricing.catalog.column("category")})
        log.keeps_payloads = streams.retention.has_counts
        return streams, log

    def accept(self, messages, are_replayed=False):
        decoded = self.decoder.decode([json.dumps(as_json(one, self.case)).encode() for one in messages])
        assert len(decoded.batch) == len(messages), decoded.rejects
        batch = replace(
            decoded.batch,
            arrivals=np.array([message.timestamp for message in messages]),
            positions=np.array([message.partition << OFFSET_BITS | message.offset for message in messages]),
            replayed=np.full(len(messages), are_replayed),
        )
        outcome = self.streams.accept(batch, self.case.present)
        assert {rejection.reason for rejection in outcome.rejections} <= {
            "conflict",
            "cancelled",
            "future_time",
        }
        self.log.append(outcome.update, self.streams.opened)
        self.log.close_chunk()
        if self.log.keeps_payloads:
            self.log.trim(self.streams.needs, self.streams.trimmed)
        else:
            self.log.expire(self.streams.needs)
        self.records += self.log.save()

    def restart(self):
        stored = json.loads(json.dumps(self.streams.stored()))
        state = ShardState(epoch="", basis={}, next=self.log.next, chunks=len(self.log))
        self.streams, self.log = self.new()
        for record in compacted(self.records):
            self.log.read(*record)
        self.log.require_whole(state)
        for update in self.log.take_updates(state):
            self.streams.restore(update)
        self.streams.resume(stored)

    def sets(self, names):
        return {name: json.loads(whole(self.streams.patterns(*name), {})) for name in names}


def check_library(seed, deliveries=2):
    case, random = random_case(seed, PRESENT, Limits(present=True)), Random(seed)
    for _ in range(deliveries):
        partitions, by_order = random.choice([1, 3]), random.random() < 0.5
        messages = placed(
            case,
            shuffled(case, random),
            lambda one: (Random(one.order) if by_order else random).randrange(partitions),  # noqa: B023
        )
        library, read, set_aside = Library(case), [], []
        for batch in in_batches(messages, random):
            if not case.are_near and random.random() < 0.1:  # as if it were rejected, and replayed later
                set_aside += batch
                continue
            library.accept(batch)
            read += batch
            if (dice := random.random()) < 0.05:
                library.restart()
            elif dice < 0.06:
                library.streams = pickle.loads(pickle.dumps(library.streams))
            elif dice < 0.1:
                library.sets(
                    (view.name, name)
                    for view in case.settings.views
                    for name in library.streams.names(view.name)
                )
        if set_aside:
            library.accept(set_aside, are_replayed=True)
        if case.settings.is_live:
            library.streams.advance(case.present)
        if random.random() < 0.3:
            library.restart()
        names = [
            (view.name, name) for view in case.settings.views for name in library.streams.names(view.name)
        ]
        for name, counted in compare(case, read + set_aside, library.sets(names)).items():
            history = library.streams.miner(*name).history
            found = history.customers(np.flatnonzero(history.store.arena.live[: history.store.row_count]))
            wanted = [
                int(name_hashes([order.customer])[0]) if order.customer else 0 for order in counted.orders
            ]
            assert sorted(found.tolist()) == sorted(wanted), f"other customers in {name}"


def write_catalog(case, folder):
    rows = [
        f"{item},{entry['cost']},{entry.get('category', '')}"
        for item, entry in case.settings.catalogs[0].items()
    ]
    (path := folder / "catalog.csv").write_text("\n".join(["item,cost,category", *rows]))
    return str(path)


def write_config(case, folder):
    options = options_of(case) | (
        {"catalog": write_catalog(case, folder)} if case.settings.catalogs[0] else {}
    )
    lines = [f"{name.replace('_', '-')} = {json.dumps(value)}" for name, value in options.items()]
    for view, own in zip(views_of(case), case.settings.views, strict=True):
        given = query_of(own) | {"window": view.window and spell_window(view.window)}
        given |= {"level": view.level, "total": view.total}
        lines.append(f"[views.{view.name}]")
        lines += [f"{name.replace('_', '-')} = {json.dumps(value)}" for name, value in given.items() if value]
    (path := folder / "iihum.toml").write_text("\n".join(lines))
    return str(path)


def check_mine(seed, folder):
    case, random = random_case(seed, last_noon()), Random(seed)
    if any(message.time for message in case.messages):  # or a time window is refused
        through_mine(
            case, placed(case, shuffled(case, random), lambda _: None), folder, random.choice([1, 1, 7])
        )


def through_mine(case, rows, folder, batches=1):
    (path := folder / "orders.jsonl").write_text(
        "".join(json.dumps(as_json(row, case)) + "\n" for row in rows)
    )
    (output := folder / "sets.json").unlink(missing_ok=True)
    options = ["--config", write_config(case, folder), "--batches", str(batches), "--skip-bad-rows"]
    with suppress(SystemExit), redirect_stderr(said := StringIO()):
        main(["mine", str(path), *options, "--format", "json", "--output", str(output)])
    assert output.exists(), said.getvalue()
    results, only = map(json.loads, output.read_text().splitlines()), case.settings.views[0].name
    sets = {(result.get("view", only), result.get("stream", "default")): result for result in results}
    return compare(case, [replace(row, timestamp=UNDATED) for row in rows], sets)


def last_noon():
    """Stands for the present. The clock goes by whole days, so a case would vary with the time of day."""
    now = int(datetime.now(UTC).timestamp() * 1000)
    return now - (now - model.DAY // 2) % model.DAY


def changes_of_catalog(case, number):
    """Each item with its new entry, or with None where that has gone."""
    old, new = case.settings.catalogs[number - 1] if number else {}, case.settings.catalogs[number]
    return [(item, new.get(item)) for item in old | new if old.get(item) != new.get(item)]


def check_leader(seed):
    case, random = random_case(seed, last_noon(), Limits(changing_catalog=True)), Random(seed)
    through_leader(case, placed(case, shuffled(case, random), lambda _: 0), random)


def through_leader(case, messages, random):
    """A leader without Kafka, which is killed now and then. It follows a changing catalog."""
    given = options_of(case) | {"views": views_of(case), "catalog_topic": "catalog", "drain": True}
    led = Led(**given)
    for number in range(len(case.settings.catalogs)):
        for item, entry in changes_of_catalog(case, number):
            led.catalog.set(item, entry or {})
        for batch in in_batches([message for message in messages if message.catalog == number], random):
            for message in batch:
                led.source.send(as_json(message, case), timestamp=message.timestamp)
            led.count()
            if random.random() < 0.1:
                killed = left_by(compacted(led.changelog()), led.source.messages)
                killed.commits.append(
                    [one for commit in led.commits for one in commit if one.topic.startswith("patterns")]
                )
                led = Led(killed, **given)
                for item, entry in case.settings.catalogs[number].items():
                    led.catalog.set(item, entry)
        led.count()
    led.drain()
    views = [view.name for view in case.settings.views]
    sets = {(view, stream): one for view in views for stream, one in led.latest(view).items()}
    return compare(case, messages, sets)


def write_history(case, folder):
    rows = [
        {"order_id": row.order, "item": item, "quantity": 1, "price": price, "customer": row.customer}
        | {"time": spelled(row.time)}
        | ({"line": row.line} if case.settings.lines else {})
        | ({"store": row.stream} if case.has_streams else {})
        for row in case.history
        for item, price in row.items.items()
    ]
    with (path := folder / "history.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def check_worker(seed, sharding, shop, move=None):
    case, random = random_case(seed, last_noon(), SHARDINGS[sharding]), Random(seed)
    has_counts = any(isinstance(view.window, int) for view in case.settings.views)
    sequence = placed(case, case.messages if has_counts else shuffled(case, random), lambda _: 0)
    through_worker(case, sequence, sharding, shop, random, move)


def through_worker(case, sequence, sharding, shop, random, move=None):
    """On a real broker, with a restart on the way. Before that, a `move` may change the number of shards."""
    given = options_of(case) | {
        "views": views_of(case),
        "batch_size": random.choice([3, 20, 20_000]) * (1 + len(sequence) // 100),
    }
    given |= {"session_timeout": 1} | ({} if sharding == "plain" else {sharding: True})
    stream_field = given.pop("stream_field", None) if sharding == "keyed" else None
    if sharding == "keyed" and not case.has_streams:
        case.has_streams, stream_field = True, "store"
    if case.history:
        given |= {"history": (write_history(case, shop.folder),), "stream_column": stream_field}
    shop.create(partitions=move.before if move else 3)
    if case.settings.catalogs[0]:
        shop.create(
            given.setdefault("catalog_topic", f"{shop.group}-catalog"), config={"cleanup.policy": "compact"}
        )

    cut = (
        sum(not one.catalog for one in sequence)
        if len(case.settings.catalogs) > 1
        else random.randint(0, len(sequence))
    )
    by_timestamp = {message.timestamp: message for message in sequence}
    places = {}
    with Harness(shop) as work:
        for number, part in enumerate([sequence[:cut], sequence[cut:]]):
            if "catalog_topic" in given and number < len(case.settings.catalogs):
                shop.send_keyed(changes_of_catalog(case, number), given["catalog_topic"])
            sent = [
                (as_json(one, case), {"key": key_of(one, case, sharding, random), "timestamp": one.timestamp})
                for one in part
            ]
            if move and number:
                move.send(sent, work, given)
            else:
                shop.send_each(sent)
            work.drain(**given)
            places |= {
                one.timestamp()[1]: {"partition": one.partition(), "offset": one.offset()}
                for one in shop.scan(shop.input)
            }
    messages = case.history + [replace(message, **places[stamp]) for stamp, message in by_timestamp.items()]
    sets = {}
    for view in case.settings.views:
        published = whole_sets(shop.read(f"{shop.output}.{view.name}"))
        sets |= {
            (view.name, one["stream"]): one for one in published if not move or one["epoch"] != move.epoch
        }
    return compare(case, messages, sets)


def key_of(message, case, sharding, random):
    if sharding == "keyed":
        return message.stream
    if sharding == "spread" and (message.order or message.line):
        return message.order or message.line.partition(".")[0]
    if case.edits == "table":  # whose key is the row's id
        return message.line or message.order
    return f"key-{random.randrange(1000)}"
