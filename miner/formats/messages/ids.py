"""Reads the ids of orders and lines, from their fields or from their messages' keys."""

from collections.abc import Callable
from operator import ne
from typing import Any, NamedTuple

import numpy as np

from miner.errors import Reason
from miner.formats.layout import Layout, is_given
from miner.formats.messages import changes
from miner.formats.messages.keys import STRUCT, Keys
from miner.formats.messages.plan import spellings
from miner.formats.messages.records import Records
from miner.formats.rejection import Rejected, Rejection, Rejections, positions
from miner.formats.values import paths
from miner.formats.values.item_text import read_ids
from miner.formats.values.paths import Fields
from miner.native.arrays import BoolArray

KeysOf = Callable[[], list[bytes | None]]  # each record's key, found only if it is needed

_UNCLEAR_KEY = Rejection(
    Reason.BAD_ID,
    f"the key has fields that may name the line; if they do, give --line-id-field {changes.KEY}, "
    "and if lines just add up, --line-id-field=",
)
_UNCLEAR_TOMBSTONE = Rejection(
    Reason.BAD_ID,
    "a null value deletes a line, but its key is a bare value; if keys are the lines' ids, "
    f"give --line-id-field {changes.KEY}",
)
_LOST_DELETE = Rejection(
    Reason.BAD_ID,
    "a row was deleted, but its key does not say which; on the flattening, "
    "set delete.tombstone.handling.mode=rewrite",
)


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
        self._is_keyed = self._own == changes.KEY or not is_given(self._own)  # a change's id is its key
        self.are_keys = self._is_keyed  # so that an id holds across streams, and a line's across orders
        # The fields that all the lines of an order share, and where a row has its id if its key is of those.
        self._shared = {*paths.leaves(layout.id_field), layout.stream_field or ""} - (
            {"id"} - {layout.id_field}
        )
        usual = spellings(("line_id", "line_item_id", "order_line_id", "id"), layout)
        self._row_id = " or ".join(name for name in usual if name not in self._shared)
        self.paths = [layout.line_id_field, self._row_id] if layout.lines else []

    def has_fields(self, key: bytes | None) -> bool:
        return self._keys.fields(key) is not None

    def _names_order(self, fields: Fields) -> bool:
        return self._layout.lines and fields.keys() <= self._shared

    def tombstone(self, key: bytes | None, is_of_row: bool) -> Fields | None:
        """The delete that a null value stands for, if any. A schema may show that it `is_of_row`."""
        fields = self._keys.fields(key)
        if fields is not None and (self._own in fields or (self._is_keyed and not self._names_order(fields))):
            return fields | {changes.OP: "d"}
        is_id = self._own == changes.KEY or (is_of_row and self._is_keyed and fields is None)
        if is_id and self._keys.content(key) is not None:
            return {changes.OP: "d"}
        if key and fields is None and self._layout.line_id_field:
            raise Rejected(*_UNCLEAR_TOMBSTONE)
        if is_of_row:
            raise Rejected(*_LOST_DELETE)
        return None

    def stream_of_delete(self, key: bytes | None, stated: object) -> object:
        """Outside its key, a delete has zeros or defaults. An id that is a key needs no stream."""
        fields = self._keys.fields(key) or {}
        if self._layout.stream_field in fields:
            return fields[self._layout.stream_field]
        return None if (key and self._is_keyed) or self._own in fields or stated == 0 else stated

    def unmarked_rows(self, keys_of: KeysOf | None, marked: BoolArray) -> tuple[list[int], Rejections]:
        """Lines that only their keys show to be a table's rows. Adding up their edits would be wrong."""
        if not self._layout.lines or not keys_of or marked.all():
            return [], {}
        keys = keys_of()
        joined = b"\n".join([b"", *filter(None, keys)])
        if is_given(self._own):  # then only Connect's own spelling says more than the option does
            are_rows = self._own and STRUCT in joined
            return [row for row in positions(~marked) if STRUCT in (keys[row] or b"")] if are_rows else [], {}
        if not any(b"\n" + start in joined for start in (b"{", b"\0", STRUCT)):
            return [], {}
        known = {key: self._keys.fields(key) for key in set(keys)}
        rows, rejections = [], {}
        for row in positions(~marked):
            if (fields := known[keys[row]]) is None or self._names_order(fields):
                continue
            if any("line" in name.lower() or name.lower() == "id" for name in fields.keys() - self._shared):
                rows.append(row)
            else:
                rejections[row] = _UNCLEAR_KEY
        return rows, rejections

    def read(self, records: Records, keys_of: KeysOf | None, is_change: BoolArray, deleted: BoolArray) -> Ids:
        layout, path, rejections = self._layout, self._own, Rejections()
        own: list[Any] = [None] * records.count if path == changes.KEY else records.values(path)
        by_key = is_change | (path == changes.KEY)
        if keys_of and self._is_keyed and by_key.any():
            texts = self._keys.texts(keys_of())
            if by_key.all() and all(texts):
                own = texts
            else:
                own = [
                    text if text and wanted else old
                    for text, wanted, old in zip(texts, by_key.tolist(), own, strict=True)
                ]
        for row in positions(deleted):
            # A delete has zeros and empty text for all but the table's key.
            if own[row] in (None, 0, "") and path:
                own[row] = (self._keys.fields(keys_of()[row]) or {}).get(path) if keys_of else None
                if own[row] is None:
                    rejections[row] = Rejection(
                        Reason.BAD_ID, f"the delete does not give its {path}; {changes.FULL_IDENTITY}"
                    )
        if not layout.lines:
            ids, bad = read_ids(own, path or "the key")
            return Ids(ids, None, rejections | bad)
        if not self._is_keyed and records.count and not self.are_keys:
            self.are_keys = self._is_key(keys_of()[0] if keys_of else None, own[0], bool(is_change[0]))
        orders, bad_orders = self._orders_of_lines(records, keys_of, is_change, deleted)
        if keys_of and not is_given(path) and is_change.any():
            self._replace_keys_of_orders(records, keys_of(), own, orders)
        ids, bad = read_ids(own, path or "the key")
        return Ids(orders, ids, rejections | bad | bad_orders)

    def _is_key(self, key: bytes | None, line: object, is_change: bool) -> bool:
        """Whether the field that names a line is its table's whole key."""
        if (fields := self._keys.fields(key)) is not None:
            return fields.keys() == {self._own}
        return is_change and self._keys.text(key) in (None, str(line))

    def _orders_of_lines(
        self, records: Records, keys_of: KeysOf | None, is_change: BoolArray, deleted: BoolArray
    ) -> tuple[list[str | None], Rejections]:
        path = self._layout.id_field
        values = self._keys.texts(keys_of()) if path == changes.KEY and keys_of else records.values(path)
        if not is_given(path) and is_change.any() and records.has("id"):  # a row's id is the line's own
            pairs = zip(values, records.values("order_id"), is_change.tolist(), strict=True)
            values = [named if is_row else value for value, named, is_row in pairs]
        for row in positions(deleted):
            in_key = (self._keys.fields(keys_of()[row]) or {}).get(path) if keys_of else None
            values[row] = None if self.are_keys else in_key or values[row] or None
        return read_ids(values, path)

    def _replace_keys_of_orders(
        self, records: Records, keys: list[bytes | None], own: list[Any], orders: list[str | None]
    ) -> None:
        """A table may be keyed by its order, to keep each order in one partition. That names no line."""
        starts = (STRUCT.decode(), "{") if self._layout.stream_field else (STRUCT.decode(),)
        joined = "".join(filter(None, own))
        if all(orders) and all(map(ne, own, orders)) and not any(start in joined for start in starts):
            return
        pairs = enumerate(zip(own, orders, strict=True))
        suspects = [
            row for row, (text, order) in pairs if text and (order in (text, None) or text.startswith(starts))
        ]
        ids = records.values(self._row_id, np.array(suspects, np.int64))
        for row, line in zip(suspects, ids, strict=True):
            fields = self._keys.fields(keys[row])
            if line is not None if fields is None else self._names_order(fields):
                own[row] = line
