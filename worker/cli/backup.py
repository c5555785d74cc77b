"""`iihum backup`: a group's state to one file."""

from pathlib import Path
from typing import Annotated

from worker.cli.options import Argument, command
from worker.cli.terminal import say
from worker.settings import Connection, Topics
from worker.text import counted


@command(
    common="--brokers --group --config",
    examples={
        "iihum backup shop.backup": "Save the default group",
        "iihum backup shop.backup --group shop": "Save the group shop",
    },
)
def backup(
    file: Annotated[
        str, Argument(metavar="FILE", help="The file to write. An earlier backup there is replaced.")
    ],
    topics: Topics,
    connection: Connection,
) -> None:
    """Save all that a group has counted to one file.

    Its workers may be running. `iihum restore` reads the file.
    """
    from worker.kafka import backup
    from worker.kafka.clients import Clients

    clients, path = Clients(connection), Path(file)
    clients.check()
    with clients.explained(f"back up the group {topics.group}"):
        states = backup.backup(clients, topics, path)
    transactions = counted(sum(state.transactions for state in states.values()), "transaction")
    say(f"Saved {transactions} of group {topics.group} to {path}, in {path.stat().st_size:,} bytes.")
