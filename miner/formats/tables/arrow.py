"""Opens Parquet files, and the frames of Arrow, pandas and Polars."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from miner.errors import BadInput
from miner.formats.input_file import InputFile, ahead
from miner.formats.tables.table import (
    PEEK,
    Cells,
    Column,
    Moments,
    Origin,
    Table,
    encode,
    in_memory,
    recoded,
)
from miner.formats.values.dictionary import PADDING, Dictionary, DistinctTexts, Growing, one_to_a_row
from miner.formats.values.packed_text import page_of
from miner.native.arrays import Int32Array

_LOT = 2**16  # rows encoded at once
_TEXT_OFFSETS = {pa.string(): np.int32, pa.binary(): np.int32, pa.large_string(): np.int64}


def _buffer(array: pa.Array, dtype: Any, extra: int = 0, width: int = 1) -> Any:
    """An array's values, or its offsets. `to_numpy` would import pandas, where it is installed."""
    first = array.offset * width
    return np.frombuffer(array.buffers()[1], dtype, first + len(array) * width + extra)[first:]


def _words(array: pa.Array) -> Any:
    """Each value in 64 bits, or None if this type has no such form."""
    kind = array.type
    if pa.types.is_integer(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        letter = "u" if pa.types.is_unsigned_integer(kind) else "i"
        return _buffer(array, f"{letter}{kind.byte_width}").astype(f"{letter}8")
    if kind in (pa.float32(), pa.float64()):
        return _buffer(array, f"f{kind.byte_width}").astype(np.float64)
    if pa.types.is_decimal(kind) and kind.precision <= 18:  # the low bytes hold all of it
        width = max(1, kind.byte_width // 8)
        return _buffer(array, f"i{min(kind.byte_width, 8)}", width=width)[::width].astype(np.int64)
    return None


def _values_of_words(words: Any, kind: pa.DataType) -> Any:
    if pa.types.is_integer(kind):
        numbers = words.view(np.int64) if pa.types.is_signed_integer(kind) else words
        text = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)  # ten times as quick as `str`
        return DistinctTexts(text.translate(bytes.maketrans(b"[,]", b"\n\n\n")).decode(), len(numbers))
    if pa.types.is_floating(kind):
        floats = words.view(np.float64)
        # A narrow float means its own shortest spelling, not that of a wider one.
        return (
            floats.astype(np.float32).astype(str).astype(float) if kind == pa.float32() else floats
        ).tolist()
    unit = "D" if kind == pa.date32() else getattr(kind, "unit", "ms")
    return Moments(
        words.view(f"datetime64[{unit}]").astype("datetime64[ms]"), bool(getattr(kind, "tz", None))
    )


def _is_list_of_values(kind: pa.DataType) -> bool:
    return (pa.types.is_list(kind) or pa.types.is_large_list(kind)) and not pa.types.is_nested(
        kind.value_type
    )


class _Encoder:
    """Makes one column of the arrays that it is given."""

    def __init__(self, name: str, rows: int = 0) -> None:
        self._name, self._kind = name, pa.string()
        self._words, self._texts = Dictionary(), Dictionary()
        self._codes = Growing(np.int32, rows)
        self._has_nulls, self._lists = False, list[object]()

    def add(self, array: pa.Array) -> None:
        if pa.types.is_dictionary(array.type):
            # Arrow cannot unpack a dictionary of string views, as Polars makes them.
            plain = pa.large_string() if array.type.value_type == pa.string_view() else array.type.value_type
            array = array.cast(pa.dictionary(array.type.index_type, plain)).cast(plain)
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        if array.type in (pa.string_view(), pa.binary_view()):
            array = array.cast(pa.large_string())
        if _is_list_of_values(array.type):
            self._lists += [cell and tuple(cell) for cell in array.to_pylist()]
            return
        if pa.types.is_nested(array.type):
            raise BadInput(
                f"the column {self._name!r} holds {array.type}, but a table needs one row for each order line"
            )
        self._kind, codes = array.type, self._codes.more(len(array))
        if array.null_count:
            codes[:], self._has_nulls = -1, True
        elif len(array):
            self._encode(array, codes)
        if 0 < array.null_count < len(array):
            self._encode(array.drop_null(), given := np.empty(len(array) - array.null_count, np.int32))
            valid = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
            codes[valid[array.offset : array.offset + len(array)] > 0] = given

    def _encode(self, array: pa.Array, codes: Int32Array) -> None:
        kind = array.type
        if (words := _words(array)) is not None:
            self._words.encode_words(words, codes)
            return
        if pa.types.is_fixed_size_binary(kind) and kind.byte_width == 16:
            offsets, data = (
                np.arange(len(array) + 1) * 32,
                _buffer(array, np.uint8, width=16).data.hex().encode(),
            )
        else:
            array = array if kind in _TEXT_OFFSETS else array.cast(pa.large_string())
            offsets = _buffer(array, _TEXT_OFFSETS[array.type], extra=1).astype(np.int64)
            data = memoryview(array.buffers()[2] or b"")[offsets[0] : offsets[-1]]
            offsets -= offsets[0]
        page = page_of(np.frombuffer(bytearray().join([data, PADDING]), np.uint8))
        if len(page.text) >= 2**31:
            raise BadInput(f"the column {self._name!r} has over 2 GB of text in {len(array):,} rows")
        ends = offsets.astype(np.int32)
        self._texts.encode_texts(one_to_a_row(page, ends[:-1], ends[1:]), 0, codes)

    def _values(self) -> Any:
        kind, words, texts = self._kind, self._words.words(), self._texts.texts("strict")
        if pa.types.is_decimal(kind):
            return list(map(Decimal, texts or (f"{n}e{-kind.scale}" for n in words.view(np.int64).tolist())))
        if pa.types.is_fixed_size_binary(kind) and kind.byte_width == 16:  # a UUID
            return [f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}" for text in texts]
        if pa.types.is_boolean(kind):
            return [text == "true" for text in texts]
        return _values_of_words(words, kind) if len(words) else texts

    def column(self) -> Column:
        if self._lists:
            return encode(self._name, [cell or None for cell in self._lists])
        values, codes = self._values(), self._codes.filled()
        if self._has_nulls:
            codes[codes < 0] = len(values)
            if isinstance(values, Moments):
                values = Moments(np.append(values.times, np.datetime64("NaT", "ms")), values.in_utc)
            else:
                values = [*values, None]
        column = Column(self._name, values, codes)
        if pa.types.is_floating(self._kind) and any(value != value for value in values):
            return recoded(column, [None if value != value else value for value in values])  # NaN is blank
        return column


def _column(name: str, arrays: Iterable[pa.Array]) -> Column:
    encoder = _Encoder(name)
    for array in arrays:
        for at in range(0, len(array), _LOT):
            encoder.add(array[at : at + _LOT])
    return encoder.column()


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


def open_parquet(source: InputFile) -> Table:
    from pyarrow import parquet

    def lots(places: list[int], size: int) -> Iterator[pa.RecordBatch]:
        for group in range(file.num_row_groups):  # one at a time, or Arrow keeps them all
            yield from file.iter_batches(
                size, [group], list({header[at] for at in places}), use_threads=False
            )

    def piece(batches: Iterator[pa.RecordBatch], places: list[int], size: int, first: int) -> Cells:
        encoders, rows = (
            {at: _Encoder(header[at], min(size + _LOT, file.metadata.num_rows, 2**27)) for at in places},
            0,
        )
        while rows < size and (batch := next(batches, None)) is not None:
            for place, encoder in encoders.items():
                encoder.add(batch[header[place]])
            rows += len(batch)
        pa.default_memory_pool().release_unused()
        columns = {place: encoders.pop(place).column() for place in list(encoders)}
        return Cells(columns, np.arange(first, first + rows, dtype=np.uint32), [Origin(source.name, "row")])

    def pieces(places: list[int], size: int, amounts: Collection[int] = ()) -> Iterator[Cells]:
        with _reading(source.name):
            batches = ahead(lots(places, _LOT))
            yield (cells := piece(batches, places, size, first := 1))
            for more in batches:
                first += len(cells.numbers)
                yield (cells := piece(chain([more], batches), places, size, first))

    @_reading(source.name)
    def peek(place: int) -> Column:
        return piece(lots([place], PEEK), [place], 1, 1).columns[place]

    with _reading(source.name):
        content = pa.OSFile(str(source.path)) if source.path else _owned(source.content())
        file = parquet.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
        header = file.schema_arrow.names
    if file.metadata.num_rows >= 2**31:
        raise BadInput(f"{source.name} has more rows than the limit of {2**31 - 1:,}")
    if len(set(header)) < len(header):
        raise BadInput(f"{source.name} has two columns of one name")
    return Table(source.name, header, pieces, peek, is_parquet=True)


def _of_series(name: str, series: Any) -> Column:
    try:
        array = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # a mix of types, such as the codes 71053 and "85123A"
        cells = series.astype(object).where(series.notna(), None).tolist()
        return encode(name, [cell if cell.__hash__ else repr(cell) for cell in cells])
    return _column(name, getattr(array, "chunks", [array]))


def open_frame(frame: Any) -> Table:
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

    def column(place: int, rows: slice) -> Column:
        if is_pandas:
            return _of_series(header[place], frame.iloc[rows, place])
        return _column(header[place], frame[place][rows].chunks)

    @_reading("the frame")
    def load(places: list[int], rows: slice) -> Cells:
        numbers = np.arange(len(range(len(frame))[rows]), dtype=np.uint32)
        return Cells({place: column(place, rows) for place in places}, numbers, [Origin("the frame", "row")])

    return in_memory("the frame", header, load)._replace(decimal_point=True)
