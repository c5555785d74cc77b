"""Keeps users' text from steering a terminal or forging a line of a log."""


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal spelled out as an escape."""
    if text.isprintable():
        return text
    return "".join(char if _is_safe(char) else char.encode("unicode_escape").decode() for char in text)


def _is_safe(char: str) -> bool:
    # Joiners belong to emoji and to Persian and Indic words; the others are ordinary spaces.
    return char.isprintable() or char in "\u200c\u200d\u00a0\u2009\u202f\u3000"
