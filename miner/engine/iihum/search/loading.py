"""Compiles the search or loads it from the cache, perhaps with the help of another process."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from miner.engine.contract import ANY_SIZE, SHORT, Deadline, Goal
from miner.engine.iihum.search.depth_first import advance
from miner.engine.iihum.search.scheduler import Scheduler, make_tasks
from miner.ledger.store import Store
from miner.native.jit import is_cached

_compilers: dict[bool, subprocess.Popen[bytes]] = {}


@cache
def load_search(is_short: bool) -> None:
    if compiler := _compilers.get(is_short):
        compiler.wait()
    goal = Goal(threshold=1, max_patterns=1, max_size=SHORT if is_short else ANY_SIZE)
    Scheduler(Store(), goal, make_tasks(np.zeros(0, np.int64), 1)).run(lambda *_: True, Deadline(0))


@contextmanager
def compiling_search(max_size: int | None) -> Iterator[bool]:
    """The search takes as long to compile as all the rest, so meanwhile another process fills the cache.

    Gives whether this is the first search since the install.
    """
    is_short = (max_size or ANY_SIZE) <= SHORT
    if is_cached(advance) or not advance.stats.cache_path:  # type: ignore[attr-defined]
        yield not is_cached(advance)
        return
    command = [sys.executable, "-P", "-c", f"from {__name__} import load_search; load_search({is_short})"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as _compilers[
        is_short
    ]:
        try:
            yield True
        finally:
            _compilers.pop(is_short).kill()
