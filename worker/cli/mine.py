"""`iihum mine`: the miner on a file, with no Kafka."""

from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

from miner.errors import BadInput, typed
from miner.options import Options
from miner.query import Budget, Query
from miner.question import Choice
from miner.view import View
from worker.cli.jobs.fees import fee_hint
from worker.cli.jobs.reading import FILE_HELP, ReadOptions
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import Display, ExplainOption, Output
from worker.cli.terminal import say

if TYPE_CHECKING:
    from miner.patterns import PatternSet


@command(
    common="--rank --top-k --max-size --include --exclude --window --catalog --level --stream-column "
    "--dry-run --output --config",
    examples={
        "iihum mine orders.csv": "The best bundles",
        "iihum mine orders.csv --dry-run 3": "Check which columns are read, and how",
        "iihum mine orders.csv --exclude POSTAGE --output best.xlsx": "Without postage, as a workbook",
    },
)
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
    batches: Annotated[int, Option(min=1, metavar="N", help="Add the file's orders in N equal parts.")] = 1,
    each: Annotated[bool, Option(help="Write a result after each of the --batches.")] = False,
    engine: Annotated[
        Literal["iihum", "fuup"] | None,
        Option(help="The algorithm, for comparisons. Naming one also reports its work. Default: iihum."),
    ] = None,
    dry_run: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Show how the file is read, with N orders; do not search."),
    ] = None,
) -> None:
    """Find the bundles that earn the most in a file of orders.

    A bundle, or pattern, is a set of items that are bought together. The usual columns of a shop's export are
    found by their headers. No Kafka is needed.
    """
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
        mining = Mining(chosen, options, reading, labels, budget, engine)
        for tags, result in mining.run(files, choice.stream, batches, each, explain):
            written.write(result, tags)
            hints |= dict.fromkeys([_top_k_hint(chosen[0], result), fee_hint(result, labels)])
        if engine:
            mining.report_work()
    for hint in filter(None, hints):
        say(hint)


def _top_k_hint(view: View, result: "PatternSet") -> str:
    """Empty unless --top-k alone chose the ranking, and single items lead the list."""
    if not view.is_top_k_alone or all(len(pattern.items) > 1 for pattern in islice(result, 10)):
        return ""
    return f"Hint: this list has single items too. For the best bundles, add `{typed({'rank': 'surplus'})}`."
