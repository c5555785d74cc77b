"""The experiments of Yun, Nam, Lee and Yoon: five increments, and a full search after each."""

import tracemalloc
from collections.abc import Sequence
from itertools import pairwise
from math import inf
from time import process_time
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.cases import load
from benchmarks.page import Cell, Panel, write_plot, write_table
from benchmarks.quest import quest
from miner import Batch, Budget, Miner, Query
from miner.common.amounts import to_amount
from miner.engine.iihum.search import scheduler

ENGINES = {"iihum": "Lists", "fuup": "Tree"}
INCREMENTS = 5
_SEARCH_SECONDS = 5  # and as much again for each million entries
_QUICK_SECONDS = 1  # a run this short is timed again without tracing, which would distort it
_HEADS = ["Patterns", "Candidates", "Lists, s", "Tree, s", "Lists, MB", "Tree, MB"]


class Step(NamedTuple):
    """One increment and its search."""

    seconds: float
    megabytes: float  # the peak
    answer: tuple[int, ...]  # the number of patterns, and sums over them
    candidates: int


Runs = dict[str, list[Step]]  # by engine; a run ends early when a search does not finish


def cut(data: Batch, count: int) -> list[Batch]:
    return [data[begin:end] for begin, end in pairwise(len(data) * n // count for n in range(count + 1))]


def _feed(parts: Sequence[Batch], query: Query, engine: str) -> list[Step]:
    scheduler._spare_searchers.clear()  # or one run's scratch memory would serve the next for free
    miner, steps = Miner(query, engine=engine, threads=1), []
    for part in parts:
        tracemalloc.reset_peak()
        started, checked = process_time(), miner.counters.get("candidates", 0)
        miner.add(part)
        result = miner.mine(query, Budget(max_seconds=_SEARCH_SECONDS * (1 + miner.size.entries / 1e6)))
        seconds, (_, peak) = process_time() - started, tracemalloc.get_traced_memory()
        if not result.complete:
            break
        answer = len(result), int(result.itemsets.utility.sum()), int(result.itemsets.support.sum())
        steps.append(Step(seconds, peak / 1e6, answer, miner.counters.get("candidates", 0) - checked))
        del result
    return steps


def _measure(data: Batch, query: Query, engines: Sequence[str] = tuple(ENGINES)) -> Runs:
    parts, runs = cut(data, INCREMENTS), {engine: [] for engine in ENGINES}
    for engine in engines:
        tracemalloc.start()
        with patch("miner.native.arrays.MAPPED_BYTES", inf):  # tracemalloc cannot see mapped memory
            steps = _feed(parts, query, engine)
        tracemalloc.stop()
        if len(steps) == INCREMENTS and sum(step.seconds for step in steps) < _QUICK_SECONDS:
            again = zip(steps, _feed(parts, query, engine), strict=True)
            steps = [step._replace(seconds=min(step.seconds, other.seconds)) for step, other in again]
        runs[engine] = steps
    if any(one.answer != other.answer for one, other in zip(*runs.values(), strict=False)):
        raise AssertionError(f"the engines disagree at {query.as_dict()}")
    return runs


def _whole(steps: list[Step]) -> Step | None:
    """All the increments as one."""
    if len(steps) < INCREMENTS:
        return None
    seconds, megabytes, answers, candidates = zip(*steps, strict=True)
    return Step(sum(seconds), max(megabytes), (sum(answer[0] for answer in answers),), sum(candidates))


def _row(runs: Runs) -> list[Cell]:
    lists, tree = both = [_whole(steps) for steps in runs.values()]
    costs = [step and getattr(step, cost) for cost in ("seconds", "megabytes") for step in both]
    return [lists and lists.answer[0], tree and tree.candidates, *costs]


def _panels(title: str, x_label: str, points: dict[str, dict[str, Step | None]]) -> list[Panel]:
    """Time, then memory."""
    panels = []
    for cost, y_label in [("seconds", "CPU seconds"), ("megabytes", "peak MB")]:
        lines = {
            label: [steps[engine] and getattr(steps[engine], cost) for steps in points.values()]
            for engine, label in ENGINES.items()
        }
        panels.append(Panel(title, x_label, [*points], y_label, lines))
    return panels


def _totals(series: dict[str, Runs]) -> dict[str, dict[str, Step | None]]:
    return {tick: {engine: _whole(steps) for engine, steps in runs.items()} for tick, runs in series.items()}


def _public_data(name: str, plans: dict[str, tuple[str, list[str]]]) -> None:
    """`plans` has, for each data set, the share that is shown by increment, and all the shares."""
    rows, by_increment, by_share = [], [], []
    for data, (shown, shares) in plans.items():
        series, engines = {}, list(ENGINES)
        for share in shares:
            series[share] = runs = _measure(load(data), Query(min_share=f"{share}%"), engines)
            engines = [engine for engine in engines if _whole(runs[engine])]  # lower shares only cost more
            rows.append([f"{data} {share}%", *_row(runs)])
        points = {
            str(n + 1): {
                engine: steps[n] if n < len(steps) else None for engine, steps in series[shown].items()
            }
            for n in range(INCREMENTS)
        }
        by_increment.append(_panels(f"{data} at {shown}%", "increment", points))
        by_share.append(_panels(data, "threshold, %", _totals(series)))
    write_table(f"{name}-data", ["Case", *_HEADS], rows)
    write_plot(f"{name}-increments", [*zip(*by_increment, strict=True)])
    write_plot(f"{name}-thresholds", [*zip(*by_share, strict=True)])


def dense() -> None:
    plans = {
        "chess": ("50", ["55", "50", "45", "40"]),
        "mushroom": ("20", ["20", "15", "10", "7.5"]),
        "connect": ("50", ["85", "60", "50", "40"]),
    }
    _public_data("dense", plans)


def sparse() -> None:
    plans = {
        "retail": ("0.2", ["0.8", "0.4", "0.2", "0.1"]),
        "journey": ("0.2", ["0.8", "0.4", "0.2", "0.15"]),
        "t10i4d100k": ("0.1", ["0.4", "0.2", "0.1", "0.05"]),
    }
    _public_data("sparse", plans)


def _of_whole(data: Batch, share: str) -> Runs:
    """The threshold is fixed at a share of all five parts: that share of the first alone is a few baskets."""
    units = Query(min_share=share).threshold(int(data.rows.utility.sum()), data.decimals)
    return _measure(data, Query(min_utility=to_amount(units, data.decimals)))


def transactions() -> None:
    series = {str(x): _of_whole(quest(1000 * x), "0.01%") for x in range(200, 1001, 200)}
    write_table(
        "transactions", ["Data", *_HEADS], [[f"T10I4D{x}K", *_row(runs)] for x, runs in series.items()]
    )
    write_plot(
        "transactions", [_panels("T10I4DxK at 0.01%", "x, thousands of transactions", _totals(series))]
    )


def items() -> None:
    series = {
        str(a): _of_whole(quest(100_000, length=a, items=1000 * a, patterns=100 * a), "0.018%")
        for a in (10, 20, 30, 40)
    }
    write_table(
        "items", ["Data", *_HEADS], [[f"T{a}.N{a}000.L{a}00", *_row(runs)] for a, runs in series.items()]
    )
    write_plot("items", [_panels("Ta.Nb.Lc at 0.018%", "a, items in a transaction", _totals(series))])


def _restructure(parts: Sequence[Batch], query: Query, mode: str) -> tuple[float, int]:
    miner, started = Miner(query, threads=1, restructure=mode), process_time()
    for number, part in enumerate(parts, 1):
        miner.add(part)
        if number % (len(parts) // INCREMENTS) == 0:
            miner.mine(query)
    return process_time() - started, miner.work.restructures


def restructuring() -> None:
    """The same five searches, with more and more batches between them."""
    rows, panels, counts = [], [], (5, 25, 125, 250)
    for data, share in [("retail", "0.2%"), ("t10i4d100k", "0.1%"), ("connect", "50%")]:
        lines = {"coalesced": [], "eager": []}
        for count in counts:
            parts = cut(load(data), count)
            seconds, restructures = zip(
                *(_restructure(parts, Query(min_share=share), mode) for mode in lines), strict=True
            )
            for line, value in zip(lines.values(), seconds, strict=True):
                line.append(value)
            rows.append([f"{data} {share}", count, *restructures, *seconds])
        panels.append(Panel(f"{data} at {share}", "batches", [*map(str, counts)], "CPU seconds", lines))
    heads = ["Case", "Batches", "Restructures, coalesced", "Restructures, eager", "Coalesced, s", "Eager, s"]
    write_table("restructuring", heads, rows)
    write_plot("restructuring", [panels])
