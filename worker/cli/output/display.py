"""How a command writes its results."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, get_args

from miner.common.setting import setting
from miner.errors import BadSetting
from miner.formats.settings import Columns
from miner.query import Query
from worker.cli.options import Option

MAX_ROWS = 10_000
FEW_STREAMS = 10  # so many are listed by name, and each in full

Format = Literal["table", "csv", "jsonl", "json", "spmf", "xlsx", "html"]
_SUFFIXES: dict[str, Format] = {f".{form}": form for form in get_args(Format)}

ExplainOption = Annotated[bool, Option(help="Add each pattern's lift, and what each of its items earns.")]
LABELS_HELP = "A table with the columns item and label, for display names."


def ordered_streams(transactions: Mapping[str, int]) -> list[str]:
    """By name or, if they are many, the largest first."""
    names = sorted(transactions)
    return names if len(names) <= FEW_STREAMS else sorted(names, key=lambda name: -transactions[name])


@dataclass(frozen=True, kw_only=True)
class Display:
    """What a table shows."""

    labels: Path | None = setting(None, LABELS_HELP, metavar="FILE")
    rows: int | None = setting(
        None,
        "Most rows in a table. Default: the top K, or else 100. A live table shows what fits.",
        metavar="N",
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
        from miner.formats.files.catalog import read_labels

        return read_labels(self.labels, columns)


@dataclass(frozen=True, kw_only=True)
class Output:
    """In which format results are written, and where."""

    format: Format | None = setting(
        None,
        "The form of the result. jsonl has a line for each pattern, and json a line for each whole result. "
        "Default: by the name of --output, else table.",
    )
    output: Path | None = setting(None, "Write to this file, not to standard output.", metavar="FILE")

    @property
    def form(self) -> Format:
        return self.format or _SUFFIXES.get(self.output.suffix.lower() if self.output else "", "table")

    @property
    def is_written_once(self) -> bool:
        """Whether nothing is written until every result is known."""
        return self.output is not None or self.form in ("xlsx", "html")
