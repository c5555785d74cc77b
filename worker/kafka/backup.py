"""A group's state to and from one file: an SQLite database of the changelog's live records."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC
from pathlib import Path
from typing import Any

import orjson
from xxhash import xxh3_64_hexdigest

from miner.errors import BadInput, BadSetting
from worker.errors import Failure
from worker.kafka import group
from worker.kafka.changelog import epoch_of, shard_states, stored_states
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader, sample
from worker.kafka.source import offsets_at
from worker.kafka.topics import Cluster, Topic, changelog_topic, keys_topic
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Topics
from worker.state.records import (
    CLAIM,
    REPLAY,
    STATE,
    Damaged,
    Record,
    ShardState,
    dump,
    load,
    seal,
    spelled,
    unseal,
)

_APPLICATION_ID = int.from_bytes(b"iihb")
_ABOUT = -1, b"about"  # the one record that is not the changelog's

_SETTLED_SECONDS = 2.0
_WITNESSES = 16  # the last counted offsets of a partition, by which a copy of the input is recognised
_COMMIT_BYTES = 2**24


class BackupFile:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def put(self, shard: int, records: Iterable[Record]) -> None:
        for key, value in records:
            if value is None:
                self._database.execute("DELETE FROM records WHERE shard = ? AND key = ?", (shard, key))
            else:
                self._database.execute("REPLACE INTO records VALUES (?, ?, ?)", (shard, key, value))

    def finish(self, about: dict[str, Any]) -> None:
        [count] = self._database.execute("SELECT count(*) FROM records").fetchone()
        self.put(_ABOUT[0], [seal(_ABOUT[1], orjson.dumps(about | {"records": count}))])

    def records(self) -> Iterator[tuple[int, bytes, bytes]]:
        """In the sequence in which they were written."""
        return self._database.execute("SELECT * FROM records WHERE shard >= 0 ORDER BY rowid")

    def states(self) -> dict[int, ShardState]:
        rows = self._database.execute(
            "SELECT shard, value FROM records WHERE key = ? ORDER BY shard", (STATE,)
        )
        return {shard: load(ShardState, STATE, value) for shard, value in rows}

    def verified(self) -> dict[str, Any]:
        """What `finish` was given, once every record has been found and has passed its checksum."""
        row = self._database.execute(
            "SELECT value FROM records WHERE shard = ? AND key = ?", _ABOUT
        ).fetchone()
        about: dict[str, Any] = orjson.loads(unseal(_ABOUT[1], row[0] if row else b""))
        if sum(unseal(key, value) is not None for _, key, value in self.records()) != about["records"]:
            raise sqlite3.DatabaseError("records are missing")
        return about


def _is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        return int.from_bytes(file.read(72)[68:]) == _APPLICATION_ID


@contextmanager
def writing(path: Path) -> Iterator[BackupFile]:
    """The file appears whole or not at all, and only its owner may read it."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_backup(path))):
        raise BadInput(f"{path} exists and is not a backup, so it is not overwritten")
    try:
        handle, draft = tempfile.mkstemp(".part", f".{path.name}.", path.parent)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    try:
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = FULL;"
                f"PRAGMA application_id = {_APPLICATION_ID};"
                "CREATE TABLE records (shard INTEGER, key BLOB, value BLOB, UNIQUE (shard, key))"
            )
            yield BackupFile(database)
            database.commit()
        os.fsync(handle)
        Path(draft).replace(path)
    except sqlite3.Error as error:
        raise Failure(f"cannot write {path}: {error}") from None
    finally:
        os.close(handle)
        Path(draft).unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[tuple[BackupFile, dict[str, Any]]]:
    try:
        if not _is_backup(path):
            raise BadInput(f"{path} was not written by `iihum backup`")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        try:
            about = (file := BackupFile(database)).verified()
        except (sqlite3.Error, Damaged, TypeError):
            raise BadInput(f"the backup {path} is damaged or cut short; nothing was restored") from None
        yield file, about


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
