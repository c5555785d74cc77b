"""Reads the ids of orders and lines, from their fields or from their messages' keys."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout, is_given
from miner.formats.messages import changes
from miner.formats.messages.keys import Keys
from miner.formats.messages.records import Records
from miner.formats.rejection import Rejection, Rejections
from miner.formats.values import paths
from miner.formats.values.item_text import read_ids
from miner.formats.values.paths import Fields
from miner.native.arrays import BoolArray

KeysOf = Callable[[], list[bytes | None]]  # each record's key, found only if it is needed


class Ids(NamedTuple):
    orders: list[str | None]
    lines: list[str | None] | None  # None without --lines
    rejections: Rejections

    @property
    def own(self) -> list[str | None]:
        """What names each record itself."""
        return self.orders if self.lines is None else self.lines


class IdReader:
    def __init__(self, layout: Layout, keys: Keys) -> None:
        self._layout, self._keys = layout, keys
        self._own = layout.line_id_field if layout.lines else layout.id_field

    def tombstone(self, key: bytes | None) -> Fields | None:
        """The delete that a null value stands for, if its key is that of a table's row."""
        fields = self._keys.content(key)
        if self._own == changes.KEY:
            return None if fields is None else {changes.OP: "d"}
        is_row = isinstance(fields, dict) and (not is_given(self._own) or self._own in fields)
        return fields | {changes.OP: "d"} if is_row else None

    def has_fields(self, key: bytes | None) -> bool:
        return isinstance(self._keys.content(key), dict)

    def unmarked_rows(self, keys_of: KeysOf | None, marked: BoolArray) -> tuple[list[int], Rejections]:
        """Lines that only their keys show to be a table's rows. Adding up their edits would be wrong."""
        layout = self._layout
        if not layout.lines or is_given(self._own) or not keys_of or marked.all():
            return [], {}
        keys = keys_of()
        joined = b"\n".join([b"", *filter(None, keys)])
        if b"\n{" not in joined and b"\n\0" not in joined:
            return [], {}
        shared = {*paths.leaves(layout.id_field), layout.stream_field} - ({"id"} - {layout.id_field})
        contents = {key: self._keys.content(key) for key in set(keys)}
        rows, rejections = [], {}
        for row in np.flatnonzero(~marked).tolist():
            if not isinstance(fields := contents[keys[row]], dict) or fields.keys() <= shared:
                continue
            if any("line" in name.lower() or name == "id" for name in fields.keys() - shared):
                rows.append(row)
            else:
                rejections[row] = _UNCLEAR_KEY
        return rows, rejections

    def read(self, records: Records, keys_of: KeysOf | None, is_change: BoolArray, deleted: BoolArray) -> Ids:
        layout, path = self._layout, self._own
        own: list[Any] = [None] * records.count if path == changes.KEY else records.values(path)
        rejections: Rejections = {}
        if keys_of and (path == changes.KEY or (not is_given(path) and is_change.any())):
            texts = self._keys.texts(keys_of())
            if (path == changes.KEY or is_change.all()) and all(texts):
                own = texts
            else:
                wanted = (is_change | (path == changes.KEY)).tolist()
                own = [
                    text if text and by_key else old
                    for text, by_key, old in zip(texts, wanted, own, strict=True)
                ]
        for row in np.flatnonzero(deleted).tolist():
            # A delete has zeros and empty text for all but the table's key.
            if own[row] in (None, 0, "") and path:
                key = self._keys.content(keys_of()[row]) if keys_of else None
                own[row] = key.get(path) if isinstance(key, dict) else None
                if own[row] is None:
                    detail = f"the delete does not give its {path}; {changes.FULL_IDENTITY}"
                    rejections[row] = Rejection(Reason.BAD_ID, detail)
        ids, bad = read_ids(own, path or "the key")
        if not layout.lines:
            return Ids(ids, None, rejections | bad)
        by_key = layout.id_field == changes.KEY and keys_of
        values = self._keys.texts(by_key()) if by_key else records.values(layout.id_field)
        for row in np.flatnonzero(deleted).tolist():
            values[row] = None
        orders, bad_orders = read_ids(values, layout.id_field)
        if not is_given(layout.id_field) and is_change.any() and records.has("id"):
            named = records.values("order_id")
            for row in np.flatnonzero(is_change).tolist():
                orders[row] = None if named[row] is None else orders[row]  # a row's id is the line's own
        return Ids(orders, ids, rejections | bad | bad_orders)


_UNCLEAR_KEY = Rejection(
    Reason.BAD_ID,
    f"the key has fields that may name the line; if they do, give --line-id-field {changes.KEY}, "
    "and if lines just add up, --line-id-field=",
)
