"""Reads the TOML file of --config: options as keys, and views."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from miner.common.text import some
from miner.errors import BadInput, BadSetting
from miner.options import Options
from miner.query import Query
from miner.view import View
from worker.cli.options.groups import OptionGroup
from worker.option import Given, Option, flag, key
from worker.text import did_you_mean

_MOST_BYTES = 2**20


Keys = Mapping[str, Given]  # by the option's name


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    given: dict[str, Given] = field(default_factory=dict)
    views: dict[str, dict[str, Given]] = field(default_factory=dict)

    def build_views(self, asked: Keys, picked: str | None, typed: Keys) -> tuple[View, ...]:
        """The file's views or the `picked` one or, if it has none, one without a name.

        `asked` is what options and variables say. A view's own keys win over that, but for `top_k`, and
        for what was `typed` about the view that is picked.
        """
        if not self.views:
            return (_build_view("", self.given, asked),)
        if picked is not None and picked not in self.views:
            raise BadInput(f"{self.path} has no view {picked!r}; it has {some(list(self.views))}")
        winning = {"top_k", *(() if picked is None else typed)}
        return tuple(
            _build_view(
                name,
                self.given | table,
                {key: one for key, one in asked.items() if key not in table or key in winning},
            )
            for name, table in self.views.items()
            if picked in (None, name)
        )


def read_config(path: Path, own: Collection[Option], every: Callable[[], Collection[Option]]) -> Config:
    """One file serves all commands, so a key may be any of `every` option, not just the command's `own`."""
    table = _load(path)
    views = table.pop("views", {})
    if not isinstance(views, dict) or not all(isinstance(view, dict) for view in views.values()):
        raise BadInput(f"{path}: each view must be a table with a name, such as [views.hour]")
    is_own = table.keys() <= {key(option.name) for option in own}
    options = [option for option in (own if is_own else [*every(), *own]) if option.name != "config"]
    keys = ", ".join(map(key, _view_options()))
    note = f" A view takes {keys}; other keys go above the first view."
    if "" in views:
        raise BadInput(f"{path}: a view's name is empty")
    return Config(
        path,
        _given(table, options, str(path)),
        {
            name: _given(view, _view_options().values(), f"{path}, view {name}", note)
            for name, view in views.items()
        },
    )


def _build_view(name: str, stated: Keys, asked: Keys) -> View:
    """What is `asked` changes the query that the file has `stated`, as any question does."""
    given, queries = {**stated, **asked}, OptionGroup(Query)
    try:
        scope = {part: _view_options()[part].value(given.get(part)) for part in ("window", "level", "total")}
        own, changes = queries.values(stated), queries.values(asked)
        return View(
            name=name, query=Query(**own).changed(**changes) if name or own else Query(**changes), **scope
        )
    except BadSetting as error:
        raise BadInput(
            error.spelled(lambda part: given[part].place if part in given else flag(part))
        ) from None


@cache
def _view_options() -> dict[str, Option]:
    window = next(option for option in OptionGroup(Options).options() if option.name == "window")
    scope = [window, Option().of("level", str, None), Option().of("total", bool, False)]
    return {option.name: option for option in (*OptionGroup(Query).options(), *scope)}


def _load(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise BadInput(f"it has over {_MOST_BYTES:,} bytes")
        return tomllib.loads(content.decode("utf-8-sig"), parse_float=lambda text: text.replace("_", ""))
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} cannot be read as TOML: {error}") from None


def _given(
    table: Mapping[str, Any], options: Collection[Option], where: str, note: str = ""
) -> dict[str, Given]:
    known, given = {key(option.name): option for option in options}, {}
    for name, value in table.items():
        if name not in known:
            raise BadInput(f"{where}: unknown key {name!r}{did_you_mean(name, known) or '.'}{note}")
        option, place = known[name], f"{where}: {name}"
        values = value if isinstance(value, list) else [value]
        if isinstance(value, list) and not option.repeats:
            raise BadInput(f"{place} takes one value, not a list")
        if any(isinstance(each, list | dict) or (isinstance(each, bool) > option.is_flag) for each in values):
            raise BadInput(f"{place} has the wrong kind of value; give one as you would for {option.usage}")
        given[option.name] = Given(list(map(str, values)), place)
    return given
