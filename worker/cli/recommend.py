"""`iihum recommend`: what to suggest for a cart, from a file or from the running worker."""

from pathlib import Path
from typing import Annotated, Literal

from miner.options import Options
from miner.question import Choice
from miner.suggestions.suggestions import Cart
from miner.view import View
from worker.cli.jobs.asking import FilesOrWorker, ask_worker, question_of
from worker.cli.jobs.reading import ReadOptions
from worker.cli.options import Option, command
from worker.cli.output.display import LABELS_HELP, Display
from worker.settings import Connection, Topics


@command(
    common="--cart --k --by --exclude --catalog --stream --format --brokers --group --config",
    examples={
        "iihum recommend orders.csv --cart pasta": "What goes with pasta",
        "iihum recommend orders.csv --cart bread --cart butter --by earnings": "What adds the most money",
        "iihum recommend --cart pasta": "Ask the running worker instead of a file",
    },
)
def recommend(
    cart: Cart,
    choice: Choice,
    views: tuple[View, ...],
    options: Options,
    reading: ReadOptions,
    topics: Topics,
    connection: Connection,
    files: FilesOrWorker = (),
    labels: Annotated[Path | None, Option(metavar="FILE", help=LABELS_HELP)] = None,
    format: Annotated[
        Literal["table", "csv", "jsonl", "json"], Option(help="How to write the suggestions.")
    ] = "table",
) -> None:
    """Suggest what to add to a cart, and say why.

    The suggestions come from past orders that held the cart's items.
    """
    from worker.cli.output.suggestions import write_suggestions

    names = Display(labels=labels).read_labels(reading.columns)
    question = question_of(choice, views, wants=cart)
    if files:
        from worker.cli.jobs.mining import Mining

        answer = Mining.of_question(question, views, options, reading, names).recommend(files, question)
    else:
        answer = ask_worker(connection, topics, question, names)
    write_suggestions(answer, cart, format, names)
