"""Opens Parquet files, and the frames of Arrow, pandas and Polars."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import orjson
import pyarrow as pa
from pyarrow import compute, types

from miner.errors import BadInput
from miner.formats.input_file import InputFile
from miner.formats.tables.table import (
    PEEK,
    Cells,
    CodedColumn,
    InputTable,
    Moments,
    RowOrigin,
    constant,
    encode,
    in_memory,
    in_pieces,
    recoded,
)
from miner.formats.values.dictionary import DistinctTexts
from miner.native.arrays import Int32Array

_LOT = 2**16  # rows that are taken from a Parquet file at a time
_UUID = pa.binary(16)


def _plain(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same values in a type that `_values` knows, if they are single ones."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(array.cast(kind.storage_type))
    if types.is_dictionary(kind):
        # Arrow cannot unpack a dictionary of string views, as Polars makes them.
        plain = pa.large_string() if kind.value_type == pa.string_view() else kind.value_type
        return _plain(array.cast(pa.dictionary(kind.index_type, plain)).cast(plain))
    if types.is_decimal(kind):
        return array if kind.byte_width >= 16 else array.cast(pa.decimal128(kind.precision, kind.scale))
    is_known = types.is_integer, types.is_timestamp, types.is_date, types.is_boolean, types.is_nested
    if kind in (pa.string(), pa.float32(), pa.float64(), _UUID) or any(test(kind) for test in is_known):
        return array
    return array.cast(pa.large_string())


def _values(distinct: pa.Array) -> Any:
    """Those of an array without nulls. `to_numpy` would import pandas, where it is installed."""
    kind = distinct.type
    if types.is_integer(kind):  # ten times as quick as `str`
        text = orjson.dumps(np.from_dlpack(distinct), option=orjson.OPT_SERIALIZE_NUMPY)
        return DistinctTexts(text.translate(bytes.maketrans(b"[,]", b"\n\n\n")).decode(), len(distinct))
    if types.is_temporal(kind):
        unit = "D" if kind == pa.date32() else getattr(kind, "unit", "ms")
        counts = np.from_dlpack(distinct.view(f"int{kind.bit_width}"))
        times = counts.astype(f"datetime64[{unit}]").astype("datetime64[ms]")
        return Moments(times, in_utc=bool(getattr(kind, "tz", None)))
    if kind == pa.float32():  # it means its own shortest spelling, not that of a wider float
        distinct = distinct.cast(pa.string()).cast(pa.float64())
    if kind == _UUID:
        return [str(UUID(bytes=value)) for value in distinct.to_pylist()]
    return np.from_dlpack(distinct).tolist() if types.is_floating(kind) else distinct.to_pylist()


def _ascends(array: pa.ChunkedArray) -> bool:
    return bool(compute.all(compute.less_equal(array[:-1], array[1:])).as_py())


def _repeats(array: pa.ChunkedArray) -> bool:
    """Whether most of the first rows are like the one before, as the lines of an order are."""
    first = array[:PEEK]
    return bool((compute.mean(compute.equal(first[:-1], first[1:])).as_py() or 0) > 0.5)


def _hashed(array: pa.ChunkedArray) -> tuple[pa.Array, Int32Array]:
    chunks = array.dictionary_encode("encode").chunks
    codes = np.concatenate([np.from_dlpack(chunk.indices) for chunk in chunks], dtype=np.int32)
    return chunks[-1].dictionary, codes


def _encoded(array: pa.ChunkedArray, may_repeat: bool) -> tuple[pa.Array, Int32Array]:
    """The values, and each row's code. A run of equal ids is hashed once, or never if they ascend."""
    is_time = types.is_timestamp(array.type)
    if array.null_count or not (is_time or types.is_integer(array.type)):
        return _hashed(array)
    is_each_new = (is_time and may_repeat) or _ascends(array)
    if not (is_each_new or _repeats(array)):
        return _hashed(array)
    runs = compute.run_end_encode(array.combine_chunks())
    values, codes = runs.values, np.arange(len(runs.values), dtype=np.int32)
    if not is_each_new:
        values, codes = _hashed(pa.chunked_array([values]))
    return values, np.repeat(codes, np.diff(np.from_dlpack(runs.run_ends), prepend=0))


