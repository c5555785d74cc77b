"""Which orders and lines do not count: by the user's conditions, or by their own word."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

import numpy as np

from miner.formats.layout import Condition, parse_condition
from miner.formats.messages.records import Records
from miner.formats.values.conditions import is_true, is_void, judged, meeting, unmatched_note
from miner.native.arrays import BoolArray

_MOST_SAMPLES = 50


def _is_set(moment: object) -> bool:
    """Some databases write a zero date where they mean none."""
    if isinstance(moment, str):
        return moment[:4].strip() not in ("", "0000", "0001")
    return isinstance(moment, int | float | date) and bool(moment)


_VOID_SIGNS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(["status", "state", "financial_status", "order_status", "line_status"], is_void),
    **dict.fromkeys(["cancelled_at", "canceled_at", "voided_at"], _is_set),
    **{
        f"{start}{word}": is_true
        for word in ("cancelled", "canceled", "void", "voided", "refunded")
        for start in ("", "is_")
    },
}
VOID_PATHS = list(_VOID_SIGNS)


def are_void(records: Records) -> BoolArray:
    """Which say that they were cancelled, voided or refunded in full."""
    void = np.zeros(records.count, np.bool_)
    for path in filter(records.has, _VOID_SIGNS):
        void |= judged(records.leaf(path), _VOID_SIGNS[path])
    return void


class Conditions:
    """Conditions of which any one is enough. It keeps what it has seen of those that never applied."""

    def __init__(self, texts: Iterable[str], setting: str = "") -> None:
        self._option = "--" + setting.replace("_", "-")
        self._conditions = [parse_condition(text, setting) for text in texts]
        self._unmatched: dict[Condition, set[Any]] = {c: set() for c in self._conditions if setting}
        self.paths = [condition.field for condition in self._conditions]

    def met(self, records: Records, known: Mapping[str, list[Any]] | None = None) -> BoolArray:
        """`known` has the values at paths that are not to be looked up."""
        met = np.zeros(records.count, np.bool_)
        for condition in self._conditions:
            values = (known or {}).get(condition.field) or records.values(condition.field)
            meets = meeting(values, condition)
            met |= meets
            if (seen := self._unmatched.get(condition)) is None:
                continue
            if (meets != condition.negated).any():
                del self._unmatched[condition]
            elif len(seen) < _MOST_SAMPLES:
                with suppress(TypeError):  # a list or an object, which no condition names
                    seen.update(islice(set(values) - seen, _MOST_SAMPLES))
        return met

    def notes(self) -> Iterator[str]:
        for condition, seen in self._unmatched.items():
            yield unmatched_note(self._option, condition, sorted(seen, key=str))
