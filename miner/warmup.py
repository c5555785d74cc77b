"""Compiles the kernels ahead of their first use: `python -m miner.warmup`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from miner.formats.encode import encode
from miner.formats.files import read
from miner.formats.output import render
from miner.iihum.search import advance
from miner.kernel import is_cached
from miner.miner import Miner
from miner.query import Query


def is_compiled() -> bool:
    return is_cached(advance)


def compile_kernels() -> None:
    """Run the main paths on a few baskets, which compiles them or loads them from the cache."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "baskets.txt")
        path.write_text("1 2:3:1 2\n2 3:5:2 3\n")
        baskets = read(path)
    list(encode(baskets))
    miner = Miner(Query(top_k=2), window=2)
    miner.add(baskets)
    miner.add([{"id": "1", "time": "2020-01-01T00:00:00Z", "items": {"1": 0.5}}])
    list(render(miner.patterns(), "jsonl"))


if __name__ == "__main__":
    compile_kernels()
