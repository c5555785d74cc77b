"""Each form of key and delete, as the real connector writes it, ends as its table does."""

import random
from contextlib import ExitStack
from datetime import UTC, datetime

import psycopg
import pytest

from miner import Miner, Query
from tests.broker import NoBroker
from tests.conftest import skip_without_broker
from tests.connect import JSON, connect, postgres
from tests.formats.decoding import decoder

TABLES = """
    CREATE TABLE lines (
        line_id integer PRIMARY KEY, order_id integer NOT NULL, store text NOT NULL DEFAULT 'web',
        sku text NOT NULL, quantity integer NOT NULL, price numeric(10, 2) NOT NULL,
        sold_at timestamp(3) NOT NULL
    );
    CREATE TABLE full_lines (LIKE lines INCLUDING ALL);
    ALTER TABLE full_lines REPLICA IDENTITY FULL;
    CREATE TABLE numbered (LIKE lines INCLUDING DEFAULTS, PRIMARY KEY (order_id, line_id));
    CREATE TABLE lists (id integer PRIMARY KEY, note text, items text[]);
    ALTER TABLE lists ALTER items SET STORAGE EXTERNAL;
"""
FLAT = {"transforms": "flat", "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState"}
BARE = {
    **{f"{part}.converter": JSON for part in ("key", "value")},
    **{f"{part}.converter.schemas.enable": "false" for part in ("key", "value")},
    "decimal.handling.mode": "string",
}
TEXT_KEYS = {"key.converter": "org.apache.kafka.connect.storage.StringConverter"}
# Each form: its table, the connector's settings, and the reader's.
FORMS = {
    "flattened": ("lines", FLAT, {}),
    "flattened_text_keys": ("lines", FLAT | BARE | TEXT_KEYS, {}),
    "flattened_named_ids": ("lines", FLAT | BARE | TEXT_KEYS, {"line_id_field": "line_id"}),
    "rewritten": ("lines", FLAT | BARE | {"transforms.flat.delete.tombstone.handling.mode": "rewrite"}, {}),
    "keyed_by_order": ("full_lines", {"message.key.columns": "public.full_lines:order_id"}, {}),
    "streams": ("lines", {}, {"stream_field": "store"}),
    "connect_times": ("lines", {"time.precision.mode": "connect"}, {}),
    "key_of_two_columns": ("numbered", {}, {}),
}
SOLD_AT = datetime(2027, 1, 2, 9, tzinfo=UTC).timestamp() * 1000  # ten o'clock in Berlin


@pytest.fixture
def database():
    with ExitStack() as stack:
        try:
            port = stack.enter_context(postgres())
        except NoBroker as error:
            skip_without_broker(error)
        yield stack.enter_context(
            psycopg.connect(host="127.0.0.1", port=port, user="postgres", autocommit=True)
        )


def connector(shop, port, name, table, settings):
    shop.create(f"{shop.group}-{name}.public.{table}")
    return settings | {
        "name": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        **{"database.hostname": "127.0.0.1", "database.port": port},
        **{"database.user": "postgres", "database.dbname": "postgres"},
        **{"topic.prefix": f"{shop.group}-{name}", "slot.name": name, "publication.name": "everything"},
        "table.include.list": f"public.{table}",
    }


def change(database, rng, lines):
    """Insert these lines into each table, and now and then edit or delete an earlier one."""
    for line in lines:
        order, old, chance = line // 3, rng.randrange(line), rng.random()
        values = line, order, ["north", "web"][order % 2], rng.choice("abcde"), rng.randint(1, 999) / 100
        for table in ("lines", "full_lines", "numbered"):
            database.execute(
                f"INSERT INTO {table} VALUES (%s, %s, %s, %s, 1, %s, '2027-01-02 10:00')", values
            )
            if chance < 0.3:
                database.execute(f"DELETE FROM {table} WHERE line_id = {old}")
            elif chance < 0.6:
                database.execute(f"UPDATE {table} SET quantity = quantity + 1 WHERE line_id = {old}")


def test_each_form_ends_as_its_table_does(database, shop):
    rng, port = random.Random(1), database.info.port
    database.execute(TABLES + "CREATE PUBLICATION everything FOR ALL TABLES")
    change(database, rng, range(1, 20))
    database.execute("INSERT INTO lists SELECT 1, '', array_agg(md5(n::text)) FROM generate_series(1, 200) n")
    forms = FORMS | {"toast": ("lists", {}, {})}
    process = connect(shop, *(connector(shop, port, name, *form[:2]) for name, form in forms.items()))

    def topics_with(text):
        found = {name: shop.read(f"{shop.group}-{name}.public.{form[0]}") for name, form in forms.items()}
        return (
            found if all(any(text in (m.value() or b"") for m in read) for read in found.values()) else None
        )

    process.wait_for(lambda: topics_with(b"{"), "the snapshots")
    change(database, rng, range(20, 120))
    database.execute("UPDATE lists SET note = 'the end'")
    for table in ("lines", "full_lines", "numbered"):
        database.execute(f"INSERT INTO {table} VALUES (999, 999, 'web', 'the end', 1, 1, '2027-01-02 10:00')")
    topics = process.wait_for(lambda: topics_with(b"the end"), "the last change")

    def decoded(name, **options):
        keys, values = zip(*((message.key(), message.value()) for message in topics[name]), strict=True)
        return decoder(**options).decode(values, lambda: keys)

    sums = "SELECT sku, sum(quantity * price), count(DISTINCT order_id) FROM lines GROUP BY sku"
    for name, (_, _, options) in FORMS.items():
        read = decoded(
            name, lines=True, item_field="sku", time_field="sold_at", timezone="Europe/Berlin", **options
        )
        (miner := Miner(Query(min_utility="0.01", min_size=1, max_size=1))).add(read.batch)
        assert read.rejects == [], name
        assert {(*p.items, p.utility, p.support) for p in miner.patterns()} == set(database.execute(sums)), (
            name
        )
        assert read.batch.times.max() == SOLD_AT, name
    lists = decoded("toast", count=True)
    assert (len(lists.batch), ["REPLICA IDENTITY FULL" in found.detail for found in lists.rejects]) == (
        1,
        [True],
    )
