"""Reaches every kernel, so that none is compiled in the middle of a command's work."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from miner import read, warmup
from miner.ledger import overflow
from miner.streams import Streams
from miner.view import View
from worker.kafka.placement import MURMUR2, partitions_of
from worker.state import codec, format1

warmup.compile_kernels()
warmup.compile_ledger(are_lines=True)
codec.compile_kernels()
partitions_of([b"key"], MURMUR2, 1)
format1._decode(b"", "")

# Enough names, short and long, that the readers' tables of them grow.
_FILES = {
    "baskets.txt": [f"{item}:1:1" for item in range(100_000)],
    "orders.csv": [
        "order,time,item,quantity,price",
        *(f"{line // 2},2020-01-01 09:00,an item called {line},1,2.50" for line in range(100_000)),
    ],
    "scattered.csv": [
        "order,item,utility",
        *(f"{line % 9_000},{line % 7},{line}.5" for line in range(200_000)),
    ],
}

with TemporaryDirectory() as folder:
    for name, lines in _FILES.items():
        Path(folder, name).write_text("\n".join(lines))
        read(Path(folder, name))
    table = {"order": [1, 1], "item": [7, 8], "quantity": [1, 1], "price": [2.5, 1.5]}
    pyarrow.parquet.write_table(pa.table(table), Path(folder, "orders.parquet"))
    batch = read(Path(folder, "orders.parquet"))

streams = Streams([View()])
streams.add(batch)
list(streams.export(with_places=True))
overflow._magnitudes(batch.rows, np.zeros(1, np.int64))
