"""How item names are compared."""

from unicodedata import normalize


def clean_name(name: object) -> str:
    """The item that `name` stands for: its text, trimmed and in Unicode NFC."""
    return normalize("NFC", str(name).strip())
