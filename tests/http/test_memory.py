"""A server stays within --max-memory whatever it is asked, and goes on following its group."""

from collections import Counter
from pathlib import Path
from random import Random

import pytest

from tests.http.served import client_of
from tests.processes import peak_bytes

pytestmark = pytest.mark.skipif(not Path("/proc").is_dir(), reason="reads /proc")

ORDERS, ITEMS, STORES = 20_000, 300, "abc"
START, DAY = 1_600_000_000_000, 86_400_000


def orders(random, numbers):
    """Sixty days of them, and a little more after `ORDERS`."""
    for number in numbers:
        items = {str(int(ITEMS * random.random() ** 2)): random.randint(1, 9) for _ in range(6)}
        yield {"time": START + 60 * DAY * number // ORDERS, "store": random.choice(STORES), "items": items}


def random_request(random):
    scope = random.choice([{"total": "true"}, {"stream": random.choice(STORES)}])
    scope["window"] = random.choice([f"{random.randint(24, 700)}h", random.randint(100, ORDERS // 6)])
    item = str(random.randrange(ITEMS))
    query = {"top_k": random.randint(1, 200), "max_size": 2, "exclude": item}
    name, parameters = random.choice(
        [
            ("patterns", query | {"rank": random.choice(["surplus", "utility", "rise"])}),
            ("patterns", query | {"format": random.choice(["csv", "html"])}),
            ("recommendations", {"item": item}),
            ("items", {"q": item}),
            ("bundle", {"item": item}),
            ("rules", {}),
        ]
    )
    return f"/v1/{name}", scope | parameters


def test_500_random_requests_neither_pass_the_limit_nor_stop_the_server_following(shop):
    random = Random(0)
    shop.create()
    shop.send(orders(random, range(ORDERS)))
    shop.worker("--stream-field", "store", "--top-k", 1, "--max-size", 1)
    shop.wait_for_set(1, "a")

    def has_caught_up():
        return client.json("status")["offsets"] == shop.ends()

    # The limit leaves little beyond what the orders and the code of every kind of request take.
    client = client_of(unlimited := shop.start("serve", "--port", 0))
    shop.wait_until(has_caught_up, "every order")
    for path, parameters in (random_request(random) for _ in range(20)):
        client.get(path, **parameters | {"window": 100})
    limit = peak_bytes(unlimited) + 100 * 2**20
    unlimited.kill()

    client, statuses = client_of(server := shop.start("serve", "--port", 0, "--max-memory", limit)), Counter()
    for lot in range(10):
        shop.send(orders(random, range(ORDERS + 10 * lot, ORDERS + 10 * (lot + 1))))
        for path, parameters in (random_request(random) for _ in range(50)):
            statuses[client.get(path, **parameters).status] += 1
    shop.wait_until(has_caught_up, "the new orders")
    print(f"{peak_bytes(server) >> 20} of {limit >> 20} MiB")
    assert peak_bytes(server) <= limit
    assert statuses == {200: 500}
    assert client.json("patterns", total="true")["transactions"] == ORDERS + 100
    assert "has reached --max-memory" not in server.log
