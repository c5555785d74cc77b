"""Reads the ids of orders and lines, from their fields or from their messages' keys."""

from collections.abc import Set
from functools import partial
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from miner.errors import Reason, typed
from miner.formats.layout import Layout, is_given
from miner.formats.messages import changes
from miner.formats.messages.keys import STRUCT, Keys, RecordKeys
from miner.formats.messages.plan import spellings
from miner.formats.messages.records import Records
from miner.formats.rejection import Rejected, Rejection, Rejections, positions, rejecting
from miner.formats.values import paths
from miner.formats.values.item_text import read_ids
from miner.formats.values.paths import Fields
from miner.native.arrays import BoolArray


class Ids(NamedTuple):
    orders: list[str | None]
    lines: list[str | None] | None  # None unless each record is a line
    are_keys: BoolArray  # of a table, so that an id holds across streams, and a line's across orders
    rejections: Rejections

    @property
    def own(self) -> list[str | None]:
        """What names each record itself."""
        return self.orders if self.lines is None else self.lines


def _equal(these: list[Any], those: list[Any]) -> BoolArray:
    return np.fromiter(map(eq, these, those), np.bool_, len(these))


def are_absent(values: list[Any]) -> BoolArray:
    return np.zeros(len(values), np.bool_) if all(values) else ~np.fromiter(map(bool, values), np.bool_)


