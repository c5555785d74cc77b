"""`--history`: files that a new group counts before its topic. Each commit records how far it has got."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest

from miner.batch import CANCEL, NO_TIME, TRUNCATE, Batch, rows_by_stream
from miner.catalog import AMOUNTS, Catalog
from miner.common.text import some
from miner.common.times import spell_time
from miner.errors import BadInput
from miner.formats.layout import Pricing
from miner.formats.messages.state import order_ids
from miner.native.arrays import BoolArray, Int64Array
from miner.view import DEFAULT_STREAM
from worker.decoding.decoder import decode, make_decoder, registry_reader
from worker.errors import Failure, RegistryDown
from worker.kafka.clients import Clients
from worker.kafka.messages import Messages
from worker.kafka.placement import MURMUR2, KeyOwners, Placement, likeliest, partitions_of
from worker.kafka.reader import sample
from worker.kafka.topics import Cluster
from worker.observe.logs import RateLimit
from worker.settings import Settings
from worker.state.records import ShardState

log = logging.getLogger("worker")

_LEAST_GAP = 3_600_000


class _HistoryRows(NamedTuple):
    """Some rows of the files."""

    batch: Batch  # those that count in this shard now
    rows: int  # how many the files have up to its end
    left_out: int  # orders that the topic may have too
    waiting: Counter[str]  # orders that lack a cost, by stream


def takeover_time(times: Int64Array) -> tuple[int | None, list[int]]:
    """Where a topic begins, given its first orders' times; and the times of a few that stand far before that.

    Such a gap is longer than the next half of the orders take, and than an hour.
    """
    ascending = np.sort(times).tolist()
    first = 0
    for count in range(1, min(len(ascending) // 10 + 2, len(ascending))):
        usual = ascending[(count + len(ascending)) // 2] - ascending[count]
        first = count if ascending[count] - ascending[count - 1] > max(usual, _LEAST_GAP) else first
    return (ascending[first], ascending[:first]) if len(ascending) > 1 else (None, ascending)


def _sales_have_ids(batch: Batch) -> bool:
    """A cancel of a whole order has no line id, even where each line does."""
    sales = batch if batch.ops is None else batch[~np.isin(batch.ops, (CANCEL, TRUNCATE))]
    return not len(sales) or all((sales.line_ids if sales.are_lines else sales.ids) or [None])


def _has_keys(batch: Batch) -> bool:
    """Whether most of the ids are a table's keys."""
    return batch.ids_are_keys is not None and bool(batch.ids_are_keys.mean() > 0.5)


def _holding(batch: Batch, items: Iterable[str]) -> BoolArray:
    """Which rows have one of these items."""
    wanted = set(items)
    is_wanted = np.array([name in wanted for name in batch.names], np.bool_)
    return np.diff(np.append(0, np.cumsum(is_wanted[batch.rows.item]))[batch.rows.start]) > 0


def _progress_of(state: ShardState, settings: Settings) -> dict[str, Any] | None:
    """Until some of the history is read, its files and options may still change."""
    progress: dict[str, Any] | None = state.progress.get("history")
    has_begun = progress and (progress["done"] or progress["rows"] or state.has_counted)
    return progress if has_begun or not settings.history else None


