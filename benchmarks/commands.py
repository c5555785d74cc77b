"""Times whole commands, as a user types them: `python -m benchmarks.commands [SECTION...]`.

It writes its tables into docs/performance.md. The contenders of a table take turns.
"""

import csv
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from benchmarks.cases import DENSE, SPARSE, Case
from benchmarks.oneshot import PEER_SECONDS, PEERS, write_case
from benchmarks.page import write_table
from benchmarks.peers import MEMORY_GB, read_patterns, run_peer
from tests.data import FOLDER

IIHUM = [sys.executable, "-m", "worker"]
ROOT = Path(__file__).parents[1]

# The peer to try first, so that the others can be stopped once they have taken longer.
_LIKELY = dict.fromkeys(("chess", "mushroom", "connect"), "EFIM") | {"bms": "HMiner"}

_BARE = """
import numba, numpy

@numba.njit(cache=True)
def total(values):
    return values[0] + values[1]

print(total(numpy.arange(2)))
"""
_PAIRS = f"""
import sys, duckdb
duckdb.sql("set memory_limit = '{MEMORY_GB}GB'; set temp_directory = '" + sys.argv[2] + ".tmp'")
duckdb.sql(f'''
    with lines as (
        select order_id, item, sum(net_sales::decimal(18, 2)) amount from '{{sys.argv[1]}}' group by all
    )
    select a.item, b.item, sum(a.amount + b.amount) utility, count(*) support
    from lines a join lines b on a.order_id = b.order_id and a.item < b.item
    group by all order by utility desc limit 100
''').write_csv(sys.argv[2])
"""
# A child inherits its parent's peak memory, so a small process starts and measures it.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: int


def run(command: list[object], **variables: str) -> Run:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables  # an install has its bytecode
    words = [sys.executable, "-c", _MEASURE, *map(str, command)]
    ended = subprocess.run(words, cwd=ROOT, env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise SystemExit(ended.stderr)
    seconds, peak = ended.stdout.split()
    return Run(float(seconds), int(peak) // (2**20 if sys.platform == "darwin" else 1024))


def spread(seconds: list[float]) -> str:
    ends = f" ({min(seconds):.2f} to {max(seconds):.2f})" if len(seconds) > 1 else ""
    return f"{median(seconds):.2f}{ends}"


def report(name: str, heads: list[str], rows: list[list[object]]) -> None:
    rows.append(["Load average meanwhile", *[""] * (len(heads) - 2), f"{os.getloadavg()[0]:.1f}"])
    write_table(name, heads, rows)
    print(*rows, sep="\n", flush=True)


def start(folder: Path) -> None:
    source, bare, lean = folder / "foodmart.txt", folder / "bare.py", folder / "lean.py"
    threshold = write_case(Case("foodmart", "0.02%"), source)
    bare.write_text(_BARE)
    lean.write_text("import sys; sys.modules['scipy'] = None" + _BARE)
    commands = {
        "A bare program with one cached kernel": [sys.executable, bare],
        "The same without SciPy": [sys.executable, lean],
        "`iihum mine` on `foodmart`, the default query": [*IIHUM, "mine", source],
        "The same at 0.02%, writing 124,589 patterns": [
            *(*IIHUM, "mine", source, "--min-utility", threshold, "--format", "spmf")
        ],
        "`iihum mine examples/orders.csv`": [*IIHUM, "mine", "examples/orders.csv"],
    }
    rounds = [[run(command).seconds for command in commands.values()] for _ in range(6)][1:]
    times = [list(column) for column in zip(*rounds, strict=True)]
    rows = [
        [name, spread(own), *(f"{median(own) / median(other):.2f}x" for other in times[:2])]
        for name, own in zip(commands, times, strict=True)
    ]
    report("start", ["Command", "Seconds", "Against the first", "Against the second"], rows)


def first(folder: Path) -> None:
    jobs = ["examples/orders.csv", "examples/orders.jsonl", "examples/baskets.txt --min-share 1%"]
    rows = [
        [
            f"`iihum mine {job}`",
            run([*IIHUM, "mine", *job.split()], NUMBA_CACHE_DIR=str(folder / str(n))).seconds,
        ]
        for n, job in enumerate(jobs)
    ]
    report("first-answer", ["With no kernel compiled", "Seconds"], rows)


def peers(folder: Path) -> None:
    source, target, rows, leads = folder / "baskets.txt", folder / "patterns.txt", [], []
    for case in DENSE + SPARSE:
        threshold, fastest, best = write_case(case, source), "", None
        for name in dict.fromkeys([_LIKELY.get(case.data, "D2HUP"), *PEERS]):
            tried = run_peer(name, source, threshold, best.whole if best else PEER_SECONDS)
            if tried and (not best or tried.whole < best.whole):
                fastest, best = name, tried
        if not best:
            raise SystemExit(f"no peer finished {case}")
        command = [*IIHUM, "mine", source, "--min-utility", threshold, "--output", target, "--format", "spmf"]
        theirs, ours = [best.whole], [run(command).seconds]
        for _ in range(2):
            theirs += [again.whole] if (again := run_peer(fastest, source, threshold)) else []
            ours.append(run(command).seconds)
        leads.append(median(theirs) / median(ours))
        agree = "yes" if read_patterns(target) == best.patterns else "no"
        rows.append([str(case), fastest, spread(theirs), spread(ours), f"{leads[-1]:.1f}x", agree])
    rows.append(["Geometric mean", "", "", "", f"{geometric_mean(leads):.1f}x", ""])
    report("whole-peers", ["Case", "Fastest peer", "Its seconds", "iihum", "Lead", "Agree"], rows)


def pairs(folder: Path) -> None:
    year, rows = FOLDER / "journey_lines.parquet", []
    tenfold = (
        f"select * exclude (n) replace (order_id::bigint * 10 + n as order_id) from '{year}', range(10) t(n)"
    )
    for suffix in ("parquet", "csv"):
        duckdb.sql(f"copy ({tenfold} order by n, time, order_id) to '{folder}/tenfold.{suffix}'")
    query = "--utility-column net_sales --top-k 100 --min-size 2 --max-size 2 --output"
    mine, sql = folder / "ours.csv", folder / "theirs.csv"
    for source, count in [(year, 3), (folder / "tenfold.parquet", 1), (folder / "tenfold.csv", 1)]:
        commands = [sys.executable, "-c", _PAIRS, source, sql], [*IIHUM, "mine", source, *query.split(), mine]
        theirs, ours = zip(*([run(command) for command in commands] for _ in range(count)), strict=True)
        slow, quick = ([one.seconds for one in runs] for runs in (theirs, ours))
        row = [f"`{source.name}`", spread(slow), spread(quick), f"{median(slow) / median(quick):.1f}x"]
        agree = "yes" if _utilities(mine) == _utilities(sql) else "no"
        rows.append([*row, theirs[0].megabytes, ours[0].megabytes, agree])
    report("pairs", ["File", "DuckDB", "iihum", "Lead", "DuckDB, MiB", "iihum, MiB", "Agree"], rows)


def _utilities(path: Path) -> list[Decimal]:
    return [Decimal(row["utility"]) for row in csv.DictReader(path.read_text().splitlines())]


if __name__ == "__main__":
    sections = {section.__name__: section for section in (start, first, peers, pairs)}
    for chosen in sys.argv[1:] or sections:
        with TemporaryDirectory() as scratch:
            sections[chosen](Path(scratch))
