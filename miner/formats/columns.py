"""How a file of orders is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from miner.common.setting import check_settings, setting
from miner.errors import BadSetting
from miner.formats.roles import ROLES

InputFormat = Literal["spmf", "jsonl", "csv", "parquet", "xlsx", "baskets", "one-hot"]
SHAPES = ("baskets", "one-hot")  # these have no amounts, and may be saved as any kind of table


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
        for name in ("order_column", "sheet"):
            given = getattr(self, name)
            names = () if given is None else [given] if isinstance(given, str | int) else given
            object.__setattr__(self, name, tuple(str(one) for one in names if one != ""))
        check_settings(self)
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
