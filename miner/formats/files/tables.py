"""Reads a table: infers its plan, and then carries that out.

A table of any length can also be read as batches of whole orders. A first pass takes a sample from all over
it for the plan, and notes the last piece in which each order has a line. The second holds an order's lines
back until then, so memory follows a piece and the orders that are open, plus 12 bytes for each order.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from miner.batch import Batch
from miner.common.hashes import name_hashes
from miner.errors import BadInput, option
from miner.formats.infer.amounts import complete_plan
from miner.formats.infer.columns import draft_plan
from miner.formats.infer.header import TableHeader, look_for
from miner.formats.infer.sample import SAMPLE_LINES, discounted_orders
from miner.formats.rejection import BadRows, shown
from miner.formats.rules.kinds import FEW
from miner.formats.rules.plan import Plan, ReadReport
from miner.formats.settings import Progress, ReadSettings
from miner.formats.tables.lines import OrderLines
from miner.formats.tables.orders import TableReader
from miner.formats.tables.selection import LineSelector
from miner.formats.tables.table import Cells, CodedColumn, InputTable, join_cells, join_columns
from miner.native.arrays import BoolArray, Int32Array, Int64Array

log = logging.getLogger("miner")

PIECE = 2**19  # rows that are read at a time


def read_table(
    table: InputTable, settings: ReadSettings, bad: BadRows, report: ReadReport, progress: Progress | None
) -> Iterator[Batch]:
    """In one batch or, with `progress`, in pieces. The table must then be one that can be read twice."""
    settings = _with_shared_fields(settings, table) if settings.shares_conditions else settings
    bad.name, header = table.name, TableHeader(table, settings.named_columns())
    draft, reader = draft_plan(header, settings), TableReader(table, settings, bad, report)
    selector = LineSelector(draft, settings, report, table.is_parquet)
    survey = progress and _surveyed(reader, draft)
    [lines] = (reader.lines(cells, draft) for cells in ([survey.sample] if survey else reader.pieces(draft)))
    settings.warn_of_unused(table.name, True, *_unused(settings, lines))
    selector.select(lines)
    report.plan = plan = complete_plan(draft, header, lines)
    if survey and progress:
        report.left_out.clear()
        for lines in _whole_orders(reader, plan, survey, progress):
            selector.select(lines)
            if len(batch := reader.batch(lines, plan, is_all=False)):
                yield batch
    else:
        yield (batch := reader.batch(lines, plan, is_all=True))
        wanted = plan.pricing.currency
        if not len(batch) and report.left_out[f"not in {wanted}", "order"]:
            raise BadInput(f"{table.name} has nothing in {shown(wanted)} ({option('currency')})")
    for note in selector.notes():
        log.warning("%s", note)


def _unused(settings: ReadSettings, lines: OrderLines) -> Iterator[str]:
    """The options that were given, but that only other tables have a use for."""
    unused = {
        "sheet": settings.columns.sheet and not any(origin.sheet for origin in lines.cells.origins),
        "lines": settings.layout.lines and "line_id" not in lines.plan,
        "layout": settings.layout.layout in ("segment", "ga4"),  # the others have exports too
    }
    return filter(unused.get, unused)


def _with_shared_fields(settings: ReadSettings, table: InputTable) -> ReadSettings:
    """A field of the topic that is a column too means the same there. An `id` may well be the row's."""
    paths = {role: path for role, path in settings.layout.named().items() if look_for(table.header, path)}
    roles = paths.keys() - settings.columns.named().keys() - {"order", "stream"}
    if roles & {"price", "utility"} and settings.columns.named().keys() & {"price", "utility"}:
        roles -= {"price", "utility"}
    return settings.with_options({f"{role}_column": paths[role] for role in roles if paths[role]})


class _Survey(NamedTuple):
    sample: Cells
    shared: Int64Array  # the sorted hashes of the orders that are in several pieces
    last: Int32Array  # the last piece of each of those, and then 0 for all the others
    pieces: int
    rows: int


