"""Measures, and writes the tables and plots of docs/performance.md. Name sections to run only those."""

import json
import subprocess
import sys
from statistics import geometric_mean, mean

from benchmarks import features, formats, oneshot, reading, refresh, rounds
from benchmarks.bundles import CHECKS
from benchmarks.cases import DENSE, SPARSE, UNSEEN, Case, load
from benchmarks.page import Panel, write_plot, write_table
from benchmarks.quest import quest
from benchmarks.scale import Growth
from miner import Query
from miner.warmup import compile_kernels


def _times(ratio: float | None) -> str | None:
    return (
        None
        if ratio is None
        else f"{ratio:.0f}x"
        if ratio >= 20
        else f"{ratio:.2f}x"
        if ratio < 2
        else f"{ratio:.1f}x"
    )


def _race_table(name: str, cases: list[Case]) -> None:
    races = [oneshot.race(case) for case in cases]
    rows = [
        [str(case), race.patterns, *map(race.peers.get, oneshot.PEERS), race.ours, _times(race.lead)]
        for case, race in zip(cases, races, strict=True)
    ]
    for row, race in zip(rows, races, strict=True):
        row.append(f"{', '.join(race.disagree)} differs" if race.disagree else "yes" if race.lead else None)
    lead = geometric_mean(race.lead for race in races if race.lead)
    rows.append(["Geometric mean", *[""] * (len(oneshot.PEERS) + 2), _times(lead), ""])
    write_table(name, ["Case", "Patterns", *oneshot.PEERS, "iihum", "Lead", "Agree"], rows)


def peers() -> None:
    _race_table("peers", DENSE + SPARSE)


def unseen() -> None:
    _race_table("unseen", UNSEEN)


def threads() -> None:
    cases = [
        Case("chess", "17%"),
        Case("connect", "28%"),
        Case("T20I6D100K", "0.05%"),
        Case("T10I4D1000K", None),
    ]
    rows = [
        [str(case), one, two, _times(one / two)]
        for case in cases
        for one, two in [oneshot.thread_times(case)]
    ]
    write_table("threads", ["Case", "One thread, s", "Two threads, s", "Gain"], rows)


def _refresh_table(name: str, timings: dict[str, refresh.Timing]) -> None:
    rows = [
        [
            label,
            timing.patterns,
            timing.full * 1e3,
            timing.refresh * 1e3,
            _times(timing.gain),
            timing.full_searches,
        ]
        for label, timing in timings.items()
    ]
    write_table(name, ["Case", "Patterns", "Full search, ms", "Refresh, ms", "Gain", "Full searches"], rows)


def bundles() -> None:
    for check in CHECKS.values():
        check()


def spread() -> None:
    cases = [Case("journey", None), Case("T10I4D1000K", None), Case("retail", "0.05%")]
    rows = [[str(case), *rounds.measure(case)] for case in cases]
    heads = ["First rounds", "Their ms", "Rounds a refresh", "Ms a round", "Of that, merging", "KB a shard"]
    write_table("spread", ["Case", *heads], rows)


def refreshes() -> None:
    higher = [Case("retail", "0.05%"), Case("journey", "0.1%"), Case("t10i4d100k", "0.1%")]
    large = [Case("T10I4D1000K", "0.1%"), Case("T10I4D1000K", "0.01%")]
    dense = [*DENSE, Case("chess", "24%"), Case("connect", "32%")]
    _refresh_table("sparse-refresh", {str(case): refresh.replay(case) for case in large + higher + SPARSE})
    _refresh_table("dense-refresh", {str(case): refresh.replay(case) for case in dense})


def worst() -> None:
    history, share = quest(100_000, seed=7), Query(min_share="0.05%")
    baskets = load("retail")
    timings = {
        "Drift: each batch of 2% from another shop": refresh.follow(
            share, history, (quest(2_000, seed=seed) for seed in range(100, 140))
        ),
        "The same, in a window": refresh.follow(
            share, history, (quest(2_000, seed=seed) for seed in range(100, 140)), len(history)
        ),
        "Batches of 4%: retail 0.02%": refresh.replay(Case("retail", "0.02%"), 0.04, 10),
        "Batches of 4%: chess 24%": refresh.replay(Case("chess", "24%"), 0.04, 10),
        "Batches of 25%: retail, default": refresh.follow(
            Query(), baskets[:40_000], (baskets[at : at + 10_000] for at in range(40_000, 80_000, 10_000))
        ),
        "By a cliff: bms 1.87%": refresh.replay(Case("bms", "1.87%"), 0.0002, 50),
        "By a cliff: journey 0.025%": refresh.replay(Case("journey", "0.025%"), 0.0002, 50),
    }
    _refresh_table("worst", timings)


