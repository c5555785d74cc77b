"""A shard's leader without Kafka or a clock: its input is a list, and its commits go to another."""

from threading import Event
from types import SimpleNamespace

import orjson
from confluent_kafka import Message

from miner.catalog import Catalog
from tests.worker.changelog import recovered
from tests.worker.running import settings
from worker.decoding.decoder import make_decoder
from worker.kafka.messages import Messages
from worker.kafka.placement import KeyOwners
from worker.kafka.topics import Topic
from worker.kafka.writer import Outgoing
from worker.observe.compute import ComputeLock
from worker.observe.memory import WorkerMemory
from worker.observe.metrics import Metrics
from worker.protocol.reading import loads
from worker.shard.assembly import new_leader
from worker.state.basis import agree, basis
from worker.state.records import STATE, ShardState, load

ARRIVAL = 1_700_000_000_000


def message(content, offset=0, key=None, headers=None, timestamp=ARRIVAL, partition=0):
    value = content if isinstance(content, bytes) else orjson.dumps(content)
    return Message("in", partition, offset, key, value, headers, timestamp=(1, timestamp))


class ListSource:
    reader = SimpleNamespace(consumer=SimpleNamespace(consumer_group_metadata=lambda: None))

    def __init__(self, messages, offsets, partition=0):
        self.messages, self.offsets, self.is_behind = messages, {partition: 0} | offsets, False
        self.partition = partition
        self.progress, self.history = {}, []

    def send(self, *contents, **keywords):
        first = len(self.messages)
        self.messages += [
            message(content, first + n, partition=self.partition, **keywords)
            for n, content in enumerate(contents)
        ]

    def take(self, most, wait):
        return Messages.of(self.messages[self.offsets[self.partition] : self.offsets[self.partition] + most])

    def advance(self, count):
        self.offsets[self.partition] += count

    def take_history(self):
        return self.history[0] if self.history else None

    def advance_history(self):
        self.progress = {
            "history": {"rows": self.progress.get("history", {}).get("rows", 0) + len(self.history.pop(0))}
        }

    def has_reached(self, ends):
        return self.offsets[self.partition] >= max(ends.values())

    def take_lost(self):
        return []

    def require_same_topic(self):
        pass

    def release(self):
        pass


class AnyTopics:
    def describe(self, name):
        return Topic(id="id", partitions=4)

    def ends(self, topic, offsets):
        return dict(offsets)

    def ensure_all(self, wanted):
        return [self.describe(topic.name) for topic in wanted]


class FirstToAsk:
    """Stands in for `KeyOwners`."""

    agree_on = KeyOwners.agree_on

    def __init__(self):
        self.shard_of = {}

    def ask_for(self, names, shard):
        self.shard_of = dict.fromkeys(names, shard) | self.shard_of


def left_by(records, messages=()):
    """A leader that is gone, of which there are these records and this input, for one to come `after`."""
    commit = [Outgoing("iihum-changelog", *record) for record in records]
    return SimpleNamespace(commits=[commit], source=SimpleNamespace(messages=messages))


class Led:
    """`now` is the time, and `failure` what the next commit raises.

    It takes over the input and the commits of the one that it comes `after`.
    """

    def __init__(self, after=None, key_owners=None, shard=0, rounds=None, **given):
        chosen = self.settings = settings(**given)
        self.now, self.failure, self.commits = 100.0, None, list(after.commits) if after else []
        shards, stored = (
            rounds.shards if rounds else 2 if key_owners else 1,
            dict(self.changelog()).get(STATE),
        )
        chosen = self.settings = agree(chosen, [load(ShardState, STATE, stored)] if stored else [], shards)
        self.replica, self.metrics = recovered(chosen, self.changelog(), shards=shards), Metrics()
        state = self.replica.state or ShardState(epoch="0123abcd", basis=basis(chosen, shards))
        self.source = ListSource(list(after.source.messages) if after else [], state.positions, shard)
        self.source.progress, catalog = state.progress, chosen.pricing.catalog or Catalog()
        decoder = make_decoder(chosen, catalog if chosen.catalog_topic else None)
        context = SimpleNamespace(
            settings=chosen,
            shards=shards,
            cluster=AnyTopics(),
            decoder=decoder,
            catalog=catalog,
            poll_catalog=lambda: None,
            key_owners=key_owners,
            rounds=rounds,
            memory=WorkerMemory(chosen, self.metrics),
            metrics=self.metrics,
            compute=ComputeLock(self.metrics),
            halt=Event(),
        )
        self.leader = new_leader(context, shard, self.replica, state, self.source, self, lambda: self.now)
        self.intake, self.publisher = self.leader.intake, self.leader.publisher
        self.questions, self.catalog = self.leader.questions, context.catalog

    def count(self, *contents, **keywords):
        """Send them, and step until they are counted and their sets are due."""
        self.source.send(*contents, **keywords)
        while True:
            self.now += 1
            self.leader.step()
            if self.source.has_reached({0: len(self.source.messages)}) and not self.source.history:
                return self

    def drain(self, *contents, **keywords):
        assert self.count(*contents, **keywords).leader.drain({0: len(self.source.messages)})
        return self

    def commit(self, messages, *_):
        if self.failure:
            raise self.failure
        self.commits.append(list(messages))
        return {self.settings.topics.changelog: len(self.written(self.settings.topics.changelog))}

    def written(self, topic):
        return [outgoing for commit in self.commits for outgoing in commit if outgoing.topic == topic]

    def _set_messages(self, view):
        return self.written(".".join(filter(None, [self.settings.topics.output_topic, view])))

    def sets(self, view=""):
        return [loads(outgoing.value) for outgoing in self._set_messages(view) if outgoing.value]

    def latest(self, view=""):
        """What a compacted topic would hold of each stream's set."""
        last = {outgoing.key: outgoing.value for outgoing in self._set_messages(view)}
        return {whole["stream"]: whole for whole in map(loads, filter(None, last.values()))}

    def rejected(self):
        return [
            (int(o.headers["offset"]), o.headers["reason"])
            for o in self.written(self.settings.topics.rejected)
        ]

    def changelog(self):
        return [(outgoing.key, outgoing.value) for outgoing in self.written(self.settings.topics.changelog)]

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"iihum_{name}", labels)
