"""Opens Parquet files, and the frames of Arrow, pandas and Polars."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from miner.errors import BadInput
from miner.formats.input_file import InputFile
from miner.formats.tables.table import Cells, Column, Table, encode

_READ_AS_TEXT = (pa.types.is_integer, pa.types.is_temporal, pa.types.is_binary, pa.types.is_large_binary)


def owned(blocks: Iterable[bytes], guess: int = 0) -> pa.Buffer:
    """The bytes in Arrow's own memory. A thread of Arrow that frees Python's, at exit, aborts the process."""
    buffer, used = pa.allocate_buffer(guess, resizable=True), 0
    for block in blocks:
        if used + len(block) > len(buffer):
            buffer.resize(2 * used + len(block))
        memoryview(buffer).cast("B")[used : used + len(block)] = block
        used += len(block)
    return buffer[:used]


def from_dictionary(name: str, array: pa.DictionaryArray) -> Column:
    """The column of a dictionary-encoded array without nulls."""
    # `to_numpy` would import pandas, where it is installed.
    codes: Any = np.from_dlpack(array.indices) if len(array) else np.empty(0, np.int32)
    return Column(name, array.dictionary.to_pylist(), codes)


def _from_arrow(name: str, array: pa.ChunkedArray) -> Column:
    if not len(array):
        return encode(name, [])
    if pa.types.is_dictionary(array.type):
        # Arrow cannot unpack a dictionary of string views, as Polars makes them.
        plain = pa.large_string() if array.type.value_type == pa.string_view() else array.type.value_type
        array = array.cast(pa.dictionary(array.type.index_type, plain)).cast(plain)
    if pa.types.is_nested(array.type):
        raise BadInput(
            f"the column {name!r} holds {array.type}, but a table needs one row for each order line"
        )
    if array.type in (pa.string(), pa.string_view(), pa.null()) or isinstance(
        array.type, pa.BaseExtensionType
    ):
        array = array.cast(pa.large_string())
    encoded = array.dictionary_encode("encode").combine_chunks()
    values = encoded.dictionary
    if any(test(values.type) for test in _READ_AS_TEXT):
        values = values.cast(pa.string())
    elif values.type == pa.float32():  # it means its own shortest spelling, not that of a wider float
        values = values.cast(pa.string()).cast(pa.float64())
    return from_dictionary(name, pa.DictionaryArray.from_arrays(encoded.indices, values))


def _cells(columns: list[Column], first: int) -> Cells:
    return Cells(columns, np.arange(len(columns[0].codes)) + first, {})


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError) as error:
        raise BadInput(f"{what} cannot be read: {error}") from None


def open_parquet(source: InputFile) -> Table:
    from pyarrow import parquet

    def load(wanted: list[int]) -> Cells:
        with _reading(source.name):
            table = file.read(list({header[place] for place in wanted}))
            return _cells([_from_arrow(header[place], table[header[place]]) for place in wanted], 1)

    with _reading(source.name):
        file = parquet.ParquetFile(pa.BufferReader(owned([source.content()])))
        header = file.schema_arrow.names
    return Table(header, load)


def _open_pandas(frame: Any) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(name) for name in frame.columns]

    @_reading("the frame")
    def column(place: int) -> Column:
        series = frame.iloc[:, place]
        try:
            array = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # a mix of types, such as the codes 71053 and "85123A"
            return encode(header[place], series.astype(object).where(series.notna(), None).tolist())
        return _from_arrow(header[place], pa.chunked_array(array if hasattr(array, "chunks") else [array]))

    return Table(header, lambda wanted: _cells([column(place) for place in wanted], 0), decimal_point=True)


def open_frame(frame: Any) -> Table:
    """Rows are numbered from 0, as the frame's own library does."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        return _open_pandas(frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise BadInput(
            f"a {type(frame).__name__} cannot be read; give a path, or an Arrow, pandas or Polars frame"
        )
    with _reading("the frame"):
        table = pa.table(frame)
    header = table.column_names

    @_reading("the frame")
    def load(wanted: list[int]) -> Cells:
        return _cells([_from_arrow(header[place], table[place]) for place in wanted], 0)

    return Table(header, load, decimal_point=True)
