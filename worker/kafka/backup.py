"""A group's state to and from one file: an SQLite database of the changelog's live records."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from xxhash import xxh3_64_hexdigest

from miner.errors import BadInput, BadSetting
from miner.formats.layout import Layout
from miner.ledger.update import Update
from miner.native.arrays import Int64Array
from worker.decoding.decoder import StreamKeys, make_decoder
from worker.decoding.headers import headers_of
from worker.errors import Failure, RegistryDown
from worker.kafka import group
from worker.kafka.changelog import epoch_of, shard_states, stored_states
from worker.kafka.clients import Clients
from worker.kafka.placement import Reassignment, likeliest, stored_owners
from worker.kafka.reader import Reader, sample
from worker.kafka.replays import addressed, unread_replays
from worker.kafka.source import offsets_at
from worker.kafka.topics import Cluster, changelog_topic, keys_topic, replay_topic
from worker.kafka.writer import Outgoing, Writer
from worker.settings import Settings, Topics
from worker.state.basis import adopt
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
from worker.state.reshard import is_reading_history, reshard
from worker.text import counted

_APPLICATION_ID = int.from_bytes(b"iihb")
_ABOUT = -1, b"about"  # the one record that is not the changelog's

_SETTLED_SECONDS = 2.0
_LAST_MESSAGES = 16  # the last counted offsets of a partition, by which a copy of the input is recognised
_COMMIT_BYTES = 2**24
_SAMPLED_KEYS = 20_000  # the newest of each partition, which show how producers place keys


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

    def records_of(self, shard: int) -> Iterator[Record]:
        return self._database.execute(
            "SELECT key, value FROM records WHERE shard = ? ORDER BY rowid", (shard,)
        )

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
    first = next(iter(shard_states(clients, cluster, topics).values()))
    shards, replayed = first.basis["shards"], _replays_end(cluster, topics)
    with writing(path) as file:
        for shard in range(shards):
            _save_shard(clients, cluster, topics, shard, file)
        states = file.states()
        # Shards are saved one after another, so a message between two could be in both or in neither.
        # Under --spread, forwarded orders have ids, by which a repeat is recognised.
        if _replays_end(cluster, topics) != replayed and not (first.basis.get("spread") and first.forwards):
            raise Failure(
                f"no backup was written: {topics.replays} got messages while the shards were being saved, "
                "and they could be lost or counted twice. Try again, or stop the workers first"
            )
        about: dict[str, Any] = {"owners": stored_owners(clients, cluster, topics) if shards > 1 else []}
        unread = unread_replays(clients, cluster, topics, states) if replayed or first.forwards else ()
        about["replays"] = [[_text(m.key()), _text(m.value()), _texts(headers_of(m))] for m in unread]
        with suppress(Failure):  # without the right to read the input, `restore` asks instead
            about["witnesses"] = _last_messages(
                clients, cluster, topics.group, first.basis["input_topic"], states
            )
        file.finish(about)
    return states


def _replays_end(cluster: Cluster, topics: Topics) -> int:
    with suppress(Failure):  # a group without rights on that topic gets no replays
        if cluster.describe(topics.replays):
            return cluster.ends(topics.replays, [0], settled=False)[0]
    return 0


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode("latin-1")


def _texts(headers: Mapping[str, bytes]) -> dict[str, str | None]:
    return {name: _text(value) for name, value in headers.items()}


def _save_shard(clients: Clients, cluster: Cluster, topics: Topics, shard: int, file: BackupFile) -> None:
    """Copy whole commits up to the changelog's end.

    During a long read, compaction may drop a record in favour of a newer one beyond that end. So what has
    come meanwhile is read too, until a read is too brief for that.
    """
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


def _positions(states: Mapping[int, ShardState]) -> dict[int, int]:
    return {p: offset for state in states.values() for p, offset in state.positions.items()}


def _last_messages(
    clients: Clients, cluster: Cluster, name: str, topic: str, states: Mapping[int, ShardState]
) -> Any:
    """The place, digest and timestamp of the last messages before the states' offsets."""
    found = cluster.describe(topic)
    ends = {p: offset for p, offset in _positions(states).items() if found and p < found.partitions}
    begins = {p: max(start, ends[p] - _LAST_MESSAGES) for p, start in cluster.starts(topic, ends).items()}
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


