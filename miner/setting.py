"""Declares a setting once. Options, environment variables and reference pages come from it."""

from collections.abc import Callable
from dataclasses import field
from typing import Any


def setting(default: Any, help: str, *, metavar: str = "", parse: Callable[[str], Any] | None = None) -> Any:
    """A dataclass field that is also an option. `parse` reads its text, or raises `ValueError`.

    A field whose default is a tuple is a repeatable option, and `parse` reads one element.
    """
    return field(default=default, metadata={"help": help, "metavar": metavar, "parse": parse})
