"""Lines as messages, and a database's change events."""

import json
import random

import pytest
from confluent_kafka import Message

from miner import Miner, Query, read
from miner.batch import CANCEL, INSERT, TRUNCATE, UPDATE
from miner.formats.layout import Layout, Pricing
from miner.formats.messages.decoder import Decoder
from tests.data import data_file
from tests.formats.debezium import NOON, OPTIONS, ROW, as_json, event, row
from tests.formats.decoding import as_bytes, basket, decode, decoder, reject, transactions
from tests.formats.test_envelopes import struct
from worker.decoding.decoder import RecordReader
from worker.settings import Settings

TEA = [{"item": "tea", "quantity": 2, "price": 3}]


def counted(batch):
    """The number of orders, and what each set of items earns."""
    miner = Miner(Query(min_utility="0.01", min_size=1))
    miner.add(batch)
    return miner.size.transactions, {pattern.items: float(pattern.utility) for pattern in miner.patterns()}


def orders(*baskets):
    return counted(decode(*({"items": basket} for basket in baskets)).batch)


def keyed(pairs, **settings):
    keys, values = zip(*pairs, strict=True)
    return decode(*values, keys=list(map(as_bytes, keys)), **settings)


def test_real_events_end_as_their_table_did():
    batch = read(data_file("debezium_order_lines.jsonl.gz"), **OPTIONS)
    assert counted(batch) == orders(
        {"tea": 7, "milk": 1.2, "bread": 2.25}, {"tea": 3.5, "milk": 2.2}, {"honey": 5.1}
    )


@pytest.mark.parametrize("flatten", [None, "marked", "bare"])
@pytest.mark.parametrize("schemas", [True, False])
def test_random_changes_in_each_form_end_as_their_table_does(schemas, flatten):
    rng, table, pairs = random.Random(1), {}, []
    for _ in range(300):
        line, chance = rng.randrange(40), rng.random()
        if chance < 0.25 and table.pop(line, None):
            pairs.append(as_json("d", row(line), schemas, flatten))
            pairs.append((pairs[-1][0], None))
        elif chance > 0.99 and not flatten:
            table.clear()
            pairs.append(as_json("t", None, schemas))
        elif chance > 0.97:
            pairs += [as_json("r", known, schemas, flatten) for known in table.values()]
        else:
            op, table[line] = (
                "cu"[line in table],
                row(line, rng.randint(1, 9), rng.choice("abcd"), rng.randint(1, 999)),
            )
            pairs.append(as_json(op, table[line], schemas, flatten))
    decoded = keyed(pairs, **OPTIONS)
    lines = {}
    for known in table.values():
        lines.setdefault(known["order_id"], []).append(
            {"item": known["sku"], "utility": known["price"] / 100}
        )
    assert not decoded.rejects
    assert counted(decoded.batch) == orders(*lines.values())


@pytest.mark.parametrize("schemas", [True, False])
def test_usual_changes_stay_on_the_compiled_path(schemas, monkeypatch):
    keys, values = zip(*(as_json("c", row(n, 7, "tea", 350), schemas) for n in (1, 20)), strict=True)
    monkeypatch.setattr("miner.formats.messages.parsing.load", None)
    batch = decoder(**OPTIONS).decode(values, lambda: keys).batch
    assert (batch.line_ids, transactions(batch)) == (
        ["1", "20"],
        [("7", INSERT, NOON, None, {"tea": "3.5"})] * 2,
    )


@pytest.mark.parametrize("schemas", [True, False])
def test_a_timestamp_without_a_zone_is_in_the_timezone(schemas):
    batch = keyed([as_json("c", row(1, 7, "tea"), schemas)], **OPTIONS, timezone="Europe/Paris").batch
    assert batch.times.tolist() == [NOON - 3_600_000]


def test_a_count_of_days_is_read_by_its_schema_or_else_rejected():
    order = {"id": 1, "time": 20_820, "items": TEA}
    day = {"type": "int32", "name": "io.debezium.time.Date", "field": "time"}
    assert decode({"schema": struct(day), "payload": order}).batch.times.tolist() == [NOON - 12 * 3_600_000]
    assert reject(event("c", order)).reason == "bad_time"
    assert reject(order, keys=[b'{"id":1}']).reason == "bad_time"


def test_whole_orders_are_named_by_their_keys_unless_an_option_says_otherwise():
    order = {"number": 9, "id": 3, "items": json.dumps(TEA)}
    changes = [
        ({"number": 9}, value) for value in (event("u", order), event("d", {"number": 9, "id": 0}), None)
    ]
    assert [found[:2] for found in transactions(keyed(changes).batch)] == [
        ("9", UPDATE),
        ("9", CANCEL),
        ("9", CANCEL),
    ]
    decoded = keyed(changes, id_field="id")
    assert (decoded.batch.ids, decoded.skipped) == (["3"], 1)
    assert "REPLICA IDENTITY FULL" in decoded.rejects[0].detail


def test_json_columns():
    assert basket(event("c", {"id": 1, "doc": json.dumps({"rows": TEA})}), items_field="doc.rows") == {
        "tea": "6"
    }
    assert basket(event("c", json.dumps({"id": 1, "items": TEA}))) == {"tea": "6"}
    unchanged = event("u", {"id": 1, "items": "__debezium_unavailable_value"})
    assert "REPLICA IDENTITY FULL" in reject(unchanged).detail


