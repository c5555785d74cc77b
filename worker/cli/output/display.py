"""How a command writes its results."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal, get_args

from miner.common.setting import setting
from miner.errors import BadSetting
from miner.formats.settings import Columns
from miner.query import Query
from worker.cli.options import Option

MAX_ROWS = 10_000
FEW_STREAMS = 10  # so many are listed by name, and each in full

TablesFormat = Literal["table", "csv", "jsonl", "json", "xlsx", "html"]
Format = Literal[TablesFormat, "spmf"]

ExplainOption = Annotated[bool, Option(help="Add each pattern's lift, and what each of its items earns.")]
LABELS_HELP = "A table with the columns item and label, for display names."
_FORMAT_HELP = (
    "The form of the result. jsonl has a line for each {}, and json a line for each whole result. "
    "Default: by the name of --output, else table."
)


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

    FORMATS: ClassVar[tuple[Format, ...]] = get_args(Format)

    format: Format | None = setting(None, _FORMAT_HELP.format("pattern"))
    output: Path | None = setting(None, "Write to this file, not to standard output.", metavar="FILE")

    @property
    def form(self) -> Format:
        return self.format or next((form for form in self.FORMATS if form == self._ending), "table")

    @property
    def warning(self) -> str:
        """Empty unless the file's name promises a format that it will not have."""
        if self.format or self._ending in ("", "txt", *self.FORMATS):
            return ""
        return (
            f"warning: .{self._ending} is no format of this command, so {self.output} has a table as plain "
            f"text; --format takes {', '.join(self.FORMATS)}"
        )

    @property
    def _ending(self) -> str:
        return self.output.suffix[1:].lower() if self.output else ""

    @property
    def is_written_once(self) -> bool:
        """Whether nothing is written until every result is known."""
        return self.output is not None or self.form in ("xlsx", "html")


@dataclass(frozen=True, kw_only=True)
class TablesOutput(Output):
    """For a bundle or rules, which SPMF cannot hold."""

    FORMATS = get_args(TablesFormat)

    format: TablesFormat | None = setting(None, _FORMAT_HELP.format("row"))
