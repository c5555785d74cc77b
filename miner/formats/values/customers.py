"""Buyers, as hashes of their ids."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from miner.formats.values.item_text import is_placeholder, read_ids
from miner.hashes import name_hashes
from miner.native.arrays import Int64Array

HASH_FIELD = "customer_hash"  # of a message from `iihum produce`, which has no id left to send

# Tills and shops write these for a buyer whom they do not know.
_NOBODY = {"", "0", "-1", "guest", "anonymous", "unknown", "walk-in"}
_WHOLE = re.compile(r"^(\d+)\.0+$")  # pandas writes a column of ids with gaps as floats


def customer_hashes(values: Sequence[Any]) -> Int64Array:
    """The hash of each id as text, or 0 for none. An object stands for its `id`. No value is an error."""
    ids = [value.get("id") if type(value) is dict else value for value in values]
    texts = [(text or "").strip() for text in read_ids(ids, "the customer")[0]]
    texts = [_WHOLE.sub(r"\1", text) if "." in text else text for text in texts]
    known = np.array(
        [text.casefold() not in _NOBODY and not is_placeholder(text) for text in texts], np.bool_
    )
    return np.where(known, name_hashes(texts), 0)


def sent_hashes(values: Sequence[Any]) -> Int64Array:
    """The hashes in `HASH_FIELD`, each of 16 hex digits, or 0."""
    hashes = np.zeros(len(values), np.uint64)
    for row, text in enumerate(values):
        with suppress(TypeError, ValueError, OverflowError):
            hashes[row] = int(text, 16)
    return hashes.view(np.int64)
