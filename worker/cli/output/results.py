"""Writes results one after another, in any format, to standard output or to the file of --output."""

import os
import shutil
import sys
from codecs import BOM_UTF8
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

from miner.bundles import Bundle, Rules
from miner.errors import BadInput
from miner.patterns import PatternSet, column_names
from miner.query import Query
from miner.result import Result, Tags, common_header
from miner.view import View
from worker.cli.output import table
from worker.cli.output.bundles import bundle_lines, rule_lines
from worker.cli.output.display import FEW_STREAMS, Display, Output
from worker.cli.output.layout import Line, write_lines
from worker.cli.terminal import INCOMPLETE, say
from worker.protocol.reading import Message, Summary, summarize, to_answer
from worker.text import counted, printable

_BODY = "items", "part"  # the first field after the header, for a bundle and for any other result
_MOST_NOTES = 20  # results that are summed up on standard error, besides those that lack orders or patterns


@dataclass
class _StreamList:
    """The tables of one view's streams. After the first few, those without a clear bundle share one line."""

    tags: Tags = field(default_factory=dict)
    streams: int = 0
    left_out: int = 0
    transactions: int = 0  # of those left out

    def leaves_out(self, result: Result) -> bool:
        self.streams += 1
        if self.streams <= FEW_STREAMS or result.waiting or not (result.complete and _lacks_bundles(result)):
            return False
        self.left_out += 1
        self.transactions += result.transactions
        return True

    def last_lines(self) -> list[Line]:
        if not self.left_out:
            return []
        streams, held = counted(self.left_out, "smaller stream"), counted(self.transactions, "transaction")
        return [Line([]), Line([(f"No clear bundle in {streams}, with {held}: see --stream NAME", "dim")])]


def _lacks_bundles(result: Result) -> bool:
    """Whether clear bundles were looked for, and none was found."""
    if isinstance(result, PatternSet):
        has_clear = result.clear is not None and result.clear.any()
        return result.query.tests_bundles and result.query.max_size != 1 and not has_clear
    return isinstance(result, Rules) and not len(result)