def test_a_row_that_comes_to_meet_a_skip_stops_counting_and_a_delete_is_never_skipped():
    changes = [
        event("u", {"id": 1, "kind": "test", "shop": 4, "items": TEA}),
        event("d", {"id": 2, "shop": 0}),
        event("t", None),
    ]
    batch = decode(*changes, event("m", None), skip_when="kind!=sale", stream_field="shop").batch
    assert transactions(batch) == [
        ("1", CANCEL, None, "4", {}),
        ("2", CANCEL, None, "", {}),
        (None, TRUNCATE, None, "", {}),
    ]


def test_an_order_that_an_update_moves_to_another_stream_counts_once():
    miner = Miner()
    miner.add(
        decode(*(event(op, {"id": 1, "shop": op, "items": TEA}) for op in "cu"), stream_field="shop").batch
    )
    assert miner.size.transactions == 1


def test_paths_may_start_outside_the_row():
    change = event("c", {"id": 1, "items": TEA})
    assert decode(change, version_field="__source_lsn").batch.versions.tolist() == [5_000_000]
    assert transactions(
        decode(change, items_field="after.items", id_field="after.id", op_field="").batch
    ) == [("1", 0, None, None, {"tea": "6"})]


def test_a_snapshot_without_times_does_not_count_as_sold_today():
    def rejects(op, **layout):
        reader = Decoder(Layout(**layout), Pricing(), 6, timed=True)
        return [
            found.reason for found in reader.decode([as_bytes(event(op, {"id": 1, "items": TEA}))]).rejects
        ]

    assert (rejects("r"), rejects("c"), rejects("r", time_field="")) == (["missing_time"], [], [])


def test_a_cancel_needs_no_stream():
    assert decode({"id": 1, "op": "cancel"}, stream_field="shop").batch.streams == [""]


def test_a_delete_of_a_row_that_is_keyed_by_its_order_and_flattened_to_nothing_is_not_lost_in_silence():
    [found] = keyed([({"order_id": 7}, {"schema": ROW, "payload": None})], **OPTIONS).rejects
    assert "delete.tombstone.handling.mode=rewrite" in found.detail


def test_a_tombstone_is_no_error():
    decoded = keyed([(None, None), (b"A-17", None)])
    assert (len(decoded.batch), decoded.rejects, decoded.skipped) == (0, [], 2)


def test_plain_lines_add_up_or_replace_themselves():
    scans = [{"order_id": 0, "n": 1, "item": "tea", "utility": 2}] * 2 + [
        {"order_id": 0, "n": 2, "item": "jam", "utility": 3}
    ]
    assert counted(decode({"transactions": scans}, lines=True).batch) == orders({"tea": 4, "jam": 3})
    named = {"lines": True, "line_id_field": "n"}
    assert counted(decode(*scans, **named).batch) == orders({"tea": 2, "jam": 3})
    for gone in ({"order_id": 0, "n": 2, "op": "cancel"}, scans[2] | {"voided": True}):
        assert counted(decode(*scans, gone, **named).batch) == orders({"tea": 2})


@pytest.mark.parametrize(
    ("key", "line", "advice"),
    [
        (None, {"receipt_no": 1}, "--id-field receipt_no"),
        (None, {"order_id": 1, "op": "cancel"}, "--line-id-field"),
        ({"order_id": 1, "item": "tea"}, {"order_id": 1}, "--line-id-field __key"),
        (None, event("c", {"order_id": 1} | TEA[0]), "--line-id-field"),
        ({"id": 5}, event("c", {"id": 5, "invoice_id": 1} | TEA[0]), "--id-field invoice_id"),
    ],
)
def test_a_line_whose_order_or_id_is_unclear_is_rejected(key, line, advice):
    [found] = keyed([(key, line if "after" in line else line | TEA[0])], lines=True).rejects
    assert (found.reason, advice in found.detail) == ("bad_id", True), found


@pytest.mark.parametrize("form", ["tab", "object", "text"])
def test_a_file_may_have_keys(form, tmp_path):
    pairs = [
        as_json(op, known, True, "bare")
        for op, known in (("c", row(1, 7, "a", 100)), ("c", row(2, 7, "b", 200)), ("d", row(1)))
    ]
    spell = {
        "tab": lambda key, value: key + b"\t" + (value or b"null"),
        "object": lambda key, value: b'{"key":%b,"value":%b}' % (key, value or b"null"),
        "text": lambda key, value: as_bytes(
            {"offset": 1, "key": key.decode(), "payload": value and value.decode()}
        ),
    }[form]
    (path := tmp_path / "topic.jsonl").write_bytes(b"\n".join(spell(*pair) for pair in pairs))
    assert counted(read(path, **OPTIONS)) == orders({"b": 2})


@pytest.mark.parametrize("value", [None, b"null", as_bytes({"schema": ROW, "payload": None})])
def test_each_form_of_delete_takes_a_row_out_of_a_table_such_as_the_catalog(value):
    message = Message(key=b'{"sku": "tea"}', value=value)
    assert RecordReader(Settings(), "catalog").read(message) == ("tea", None)


def test_each_message_shows_by_its_own_key_whether_a_lines_id_is_a_tables_key():
    line = {"order_id": 7, "line_id": 1, "item": "tea", "utility": 1}
    pairs = [({"line_id": 1}, event("c", line)), ({"order_id": 7, "line_id": 1}, event("c", line))]
    for step in 1, -1:
        batch = keyed(pairs[::step], lines=True, line_id_field="line_id").batch
        assert batch.ids_are_keys.tolist() == [True, False][::step]
