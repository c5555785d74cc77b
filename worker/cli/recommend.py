"""`iihum recommend`: what to suggest for a cart, from a file or from the running worker."""

from pathlib import Path
from typing import Annotated, Any, Literal

from miner.errors import BadInput
from miner.options import Options
from miner.query import Query
from miner.suggestions.suggestions import Cart
from miner.view import View
from worker.cli.jobs.choice import Choice
from worker.cli.jobs.reading import FILE_HELP, Reading
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import LABELS_HELP, Display
from worker.cli.output.progress import progress
from worker.cli.output.suggestions import write_suggestions
from worker.settings import Connection, Topics


@command
def recommend(
    cart: Cart,
    choice: Choice,
    views: tuple[View, ...],
    options: Options,
    reading: Reading,
    topics: Topics,
    connection: Connection,
    files: Annotated[
        tuple[str, ...], Argument(metavar="[FILE...]", help=FILE_HELP + " Default: ask the worker.")
    ] = (),
    labels: Annotated[Path | None, Option(metavar="FILE", help=LABELS_HELP)] = None,
    format: Annotated[
        Literal["table", "csv", "jsonl", "json"], Option(help="How to write the suggestions.")
    ] = "table",
) -> None:
    """Suggest what to add to a cart, and say why."""
    names, view = Display(labels=labels).read_labels(reading.columns), choice.one_of(views)
    if files:
        from worker.cli.jobs.mining import Mining, file_views

        [chosen] = file_views([view] if view else [], choice, Query(), options)
        answer = Mining([chosen], options, reading).recommend(files, choice.stream, cart)
    else:
        from worker.questions.asking import ask

        if options.window and not view:
            raise BadInput("--window needs a FILE; the worker's windows are picked with --view")
        scope: dict[str, Any] = {
            "view": view.name if view else choice.view,
            "total": choice.total,
            "level": options.level,
        }
        with progress("Waiting for the worker"):
            [answer] = ask(connection, topics, stream=choice.stream, cart=cart, **scope)
    write_suggestions(answer, cart, format, names)
