"""Writes a `Batch` as input messages."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import orjson

from miner.batch import CANCEL, INSERT, NO_TIME, NO_VERSION, REPLACE, TRUNCATE, UPDATE, Batch
from miner.common.amounts import DECIMALS
from miner.common.rows import Rows, drop_unused
from miner.formats.presets import PRICED_START
from miner.formats.values.customers import HASH_FIELD
from miner.formats.values.times import spell_version
from miner.native.arrays import Int64Array
from miner.native.jit import inner, kernel
from miner.writers.packed_text import AMOUNT_BYTES, Page, Pieces, json_texts, page, pieces, put, put_amount

_EXACT_AS_FLOAT = 10**15
_OPS = {
    **dict.fromkeys((REPLACE, INSERT, UPDATE), b'"op":"replace",'),
    CANCEL: b'"op":"cancel",',
    TRUNCATE: b'"op":"truncate",',  # only ever shown: no plain message can say this
}


@inner
def _put_number(out: Page, at: int, units: int, decimals: int) -> int:
    """In quotes, if a float would lose digits of it."""
    quoted = abs(units) >= _EXACT_AS_FLOAT
    out.text[at] = ord('"')
    at = put_amount(out.text, at + quoted, units, decimals)
    out.text[at] = ord('"')
    return at + quoted


@kernel
def _write(
    rows: Rows, quantities: Int64Array, first: int, texts: Pieces, decimals: int, out: Page, room: int
) -> tuple[int, int]:
    """Write a line of entries for each row from `first` on. Gives the next row and the bytes written.

    `texts` has what begins each item's entry, then what comes before a quantity, and then an entry's end.
    """
    at, row, ending = 0, first, len(texts.size) - 1
    while row < len(rows.start) - 1 and at < room:
        for entry in range(rows.start[row], rows.start[row + 1]):
            at = _put_number(out, put(out, at, texts, rows.item[entry]), rows.utility[entry], decimals)
            if len(quantities):
                at = _put_number(out, put(out, at, texts, ending - 1), quantities[entry], DECIMALS)
            at = put(out, at, texts, ending)
        at += rows.start[row] == rows.start[row + 1]
        out.text[at - 1] = ord("\n")
        row += 1
    return row, at


def _members(key: str, values: Sequence[str | None]) -> list[bytes]:
    texts = json_texts(values, f'"{key}":', ",")
    return (
        texts if all(values) else [text if value else b"" for text, value in zip(texts, values, strict=True)]
    )


def _versions(versions: Int64Array) -> list[bytes]:
    return _members(
        "version", [None if number == NO_VERSION else spell_version(number) for number in versions.tolist()]
    )


def _labels(batch: Batch) -> list[bytes]:
    """Each label goes with the first order of each stream that has its item."""
    labels, found, (start, item, _) = batch.labels or {}, dict[int, dict[str, str]](), batch.rows
    rows = np.repeat(np.arange(len(batch)), np.diff(start))
    streams = np.unique(batch.streams, return_inverse=True)[1][rows] if batch.streams else 0
    for entry in np.unique(streams * np.int64(len(batch.names)) + item, return_index=True)[1].tolist():
        if (name := batch.names[item[entry]]) in labels:
            found.setdefault(int(rows[entry]), {})[name] = labels[name]
    return [b'"labels":%b,' % orjson.dumps(found[row]) if row in found else b"" for row in range(len(batch))]


def _heads(batch: Batch, rows: slice) -> Iterator[Sequence[bytes]]:
    """For each column that the batch has, its member in each row's message."""
    if batch.ids is not None:
        yield _members("id", batch.ids[rows])
    if batch.line_ids is not None:
        yield _members("line_id", batch.line_ids[rows])
    if batch.ops is not None:
        yield list(map(_OPS.get, batch.ops[rows].tolist(), repeat(b"")))
    if batch.times is not None:
        times, which = np.unique(batch.times[rows], return_inverse=True)
        texts = np.datetime_as_string(times.astype("datetime64[ms]"), timezone="UTC").tolist()
        members = _members("time", [None, *texts[1:]] if times[0] == NO_TIME else texts)
        yield list(map(members.__getitem__, which.tolist()))
    if batch.streams is not None:
        yield _members("stream", batch.streams[rows])
    if batch.customers is not None:
        hashes = batch.customers[rows].view(np.uint64).tolist()
        yield _members(HASH_FIELD, [f"{value:016x}" if value else None for value in hashes])


def encode(batch: Batch, priced: bool = False, amount: str = "utility") -> Iterator[bytes]:
    """A message for each row, which decodes to exactly that row. A stream goes in the field `stream`.

    A `priced` message says so, and is read alike under any options. It also has its version, its labels
    and any quantities. Its lines have their amounts in the field `amount`.
    """
    extras = [_labels(batch)] if priced and batch.labels else []
    extras += [_members("currency", batch.currencies)] if batch.currencies else []
    extras += [_versions(batch.versions)] if priced and batch.versions is not None else []
    used, item = drop_unused(batch.names, batch.rows.item)
    rows = batch.rows._replace(item=item)
    quantities = batch.quantities if priced and batch.quantities is not None else rows.utility[:0]
    if priced and batch.are_lines:
        names, ending, end = json_texts(used, '"item":', f',"{amount}":'), b",", b"%b}"
    elif len(quantities):
        names, ending, end = json_texts(used, '{"item":', f',"{amount}":'), b"},", b'"items":[%b]}'
    else:
        names, ending, end = json_texts(used, after=":"), b",", b'"items":{%b}}'
    texts = pieces([*names, b',"quantity":', ending])
    longest = 1 + int(np.diff(rows.start).max(initial=0)) * 2 * (int(texts.size.max()) + AMOUNT_BYTES)
    out, first = page(longest), 0
    while first < len(batch):
        last, size = _write(rows, quantities, first, texts, batch.decimals, out, len(out.words) - longest)
        heads = [*_heads(batch, slice(first, last)), *(column[first:last] for column in extras)]
        shape = (PRICED_START if priced else b"{") + b"%b" * len(heads) + end
        yield from map(shape.__mod__, zip(*heads, out.text[: size - 1].tobytes().split(b"\n"), strict=True))
        first = last
