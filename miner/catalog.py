"""What is known about each item apart from its sales."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from miner.common.amounts import to_decimal
from miner.common.text import clean_name
from miner.errors import BadInput, BadSetting

AMOUNTS = ("cost", "profit")  # of one unit


class Catalog:
    """For each item: any of `label`, `cost`, `profit`, and further columns such as `category`.

    The mappings that it hands out follow later changes, and `version` rises with each change.

    >>> catalog = Catalog({"tea": {"label": "Green tea", "cost": 1.5, "category": "drinks"}})
    >>> catalog.costs["tea"], catalog.column("category")
    (Decimal('1.5'), {'tea': 'drinks'})
    """

    def __init__(self, items: Mapping[Any, Mapping[str, object]] | None = None) -> None:
        self.labels: dict[str, str] = {}
        self.costs: dict[str, Decimal] = {}
        self.profits: dict[str, Decimal] = {}
        self.version = 0
        self._columns: dict[str, dict[str, Any]] = {
            "label": self.labels,
            "cost": self.costs,
            "profit": self.profits,
        }
        for item, fields in (items or {}).items():
            self.set(item, fields)

    def __repr__(self) -> str:
        return f"<Catalog of {', '.join(self.columns) or 'nothing'}>"

    def __contains__(self, item: str) -> bool:
        return any(item in values for values in self._columns.values())

    @property
    def columns(self) -> list[str]:
        """The columns in which some item has a value."""
        return [name for name, values in self._columns.items() if values]

    @property
    def levels(self) -> dict[str, dict[str, str]]:
        """The further columns, by which items can be grouped and filtered."""
        return {name: self._columns[name] for name in self.columns if name not in ("label", *AMOUNTS)}

    def column(self, name: str) -> dict[str, Any]:
        """The value of each item that has one. The case of `name` does not matter."""
        return self._columns.setdefault(column_key(name), {})

    def set(self, item: object, fields: Mapping[str, object]) -> None:
        """Replace all that is known of an item. Blank text is no value. `BadInput` changes nothing."""
        name = clean_name(item)
        values = {
            column_key(column): _value(name, column_key(column), value) for column, value in fields.items()
        }
        self.remove(name)
        for column, value in values.items():
            if value is not None:
                self.column(column)[name] = value

    def remove(self, item: object) -> None:
        name = clean_name(item)
        for values in self._columns.values():
            values.pop(name, None)
        self.version += 1

    def fill(self, column: str, values: Mapping[Any, object]) -> None:
        """Set one column of many items, and leave their other columns."""
        key = column_key(column)
        read = {clean_name(item): _value(item, key, value) for item, value in values.items()}
        self.column(key).update({item: value for item, value in read.items() if value is not None})
        self.version += 1

    def update(self, other: "Catalog") -> None:
        """Take over each value that `other` has."""
        for column in other.columns:
            self.column(column).update(other.column(column))
        self.version += 1


def column_key(column: str) -> str:
    """Columns are named in any case."""
    return clean_name(column).casefold()


def _value(item: object, column: str, value: Any) -> Decimal | str | None:
    if value is None or not (text := clean_name(value)):
        return None
    if column not in AMOUNTS:
        return text
    try:
        return to_decimal(text, f"the {column} of {str(item)[:60]!r}")
    except BadSetting as error:
        raise BadInput(str(error)) from None
