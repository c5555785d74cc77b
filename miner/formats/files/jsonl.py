"""Reads input messages from a file: one to a line, or one JSON document that holds them all."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson

from miner.batch import Batch
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.input_file import InputFile
from miner.formats.messages.decoder import Decoder


class _Messages(NamedTuple):
    values: list[bytes]
    unit: str
    numbers: Sequence[int]  # the line or element that each is


def _is_object(line: bytes) -> bool:
    try:
        return isinstance(orjson.loads(line), dict)
    except orjson.JSONDecodeError:
        return False


def _messages(source: InputFile) -> _Messages:
    lines = [line for block in source.lines(unicode_only=True) for line in block.splitlines()]
    numbers = [number for number, line in enumerate(lines, 1) if line and not line.isspace()]
    values = [lines[number - 1] for number in numbers]
    opens_document = values and (values[0].lstrip().startswith(b"[") or values[0].strip() == b"{")
    if not opens_document or (len(values) > 1 and _is_object(values[-1])):
        return _Messages(values, "line", numbers)
    try:
        document = orjson.loads(b"\n".join(lines))
        # The copy frees the spare room that `dumps` leaves.
        elements = document if isinstance(document, list) else [document]
        values = [bytes(memoryview(orjson.dumps(element))) for element in elements]
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise BadInput(f"{source.name} cannot be read as one JSON document: {error}") from None
    return _Messages(values, "element", range(1, len(values) + 1))


def read_jsonl(source: InputFile, decoder: Decoder, bad: BadRows) -> Batch:
    values, unit, numbers = _messages(source)
    decoded = decoder.decode(values)
    if decoded.rejects:
        first = min(decoded.rejects, key=lambda reject: reject.message)
        bad.add(f"{unit} {numbers[first.message]}", first.detail, len(decoded.rejects))
    return decoded.batch


def messages_as_written(source: InputFile, bad: BadRows) -> list[bytes]:
    """Each message with all its fields, checked only to be a JSON object."""
    values, unit, numbers = _messages(source)
    good = list(map(_is_object, values))
    if not all(good):
        bad.add(f"{unit} {numbers[good.index(False)]}", "it is not a JSON object", good.count(False))
    return [value for value, is_good in zip(values, good, strict=True) if is_good]
