"""Keeps a catalog current from `--catalog-topic`."""

import logging
from collections.abc import Callable, Mapping
from decimal import Decimal
from itertools import chain
from threading import Event, Lock
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaException

from miner.catalog import AMOUNTS, Catalog
from miner.common.text import some
from miner.errors import BadInput, BadSetting
from miner.formats.files.read import with_profits_read
from miner.formats.rejection import Rejected
from worker.decoding.decoder import RecordReader
from worker.errors import Failure, RegistryDown
from worker.kafka.clients import Clients, is_lasting
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster, Topic
from worker.observe.logs import RateLimit
from worker.settings import Settings

log = logging.getLogger("worker")

_LOOK_SECONDS = 5.0
_RETRY_SECONDS = 1.0
_NO_ITEM = ""


def catalog_of(settings: Settings) -> Catalog:
    """What the files say. The topic's entries then take the place of theirs."""
    catalog = Catalog()
    if isinstance(given := with_profits_read(settings.pricing, settings.columns).catalog, Catalog):
        catalog.update(given)
    return catalog


def expect_costs(catalog: Catalog) -> None:
    """Have orders wait for their costs even while no item has one, by a cost for the empty name."""
    is_marked = _NO_ITEM in catalog.costs
    if is_marked and (len(catalog.costs) > 1 or catalog.profits):
        del catalog.costs[_NO_ITEM]
        catalog.version += 1
    elif not (catalog.costs or catalog.profits):
        catalog.costs[_NO_ITEM] = Decimal(0)
        catalog.version += 1


def require_levels(settings: Settings, catalog: Catalog) -> None:
    """Or a mistyped level or `across` would leave every item as it is, unnoticed."""
    named = [(("level", view.level), ("across", view.query.across)) for view in settings.all_views]
    for name, level in chain(*named):
        if level and not catalog.column(level):
            has = (
                f"which has {some(catalog.columns)}"
                if catalog.columns
                else "and there is no catalog; give one with {}"
            )
            complaint = f"is {level!r}, but must be a column of the catalog, {has}"
            raise BadSetting(name, complaint, *["catalog"] * (not catalog.columns))


class CatalogTopic:
    """`follow` reads on a thread of its own. `catalog` changes only in `poll`, so between batches."""

    def __init__(
        self,
        clients: Clients,
        cluster: Cluster,
        settings: Settings,
        catalog: Catalog,
        count: Callable[[str], None] = lambda outcome: None,
    ) -> None:
        self._clients, self._cluster, self._settings = clients, cluster, settings
        self._name = settings.catalog_topic or ""
        self._records, self._count = RecordReader(settings, self._name), count
        self._changes: dict[str, Mapping[str, object] | None] = {}
        self._lock, self._rate_limit, self._looks = Lock(), RateLimit(), RateLimit(_LOOK_SECONDS)
        self.catalog, self._names_costs = catalog, False  # an entry may have a cost that is null as yet
        self.is_read = Event()  # to the end that it had at the start, and it is not empty

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def poll(self) -> None:
        with self._lock:
            changes, self._changes = self._changes, {}
            for item, fields in changes.items():
                if fields is None:
                    self.catalog.remove(item)
                else:
                    self.catalog.set(item, fields)
                    self._names_costs |= any(name.strip().casefold() in AMOUNTS for name in fields)
            if self._names_costs:
                expect_costs(self.catalog)

    def follow(self, halt: Event) -> None:
        while not halt.is_set():
            try:
                if topic := self._cluster.describe(self._name):
                    self._follow(topic, halt)
                    continue
                self._wait(f"the catalog {self._name} does not exist")
            except KafkaException as error:
                if is_lasting(error.args[0]):
                    raise self._clients.failure(error.args[0], f"read {self._name}") from None
            halt.wait(_RETRY_SECONDS)

    def _follow(self, topic: Topic, halt: Event) -> None:
        """Until the topic has changed its shape, after which it is read again."""
        partitions = range(topic.partitions)
        policy = (self._cluster.config(self._name) or {}).get("cleanup.policy", "compact")
        if policy != "compact":
            log.warning(
                f"the catalog {self._name} has cleanup.policy={policy}; set compact, or items will expire"
            )
        unread = {p: end for p, end in self._cluster.ends(self._name, partitions).items() if end}
        offsets = dict.fromkeys(partitions, OFFSET_BEGINNING)
        with Reader(self._clients, self._settings.topics.group, self._name, offsets) as reader:
            while not halt.is_set():
                messages, ends, lost = reader.fetch(10_000, 0.05)
                for message in messages:
                    self._take(message, halt)
                if not self.is_read.is_set():
                    reached = {message.partition(): message.offset() + 1 for message in messages} | ends
                    unread = {p: end for p, end in unread.items() if reached.get(p, 0) < end}
                    if not unread:
                        self._note_end()
                if lost or (self._looks.allows("shape") and self._has_changed(topic)):
                    return

    def _has_changed(self, topic: Topic) -> bool:
        try:
            return self._cluster.describe(self._name) != topic
        except KafkaException:
            return False

    def _note_end(self) -> None:
        """An empty catalog does not say yet whether orders are to be counted less their costs."""
        self.poll()
        if not self.catalog.columns:
            self._wait(f"the catalog {self._name} has no items")
            return
        log.info(f"read the catalog, which gives {', '.join(self.catalog.columns)}")
        self.is_read.set()

    def _wait(self, cause: str) -> None:
        if self._settings.drain and not self.is_read.is_set():
            raise Failure(f"{cause}; check --catalog-topic")
        if self._rate_limit.allows("waiting"):
            log.warning(f"waiting: {cause}")

    def _take(self, message: Any, halt: Event) -> None:
        while not halt.is_set():
            try:
                item, fields = self._entry(message)
            except RegistryDown as error:
                self._wait(str(error))
                halt.wait(_RETRY_SECONDS)
                continue
            except (Rejected, BadInput) as error:
                self._count("bad")
                if self._rate_limit.allows("bad"):
                    place = f"offset {message.offset()} of partition {message.partition()} of {self._name}"
                    log.warning(f"the catalog entry at {place} is left out: {error}")
                return
            with self._lock:
                self._changes[item] = fields
            self._count("read")
            return

    def _entry(self, message: Any) -> tuple[str, Mapping[str, object] | None]:
        item, row = self._records.read(message)
        if not item:
            raise BadInput("its key does not name an item")
        if row is None:
            return item, None
        fields = {name: value for name, value in row.items() if not isinstance(value, dict | list)}
        fields.pop("item", None)
        Catalog({item: fields})  # so that `poll` cannot fail
        return item, fields
