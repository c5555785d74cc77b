"""Judges a group by its topics alone, read as committed. It shares no code with the product.

Every published set is compared with what the model makes of the input up to the set's `offsets`.
"""

import json
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from tests.model import model
from tests.model.model import DAY, Message, Settings, View
from tests.shop import parse, triples

BAD = re.compile(rb"bad-\d+")
HEADER = ("stream", "epoch", "version", "parts", "offsets", "transactions", "total_utility", "published_at")


class Violation(AssertionError):
    """The delivery guarantee does not hold."""


def require(condition, complaint):
    if not condition:
        raise Violation(complaint)


class Rules(NamedTuple):
    """How a group counts."""

    settings: Settings = Settings()
    stream: str = "default"  # or "key", or "store" for that field

    def stream_of(self, record, order):
        if self.stream == "default":
            return "default"
        return record.key().decode() if self.stream == "key" else order.get("store")


@dataclass
class Checked:
    messages: int = 0
    transactions: int = 0  # in the last sets of the first view
    rejections: int = 0
    sets: int = 0
    split_sets: int = 0
    sets_cut_short: int = 0
    sets_with_waiting_orders: int = 0
    changes: int = 0


PLAIN = Rules()


def output_of(shop, view):
    return f"{shop.output}.{view.name}" if view.name else shop.output


def good_orders(value):
    """The orders or lines of a message that are not marked as bad."""
    if BAD.match(value):
        return []
    body = json.loads(value)
    return [order for order in body.get("transactions", [body]) if "note" not in order]


def as_messages(record, rules):
    """What a record of the input topic says, in the model's terms."""
    for order in good_orders(record.value()):
        sold = order.get("items", [order] if "item" in order else [])
        yield Message(
            op=order.get("op", "add"),
            order=order.get("order_id", order.get("id")),
            stream=rules.stream_of(record, order),
            items=sold if isinstance(sold, dict) else {line["item"]: line["price"] for line in sold},
            **{name: order.get(name) for name in ("line", "time", "version", "customer")},
            partition=record.partition(),
            offset=record.offset(),
            timestamp=record.timestamp()[1],
        )


def patterns_of(baskets, query):
    """By enumeration of every subset of up to four items."""
    assert set(query) <= {"min_utility", "top_k", "min_size", "max_size", "min_support", "rank"}, query
    assert query.get("rank", "utility") == "utility", query
    utility, support = Counter(), Counter()
    for basket in baskets:
        for size in range(query.get("min_size", 1), min(len(basket), query.get("max_size", 4)) + 1):
            for pattern in combinations(sorted(basket), size):
                utility[pattern] += sum(map(basket.get, pattern))
                support[pattern] += 1
    found = [
        (pattern, earned, support[pattern])
        for pattern, earned in utility.items()
        if earned >= query.get("min_utility", 1) and support[pattern] >= query.get("min_support", 1)
    ]
    return sorted(found, key=lambda row: (-row[1], len(row[0]), row[0]))[: query.get("top_k")]


def name_of(header):
    return f"{header.get('view', '')} {header['stream']} version {header['version']}".lstrip()


def end_of(header):
    through = (header["window"] or {}).get("through")
    return round(datetime.fromisoformat(through).timestamp() * 1000) if isinstance(through, str) else None


class Input:
    """The input topic, and what the model makes of it."""

    def __init__(self, records, rules):
        self.rules, self.present = rules, int(time.time() * 1000)
        self.records, self.messages, self.bad, self.future = 0, [], Counter(), set()
        has_only_times = all(view.length for view in rules.settings.views)
        for record in records:
            self.records += 1
            self.bad.update(BAD.findall(record.value()))
            for message in as_messages(record, rules):
                if has_only_times and (message.time or 0) > self.present + DAY:
                    self.future.add((message.partition, message.offset))
                else:
                    self.messages.append(message)
        self.whole = model.count(self.messages, rules.settings, self.present)
        self._count = lru_cache(4)(self._count)  # the sets of one round have the same offsets

    def _count(self, offsets, views):
        ends = {int(partition): end for partition, end in offsets}
        read = [message for message in self.messages if message.offset < ends.get(message.partition, 0)]
        return model.count(read, replace(self.rules.settings, views=views), self.present)

    def counted(self, view, header):
        """What this set should hold."""
        offsets, stream = tuple(header["offsets"].items()), header["stream"]
        nothing = model.Counted([], [], 0)
        if self.rules.stream != "key" or not view.length:
            counted = self._count(offsets, self.rules.settings.views).get((view.name, stream), nothing)
            require(counted.end == end_of(header), f"{name_of(header)} should end at {counted.end}")
            return counted
        # The other shards move its clock too, and a set does not state their offsets.
        last = self.whole[view.name, stream].end
        require((end_of(header) or 0) <= last, f"the clock runs ahead in {name_of(header)}")
        orders = self._count(offsets, (View(),)).get(("", stream), nothing).orders
        return model.in_view(orders, view, stream, None, end_of(header), end_of(header))


