"""Buyers, as hashes of their ids."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from miner.formats.values.item_text import PLACEHOLDERS, read_ids
from miner.hashes import name_hashes
from miner.native.arrays import Int64Array

HASH_FIELD = "customer_hash"  # of a message from `iihum produce`, which has no id left to send

# Tills and shops write these for a buyer whom they do not know.
_NOBODY = {"", "0", "-1", "guest", "anonymous", "unknown", "walk-in", *PLACEHOLDERS}
_NOBODYS_HASHES = np.sort(name_hashes([spell(text) for text in _NOBODY for spell in (str, str.upper, str.title)] + ["NaN"]))
_WHOLE = re.compile(r"^(\d+)\.0+$")  # pandas writes a column of ids with gaps as floats


def customer_hashes(values: Sequence[Any]) -> Int64Array:
    """The hash of each id as text, or 0 for none. No value is an error."""
    texts = [text or "" for text in read_ids(list(values), "the customer")[0]]
    if not (joined := "".join(texts)).isalnum():
        texts = list(map(str.strip, texts))
        texts = [_WHOLE.sub(r"\1", text) for text in texts] if ".0" in joined else texts
    hashes = name_hashes(texts)
    return np.where(_NOBODYS_HASHES.take(np.searchsorted(_NOBODYS_HASHES, hashes), mode="clip") == hashes, 0, hashes)


def sent_hashes(values: Sequence[Any]) -> Int64Array:
    """The hashes in `HASH_FIELD`, each of 16 hex digits, or 0."""
    hashes = np.zeros(len(values), np.uint64)
    for row, text in enumerate(values):
        with suppress(TypeError, ValueError, OverflowError):
            hashes[row] = int(text, 16)
    return hashes.view(np.int64)
