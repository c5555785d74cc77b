"""Writes a table as lines of JSON, CSV or SPMF, in a kernel that follows a list of steps for each row."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal
from urllib.parse import quote

import numpy as np
import orjson

from miner.common.itemsets import Patterns
from miner.common.rows import drop_unused
from miner.native.arrays import Float64Array, Int64Array
from miner.native.jit import kernel
from miner.result import Column, ListValues, Result, Table, Tags, common_header, window_ends
from miner.window import spell_window
from miner.writers.packed_text import (
    AMOUNT_BYTES,
    UNSAFE,
    Page,
    Pieces,
    json_texts,
    page_of,
    pieces,
    put,
    put_amount,
)

Form = Literal["jsonl", "csv", "spmf"]

_TEXT, _NAMES, _NTH, _AMOUNT, _OPTIONAL, _FLOAT, _CHOICE, _PARTS = range(8)
_FLOAT_DIGITS = 6
_CHUNK_BYTES = 2**18

_BREAKS_SPMF = re.compile(rf"[\s\x00-\x1f%#{UNSAFE}]")
_SPMF_WORDS = {"utility": "UTIL", "support": "SUP"}
# A spreadsheet that splits at semicolons would start a cell there.
_SPLITS_INTO_FORMULA = re.compile(rb";(?=[ \"]*[=+\-@])")
_STARTS_FORMULA = re.compile(r"^(?=[\s\"]*[=+\-@'])|(?<=;)(?=[\s\"]*(?:[=+\-@]|$))")
_NEEDS_CARE = re.compile(rf"^[\s=+\-@']|[\x00-\x1f\";{UNSAFE}]")  # most names need none
_CONTROL = re.compile(rf"[\x00-\x1f{UNSAFE}]")


@kernel
def _write(
    sets: Patterns,
    first: int,
    steps: Int64Array,
    texts: Pieces,
    numbers: Int64Array,
    out: Page,
    room: int,
) -> tuple[int, int]:
    """Write rows from `first` on until `room` is used. Gives the next row and the bytes written.

    A step is its kind, the text before it, where its values start in `texts` or `numbers`, and a detail.
    """
    at, row, count = 0, first, len(sets.start) - 1
    while row < count and at < room:
        begin, end = sets.start[row], sets.start[row + 1]
        for step in range(len(steps)):
            kind, source, detail = steps[step, 0], steps[step, 2], steps[step, 3]
            at = put(out, at, texts, steps[step, 1])
            if kind == _NAMES:
                for entry in range(begin, end):
                    at = put(out, at, texts, source + sets.item[np.uint64(entry)])
                at -= detail * (begin < end)  # the last name's separator
            elif kind == _NTH and begin + detail < end:
                at = put(out, at, texts, source + sets.item[begin + detail])
            elif kind == _OPTIONAL and numbers[source + row] < 0:
                at = put(out, at, texts, steps[step, 1] - 1)
            elif kind in (_AMOUNT, _OPTIONAL):
                at = put_amount(out.text, at, numbers[source + row], detail)
            elif kind == _FLOAT:
                exponent = numbers[source + count + row]
                at = put_amount(out.text, at, numbers[source + row], max(-exponent, 0))
                if exponent > 0:
                    out.text[at] = ord("e")
                    at = put_amount(out.text, at + 1, exponent, 0)
            elif kind == _CHOICE:
                at = put(out, at, texts, detail + numbers[source + row])
            elif kind == _PARTS:
                for entry in range(begin, end):
                    at = put_amount(out.text, at, numbers[source + entry], detail) + 1
                    out.text[at - 1] = ord(",")
                at -= 1
        row += 1
    return row, at


class _Steps:
    """What each row's line holds, from left to right."""

    def __init__(self, table: Table) -> None:
        lists = next((own.values for own in table.columns if own.kind in ("list", "joined")), None)
        if lists:  # only the names that are used get spelled
            self._names, item = drop_unused(lists.names, lists.entries)
            self._sets = Patterns(lists.start, item)
        else:
            self._sets = Patterns(np.zeros(len(table) + 1, np.int64), np.zeros(0, np.int32))
        self._most_items = int((self._sets.start[1:] - self._sets.start[:-1]).max())
        self._steps: list[tuple[int, int, int, int]] = []
        self._texts: list[bytes] = []
        self._numbers: list[Int64Array] = []
        self._before, self._longest = b"", 0

    def names_of(self, column: Column) -> list[str]:
        """The names or labels of a column of items, in the order in which `names` and `nth` take them."""
        labels = column.values.labels
        return list(map(labels.get, self._names, self._names)) if labels else self._names

    def text(self, text: bytes) -> None:
        self._before += text

    def names(self, spelled: Sequence[bytes], separator: bytes) -> None:
        """The row's items. Each of `spelled` ends with the separator."""
        longest = max(map(len, spelled), default=0)
        self._step(_NAMES, self._add_texts(spelled), len(separator), self._most_items * longest)

    def nth(self, spelled: Sequence[bytes], place: int) -> None:
        self._step(_NTH, self._add_texts(spelled), place, max(map(len, spelled)))

    def choice(self, places: Int64Array, words: Sequence[bytes]) -> None:
        first = self._add_texts(words)
        self._step(_CHOICE, self._add_numbers(places), first, max(map(len, words)))

    def figure(self, column: Column, null: bytes) -> None:
        _, kind, values, _, decimals = column
        if kind == "amount":
            self._step(_AMOUNT, self._add_numbers(values), decimals or 0, AMOUNT_BYTES)
        elif kind == "parts":
            most = self._most_items * AMOUNT_BYTES
            self._step(_PARTS, self._add_numbers(values.entries), decimals or 0, most)
        elif kind == "flag":
            self.choice(values, [b"false", b"true"])
        elif kind == "ratio":
            self._ratio(values)
        elif kind == "count" or decimals:
            units = np.rint(np.fmax(values, -1) * 10**decimals) if decimals else values
            self._add_texts([null])  # the kernel finds it just before the step's own text
            self._step(_OPTIONAL, self._add_numbers(units), decimals or 0, AMOUNT_BYTES)
        else:
            digits = orjson.dumps(values.tolist())[1:-1].replace(b"null", null)
            self.choice(np.arange(len(values)), digits.split(b","))

    def written(self) -> Iterator[bytes]:
        """Every line, in chunks of whole lines."""
        self.text(b"\n")
        self._step(_TEXT, 0, 0, 0)
        steps, texts = np.array(self._steps, np.int64), pieces(self._texts)
        numbers = np.concatenate(self._numbers or [np.zeros(0, np.int64)])
        count, first = len(self._sets.start) - 1, 0
        room = min(_CHUNK_BYTES, count * self._longest)
        out = page_of(np.empty(room + self._longest + 16, np.uint8))
        while first < count:
            first, size = _write(self._sets, first, steps, texts, numbers, out, room)
            yield out.text[:size].tobytes()

    def _ratio(self, values: Float64Array) -> None:
        """A number that is not negative, to six digits."""
        magnitude = np.floor(np.log10(np.maximum(values, 1e-300))).astype(np.int64)
        exponent = np.maximum(magnitude - (_FLOAT_DIGITS - 1), -18)
        digits = np.rint(values / 10.0**exponent).astype(np.int64)
        plain = np.where(exponent <= 9, np.maximum(exponent, 0), 0)  # zeros that are written out
        numbers = np.concatenate([digits * 10**plain, exponent - plain])
        self._step(_FLOAT, self._add_numbers(numbers), 0, 2 * AMOUNT_BYTES)

    def _step(self, kind: int, source: int, detail: int, most_bytes: int) -> None:
        self._steps.append((kind, self._add_texts([self._before]), source, detail))
        self._before, self._longest = b"", self._longest + len(self._before) + most_bytes

    def _add_texts(self, texts: Sequence[bytes]) -> int:
        self._texts += texts
        return len(self._texts) - len(texts)

    def _add_numbers(self, numbers: Int64Array) -> int:
        self._numbers.append(numbers.astype(np.int64, copy=False))
        return sum(map(len, self._numbers)) - len(numbers)


