"""Writes a `PatternSet` as lines of JSON, CSV or SPMF."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal
from urllib.parse import quote

from miner.formats.values.packed_text import UNSAFE, json_texts
from miner.patterns import FAILED_TESTS, PatternSet
from miner.window import spell_window
from miner.writers.columns import Column, Sheet, spell_end
from miner.writers.lines import Line
from miner.writers.shape import Shape, Tags

Form = Literal["jsonl", "csv", "spmf", "items"]

_BREAKS_SPMF = re.compile(rf"[\s\x00-\x1f%#{UNSAFE}]")
_SPMF_WORDS = {"utility": "UTIL", "support": "SUP"}
# A spreadsheet that splits at semicolons would start a cell there.
_SPLITS_INTO_FORMULA = re.compile(rb";(?=[ \"]*[=+\-@])")
_STARTS_FORMULA = re.compile(r"^(?=[\s\"]*[=+\-@'])|(?<=;)(?=[\s\"]*(?:[=+\-@]|$))")
_CONTROL = re.compile(rf"[\x00-\x1f{UNSAFE}]")


def _figure(line: Line, column: Column, null: bytes, quote: bytes = b"") -> None:
    if column.kind == "amount":
        line.amount(column.values, column.detail)
    elif column.kind == "float":
        line.estimate(column.values)
    elif column.kind == "flag":
        line.choice(column.values, [b"false", b"true"])
    elif column.kind == "optional":
        line.optional(column.values, column.detail, null)
    elif column.kind == "test":
        line.choice(column.values, [quote + test.encode() + quote if test else null for test in FAILED_TESTS])
    else:
        line.parts(column.values, column.detail)


def _jsonl(line: Line, sheet: Sheet) -> None:
    figures = (column for column in sheet.figures() if column.kind != "constant")
    columns = [*sheet.tags, sheet.items, *sheet.labels(), *figures, *sheet.window()]
    for index, column in enumerate(columns):
        is_list = column.kind in ("list", "parts")
        line.text(b'%s"%s":%s' % (b"," if index else b"{", column.name.encode(), b"[" * is_list))
        if column.kind == "constant":
            line.text(json_texts([column.values])[0])
        elif column.kind == "list":
            line.names(json_texts(column.values, after=","), b",")
        else:
            _figure(line, column, b"null", b'"')
        line.text(b"]" * is_list)
    line.text(b"}")


def _in_cell(text: bytes) -> bytes:
    return _SPLITS_INTO_FORMULA.sub(rb"\\u003b", text).replace(b'"', b'""')


def _constant_cell(value: str | int | None) -> bytes:
    """Text with JSON's escapes, and an apostrophe before it if it could start a formula."""
    if not isinstance(value, str):
        return b"" if value is None else b"%d" % value
    guard = b"'" if value.lstrip().startswith(tuple("=+-@'")) else b""
    return b'"' + guard + _in_cell(json_texts([value])[0][1:-1]) + b'"'


def readable(names: Sequence[str], after: str = "") -> list[bytes]:
    """Names as people read them, with an apostrophe wherever a spreadsheet could see a formula start."""
    spelled = (_CONTROL.sub(lambda match: ascii(match[0])[1:-1], name) for name in names)
    return [(_STARTS_FORMULA.sub("'", name).replace('"', '""') + after).encode() for name in spelled]


def _csv_columns(sheet: Sheet) -> list[Column]:
    return [*sheet.tags, sheet.items, *sheet.figures(), sheet.bundle, *sheet.each_item(), *sheet.window()]


def _csv(line: Line, sheet: Sheet) -> None:
    """`items` is a JSON array, which no spreadsheet takes for a formula, and which keeps any name."""
    for index, column in enumerate(_csv_columns(sheet)):
        opening = {"list": b'"[', "parts": b'"[', "joined": b'"', "nth": b'"'}.get(column.kind, b"")
        line.text(b"," * bool(index) + opening)
        if column.kind == "constant":
            line.text(_constant_cell(column.values))
        elif column.kind == "list":
            line.names(_in_cell(b"\n".join(json_texts(column.values, after=","))).split(b"\n"), b",")
        elif column.kind == "joined":
            line.names(readable(column.values, " + "), b" + ")
        elif column.kind == "nth":
            line.nth(readable(column.values), column.detail)
        else:
            _figure(line, column, b"")
        line.text(opening[::-1].replace(b"[", b"]"))


def _spmf(line: Line, sheet: Sheet) -> None:
    """Spaces separate the items, so any inside a name are escaped as in a URL."""
    names = sheet.items.values
    if _BREAKS_SPMF.search("".join(names)):
        names = [_BREAKS_SPMF.sub(lambda match: quote(match[0]), name) for name in names]
    line.names((" \n".join(names) + " ").encode().split(b"\n"), b" ")
    figures = list(sheet.figures())
    # SPMF itself writes the utility alone, which would say nothing of a rise or a fall.
    is_plain = not sheet.shape.parts and not sheet.shape.previous
    for column in figures[:1] if is_plain else figures:
        if column.kind != "constant":
            line.text(f" #{_SPMF_WORDS.get(column.name, column.name.upper())}: ".encode())
            _figure(line, column, b"none")


def _items(line: Line, sheet: Sheet) -> None:
    """Just the inside of each pattern's JSON array."""
    line.names(json_texts(sheet.items.values, after=","), b",")


_FORMS: dict[Form, Callable[[Line, Sheet], None]] = {
    "jsonl": _jsonl,
    "csv": _csv,
    "spmf": _spmf,
    "items": _items,
}


def render(
    result: PatternSet,
    form: Form,
    explain: bool = False,
    tags: Tags | None = None,
    header: bool = True,
    shape: Shape | None = None,
) -> Iterator[bytes]:
    """A line for each pattern, in chunks of whole lines.

    `tags` are fields to put first in every line, except in SPMF. `header` is CSV's first line. `shape`
    chooses the columns, in place of `explain` and of what the result has.
    """
    if explain and result.parts is None:
        raise ValueError("only a result that was found with explain=True can be written with its explanation")
    sheet = Sheet(result, shape or Shape.of(result, explain), tags or {})
    if form == "csv" and header:
        yield ",".join(column.name for column in _csv_columns(sheet)).encode() + b"\n"
    if form == "spmf" and (span := result.window):
        after, through = spell_end(span.after), spell_end(span.through)
        ends = "" if through is None else f", after {after}, through {through}"
        yield f"# window {spell_window(span.length)}{ends}\n".encode()
    if len(result):
        line = Line(sheet.itemsets)
        _FORMS[form](line, sheet)
        yield from line.written()
