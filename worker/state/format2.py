"""Reads the log of format 2, which has each change to an order or a line, and works out what they come to."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from miner.batch import ADD, CANCEL, NO_TIME
from miner.common.rows import Rows, join_rows, take_rows
from miner.ledger import update as new
from miner.ledger.clock import LONGEST_SILENCE
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.retention import Retention
from miner.ledger.table import stream_salts
from miner.ledger.update import NONE, Columns, Update, without_zeros
from miner.native.arrays import BoolArray, Int64Array
from worker.state.codec import BlockReader, in_run

MARKS = (
    *("op", "serial", "time", "id_low", "id_high", "stream", "overall"),
    *("content", "first_content", "version", "position"),
)
_LINES = ("row", "item", "utility", "time", "id_low", "id_high", "version", "flags")

# An op's kind is ADD, REPLACE or CANCEL, each with the order's whole state, or _NOTE, with only its version.
_KIND = _NOTE = 3
_TIMED, _VERSIONED, _NO_ADD, _UNPLACED, _FROM_TABLE = 4, 8, 16, 32, 64
_ERASE = 128 | _NOTE  # all orders before it end
LEFT_OUT = 256  # not stored: format 1 had taken the order out of its window
_CONTENT_SHIFT = 8  # of a line's flags

HEAD_BYTES = 8


class OldRows(NamedTuple):
    marks: Columns
    rows: Rows
    names: Sequence[str]
    streams: Sequence[str]
    lines: Columns | None = None  # each belongs to, or has left, the order of its `row`


def decode(data: bytes) -> OldRows:
    blocks = BlockReader(data)
    (marks, rows), lines = blocks.read_orders(MARKS), blocks.read_lines(_LINES)
    lines["row"] = in_run(lines["row"], blocks.lines, blocks.rows)
    return OldRows(marks, rows, blocks.names, blocks.stream_names, lines)


def _joined(parts: Sequence[OldRows]) -> OldRows:
    items, streams, first = ItemNumbers(), ItemNumbers(), 0
    marks, rows, lines = [], [], [dict.fromkeys(_LINES, np.zeros(0, np.int64))]
    for part in parts:
        numbers = np.append(items.number(part.names), np.int32(NONE))
        marks.append(part.marks | {"stream": streams.number(part.streams)[part.marks["stream"]]})
        rows.append(part.rows._replace(item=numbers[part.rows.item]))
        if part.lines:
            lines.append(part.lines | {"row": part.lines["row"] + first, "item": numbers[part.lines["item"]]})
        first += len(part.marks["op"])
    columns = [
        {name: np.concatenate([one[name] for one in some]) for name in some[0]} for some in (marks, lines)
    ]
    return OldRows(columns[0], join_rows(rows), items.text, streams.text, columns[1])


def _last_of_each(groups: Int64Array, chosen: BoolArray, count: int) -> Int64Array:
    last = np.full(count, NONE)
    np.maximum.at(last, groups[chosen], np.flatnonzero(chosen))
    return last


def _groups(begins: BoolArray, *keys: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Each row's group of equal keys, which a row that `begins` starts anew; and each group's first row."""
    turn = np.lexsort(keys)
    is_first = begins[turn]
    is_first[:1] = True
    for key in keys:
        is_first[1:] |= np.diff(key[turn]) != 0
    groups = np.empty(len(turn), np.int64)
    groups[turn] = np.cumsum(is_first) - 1
    return groups, turn[is_first]


def _flag(is_set: Any, flag: int) -> Int64Array:
    return np.where(is_set, flag, 0)


def converted(
    parts: Sequence[OldRows], clock: Mapping[str, Any], retention: Retention, are_lines: bool
) -> tuple[Update, dict[str, Any]]:
    """The orders that the windows held, and what a ledger stores beside them. `clock` is the state's."""
    old = _joined(parts)
    marks, op, stream = old.marks, old.marks["op"], old.marks["stream"]
    has_adds = clock.get("has_adds", (op[marks["id_low"] != 0] & (_KIND | _NO_ADD) == ADD).any())
    order, first = _groups(
        (op & _KIND == ADD) | (marks["id_low"] == 0),
        marks["id_low"],
        marks["id_high"].astype(np.int32),
        stream,
    )
    last = _last_of_each(order, op & _KIND != _NOTE, len(first))
    newest = _last_of_each(order, op != _ERASE, len(first))
    if not marks["overall"].any():  # format 1
        marks["overall"] = np.cumsum(op & _KIND == ADD)[first][order]
        marks["serial"] = marks["serial"][first][order]

    erased = np.flatnonzero(op == _ERASE).max(initial=NONE)
    accepted, overall = (
        np.zeros(len(old.streams), np.int64),
        max(clock.get("accepted", 0), marks["overall"].max(initial=0)),
    )
    np.maximum.at(accepted, stream, marks["serial"])
    time = clock.get("time", {})
    settled = min(
        time.get("settled", NO_TIME), time["pinned"] if time.get("pinned", NO_TIME) != NO_TIME else 2**62
    )
    is_held = retention.keeps(
        settled, marks["time"], accepted[stream] - marks["serial"], overall - marks["overall"]
    )
    kept = np.flatnonzero((last > erased) & is_held[last] & (op[last] & LEFT_OUT == 0))
    kept = kept[np.lexsort((first[kept], marks["overall"][last[kept]]))]
    orders = _orders(marks, last[kept], newest[kept], bool(has_adds), stream_salts(old.streams))

    lines: Columns = {}
    if are_lines and old.lines and len(old.lines["row"]):
        place = np.full(len(first), NONE)
        place[kept] = np.arange(len(kept))
        lines, orders["lines"] = _lines(old.lines, place[order[old.lines["row"]]], len(kept))
        orders["state"] &= ~(new.KIND | new.VERSIONED)
    stored = {"has_adds": int(has_adds), "accepted": int(overall)}
    if clock.get("has_forgotten") and not (erased != NONE and retention.is_everything):
        stored["deleted_from"] = NO_TIME
        stored["deleted_through"] = _deleted_through(orders, retention.horizon(settled), retention)
    rows = take_rows(old.rows, last[kept])
    return Update(without_zeros(orders), rows, old.names, old.streams, lines and without_zeros(lines)), stored


