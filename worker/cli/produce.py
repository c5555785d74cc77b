"""`iihum produce`: sends a file to the input topic."""

import time
from typing import Annotated

from miner.common.amounts import DECIMALS, MAX_DECIMALS
from miner.common.text import clean_name
from miner.errors import BadInput
from miner.view import View
from worker.cli.jobs.reading import FILE_HELP, ReadOptions
from worker.cli.options import Argument, Option, command
from worker.cli.output.progress import progress
from worker.cli.terminal import INTERRUPTED, say, stop_on_signals
from worker.settings import Connection, Topics
from worker.text import counted


@command(
    common="--brokers --input-topic --rate --stream-column --demo-shop --config",
    examples={
        "iihum produce orders.csv": "Send every order of an export",
        "iihum produce --demo-shop --rate 100": "Send 100 made-up orders a second until Ctrl-C",
    },
)
def produce(
    topics: Topics,
    connection: Connection,
    reading: ReadOptions,
    views: tuple[View, ...],
    files: Annotated[tuple[str, ...], Argument(metavar="FILE", help=FILE_HELP)] = (),
    stream: Annotated[
        str | None,
        Option(metavar="NAME", help="The stream to send to. Of a file with several, only this one is sent."),
    ] = None,
    spread: Annotated[
        bool, Option(help="Key each message by its order's id, as a worker with --spread needs.")
    ] = False,
    rate: Annotated[
        float | None, Option(min=0.001, metavar="N", help="Most messages a second. Default: no limit.")
    ] = None,
    decimals: Annotated[
        int, Option(min=0, max=MAX_DECIMALS, metavar="N", help="Decimal places that amounts keep.")
    ] = DECIMALS,
    demo_shop: Annotated[
        bool,
        Option(help="Instead of a file, send the demo's made-up orders until stopped."),
    ] = False,
) -> None:
    """Send a file of orders to the topic that the worker reads."""
    if demo_shop == bool(files):
        raise BadInput("give either a FILE to send or --demo-shop")
    if stream is not None and not (stream := clean_name(stream)):
        raise BadInput("--stream is empty")
    if spread and reading.names_streams and stream is None:
        raise BadInput("--spread is for one stream, but the file has several; pick one with --stream")
    if spread and not reading.names_streams and stream is not None:
        raise BadInput(
            "--spread uses the order's id as the key, and --stream uses the stream's name; give one of them"
        )
    from worker.cli.jobs import feeds
    from worker.cli.jobs.sender import Sender, paced
    from worker.kafka.clients import Clients
    from worker.kafka.topics import Cluster

    clients = Clients(connection)
    if demo_shop:
        feed, rate = feeds.from_shop(stream, spread), rate or feeds.SHOP_RATE
    else:
        feed = feeds.from_files(files, reading, decimals, stream, spread, views)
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
    if reading.names_streams and not spread:
        say("For a list for each stream, give the worker the same --config or stream option, or --keyed.")
    if cut_short:
        raise SystemExit(INTERRUPTED)
