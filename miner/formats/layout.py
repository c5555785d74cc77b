"""Where a message keeps each field, and how its lines are priced."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta, timezone, tzinfo
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

from miner.amounts import Number, to_decimal
from miner.errors import BadSetting
from miner.setting import setting


class Condition(NamedTuple):
    """A test of one field of a transaction."""

    field: str
    value: str  # "*" stands for any value but null
    negated: bool


def parse_condition(text: str, name: str) -> Condition:
    """Read `FIELD=VALUE` or `FIELD!=VALUE`."""
    field, equals, value = text.partition("=")
    if not equals or not field.removesuffix("!").strip():
        raise BadSetting(name, f"is {text!r}, but must be FIELD=VALUE, such as status=cancelled")
    return Condition(field.removesuffix("!").strip(), value.strip(), field.endswith("!"))


def parse_zone(name: str) -> tzinfo:
    """Read a zone's name, such as Europe/Paris, or a fixed offset, such as +05:30."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    if match := re.fullmatch(r"([+-])([01]\d):?([0-5]\d)?", name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(offset if match[1] == "+" else -offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadSetting(
            "timezone", f"is {name!r}, but must be a zone such as Europe/Paris, or +05:30"
        ) from None


@dataclass(frozen=True, kw_only=True)
class Pricing:
    """How a line gets its amount."""

    profits: Path | str | Mapping[str, Number] | None = setting(
        None, "A table with the columns item and profit, to price quantities.", metavar="FILE", parse=Path
    )
    amount_scale: Number = setting(
        1, "Multiply utilities, prices and costs by this: 0.01 reads cents.", metavar="FACTOR"
    )
    max_amount: Number = setting(10**9, "A line worth more than this is bad input.", metavar="AMOUNT")

    def __post_init__(self) -> None:
        for name in ("amount_scale", "max_amount"):
            if to_decimal(getattr(self, name), name) <= 0:
                raise BadSetting(name, f"is {getattr(self, name)}, but must be above 0")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Dotted paths to the fields of a message. An empty path means that there is no such field."""

    id_field: str = setting("id", "Where a transaction has its id.", metavar="PATH")
    time_field: str = setting("time", "Where a transaction has its time.", metavar="PATH")
    op_field: str = setting("op", "Where a transaction says add, replace or cancel.", metavar="PATH")
    items_field: str = setting("items", "Where a transaction has its lines.", metavar="PATH")
    item_field: str = setting("item", "Where a line has its item.", metavar="PATH")
    quantity_field: str = setting("quantity", "Where a line has its quantity.", metavar="PATH")
    price_field: str = setting("price", "Where a line has its unit price.", metavar="PATH")
    cost_field: str = setting("cost", "Where a line has its unit cost.", metavar="PATH")
    utility_field: str = setting("utility", "Where a line has its whole amount.", metavar="PATH")
    cancel_when: Collection[str] = setting(
        (),
        "Read such a transaction as a cancel. VALUE * is anything but null; != negates. Repeatable.",
        metavar="FIELD=VALUE",
    )
    skip_when: Collection[str] = setting(
        (),
        "Ignore such a transaction. VALUE * is anything but null; != negates. Repeatable.",
        metavar="FIELD=VALUE",
    )
    stream_field: str | None = setting(
        None, "Keep a pattern set for each value of this field, such as a store.", metavar="PATH"
    )
    timezone: str = setting("UTC", "The zone of times that name none.", metavar="ZONE")
    schema_registry: str | None = setting(
        None, "Read Avro with the schemas of this registry. Needs iihum[avro].", metavar="URL"
    )

    def __post_init__(self) -> None:
        parse_zone(self.timezone)
        for name in ("cancel_when", "skip_when"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
            for text in getattr(self, name):
                parse_condition(text, name)

    @property
    def amount_fields(self) -> tuple[str, str, str, str]:
        return self.utility_field, self.quantity_field, self.price_field, self.cost_field

    @property
    def transaction_keys(self) -> tuple[str, str]:
        """A message with either is one order, and a field named `transactions` in it is its own affair."""
        return self.items_field.partition(".")[0], self.op_field.partition(".")[0]
