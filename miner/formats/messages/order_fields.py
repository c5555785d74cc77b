"""Reads what a transaction says besides its lines: id, op, time and stream, and whether to skip it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL, REPLACE
from miner.errors import Reason
from miner.formats.layout import Layout, parse_condition, parse_zone
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values import paths
from miner.formats.values.item_text import NameTable, read_ids
from miner.formats.values.times import read_times
from miner.native.arrays import BoolArray, Int64Array, UInt8Array

ValuesAt = Callable[[str], list[Any]]  # each transaction's value at a path

_OPS = {"": ADD, "add": ADD, "replace": REPLACE, "cancel": CANCEL}


class OrderFields(NamedTuple):
    """A column for each field. The values of a skipped or faulty transaction mean nothing."""

    ids: list[str | None]
    ops: UInt8Array
    times: Int64Array
    streams: list[str]  # empty without a stream field
    skipped: BoolArray
    rejections: Rejections

    @property
    def lineless(self) -> BoolArray:
        """The transactions whose lines do not matter."""
        lineless: BoolArray = self.skipped | (self.ops == CANCEL)
        return lineless


class OrderFieldReader:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._zone = parse_zone(layout.timezone)
        self._skips = [parse_condition(text, "skip_when") for text in layout.skip_when]
        self._cancels = [parse_condition(text, "cancel_when") for text in layout.cancel_when]
        self._streams = NameTable(layout.stream_field or "", Reason.BAD_STREAM)
        tested = [condition.field for condition in self._skips + self._cancels]
        self.paths = [layout.id_field, layout.op_field, layout.time_field, layout.stream_field or "", *tested]

    def read(self, values_at: ValuesAt, count: int) -> OrderFields:
        layout = self._layout
        skipped = paths.matching(values_at, count, self._skips)
        ids, bad_ids = read_ids(values_at(layout.id_field), layout.id_field)
        ops, bad_ops = self._read_ops(values_at, ids)
        moments = values_at(layout.time_field)
        for row in np.flatnonzero(skipped | (ops == CANCEL)).tolist():
            moments[row] = None  # a cancel has the time of its order
        times, bad_times = read_times(moments, layout.time_field, self._zone)
        streams, bad_streams = self._read_streams(values_at)
        rejections = bad_times | bad_streams | bad_ops | bad_ids
        return OrderFields(
            ids,
            ops,
            times,
            streams,
            skipped,
            {row: rejections[row] for row in rejections if not skipped[row]},
        )

    def _read_ops(self, values_at: ValuesAt, ids: list[str | None]) -> tuple[UInt8Array, Rejections]:
        layout = self._layout
        ops = np.where(paths.matching(values_at, len(ids), self._cancels), CANCEL, ADD).astype(np.uint8)
        rejections: Rejections = {}
        words = values_at(layout.op_field)
        for row, word in () if paths.is_absent(words) else enumerate(words):
            if word is None or ops[row] == CANCEL:
                continue
            if isinstance(word, str) and (op := _OPS.get(word.strip().lower())) is not None:
                ops[row] = op
            else:
                detail = f"{layout.op_field} is {shown(word)}, but must be add, replace or cancel"
                rejections[row] = Rejection(
                    Reason.BAD_OP, f"{detail}; if it means something else, give --op-field="
                )
        nameless = Rejection(
            Reason.BAD_ID, f"a cancel or replace needs {layout.id_field or 'an id'}; see --id-field"
        )
        return ops, rejections | {row: nameless for row in np.flatnonzero(ops).tolist() if ids[row] is None}

    def _read_streams(self, values_at: ValuesAt) -> tuple[list[str], Rejections]:
        if not self._layout.stream_field:
            return [], {}
        self._streams.trim()
        codes, rejections = self._streams.read(values_at(self._layout.stream_field))
        names = self._streams.names
        return [names[code] if code >= 0 else "" for code in codes.tolist()], rejections
