"""`iihum run`"""

import gc
from typing import Annotated

import typer

from worker.cli.options import command
from worker.cli.terminal import stop_on_signals
from worker.logs import start_logging
from worker.settings import Settings


@command
def run(
    settings: Settings,
    dry_run: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Show how N messages would be read; write nothing.")
    ] = None,
) -> None:
    """Count the transactions of a topic, and keep publishing the patterns that earn the most."""
    if dry_run:
        from worker.cli.jobs.preview import preview

        preview(settings, dry_run)
        return

    start_logging(settings.log_format)
    with stop_on_signals() as stop:
        from worker.service import serve

        # A batch is thousands of short-lived objects without cycles, which the collector would keep walking.
        gc.set_threshold(200_000)
        serve(settings, stop)
