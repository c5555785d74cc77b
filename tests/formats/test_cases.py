"""Files in the shapes of real exports and vendors' payloads that are easily misread."""

import json
import shlex
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest

from miner import BadInput, Miner, Query, read
from miner.errors import Unclear
from miner.formats.files.read import read_all, read_settings
from miner.formats.layout import Layout, Pricing
from miner.formats.rules.plan import ReadReport
from miner.formats.settings import Columns
from tests.data import data_file
from tests.formats.saved import advice, baskets, keywords, save, settled

LINES = "--lines --id-field order_id --item-field sku"
UPPER = "--lines --id-field ORDER_ID --item-field SKU --quantity-field QUANTITY --price-field PRICE"
SHOPEE = "--order-column 'No. Pesanan' --item-column 'Nama Produk' --utility-column 'Total Harga Produk'"

# Each file, its options, and its orders and their total.
RIGHT = {
    "square_voided_suffix.csv": ("", 3, 20),
    "shopee_returned.xlsx": (SHOPEE, 2, 1_228_000),
    "list_column.parquet": ("--count", 6, 13),
    "sheet_per_period.xlsx": ("", 4, 17),
    "shopify_vat_export.csv": ("", 1, 30),
    "debezium_flattened.jsonl": (LINES, 1, 11),
    "debezium_keyed_by_order.jsonl": (LINES, 2, 16),
    "debezium_column_default.jsonl": ("--stream-field store", 1, 7),
    "debezium_string_key.jsonl": (f"{LINES} --line-id-field line_id", 1, 11),
    "debezium_upper_case.jsonl": (UPPER, 1, "7.5"),
    "debezium_incremental.jsonl": (f"{LINES} --version-field __source_lsn", 1, "7.5"),
    "shopify_vat.jsonl": ("--layout shopify", 2, 62),
    "shopify_gift_tip.jsonl": ("--layout shopify", 1, 12),
    "shopify_expired.jsonl": ("--layout shopify", 0, 0),
    "segment_partial_refund.jsonl": ("--layout segment", 3, 552),
    "segment_updated_before.jsonl": ("--layout segment", 1, 55),
    "ga4_bigquery_currencies.jsonl": ("--layout ga4 --currency USD", 1, 15),
    "woo_trashed.jsonl": ("--layout woocommerce", 1, 35),
    "square_open_return.jsonl": ("--layout square", 2, 4),
}
ADVISED = {
    "event_log.csv": ("--order-column user_session", 2, 30),
    "na_barcode.csv": ("--price-column amounts --quantity-column counts", 3, 141),
    "wholesale_gross_amt.csv": ("--order-column CUSTOMER --order-column DATE", 3, 1470),
    "onehot_unstacked_blanks.csv": ("", 6, 20),
    "wide_with_total.csv": ("", 5, 10),
    "baskets_r_numbered.csv": ("", 6, 13),
    "baskets_spaces.txt": ("", 6, 13),
    "list_column.parquet": ("", 6, 13),
    "wrong_sheet.xlsx": ("", 3, 6),
    "shopee_returned.xlsx": ("", 2, 1_228_000),
    "shopify_vat.jsonl": ("", 2, 62),
    "debezium_flattened.jsonl": ("", 1, 11),
}


def case(name):
    return data_file(f"../cases/{name}").resolve()


def counted(batch, **options):
    miner = Miner(Query(top_k=1, min_size=2), **options)
    miner.add(batch)
    return miner.patterns()


def totals(batch, **options):
    result = counted(batch, **options)
    return result.transactions, result.total_utility


@pytest.mark.parametrize("name", RIGHT)
def test_a_case_is_right(name):
    options, orders, total = RIGHT[name]
    assert totals(read(case(name), **keywords(options))) == (orders, Decimal(total))


