"""`iihum mine`: the miner on a file, with no Kafka."""

from typing import Annotated, Literal

from miner.errors import BadInput
from miner.options import Options
from miner.query import Budget, Query
from miner.question import Choice
from miner.view import View
from worker.cli.jobs.fees import fee_hint
from worker.cli.jobs.reading import FILE_HELP, ReadOptions
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import Display, ExplainOption, Output
from worker.cli.terminal import say


@command
def mine(
    query: Query,
    choice: Choice,
    views: tuple[View, ...],
    display: Display,
    output: Output,
    budget: Budget,
    options: Options,
    reading: ReadOptions,
    files: Annotated[tuple[str, ...], Argument(metavar="FILE...", help=FILE_HELP)] = (),
    explain: ExplainOption = False,
    batches: Annotated[int, Option(min=1, metavar="N", help="Feed the file as N incremental databases.")] = 1,
    each: Annotated[bool, Option(help="Write a result after every batch.")] = False,
    engine: Annotated[
        Literal["iihum", "fuup"] | None,
        Option(help="Lists (iihum, the default) or a tree. Naming one also reports the work that it did."),
    ] = None,
    dry_run: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Show how the file is read, with N orders; do not search."),
    ] = None,
) -> None:
    """Find the patterns in a file, with no Kafka."""
    if not files:
        raise BadInput("`iihum mine` needs a FILE, or - for standard input")
    from worker.cli.jobs.mining import Mining, file_views
    from worker.cli.output.results import results

    chosen, pricing = file_views(views, choice), reading.pricing
    if dry_run:
        from worker.cli.jobs.dry_run import show_reading

        show_reading(files, reading, options.decimals, chosen, dry_run)
        return
    inputs = [*files, pricing.catalog, pricing.profits]
    labels, hints = display.read_labels(reading.columns), dict[str, None]()
    with results(output, display, labels, inputs) as written:
        written.expect(chosen)
        mining = Mining(chosen, options, reading, budget, engine)
        for tags, result in mining.run(files, choice.stream, batches, each, explain):
            written.write(result, tags)
            hints[fee_hint(result, labels)] = None
        if engine:
            mining.report_work()
    for hint in filter(None, hints):
        say(hint)
