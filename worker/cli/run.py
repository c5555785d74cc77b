"""`iihum run`"""

import gc
from contextlib import suppress
from typing import Annotated

from worker.cli.options import Option, command
from worker.cli.terminal import stop_on_signals
from worker.observe.logs import start_logging
from worker.settings import Settings


@command(
    common="--brokers --input-topic --output-topic --group --layout --dry-run --window --catalog --history "
    "--stream-field --rank --config",
    examples={
        "iihum run --brokers kafka:9092 --input-topic orders --dry-run 3": "Check how messages are read",
        "iihum run --window 30d --catalog catalog.csv": "The most profitable bundles of the last 30 days",
        "iihum run --history orders.csv": "Start from an export of past orders",
    },
)
def run(
    settings: Settings,
    dry_run: Annotated[
        int | None, Option(min=1, metavar="N", help="Show how N messages would be read; write nothing.")
    ] = None,
) -> None:
    """Start a worker: read orders from Kafka, and publish the best bundles.

    It counts each order once, and publishes the list again as it changes. All that it has counted is kept in
    Kafka, so it goes on after a restart. A second worker of the same group stands by.
    """
    if dry_run:
        from worker.cli.jobs.preview import preview

        preview(settings, dry_run)
        return

    start_logging(settings.log_format)
    with stop_on_signals() as stop:
        from worker.service import serve

        # A batch is thousands of short-lived objects without cycles, which the collector would keep walking.
        gc.set_threshold(200_000)
        _allow_many_files()
        serve(settings, stop)


def _allow_many_files() -> None:
    """Each shard has clients of its own, and the usual limit of 1,024 would cover only a few dozen."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
