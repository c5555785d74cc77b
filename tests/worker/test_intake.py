from tests.worker.shard import Led, message

TEA = {"id": "1", "items": {"tea": 2}}


def test_each_transaction_is_counted_once_or_rejected_with_its_place():
    led = Led()
    contents = [TEA, TEA, TEA | {"items": {"jam": 1}}, b"nonsense"]
    assert led.intake.count([message(content, n) for n, content in enumerate(contents)]) == ["default"]
    counted = led.intake.take_counted()
    assert (counted.messages, counted.transactions, counted.duplicates) == (4, 1, 1)
    assert [(out.headers["offset"], out.headers["reason"]) for out in counted.rejected] == [
        ("2", "conflict"),
        ("3", "bad_json"),
    ]
    assert led.intake.take_counted().messages == 0


def test_only_streams_that_changed_are_named():
    led = Led(stream_field="store")
    led.intake.count([message(TEA | {"store": store}) for store in "ab"])
    assert led.intake.count([message(TEA | {"store": store}) for store in "bc"]) == ["c"]
    assert not led.replica.is_reusable


def test_a_stream_past_the_limit_or_without_a_key_is_rejected():
    led = Led(keyed=True, max_streams=1)
    assert led.intake.count([message(TEA, key=key) for key in (b"a", b"b", None)]) == ["a"]
    assert led.intake.counted.reasons == {"too_many_streams": 1, "bad_stream": 1}
