"""Reads any files or frame of orders. Each reader is imported when needed, as its library is slow to load."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from miner.batch import NO_TIME, Batch
from miner.catalog import Catalog
from miner.common.amounts import DECIMALS
from miner.errors import BadInput, BadSetting, Unclear, typed
from miner.formats.files.detect import kind_of, open_table
from miner.formats.input_file import FoundFile, InputFile, find_files
from miner.formats.joining import join_batches
from miner.formats.layout import Layout, Pricing
from miner.formats.rejection import BadRows
from miner.formats.rules.plan import ReadReport
from miner.formats.settings import Columns, Progress, ReadSettings
from miner.options import Options

if TYPE_CHECKING:
    from miner.formats.messages.decoder import Decoder
    from miner.formats.tables.table import InputTable

log = logging.getLogger("miner")

_NOT_TABLES = ("spmf", "jsonl")
_MOST_QUESTIONS = 8


def with_profits_read(pricing: Pricing, settings: Columns | None = None) -> Pricing:
    """`pricing` with one `Catalog` for its catalog and its profits, in place of the names of files."""
    given, profits = pricing.catalog, pricing.profits
    if profits is None and (given is None or isinstance(given, Catalog)):
        return pricing
    from miner.formats.files.catalog import read_catalog

    catalog = Catalog()
    if given is not None:
        catalog.update(given if isinstance(given, Catalog) else read_catalog(given, settings))
    if isinstance(profits, str | PathLike):
        catalog.update(read_catalog(profits, settings, "profit"))
    elif profits is not None:
        catalog.fill("profit", profits)
    if profits is not None and not catalog.profits:
        raise BadSetting("profits", "has no items")
    return replace(pricing, catalog=catalog, profits=None)


def read_settings(
    columns: Columns, pricing: Pricing, layout: Layout, decimals: int, timed: bool, levels: Sequence[str]
) -> ReadSettings:
    if columns.utility_column and pricing.profits is not None:
        raise BadSetting(
            "utility_column", "is a whole line's amount, so it cannot be combined with {}", "profits"
        )
    decimals = Options(decimals=decimals).decimals
    return ReadSettings(
        columns, with_profits_read(pricing, columns), layout, decimals, timed, list(dict.fromkeys(levels))
    )


class _FileReader:
    """One pass over the files, with one tally of what it leaves out."""

    def __init__(self, settings: ReadSettings, report: ReadReport, progress: Progress | None) -> None:
        self._settings, self._report, self._progress = settings, report, progress
        self._decoder = cache(self._make_decoder)  # one for all the files, which knows the currency so far
        self.bad = BadRows("the frame", bool(settings.columns.skip_bad_rows))

    def frame(self, frame: Any) -> Iterator[Batch]:
        from miner.formats.tables.arrow import open_frame
        from miner.formats.tables.shapes import reshaped

        return self._table(reshaped(open_frame(frame), self._settings.columns.input_format), None)

    def files(self, found: list[FoundFile]) -> Iterator[Batch]:
        first, progress = found[0], self._progress
        with first.open() as file:
            if not (are_tables := kind_of(file, self._settings.columns) not in _NOT_TABLES):
                yield self._text(file)
            elif first.once or not (found[1:] or first.partition or progress):
                yield from self._table(self._opened(file), None)
                return
        if are_tables:
            from miner.formats.tables.several import TablePart, joint_table

            parts = [
                TablePart(source.name, partial(self._table_of, source), source.partition) for source in found
            ]
            with ExitStack() as stack:
                yield from self._table(joint_table(parts, stack), progress)
            return
        for done, source in enumerate(found[1:], 1):
            if progress:
                progress(done, len(found))
            with source.open() as file:
                yield self._text(file)

    def _opened(self, file: InputFile) -> "InputTable":
        if kind_of(file, self._settings.columns) in _NOT_TABLES:
            raise BadInput(f"{file.name} is not a table, but the files before it are; read it by itself")
        named = [name for names in self._settings.named_columns().values() for name in names]
        return open_table(file, self._settings.columns, named)

    @contextmanager
    def _table_of(self, source: FoundFile) -> Iterator["InputTable"]:
        with source.open() as file:
            yield self._opened(file)

    def _table(self, table: "InputTable", progress: Progress | None) -> Iterator[Batch]:
        from miner.formats.files.tables import read_table

        return read_table(table, self._settings, self.bad, self._report, progress)

    def _make_decoder(self) -> "Decoder":
        from miner.formats.messages.decoder import Decoder

        self._settings.warn_of_unused(self.bad.name, is_table=False)
        settings, url = self._settings, self._settings.layout.schema_registry
        return Decoder(
            settings.message_layout(),
            settings.pricing,
            settings.decimals,
            settings.open_registry(url) if url and settings.open_registry else None,
            timed=settings.timed,
            with_quantities=settings.for_topic,
        )

    def _text(self, file: InputFile) -> Batch:
        kind, self.bad.name = kind_of(file, self._settings.columns), file.name
        if kind == "jsonl":
            from miner.formats.files.jsonl import read_jsonl

            all_count = self._settings.columns.kind_column == ""
            return read_jsonl(file, self._decoder(), self.bad, self._report, all_count)
        if kind != "spmf":
            raise BadInput(f"{file.name} is a table, but the files before it are not; read it by itself")
        from miner.formats.files.spmf import read_spmf

        return read_spmf(file, self._settings, self.bad)


def _files_in(source: Any, settings: ReadSettings) -> list[FoundFile] | None:
    """None for a frame."""
    names = source if isinstance(source, list | tuple) else [source]
    are_files = all(isinstance(name, str | PathLike | InputFile) for name in names)
    return find_files(names, settings.columns.encoding) if are_files else None


def read_batches(
    source: Any, settings: ReadSettings, progress: Progress | None = None, report: ReadReport | None = None
) -> Iterator[Batch]:
    """The orders in batches that are the same each time.

    With `progress`, CSV and Parquet are read twice, in bounded memory. Otherwise, and in other formats, a
    file is read whole.
    """
    report, count = report or ReadReport(), 0
    reader, files = _FileReader(settings, report, progress), _files_in(source, settings)
    for batch in reader.frame(source) if files is None else reader.files(files):
        if settings.timed and len(batch) and (batch.times is None or (batch.times == NO_TIME).all()):
            raise BadInput(
                f"{reader.bad.name} gives no times for a window of time; give a count of orders, like 50000"
            )
        count += len(batch)
        yield _described(batch, settings.catalog)
    reader.bad.report(count)
    for note in report.notes():
        log.info("%s: %s", reader.bad.name, note)


def _described(batch: Batch, catalog: Catalog) -> Batch:
    """With the catalog's labels and further columns. A column of the file wins, item by item."""
    if not catalog.columns:
        return batch
    levels = {name: dict(values) for name, values in catalog.levels.items()}
    for name, values in (batch.levels or {}).items():
        levels[name] = levels.pop(name.casefold(), {}) | dict(values)
    return replace(batch, labels=(batch.labels or {}) | catalog.labels or None, levels=levels or None)


