"""How a file of orders is read."""

import codecs
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_type_hints

from miner.errors import BadSetting
from miner.setting import setting

InputFormat = Literal["spmf", "jsonl", "csv", "parquet", "xlsx"]


def _column(holds: str) -> Any:
    return setting(None, f"The column with {holds}", metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The columns of a table of order lines, and whatever else a file may leave open."""

    order_column: str | None = _column("the order's id. Default: the obvious one.")
    item_column: str | None = _column("the item. Default: the obvious one.")
    time_column: str | None = _column("the order's time. Default: the obvious one, if any.")
    utility_column: str | None = _column("what a whole line earns.")
    quantity_column: str | None = _column("a line's quantity.")
    price_column: str | None = _column("the price of one unit.")
    cost_column: str | None = _column("the cost of one unit, to take off its price.")
    stream_column: str | None = _column("the stream, such as a store.")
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
        hints = get_type_hints(Columns)
        for name in ("input_format", "decimal_mark", "date_order"):
            choices = get_args(get_args(hints[name])[0])
            if (value := getattr(self, name)) not in (None, *choices):
                raise BadSetting(name, f"is {value!r}, but must be one of {', '.join(choices)}")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise BadSetting("encoding", f"is {self.encoding!r}, which is not a known encoding") from None

    def named(self) -> dict[str, str]:
        """The names that were given, by role: "order", "item" and so on."""
        given = {name: value for name, value in vars(self).items() if name.endswith("_column") and value}
        return {name.removesuffix("_column"): str(value) for name, value in given.items()}
