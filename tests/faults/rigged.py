"""`iihum` with Kafka clients that a test can trip: `python -m tests.faults.rigged run ...`.

The file named by RIG_TRAP holds a signal and a step of the next commit, such as
`SIGKILL after commit_transaction`; in place of a signal, HANG blocks that thread for ever.
RIG_SABOTAGE breaks the delivery guarantee on purpose.
"""

import os
import signal
import threading
from contextlib import suppress
from pathlib import Path

import confluent_kafka


def spring_trap(producer, step):
    trap = Path(os.environ["RIG_TRAP"])
    with suppress(FileNotFoundError):
        how, _, wanted = trap.read_text().partition(" ")
        if wanted == step:
            if step.startswith(("after produce", "before commit_transaction")):
                # A record that never left the process would test nothing. A flush of 0.2 s or more goes on
                # calling back after a fatal error, and confluent-kafka then raises a `SystemError`.
                while producer.flush(0.1):
                    pass
            trap.unlink()
            if how == "HANG":
                threading.Event().wait()
            signal.pthread_kill(threading.get_ident(), signal.Signals[how])  # acts before the next line


def produced(topic):
    return f"after produce {topic.rpartition('-')[2].partition('.')[0]}"


class TrappedProducer(confluent_kafka.Producer):
    def produce(self, topic, *arguments, **keywords):
        super().produce(topic, *arguments, **keywords)
        spring_trap(self, produced(topic))


def trapped(name):
    def method(self, *arguments, **keywords):
        spring_trap(self, f"before {name}")
        getattr(super(TrappedProducer, self), name)(*arguments, **keywords)
        spring_trap(self, f"after {name}")

    return method


for _name in ("init_transactions", "begin_transaction", "send_offsets_to_transaction", "commit_transaction"):
    setattr(TrappedProducer, _name, trapped(_name))


class EagerProducer(TrappedProducer):
    """Commits each set and rejection as it is written, so a batch is no longer all or nothing."""

    def produce(self, topic, *arguments, **keywords):
        client = super(TrappedProducer, self)
        client.produce(topic, *arguments, **keywords)
        if not topic.endswith("-changelog"):
            client.commit_transaction()
            client.begin_transaction()
        spring_trap(self, produced(topic))


class RepeatingConsumer(confluent_kafka.Consumer):
    """Hands over one input message in a hundred twice."""

    copies = 2

    def consume(self, *arguments, **keywords):
        def copies(message):
            chosen = not message.error() and message.topic().endswith("-in") and message.offset() % 100 == 7
            return self.copies if chosen else 1

        return [
            message for message in super().consume(*arguments, **keywords) for _ in range(copies(message))
        ]


class LosingConsumer(RepeatingConsumer):
    """Drops one input message in a hundred."""

    copies = 0


SABOTAGE = {
    "atomicity": ("Producer", EagerProducer),
    "repeat": ("Consumer", RepeatingConsumer),
    "loss": ("Consumer", LosingConsumer),
}

if __name__ == "__main__":
    confluent_kafka.Producer = TrappedProducer
    if sabotage := os.environ.get("RIG_SABOTAGE"):
        setattr(confluent_kafka, *SABOTAGE[sabotage])

    from worker.cli import main

    main()
