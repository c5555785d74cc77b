"""How a command writes its results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from miner.errors import BadSetting
from miner.formats.columns import Columns
from miner.query import Query
from miner.setting import setting
from worker.cli.options import Option

MAX_ROWS = 10_000


@dataclass(frozen=True, kw_only=True)
class Display:
    """What a table shows."""

    labels: Path | None = setting(
        None, "A table with the columns item and label, for display names.", metavar="FILE"
    )
    rows: int | None = setting(
        None, "Most rows in a table. Default: the top K, else 100; live, what fits.", metavar="N"
    )

    def __post_init__(self) -> None:
        if self.rows is not None and not 1 <= self.rows <= MAX_ROWS:
            raise BadSetting(
                "rows", f"is {self.rows}, but must be from 1 to {MAX_ROWS}; --format csv has no limit"
            )

    def rows_for(self, query: Query) -> int:
        return self.rows or min(query.top_k or 100, MAX_ROWS)

    def read_labels(self, columns: Columns | None = None) -> dict[str, str]:
        if self.labels is None:
            return {}
        from miner.formats.files.item_tables import read_labels

        return read_labels(self.labels, columns)


ResultFormat = Literal["table", "jsonl", "csv", "spmf"]
MessageFormat = Literal["table", "jsonl", "json", "csv", "spmf"]
FormatOption = Annotated[
    MessageFormat,
    Option(help="jsonl has a line for each pattern, json one for each set with its header."),
]
