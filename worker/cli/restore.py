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
_SHARDS = (
    "Give the number of input partitions to spread one stream over several workers, or 1 to stop that. "
    "Default: the group shares its work as it did before."
)
_REGISTRY = "The Schema Registry, to read the keys of a --keyed group that moves to another number of shards."


@command(
    common="--brokers --group --input-topic --resume --shards --config",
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
    shards: Annotated[int | None, Option(help=_SHARDS, metavar="N", min=1)] = None,
    schema_registry: Annotated[str | None, Option(help=_REGISTRY, metavar="URL")] = None,
) -> None:
    """Give a new or reset group the contents of a backup.

    The group may have another name, be on other brokers, and have another number of shards.
    """
    from worker.kafka import backup
    from worker.kafka.clients import Clients

    if resume is not None:
        require_start("resume", resume, "same")
    clients = Clients(connection)
    clients.check()
    with clients.explained(f"restore the group {topics.group}"):
        old, new, start = backup.Restore(
            clients=clients,
            topics=topics,
            resume=resume,
            input_topic=input_topic,
            shards=shards,
            schema_registry=schema_registry,
        ).run(Path(file))
    transactions = counted(sum(state.transactions for state in old), "transaction")
    spread = new.basis["spread"]
    change = (
        "" if spread == old[0].basis.get("spread") else f", but {'with' if spread else 'without'} --spread"
    )
    where = {"same": "the backup's offsets", "earliest": "its beginning", "latest": "its present end"}
    say(
        f"Restored {transactions} to group {topics.group}, in {counted(new.basis['shards'], 'shard')}. "
        f"Start its workers with the options that it had{change}; "
        f"they read {new.basis['input_topic']} from {where.get(start, start)}."
    )
