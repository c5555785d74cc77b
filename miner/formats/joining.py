"""Joins batches, such as those of several files."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from itertools import count, filterfalse
from typing import Any

import numpy as np

from miner.batch import NO_TIME, NO_VERSION, Batch
from miner.common.rows import join_rows
from miner.formats.values.paths import flatten

_COLUMNS = [field.name for field in fields(Batch) if field.name not in ("rows", "names")]
_ABSENT = {"times": NO_TIME, "arrivals": NO_TIME, "versions": NO_VERSION}  # else 0


def _joined(name: str, batches: Sequence[Batch]) -> Any:
    parts = [getattr(batch, name) for batch in batches]
    given = next((part for part in parts if part is not None), None)
    pairs = zip(parts, map(len, batches), strict=True)
    if isinstance(given, np.ndarray):
        absent = _ABSENT.get(name, 0)
        return np.concatenate([np.full(size, absent, given.dtype) if p is None else p for p, size in pairs])
    if isinstance(given, Sequence):
        return flatten(part or [None] * size for part, size in pairs)
    if isinstance(given, Mapping):
        return {key: value for part in parts for key, value in (part or {}).items()}
    return given


def joined_columns(batches: Sequence[Batch]) -> dict[str, Any]:
    """All of a batch's fields but its rows and their names. A column in which no row has a value is None."""
    columns = {
        name: _joined(name, batches) if batches[1:] else getattr(batches[0], name) for name in _COLUMNS
    }
    for name, values in columns.items():
        if type(values) is np.ndarray:
            is_empty = not np.count_nonzero(values != _ABSENT[name] if name in _ABSENT else values)
        else:
            is_empty = type(values) in (list, dict) and name != "streams" and not any(values)
        columns[name] = None if is_empty else values
    return columns


def join_batches(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    codes: dict[str, int] = {}
    rows = []
    for batch in batches:
        codes.update(zip(filterfalse(codes.__contains__, batch.names), count(len(codes))))
        new = np.fromiter(map(codes.__getitem__, batch.names), np.int32, len(batch.names))
        rows.append(batch.rows._replace(item=new[batch.rows.item]))
    return Batch(join_rows(rows), list(codes), **joined_columns(batches))
