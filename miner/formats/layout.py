"""Where a message keeps each field, and how its lines are priced."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from miner.catalog import Catalog
from miner.common.amounts import Number, to_decimal
from miner.common.setting import check_settings, setting
from miner.common.times import parse_zone
from miner.errors import BadSetting
from miner.formats.presets import PLAIN, PLAIN_LINES, PRESETS, Preset
from miner.formats.roles import ROLES, field_setting

KeyFormat = Literal["auto", "text", "int", "uuid", "hex"]
DiscountForm = Literal["money", "share", "percent", "unit"]  # the last is money off each unit

_NO_PRESET = Preset({})


class Default(str):
    """A path that the user did not give."""


def is_given(path: str) -> bool:
    return not isinstance(path, Default)


class Condition(NamedTuple):
    """A test of one field of a transaction or a line."""

    field: str
    value: str  # "*" alone is any value but null; within text it is any run of characters, and \* is a star
    negated: bool

    def __str__(self) -> str:
        field = re.sub(r"[\\=]|!$", r"\\\g<0>", self.field)
        return f"{field}{'!' * self.negated}={self.value}"


def condition(field: str, value: object, negated: bool = False) -> str:
    """The text of the condition that a field has just this value."""
    return str(Condition(field, re.sub(r"\*|\\(?=[\\*=!])", r"\\\g<0>", str(value).strip()), negated))


def parse_condition(text: str, name: str) -> Condition:
    """Read `FIELD=VALUE` or `FIELD!=VALUE`. A backslash makes the sign after it an ordinary character."""
    parts = re.fullmatch(r"((?:\\.|[^\\=])*?)(!?)=(.*)", text, re.DOTALL)
    if not parts or not parts[1].strip():
        raise BadSetting(name, f"is {text!r}, but must be FIELD=VALUE, such as status=cancelled")
    return Condition(re.sub(r"\\([\\*=!])", r"\1", parts[1].strip()), parts[3].strip(), bool(parts[2]))


@dataclass(frozen=True, kw_only=True)
class Pricing:
    """How a line gets its amount."""

    catalog: Path | str | Catalog | None = setting(
        None,
        "A table of items, with any of label, cost, profit, and further columns such as category.",
        metavar="FILE",
        parse=Path,
    )
    profits: Path | str | Mapping[str, Number] | None = setting(
        None, "A table with the columns item and profit, to price quantities.", metavar="FILE", parse=Path
    )
    count: bool = setting(False, "A line earns its quantity, or 1. For data with no prices.")
    gross: bool = setting(False, "Take no discounts off, and count cancelled and refunded sales too.")
    discount_as: DiscountForm | None = setting(
        None, "What a discount such as 0.25 is, where the data does not show it. Unit is money off each unit."
    )
    currency: str | None = setting(None, "Count only the orders in this currency.", metavar="CODE")
    amount_scale: Number = setting(
        1, "Multiply utilities, prices and costs by this: 0.01 reads cents.", metavar="FACTOR"
    )
    max_amount: Number = setting(10**9, "A line worth more than this is bad input.", metavar="AMOUNT")

    def __post_init__(self) -> None:
        for name in ("amount_scale", "max_amount"):
            if to_decimal(getattr(self, name), name) <= 0:
                raise BadSetting(name, f"is {getattr(self, name)}, but must be above 0")
        check_settings(self)
        if self.count and self.profits is not None:
            raise BadSetting("count", "and {} both say what a line earns; give one of them", "profits")

    @cached_property
    def read_catalog(self) -> Catalog:
        """The catalog with the profits, once `with_profits_read` has read any files."""
        assert isinstance(self.catalog, Catalog | None), "a file is read first"
        catalog = Catalog() if self.catalog is None else self.catalog
        if isinstance(self.profits, Mapping):
            catalog.fill("profit", self.profits)
        return catalog


def _path(name: str, help: str) -> Any:
    """A path that is filled in from the preset unless it is given."""
    return setting(None, f"{help} Default: {PLAIN[name] or 'none'}.", metavar="PATH")


def _field(role: str) -> Any:
    return _path(field_setting(role), f"The field with {ROLES[role].holds}.")


def _conditions(help: str) -> Any:
    return setting((), f"{help} In VALUE, * is any text; != negates. Repeatable.", metavar="FIELD=VALUE")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Dotted paths to the fields of a message. An empty path means that there is no such field."""

    layout: Literal["shopify", "woocommerce", "square", "segment", "ga4"] | None = setting(
        None, "All the field options for this source. Any can be overridden."
    )
    orders_field: str = _path("orders_field", "Where a message or document has its list of orders.")
    id_field: str = _field("order")
    time_field: str = _field("time")
    op_field: str = _path("op_field", "Where an order says add, replace or cancel.")
    version_field: str = _path("version_field", "A number or time by which an older message is ignored.")
    currency_field: str = _field("currency")
    customer_field: str = _field("customer")
    order_discount_field: str = _field("order_discount")
    order_tax_field: str = _field("order_tax")
    status_field: str = _field("status")
    items_field: str = _path("items_field", "Where an order has its lines.")
    item_field: str = _field("item")
    label_field: str = _field("label")
    quantity_field: str = _field("quantity")
    kept_field: str = _field("kept")
    returned_field: str = _field("returned")
    price_field: str = _field("price")
    cost_field: str = _field("cost")
    discount_field: str = _field("discount")
    tax_field: str = _field("tax")
    utility_field: str = _field("utility")
    lines: bool = setting(False, "Each message is one line of the order that --id-field names.")
    line_id_field: str = _path("line_id_field", "With --lines, where a line has its own id.")
    cancel_when: Collection[str] = _conditions("Read such an order as a cancel.")
    skip_when: Collection[str] = _conditions("Ignore such an order.")
    skip_line_when: Collection[str] = _conditions("Leave such a line out of its order.")
    literal_items: bool = setting(False, "Take a placeholder such as NA or -- for a real item or id.")
    stream_field: str | None = setting(None, f"The field with {ROLES['stream'].holds}.", metavar="PATH")
    key_format: KeyFormat = setting("auto", "How message keys are written, where they name streams or ids.")
    timezone: str = setting("UTC", "The zone of times that name none.", metavar="ZONE")
    schema_registry: str | None = setting(
        None, "Read Avro or Protobuf with the schemas of this registry. Needs an extra.", metavar="URL"
    )

    def __post_init__(self) -> None:
        parse_zone(self.timezone)
        check_settings(self)
        for name, path in (PLAIN | (PLAIN_LINES if self.lines else {}) | self.preset.paths).items():
            if getattr(self, name) is None or not is_given(getattr(self, name)):
                object.__setattr__(self, name, Default(path))
        for name in ("cancel_when", "skip_when", "skip_line_when"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
            for text in getattr(self, name):
                parse_condition(text, name)
        if not self.items_field and not self.lines:
            complaint = "is empty, but an order needs lines; if each message is one line, give {}"
            raise BadSetting("items_field", complaint, "lines")
        if self.lines and self.layout:
            raise BadSetting("layout", "is for whole orders, and so cannot go with {}", "lines")
        if self.lines and not self.id_field:
            raise BadSetting("id_field", "is empty, but {} needs it to find each line's order", "lines")
        for name in ("order_discount_field", "order_tax_field"):
            if self.lines and getattr(self, name):
                raise BadSetting(name, "needs whole orders, and so cannot go with {}", "lines")
        if self.line_id_field and not self.lines:
            raise BadSetting("line_id_field", "needs {}", "lines")

    @property
    def preset(self) -> Preset:
        return PRESETS[self.layout] if self.layout else _NO_PRESET

    def named(self) -> dict[str, str]:
        """The paths that were given, by role."""
        paths = {role: getattr(self, field_setting(role), None) for role in ROLES}
        return {role: path for role, path in paths.items() if path is not None and is_given(path)}
