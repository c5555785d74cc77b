"""Reads any file or frame of orders."""

from dataclasses import fields, replace
from os import PathLike
from typing import Any

from miner.amounts import DECIMALS
from miner.batch import NO_TIME, Batch
from miner.errors import BadInput
from miner.formats.badrows import BadRows
from miner.formats.columns import Columns
from miner.formats.kinds import kind_of, open_table
from miner.formats.layout import Layout, Pricing, parse_zone
from miner.formats.source import opened
from miner.formats.spmf import read_spmf
from miner.formats.tables import Table
from miner.options import Options


def _settings(keywords: dict[str, Any]) -> tuple[Columns, Pricing, Layout]:
    columns, pricing, layout = (
        {field.name: keywords.pop(field.name) for field in fields(kind) if field.name in keywords}
        for kind in (Columns, Pricing, Layout)
    )
    if keywords:
        raise TypeError(f"read() got an unexpected keyword argument {min(keywords)!r}")
    return Columns(**columns), Pricing(**pricing), Layout(**layout)


def read(source: Any, *, decimals: int = DECIMALS, timed: bool = False, **keywords: Any) -> Batch:
    """The orders of a file, of standard input ("-"), or of an Arrow, pandas or Polars frame.

    The keywords are the fields of `Columns`, `Pricing` and `Layout`. With `timed`, as a window of time
    needs, orders without readable times are `BadInput`. Notes go to the logger "miner".
    """
    columns, pricing, layout = _settings(keywords)
    Options(decimals=decimals)  # checks it
    if isinstance(pricing.profits, str | PathLike):
        from miner.formats.lookup import read_profits

        pricing = replace(pricing, profits=read_profits(pricing.profits, columns))

    def read_table(table: Table) -> Batch:
        from miner.formats.orders import OrderReader

        return OrderReader(columns, pricing, decimals, parse_zone(layout.timezone), timed).read(table, bad)

    if isinstance(source, str | PathLike):
        with opened(source, columns.encoding) as file:
            bad = BadRows(file.name, bool(columns.skip_bad_rows))
            kind = kind_of(file, columns)
            if kind == "spmf":
                batch = read_spmf(file, pricing, decimals, bad)
            elif kind == "jsonl":
                from miner.formats.jsonl import read_jsonl
                from miner.formats.messages import Decoder

                batch = read_jsonl(file, Decoder(layout, pricing, decimals), bad)
            else:
                batch = read_table(open_table(file, kind, columns.named().values(), columns.sheet))
    else:
        from miner.formats.frames import open_frame

        bad = BadRows("the frame", bool(columns.skip_bad_rows))
        batch = read_table(open_frame(source))
    bad.report(len(batch))
    if timed and len(batch) and (batch.times is None or (batch.times == NO_TIME).all()):
        raise BadInput(
            f"{bad.name} gives no times, so a window of time cannot apply; use a count, such as 50000"
        )
    return batch
