"""Kafka Connect's envelope: a `payload`, and a `schema` that says which of its values are encoded."""

from binascii import a2b_base64
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from miner.errors import Reason
from miner.formats.rejection import Rejected

Convert = Callable[[Any], Any]

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")


def _decimal(scale: Any, value: Any) -> Any:
    """Base64 of a big-endian two's complement integer. With decimal.format=NUMERIC it is a number already."""
    if not isinstance(value, str) or not value:
        return value
    try:
        unscaled, places = int.from_bytes(a2b_base64(value, strict_mode=True), signed=True), int(scale)
        if abs(unscaled) < 10**15 and 0 <= places <= 15:
            return unscaled / 10**places  # far quicker than a Decimal, and its shortest spelling is exact
        return Decimal(f"{unscaled}e{-places}")
    except (ValueError, TypeError, ArithmeticError):
        return {"base64": value, "scale": scale}  # no field takes this, though the text may pass for a number


def _variable_decimal(value: Any) -> Any:
    return _decimal(value.get("scale"), value.get("value")) if isinstance(value, dict) else value


def _date(days: Any) -> Any:
    with suppress(TypeError, OverflowError):
        return date(1970, 1, 1) + timedelta(days)
    return days


def _struct(converts: dict[str, Convert], value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    value = value.copy()
    for key, convert in converts.items():
        if key in value:
            value[key] = convert(value[key])
    return value


def _each(convert: Convert, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: convert(inner) for key, inner in value.items()}
    return list(map(convert, value)) if isinstance(value, list) else value


def _converter(schema: Any) -> Convert | None:
    """What decodes a value of this schema, or None if it needs no decoding."""
    match schema:
        case {"name": name, "parameters": {"scale": scale}} if name == _DECIMAL:
            return partial(_decimal, scale)
        case {"name": name} if name == _VARIABLE_DECIMAL:
            return _variable_decimal
        case {"name": name} if name in _DATES:
            return _date
        case {"type": "struct", "fields": list(members)}:
            named = [member for member in members if isinstance(member, dict)]
            converts = {str(member.get("field")): _converter(member) for member in named}
            needed = {key: convert for key, convert in converts.items() if convert}
            return partial(_struct, needed) if needed else None
        case {"type": "array", "items": inner} | {"type": "map", "values": inner}:
            convert = _converter(inner)
            return partial(_each, convert) if convert else None
    return None


class Envelopes:
    """Opens envelopes, and studies a schema once while it stays the same."""

    def __init__(self) -> None:
        self._known: tuple[Any, Convert | None] = (None, None)

    def open(self, message: dict[str, Any]) -> Any:
        """The payload, with its decimals and dates decoded."""
        schema, convert = self._known
        try:
            if message["schema"] != schema:
                convert = _converter(message["schema"])
                self._known = (message["schema"], convert)
            return convert(message["payload"]) if convert else message["payload"]
        except RecursionError:
            raise Rejected(Reason.TOO_DEEP, "the envelope's schema nests too deeply") from None


def is_envelope(message: dict[str, Any]) -> bool:
    return len(message) == 2 and "schema" in message and "payload" in message
