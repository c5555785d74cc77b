import gc
import tracemalloc

from miner import Miner, read
from tests.data import data_file

WINDOW, BATCH = 50_000, 10_000


def test_six_replays_through_a_window_hold_flat_memory_and_end_like_one_shot_mining():
    data, miner, peaks = read(data_file("journey.txt.gz")), Miner(window=WINDOW), []
    one_shot = Miner()
    one_shot.add(data[-WINDOW:])
    expected = list(one_shot.patterns())
    gc.collect()
    tracemalloc.start()
    try:
        for _ in range(6):
            tracemalloc.reset_peak()
            for first in range(0, len(data), BATCH):
                miner.add(data[first : first + BATCH])
            result = miner.patterns()
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert (result.transactions, list(result)) == (WINDOW, expected)
    assert max(peaks[3:]) < 1.1 * max(peaks[:3])
