"""The lines of the orders in a ledger, for input that comes one line at a time."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from miner.ledger.id_table import AHEAD, first_slot, has_room, may_hold, new_table, next_slot, number_at, put
from miner.ledger.item_numbers import ItemNumbers
from miner.ledger.orders import GONE, NONE
from miner.ledger.update import NO_ADD, VERSIONED, LineMarks
from miner.native.arrays import Int32Array, Int64Array, Records, extend
from miner.native.jit import inner, kernel
from miner.native.simd import prefetch

CONTENT_SHIFT = 8  # a line's flags have 32 bits of the hash of what was sent, from this bit on

# A line that was taken away has no item, and stays so that an older message cannot bring it back.
# The lowest bit of `id_high` says whether `version` is its own. `next` is its order's next line.
LINE = np.dtype(
    [(name, np.int64) for name in ("id_low", "utility", "time", "version")]
    + [(name, np.int32) for name in ("id_high", "content", "item", "order", "next")]
)


class LineBook(NamedTuple):
    lines: Records
    table: Int32Array  # from an id to its line
    first: Int32Array  # each order's first line, plus one


@inner
def line_slot(book: LineBook, id_low: int, id_high: int) -> int:
    slot = first_slot(book.table, 0, id_low)
    while book.table[slot]:
        line = book.lines[number_at(book.table, slot)]
        is_alike = may_hold(book.table, slot, id_low) and line.id_low == id_low
        if is_alike and line.id_high | 1 == np.int32(id_high) | 1:
            break
        slot = next_slot(book.table, slot)
    return slot


@inner
def _link(book: LineBook, number: int, order: int) -> None:
    book.lines[number].order, book.lines[number].next = order, book.first[order] - 1
    book.first[order] = number + 1


@inner
def _unlink(book: LineBook, number: int) -> None:
    line = book.lines[number]
    before = book.first[line.order] - 1
    if before == number:
        book.first[line.order] = line.next + 1
        return
    while book.lines[before].next != number:
        before = book.lines[before].next
    book.lines[before].next = line.next


@kernel
def _enter(book: LineBook, count: int, marks: LineMarks, orders: Int32Array, items: Int32Array) -> int:
    for index in range(len(marks.row)):
        order, item, number = orders[marks.row[index]], marks.item[index], NONE
        has_id = marks.id_low[index] | marks.id_high[index]
        if not has_id and item == NONE:  # all of the order's lines are taken away
            number = book.first[order] - 1
            while number != NONE:
                book.lines[number].item, number = NONE, book.lines[number].next
            continue
        if has_id:
            soon = min(index + AHEAD, len(marks.row) - 1)
            prefetch(book.table, first_slot(book.table, 0, marks.id_low[soon]))
            slot = line_slot(book, marks.id_low[index], marks.id_high[index])
            number = number_at(book.table, slot)
            put(book.table, slot, marks.id_low[index], count if number == NONE else number)
        if number == NONE:
            number, count = count, count + 1
            _link(book, number, order)
        elif book.lines[number].order != order:
            _unlink(book, number)
            _link(book, number, order)
        line, flags = book.lines[number], marks.flags[index]
        line.id_low, line.id_high = marks.id_low[index], marks.id_high[index] & ~1 | (flags & VERSIONED != 0)
        line.item, line.utility = NONE if item == NONE else items[item], marks.utility[index]
        line.time, line.version, line.content = (
            marks.time[index],
            marks.version[index],
            flags >> CONTENT_SHIFT,
        )
    return count


@kernel
def _index(book: LineBook, count: int) -> None:
    for number in range(count):
        line = book.lines[number]
        prefetch(book.table, first_slot(book.table, 0, book.lines[min(number + AHEAD, count - 1)].id_low))
        if line.id_low:
            put(book.table, line_slot(book, line.id_low, line.id_high), line.id_low, number)


@kernel
def _link_all(book: LineBook, orders: Int64Array) -> None:
    for number, order in enumerate(orders):
        _link(book, number, order)


@kernel
def _list_lines(book: LineBook, orders: Int64Array, numbers: Int64Array, owners: Int64Array) -> int:
    """Returns how many lines are present, even if there is no room to list them."""
    count = 0
    for index, order in enumerate(orders):
        number = book.first[order] - 1 if 0 <= order < len(book.first) else NONE
        while number != NONE:
            if book.lines[number].item != NONE:
                if count < len(numbers):
                    numbers[count], owners[count] = number, index
                count += 1
            number = book.lines[number].next
    return count


@inner
def find_line(book: LineBook, orders: Records, id_low: int, id_high: int) -> int:
    """A line is remembered for as long as its order is."""
    number = number_at(book.table, line_slot(book, id_low, id_high))
    return NONE if number == NONE or orders[book.lines[number].order].state & GONE else number


class Lines:
    """Items and orders have the ledger's numbers."""

    def __init__(self) -> None:
        self.book = LineBook(np.zeros(0, LINE), new_table(0), np.zeros(0, np.int32))
        self.count, self._has_ids = 0, False
        self.has_adds = False  # or else a replace is how this input adds a line

    @property
    def nbytes(self) -> int:
        return int(self.count * LINE.itemsize + self.book.table.nbytes)

    def present(self, orders: Int64Array) -> tuple[Int64Array, Int64Array]:
        """The lines that these orders have, each with the index of its order among them."""
        numbers, owners = np.empty((2, _list_lines(self.book, orders, orders[:0], orders[:0])), np.int64)
        _list_lines(self.book, orders, numbers, owners)
        return numbers, owners

    def enter(self, marks: LineMarks, orders: Int32Array, items: Int32Array) -> None:
        """`orders` has the order of each row of the update, and `items` the number of each of its names."""
        arrays = self.book._asdict()
        del self.book  # see `extend`
        try:
            extend(arrays, lines=self.count + len(marks.row), first=int(orders.max(initial=NONE)) + 1)
        finally:
            self.book = LineBook(**arrays)
        self._has_ids |= bool(marks.id_low.any())
        if self._has_ids and not has_room(self.book.table, self.count + len(marks.row)):
            self._index(self.count + len(marks.row))
        self.count = _enter(self.book, self.count, marks, orders, items)
        self.has_adds |= bool(((marks.flags & NO_ADD == 0) & (marks.item != NONE)).any())

    def renumber(self, kept: Int32Array, old_names: Sequence[str], names: ItemNumbers) -> None:
        """Follow the ledger, which has dropped all but the `kept` orders, and their items."""
        place = np.full(max(len(self.book.first), int(kept.max(initial=0)) + 1), NONE)
        place[kept] = np.arange(len(kept))
        lines = self.book.lines[: self.count]
        is_needed = (lines["item"] != NONE) | (lines["id_low"] != 0)
        lines = lines.compress(is_needed & (place[lines["order"]] != NONE))
        items = np.fromiter(map(names.numbers.get, old_names, repeat(NONE)), np.int32, len(old_names))
        lines["item"] = np.append(items, NONE)[lines["item"]]
        self.book = LineBook(lines, self.book.table, np.zeros(len(kept), np.int32))
        self.count, self._has_ids = len(lines), bool(lines["id_low"].any())
        _link_all(self.book, place[lines["order"]])
        self._index(self.count * self._has_ids)

    def _index(self, room: int) -> None:
        self.book = self.book._replace(table=new_table(room))
        _index(self.book, self.count)
