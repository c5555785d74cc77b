"""Many generated cases against the model: `python -m tests.model --help`."""

import argparse
import logging
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tests.broker import Remote, new_broker
from tests.model import questions
from tests.model.interfaces import SHARDINGS, check_leader, check_library, check_mine, check_worker
from tests.shop import Shop

QUESTIONS = "library-questions", "file-questions", "group-questions"


def main():
    parser = argparse.ArgumentParser(description="Compare an interface with the model of which orders count.")
    parser.add_argument("interface", choices=["library", "mine", "leader", "worker", *QUESTIONS])
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--brokers", help="for the worker (default: one that is started)")
    parser.add_argument("--threads", type=int, default=1, help="cases at once, for the worker")
    given, began = parser.parse_args(), time.monotonic()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    def on_broker(check, seed, folder):
        with Shop(broker.address, folder) as shop:
            check(seed, list(SHARDINGS)[seed % len(SHARDINGS)], shop)

    checks = {
        "library": lambda seed, _: check_library(seed),
        "leader": lambda seed, _: check_leader(seed),
        "mine": check_mine,
        "worker": partial(on_broker, check_worker),
        "library-questions": questions.check_library,
        "file-questions": questions.check_files,
        "group-questions": partial(on_broker, questions.check_group),
    }

    def differs(seed):
        with tempfile.TemporaryDirectory() as folder:
            try:
                checks[given.interface](seed, Path(folder))
            except Exception as error:
                print(f"seed {seed}: {error!r:.900}", flush=True)
                return True
        return False

    with ExitStack() as stack:
        if given.interface in ("worker", "group-questions"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            broker = Remote(given.brokers) if given.brokers else stack.enter_context(new_broker(folder))
        each = stack.enter_context(ThreadPoolExecutor(given.threads)).map if given.threads > 1 else map
        failed = sum(each(differs, range(given.first, given.first + given.cases)))
    print(f"{given.cases - failed} passed, {failed} failed")
    print(f"in {time.monotonic() - began:.0f} s")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
