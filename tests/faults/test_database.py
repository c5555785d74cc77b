"""A real table behind Debezium: the worker's last set equals what SQL says of it."""

import json
import random
import re
from contextlib import ExitStack
from decimal import Decimal

import psycopg
import pytest

from tests.broker import NoBroker
from tests.conftest import skip_without_broker
from tests.connect import connect, postgres
from tests.processes import ROOT

MANUAL = (ROOT / "docs/databases.md").read_text()
TABLE = re.search(r"```sql\n(.*?)```", MANUAL, re.DOTALL)[1]
CONNECTOR = dict(re.findall(r"(.+?)=(.*)", re.search(r"```properties\n(.*?)```", MANUAL, re.DOTALL)[1]))
LAYOUT = "--lines", "--item-field", "sku", "--time-field", "sold_at"
QUERY = "--min-utility", "0.01", "--min-size", 1, "--max-size", 2
PATTERNS = """
    WITH entry AS (SELECT order_id, sku, sum(quantity * price) AS amount FROM order_lines GROUP BY 1, 2)
    SELECT ARRAY[sku], sum(amount), count(*) FROM entry GROUP BY 1
    UNION ALL
    SELECT ARRAY[a.sku, b.sku], sum(a.amount + b.amount), count(*)
    FROM entry a JOIN entry b ON a.order_id = b.order_id AND a.sku < b.sku GROUP BY 1
"""


class Table:
    def __init__(self, connection):
        self.run, self.rng, self.lines, self.last = connection.execute, random.Random(1), [], 0
        self.run(TABLE)

    def _values(self):
        rng = self.rng
        price = Decimal(rng.randint(1, 99_999)) / 100
        return {
            "order_id": rng.randint(1, 400),
            "sku": f"s{rng.randrange(12):02}",
            "quantity": rng.randint(1, 4),
            "price": price,
        }

    def change(self, count):
        """Insert, edit, move, renumber and delete lines, and now and then a whole order."""
        for _ in range(count):
            chance, self.last = self.rng.random(), self.last + 1
            values = self._values() | {"new": self.last, "old": self.rng.choice(self.lines or [0])}
            if chance < 0.5:
                self.lines.append(self.last)
                row = "%(new)s, %(order_id)s, %(sku)s, %(quantity)s, %(price)s, now()"
                sql = f"INSERT INTO order_lines VALUES ({row})"
            elif chance < 0.8:
                column = self.rng.choice(["order_id", "sku", "quantity", "price"])
                sql = f"UPDATE order_lines SET {column} = %({column})s WHERE line_id = %(old)s"
            elif chance < 0.85:
                self.lines.append(self.last)
                sql = "UPDATE order_lines SET line_id = %(new)s WHERE line_id = %(old)s"
            else:
                sql = "DELETE FROM order_lines WHERE " + (
                    "line_id = %(old)s" if chance < 0.98 else "order_id = %(order_id)s"
                )
            self.run(sql, values)

    def mark(self, name):
        """Add a line that shows when everything before it has come through."""
        self.last += 1
        self.run(
            "INSERT INTO order_lines VALUES (%s, %s, %s, 1, 1, now())", (self.last, 10**6 + self.last, name)
        )

    def patterns(self):
        return {tuple(items): (utility, support) for items, utility, support in self.run(PATTERNS)}


@pytest.fixture
def table():
    with ExitStack() as stack:
        try:
            port = stack.enter_context(postgres())
        except NoBroker as error:
            skip_without_broker(error)
        connection = psycopg.connect(host="127.0.0.1", port=port, user="postgres", autocommit=True)
        table = Table(stack.enter_context(connection))
        table.port = port
        yield table


def last_set(shop):
    sets = shop.sets() if shop.partitions(shop.output) else []
    found = sets[-1]["patterns"] if sets else []
    return {tuple(p["items"]): (Decimal(str(p["utility"])), p["support"]) for p in found}


def is_past_its_snapshot(shop):
    """By the offset that the connector has stored, which is JSON inside a Java object."""
    path = shop.folder / "connect.offsets"
    offset = re.search(rb'\{[^{}]*"lsn"[^{}]*\}', path.read_bytes() if path.exists() else b"")
    return offset and "snapshot" not in json.loads(offset[0])


@pytest.mark.parametrize("partitions", [1, 3])
def test_the_last_set_equals_sql_although_worker_and_connector_are_killed(table, shop, partitions):
    shop.input = f"{shop.group}.public.order_lines"
    shop.create(partitions=partitions)
    place = {"database.hostname": "127.0.0.1", "database.port": table.port, "topic.prefix": shop.group}
    settings = CONNECTOR | place | {"database.user": "postgres", "database.dbname": "postgres"}

    def worker():
        return shop.worker(*LAYOUT, *QUERY, "--session-timeout", 2, "--publish-interval", 0.1)

    def wait_for_mark(name, worker):
        table.mark(name)
        worker.wait_for(lambda: (name,) in last_set(shop), f"the line {name}")

    table.change(500)
    connector, first = connect(shop, settings), worker()
    wait_for_mark("snapshot", first)
    hints = shop.start("run", "--dry-run", 3)
    table.change(700)
    wait_for_mark("streaming", first)
    connector.wait_for(lambda: is_past_its_snapshot(shop), "a stored offset")  # a new snapshot has no deletes
    if partitions == 1:  # Kafka keeps no order between a truncate and the changes in other partitions
        table.run("TRUNCATE order_lines")
    table.change(700)
    first.kill()
    table.change(700)
    connector.kill()
    table.change(700)
    connector, second = connect(shop, settings), worker()
    table.change(700)
    wait_for_mark("end", second)
    connector.stop()  # which sends all that it has read
    shop.wait_until(lambda: shop.sets()[-1]["offsets"] == shop.ends(), "the rest of the input")

    assert last_set(shop) == table.patterns()
    assert (
        shop.sets()[-1]["transactions"]
        == table.run("SELECT count(DISTINCT order_id) FROM order_lines").fetchone()[0]
    )
    assert not shop.read(shop.rejected)
    ops = [json.loads(m.value())["payload"]["op"] for m in shop.scan(shop.input) if m.value()]
    assert (set(ops), len(ops) > 2_500) == (set("rcudt" if partitions == 1 else "rcud"), True)
    assert f"Try adding: --lines --id-field order_id {' '.join(LAYOUT[1:])}" in " ".join(
        hints.finish().log.split()
    )
