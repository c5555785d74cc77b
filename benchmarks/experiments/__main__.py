"""Runs the experiments named on the command line, or all of them."""

import os
import platform
from argparse import ArgumentParser
from importlib.metadata import version
from time import perf_counter

from benchmarks.experiments import fuup, iihum
from benchmarks.page import write_table
from benchmarks.quest import Quest
from miner import Miner, Query
from tests.data import FOLDER

PUBLIC_DATA = {
    "dense": iihum.dense,
    "sparse": iihum.sparse,
    "restructuring": iihum.restructuring,
    "upgrowth": fuup.upgrowth,
}
EXPERIMENTS = PUBLIC_DATA | {"transactions": iihum.transactions, "items": iihum.items, "upkeep": fuup.upkeep}


def main() -> None:
    parser = ArgumentParser(prog="make experiments ARGS=...", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EXPERIMENTS))
    names = parser.parse_args().names or list(EXPERIMENTS)
    if unknown := set(names) - set(EXPERIMENTS):
        parser.error(f"there is no experiment {min(unknown)!r}; choose from {', '.join(EXPERIMENTS)}")
    for engine in iihum.ENGINES:  # so that no kernel is compiled or loaded while it is timed
        miner, shop = Miner(Query(min_share="2%"), engine=engine), Quest()
        for size in (5000, 200, 200):
            miner.add(shop.batch(size))
            miner.patterns()
    machine = [
        f"{platform.system()} {platform.machine()}",
        os.cpu_count(),
        platform.python_version(),
        version("numba"),
    ]
    write_table("experiments-machine", ["Machine", "Cores", "Python", "Numba"], [machine])
    for name in names:
        if name in PUBLIC_DATA and not FOLDER.exists():
            print(f"{name}: skipped; set IIHUM_DATA to the folder of the public data sets")
            continue
        started = perf_counter()
        EXPERIMENTS[name]()
        print(f"{name}: {perf_counter() - started:.0f} s", flush=True)


main()
