"""`iihum restore`: a group's state from a backup."""

from pathlib import Path
from typing import Annotated

from worker.cli.options import Argument, Option, command
from worker.cli.terminal import say
from worker.settings import Connection, Topics, require_start
from worker.text import counted

_START = (
    "Where to go on in the input: same for the stored offsets, earliest, latest, or a time. "
    "Default: what the input itself shows."
)


@command
def restore(
    file: Annotated[str, Argument(help="A file from `iihum backup`.")],
    topics: Topics,
    connection: Connection,
    resume: Annotated[str | None, Option(help=_START, metavar="WHERE")] = None,
    input_topic: Annotated[str | None, Option(help="Default: the backup's.")] = None,
) -> None:
    """Give a group that has no state that of a backup, on any broker and under any name."""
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
