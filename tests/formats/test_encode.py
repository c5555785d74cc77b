import random
from decimal import Decimal

import pytest

from miner.writers.messages import encode
from tests.formats.decoding import decode, decoder, transactions

NAMES = ["tea", "007", 'a"b', "a\\", "a,\n  b", "é🍵", "\x1b\x9b", "%b", "x" * 1000]


def some_order(rng, decimals):
    def amount():
        return Decimal(rng.randint(-(10**9), 10**9) * 10 ** rng.randint(0, 8) + rng.randint(0, 1)).scaleb(
            -decimals
        )

    order = {
        "stream": rng.choice(NAMES),
        "items": {name: amount() for name in rng.sample(NAMES, rng.randint(1, 5))},
    }
    if rng.random() < 0.7:
        order |= {"id": rng.choice(NAMES[:-1]) + " ", "op": rng.choice(["add", "replace", "cancel"])}
    return order | ({"time": rng.randint(-(10**13), 10**14 - 1)} if rng.random() < 0.7 else {})


@pytest.mark.parametrize("decimals", [0, 6, 12])
def test_messages_decode_to_the_rows_that_they_came_from(decimals):
    rng = random.Random(decimals)
    settings = {"decimals": decimals, "stream_field": "stream", "max_amount": 10**18}
    batch = decoder(**settings).decode_objects(some_order(rng, decimals) for _ in range(1_500)).batch
    assert len(batch) == 1_500
    assert transactions(decode(*encode(batch), **settings).batch) == transactions(batch)


def test_only_the_columns_of_the_batch_are_written():
    batch = decode({"items": {"milk": 0.70, "tea": "-1.20"}}, {"id": 1, "op": "cancel"}).batch
    assert list(encode(batch)) == [
        b'{"items":{"milk":0.7,"tea":-1.2}}',
        b'{"id":"1","op":"cancel","items":{}}',
    ]
    assert list(encode(batch[1:])) == [b'{"id":"1","op":"cancel","items":{}}']
    assert list(encode(batch[:0])) == []
