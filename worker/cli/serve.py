"""`iihum serve`: the HTTP API and the page."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from miner.common.times import parse_zone
from miner.options import Options
from miner.query import Budget, Query
from miner.question import Choice
from miner.view import View
from worker.cli.jobs.asking import FOR_FILES
from worker.cli.jobs.reading import FILE_HELP, ReadOptions
from worker.cli.options import Argument, Option, command
from worker.cli.output.display import Display
from worker.cli.output.progress import compile_once
from worker.cli.terminal import stop_on_signals
from worker.http.settings import BUDGET, Serving
from worker.settings import Connection, Settings, Topics

if TYPE_CHECKING:
    from worker.http.source import FileSource

_SHARED = {field.name: field.metadata for group in (Settings, Display, Choice) for field in fields(group)}


@command(
    common="--port --host --token --catalog --stream-column --window --brokers --group --config",
    examples={
        "iihum serve orders.csv --catalog catalog.csv": "Explore a file at http://127.0.0.1:8080",
        "iihum serve": "Follow the running worker",
    },
)
def serve(
    serving: Serving,
    connection: Connection,
    topics: Topics,
    query: Query,
    views: tuple[View, ...],
    options: Options,
    reading: ReadOptions,
    budget: Budget = BUDGET,
    files: Annotated[
        tuple[str, ...],
        Argument(
            metavar="[FILE...]",
            help=f"{FILE_HELP} Default: follow --group.",
            needed_by=FOR_FILES - {"threads"},
        ),
    ] = (),
    total: Annotated[bool, Option(**_SHARED["total"])] = False,
    labels: Annotated[Path | None, Option(**_SHARED["labels"])] = None,
    max_memory: Annotated[int | None, Option(**_SHARED["max_memory"])] = None,
    log_format: Annotated[Literal["auto", "text", "json"], Option(**_SHARED["log_format"])] = "auto",
) -> None:
    """Serve a page and an HTTP API with the best bundles.

    The page is for people, and the API for programs such as a shop's site. Both are read-only.
    """
    from miner import warmup
    from miner.native.threads import cores
    from worker.http.group import GroupSource
    from worker.http.server import listen, running
    from worker.observe.logs import start_logging
    from worker.webserver import address_of

    options = replace(options, threads=options.threads or max(1, cores() - 1))  # one is for answering
    names = Display(labels=labels).read_labels(reading.columns)
    with listen(serving) as listener:
        compile_once()
        warmup.compile_kernels()  # loads them, so that no request waits for that
        source: FileSource | GroupSource
        if files:
            source = _read(files, views, options, reading, names, max_memory)
        else:
            settings = Settings(connection=connection, topics=topics, options=options, max_memory=max_memory)
            source = GroupSource(settings, names, views, parse_zone(reading.layout.timezone))
        start_logging(log_format)
        with (
            stop_on_signals() as stop,
            running(source, listener, serving, budget),
            source.following(stop) if isinstance(source, GroupSource) else nullcontext(),
        ):
            print(f"Serving at {address_of(listener)}", flush=True)
            while not stop.wait(0.2):
                pass


def _read(
    files: Sequence[str],
    views: Sequence[View],
    options: Options,
    reading: ReadOptions,
    labels: dict[str, str],
    max_memory: int | None,
) -> "FileSource":
    from worker.cli.jobs.mining import Mining
    from worker.http.source import FileSource, keeping_everything
    from worker.observe.memory import memory_limit

    streams = Mining(keeping_everything(views), options, reading).load(files, offers_columns=True)
    streams.describe(labels)
    name = Path(files[0]).name + (f" and {len(files) - 1} more" if files[1:] else "")
    zone, field = (
        parse_zone(reading.layout.timezone),
        reading.columns.stream_column or reading.layout.stream_field,
    )
    return FileSource(name, streams, memory_limit(max_memory), zone, field)
