"""What the rounds between four shards cost, in CPU time of all of them, without Kafka."""

from time import process_time

import numpy as np

from benchmarks.cases import Case, load
from miner import Batch, Miner
from miner.spread.merger import Merger
from miner.spread.reporter import Reporter

_SHARDS, _BATCHES = 4, 20


def measure(case: Case) -> tuple[int, float, float, float, float, int]:
    """The first answer's rounds and milliseconds. Then, over batches of 0.1%: the rounds of a refresh, and
    a round's milliseconds, those of them spent merging, and its kilobytes to and from one shard.
    """
    data, query = load(case.data), case.query
    shards = [(Miner(query, threads=1), Reporter()) for _ in range(_SHARDS)]
    merger, whole = Merger(query, _SHARDS, data.decimals), Miner(query)
    rounds: list[tuple[float, float, int]] = []

    def answer(batch: Batch) -> None:
        for shard, (miner, _) in enumerate(shards):
            miner.add(batch[shard::_SHARDS])
        while True:
            started, request = process_time(), merger.request()
            reports = [reporter.report(miner, request) for miner, reporter in shards]
            reported, results[:] = process_time(), [merger.merge(reports)]
            rounds.append((process_time() - started, process_time() - reported, len(request + reports[0])))
            if results[0].complete or not merger.can_go_on:
                return

    results, size = [whole.patterns()], len(data) // 1000
    answer(data[: -_BATCHES * size])
    first = len(rounds)
    for at in range(len(data) - _BATCHES * size, len(data), size):
        answer(data[at : at + size])
    whole.add(data)
    if list(results[0]) != list(whole.patterns()):
        raise AssertionError(f"the shards' result differs for {case}")
    seconds, merging, sent = np.mean(rounds[first:], axis=0).tolist()
    start = sum(seconds for seconds, *_ in rounds[:first])
    return first, start * 1e3, (len(rounds) - first) / _BATCHES, seconds * 1e3, merging * 1e3, int(sent / 1e3)
