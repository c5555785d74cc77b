"""The parameters of requests. They are settings, so they are declared, read and described as options are."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Literal, get_type_hints
from urllib.parse import parse_qsl

from miner.common.setting import check_settings, choices_of, setting
from miner.errors import BadInput, BadSetting
from worker.option import Given, Option
from worker.text import did_you_mean

MAX_PARAMETERS = 1000
MAX_LISTED = 1000

_TYPES = {bool: "boolean", int: "integer", float: "number"}

Values = dict[str, Any]  # those that were given, by name


@dataclass(frozen=True, kw_only=True)
class ViewParameters:
    view: str | None = setting(None, "One of /v1/views. Default: the first.")


@dataclass(frozen=True, kw_only=True)
class DownloadParameters:
    format: Literal["json", "csv", "xlsx", "html"] = setting("json", "Any but json is a file to save.")


@dataclass(frozen=True, kw_only=True)
class PatternParameters(DownloadParameters):
    explain: bool = setting(False, "Add each pattern's lift, and what each of its items earns.")
    replace_query: bool = setting(False, "Take only the query given here, and none of the view's.")


@dataclass(frozen=True, kw_only=True)
class CartParameters:
    item: tuple[str, ...] = setting((), "An item in the cart. Repeatable.")
    k: int = setting(5, "How many suggestions to give, up to 100.")
    by: Literal["chance", "earnings"] = setting(
        "chance", "Rank by the chance that a suggestion is bought, or by the money that it should add."
    )


@dataclass(frozen=True, kw_only=True)
class LookupParameters:
    q: str = setting("", "Only those that hold each of these words, in any case.")
    limit: int = setting(100, f"The most to list, up to {MAX_LISTED:,}.", min=1, max=MAX_LISTED)

    def __post_init__(self) -> None:
        check_settings(self)


@cache
def _options(groups: tuple[type, ...]) -> dict[str, tuple[int, Option]]:
    """By name: the number of its dataclass, and the option."""
    return {
        field.name: (number, Option(**field.metadata).of(field.name, hints[field.name], field.default))
        for number, (group, hints) in enumerate(zip(groups, map(get_type_hints, groups), strict=True))
        for field in fields(group)
        if "help" in field.metadata
    }


def read_parameters(query_string: bytes, groups: tuple[type, ...]) -> list[Values]:
    """The values for each settings dataclass. A blank one, as a form sends, is not given."""
    options = _options(groups)
    try:
        pairs = parse_qsl(query_string.decode(), True, errors="strict", max_num_fields=MAX_PARAMETERS)
    except UnicodeDecodeError:
        raise BadInput("the address is not percent-encoded UTF-8") from None
    except ValueError:
        raise BadInput(f"there are more than {MAX_PARAMETERS:,} parameters") from None
    texts: dict[str, list[str]] = {}
    for name, text in pairs:
        if name not in options:
            hint = did_you_mean(name[:100], options) or f"; there are {', '.join(options) or 'none'}"
            raise BadInput(f"there is no parameter {name[:100]!r}{hint}")
        if text or options[name][1].is_flag:
            texts.setdefault(name, []).append(text or "true")
    values: list[Values] = [{} for _ in groups]
    for name, given in texts.items():
        number, option = options[name]
        if len(given) > 1 and not option.repeats:
            raise BadSetting(name, f"takes one value, but was given {len(given)} times")
        values[number][name] = option.value(Given(given, name))
    return values


def describe_parameters(groups: tuple[type, ...]) -> Iterator[dict[str, Any]]:
    """As OpenAPI has them."""
    for name, (_, option) in _options(groups).items():
        yield {"name": name, "in": "query", "description": option.help, "schema": _schema(option)}


def _schema(option: Option) -> dict[str, Any]:
    if option.repeats:
        return {"type": "array", "items": {"type": "string"}}
    if choices := choices_of(option.kinds):
        return {"type": "string", "enum": choices}
    types = sorted({_TYPES.get(kind, "string") for kind in option.kinds})
    return {"type": types[0]} if len(types) == 1 else {"anyOf": [{"type": name} for name in types]}
