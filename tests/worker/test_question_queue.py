import pytest

from miner import BadInput, Budget
from tests.worker.shard import Led
from worker.protocol.reading import loads
from worker.questions.question import read_question


def question(key):
    return read_question(key, b'{"query": {"top_k": 1}}', Budget())


def test_an_answer_is_about_committed_input():
    led, replies = Led(publish_interval=600), []
    for count in (1, 2):
        led.source.send({"items": {"tea": 2}})
        led.questions.offer(question(b"q%d" % count), lambda _, value: replies.append(loads(value)))
        led.leader.step()
        assert (replies[-1]["transactions"], replies[-1]["offsets"]) == (count, {"0": count})
        assert led.replica.is_reusable


def test_questions_are_answered_in_turn_unless_their_asker_has_gone():
    led, answered = Led(), []
    for key in (b"gone", b"first", b"second", b"first"):
        led.questions.offer(question(key), lambda key, _: answered.append(key))
        led.now += 61 if key == b"gone" else 0
    while led.questions.is_due(is_behind=False):
        led.questions.answer({})
    assert answered == [b"first", b"second"]


def test_a_full_queue_refuses_new_questions_but_not_repeats():
    led = Led()
    for number in [*range(100), 0]:
        led.questions.offer(question(b"%d" % number), print)
    with pytest.raises(BadInput, match="100 questions are waiting"):
        led.questions.offer(question(b"more"), print)
