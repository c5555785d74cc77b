"""What `bundle` and `rules` cost: `python -m benchmarks.rules [inside] [peers]`."""

import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from math import ceil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time
from typing import NamedTuple

import duckdb

from benchmarks.commands import IIHUM, ROOT, report
from benchmarks.rule_peers import PEERS
from miner import Miner, read
from tests.data import FOLDER

_PATIENCE = 10  # CPU seconds that a peer gets, if the one before took less
_CASES = (1, 500), (1, 10), (10, 5_000), (10, 100), (10, 10)  # copies of the year, and the least support


class Duration(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:.1f} ({self.cpu:.1f})"


def _write_years(folder: Path, copies: int) -> Path:
    """Each copy has orders and customers of its own."""
    renamed = ", ".join(f"{name}::bigint * 10 + n as {name}" for name in ("order_id", "customer_id"))
    duckdb.sql(f"""
        select * exclude (n) replace ({renamed})
        from '{FOLDER}/journey_lines.parquet' join '{FOLDER}/journey_customers.parquet' using (order_id),
            range({copies}) copies(n)
        order by n, time, order_id
    """).write_parquet(str(path := folder / f"{copies}.parquet"))
    return path


def _cpu_milliseconds(job: Callable[[], object], runs: int) -> float:
    def once() -> float:
        began = process_time()
        job()
        return 1000 * (process_time() - began)

    return median(once() for _ in range(runs))


def inside(folder: Path) -> None:
    columns = []
    for copies in 1, 10:
        (miner := Miner()).add(
            read(_write_years(folder, copies), utility_column="net_sales", stream_column="store")
        )
        supports = miner.items()
        best = sorted(supports, key=supports.__getitem__, reverse=True)
        miner.bundle(best[:3]), miner.rules(min_support="1%")  # these load the kernels
        jobs = {
            "`bundle` of the two best sellers, by week": partial(miner.bundle, best[:2]),
            "`bundle` of the three best sellers, by day": partial(miner.bundle, best[:3], "day"),
        }
        columns.append(
            [*(_cpu_milliseconds(job, 9) for job in jobs.values()), _cpu_milliseconds(miner.rules, 3)]
        )
    rows = list(map(list, zip([*jobs, "`rules` for all products"], *columns, strict=True)))
    report("rules-inside", ["Milliseconds of CPU time", "One year", "Ten copies"], rows)


def _timed(command: list[object], patience: float = 3_600) -> Duration | None:
    """None if it runs out of memory, or of so many CPU seconds."""

    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    limit = partial(resource.setrlimit, resource.RLIMIT_CPU, (ceil(patience),) * 2)
    began = Duration(perf_counter(), cpu())
    ended = subprocess.run(list(map(str, command)), cwd=ROOT, capture_output=True, preexec_fn=limit)
    if ended.returncode > 0 and b"MemoryError" not in ended.stderr:
        raise SystemExit(ended.stderr.decode())
    return None if ended.returncode else Duration(perf_counter() - began.wall, cpu() - began.cpu)


def _count_equal(ours: Path, theirs: Path) -> int:
    """Every rule must be among the peer's, with the same support and confidence."""
    [(rules, equal)] = duckdb.sql(f"""
        select count(*), count_if(a.support = b.support and abs(a.confidence - b.confidence) < 1e-12)
        from '{ours}' a left join '{theirs}' b using (antecedent, consequent)
    """).fetchall()
    if not rules or equal != rules:
        raise SystemExit(f"{theirs.stem} agrees on {equal} of {rules} rules")
    return rules


def peers(folder: Path) -> None:
    rows, target, sources = (
        [],
        folder / "rules.csv",
        {copies: _write_years(folder, copies) for copies in (1, 10)},
    )
    command = [*IIHUM, "rules", "--utility-column=net_sales", "--output", target]
    _timed([*command, sources[1]])  # compiles, if need be
    for copies, least in _CASES:
        ours, theirs = _timed([*command, sources[copies], f"--min-support={least}"]), {}
        for name in PEERS:
            found, finished = folder / f"{name}.parquet", list(filter(None, theirs.values()))
            peer = [sys.executable, "-m", "benchmarks.rule_peers", name, sources[copies], found, least]
            theirs[name] = _timed(peer, max(_PATIENCE, finished[0].cpu)) if finished else _timed(peer)
            if theirs[name]:
                rules = _count_equal(target, found)
        best = min(filter(None, theirs.values()))
        lead = f"{best.wall / ours.wall:.1f}x ({best.cpu / ours.cpu:.1f}x)"
        times = [own and str(own) for own in (*theirs.values(), ours)]
        rows.append(["One year" if copies == 1 else "Ten copies", least, rules, *times, lead])
    report("rules-peers", ["Orders", "Least support", "Rules", *PEERS, "iihum", "Lead"], rows)


if __name__ == "__main__":
    duckdb.sql("set enable_progress_bar = false")
    sections = {section.__name__: section for section in (inside, peers)}
    for chosen in sys.argv[1:] or sections:
        with TemporaryDirectory() as scratch:
            sections[chosen](Path(scratch))
