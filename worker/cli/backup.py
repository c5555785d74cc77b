"""`iihum backup`: a group's state to one file."""

from pathlib import Path
from typing import Annotated

from worker.cli.options import Argument, command
from worker.cli.terminal import say
from worker.settings import Connection, Topics
from worker.text import counted


@command
def backup(
    file: Annotated[str, Argument(help="The file to write. An earlier backup there is replaced.")],
    topics: Topics,
    connection: Connection,
) -> None:
    """Save all that a group has counted to one file. Its workers may be running."""
    from worker.kafka import backup
    from worker.kafka.clients import Clients

    clients, path = Clients(connection), Path(file)
    clients.check()
    with clients.explained(f"back up the group {topics.group}"):
        states = backup.backup(clients, topics, path)
    transactions = counted(sum(state.transactions for state in states.values()), "transaction")
    say(f"Saved {transactions} of group {topics.group} to {path}, in {path.stat().st_size:,} bytes.")
