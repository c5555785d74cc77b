"""What the miner's kernels rely on, and so what every decoder must make sure of."""

import numpy as np


def check_rows(rows, names):
    start, item, utility = rows
    assert [column.dtype for column in rows] == [np.int64, np.int32, np.int64]
    assert all(column.flags.c_contiguous and column.flags.writeable for column in rows)
    assert start[0] == 0
    assert start[-1] == len(item) == len(utility)
    assert ((item >= 0) & (item < len(names))).all()
    assert len(set(names)) == len(names)
    owner = np.repeat(np.arange(len(start) - 1), np.diff(start))
    assert len(np.unique(owner * len(names) + item)) == len(item), "a row has an item twice"
