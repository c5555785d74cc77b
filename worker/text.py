"""Pieces of sentences, in which users' text can neither steer a terminal nor forge a line of a log."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal spelled out as an escape."""
    if text.isprintable():
        return text
    return "".join(char if _is_safe(char) else char.encode("unicode_escape").decode() for char in text)


def _is_safe(char: str) -> bool:
    # Joiners belong to emoji and to Persian and Indic words; the others are ordinary spaces.
    return char.isprintable() or char in "\u200c\u200d\u00a0\u2009\u202f\u3000"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a sentence about a misspelt word; empty if nothing is near."""
    from difflib import get_close_matches

    return "".join(f"; did you mean {near}?" for near in get_close_matches(word, list(known), 1, 0.7))


def display_names(itemsets: Iterable[Sequence[str]], labels: Mapping[str, str]) -> dict[str, str]:
    """Each item's label, with the item beside it where two would look the same."""
    names = {item: labels.get(item) or item for items in itemsets for item in items}
    uses = Counter(names.values())
    return {
        item: name if uses[name] == 1 or name == item else f"{name} ({item})" for item, name in names.items()
    }
