"""`iihum replay`: send rejected messages again."""

from worker.cli.options import command
from worker.cli.terminal import say
from worker.settings import Connection, Topics
from worker.text import counted


@command(
    common="--brokers --group --input-topic --config",
    examples={
        "iihum replay": "After adding the missing costs to the catalog",
        "iihum replay --group shop": "The same for the workers of the group shop",
    },
)
def replay(topics: Topics, connection: Connection) -> None:
    """Have the workers read the messages that they rejected again.

    Use it once the cause is mended. Each message is sent only once.
    """
    from worker.kafka import replays
    from worker.kafka.clients import Clients

    clients = Clients(connection)
    clients.check()
    with clients.explained(f"replay {topics.rejected}"):
        outcomes = replays.replay(clients, topics)
    say(f"Sent {counted(outcomes['sent'], 'message')} again.")
    if outcomes["gone"]:
        say(
            f"Skipped {counted(outcomes['gone'], 'large message')} that {topics.rejected} holds only in "
            "part, since the input topic no longer has the original."
        )
    if outcomes["earlier"]:
        say(
            f"Skipped {counted(outcomes['earlier'], 'message')} from before the group's last reset, since "
            "it has read its input again."
        )
