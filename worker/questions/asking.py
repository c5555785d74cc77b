"""The side that asks.

A question is repeated until it is answered, and each repeat gets a reply, so the asker can tell a long
search from a worker that is gone.
"""

import json
import time
import uuid
from dataclasses import asdict
from typing import Any

from confluent_kafka import KafkaError, Message

from miner.errors import BadInput
from miner.query import Budget, Query
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster
from worker.kafka.writer import Outgoing, send
from worker.protocol.reading import Joiner, loads
from worker.settings import DEFAULT_STREAM, Connection, Topics

_REPEAT_SECONDS = 1.0
_BUDGET = Budget()


def ask(
    connection: Connection,
    topics: Topics,
    query: Query,
    stream: str = DEFAULT_STREAM,
    budget: Budget = _BUDGET,
    explain: bool = False,
) -> list[dict[str, Any]]:
    """The output messages of the worker's answer, in order. Amounts are `Decimal` or `int`."""
    clients, key = Clients(connection), uuid.uuid4().hex.encode()
    clients.check()
    fields = {"stream": stream, "query": query.as_dict(), "budget": asdict(budget), "explain": explain}
    question = Outgoing(topics.questions, key, json.dumps(fields, default=str).encode(), 0)
    refusals: list[KafkaError] = []

    def report(error: KafkaError | None, _: Message) -> None:
        refusals.extend([error] if error else [])

    with clients.explained(f"ask through {topics.questions}"):
        cluster = Cluster(clients)
        if not (answers := cluster.describe(topics.answers)) or not cluster.describe(topics.questions):
            raise Failure(
                f"no worker of group {topics.group} has made the topics for questions; check --group"
            )
        producer = clients.producer(
            {"linger.ms": 0}, {"enable.idempotence": False, "allow.auto.create.topics": False}
        )
        ends = cluster.ends(topics.answers, range(answers.partitions))
        with Reader(clients, topics.group, topics.answers, ends) as reader:
            replies, repeat_at, heard_at = _Replies(stream), 0.0, time.monotonic()
            while not replies.parts:
                if (now := time.monotonic()) > heard_at + connection.connect_timeout:
                    raise Failure(f"no worker of group {topics.group} answers; see `iihum status`")
                if now > repeat_at:
                    send(producer, question, report)
                    producer.flush(_REPEAT_SECONDS)
                    repeat_at = now + _REPEAT_SECONDS
                if refusals:
                    raise clients.failure(refusals[0], f"write to {topics.questions}")
                for message in reader.fetch(100, 0.01).messages:
                    if message.key() == key and replies.add(loads(message.value())):
                        heard_at = time.monotonic()
            return replies.parts


class _Replies:
    def __init__(self, stream: str) -> None:
        self.parts: list[dict[str, Any]] = []
        self._stream, self._joiner = stream, Joiner()
        self._without: set[int] = set()  # the shards that do not have the stream

    def add(self, reply: dict[str, Any]) -> bool:
        """Whether the reply shows that an answer is on its way."""
        if "error" in reply:
            raise BadInput(reply["error"])
        if "absent" in reply:
            self._without.update(reply["absent"])
            if len(self._without) == reply["shards"]:
                raise BadInput(f"the worker has no stream {self._stream!r}; name one with --stream")
            return False
        if "part" in reply and not self.parts:
            self.parts = self._joiner.add(reply) or []
        return True