@pytest.mark.parametrize("name", ADVISED)
def test_a_case_stops_once_with_advice_that_is_right(name):
    options, orders, total = ADVISED[name]
    with pytest.raises(Unclear):
        read(case(name), **keywords(options))
    assert totals(settled(case(name), **keywords(options))) == (orders, total)


def test_a_column_of_placeholders_is_not_the_item():
    [best] = counted(settled(case("na_barcode.csv"), **keywords(ADVISED["na_barcode.csv"][0])))
    assert (best.items, best.utility) == (("Plum duck", "Steamed bun"), 130)


def test_a_log_of_events_shows_each_kind_with_its_rows_and_money():
    with pytest.raises(Unclear, match=r'"view": 4 rows, worth 3,400.00\n  "purchase": 3 rows, worth 30.00'):
        read(case("event_log.csv"), order_column="user_session")


@pytest.mark.parametrize(
    ("name", "options", "hour"),
    [
        ("debezium_source_time.jsonl", "--time-field __source_ts_ms --timezone America/New_York", 10),
        ("debezium_connect_time.jsonl", "--time-field sold_at --timezone Europe/Berlin", 9),
    ],
)
def test_only_a_time_without_a_zone_is_shifted(name, options, hour):
    times = read(case(name), **keywords(f"{LINES} {options}")).times
    assert set(times.tolist()) == {datetime(2027, 1, 2, hour, tzinfo=UTC).timestamp() * 1000}


def test_a_request_of_the_measurement_protocol_dates_its_events():
    assert totals(read(case("ga4_mp_time.jsonl"), layout="ga4"), window=timedelta(days=1)) == (1, 15)


def test_an_array_that_a_change_leaves_out_is_no_item():
    with pytest.raises(BadInput, match="REPLICA IDENTITY FULL; --skip-bad-rows"):
        read(case("debezium_toast_array.jsonl"), count=True)
    assert totals(read(case("debezium_toast_array.jsonl"), count=True, skip_bad_rows=True)) == (1, 2)


def test_a_tombstone_with_a_bare_key_is_applied_or_refused_with_advice(tmp_path):
    text = case("debezium_string_key.jsonl").read_text().replace("Struct{line_id=", "").replace("}\t", "\t")
    path = save(tmp_path, text, "topic.jsonl")
    with pytest.raises(BadInput, match=r"line 5: .* give --line-id-field __key"):
        read(path, **keywords(LINES), line_id_field="line_id")
    assert totals(read(path, **keywords(LINES), line_id_field="__key")) == (1, 11)


def both(folder, text):
    """A table, in which a bar ends a line, and the same orders as messages."""
    header, *rows = (line.split(",") for line in text.split("|"))
    orders = {}
    for row in rows:
        line = {name: cell for name, cell in zip(header, row, strict=True) if cell}
        own = {name: line.pop(name) for name in list(line) if name.endswith("status")}
        orders.setdefault(number := line.pop("order"), {"id": number, **own, "items": []})["items"].append(
            line
        )
    messages = "\n".join(map(json.dumps, orders.values()))
    return save(folder, text.replace("|", "\n")), save(folder, messages, "orders.jsonl")


