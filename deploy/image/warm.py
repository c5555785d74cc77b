"""Reaches every kernel, so that none is compiled in the middle of a command's work."""

from pathlib import Path
from tempfile import TemporaryDirectory

from miner import read, warmup
from miner.history.bookkeeper import compile_line_kernels
from worker.kafka.partitioners import MURMUR2, partitions_of
from worker.state import codec, format1

warmup.compile_kernels()
compile_line_kernels()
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
}

with TemporaryDirectory() as folder:
    for name, lines in _FILES.items():
        Path(folder, name).write_text("\n".join(lines))
        read(Path(folder, name))