def _order_hashes(lines: OrderLines) -> Int64Array:
    """A hash of each order's id and stream. Orders that share one by chance are only held back longer."""
    firsts, hashes = lines.start[:-1], np.zeros(len(lines.sizes), np.int64)
    for names in filter(None, [lines.ids, lines.streams]):
        hashes = hashes * 31 + name_hashes([*names.names, ""])[np.maximum(names.codes[firsts], -1)]
    return hashes


def _places(shared: Int64Array, hashes: Int64Array) -> Int64Array:
    """The place of each hash among the `shared` ones, or the place after them all."""
    places = np.searchsorted(shared, hashes)
    return np.where(np.append(shared, 0)[places] == hashes, places, len(shared))


def _is_drawn(hashes: Int64Array, rows: int) -> BoolArray:
    """By hash, so that an order is drawn in all its pieces or none. More `rows` only ever draw fewer."""
    return np.asarray((hashes & 2**32 - 1) * float(rows) < SAMPLE_LINES * 2.0**32)


def _telling_values(lines: OrderLines) -> Iterator[tuple[int, CodedColumn]]:
    """Without their rows, the values of which a single one can show what a column means."""
    for place in (*lines.plan.all("status"), *lines.discount_places):
        name, values, codes = lines.cells.columns[place]
        chosen: Iterable[int] = range(min(len(values), FEW))
        if values and place in lines.discount_places:
            floats = np.nan_to_num(lines.numbers[place].numbers.floats) * ~lines.numbers[place].is_percent
            chosen = int(floats.argmin()), int(floats.argmax())
        yield place, CodedColumn(name, [values[at] for at in chosen], codes[:0].copy())


def _surveyed(reader: TableReader, draft: Plan) -> _Survey:
    hashes, samples, rows, telling = [], [], 0, list[tuple[int, CodedColumn]]()
    for cells in reader.pieces(draft, PIECE):
        lines, rows = reader.lines(cells, draft), rows + len(cells.numbers)
        hashes.append(own := _order_hashes(lines))
        telling += _telling_values(lines)
        is_discounted = np.isin(np.arange(len(own)), discounted_orders(lines))
        taken = lines.of_orders(_is_drawn(own, rows) | is_discounted)
        samples.append(
            (lines.cells.take(taken), lines.of_orders(own)[taken], lines.of_orders(is_discounted)[taken])
        )
    every = np.sort(np.concatenate(hashes))
    shared = np.unique(every[1:][every[1:] == every[:-1]])
    last = np.zeros(len(shared) + 1, np.int32)
    for number, found in enumerate(hashes):
        last[_places(shared, found)] = number
    last[-1] = 0
    # An order that was taken only for its discount may lack the lines that it has in other pieces.
    sample = join_cells(
        [cells.take(_is_drawn(own, rows) | (extra & ~np.isin(own, shared))) for cells, own, extra in samples]
    )
    sample = sample.take(np.argsort(sample.numbers, kind="stable"))
    for place, values in telling:
        sample.columns[place] = join_columns([sample.columns[place], values])
    return _Survey(sample, shared, last, len(hashes), rows)


def _whole_orders(
    reader: TableReader, plan: Plan, survey: _Survey, progress: Progress
) -> Iterator[OrderLines]:
    held = defaultdict[int, list[Cells]](list)  # by the piece that they wait for, and untouched until then
    done = 0
    for number, piece in enumerate(reader.pieces(plan, PIECE)):
        earlier, done = held.pop(number, []), done + len(piece.numbers)
        cells = join_cells([*earlier, piece])
        if earlier[1:]:
            cells = cells.take(np.argsort(cells.numbers, kind="stable"))
        if number + 1 < survey.pieces and len(cells.numbers):
            lines = reader.lines(cells, plan)
            due = lines.of_orders(survey.last[_places(survey.shared, _order_hashes(lines))])
            # The last order waits too: a group stores how far it is in this sequence of orders.
            due[lines.whole_orders(lines.cells.numbers == cells.numbers[-1])] = number + 1
            due = due[np.argsort(lines.cells.numbers, kind="stable")]
            for later in np.unique(due[due > number]).tolist():
                held[later].append(cells.take(due == later)._replace(broken=()))
            cells = cells.take(due <= number)
        yield reader.lines(cells, plan)
        progress(done, survey.rows)
