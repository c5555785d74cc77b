"""One thread's side of a search: its memory, and handing part of its work to another thread."""

from typing import NamedTuple

import numpy as np

from miner.common.itemsets import Itemsets
from miner.engine.iihum.search.depth_first import IDLE, advance
from miner.engine.iihum.search.stack import (
    CURSOR,
    FRAME,
    MAX_ROOM,
    TALLY,
    WIDTH,
    Assignment,
    Finds,
    Stack,
    WithDense,
)
from miner.ledger.store import Store
from miner.native.arrays import UNBOUNDED, Int32Array, Int64Array, Records
from miner.native.simd import LANES

_FINDS = 1 << 14
_KEPT_WORDS = 1 << 20  # a larger arena is given back after the search
_BYTES_PER_WORD, _BYTES_PER_ENTRY = 32, 40  # with the copies made in growing, so that both fit together

# A thread searches so many steps for each word that it copies to another, so that copying costs little.
STEPS_A_SHARED_WORD = 16


class Share(NamedTuple):
    """A frame with some of its columns left to try, and all that it refers to."""

    task: int
    frame: Records
    path: Int32Array
    dense_item: Int32Array
    item: Int32Array
    word: Int64Array


def _arena(words: int) -> tuple[Int32Array, Int64Array]:
    word = np.empty(words + LANES, np.int64)
    aligned = -word.ctypes.data // word.itemsize % LANES
    return np.empty(words, np.int32), word[aligned : aligned + words]


def _finds(patterns: int, entries: int) -> Finds:
    utility, support, task = np.empty((3, patterns), np.int64)
    return Finds(np.zeros(patterns + 1, np.int64), np.empty(entries, np.int32), utility, support, task)


def _stack(items: int) -> Stack:
    item, word = _arena(1 << 16)
    return Stack(
        cursor=np.zeros(1, CURSOR),
        frames=np.zeros(items + 1, FRAME),
        path=np.zeros(items + 1, np.int32),
        item=item,
        word=word,
        dense_item=np.zeros(WIDTH, np.int32),
        largest=np.zeros(MAX_ROOM, np.int64),
        tally=np.zeros(items, TALLY),
        touched=np.zeros(items + 1, np.int32),
    )


class Searcher:
    """Serves one search after another, for any miner, so that small searches allocate nothing."""

    def __init__(self) -> None:
        self._stack, self._finds = _stack(0), _finds(_FINDS, 16 * _FINDS)

    def begin(self, store: Store, tasks: int, included: list[int], max_bytes: int) -> None:
        self._max_words, self._max_entries = max_bytes // _BYTES_PER_WORD, max_bytes // _BYTES_PER_ENTRY
        if len(store.names) > len(self._stack.tally):
            self._stack = _stack(2 * len(store.names))
        self._arena, self._credit = store.arena, 0  # steps that have not yet paid for a share
        self._cursor = self._stack.cursor[0]
        self._stack.cursor.fill(0)
        self._cursor["depth"] = IDLE
        self._stack.path[: len(included)] = included
        self.missed, self.steps = np.zeros((2, tasks), np.int64)

    @property
    def needs_too_much(self) -> bool:
        *_, words, _, entries = self._cursor.item()
        return bool(
            words > max(self._max_words, len(self._stack.word))
            or entries > max(self._max_entries, len(self._finds.item))
        )

    def advance(self, assignment: Assignment, quota: int, patterns: int, with_dense: WithDense) -> bool:
        """Search until `quota` steps are taken or about `patterns` are found. True when out of work."""
        *_, words, needed, entries = self._cursor.item()
        if words > len(self._stack.word):
            self._grow(words, int(self._stack.frames["top"][max(self._cursor["depth"] - 1, 0)]))
        if needed > len(self._finds.task) or entries > len(self._finds.item):
            self._finds = _finds(max(2 * needed, _FINDS), max(entries + entries // 2, 16 * _FINDS))
        self._credit += quota
        finds = self._finds._replace(utility=self._finds.utility[: patterns + needed])
        return advance(
            self._arena, self._stack, finds, assignment, self.missed, self.steps, quota, with_dense
        )

    def take_finds(self) -> tuple[Itemsets, Int64Array] | None:
        """The patterns found since the last call, and the task of each."""
        count, entries = self._cursor["found"], self._cursor["entries"]
        if not count:
            return None
        self._cursor["found"] = self._cursor["entries"] = 0
        start, item, utility, support, task = self._finds
        itemsets = Itemsets(start[: count + 1], item[:entries], utility[:count], support[:count])
        return Itemsets._make(column.copy() for column in itemsets), task[:count].copy()

    def share(self) -> Share | None:
        """Give up work from the shallowest frame that has some, and is not too costly to copy."""
        stack = self._stack
        for frame in stack.frames[: max(self._cursor["depth"] - 1, 0)]:
            if frame["watch"] == self._cursor["hits"]:
                return None  # this frame must see every hit below it
            has_work = frame["alive"] if frame["dense"] else frame["next"] < frame["end"]
            if has_work and (cost := STEPS_A_SHARED_WORD * (frame["top"] - frame["base"])) <= self._credit:
                self._credit -= cost
                given = frame.copy()
                given["watch"] = -1
                frame["alive"] = 0
                frame["end"] = given["next"] = (frame["next"] + frame["end"]) // 2
                memory = slice(frame["base"], frame["top"])
                path, dense_item = stack.path[: frame["size"]].copy(), stack.dense_item.copy()
                item, word = stack.item[memory].copy(), stack.word[memory].copy()
                return Share(int(self._cursor["task"]), given, path, dense_item, item, word)
        return None

    def adopt(self, share: Share) -> None:
        memory = slice(share.frame["base"], share.frame["top"])
        if memory.stop > len(self._stack.word):
            self._grow(memory.stop, 0)
        stack = self._stack
        stack.frames[0], stack.dense_item[:] = share.frame, share.dense_item
        stack.path[: len(share.path)], stack.item[memory], stack.word[memory] = (
            share.path,
            share.item,
            share.word,
        )
        stack.cursor.fill(0)
        self._cursor["depth"], self._cursor["task"] = 1, share.task

    def end(self) -> None:
        """Mark the task in hand as unfinished, and let go of the miner and of any large arena."""
        if self._cursor["depth"] != IDLE:
            self.missed[self._cursor["task"]] = UNBOUNDED
        del self._arena
        if len(self._stack.word) > _KEPT_WORDS:
            self._grow(_KEPT_WORDS // 2, 0)
        if len(self._finds.item) > _KEPT_WORDS:
            self._finds = _finds(_FINDS, 16 * _FINDS)

    def _grow(self, words: int, used: int) -> None:
        item, word = _arena(max(words, min(2 * words, self._max_words)))
        used = min(used, len(self._stack.word), words)
        item[:used], word[:used] = self._stack.item[:used], self._stack.word[:used]
        self._stack = self._stack._replace(item=item, word=word)