def _column(name: str, array: pa.ChunkedArray, may_repeat: bool = False) -> CodedColumn:
    kind = (array := _plain(array)).type
    if (types.is_list(kind) or types.is_large_list(kind)) and not types.is_nested(kind.value_type):
        return encode(name, [tuple(cell) if cell else None for cell in array.to_pylist()])
    if types.is_nested(kind):
        raise BadInput(f"the column {name!r} holds {kind}, but a table needs one row for each order line")
    if array.null_count == len(array):
        return constant(name, None, len(array))
    distinct, codes = _encoded(array, may_repeat)
    values = _values(distinct.drop_null() if distinct.null_count else distinct)
    if distinct.null_count:
        at = int(np.from_dlpack(distinct.is_null().cast(pa.uint8())).argmax())
        if isinstance(values, Moments):
            values = Moments(np.insert(values.times, at, np.datetime64("NaT", "ms")), values.in_utc)
        else:
            values = [*values[:at], None, *values[at:]]
    column = CodedColumn(name, values, codes)
    if types.is_floating(kind) and any(value != value for value in values):
        return recoded(column, [None if value != value else value for value in values])  # NaN is blank
    return column


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError) as error:
        raise BadInput(f"{what} cannot be read: {error}") from None


def _owned(content: bytearray) -> pa.BufferReader:
    """The bytes in Arrow's own memory. A thread of Arrow that frees Python's, at exit, aborts the process."""
    buffer = pa.allocate_buffer(len(content))
    memoryview(buffer).cast("B")[:] = content
    return pa.BufferReader(buffer)


def open_parquet(source: InputFile) -> InputTable:
    from pyarrow import parquet

    def columns(place: int, size: int, may_repeat: bool, most: int | None = None) -> Iterator[CodedColumn]:
        """Each column is read apart, so that only one at a time is held in Arrow's form."""
        name, groups = header[place], range(file.num_row_groups)  # one at a time, or Arrow keeps them all
        lots = (file.iter_batches(min(size, _LOT), [group], [name], use_threads=False) for group in groups)
        none = pa.nulls(0, schema[place].type)  # so that a file without rows has a piece
        arrays = chain([none], (lot[name] for lot in chain.from_iterable(lots)))
        for run in in_pieces(arrays, size, len):
            column = _column(name, pa.chunked_array(list(run))[:most], may_repeat)
            pa.default_memory_pool().release_unused()
            yield column

    def pieces(places: list[int], size: int, may_repeat: Collection[int] = ()) -> Iterator[Cells]:
        end = 1
        with _reading(source.name):
            for found in zip(*(columns(place, size, place in may_repeat) for place in places), strict=True):
                first, end = end, end + len(found[0].codes)
                numbers = np.arange(first, end, dtype=np.uint32)
                yield Cells(dict(zip(places, found, strict=True)), numbers, [RowOrigin(source.name, "row")])

    @_reading(source.name)
    def peek(place: int) -> CodedColumn:
        return next(columns(place, PEEK, False, PEEK))

    with _reading(source.name):
        content = pa.OSFile(str(source.path)) if source.path else _owned(source.content())
        file = parquet.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
        header = (schema := file.schema_arrow).names
    if file.metadata.num_rows >= 2**31:
        raise BadInput(f"{source.name} has more rows than the limit of {2**31 - 1:,}")
    if len(set(header)) < len(header):
        raise BadInput(f"{source.name} has two columns of one name")
    return InputTable(source.name, header, pieces, peek, is_parquet=True)


def _of_series(name: str, series: Any) -> CodedColumn:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # a mix of types, such as the codes 71053 and "85123A"
        cells = series.astype(object).where(series.notna(), None).tolist()
        return encode(name, [cell if cell.__hash__ else repr(cell) for cell in cells])
    return _column(name, array if hasattr(array, "chunks") else pa.chunked_array([array]))


def open_frame(frame: Any) -> InputTable:
    """Rows are numbered from 0, as the frame's own library does."""
    is_pandas = hasattr(frame, "iloc") and hasattr(frame, "columns")
    if not is_pandas and not hasattr(frame, "__arrow_c_stream__"):
        raise BadInput(
            f"a {type(frame).__name__} cannot be read; give a path, or an Arrow, pandas or Polars frame"
        )
    if not is_pandas:
        with _reading("the frame"):
            frame = pa.table(frame)
    elif any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(name) for name in (frame.columns if is_pandas else frame.column_names)]

    def column(place: int, rows: slice) -> CodedColumn:
        if is_pandas:
            return _of_series(header[place], frame.iloc[rows, place])
        return _column(header[place], frame[place][rows])

    @_reading("the frame")
    def load(places: list[int], rows: slice) -> Cells:
        numbers = np.arange(len(range(len(frame))[rows]), dtype=np.uint32)
        columns = {place: column(place, rows) for place in places}
        return Cells(columns, numbers, [RowOrigin("the frame", "row")])

    return in_memory("the frame", header, load)._replace(decimal_point=True)
