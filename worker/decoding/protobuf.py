"""Reads Protobuf with protobuf's own parser, from the descriptors that a Schema Registry holds."""

from base64 import b64decode
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from io import BytesIO
from operator import attrgetter
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry import protobuf as _known_files  # noqa: F401  # adds them to the default pool
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass

from miner.formats.messages.connect import Convert, narrowed, to_decimal
from miner.formats.values.times import Instant

_WRAPPERS = "Double", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes"
_VALUES: dict[str, Convert] = {
    **{f"google.protobuf.{kind}Value": attrgetter("value") for kind in _WRAPPERS},
    "google.protobuf.FloatValue": lambda number: narrowed(number.value),
    "google.protobuf.Struct": MessageToDict,
    "google.protobuf.Timestamp": lambda time: Instant(time.seconds * 10**6 + time.nanos // 1000),
    "google.type.Date": lambda day: date(day.year, day.month, day.day),
    "google.type.Decimal": attrgetter("value"),
    "google.type.Money": lambda money: Decimal(money.units * 10**9 + money.nanos).scaleb(-9),
    "confluent.type.Decimal": lambda number: to_decimal(number.scale, number.value or b"\0"),
}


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
        fields = ((field.name, field.has_presence, self._of_field(field)) for field in descriptor.fields)
        special += [field for field in fields if any(field[1:])]
        return convert

    def _of_field(self, field: Any) -> Convert | None:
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
        convert = self.of_message(field.message_type)
        if field.message_type.name == "VariableScaleDecimal":
            return lambda number: to_decimal(number.scale, number.value or b"\0")
        return convert


def reader(schema: Schema, client: Any, is_key: bool) -> Callable[[bytes], object]:
    pool, converters = descriptor_pool.DescriptorPool(), _Converters()
    file = _add(pool, "message", schema, client, set())

    @lru_cache(64)
    def kind_at(*path: int) -> tuple[Callable[[bytes], Any], Convert]:
        descriptor = pool.FindFileByName(file.name).message_types_by_name[
            (found := file.message_type[path[0]]).name
        ]
        for index in path[1:]:
            descriptor = descriptor.nested_types_by_name[(found := found.nested_type[index]).name]
        return GetMessageClass(descriptor).FromString, converters.of_message(descriptor)

    def read(body: bytes) -> object:
        """The body starts with the path to its type in the file: just a zero for the first."""
        if not body[0]:
            parse, convert = kind_at(0)
            return convert(parse(body[1:]))
        found = SchemaId("PROTOBUF")
        rest = found.from_bytes(BytesIO(bytes(5) + body)).read()
        parse, convert = kind_at(*found.message_indexes or ())
        return convert(parse(rest))

    return read
