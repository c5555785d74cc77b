"""Reads a message's headers."""

from typing import Any

from confluent_kafka import Message


def headers_of(message: Any) -> dict[str, bytes]:
    """None at all if a name is not UTF-8, which no header of ours is."""
    try:
        # Through `map`, since a direct call may hand over the half-built list without raising.
        headers: Any = next(map(Message.headers, [message]))
        return {name: value or b"" for name, value in headers or ()}
    except (SystemError, UnicodeDecodeError):
        message.set_headers([])  # the client has kept a half-built list, which would crash the process
        return {}
