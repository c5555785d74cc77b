import json
import random
from threading import Event

import pytest

from miner import Budget, Query
from miner.asking.stream_miner import StreamMiner
from miner.streams import Streams
from miner.view import View
from tests.worker.costly import make_costly
from tests.worker.running import validator
from tests.worker.shard import Led
from worker.ask import questions
from worker.ask.questions import Dispatcher
from worker.ask.replicas import Replicas
from worker.protocol import output
from worker.protocol.reading import loads


class Desk(Led):
    """A leader with a dispatcher, whose producer notes the replies."""

    def __init__(self, **given):
        super().__init__(**given)
        self.replies = []
        self.dispatcher = Dispatcher(self.settings, self, self.metrics, lambda: {0: self.questions})

    def plain_producer(self, **_):
        return self

    def produce(self, topic, value, key, *_, **__):
        self.replies.append((key, loads(value)))

    def ask(self, key, **fields):
        self.dispatcher.deliver(key, json.dumps({"query": {"top_k": 1, "rank": "utility"}} | fields).encode())

    def work(self):
        """A step, and the search that it may begin."""
        self.leader.step()
        self.questions.runner.join()

    def answers(self):
        return [(key, reply) for key, reply in self.replies if reply != {"waiting": True}]


@pytest.fixture
def desk():
    desk = Desk(top_k=1)
    desk.source.send({"items": {f"item {n}": 2**n for n in range(12)}})
    desk.work()
    return desk


@pytest.fixture
def held_search(monkeypatch):
    """A question's search does not begin until the event is set."""
    go = Event()
    make_costly(monkeypatch, lambda _: go.wait(60))
    yield go
    go.set()


def test_an_answer_is_about_committed_input():
    desk = Desk(publish_interval=600)
    desk.source.send({"items": {"tea": 2}})
    desk.work()
    for count in (2, 3):
        desk.source.send({"items": {"tea": 2}})
        desk.ask(b"q%d" % count)
        desk.work()
        reply = desk.replies[-1][1]
        assert (reply["transactions"], reply["offsets"]) == (count, {"0": count})
        assert desk.replica.is_reusable


def test_questions_are_answered_in_turn_and_once_unless_their_asker_has_gone(desk):
    for key in (b"gone", b"first", b"second", b"first"):
        desk.ask(key)
        desk.now += 61 if key == b"gone" else 0
    for _ in range(6):
        desk.work()
        desk.ask(b"first")  # a repeat that crossed its answer
    assert [key for key, _ in desk.answers()] == [b"first", b"second"]


def test_sets_and_suggestions_go_on_during_a_search_which_sees_none_of_them(desk, held_search):
    desk.ask(b"costly")
    desk.leader.step()
    desk.source.send({"items": {"gold": 10**6, "item 1": 1}})
    desk.ask(b"cart", cart={"cart": ["gold"], "k": 1})
    desk.now += 5
    desk.leader.step()
    assert desk.sets()[-1]["transactions"] == 2
    assert [reply["recommendations"][0]["item"] for _, reply in desk.answers()] == ["item 1"]
    held_search.set()
    desk.questions.runner.join()
    reply = desk.answers()[-1][1]
    assert (reply["transactions"], reply["offsets"], reply["patterns"][0]["utility"]) == (1, {"0": 1}, 4095)


def test_a_search_whose_asker_has_gone_sends_nothing(desk, held_search):
    desk.ask(b"costly")
    desk.leader.step()
    desk.now += 61
    desk.leader.step()
    held_search.set()
    desk.questions.runner.join()
    assert desk.answers() == []


