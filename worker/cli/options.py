"""Turns settings dataclasses into command-line options and IIHUM_* variables."""

import json
import os
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import typer
from typer.models import OptionInfo

from miner.errors import BadInput, BadSetting

# Help and the reference page group options by the dataclass that declares them.
_HEADINGS = {
    "Options": "Miner",
    "Columns": "Tables of order lines",
    "Layout": "Message layout",
    "Settings": "The worker",
}
_NUMBERS = {int: "a whole number", float: "a number"}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return "IIHUM_" + name.upper()


@dataclass(frozen=True)
class _Option:
    """One field that was declared with `setting`."""

    field: Field[Any]
    kinds: tuple[Any, ...]  # the members of its type, without None
    default: Any
    heading: str

    def parameter(self) -> Parameter:
        name, metadata = self.field.name, self.field.metadata
        kind: Any
        names, envvar = flag(name), variable(name)
        if self.kinds == (bool,):
            kind, default = bool, self.default
            names += f"/{flag('no_' + name)}" if default else ""
        elif isinstance(self.default, tuple):
            kind, default, envvar = list[str] | None, None, ""  # Typer would split a variable at spaces
        else:
            choice = len(self.kinds) == 1 and get_origin(self.kinds[0]) is Literal
            kind, default = (self.kinds[0] if choice else str) | None, self._default_text()
        option = typer.Option(
            names,
            help=metadata["help"],
            metavar=metadata["metavar"] or None,
            envvar=envvar or None,
            show_envvar=False,
            rich_help_panel=self.heading,
        )
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])

    def _default_text(self) -> str | None:
        if self.default is None:
            return None
        return f"{self.default:.15g}" if isinstance(self.default, float) else str(self.default)

    def value(self, given: Any) -> Any:
        if isinstance(self.default, tuple):
            return tuple(map(self._parse, given or _listed(variable(self.field.name)))) or self.default
        if isinstance(given, bool):
            return given
        return self.default if given == self._default_text() else self._parse(given)

    def _parse(self, text: str) -> Any:
        plain = str if str in self.kinds else next((k for k in self.kinds if k in (*_NUMBERS, Path)), str)
        parse = self.field.metadata["parse"] or plain
        try:
            return parse(text)
        except BadInput:
            raise
        except ValueError as error:
            cause = f" is {text!r}, which is not {_NUMBERS[parse]}" if parse in _NUMBERS else f": {error}"
            raise BadInput(flag(self.field.name) + cause) from None


def _listed(name: str) -> list[str]:
    """The values of a repeatable option's variable: a JSON list, or one value to a line."""
    text = os.environ.get(name, "").strip()
    if not text.startswith("["):
        return [line for line in text.splitlines() if line.strip()]
    try:
        return [str(value) for value in json.loads(text)]
    except ValueError:
        raise BadInput(f'{name} starts with [ but is not a JSON list such as ["a", "b"]') from None


class _Group:
    """A settings dataclass as options. An instance given as `preset` changes their defaults."""

    def __init__(self, settings: Any, preset: Any = None) -> None:
        self.settings = settings
        self.members: dict[str, _Option | _Group] = {}
        hints, heading = get_type_hints(settings), _HEADINGS.get(settings.__name__, settings.__name__)
        for field in fields(settings):
            hint = hints[field.name]
            default = field.default if field.default_factory is MISSING else field.default_factory()
            # Comparing with a plain instance leaves out what `__post_init__` fills in by itself.
            if preset is not None and getattr(preset, field.name) != getattr(settings(), field.name):
                default = getattr(preset, field.name)
            if "help" in field.metadata:
                kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
                kinds = tuple(kind for kind in kinds if kind is not NoneType)
                self.members[field.name] = _Option(field, kinds, default, heading)
            elif is_dataclass(hint):
                self.members[field.name] = _Group(hint, None if default is MISSING else default)

    def parameters(self) -> Iterator[Parameter]:
        for member in self.members.values():
            yield from member.parameters() if isinstance(member, _Group) else [member.parameter()]

    def build(self, given: dict[str, Any]) -> Any:
        try:
            values = {
                name: member.build(given) if isinstance(member, _Group) else member.value(given[name])
                for name, member in self.members.items()
            }
            return self.settings(**values)
        except BadSetting as error:
            raise BadInput(error.spelled(flag)) from None


def _with_variable(parameter: Parameter, hint: Any) -> Parameter:
    """A command's own parameter, which if it is an option can also be given as a variable."""
    kind, info = get_args(hint)
    if isinstance(info, OptionInfo):
        info = copy(info)
        info.envvar, info.show_envvar = variable(parameter.name.rstrip("_")), False
    return parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=Annotated[kind, info])


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Give Typer a function in which each dataclass parameter has become its options.

    Every other parameter must be `Annotated[type, typer.Option(...) or typer.Argument(...)]`.
    Fields of one name share one option.
    """
    hints = get_type_hints(function, include_extras=True)
    groups: dict[str, _Group] = {}
    own: dict[str, Parameter] = {}
    for name, parameter in signature(function).parameters.items():
        if is_dataclass(hints[name]):
            preset = None if parameter.default is Parameter.empty else parameter.default
            groups[name] = _Group(hints[name], preset)
        else:
            own[name] = _with_variable(parameter, hints[name])
    flat = own | {option.name: option for group in groups.values() for option in group.parameters()}

    @wraps(function)
    def call(**given: Any) -> None:
        settings = {name: group.build(given) for name, group in groups.items()}
        function(**{name: given[name] for name in own}, **settings)

    call.__signature__ = signature(function).replace(parameters=list(flat.values()))  # type: ignore[attr-defined]
    call.__annotations__ = {name: parameter.annotation for name, parameter in flat.items()}
    return call
