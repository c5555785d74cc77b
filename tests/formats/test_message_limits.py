"""Input at each limit is read, and input past it is refused while the messages around it count."""

import pytest

from miner.formats import limits
from tests.formats.decoding import as_bytes, basket, baskets, decode, decoder

GOOD = b'{"items":{"tea":1}}'


def of_size(size):
    return GOOD.ljust(size)


def nested(depth):
    return b'{"items":{"tea":1},"x":%b%b}' % (b"[" * (depth - 1), b"]" * (depth - 1))


def with_keys(count):
    return {"items": dict.fromkeys(range(count), 1)}


def with_repeats(count):
    return b'{"items":{%b}}' % b",".join([b'"a":1'] * count)


def with_lines(count):
    return {"items": [{"item": "a", "utility": 1}] * count}


def with_name(length):
    return {"items": {"é" * length: 1}}


def with_id(length):
    return {"id": "x" * length, "items": {"tea": 1}}


@pytest.mark.parametrize(
    ("make", "limit", "reason"),
    [
        (of_size, limits.MAX_MESSAGE_BYTES, "too_large"),
        (nested, limits.MAX_DEPTH, "too_deep"),
        (with_keys, limits.MAX_ITEMS, "too_many_items"),
        (with_repeats, limits.MAX_ITEMS, "too_many_items"),
        (with_lines, limits.MAX_ITEMS, "too_many_items"),
        (with_name, limits.MAX_NAME_LENGTH, "bad_item"),
        (with_id, limits.MAX_NAME_LENGTH, "bad_id"),
    ],
)
def test_limit(make, limit, reason):
    decoded = decode(make(limit), make(limit + 1), GOOD)
    assert decoded.origin.tolist() == [0, 2]
    (found,) = decoded.rejects
    assert found.reason == reason
    assert f"{limit:,}" in found.detail


def test_transactions_in_a_message():
    def micro_batch(count):
        return b'{"transactions":[%b]}' % b",".join([GOOD] * count)

    limit = limits.MAX_TRANSACTIONS
    decoded = decoder().decode([micro_batch(limit), micro_batch(limit + 1)])
    assert len(decoded.batch) == limit
    assert [found[:2] for found in decoded.rejects] == [(1, "too_large")]


def test_lines_that_add_up_past_64_bits():
    def order(count):
        return {"items": [{"item": "a", "utility": 1e9}] * count}

    assert basket(order(9_223)) == {"a": "9223000000000"}
    assert [found.reason for found in decode(order(9_224), order(18_447)).rejects] == ["over_max_amount"] * 2


def test_more_names_than_the_skimmer_can_number():
    firsts = range(0, 2**18 + 10_000, 10_000)
    reader, orders = decoder(), [{"items": dict.fromkeys(range(n, n + 10_000), 1)} for n in firsts]
    batch = reader.decode([as_bytes({"transactions": orders})]).batch
    assert [int(batch.names[code]) for code in batch.rows.item.tolist()] == list(range(10_000 * len(firsts)))
    assert baskets(reader.decode([GOOD]).batch) == [{"tea": "1"}]


def test_the_limit_on_nesting_holds_under_a_key_that_is_repeated():
    absurd = b'{"x":%b%b,"x":1}' % (b"[" * 1_010, b"]" * 1_010)
    assert decode(b'{"transactions":[%b]}' % absurd).rejects[0].reason == "too_deep"


def test_a_deep_member_of_a_micro_batch_is_forwarded_whole():
    member = b'{"x":%b}' % (b"[" * (limits.MAX_DEPTH - 3) + b"]" * (limits.MAX_DEPTH - 3))
    decoded = decode(b'{"transactions":[%b,%b]}' % (member, GOOD))
    assert (len(decoded.batch), decoded.rejects[0].payload) == (1, member)
