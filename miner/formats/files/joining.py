"""Joins the batches of several files."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from miner.batch import ADD, NO_TIME, NO_VERSION, Batch
from miner.rows import join_rows

_ABSENT = {"ops": ADD, "times": NO_TIME, "arrivals": NO_TIME, "versions": NO_VERSION}  # else 0


def _column(name: str, batches: Sequence[Batch]) -> Any:
    parts = [getattr(batch, name) for batch in batches]
    given = next((part for part in parts if part is not None), None)
    if isinstance(given, np.ndarray):
        absent = (np.full(len(batch), _ABSENT.get(name, 0), given.dtype) for batch in batches)
        return np.concatenate(
            [other if part is None else part for part, other in zip(parts, absent, strict=True)]
        )
    if isinstance(given, list):
        return [
            value for part, batch in zip(parts, batches, strict=True) for value in part or [None] * len(batch)
        ]
    if isinstance(given, dict):
        return {key: value for part in reversed(parts) for key, value in (part or {}).items()}
    return given


def join_batches(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    codes: dict[str, int] = {}
    rows = []
    for batch in batches:
        new = np.array([codes.setdefault(name, len(codes)) for name in batch.names], np.int32)
        rows.append(batch.rows._replace(item=new[batch.rows.item]))
    columns = {
        field.name: _column(field.name, batches)
        for field in fields(Batch)
        if field.name not in ("rows", "names")
    }
    return replace(batches[0], rows=join_rows(rows), names=list(codes), **columns)
