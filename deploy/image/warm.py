"""Reaches every kernel that a worker can use, so that none is compiled in the middle of its work."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

from miner import Miner, Query, read, warmup
from miner.formats.encode import encode
from miner.formats.layout import Layout, Pricing
from miner.formats.messages import Decoder
from worker.state import codec

_HISTORY, _BATCH = 6_000, 100

warmup.compile_kernels()
codec.compile_kernels()

# Enough names that their table grows, and baskets dense enough that refreshes pay.
chance = random.Random(1)
baskets = [[*chance.sample(range(30), 12), 30 + number] for number in range(2 * _HISTORY)]
with TemporaryDirectory() as folder:
    path = Path(folder, "baskets.txt")
    path.write_text("".join(f"{' '.join(map(str, items))}:13:{'1 ' * 13}\n" for items in baskets))
    data = read(path)

Decoder(Layout(), Pricing(), data.decimals).decode([*encode(data[:2]), b'{"id": "1", "items": {"a": 1}}'])
for _ in range(2):  # the first time, a refresh that has to compile looks too slow to go on with
    miner = Miner(Query(top_k=100, closed=True), window=_HISTORY)
    miner.add(data[:_HISTORY])
    for first in range(_HISTORY, len(data), _BATCH):
        miner.add(data[first : first + _BATCH])
        miner.explain(miner.patterns())
