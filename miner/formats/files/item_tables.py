"""Reads a catalog: a table with a row for each item. Tables of labels and of profits are catalogs too."""

from dataclasses import replace
from os import PathLike

from miner.catalog import Catalog
from miner.errors import BadInput, BadSetting
from miner.formats.layout import Pricing
from miner.formats.settings import Columns

Path = str | PathLike[str]


def read_catalog(path: Path, settings: Columns | None = None, only: str | None = None) -> Catalog:
    """Every column, or `only` that of one role, which it must then have.

    `settings` are those of the orders. They only settle what this file leaves in doubt.
    """
    from miner.formats.files.catalog_table import catalog_of
    from miner.formats.files.detect import open_table
    from miner.formats.input_file import find_files

    def read(encoding: str | None) -> Catalog:
        catalog = Catalog()
        for source in find_files([path], encoding):
            with source.open() as file:
                catalog.update(catalog_of(open_table(file, Columns(encoding=encoding)), own, only))
        return catalog

    own = settings or Columns()
    try:
        return read(None)
    except BadInput:
        if not own.encoding:
            raise
        return read(own.encoding)


def read_labels(path: Path, settings: Columns | None = None) -> dict[str, str]:
    """The first label that each item has."""
    return read_catalog(path, settings, "label").labels


def with_profits_read(pricing: Pricing, settings: Columns | None = None) -> Pricing:
    """`pricing` with one `Catalog` for its catalog and its profits, in place of the names of files."""
    given, profits = pricing.catalog, pricing.profits
    if profits is None and (given is None or isinstance(given, Catalog)):
        return pricing
    catalog = Catalog()
    if given is not None:
        catalog.update(given if isinstance(given, Catalog) else read_catalog(given, settings))
    if isinstance(profits, str | PathLike):
        catalog.update(read_catalog(profits, settings, "profit"))
    elif profits is not None:
        catalog.fill("profit", profits)
    if profits is not None and not catalog.profits:
        raise BadSetting("profits", "has no items")
    return replace(pricing, catalog=catalog, profits=None)
