"""`iihum restore`: a group's state from a backup."""

from pathlib import Path
from typing import Annotated

from worker.cli.options import Argument, Option, command
from worker.cli.terminal import say
from worker.settings import Connection, Topics, require_start
from worker.text import counted

_START = (
    "Where the workers go on reading: same (the backup's offsets), earliest, latest, or a time. "
    "Default: found by comparing the topic with the backup."
)


@command(
    common="--brokers --group --input-topic --resume --config",
    examples={
        "iihum restore shop.backup": "Bring the default group back",
        "iihum restore shop.backup --group trial --output-topic trial-patterns": "Make a copy for trials",
    },
)
def restore(
    file: Annotated[str, Argument(metavar="FILE", help="A file from `iihum backup`.")],
    topics: Topics,
    connection: Connection,
    resume: Annotated[str | None, Option(help=_START, metavar="WHERE")] = None,
    input_topic: Annotated[
        str | None, Option(metavar="TOPIC", help="The topic of orders. Default: the backup's.")
    ] = None,
) -> None:
    """Give a new or reset group the contents of a backup.

    The group may have another name, and be on other brokers.
    """
    from worker.kafka import backup
    from worker.kafka.clients import Clients

    if resume is not None:
        require_start("resume", resume, "same")
    clients = Clients(connection)
    clients.check()
    with clients.explained(f"restore the group {topics.group}"):
        states, start = backup.restore(clients, topics, Path(file), resume, input_topic)
    transactions = counted(sum(state.transactions for state in states.values()), "transaction")
    source = states[min(states)].basis["input_topic"]
    where = {"same": "the backup's offsets", "earliest": "its beginning", "latest": "its present end"}
    say(
        f"Restored {transactions} to group {topics.group}. Start its workers with the options that it had; "
        f"they read {source} from {where.get(start, start)}."
    )
