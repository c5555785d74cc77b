"""One test's topics and processes on a real broker. It shares no code with the worker."""

import json
import time
import uuid
from contextlib import ExitStack, closing
from decimal import Decimal
from functools import partial

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.processes import IIHUM, PATIENCE, Process, Worker, wait_for

SENDER = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "message.max.bytes": 10**8,
    "batch.size": 500_000,
    "retry.backoff.ms": 10,
}
READER = {
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "fetch.wait.max.ms": 50,
    "fetch.queue.backoff.ms": 10,
}


def parse(message):
    return json.loads(message.value(), parse_float=Decimal)


def whole_sets(messages):
    """The pattern sets in messages of an output topic, each with the patterns of all its parts."""
    sets = {}
    for part in (parse(message) for message in messages if message.value() is not None):
        key = part["stream"], part["epoch"], part["version"]
        whole = sets.setdefault(key, part | {"part": 0, "patterns": []})
        assert part["part"] == whole["part"] + 1, f"set {key} has part {part['part']} after {whole['part']}"
        whole["part"] += 1
        whole["patterns"] += part["patterns"]
    return [whole for whole in sets.values() if whole["part"] == whole["parts"]]


def triples(patterns):
    return [(tuple(pattern["items"]), pattern["utility"], pattern["support"]) for pattern in patterns]


