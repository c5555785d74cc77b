"""`iihum status`: a group's shards, their owners, their lag and their size."""

from collections.abc import Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any, Literal

from miner.common.times import spell_time
from worker.cli.options import Option, command
from worker.cli.terminal import say
from worker.settings import Connection, Topics
from worker.text import counted, printable

if TYPE_CHECKING:
    from worker.kafka.group import ShardStatus

_COLUMNS = ("shard", "owner", "lag", "streams", "transactions", "stored_bytes", "committed_at")


@command(
    common="--brokers --group --format --config",
    examples={
        "iihum status": "Is the worker keeping up?",
        "iihum status --format jsonl": "The same for a script",
    },
)
def status(
    topics: Topics,
    connection: Connection,
    format: Annotated[
        Literal["table", "jsonl"], Option(help="A table for people, or a line of JSON for each shard.")
    ] = "table",
) -> None:
    """Show which workers lead, how far behind they are, and what they hold.

    There is a row for each shard: a part of the input that one worker counts. Its lag is the number of
    messages that it has yet to read.
    """
    from worker.kafka import group
    from worker.kafka.clients import Clients
    from worker.protocol import encoding

    clients = Clients(connection)
    clients.check()
    with clients.explained(f"look at the group {topics.group}"):
        shards, spares, awaited = group.status(clients, topics)
    if awaited:
        say(f"Group {topics.group} waits for its input topic {awaited}, which does not exist yet.")
    if not shards:
        return
    rows = list(map(_row, shards))
    if format == "jsonl":
        print(*(encoding.dumps(row).decode() for row in rows), sep="\n")
        return
    state = shards[0].state
    window = "" if any(state.views) else f", window {state.window or 'none'}"
    print(f"group {topics.group}, epoch {state.epoch}, input {state.basis['input_topic']}{window}")
    for name, view in state.views.items():
        if name:
            print(printable(_view_line(name, view)))
    for sentence in _history_lines([own for shard in shards if (own := shard.state.progress.get("history"))]):
        print(sentence)
    table = [
        [name.replace("_", " ") for name in _COLUMNS],
        *([_cell(row[name]) for name in _COLUMNS] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(map(str.rjust, line, widths)))
    print(f"standing by: {printable(', '.join(spares)) or 'none'}")


def _history_lines(shards: list[dict[str, Any]]) -> Iterator[str]:
    """Given each shard's progress through --history."""
    if least := min((one for one in shards if not one["done"]), key=itemgetter("rows"), default=None):
        yield f"counting its history: {least['rows']:,} orders so far, {least['share']:.0%}"
    if left_out := sum(one.get("left_out", 0) for one in shards):
        yield f"left out of its history, since the topic may have them too: {counted(left_out, 'order')}"
    if waiting := sum(sum(one.get("waiting", {}).values()) for one in shards):
        yield f"waiting in its history for a cost in the catalog: {counted(waiting, 'order')}"


def _view_line(name: str, view: dict[str, Any]) -> str:
    parts = [f"window {view['window'] or 'none'}", f"rank {view['query'].get('rank', 'utility')}"]
    parts += [f"level {view['level']}"] * bool(view["level"]) + ["total"] * view["total"]
    return f"view {name}: {', '.join(parts)}, to {view['topic']}"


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
    more: dict[str, Any] = {"epoch": state.epoch, "window": state.window, "offsets": state.offsets}
    more["views"] = {
        name: {k: v for k, v in view.items() if k not in ("digest", "changes")}
        for name, view in state.views.items()
        if name
    }
    return dict(zip(_COLUMNS, figures, strict=True)) | more


def _cell(value: int | str | None) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(value or "none")
