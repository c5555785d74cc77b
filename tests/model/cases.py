"""Seeded input that mixes all that the model knows of, and the ways in which it can be delivered."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import count
from random import Random

from tests.model.model import DAY, Message, Settings, View

HOUR = DAY // 24
ITEMS = "abcdef"
EDITS = ("ops", "replaces", "versions", "table")  # how a source says that an order has changed


@dataclass(frozen=True)
class Limits:
    """What an interface can be given."""

    counts: bool = True  # windows of a count, for each stream
    total_counts: bool = True
    streams: bool = True
    loose_cancels: bool = True  # that name no stream
    moves: bool = True  # of lines between orders
    reuse: bool = True  # of ids, where it matters which partition is read first
    changing_catalog: bool = False
    history: bool = False
    present: bool = (
        False  # orders of the last hours and the next, for which the present must be known exactly
    )


@dataclass
class Case:
    settings: Settings
    edits: str
    present: int
    has_streams: bool
    history: list = field(default_factory=list)  # from a file, which comes first
    messages: list = field(default_factory=list)  # as they were made, with rising timestamps
    are_near: bool = (
        False  # so many that orders are deleted, and so each one's messages must stay close together
    )


class Shop:
    """Makes the messages of one order after another. `now` is the shop's own time."""

    def __init__(self, random, settings, edits, streams, limits, now):
        self.random, self.settings, self.edits, self.streams, self.now = random, settings, edits, streams, now
        self.numbers, self.prices = count(1), count()
        self.shares_ids = random.random() < 0.3 and edits != "table"  # between streams
        self.has_loose_cancels = limits.loose_cancels and not self.shares_ids and random.random() < 0.5
        self.has_moves = limits.moves and settings.unique_line_ids
        self.untimed, self.wrong = random.choice([0, 0, 0.1, 1]), random.choice([0, 0, 0.05])
        self.nameless = random.choice([0, 0, 0.3]) if edits == "ops" else 0
        self.has_line_ids = edits != "ops" or random.random() < 0.8
        self.edited, self.step = random.choice([0.1, 0.5]), HOUR
        self.is_timeless = False
        self.reuses = (
            limits.reuse and edits == "ops" and not settings.unique_line_ids and random.random() < 0.2
        )
        if self.reuses:
            self.edited, self.shares_ids, self.has_loose_cancels = 0, True, False
        self.by_stream, self.last_order = defaultdict(lambda: count(1)), {}

    def chance(self, share):
        return self.random.random() < share

    def items(self, most):
        """No two baskets are alike, so that a repeat is never mistaken for an edit."""
        chosen = self.random.sample(ITEMS, self.random.randint(1, most))
        return {item: self.random.randint(1, 12) for item in chosen} | {chosen[0]: 1 + next(self.prices)}

    def time(self):
        if self.is_timeless or self.chance(self.untimed):
            return None
        if self.chance(self.wrong):
            return self.now + self.random.choice([-900, -40, 45, 200, 9000]) * DAY
        return self.now - self.random.choice([0, 0, 0, 3 * self.step])

    def order(self):
        """The messages of a new order, oldest first."""
        stream = self.random.choice(self.streams)
        number = next(self.by_stream[stream] if self.shares_ids else self.numbers)
        name = str(number % 11 if self.reuses else number)
        customer = "ann" if self.has_moves or self.reuses else self.random.choice([None, "ann", "bo"])
        first = Message(self.op(is_first=True), name, None, stream, time=self.time(), customer=customer)
        if self.settings.lines:
            messages = self.lines(first)
        elif self.chance(self.nameless):
            messages = [replace(first, order=None, items=self.items(3))]
        else:
            messages = self.life(replace(first, items=self.items(3)), 3)
        if self.edits == "versions":
            versions = {message: next(self.numbers) for message in dict.fromkeys(messages)}
            return [replace(message, version=versions[message]) for message in messages]
        return list(map(replace, messages))

    def op(self, is_first):
        if self.edits == "table":
            return "insert" if is_first else "update"
        return "replace" if self.edits == "ops" and not is_first else "add"

    def life(self, first, most):
        """An order or a line, and then its edits, cancels and repeats."""
        messages = [first]
        while self.chance(self.edited):
            action, last = self.random.choice(["edit", "edit", "redate", "cancel", "repeat"]), messages[-1]
            if last.op == "cancel" and self.edits in ("ops", "replaces") and not self.settings.lines:
                return [*messages, self.random.choice([first, last])]  # there a cancel is final
            if action == "cancel":
                messages.append(self.cancel(first))
            elif action == "repeat":
                messages.append(first if self.edits == "ops" and not self.settings.lines else last)
            else:
                time = (
                    self.random.choice([first.time, first.time, None]) if action == "edit" else self.redated()
                )
                op = self.op(is_first=last.op == "cancel")
                messages.append(replace(first, op=op, items=self.items(most), time=time))
        if self.edits == "ops" and not self.settings.lines and len(messages) == 1 and self.chance(0.05):
            messages.append(replace(first, items=self.items(most)))  # a conflict
        is_lost = self.edits in ("ops", "table") and len(messages) > 1 and messages[1] is not first
        return messages[1:] if is_lost and self.chance(0.1) else messages

    def redated(self):
        if self.is_timeless:
            return None
        return self.now + self.random.choice([-60 * DAY, -3 * self.step, self.step])

    def cancel(self, of):
        stream = None if self.has_loose_cancels and self.chance(0.5) else of.stream
        by_own_id = of.line and self.settings.unique_line_ids
        return Message("cancel", None if by_own_id else of.order, of.line, stream)

    def lines(self, order):
        messages = []
        for number in range(self.random.randint(1, 3)):
            line = replace(order, items=self.items(1), time=order.time and order.time + number)
            if not self.has_line_ids:
                messages.append(line)
                continue
            name = f"{order.order}.{number}" if self.settings.unique_line_ids else str(number)
            messages += self.life(replace(line, line=name), 1)
            other = self.last_order.get(order.stream)
            if self.has_moves and other and self.chance(0.1):
                moved = replace(line, line=name, order=other.order, customer=other.customer)
                messages.append(replace(moved, op=self.op(is_first=False), items=self.items(1)))
        self.last_order[order.stream] = order
        if self.edits != "table" and self.chance(self.edited / 3):
            again = [one for one in messages if one.line and sum(one.line == m.line for m in messages) == 1]
            messages += [self.cancel(order), *again[: self.random.randint(0, 1)]]
            if self.chance(0.3):
                name = f"{order.order}.new" if self.has_line_ids else None
                messages.append(replace(order, line=name, items=self.items(1)))
        return messages


