import uuid

import pytest

from miner.formats.messages.keys import Keys
from tests.formats.debezium import KEY
from tests.formats.decoding import as_bytes
from worker.decoding.decoder import StreamKeys


def names(*keys, key_format="auto", stored=()):
    return StreamKeys(Keys(key_format, None), stored).names(list(map(as_bytes, keys)))


@pytest.mark.parametrize("size", [4, 8])
def test_javas_integers_do_not_merge(size):
    numbers = [9, 10, 32, 0, -1, 65, 2**24 + 9, 2**31 - 1]
    assert names(*(n.to_bytes(size, signed=True) for n in numbers)) == list(map(str, numbers))


def test_one_key_is_one_stream_however_it_is_wrapped():
    connect = {"schema": KEY, "payload": {"line_id": 7}}
    wrapped = b"7", b'"7"', {"store": 7}, connect, connect | {"schema": None}, b'\0\0\0\0\2{"store":7}'
    assert set(names(*wrapped)) == {"7"}
    assert names({"b": 1, "a": "x"}, {"a": "x", "b": 1}) == ['{"a":"x","b":1}'] * 2
    assert len(set(names(b"\0\0\0\0\1\x0aLeeds", b"\0\0\0\0\2\x0aLeeds"))) == 1


def test_a_format_settles_what_could_be_either():
    assert names(b"ABCD") + names(b"ABCD", key_format="int") == ["ABCD", "1094861636"]
    assert names(b'"a"', b"\xff", key_format="text") == ['"a"', ""]
    assert names(uuid.UUID(int=9).bytes, b"a", key_format="uuid") == [str(uuid.UUID(int=9)), ""]
    assert names(b"\n ", key_format="hex") == ["0a20"]
    assert names(None, b"", b" ", b"x" * 1001) == [""] * 4


def test_streams_that_were_named_by_their_keys_bytes_keep_their_names():
    keys = (200).to_bytes(4), b'{"store":3}', b"\0\0\0\0\1\x0aLeeds", b"York"
    stored = [key.decode(errors="backslashreplace") for key in keys]
    assert names(*keys, b"\0\0\0\0\2\x0aLeeds", (5).to_bytes(4), stored=stored) == [*stored, stored[2], "5"]


@pytest.mark.parametrize(
    "odd", [b'{"id":2}', b'{"id":-2}', b'{"id":02}', b'{"id":2,"n":3}', b'{"id":2\x003}', b"", None]
)
def test_keys_read_at_once_are_as_read_alone(odd):
    keys, reader = [b'{"id":1}', odd, b'{"id":30}'], Keys("auto", None)
    assert reader.texts(keys) == list(map(reader.text, keys))
