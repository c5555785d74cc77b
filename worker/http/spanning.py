"""A server's side of the views whose one stream spans the shards, so that no replica can answer for it."""

from collections.abc import Iterable, Iterator
from threading import Event, Lock

from miner.patterns import PatternSet
from miner.query import Budget
from miner.question import ResolvedQuestion
from worker.ask.runner import Target
from worker.ask.spread.merged import MergedMiner, MergedViews
from worker.errors import Unavailable
from worker.kafka.clients import Clients
from worker.kafka.rounds import Rounds
from worker.kafka.sets import SetReader
from worker.kafka.topics import Cluster
from worker.protocol.reading import Message, to_result
from worker.settings import Settings
from worker.state.basis import adopt
from worker.state.records import STATE, Record, ShardState, Stale, load
from worker.state.replica import Replica


class StateOnlyReplica(Replica):
    """Follows a shard of `--spread` from a known state on. It keeps the state, and none of the orders."""

    def __init__(self, settings: Settings, shards: int, state: ShardState, position: int) -> None:
        super().__init__(adopt(settings, state), shards, follows=True)
        self.state, self.position = state, position
        self._latest = state

    @property
    def levels(self) -> list[str]:
        return self.state.levels if self.state else []

    def read(self, records: Iterable[Record]) -> None:
        if value := dict(records).get(STATE):
            self._latest = load(ShardState, STATE, value)

    def restore(self, claimed: bool) -> Iterator[None]:
        if adopt(self._settings, self._latest) != self._settings:
            raise Stale("the workers have changed their views")
        self.state = self._latest
        yield


class PublishedViews(MergedViews):
    """A view's own query is answered with its published set. Any other is put to the workers."""

    def __init__(self, clients: Clients, settings: Settings, replica: Replica, shards: int) -> None:
        assert replica.state is not None
        super().__init__(replica, self._open_rounds, shards)
        self._clients, self._topics = clients, settings.topics
        self._opened: Rounds | None = None
        self._lock = Lock()
        self.sets: dict[str, Message] = {}  # the latest of each view
        self._readers = {
            view: SetReader(clients, settings.topics.group, replica.state.views[view]["topic"], stream)
            for view, stream in replica.merged.items()
        }

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()
        if self._opened:
            self._opened.close()

    def follow(self) -> bool:
        """Whether a set has come."""
        sets = {view: one for view, reader in self._readers.items() for one in reader.poll(0)}
        self.sets |= sets
        return bool(sets)

    def find(self, question: ResolvedQuestion) -> Target:
        if not (message := self.sets.get(question.view.name)):
            raise Unavailable("The workers have yet to publish a set of this view")
        miner, position = super().find(question)
        if question.view == self.replica.views[question.view.name]:
            miner = _PublishedMiner(self, question, message)
            position = position._replace(offsets=miner.offsets)
        return Target(miner, position._replace(version=message["version"]))

    def _open_rounds(self) -> Rounds:
        """Only at the first such question, since it needs rights that reading the sets does not."""
        with self._lock:
            self._opened = self._opened or Rounds(self._clients, Cluster(self._clients), self._topics)
            return self._opened


class _PublishedMiner(MergedMiner):
    def __init__(self, views: MergedViews, question: ResolvedQuestion, message: Message) -> None:
        super().__init__(views, question.view)
        self._message = message

    def patterns(
        self, budget: Budget | None = None, stop: Event | None = None, *, explain: bool = False
    ) -> PatternSet:
        if explain:
            return super().patterns(budget, stop, explain=True)
        self.offsets.update({int(partition): end for partition, end in self._message["offsets"].items()})
        return to_result(self._message)
