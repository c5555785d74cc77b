"""Writes results one after another, whether a miner or a topic gave them."""

import sys
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from miner.patterns import PatternSet
from miner.query import Query
from miner.view import View
from miner.writers.shape import Shape, Tags
from worker.cli.output import wording
from worker.cli.output.destination import destination
from worker.cli.output.display import Display, Output
from worker.cli.output.table import write_table
from worker.cli.terminal import INCOMPLETE, say
from worker.protocol.reading import Message, to_result
from worker.protocol.summary import Summary, summarize
from worker.text import printable

_PARTS_OF_A_SET = "part", "parts", "patterns"
_MOST_NOTES = 20  # results that are summed up on standard error, besides those that lack orders or patterns


class Results:
    def __init__(self, file: BinaryIO, output: Output, display: Display, labels: Mapping[str, str]) -> None:
        self._file, self._form, self._display, self.labels = file, output.form, display, labels
        self._report: list[tuple[Tags, str, PatternSet]] = []  # for the formats that are one document
        self._shapes, self._written = [Shape()], 0
        self._queries: set[Query] = set()
        self.complete = True

    def expect(self, views: Sequence[View]) -> None:
        """Give a CSV's header the columns that the results of all these views will need."""
        self._shapes += [Shape.asked(view.query, view.window is not None, False) for view in views]

    def write(self, result: PatternSet, tags: Tags) -> None:
        """`tags`, such as the stream, lead each row, or in a table or SPMF head the result."""
        self._write(result, tags, wording.tags(tags), tags, None)

    def write_message(self, message: Message, fields: Iterable[str] = (), is_answer: bool = False) -> None:
        """`fields` of the header are the tags. JSON passes on all that the header says."""
        header = {name: value for name, value in message.items() if name not in _PARTS_OF_A_SET}
        tags = {name: message[name] for name in fields if name in message}
        summary = Summary(**message["summary"]) if "summary" in message else None
        self._write(to_result(message), tags, wording.title(message, is_answer), header, summary)

    def finish(self) -> None:
        if self._written > _MOST_NOTES and self._form != "table":
            say(f"and so on: {self._written:,} results in all")
        if self._form == "xlsx":
            from miner.writers.workbook import workbook

            self._file.write(workbook([(tags, result) for tags, _, result in self._report]))
        elif self._form == "html":
            from worker.http.report import html_report

            self._file.write(html_report([(title, result) for _, title, result in self._report]))

    def _write(
        self, result: PatternSet, tags: Tags, title: str, header: Mapping[str, Any], summary: Summary | None
    ) -> None:
        if self.labels:
            result = result.labelled(ChainMap(self.labels, result.labels))  # type: ignore[arg-type]
        if self._form == "table":
            rows, is_first = self._display.rows_for(result.query), not self._written
            write_table(self._file, result, summary or summarize(result), rows, title, is_first)
        else:
            if self._form in ("xlsx", "html"):
                self._report.append((tags, title, result))
            else:
                self._file.writelines(self._lines(result, tags, header))
                self._file.flush()
            if self._written < _MOST_NOTES or result.waiting or not result.complete:
                say(wording.summary(result, title, with_query=result.query not in self._queries))
                self._queries.add(result.query)
        self._written += 1
        self.complete &= result.complete

    def _lines(self, result: PatternSet, tags: Tags, header: Mapping[str, Any]) -> Iterator[bytes]:
        from miner.writers.patterns import render  # a table from a topic does without Numba
        from worker.protocol.output import whole

        shape = Shape.of(result, result.parts is not None)
        if self._form == "json":
            yield whole(result, header) + b"\n"
        elif self._form == "csv":
            if not self._written:
                self._shapes = [Shape.common([shape, *self._shapes])]
            yield from render(result, "csv", tags=tags, header=not self._written, shape=self._shapes[0])
        else:
            if self._form == "spmf" and tags:
                yield f"# {printable(wording.tags(tags))}\n".encode()
            yield from render(result, "spmf" if self._form == "spmf" else "jsonl", tags=tags, shape=shape)


@contextmanager
def results(
    output: Output, display: Display, labels: Mapping[str, str], inputs: Iterable[object] = ()
) -> Iterator[Results]:
    """After the block, the command exits if a result was not complete."""
    with destination(output, [display.labels, *inputs]) as file:
        yield (written := Results(file, output, display, labels))
        written.finish()
    if not written.complete:
        sys.stdout.flush()
        raise SystemExit(INCOMPLETE)
