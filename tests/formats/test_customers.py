"""Every reader gives the same buyer the same hash."""

import pytest

from miner import read
from miner.common.hashes import name_hashes
from miner.writers.messages import encode
from tests.formats.decoding import decode
from tests.formats.saved import save

[BUYER] = name_hashes(["17850"]).tolist()


def test_a_table_names_its_buyers_by_header_or_by_option(tmp_path):
    rows = "1,17850,a,1\n1,,b,1\n2,17850.0,a,1\n3,,a,1\n4,Guest,a,1\n"
    found = save(tmp_path, "order,Customer ID,item,utility\n" + rows)
    assert read(found).customers.tolist() == [BUYER, BUYER, 0, 0]
    assert read(found, customer_column="").customers is None
    named = save(tmp_path, "order,who,item,utility\n" + rows)
    assert read(named, customer_column="who").customers.tolist() == [BUYER, BUYER, 0, 0]


def test_a_column_of_yes_and_no_names_no_buyer(tmp_path):
    rows = "1,Yes,a,1\n2,no,a,1\n3,,a,1\n"
    assert read(save(tmp_path, "order,Member,item,utility\n" + rows)).customers is None


def test_a_message_names_its_buyer_in_any_spelling_and_produce_carries_it():
    buyers = [17850, "17850", 17850.0, {"id": 17850}, None, 0, [1]]
    batch = decode(*({"customer": buyer, "items": {"a": 1}} for buyer in buyers)).batch
    assert batch.customers.tolist() == [BUYER] * 4 + [0] * 3
    sent = list(encode(batch))
    assert b"17850" not in b"".join(sent)
    assert decode(*sent).batch.customers.tolist() == batch.customers.tolist()


def test_a_preset_finds_the_buyer():
    order = {"id": 1, "customer": {"id": 17850}, "line_items": [{"sku": "a", "quantity": 1, "price": 1}]}
    assert decode(order, layout="shopify").batch.customers.tolist() == [BUYER]


def test_shopifys_export_and_its_messages_have_the_same_buyer(tmp_path):
    export = "Name,Email,Lineitem quantity,Lineitem name,Lineitem price\n#1,Ann@example.org,1,tea,2\n"
    order = {"id": 2, "email": "ann@example.org", "customer": {"id": 17850}}
    sent = decode(order | {"line_items": [{"sku": "a", "quantity": 1, "price": 1}]}, layout="shopify")
    assert read(save(tmp_path, export)).customers.tolist() == sent.batch.customers.tolist() != [0]


def test_a_tills_word_for_an_unknown_buyer_is_no_customer():
    words = ["Walk-in", "WALK-IN CUSTOMER", "000000", "00000000-0000-0000-0000-000000000000", "NaN"]
    assert decode(*({"customer": word, "items": {"a": 1}} for word in words)).batch.customers is None


@pytest.mark.parametrize(
    ("one", "other", "are_one"),
    [
        ("003aB", "003Ab", False),
        ("cus_Nf3x", "cus_nf3X", False),
        ("Ann@Example.org", "ann@example.org", True),
        ("ANN LEE", "Ann Lee", True),
        ("0A1B2C3D-0000-4000-8000-00000000000F", "0a1b2c3d-0000-4000-8000-00000000000f", True),
    ],
)
def test_letter_case_tells_ids_apart_but_not_emails_names_or_uuids(one, other, are_one, tmp_path):
    table = read(save(tmp_path, f"order,customer,item,utility\n1,{one},a,1\n2,{other},a,1\n"))
    hashes = [decode({"customer": buyer, "items": {"a": 1}}).batch.customers[0] for buyer in (one, other)]
    assert table.customers.tolist() == hashes
    assert (hashes[0] == hashes[1]) == are_one


@pytest.mark.parametrize("field", ["buyer", "byer"])
def test_a_customer_field_that_no_message_of_a_file_has_is_reported(field, tmp_path, caplog):
    (path := tmp_path / "orders.jsonl").write_text('{"buyer": 5, "items": {"tea": 1}}')
    read(path, customer_field=field)
    assert (f'no message has a value in "{field}"' in caplog.text) == (field == "byer")
