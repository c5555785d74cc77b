"""A shard's leader without Kafka or a clock: its input is a list, and its commits go to another."""

from threading import Event

import orjson
from confluent_kafka import Message

from tests.worker.running import settings
from worker.decoding.decoder import make_decoder
from worker.kafka.commit import Committer
from worker.observe.compute import ComputeLock
from worker.observe.memory import Memory
from worker.observe.metrics import Metrics
from worker.protocol.reading import loads
from worker.questions.queue import QuestionQueue
from worker.shard.intake import Intake
from worker.shard.leader import Leader
from worker.shard.publisher import Publisher
from worker.state.basis import basis, window_text
from worker.state.records import ShardState
from worker.state.replica import Replica


def message(content, offset=0, key=None, headers=None):
    value = content if isinstance(content, bytes) else orjson.dumps(content)
    return Message("in", 0, offset, key, value, headers, timestamp=(1, 1_700_000_000_000))


class ListSource:
    def __init__(self):
        self.messages, self.offsets, self.is_behind = [], {0: 0}, False

    def send(self, *contents, key=None):
        self.messages += [message(content, len(self.messages) + n, key) for n, content in enumerate(contents)]

    def peek(self, most, wait):
        return self.messages[self.offsets[0] :][:most]

    def advance(self, count):
        self.offsets[0] += count

    def take_lost(self):
        return []

    def require_same_topic(self):
        pass


class Led:
    """`now` is the time, and `failure` what the next commit raises."""

    def __init__(self, **given):
        chosen = self.settings = settings(**given)
        self.now, self.failure, self.commits = 100.0, None, []
        self.replica, self.source, self.metrics = Replica(chosen, 1), ListSource(), Metrics()
        compute, halt, clock = ComputeLock(self.metrics), Event(), lambda: self.now
        self.replica.begin(ShardState(epoch="0123abcd", basis=basis(chosen, 1), window=window_text(chosen)))
        self.intake = Intake(chosen, self.replica, make_decoder(chosen), compute)
        self.publisher = Publisher(chosen, self.replica, 4, compute, halt, clock)
        self.questions = QuestionQueue(self.replica, self.metrics, compute, halt, clock)
        self.leader = Leader(
            settings=chosen,
            replica=self.replica,
            source=self.source,
            intake=self.intake,
            publisher=self.publisher,
            questions=self.questions,
            committer=Committer(self, chosen.topics, 0, self.replica, None),
            memory=Memory(chosen, self.metrics),
            metrics=self.metrics,
            compute=compute,
            halt=halt,
            clock=clock,
        )

    def commit(self, messages, *_):
        if self.failure:
            raise self.failure
        self.commits.append(list(messages))
        return {self.settings.topics.changelog: len(self.written(self.settings.topics.changelog))}

    def written(self, topic):
        return [outgoing for commit in self.commits for outgoing in commit if outgoing.topic == topic]

    def sets(self):
        return [loads(outgoing.value) for outgoing in self.written(self.settings.topics.output_topic)]

    def changelog(self):
        return [(outgoing.key, outgoing.value) for outgoing in self.written(self.settings.topics.changelog)]

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"iihum_{name}", labels)
