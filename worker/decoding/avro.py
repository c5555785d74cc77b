"""Reads Avro with confluent-kafka's deserializer, and tells a bad message from a registry that is down."""

import re
import time
from collections.abc import Callable, Iterator
from functools import lru_cache, wraps
from typing import Any
from urllib.parse import unquote
from uuid import UUID

import numpy as np
import orjson
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError

from miner.errors import BadInput, Reason
from miner.formats.messages.parsing import PREFIX_LENGTH, PROTOBUF
from miner.formats.rejection import Rejected, Rejection, shown
from worker.errors import RegistryDown

_TIMEOUT_SECONDS = 3
_ASK_AGAIN_SECONDS = 10  # about a schema that the registry does not have
_NOT_FOUND = (40401, 40402, 40403)  # the registry's codes for a subject, a version and a schema
_CREDENTIALS = re.compile(r"(?<=://)([^/]*)@")


def _judged(request: Callable[..., Any]) -> Callable[..., Any]:
    """Only the registry's own word that a schema does not exist counts against a message."""

    @wraps(request)
    def judged(client: "_Client", *arguments: Any, **keywords: Any) -> Any:
        try:
            answer = request(client, *arguments, **keywords)
            if getattr(answer, "schema", answer).schema_str:
                return answer
            client.clear_caches()  # type: ignore[no-untyped-call]
            cause = "answers without a schema"
        except SchemaRegistryError as error:
            if error.error_code in _NOT_FOUND:
                raise Rejected(Reason.BAD_AVRO, f"the registry has no schema {shown(arguments[0])}") from None
            cause = f"answers with HTTP status {error.http_status_code}"
            if error.http_status_code in (401, 403):
                cause += "; give the right user:password@ in the URL"
        except Exception as error:  # the client lets errors of HTTP, TLS and parsing through
            cause = f"gives no usable answer: {type(error).__name__} {shown(str(error))}"
        raise RegistryDown(f"the schema registry at {client.address} {cause}")

    return judged


class _Client(SchemaRegistryClient):
    def __init__(self, url: str) -> None:
        # The password is kept out of the address, which the HTTP client logs.
        self.address = _CREDENTIALS.sub("", url)
        if not all(
            re.fullmatch(r"https?://[^\s@/][^\s@]*", part.strip()) for part in self.address.split(",")
        ):
            raise BadInput(
                "schema_registry must be like https://user:password@host:8081, with / written as %2F"
            )
        settings = {"url": self.address, "timeout": _TIMEOUT_SECONDS, "max.retries": 0}
        if credentials := _CREDENTIALS.search(url):
            user, _, password = credentials[1].partition(":")
            settings["basic.auth.user.info"] = f"{unquote(user)}:{unquote(password)}"
        super().__init__(settings)

    get_schema = _judged(SchemaRegistryClient.get_schema)
    get_schema_by_guid = _judged(SchemaRegistryClient.get_schema_by_guid)
    get_version = _judged(SchemaRegistryClient.get_version)


def _types(schema: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """Each type that a schema names, with the field that it is the type of."""
    if isinstance(schema, str):
        yield field, schema
    elif isinstance(schema, list):
        for choice in schema:
            yield from _types(choice, field)
    elif isinstance(schema, dict):
        for member in schema.get("fields", ()):
            yield from _types(member["type"], member["name"])
        yield from _types([schema.get(key) for key in ("type", "items", "values")], field)


def _narrowed(value: Any, singles: set[str], inside: bool = False) -> Any:
    """`value` with the 32-bit floats as they were sent. Widened, 1999.99 would read as 1999.98999."""
    if isinstance(value, dict):
        return {key: _narrowed(inner, singles, inside or key in singles) for key, inner in value.items()}
    if isinstance(value, list):
        return [_narrowed(inner, singles, inside) for inner in value]
    return float(str(np.float32(value))) if inside and isinstance(value, float) else value


class AvroReader:
    """Gives a message's content, or raises `Rejected` or `RegistryDown`."""

    def __init__(self, url: str) -> None:
        self._client = _Client(url)
        self._deserialize = AvroDeserializer(self._client)
        self._study = lru_cache(1024)(self._study_afresh)

    def __call__(self, value: bytes) -> object:
        try:
            singles = self._study(value[: PREFIX_LENGTH[value[:1]]], time.monotonic() // _ASK_AGAIN_SECONDS)
            if isinstance(singles, Rejection):
                raise Rejected(*singles)
            content = self._deserialize(value)
            return _narrowed(content, singles) if singles else content
        except (Rejected, RegistryDown):
            raise
        except Exception as error:  # bad bytes make the Avro library raise errors of any kind
            detail = f"the message does not fit its Avro schema ({type(error).__name__})"
            raise Rejected(Reason.BAD_AVRO, detail) from None

    def _study_afresh(self, prefix: bytes, period: float) -> set[str] | Rejection:
        """The fields of a schema that hold 32-bit floats, or why it cannot be used. The client caches it."""
        try:
            if prefix[0]:
                schema = self._client.get_schema_by_guid(str(UUID(bytes=prefix[1:])))
            else:
                schema = self._client.get_schema(int.from_bytes(prefix))
            if schema.schema_type == "PROTOBUF":
                return PROTOBUF
            if schema.schema_type == "JSON":
                return Rejection(Reason.BAD_JSON, "the message has a JSON schema, but is not a JSON object")
            types = set(self._all_types(schema))
        except Rejected as rejected:
            return rejected.rejection
        return {field for field, kind in types if kind == "float" and (field, "double") not in types}

    def _all_types(self, schema: Schema) -> Iterator[tuple[str, str]]:
        yield from _types(orjson.loads(schema.schema_str or "null"))
        for reference in schema.references or ():
            yield from self._all_types(
                self._client.get_version(reference.subject, reference.version, True).schema
            )
