"""Reads any file or frame of orders. Each reader is imported when needed, as its library is slow to load."""

import logging
from dataclasses import fields, replace
from os import PathLike
from typing import Any

from miner.amounts import DECIMALS
from miner.batch import NO_TIME, Batch
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.columns import Columns
from miner.formats.files.detect import kind_of, open_table
from miner.formats.files.item_tables import with_profits_read
from miner.formats.files.spmf import read_spmf
from miner.formats.input_file import InputFile, opened
from miner.formats.layout import Layout, Pricing
from miner.formats.tables.orders import OrderReader
from miner.options import Options

log = logging.getLogger("miner")


def _reader(decimals: int, timed: bool, keywords: dict[str, Any]) -> OrderReader:
    given = [
        {field.name: keywords.pop(field.name) for field in fields(kind) if field.name in keywords}
        for kind in (Columns, Pricing, Layout)
    ]
    if keywords:
        raise TypeError(f"read() got an unexpected keyword argument {min(keywords)!r}")
    columns, pricing, layout = Columns(**given[0]), Pricing(**given[1]), Layout(**given[2])
    pricing = with_profits_read(pricing, columns)
    # Either option names the stream in any kind of file.
    if stream := columns.stream_column or layout.stream_field:
        columns = replace(columns, stream_column=stream)
        layout = replace(layout, stream_field=layout.stream_field or stream)
    return OrderReader(columns, pricing, layout, Options(decimals=decimals).decimals, timed)


def _read_file(file: InputFile, reader: OrderReader, bad: BadRows) -> Batch:
    columns, pricing, layout = reader.settings, reader.pricing, reader.layout
    match kind_of(file, columns):
        case "spmf":
            if layout.stream_field or layout.skip_when or layout.cancel_when:
                raise BadInput(
                    f"{file.name} is in SPMF's format, which has no fields for a stream or a condition"
                )
            if pricing.profits is not None:
                log.warning("%s gives each utility itself, so --profits is not used", file.name)
            return read_spmf(file, pricing, reader.decimals, bad)
        case "jsonl":
            from miner.formats.files.jsonl import read_jsonl
            from miner.formats.messages.decoder import Decoder

            return read_jsonl(file, Decoder(layout, pricing, reader.decimals), bad)
        case kind:
            return reader.read(open_table(file, kind, columns.named().values(), columns.sheet), bad)


def read(source: Any, *, decimals: int = DECIMALS, timed: bool = False, **keywords: Any) -> Batch:
    """The orders of a file, of standard input ("-"), or of an Arrow, pandas or Polars frame.

    The keywords are the fields of `Columns`, `Pricing` and `Layout`. With `timed`, as a window of time
    needs, orders without readable times are `BadInput`. Notes go to the logger "miner".
    """
    if isinstance(source, str | PathLike):
        with opened(source, Columns(encoding=keywords.get("encoding")).encoding) as file:
            return read(file, decimals=decimals, timed=timed, **keywords)
    reader = _reader(decimals, timed, keywords)
    bad = BadRows(
        source.name if isinstance(source, InputFile) else "the frame", bool(reader.settings.skip_bad_rows)
    )
    if isinstance(source, InputFile):
        batch = _read_file(source, reader, bad)
    else:
        from miner.formats.tables.arrow import open_frame

        batch = reader.read(open_frame(source), bad)
    bad.report(len(batch))
    if timed and len(batch) and (batch.times is None or (batch.times == NO_TIME).all()):
        raise BadInput(f"{bad.name} gives no times for a window of time; use a count, such as 50000")
    return batch
