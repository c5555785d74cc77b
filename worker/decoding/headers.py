"""Reads a message's headers."""

from typing import Any


def headers_of(message: Any) -> dict[str, bytes]:
    """None at all if a name is not UTF-8, which no header of ours is."""
    try:
        return {name: value or b"" for name, value in message.headers() or ()}
    except (SystemError, UnicodeDecodeError):
        message.set_headers([])  # the client has kept a half-built list, which would crash the process
        return {}