class Shop(ExitStack):
    """A group with names of its own. Closing it kills its processes and, if `tidy`, deletes its topics."""

    def __init__(self, address, folder, tidy=True):
        super().__init__()
        self.address, self.folder = address, folder
        self.group = f"shop-{uuid.uuid4().hex[:10]}"
        self.input, self.output = f"{self.group}-in", f"{self.group}-out"
        self.changelog, self.rejected = f"{self.group}-changelog", f"{self.group}-rejected"
        self.client = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.client)
        self.processes = []
        self._producer = None
        if tidy:
            self.callback(self._delete_topics)

    @property
    def env(self):
        """What points every command at this shop."""
        return {
            "IIHUM_BROKERS": self.address,
            "IIHUM_GROUP": self.group,
            "IIHUM_INPUT_TOPIC": self.input,
            "IIHUM_OUTPUT_TOPIC": self.output,
        }

    def start(self, *arguments, env=None):
        """Start any `iihum` command."""
        return self._own(Process([*IIHUM, *arguments], self.folder, self.env | (env or {})))

    def iihum(self, *arguments, status=0, env=None):
        """Run an `iihum` command to its end."""
        return self.start(*arguments, env=env).finish(status)

    def worker(self, *options, env=None, program=IIHUM):
        return self._own(Worker(options, self.folder, self.env | (env or {}), program))

    def _own(self, process):
        self.processes.append(process)
        return self.enter_context(process)

    def create(self, topic=None, partitions=1, config=None):
        """Create a topic, by default the input. It keeps messages whose timestamps are years old."""
        topic = topic or self.input
        new = NewTopic(topic, partitions, config={"retention.ms": "-1"} | (config or {}))
        self.admin.create_topics([new], request_timeout=PATIENCE)[topic].result()
        wait_for(lambda: len(self.partitions(topic)) == partitions, f"{topic} to exist")

    def delete(self, topic):
        self.admin.delete_topics([topic], request_timeout=PATIENCE)[topic].result()
        wait_for(lambda: not self.partitions(topic), f"{topic} to be gone")

    def _topics(self, seconds=PATIENCE):
        return self.admin.list_topics(timeout=seconds).topics  # asking for one topic would create it

    def _delete_topics(self):
        if topics := [topic for topic in self._topics() if topic.startswith(self.group)]:
            for deletion in self.admin.delete_topics(topics).values():
                deletion.exception()

    def partitions(self, topic):
        found = self._topics().get(topic)
        return sorted(found.partitions) if found else []

    def _ends(self, is_wanted, isolation):
        """By topic and partition. Kafka lists a topic a little before it serves it, and a little after."""
        deadline = time.monotonic() + PATIENCE
        while True:
            topics = [topic for name, topic in self._topics().items() if is_wanted(name)]
            places = [TopicPartition(topic.topic, number) for topic in topics for number in topic.partitions]
            wanted = dict.fromkeys(places, OffsetSpec.latest())
            answers = self.admin.list_offsets(wanted, isolation_level=isolation, request_timeout=PATIENCE)
            try:
                return {(place.topic, place.partition): end.result().offset for place, end in answers.items()}
            except KafkaException:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.05)

    def ends(self, topic=None):
        """The next offset of each partition, spelled as a pattern set's `offsets`."""
        ends = self._ends(lambda name: name == (topic or self.input), IsolationLevel.READ_UNCOMMITTED)
        return {str(partition): end for (_, partition), end in sorted(ends.items())}

    def settle(self, seconds=10):
        """Kafka marks a transaction's end in each partition just after it has answered the commit."""
        ends = partial(self._ends, lambda name: name.startswith(self.group))
        written = ends(IsolationLevel.READ_UNCOMMITTED)
        deadline = time.monotonic() + seconds  # a test may hold a transaction open
        while time.monotonic() < deadline and any(
            end < written.get(place, 0) for place, end in ends(IsolationLevel.READ_COMMITTED).items()
        ):
            time.sleep(0.01)

    def send(self, values, topic=None, key=None, **keywords):
        """Send dicts as JSON, and bytes or None as they are. Keywords: partition, timestamp."""
        self.send_keyed(((key, value) for value in values), topic, **keywords)

    def send_keyed(self, pairs, topic=None, **keywords):
        self.send_each(((value, keywords | {"key": key}) for key, value in pairs), topic)

    def send_timed(self, triples):
        """Each is a timestamp, a partition and a value."""
        self.send_each(
            (value, {"timestamp": time, "partition": partition}) for time, partition, value in triples
        )

    def send_each(self, pairs, topic=None):
        """Each is a value, and the keywords to send it with."""
        topic, errors = topic or self.input, []
        if self._producer is None:
            self._producer = Producer(self.client | SENDER)
            self._producer.list_topics(topic, PATIENCE)  # or the first send sits out a timer
        for value, keywords in pairs:
            payload = json.dumps(value) if isinstance(value, dict) else value
            self._producer.produce(topic, payload, on_delivery=lambda e, _: errors.append(e), **keywords)
            if len(self._producer) >= 50_000:
                self._producer.flush(PATIENCE)
        assert self._producer.flush(PATIENCE) == 0, "the broker did not take every message"
        assert not any(errors), next(filter(None, errors))

    def reader(self, topic, isolation="read_committed"):
        """A consumer at the start of every partition, for a `with` block."""
        consumer = Consumer(
            self.client | READER | {"group.id": f"{self.group}-test", "isolation.level": isolation}
        )
        consumer.assign(
            [
                TopicPartition(topic, p, 0)
                for p in consumer.list_topics(topic, PATIENCE).topics[topic].partitions
            ]
        )
        return closing(consumer)

    def scan(self, topic, isolation="read_committed"):
        """Yield every message that can be read now, in order within each partition."""
        with self.reader(topic, isolation) as consumer:
            unread = {place.partition for place in consumer.assignment()}
            while unread:
                for message in wait_for(lambda: consumer.consume(1000, 0.02), f"the end of {topic}", pause=0):
                    if not message.error():
                        yield message
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())

    def read(self, topic, isolation="read_committed"):
        return list(self.scan(topic, isolation))

    def uncommitted(self, topic):
        """How many messages belong to aborted or open transactions."""
        return sum(1 for _ in self.scan(topic, "read_uncommitted")) - sum(1 for _ in self.scan(topic))

    def sets(self, stream=None):
        """The committed pattern sets, oldest first."""
        return [whole for whole in whole_sets(self.read(self.output)) if stream in (None, whole["stream"])]

    def wait_until(self, condition, what):
        """As `wait_for`, but gives up soon after every process has ended."""
        last_alive = time.monotonic()

        def checked():
            nonlocal last_alive
            if not self.processes or any(process.running for process in self.processes):
                last_alive = time.monotonic()
            assert time.monotonic() < last_alive + 20, f"ended before {what}: {self.processes[-1]!r}"
            return condition()

        return wait_for(checked, what)

    def wait_for_set(self, transactions, stream="default"):
        """The newest set, once it counts at least this many transactions."""
        self.wait_until(lambda: self.partitions(self.output), "the output topic")
        messages = []

        def newest():
            fresh = consumer.consume(1000, 0.02)
            messages.extend(message for message in fresh if not message.error())
            if not any(message.error() for message in fresh):  # the end of a partition comes as an error
                return None
            sets = [whole for whole in whole_sets(messages) if whole["stream"] == stream]
            return sets[-1] if sets and sets[-1]["transactions"] >= transactions else None

        with self.reader(self.output) as consumer:
            return self.wait_until(newest, f"a set of {transactions} transactions in {stream}")
