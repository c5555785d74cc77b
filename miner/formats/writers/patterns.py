"""Writes a `PatternSet` as lines of JSON, CSV or SPMF."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple
from urllib.parse import quote

import numpy as np

from miner.formats.values.packed_text import (
    AMOUNT_BYTES,
    UNSAFE,
    Page,
    Pieces,
    json_texts,
    page,
    pieces,
    put,
    put_amount,
)
from miner.itemsets import Itemsets
from miner.native.arrays import Int64Array
from miner.native.jit import kernel
from miner.patterns import PatternSet
from miner.rows import drop_unused

Form = Literal["jsonl", "csv", "spmf", "items"]
Tags = Mapping[str, str | int]

_LIFT_DIGITS = 6
_BREAKS_SPMF = re.compile(rf"[\s\x00-\x1f%#{UNSAFE}]")
# A spreadsheet that splits at semicolons would start a cell there.
_SPLITS_INTO_FORMULA = re.compile(rb";(?=[ \"]*[=+\-@])")


class Template(NamedTuple):
    """What comes before each field of a line, and after the last. An empty one leaves its field out."""

    items: bytes
    utility: bytes
    support: bytes
    lift: bytes
    parts: bytes
    end: bytes


_ITEMS, _UTILITY, _SUPPORT, _LIFT, _PARTS, _END = range(6)


class Explanation(NamedTuple):
    """Pattern p's lift is lift[p] * 10 ** exponent[p]."""

    lift: Int64Array
    exponent: Int64Array
    parts: Int64Array


@kernel
def _write(
    sets: Itemsets,
    first: int,
    names: Pieces,
    glue: Pieces,
    extra: Explanation,
    decimals: int,
    out: Page,
    room: int,
) -> tuple[int, int]:
    """Write patterns from `first` on until `room` is used. Gives the next pattern and the bytes written."""
    at, pattern = 0, first
    while pattern < len(sets.utility) and at < room:
        begin, end = sets.start[pattern], sets.start[pattern + 1]
        at = put(out, at, glue, _ITEMS)
        for entry in range(begin, end):
            at = put(out, at, names, sets.item[np.uint64(entry)])
        at = put(out, at - 1, glue, _UTILITY)  # over the last name's separator
        if glue.size[_UTILITY]:
            at = put_amount(out.text, at, sets.utility[pattern], decimals)
        if glue.size[_SUPPORT]:
            at = put_amount(out.text, put(out, at, glue, _SUPPORT), sets.support[pattern], 0)
        if glue.size[_LIFT]:
            exponent = extra.exponent[pattern]
            at = put_amount(out.text, put(out, at, glue, _LIFT), extra.lift[pattern], max(-exponent, 0))
            if exponent > 0:
                out.text[at] = ord("e")
                at = put_amount(out.text, at + 1, exponent, 0)
        if glue.size[_PARTS]:
            at = put(out, at, glue, _PARTS)
            for entry in range(begin, end):
                at = put_amount(out.text, at, extra.parts[entry], decimals) + 1
                out.text[at - 1] = ord(",")
            at -= 1
        at = put(out, at, glue, _END)
        pattern += 1
    return pattern, at


def _jsonl(names: Sequence[str], tags: Tags, explain: bool) -> tuple[list[bytes], Template]:
    keys, values = json_texts(list(tags), after=":"), json_texts(list(tags.values()), after=",")
    head = b"{" + b"".join(map(bytes.__add__, keys, values)) + b'"items":['
    tail = (b',"lift":', b',"parts":[', b"]}\n") if explain else (b"", b"", b"}\n")
    return json_texts(names, after=","), Template(head, b'],"utility":', b',"support":', *tail)


def _in_cell(text: bytes) -> bytes:
    return _SPLITS_INTO_FORMULA.sub(rb"\\u003b", text).replace(b'"', b'""')


def _tag_cell(value: str | int) -> bytes:
    """Text with JSON's escapes, and an apostrophe before it if it could start a formula."""
    text = json_texts([value])[0]
    if isinstance(value, int):
        return text + b","
    guard = b"'" if value.lstrip().startswith(tuple("=+-@'")) else b""
    return b'"' + guard + _in_cell(text[1:-1]) + b'",'


def _csv(names: Sequence[str], tags: Tags, explain: bool) -> tuple[list[bytes], Template]:
    """The items are a JSON array, which no spreadsheet takes for a formula, and which keeps any name."""
    head = b"".join(map(_tag_cell, tags.values())) + b'"['
    tail = (b",", b',"[', b']"\n') if explain else (b"", b"", b"\n")
    spelled = _in_cell(b"\n".join(json_texts(names, after=","))).split(b"\n")
    return spelled, Template(head, b']",', b",", *tail)


def _spmf(names: Sequence[str], tags: Tags, explain: bool) -> tuple[list[bytes], Template]:
    """Spaces separate the items, so any inside a name are escaped as in a URL."""
    if _BREAKS_SPMF.search("".join(names)):
        names = [_BREAKS_SPMF.sub(lambda match: quote(match[0]), name) for name in names]
    tail = (b" #SUP: ", b" #LIFT: ", b" #PARTS: ") if explain else (b"", b"", b"")
    return (" \n".join(names) + " ").encode().split(b"\n"), Template(b"", b" #UTIL: ", *tail, b"\n")


def _items(names: Sequence[str], tags: Tags, explain: bool) -> tuple[list[bytes], Template]:
    """Just the inside of each pattern's JSON array."""
    return json_texts(names, after=","), Template(b"", b"", b"", b"", b"", b"\n")


_FORMS: dict[Form, Callable[[Sequence[str], Tags, bool], tuple[list[bytes], Template]]] = {
    "jsonl": _jsonl,
    "csv": _csv,
    "spmf": _spmf,
    "items": _items,
}


def _explanation(result: PatternSet) -> Explanation:
    if result.parts is None:
        raise ValueError("only a result that was found with explain=True can be written with its explanation")
    lift = result.lift()
    exponent = np.maximum(np.floor(np.log10(lift)).astype(np.int64) - (_LIFT_DIGITS - 1), -18)
    digits = np.rint(lift / 10.0**exponent).astype(np.int64)
    plain = np.where(exponent <= 9, np.maximum(exponent, 0), 0)  # zeros that are written out
    return Explanation(digits * 10**plain, exponent - plain, result.parts)


def render(
    result: PatternSet, form: Form, explain: bool = False, tags: Tags | None = None, header: bool = True
) -> Iterator[bytes]:
    """A line for each pattern, in chunks of whole lines.

    `tags` are fields to put first in every line, except in SPMF. `header` is CSV's first line.
    """
    tags = tags or {}
    if form == "csv" and header:
        titles = [*tags, "items", "utility", "support", *(("lift", "parts") if explain else ())]
        yield ",".join(titles).encode() + b"\n"
    if not len(result):
        return
    used, item = drop_unused(result.names, result.itemsets.item)
    sets = result.itemsets._replace(item=item)
    spelled, template = _FORMS[form](used, tags, explain)
    names, glue = pieces(spelled), pieces(template)
    nothing = np.zeros(0, np.int64)
    extra = _explanation(result) if explain else Explanation(nothing, nothing, nothing)
    most_items = int(np.diff(sets.start).max())
    longest = sum(map(len, template)) + (most_items + 4) * (int(names.size.max()) + AMOUNT_BYTES)
    out, first = page(longest), 0
    while first < len(result):
        first, size = _write(sets, first, names, glue, extra, result.decimals, out, len(out.words) - longest)
        yield out.text[:size].tobytes()
