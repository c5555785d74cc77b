"""Buyers, as hashes of their ids."""

import re
from collections.abc import Sequence
from contextlib import suppress
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import orjson
from xxhash import xxh3_64_intdigest

from miner.common.hashes import name_hashes
from miner.errors import Reason
from miner.formats.rejection import Rejected
from miner.formats.values.item_text import PLACEHOLDERS, to_text
from miner.native.arrays import Int64Array

HASH_FIELD = "customer_hash"  # of a message from `iihum produce`, which has no id left to send

# Tills and shops write these for a buyer whom they do not know.
_WORDS = ("", "0", "-1", "guest", "anonymous", "walk-in", "walk in", "walkin", "cash")
_SPELLINGS = [*_WORDS, *(f"{word} customer" for word in _WORDS), *("0" * digits for digits in range(2, 20))]
_CASES = {spell(word) for word in _SPELLINGS for spell in (str.lower, str.upper, str.title, str.capitalize)}
_NOBODY = np.sort(name_hashes([*_CASES, str(UUID(int=0)), *PLACEHOLDERS, *map(str.lower, PLACEHOLDERS)]))
_END = 2**16 - 1  # a hash's last bits, which spare nearly all of them a search
_ENDS_LIKE_NOBODY = np.bincount(_NOBODY & _END, minlength=_END + 1) > 0
_WHOLE = re.compile(r"(\d+)\.0+")  # pandas writes a column of ids with gaps as floats
_CASELESS = re.compile(r"[@ ]|^\{?[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}\}?$")


def _text(value: object) -> str:
    if not isinstance(value, dict | None):
        with suppress(Rejected):
            return to_text(value, "", Reason.BAD_ID)
    return ""


def _without_point(text: str) -> str:
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def _hashes(values: Sequence[Any]) -> Int64Array:
    if (kinds := set(map(type, values))) and kinds <= {int, NoneType, dict}:
        with suppress(orjson.JSONEncodeError):  # twice as quick as `str`, and null is a placeholder
            ids = [None if type(value) is dict else value for value in values] if dict in kinds else values
            digits = orjson.dumps(ids)[1:-1].split(b",")
            return np.fromiter(map(xxh3_64_intdigest, digits), np.uint64, len(digits)).view(np.int64)
    texts = values if kinds == {str} else [value if type(value) is str else _text(value) for value in values]
    if not ((joined := "".join(texts)).isascii() and joined.encode().isalnum()):
        texts = list(map(str.strip, texts if joined.isascii() else map(_text, texts)))
        texts = [_without_point(text) if ".0" in text else text for text in texts]
        if (joined := "".join(texts)) != joined.lower():
            texts = [text.lower() if _CASELESS.search(text) else text for text in texts]
    return name_hashes(texts)


def customer_hashes(values: Sequence[Any]) -> Int64Array:
    """The hash of each id as text, or 0 for none. No value is an error.

    Letter case tells ids apart, as many systems make them of both cases. In an email, a name of several
    words or a UUID it means nothing, and is ignored.
    """
    hashes = _hashes(values)
    if len(rows := _ENDS_LIKE_NOBODY.take(hashes & _END).nonzero()[0]):
        hashes[rows] *= _NOBODY.take(np.searchsorted(_NOBODY, hashes[rows]), mode="clip") != hashes[rows]
    return hashes


def sent_hashes(values: Sequence[Any]) -> Int64Array:
    """The hashes in `HASH_FIELD`, each of 16 hex digits, or 0."""
    hashes = np.zeros(len(values), np.uint64)
    for row, text in enumerate(values):
        with suppress(TypeError, ValueError, OverflowError):
            hashes[row] = int(text, 16)
    return hashes.view(np.int64)
