"""Reads any files or frame of orders. Each reader is imported when needed, as its library is slow to load."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from miner.amounts import DECIMALS
from miner.batch import NO_TIME, Batch
from miner.catalog import AMOUNTS, Catalog
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.columns import SHAPES, Columns
from miner.formats.files.detect import kind_of, open_table
from miner.formats.files.item_tables import with_profits_read
from miner.formats.files.joining import join_batches
from miner.formats.files.sources import Source, sources
from miner.formats.input_file import InputFile
from miner.formats.layout import Layout, Pricing
from miner.formats.request import Request
from miner.options import Options

if TYPE_CHECKING:
    from miner.formats.messages.decoder import Decoder
    from miner.formats.tables.table import Table

log = logging.getLogger("miner")

PIECE = 2**19  # rows that `read_batches` reads at a time
_NOT_TABLES = ("spmf", "jsonl")


def request_for(
    columns: Columns, pricing: Pricing, layout: Layout, decimals: int, timed: bool, levels: Sequence[str]
) -> Request:
    if columns.input_format in SHAPES and pricing.profits is None:
        pricing = replace(pricing, count=True)
    pricing = with_profits_read(pricing, columns)
    # Either option names the stream in any kind of file.
    if stream := columns.stream_column or layout.stream_field:
        columns = replace(columns, stream_column=stream)
        layout = replace(layout, stream_field=layout.stream_field or stream)
    catalog = pricing.catalog if isinstance(pricing.catalog, Catalog) else Catalog()
    decimals = Options(decimals=decimals).decimals
    return Request(columns, pricing, layout, catalog, decimals, timed, list(dict.fromkeys(levels)))


def _decoder(request: Request) -> "Decoder":
    from miner.formats.messages.decoder import Decoder

    return Decoder(request.layout, request.pricing, request.decimals)


def _read_text(file: InputFile, request: Request, bad: BadRows, decoder: Callable[[], "Decoder"]) -> Batch:
    pricing, layout, kind = request.pricing, request.layout, kind_of(file, request.settings)
    bad.name = file.name
    if kind == "jsonl":
        from miner.formats.files.jsonl import read_jsonl

        return read_jsonl(file, decoder(), bad)
    if kind != "spmf":
        raise BadInput(f"{file.name} is a table, and the files before it are not; read them apart")
    from miner.formats.files.spmf import read_spmf

    if layout.stream_field or layout.skip_when or layout.cancel_when or layout.skip_line_when:
        raise BadInput(f"{file.name} is in SPMF's format, which has no fields for a stream or a condition")
    if request.catalog.profits or request.catalog.costs:
        log.warning(
            "%s gives each utility itself, so the catalog's costs and --profits are not used", file.name
        )
    batch = read_spmf(file, pricing, request.decimals, bad)
    if pricing.count:
        batch.rows.utility[:] = 10**request.decimals
    return batch


def _read_table(table: "Table", request: Request, bad: BadRows, progress: Any = None) -> Iterator[Batch]:
    from miner.formats.tables.in_pieces import batches
    from miner.formats.tables.orders import OrderReader

    bad.name, reader = table.name, OrderReader(table, request, bad)
    yield from batches(reader, PIECE, progress) if progress else [reader.read()]


def _read_files(found: list[Source], request: Request, bad: BadRows, progress: Any) -> Iterator[Batch]:
    @contextmanager
    def table_of(source: Source) -> Iterator["Table"]:
        with source.open() as file:
            if kind_of(file, request.settings) in _NOT_TABLES:
                raise BadInput(f"{file.name} is not a table, as the files before it are; read them apart")
            yield open_table(file, request.settings)

    first, decoder = found[0], cache(partial(_decoder, request))  # one, which knows the currency so far
    with first.open() as file:
        if not (are_tables := kind_of(file, request.settings) not in _NOT_TABLES):
            yield _read_text(file, request, bad, decoder)
        elif first.once or not (found[1:] or first.partition or progress):
            yield from _read_table(open_table(file, request.settings), request, bad)
            return
    if are_tables:
        from miner.formats.files.several import joint_table

        with ExitStack() as stack:
            yield from _read_table(joint_table(found, table_of, stack), request, bad, progress)
        return
    for done, source in enumerate(found[1:], 1):
        if progress:
            progress(done, len(found))
        with source.open() as file:
            yield _read_text(file, request, bad, decoder)


def read_batches(
    source: Any, request: Request, progress: Callable[[int, int], object] | None = None
) -> Iterator[Batch]:
    """The orders in batches that are the same each time.

    With `progress`, which is told how much is done and of how much, CSV and Parquet are read twice, in
    bounded memory. Otherwise, and in other formats, a file is read whole.
    """
    bad, count = BadRows("the frame", bool(request.settings.skip_bad_rows)), 0
    names = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(name, str | PathLike | InputFile) for name in names):
        batches = _read_files(sources(names, request.settings.encoding), request, bad, progress)
    else:
        from miner.formats.tables.arrow import open_frame
        from miner.formats.tables.shapes import reshaped

        batches = _read_table(reshaped(open_frame(source), request.settings.input_format), request, bad)
    for batch in batches:
        if request.timed and len(batch) and (batch.times is None or (batch.times == NO_TIME).all()):
            raise BadInput(f"{bad.name} gives no times for a window of time; use a count, such as 50000")
        count += len(batch)
        yield _described(batch, request.catalog)
    bad.report(count)


def _described(batch: Batch, catalog: Catalog) -> Batch:
    """With the catalog's labels and further columns. A column of the file wins, item by item."""
    if not catalog.columns:
        return batch
    levels = {name: dict(catalog.column(name)) for name in catalog.columns if name not in ("label", *AMOUNTS)}
    for name, values in (batch.levels or {}).items():
        levels[name] = levels.pop(name.casefold(), {}) | dict(values)
    return replace(batch, labels=(batch.labels or {}) | catalog.labels or None, levels=levels or None)


def read_all(source: Any, request: Request) -> Batch:
    batch = join_batches(list(read_batches(source, request)))
    return batch.fitted() if request.decimals == DECIMALS else batch


def read(
    source: Any,
    *,
    decimals: int = DECIMALS,
    timed: bool = False,
    level: str | Sequence[str] | None = None,
    **keywords: Any,
) -> Batch:
    """The orders of a file, folder or zip, of a list of them, of standard input ("-"), or of a frame.

    The keywords are the fields of `Columns`, `Pricing` and `Layout`. With `timed`, as a window of time
    needs, orders without readable times are `BadInput`. `level` names the columns of the file that a miner
    may put in place of items. Notes go to the logger "miner".
    """
    columns, pricing, layout = (
        {field.name: keywords.pop(field.name) for field in fields(kind) if field.name in keywords}
        for kind in (Columns, Pricing, Layout)
    )
    if keywords:
        raise TypeError(f"read() got an unexpected keyword argument {min(keywords)!r}")
    groups, levels = (Columns(**columns), Pricing(**pricing), Layout(**layout)), level or ()
    return read_all(
        source, request_for(*groups, decimals, timed, [levels] if isinstance(levels, str) else levels)
    )
