"""`iihum rules`: every item's best partners, from a file or from the running worker."""

from dataclasses import asdict

from miner.options import Options
from miner.query import Budget, RulesFilters, RulesQuery
from miner.question import Choice
from miner.view import View
from worker.cli.jobs.asking import FilesOrWorker, question_of, write_answers
from worker.cli.jobs.reading import ReadOptions
from worker.cli.options import command
from worker.cli.output.display import Display, TablesOutput
from worker.settings import Connection, Topics


@command(
    common="--k --min-confidence --min-support --exclude --across --window --catalog --labels --output "
    "--brokers --group --config",
    examples={
        "iihum rules orders.csv --k 3 --min-confidence 10% --output rules.csv": "A table for a web shop",
        "iihum rules orders.csv --catalog catalog.csv --across category": "Partners from other categories",
        "iihum rules": "Ask the running worker instead of a file",
    },
)
def rules(
    asked: RulesQuery,
    _filters: RulesFilters,
    choice: Choice,
    views: tuple[View, ...],
    display: Display,
    output: TablesOutput,
    budget: Budget,
    options: Options,
    reading: ReadOptions,
    topics: Topics,
    connection: Connection,
    files: FilesOrWorker = (),
) -> None:
    """List each item's best partners, for a shop's "bought together" boxes.

    Two items are partners if many customers buy them together, and clearly more often than by chance.
    """
    question = question_of(choice, views, wants=asked, budget=asdict(budget))
    write_answers(question, files, views, options, reading, topics, connection, output, display)
