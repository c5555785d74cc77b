"""Gives a function its arguments, from the command line, the environment and the config file."""

import argparse
import json
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import partial
from inspect import Parameter, signature
from itertools import islice, takewhile
from pathlib import Path
from typing import NoReturn, get_args

from miner.errors import BadInput, Keywords, Unclear
from worker.cli.options.config import Config, read_config
from worker.cli.options.groups import OptionGroup
from worker.cli.options.help import HELP_FLAGS, Help, command_help
from worker.option import Argument, Given, Option, as_words, flag, variable
from worker.text import did_you_mean

_SECRET = re.compile(
    r"(?<=://)[^/]*(?=@)|(?:(?<=password=)|(?<=secret=)|(?<=pem=)|(?<=config=)(?=.*=)).*", re.DOTALL
)
_SCOPE = "view", "window", "level", "total"
_CONFIG_HELP = "A TOML file of options, and of views: named lists with settings of their own."
_CONFIG = Option(help=_CONFIG_HELP, metavar="FILE").of("config", Path, None, "Config file")
_NO_HELP = Help()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message}; see `{self.prog} --help`")


class Command:
    """A function whose parameters are settings dataclasses, or `Annotated` with an `Option` or `Argument`.

    Fields of one name share one option. A parameter called `views` gets the config file's, or just the one
    that the option `view` names, or else the one that the options describe.
    """

    def __init__(self, function: Callable[..., None], help: Help = _NO_HELP) -> None:
        self._function, self.name, self.help = function, function.__name__, help
        self.about = function.__doc__ or ""
        self._groups: dict[str, OptionGroup] = {}
        self._own: list[Option] = []
        parameters = dict(signature(function).parameters)
        self._takes_views = parameters.pop("views", None) is not None
        for name, parameter in parameters.items():
            if is_dataclass(parameter.annotation):
                preset = None if parameter.default is Parameter.empty else parameter.default
                self._groups[name] = OptionGroup(parameter.annotation, preset)
            else:
                hint, declared = get_args(parameter.annotation)
                self._own.append(declared.of(name, hint, parameter.default))
        shared = (option for group in self._groups.values() for option in group.options())
        # The command's own come first, and also last, since they win over a shared one of their name.
        every = {option.name: option for option in (*self._own, _CONFIG, *shared, *self._own)}.values()
        self._arguments = [option for option in every if isinstance(option, Argument)]
        self.options = [option for option in every if not isinstance(option, Argument)]
        # What changes a view. A cart's `exclude` adds to the view's, so it is not among them.
        self._scope = {one.name for one in self.options if one.heading == "Query" or one.name in _SCOPE}
        self._valued = {flag(option.name) for option in self.options if not option.is_flag}

    def run(self, words: Sequence[str], every: Callable[[], Collection[Option]] = tuple) -> None:
        """`every` gives the options of all commands, which may share this one's config file."""
        if wanted := HELP_FLAGS.intersection(takewhile(lambda word: word != "--", self._joined(words))):
            is_whole = "--help-all" in wanted
            print(command_help(self.name, self.about, self._arguments, self.options, self.help, is_whole))
        else:
            self._call(words, every)

    def _call(self, words: Sequence[str], every: Callable[[], Collection[Option]]) -> None:
        typed = self.parse(words)
        asked = dict(_variables(self.options)) | typed
        path = _CONFIG.value(asked.get("config"))
        config = read_config(path, self.options, every) if path else Config()
        given = config.given | asked
        picked = given["view"].texts[0] if "view" in given and "view" in self._scope else None
        views = config.build_views({name: asked[name] for name in self._scope & asked.keys()}, picked, typed)
        values = {name: group.build(given, views) for name, group in self._groups.items()}
        values |= {option.name: option.value(given.get(option.name)) for option in self._own}
        try:
            self._function(**values, **({"views": views} if self._takes_views else {}))
        except Unclear as stop:
            raise BadInput(
                f"{stop}\nWith that, the command is:\n  {self._line(words, stop.options)}"
            ) from None

    def _line(self, words: Sequence[str], options: Keywords) -> str:
        """The command as it was typed, with these options in place of any of the same name."""
        kept, rest, replaced = ["iihum", self.name], iter(words), set(map(flag, options))
        for word in rest:
            parts = [word, *islice(rest, word in self._valued)]
            if word.partition("=")[0] not in replaced:
                kept += map(_without_secret, parts)
        end = kept.index("--") if "--" in kept else len(kept)
        return shlex.join([*kept[:end], *as_words(options), *kept[end:]])

    def parse(self, words: Sequence[str]) -> dict[str, Given]:
        """What the command line gives, by the name of each option."""
        found, unknown = self._parser().parse_known_intermixed_args(list(self._joined(words)))
        if unknown:
            word = unknown[0].partition("=")[0]
            near = did_you_mean(word, [flag(option.name) for option in self.options])
            raise BadInput(f"`iihum {self.name}` does not take {word!r}{near or '; see --help-all'}")
        typed = {}
        for option in (*self._arguments, *self.options):
            if texts := getattr(found, option.name):
                texts = [texts] if isinstance(texts, str) else texts
                if len(texts) > 1 and not (option.repeats or option.is_flag):
                    raise BadInput(f"{flag(option.name)} takes one value, but was given {len(texts)} times")
                typed[option.name] = Given(texts if option.repeats else texts[-1:], flag(option.name))
        for argument in self._arguments:
            if argument.name not in typed and (idle := sorted(argument.needed_by & typed.keys())):
                raise BadInput(f"{flag(idle[0])} has no effect without a {argument.metavar.strip('[.]')}")
        return typed

    def _joined(self, words: Sequence[str]) -> Iterator[str]:
        """Each option with its value as one word, so that a value may start with a hyphen."""
        rest = iter(words)
        for word in rest:
            value = next(rest, None) if word in self._valued else None
            yield word if value is None else f"{word}={value}"

    def _parser(self) -> _Parser:
        parser = _Parser(f"iihum {self.name}", add_help=False, allow_abbrev=False)
        for argument in self._arguments:
            count = "*" if argument.repeats else None if argument.default is Parameter.empty else "?"
            parser.add_argument(argument.name, nargs=count, metavar=argument.metavar)
        for option in self.options:
            name = option.usage.split()[0]
            if option.is_flag:
                parser.add_argument(
                    name, dest=option.name, action="append_const", const=str(not option.default)
                )
            else:
                parser.add_argument(name, dest=option.name, action="append")
        return parser


def command(common: str, examples: Mapping[str, str]) -> Callable[[Callable[..., None]], Command]:
    """Makes a function a `Command`. Its --help shows its docstring, `examples` and the `common` options."""
    return partial(Command, help=Help(examples=examples, common=common.split()))


def _without_secret(word: str) -> str:
    """Errors end up in logs, so a password in a client's setting or in a URL is not repeated."""
    return _SECRET.sub("...", word)


def _variables(options: Collection[Option]) -> Iterator[tuple[str, Given]]:
    for option in options:
        name = variable(option.name)
        if text := os.environ.get(name):
            yield option.name, Given(_listed(name, text.strip()) if option.repeats else [text], name)


def _listed(name: str, text: str) -> list[str]:
    """The values of a repeatable option's variable: a JSON list, or one value to a line."""
    if not text.startswith("["):
        return [line for line in text.splitlines() if line.strip()]
    try:
        return [str(value) for value in json.loads(text)]
    except ValueError:
        raise BadInput(f'{name} starts with [ but is not a JSON list such as ["a", "b"]') from None
