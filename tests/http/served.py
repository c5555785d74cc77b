"""A made-up shop with awkward names, and `iihum serve` as a process."""

import csv
import json
import random
import re
from datetime import datetime, timedelta
from decimal import Decimal
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from tests.processes import PATIENCE

SCRIPT, FORMULA, IMAGE = "<script>alert(1)</script>", "=1+1", '"><img src=x onerror=alert(1)>'
FILLERS = [f"item {n}" for n in range(40)]
CATALOG = {
    "tea": ("Green tea", "drinks"),
    "milk": ("Oat milk", "drinks"),
    "bread": (IMAGE, "bakery"),
    "jam": ("Fig jam", "pantry"),
    "cocoa": ("Cocoa", "drinks"),
    "cream": ("Cream", "dairy"),
    "ice": ("Ice", "frozen"),
    "lime": ("Lime", "fruit"),
} | {item: ("", f"aisle {n % 4}") for n, item in enumerate(FILLERS)}


def orders(count=1200):
    """Sixty days in which cocoa with cream takes over from ice with lime."""
    dice = random.Random(1)
    for n in range(count):
        season = ("cocoa", "cream") if n > count / 2 else ("ice", "lime")
        pair = dice.choice([("tea", "milk"), ("tea", "milk"), ("bread", "jam"), (SCRIPT, FORMULA), season])
        time = datetime(2021, 1, 1) + timedelta(days=60 * n / count)
        items = dict.fromkeys(pair, 4.5) | dict.fromkeys(dice.sample(FILLERS, 2), 1.25)
        yield {"id": f"o-{n}", "time": f"{time:%Y-%m-%dT%H:%M:%S}Z", "store": "AB"[n % 2], "items": items}


def write_shop(folder):
    """The arguments that read it."""
    lines = [
        (order["id"], order["time"], order["store"], item, 1, price)
        for order in orders()
        for item, price in order["items"].items()
    ]
    tables = {
        "orders.csv": [("order", "time", "store", "item", "quantity", "price"), *lines],
        "catalog.csv": [("item", "label", "category"), *((item, *row) for item, row in CATALOG.items())],
    }
    for name, rows in tables.items():
        with (folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    return [folder / "orders.csv", "--catalog", folder / "catalog.csv"]


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body, parse_float=Decimal)


class Client:
    def __init__(self, address):
        self.address, self.port = address, urlsplit(address).port

    def send(self, path, headers=(), method="GET", body=None, **parameters):
        """The connection, with the request on its way."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        query = f"?{urlencode(parameters, doseq=True)}" if parameters else ""
        connection.request(method, path + query, body, dict(headers))
        return connection

    def get(self, *request, **parameters):
        connection = self.send(*request, **parameters)
        response = connection.getresponse()
        reply = Reply(response.status, response.headers, response.read())
        connection.close()
        return reply

    def json(self, name, **parameters):
        reply = self.get(f"/v1/{name}", **parameters)
        assert reply.status == 200, reply.body
        return reply.json


def client_of(process, ready=True):
    """For an `iihum serve --port 0`."""
    address = process.wait_for(lambda: re.search(r"http://\S+", process.output), "the address")[0]
    client = Client(address)
    if ready:
        process.wait_for(lambda: client.get("/readyz").status == 200, "the server to be ready")
    return client
