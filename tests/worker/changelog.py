"""A changelog partition in memory, written by the worker's own sink."""

from dataclasses import replace

from miner.formats.layout import Layout, Pricing
from miner.formats.messages import Decoder
from worker.kafka.sink import Sink
from worker.state.basis import basis, window_text
from worker.state.records import ShardState
from worker.state.replica import Replica

DECODER = Decoder(Layout(), Pricing(), 6)


def batch(messages):
    decoded = DECODER.decode_objects(messages)
    assert not decoded.rejects
    return decoded.batch


def recovered(settings, records, claimed=True):
    replica = Replica(settings, 1)
    replica.read(records)
    list(replica.restore(claimed))
    return replica


def triples(stream):
    return [tuple(pattern) for pattern in stream.miner.patterns()]


def compacted(records):
    """What Kafka's cleaner leaves in the end."""
    last = {key: index for index, (key, _) in enumerate(records)}
    return [record for index, record in enumerate(records) if last[record[0]] == index and record[1]]


class Writing:
    """A leader without Kafka, which takes over from `records` and appends to them."""

    def __init__(self, settings, records):
        self.records, self.replica = records, recovered(settings, records)
        state = self.replica.state or ShardState(epoch="0123abcd", basis=basis(settings, 1), window=None)
        self._sink = Sink(
            self, settings.topics, 0, self.replica, replace(state, window=window_text(settings)), None
        )
        self._sink.commit(self.replica.streams.values(), [], [], {}, True)

    def count(self, *batches, stream="default"):
        """One commit."""
        chosen = self.replica.streams.get(stream) or self.replica.open(stream)
        outcomes = [chosen.accept(batch(messages)) for messages in batches]
        self._sink.commit([chosen], [], [], {}, True)
        return outcomes

    def commit(self, messages, *_):
        self.records += [(message.key, message.value) for message in messages]
        return {messages[0].topic: len(self.records)}
