"""`--history`: files that a new group counts before its topic. Each commit records how far it has got."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from miner.batch import NO_TIME, Batch, rows_by_stream
from miner.catalog import Catalog
from miner.clock import spell_time
from miner.errors import BadInput
from miner.native.arrays import Int64Array
from worker.decoding.decoder import decode, make_decoder
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.key_owners import KeyOwners
from worker.kafka.messages import Messages
from worker.kafka.partitioners import likeliest, partitions_of
from worker.kafka.placement import Placement
from worker.kafka.reader import sample
from worker.kafka.topics import Cluster
from worker.observe.logs import RateLimit
from worker.settings import Settings
from worker.state.records import ShardState

log = logging.getLogger("worker")

_ROWS = 50_000  # counted at once


def is_due(settings: Settings, state: ShardState) -> bool:
    """Whether the shard has history to count. Raises if this worker has other files than its group."""
    group, progress = settings.topics.group, state.progress.get("history")
    if progress is None:
        if settings.history and state.size:
            raise Failure(
                f"group {group} has counted its topic already, and --history must come first. Leave it out, "
                "use a new --group, or start afresh with `iihum reset`"
            )
        return bool(settings.history)
    if not progress["done"] and (not settings.history or progress["files"] != fingerprint(settings)):
        raise Failure(
            f"group {group} is {progress['rows']:,} orders into its --history, and needs the same files and "
            "file options to go on. Give it those, or start afresh with `iihum reset`"
        )
    return not progress["done"]


def fingerprint(settings: Settings) -> str:
    """Of the files' sizes and ends, and of how they are read. Workers may have them in different places."""
    columns = vars(settings.columns).items()
    parts = [repr([pair for pair in columns if pair[1] and pair[0] != "skip_bad_rows"]).encode()]
    try:
        for given in map(Path, settings.history):
            for path in sorted(filter(Path.is_file, given.rglob("*"))) if given.is_dir() else [given]:
                with path.open("rb") as file:
                    size, head = path.stat().st_size, file.read(2**16)
                    file.seek(max(0, size - 2**16))
                    parts += [b"%d" % size, xxh3_64_hexdigest(head + file.read()).encode()]
    except OSError as error:
        raise BadInput(f"--history: cannot read {error.filename}: {error.strerror}") from None
    return xxh3_64_hexdigest(b" ".join(parts))


