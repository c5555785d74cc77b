"""Between the bytes of messages and Python values."""

import json
import re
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

# The tag of one of its first three fields. Where that is white space, a byte follows that no text has.
_PROTOBUF = re.compile(rb"[\x08\x10\x18\x12\x1a]|[\t\n\r].{0,200}?[\0-\x08\x0b\x0c\x0e-\x1f]", re.DOTALL)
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


def _diagnose(text: bytes, error: orjson.JSONDecodeError) -> Rejected:
    """Say why `text` is not JSON."""
    if not text.strip():
        return Rejected(Reason.EMPTY, "the message is empty")
    if _PROTOBUF.match(text):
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
    """It keeps every amount of an item that an object names twice, which orjson alone does not."""
    content = orjson.loads(text)
    written = orjson.dumps(content)  # which also shows that it is within the limit on nesting
    if written == text:
        return content
    escaped = text.count(b"\\u002c") + text.count(b"\\u002C") if b"\\" in text else 0
    if written.count(b",") == text.count(b",") + escaped:
        return content
    return json.loads(text.decode(), object_pairs_hook=_keep_repeats, parse_int=orjson.loads)


def load(value: bytes, registry: Registry | None, envelopes: Envelopes) -> Any:
    """The content of one message, else `Rejected`."""
    if len(value) > MAX_MESSAGE_BYTES:
        raise Rejected(
            Reason.TOO_LARGE, f"the message has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}"
        )
    head, schema = envelopes.head_of(value)
    if schema:
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
            return {"schema": schema.written, "payload": _loads(value[len(head) : -1])}
    if registry and needs_schema(value):
        return registry(value, False)
    text, framed = _json_text(value), is_framed(value)
    try:
        content = _loads(text)
        if not framed or isinstance(content, dict):
            return content
    except (orjson.JSONEncodeError, RecursionError):
        raise Rejected(*_TOO_DEEP) from None
    except orjson.JSONDecodeError as error:
        if not framed or text.lstrip().startswith(b'{"'):
            raise _diagnose(text if framed else value.removeprefix(BOM_UTF8), error) from None
    if registry:
        return registry(value, False)
    # After the prefix, Protobuf names the message's type: 0 for the first, else a path such as 2, 2.
    if text[:1] in (b"\0", b"\2") and _PROTOBUF.match(text, 1 + text[0] // 2):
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
