"""`iihum reset`: start a group afresh."""

import sys
from typing import Annotated

from worker.cli.options import Option, command
from worker.cli.terminal import say
from worker.errors import Failure
from worker.settings import Connection, Topics


@command(
    common="--yes --brokers --group --output-topic --config",
    examples={
        "iihum reset": "Asks before it deletes anything",
        "iihum reset --group trial --yes": "Reset the group trial without asking",
    },
)
def reset(
    topics: Topics,
    connection: Connection,
    yes: Annotated[bool, Option(help="Do not ask for confirmation.")] = False,
) -> None:
    """Delete all that a group has counted, so that it starts afresh.

    Stop its workers first. The lists that it published are withdrawn. The topics of input and of rejected
    messages stay as they are.
    """
    from worker.kafka import group
    from worker.kafka.clients import Clients
    from worker.kafka.topics import Cluster

    clients = Clients(connection)
    clients.check()
    cluster = Cluster(clients)
    with clients.explained(f"reset the group {topics.group}"):
        group.require_idle(cluster, topics)
        if not yes:
            say(
                f"This deletes {topics.changelog} at {clients.brokers}. Whatever the input topic no longer "
                "holds is then gone for good. --yes skips this question."
            )
            say(f"Start the group {topics.group} afresh? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Failure("nothing was deleted")
        had_state = group.reset(clients, cluster, topics)
    say(f"Group {topics.group} will start afresh." if had_state else f"Group {topics.group} had no state.")
