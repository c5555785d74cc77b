"""A settings dataclass as options."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_type_hints

from miner.errors import BadInput, BadSetting
from miner.query import Query
from miner.view import View
from worker.option import Given, Option, flag

# Help and the reference page group options by the dataclass that declares them.
_HEADINGS = {
    "Choice": "Views and streams",
    "Scope": "Views and streams",
    "Options": "Counting",
    "Budget": "Limits of a search",
    "BundleQuery": "The bundle",
    "RulesQuery": "Rules",
    "BundleFilters": "Query",
    "RulesFilters": "Query",
    "TablesOutput": "Output",
    "Columns": "Tables of order lines",
    "Layout": "Message layout",
    "Settings": "The worker",
}


class OptionGroup:
    """An instance given as `preset` changes the defaults. A field called `views` gets the config file's."""

    def __init__(self, settings: Any, preset: Any = None) -> None:
        self._settings = settings
        self._members: dict[str, Option | OptionGroup] = {}
        hints, heading = get_type_hints(settings), _HEADINGS.get(settings.__name__, settings.__name__)
        self._takes_views = "views" in hints
        plain = None if preset is None else settings()
        for field in fields(settings):
            name, hint = field.name, hints[field.name]
            default = field.default if field.default_factory is MISSING else field.default_factory()
            # Comparing with a plain instance leaves out what `__post_init__` fills in by itself.
            if preset is not None and getattr(preset, name) != getattr(plain, name):
                default = getattr(preset, name)
            if "help" in field.metadata:
                self._members[name] = Option(**field.metadata).of(name, hint, default, heading)
            elif is_dataclass(hint):
                self._members[name] = OptionGroup(hint, None if default is MISSING else default)

    def options(self) -> Iterator[Option]:
        for member in self._members.values():
            yield from member.options() if isinstance(member, OptionGroup) else [member]

    def values(self, given: Mapping[str, Given]) -> dict[str, Any]:
        """Of only those options that are given."""
        return {one.name: one.value(given[one.name]) for one in self.options() if one.name in given}

    def build(self, given: Mapping[str, Given], views: tuple[View, ...]) -> Any:
        if self._settings is Query:
            return views[0].query
        try:
            values = {
                name: member.build(given, views)
                if isinstance(member, OptionGroup)
                else member.value(given.get(name))
                for name, member in self._members.items()
            }
            named = tuple(view for view in views if view.name)
            return self._settings(**values, **({"views": named} if self._takes_views else {}))
        except BadSetting as error:
            raise BadInput(
                error.spelled(lambda name: given[name].place if name in given else flag(name))
            ) from None
