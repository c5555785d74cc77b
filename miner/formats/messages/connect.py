"""Kafka Connect's envelope: a `payload`, and a `schema` that says which of its values are encoded."""

import re
from binascii import a2b_base64
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from miner.errors import Reason
from miner.formats.messages.changes import is_debeziums, schema_marks
from miner.formats.rejection import Rejected
from miner.formats.values.times import Instant, WallClock

Convert = Callable[[Any], Any]

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_PAYLOAD = re.compile(rb'"payload"\s*:\s*')
_MOST_SCHEMAS, _MOST_SCHEMA_BYTES = 64, 2**17  # that are remembered
_MOST_DECIMAL_BYTES = 512


def to_decimal(scale: Any, value: Any) -> Any:
    """A big-endian two's complement integer, as bytes or base64. With decimal.format=NUMERIC, a number."""
    if not isinstance(value, str | bytes) or not value:
        return value
    with suppress(ValueError, TypeError, ArithmeticError):
        packed = value if isinstance(value, bytes) else a2b_base64(value, strict_mode=True)
        if len(packed) <= _MOST_DECIMAL_BYTES:
            unscaled, places = int.from_bytes(packed, signed=True), int(scale)
            if abs(unscaled) < 10**15 and 0 <= places <= 15:
                return unscaled / 10**places  # far quicker than a Decimal, and its shortest spelling is exact
            return Decimal(f"{unscaled}e{-places}")
    return {"base64": value, "scale": scale}  # no field takes this, though the text may pass for a number


def narrowed(value: Any) -> Any:
    """A 32-bit float as it was sent. Widened, 1999.99 would read as 1999.98999."""
    return float(str(np.float32(value))) if isinstance(value, float) else value


def _variable_decimal(value: Any) -> Any:
    return to_decimal(value.get("scale"), value.get("value")) if isinstance(value, dict) else value


def _date(days: Any) -> Any:
    with suppress(TypeError, OverflowError):
        return date(1970, 1, 1) + timedelta(days)
    return days


def _time(kind: type[Instant], nanoseconds_each: int, value: Any) -> Any:
    return kind(value * nanoseconds_each // 1000) if type(value) is int else value


BY_NAME: dict[str, Convert] = {
    "io.debezium.data.VariableScaleDecimal": _variable_decimal,
    "org.apache.kafka.connect.data.Date": _date,
    "org.apache.kafka.connect.data.Timestamp": partial(_time, Instant, 10**6),
    "io.debezium.time.Date": _date,
    "io.debezium.time.Timestamp": partial(_time, WallClock, 10**6),
    "io.debezium.time.MicroTimestamp": partial(_time, WallClock, 1000),
    "io.debezium.time.NanoTimestamp": partial(_time, WallClock, 1),
}
# Debezium gives this type only to a column without a zone.
BY_NAME_IN_ROWS = BY_NAME | {"org.apache.kafka.connect.data.Timestamp": partial(_time, WallClock, 10**6)}


@dataclass(frozen=True)
class Struct:
    members: dict[str, Convert]

    def __call__(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        value = value.copy()
        for key, convert in self.members.items():
            if value.get(key) is not None:
                value[key] = convert(value[key])
        return value


@dataclass(frozen=True)
class Each:
    convert: Convert

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.convert(inner) for key, inner in value.items()}
        return list(map(self.convert, value)) if isinstance(value, list) else value


def inside(convert: Convert | None, keys: Iterable[str]) -> Convert | None:
    """What decodes the part of a value that these keys lead to."""
    for key in keys:
        if isinstance(convert, Struct):
            convert = convert.members.get(key)
        else:
            convert = convert.convert if isinstance(convert, Each) else None
    return convert


def _converter(schema: Any, by_name: dict[str, Convert]) -> Convert | None:
    """What decodes a value of this schema, or None if it needs no decoding."""
    match schema:
        case {"name": name, "parameters": {"scale": scale}} if name == _DECIMAL:
            return partial(to_decimal, scale)
        case {"name": str(name)} if name in by_name:
            return by_name[name]
        case {"type": "struct", "fields": list(members)}:
            named = [member for member in members if isinstance(member, dict)]
            converts = {str(member.get("field")): _converter(member, by_name) for member in named}
            needed = {key: convert for key, convert in converts.items() if convert}
            return Struct(needed) if needed else None
        case {"type": "array", "items": inner} | {"type": "map", "values": inner}:
            convert = _converter(inner, by_name)
            return Each(convert) if convert else None
    return None


class ConnectSchema(NamedTuple):
    written: Any = None
    convert: Convert | None = None
    marks: Mapping[str, Any] = {}  # what it says of each row


def _read_schema(schema: Any) -> ConnectSchema:
    if not isinstance(schema, dict):
        return ConnectSchema(schema)
    try:
        convert = _converter(schema, BY_NAME_IN_ROWS if is_debeziums(schema.get("name")) else BY_NAME)
    except RecursionError:
        raise Rejected(Reason.TOO_DEEP, "the envelope's schema nests too deeply") from None
    return ConnectSchema(schema, convert, schema_marks(schema.get("name")))


def _is_envelope(content: Any) -> bool:
    return isinstance(content, dict) and len(content) == 2 and "schema" in content and "payload" in content


class Envelopes:
    """Reads each schema once. Most of an envelope's bytes are its schema, and need no second reading."""

    def __init__(self) -> None:
        self._last, self._head = ConnectSchema(), b""
        self._schema_in = lru_cache(_MOST_SCHEMAS)(_schema_in)

    def opened(self, content: Any) -> tuple[Any, ConnectSchema | None]:
        """An envelope's payload, decoded, and its schema. Any other content has no schema."""
        if not _is_envelope(content):
            return content, None
        schema, payload, is_known = content["schema"], content["payload"], False
        with suppress(RecursionError):
            is_known = schema is self._last.written or schema == self._last.written
        if not is_known:
            self._last = _read_schema(schema)
        return self._last.convert(payload) if self._last.convert else payload, self._last

    def head_of(self, value: bytes) -> tuple[bytes, ConnectSchema | None]:
        """All that comes before an envelope's payload, and its schema. Any other message has neither."""
        if not (self._head and value.startswith(self._head)):
            found = value.startswith(b'{"schema"') and _PAYLOAD.search(value, 0, _MOST_SCHEMA_BYTES)
            if not (found and self._schema_in(value[: found.end()])):
                return b"", None
            self._head = value[: found.end()]
        return (self._head, self._schema_in(self._head)) if value.endswith(b"}") else (b"", None)


def _schema_in(head: bytes) -> ConnectSchema | None:
    with suppress(ValueError, TypeError, Rejected):
        envelope = orjson.loads(head + b"null}")
        orjson.dumps(envelope)  # it is within the limit on nesting
        return _read_schema(envelope["schema"]) if _is_envelope(envelope) else None
    return None