def has_history_left(settings: Settings, state: ShardState) -> bool:
    """Whether the shard has history to count. Raises if this worker has other files than its group."""
    group, progress = settings.topics.group, _progress_of(state, settings)
    if progress is None:
        if settings.history and state.size:
            raise Failure(
                f"group {group} has counted its topic already, and --history must come first. Leave it out, "
                f"use a new --group, or delete what it has counted with {settings.topics.command('reset')}"
            )
        return bool(settings.history)
    if not progress["done"] and (not settings.history or progress["files"] != fingerprint(settings)):
        raise Failure(
            f"group {group} is {progress['rows']:,} orders into its --history, and needs the same files and "
            f"file options to go on. Give it those, or start afresh with "
            f"{settings.topics.command('reset')}"
        )
    if not (progress["done"] and (progress.get("waiting") or progress.get("is_resharded"))):
        return not progress["done"]
    with suppress(BadInput):
        if settings.history and progress["files"] == fingerprint(settings):
            return True
    log.warning(
        "orders of --history wait for their costs, and only a worker with the same files can count them"
    )
    return False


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
    """`take` gives the same batch until `advance`. A restart skips the rows that were counted."""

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
        self._placement = Placement(owners, shard, self._shards, state.moved_orders)
        self.progress: dict[str, Any] = _progress_of(state, settings) or {
            "files": fingerprint(settings),
            "rows": 0,
            "share": 0.0,
            "done": False,
            **self._look_at_topic(clients, cluster, state),
        }
        self._share, self._catalog_version = 0.0, -1
        self._batches = self._read()
        self._front: _HistoryRows | None = None

    def take(self) -> Batch | None:
        """None once all is counted."""
        if self.progress["done"] and (self.progress.get("is_resharded") or self._has_awaited_costs()):
            lacking: list[list[str]] = [*self.progress["lacking"], []]
            self.progress = {**self.progress, "rows": 0, "done": False, "lacking": lacking, "waiting": {}}
            self.progress.pop("is_resharded", None)
            self._batches = self._read()
        if self._front is None and not self.progress["done"]:
            self._front = next(self._batches, None)
            if self._front is None:
                self._finish()
        return self._front and self._front.batch

    def advance(self) -> None:
        assert self._front, "`take` comes first"
        (_, rows, left_out, waiting), share, self._front = self._front, self._share, None
        if rows > self.progress["rows"]:
            left_out, waiting = (
                self.progress.get("left_out", 0) + left_out,
                Counter(self.progress.get("waiting")) + waiting,
            )
            self.progress = {
                **self.progress,
                "rows": rows,
                "share": share,
                "left_out": left_out,
                "waiting": dict(waiting),
            }
            if self._rate_limit.allows("progress"):
                log.info(f"counting the history: {share:.0%}, {rows:,} orders")

    def _finish(self) -> None:
        progress = self.progress
        *earlier, lacking = progress.get("lacking") or [[]]
        needed = [items for items in earlier if not set(lacking) <= set(items)]
        self.progress = {**progress, "share": 1.0, "done": True, "lacking": [*needed, lacking]}
        log.info(f"read the history's {progress['rows']:,} orders, and going on to the input topic")
        if progress.get("left_out") and not earlier:
            since = spell_time(progress["topic_from"] or min(progress["topic_early"]), "seconds")
            log.warning(
                f"{progress['left_out']:,} orders of --history are left out, since no ids can tell which "
                f"of them the topic has too: from {since} on, only the topic counts"
            )
        if waiting := sum(progress.get("waiting", {}).values()):
            log.warning(
                f"{waiting:,} orders of --history wait for the catalog to give a cost for {some(lacking)}"
            )

    def _has_awaited_costs(self) -> bool:
        catalog = self._catalog
        if not self.progress.get("waiting") or catalog.version == self._catalog_version:
            return False
        self._catalog_version = catalog.version
        return any(item in catalog.costs or item in catalog.profits for item in self.progress["lacking"][-1])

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
        topic_from, early = takeover_time(times)
        found = {
            "topic_from": topic_from,
            "topic_early": early,
            "topic_has_ids": _sales_have_ids(batch),
            "line_ids_are_keys": _has_keys(batch) if len(batch) else None,
        }
        if self._shards > 1:
            found["partitioner"] = self._partitioner(first[decoded.origin], batch)
        return found

    def _partitioner(self, first: Messages, batch: Batch) -> int:
        """`first` has the message of each row."""
        keys, partitions = [message.key() or b"" for message in first.raw], first.partitions.tolist()
        settings, placement = self._settings, self._placement
        if settings.keyed:
            self._note_owners(batch.streams or [""] * len(batch), partitions)
        ids = order_ids(batch.ids) or ()
        is_text = settings.keyed or all(not name or name.encode() in keys for name in ids)
        if not is_text or (settled := placement.settle(likeliest(keys, partitions, self._shards))) is None:
            raise Failure(
                f"--history cannot tell which shard an order belongs to, since the keys of {first.topic} are "
                "not the orders' ids as text. Send those orders to the topic with its own producer instead"
            )
        return settled

    def _read(self) -> Iterator[_HistoryRows]:
        catalog, passed, most = Catalog(), 0, self._settings.tuning.history_rows
        catalog.update(self._catalog)  # which other threads change
        if self._settings.catalog_topic and (catalog.costs or catalog.profits):
            yield from self._note_lacking(catalog)
        for batch in self._read_with(
            replace(self._settings.pricing, catalog=catalog if catalog.columns else None)
        ):
            first = max(0, self.progress["rows"] - passed)
            if first >= len(batch):
                yield _HistoryRows(batch[:0], 0, 0, Counter())  # lets the leader go on answering
            for row in range(first, len(batch), most):
                end = min(row + most, len(batch))
                yield self._part(batch[row:end], passed + end)
            passed += len(batch)

    def _read_with(self, pricing: Pricing) -> Iterator[Batch]:
        from miner.formats.files.read import read_batches, read_settings  # its libraries are slow to load

        settings = self._settings
        timed = any(isinstance(view.window, timedelta) for view in settings.all_views)
        levels = [view.level or "" for view in settings.all_views]
        request = read_settings(
            settings.columns,
            replace(pricing, profits=None),
            settings.layout,
            settings.options.decimals,
            timed,
            levels,
        )
        filters = [view.query for view in settings.all_views]
        request = replace(request, filters=filters, shares_conditions=True, open_registry=registry_reader)
        try:
            yield from read_batches(settings.history, request, self._note)
        except RegistryDown as error:  # a file cannot go on where it stopped, as a topic can
            raise Failure(f"--history cannot be read: {error}") from None

    def _note_lacking(self, catalog: Catalog) -> Iterator[_HistoryRows]:
        """Find the items whose orders must wait, and give them a cost with which the files can be read."""
        pricing, items = replace(self._settings.pricing, catalog=catalog), set[str]()
        for batch in self._read_with(replace(pricing, count=True)):
            items.update(batch.names)
            yield _HistoryRows(batch[:0], 0, 0, Counter())
        if not (lacking := items - catalog.costs.keys() - catalog.profits.keys()):
            return
        column, dearer = "cost" if catalog.costs else "profit", Catalog()
        catalog.fill(column, dict.fromkeys(lacking, 0))
        dearer.update(catalog)
        for name in AMOUNTS:
            dearer.fill(name, {item: amount + 1 for item, amount in catalog.column(name).items()})
        one, other = (next(self._read_with(replace(pricing, catalog=own))) for own in (catalog, dearer))
        if not np.array_equal(one.rows.utility, other.rows.utility):  # or else the files give the profits
            *earlier, known = self.progress.get("lacking") or [[]]
            self.progress = {**self.progress, "lacking": [*earlier, sorted(lacking.union(known))]}

    def _note(self, done: int, total: int) -> None:
        self._share = done / max(total, 1)

    def _part(self, batch: Batch, rows: int) -> _HistoryRows:
        """The files are read again when costs come. Each reading has its list of the items that lack one."""
        progress, kept = self.progress, np.ones(len(batch), np.bool_)
        if self._shards > 1:
            kept = self._shards_of(batch) == self._shard
        *earlier, lacking = progress.get("lacking") or [[]]
        for items in earlier:
            kept &= _holding(batch, items)
        overlaps = kept & self._may_be_in_topic(batch)
        waits = kept & ~overlaps & _holding(batch, lacking)
        streams, ids = batch.streams or [DEFAULT_STREAM] * len(batch), batch.ids or range(len(batch))
        waiting = Counter(
            stream
            for stream, _ in {(streams[row], ids[row] or row) for row in np.flatnonzero(waits).tolist()}
        )
        if batch.are_lines and progress.get("line_ids_are_keys") is not None:
            batch = replace(batch, ids_are_keys=np.full(len(batch), progress["line_ids_are_keys"]))
        kept &= ~overlaps & ~waits
        return _HistoryRows(batch if kept.all() else batch[kept], rows, int(overlaps.sum()), waiting)

    def _may_be_in_topic(self, batch: Batch) -> BoolArray:
        """The rows that the topic may bring again, where no id would tell."""
        progress = self.progress
        if batch.times is None or (progress["topic_has_ids"] and batch.ids is not None):
            return np.zeros(len(batch), np.bool_)
        is_early = np.isin(batch.times, progress.get("topic_early", []))
        return (
            is_early if progress["topic_from"] is None else is_early | (batch.times >= progress["topic_from"])
        )

    def _note_owners(self, streams: Sequence[str], owners: list[int]) -> None:
        for shard in set(owners):
            self._owners.ask_for(
                {name for name, owner in zip(streams, owners, strict=True) if name and owner == shard}, shard
            )

    def _shards_of(self, batch: Batch) -> Int64Array:
        """The shard of each row. A stream goes where the topic has its key, or where that would go."""
        partitioner = self.progress.get("partitioner", MURMUR2)
        owners: Int64Array = np.arange(len(batch)) % self._shards
        if not self._settings.keyed:
            ids = order_ids(batch.ids)
            return self._placement.shards_of(ids, partitioner) if ids else owners
        streams = rows_by_stream(batch.streams or ())
        hashed = partitions_of([name.encode() for name in streams], partitioner, self._shards).tolist()
        self._note_owners(list(streams), hashed)
        for name, rows in streams.items():
            owners[rows] = self._owners.shard_of[name]
        return owners
