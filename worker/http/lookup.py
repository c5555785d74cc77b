"""Finds items and streams by a few typed letters."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from miner.common.text import clean_name

_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode does not take these apart into a plain letter and an accent.
_PLAIN = str.maketrans({"\u0131": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"})


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)


def matching(words: str, named: Iterable[tuple[str, str]]) -> list[str]:
    """The names whose text holds every word, in any case and with any accents. An exact name is first."""
    exact = clean_name(words)
    wanted = set(_folded(exact).split())
    found = [name for name, text in named if all(map(_folded(text).__contains__, wanted))]
    return sorted(found, key=exact.__ne__)


def matching_items(words: str, supports: Mapping[str, int], labels: Mapping[str, str]) -> list[str]:
    """By code or label, the most often bought first."""
    items = sorted(supports, key=supports.__getitem__, reverse=True)
    return matching(words, ((item, f"{item} {labels.get(item, '')}") for item in items))


def natural_order(name: str) -> list[str | tuple[int, str]]:
    """A key by which store 9 comes before store 10."""
    parts = re.split(r"([0-9]+)", _folded(name))
    return [(len(part.lstrip("0")), part) if place % 2 else part for place, part in enumerate(parts)]