class IdReader:
    def __init__(self, layout: Layout, keys: Keys) -> None:
        self._layout, self._keys = layout, keys
        self._texts = partial(read_ids, literal=layout.literal_items)
        self._own = layout.line_id_field if layout.lines else layout.id_field
        self._is_keyed = self._own == changes.KEY or not is_given(self._own)  # a change's id is its key
        # The fields that all the lines of an order share, and where a row has its id if its key is of those.
        self._shared = {*paths.leaves(layout.id_field), layout.stream_field or ""}
        self._shared -= {"id"} - {layout.id_field}
        usual = spellings(("line_id", "line_item_id", "order_line_id", "id"), layout)
        self._row_id = " or ".join(name for name in usual if name not in self._shared)
        self.paths = [layout.line_id_field, self._row_id] if layout.lines else []

    def _name_order(self, names: Set[str]) -> bool:
        return self._layout.lines and names <= self._shared

    def _name_line(self, names: Set[str]) -> bool:
        return any("line" in name.lower() or name.lower() == "id" for name in names - self._shared)

    def tombstone(self, key: bytes | None, is_of_row: bool) -> Fields | None:
        """The delete that a null value stands for, if any. A schema may show that it `is_of_row`."""
        fields = self._keys.fields(key)
        if fields and (self._own in fields or (self._is_keyed and not self._name_order(fields.keys()))):
            return fields | {changes.OP: "d"}
        is_id = self._own == changes.KEY or (is_of_row and self._is_keyed and fields is None)
        if is_id and self._keys.content(key) is not None:
            return {changes.OP: "d"}
        if key and fields is None and self._layout.line_id_field:
            advice = f"if keys are the lines' ids, give {typed({'line_id_field': changes.KEY})}"
            raise Rejected(
                Reason.BAD_ID, f"a null value deletes a line, but its key does not name its field; {advice}"
            )
        if is_of_row:
            advice = "on ExtractNewRecordState, set delete.tombstone.handling.mode=rewrite"
            raise Rejected(Reason.BAD_ID, f"a row was deleted, but its key does not say which; {advice}")
        return None

    def stream_of_delete(self, keys: RecordKeys, row: int, stated: object) -> object:
        """Outside its key, a delete has zeros or defaults. An id that is a key needs no stream."""
        if self._layout.stream_field in (fields := keys.fields(row)):
            return fields[self._layout.stream_field]
        return None if (keys.raw[row] and self._is_keyed) or self._own in fields or stated == 0 else stated

    def unmarked_rows(self, keys: RecordKeys, unmarked: BoolArray) -> tuple[BoolArray, Rejections]:
        """Lines that only their keys show to be a table's rows. Adding up their edits would be wrong."""
        none = np.zeros_like(unmarked)
        if not (self._layout.lines and unmarked.any()):
            return none, {}
        if is_given(self._own):  # then only Connect's own spelling says more than the option does
            are_rows = self._own and STRUCT in b"".join(keys.raw)
            return unmarked & np.array([STRUCT in key for key in keys.raw]) if are_rows else none, {}
        rows = unmarked & keys.where(self._name_line)
        unclear = unmarked & ~rows & keys.where(lambda names: not self._name_order(names))
        detail = (
            f"the message's key has fields that may name the line; if they do, give "
            f"{typed({'line_id_field': changes.KEY})}, "
            f"and if lines are never edited, give {typed({'line_id_field': ''})}"
        )
        return rows, rejecting(unclear, Rejection(Reason.BAD_ID, detail))

    def read(self, records: Records, keys: RecordKeys, is_change: BoolArray, deleted: BoolArray) -> Ids:
        path, rejections, are_keys = self._own, Rejections(), np.full(records.count, self._is_keyed)
        by_key = are_keys & (is_change | (path == changes.KEY))
        if by_key.all() and all(keys.texts):
            own: list[Any] = keys.texts.copy()
        else:
            own = records.values(path)
            for row in positions(by_key):
                own[row] = keys.texts[row] or own[row]
        for row in positions(deleted):
            if own[row] in (None, 0, "") and path:  # as a delete has for all but the table's key
                own[row] = keys.fields(row).get(path)
                if own[row] is None:
                    detail = f"the delete does not give its {path}; {changes.FULL_IDENTITY}"
                    rejections[row] = Rejection(Reason.BAD_ID, detail)
        ids, bad = self._texts(own, path or "the key")
        if not self._layout.lines:
            return Ids(ids, None, are_keys, rejections | bad)
        are_keys = are_keys if self._is_keyed else self._are_keys(keys, ids, is_change)
        orders, bad_orders = self._orders_of_lines(records, keys, is_change, deleted, are_keys)
        if not is_given(path) and is_change.any():
            bad |= self._replace_keys_of_orders(records, keys, ids, orders)
        return Ids(orders, ids, are_keys, rejections | bad | bad_orders)

    def _are_keys(self, keys: RecordKeys, ids: list[str | None], is_change: BoolArray) -> BoolArray:
        """Where the field that names a line is its table's whole key. Each message shows that by itself."""
        are_keys = keys.where(lambda names: names == {self._own})
        if (bare := is_change & ~keys.where(bool)).any():
            are_keys |= bare & (are_absent(keys.texts) | _equal(keys.texts, ids))
        return are_keys

    def _orders_of_lines(
        self,
        records: Records,
        keys: RecordKeys,
        is_change: BoolArray,
        deleted: BoolArray,
        are_keys: BoolArray,
    ) -> tuple[list[str | None], Rejections]:
        path = self._layout.id_field
        values = keys.texts.copy() if path == changes.KEY else records.values(path)
        if not is_given(path) and is_change.any() and records.has("id"):  # a row's id is the line's own
            pairs = zip(values, records.values("order_id"), is_change.tolist(), strict=True)
            values = [named if is_row else value for value, named, is_row in pairs]
        for row in positions(deleted):
            values[row] = None if are_keys[row] else keys.fields(row).get(path) or values[row] or None
        return self._texts(values, path)

    def _replace_keys_of_orders(
        self, records: Records, keys: RecordKeys, ids: list[str | None], orders: list[str | None]
    ) -> Rejections:
        """A table may be keyed by its order, to keep each order in one partition. That names no line."""
        surely, maybe = keys.where(self._name_order), ~keys.where(bool)
        if maybe.any():
            maybe &= _equal(ids, orders) | are_absent(orders)
        rows = np.flatnonzero((surely | maybe) & ~are_absent(ids))
        found, bad = self._texts(records.values(self._row_id, rows), self._row_id)
        for row, line in zip(rows.tolist(), found, strict=True):
            ids[row] = line if line or surely[row] else ids[row]
        return {int(rows[at]): why for at, why in bad.items()}
