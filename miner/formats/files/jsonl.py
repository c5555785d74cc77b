"""Reads input messages from a file: one to a line, with or without keys, or one JSON document of them all."""

import logging
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, compress, count, islice, repeat
from operator import length_hint
from typing import Any, NamedTuple

import orjson

from miner.batch import Batch
from miner.errors import BadInput, Reason, Unclear, typed
from miner.formats.infer.fields import check_fields
from miner.formats.input_file import MAX_HELD_BYTES, InputFile
from miner.formats.joining import join_batches
from miner.formats.limits import MAX_MESSAGE_BYTES
from miner.formats.messages.decoder import Decoded, Decoder
from miner.formats.messages.hints import Hints
from miner.formats.messages.parsing import dump, is_framed
from miner.formats.messages.state import DecoderState
from miner.formats.rejection import BadRows, Rejected
from miner.formats.rules.plan import VOID, ReadReport

log = logging.getLogger("miner")

_LOT_BYTES, _LOT_LINES = 2**23, 2**14  # decoded at a time
_FEW_BYTES = 2**18  # are not worth the wait for compiled code
_ADVICE = re.compile(r"\b(give|try|see) ")  # in a rejection of what an option would make count
_SAMPLE = 200  # transactions in which fields that are not read are looked for
# What tools that copy a topic to a file write beside a message's key and value.
_PLACE = {"topic", "partition", "offset", "timestamp", "ts", "tstype", "broker", "headers"}


class _Lot(NamedTuple):
    values: Sequence[bytes | None]
    unit: str
    numbers: Sequence[int]  # the line or element that each is
    keys: list[bytes | None] | None = None


def _object_in(line: bytes | None) -> dict[str, Any] | None:
    with suppress(orjson.JSONDecodeError):
        return content if isinstance(content := orjson.loads(line or b""), dict) else None
    return None


def _as_sent(part: object) -> bytes | None:
    return None if part is None else part.encode() if isinstance(part, str) else dump(part)


def _key_and_value(line: bytes) -> tuple[bytes | None, bytes | None] | None:
    """From an object with both, or from both with a tab between, as Kafka's console consumer prints them."""
    if (record := _object_in(line)) is None:
        key, tab, value = line.partition(b"\t")
        if tab and key and (value == b"null" or _object_in(value)):
            return None if key == b"null" else key, None if value == b"null" else value
    elif record.keys() - _PLACE in ({"key", "value"}, {"key", "payload"}):
        return _as_sent(record["key"]), _as_sent(record.get("value", record.get("payload")))
    return None


def _from_base64(text: bytes | None) -> bytes | None:
    """Any other text stays as it is, and so does all JSON that is an object."""
    with suppress(ValueError):
        return text and b64decode(text, validate=True)
    return text


def _elements(document: Any, name: str, decoder: Decoder | None) -> Sequence[Any]:
    """The orders in a document, which may be far larger than a message."""
    if decoder is None or not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    with suppress(Rejected):
        if members := decoder.unwrapper.members(document):
            return members
    options = Hints(decoder.layout, decoder.pricing).options(document)
    if options and len(orjson.dumps(document)) > MAX_MESSAGE_BYTES:
        raise Unclear(f"{name} is too large to be one order; try {typed(options)}", options)
    return [document]


def _lines(source: InputFile) -> Iterator[_Lot]:
    """The lines that are not blank, a lot at a time."""
    values: list[bytes] = []
    numbers: list[int] = []
    seen = size = 0
    for block in source.lines(unicode_only=True, longest=MAX_HELD_BYTES):
        if block.isspace():
            seen += block.count(b"\n") or block.count(b"\r")
            continue
        lines = block.splitlines()
        filled = list(map(bytes.strip, lines))
        values += compress(lines, filled)
        numbers += compress(count(seen + 1), filled)
        seen, size = seen + len(lines), size + len(block)
        if size >= _LOT_BYTES or len(values) >= _LOT_LINES:
            for first in range(0, len(values), 2 * _LOT_LINES):
                part = slice(first, first + 2 * _LOT_LINES)
                yield _Lot(values[part], "line", numbers[part])
            values, numbers, size = [], [], 0
    yield _Lot(values, "line", numbers)


def _opens_document(line: bytes) -> bool:
    line = line.strip()
    return line[:1] == b"[" or (line[:1] == b"{" and (line[-1:] in b"{[," or len(line) > MAX_MESSAGE_BYTES))


def _document(lots: Iterable[_Lot], name: str, decoder: Decoder | None) -> Iterator[_Lot]:
    text = bytearray()
    for lot in lots:
        text += b"\n".join([*filter(None, lot.values), b""])
        if len(text) > MAX_HELD_BYTES:
            raise BadInput(
                f"{name} is over the limit of {MAX_HELD_BYTES:,} bytes for one JSON document; give JSON Lines"
            )
    try:
        elements = _elements(orjson.loads(text), name, decoder)
        for first in range(0, len(elements) or 1, _LOT_LINES):
            values = list(map(dump, elements[first : first + _LOT_LINES]))
            yield _Lot(values, "element", range(first + 1, first + 1 + len(values)))
    except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
        raise BadInput(f"{name} cannot be read as one JSON document: {error}") from None