SOLD = "order,item,quantity,price"
SAME = {
    "a total and a cost": (
        "order,item,total,quantity,c|1,a,10,2,3|1,b,4,1,1",
        "--utility-column total --cost-column c",
        7,
    ),
    "a total and a discount": (
        "order,item,total,d|1,a,10,3|1,b,4,0",
        "--utility-field total --discount-field d",
        11,
    ),
    "a return as its own order": (f"{SOLD},status|1,a,2,12,paid|2,a,-1,10,returned", "", 14),
    "a return that was cancelled": (f"{SOLD},status|1,a,2,12,paid|2,a,-1,10,cancelled", "", 24),
    "a row that voids another": (f"{SOLD},voided|1,a,2,5,|1,a,-1,5,yes|1,b,-1,3,yes", "", 5),
    "a refunded payment": (f"{SOLD},payment_status|1,a,1,10,paid|2,a,1,10,refunded", "", 10),
    "a failed text message": (f"{SOLD},sms_status|1,a,1,10,sent|2,a,1,10,failed", "", 20),
    "a status by another name": (
        f"{SOLD},erp_status|1,a,1,10,ok|2,a,1,10,failed",
        "--status-field erp_status",
        10,
    ),
    "a name of an enum": (
        f"{SOLD},status|1,a,1,10,ORDER_STATUS_PAID|2,a,1,10,ORDER_STATUS_CANCELLED",
        "",
        10,
    ),
    "what is left of a line": (f"{SOLD},current_quantity|1,a,2,10,1|1,b,1,4,1", "", 14),
    "returned units": (f"{SOLD},returned|1,a,5,10,2|1,b,1,4,0", "", 34),
    "one returned unit": (f"{SOLD},returned|1,a,5,10,1", "--returned-column returned", 40),
    "a mark of a return": (f"{SOLD},returned|1,a,5,10,yes|1,b,1,4,no", "", 4),
    "a discount of a half": (f"{SOLD},discount|1,a,1,10,0.50", "", 5),
    "a discount of 50 cents": (f"{SOLD},discount|1,a,1,10,0.50|2,a,1,10,2", "", "17.5"),
    "a voided name": (f"{SOLD}|1,a,1,10|1,b (Voided),1,4", "", 10),
    "a voided label": (
        "order,sku,quantity,price,name|1,a,1,10,Tea|1,b,1,4,Jam (Voided)",
        "--item-field sku",
        10,
    ),
    "a refund with no total": (f"{SOLD},refunded_amount|1,a,2,10,20|1,b,1,4,0|2,a,1,10,3", "", 14),
    "a refund that covers its order": (f"{SOLD},refunded_amount|1,a,2,10,24|1,b,1,4,|2,a,1,10,", "", 10),
    "a condition on a padded cell": (f"{SOLD},till|1,a,1,10,x |1,b,1,4,y", "--skip-line-when till=x", 4),
    "a condition on a boolean": (f"{SOLD},test|1,a,1,10,True|1,b,1,4,False", "--skip-line-when test=true", 4),
    "a condition on a blank": (f"{SOLD},till|1,a,1,10,|1,b,1,4,y", "--skip-line-when till=null", 4),
    "a placeholder with a name": (
        f"{SOLD},name|1,a,1,10,Tea|1,NA,1,4,Jam".replace("item", "sku"),
        "--item-field sku",
        14,
    ),
    "an included tax": (f"{SOLD},vat|1,a,1,12,2|1,b,2,6,2", "--tax-column vat", 20),
    "a cost beside a named price": ("order,item,quantity,p,cost|1,a,2,10,3", "--price-column p", 14),
    "a price that is called cost": ("order,item,quantity,cost|1,a,2,10", "--price-column cost", 20),
    "a refund in full": (f"{SOLD},total,refunded_amount|1,a,2,10,20,20|2,a,1,4,4,1|3,b,1,3,3,0", "", 7),
    "a refund of a named total": (
        "order,item,total,refunded_amount|1,a,20,20|2,a,4,0",
        "--utility-column total",
        4,
    ),
    "a field option": ("order,item,quantity,p|1,a,2,10", "--price-field p", 20),
    "a column option": ("order,item,quantity,p|1,a,2,10", "--price-column p", 20),
}


@pytest.mark.parametrize("kind", SAME)
def test_the_same_orders_earn_the_same_as_a_table_and_as_messages(kind, tmp_path):
    text, options, total = SAME[kind]
    table, messages = (read(path, **keywords(options)) for path in both(tmp_path, text))
    assert totals(table)[1] == Decimal(total)
    assert baskets(table) == list(filter(None, baskets(messages)))


