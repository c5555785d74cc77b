"""Runs one fuzzer until the time is up, or a case fails or hangs. Each case follows from its seed."""

import argparse
import faulthandler
import logging
import random
import sys
import time
from collections import Counter
from importlib import import_module

HANG_SECONDS = 120  # the first case may have to compile


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["messages", "spmf", "changelog"])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first case")
    options = parser.parse_args()
    run = import_module(f"tests.fuzz.{options.target}").run
    logging.disable(logging.WARNING)
    faulthandler.enable()
    run(random.Random(options.seed))
    tally, seed, slowest = Counter(), options.seed, 0.0
    end = time.monotonic() + options.seconds
    while time.monotonic() < end:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        began = time.process_time()
        try:
            tally += run(random.Random(seed))
        except BaseException:
            print(f"failed at --seed {seed}", file=sys.stderr)
            raise
        seed, slowest = seed + 1, max(slowest, time.process_time() - began)
    print(f"seeds {options.seed} to {seed - 1}, slowest {slowest:.2f} s: {dict(tally.most_common())}")


main()