def _jsonl(steps: _Steps, table: Table) -> None:
    for index, column in enumerate(table.columns):
        is_list = isinstance(column.values, ListValues)
        steps.text(b'%s"%s":%s' % (b"," if index else b"{", column.name.encode(), b"[" * is_list))
        if column.kind == "constant":
            steps.text(json_texts([column.values])[0])
        elif column.kind == "text":
            steps.choice(column.values.code, json_texts(column.values.words))
        elif column.kind in ("list", "joined"):
            steps.names(json_texts(steps.names_of(column), after=","), b",")
        else:
            steps.figure(column, b"null")
        steps.text(b"]" * is_list)
    steps.text(b"}")


def _csv(steps: _Steps, table: Table) -> None:
    """A list is a JSON array, which no spreadsheet takes for a formula, and which keeps any name."""
    for index, column in enumerate(table.columns):
        opening = {"list": b'"[', "parts": b'"[', "joined": b'"', "nth": b'"'}.get(column.kind, b"")
        steps.text(b"," * bool(index) + opening)
        if column.kind == "constant":
            steps.text(_constant_cell(column.values))
        elif column.kind == "text":
            words = [b"" if word is None else b'"%s"' % _readable(str(word)) for word in column.values.words]
            steps.choice(column.values.code, words)
        elif column.kind == "list":
            steps.names(
                _in_cell(b"\n".join(json_texts(steps.names_of(column), after=","))).split(b"\n"), b","
            )
        elif column.kind == "joined":
            steps.names([_readable(name) + b" + " for name in steps.names_of(column)], b" + ")
        elif column.kind == "nth":
            steps.nth(list(map(_readable, steps.names_of(column))), column.values.place)
        else:
            steps.figure(column, b"")
        steps.text(opening[::-1].replace(b"[", b"]"))


