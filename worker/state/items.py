"""The labels and levels of items, as stored, so that every replica shows and groups items alike.

What the catalog says is stored apart from what came with the orders, so that it can be taken back.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import orjson
from xxhash import xxh32_intdigest

from miner.ledger.levels import merge_values
from miner.streams import Streams
from worker.state.table import ITEMS, StateTable

LABEL = ""  # in place of a level's name
_OF_CATALOG = " "  # before a column's name, which never begins with a space
_BUCKETS = 256  # a change to an item writes only its bucket again

Columns = dict[str, dict[str, str]]  # each item's value in each column; "" where it has been taken back


class StoredItems:
    """Stores a leader's changes to labels and levels, and applies them to its streams."""

    def __init__(self, table: StateTable, streams: Streams) -> None:
        self._table, self._streams, self._known = table, streams, _stored(table, table.keys(ITEMS))

    def take(self, columns: Mapping[str, Mapping[str, str]]) -> bool:
        """Store what is new among these values, and say if a label has changed."""
        buckets: defaultdict[bytes, Columns] = defaultdict(dict)
        for column, values in columns.items():
            for item, value in merge_values(self._known.setdefault(column, {}), values).items():
                key = b"%s%d" % (ITEMS, xxh32_intdigest(item.encode()) % _BUCKETS)
                buckets[key].setdefault(column, {})[item] = value
        for key, bucket in buckets.items():
            self._table.put(key, orjson.dumps(_merged([_stored(self._table, [key]), bucket])))
        return load(self._table, buckets, self._streams)

    def take_catalog(self, columns: Mapping[str, Mapping[str, str]]) -> bool:
        """The same, in place of all that the catalog said before."""
        listed: dict[str, Mapping[str, str]] = {
            name: {} for name in self._known if name.startswith(_OF_CATALOG)
        }
        listed |= {_OF_CATALOG + name: values for name, values in columns.items()}
        gone = {
            name: dict.fromkeys(self._known.get(name, {}).keys() - listed[name].keys(), "") for name in listed
        }
        return self.take({name: {**gone[name], **listed[name]} for name in listed})


def load(table: StateTable, keys: Iterable[bytes], streams: Streams) -> bool:
    """Describe the items under these keys, and say if a label has changed.

    The catalog's label wins, and the orders' value in any other column, as when a file is read.
    """
    columns, shown = _stored(table, [key for key in keys if key.startswith(ITEMS)]), {}
    for name in {name.removeprefix(_OF_CATALOG) for name in columns}:
        given, listed = columns.get(name, {}), columns.get(_OF_CATALOG + name, {})
        first, second = (listed, given) if name == LABEL else (given, listed)
        shown[name] = {item: first.get(item) or second.get(item, "") for item in first | second}
    return bool(shown and streams.describe(shown.pop(LABEL, None), shown)[0])


def copy(source: StateTable, target: StateTable) -> None:
    """Add what one shard knows of items to what another does."""
    for key in source.keys(ITEMS):
        target.put(key, orjson.dumps(_merged([_stored(target, [key]), _stored(source, [key])])))


def ascribe_levels_to_catalog(table: StateTable) -> None:
    """Format 2 did not say where a value came from."""
    for key in table.keys(ITEMS):
        columns = _stored(table, [key]).items()
        table.put(key, orjson.dumps({_OF_CATALOG * (name != LABEL) + name: own for name, own in columns}))


def _stored(table: StateTable, keys: Iterable[bytes]) -> Columns:
    return _merged(orjson.loads(table.get(key) or b"{}") for key in keys)


def _merged(parts: Iterable[Mapping[str, Mapping[str, str]]]) -> Columns:
    whole: Columns = {}
    for part in parts:
        for column, values in part.items():
            whole.setdefault(column, {}).update(values)
    return whole
