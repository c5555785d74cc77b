"""A downstream reader of pattern sets. It needs only confluent-kafka.

python examples/consumer.py [BROKERS [TOPIC]]
"""

import json
import os
import sys
import uuid
from decimal import Decimal

from confluent_kafka import Consumer, KafkaException


def whole_sets(consumer):
    """Each set, once all of its parts have come. They come in order, but streams may interleave."""
    begun = {}
    while True:
        message = consumer.poll(1)
        if message is not None and message.error():
            raise KafkaException(message.error())
        if message is None or message.value() is None:  # a tombstone removes a part that is no longer needed
            continue
        part = json.loads(message.value(), parse_float=Decimal)  # a float would round the amounts
        parts = begun.setdefault(part["stream"], [])
        if parts and (parts[0]["epoch"], parts[0]["version"]) != (part["epoch"], part["version"]):
            parts.clear()  # compaction has removed some of the older set
        parts.append(part)
        if len(parts) == part["parts"]:
            yield part | {"patterns": [pattern for piece in parts for pattern in piece["patterns"]]}
            parts.clear()


def main(brokers=None, topic=None):
    consumer = Consumer(
        {
            "bootstrap.servers": brokers or os.environ.get("IIHUM_BROKERS", "localhost:9092"),
            "isolation.level": "read_committed",  # or it would see sets that were never committed
            # The topic is compacted, so reading from the start, every time, finds each stream's latest set.
            "group.id": f"example-{uuid.uuid4()}",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
    )
    consumer.subscribe([topic or os.environ.get("IIHUM_OUTPUT_TOPIC", "patterns")])
    try:
        for found in whole_sets(consumer):
            state = "complete" if found["complete"] else f"not complete: {found['reason']}"
            print(
                f"{found['stream']!r} version {found['version']}: {len(found['patterns'])} patterns, {state}"
            )
            for pattern in found["patterns"][:3]:
                print(f"  {pattern['utility']} {pattern.get('labels', pattern['items'])}", flush=True)
    except KeyboardInterrupt:
        pass
    finally:
        consumer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
