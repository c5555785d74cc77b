"""Reads Avro with fastavro, and the types that Kafka Connect and Debezium lay over it."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
import orjson
from confluent_kafka.schema_registry import Schema

from miner.errors import Reason
from miner.formats.messages.changes import is_debeziums, schema_marks
from miner.formats.messages.connect import BY_NAME, Convert, Each, Struct, narrowed, to_decimal
from miner.formats.rejection import Rejected


def _parsed(schema: Schema, client: Any, named: dict[str, Any]) -> Any:
    for reference in schema.references or ():
        if reference.name not in named:
            _parsed(client.get_version(reference.subject, reference.version, True).schema, client, named)
    return fastavro.parse_schema(_with_raw_decimals(orjson.loads(schema.schema_str or "null")), named)


def _with_raw_decimals(schema: Any) -> Any:
    """fastavro takes quadratic time over a huge decimal, so it is left to hand over the bytes."""
    if isinstance(schema, list):
        return list(map(_with_raw_decimals, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("logicalType") == "decimal":
        return schema | {"logicalType": "raw-decimal"}
    inner = schema.keys() & {"type", "fields", "items", "values"}
    return schema | {key: _with_raw_decimals(schema[key]) for key in inner}


def _in_turn(converts: list[Convert], value: Any) -> Any:
    """Each choice of a union leaves alone what is not of its kind."""
    for convert in converts:
        if (converted := convert(value)) is not value and converted != value:
            return converted
    return value


def _bytes_decimal(scale: int, value: Any) -> Any:
    return to_decimal(scale, value) if isinstance(value, bytes) else value


def _without_zone(value: Any) -> Any:
    """Debezium gives Connect's timestamp only to a column without a zone."""
    return value.replace(tzinfo=None) if isinstance(value, datetime) else value


class _Types:
    def __init__(self, named: dict[str, Any], are_rows: bool) -> None:
        self._named, self._are_rows = named, are_rows
        self._converts: dict[str, Convert | None] = {}

    def converter(self, schema: Any) -> Convert | None:
        """What decodes a value of this schema further than fastavro does, if anything."""
        match schema:
            case "float" | {"type": "float"}:
                return narrowed
            case str(name) if name in self._named:
                return self.converter(self._named[name])
            case list(choices):
                converts = [
                    c
                    for c in map(self.converter, choices)
                    if c and not (c is narrowed and "double" in choices)
                ]
                return partial(_in_turn, converts) if len(converts) > 1 else next(iter(converts), None)
            case {"logicalType": "raw-decimal"}:
                return partial(_bytes_decimal, schema.get("scale", 0))
            case {"logicalType": "timestamp-millis"} if self._are_rows:
                return _without_zone
            case {"connect.name": name} | {"name": name} if name in BY_NAME and "logicalType" not in schema:
                return BY_NAME[name]
            case {"type": "record", "name": name}:
                return self._record(name, self._named[name]["fields"])
            case {"type": "array", "items": inner} if self._takes_no_bytes(inner):
                raise Rejected(
                    Reason.BAD_AVRO,
                    "the schema has an array of values that take no bytes, such as nulls, which iihum "
                    "does not read",
                )
            case {"type": "array", "items": inner} | {"type": "map", "values": inner}:
                return (convert := self.converter(inner)) and Each(convert)
        return None

    def _record(self, name: str, fields: list[Any]) -> Convert | None:
        if name not in self._converts:
            self._converts[name] = struct = Struct({})  # it may hold itself
            struct.members.update(
                {f["name"]: convert for f in fields if (convert := self.converter(f["type"]))}
            )
            self._converts[name] = struct if struct.members else None
        return self._converts[name]

    def _takes_no_bytes(self, schema: Any) -> bool:
        match self._named.get(schema, schema) if isinstance(schema, str) else schema:
            case "null" | {"type": "null"} | {"type": "fixed", "size": 0}:
                return True
            case {"type": "record", "fields": fields}:
                return all(self._takes_no_bytes(field["type"]) for field in fields)
        return False


def reader(schema: Schema, client: Any, is_key: bool) -> Callable[[bytes], object]:
    named: dict[str, Any] = {}
    parsed = _parsed(schema, client, named)
    name = parsed.get("name") if isinstance(parsed, dict) else None
    convert = _Types(named, is_debeziums(name)).converter(parsed)
    marks = schema_marks(name) if isinstance(parsed, dict) and not is_key else {}

    def read(body: bytes) -> object:
        source = BytesIO(body)
        content = fastavro.schemaless_reader(source, parsed)
        if is_key and source.read(1):  # it may be a plain number that only looks as if it had a prefix
            raise ValueError
        content = convert(content) if convert else content
        return marks | content if isinstance(content, dict) else content

    return read