def random_views(random, limits, step, has_catalog):
    times = [timedelta(milliseconds=step * size) for size in (3, 10, 40)]
    windows = random.choice([times, times, [None, *times], [1, 4, 12], [None, 4, times[1]], [4, times[1]]])
    for name in "uvw"[: random.randint(1, 3)]:
        window, total = random.choice(windows), random.random() < 0.4
        if isinstance(window, int) and not (limits.total_counts if total else limits.counts):
            window = times[1]
        by_category = has_catalog and random.random() < 0.4
        yield View(name, window, total, by_category, compares=bool(window) and random.random() < 0.25)


def random_catalogs(random, may_change):
    """In the first, one item may lack its cost. Later costs and categories change, and entries go."""

    def entry():
        return {"cost": random.randint(0, 9)} | random.choice([{}, {"category": "A"}, {"category": "B"}])

    first = {item: entry() for item in ITEMS} | {"a": entry() | {"category": "A"}}
    if not may_change or random.random() < 0.3:
        return (first,)
    second = first | {item: entry() for item in random.sample(ITEMS[1:], 3)}
    for catalog in random.sample([first, second], random.randint(0, 2)):
        del catalog[random.choice(ITEMS[1:])]
    return first, second


def random_case(seed, present, limits=Limits()):
    random = Random(seed)
    step, is_long = random.choice([HOUR // 6, 2 * HOUR, DAY]), random.random() < 0.04
    catalogs = random_catalogs(random, limits.changing_catalog) if random.random() < 0.5 else ({},)
    edits, lines = random.choice([*EDITS, "ops"]), random.random() < 0.4
    edits = "ops" if lines and edits == "replaces" else edits
    settings = Settings(
        views=tuple(
            random_views(
                random, limits, step // (20 if is_long else 1) * (10 if is_long else 1), bool(catalogs[0])
            )
        ),
        lines=lines,
        unique_line_ids=lines and (edits == "table" or random.random() < 0.4),
        duplicates_replace=edits == "replaces",
        catalogs=catalogs,
        is_live=limits.present and random.random() < 0.3,
    )
    streams = ["x", "x", "y", "z"] if limits.streams and random.random() < 0.6 else ["default"]
    case = Case(settings, edits, present, len(streams) > 1, are_near=is_long)
    orders = random.randint(1200, 1800) if is_long else random.randint(1, 60)
    step //= 20 if is_long else 1
    gaps = {
        random.randrange(orders): random.choice([2, 13, 90]) * DAY for _ in range(random.choice([0, 0, 1, 2]))
    }
    is_recent = limits.present and random.random() < 0.3
    last = present + random.choice([-5 * DAY, -HOUR, 2 * HOUR]) if is_recent else present - 400 * DAY
    shop = Shop(random, settings, edits, streams, limits, last - orders * step - sum(gaps.values()))
    shop.step, burst = step, random.randrange(orders) if random.random() < 0.2 else -99
    shop.wrong /= 5 if is_long else 1
    shop.reuses &= not is_long
    # Once a count window has deleted orders, it tells their edits from new orders by time, which is a guess.
    shop.is_timeless = is_long and any(isinstance(view.window, int) for view in settings.views)
    made = []
    for number in range(orders):
        shop.now += step + gaps.get(number, 0)
        misdated = 190 * DAY * (burst <= number < burst + 4)
        shop.now += misdated
        messages = shop.order()
        shop.now -= misdated
        delay = random.choice([0, 1, 3]) * step
        if lines and not limits.reuse and not messages[0].time:  # or its last lines might begin another order
            delay = min(delay, HOUR // 6)
        made += [(min(shop.now + delay * turn, present - 1000), one) for turn, one in enumerate(messages)]
    made.sort(key=lambda pair: pair[0])
    change = random.randrange(len(made) + 1) if len(catalogs) > 1 else len(made)
    case.messages = [
        replace(message, timestamp=stamp - len(made) + turn, catalog=int(turn >= change))
        for turn, (stamp, message) in enumerate(made)
    ]
    ended = [
        replace(view, until=shop.now - random.randrange(orders) * step)
        if view.length and random.random() < 0.15
        else view
        for view in settings.views
    ]
    case.settings = replace(settings, views=tuple(ended))
    if limits.history and random.random() < 0.3:
        _move_to_history(case, random, shop)
    return case


def _move_to_history(case, random, shop):
    """The first orders are in a file as they first came, and the topic may lack those messages."""
    if shop.nameless or not shop.has_line_ids or case.edits == "versions":
        return
    firsts, times = {}, {}
    for message in case.messages[: len(case.messages) // 2]:
        firsts.setdefault((message.stream, message.order, message.line), message)
    for message in firsts.values():
        is_sale = message.op in ("add", "insert") and message.time and message.time < case.present
        first_time = times.setdefault((message.stream, message.order), message.time)
        if is_sale and first_time and abs(message.time - first_time) < 9 and not message.catalog:
            case.history.append(replace(message, op="add", offset=len(case.history)))
            if random.random() < 0.7:
                case.messages.remove(message)


def _family(message):
    """Messages that may have to be compared by their places have one family."""
    return message.order or (message.line or "").partition(".")[0] or message


def shuffled(case, random):
    """The messages in another sequence, which may be by stream or newest first."""
    how = random.choice(["as made", "nearly", "reversed", "by stream", "shuffled"])
    first, keys = {}, {}
    for turn, message in enumerate(case.messages):
        base = first.setdefault(_family(message), turn)
        if case.are_near and case.settings.unique_line_ids:  # moves tie each order to the next
            how = how if how == "as made" else "nearly"
        keys[message] = {
            "as made": (turn,),
            "nearly": (turn + random.uniform(0, 12),),
            "reversed": (-base, random.random()),
            "by stream": (Random(base).choice("xyz"), base, random.random()),
            "shuffled": (Random(base).random() if case.are_near else 0, random.random()),
        }[how]
    return sorted(case.messages, key=lambda message: (message.catalog, keys[message]))


def placed(case, messages, partition_of):
    """With their partitions and offsets. Edits without a version keep their sequence within a partition."""
    partitions = {message: partition_of(message) for message in messages}
    slots = defaultdict(list)
    for at, message in enumerate(messages):
        family = None if case.settings.unique_line_ids else _family(message)
        slots[message if case.edits == "versions" else family, partitions[message]].append(at)
    messages, offsets = list(messages), defaultdict(count)
    for own in slots.values():
        for at, message in zip(
            own, sorted((messages[at] for at in own), key=lambda m: m.timestamp), strict=True
        ):
            messages[at] = message
    return [
        replace(one, partition=partitions[one], offset=next(offsets[partitions[one]])) for one in messages
    ]


def as_json(message, case):
    """As a producer would send it."""
    said = {"time": message.time, "version": message.version, "customer": message.customer}
    said["store"] = message.stream if case.has_streams else None
    if case.edits == "table":
        said["__op"] = {"insert": "c", "add": "c", "update": "u", "cancel": "d"}[message.op]
    else:
        said["op"] = message.op
    sold = [{"item": item, "quantity": 1, "price": price} for item, price in message.items.items()]
    if case.settings.lines:
        said |= {"order_id": message.order, "line": message.line} | (sold[0] if sold else {})
    else:
        said |= {"id": message.order, "items": sold or None}
    return {name: value for name, value in said.items() if value is not None}


def options_of(case):
    """The settings that read such messages."""
    has_line_ids = any(message.line for message in [*case.history, *case.messages])
    options = {
        "lines": case.settings.lines,
        "line_id_field": "line" if has_line_ids else None,
        "unique_line_ids": case.settings.unique_line_ids,
        "version_field": "version" if case.edits == "versions" else None,
        "stream_field": "store" if case.has_streams else None,
        "on_duplicate": "replace" if case.settings.duplicates_replace else None,
    }
    return {name: value for name, value in options.items() if value}
