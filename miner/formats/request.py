"""What a caller asks of the readers of files."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from miner.catalog import Catalog
from miner.errors import BadInput, BadSetting
from miner.formats.columns import SHAPES, Columns
from miner.formats.layout import Layout, Pricing, is_given
from miner.formats.questions import Keywords, typed
from miner.formats.roles import field_setting

log = logging.getLogger("miner")

Progress = Callable[[int, int], object]  # takes how much of the input is done, and of how much

_OF_MESSAGES = ("orders_field", "items_field", "op_field", "version_field")
_OF_TABLES = (
    "subtotal_column",
    "kind_column",
    "no_header",
    "item_separator",
    "decimal_mark",
    "date_order",
    "sheet",
)


@dataclass(frozen=True)
class Request:
    """All that a caller says about how orders are read."""

    columns: Columns
    pricing: Pricing  # with its catalog read
    layout: Layout
    decimals: int
    timed: bool  # whether every order must have a time
    levels: Sequence[str]  # columns that will stand in for items; "" if the items are needed too
    shares_conditions: bool = False  # with a topic, whose fields need not be columns

    def __post_init__(self) -> None:
        if self.columns.input_format in SHAPES and not self.catalog.profits:
            object.__setattr__(self, "pricing", replace(self.pricing, count=True))

    @property
    def catalog(self) -> Catalog:
        return self.pricing.read_catalog

    def with_options(self, options: Keywords) -> Self:
        groups: dict[str, Any] = {}
        for name in ("columns", "pricing", "layout"):
            group = getattr(self, name)
            own = {field.name for field in fields(group)} & options.keys()
            groups[name] = replace(group, **{key: options[key] for key in own})
        return replace(self, **groups)

    def named_columns(self) -> dict[str, tuple[str, ...]]:
        """By role. A field option names a column too, unless the fields are a topic's."""
        paths = self.layout.named()
        if self.shares_conditions:
            paths = {role: path for role, path in paths.items() if role == "stream"}
        return {role: (path,) if path else () for role, path in paths.items()} | self.columns.named()

    def option_for(self, role: str) -> str:
        """The option by which a role's column was named."""
        setting = f"{role}_column" if role in self.columns.named() else field_setting(role)
        return "--" + setting.replace("_", "-")

    def message_layout(self) -> Layout:
        """The layout, in which a column option names a field too."""
        for level in () if self.shares_conditions else filter(None, self.levels):
            if level.casefold() not in (*self.catalog.columns, "label"):
                raise BadInput(
                    f"--level does not read a field of messages; give a --catalog with the column {level}, "
                    f"or `{typed({'item_field': level})}` in place of --level"
                )
        return replace(self.layout, **fields_named_by(self.columns, self.layout))

    def warn_of_unused(self, name: str, is_table: bool) -> None:
        """Of the options that are for the other kind of file."""
        unused: Iterable[str] = (option for option in _OF_TABLES if getattr(self.columns, option))
        if is_table:
            paths = {option: getattr(self.layout, option) for option in _OF_MESSAGES}
            unused = (option for option, path in paths.items() if path and is_given(path))
        for option in () if self.shares_conditions else unused:
            kind = "messages" if is_table else "tables"
            log.warning("--%s is for %s, so it has no effect on %s", option.replace("_", "-"), kind, name)


def fields_named_by(columns: Columns, layout: Layout) -> dict[str, Any]:
    """The field options that only their column options give."""
    paths, given = {}, layout.named()
    for role, names in columns.named().items():
        if role not in given and hasattr(layout, field_setting(role)):
            if len(names) > 1:
                raise BadSetting("order_column", "names several columns, but a message's id is one field")
            paths[field_setting(role)] = "".join(names)
    return paths