def read_all(source: Any, settings: ReadSettings, report: ReadReport | None = None) -> Batch:
    """If the input is `Unclear`, one stop names all that is open."""
    try:
        batch = join_batches(list(read_batches(source, settings, None, report)))
    except Unclear as first:
        can_be_read_again = not any(file.once for file in _files_in(source, settings) or ())
        raise (_with_later_stops(first, source, settings) if can_be_read_again else first) from None
    batch = replace(batch, names=tuple(batch.names))  # so that a miner may remember them between slices
    return batch.fitted() if settings.decimals == DECIMALS else batch


def _with_later_stops(first: Unclear, source: Any, settings: ReadSettings) -> Unclear:
    """Follows the first choice of each stop, to find those that would come after it."""
    stops, options, thread = list[BadInput]([first]), dict(first.options), threading.get_ident()

    def is_of_others(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(is_of_others)
    try:
        while len(stops) < _MOST_QUESTIONS:
            try:
                for _ in read_batches(source, settings.with_options(options)):
                    pass
                break
            except BadInput as stop:
                answered = options | dict(stop.options if isinstance(stop, Unclear) else {})
                stops += [stop] * (str(stop) != str(stops[-1]))
                if answered == options:
                    break
                options = answered
    finally:
        log.removeFilter(is_of_others)
    if not stops[1:]:
        return first
    listed = "".join(f"\n{number}. {stop}" for number, stop in enumerate(stops, 1))
    last = f"If the first choice is right each time, give `{typed(options)}`"
    return Unclear(f"{len(stops)} things about the input need settling:{listed}\n{last}", options)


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
        source, read_settings(*groups, decimals, timed, [levels] if isinstance(levels, str) else levels)
    )
