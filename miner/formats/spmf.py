"""Reads SPMF's utility format: `items:total:utilities`, and perhaps `:time`."""

import re

import numpy as np

from miner.batch import Batch
from miner.errors import BadInput
from miner.formats import scan
from miner.formats.source import Source
from miner.rows import Rows, grown, merge_repeats

_LABEL = re.compile(r"@ITEM=([^=\r\n]+)=([^\r\n]*)")


def read_spmf(source: Source, decimals: int) -> Batch:
    rules = scan.Rules(decimals, 10 ** (9 + decimals), 100_000, 1000)
    names = scan.Names(np.zeros(2**13, np.uint64), np.zeros(2**10, np.int64), np.zeros(0, np.uint8))
    size = source.size
    rows = Rows(
        np.zeros(size // 6 + 2, np.int64), np.empty(size // 4, np.int32), np.empty(size // 4, np.int64)
    )
    stamps = np.zeros(size // 6 + 2, np.int64)
    states = np.zeros(1, scan.STATE)
    state = states[0]
    state["line"] = 1
    labels: dict[str, str] = {}
    for block in source.lines():
        if b"@" in block:
            labels.update(_LABEL.findall(block.decode()))
        text = np.frombuffer(block + scan.PADDING, np.uint8)
        most_rows = state["rows"] + len(block) // 5 + 2
        most_entries = rows.start[state["rows"]] + len(block) // 2
        rows = Rows(
            grown(rows.start, most_rows), grown(rows.item, most_entries), grown(rows.utility, most_entries)
        )
        stamps = grown(stamps, most_rows)
        names = names._replace(pool=grown(names.pool, names.start[state["names"]] + len(block)))
        state["at"] = 0
        while status := scan.scan(text, names, rows, stamps, states, rules):
            if status != scan.FULL:
                raise BadInput(f"{source.name} line {state['line']}: not an SPMF line")
            slots = np.zeros(4 * len(names.slots), np.uint64)
            scan.rehash(names.slots, slots)
            names = scan.Names(slots, grown(names.start, len(slots) // 5), names.pool)
    start = rows.start[: state["rows"] + 1]
    rows = Rows(start, rows.item[: start[-1]], rows.utility[: start[-1]])
    items = names.pool[: names.start[state["names"]]].tobytes().decode().split(" ")[:-1]
    if state["repeats"]:
        rows = merge_repeats(rows, len(items))
    return Batch(rows, items, decimals, labels=labels or None)
