"""`iihum mine`: the miner on a file, with no Kafka."""

from typing import Annotated, Literal

from miner.errors import BadInput
from miner.options import Options
from miner.query import Budget, Query
from miner.view import View
from worker.cli.jobs.choice import Choice
from worker.cli.jobs.reading import FILE_HELP, Reading
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import Display, ExplainOption, Output


@command
def mine(
    query: Query,
    choice: Choice,
    views: tuple[View, ...],
    display: Display,
    output: Output,
    budget: Budget,
    options: Options,
    reading: Reading,
    files: Annotated[tuple[str, ...], Argument(metavar="FILE...", help=FILE_HELP)] = (),
    explain: ExplainOption = False,
    batches: Annotated[int, Option(min=1, metavar="N", help="Feed the file as N incremental databases.")] = 1,
    each: Annotated[bool, Option(help="Write a result after every batch.")] = False,
    engine: Annotated[
        Literal["iihum", "fuup"] | None,
        Option(help="Lists (iihum, the default) or a tree. Naming one also reports the work that it did."),
    ] = None,
) -> None:
    """Find the patterns in a file, with no Kafka."""
    if not files:
        raise BadInput("`iihum mine` needs a FILE, or - for standard input")
    from worker.cli.jobs.mining import Mining, file_views
    from worker.cli.output.results import results

    chosen, pricing = file_views(views, choice, query, options), reading.pricing
    inputs = [*files, pricing.catalog, pricing.profits]
    with results(output, display, display.read_labels(reading.columns), inputs) as written:
        written.expect(chosen)
        mining = Mining(chosen, options, reading, budget, engine)
        for tags, result in mining.run(files, choice.stream, batches, each, explain):
            written.write(result, tags)
        if engine:
            mining.report_work()
