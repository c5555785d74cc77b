"""The lines of a dry run, with a few keys more, give the same lists from a file and on Kafka."""

import pytest

from tests.http.served import client_of

# Receipt numbers begin again each day, and the first day is outside the window.
RECEIPTS = """\
Receipt No;Date;Time;Store Name;Product;Qty;Unit price
1;20.04.2020;08:00:00;Quay;tea;9;2,50
1;20.04.2020;08:00:00;Quay;bun;9;1,50
1;25.04.2020;08:10:00;Quay;tea;2;2,50
1;25.04.2020;08:10:00;Quay;bun;1;1,50
2;25.04.2020;09:30:00;Mill;tea;1;2,50
2;25.04.2020;09:30:00;Mill;jam;3;4,00
"""
WANTED = {"Quay": (["bun", "tea"], 6.5), "Mill": (["jam", "tea"], 14.5)}


def best(pattern):
    return pattern["items"], float(pattern["utility"])


@pytest.fixture
def export(tmp_path):
    (path := tmp_path / "receipts.csv").write_text(RECEIPTS)
    return path


def test_one_file_carries_stores_and_times_all_the_way(iihum, shop, export, tmp_path):
    options = "--order-column", "Receipt No", "--order-column", "Date", "--stream-column", "Store Name"
    reading = iihum("mine", export, "--dry-run", 1, *options).output.partition("--config file:\n")[2]
    (path := tmp_path / "shop.toml").write_text(reading + 'window = "2d"\ntop-k = 1\n')
    config, as_lines = ("--config", path), ("--format", "jsonl")

    assert {line["stream"]: best(line) for line in iihum("mine", export, *config, *as_lines).lines} == WANTED
    shop.iihum("produce", export, *config)
    shop.worker(*config)
    client = client_of(shop.start("serve", *config, "--port", 0))
    for store, wanted in WANTED.items():
        assert best(shop.wait_for_set(1, store)["patterns"][0]) == wanted
        kafka = "--brokers", shop.address, "--group", shop.group
        assert best(iihum("ask", *config, *kafka, *as_lines, "--stream", store).lines[0]) == wanted
    shop.wait_until(lambda: client.get("/v1/patterns", stream="Mill").status == 200, "the server to follow")
    assert best(client.json("patterns", stream="Mill")["patterns"][0]) == WANTED["Mill"]


def test_produce_sends_no_order_without_the_time_that_the_window_needs(shop, tmp_path):
    (export := tmp_path / "untimed.csv").write_text("order,item,price\n1,tea,2.50\n")
    (config := tmp_path / "shop.toml").write_text('window = "2d"')
    assert "needs --time-column" in shop.iihum("produce", export, "--config", config, status=2).log


def test_produce_says_how_a_level_of_the_file_reaches_the_worker(iihum, shop, tmp_path):
    (export := tmp_path / "sales.csv").write_text(
        "order,item,Category,price\n1,tea,Drinks,2\n1,bun,Bakery,1\n"
    )
    (config := tmp_path / "shop.toml").write_text('level = "category"\ntop-k = 1')
    wanted = ["Bakery", "Drinks"], 3
    assert best(iihum("mine", export, "--config", config, "--format=jsonl").lines[0]) == wanted

    assert (
        "a --catalog with the columns item and category"
        in shop.iihum("produce", export, "--config", config).log
    )
    (catalog := tmp_path / "catalog.csv").write_text("item,category\ntea,Drinks\nbun,Bakery\n")
    shop.worker("--config", config, "--catalog", catalog)
    assert best(shop.wait_for_set(1)["patterns"][0]) == wanted
