"""`iihum watch`: the sets of the output topic."""

import sys
import time
from contextlib import closing
from threading import Event
from typing import TYPE_CHECKING, Annotated

from miner.errors import BadInput
from miner.question import Choice
from miner.view import TOTAL, View
from worker.cli.jobs.asking import one_view
from worker.cli.options import Option, command
from worker.cli.output.display import Display, Output, ordered_streams
from worker.cli.output.progress import progress
from worker.cli.terminal import say, stop_on_signals
from worker.errors import Failure
from worker.protocol.reading import Message
from worker.settings import Connection, Topics

if TYPE_CHECKING:
    from worker.cli.output.results import Results
    from worker.kafka.sets import SetReader


@command(
    common="--once --rows --view --stream --format --output --brokers --group --output-topic --config",
    examples={
        "iihum watch": "A live table, until Ctrl-C",
        "iihum watch --once --output best.csv": "Save the latest list",
    },
)
def watch(
    choice: Choice,
    views: tuple[View, ...],
    display: Display,
    output: Output,
    topics: Topics,
    connection: Connection,
    once: Annotated[bool, Option(help="Write the latest list, and exit.")] = False,
    wait: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How long --once waits if nothing is published yet.")
    ] = 10,
) -> None:
    """Show the bundles that the worker publishes, as they change."""
    from worker.cli.output.results import results
    from worker.kafka.clients import Clients
    from worker.kafka.sets import SetReader

    if output.is_written_once and not once:
        raise BadInput("a file or a report is written once, so it needs --once")
    clients = Clients(connection)
    with progress(f"Connecting to {clients.brokers}"):
        clients.check()
    topic = one_view(choice, views).topic(topics.output_topic)
    stream = TOTAL if choice.total else choice.stream
    place = topic if stream is None else f"{topic}, stream {stream!r}"
    with (
        results(output, display, display.read_labels()) as written,
        closing(SetReader(clients, topics.group, topic, stream)) as reader,
    ):
        if once:
            latest = _latest(reader, place, wait)
            for message in latest:
                written.write_message(message, ("stream",) if len(latest) > 1 else ())
            return
        with stop_on_signals() as stop:
            if output.form == "table" and sys.stdout.isatty():
                _show_live(reader, place, written, display, stop)
            else:
                _write_each(reader, place, written, stop)
        raise SystemExit(0)  # whether or not a set on the way was incomplete


def _latest(reader: "SetReader", place: str, wait: float) -> list[Message]:
    deadline = time.monotonic() + wait
    with progress(f"Reading {place}"):
        while not (sets := reader.poll(0.02)):
            if time.monotonic() > deadline and not reader.catching_up:
                raise Failure(
                    f"there is no pattern set in {place}; is `iihum run` running, and has it had input? "
                    "If it has views, name one with --view"
                )
    latest = {message["stream"]: message for message in sets}
    sizes = {stream: message["transactions"] for stream, message in latest.items()}
    return [latest[stream] for stream in ordered_streams(sizes)]


def _write_each(reader: "SetReader", place: str, output: "Results", stop: Event) -> None:
    say(f"Watching {place}")
    while not stop.is_set():
        for message in reader.poll(0.1):
            output.write_message(message, ("stream", "version"))


def _show_live(reader: "SetReader", place: str, output: "Results", display: Display, stop: Event) -> None:
    from worker.cli.output.screen import screen

    state = "Waiting for the first set."
    with screen(output.labels, display.rows) as live:
        while not stop.is_set():
            live.refresh(f"Watching {place}", f"{state} Ctrl-C ends.")
            due = time.monotonic() + 0.25
            while time.monotonic() < due:
                for message in reader.poll(0.05):
                    live.add(message)
                    state = f"Last published at {message['published_at']}."
            live.drop(reader.withdrawn)