def _messages(source: InputFile, decoder: Decoder | None) -> Iterator[_Lot]:
    """At least one lot. A bad first line among messages is not taken for the start of a document."""
    lots = _lines(source)
    start = list(islice(lots, 2))
    lines = [value or b"" for lot in start for value in lot.values]
    lots = chain(start, lots)
    if (
        lines
        and _opens_document(lines[0])
        and (len(lines) == 1 or any(_object_in(line) is None for line in (lines[1], lines[-1])))
    ):
        lots = _document(lots, source.name, decoder)
    has_keys = is_binary = None
    for lot in lots:
        if has_keys is None:
            has_keys = bool(lot.values and _key_and_value(lot.values[0] or b""))
        if has_keys:
            pairs = [_key_and_value(value or b"") or (None, value) for value in lot.values]
            if is_binary is None:  # which a tombstone does not show
                is_binary = next((_from_base64(value) != value for _, value in pairs if value), None)
            pairs = [(_from_base64(key), _from_base64(value)) for key, value in pairs] if is_binary else pairs
            lot = lot._replace(keys=[key for key, _ in pairs], values=[value for _, value in pairs])
        yield lot


def _decoded(lot: _Lot, decoder: Decoder) -> Decoded:
    keys, is_large = lot.keys, sum(map(length_hint, lot.values)) >= _FEW_BYTES
    return decoder.decode(lot.values, (lambda: keys) if keys else None, by_columns=is_large)


def _settled(lots: Iterator[_Lot], decoder: Decoder) -> Iterator[tuple[_Lot, Decoded]]:
    """Each lot, decoded with the discounts in the form that all the file's values show, as in a table."""
    pricer = decoder.pricer
    while lot := next(lots, None):
        decoded, forms = _decoded(lot, decoder), pricer.found_forms()
        if "share" in forms.values():  # which a larger value further down would disprove
            for later in (rest := list(lots)):
                decoder.decode(later.values, state=DecoderState(), by_columns=len(rest) > 1)
            lots, forms = iter(rest), pricer.found_forms()
        pricer.forms |= forms
        if forms and decoded.rejects:
            decoder.state.labels.uncount()
            decoded = _decoded(lot, decoder)
        yield lot, decoded


def _stop_at_rejection(lot: _Lot, decoded: Decoded, decoder: Decoder, bad: BadRows) -> None:
    """Unless bad rows are skipped."""
    for message, reason, detail, _ in decoded.rejects:
        if reason == Reason.CURRENCY:  # which of them to skip is not for the order of the lines to decide
            first = next(iter(decoder.state.currencies.values()))
            raise Unclear(f"{bad.name} {lot.unit} {lot.numbers[message]}: {detail}", {"currency": first})
    for message, reason, detail, payload in decoded.rejects[:1]:
        place = f"{bad.name} {lot.unit} {lot.numbers[message]}"
        hints = Hints(decoder.layout, decoder.pricing)
        for order in decoder.transactions_in(payload)[:1] if not bad.skip else ():
            if isinstance(order, dict) and (options := hints.options(order)) and typed(options) in detail:
                raise Unclear(f"{place}: {detail}", options)
        are_sales = bool(_ADVICE.search(detail)) or reason == Reason.NOT_IN_CATALOG
        bad.add(place, detail, decoded.rejected, are_sales)


def _sample(lot: _Lot, decoder: Decoder) -> list[Any]:
    values = filter(None, lot.values[:: len(lot.values) // _SAMPLE + 1])
    found = chain.from_iterable(map(decoder.transactions_in, values))
    return [order for order in islice(found, _SAMPLE) if isinstance(order, dict)]


def read_jsonl(
    source: InputFile, decoder: Decoder, bad: BadRows, report: ReadReport, all_count: bool
) -> Batch:
    batches, unit = list[Batch](), "line" if decoder.layout.lines else "order"
    for lot, decoded in _settled(_messages(source, decoder), decoder):
        _stop_at_rejection(lot, decoded, decoder, bad)
        if mixed := decoder.pricer.mixed_costs():
            raise Unclear(f"{source.name}: {mixed}", mixed.options)
        if not (batches or decoder.layout.layout):  # a known source is read as its reference says
            check_fields(source.name, _sample(lot, decoder), decoder.layout, decoder.pricer.plan, all_count)
        batches.append(decoded.batch)
        report.left_out[VOID, unit] += decoded.voided[0]
        report.left_out[VOID, "line"] += decoded.voided[1]
        report.left_out["skipped by an option or not about a sale", "message"] += decoded.skipped
        report.credit_notes += decoded.credit_notes
    report.plan = decoder.plan_so_far()
    for note in (*(decoder.empty_fields().values() if report.plan.amounts else ()), *decoder.unmatched()):
        log.warning("%s: %s", source.name, note)
    batch = join_batches(batches)
    return replace(batch, labels=(batch.labels or {}) | decoder.state.labels.among(batch.names) or None)


def messages_as_written(source: InputFile, bad: BadRows) -> Iterator[tuple[bytes | None, bytes | None]]:
    """Each message's key, if the file has it, and its value, which must be JSON, Avro or Protobuf."""
    for values, unit, numbers, keys in _messages(source, None):
        good = [value is None or _object_in(value) is not None or is_framed(value) for value in values]
        if not all(good):
            place = f"{bad.name} {unit} {numbers[good.index(False)]}"
            bad.add(place, "it is not a JSON object", good.count(False))
        yield from filter(any, compress(zip(keys or repeat(None), values, strict=False), good))
