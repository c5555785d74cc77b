"""Judges a group by its topics alone, read as committed. It shares no code with the product.

Every published set is compared with an enumeration of the input up to the set's `offsets`.
"""

import json
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import datetime
from heapq import heappop, heappush
from itertools import combinations, count
from math import inf
from typing import NamedTuple

from tests.shop import parse, triples

BAD = re.compile(rb"bad-\d+(?:-stray)?")
HEADER = ("stream", "epoch", "version", "parts", "offsets", "transactions", "total_utility", "published_at")


class Violation(AssertionError):
    """The delivery guarantee does not hold."""


def require(condition, complaint):
    if not condition:
        raise Violation(complaint)


def moment(text):
    return datetime.fromisoformat(text).timestamp()


class Tally:
    """The utility and support of every subset of up to four items of every order of one stream."""

    def __init__(self):
        self.utility, self.support = Counter(), Counter()
        self.transactions = self.total = 0
        self.versions = {}  # the highest of each id
        self.counted = {}  # by id, or else by a number
        self.by_time, self.numbers = [], count()

    def take(self, order):
        """Of an id's messages the highest version holds or, without versions, the last."""
        identity, version = order.get("id") or next(self.numbers), order.get("version", 0)
        if version < self.versions.get(identity, 0):
            return
        if "id" in order:
            self.versions[identity] = version
        self._drop(identity)
        if order.get("op") != "cancel":
            self.counted[identity] = order["items"]
            self._count(order["items"], 1)
            if "time" in order:
                heappush(self.by_time, (moment(order["time"]), next(self.numbers), identity))

    def expire(self, after):
        while self.by_time and self.by_time[0][0] <= after:
            self._drop(heappop(self.by_time)[2])

    def _drop(self, identity):
        if identity in self.counted:
            self._count(self.counted.pop(identity), -1)

    def _count(self, items, sign):
        self.transactions += sign
        self.total += sign * sum(items.values())
        for size in range(1, min(len(items), 4) + 1):
            for pattern in combinations(sorted(items), size):
                self.utility[pattern] += sign * sum(items[item] for item in pattern)
                self.support[pattern] += sign

    def patterns(self, query):
        assert set(query) <= {"min_utility", "top_k", "min_size", "max_size", "min_support", "rank"}, query
        assert query.get("rank", "utility") == "utility", query
        found = [
            (pattern, utility, self.support[pattern])
            for pattern, utility in self.utility.items()
            if utility >= query.get("min_utility", 1)
            and query.get("min_size", 1) <= len(pattern) <= query.get("max_size", len(pattern))
            and self.support[pattern] >= query.get("min_support", 1)
        ]
        return sorted(found, key=lambda row: (-row[1], len(row[0]), row[0]))[: query.get("top_k")]


def window_start(header):
    after = (header["window"] or {}).get("after")
    return moment(after) if after else -inf


class Stream:
    """One stream's input, and how far its published sets have come."""

    def __init__(self):
        self.unread = defaultdict(deque)  # for each partition: (offset, order)
        self.tally = Tally()
        self.last = None
        self.newest = -inf  # of the times that count, in any stream
        self.parts = []  # of the set that is arriving

    def add_part(self, part):
        name = f"{part['stream']} version {part['version']}"
        if self.parts:
            first = self.parts[0]
            same = all(part[field] == first[field] for field in HEADER)
            require(same, f"partial set: version {first['version']} is cut short by {name}")
        require(
            part["part"] == len(self.parts) + 1, f"partial set: {name} has part {part['part']} out of turn"
        )
        self.parts.append(part)
        if part["part"] == part["parts"]:
            self._check_version(part, name)
            self._check_content(part, [row for each in self.parts for row in triples(each["patterns"])], name)
            self.last, self.parts = part, []

    def _check_version(self, header, name):
        last = self.last or header | {"version": 0}
        require(header["epoch"] == last["epoch"], f"the epoch changes at {name}")
        require(header["version"] == last["version"] + 1, f"gap or repeat: {name} follows {last['version']}")
        forward = all(header["offsets"].get(p, 0) >= offset for p, offset in last["offsets"].items())
        require(forward, f"offsets go back at {name}")
        require(window_start(header) >= window_start(last), f"the window goes back at {name}")

    def _check_content(self, header, patterns, name):
        for partition, end in header["offsets"].items():
            unread = self.unread[partition]
            while unread and unread[0][0] < end:
                self.tally.take(unread.popleft()[1])
        if window_start(header) > -inf:
            require(moment(header["window"]["through"]) <= self.newest, f"the clock runs ahead in {name}")
            self.tally.expire(window_start(header))
        stated = header["transactions"], header["total_utility"]
        actual = self.tally.transactions, self.tally.total
        require(stated == actual, f"miscounted: {name} states {stated}, but the input gives {actual}")
        require(header["complete"], f"{name} is not complete")
        require(patterns == self.tally.patterns(header["query"]), f"wrong patterns in {name}")

    def check_end(self, name, after):
        require(not self.parts, f"partial set: {name} ends in one")
        before = self.tally.transactions, self.tally.total
        for unread in self.unread.values():
            while unread:
                self.tally.take(unread.popleft()[1])
        self.tally.expire(after)
        actual = self.tally.transactions, self.tally.total
        require(before == actual, f"lost: the last set of {name} has {before}, but the input gives {actual}")


