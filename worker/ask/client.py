"""The side that asks.

A question is repeated until it is answered, and each repeat gets a reply, so the asker can tell a long
search from a worker that is gone.
"""

import time
import uuid
from typing import Any

from confluent_kafka import KafkaError, Message

from miner.common.text import some
from miner.errors import BadInput
from miner.question import Question
from miner.view import DEFAULT_STREAM
from worker.ask.messages import write_question
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.reader import Reader
from worker.kafka.topics import Cluster
from worker.kafka.writer import Outgoing, send
from worker.protocol.reading import Joiner, loads
from worker.settings import Connection, Topics

_REPEAT_SECONDS = 1.0


def ask(
    connection: Connection, topics: Topics, question: Question, rows: int | None = None
) -> list[dict[str, Any]]:
    """The messages of the answer. Amounts are `Decimal` or `int`."""
    clients, key = Clients(connection), uuid.uuid4().hex.encode()
    clients.check()
    request = Outgoing(topics.questions, key, write_question(question, rows), 0)
    refusals: list[KafkaError] = []

    def report(error: KafkaError | None, _: Message) -> None:
        refusals.extend([error] if error else [])

    with clients.explained(f"ask through {topics.questions}"):
        cluster = Cluster(clients)
        if not (answers := cluster.describe(topics.answers)) or not cluster.describe(topics.questions):
            raise Failure(
                f"no worker of group {topics.group} takes questions, since {topics.questions} or "
                f"{topics.answers} does not exist. Start `iihum run`, or check --group"
            )
        producer = clients.plain_producer({"message.timeout.ms": 0})  # `connect_timeout` ends the wait
        ends = cluster.ends(topics.answers, range(answers.partitions))
        with Reader(clients, topics.group, topics.answers, ends) as reader:
            replies, repeat_at, heard_at = _Replies(), 0.0, time.monotonic()
            while not replies.parts:
                if (now := time.monotonic()) > heard_at + connection.connect_timeout:
                    raise Failure(f"no worker of group {topics.group} answers; see `iihum status`")
                if now > repeat_at:
                    send(producer, request, report)
                    producer.flush(_REPEAT_SECONDS)
                    repeat_at = now + _REPEAT_SECONDS
                if refusals:
                    raise clients.failure(refusals[0], f"write to {topics.questions}")
                for message in reader.fetch(100, 0.01).messages:
                    if message.key() == key and replies.add(loads(message.value())):
                        heard_at = time.monotonic()
            return replies.parts


class _Replies:
    def __init__(self) -> None:
        self.parts: list[dict[str, Any]] = []
        self._joiner = Joiner()
        self._without: dict[frozenset[int], dict[str, Any]] = {}  # the replies of shards that lack the stream

    def add(self, reply: dict[str, Any]) -> bool:
        """Whether the reply shows that an answer is on its way."""
        if "error" in reply:
            raise (Failure if reply.get("failed") else BadInput)(reply["error"])
        if "absent" in reply:
            self._note_absence(reply)
            return False
        if "recommendations" in reply:
            self.parts = [reply]
        elif "part" in reply and not self.parts:
            self.parts = self._joiner.add(reply) or []
        return True

    def _note_absence(self, reply: dict[str, Any]) -> None:
        shards = frozenset(reply["absent"])
        self._without = {key: old for key, old in self._without.items() if not key & shards} | {shards: reply}
        if sum(map(len, self._without)) == reply["shards"]:
            names = sorted(name for each in self._without.values() for name in each["first_streams"])
            has = some(names, sum(each["streams"] for each in self._without.values()))
            if names and reply["stream"] == DEFAULT_STREAM:  # which stands in where none is named
                raise BadInput(
                    f"--stream must say which orders are meant; the worker's streams are {has}. To count "
                    "them all as one, give --view with a view of the worker's that has `total = true`"
                )
            raise BadInput(f"the worker has no stream {reply['stream']!r}; its streams are {has}")