def test_a_returned_that_could_be_a_count_or_a_mark_stops(tmp_path):
    table, messages = both(tmp_path, f"{SOLD},returned|1,a,5,10,1|1,b,1,4,0")
    assert [totals(read(table, **options))[1] for options in advice(table, "one unit or the whole")] == [
        44,
        4,
    ]
    with pytest.raises(BadInput, match=r"--returned-field returned .* --skip-line-when returned=1"):
        read(messages)
    assert totals(read(messages, returned_field="returned"))[1] == 44
    assert totals(read(messages, skip_line_when="returned=1"))[1] == 4


@pytest.mark.parametrize("placeholder", ["NA", "--", "null"])
def test_a_placeholder_is_no_item(placeholder, tmp_path):
    table, messages = both(tmp_path, f"{SOLD}|1,a,1,10|1,{placeholder},1,4")
    assert [totals(read(table, **options))[1] for options in advice(table, "line 3: .* no item")] == [10, 14]
    with pytest.raises(BadInput, match="stands for no item"):
        read(messages)
    assert totals(read(messages, literal_items=True))[1] == 14
    assert totals(read(messages, skip_line_when=f"item={placeholder}"))[1] == 10


def test_a_late_discount_settles_the_form_of_the_first(tmp_path):
    half, two = ({"items": [{"item": "a", "quantity": 1, "price": 10, "discount": off}]} for off in (0.5, 2))
    path = save(tmp_path, "\n".join(map(json.dumps, [half] * 40_000 + [two])), "orders.jsonl")
    assert totals(read(path))[1] == 40_000 * Decimal("9.5") + 8


def test_an_option_for_the_other_kind_of_file_is_not_ignored_in_silence(tmp_path, caplog):
    table, messages = both(tmp_path, f"{SOLD}|1,a,1,10")
    read(table, items_field="lines")
    read(messages, date_order="dmy")
    read(table, count=True, price_column="price")
    assert caplog.messages == [
        f"--items-field has no effect on how {table} is read: it is for messages",
        f"--date-order has no effect on how {messages} is read: it is for tables",
        'The price "price" is not used, since a line earns "quantity"',
    ]
    with pytest.raises(BadInput, match=shlex.quote("--price-field")):
        read(table, price_field="cost")


UNREAD = {
    "a cost": (f"{SOLD},unit_cost|1,a,2,10,3", 14),
    "a discount": (f"{SOLD},discount_amount|1,a,2,10,3", 17),
    "a profit": (f"{SOLD},profit|1,a,2,10,3", 3),
    "returned units": (f"{SOLD},refunded_quantity|1,a,3,10,2|1,b,1,4,0", 14),
    "a lower total": (f"{SOLD},line_total,cost|1,a,2,10,15,1|1,b,1,8,5,1", 17),
    "a status": (f"{SOLD},LineStatus|1,a,2,10,ok|1,b,1,4,cancelled", 20),
    "a discount over the price": (f"{SOLD},discount|1,a,2,10,25", 15),
    "a kind": (f"{SOLD},event_type|1,a,2,10,purchase|1,b,1,500,view", 20),
}


@pytest.mark.parametrize("kind", UNREAD)
def test_a_field_that_would_count_in_a_table_stops_a_file_of_messages(kind, tmp_path):
    text, total = UNREAD[kind]
    table, messages = both(tmp_path, text)
    reads, passes_over = (read(messages, **options) for options in advice(messages))
    assert totals(reads)[1] == totals(settled(table))[1] == total != totals(passes_over)[1]


@pytest.mark.parametrize(
    ("header", "sale", "other"),
    [
        ("тип", "покупка", "просмотр"),
        ("Type", "Invoice", "Purchase Order"),
        ("event", "osto", "katselu"),
        ("Line Type", "Sale Line", "Sale"),
    ],
)
def test_kinds_are_noticed_without_a_known_word_for_each(header, sale, other, tmp_path):
    rows = f"1,a,1,9,{other}|1,a,1,9,{sale}|1,b,1,500,{other}|2,b,1,500,{other}"
    table, _ = both(tmp_path, f"{SOLD},{header}|{rows}")
    assert totals(settled(table)) == (1, 9)


