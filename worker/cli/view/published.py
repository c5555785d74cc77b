"""Writes sets that a worker published to standard output, one after another."""

import sys
from decimal import Decimal
from typing import Annotated, Literal

import orjson
import typer

from worker.cli.terminal import say
from worker.cli.view import wording
from worker.cli.view.display import Display
from worker.cli.view.ranking import Message, from_message

Format = Literal["table", "jsonl", "json"]
FormatOption = Annotated[
    Format, typer.Option(help="jsonl has a line for each pattern, json one for each set with its header.")
]


def _line(value: object) -> bytes:
    def exactly(number: Decimal) -> orjson.Fragment:
        return orjson.Fragment(f"{number:f}")

    return orjson.dumps(value, default=exactly, option=orjson.OPT_APPEND_NEWLINE)


class Published:
    def __init__(self, form: Format, display: Display, show_parts: bool = False) -> None:
        self._show_parts = show_parts
        self._form, self._display, self.labels = form, display, display.read_labels()
        self._written = 0
        self.complete = True

    def write(self, message: Message, tags: tuple[str, ...] = ()) -> None:
        """`tags` are the header fields that lead each line of jsonl."""
        if self._form == "table":
            from worker.cli.view.table import print_table

            if self._written:
                print()
            ranking = from_message(message, self._display.rows_for(message["query"]), self._show_parts)
            print_table(ranking, wording.title(message), self.labels)
        else:
            lead = {name: message[name] for name in tags}
            lines = [message] if self._form == "json" else (lead | line for line in message["patterns"])
            sys.stdout.buffer.writelines(map(_line, lines))
            sys.stdout.buffer.flush()
            say(
                wording.summary(
                    from_message(message, 0), wording.title(message), with_query=not self._written
                )
            )
        self._written += 1
        self.complete &= message["complete"]
