"""Item names, ids and stream names, from whatever values stand for them."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from operator import itemgetter
from struct import Struct
from typing import Any
from uuid import UUID

import numpy as np
import orjson

from miner.common.text import clean_name
from miner.errors import Reason
from miner.formats.limits import MAX_NAME_LENGTH
from miner.formats.rejection import Rejected, Rejection, Rejections, positions, shown
from miner.formats.values.paths import is_absent
from miner.native.arrays import Int32Array

MAX_REMEMBERED = 2**25  # bytes, roughly
_ENTRY_BYTES = 128
_WORDS = (
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "(null)", "none", "(none)"),
    *("undefined", "unknown", "(blank)", "(not set)"),
)
PLACEHOLDERS = {spell(word) for word in _WORDS for spell in (str.lower, str.upper, str.title)}
PLACEHOLDERS |= {"NaN", "-", "--", "---", "?", "\\N", "\N{EN DASH}", "\N{EM DASH}"}


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def is_placeholder(value: object) -> bool:
    """Whether it is what programs write in place of a value that is missing."""
    return isinstance(value, str) and value.strip() in PLACEHOLDERS


def missing_ids(ids: Sequence[str | None], name: str) -> Rejections:
    """The ids that are placeholders. They would make one order, or one line, of unrelated ones."""
    return {
        at: Rejection(Reason.BAD_ID, f"{name} is {shown(text)}, which stands for no id")
        for at, text in enumerate(() if PLACEHOLDERS.isdisjoint(ids) else ids)
        if text in PLACEHOLDERS
    }


def to_text(value: object, name: str, reason: Reason) -> str:
    """Text as it is, or a number's plain spelling: 7 and 7.0 are both "7"."""
    if isinstance(value, str):
        if not value.isascii() and value.encode(errors="replace").decode() != value:
            raise Rejected(reason, f"{name} is {shown(value)}, which is not valid Unicode")
        return str.__str__(value)
    if isinstance(value, UUID):
        return str(value)
    if type(value) is bool or not isinstance(value, int | float | Decimal | np.integer | np.floating):
        raise Rejected(reason, f"{name} is {shown(value)}, but must be text or a number")
    # A larger float, such as a JSON integer past 64 bits, has lost the digits that tell it from others.
    largest = 2**53 if isinstance(value, float | np.floating) else 10**100
    with suppress(ArithmeticError):
        number = value if isinstance(value, int | Decimal) else Decimal(str(value))
        if -largest < number < largest:
            return str(int(number)) if number == int(number) else str(number)
    raise Rejected(reason, f"{name} is {shown(value)}, which is not an exact number; send text")


def _bounded(text: str, name: str, reason: Reason) -> str:
    if len(text) > MAX_NAME_LENGTH:
        raise Rejected(reason, f"{name} has {len(text):,} characters, and the limit is {MAX_NAME_LENGTH:,}")
    return text


class NameTable(dict[object, int]):
    """Gives each value the code of its clean name, and remembers it, so that a name is cleaned once."""

    def __init__(self, name: str, reason: Reason = Reason.BAD_ITEM) -> None:
        self.names: list[str] = []
        self._name, self._reason = name, reason
        self._bytes = 0

    def _clean(self, value: object) -> str:
        text = to_text(value, self._name, self._reason).strip()
        if not text:
            raise Rejected(self._reason, f"{self._name} is blank")
        # Normalizing takes quadratic time at worst, and joins at most four characters into one.
        clean = clean_name(text) if len(text) <= 4 * MAX_NAME_LENGTH else text
        return _bounded(clean, self._name, self._reason)

    def __missing__(self, value: object) -> int:
        if value is None:
            return -1
        name = value.strip() if type(value) is str and value.isascii() else ""  # which needs no more
        try:
            name = name if 0 < len(name) <= MAX_NAME_LENGTH else self._clean(value)
        except Rejected:
            return -1
        code = self.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
            self._bytes += _ENTRY_BYTES + len(name)
        # Only keys that nothing else equals: true equals 1, and a refused float may equal a long integer.
        if (type(value) is str and value != name) or (
            isinstance(value, int | np.integer) and 1 < value < 2**53
        ):
            self[value] = code
            self._bytes += _ENTRY_BYTES + len(str(value))
        return code

    def read(self, values: Sequence[object]) -> tuple[Int32Array, Rejections]:
        """Each value's place in `names`, or -1 with a fault."""
        try:
            found = itemgetter(*values)(self) if len(values) > 1 else [self[value] for value in values]
        except TypeError:
            found = [self._look_up(value) for value in values]
        codes = np.empty(len(values), np.int32)
        Struct(f"{len(values)}i").pack_into(codes.data, 0, *found)
        rejections: Rejections = {}
        missing = Rejection(self._reason, f"{self._name} is missing")
        for index in positions(codes < 0):
            rejections[index] = missing
            try:
                if values[index] is not None:
                    self._clean(values[index])
            except Rejected as rejected:
                rejections[index] = rejected.rejection
        return codes, rejections

    def _look_up(self, value: object) -> int:
        try:
            return self[value]
        except TypeError:  # it has no hash
            return -1

    def trim(self, most_bytes: int = MAX_REMEMBERED) -> bool:
        """Forget everything if the table has grown large, and say so. Earlier codes then mean nothing."""
        if large := self._bytes > most_bytes:
            self.clear()
            self.names, self._bytes = [], 0
        return large


def read_names(values: Sequence[object], name: str) -> tuple[list[str], Int32Array, Rejections]:
    """The distinct clean names, and each value's place among them, or -1 with a fault."""
    table = NameTable(name)
    codes, rejections = table.read(values)
    return table.names, codes, rejections


def read_ids(values: list[Any], name: str, literal: bool = True) -> tuple[list[str | None], Rejections]:
    """Each id as exact text. None and "" are no id. Unless `literal`, a placeholder is bad."""
    if is_absent(values):
        return values, {}
    with suppress(TypeError, UnicodeError):
        "".join(values).encode()
        if all(values) and max(map(len, values), default=0) <= MAX_NAME_LENGTH:
            return values, {} if literal else missing_ids(values, name)
    with suppress(orjson.JSONEncodeError):  # whole numbers, at half the cost of `str`
        listed = orjson.dumps(values)[1:-1]
        if not listed.translate(None, b"-0123456789,"):
            return list(listed.decode().split(",")), {}
    ids: list[str | None] = [None] * len(values)
    rejections: Rejections = {}
    for index, value in enumerate(values):
        try:
            if type(value) is str and value.isascii() and len(value) <= MAX_NAME_LENGTH:
                ids[index] = value or None
            elif value is not None:
                ids[index] = _bounded(to_text(value, name, Reason.BAD_ID), name, Reason.BAD_ID) or None
        except Rejected as rejected:
            rejections[index] = rejected.rejection
    return ids, rejections if literal else rejections | missing_ids(ids, name)
