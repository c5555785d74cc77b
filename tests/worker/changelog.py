"""A changelog partition in memory, written by the worker's own committer."""

from dataclasses import replace

from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from worker.kafka.commit import Committer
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
        self.replica.begin(replace(state, window=window_text(settings), view=window_text(settings)))
        self._committer = Committer(self, settings.topics, 0, self.replica, None)
        self._committer.commit([], {}, True)

    def count(self, *batches, stream="default"):
        """One commit."""
        if stream not in self.replica.streams:
            self.replica.open(stream)
        outcomes = [self.replica.accept(stream, batch(messages)) for messages in batches]
        self._committer.commit([], {}, True)
        return outcomes

    def commit(self, messages, *_):
        self.records += [(message.key, message.value) for message in messages]
        return {messages[0].topic: len(self.records)}