def test_without_room_for_a_copy_the_search_is_short_and_in_place(desk, monkeypatch):
    budgets, mine = [], StreamMiner.patterns
    monkeypatch.setattr(
        StreamMiner, "patterns", lambda *given, **named: budgets.append(given[1]) or mine(*given, **named)
    )
    monkeypatch.setattr(StreamMiner, "nbytes", 2**28)
    monkeypatch.setattr(desk.leader.memory, "used", lambda: 2**28)
    desk.leader.memory.limit = 2**29
    desk.ask(b"q")
    desk.leader.step()
    assert desk.answers()[0][1]["complete"]
    assert budgets == [Budget(max_seconds=1.5, max_bytes=2**28)]


@pytest.mark.parametrize(("slow_trials", "copies"), [(2, 0), (1000, 1)])
def test_a_search_of_many_orders_is_resumed_between_batches_for_half_its_budget(
    desk, monkeypatch, slow_trials, copies
):
    def patterns(miner, budget, *given, **named):
        result = real(miner, budget, *given, **named)
        (trials if budget.max_seconds < 1 else on_copies).append(budget)
        return result.head(0, "slow") if budget.max_seconds < 1 and len(trials) <= slow_trials else result

    real, trials, on_copies = StreamMiner.patterns, [], []
    monkeypatch.setattr(StreamMiner, "patterns", patterns)
    monkeypatch.setattr(StreamMiner, "counters", {"resumable_searches": 1})
    desk.ask(b"q", budget={"max_seconds": 1})
    while not desk.answers():
        desk.source.send({"items": {"tea": 1}})
        desk.work()
    [(_, reply)] = desk.answers()
    assert (len(trials), len(on_copies)) == (min(slow_trials + 1, 5), copies)
    assert (reply["complete"], reply["transactions"]) == (True, 1 + len(trials))


def test_rules_get_the_whole_pause_once_and_then_a_copy(desk, monkeypatch):
    def answer(miner, query, wants, budget, stop):
        seconds.append(budget.max_seconds)
        rules = real(miner, query, wants, budget, stop)
        return rules.head(0, "slow") if budget.max_seconds < 2 else rules

    real, seconds = StreamMiner.answer, []
    monkeypatch.setattr(StreamMiner, "answer", answer)
    monkeypatch.setattr(StreamMiner, "counters", {"resumable_searches": 1})
    desk.dispatcher.deliver(b"q", json.dumps({"rules": {}, "budget": {"max_seconds": 9}}).encode())
    desk.work()
    assert seconds == [1.5, 9]
    assert desk.answers()[0][1]["complete"]


def test_a_quick_question_needs_no_copy_and_a_repeat_finds_the_same_miner(monkeypatch):
    monkeypatch.setattr(StreamMiner, "snapshot", lambda *_: pytest.fail("it was copied"))
    desk, dice = Desk(top_k=1), random.Random(1)
    desk.count(*({"items": dict.fromkeys(dice.sample("abcdefghijkl", 6), 1)} for _ in range(5000)))
    miners, patterns = [], StreamMiner.patterns
    monkeypatch.setattr(
        StreamMiner, "patterns", lambda *given, **named: miners.append(given[0]) or patterns(*given, **named)
    )
    for key in b"first", b"again":
        desk.count({"items": {"a": 1}})
        desk.ask(key, query={"top_k": 2, "rank": "utility"}, window=4000)
        desk.work()
    assert [(reply["complete"], reply["offsets"]) for _, reply in desk.answers()] == [
        (True, {"0": 5001}),
        (True, {"0": 5002}),
    ]
    first, again = (miner for miner in miners if miner.query.top_k == 2)
    assert first is again


def test_a_question_whose_orders_do_not_fit_is_refused_and_says_what_would(desk, monkeypatch):
    desk.count({"items": {"tea": 1}})
    monkeypatch.setattr(desk.leader.memory, "used", lambda: desk.leader.memory.limit - 1)
    desk.ask(b"window", window=1)
    desk.work()
    desk.ask(b"whole")
    desk.work()
    refused, answered = (reply for _, reply in desk.answers())
    assert "under --max-memory; ask about a shorter window" in refused["error"]
    assert answered["complete"]


