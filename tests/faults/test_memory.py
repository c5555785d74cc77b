"""Resident memory stays near --max-memory, whatever comes."""

import json
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.processes import PATIENCE
from tests.shop import SENDER

pytestmark = [pytest.mark.faults, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc")]

LIMIT = 500 * 2**20
LARGE = {"max.message.bytes": str(2**24)}


def peak(worker):
    status = dict(
        line.split(":") for line in Path(f"/proc/{worker.popen.pid}/status").read_text().splitlines()
    )
    return int(status["VmHWM"].split()[0]) * 1024


def counts_within_the_limit(shop, messages, *options):
    worker = shop.worker("--max-memory", LIMIT, "--top-k", 1, *options)
    worker.wait_for(
        lambda: worker.metric("iihum_messages_total") == messages or peak(worker) > 2 * LIMIT, "the input"
    )
    print(f"peak {peak(worker) >> 20} MiB")
    assert peak(worker) < 1.25 * LIMIT
    assert worker.stop() == 0


def test_large_messages_that_compress_well(shop):
    shop.create(partitions=3, config=LARGE)
    order = json.dumps({"items": {"tea": 1}, "note": " " * 4_000_000})
    for codec in ("zstd", "lz4"):
        producer = Producer(shop.client | SENDER | {"compression.type": codec})
        for _ in range(120):
            producer.produce(shop.input, order)
        assert producer.flush(PATIENCE) == 0
    counts_within_the_limit(shop, 240)


def test_micro_batches_of_which_every_order_is_rejected(shop):
    shop.create()
    order = {"lines": [{"sku": f"item-{n}", "quantity": 1, "price": 2.5} for n in range(9)]}
    shop.send([json.dumps({"transactions": [order] * 1000}).encode()] * 60)
    counts_within_the_limit(shop, 60)
