"""Times catching up on order lines, for docs/performance.md: `python -m benchmarks.lines`."""

import argparse
import json
import mmap
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from fastavro import parse_schema

from benchmarks.kafka import PARTITIONS, bare_rate, logged_at, warm_broker
from benchmarks.page import Cell, write_table
from benchmarks.quest import Quest
from miner import Miner
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from tests.formats import debezium
from tests.formats.registry import body, prefix, proto_answer, proto_class, stand_in
from tests.shop import Shop
from worker.observe.memory import collect_garbage

Row = dict[str, Any]

_OPTIONS = "--lines", "--item-field", "sku", "--time-field", "sold_at"
_SCHEMAS = {
    "/schemas/ids/1": {"schema": json.dumps(debezium.AVRO_KEY)},
    "/schemas/ids/2": {"schema": json.dumps(debezium.AVRO_ENVELOPE)},
    "/schemas/ids/3": proto_answer(debezium.PROTO),
}
_AVRO_KEY, _AVRO_VALUE = parse_schema(debezium.AVRO_KEY), parse_schema(debezium.AVRO_ENVELOPE)


class Form(NamedTuple):
    name: str
    count: int
    write: Callable[[Row], Any]  # gives a key and a value
    usual: Callable[[bytes], object] = orjson.loads
    options: tuple[str, ...] = ()


def rows(count: int) -> Iterator[Row]:
    """The lines of generated orders, which have ten on average. Each item has one price."""
    start, item, _ = Quest().batch(count // 5).rows
    orders = np.repeat(np.arange(1, len(start)), np.diff(start))
    for line, (order, code) in enumerate(zip(orders[:count].tolist(), item[:count].tolist(), strict=True), 1):
        row = debezium.row(line, order, f"sku-{code}", 50 + code * 37 % 2_000, 1 + line % 3)
        yield row | {"sold_at": row["sold_at"] + order * 1_000}


def _plain(row: Row) -> tuple[bytes, bytes]:
    return b"%d" % row["order_id"], orjson.dumps(row | {"price": row["price"] / 100})


def _avro(row: Row) -> tuple[bytes, bytes]:
    event = debezium.event("c", row | {"price": Decimal(row["price"]) / 100})
    return prefix(1) + body(_AVRO_KEY, row), prefix(2) + body(_AVRO_VALUE, event)


def _protobuf(row: Row) -> list[bytes]:
    return [prefix(3) + part for part in debezium.as_protobuf("c", row)]


def forms(url: str) -> list[Form]:
    client, registry = SchemaRegistryClient({"url": url}), ("--schema-registry", url)
    protobuf = ProtobufDeserializer(proto_class("changes.Envelope"))
    return [
        Form("Plain JSON", 1_000_000, _plain),
        Form("Plain JSON with line ids", 1_000_000, _plain, options=("--line-id-field", "line_id")),
        Form("Debezium JSON", 200_000, lambda row: debezium.as_json("c", row, schemas=True)),
        Form(
            "Debezium JSON without schemas", 1_000_000, lambda row: debezium.as_json("c", row, schemas=False)
        ),
        Form("Debezium Avro", 60_000, _avro, AvroDeserializer(client), registry),
        Form("Debezium Protobuf", 400_000, _protobuf, protobuf, registry),
    ]


def _worker_rate(address: str, topic: str, form: Form, orders: int) -> float:
    with TemporaryDirectory() as folder, Shop(address, Path(folder)) as shop:
        worker = shop.worker("--drain", "--input-topic", topic, *_OPTIONS, *form.options).finish(seconds=600)
        assert shop.sets()[-1]["transactions"] == orders
        assert not shop.read(shop.rejected)
        return form.count / (logged_at(worker, "all input is counted") - logged_at(worker, "leading after"))


def measure(address: str, form: Form) -> list[Cell]:
    """The two take turns, and each has the median of its runs."""
    with TemporaryDirectory() as folder, Shop(address, Path(folder)) as shop:
        shop.create(partitions=PARTITIONS)
        shop.send_keyed(map(form.write, rows(form.count)))
        orders = len({row["order_id"] for row in rows(form.count)})
        runs = [
            (bare_rate(shop, form.count, form.usual), _worker_rate(address, shop.input, form, orders))
            for _ in range(3)
        ]
    (bare, rate), ratios = np.median(runs, axis=0).tolist(), [ours / theirs for theirs, ours in runs]
    return [form.name, form.count, bare, rate, f"{rate / bare:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"]


def _resident() -> int:
    collect_garbage()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def bytes_a_line(count: int) -> list[Cell]:
    """What a miner holds for each line with an id, and for the same orders when they come whole."""
    decoder = Decoder(Layout(**debezium.OPTIONS, line_id_field="line_id"), Pricing(), 6)
    lines = decoder.decode([bytes(memoryview(_plain(row)[1])) for row in rows(count)]).batch
    firsts = np.flatnonzero(np.diff(np.array(lines.ids, np.int64), prepend=0))
    start = np.append(firsts, count)
    whole = replace(lines[firsts], rows=lines.rows._replace(start=start), are_lines=False, line_ids=None)
    held: list[float] = []
    miners: list[Miner] = []
    for batch in lines, whole:
        Miner().add(batch[:100])
        before, miners = _resident(), [*miners, Miner()]
        for first in range(0, len(batch), 10_000):
            miners[-1].add(batch[first : first + 10_000])
        held.append((_resident() - before) / count)
    return [f"{count:,}", held[0], held[1], held[0] - held[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="time only these messages, and leave the page alone")
    names = parser.parse_args().names
    with warm_broker() as address, stand_in(_SCHEMAS) as registry:
        table = []
        for form in forms(registry.url):
            if not names or form.name in names:
                table.append(measure(address, form))
                print(*table[-1], flush=True)
    if not names:
        write_table("lines", ["Messages", "Count", "Bare loop, a second", "Worker, a second", "Ratio"], table)
        heads = ["Lines", "Bytes a line", "The same orders, sent whole", "To remember a line"]
        write_table("line-memory", heads, [bytes_a_line(count) for count in (600_000, 1_000_000)])


if __name__ == "__main__":
    main()
