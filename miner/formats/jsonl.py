"""Reads input messages from a file: one to a line, or one JSON array of them."""

import orjson

from miner.batch import Batch
from miner.errors import BadInput
from miner.formats.badrows import BadRows
from miner.formats.messages import Decoder
from miner.formats.source import Source


def read_jsonl(source: Source, decoder: Decoder, bad: BadRows) -> Batch:
    lines = [line for block in source.lines(unicode_only=True) for line in block.splitlines()]
    numbers = [number for number, line in enumerate(lines, 1) if line and not line.isspace()]
    messages = [lines[number - 1] for number in numbers]
    unit = "line"
    if messages and (messages[0].lstrip().startswith(b"[") or messages[0].strip() == b"{"):
        try:
            document = orjson.loads(b"\n".join(lines))
        except orjson.JSONDecodeError as error:
            raise BadInput(f"{source.name} line {error.lineno} is not JSON: {error.msg}") from None
        objects = document if isinstance(document, list) else [document]
        decoded, numbers, unit = decoder.decode_objects(objects), list(range(1, len(objects) + 1)), "element"
    else:
        decoded = decoder.decode(messages)
    if decoded.rejects:
        first = min(decoded.rejects, key=lambda reject: reject.message)
        bad.add(f"{unit} {numbers[first.message]}", first.detail, len(decoded.rejects))
    return decoded.batch
