"""`iihum ask`: any query, answered by the running worker."""

from typing import Annotated

from miner.query import Budget, Query
from miner.view import View
from worker.cli.jobs.choice import Choice
from worker.cli.options import Option, command
from worker.cli.output.display import Display, ExplainOption, Output
from worker.cli.output.progress import progress
from worker.protocol.reading import joined
from worker.settings import Connection, Settings, Topics

_WORKERS_BUDGET = Settings().budget


@command
def ask(
    query: Query,
    choice: Choice,
    views: tuple[View, ...],
    display: Display,
    output: Output,
    topics: Topics,
    connection: Connection,
    budget: Budget = _WORKERS_BUDGET,
    explain: ExplainOption = False,
    level: Annotated[
        str | None, Option(metavar="COLUMN", help="Replace each item by this column of the worker's catalog.")
    ] = None,
) -> None:
    """Have the running worker answer any query. Its own budget caps yours."""
    from worker.cli.output.results import results
    from worker.questions.asking import ask as put_question

    view = choice.one_of(views)
    # With no query option, a view that is known only by its name keeps its own query.
    asked = view.query if view else None if choice.view and query == Query() else query
    with results(output, display, display.read_labels()) as written:
        with progress("Waiting for the worker"):
            parts = put_question(
                connection,
                topics,
                asked,
                choice.stream,
                view=view.name if view else choice.view,
                total=choice.total,
                level=level,
                budget=budget,
                explain=explain,
                rows=display.rows_for(asked or query) if output.form == "table" else None,
            )
        written.write_message(joined(parts), is_answer=True)
