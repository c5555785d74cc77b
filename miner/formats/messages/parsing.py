"""Between the bytes of messages and Python values."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
import orjson

from miner.errors import Reason, option
from miner.formats.limits import MAX_DEPTH, MAX_ITEMS, MAX_MESSAGE_BYTES
from miner.formats.messages.connect import Envelopes
from miner.formats.messages.records import Records
from miner.formats.rejection import Rejected, Rejection, shown
from miner.native.arrays import BoolArray

# A Schema Registry prefix is a version byte, then a schema's id or its GUID.
PREFIX_LENGTH = {b"\0": 5, b"\1": 17}

_TOO_DEEP = Rejection(Reason.TOO_DEEP, f"the message nests more than {MAX_DEPTH} levels deep")
_DUMP_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
_BITS_AS_SPACE = str.maketrans("01", " \t")


class MessageType(NamedTuple):
    """A registered schema whose messages are read by columns, which is much quicker than a dict of each."""

    head: bytes  # what all its messages start with
    fields: Collection[str]
    # Takes messages, and what finds a path in them. Gives None if one of them is bad.
    read: Callable[[Sequence[bytes], Callable[[str], str]], Records | None]


class Registry(Protocol):
    def __call__(self, value: bytes, is_key: bool, /) -> object:
        """The content of a value or key, by its registered schema."""

    def kind_of(self, value: bytes, is_key: bool, /) -> MessageType | None:
        """None unless its format can be read by columns."""


def _unregistered_protobuf() -> Rejected:
    needs = f"a Schema Registry prefix, and {option('schema_registry')}"
    return Rejected(Reason.PROTOBUF, f"the message is Protobuf; it needs {needs}")


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise IndexError


def _is_protobuf(data: bytes) -> bool:
    """Whether `data` is a run of Protobuf fields that starts with one of the first three."""
    at = 0
    with suppress(IndexError, KeyError):
        for _ in range(10_000):
            tag, at = _varint(data, at)
            if tag < 8 or data[0] >= 32:
                return False
            if tag & 7 in (0, 2):
                length, at = _varint(data, at)
                at += length if tag & 7 else 0
            else:
                at += {1: 8, 5: 4}[tag & 7]
            if at >= len(data):
                return at == len(data)
    return False


def _diagnose(text: bytes, error: orjson.JSONDecodeError) -> Rejected:
    """Say why `text` is not JSON."""
    if not text.strip():
        return Rejected(Reason.EMPTY, "the message is empty")
    if _is_protobuf(text):
        return _unregistered_protobuf()
    if text.startswith(b"Obj\1"):
        return Rejected(
            Reason.BAD_AVRO, "the message is an Avro file; send Avro in the Schema Registry's format"
        )
    try:
        decoded = text.decode()
    except UnicodeDecodeError as bad:
        return Rejected(Reason.BAD_UTF8, f"the message is not valid UTF-8 at byte {bad.start}")
    if "depth" in error.msg or "recursion" in error.msg:
        return Rejected(*_TOO_DEEP)
    near = decoded[error.pos : error.pos + 24]
    if "infinity" in error.msg or near.lstrip("-").startswith(("NaN", "Infinity")):
        number = near.replace("}", ",").replace("]", ",").partition(",")[0].strip()
        return Rejected(Reason.BAD_NUMBER, f"{shown(number)} at character {error.pos} is not a finite number")
    place = f"at character {error.pos}, {shown(near)}" if near else "at its end"
    return Rejected(Reason.BAD_JSON, f"the message is not JSON: {error.msg} {place}")


def _json_text(value: bytes) -> bytes:
    return value[PREFIX_LENGTH.get(value[:1], 0) :].removeprefix(BOM_UTF8)


def is_framed(value: bytes) -> bool:
    return value[:1] in PREFIX_LENGTH and len(value) > PREFIX_LENGTH[value[:1]]


def needs_schema(value: bytes) -> bool:
    """Whether it has a registry's prefix, and then something other than a JSON object."""
    return is_framed(value) and _json_text(value).lstrip()[:1] != b"{"


