"""Writes results to standard output, one after another, whether a miner or a topic gave them."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from worker.cli.output import wording
from worker.cli.output.display import Display, MessageFormat
from worker.cli.output.excerpt import from_result
from worker.cli.terminal import say
from worker.protocol.encoding import dumps
from worker.protocol.reading import Message, to_result
from worker.text import printable

if TYPE_CHECKING:
    from miner.formats.writers.patterns import Tags
    from miner.patterns import PatternSet


def _title(tags: "Tags") -> str:
    return ", ".join(f"{name} {value}" for name, value in tags.items())


class Results:
    def __init__(
        self, form: MessageFormat, display: Display, labels: Mapping[str, str], explain: bool = False
    ) -> None:
        self._form, self._display, self.labels, self._explain = form, display, labels, explain
        self._written = 0
        self.complete = True

    def write(self, result: "PatternSet", tags: "Tags") -> None:
        """`tags`, such as the stream, lead each row, or in a table or SPMF head the result."""
        self._write(result, _title(tags), self._lines(result, tags))

    def write_message(self, message: Message, fields: tuple[str, ...] = (), is_answer: bool = False) -> None:
        """`fields` of the header are the tags. JSON passes on all that the message says."""
        result, tags = to_result(message, self._explain), {name: message[name] for name in fields}
        objects = [message] if self._form == "json" else (tags | pattern for pattern in message["patterns"])
        is_json = self._form in ("json", "jsonl")
        lines = (dumps(content) + b"\n" for content in objects) if is_json else self._lines(result, tags)
        self._write(result, wording.title(message, is_answer), lines)

    def _write(self, result: "PatternSet", title: str, lines: Iterable[bytes]) -> None:
        if self._form == "table":
            from worker.cli.output.table import print_table

            if self._written:
                print()
            print_table(from_result(result, self._display.rows_for(result.query)), title, self.labels)
        else:
            sys.stdout.buffer.writelines(lines)
            sys.stdout.buffer.flush()
            say(wording.summary(from_result(result, 0), title, with_query=not self._written))
        self._written += 1
        self.complete &= result.complete

    def _lines(self, result: "PatternSet", tags: "Tags") -> Iterator[bytes]:
        from miner.formats.writers.patterns import render

        assert self._form not in ("table", "json")
        if self._form == "spmf" and tags:
            yield f"# {printable(_title(tags))}\n".encode()
        yield from render(result, self._form, self._explain, tags, header=not self._written)
