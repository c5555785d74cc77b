"""Reads a catalog: a table with a row for each item. Tables of labels and of profits are catalogs too."""

from decimal import Decimal
from math import isnan
from os import PathLike

from miner.catalog import AMOUNTS, Catalog
from miner.errors import BadInput
from miner.formats.files.detect import open_table
from miner.formats.infer.header import TableHeader, look_for
from miner.formats.input_file import find_files
from miner.formats.rejection import BadRows, shown
from miner.formats.settings import Columns
from miner.formats.tables.local_numbers import read_local_numbers
from miner.formats.tables.rows import RowChecks, check_text, read_text, without_filler
from miner.formats.tables.table import WHOLE, CodedColumn, InputTable
from miner.formats.values.item_text import is_blank

_HEADERS = {"label": "catalog_label", "cost": "cost", "profit": "catalog_profit"}


def _roles(table: InputTable, item_column: str | None, only: str | None) -> dict[str, int]:
    """The place of the item, and then of each column of the catalog."""
    header = TableHeader(table, has_options=False)
    own = look_for(table.header, item_column)[:1] if item_column else []  # the orders' name for their items
    codes = [place for place in header.like("item") if not header.fits(place, "catalog_label")]
    header.choose("item", own or codes or look_for(table.header, "id") or header.like("item"))
    found = {"item": header.chosen["item"][0]} if "item" in header.chosen else {}
    found |= {
        name: header.chosen[role][0]
        for name, role in _HEADERS.items()
        if only in (None, name) and header.choose(role)
    }
    if "item" not in found or (only and only not in found):
        raise header.refusal(f"needs the columns item and {only}" if only else "needs the column item")
    further = [at for at, name in enumerate(table.header) if name and header.is_free(at) and not only]
    plain = [at for at in further if header.holds_values(at) and tuple not in map(type, header.values(at))]
    return found | {table.header[at]: at for at in plain} | found


def _amounts(
    column: CodedColumn, table: InputTable, mark: str | None, checks: RowChecks
) -> list[Decimal | None]:
    read = read_local_numbers({0: column}, None, table.decimal_point)[0]
    if read.doubtful.any() and mark:  # the orders' mark may not be this file's, so it only settles a doubt
        read = read_local_numbers({0: column}, mark, table.decimal_point)[0]
    read.settle_doubts(checks)
    checks.reject_values(column.codes, read.rejections)
    numbers = read.numbers
    return [None if isnan(number) else numbers.decimal(code) for code, number in enumerate(numbers.floats)]


def _catalog_of(table: InputTable, settings: Columns, only: str | None) -> Catalog:
    """An item's first value counts, but two costs or profits that differ are an error."""
    roles = _roles(table, settings.item_column, only)
    place = roles.pop("item")
    cells = without_filler(next(table.pieces([place, *roles.values()], WHOLE)), [place])
    check_text(cells, cells.columns)
    checks, catalog = RowChecks(cells, BadRows(table.name, skip=None)), Catalog()
    items = read_text(cells.columns[place])
    items.check(checks)
    for role, at in roles.items():
        column = cells.columns[at]
        values = _amounts(column, table, settings.decimal_mark, checks) if role in AMOUNTS else column.values
        if role == only == "profit":
            checks.reject_blanks(column)
        checks.settle()
        found: dict[str, object] = {}
        for row, (item, code) in enumerate(zip(items.codes.tolist(), column.codes.tolist(), strict=True)):
            name, value = items.names[item], values[code]
            if not is_blank(value) and found.setdefault(name, value) != value and role in AMOUNTS:
                raise BadInput(
                    f"{checks.place(row)}: {shown(name)} has the {role} {value}, but above has {found[name]}"
                )
        whole = {name: int(v) for name, v in found.items() if isinstance(v, float) and v.is_integer()}
        catalog.fill(role, found | whole)
    return catalog


def read_catalog(
    path: str | PathLike[str], settings: Columns | None = None, only: str | None = None
) -> Catalog:
    """Every column, or `only` that of one role, which it must then have.

    `settings` are those of the orders. They only settle what this file leaves in doubt.
    """

    def read(encoding: str | None) -> Catalog:
        catalog = Catalog()
        for source in find_files([path], encoding):
            with source.open() as file:
                catalog.update(_catalog_of(open_table(file, Columns(encoding=encoding)), own, only))
        return catalog

    own = settings or Columns()
    try:
        return read(None)
    except BadInput:
        if not own.encoding:
            raise
        return read(own.encoding)


def read_labels(path: str | PathLike[str], settings: Columns | None = None) -> dict[str, str]:
    """The first label that each item has."""
    return read_catalog(path, settings, "label").labels
