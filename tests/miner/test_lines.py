"""Orders that come one line at a time, against the sum of the lines that are present."""

from collections import Counter
from random import Random

import pytest

from miner import BadInput, Miner, Query, Streams, View
from miner.amounts import MAX_LINES
from miner.batch import ADD, CANCEL, INSERT, TRUNCATE, UPDATE
from miner.ledger import event_clock
from tests.miner.orders import HOUR, MINUTE, NOON, Log, batch, span, totals
from tests.oracle import answer

EVERYTHING = Query(min_utility=1)


def lines(*messages):
    return batch(messages, are_lines=True)


def line(line_id, order, item, amount, **others):
    return {"line": line_id, "id": order, "items": {item: amount}, **others}


class Table:
    """A table of lines, and which of its orders a window holds. Orders are forgotten between batches."""

    def __init__(self, window):
        self.window, self.lines, self.serials, self.accepted = window, {}, {}, Counter()
        self.emptied = {}

    def take(self, messages):
        first_seen = {}
        for number, message in enumerate(messages):
            order = message.get("stream"), message.get("id")
            if message["op"] == TRUNCATE:
                self.lines, self.serials, self.emptied, first_seen = {}, {}, {}, {}
            elif message["op"] != CANCEL:
                self.lines[message["line"] or object()] = order, message["items"], message["time"]
                first_seen.setdefault(order, number)
            elif message["line"]:
                self.lines.pop(message["line"], None)
            else:
                self.lines = {key: one for key, one in self.lines.items() if one[0] != order}
        for order in first_seen:
            if order not in self.serials and order in self.orders():
                self.accepted[order[0]] += 1
                self.serials[order] = self.accepted[order[0]]

    def orders(self):
        orders = {}
        for order, items, time in self.lines.values():
            basket, earliest = orders.get(order, (Counter(), time))
            basket.update(items)
            orders[order] = basket, min(earliest, time)
        return orders

    def transactions(self, stream, clock):
        orders = self.orders()
        if isinstance(self.window, int):
            self.serials = {o: s for o, s in self.serials.items() if s > self.accepted[o[0]] - self.window}
            kept = inside = self.serials
        elif self.window:
            end, settled = (clock.get("time", {}).get(name, 0) for name in ("end", "settled"))
            kept = [order for order, (_, time) in orders.items() if time > settled - HOUR]
            inside = [order for order in kept if end - HOUR < orders[order][1] <= end]
        else:
            kept = inside = orders
        self.lines = {key: one for key, one in self.lines.items() if one[0] in kept}
        return [
            dict(basket) for order, (basket, _) in orders.items() if order in inside and order[0] == stream
        ]


