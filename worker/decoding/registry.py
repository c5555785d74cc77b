"""Reads messages by their registered schemas, and tells a bad message from a registry that is down."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from miner.errors import BadInput, Reason
from miner.formats.messages.parsing import PREFIX_LENGTH, MessageType
from miner.formats.rejection import Rejected, Rejection, shown
from worker.errors import RegistryDown

Read = Callable[[bytes], object]  # takes what follows the prefix

_MOST_SCHEMAS = 1024  # that are remembered
_TIMEOUT_SECONDS = 3
_ASK_AGAIN_SECONDS = 10  # about a schema that the registry does not have
_NOT_FOUND = (40401, 40402, 40403)  # the registry's codes for a subject, a version and a schema
_CREDENTIALS = re.compile(r"(?<=://)([^/]*)@")


def _checked(request: Callable[..., Any]) -> Callable[..., Any]:
    """Only the registry's own word that a schema does not exist counts against a message."""

    @wraps(request)
    def checked(client: "_Client", *arguments: Any, **keywords: Any) -> Any:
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

    return checked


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

    get_schema = _checked(SchemaRegistryClient.get_schema)
    get_schema_by_guid = _checked(SchemaRegistryClient.get_schema_by_guid)
    get_version = _checked(SchemaRegistryClient.get_version)


class RegistryReader:
    """Gives the content of a topic's value or key, or raises `Rejected` or `RegistryDown`."""

    def __init__(self, url: str, topic: str) -> None:
        self._client, self._topic = _Client(url), topic
        self._readers: dict[tuple[bytes, bool], tuple[Read, Reason]] = {}
        self._refused: dict[tuple[bytes, bool], Rejection] = {}
        self._refused_until = 0.0

    def __call__(self, value: bytes, is_key: bool = False) -> object:
        size = PREFIX_LENGTH[value[:1]]
        read, reason = self._reader(value[:size], is_key)
        try:
            return read(value[size:])
        except Rejected:
            raise
        except Exception as error:  # bad bytes make the libraries raise errors of any kind
            raise Rejected(reason, f"the message does not fit its schema ({type(error).__name__})") from None

    def kind_of(self, value: bytes, is_key: bool = False) -> MessageType | None:
        size = PREFIX_LENGTH[value[:1]]
        with suppress(Rejected):
            read, _ = self._reader(value[:size], is_key)
            return read.kind_of(value, size) if hasattr(read, "kind_of") else None
        return None

    def _reader(self, prefix: bytes, is_key: bool) -> tuple[Read, Reason]:
        if known := self._readers.get((prefix, is_key)):
            return known
        if time.monotonic() > self._refused_until or len(self._refused) + len(self._readers) > _MOST_SCHEMAS:
            self._refused, self._refused_until = {}, time.monotonic() + _ASK_AGAIN_SECONDS
            self._readers = self._readers if len(self._readers) < _MOST_SCHEMAS // 2 else {}
        if (prefix, is_key) not in self._refused:
            try:
                self._readers[prefix, is_key] = self._fetch_reader(prefix, is_key)
                return self._readers[prefix, is_key]
            except Rejected as rejected:
                self._refused[prefix, is_key] = rejected.rejection
        raise Rejected(*self._refused[prefix, is_key])

    def _fetch_reader(self, prefix: bytes, is_key: bool) -> tuple[Read, Reason]:
        def fetch(form: str | None = None) -> Any:
            self._client.clear_caches()  # type: ignore[no-untyped-call]  # they do not tell forms apart
            if prefix[0]:
                return self._client.get_schema_by_guid(str(UUID(bytes=prefix[1:])), form)
            # With a subject, the registry also looks in its other contexts.
            subject = f"{self._topic}-{'key' if is_key else 'value'}" if self._topic else None
            return self._client.get_schema(int.from_bytes(prefix), subject, form)

        schema = fetch()
        if schema.schema_type == "JSON":
            raise Rejected(Reason.BAD_JSON, "the message has a JSON schema, but is not a JSON object")
        is_protobuf = schema.schema_type == "PROTOBUF"
        kind, reason = ("protobuf", Reason.PROTOBUF) if is_protobuf else ("avro", Reason.BAD_AVRO)
        try:
            module = import_module(f"worker.decoding.{kind}")
        except ImportError:
            raise RegistryDown(f"the messages are {kind.title()}: pip install 'iihum[{kind}]'") from None
        try:
            if is_protobuf:
                return module.ProtobufReader(fetch("serialized"), self._client), reason
            return module.reader(schema, self._client, is_key), reason
        except (Rejected, RegistryDown):
            raise
        except Exception as error:  # a registry may hold any text as a schema
            raise Rejected(reason, f"the message's schema cannot be used: {shown(str(error))}") from None
