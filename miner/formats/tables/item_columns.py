"""The columns of order lines that say something about their item: its label, or its category."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from miner.batch import Batch
from miner.formats.rejection import shown
from miner.formats.tables.keys import read_items
from miner.formats.tables.lines import Lines
from miner.formats.tables.row_checks import Names, read_text
from miner.formats.tables.table import Column
from miner.native.arrays import BoolArray, Int32Array

log = logging.getLogger("miner")


def _first_codes(codes: Int32Array, known: BoolArray, items: Names) -> Int32Array:
    """For each item, the code on its first row that has one, or -1."""
    rows = slice(None) if (known := known & (items.codes >= 0)).all() else known
    first = np.full(len(items.names), -1, np.int32)
    first[items.codes[rows][::-1].copy()] = codes[rows][::-1].copy()  # the last to be written stays
    return first


def first_values(column: Column, items: Names) -> dict[str, str]:
    codes = _first_codes(column.codes, ~column.blanks(), items).tolist()
    found = (
        (name, str(column.values[code]).strip())
        for name, code in zip(items.names, codes, strict=True)
        if code >= 0
    )
    return {name: label for name, label in found if label != name}


def with_levels(batch: Batch, lines: Lines, places: Mapping[str, int], may_replace: bool) -> Batch:
    """The batch, which has an entry for each good line, with each item's value in these columns."""
    levels, items, good = {}, lines.items, lines.checks.good
    for name, place in places.items():
        column = lines.cells.columns[place]
        values = read_text(column)
        first = _first_codes(values.codes, known := good & (values.codes >= 0), items)
        if (differs := known & (values.codes != first[np.maximum(items.codes, 0)])).any():
            if may_replace:  # no mapping of items will do, so each line takes its own value now
                own = read_items(
                    column,
                    Column(column.name, [*items.names, ""], np.where(good, items.codes, len(items.names))),
                )
                rows = batch.rows._replace(item=own.codes[good])
                return replace(
                    batch, rows=rows, names=own.names, labels=None, levels={name: {n: n for n in own.names}}
                )
            row = lines.checks.first(differs)
            item = shown(items.names[items.codes[row]])
            log.warning(
                "%s: %s has another %s than above, and the first counts", lines.checks.place(row), item, name
            )
        levels[name] = {
            item: values.names[code]
            for item, code in zip(items.names, first.tolist(), strict=True)
            if code >= 0
        }
    return replace(batch, levels=levels or None)
