"""Which orders count, and at what amounts: the rules of docs/orders.md, sharing no code with iihum.

`count` is given all the messages at once. It forgets nothing, and has no batches, shards or restarts. The
sequence of the messages matters only to a count window, which holds the orders that came last.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cmp_to_key
from itertools import pairwise
from math import inf

DAY = 86_400_000


@dataclass(frozen=True, eq=False)
class Message:
    """A whole order or, under `Settings.lines`, one line. Times are milliseconds."""

    op: str = "add"  # or replace or cancel; from a database, insert or update
    order: str | None = None
    line: str | None = None
    stream: str | None = "default"  # a cancel need not name it
    items: dict = field(default_factory=dict)  # what each item was sold for
    time: int | None = None
    version: int | None = None
    customer: str | None = None
    partition: int | None = None  # None in a file
    offset: int = 0  # or its row in the file
    timestamp: int = 0  # Kafka's, or the moment at which it was read
    names_stream: bool = True  # False once a cancel has been given the stream that it did not name
    catalog: int = 0  # which of the catalogs was in force then


@dataclass(frozen=True)
class View:
    name: str = ""
    window: int | timedelta | None = None
    total: bool = False
    by_category: bool = False
    compares: bool = False  # it ranks by rise or fall
    until: int | None = None  # which ends the window
    since: int | None = None

    @property
    def length(self):
        """Of a time window."""
        return self.window // timedelta(milliseconds=1) if isinstance(self.window, timedelta) else None


@dataclass(frozen=True)
class Settings:
    views: tuple = (View(),)
    lines: bool = False
    unique_line_ids: bool = False
    duplicates_replace: bool = False
    catalogs: tuple = ({},)  # as time went on: for each item, its `cost` and `category`
    is_live: bool = False  # a worker that has caught up


@dataclass
class Order:
    stream: str
    amounts: dict
    time: int
    is_dated: bool  # or else it may be the edit of an order from long ago
    customer: str | None
    place: tuple | None = None  # among the orders of its stream, and of all


@dataclass
class Counted:
    """What one view holds of one stream."""

    orders: list
    earlier: list  # those of the window before
    waiting: int
    end: int | None = None
    is_complete: bool = True


# Which of two messages is the newer


def by_place(one, other):
    if (one.partition is None) != (other.partition is None):
        return -1 if one.partition is None else 1  # --history comes before the topic
    if one.partition == other.partition:
        return one.offset - other.offset
    return one.timestamp - other.timestamp or one.partition - other.partition


def by_version(one, other):
    return 0 if None in (one.version, other.version) else one.version - other.version


def order_age(one, other):
    """An add is older than any edit, and a cancel is newer than any replace. Of two adds, the first holds."""
    ops = one.op, other.op
    if difference := by_version(one, other):
        return difference
    if ops == ("add", "add"):
        return (one.version is not None) - (other.version is not None) or -by_place(one, other)
    if "add" in ops:
        return -1 if one.op == "add" else 1
    if set(ops) == {"replace", "cancel"}:
        return 1 if one.op == "cancel" else -1
    return by_place(one, other)


def line_age(one, other):
    return by_version(one, other) or by_place(one, other)


# What the messages with one id come to


def time_of(messages):
    """The newest time that was given or, if none was, the moment of the first message. Oldest come first."""
    sales = [message for message in messages if message.op != "cancel"]
    given = [message.time for message in sales if message.time is not None]
    return given[-1] if given else min(message.timestamp for message in sales)


def first_copy(messages):
    """The newest message may only repeat those before it."""
    newest = first = messages[-1]
    for message in reversed(messages):
        if (message.items, message.order) != (newest.items, newest.order):
            break
        first = message
    return first


def amounts_of(messages, settings):
    """An order that comes again keeps the cost at which it was first priced."""
    catalog = min(message.catalog for message in messages if message.items == messages[-1].items)
    known = settings.catalogs[catalog]
    return {item: price - known.get(item, {}).get("cost", 0) for item, price in messages[-1].items.items()}


def is_add(message):
    return message.op in ("add", "insert")


def dates(message):
    return is_add(message) or (message.op != "cancel" and message.time is not None)


def in_sequence(messages, settings):
    """The messages of a whole order, oldest first, without the adds that conflict with the first."""
    if settings.duplicates_replace:
        messages = [replace(one, op="replace") if one.op == "add" else one for one in messages]
    adds = sorted((m for m in messages if m.op == "add" and m.version is None), key=cmp_to_key(by_place))
    return sorted(
        (m for m in messages if m not in adds or m.items == adds[0].items), key=cmp_to_key(order_age)
    )


def whole_order(messages, settings):
    is_dated, messages = any(map(dates, messages)), in_sequence(messages, settings)
    if (newest := messages[-1]).op == "cancel":
        return None
    customer = next((message.customer for message in reversed(messages) if message.customer), None)
    return Order(newest.stream, amounts_of(messages, settings), time_of(messages), is_dated, customer)


def order_of_lines(lines, cancels, settings):
    """`lines` has the messages of each line that is now in the order, oldest first."""
    named = {item for messages in lines if messages[-1].line for one in messages for item in one.items}
    present = []
    for messages in lines:
        newest = messages[-1]
        born = first_copy(messages) if newest.version is None else newest
        is_replaced = not newest.line and newest.items.keys() & named  # from a file without line ids
        if newest.op != "cancel" and not is_replaced and all(line_age(born, one) > 0 for one in cancels):
            present.append(messages)
    if not present:
        return None
    amounts = Counter()
    for messages in present:
        amounts.update(amounts_of(messages, settings))
    everything = [message for messages in lines for message in messages]
    return Order(
        present[0][-1].stream,
        dict(amounts),
        min(map(time_of, present)),
        any(map(dates, everything)),
        next((one.customer for messages in present for one in messages if one.customer), None),
    )


# From all the messages to orders


def priced(messages, settings):
    """The messages in the sequence in which they can be counted, and those that still lack a cost."""
    has_costs = any("cost" in entry for entry in settings.catalogs[0].values())
    ready, unpriced = [], []
    for message in messages:
        for number, catalog in list(enumerate(settings.catalogs))[message.catalog :]:
            if not has_costs or all("cost" in catalog.get(item, {}) for item in message.items):
                ready.append(replace(message, catalog=number))
                break
        else:
            unpriced.append(message)
    return sorted(ready, key=lambda message: message.catalog), unpriced


def with_streams(messages):
    """A cancel that names no stream is for the one that has its id."""
    streams = defaultdict(set)
    for message in filter(lambda message: message.stream, messages):
        streams["order", message.order].add(message.stream)
        streams["line", message.line].add(message.stream)
    for message in messages:
        known = streams["order", message.order] if message.order else streams["line", message.line]
        if message.stream or len(known) == 1:
            yield message if message.stream else replace(message, stream=min(known), names_stream=False)


class Places:
    """Tells the orders apart, and numbers them as they come."""

    def __init__(self, settings):
        self.settings, self.messages, self.uses = settings, defaultdict(list), Counter()
        self.taken, self.times, self.counts, self.has_adds = {}, {}, Counter(), False

    def note(self, key, message):
        self.has_adds |= is_add(message) and message.order is not None
        is_edit = message.op == "update" or (message.op == "replace" and message.time is None)
        if key not in self.taken and message.op != "cancel" and not (is_edit and self.has_adds):
            self.counts.update([message.stream, None])
            self.taken[key] = self.counts[message.stream], self.counts[None]
            self.times[self.taken[key]] = message.stream, message.time

    def behind(self, stream, place, is_total):
        """How many orders have come after it."""
        return self.counts[None] - place[1] if is_total else self.counts[stream] - place[0]

    def key_of(self, message):
        """Which order it is for. An id is free again once its order has left every window."""
        name = message.stream, message.order
        if not message.order:
            return message
        apart = self.windows_apart((*name, self.uses[name]), message)
        apart *= not (self.settings.unique_line_ids and message.line)
        if apart < 0:
            return None  # its own order has left every window
        self.uses[name] += apart
        self.messages[key := (*name, self.uses[name])].append(message)
        return key

    def windows_apart(self, key, add):
        """1 if this is the add of a later order than the one with its id, and -1 if of an earlier one."""
        messages, lines = self.messages[key], self.settings.lines
        if (
            add.op != "add"
            or add.version is not None
            or key not in self.taken
            or not any(map(is_add, messages))
        ):
            return 0
        messages = messages if lines else in_sequence(messages, self.settings)
        views, is_timed = self.settings.views, any(one.time is not None for one in messages)
        reach = max((view.length or 0) * (1 + view.compares) for view in views)
        if not all(view.window for view in views) or (
            (reach or lines) and is_timed != (add.time is not None)
        ):
            return 0
        if lines:
            lead = (add.time or add.timestamp) - min(m.time or m.timestamp for m in filter(is_add, messages))
            is_repeat, is_edited = abs(lead) < DAY // 2, False
        else:
            lead, is_edited = (add.time or add.timestamp) - time_of(messages), messages[-1].op != "add"
            is_redated = len({one.time for one in messages} - {None}) > 1
            may_repeat = self.settings.duplicates_replace or add.items == messages[0].items
            is_repeat = add.time == time_of(messages) and is_timed
            is_repeat |= is_edited and (by_place(add, messages[-1]) < 0 or (is_redated and may_repeat))
        counts = [view for view in views if not view.length]
        if is_repeat or (reach and lead < reach):
            return -int(not (is_repeat or is_edited or counts) and lead <= -reach)
        place = self.taken[key]
        return int(all(self.behind(key[0], place, v.total) >= v.window * (1 + v.compares) for v in counts))


def whole_orders(messages, settings, places):
    by_id = defaultdict(list)
    for message in messages:
        if key := places.key_of(message):
            by_id[key].append(message)
            places.note(key, message)
    return {key: whole_order(own, settings) for key, own in by_id.items()}


def orders_of_lines(messages, settings, places):
    by_id, cancels, lines, order_of = defaultdict(list), defaultdict(list), defaultdict(list), {}
    early, seen = defaultdict(list), set()  # cancels of a line that have neither a stream nor an order yet
    for message in messages:
        if message.order and message.line and not message.names_stream and message.order not in seen:
            early[message.order, message.line].append(message)
            continue
        seen.add(message.order)
        order = order_of[message] = places.key_of(message)
        if not order:
            continue
        places.note(order, message)
        if message.line:
            own = by_id[message.stream if settings.unique_line_ids else order, message.line]
            own += [*early.pop((message.order, message.line), ()), message]
        else:
            (cancels[order] if message.op == "cancel" else by_id[message]).append(message)
    for own in by_id.values():
        own.sort(key=cmp_to_key(line_age))
        if sales := [message for message in own if message.op != "cancel"]:
            lines[order_of[sales[-1]]].append(own)
    return {order: order_of_lines(own, cancels[order], settings) for order, own in lines.items()}


# The clock


def newest_in_step(times, gap, present=None):
    """The last of these ascending times, or the last before a long gap after which only a few come."""
    for index, (last, following) in enumerate(pairwise(times)):
        if following - last > gap:
            before, after = times[: index + 1], times[index + 1 :]
            days = min(len({time // DAY for time in after}), 100)
            usual = max(since(before, last - gap), on_last_days(before, days))
            if 10 * len(after) < usual and (present is None or since(after, present - 4 * DAY) < 10):
                return last
    return times[-1]


def on_last_days(times, count):
    """How many there are on the last days that have any."""
    days = sorted({time // DAY for time in times})[-count:]
    return sum(time // DAY >= days[0] for time in times)


def since(times, moment):
    """How many there are on the days that have one later than this moment."""
    days = {time // DAY for time in times if time > moment}
    return sum(time // DAY in days for time in times)


def clock(orders, view, settings, present):
    """Where the orders begin, and where a time window ends."""
    times = sorted(order.time for order in orders if order.is_dated and order.time <= present + DAY)
    if not times or not (view.length or view.since):
        return None, None
    gap, until = max(view.length or 0, DAY), view.until or inf
    begin = ~newest_in_step([~time for time in reversed(times)], gap)
    days = {time // DAY for time in times if time < until}
    if not days:
        return begin, None
    end = min(newest_in_step([time for time in times if time // DAY in days], gap, present), present)
    end = end if end < until else max(time for time in times if time < until)
    return begin, present if settings.is_live and end >= present - 4 * DAY and present < until else end


# The answer


def in_view(orders, view, stream, places, begin, end):
    since, until = view.since or -inf, view.until or inf
    orders, length = [order for order in orders if order.time < until], view.length
    if view.compares and view.since and view.until and not isinstance(view.window, int):
        length, end = min(length or inf, until - since), until - 1
    if length:
        if view.compares and end is not None:  # with the same length before
            length = min(length, max(1, end + 1 - since))
        orders = [order for order in orders if order.is_dated]
        ages = [-1 if end is None else end - order.time for order in orders]
        is_covered = end is not None and begin - DAY <= end - 2 * length
    elif view.window:
        taken = {
            place: time or -inf
            for place, (owner, time) in places.times.items()
            if (view.total or owner == stream) and (time or -inf) < until
        }
        length, behind = view.window, {place: age for age, place in enumerate(reversed(taken))}
        if view.compares and taken and list(taken.values())[-length:][0] < since:
            length = 1 + max(
                (behind[p] for p in taken if behind[p] < length and taken[p] >= since), default=0
            )
        orders = [order for order in orders if order.place]
        ages, is_covered = [behind[order.place] for order in orders], len(taken) >= 2 * length
    else:
        return Counted([order for order in orders if order.time >= since], [], 0)
    inside, earlier = ([o for o, age in zip(orders, ages, strict=True) if age // length == n] for n in (0, 1))
    return Counted(
        [order for order in inside if order.time >= since],
        earlier,
        sum(age < 0 for age in ages),
        None if isinstance(view.window, int) else end,
        is_complete=not view.compares or bool(earlier and is_covered),
    )


def by_category(order, catalog):
    amounts = Counter()
    for item, amount in order.amounts.items():
        amounts.update({catalog.get(item, {}).get("category", item): amount})
    return replace(order, amounts=dict(amounts))


def count(messages, settings, present):
    """What each view holds of each stream, by their names. A total has the one stream "total"."""
    streams = sorted({message.stream for message in messages if message.stream})
    messages, unpriced = priced(messages, settings)
    if all(view.length for view in settings.views):
        messages = [one for one in messages if one.op == "cancel" or (one.time or 0) <= present + DAY]
    places = Places(settings)
    found = (orders_of_lines if settings.lines else whole_orders)(with_streams(messages), settings, places)
    orders = [
        replace(order, place=places.taken.get(key), is_dated=order.is_dated or not places.has_adds)
        for key, order in found.items()
        if order
    ]
    lacking = {(one.stream, one.order or one, one.partition is None) for one in unpriced}
    results = {}
    for view in settings.views:
        begin, end = clock(orders, view, settings, present)
        shown = (
            [by_category(order, settings.catalogs[-1]) for order in orders] if view.by_category else orders
        )
        for stream in ["total"] if view.total else streams:
            own = [order for order in shown if view.total or order.stream == stream]
            counted = results[view.name, stream] = in_view(own, view, stream, places, begin, end)
            counted.waiting += sum(view.total or owner == stream for owner, *_ in lacking)
    return results
