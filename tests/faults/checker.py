"""Judges a group by its topics alone, read as committed. It shares no code with the product.

Every published set is compared with an enumeration of the input up to the set's `offsets`.
"""

import json
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from itertools import combinations

from tests.shop import parse, triples

BAD = re.compile(rb"bad-\d+")
HEADER = ("stream", "epoch", "version", "parts", "offsets", "transactions", "total_utility", "published_at")


class Violation(AssertionError):
    """The delivery guarantee does not hold."""


def require(condition, complaint):
    if not condition:
        raise Violation(complaint)


class Tally:
    """The utility and support of every subset of every order of one stream."""

    def __init__(self):
        self.utility, self.support = Counter(), Counter()
        self.transactions = self.total = 0
        self.by_id = {}

    def take(self, order):
        identity = order.get("id")
        if identity in self.by_id:  # a repeat, a replacement or a cancel
            self._count(self.by_id.pop(identity), -1)
        if order.get("op") != "cancel":
            self._count(order["items"], 1)
            if identity:
                self.by_id[identity] = order["items"]

    def _count(self, items, sign):
        self.transactions += sign
        self.total += sign * sum(items.values())
        for size in range(1, len(items) + 1):
            for pattern in combinations(sorted(items), size):
                self.utility[pattern] += sign * sum(items[item] for item in pattern)
                self.support[pattern] += sign

    def patterns(self, query):
        assert set(query) <= {"min_utility", "top_k", "min_size", "max_size", "min_support"}, query
        found = [
            (pattern, utility, self.support[pattern])
            for pattern, utility in self.utility.items()
            if utility >= query.get("min_utility", 1)
            and query.get("min_size", 1) <= len(pattern) <= query.get("max_size", len(pattern))
            and self.support[pattern] >= query.get("min_support", 1)
        ]
        return sorted(found, key=lambda row: (-row[1], len(row[0]), row[0]))[: query.get("top_k")]


class Stream:
    """One stream's input, and how far its published sets have come."""

    def __init__(self):
        self.unread = defaultdict(deque)  # for each partition: (offset, order)
        self.tally = Tally()
        self.last = None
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

    def _check_content(self, header, patterns, name):
        for partition, end in header["offsets"].items():
            unread = self.unread[partition]
            while unread and unread[0][0] < end:
                self.tally.take(unread.popleft()[1])
        stated = header["transactions"], header["total_utility"]
        actual = self.tally.transactions, self.tally.total
        require(stated == actual, f"miscounted: {name} states {stated}, but the input gives {actual}")
        require(header["complete"], f"{name} is not complete")
        require(patterns == self.tally.patterns(header["query"]), f"wrong patterns in {name}")

    def check_end(self, name):
        require(not self.parts, f"partial set: {name} ends in one")
        before = self.tally.transactions, self.tally.total
        for unread in self.unread.values():
            while unread:
                self.tally.take(unread.popleft()[1])
        after = self.tally.transactions, self.tally.total
        require(before == after, f"lost: the last set of {name} has {before}, but the input gives {after}")


@dataclass
class Checked:
    messages: int = 0
    transactions: int = 0
    rejections: int = 0
    sets: int = 0
    split_sets: int = 0


def stream_of(message, keyed):
    return message.key().decode() if keyed else "default"


def good_orders(value):
    """The orders of a `Till`'s message that should count."""
    if BAD.match(value):
        return []
    body = json.loads(value)
    return [order for order in body.get("transactions", [body]) if "note" not in order]


def check_messages(inputs, outputs, rejections, keyed=False):
    """Raise `Violation` unless these topics show each input counted or rejected exactly once."""
    streams, bad, checked = defaultdict(Stream), Counter(), Checked()
    for message in inputs:
        checked.messages += 1
        bad.update(BAD.findall(message.value()))
        unread = streams[stream_of(message, keyed)].unread[str(message.partition())]
        unread.extend((message.offset(), order) for order in good_orders(message.value()))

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

    for name, stream in streams.items():
        stream.check_end(name)
        checked.transactions += stream.tally.transactions
    lasts = [stream.last for stream in streams.values() if stream.last]
    newest = {f"{last['stream']}/{n + 1}" for last in lasts for n in range(last["parts"])}
    require(kept == newest, f"compaction would keep stale parts or drop live ones: {kept ^ newest}")

    rejected = Counter()
    for message in rejections:
        serials = set(BAD.findall(message.value() or b""))
        require(len(serials) == 1, f"a good message was rejected: {message.value()!r}")
        rejected.update(serials)
    require(not bad - rejected, f"never rejected: {list(bad - rejected)[:5]}")
    require(not rejected - bad, f"rejected twice: {list(rejected - bad)[:5]}")
    checked.rejections = rejected.total()
    return checked


def check(shop, keyed=False):
    """Check a shop whose workers have published all of its input."""
    return check_messages(shop.scan(shop.input), shop.scan(shop.output), shop.scan(shop.rejected), keyed)


def wait_until_published(shop, keyed=False):
    """Wait for sets whose offsets cover all the input that has been sent."""
    wanted = {
        (stream_of(message, keyed), str(message.partition())): message.offset() + 1
        for message in shop.scan(shop.input)
    }

    def covered():
        for message in reader.consume(1000, 0.02):
            if not message.error() and message.value():
                part = json.loads(message.value())
                for partition, offset in part["offsets"].items():
                    if part["part"] == part["parts"] and offset >= wanted.get((part["stream"], partition), 0):
                        wanted.pop((part["stream"], partition), None)
        return not wanted

    shop.wait_until(lambda: shop.partitions(shop.output), "the output topic")
    with shop.reader(shop.output) as reader:
        shop.wait_until(covered, "all input to be published")


def verify(shop, keyed=False):
    """Wait for the workers to catch up, then check."""
    wait_until_published(shop, keyed)
    return check(shop, keyed)