def whole_sets(records, checked):
    """Each stream's sets, once their parts, versions and keys are seen to be in order."""
    sets, arriving, kept = defaultdict(list), defaultdict(list), set()
    for record in records:
        key = record.key().decode()
        if record.value() is None:
            kept.discard(key)
            continue
        kept.add(key)
        part = parse(record)
        name, parts, earlier = name_of(part), arriving[part["stream"]], sets[part["stream"]]
        require(key == f"{part['stream']}/{part['part']}", f"part {part['part']} has the key {key}")
        if parts:
            same = all(part[field] == parts[0][field] for field in HEADER)
            require(same, f"partial set: version {parts[0]['version']} is cut short by {name}")
        require(part["part"] == len(parts) + 1, f"partial set: {name} has part {part['part']} out of turn")
        parts.append(part)
        if part["part"] == part["parts"]:
            check_version(part, earlier[-1] if earlier else part | {"version": 0})
            earlier.append(part | {"patterns": [row for one in parts for row in triples(one["patterns"])]})
            checked.sets += 1
            checked.split_sets += len(parts) > 1
            checked.sets_cut_short += not part["complete"]
            checked.sets_with_waiting_orders += part["waiting"] > 0
            parts.clear()
    for stream, parts in arriving.items():
        require(not parts, f"partial set: {stream} ends in one")
    live = {f"{stream}/{n + 1}" for stream, own in sets.items() for n in range(own[-1]["parts"])}
    require(kept == live, f"compaction would keep stale parts or drop live ones: {kept ^ live}")
    return sets


def check_version(header, last):
    name = name_of(header)
    require(header["epoch"] == last["epoch"], f"the epoch changes at {name}")
    require(header["version"] == last["version"] + 1, f"gap or repeat: {name} follows {last['version']}")
    forward = all(header["offsets"].get(p, 0) >= offset for p, offset in last["offsets"].items())
    require(forward, f"offsets go back at {name}")


def check_totals(whole, counted, complaint):
    stated = [whole.get(field, 0) for field in ("transactions", "total_utility", "waiting")]
    total = sum(sum(order.amounts.values()) for order in counted.orders)
    actual = [len(counted.orders), total, counted.waiting]
    require(stated == actual, f"{complaint} states {stated}, but the input gives {actual}")


def check_content(whole, counted):
    name = name_of(whole)
    check_totals(whole, counted, f"miscounted: {name} at {whole['offsets']}")
    require("missing" not in whole, f"{name} is not complete: {whole['reason']}")
    wanted = patterns_of((order.amounts for order in counted.orders), whole["query"])
    # A fault can use up a search's time. The set then says so, and has the best patterns.
    wanted = wanted if whole["complete"] else wanted[: len(whole["patterns"])]
    require(whole["patterns"] == wanted, f"wrong patterns in {name}")


def check_changes(records, sets):
    """`sets` are by view and stream. Returns how many changes there are."""
    stated, wanted = Counter(), Counter()
    for change in map(parse, records):
        stated[name_of(change), change["change"], tuple(change["items"])] += 1
    for own in sets.values():
        before = set()
        for whole in filter(lambda whole: whole["complete"], own):
            now = {items for items, _, _ in whole["patterns"]}
            wanted.update((name_of(whole), "entered" if one in now else "left", one) for one in now ^ before)
            before = now
    wrong = [*(stated - wanted), *(wanted - stated)]
    require(not wrong, f"the changes do not add up to the sets: {wrong[:3]!r:.600}")
    return stated.total()


