"""A group's state to and from one file."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from miner.errors import BadSetting
from worker.errors import Failure
from worker.kafka import group
from worker.kafka.backup_file import BackupFile, reading, writing
from worker.kafka.changelog import epoch_of, shard_states, stored_states
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader, sample
from worker.kafka.source import offsets_at
from worker.kafka.topics import Cluster, Topic, changelog_topic, keys_topic
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Topics
from worker.state.records import CLAIM, REPLAY, STATE, Record, ShardState, dump, spelled

_SETTLED_SECONDS = 2.0
_WITNESSES = 16  # the last counted offsets of a partition, by which a copy of the input is recognised
_COMMIT_BYTES = 2**24


def backup(clients: Clients, topics: Topics, path: Path) -> dict[int, ShardState]:
    """Workers may be running: each shard is saved as of one of its commits."""
    cluster = Cluster(clients)
    shards = next(iter(shard_states(clients, cluster, topics).values())).basis["shards"]
    with writing(path) as file:
        for shard in range(shards):
            _save_shard(clients, cluster, topics, shard, file)
        states = file.states()
        about = {"owners": _owners(clients, cluster, topics) if shards > 1 else [], "witnesses": None}
        with suppress(Failure):  # the input is not ours, and `restore` can ask instead
            about["witnesses"] = _witnesses(
                clients, cluster, topics.group, states[min(states)].basis["input_topic"], states
            )
        file.finish(about)
    return states


def _save_shard(clients: Clients, cluster: Cluster, topics: Topics, shard: int, file: BackupFile) -> None:
    """Compaction may drop a record for one beyond the end of a pass. So passes go on until one is brief."""
    name, position = topics.changelog, cluster.starts(topics.changelog, [shard])[shard]
    commit: list[Record] = []
    with Reader(clients, topics.group, name, {}, {"max.partition.fetch.bytes": 2**23}) as reader:
        while position < (end := cluster.ends(name, [shard])[shard]):
            began = time.monotonic()
            reader.move(shard, position)
            for message in reader.until({shard: end}):
                key = message.key() or b""
                commit += [] if key == CLAIM else [(key, message.value())]
                if key == STATE or (key == REPLAY and len(commit) == 1):
                    file.put(shard, commit)
                    commit = []
            position = end
            if not commit and time.monotonic() < began + _SETTLED_SECONDS:
                break


def _owners(clients: Clients, cluster: Cluster, topics: Topics) -> list[tuple[str, int]]:
    if not cluster.describe(topics.keys):
        return []
    with Reader(clients, topics.group, topics.keys, cluster.starts(topics.keys, [0])) as reader:
        return [(m.key().decode(), int(m.value())) for m in reader.until(cluster.ends(topics.keys, [0]))]


def _positions(states: Mapping[int, ShardState]) -> dict[int, int]:
    return {p: offset for state in states.values() for p, offset in state.positions.items()}


def _witnesses(
    clients: Clients, cluster: Cluster, name: str, topic: str, states: Mapping[int, ShardState]
) -> Any:
    """The place, digest and timestamp of the last messages before the states' offsets."""
    found = cluster.describe(topic)
    ends = {p: offset for p, offset in _positions(states).items() if found and p < found.partitions}
    begins = {p: max(start, ends[p] - _WITNESSES) for p, start in cluster.starts(topic, ends).items()}
    ends = {p: min(ends[p], end) for p, end in cluster.ends(topic, ends).items()}
    return sorted(
        [
            m.partition(),
            m.offset(),
            xxh3_64_hexdigest((m.key() or b"") + (m.value() or b"")),
            m.timestamp()[1],
        ]
        for p in ends
        for m in sample(clients, name, topic, {p: begins[p]}, ends)
    )


