"""Reads Protobuf with protobuf's own parser, from the descriptors that a Schema Registry holds.

One message becomes a dict, and a field of many messages becomes a column.
"""

from base64 import b64decode
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache, lru_cache, partial
from io import BytesIO
from itertools import compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry import protobuf as _known_files  # noqa: F401  # adds them to the default pool
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict, SerializeToJsonError
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from miner.formats.messages.connect import Convert, narrowed, to_decimal
from miner.formats.messages.parsing import MessageType
from miner.formats.messages.records import Lines, Records
from miner.formats.values import paths
from miner.formats.values.numbers import Money
from miner.formats.values.times import Instant
from miner.native.arrays import Int64Array, starts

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


def _is_record(kind: Any) -> bool:
    """Whether messages of this type, if it is one, are read field by field."""
    is_value = not kind or kind.full_name in _VALUES or kind.name == _VARIABLE_SCALE
    return not is_value and not kind.GetOptions().map_entry


def _each(convert: Convert | None, values: Any) -> list[Any]:
    return list(map(convert, values) if convert else values)


def _entries(convert: Convert | None, entries: Any) -> dict[Any, Any]:
    return {key: convert(value) for key, value in entries.items()} if convert else dict(entries)


class _Converters:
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


class _MessageColumns(Records):
    """Gives what `Parsed` would for the messages' dicts, and converts only the fields that are read.

    Where `present` is false, the message is an unset field's empty stand-in.
    """

    def __init__(
        self,
        messages: list[Any],
        descriptor: Any,
        converters: _Converters,
        present: list[bool] | None = None,
        locate: Callable[[str], str] = str,
    ) -> None:
        self._messages, self._fields, self.count = messages, descriptor.fields_by_name, len(messages)
        self._converters, self._present, self._locate = converters, present, locate
        self._branches: dict[str, _MessageColumns] = {}

    def has(self, leaf: str) -> bool:
        owner, path = self._owner(leaf)
        return bool(leaf) and path.partition(".")[0] in owner._fields

    def leaf(self, leaf: str, chosen: Int64Array | None = None) -> list[Any]:
        owner, path = self._owner(leaf)
        values = owner._column(name := path.partition(".")[0])
        values = values if chosen is None else [values[index] for index in chosen.tolist()]
        return values if name == path else paths.column([{name: value} for value in values], path)

    def lines(self, leaf: str) -> Lines | None:
        owner, name = self._owner(leaf)
        if not ((field := owner._fields.get(name)) and field.is_repeated and _is_record(field.message_type)):
            return None
        lists = list(map(attrgetter(name), owner._messages))
        lines = _MessageColumns(paths.flatten(lists), field.message_type, self._converters)
        return Lines(lines, starts(np.fromiter(map(len, lists), np.int64, len(lists))))

    def _owner(self, path: str) -> tuple["_MessageColumns", str]:
        """The innermost messages that the path leads through, and what is left of it."""
        name, _, rest = (path := self._locate(path)).partition(".")
        field = self._fields.get(name)
        if not (rest and field and not field.is_repeated and _is_record(field.message_type)):
            return self, path
        if name not in self._branches:
            inner = list(map(attrgetter(name), self._messages))
            self._branches[name] = _MessageColumns(
                inner, field.message_type, self._converters, self._having(field)
            )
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


def _add(pool: Any, name: str, schema: Schema, client: Any, added: set[str]) -> Any:
    """Add a file after those that it imports. A registry does not list the well-known ones."""
    file = FileDescriptorProto.FromString(b64decode(schema.schema_str or ""))
    file.name = name
    for reference in schema.references or ():
        if reference.name and reference.name not in added:
            added.add(reference.name)
            found = client.get_version(reference.subject, reference.version, True, "serialized")
            _add(pool, reference.name, found.schema, client, added)
    for needed in file.dependency:
        _add_known(pool, needed, added)
    pool.Add(file)
    return file


def _add_known(pool: Any, name: str, added: set[str]) -> None:
    if name not in added:
        added.add(name)
        known = descriptor_pool.Default().FindFileByName(name)
        for needed in known.dependencies:
            _add_known(pool, needed.name, added)
        pool.AddSerializedFile(known.serialized_pb)


def _as_list(values: Sequence[bytes], head: int) -> bytes:
    """The values as one message that lists them, which takes a third of the time to parse.

    Each head, of six bytes or more, becomes unknown fields of two bytes, then a tag and a padded length.
    """
    sizes, places = np.fromiter(map(len, values), np.int64, len(values)), 5 - (head - 6) % 2
    text, begins = np.frombuffer(bytearray().join(values), np.uint8), starts(sizes)[:-1, None]
    heads = np.tile(np.frombuffer(b"\x10\0" * head, np.uint8)[:head], (len(values), 1))
    heads[:, -places - 1] = 0x0A
    heads[:, -places:] = (sizes[:, None] - head) >> 7 * np.arange(places) & 127 | 128
    heads[:, -1] &= 127
    text[begins + np.arange(head)] = heads
    return text.tobytes()


class ProtobufReader:
    """A message's body starts with the path to its type in the file: just a zero for the first."""

    def __init__(self, schema: Schema, client: Any) -> None:
        self._pool, self._converters = descriptor_pool.DescriptorPool(), _Converters()
        self._file = _add(self._pool, "message", schema, client, set())
        self._class_at = lru_cache(64)(self._find_class)
        self._list_class = cache(self._make_list_class)

    def __call__(self, body: bytes) -> object:
        kind, rest = self._split(body)
        return self._converters.of_message(kind.DESCRIPTOR)(kind.FromString(rest))

    def kind_of(self, value: bytes, prefix: int) -> MessageType | None:
        try:
            kind, rest = self._split(value[prefix:])
        except Exception:  # as a single message, it is rejected with the cause
            return None
        head = len(value) - len(rest)

        def read(values: Sequence[bytes], locate: Callable[[str], str]) -> Records | None:
            with suppress(DecodeError):
                messages = self._list_class(kind).FromString(_as_list(values, head)).messages
                return _MessageColumns(list(messages), kind.DESCRIPTOR, self._converters, locate=locate)
            return None

        fields = list(kind.DESCRIPTOR.fields_by_name)
        return MessageType(value[:head], fields, read) if _is_record(kind.DESCRIPTOR) else None

    def _split(self, body: bytes) -> tuple[Any, bytes]:
        if not body[0]:
            return self._class_at(0), body[1:]
        found = SchemaId("PROTOBUF")
        rest = found.from_bytes(BytesIO(bytes(5) + body)).read()
        return self._class_at(*found.message_indexes or ()), rest

    def _find_class(self, *path: int) -> Any:
        found = self._file.message_type[path[0]]
        descriptor = self._pool.FindFileByName(self._file.name).message_types_by_name[found.name]
        for index in path[1:]:
            descriptor = descriptor.nested_types_by_name[(found := found.nested_type[index]).name]
        return GetMessageClass(descriptor)

    def _make_list_class(self, kind: Any) -> Any:
        name = kind.DESCRIPTOR.full_name
        file = FileDescriptorProto(
            name=f"list of {name}", package=f"iihum.list{id(kind)}", dependency=[self._file.name]
        )
        file.message_type.add(name="List").field.add(
            name="messages", number=1, label="LABEL_REPEATED", type="TYPE_MESSAGE", type_name=f".{name}"
        )
        self._pool.Add(file)
        return GetMessageClass(self._pool.FindMessageTypeByName(f"{file.package}.List"))
