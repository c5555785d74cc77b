"""One option: how it is declared and named, and how its text becomes a value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Self, Union, get_args, get_origin

from miner.errors import BadInput, BadSetting

_NUMBERS = {int: "a whole number", float: "a number"}
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "on", "1"], True)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "off", "0"], False)


def key(name: str) -> str:
    return name.rstrip("_").replace("_", "-")


def flag(name: str) -> str:
    return "--" + key(name)


def variable(name: str) -> str:
    return "IIHUM_" + name.rstrip("_").upper()


class Given(NamedTuple):
    """What the user wrote for an option, and what they called it there."""

    texts: list[str]
    place: str


@dataclass(frozen=True, kw_only=True)
class Option:
    """Declares a command's own option, as in `rate: Annotated[float, Option(min=1, help="...")] = 5`."""

    help: str = ""
    metavar: str = ""
    min: float = -inf
    max: float = inf
    parse: Callable[[str], Any] | None = None
    # `of` fills in the rest.
    name: str = ""
    kinds: tuple[Any, ...] = ()  # the members of its type, without None
    default: Any = None
    heading: str = ""  # of the settings that it belongs to

    def of(self, name: str, hint: Any, default: Any, heading: str = "") -> Self:
        kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        kinds = tuple(kind for kind in kinds if kind is not NoneType)
        return replace(self, name=name, kinds=kinds, default=default, heading=heading)

    @property
    def is_flag(self) -> bool:
        return self.kinds == (bool,)

    @property
    def repeats(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kinds[0]) if [*map(get_origin, self.kinds)] == [Literal] else ()

    @property
    def usage(self) -> str:
        """Such as `--top-k K`."""
        value = "" if self.is_flag else self.metavar or "|".join(self.choices) or "TEXT"
        return f"{flag('no_' + self.name if self.default is True else self.name)} {value}".strip()

    @property
    def default_text(self) -> str:
        """Empty if the default is to do without."""
        if self.is_flag or self.default in (None, ()):
            return ""
        return f"{self.default:.15g}" if isinstance(self.default, float) else str(self.default)

    def value(self, given: Given | None) -> Any:
        if given is None:
            return self.default
        values = tuple(self._read(text, given.place) for text in given.texts)
        return values if self.repeats else values[0]

    def _read(self, text: str, place: str) -> Any:
        if self.is_flag:
            if text.lower() not in _TRUTH:
                raise BadInput(f"{place} is {text!r}, but must be true or false")
            return _TRUTH[text.lower()]
        if self.choices and text not in self.choices:
            raise BadInput(f"{place} is {text!r}, but must be one of {', '.join(self.choices)}")
        plain = str if str in self.kinds else next((k for k in self.kinds if k in (*_NUMBERS, Path)), str)
        parse = self.parse or plain
        try:
            value: Any = parse(text)
        except BadSetting:
            raise
        except ValueError as error:
            cause = f" is {text!r}, which is not {_NUMBERS[parse]}" if parse in _NUMBERS else f": {error}"
            raise BadInput(place + cause) from None
        if (self.min, self.max) != (-inf, inf) and not self.min <= value <= self.max:
            span = f"at least {self.min}" if self.max == inf else f"from {self.min} to {self.max}"
            raise BadInput(f"{place} is {text}, but must be {span}")
        return value


@dataclass(frozen=True, kw_only=True)
class Argument(Option):
    """Declares what a command takes without a flag. With the default (), it takes any number of them."""
