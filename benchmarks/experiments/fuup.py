"""The experiment of JeyaKumar, Dhanabalachandran and JeyaKumar, and a race with SPMF's UPGrowth."""

from itertools import accumulate
from statistics import mean
from time import process_time
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.cases import Case
from benchmarks.oneshot import race
from benchmarks.page import Panel, write_plot, write_table
from benchmarks.quest import Quest
from miner import Batch, Miner, Pattern, Query
from miner.engine.fuup import engine

_BATCHES = 10
_SHARES = ["1.0%", "0.8%", "0.6%", "0.4%", "0.2%"]
_PEER_SECONDS = 30


class Upkeep(NamedTuple):
    """The milliseconds of each batch and of the search after it, and how it all ended."""

    adding: list[float]
    searching: list[float]
    counters: dict[str, int]
    patterns: list[Pattern]


def _follow(history: Batch, batches: list[Batch], share: str) -> Upkeep:
    miner, adding, searching = Miner(Query(min_share=share), engine="fuup"), [], []
    miner.add(history)
    for batch in batches:
        started = process_time()
        miner.add(batch)
        added = process_time()
        result = miner.patterns()
        adding.append(1000 * (added - started))
        searching.append(1000 * (process_time() - added))
    return Upkeep(adding, searching, miner.counters, list(result))


def upkeep() -> None:
    shop = Quest(length=10, pattern_length=4, items=4000)
    history, batches = shop.batch(200_000), [shop.batch(2000) for _ in range(_BATCHES)]
    runs = {"upkeep": [_follow(history, batches, share) for share in _SHARES]}
    with patch.object(engine, "MAX_DRIFT", -1):
        runs["rebuilding"] = [_follow(history, batches, share) for share in _SHARES]

    costs, cases = [], []
    for share, kept, rebuilt in zip(_SHARES, *runs.values(), strict=True):
        if kept.patterns != rebuilt.patterns:
            raise AssertionError(f"upkeep and rebuilding disagree at {share}")
        add, rebuild, search, fresh = map(
            mean, [kept.adding, rebuilt.adding, kept.searching, rebuilt.searching]
        )
        ratios = f"{rebuild / add:.0f}x", f"{(rebuild + fresh) / (add + search):.1f}x"
        excess = [f"{kept.counters[n] / rebuilt.counters[n] - 1:+.2%}" for n in ("tree_nodes", "candidates")]
        costs.append([share, len(kept.patterns), add, rebuild, search, *ratios, *excess])
        cases.append([share, *kept.counters.values()])
    heads = ["Upkeep, ms", "Rebuilding, ms", "Search, ms", "Gain", "Gain with search", "Nodes", "Candidates"]
    write_table("upkeep", ["Threshold", "Patterns", *heads], costs)
    write_table("cases", ["Threshold", *(n.replace("_", " ").capitalize() for n in kept.counters)], cases)

    inserted = [str(2 * n) for n in range(1, _BATCHES + 1)]
    so_far = {way: [*accumulate(all_shares[-1].adding)] for way, all_shares in runs.items()}
    alone = {way: [mean(run.adding) for run in all_shares] for way, all_shares in runs.items()}
    whole = {way: [mean(run.adding) + mean(run.searching) for run in each] for way, each in runs.items()}
    panels = [
        Panel(f"The tree alone, at {_SHARES[-1]}", "thousands inserted", inserted, "CPU ms so far", so_far),
        Panel("The tree alone", "threshold", _SHARES, "CPU ms a batch", alone),
        Panel("The tree and a search", "threshold", _SHARES, "CPU ms a batch", whole),
    ]
    write_plot("upkeep", [panels])


def upgrowth() -> None:
    rows = []
    shares = {
        "foodmart": "0.05%",
        "liquor": "0.02%",
        "retail": "0.2%",
        "t10i4d100k": "0.1%",
        "mushroom": "10%",
    }
    for case in map(Case._make, shares.items()):
        outcome = race(case, engine="fuup", peers=["UPGrowth"], seconds=_PEER_SECONDS)
        peer = outcome.peers["UPGrowth"]
        same = peer and ("no" if outcome.disagree else "yes")
        rows.append([str(case), outcome.patterns, outcome.ours, peer, peer and f"{outcome.lead:.0f}x", same])
    write_table("upgrowth", ["Case", "Patterns", "Tree, s", "UPGrowth, s", "Ratio", "Same patterns"], rows)