@pytest.mark.parametrize(
    "column",
    [
        "order_type,Dine-in,Takeaway",
        "item_type,Product,Bundle",
        "price type,Sale,Regular",
        "event,Gala,Fair",
        "Type,PAYMENT,CASH",
        "discount_type,Sale,Coupon",
    ],
)
def test_a_column_of_types_that_are_all_sold_needs_no_option(column, tmp_path):
    header, one, other = column.split(",")
    table, messages = both(tmp_path, f"{SOLD},{header}|1,a,1,9,{one}|1,b,1,4,{one}|2,a,1,9,{other}")
    assert totals(read(table)) == totals(read(messages)) == (2, 22)


def test_a_status_that_is_not_known_gets_a_warning_whose_option_works(tmp_path, caplog):
    table, _ = both(tmp_path, f"{SOLD},status|1,a,1,9,Completed|2,a,1,4,Abandoned|3,a,1,2,Rejected")
    assert totals(read(table)) == (2, 13)
    [warning] = caplog.messages
    assert totals(read(table, **keywords(warning.split("`")[1]))) == (1, 9)


@pytest.mark.parametrize(("role", "cause"), [("price", "no price"), ("item", "item is null")])
def test_one_null_is_a_bad_row_and_no_reason_for_another_layout(role, cause, tmp_path):
    line = {"item": "a", "quantity": 1, "price": 2}
    orders = ({"items": [line]}, {"items": [line | {role: None}]})
    with pytest.raises(BadInput, match=f"line 2: .*{cause}; --skip-bad-rows"):
        read(save(tmp_path, "\n".join(map(json.dumps, orders)), "orders.jsonl"))


def test_a_row_of_units_may_have_dashes_for_none(tmp_path):
    assert totals(read(save(tmp_path, f"{SOLD}\n-,,-,$\n1,a,2,5\n"))) == (1, 10)


def test_a_net_total_beside_a_gross_one_needs_no_option(tmp_path):
    header = "Order Id,Product Name,Order Item Discount,Sales,Order Item Total"
    assert totals(read(save(tmp_path, f"{header}\n1,a,10,100,90\n1,b,0,50,50\n2,a,5,100,95\n"))) == (2, 235)


@pytest.mark.parametrize(
    ("order", "total"),
    [
        ({"status": "refunded", "items": [{"item": "a", "utility": -5}]}, -5),
        ({"items": [{"item": "a", "utility": 30, "returned_quantity": 1}, {"item": "b", "utility": 2}]}, 2),
    ],
)
@pytest.mark.parametrize("beside", [{"utility": 7}, {"quantity": 1, "price": 7}])
def test_an_order_earns_the_same_beside_any_other(order, total, beside, tmp_path):
    orders = [{"id": 1, **order}, {"id": 2, "items": [{"item": "c", **beside}]}]
    path = save(tmp_path, "\n".join(map(json.dumps, orders)), "orders.jsonl")
    assert totals(read(path)) == (2, total + 7)


def test_a_log_with_many_kinds_of_event_stops(tmp_path):
    views = "|".join(f"{n},b,1,500,view {n}" for n in range(2, 30))
    for path in both(tmp_path, f"{SOLD},event_type|1,a,1,9,purchase|{views}"):
        assert totals(settled(path))[1] == 9


def test_a_second_discount_on_other_rows_is_not_dropped_in_silence(tmp_path):
    table, _ = both(tmp_path, f"{SOLD},discount_amount,discount_percent|1,a,1,10,1,0|1,b,1,10,0,50")
    with pytest.raises(Unclear, match="could each be the discount"):
        read(table)


@pytest.mark.parametrize("points", [(20, 30, 8), (20, 29, 7)])
def test_loyalty_points_are_not_a_total(points, tmp_path):
    rows = "1,a,2,10,{}|1,b,3,9.9,{}|2,c,2,3.9,{}".format(*points)
    assert totals(read(both(tmp_path, f"{SOLD},Points Earned|{rows}")[0]))[1] == Decimal("57.5")


