"""`iihum status`: a group's shards, their owners, their lag and their size."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from miner.clock import spell_time
from worker.cli.options import Option, command
from worker.settings import Connection, Topics
from worker.text import printable

if TYPE_CHECKING:
    from worker.kafka.group import ShardStatus

_COLUMNS = ("shard", "owner", "lag", "streams", "transactions", "stored_bytes", "committed_at")


@command
def status(
    topics: Topics,
    connection: Connection,
    format: Annotated[Literal["table", "jsonl"], Option(help="A table, or a line for each shard.")] = "table",
) -> None:
    """Show a group's shards: who leads each, how far behind it is, and how much it stores."""
    from worker.kafka import group
    from worker.kafka.clients import Clients
    from worker.protocol import encoding

    clients = Clients(connection)
    clients.check()
    with clients.explained(f"look at the group {topics.group}"):
        shards, spares = group.status(clients, topics)
    rows = list(map(_row, shards))
    if format == "jsonl":
        print(*(encoding.dumps(row).decode() for row in rows), sep="\n")
        return
    state = shards[0].state
    source, window = state.basis["input_topic"], state.window or "none"
    print(f"group {topics.group}, epoch {state.epoch}, input {source}, window {window}")
    table = [
        [name.replace("_", " ") for name in _COLUMNS],
        *([_cell(row[name]) for name in _COLUMNS] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.rjust, line, widths)))
    print(f"standing by: {printable(', '.join(spares)) or 'none'}")


def _row(shard: "ShardStatus") -> dict[str, Any]:
    state = shard.state
    committed_at = spell_time(state.written_at, "seconds")
    figures = (
        shard.number,
        shard.owner,
        shard.lag,
        state.streams,
        state.transactions,
        state.size,
        committed_at,
    )
    more = {"epoch": state.epoch, "window": state.window, "offsets": state.offsets}
    return dict(zip(_COLUMNS, figures, strict=True)) | more


def _cell(value: int | str | None) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(value or "none")
