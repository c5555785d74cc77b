"""Parsed Protobuf messages as Python values: one message as a dict, or a field of many as a column."""

from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict, SerializeToJsonError

from miner.formats.messages.connect import Convert, narrowed, to_decimal
from miner.formats.messages.records import Lines, Parsed
from miner.formats.messages.registered import Typed
from miner.formats.values import paths
from miner.formats.values.numbers import Money
from miner.formats.values.times import Instant
from miner.native.arrays import BoolArray, Int64Array, starts

_VARIABLE_SCALE = "VariableScaleDecimal"  # Debezium's, in any package
_remembered_decimal = lru_cache(2**14)(to_decimal)  # prices repeat


def _decimal(number: Any) -> Any:
    value = number.value or b"\0"
    return (_remembered_decimal if len(value) <= 16 else to_decimal)(number.scale, value)


def _money(money: Any) -> Money:
    amount = Money(Decimal(money.units * 10**9 + money.nanos).scaleb(-9))
    amount.currency = money.currency_code[:20].upper() or None
    return amount


def _or_unreadable(convert: Convert, message: Any) -> Any:
    """A bad value must reject its message only if its field is read. No field takes what stands for it."""
    with suppress(ValueError, SerializeToJsonError):
        return convert(message)
    return {"unreadable": message.DESCRIPTOR.full_name}


_WRAPPERS = "Double", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"
_VALUES: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPERS},
    "google.protobuf.FloatValue": lambda number: narrowed(number.value),
    "google.protobuf.Struct": partial(_or_unreadable, MessageToDict),
    "google.protobuf.Timestamp": lambda time: Instant(time.seconds * 10**6 + time.nanos // 1000),
    "google.type.Date": partial(_or_unreadable, lambda day: date(day.year, day.month, day.day)),
    "google.type.Decimal": attrgetter("value"),
    "google.type.Money": _money,
    "confluent.type.Decimal": _decimal,
}


def is_record(kind: Any) -> bool:
    """Whether messages of this type, if it is one, are read field by field."""
    is_value = not kind or kind.full_name in _VALUES or kind.name == _VARIABLE_SCALE
    return not is_value and not kind.GetOptions().map_entry


def _each(convert: Convert | None, values: Any) -> list[Any]:
    return list(map(convert, values) if convert else values)


def _entries(convert: Convert | None, entries: Any) -> dict[Any, Any]:
    return {key: convert(value) for key, value in entries.items()} if convert else dict(entries)


class Converters:
    """Makes dicts of messages. `MessageToDict` takes ten times as long, and turns numbers into text."""

    def __init__(self) -> None:
        self._known: dict[str, Convert] = dict(_VALUES)

    def of_message(self, descriptor: Any) -> Convert:
        if descriptor.full_name in self._known:
            return self._known[descriptor.full_name]
        names = [field.name for field in descriptor.fields]
        values: Any = attrgetter(*names, "DESCRIPTOR", "DESCRIPTOR")  # always a tuple
        special: list[tuple[str, bool, Convert | None]] = []

        def convert(message: Any) -> Any:
            record = dict(zip(names, values(message), strict=False))
            for name, is_optional, inner in special:
                if is_optional and not message.HasField(name):
                    record[name] = None
                elif inner:
                    record[name] = inner(record[name])
            return record

        self._known[descriptor.full_name] = convert  # it may hold itself
        fields = ((field.name, field.has_presence, self.of_field(field)) for field in descriptor.fields)
        special += [field for field in fields if any(field[1:])]
        return convert

    def of_field(self, field: Any) -> Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            return partial(_entries, self._of_value(field.message_type.fields_by_name["value"]))
        return partial(_each, self._of_value(field)) if field.is_repeated else self._of_value(field)

    def _of_value(self, field: Any) -> Convert | None:
        if field.enum_type:
            return {
                v.number: v.name for v in field.enum_type.values if not v.name.endswith("UNSPECIFIED")
            }.get
        if not field.message_type:
            return narrowed if field.type == FieldDescriptor.TYPE_FLOAT else None
        return _decimal if field.message_type.name == _VARIABLE_SCALE else self.of_message(field.message_type)


class Columns(Typed):
    """Gives what `Parsed` would for the messages' dicts, and converts only the fields that are read.

    Where `present` is false, the message is an unset field's empty stand-in.
    """

    def __init__(
        self, messages: list[Any], descriptor: Any, converters: Converters, present: list[bool] | None = None
    ) -> None:
        self._messages, self._fields, self.count = messages, descriptor.fields_by_name, len(messages)
        self._converters, self._present = converters, present
        self._branches: dict[str, Columns] = {}

    def has(self, leaf: str) -> bool:
        owner, path = self._owner(leaf)
        return path.partition(".")[0] in owner._fields

    def leaf(self, leaf: str, chosen: Int64Array | None = None) -> list[Any]:
        owner, path = self._owner(leaf)
        values = owner._column(name := path.partition(".")[0])
        values = values if chosen is None else [values[index] for index in chosen.tolist()]
        return values if name == path else paths.column([{name: value} for value in values], path)

    def holds(self, leaf: str, chosen: Int64Array) -> BoolArray:
        owner, path = self._owner(leaf)
        name = path.partition(".")[0]
        holds = Parsed([{name: value} for value in owner._column(name)]).holds(path, chosen)
        holds &= np.array(owner._present or [True] * self.count)[chosen] & (name in owner._fields)
        return holds

    def lines(self, leaf: str) -> Lines | None:
        owner, name = self._owner(leaf)
        if not ((field := owner._fields.get(name)) and field.is_repeated and is_record(field.message_type)):
            return None
        lists = list(map(attrgetter(name), owner._messages))
        lines = Columns(paths.flatten(lists), field.message_type, self._converters)
        return Lines(lines, starts(np.fromiter(map(len, lists), np.int64, len(lists))))

    def _owner(self, path: str) -> tuple["Columns", str]:
        """The innermost messages that the path leads through, and what is left of it."""
        name, _, rest = path.partition(".")
        field = self._fields.get(name)
        if not (rest and field and not field.is_repeated and is_record(field.message_type)):
            return self, path
        if name not in self._branches:
            inner = list(map(attrgetter(name), self._messages))
            self._branches[name] = Columns(inner, field.message_type, self._converters, self._having(field))
        return self._branches[name]._owner(rest)

    def _having(self, field: Any) -> list[bool] | None:
        """Which messages have the field; None if all do."""
        if not (field.has_presence and self.count):
            return self._present
        having = list(map(type(self._messages[0]).HasField, self._messages, repeat(field.name)))
        return None if all(having) else having

    def _column(self, name: str) -> list[Any]:
        if not (field := self._fields.get(name)):
            return [None] * self.count
        having, convert = self._having(field), self._converters.of_field(field)
        values = map(attrgetter(name), compress(self._messages, having) if having else self._messages)
        values = map(convert, values) if convert else values
        return [next(values) if has else None for has in having] if having else list(values)
