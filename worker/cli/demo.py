"""`iihum demo`: an embedded cluster, a feeder, a worker and a live table."""

from dataclasses import replace
from typing import Annotated

from miner.errors import BadInput
from miner.formats.layout import Layout, Pricing
from miner.options import Options
from miner.query import Budget, Query
from worker.cli.jobs.reading import FILE_HELP, Reading
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import Display
from worker.cli.output.progress import compile_once
from worker.cli.terminal import INCOMPLETE
from worker.settings import Settings

_BUDGET = replace(Settings().budget, max_patterns=20_000)  # a set must fit the embedded cluster
_SHOP_WINDOW = 20_000  # ten seconds of its orders, so that a promotion rises and fades
_FILE_SECONDS = 10


@command
def demo(
    query: Query,
    display: Display,
    options: Options,
    reading: Reading,
    budget: Budget = _BUDGET,
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help=FILE_HELP + " Default: a made-up shop.")
    ] = None,
    seconds: Annotated[
        float | None,
        Option(
            min=0.1,
            metavar="N",
            help="End after N seconds of orders. Default: at the end of FILE or Ctrl-C; off a terminal, 15.",
        ),
    ] = None,
    rate: Annotated[
        float | None,
        Option(min=0.001, metavar="N", help="Orders a second. Default: 2000, or FILE in about 10 seconds."),
    ] = None,
) -> None:
    """Run a cluster, a feeder, a worker and a live table in one process."""
    compile_once()
    from worker.cli.jobs import feeds
    from worker.cli.jobs.show import Show

    labels = display.read_labels(reading.columns)
    settings = Settings(query=query, budget=budget, options=options, explain=True)
    if file is None:
        feed, rate = feeds.from_shop(None), rate or feeds.SHOP_RATE
        settings = replace(settings, options=replace(options, window=options.window or _SHOP_WINDOW))
    else:
        data = reading.read(file, options.decimals, options.window)
        if not len(data):
            raise BadInput(f"{file} holds no transactions")
        feed, labels = feeds.from_batch(data, None), (data.labels or {}) | labels
        rate = rate or len(data) / min(_FILE_SECONDS, (seconds or 2 * _FILE_SECONDS) / 2)
        settings = replace(
            settings,
            layout=Layout(stream_field=None if data.streams is None else "stream"),
            pricing=Pricing(max_amount=reading.pricing.max_amount),
        )
    if not Show(file, feed, labels, display).run(settings, rate, seconds):
        raise SystemExit(INCOMPLETE)
