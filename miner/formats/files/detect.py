"""Tells what kind of file a source is, and opens those that are tables."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import TYPE_CHECKING

from miner.errors import BadInput, option
from miner.formats.input_file import InputFile
from miner.formats.roles import likeness
from miner.formats.settings import SHAPES, Columns, InputFormat

if TYPE_CHECKING:
    from miner.formats.tables.table import InputTable

_MAGIC: dict[bytes, InputFormat] = {b"PAR1": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_SUFFIXES: dict[str, InputFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_UNICODE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
_DATA_LINE = re.compile(rb"[\r\n][ \t]*([^\s#%@][^\r\n]*)")
_SPMF_LINE = re.compile(rb"[^:,;]+:[^:]*:[^:,;]*(?::[^:,;]*)?")


def kind_of(source: InputFile, settings: Columns) -> InputFormat:
    if kind := settings.input_format or _MAGIC.get(source.head[:4]):
        return kind
    if b"\0" in source.head[:4] and not settings.encoding and not source.head.startswith(_UNICODE_MARKS):
        raise BadInput(
            f"{source.name} is not text, Parquet or a workbook; if it is UTF-16, give {option('encoding')}"
        )
    if kind := _SUFFIXES.get(PurePath(source.name.lower().removesuffix(".gz")).suffix):
        return kind
    # Without its zero bytes and its mark, UTF-16 is near enough to ASCII to be told apart.
    text = b"\n" + source.head[: 2**14].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")
    lines = _DATA_LINE.findall(text)[:100]
    if lines and re.match(rb"\{|\[\s*(?:\{|$)", lines[0]):
        return "jsonl"
    if not re.search(rb"[,;\t|]", b"".join(lines)):
        return "spmf"
    # A title may hold a time of day, and so two colons, but the header below it does not.
    return "spmf" if _SPMF_LINE.fullmatch(lines[0]) and all(b":" in line for line in lines) else "csv"


def open_table(source: InputFile, settings: Columns, named: Collection[str] = ()) -> "InputTable":
    """`named` are columns that its header must have. A reader is imported only when it is needed."""
    from miner.formats.tables import csv, shapes

    if not source.head:
        raise BadInput(f"{source.name} is empty")
    shape = settings.input_format
    score = None if settings.no_header or shape == "baskets" else partial(likeness, named=named)
    match kind_of(source, replace(settings, input_format=None) if shape in SHAPES else settings):
        case "parquet":
            from miner.formats.tables.arrow import open_parquet

            table = open_parquet(source)
        case "xlsx":
            from miner.formats.tables.workbook import open_workbook

            table = open_workbook(source, score, settings.sheet)
        case _ if shape == "baskets":
            return shapes.baskets(source.name, partial(csv.every_cell, source))
        case _:
            table = csv.open_delimited(source, score)
    return shapes.reshaped(table, shape)
