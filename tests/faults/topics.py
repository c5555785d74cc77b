"""What operators, retention and other programs do to topics."""

import socket
import struct
import time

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


def send_with_header_name(shop, name, value):
    """No client lets a header's name be other than text, so this speaks the protocol itself. All is short."""

    def field(content):
        return bytes([2 * len(content)]) + content

    record = field(b"\0\0\0\1" + field(value) + b"\2" + field(name) + field(b"x"))
    now = int(time.time() * 1000)
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, _crc32c(checked)) + checked
    topic = shop.input.encode()
    request = struct.pack(">hhihhhiih", 0, 3, 1, 0, -1, -1, 30_000, 1, len(topic)) + topic
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = shop.address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), PATIENCE) as broker:
        broker.sendall(struct.pack(">i", len(request)) + request)
        reply = broker.recv(1024)
    assert struct.unpack_from(">h", reply, 22 + len(topic)) == (0,), "the broker refused the message"


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF
