"""One option: how it is declared and named, and how its text becomes a value."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Any, NamedTuple, Self

from miner.common.setting import choices_of, kinds_of, read_text, require_range
from miner.errors import BadInput, BadSetting, Keywords, Spelling


def key(name: str) -> str:
    return name.rstrip("_").replace("_", "-")


def flag(name: str) -> str:
    return "--" + key(name)


def as_words(options: Keywords) -> Iterator[str]:
    for name, given in options.items():
        for value in given if isinstance(given, tuple | list) else [given]:
            yield from [flag(name)] if value is True else [flag(name), str(value)]


FLAGS = Spelling(flag, lambda options: shlex.join(as_words(options)))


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
        return replace(self, name=name, kinds=kinds_of(hint), default=default, heading=heading)

    @property
    def is_flag(self) -> bool:
        return self.kinds == (bool,)

    @property
    def repeats(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def usage(self) -> str:
        """Such as `--top-k K`."""
        value = "" if self.is_flag else self.metavar or "|".join(choices_of(self.kinds)) or "TEXT"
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
        try:
            value = read_text(self.name, self.kinds, self.parse, text)
            if (self.min, self.max) != (-inf, inf):
                require_range(self.name, value, self.kinds, self.min, self.max)
        except BadSetting as error:
            raise BadInput(error.spelled(lambda name: place if name == self.name else flag(name))) from None
        return value


@dataclass(frozen=True, kw_only=True)
class Argument(Option):
    """Declares what a command takes without a flag. With the default (), it takes any number of them."""

    needed_by: frozenset[str] = frozenset()  # the options that may be typed only beside it
