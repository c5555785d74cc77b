"""Reads a message's headers."""

from collections.abc import Sequence
from contextlib import suppress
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


def has_headers(messages: Sequence[Any]) -> bool:
    rest = iter(messages)
    with suppress(SystemError, UnicodeDecodeError):
        return any(map(Message.headers, rest))
    messages[len(messages) - len(list(rest)) - 1].set_headers([])  # see `headers_of`
    return True
