"""Runs work on other threads, and splits one pass over many patterns between them."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from threading import Thread

from miner.native.interrupts import Uninterrupted

MIN_PART = 20_000  # patterns; fewer take less time than waking a thread

_Inbox = SimpleQueue[tuple[Callable[[], object], Future[None]]]
_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # a child has none of the threads


def _serve(inbox: _Inbox) -> None:
    while True:
        work, done = inbox.get()
        try:
            work()
            report = partial(done.set_result, None)
        except BaseException as error:
            report = partial(done.set_exception, error)
        del work  # or an idle thread would keep its miner alive
        _idle.append(inbox)
        report()
        del done, report


def start(work: Callable[[], object]) -> Future[None]:
    """Run `work` on a thread that is kept for later calls.

    Unlike an executor, this still works after the main thread has ended, and never holds up an exit.
    """
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=_serve, args=[inbox], name="helper", daemon=True).start()
    inbox.put((work, done := Future[None]()))
    return done


@contextmanager
def alongside(work: Callable[[], object]) -> Iterator[None]:
    """Run `work` on another thread meanwhile, and wait for it however the block ends."""
    done = start(work)
    try:
        yield
    finally:
        done.result()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count(wanted: int | None) -> int:
    """By default, one for each core."""
    return wanted or cores()


def cuts(count: int, threads: int, weight: float = 1) -> list[int]:
    """Where the parts of range(count) begin, and then `count`. A pattern is `weight` times the usual work."""
    parts = max(1, min(threads, count, int(count * weight) // MIN_PART))
    return [count * part // parts for part in range(parts + 1)]


def in_parts(work: Callable[[int, int], None], bounds: list[int]) -> None:
    """Call `work(begin, end)` for each part, side by side.

    Ctrl-C waits for them all, since a part that went on alone would race with the next call. Keep them short.
    """
    first, *others = pairwise(bounds)
    with Uninterrupted() if others else nullcontext(), ExitStack() as helpers:
        for part in others:
            helpers.enter_context(alongside(partial(work, *part)))
        work(*first)
