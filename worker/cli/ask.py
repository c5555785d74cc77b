"""`iihum ask`: any query, answered by the running worker."""

from dataclasses import asdict

from miner.query import Budget, Query
from miner.question import Scope
from miner.view import View
from worker.cli.jobs.asking import ask_worker, question_of
from worker.cli.options import command
from worker.cli.output.display import Display, ExplainOption, Output
from worker.settings import Connection, Settings, Topics

_WORKERS_BUDGET = Settings().budget


@command(
    common="--rank --top-k --include --exclude --window --level --view --stream --output --brokers --group "
    "--config",
    examples={
        "iihum ask --include pasta": "The best bundles with pasta",
        "iihum ask --rank utility --min-size 3 --top-k 5": "The five larger sets that earn the most",
    },
)
def ask(
    query: Query,
    scope: Scope,
    views: tuple[View, ...],
    display: Display,
    output: Output,
    topics: Topics,
    connection: Connection,
    budget: Budget = _WORKERS_BUDGET,
    explain: ExplainOption = False,
) -> None:
    """Ask the running worker for another list than the one it publishes.

    It answers from the orders that it has counted, and goes on publishing as before. Its own limits on a
    search cap yours.
    """
    from worker.cli.output.results import results

    question = question_of(scope, views, budget=asdict(budget), explain=explain)
    rows = display.rows_for(query) if output.form == "table" else None
    with results(output, display, display.read_labels()) as written:
        answer = ask_worker(connection, topics, question, written.labels, rows)
        written.write_message(answer, is_answer=True)