class Results:
    def __init__(self, file: BinaryIO, output: Output, display: Display, labels: Mapping[str, str]) -> None:
        self._file, self._form, self._display, self.labels = file, output.form, display, labels
        self._report: list[tuple[Tags, str, Result]] = []  # for the formats that are one document
        self._views: Sequence[View] = ()
        self._header: list[str] = []  # of a CSV
        self._queries: set[Query] = set()
        self._warned: set[str] = set()
        self._streams = _StreamList()
        self._written, self.complete = 0, True

    def expect(self, views: Sequence[View]) -> None:
        """Give a CSV's header the columns that the results of all these views will need."""
        self._views = views

    def write(self, result: Result, tags: Tags) -> None:
        """`tags`, such as the stream, lead each row, or in a table or SPMF head the result."""
        self._write(result, tags, table.spell_tags(tags), tags, None)

    def write_message(self, message: Message, fields: Iterable[str] = (), is_answer: bool = False) -> None:
        """`fields` of the header are the tags. JSON passes on all that the header says."""
        header = dict(takewhile(lambda pair: pair[0] not in _BODY, message.items()))
        tags = {name: message[name] for name in fields if name in message}
        summary = Summary(**message["summary"]) if "summary" in message else None
        self._write(to_answer(message), tags, table.title(message, is_answer), header, summary)

    def finish(self) -> None:
        write_lines(self._file, self._streams.last_lines())
        if self._written > _MOST_NOTES and self._form != "table":
            say(f"and so on: {self._written:,} results in all")
        if self._form == "xlsx":
            from miner.writers.workbook import workbook

            self._file.write(workbook([(tags, result) for tags, _, result in self._report]))
        elif self._form == "html":
            from worker.http.report import html_report

            self._file.write(html_report([(title, result) for _, title, result in self._report]))

    def _write(
        self, result: Result, tags: Tags, title: str, header: Mapping[str, Any], summary: Summary | None
    ) -> None:
        if self.labels:
            result = result.labelled(ChainMap(self.labels, result.labels))  # type: ignore[arg-type]
        for one in result.unmatched:
            if str(one) not in self._warned:
                self._warned.add(str(one))
                say(printable(f"warning: {one}"))
        if self._form == "table":
            others = {name: value for name, value in tags.items() if name != "stream"}
            if others != self._streams.tags or "version" in tags:  # each live set stands alone
                write_lines(self._file, self._streams.last_lines())
                self._streams = _StreamList(others)
            if not self._streams.leaves_out(result):
                write_lines(
                    self._file, [*[Line([])] * bool(self._written), *self._table(result, title, summary)]
                )
        else:
            if self._form in ("xlsx", "html"):
                self._report.append((tags, title, result))
            else:
                self._file.writelines(self._lines(result, tags, header))
                self._file.flush()
            if self._written < _MOST_NOTES or result.waiting or not result.complete:
                self._sum_up(result, title)
        self._written += 1
        self.complete &= result.complete

    def _table(self, result: Result, title: str, summary: Summary | None) -> Iterator[Line]:
        if isinstance(result, PatternSet):
            rows = self._display.rows_for(result.query)
            yield from table.pattern_lines(result, summary or summarize(result), rows, title)
            yield from () if self._written else table.legend(result)
        elif isinstance(result, Bundle):
            yield from bundle_lines(result, self._display.rows, title)
        elif isinstance(result, Rules):
            yield from rule_lines(result, self._display.rows, title, with_legend=not self._written)

    def _sum_up(self, result: Result, title: str) -> None:
        """Say what a table's heading would, for formats that have no room for it."""
        sentences = [] if result.query in self._queries else list(table.asked(result))
        if isinstance(result, PatternSet):
            sentences.append(table.patterns_found(result, len(result), title))
        else:
            sentences.append(table.found(result, result.contents, title))
        sentences += [result.verdict] if isinstance(result, Bundle) else []
        sentences += [table.shortfall(result)] if result.reason else []
        say("\n".join(map(printable, sentences)))
        self._queries.add(result.query)

    def _lines(self, result: Result, tags: Tags, header: Mapping[str, Any]) -> Iterator[bytes]:
        from miner.writers.lines import file_tables, header_line, lines, render  # these load Numba
        from worker.protocol.output import whole

        if self._form == "json":
            yield whole(result, header) + b"\n"
        elif self._form == "csv":
            tables = file_tables(result, "csv", tags)
            if not self._header:
                self._header = common_header([*(own.names for own in tables), *self._expected(result, tags)])
                yield header_line(self._header)
            for own in tables:
                yield from lines(own.select(self._header), "csv")
        else:
            if self._form == "spmf" and tags:
                yield f"# {printable(table.spell_tags(tags))}\n".encode()
            yield from render(result, "spmf" if self._form == "spmf" else "jsonl", tags)

    def _expected(self, first: Result, tags: Tags) -> list[list[str]]:
        """The header that each view's result would have."""
        has_labels, is_explained = bool(first.labels), getattr(first, "parts", None) is not None
        headers = [
            [*tags, *column_names(view.query, "csv", has_labels, is_explained)] for view in self._views
        ]
        has_window = any(view.window is not None for view in self._views)
        return [[*common_header(headers), *["window_after", "window_through"] * has_window]]


@contextmanager
def results(
    output: Output, display: Display, labels: Mapping[str, str], inputs: Iterable[object] = ()
) -> Iterator[Results]:
    """After the block, the command exits if a result was not complete."""
    with _destination(output, [display.labels, *inputs]) as file:
        yield (written := Results(file, output, display, labels))
        written.finish()
    if output.warning:
        say(printable(output.warning))
    if not written.complete:
        sys.stdout.flush()
        raise SystemExit(INCOMPLETE)


@contextmanager
def _destination(output: Output, inputs: Iterable[object]) -> Iterator[BinaryIO]:
    """A file is replaced only if the block succeeds, and never if it is one of the command's `inputs`."""
    if (path := output.output) is None or str(path) == "-":
        if output.form == "xlsx" and sys.stdout.isatty():
            raise BadInput("--format xlsx needs --output FILE")
        yield sys.stdout.buffer
        return
    _check(path, [Path(name) for name in inputs if isinstance(name, str | Path)])
    yield (buffer := BytesIO())
    content = buffer.getvalue()
    # Without the mark, Excel takes a file for its local encoding.
    _replace(path, BOM_UTF8 + content if output.form == "csv" and not content.isascii() else content)


def _check(path: Path, inputs: list[Path]) -> None:
    for source in filter(Path.exists, inputs):
        if path.exists() and path.samefile(source):
            raise BadInput(f"--output {path} would overwrite the input")
        if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
            raise BadInput(f"--output {path} is in the folder that is read, and would be read next time")
    if path.is_dir():
        raise BadInput(f"--output {path} is a folder")
    if not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
        raise BadInput(f"--output {path} cannot be written: its folder is missing, or it is read-only")


def _replace(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".iihum-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
