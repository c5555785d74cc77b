"""What the shards of one worker share."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Event

from miner.catalog import Catalog
from miner.formats.messages.decoder import Decoder
from worker.kafka.clients import Clients
from worker.kafka.leases import Leases
from worker.kafka.placement import KeyOwners
from worker.kafka.preflight import OutputOwner
from worker.kafka.rounds import Rounds
from worker.kafka.topics import Cluster
from worker.observe.compute import ComputeLock
from worker.observe.memory import WorkerMemory
from worker.observe.metrics import Metrics
from worker.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Context:
    settings: Settings
    shards: int
    changelog_id: str | None
    clients: Clients
    cluster: Cluster
    leases: Leases
    decoder: Decoder  # only under `compute`
    catalog: Catalog  # the decoder's; only under `compute`
    poll_catalog: Callable[[], None]  # applies what has come; not under `compute`
    memory: WorkerMemory
    metrics: Metrics
    compute: ComputeLock
    halt: Event
    key_owners: KeyOwners
    output_owner: OutputOwner
    rounds: Rounds | None  # if the settings have rounds, and there are several shards
