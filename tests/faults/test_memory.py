"""Resident memory stays near --max-memory, whatever comes."""

import json
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.processes import PATIENCE, peak_bytes
from tests.shop import SENDER

pytestmark = [pytest.mark.faults, pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc")]

LIMIT = 500 * 2**20
LARGE = {"max.message.bytes": str(2**24)}


def counts_within_the_limit(shop, messages, *options):
    worker = shop.worker("--max-memory", LIMIT, "--top-k", 1, *options)
    worker.wait_for(
        lambda: worker.metric("iihum_messages_total") == messages or peak_bytes(worker) > 2 * LIMIT,
        "the input",
    )
    print(f"peak {peak_bytes(worker) >> 20} MiB")
    assert peak_bytes(worker) < 1.25 * LIMIT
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
    order = {"lines": [{"sku": f"item-{n}", "quantity": 1, "price": 2.5} for n in range(1)]}
    shop.send([json.dumps({"transactions": [order] * 7000}).encode()] * 150)
    counts_within_the_limit(shop, 150)


def test_a_restart_with_a_window_goes_on_as_advised(shop):
    shop.create()
    orders = [{"items": {f"{(n * n + 31 * i) % 997}": 1 for i in range(30)}} for n in range(1500)]
    shop.send([json.dumps({"transactions": orders}, separators=",:").encode()] * 130)
    idle = shop.worker(
        "--group", f"{shop.group}-idle", "--output-topic", f"{shop.group}-none", "--start", "latest"
    )
    limit = int(idle.wait_until_leading().metric("iihum_memory_bytes")) + 150 * 2**20
    idle.kill()
    options = "--max-memory", limit, "--top-k", 1, "--max-size", 1
    full = shop.worker(*options)
    full.wait_for_log("--window and --shorten-window")
    assert full.stop() == 0
    shop.iihum("run", "--drain", "--metrics-port", -1, *options, "--window", 1000, "--shorten-window")
    assert (shop.sets()[-1]["transactions"], shop.sets()[-1]["offsets"]) == (1000, shop.ends())
