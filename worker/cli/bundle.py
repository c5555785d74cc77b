"""`iihum bundle`: some items together, over time and by stream, from a file or from the running worker."""

from dataclasses import replace

from miner.options import Options
from miner.query import BundleFilters, BundleQuery
from miner.question import Choice
from miner.view import View
from worker.cli.jobs.asking import FilesOrWorker, question_of, write_answers
from worker.cli.jobs.reading import ReadOptions
from worker.cli.options import command
from worker.cli.output.display import Display, TablesOutput
from worker.settings import Connection, Topics


@command(
    common="--item --every --timezone --since --until --stream-column --catalog --labels --output "
    "--brokers --group --config",
    examples={
        "iihum bundle orders.csv --item coffee --item mug": "Week by week, against chance",
        "iihum bundle orders.csv --item coffee --item mug --stream-column store": "Which stores sell it",
        "iihum bundle --item coffee --every day": "Ask the running worker instead of a file",
    },
)
def bundle(
    asked: BundleQuery,
    _filters: BundleFilters,
    choice: Choice,
    views: tuple[View, ...],
    display: Display,
    output: TablesOutput,
    options: Options,
    reading: ReadOptions,
    topics: Topics,
    connection: Connection,
    files: FilesOrWorker = (),
) -> None:
    """Look into one bundle, over time and by stream.

    It compares the orders that hold all the items with what chance would give, and shows each item's part.
    """
    question = question_of(choice, views, wants=asked)
    if files and choice.stream is None:
        question = replace(question, total=True)
    write_answers(question, files, views, options, reading, topics, connection, output, display)
