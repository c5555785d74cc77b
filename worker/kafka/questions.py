"""Questions on demand: their form on the wire, and the side that asks.

A question is repeated until it is answered, and each repeat gets a reply, so the asker can tell a long
search from a worker that is gone.
"""

import json
import time
import uuid
from dataclasses import asdict
from decimal import Decimal
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, Message

from miner.errors import BadInput
from miner.query import Budget, Query
from worker.errors import Failure
from worker.kafka.clients import Clients
from worker.kafka.commit import Outgoing, send
from worker.kafka.reader import Reader
from worker.kafka.topics import Catalog
from worker.settings import DEFAULT_STREAM, Connection, Topics

MAX_QUESTION_BYTES = 65_536
_REPEAT_SECONDS = 1.0
_BUDGET = Budget()


class Question(NamedTuple):
    id: bytes  # the key of the question and of every reply
    stream: str
    query: Query
    budget: Budget
    explain: bool


def read_question(key: bytes, value: bytes, most: Budget) -> Question:
    """Raises `BadInput`. The budget is cut down to `most`."""
    if len(value) > MAX_QUESTION_BYTES:
        raise BadInput(f"the question has {len(value):,} bytes; the limit is {MAX_QUESTION_BYTES:,}")
    try:
        fields = json.loads(value, parse_float=str)
        json.dumps(fields, ensure_ascii=False).encode()  # refuses half a surrogate pair
        asked = asdict(most) | fields.get("budget", {})
        budget = Budget(
            max_seconds=min(float(asked["max_seconds"]), most.max_seconds),
            max_patterns=min(asked["max_patterns"], most.max_patterns),
        )
        stream, query = str(fields.get("stream", DEFAULT_STREAM)), Query(**fields.get("query", {}))
        return Question(key, stream, query, budget, fields.get("explain") is True)
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise BadInput(f"the question cannot be read: {str(error)[:500]}") from None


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
        catalog = Catalog(clients)
        if not (answers := catalog.describe(topics.answers)) or not catalog.describe(topics.questions):
            raise Failure(
                f"no worker of group {topics.group} has made the topics for questions; check --group"
            )
        producer = clients.producer(
            {"linger.ms": 0}, {"enable.idempotence": False, "allow.auto.create.topics": False}
        )
        ends = catalog.ends(topics.answers, range(answers.partitions))
        with Reader(clients, topics.group, topics.answers, ends) as reader:
            replies, repeat_at, heard_at = _Replies(stream), 0.0, time.monotonic()
            while not replies.are_whole():
                if (now := time.monotonic()) > heard_at + connection.connect_timeout:
                    raise Failure(f"no worker of group {topics.group} answers; see `iihum status`")
                if now > repeat_at:
                    send(producer, question, report)
                    producer.flush(_REPEAT_SECONDS)
                    repeat_at = now + _REPEAT_SECONDS
                if refusals:
                    raise clients.failure(refusals[0], f"write to {topics.questions}")
                for message in reader.fetch(100, 0.01).messages:
                    if message.key() == key and replies.add(json.loads(message.value(), parse_float=Decimal)):
                        heard_at = time.monotonic()
            return replies.parts


class _Replies:
    def __init__(self, stream: str) -> None:
        self.parts: list[dict[str, Any]] = []
        self._stream = stream
        self._without: set[int] = set()  # the shards that do not have the stream

    def are_whole(self) -> bool:
        return bool(self.parts) and len(self.parts) == self.parts[0]["parts"]

    def add(self, reply: dict[str, Any]) -> bool:
        """Whether the reply shows that an answer is on its way."""
        if "error" in reply:
            raise BadInput(reply["error"])
        if "absent" in reply:
            self._without.update(reply["absent"])
            if len(self._without) == reply["shards"]:
                raise BadInput(f"the worker has no stream {self._stream!r}; name one with --stream")
            return False
        if "part" in reply and not self.are_whole():
            if reply["part"] == 1:
                self.parts = [reply]
            elif (
                reply["part"] == len(self.parts) + 1
                and reply["published_at"] == self.parts[0]["published_at"]
            ):
                self.parts.append(reply)
        return True