@dataclass(kw_only=True)
class Restore:
    """Writes a backup's state to a group that has none, in a new epoch."""

    clients: Clients
    topics: Topics
    resume: str | None = None
    input_topic: str | None = None
    shards: int | None = None
    schema_registry: str | None = None

    def run(self, path: Path) -> tuple[list[ShardState], ShardState, str]:
        """Returns the old states, a new one, and where it goes on in the input.

        The states are written last, so a restore that is cut short can be run again.
        """
        cluster = self._cluster = Cluster(self.clients)
        with reading(path) as (file, about):
            group.require_idle(cluster, self.topics)
            if stored_states(self.clients, cluster, self.topics):
                raise Failure(
                    f"group {self.topics.group} has state already. Restore under another --group, or first "
                    f"delete that state with {self.topics.command('reset')}"
                )
            old = self._old = file.states()
            first = self._first = old[min(old)]
            self.topics = replace(self.topics, input_topic=self.input_topic or first.basis["input_topic"])
            source = self._source = cluster.describe(self.topics.input_topic)
            basis, start = self._basis(), self.resume or self._start(about.get("witnesses"))
            shards, offsets = basis["shards"], self._offsets(start, basis["shards"])
            records: Iterable[tuple[int, Record]] = ((n, (key, value)) for n, key, value in file.records())
            move, is_same_input = None, start == "same"
            has_old_positions = not is_same_input and not is_reading_history(old)
            if shards != first.basis["shards"] or (first.forwards and not is_same_input):
                move = self._move(shards, about["owners"], is_same_input)
            if move or has_old_positions:
                records = reshard(old, file.records_of, shards, _placing(move, first), is_same_input)
                records = chain(records, [(0, one) for one in file.records_of(0) if one[0] == REPLAY])

            group.reset(self.clients, cluster, self.topics, first.outputs, keep_if_empty=True)
            forwards = shards > 1 and (first.forwards or move is not None)
            wanted = [changelog_topic(self.topics, shards), *[keys_topic(self.topics)] * (shards > 1)]
            wanted += [replay_topic(self.topics)] * bool(about.get("replays"))
            epoch = epoch_of(cluster.ensure_all(wanted)[0].id)
            # What was rejected before the backup can still be replayed, unless the input is read again.
            epochs = first.progress.get("epochs", {}) | {first.epoch: spelled(_positions(old))}
            epochs = epochs if self.resume in (None, "same") else {}
            with closing(Writer(self.clients, f"{self.topics.group}-0")) as writer:
                writer.fence_others([topic.name for topic in wanted])
                states = {
                    shard: replace(
                        state,
                        epoch=epoch,
                        basis=basis,
                        input_id=source and source.id,
                        offsets=spelled({shard: offsets[shard]} if shards > 1 else offsets),
                        progress=state.progress | {"epochs": epochs},
                        forwards=forwards,
                        moved_orders=move.moved_orders if move else state.moved_orders,
                        outputs=[],
                        views={name: view | {"changes": ""} for name, view in state.views.items()},
                    )
                    for shard, state in self._write_records(writer, records).items()
                }
                owners = move.owners.items() if move else about["owners"]
                self._write_last(writer, states, owners if shards > 1 else [], about.get("replays", []))
        return list(old.values()), states[min(states)], start

    def _basis(self) -> dict[str, Any]:
        old, name = self._first.basis, self.topics.input_topic
        partitions = self._source.partitions if self._source else self.shards or old["shards"]
        shards = self.shards or (partitions if old["keyed"] or old.get("spread") else 1)
        if shards != partitions and (shards > 1 or old["keyed"]):
            raise BadSetting(
                "shards", f"is {shards}, but must be {partitions}, the number of partitions of {name}"
            )
        is_spread = not old["keyed"] and (shards > 1 or (old.get("spread") and partitions == 1))
        basis = old | {"input_topic": name, "shards": shards, "spread": is_spread or None}
        try:
            adopt(Settings(), replace(self._first, basis=basis))
        except BadSetting as error:
            raise BadSetting(
                "shards", f"is {shards}, which would turn --spread on for this group, but {error}"
            ) from None
        return basis

    def _start(self, last_messages: Any) -> str:
        """Where to go on, if the input is the same topic, is a copy of it, or holds only later messages."""
        clients, cluster, source, name = self.clients, self._cluster, self._source, self.topics.input_topic
        if source and source.id and source.id == self._first.input_id:
            return "same"
        found = _last_messages(clients, cluster, self.topics.group, name, self._old)
        is_alike = bool(last_messages) and [one[:3] for one in found] == [one[:3] for one in last_messages]
        if is_alike and (found == last_messages or len({digest for _, _, digest, _ in found}) > 1):
            return "same"
        begins = cluster.starts(name, range(source.partitions if source else 0))
        first = sample(clients, self.topics.group, name, begins, cluster.ends(name, begins))
        newest = max([stamp for *_, stamp in last_messages or ()], default=self._first.written_at)
        if is_alike or any(message.timestamp()[1] <= newest for message in first):
            raise BadSetting(
                "resume",
                f"is needed, since {name} is not the topic that the backup was made from, and may hold "
                "orders that it has counted. Give same for the stored offsets, or earliest, latest or a "
                "time. Orders with ids count once in any case",
            )
        if unread := self._unread_in_old_input():
            raise BadSetting(
                "resume",
                f"is needed, since {self._first.basis['input_topic']} has {counted(unread, 'message')} "
                "that the backup has not counted. Give earliest to go on without them. Or restore onto that "
                "topic, count them with `iihum run --drain`, and make a new backup",
            )
        return "earliest"

    def _unread_in_old_input(self) -> int:
        name, positions = self._first.basis["input_topic"], _positions(self._old)
        with suppress(Failure):  # it need not be this user's to look at
            if (topic := self._cluster.describe(name)) and topic.id == self._first.input_id:
                ends = self._cluster.ends(name, range(topic.partitions))
                return sum(max(0, end - positions.get(partition, 0)) for partition, end in ends.items())
        return 0

    def _offsets(self, start: str, shards: int) -> dict[int, int]:
        source, positions = self._source, _positions(self._old)
        beginnings = dict.fromkeys(range(source.partitions if source else shards), 0)
        if start != "same":
            return (
                offsets_at(self._cluster, self.topics.input_topic, beginnings, start, UTC)
                if source
                else beginnings
            )
        if source and not positions.keys() <= beginnings.keys():
            raise BadSetting(
                "resume", f"is same, but {self.topics.input_topic} has fewer partitions than the backup"
            )
        return beginnings | positions

    def _move(self, shards: int, owners: list[tuple[str, int]], is_same_input: bool) -> Reassignment:
        """The input's newest messages show the keys' bytes, and which partitioner the producers use."""
        old, agreed = self._first.basis, dict(reversed(owners))
        streams = {name: shard for name, shard in agreed.items() if not name.startswith(" ")}
        placed = self._newest_keys()
        keys = (
            dict(zip(self._stream_names(list(placed), streams), placed, strict=True)) if old["keyed"] else {}
        )
        # The partitions that were there before also hold keys that were placed by their old number.
        first_new = old["shards"] if is_same_input and (old["keyed"] or old.get("spread")) else 0
        if evidence := {key: partition for key, partition in placed.items() if partition >= first_new}:
            partitioner = likeliest(list(evidence), list(evidence.values()), shards)
        else:
            known = [keys.get(name) or name.encode() for name in streams]
            partitioner = likeliest(known, list(streams.values()), old["shards"])
        move = Reassignment(shards, partitioner, keys)
        move.place_streams([name for name in {**streams, **keys} if name])
        if evidence:
            move.fix_partitioner()
        kept = (" counts", " form", " partitioners") if is_same_input else " counts"
        move.owners |= {name: answer for name, answer in agreed.items() if name.startswith(kept)}
        return move

    def _newest_keys(self) -> dict[bytes, int]:
        """Each with the highest partition that has it."""
        cluster, name = self._cluster, self.topics.input_topic
        ends = cluster.ends(name, range(self._source.partitions if self._source else 0))
        begins = {p: max(start, ends[p] - _SAMPLED_KEYS) for p, start in cluster.starts(name, ends).items()}
        return {
            message.key(): p
            for p in sorted(ends)
            for message in sample(self.clients, self.topics.group, name, {p: begins[p]}, ends, _SAMPLED_KEYS)
            if message.key()
        }

    def _stream_names(self, keys: list[bytes], known: Iterable[str]) -> list[str]:
        key_format = (self._first.rules or {}).get("key_format", "auto")
        layout = Layout(key_format=key_format, schema_registry=self.schema_registry)
        try:
            return StreamKeys(make_decoder(Settings(topics=self.topics, layout=layout)).keys, known).names(
                keys
            )
        except RegistryDown as error:
            raise Failure(str(error)) from None

    def _write_records(self, writer: Writer, records: Iterable[tuple[int, Record]]) -> dict[int, ShardState]:
        """All but the states, which are returned."""
        states, unsent, size = {}, [], 0
        for shard, (key, value) in records:
            if key == STATE:
                states[shard] = load(ShardState, STATE, value or b"")
                continue
            unsent.append(Outgoing(self.topics.changelog, key, value, shard))
            if (size := size + len(value or b"") + 200) > _COMMIT_BYTES:
                writer.commit(unsent)
                unsent, size = [], 0
        writer.commit(unsent)
        return states

    def _write_last(
        self,
        writer: Writer,
        states: dict[int, ShardState],
        owners: Iterable[tuple[str, int]],
        replays: list[Any],
    ) -> None:
        topics = self.topics
        messages = [Outgoing(topics.keys, name.encode(), b"%d" % shard, 0) for name, shard in owners]
        for *parts, headers in replays:
            key, value = (text and text.encode("latin-1") for text in parts)
            headers = {name: text.encode("latin-1") for name, text in headers.items()}
            messages.append(Outgoing(topics.replays, key, value, 0, addressed(headers, states[min(states)])))
        writer.commit(
            [*messages, *(Outgoing(topics.changelog, *dump(STATE, one), n) for n, one in states.items())]
        )


def _placing(move: Reassignment | None, state: ShardState) -> Callable[[int, Update], Int64Array]:
    if not move:
        return lambda shard, update: np.full(update.size, shard)
    if state.basis["keyed"]:
        return move.by_stream
    has_returns = Layout(layout=(state.rules or {}).get("layout")).preset.return_when
    return move.by_old_shard if has_returns else move.by_order
