"""Reads the tables that say something about each item: its profit, or its label."""

from dataclasses import replace
from decimal import Decimal
from os import PathLike

from miner.catalog import Catalog
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.columns import Columns
from miner.formats.files.detect import kind_of, open_table
from miner.formats.input_file import opened
from miner.formats.layout import Pricing
from miner.formats.rejection import shown
from miner.formats.tables.column_roles import Header
from miner.formats.tables.local_numbers import read_local_numbers
from miner.formats.tables.table import Column, RowChecks, Table, is_blank, read_text, without_filler


def _load(
    path: str | PathLike[str], role: str, settings: Columns
) -> tuple[list[str], Column, Table, RowChecks]:
    """Each row's item, and the column of `role`."""
    with opened(path, settings.encoding) as source:
        table = open_table(source, kind_of(source, Columns(encoding=settings.encoding)), (), None)
        header = Header(table.header, source.name, {})
        # The orders' own name for their items is as good as an obvious one.
        if settings.item_column in table.header:
            header.chosen["item"] = table.header.index(settings.item_column)
        remedy = "rename the one that is meant"
        if not (header.choose("item", remedy) and header.choose(role, remedy)):
            raise header.refusal(f"needs the columns item and {role}")
        cells = without_filler(table.load([header.chosen["item"], header.chosen[role]]), [0, 1], keys=1)
    checks = RowChecks(cells, table.unit, BadRows(source.name, skip=None))
    names, item = read_text(cells.columns[0], checks)
    checks.settle()
    return [names[code] for code in item.tolist()], cells.columns[1], table, checks


def read_profits(path: str | PathLike[str], settings: Columns | None = None) -> dict[str, Decimal]:
    """The profit of one of each item. `settings` may settle the decimal mark and the encoding."""
    settings = settings or Columns()
    items, column, table, checks = _load(path, "profit", settings)
    try:
        [numbers] = read_local_numbers([column], None, table, checks)
    except BadInput:  # the orders' mark may differ from this file's, so it only settles a doubt
        if settings.decimal_mark is None:
            raise
        [numbers] = read_local_numbers([column], settings.decimal_mark, table, checks)
    checks.reject_blanks(column)
    checks.settle()
    profits: dict[str, Decimal] = {}
    for row, item in enumerate(items):
        if profits.setdefault(item, profit := numbers.decimal(column.codes[row])) != profit:
            raise BadInput(
                f"{checks.place(row)}: {shown(item)} has the profit {profit}, but above has {profits[item]}"
            )
    return profits


def with_profits_read(pricing: Pricing, settings: Columns | None = None) -> Pricing:
    """`pricing` with the table itself, in place of the name of its file."""
    is_file = isinstance(pricing.profits, str | PathLike)
    return replace(pricing, profits=read_profits(str(pricing.profits), settings)) if is_file else pricing


def read_labels(path: str | PathLike[str], settings: Columns | None = None) -> dict[str, str]:
    """The first label that each item has."""
    items, column, _, _ = _load(path, "label", settings or Columns())
    labels: dict[str, str] = {}
    for item, code in zip(items, column.codes.tolist(), strict=True):
        if not is_blank(label := column.values[code]):
            labels.setdefault(item, str(label).strip())
    return labels


def read_catalog(path: str | PathLike[str], settings: Columns | None = None) -> Catalog:
    """Every column of a table with a row for each item."""
    settings = settings or Columns()
    with opened(path, settings.encoding) as source:
        table = open_table(source, kind_of(source, Columns(encoding=settings.encoding)), (), None)
        header = Header(table.header, source.name, {})
        if not header.choose("item", remedy := "rename the one that is meant"):
            raise header.refusal("needs the column item")
        for role in ("label", "cost", "profit"):
            header.choose(role, remedy)
        names = dict(enumerate(table.header)) | {place: role for role, place in header.chosen.items()}
        places = sorted(names, key=lambda place: place != header.chosen["item"])
        cells = without_filler(table.load(places), [0], keys=1)
    checks = RowChecks(cells, table.unit, BadRows(source.name, skip=None))
    items, item = read_text(cells.columns[0], checks)
    catalog = Catalog()
    for place, column in zip(places[1:], cells.columns[1:], strict=True):
        values = column.values
        if names[place] in ("cost", "profit"):
            [numbers] = read_local_numbers([column], None, table, checks)
            values = [
                numbers.decimal(code) if known == known else None for code, known in enumerate(numbers.floats)
            ]
        checks.settle()
        pairs = zip(item.tolist(), column.codes.tolist(), strict=True)
        catalog.fill(names[place], {items[code]: values[value] for code, value in pairs})
    return catalog