def scale() -> None:
    output = subprocess.run(
        [sys.executable, "-m", "benchmarks.scale"], capture_output=True, check=True
    ).stdout
    growth = Growth(*json.loads(output))
    means = [seconds * 1e3 for seconds in growth.refresh_by_million]
    rows = [
        ["Mean refresh from 1 M to 2 M, ms", means[0]],
        ["Mean refresh from 9 M to 10 M, ms", means[-1]],
        ["Mean of all, ms", mean(means)],
        ["Slowest refresh, ms", growth.slowest * 1e3],
        ["Full searches after the first", growth.full_searches],
        ["Resident bytes for each item occurrence", growth.bytes_per_entry],
        ["The same at the peak", growth.peak_bytes_per_entry],
    ]
    write_table("scale", ["Measure", "Result"], rows)
    ticks = [str(million) for million in range(2, len(means) + 2)]
    panel = Panel(
        "Default query, batches of 1,000", "History, millions", ticks, "ms", {"mean refresh": means}
    )
    write_plot("growth", [[panel]])


def cliffs() -> None:
    rows = []
    for data, high, low in ("bms", 2_030_000, 1_980_000), ("online_retail", 96_000, 91_000):
        result, seconds, under = features.lowest_complete(data, high, low)
        share = f"{result.min_utility * 10**result.decimals / int(load(data).rows.utility.clip(0).sum()):.3%}"
        budget = "patterns" if "--max-patterns" in (under.reason or "") else "time"
        rows.append([data, int(result.min_utility), share, len(result), seconds, budget])
    write_table("cliffs", ["Data", "Lowest utility", "Share", "Patterns", "Seconds", "Then out of"], rows)


def parts() -> None:
    jobs = {
        "A batch in a count window of 100,000, ms": lambda n: (
            features.window_refresh(n * 100_000, False) * 1e3
        ),
        "A batch in a time window of 100,000, ms": lambda n: features.window_refresh(n * 100_000, True) * 1e3,
        "Each of 1,000 small streams, ms": lambda n: features.small_streams(n * 1_000) * 1e3,
        "`closed` on 100,000 baskets, times a plain search": lambda n: features.extra_cost(
            n * 100_000, closed=True
        ),
        "The same for `explain`": lambda n: features.extra_cost(n * 100_000, explain=True),
        "Writing 100,000 patterns as JSON Lines, ms": lambda n: formats.time_output("jsonl", n * 100_000)[
            "ms"
        ],
        "The same as CSV, ms": lambda n: formats.time_output("csv", n * 100_000)["ms"],
        "Decoding 1,000 messages, times `orjson.loads`": lambda n: formats.time_decode("map", n * 1_000)[
            "ratio"
        ],
        "Encoding 10,000 messages, times `orjson.dumps`": lambda n: formats.time_encode(n * 10_000)["ratio"],
    }
    write_table(
        "parts",
        ["Job", "At that size", "At ten times"],
        [[name, job(1), job(10)] for name, job in jobs.items()],
    )


def files() -> None:
    timings = list(map(reading.time_reading, reading.SIZES))
    rows = [[kind, *(seconds[kind] for seconds in timings)] for kind in reading.KINDS]
    write_table("files", ["File", *(f"{lines:,} lines, s" for lines in reading.SIZES)], rows)


SECTIONS = {
    job.__name__: job
    for job in (peers, unseen, threads, bundles, spread, refreshes, worst, scale, cliffs, parts, files)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"no section {min(unknown)}; there are {', '.join(SECTIONS)}")
    compile_kernels()
    for section in sys.argv[1:] or SECTIONS:
        print(section, flush=True)
        SECTIONS[section]()
