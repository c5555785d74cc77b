"""What a caller says about how files of orders are read."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from miner.catalog import Catalog
from miner.common.setting import check_settings, setting
from miner.errors import BadInput, BadSetting, Keywords, option, typed
from miner.formats.layout import Layout, Pricing, is_given, parse_condition
from miner.formats.roles import ROLES, field_setting
from miner.query import Filters

if TYPE_CHECKING:
    from miner.formats.messages.parsing import Registry

log = logging.getLogger("miner")

InputFormat = Literal["spmf", "jsonl", "csv", "parquet", "xlsx", "baskets", "one-hot"]
SHAPES = ("baskets", "one-hot")  # these have no amounts, and may be saved as any kind of table


Progress = Callable[[int, int], object]  # takes how much of the input is done, and of how much

_OF_MESSAGES = ("orders_field", "items_field", "op_field", "version_field", "schema_registry")
_OF_TABLES = (
    *("subtotal_column", "kind_column", "no_header", "item_separator"),
    *("decimal_mark", "date_order", "sheet"),
)


def _column(role: str) -> Any:
    return setting(None, f"The column with {ROLES[role].holds}.", metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The columns of a table of order lines, and whatever else a file may leave open.

    A column that is not named is looked for. An empty name means that the table has no such column.
    """

    order_column: Sequence[str] = setting(
        (), f"The column with {ROLES['order'].holds}. Repeat it for an id of several columns.", metavar="NAME"
    )
    item_column: str | None = _column("item")
    label_column: str | None = _column("label")
    time_column: str | None = _column("time")
    utility_column: str | None = _column("utility")
    quantity_column: str | None = _column("quantity")
    kept_column: str | None = _column("kept")
    returned_column: str | None = _column("returned")
    price_column: str | None = _column("price")
    cost_column: str | None = _column("cost")
    discount_column: str | None = _column("discount")
    order_discount_column: str | None = _column("order_discount")
    subtotal_column: str | None = _column("subtotal")
    tax_column: str | None = _column("tax")
    order_tax_column: str | None = _column("order_tax")
    stream_column: str | None = _column("stream")
    customer_column: str | None = _column("customer")
    currency_column: str | None = _column("currency")
    status_column: str | None = _column("status")
    kind_column: str | None = _column("kind")
    return_when: Sequence[str] = setting(
        (),
        "Such a row of a table is a return, and counts against the sales though its numbers are positive. "
        "Repeatable.",
        metavar="FIELD=VALUE",
    )
    no_header: bool = setting(False, "The first row is data. Columns are named by number, from 1.")
    item_separator: str | None = setting(
        None, "The item column lists several items, with this between them. Needs --count.", metavar="TEXT"
    )
    skip_bad_rows: bool = setting(
        False, "Leave out a file's bad rows and report how many, instead of stopping."
    )
    input_format: InputFormat | None = setting(None, "The kind of file. Default: told from its content.")
    decimal_mark: Literal["point", "comma"] | None = setting(
        None, "The decimal mark, where a table does not show whether 1,234 is over a thousand."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(
        None, "The order of day, month and year, where a table does not show what 01/02/27 means."
    )
    encoding: str | None = setting(
        None, "The encoding of text that is not UTF-8, such as cp1251.", metavar="NAME"
    )
    sheet: Sequence[str] = setting((), "A sheet of a workbook that holds orders. Repeatable.", metavar="NAME")

    def __post_init__(self) -> None:
        for name in ("order_column", "sheet", "return_when"):
            given = getattr(self, name)
            names = () if given is None else [given] if isinstance(given, str | int) else given
            object.__setattr__(self, name, tuple(str(one) for one in names if one != ""))
        check_settings(self)
        for text in self.return_when:
            parse_condition(text, "return_when")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise BadSetting("encoding", f"is {self.encoding!r}, which is not a known encoding") from None

    def named(self) -> dict[str, tuple[str, ...]]:
        """The columns that were named, by role. A role that was said to have none has an empty tuple."""
        named = {"order": tuple(self.order_column)} if self.order_column else {}
        for role in ROLES:
            if role != "order" and (name := getattr(self, f"{role}_column", None)) is not None:
                named[role] = (str(name),) if name != "" else ()
        return named


@dataclass(frozen=True)
class ReadSettings:
    """All that a caller says about how orders are read."""

    columns: Columns
    pricing: Pricing  # with its catalog read
    layout: Layout
    decimals: int
    timed: bool  # whether every order must have a time
    levels: Sequence[str]  # columns that will stand in for items; "" if the items are needed too
    filters: Sequence[Filters] = ()  # the columns that they name are read too, where a table has them
    offers_columns: bool = False  # and so is every other column that describes the items
    shares_conditions: bool = False  # with a topic, whose fields need not be columns
    for_topic: bool = False  # a worker needs the quantities, and a cancel of each order that is void
    open_registry: Callable[[str], "Registry"] | None = None  # by its URL; the library has no client of one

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

    def conditions(self) -> dict[str, Collection[str]]:
        """Those that were given, by setting."""
        given = {name: getattr(self.layout, name) for name in ("skip_when", "cancel_when", "skip_line_when")}
        given["return_when"] = self.columns.return_when
        return {name: texts for name, texts in given.items() if texts}

    def option_for(self, role: str) -> str:
        """The option by which a role's column was named."""
        return option(f"{role}_column" if role in self.columns.named() else field_setting(role))

    def message_layout(self) -> Layout:
        """The layout, in which a column option names a field too."""
        if self.columns.return_when:
            raise BadSetting("return_when", "is for tables; in a message, a return has a negative quantity")
        for level in () if self.shares_conditions else filter(None, self.levels):
            if level.casefold() not in (*self.catalog.columns, "label"):
                raise BadInput(
                    f"{option('level')} does not read a field of messages; give a {option('catalog')} with "
                    f"the column {level}, or `{typed({'item_field': level, 'label_field': ''})}` in its place"
                )
        return replace(self.layout, **fields_named_by(self.columns, self.layout))

    def warn_of_unused(self, name: str, is_table: bool, *others: str) -> None:
        """Of the options that are for the other kind of file, and of `others`."""
        if is_table:
            unused = [one for one in _OF_MESSAGES if (path := getattr(self.layout, one)) and is_given(path)]
            unused += ["key_format"] * (self.layout.key_format != "auto")
        else:
            unused = [one for one in _OF_TABLES if getattr(self.columns, one)]
        why = f": it is for {'messages' if is_table else 'tables'}"
        for given in () if self.shares_conditions else [*unused, *others]:
            log.warning("%s has no effect on how %s is read%s", option(given), name, why * (given in unused))


def fields_named_by(columns: Columns, layout: Layout) -> dict[str, Any]:
    """The field options that only their column options give."""
    paths, given = {}, layout.named()
    for role, names in columns.named().items():
        if role not in given and hasattr(layout, field_setting(role)):
            if len(names) > 1:
                raise BadSetting("order_column", "names several columns, but a message's id is one field")
            paths[field_setting(role)] = "".join(names)
    return paths
