"""Reaches every kernel that a worker can use, so that none is compiled in the middle of its work."""

from pathlib import Path
from tempfile import TemporaryDirectory

from miner import read, warmup
from worker.state import codec

warmup.compile_kernels()
codec.compile_kernels()

# Enough names that the SPMF reader's table of them grows.
with TemporaryDirectory() as folder:
    path = Path(folder, "baskets.txt")
    path.write_text("".join(f"{item}:1:1\n" for item in range(100_000)))
    read(path)