def restore(
    clients: Clients, topics: Topics, path: Path, start: str | None, input_topic: str | None = None
) -> tuple[dict[int, ShardState], str]:
    """Returns the new states, and where they go on. They come last, so it can be cut short and rerun."""
    cluster = Cluster(clients)
    with reading(path) as (file, about):
        group.require_idle(cluster, topics)
        if stored_states(clients, cluster, topics):
            raise Failure(
                f"group {topics.group} has state already. Restore under another --group, or first delete "
                "that state with `iihum reset`"
            )
        states = file.states()
        basis = next(iter(states.values())).basis
        topics = replace(topics, input_topic=input_topic or basis["input_topic"])
        source, shards = cluster.describe(topics.input_topic), basis["shards"]
        if shards > 1 and source and source.partitions != shards:
            raise Failure(f"the backup has {shards} shards, so {topics.input_topic} needs as many partitions")
        start = start or _start(clients, cluster, topics, source, states, about["witnesses"])
        offsets = _offsets(cluster, topics, source, states, start)

        group.reset(clients, cluster, topics, keep_if_empty=True)
        wanted = [changelog_topic(topics, shards), *[keys_topic(topics)] * bool(about["owners"])]
        changelog = cluster.ensure_all(wanted)[0]
        states = {
            shard: _moved(state, topics, changelog, source, offsets, shard if shards > 1 else None, start)
            for shard, state in states.items()
        }
        with closing(Writer(clients, f"{topics.group}-0", 60, lambda: True)) as writer:
            writer.fence_others([topic.name for topic in wanted])
            for lot in _lots(file, topics):
                writer.commit(lot)
            owners = [
                Outgoing(topics.keys, name.encode(), b"%d" % shard, 0) for name, shard in about["owners"]
            ]
            writer.commit(
                [*owners, *(Outgoing(topics.changelog, *dump(STATE, s), n) for n, s in states.items())]
            )
    return states, start


def _lots(file: BackupFile, topics: Topics) -> Iterator[list[Outgoing]]:
    lot, size = [], 0
    for shard, key, value in file.records():
        if key != STATE:
            lot.append(Outgoing(topics.changelog, key, value, shard))
            if (size := size + len(value) + 200) > _COMMIT_BYTES:
                yield lot
                lot, size = [], 0
    yield lot


def _start(
    clients: Clients,
    cluster: Cluster,
    topics: Topics,
    source: Topic | None,
    states: Mapping[int, ShardState],
    witnesses: Any,
) -> str:
    """Where to go on, if the input is the same topic, is a copy of it, or holds only later messages."""
    name, state = topics.input_topic, next(iter(states.values()))
    if not source:
        return "earliest"
    if source.id and source.id == state.input_id:
        return "same"
    found = _witnesses(clients, cluster, topics.group, name, states)
    is_alike = bool(witnesses) and [one[:3] for one in found] == [one[:3] for one in witnesses]
    if is_alike and (found == witnesses or len({digest for _, _, digest, _ in found}) > 1):
        return "same"
    begins = cluster.starts(name, range(source.partitions))
    first = sample(clients, topics.group, name, begins, cluster.ends(name, begins))
    newest = max([stamp for *_, stamp in witnesses or ()], default=state.written_at)
    if not is_alike and all(message.timestamp()[1] > newest for message in first):
        return "earliest"
    raise BadSetting(
        "resume",
        f"is needed, since {name} is not the topic that the backup was made from, and may hold orders that "
        "it has counted. Give same for the stored offsets, or earliest, latest or a time. Orders with ids "
        "count once in any case",
    )


def _offsets(
    cluster: Cluster, topics: Topics, source: Topic | None, states: Mapping[int, ShardState], start: str
) -> dict[int, int]:
    if start == "same":
        return _positions(states)
    if not source:
        return dict.fromkeys(states, 0)
    return offsets_at(cluster, topics.input_topic, range(source.partitions), start, UTC)


def _moved(
    state: ShardState,
    topics: Topics,
    changelog: Topic,
    source: Topic | None,
    offsets: dict[int, int],
    only: int | None,
    start: str,
) -> ShardState:
    """In a new epoch, since the versions after the backup may have been published before."""
    progress = {name: value for name, value in state.progress.items() if name != "restored"}
    if start == "same":
        progress["restored"] = {"epoch": state.epoch, "offsets": state.offsets}
    return replace(
        state,
        epoch=epoch_of(changelog.id),
        basis=state.basis | {"input_topic": topics.input_topic},
        input_id=source and source.id,
        offsets=spelled(offsets if only is None else {only: offsets[only]}),
        progress=progress,
        outputs=[],
        views={name: view | {"changes": ""} for name, view in state.views.items()},
    )
