"""Reads Protobuf with protobuf's own parser, from the descriptors that a Schema Registry holds."""

from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

import numpy as np
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry import protobuf as _known_files  # noqa: F401  # adds them to the default pool
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from miner.formats.messages.registered import Kind, Typed
from miner.native.arrays import starts
from worker.decoding.protobuf_values import Columns, Converters, is_record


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


class Reader:
    """A message's body starts with the path to its type in the file: just a zero for the first."""

    def __init__(self, schema: Schema, client: Any) -> None:
        self._pool, self._converters = descriptor_pool.DescriptorPool(), Converters()
        self._file = _add(self._pool, "message", schema, client, set())
        self._class_at = lru_cache(64)(self._find_class)
        self._list_class = cache(self._make_list_class)

    def __call__(self, body: bytes) -> object:
        kind, rest = self._split(body)
        return self._converters.of_message(kind.DESCRIPTOR)(kind.FromString(rest))

    def kind_of(self, value: bytes, prefix: int) -> Kind | None:
        try:
            kind, rest = self._split(value[prefix:])
        except Exception:  # as a single message, it is rejected with the cause
            return None
        head = len(value) - len(rest)

        def read(values: Sequence[bytes]) -> Typed | None:
            with suppress(DecodeError):
                messages = self._list_class(kind).FromString(_as_list(values, head)).messages
                return Columns(list(messages), kind.DESCRIPTOR, self._converters)
            return None

        return Kind(value[:head], read) if is_record(kind.DESCRIPTOR) else None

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


def reader(schema: Schema, client: Any, is_key: bool) -> Reader:
    return Reader(schema, client)
