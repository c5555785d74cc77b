"""`iihum ask`: any query, answered by the running worker."""

from typing import Annotated

from miner.query import Budget, Query
from miner.text import clean_name
from worker.cli.options import Option, command
from worker.cli.output.display import Display, ExplainOption, Output
from worker.cli.output.progress import progress
from worker.protocol.reading import joined
from worker.settings import DEFAULT_STREAM, Connection, Settings, Topics

_WORKERS_BUDGET = Settings().budget


@command
def ask(
    query: Query,
    display: Display,
    output: Output,
    topics: Topics,
    connection: Connection,
    budget: Budget = _WORKERS_BUDGET,
    stream: Annotated[str, Option(metavar="NAME", help="The stream to ask about.")] = DEFAULT_STREAM,
    explain: ExplainOption = False,
) -> None:
    """Have the running worker answer any query. Its own budget caps yours."""
    from worker.cli.output.results import results
    from worker.questions.asking import ask as put_question

    with results(output, display, display.read_labels()) as written:
        with progress("Waiting for the worker"):
            parts = put_question(connection, topics, query, clean_name(stream), budget, explain)
        written.write_message(joined(parts), is_answer=True)