def check_rejections(records, given):
    """Returns how many there are."""
    baskets, serials, places = defaultdict(set), Counter(), Counter()
    for message in given.messages:
        baskets[message.order].add(tuple(message.items.items()))
    # Whether the second of two different orders with one id is rejected depends on which is read first.
    clashing = {(m.partition, m.offset) for m in given.messages if m.order and len(baskets[m.order]) > 1}
    for record in records:
        value, headers = record.value() or b"", dict(record.headers())
        serials.update(marks := BAD.findall(value))
        if not marks or good_orders(value):
            places[place := (int(headers.get("partition", -1)), int(headers.get("offset", -1)))] += 1
            allowed = {b"future_time": given.future, b"conflict": clashing, b"cancelled": clashing}
            is_allowed = place in allowed.get(headers.get("reason"), ())
            require(is_allowed, f"a good message was rejected: {value[:500]!r} {headers}")
    unrejected = [*(given.bad - serials), *(given.future - places.keys())]
    require(not unrejected, f"never rejected: {unrejected[:5]}")
    repeated = [*(serials - given.bad), *(places - Counter(places.keys()))]
    require(not repeated, f"rejected twice: {repeated[:5]}")
    return serials.total() + places.total()


def check_messages(inputs, outputs, rejections, changes=None, rules=PLAIN):
    """Raise `Violation` unless these topics show each input counted or rejected exactly once.

    `outputs` has a topic for each view.
    """
    given, views = Input(inputs, rules), rules.settings.views
    checked, sets = Checked(messages=given.records), {}
    for view, records in zip(views, outputs, strict=True):
        sets |= {(view.name, stream): own for stream, own in whole_sets(records, checked).items()}
    by_name = {view.name: view for view in views}
    every = [whole for own in sets.values() for whole in own]
    for whole in sorted(every, key=lambda whole: sum(whole["offsets"].values())):
        check_content(whole, given.counted(by_name[whole.get("view", "")], whole))
    for (view, stream), counted in given.whole.items():
        *_, last = {}, *sets.get((view, stream), ())
        check_totals(last, counted, f"lost: the last set of {view} {stream}")
        require(last.get("complete", True), f"the last set of {view} {stream} is not complete")
        checked.transactions += len(counted.orders) * (view == views[0].name)
    checked.rejections = check_rejections(rejections, given)
    checked.changes = 0 if changes is None else check_changes(changes, sets)
    return checked


def check(shop, rules=PLAIN, changes_topic=None):
    """Check a shop whose workers have published all of its input."""
    outputs = [shop.scan(output_of(shop, view)) for view in rules.settings.views]
    changes = changes_topic and shop.scan(changes_topic)
    return check_messages(shop.scan(shop.input), outputs, shop.scan(shop.rejected), changes, rules)


def wait_until_published(shop, rules=PLAIN):
    """Wait for sets whose offsets cover all the input that has been sent."""
    ends = {}
    for record in shop.scan(shop.input):
        streams = {rules.stream_of(record, order) for order in good_orders(record.value())} - {None}
        for stream in ["default"] if rules.stream == "default" else streams:
            ends[stream, str(record.partition())] = record.offset() + 1
    of_total = {("total", place[1]): ends[place] for place in sorted(ends, key=ends.get)}
    for view in rules.settings.views:
        wait_for_offsets(shop, output_of(shop, view), dict(of_total if view.total else ends))


def wait_for_offsets(shop, output, wanted):
    def covered():
        for message in reader.consume(1000, 0.02):
            if not message.error() and message.value():
                part = json.loads(message.value())
                is_whole = part["complete"] and part["part"] == part["parts"]
                for partition, offset in part["offsets"].items():
                    if is_whole and offset >= wanted.get((part["stream"], partition), 0):
                        wanted.pop((part["stream"], partition), None)
        return not wanted

    shop.wait_until(lambda: shop.partitions(output), "the output topic")
    with shop.reader(output) as reader:
        shop.wait_until(covered, "all input to be published")