class Backfill:
    """A batch stays at the front until `advance`. A restart reads the files again, past what counted."""

    def __init__(
        self,
        clients: Clients,
        cluster: Cluster,
        settings: Settings,
        state: ShardState,
        shard: int,
        catalog: Catalog,
        owners: KeyOwners,
    ) -> None:
        self._settings, self._shard, self._shards = settings, shard, state.basis["shards"]
        self._catalog, self._owners, self._rate_limit = catalog, owners, RateLimit(5)
        self.progress: Mapping[str, Any] = state.progress.get("history") or {
            "files": fingerprint(settings),
            "rows": 0,
            "share": 0.0,
            "done": False,
            **self._look_at_topic(clients, cluster, state),
        }
        self._share = 0.0
        self._batches = self._read()
        self._front: tuple[Batch, int] | None = None

    def take(self) -> Batch | None:
        """None once all is counted."""
        if self._front is None and not self.progress["done"]:
            self._front = next(self._batches, None)
            if self._front is None:
                self.progress = {**self.progress, "share": 1.0, "done": True}
                log.info(f"counted the history, {self.progress['rows']:,} orders; now the topic")
        return self._front and self._front[0]

    def advance(self) -> None:
        assert self._front, "`take` comes first"
        (_, rows), share, self._front = self._front, self._share, None
        if rows > self.progress["rows"]:
            self.progress = {**self.progress, "rows": rows, "share": share}
            if self._rate_limit.allows("progress"):
                log.info(f"counting the history: {share:.0%}, {rows:,} orders")

    def _look_at_topic(self, clients: Clients, cluster: Cluster, state: ShardState) -> dict[str, Any]:
        """Where the topic takes over, whether ids can tell an overlap, and how its keys are placed."""
        settings, name = self._settings, self._settings.topics.input_topic
        topic = cluster.describe(name)
        begins = cluster.starts(name, range(topic.partitions if topic else 0)) | state.positions
        first = Messages.of(sample(clients, settings.topics.group, name, begins, cluster.ends(name, begins)))
        decoded = decode(make_decoder(settings, self._catalog), settings, first.raw)
        batch, times = decoded.batch, first.timestamps[decoded.origin]
        if batch.times is not None:
            times = np.where(batch.times == NO_TIME, times, batch.times)
        found = {
            "topic_from": int(times.min()) if len(times) else None,
            "topic_has_ids": all(batch.ids or [None]),
        }
        if self._shards > 1:
            found["partitioner"] = self._partitioner(first[decoded.origin], batch)
        return found

    def _partitioner(self, first: Messages, batch: Batch) -> int:
        """`first` has the message of each row."""
        keys, partitions = [message.key() or b"" for message in first.raw], first.partitions.tolist()
        settings, placement = self._settings, Placement(self._owners, self._shard, self._shards)
        if settings.keyed:
            self._note_owners(batch.streams or [""] * len(batch), partitions)
        is_text = settings.keyed or all(not name or name.encode() in keys for name in batch.ids or ())
        if not is_text or (settled := placement.settle(likeliest(keys, partitions, self._shards))) is None:
            raise Failure(
                f"--history cannot tell which shard an order belongs to, since the keys of {first.topic} are "
                "not the orders' ids as text. Send those orders to the topic with its own producer instead"
            )
        return settled

    def _read(self) -> Iterator[tuple[Batch, int]]:
        """Each batch, with the rows of the files that it takes the count to."""
        from miner.formats.files.read import read_batches, request_for  # its libraries are slow to load

        settings, passed = self._settings, 0
        catalog = Catalog()
        catalog.update(self._catalog)  # which other threads change
        pricing = replace(settings.pricing, catalog=catalog if catalog.columns else None, profits=None)
        timed = any(isinstance(view.window, timedelta) for view in settings.all_views)
        levels = [view.level or "" for view in settings.all_views]
        request = request_for(
            settings.columns, pricing, settings.layout, settings.options.decimals, timed, levels
        )
        for batch in read_batches(settings.history, replace(request, shares_conditions=True), self._note):
            first = max(0, self.progress["rows"] - passed)
            if first >= len(batch):
                yield batch[:0], 0  # lets the leader go on answering
            for row in range(first, len(batch), _ROWS):
                end = min(row + _ROWS, len(batch))
                yield self._own(batch[row:end]), passed + end
            passed += len(batch)

    def _note(self, done: int, total: int) -> None:
        self._share = done / max(total, 1)

    def _own(self, batch: Batch) -> Batch:
        """The rows that are for this shard, and that the topic will not bring again unrecognised."""
        progress, kept = self.progress, np.ones(len(batch), np.bool_)
        has_ids = progress["topic_has_ids"] and batch.ids is not None
        if not has_ids and (edge := progress["topic_from"]) is not None and batch.times is not None:
            kept = batch.times < edge
            if not kept.all() and self._rate_limit.allows("overlap"):
                log.info(f"no ids can tell an overlap, so from {spell_time(edge)} on only the topic counts")
        if self._shards > 1:
            kept &= self._shards_of(batch) == self._shard
        return batch if kept.all() else batch[kept]

    def _note_owners(self, streams: Sequence[str], owners: list[int]) -> None:
        for shard in set(owners):
            self._owners.ask_for(
                {name for name, owner in zip(streams, owners, strict=True) if name and owner == shard}, shard
            )

    def _shards_of(self, batch: Batch) -> Int64Array:
        """The shard of each row. A stream goes where the topic has its key, or where that would go."""
        partitioner = self.progress["partitioner"]
        owners: Int64Array = np.arange(len(batch)) % self._shards
        if not self._settings.keyed:
            keys = [(name or "").encode() for name in batch.ids or ()]
            return partitions_of(keys, partitioner, self._shards) if keys else owners
        streams = rows_by_stream(batch.streams or ())
        hashed = partitions_of([name.encode() for name in streams], partitioner, self._shards).tolist()
        self._note_owners(list(streams), hashed)
        for name, rows in streams.items():
            owners[rows] = self._owners.shard_of[name]
        return owners
