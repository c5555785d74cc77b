"""The options of the commands that read a file of orders."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

from miner.formats.columns import Columns
from miner.formats.layout import Layout, Pricing
from worker.cli.progress import progress
from worker.cli.terminal import show_notes

if TYPE_CHECKING:
    from miner.batch import Batch

FILE_HELP = "Orders as CSV, Parquet, xlsx, JSON Lines or SPMF, plain or gzipped; - is standard input."


@dataclass(frozen=True, kw_only=True)
class Reading:
    columns: Columns = field(default=Columns())
    pricing: Pricing = field(default=Pricing())
    layout: Layout = field(default=Layout())

    def read(self, file: str, decimals: int) -> "Batch":
        from miner.formats.files import read

        groups = (self.columns, self.pricing, self.layout)
        keywords = {option.name: getattr(group, option.name) for group in groups for option in fields(group)}
        show_notes()
        with progress(f"Reading {file}"):
            return read(file, decimals=decimals, **keywords)
