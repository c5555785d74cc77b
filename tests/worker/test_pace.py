from math import inf

from worker.shard.schedule import RoundSchedule, StreamSchedule


def search_time(pace, seconds, cost, transactions=100):
    """The time spent searching, and the sets published, when a search needs `cost` and may take 10 s."""
    now = spent = published = 0
    while (now := max(now, pace.next_at)) < seconds:
        allowed = min(10, pace.trial_seconds(now, transactions))
        taken = min(cost, allowed)
        now, spent = now + taken, spent + taken
        if cost > allowed and allowed < 10:
            pace.trial_failed(now, transactions, taken)
        else:
            pace.published(now, transactions, taken, cost <= allowed, interval=0.5)
            published += 1
    return spent, published


def test_a_cliff_leaves_most_of_the_time_to_ingestion_yet_sets_keep_coming():
    spent, published = search_time(StreamSchedule(0), 3600, cost=inf)
    assert spent < 0.26 * 3600
    assert published >= 20


def test_a_stream_that_has_left_the_cliff_need_not_sit_out_its_rest():
    pace = StreamSchedule(100)
    pace.published(0, 100, seconds=10, complete=False, interval=0.5)
    assert pace.rest_until == 40
    assert search_time(pace, 3, cost=0.01)[1] == 2
    assert pace.trial_seconds(3, 100) == inf


def test_a_slow_but_finite_search_gets_one_trial_and_then_its_whole_budget():
    pace = StreamSchedule(0)
    spent, published = search_time(pace, 35, cost=3)
    assert published == 10
    assert 30 < spent < 31


def test_rounds_follow_each_other_at_once_while_sets_are_due():
    rounds = RoundSchedule(publish_interval=0.5, round_seconds=1)
    for now, is_cut_short in (0.25, True), (0.5, True), (0.6, False):
        rounds.searched(now, 1000, seconds=0.25 if is_cut_short else 0.1, is_cut_short=is_cut_short)
        assert rounds.may_start(now, 1000, is_behind=False)
        assert rounds.wait(now + 0.03, longest=0.05) < 0.01
    assert rounds.wait(5, longest=0.05) == 0.05
    rounds.searched(5, 1000, seconds=0.1, is_cut_short=False)
    assert not rounds.may_start(5.4, 1000, is_behind=False)


def test_a_shard_that_is_behind_searches_rarely_and_more_rarely_as_history_grows():
    rounds = RoundSchedule(publish_interval=0.5, round_seconds=1)
    assert rounds.may_start(0, 1000, is_behind=True)
    rounds.searched(now=100, transactions=1000, seconds=0.5, is_cut_short=False)
    assert [rounds.may_start(now, 1000, is_behind=False) for now in (100.4, 100.5)] == [False, True]
    for transactions, rest in [(1000, 5), (3000, 15), (10**9, 20)]:
        assert [rounds.may_start(100 + rest + lead, transactions, True) for lead in (-0.1, 0)] == [
            False,
            True,
        ]
    assert [rounds.wait(now, longest=0.4) for now in (100, 100.25, 101)] == [0.4, 0.25, 0.4]
