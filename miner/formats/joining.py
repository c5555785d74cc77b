"""Joins batches, such as those of several files."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import count, filterfalse
from typing import Any

import numpy as np

from miner.batch import NO_TIME, NO_VERSION, Batch
from miner.formats.values.paths import flatten
from miner.rows import join_rows

_COLUMNS = [field.name for field in fields(Batch) if field.name not in ("rows", "names")]
_ABSENT = {"times": NO_TIME, "arrivals": NO_TIME, "versions": NO_VERSION}  # else 0


def _column(name: str, batches: Sequence[Batch]) -> Any:
    """None for a column in which no row has a value."""
    parts = [getattr(batch, name) for batch in batches]
    present = [part for part in parts if part is not None]
    if not present or isinstance(given := present[0], int):
        return present[0] if present else None
    pairs, absent = zip(parts, map(len, batches), strict=True), _ABSENT.get(name, 0)
    if isinstance(given, np.ndarray):
        filled = (np.full(size, absent, given.dtype) if part is None else part for part, size in pairs)
        values = np.concatenate(list(filled)) if parts[1:] else given
        return values if np.count_nonzero(values != absent if absent else values) else None
    if isinstance(given, Sequence):
        texts = flatten(part or [None] * size for part, size in pairs)
        return texts if name == "streams" or any(texts) else None
    return {key: value for part in parts for key, value in (part or {}).items()} or None


def joined_columns(batches: Sequence[Batch]) -> dict[str, Any]:
    """All of a batch's fields but its rows and their names."""
    return {name: _column(name, batches) for name in _COLUMNS}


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