def _orders(
    marks: Columns, last: Int64Array, newest: Int64Array, has_adds: bool, salts: Int64Array
) -> Columns:
    orders = {
        name: marks[name][last] for name in ("time", "id_low", "stream", "serial", "overall", "content")
    }
    op, noted = marks["op"][last], marks["op"][newest]
    is_cancelled, is_placed, is_versioned = op & _KIND == CANCEL, op & _UNPLACED == 0, noted & _VERSIONED != 0
    is_edited = (op & _NO_ADD != 0) | (marks["first_content"][newest] != 0)
    state = np.select(
        [is_cancelled, noted & _FROM_TABLE != 0, is_edited],
        [new.A_CANCEL, new.A_ROW, new.A_REPLACE],
        new.AN_ADD,
    )
    state |= _flag(is_versioned, new.VERSIONED) | _flag(is_placed & (op & _TIMED != 0), new.TIMED)
    state |= _flag(is_placed, new.PLACED) | _flag(~is_cancelled, new.HAS_ENTRIES) | new.STARTS
    # An edit that counted without its add, and has no time, must go on counting.
    state |= _flag(
        (op & _NO_ADD == 0) | (is_placed & has_adds & ~is_cancelled & (op & _TIMED == 0)), new.HAS_ADD
    )
    orders["id_low"] ^= salts[orders["stream"]] * (orders["id_low"] != 0)
    return orders | {
        "state": state,
        "id_high": marks["id_high"][last].astype(np.int32) | 1,
        "first_content": marks["first_content"][newest],
        "position": marks["position"][newest],
        "version": marks["version"][newest] * is_versioned,
        "stamp": marks["version"][newest] * ~is_versioned,
    }


def _lines(old: Columns, order: Int64Array, orders: int) -> tuple[Columns, Int64Array]:
    """Each line's last state, by order, and how many each order has. `order` is NONE where that is gone."""
    has_id, flags = old["id_low"] != 0, old["flags"]
    clears = ~has_id & (old["item"] == NONE)  # all lines of its order before it
    line, first = _groups(~has_id, old["id_low"], old["id_high"].astype(np.int32) | 1)
    last = _last_of_each(line, ~clears, len(first))
    last = last[(last != NONE) & (order[last] != NONE)]
    is_present = (old["item"][last] != NONE) & (
        last > _last_of_each(order, clears & (order != NONE), orders)[order[last]]
    )
    turn = np.argsort(order[last], kind="stable")
    last, is_present = last[turn], is_present[turn]
    is_versioned = flags[last] & _VERSIONED != 0
    state = np.where(is_present, new.A_ROW | new.HAS_ENTRIES | new.TIMED, new.A_CANCEL)
    state |= _flag(is_versioned, new.VERSIONED) | _flag(has_id[last], new.UNIQUE) | new.HAS_ADD
    lines = {name: old[name][last] for name in ("id_low", "item", "utility")} | {
        "state": state,
        "time": np.where(is_present, old["time"][last], NO_TIME),
        "id_high": (old["id_high"][last].astype(np.int32) | 1) * has_id[last],
        "content": (flags[last] >> _CONTENT_SHIFT).astype(np.int32),
        "version": old["version"][last] * is_versioned,
        "position": old["version"][last] * ~is_versioned,
    }
    return lines, np.bincount(order[last], minlength=orders)


def _deleted_through(orders: Columns, horizon: int, retention: Retention) -> int:
    """It was not recorded. If the orders begin long after the window does, that had been made longer."""
    times = orders["time"][orders["state"] & new.HAS_ENTRIES != 0]
    if not len(times):
        return horizon if retention.is_by_time_alone else NO_TIME
    is_whole = retention.time and horizon != NO_TIME and times.min() <= horizon + LONGEST_SILENCE
    return horizon if is_whole else int(times.min()) - 1
