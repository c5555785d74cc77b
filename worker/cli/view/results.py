"""Writes a miner's results to standard output, one after another."""

import sys
from collections.abc import Iterator, Mapping

from miner.formats.output import Form, Tags, render
from miner.patterns import PatternSet
from worker.cli.terminal import say
from worker.cli.view import wording
from worker.cli.view.display import Display, Format
from worker.cli.view.ranking import from_result
from worker.text import printable


def _title(tags: Tags) -> str:
    return ", ".join(f"{name} {value}" for name, value in tags.items())


def lines(result: PatternSet, form: Form, explain: bool, tags: Tags, header: bool) -> Iterator[bytes]:
    if form == "spmf" and tags:
        yield f"# {printable(_title(tags))}\n".encode()
    yield from render(result, form, explain, tags, header)


class Results:
    def __init__(self, form: Format, display: Display, labels: Mapping[str, str], explain: bool) -> None:
        self._form, self._display, self._labels, self._explain = form, display, labels, explain
        self._written = 0
        self.complete = True

    def write(self, result: PatternSet, tags: Tags) -> None:
        """`tags`, such as the stream, lead each row, or in a table or SPMF head the result."""
        title = _title(tags)
        if self._form == "table":
            from worker.cli.view.table import print_table

            if self._written:
                print()
            print_table(
                from_result(result, self._display.rows_for(result.query.as_dict())), title, self._labels
            )
        else:
            sys.stdout.buffer.writelines(lines(result, self._form, self._explain, tags, not self._written))
            sys.stdout.buffer.flush()
            say(wording.summary(from_result(result, 0), title, with_query=not self._written))
        self._written += 1
        self.complete &= result.complete
