"""Writes sets that a worker published to standard output, one after another."""

import sys
from collections.abc import Iterable
from typing import Annotated, Literal

import typer

from worker.cli.terminal import say
from worker.cli.view import wording
from worker.cli.view.display import Display
from worker.cli.view.ranking import Message, from_message
from worker.wire import dumps

Format = Literal["table", "jsonl", "json", "csv", "spmf"]
FormatOption = Annotated[
    Format, typer.Option(help="jsonl has a line for each pattern, json one for each set with its header.")
]


class Published:
    def __init__(self, form: Format, display: Display, show_parts: bool = False) -> None:
        self._show_parts = show_parts
        self._form, self._display, self.labels = form, display, display.read_labels()
        self._written = 0
        self.complete = True

    def write(self, message: Message, tags: tuple[str, ...] = (), is_answer: bool = False) -> None:
        """`tags` are the header fields that lead each line."""
        title = wording.title(message, is_answer)
        if self._form == "table":
            from worker.cli.view.table import print_table

            if self._written:
                print()
            ranking = from_message(message, self._display.rows_for(message["query"]), self._show_parts)
            print_table(ranking, title, self.labels)
        else:
            sys.stdout.buffer.writelines(self._lines(message, {name: message[name] for name in tags}))
            sys.stdout.buffer.flush()
            say(wording.summary(from_message(message, 0), title, with_query=not self._written))
        self._written += 1
        self.complete &= message["complete"]

    def _lines(self, message: Message, tags: dict[str, str | int]) -> Iterable[bytes]:
        if self._form == "csv" or self._form == "spmf":
            from worker.cli.view.results import lines
            from worker.cli.view.revived import revived

            return lines(revived(message), self._form, self._show_parts, tags, header=not self._written)
        objects = [message] if self._form == "json" else (tags | pattern for pattern in message["patterns"])
        return (dumps(content) + b"\n" for content in objects)