def random_event(random, step):
    op = random.choices([INSERT, ADD, CANCEL, "cancel the order", TRUNCATE], [60, 8, 25, 3, 0.7])[0]
    order = {"stream": random.choice("xxy"), "id": str(step // 3 + random.randrange(5))}
    line_id = str(step + random.randrange(14))
    if op == TRUNCATE:
        return {"op": op, "stream": ""}
    if op == CANCEL:
        return {"op": op, "line": line_id, "stream": ""}
    if op == "cancel the order":
        return {"op": CANCEL, "line": None, **order}
    items, time = (
        {random.choice("abcd"): random.randint(-2, 5)},
        NOON + (4 * step + random.randint(-60, 9)) * MINUTE,
    )
    return {"op": op, "line": line_id if op == INSERT else None, "items": items, "time": time, **order}


@pytest.mark.parametrize("window", [None, 3, span(HOUR)])
def test_random_line_events_agree_with_brute_force_through_restarts(window, monkeypatch):
    monkeypatch.setattr(event_clock, "VOTERS", 5)
    for seed in range(12):
        random, table = Random(seed), Table(window)
        log = Log(lambda: Streams([View(query=EVERYTHING, window=window)]))
        streams = log.new_streams()
        for step in range(40):
            messages = [random_event(random, step) for _ in range(random.randint(1, 9))]
            outcome = streams.accept(lines(*messages))
            assert not outcome.rejections
            ids = outcome.update.marks.id_low[outcome.update.marks.id_low != 0], outcome.update.marks.stream
            assert len(ids[0]) <= 2 * len(set(ids[0].tolist()))  # once for each order of either stream
            table.take(messages)
            log.updates.append(outcome.update)
            streams = log.restart(streams) if random.random() < 0.15 else streams
            for stream in "xy":
                transactions, result = table.transactions(stream, streams.clock), streams.patterns("", stream)
                assert (result.transactions, list(result)) == (
                    len(transactions),
                    answer(transactions, EVERYTHING),
                )


def test_an_order_is_replaced_once_however_many_of_its_lines_change():
    miner = Miner(EVERYTHING)
    miner.add(lines(line("1", "A", "tea", 1)))
    outcome = miner.add(lines(line("2", "A", "jam", 2), line("1", "A", "tea", 3), line("3", "A", "tea", 4)))
    assert (len(outcome.update.marks.op), outcome.counted, totals(miner)) == (1, 3, {"tea": 7, "jam": 2})


def test_two_tills_can_give_the_same_line_id():
    miner = Miner()
    miner.add(lines(line("1", "A", "tea", 1, stream="x"), line("1", "A", "jam", 2, stream="y")))
    miner.add(lines({"op": CANCEL, "line": "1", "stream": "y"}))
    assert totals(miner) == {"tea": 1}


@pytest.mark.parametrize("how", ["version", "replay"])
@pytest.mark.parametrize("newer", [line("1", "A", "tea", 3), {"op": CANCEL, "line": "1"}])
def test_an_older_message_does_not_undo_a_newer_one(how, newer):
    places = [{"version": n} if how == "version" else {"at": (0, n), "replayed": n == 1} for n in (1, 2)]
    miner = Miner()
    miner.add(lines(newer | places[1]))
    assert miner.add(lines(line("1", "A", "tea", 1) | places[0])).duplicates == 1
    assert totals(miner) == newer.get("items", {})


def test_a_line_that_is_sent_again_keeps_its_price():
    miner = Miner()
    miner.add(lines(line("1", "A", "tea", 1, content=77, at=(0, 0))))
    assert miner.add(lines(line("1", "A", "tea", 5, content=77, at=(0, 1)))).duplicates == 1
    assert totals(miner) == {"tea": 1}


def test_an_edit_to_an_order_that_has_left_is_late():
    miner = Miner(window=2)
    for number in "123":
        miner.add(lines(line(number, number, "tea", 1, op=INSERT)))
    assert miner.add(lines(line("1", "1", "jam", 9, op=UPDATE))).late == 1
    assert totals(miner) == {"tea": 2}


def test_a_bad_line_is_rejected_and_its_neighbours_count():
    miner = Miner(window=span(HOUR))
    many = [line(None, "B", "jam", 1, time=NOON)] * (MAX_LINES + 1)
    huge = [line(None, "C", "gold", 5 * 10**12, time=NOON)] * 2
    others = (
        line("1", "A", "tea", 1, time=NOON),
        line("2", "A", "tea", 1, time=2 * NOON),
        line("3", None, "tea", 1),
    )
    outcome = miner.accept(lines(*others, *many, *huge))
    reasons = Counter(rejection.reason for rejection in outcome.rejections)
    assert reasons == {"future_time": 1, "bad_id": 1, "too_many_items": len(many), "overflow": 2}
    assert totals(miner) == {"tea": 1}
    with pytest.raises(BadInput, match="line 2: the line does not name its order"):
        miner.add(lines(line("4", "A", "tea", 1, time=NOON), others[2]))
    assert totals(miner) == {"tea": 1}


def test_lines_are_bounded_by_the_window_and_take_at_most_64_bytes():
    miner = Miner(window=1000)
    for first in range(0, 40_000, 500):
        miner.add(lines(*(line(str(n), str(n // 4), "tea", 1) for n in range(first, first + 500))))
        kept = miner._streams._keeper.lines
        assert kept.count <= 2 * 4000
        assert kept.nbytes <= 64 * kept.count
    assert totals(miner) == {"tea": 4000}
