"""Helper threads outlive a search, which must not trouble the program around it."""

import gc
import signal
import sys
import weakref
from threading import Event, main_thread

import pytest

from miner.native.threads import in_parts, start
from tests.processes import Process

PROGRAM = """
import os, threading
from miner.native.threads import in_parts

def work(label):
    parts = []
    in_parts(lambda *part: parts.append(part), [0, 1, 2])
    print(label, sorted(parts), flush=True)

work("first")
if not os.fork():
    work("child")
    os._exit(0)
os.wait()
threading.Thread(target=lambda: (threading.main_thread().join(), work("late"))).start()
"""


def test_they_serve_a_forked_child_and_a_thread_that_outlives_the_main_one(tmp_path):
    with Process([sys.executable, "-c", PROGRAM], tmp_path) as program:
        lines = program.finish().output.splitlines()
    assert lines == [f"{label} [(0, 1), (1, 2)]" for label in ("first", "child", "late")]


def test_an_error_in_any_part_is_raised():
    with pytest.raises(ZeroDivisionError):
        in_parts(lambda first, _: 1 / (first - 1), [0, 1, 2])


def test_no_part_goes_on_after_ctrl_c():
    returned, ended = Event(), []

    def work(first, _):
        if first:
            returned.wait(0.05)  # for the caller to end its own part
            signal.pthread_kill(main_thread().ident, signal.SIGINT)
            returned.wait(0.1)
        ended.append(first)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            in_parts(work, [0, 1, 2])
        assert ended == [0, 1]
    finally:
        returned.set()
        signal.signal(signal.SIGINT, usual)


def test_an_idle_thread_keeps_nothing_of_its_work():
    def work():
        pass

    start(work).result()
    kept = weakref.ref(work)
    del work
    gc.collect()
    assert kept() is None