def starting_with(texts: Sequence[bytes], start: bytes) -> BoolArray:
    if texts and min(texts).startswith(start) and max(texts).startswith(start):  # and so do all between
        return np.ones(len(texts), np.bool_)
    return np.fromiter(map(bytes.startswith, texts, repeat(start)), np.bool_, len(texts))


def _loads(text: bytes) -> Any:
    content = orjson.loads(text)
    if len(text) > 2 * MAX_DEPTH:
        orjson.dumps(content)  # what is rejected later must be fit to send on
    return content


def load(value: bytes, registry: Registry | None, envelopes: Envelopes) -> Any:
    """The content of one message, else `Rejected`."""
    if len(value) > MAX_MESSAGE_BYTES:
        raise Rejected(
            Reason.TOO_LARGE, f"the message has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}"
        )
    head, schema = envelopes.head_of(value)
    if schema:
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            return {"schema": schema.written, "payload": _loads(value[len(head) : -1])}
    if registry and needs_schema(value):
        return registry(value, False)
    text, framed = _json_text(value), is_framed(value)
    try:
        content = _loads(text)
        if not framed or isinstance(content, dict):
            return content
    except orjson.JSONEncodeError:
        raise Rejected(*_TOO_DEEP) from None
    except orjson.JSONDecodeError as error:
        if not framed or text.lstrip().startswith(b'{"'):
            raise _diagnose(text if framed else value.removeprefix(BOM_UTF8), error) from None
    if registry:
        return registry(value, False)
    # After the prefix, Protobuf names the message's type: 0 for the first, else a path such as 2, 2.
    if text[:1] in (b"\0", b"\2") and _is_protobuf(text[1 + text[0] // 2 :]):
        raise _unregistered_protobuf()
    raise Rejected(
        Reason.BAD_AVRO,
        f"the message has a Schema Registry prefix and is not JSON; "
        f"for Avro, give {option('schema_registry')}",
    )


def _keep_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An object in which each earlier use of a key is padded with white space of its own.

    Names are trimmed, so a repeated item adds up. For any other field, the last use wins. An object that
    holds others is no map of amounts, and is left alone so that it is still an envelope if it was one.
    """
    record = dict(pairs)
    if len(record) < len(pairs) and not any(isinstance(value, dict | list) for value in record.values()):
        if len(pairs) > MAX_ITEMS:
            detail = f"an object has {len(pairs):,} members and repeats some; the limit is {MAX_ITEMS:,}"
            raise Rejected(Reason.TOO_MANY_ITEMS, detail)
        last = {key: place for place, (key, _) in enumerate(pairs)}
        for place, (key, value) in enumerate(pairs):
            if last[key] != place:
                padded = f"{key}\n{f'{place:b}'.translate(_BITS_AS_SPACE)}"
                while padded in record:
                    padded += "\r"
                record[padded] = value
    return record


def with_repeats(value: bytes, content: Any) -> Any:
    """`content` with any values that orjson dropped from `value` because their keys came again."""
    commas = value.count(b",")
    if b"\\" in value:
        commas += value.count(b"\\u002c") + value.count(b"\\u002C")
    if commas == dump(content).count(b","):
        return content
    try:
        return json.loads(_json_text(value).decode(), object_pairs_hook=_keep_repeats, parse_int=orjson.loads)
    except RecursionError:  # in a value that orjson dropped
        raise Rejected(*_TOO_DEEP) from None
    except ValueError:  # it is Avro
        return content


def dump(content: Any) -> bytes:
    """`content` as JSON, for a reader of rejected transactions."""
    try:
        return bytes(memoryview(orjson.dumps(content, str, _DUMP_OPTIONS)))  # the original holds 4 KB
    except orjson.JSONEncodeError:  # such as for an integer past 64 bits
        pass
    try:
        return json.dumps(content, default=str, skipkeys=True).encode()
    except (RecursionError, ValueError):
        return orjson.dumps(shown(content))