def _in_cell(text: bytes) -> bytes:
    return _SPLITS_INTO_FORMULA.sub(rb"\\u003b", text).replace(b'"', b'""')


def _constant_cell(value: str | int | None) -> bytes:
    """Text with JSON's escapes, and an apostrophe before it if it could start a formula."""
    if not isinstance(value, str):
        return b"" if value is None else b"%d" % value
    guard = b"'" if value.lstrip().startswith(tuple("=+-@'")) else b""
    return b'"' + guard + _in_cell(json_texts([value])[0][1:-1]) + b'"'


def _readable(name: str) -> bytes:
    """A name as people read it, with an apostrophe wherever a spreadsheet could see a formula start."""
    if not _NEEDS_CARE.search(name):
        return name.encode()
    spelled = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], name)
    return _STARTS_FORMULA.sub("'", spelled).replace('"', '""').encode()


def _spmf(steps: _Steps, table: Table) -> None:
    """Spaces separate the items, so any inside a name are escaped as in a URL."""
    names = steps.names_of(table.column("items"))
    if _BREAKS_SPMF.search("".join(names)):
        names = [_BREAKS_SPMF.sub(lambda match: quote(match[0]), name) for name in names]
    steps.names((" \n".join(names) + " ").encode().split(b"\n"), b" ")
    figures = [column for column in table.columns if column.kind != "list"]
    # SPMF itself writes the utility alone, which would say nothing of a rise or a fall.
    for column in figures if {"parts", "previous_utility"} & set(table.names) else figures[:1]:
        steps.text(f" #{_SPMF_WORDS.get(column.name, column.name.upper())}: ".encode())
        if column.kind == "text":
            steps.choice(column.values.code, [(word or "none").encode() for word in column.values.words])
        else:
            steps.figure(column, b"none")


_FORMS: dict[Form, Callable[[_Steps, Table], None]] = {"jsonl": _jsonl, "csv": _csv, "spmf": _spmf}


def lines(table: Table, form: Form) -> Iterator[bytes]:
    """A line for each row, in chunks of whole lines."""
    if len(table):
        steps = _Steps(table)
        _FORMS[form](steps, table)
        yield from steps.written()


def header_line(names: Sequence[str]) -> bytes:
    return ",".join(names).encode() + b"\n"


def file_tables(result: Result, form: Form, tags: Tags) -> list[Table]:
    """In a file of lines each row has the tags and the window and, among several tables, its `list`."""
    tables, ends = result.tables("csv" if form == "csv" else "json"), window_ends(result.window)
    return [
        table.between({**tags, "list": name} if len(tables) > 1 else tags, ends)
        for name, table in tables.items()
    ]


def render(result: Result, form: Form, tags: Tags | None = None) -> Iterator[bytes]:
    """One result as a whole file. SPMF has only patterns, and no tags."""
    if form == "spmf":
        if span := result.window:
            after, through = window_ends(span).values()
            ends = "" if through is None else f", after {after}, through {through}"
            yield f"# window {spell_window(span.length)}{ends}\n".encode()
        yield from lines(result.tables("json")["patterns"], form)
        return
    tables = file_tables(result, form, tags or {})
    if form == "csv":
        header = common_header(table.names for table in tables)
        tables = [table.select(header) for table in tables]
        yield header_line(header)
    for table in tables:
        yield from lines(table, form)
