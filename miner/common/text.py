"""How names are compared and listed."""

from collections.abc import Sequence
from unicodedata import normalize


def clean_name(name: object) -> str:
    """The item that `name` stands for: its text, trimmed and in Unicode NFC."""
    return normalize("NFC", str(name).strip())


def some(names: Sequence[str], count: int | None = None) -> str:
    """The first few of `names`, for a sentence. They may be only the first of `count`."""
    shown, count = names[:10], len(names) if count is None else count
    rest = f" and {count - len(shown):,} more" if count > len(shown) else ""
    return (", ".join(map(repr, shown)) or "none") + rest
