"""Reads input messages from a file: one to a line, with or without keys, or one JSON document of them all."""

import logging
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from miner.batch import Batch
from miner.errors import BadInput, Reason
from miner.formats.bad_rows import BadRows
from miner.formats.input_file import InputFile
from miner.formats.limits import MAX_MESSAGE_BYTES
from miner.formats.messages.decoder import Decoded, Decoder
from miner.formats.messages.hints import Hints
from miner.formats.rejection import Rejected

log = logging.getLogger("miner")

# What tools that copy a topic to a file write beside a message's key and value.
_PLACE = {"topic", "partition", "offset", "timestamp", "ts", "tstype", "broker", "headers"}


class _Messages(NamedTuple):
    values: Sequence[bytes | None]
    unit: str
    numbers: Sequence[int]  # the line or element that each is
    keys: list[bytes | None] | None = None


def _object_in(line: bytes | None) -> dict[str, Any] | None:
    with suppress(orjson.JSONDecodeError):
        return content if isinstance(content := orjson.loads(line or b""), dict) else None
    return None


def _dumped(content: Any) -> bytes:
    return bytes(memoryview(orjson.dumps(content)))  # the copy frees the spare room that `dumps` leaves


def _key_and_value(line: bytes) -> tuple[bytes | None, bytes | None] | None:
    """From an object with both, or from both with a tab between, as Kafka's console consumer prints them."""
    if (record := _object_in(line)) is None:
        key, tab, value = line.partition(b"\t")
        if tab and key and (value == b"null" or _object_in(value)):
            return None if key == b"null" else key, None if value == b"null" else value
    elif record.keys() - _PLACE in ({"key", "value"}, {"key", "payload"}):
        with suppress(orjson.JSONEncodeError):
            parts = record["key"], record.get("value", record.get("payload"))
            first, second = (
                p.encode() if isinstance(p, str) else None if p is None else _dumped(p) for p in parts
            )
            return first, second
    return None


def _elements(document: Any, name: str, decoder: Decoder | None) -> Sequence[Any]:
    """The orders in a document, which may be far larger than a message."""
    if decoder is None or not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    with suppress(Rejected):
        if members := decoder.readers.unwrapper.members(document):
            return members
    options = Hints(decoder.layout, decoder.pricing).options(document)
    if options and len(orjson.dumps(document)) > MAX_MESSAGE_BYTES:
        raise BadInput(f"{name} is too large to be one order; try {shlex.join(options)}")
    return [document]


def _messages(source: InputFile, decoder: Decoder | None) -> _Messages:
    lines = [line for block in source.lines(unicode_only=True) for line in block.splitlines()]
    numbers = [number for number, line in enumerate(lines, 1) if line and not line.isspace()]
    values = [lines[number - 1] for number in numbers]
    found = _Messages(values, "line", numbers)
    opens_document = values and (values[0].lstrip().startswith(b"[") or values[0].strip() == b"{")
    is_one_large = len(values) == 1 and len(values[0]) > MAX_MESSAGE_BYTES
    if is_one_large or (opens_document and not (len(values) > 1 and _object_in(values[-1]) is not None)):
        try:
            values = list(map(_dumped, _elements(orjson.loads(b"\n".join(lines)), source.name, decoder)))
        except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
            raise BadInput(f"{source.name} cannot be read as one JSON document: {error}") from None
        found = _Messages(values, "element", range(1, len(values) + 1))
    if not values or not _key_and_value(values[0]):
        return found
    pairs = [_key_and_value(value) or (None, value) for value in values]
    return found._replace(keys=[key for key, _ in pairs], values=[value for _, value in pairs])


def read_jsonl(source: InputFile, decoder: Decoder, bad: BadRows) -> Batch:
    values, unit, numbers, keys = _messages(source, decoder)
    decoded = decoder.decode(values, None if keys is None else lambda: keys)
    for message, reason, detail, _ in decoded.rejects:
        # Where an option would make them count, such orders are real sales, and not rows to skip.
        has_remedy = " --" in detail or reason == Reason.NOT_IN_CATALOG
        if reason == Reason.CURRENCY or (has_remedy and not bad.skip):
            raise BadInput(f"{source.name} {unit} {numbers[message]}: {detail}")
        if not bad.skip:
            break
    if decoded.rejects:
        bad.add(f"{unit} {numbers[decoded.rejects[0].message]}", decoded.rejects[0].detail, decoded.rejected)
    if left_out := _left_out(decoded):
        log.info("%s: left out %s", source.name, left_out)
    for note in decoder.unmatched():
        log.warning("%s: %s", source.name, note)
    return decoded.batch


def _left_out(decoded: Decoded) -> str:
    orders, lines = decoded.voided
    counts = {"line": orders + lines} if decoded.batch.are_lines else {"order": orders, "line": lines}
    said = " and ".join(f"{count:,} {name}{'s' * (count > 1)}" for name, count in counts.items() if count)
    return said and f"{said} as cancelled, voided or refunded; --gross counts them"


def messages_as_written(source: InputFile, bad: BadRows) -> list[bytes]:
    """Each message with all its fields, checked only to be a JSON object."""
    values, unit, numbers, _ = _messages(source, None)
    good = [value is None or _object_in(value) is not None for value in values]
    if not all(good):
        bad.add(f"{unit} {numbers[good.index(False)]}", "it is not a JSON object", good.count(False))
    return [value for value, is_good in zip(values, good, strict=True) if is_good and value]
