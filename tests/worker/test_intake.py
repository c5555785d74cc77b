from datetime import timedelta

import pytest

from tests.worker.shard import FirstToAsk, Led
from worker.shard import intake

TEA = {"id": "1", "items": {"tea": 2}}
DAY = 86_400


def test_each_transaction_is_counted_once_or_rejected_with_its_place():
    led = Led().count(TEA, TEA, TEA | {"items": {"jam": 1}}, b"nonsense")
    counts = [led.metric(f"{name}_total") for name in ("messages", "transactions", "duplicates")]
    assert counts == [4, 1, 1]
    assert led.rejected() == [(2, "conflict"), (3, "bad_json")]


def test_only_streams_that_changed_get_a_set():
    led = Led(stream_field="store").count(*(TEA | {"store": store} for store in "ab"))
    led.count(*(TEA | {"store": store} for store in "bc"))
    assert sorted(whole["stream"] for whole in led.sets()) == ["a", "b", "c"]


def test_a_stream_past_the_limit_or_without_a_key_is_rejected():
    led = Led(keyed=True, max_streams=1)
    for key in (b"a", b"b", None):
        led.source.send(TEA, key=key)
    assert led.count().rejected() == [(1, "too_many_streams"), (2, "bad_stream")]
    assert list(led.latest()) == ["a"]


def test_a_stream_that_its_window_has_emptied_gives_up_its_place_and_keeps_its_versions():
    def orders(store, day):
        return [
            {"store": store, "time": 1_600_000_000 + day * DAY + n, "items": {"tea": 1}} for n in range(70)
        ]

    given = {"stream_field": "store", "max_streams": 2, "window": timedelta(days=1), "top_k": 1}
    led = Led(**given).count(*orders("a", 0), *orders("b", 0)).count(*orders("b", 5))
    assert led.latest()["a"]["transactions"] == 0
    led = Led(led, **given).count(*orders("c", 10)).count(*orders("a", 10))
    assert led.rejected() == []
    assert [whole["version"] for whole in led.sets() if whole["stream"] == "a"] == [1, 2, 3]


def test_near_the_limit_a_stream_is_opened_only_by_the_shard_that_asked_first():
    owners = FirstToAsk()
    first, second = (Led(key_owners=owners, shard=shard, keyed=True, max_streams=1) for shard in (0, 1))
    owners.ask_for = lambda names, shard: (
        FirstToAsk.ask_for(owners, names, shard) or owners.shard_of.update(a=2)
    )
    for key in (b"a", b"b", b"c"):  # "a" turns out to be elsewhere, which leaves room for one more
        second.source.send(TEA, key=key)
    assert second.count().rejected() == [(0, "split_stream"), (2, "too_many_streams")]
    assert first.count(TEA, key=b"b").rejected() == [(0, "split_stream")]
    assert [out.headers["shard"] for out in first.written(first.settings.topics.rejected)] == ["1"]
    assert (list(first.latest()), list(second.latest())) == ([], ["b"])


@pytest.mark.parametrize(("bad", "is_all"), [(1, False), (30, True)])
def test_it_takes_more_than_one_rejection_to_say_that_every_message_is_rejected(bad, is_all, caplog):
    led = Led().count(TEA)
    for _ in range(bad):
        led.count(b"nonsense")
    assert "some input is rejected" in caplog.text
    assert ("every message is being rejected" in caplog.text) == is_all


def test_an_order_that_does_not_fit_is_rejected_and_every_stream_goes_on():
    huge = {"store": "a", "items": dict.fromkeys(map(str, range(4700)), 10**9)}
    given = {"stream_field": "store", "top_k": 1, "max_size": 1}
    led = Led(**given).count(huge, huge, TEA | {"store": "a"}, TEA | {"store": "b"})
    led = Led(led, **given).count({"store": "b", "items": {"tea": 1}})
    assert {reason for _, reason in led.rejected()} == {"overflow"}
    assert led.latest()["a"]["transactions"] == 3 - len(led.rejected())
    assert led.latest()["b"]["transactions"] == 2


def test_rejections_are_committed_before_they_outgrow_their_share_of_memory():
    led = Led(batch_size=1, publish_interval=600, max_memory=2**40).count(TEA)
    led.leader.memory.limit = 32 * 2**20
    led.leader.memory.is_full = lambda: False
    led.source.send(*[{"transactions": [{"itms": {"tea": 1}}] * 100}] * 120)
    for _ in range(120):
        led.leader.step()
    sizes = [sum(out.topic == led.settings.topics.rejected for out in commit) for commit in led.commits]
    assert sum(sizes) >= 9000
    assert max(sizes) <= 3000


def test_a_message_on_which_the_decoder_fails_is_rejected_alone(monkeypatch):
    def decode(decoder, settings, messages, *rest):
        assert not any(b"poison" in message.value() for message in messages)
        return real(decoder, settings, messages, *rest)

    real = intake.decode
    monkeypatch.setattr(intake, "decode", decode)
    good, poison = {"items": {"tea": 1}}, {"items": {"poison": 1}}
    led = Led().count(good, poison, b"nonsense", good, good, poison, good)
    assert sorted(led.rejected()) == [(1, "bad_layout"), (2, "bad_json"), (5, "bad_layout")]
    assert led.latest()["default"]["transactions"] == 4


@pytest.mark.parametrize(("has_several", "left", "reasons"), [(False, 0, []), (True, 1, ["bad_op"])])
def test_a_truncate_counts_only_where_kafka_keeps_its_order(has_several, left, reasons):
    led = Led()
    led.intake.has_several_partitions = lambda: has_several
    truncate = {"before": None, "after": None, "op": "t", "source": {"table": "orders"}}
    assert led.count(TEA).count(truncate).latest()["default"]["transactions"] == left
    assert [out.headers["reason"] for out in led.written(led.settings.topics.rejected)] == reasons


def test_an_empty_column_option_leaves_that_field_of_a_message_unread():
    led = Led(cost_column="", top_k=1).count({"items": [{"item": "a", "quantity": 1, "price": 9, "cost": 4}]})
    assert led.latest()["default"]["total_utility"] == 9


def test_an_id_of_several_columns_is_for_tables_and_the_log_says_so(caplog):
    led = Led(order_column=["day", "till"], top_k=1).count(TEA, TEA)
    assert (led.latest()["default"]["transactions"], led.rejected()) == (1, [])
    assert "applies only to the tables that `iihum produce` sends" in caplog.text


@pytest.mark.parametrize("field", ["buyer", "byer"])
def test_the_log_names_a_customer_field_that_no_message_has(field, caplog):
    Led(customer_field=field).count(*({"buyer": n + 1, "items": {"tea": 1}} for n in range(10)))
    assert (f'no message has a value in "{field}"' in caplog.text) == (field == "byer")


def test_one_stray_line_does_not_change_a_label_after_a_restart():
    def named(name):
        return {"items": [{"item": "T", "name": name, "utility": 1}]}

    led = Led(Led().count(*[named("Tea")] * 3)).count(named("Mailout"))
    assert led.replica.labels == {"T": "Tea"}
