"""Views whose one stream spans the shards, so that no replica can answer for it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from threading import Event

from miner.query import BundleQuery, RulesQuery
from miner.question import ResolvedQuestion
from miner.result import Result
from worker.http.errors import Refusal
from worker.kafka.clients import Clients
from worker.kafka.rounds import Rounds
from worker.kafka.sets import SetReader
from worker.kafka.topics import Cluster
from worker.protocol.reading import Message, to_result
from worker.settings import Settings
from worker.spread.asker import Asker, Away, MergedMiner
from worker.state.basis import adopt
from worker.state.records import STATE, Record, ShardState, load
from worker.state.replica import Replica, Stale


class Outline(Replica):
    """Follows a shard of `--spread` from a known state on. It keeps the state, and none of the orders."""

    def __init__(self, settings: Settings, shards: int, state: ShardState, position: int) -> None:
        super().__init__(adopt(settings, state), shards, follows=True)
        self.state, self.position = state, position
        self._latest = state

    def read(self, records: Iterable[Record]) -> None:
        if value := dict(records).get(STATE):
            self._latest = load(ShardState, STATE, value)

    def restore(self, claimed: bool) -> Iterator[None]:
        if adopt(self._settings, self._latest) != self._settings:
            raise Stale("the leader has other views")
        self.state = self._latest
        yield


class Spanning:
    """A view's own query is answered with its published set. Any other is put to the workers."""

    def __init__(self, clients: Clients, settings: Settings, replica: Replica, shards: int) -> None:
        assert replica.state is not None
        self._clients, self._topics, self._state, self._shards = (
            clients,
            settings.topics,
            replica.state,
            shards,
        )
        self._views, self._published = replica.views, dict[str, Message]()
        self._readers = {
            view: SetReader(clients, settings.topics.group, replica.state.views[view]["topic"], stream)
            for view, stream in replica.merged.items()
        }

    def __contains__(self, view: str) -> bool:
        return view in self._readers

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()
        if "_asker" in vars(self):
            self._asker.rounds.close()

    def poll(self) -> bool:
        """Whether a set has come."""
        sets = {view: one for view, reader in self._readers.items() for one in reader.poll(0)}
        self._published |= sets
        return bool(sets)

    def is_published(self, question: ResolvedQuestion) -> bool:
        return question.view == self._views[question.view.name] and not (question.explain or question.wants)

    def find(self, question: ResolvedQuestion, stop: Event) -> tuple[Result, int, Mapping[int, int]]:
        """The result, the version of the latest set, and the offsets that the result holds for."""
        view, _, budget, explain, wants = question
        own, message = self._views[view.name], self._published.get(view.name)
        if message is None:
            raise Refusal(503, "The workers have yet to publish a set of this view")
        if self.is_published(question):
            offsets = {int(partition): offset for partition, offset in message["offsets"].items()}
            return to_result(message), message["version"], offsets
        miner = MergedMiner.of(self._asker, own, view)
        try:
            if isinstance(wants, BundleQuery | RulesQuery):
                return miner.answer(view.query, wants, budget, stop), message["version"], miner.offsets
            return miner.mine(view.query, budget, stop, explain=explain), message["version"], miner.offsets
        except Away as absence:
            raise Refusal(503, str(absence)) from None

    @cached_property
    def _asker(self) -> Asker:
        rounds = Rounds(self._clients, Cluster(self._clients), self._topics)
        return Asker(rounds, self._shards, self._state.epoch, self._state.basis["decimals"])