@dataclass
class Checked:
    messages: int = 0
    transactions: int = 0
    rejections: int = 0
    sets: int = 0
    split_sets: int = 0
    waiting_strays: int = 0


class View(NamedTuple):
    """Where some sets are published, and how an order gets its stream there."""

    suffix: str = ""  # of the output topic
    stream: str = "default"  # or "key", or "store" for that field

    def stream_of(self, message, order):
        return message.key().decode() if self.stream == "key" else order.get(self.stream, self.stream)


PLAIN, KEYED = View(), View(stream="key")


def good_orders(value):
    """The orders of a `Till`'s message that should count."""
    if BAD.match(value):
        return []
    body = json.loads(value)
    return [order for order in body.get("transactions", [body]) if "note" not in order]


def check_messages(inputs, outputs, rejections, view=PLAIN):
    """Raise `Violation` unless these topics show each input counted or rejected exactly once."""
    streams, bad, checked, newest = defaultdict(Stream), Counter(), Checked(), -inf
    for message in inputs:
        checked.messages += 1
        bad.update(BAD.findall(message.value()))
        for order in good_orders(message.value()):
            unread = streams[view.stream_of(message, order)].unread[str(message.partition())]
            unread.append((message.offset(), order))
            newest = max(newest, moment(order["time"]) if "time" in order else newest)
    for stream in streams.values():
        stream.newest = newest

    kept = set()  # the keys that compaction would keep
    for message in outputs:
        key = message.key().decode()
        if message.value() is None:
            kept.discard(key)
            continue
        part = parse(message)
        require(key == f"{part['stream']}/{part['part']}", f"part {part['part']} has the key {key}")
        streams[part["stream"]].add_part(part)
        kept.add(key)
        checked.sets += part["part"] == 1
        checked.split_sets += part["part"] == 2

    lasts = [stream.last for stream in streams.values() if stream.last]
    for name, stream in streams.items():
        stream.check_end(name, max(map(window_start, lasts), default=-inf))
        checked.transactions += stream.tally.transactions
    live = {f"{last['stream']}/{n + 1}" for last in lasts for n in range(last["parts"])}
    require(kept == live, f"compaction would keep stale parts or drop live ones: {kept ^ live}")

    rejected = Counter()
    for message in rejections:
        serials = BAD.findall(value := message.value() or b"")
        require(serials and not good_orders(value), f"a good message was rejected: {value[:500]!r}")
        rejected.update(serials)
    # Nothing shows that an order at the end of a batch is a stray, so it may wait, uncounted, for its time.
    unrejected = [serial for serial in bad - rejected if not serial.endswith(b"-stray")]
    require(not unrejected, f"never rejected: {unrejected[:5]}")
    checked.waiting_strays = (bad - rejected).total()
    require(not rejected - bad, f"rejected twice: {list(rejected - bad)[:5]}")
    checked.rejections = rejected.total()
    return checked


def check(shop, view=PLAIN):
    """Check a shop whose workers have published all of its input."""
    topics = shop.input, shop.output + view.suffix, shop.rejected
    return check_messages(*map(shop.scan, topics), view)


def wait_until_published(shop, view=PLAIN):
    """Wait for sets whose offsets cover all the input that has been sent."""
    output, wanted = shop.output + view.suffix, {}
    for message in shop.scan(shop.input):
        streams = {view.stream_of(message, order) for order in good_orders(message.value())}
        for stream in streams if view.stream in ("store", "key") else [view.stream]:
            wanted[stream, str(message.partition())] = message.offset() + 1

    def covered():
        for message in reader.consume(1000, 0.02):
            if not message.error() and message.value():
                part = json.loads(message.value())
                for partition, offset in part["offsets"].items():
                    if part["part"] == part["parts"] and offset >= wanted.get((part["stream"], partition), 0):
                        wanted.pop((part["stream"], partition), None)
        return not wanted

    shop.wait_until(lambda: shop.partitions(output), "the output topic")
    with shop.reader(output) as reader:
        shop.wait_until(covered, "all input to be published")


def verify(shop, view=PLAIN):
    """Wait for the workers to catch up, then check."""
    wait_until_published(shop, view)
    return check(shop, view)
