"""`iihum demo`: an embedded cluster, a feeder, a worker and a live table."""

from dataclasses import replace
from typing import Annotated

from miner.catalog import Catalog
from miner.errors import BadInput
from miner.formats.layout import Layout, Pricing
from miner.options import Options
from miner.query import Budget, Query
from worker.cli.jobs.reading import FILE_HELP, ReadOptions
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import Display, ExplainOption
from worker.cli.output.progress import compile_once
from worker.cli.terminal import INCOMPLETE
from worker.settings import Settings

_BUDGET = replace(Settings().budget, max_patterns=20_000)  # a set must fit the embedded cluster
_SHOP_WINDOW = 20_000  # ten seconds of its orders, so that a promotion rises and fades
_FILE_SECONDS = 10


@command(
    common="--seconds --rate --rank --top-k --window --stream-column --catalog --rows",
    examples={
        "iihum demo": "Watch a made-up shop until Ctrl-C",
        "iihum demo orders.csv --stream-column store": "Play your own orders, with a list for each store",
    },
)
def demo(
    query: Query,
    display: Display,
    options: Options,
    reading: ReadOptions,
    budget: Budget = _BUDGET,
    explain: ExplainOption = False,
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
    """Watch the best bundles of a shop change live, with nothing to set up.

    It starts a small Kafka of its own, sends it orders, runs a worker on them, and shows the result as a
    table and as a page for your browser. Nothing is kept afterwards.
    """
    compile_once()
    from worker.cli.jobs import feeds, shop
    from worker.cli.jobs.show import DemoScreen

    labels, catalog = display.read_labels(reading.columns), Catalog()
    options = replace(options, compare=True)  # so that the page can show what is rising
    settings = Settings(query=query, budget=budget, options=options, explain=explain)
    if file is None:
        feed, rate = feeds.from_shop(None), rate or feeds.SHOP_RATE
        catalog.fill("category", shop.CATEGORIES)
        settings = replace(settings, options=replace(options, window=options.window or _SHOP_WINDOW))
    else:
        data = reading.read_for([file], options.decimals, settings.all_views)
        if not len(data):
            raise BadInput(f"{file} holds no transactions")
        feed, labels = feeds.from_batch(data, None), (data.labels or {}) | labels
        for column, values in (data.levels or {}).items():
            catalog.fill(column, values)
        rate = rate or len(data) / min(_FILE_SECONDS, (seconds or 2 * _FILE_SECONDS) / 2)
        layout = Layout(
            stream_field=None if data.streams is None else "stream", timezone=reading.layout.timezone
        )
        settings = replace(settings, layout=layout, options=replace(options, decimals=data.decimals))
    catalog.fill("label", labels)
    settings = replace(settings, pricing=Pricing(max_amount=reading.pricing.max_amount, catalog=catalog))
    if not DemoScreen(file, feed, display).run(settings, rate, seconds):
        raise SystemExit(INCOMPLETE)
