"""The labels and levels of items, as stored, so that every replica shows and groups items alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import orjson
from xxhash import xxh32_intdigest

from worker.state.table import ITEMS, Table

LABEL = ""  # in place of a level's name
_BUCKETS = 256  # a change to an item writes only its bucket again

Columns = dict[str, dict[str, str]]  # each item's value in each column


def store(table: Table, labels: Mapping[str, str], levels: Mapping[str, Mapping[str, str]]) -> None:
    buckets: defaultdict[bytes, Columns] = defaultdict(dict)
    for column, values in {LABEL: labels, **levels}.items():
        for item, value in values.items():
            key = b"%s%d" % (ITEMS, xxh32_intdigest(item.encode()) % _BUCKETS)
            buckets[key].setdefault(column, {})[item] = value
    for key, bucket in buckets.items():
        table.put(key, orjson.dumps(merged([stored(table, [key]), bucket])))


def stored(table: Table, keys: Iterable[bytes]) -> Columns:
    return merged(orjson.loads(table.get(key) or b"{}") for key in keys)


def merged(parts: Iterable[Mapping[str, Mapping[str, str]]]) -> Columns:
    whole: Columns = {}
    for part in parts:
        for column, values in part.items():
            whole.setdefault(column, {}).update(values)
    return whole