def test_top_k_only_shortens_a_views_list_and_its_exclusions_hold_for_a_cart():
    desk = Desk(views=(View(name="chain", query=Query(exclude=["postage"])),))
    pairs = [("tea", "milk"), ("bread", "jam"), ("ice", "lime")]
    desk.count(*({"items": dict.fromkeys([*pairs[n % 3], "postage"], 1 + n % 3)} for n in range(90)))
    desk.ask(b"list", view="chain", query={"top_k": 2})
    desk.work()
    desk.ask(b"cart", view="chain", query={}, cart={"cart": ["tea"]})
    desk.work()
    listed, suggested = (reply for _, reply in desk.answers())
    published = desk.latest("chain")["default"]["patterns"]
    assert len(published) > 2
    assert listed["patterns"] == published[:2]
    items = [one["item"] for one in suggested["recommendations"]]
    assert (items[0], "postage" in items) == ("milk", False)


@pytest.mark.parametrize("query", [Query(), Query(top_k=50), Query(top_k=50, max_repeats=2)])
def test_a_shorter_list_comes_from_the_views_own_miner_and_equals_a_search_for_it(query):
    desk, dice = Desk(query=query), random.Random(2)
    desk.count(*({"items": dict.fromkeys(dice.sample("abcdefgh", 3), n % 3 + 1)} for n in range(200)))
    for top_k in 1, 4, 49:
        desk.ask(b"%d" % top_k, query={"top_k": top_k})
        desk.work()
        reply = desk.answers()[-1][1]
        searched = desk.replica.streams.miner("", "default").mine(query.changed(top_k=top_k))
        wanted = loads(output.whole(searched, {}))
        assert {name: reply[name] for name in wanted} == wanted
    assert desk.leader.memory.cache.nbytes == 0


def test_only_the_rows_that_will_be_shown_are_sent(desk):
    desk.ask(b"q", query={"min_utility": 1}, rows=2)
    desk.work()
    [(_, reply)] = desk.answers()
    validator("output").validate(reply)
    assert [(pattern["utility"], pattern["lift"]) for pattern in reply["patterns"]] == [(4095, 1), (4094, 1)]
    assert (reply["complete"], reply["summary"]["patterns"]) == (True, 4095)


def test_an_answer_is_bounded_in_bytes(desk, monkeypatch):
    monkeypatch.setattr(questions, "MAX_ANSWER", 5_000)
    desk.ask(b"q", query={"min_utility": 1})
    desk.work()
    [(_, reply)] = desk.answers()
    assert 10 < len(reply["patterns"]) < 50
    assert not reply["complete"]


@pytest.mark.parametrize("broken", [(StreamMiner, "patterns"), (Streams, "miner"), (Replicas, "has")])
def test_any_error_stays_with_its_question(desk, monkeypatch, broken):
    with monkeypatch.context() as patch:
        patch.setattr(*broken, lambda *_, **__: 1 / 0)
        desk.ask(b"bad")
        desk.work()
    desk.ask(b"good")
    desk.work()
    bad, good = (reply for _, reply in desk.answers())
    assert ("ZeroDivisionError" in bad["error"], good["complete"]) == (True, True)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"query": {"rank": "rise"}}, "--window"),
        ({"view": "hour"}, "no view 'hour'; there are none"),
        (
            {"level": "brand"},
            "no level 'brand'; the levels are 'item'. To add one, count the orders with a catalog",
        ),
    ],
)
def test_a_question_that_the_worker_cannot_answer_is_told_why(desk, fields, said):
    desk.ask(b"q", **fields)
    desk.work()
    assert said in desk.answers()[0][1]["error"]


def test_a_full_queue_refuses_new_questions_but_not_repeats(desk):
    for number in [*range(100), 0, 100]:
        desk.ask(b"%d" % number)
    error = "100 questions are running or waiting already; ask again later"
    assert desk.answers() == [(b"100", {"error": error, "failed": True})]
