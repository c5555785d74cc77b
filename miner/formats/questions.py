"""Stops the reading where the data leaves it open, and names the options that settle it."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from miner.errors import BadInput

Keywords = Mapping[str, Any]  # options, as `read` takes them


class Unclear(BadInput):
    """Input that can be read in more than one way. `options` are those of the likeliest."""

    def __init__(self, text: str, options: Keywords) -> None:
        super().__init__(text, options)
        self.options = options

    def __str__(self) -> str:
        return str(self.args[0])


def as_words(options: Keywords) -> Iterator[str]:
    for name, given in options.items():
        for value in given if isinstance(given, tuple | list) else [given]:
            yield "--" + name.replace("_", "-")
            if value is not True:
                yield str(value)


def typed(options: Keywords) -> str:
    """Options as a person would type them."""
    return shlex.join(as_words(options))


def advice(*choices: tuple[Keywords, str]) -> str:
    """A sentence that offers each choice, with the words that say when it is right."""
    return "Give " + ", or ".join(f"`{typed(options)}` {when}".strip() for options, when in choices)


def question(seen: str, *choices: tuple[Keywords, str]) -> Unclear:
    """What was seen, and then the choices, of which the first is the likeliest."""
    return Unclear(f"{seen}. {advice(*choices)}", choices[0][0])


def together(stops: Sequence[BadInput], options: Keywords) -> Unclear:
    """One stop for several. `options` take the first choice of each."""
    listed = "".join(f"\n{number}. {stop}" for number, stop in enumerate(stops, 1))
    last = f"If the first choice is right each time, give `{typed(options)}`"
    return Unclear(f"{len(stops)} things about the input need settling:{listed}\n{last}", options)