def test_the_options_of_a_plan_keep_a_column_of_marks(tmp_path):
    table, _ = both(tmp_path, f"{SOLD},Returned|1,a,1,10,Yes|2,b,1,4,No")
    read_all(table, read_settings(Columns(), Pricing(), Layout(), 6, False, []), report := ReadReport())
    assert totals(read(table, **report.plan.options())) == (1, 4)


@pytest.mark.parametrize(
    ("options", "total"), [({"skip_when": "id=2"}, 14), ({"skip_line_when": "item=b"}, 17)]
)
def test_ids_and_items_are_left_out_of_priced_messages(options, total, tmp_path):
    text = '{"priced":true,"id":"1","items":{"a":10,"b":4}}\n{"priced":true,"id":"2","items":{"a":7}}'
    assert totals(read(save(tmp_path, text, "orders.jsonl"), **options))[1] == total


@pytest.mark.parametrize("option", ["tax_field", "customer_field"])
def test_a_named_field_that_no_message_has_gets_a_warning(option, tmp_path, caplog):
    _, messages = both(tmp_path, f"{SOLD},c|1,a,2,10,3")
    read(messages, cost_field="c")
    read(messages, **{option: "nope"})
    [warning] = [text for text in caplog.messages if "no message has" in text]
    assert '"nope"' in warning


def test_a_return_with_positive_numbers_stops_a_file_of_messages(tmp_path):
    _, messages = both(tmp_path, f"{SOLD},type|1,a,2,10,sale|2,b,1,5,return")
    assert [totals(read(messages, **options))[1] for options in advice(messages)] == [20, 25]
    _, messages = both(tmp_path, f"{SOLD},type|1,a,2,10,sale|2,b,-1,5,return")
    assert totals(read(messages))[1] == 15


def test_of_two_equally_common_labels_each_format_takes_the_same(tmp_path):
    files = both(tmp_path, "order,item,quantity,price,n|1,a,1,1,Z|2,a,1,1,B|3,b,1,1,Z|4,b,1,1,Z|5,b,1,1,B")
    assert [read(path, label_field="n").labels for path in files] == [{"a": "B", "b": "Z"}] * 2


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize(("digits", "hour"), [("20261231", 0), ("20261231090000", 9)])
def test_a_date_without_separators_is_no_count_since_1970(digits, hour, kind, tmp_path):
    messages = save(tmp_path, json.dumps({"time": kind(digits), "items": {"a": 1}}), "orders.jsonl")
    for path in messages, save(tmp_path, f"order,time,item,utility\n1,{digits},a,1\n"):
        assert read(path).times.tolist() == [datetime(2026, 12, 31, hour, tzinfo=UTC).timestamp() * 1000]


def test_a_priced_message_is_known_however_it_is_spelled(tmp_path):
    message = {"items": [{"item": "a", "revenue": 9, "quantity": 2}], "priced": True}
    assert totals(read(save(tmp_path, json.dumps(message), "orders.jsonl"), layout="shopify")) == (1, 9)
    (miner := Miner()).add([message])
    assert miner.patterns().total_utility == 9


def test_a_store_is_the_same_in_any_letter_case(tmp_path):
    assert totals(read(save(tmp_path, "order,store,item,utility\n1,web,a,2\n1,WEB,b,3\n"))) == (1, 5)


def test_a_sheet_with_a_further_column_belongs_to_the_same_table(tmp_path):
    book = openpyxl.Workbook()
    for sheet, row in (book.active, [1, "tea", 2, 3]), (book.create_sheet(), [2, "jam", 1, 4, "gift"]):
        sheet.append(["order", "item", "quantity", "price", "remark"][: len(row)])
        sheet.append(row)
    book.save(path := tmp_path / "weeks.xlsx")
    assert totals(read(path)) == (2, 10)
