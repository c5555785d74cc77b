from random import Random

from confluent_kafka import Producer

from tests.processes import PATIENCE
from worker.kafka.placement import CRC32, FNV1A, MURMUR2, likeliest, partitions_of


def test_keys_go_where_the_kafka_client_sends_them(shop):
    shop.create(partitions=7)
    rng = Random(2)
    keys = [rng.randbytes(rng.randint(1, 40)) for _ in range(200)]
    for name, ours in {"murmur2_random": MURMUR2, "consistent_random": CRC32, "fnv1a": FNV1A}.items():
        producer, placed = Producer(shop.client | {"partitioner": name}), {}
        producer.list_topics(shop.input, PATIENCE)
        for key in keys:
            producer.produce(
                shop.input, b"", key, on_delivery=lambda _, m, p=placed: p.update({m.key(): m.partition()})
            )
        producer.flush(PATIENCE)
        assert partitions_of(keys, ours, 7).tolist() == [placed[key] for key in keys]
        assert likeliest(list(placed), list(placed.values()), 7) == ours
