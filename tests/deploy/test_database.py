"""The files of Compose's profile `database`, on real PostgreSQL, Kafka Connect and Debezium."""

import json
import subprocess

import pytest

from tests.broker import NoBroker
from tests.connect import connect, postgres
from tests.deploy.tools import DEPLOY, environment, find, need
from tests.http.served import client_of


@pytest.fixture
def port():
    try:
        with postgres() as port:
            yield port
    except NoBroker as error:
        need(f"a database, but {error}")


def test_the_page_follows_the_table(shop, port):
    def psql(*arguments):
        place = ["--host=127.0.0.1", f"--port={port}", "--username=postgres", "--set=ON_ERROR_STOP=1"]
        subprocess.run([find("psql"), *place, *arguments], check=True, capture_output=True)

    psql("--command", "CREATE DATABASE shop")
    psql("shop", "--file", DEPLOY / "compose/shop.sql")
    settings = json.loads((DEPLOY / "compose/connector.json").read_text())
    here = {
        "name": "shop",
        "database.hostname": "127.0.0.1",
        "database.port": port,
        "topic.prefix": shop.group,
    }
    connect(shop, settings | here)
    shop.input = f"{shop.group}.public.order_lines"
    shop.worker("--rows-topic", f"{shop.group}-rows", env=environment("lines-worker") | shop.env)
    client = client_of(shop.start("serve", "--port", 0))

    def shows(expected):
        found = client.json("patterns")["patterns"]
        return {" ".join(pattern["items"]): float(pattern["utility"]) for pattern in found} == expected

    shop.wait_until(lambda: shows({"bread honey": 16.95, "milk tea": 14.1}), "the first orders")
    psql("shop", "--command", "UPDATE order_lines SET quantity = 9 WHERE item = 'honey'")
    shop.wait_until(lambda: shows({"bread honey": 98.55, "milk tea": 14.1}), "the update")
