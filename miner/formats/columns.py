"""How a file of orders is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_type_hints

from miner.errors import BadSetting
from miner.setting import setting

InputFormat = Literal["spmf", "jsonl", "csv", "parquet", "xlsx", "baskets", "one-hot"]
SHAPES = ("baskets", "one-hot")  # these have no amounts, and may be saved as any kind of table


def _column(holds: str) -> Any:
    return setting(None, f"The column with {holds}", metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The columns of a table of order lines, and whatever else a file may leave open.

    An empty name means that the table has no such column.
    """

    order_column: Sequence[str] = setting(
        (),
        "The column with the order's id. Repeat it for an id of several columns. Default: the obvious one.",
        metavar="NAME",
    )
    item_column: str | None = _column("the item. Default: the obvious one.")
    time_column: str | None = _column("the order's time. Default: the obvious one, if any.")
    utility_column: str | None = _column("what a whole line earns.")
    quantity_column: str | None = _column("a line's quantity.")
    price_column: str | None = _column("the price of one unit.")
    cost_column: str | None = _column("the cost of one unit, to take off its price.")
    discount_column: str | None = _column("a line's discount: money or a share. Default: the obvious one.")
    order_discount_column: str | None = _column("an order's discount. Default: the obvious one.")
    subtotal_column: str | None = _column("what an order's lines come to. They are lowered to it, by value.")
    stream_column: str | None = _column("the stream, such as a store.")
    customer_column: str | None = _column("the buyer's id. Default: the obvious one, if any.")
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
    sheet: str | None = setting(None, "The sheet of a workbook that holds the orders.", metavar="NAME")

    def __post_init__(self) -> None:
        given: Any = () if self.order_column is None else self.order_column
        names = [given] if isinstance(given, str | int) else given
        object.__setattr__(self, "order_column", tuple(str(name) for name in names if name != ""))
        hints = get_type_hints(Columns)
        for name in ("input_format", "decimal_mark", "date_order"):
            choices = get_args(get_args(hints[name])[0])
            if (value := getattr(self, name)) not in (None, *choices):
                raise BadSetting(name, f"is {value!r}, but must be one of {', '.join(choices)}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise BadSetting("encoding", f"is {self.encoding!r}, which is not a known encoding") from None

    def named(self) -> dict[str, str]:
        """The names that were given, by role: "item", "price" and so on. The order's are not among them."""
        given = {name: value for name, value in vars(self).items() if name.endswith("_column")}
        del given["order_column"]
        return {
            name.removesuffix("_column"): str(value) for name, value in given.items() if value is not None
        }
