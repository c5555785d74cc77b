"""Reads the keys of messages, which may name a stream, an order or a line."""

import re
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import Any, cast
from uuid import UUID

import numpy as np
import orjson

from miner.errors import Reason
from miner.formats.layout import KeyFormat
from miner.formats.messages.connect import Envelopes
from miner.formats.messages.parsing import PREFIX_LENGTH, Registry, dump, needs_schema, starting_with
from miner.formats.rejection import Rejected
from miner.formats.values.item_text import read_ids, to_text
from miner.native.arrays import BoolArray, Int64Array

STRUCT = b"Struct{"  # how Kafka Connect's StringConverter begins a key with fields

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_AROUND_NUMBER = re.compile(rb"(\{.*:\s*)[1-9]\d{0,17}(\}{1,2})", re.DOTALL)
_NUMBERS = re.compile(rb"(?:[1-9]\d{0,17}+\0)*+")
# Keys that differ only in these hold other numbers or UUIDs in the same fields.
_OF_IDS = b"0123456789abcdef-"


class Keys:
    def __init__(self, key_format: KeyFormat, registry: Registry | None) -> None:
        self._format, self._registry, self._envelopes = key_format, registry, Envelopes()

    def content(self, key: bytes | None) -> Any:
        """Text, a number, or a dict for a key with fields. None if it is missing or not of its format."""
        if not key:
            return None
        match self._format:
            case "int":
                return int.from_bytes(key, signed=True) if len(key) <= 8 else None
            case "uuid":
                return UUID(bytes=key) if len(key) == 16 else None
            case "hex":
                return key.hex()
        text = None
        with suppress(UnicodeDecodeError):
            text = key.decode()
        if self._format == "text":
            return text
        if text is None or _CONTROL.search(text) or (len(key) in (4, 8) and not key.strip()):
            return self._binary(key)
        if key[0] in b'{"':
            with suppress(orjson.JSONDecodeError, Rejected):
                return self._json(key)
        return text

    def fields(self, key: bytes | None) -> dict[str, Any] | None:
        """Those of a key that has fields, as a table's does."""
        content = self.content(key)
        if isinstance(content, str) and (key or b"").startswith(STRUCT) and content.endswith("}"):
            return dict(re.findall(r"(\w+)=(.*?)(?:,(?=\w+=)|$)", content[len(STRUCT) : -1][:2000]))
        return content if isinstance(content, dict) else None

    def _json(self, key: bytes) -> Any:
        return self._envelopes.opened(orjson.loads(key))[0]

    def _binary(self, key: bytes) -> Any:
        """What follows a registry's prefix is the key, since the schema's id may change."""
        body = key[PREFIX_LENGTH.get(key[:1], len(key)) :]
        if body and (key[0] or (key[1] == 0 and any(key[2:5]))):
            with suppress(orjson.JSONDecodeError, Rejected):
                if body[0] in b'{"' and len(key) != 8:
                    return self._json(body)
            with suppress(Rejected):
                if self._registry:
                    return self._registry(key, True)
            if len(key) != 8 and not key[0]:
                return f"0x{body.hex()}"
        return int.from_bytes(key, signed=True) if len(key) in (4, 8) else f"0x{key.hex()}"

    def text(self, key: bytes | None) -> str | None:
        """A key of one field is that field's value, and one of several is their JSON."""
        content = self.content(key)
        if isinstance(content, dict) and len(content) == 1:
            [content] = content.values()
        if isinstance(content, bytes):
            return f"0x{content.hex()}"
        if content is None:
            return None
        with suppress(Rejected):
            return to_text(content, "the key", Reason.BAD_ID)
        if isinstance(content, float):  # it has lost digits, and so might be taken for another
            return None
        return dump(dict(sorted(content.items())) if isinstance(content, dict) else content).decode()

    def texts(self, keys: Sequence[Any]) -> list[str | None]:
        """As `text`. Keys that are alike, as a table's usually are, are read all at once."""
        if keys and all(keys) and (texts := self._numbers(keys) or self._words(keys) or self._typed(keys)):
            return texts
        known = {key: self.text(key) for key in set(keys)}
        return list(map(known.__getitem__, keys))

    def _numbers(self, keys: Sequence[bytes]) -> list[str | None]:
        """Of JSON keys that differ only in one number."""
        if not (found := _AROUND_NUMBER.fullmatch(keys[0])):
            return []
        before, after = found.groups()
        joined = b"\0".join([after, *keys, before])
        listed = b"\0".join([*(numbers := joined.split(after + b"\0" + before)[1:-1]), b""])
        are_alike = len(numbers) == len(keys) == listed.count(0) and _NUMBERS.fullmatch(listed)
        is_whole_key = self.text(before + b"987654321" + after) == "987654321"
        return list(listed[:-1].decode().split("\0")) if are_alike and is_whole_key else []

    def _words(self, keys: Sequence[bytes]) -> list[str | None]:
        are_words = self._format in ("auto", "text") and all(map(bytes.isalnum, keys))
        return list(map(bytes.decode, keys)) if are_words else []

    def _typed(self, keys: Sequence[bytes]) -> list[str | None]:
        """Of keys that are all of one registered schema, which has one field."""
        has_fields = needs_schema(keys[0]) and self.fields(keys[0])
        kind = self._registry.kind_of(keys[0], True) if self._registry and has_fields else None
        if not (kind and len(kind.fields) == 1 and starting_with(keys, kind.head).all()):
            return []
        [field], columns = kind.fields, kind.read(keys, str)
        texts = read_ids(columns.leaf(field), "the key")[0] if columns else []
        return texts if all(texts) else []


class RecordKeys:
    """The key of each record's message. `fetch` is called only if they are needed."""

    def __init__(
        self, keys: Keys, fetch: Callable[[], Sequence[bytes | None]] | None, origin: Int64Array
    ) -> None:
        self._keys, self._fetch, self._origin = keys, fetch, origin

    @cached_property
    def raw(self) -> list[bytes]:
        """Empty where a message has none."""
        if not self._fetch:
            return [b""] * len(self._origin)
        keys = list(map(self._fetch().__getitem__, self._origin.tolist()))
        return cast(list[bytes], keys) if all(keys) else [key or b"" for key in keys]

    @cached_property
    def texts(self) -> list[str | None]:
        return self._keys.texts(self.raw)

    def fields(self, row: int) -> dict[str, Any]:
        return self._keys.fields(self.raw[row]) or {}

    def where(self, test: Callable[[Set[str]], object]) -> BoolArray:
        """The records whose keys have fields, with names that pass a test."""
        if not self._fetch:
            return np.zeros(len(self._origin), np.bool_)
        names, which = self._names
        return np.array([bool(own and test(own)) for own in names], np.bool_)[which]

    @cached_property
    def _names(self) -> tuple[list[Set[str]], Int64Array]:
        """Those of the fields of some keys, and for each record the key that has the same."""
        keys, same = self.raw, np.zeros(len(self.raw), np.int64)
        joined = b"\n".join([b"", *keys])
        if keys and (first := self.fields(0).keys()):
            shape = (b"\n" + keys[0]).translate(None, _OF_IDS)
            if joined.translate(None, _OF_IDS) == shape * len(keys) or (
                needs_schema(keys[0]) and starting_with(keys, keys[0][: PREFIX_LENGTH[keys[0][:1]]]).all()
            ):
                return [first], same
        elif not any(b"\n" + start in joined for start in (b"{", STRUCT, *PREFIX_LENGTH)):
            return [set()], same
        place = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        return [(self._keys.fields(key) or {}).keys() for key in place], np.array(list(map(place.get, keys)))
