"""A changelog partition in memory, written by the worker's own committer."""

import json
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from worker.kafka.changelog import Committer
from worker.state.basis import basis
from worker.state.records import ShardState
from worker.state.replica import Replica

DECODER = Decoder(Layout(), Pricing(), 6)


def batch(messages, stream="default"):
    decoded = DECODER.decode_objects(messages)
    assert not decoded.rejects
    return replace(decoded.batch, streams=[stream] * len(decoded.batch))


def stored_in(number):
    """The records that an earlier version wrote in that format."""
    lines = Path(__file__).with_name("stored").joinpath(f"format-{number}.jsonl").read_bytes()
    pairs = map(json.loads, lines.splitlines())
    return [(pair["key"].encode(), pair["value"] and b64decode(pair["value"])) for pair in pairs]


def recovered(settings, records, claimed=True, shards=1):
    replica = Replica(settings, shards)
    replica.read(records)
    list(replica.restore(claimed))
    return replica


def triples(replica, stream="default", view=""):
    return [tuple(pattern) for pattern in replica.streams.miner(view, stream).patterns()]


def compacted(records):
    """What Kafka's cleaner leaves in the end."""
    last = {key: index for index, (key, _) in enumerate(records)}
    return [record for index, record in enumerate(records) if last[record[0]] == index and record[1]]


class Writing:
    """A leader without Kafka, which takes over from `records` and appends to them."""

    def __init__(self, settings, records):
        self.records, self.replica = records, recovered(settings, records)
        self._committer = Committer(self, settings.topics, 0, self.replica, None)
        self._committer.commit_rewritten_log()
        state = self.replica.state or ShardState(epoch="0123abcd", basis=basis(settings, 1))
        self.replica.begin(state, {view: {} for view in self.replica.views}, [])
        self._commit()

    def count(self, *batches, stream="default"):
        """One commit."""
        outcomes = [self.replica.accept(batch(messages, stream)) for messages in batches]
        self._commit()
        return outcomes

    def _commit(self):
        self._committer.commit([], self._committer.offsets, {}, {})
        while self.replica.needs_cleanup:
            self._committer.commit([], self._committer.offsets, {}, {})

    def commit(self, messages, *_):
        messages = list(messages)
        self.records += [(message.key, message.value) for message in messages]
        return {messages[0].topic: len(self.records)}
