"""Times one search from a file to a written result, beside the peers."""

from decimal import Decimal
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks.cases import Case, load
from benchmarks.peers import read_patterns, run_peer, write_spmf
from miner import Miner, Query, read
from miner.writers.lines import render

PEERS = ["EFIM", "D2HUP", "HMiner", "rusket"]
PEER_SECONDS = 20
_ROUNDS = 5


class Race(NamedTuple):
    patterns: int
    ours: float
    peers: dict[str, float | None]
    disagree: list[str]

    @property
    def lead(self) -> float | None:
        times = [seconds for seconds in self.peers.values() if seconds]
        return min(times) / self.ours if times else None


def mine_file(source: Path, target: Path, query: Query, engine: str = "iihum") -> float:
    started = perf_counter()
    miner = Miner(query, engine=engine)
    miner.add(read(source))
    with target.open("wb") as file:
        file.writelines(render(miner.patterns(), "spmf"))
    return perf_counter() - started


def write_case(case: Case, path: Path) -> int:
    """Write the case's data in whole numbers, and give its threshold in those."""
    data = load(case.data)
    unit = int(np.gcd(np.gcd.reduce(data.rows.utility), 10**data.decimals))
    write_spmf(data, path, unit)
    return -(-case.query.threshold(int(data.rows.utility.clip(0).sum()), data.decimals) // unit)


def race(case: Case, engine: str = "iihum", peers: list[str] = PEERS, seconds: float = PEER_SECONDS) -> Race:
    """All read the same plain file. Once a peer has finished, the others get twice its time and 2 s more."""
    data = load(case.data)
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "baskets.txt"), Path(folder, "patterns.txt")
        threshold = write_case(case, source)
        ours = median(
            mine_file(source, target, Query(min_utility=Decimal(threshold)), engine) for _ in range(_ROUNDS)
        )
        patterns = read_patterns(target)
        times, disagree, limit = {}, [], seconds
        is_dense = len(data.rows.item) > len(data) * len(data.names) // 10
        for name in peers if is_dense else peers[1:] + peers[:1]:
            run = run_peer(name, source, threshold, limit)
            times[name] = run and run.seconds
            if run:
                limit = min(limit, 2 * run.seconds + 2)
                disagree += [name] * (run.patterns != patterns)
    return Race(len(patterns), ours, times, disagree)


def thread_times(case: Case) -> tuple[float, float]:
    """The median seconds of a full search on one thread and on two, taking turns."""
    miners = [Miner(threads=threads) for threads in (1, 2)]
    times = [[], []]
    for miner in miners:
        miner.add(load(case.data))
    for _ in range(3):
        for miner, seconds in zip(miners, times, strict=True):
            started = perf_counter()
            miner.mine(case.query)
            seconds.append(perf_counter() - started)
    return median(times[0]), median(times[1])
