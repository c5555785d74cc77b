"""The options of the commands that read a file of orders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING

from miner.formats.columns import Columns
from miner.formats.layout import Layout, Pricing
from miner.view import View
from worker.cli.output.progress import progress
from worker.cli.terminal import show_notes

if TYPE_CHECKING:
    from miner.batch import Batch
    from miner.formats.input_file import InputFile

FILE_HELP = "CSV, Parquet, xlsx, JSON or SPMF, or a gzip, zip or folder of them; - is standard input."


@dataclass(frozen=True, kw_only=True)
class Reading:
    columns: Columns = field(default=Columns())
    pricing: Pricing = field(default=Pricing())
    layout: Layout = field(default=Layout())

    @property
    def names_streams(self) -> bool:
        return bool(self.columns.stream_column or self.layout.stream_field)

    @property
    def interprets(self) -> bool:
        """Whether any option says how a message is to be understood."""
        return self.names_streams or self != Reading(columns=self.columns)

    def read_for(self, files: Sequence["str | InputFile"], decimals: int, views: Sequence[View]) -> "Batch":
        """With the times and the levels that these views need."""
        from miner.formats.files.read import read_all, request_for

        timed = any(isinstance(view.window, timedelta) or view.query.period for view in views)
        levels = [view.level or "" for view in views]
        show_notes()
        with progress(
            "Reading " + ", ".join(file if isinstance(file, str) else file.name for file in files[:3])
        ):
            return read_all(
                list(files), request_for(self.columns, self.pricing, self.layout, decimals, timed, levels)
            )
