"""`iihum produce`: sends a file to the input topic."""

import time
from typing import Annotated

import typer

from miner.amounts import DECIMALS, MAX_DECIMALS
from miner.errors import BadInput
from miner.text import clean_name
from worker.cli.jobs.reading import FILE_HELP, Reading
from worker.cli.options import command
from worker.cli.output.progress import progress
from worker.cli.output.wording import counted
from worker.cli.terminal import INTERRUPTED, say, stop_on_signals
from worker.settings import Connection, Topics


@command
def produce(
    topics: Topics,
    connection: Connection,
    reading: Reading,
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=FILE_HELP)] = None,
    stream: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The stream to send to. Of a file with several, only this one is sent."
        ),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(min=0.001, metavar="N", help="Most messages a second. Default: no limit.")
    ] = None,
    decimals: Annotated[
        int, typer.Option(min=0, max=MAX_DECIMALS, metavar="N", help="Decimal places that amounts keep.")
    ] = DECIMALS,
    demo_shop: Annotated[
        bool,
        typer.Option("--demo-shop", help="Instead of a file, send the demo's made-up orders until stopped."),
    ] = False,
) -> None:
    """Send a file to the input topic, in order."""
    if demo_shop == (file is not None):
        raise BadInput("give either a FILE to send or --demo-shop")
    if stream is not None and not (stream := clean_name(stream)):
        raise BadInput("--stream is empty")
    from worker.cli.jobs import feeds
    from worker.cli.jobs.sender import Sender, paced
    from worker.kafka.clients import Clients
    from worker.kafka.topics import Cluster

    clients = Clients(connection)
    if file is None:
        feed, rate = feeds.from_shop(stream), rate or feeds.SHOP_RATE
    else:
        feed = feeds.from_file(file, reading, decimals, stream)
    with progress(f"Connecting to {clients.brokers}"):
        clients.check()
        with clients.explained(f"find the topic {topics.input_topic}"):
            Cluster(clients).ensure(topics.input_topic)

    sender, began = Sender(clients, topics.input_topic), time.monotonic()
    with stop_on_signals() as stop, progress("Sending", feed.size) as bar:
        for lot in paced(feed.messages, rate, stop):
            sender.send(lot)
            bar.done = sender.sent
        sender.finish()
    cut_short = feed.size is not None and sender.sent < feed.size
    sent = (
        f"the first {sender.sent:,} of {feed.size:,} messages"
        if cut_short
        else counted(sender.sent, "message")
    )
    say(f"Sent {sent} to {topics.input_topic} in {time.monotonic() - began:.1f} s.")
    if reading.names_streams:
        say("For a pattern set for each stream, run the worker with --keyed, or with --stream-field stream.")
    if cut_short:
        raise typer.Exit(INTERRUPTED)
