"""What operators, retention and other programs do to topics."""

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.processes import PATIENCE, wait_for


def delete_before(shop, topic, offset):
    """What retention does."""
    for deletion in shop.admin.delete_records([TopicPartition(topic, 0, offset)]).values():
        deletion.result()


def configure(shop, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    shop.admin.incremental_alter_configs([resource])[resource].result()
    wait_for(lambda: shop.admin.describe_configs([resource])[resource].result()[name].value == value, name)


def add_partitions(shop, total):
    shop.admin.create_partitions([NewPartitions(shop.input, total)])[shop.input].result()
    wait_for(lambda: len(shop.partitions(shop.input)) == total, "the new partitions")


def transactional(shop, name):
    producer = Producer(shop.client | {"transactional.id": name, "transaction.timeout.ms": 300_000})
    producer.list_topics(shop.input, PATIENCE)
    producer.init_transactions(PATIENCE)
    return producer


def leave_open(producer, topic, records):
    producer.begin_transaction()
    for key, value in records:
        producer.produce(topic, value, key, partition=0)
    assert producer.flush(PATIENCE) == 0
