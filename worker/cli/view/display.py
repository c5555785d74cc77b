"""How a command writes its results."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from miner.errors import BadInput
from miner.formats.columns import Columns
from miner.setting import setting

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
            raise BadInput(
                f"rows is {self.rows}, but must be from 1 to {MAX_ROWS}; --format csv has no limit"
            )

    def rows_for(self, query: Mapping[str, Any]) -> int:
        return self.rows or min(int(query.get("top_k", 100)), MAX_ROWS)

    def read_labels(self, columns: Columns | None = None) -> dict[str, str]:
        if self.labels is None:
            return {}
        from miner.formats.lookup import read_labels

        return read_labels(self.labels, columns)


Format = Literal["table", "jsonl", "csv", "spmf"]
