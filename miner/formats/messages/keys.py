"""Reads the keys of messages, which may name a stream, an order or a line."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import orjson

from miner.errors import Reason
from miner.formats.layout import KeyFormat
from miner.formats.messages.connect import Envelopes, is_envelope
from miner.formats.messages.parsing import PREFIX_LENGTH, dump, needs_schema, starting_with
from miner.formats.messages.registered import Registry
from miner.formats.rejection import Rejected
from miner.formats.values.item_text import read_ids, to_text

STRUCT = b"Struct{"  # how Kafka Connect's StringConverter begins a key with fields

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_AROUND_NUMBER = re.compile(rb"(\{.*:\s*)([1-9]\d{0,17})(\}{1,2})", re.DOTALL)
_NUMBERS = re.compile(rb"(?:[1-9]\d{0,17}+\0)*+")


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
        content = orjson.loads(key)
        if isinstance(content, dict) and is_envelope(content):
            convert = self._envelopes.schema_of(content).convert
            return convert(content["payload"]) if convert else content["payload"]
        return content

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
        """As `text`. A table's keys usually differ only in one number, and are read all at once."""
        first = keys[0] if keys else None
        alike = first and all(keys) and _AROUND_NUMBER.fullmatch(first)
        if alike and self.text(first) == alike[2].decode() and self._ends_in_its_number(alike):
            joined = alike[3] + b"\0" + b"\0".join(keys) + b"\0" + alike[1]
            numbers = joined.split(alike[3] + b"\0" + alike[1])[1:-1]
            listed = b"\0".join([*numbers, b""])
            if len(numbers) == len(keys) == listed.count(0) and _NUMBERS.fullmatch(listed):
                return list(listed[:-1].decode().split("\0"))
        if first and all(keys) and (typed := self._typed_texts(keys)):
            return typed
        known = {key: self.text(key) for key in set(keys)}
        return list(map(known.__getitem__, keys))

    def _typed_texts(self, keys: Sequence[bytes]) -> list[str | None] | None:
        """Of keys that are all of one registered schema, which has one field."""
        fields = self.content(keys[0]) if needs_schema(keys[0]) else None
        kind = self._registry and isinstance(fields, dict) and self._registry.kind_of(keys[0], True)
        if not (kind and fields and len(fields) == 1 and starting_with(keys, kind.head).all()):
            return None
        texts = read_ids(typed.leaf(*fields), "the key")[0] if (typed := kind.read(keys)) else []
        return texts if all(texts) else None

    def _ends_in_its_number(self, alike: re.Match[bytes]) -> bool:
        return self.text(alike[1] + b"987654321" + alike[3]) == "987654321"
