"""`iihum mine`: the miner on a file, with no Kafka."""

from typing import Annotated, Literal

from miner.options import Options
from miner.query import Budget, Query
from worker.cli.jobs.reading import FILE_HELP, Reading
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import Display, ExplainOption, Output
from worker.cli.output.progress import compile_once


@command
def mine(
    file: Annotated[str, Argument(metavar="FILE", help=FILE_HELP)],
    query: Query,
    display: Display,
    budget: Budget,
    options: Options,
    reading: Reading,
    output: Output,
    explain: ExplainOption = False,
    stream: Annotated[
        str | None, Option(metavar="NAME", help="Of a file with several streams, mine only this one.")
    ] = None,
    batches: Annotated[int, Option(min=1, metavar="N", help="Feed the file as N incremental databases.")] = 1,
    each: Annotated[bool, Option(help="Write a result after every batch.")] = False,
    engine: Annotated[
        Literal["iihum", "fuup"] | None,
        Option(help="Lists (iihum, the default) or a tree. Naming one also reports the work that it did."),
    ] = None,
) -> None:
    """Find the patterns in a file, with no Kafka."""
    compile_once()
    from worker.cli.jobs.mining import Mining
    from worker.cli.output.results import results

    with results(output, display, display.read_labels(reading.columns), [file]) as written:
        data = reading.read(file, options.decimals, options.window)
        mining = Mining(query, budget, options, engine or "iihum", reading.columns.skip_bad_rows)
        for tags, result in mining.run(data, stream, batches, each, explain):
            written.write(result.labelled(data.labels or {}), tags)
        mining.report(counters=engine is not None)
