"""Tables in the shapes that shops' systems export: each is read right, or stops with advice that is."""

import logging
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from itertools import combinations

import pytest

from miner import BadInput, Miner, Query, read
from miner.formats.files.catalog import read_labels
from tests.data import data_file, export_file
from tests.formats.export_shapes import NET, SAME, UNCLEAR
from tests.formats.saved import advice, baskets, save


def summary(batch):
    """The orders, their total, and the best pair with its utility."""
    found, pairs = baskets(batch), Counter()
    for basket in found:
        for first, second in combinations(sorted(basket), 2):
            pairs[f"{first}+{second}"] += basket[first] + basket[second]
    return len(found), sum(sum(basket.values()) for basket in found), *pairs.most_common(1)[0]


RIGHT = {
    "shopify_order_discount.csv": (4, 190, "PAD+RUG", 110),
    "shopify_refunded_discounted.csv": (4, 210, "PAD+RUG", 110),
    "discount_share.csv": (4, 390, "13+14", 210),
    "zipped_export.zip": (4, 390, "13+14", 210),
    "shopify_no_skus.csv": (3, 56, "Cap+Sticker", 36),
    "shopify_some_skus.csv": (4, 100, "Engraving+FRM", 84),
    "toast_voided_line.csv": (3, 76, "Burger+Fries", 46),
    "odoo_continuation_rows.csv": (3, 625, "Chair+Desk", 580),
    "one_row_per_unit.csv": (2, 74, "p1+p2", 74),
    "dollars_with_thousands.csv": (3, 255, "Desk+Lamp", 225),
    "price_is_line_total.tsv": (7, 58, "Lemonade+Wrap", 27),
    "order_total_repeated.csv": (3, 202, "Boots+Laces", 190),
}
ADVISED = {
    "total_disagrees_with_price.csv": (4, 1440, "M1+M2", 840),
    "receipt_numbers_reused.csv": (6, 55, "latte+scone", 14),
    "mixed_currency.csv": (2, 220, "BAG+BELT", 220),
    "no_header.csv": (4, 6, "Coffee+Loaf", 4),
    "no_amounts.csv": (3, 5, "Coffee+Loaf", 4),
    "basket_per_line.csv": (5, 11, "beans+rice", 6),
    "one_hot.csv": (5, 11, "beans+rice", 6),
    "items_in_one_cell.csv": (5, 10, "gauze+tape", 8),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_known_export_is_right_with_no_options(name):
    assert summary(read(export_file(name))) == RIGHT[name]
    if name.startswith("shopify"):
        assert summary(read(export_file(name), layout="shopify")) == RIGHT[name]


@pytest.mark.parametrize("name", ADVISED)
def test_a_known_export_stops_with_advice_that_leads_to_the_right_result(name):
    path = export_file(name)
    assert summary(read(path, **advice(path)[0])) == ADVISED[name]


def test_each_currency_can_be_counted_alone_or_as_a_stream():
    path = export_file("mixed_currency.csv")
    _, yen, each = advice(path)
    assert summary(read(path, **yen)) == (2, 1600, "PATCH+PIN", 1600)
    assert advice(path, 'has nothing in "USD"', currency="USD") == []
    assert read(path, **each).streams == ["EUR", "EUR", "JPY", "JPY"]


def test_one_bad_clock_is_named_and_spoils_no_other_row(tmp_path):
    path = export_file("one_bad_clock.csv")
    assert advice(path, "line 4: ", timed=True) == []
    assert len(set(read(path).times.tolist())) == 5
    miner = Miner(Query(top_k=1, min_size=2), window=timedelta(hours=2))
    miner.add(read(save(tmp_path, path.read_text().replace(",9,", ",09:00:00,")), timed=True))
    assert (miner.size.transactions, *((p.items, p.utility) for p in miner.patterns())) == (
        2,
        (("tart", "tea"), 12),
    )
    assert read_labels(export_file("labels_products.csv"))["latte"] == "House Latte"


@pytest.mark.parametrize(
    ("name", "orders", "total"),
    [("superstore_semicolon.csv.gz", 5009, "286397.0217"), ("journey_lines.parquet", 155_370, "4596039.58")],
)
def test_ordinary_data_needs_no_options(name, orders, total):
    batch = read(data_file(name))
    assert (len(batch), batch.rows.utility.sum()) == (orders, Decimal(total) * 10**6)


def table(folder, text):
    return save(folder, text.replace("|", "\n") + "\n")


@pytest.mark.parametrize("shape", SAME)
def test_each_shape_gives_the_same_net_sales(shape, tmp_path, caplog):
    assert baskets(read(table(tmp_path, SAME[shape]))) == NET
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("shape", UNCLEAR)
def test_a_contradiction_shows_a_row_and_the_first_advice_is_right(shape, tmp_path):
    text, message = UNCLEAR[shape]
    first, *others = advice(path := table(tmp_path, text), message)
    assert baskets(read(path, **first)) == NET
    for options in others:
        assert baskets(read(path, **options)) != NET


KINDS = {
    "a ledger": ("order,type,item,amount|1,Sale,a,9|1,Fee,a,-1|2,Payout,bank,500|1,Refund,a,-2", [{"a": 7}]),
    "a refund without its sign": (
        "order,Receipt type,item,amount|1,Sale,a,9|2,Refund,a,9",
        [{"a": 9}, {"a": -9}],
    ),
    "numbered kinds": ("order,behavior,item,price|1,1,a,9|1,1,b,9|1,4,a,9", [{"a": 9}]),
    "a total by any name": ("order,item,qty,price,Wert|1,a,2,5,9|1,b,1,4,4|2,a,3,5,13|2,b,2,4,8", None),
    "a tax that only its rate betrays": (
        "order,item,qty,price,VAT|1,a,1,12,2|1,b,2,15,5",
        [{"a": 10, "b": 25}],
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_evidence_in_the_values_stops_the_reading_with_advice_that_is_right(kind, tmp_path):
    text, right = KINDS[kind]
    path = table(tmp_path, text)
    assert baskets(read(path, **advice(path)[0])) == (right or [{"a": 9, "b": 4}, {"a": 13, "b": 8}])


def test_other_columns_of_few_values_need_no_options(tmp_path):
    header = "order,order type,payment type,category,event name,item,price,Tax"
    rows = "|1,Dine in,Invoice,Sale,Gala,a,12,0.99|2,Delivery,Transfer,Shipping,Fair,b,30,2.48"
    assert baskets(read(table(tmp_path, header + rows))) == [{"a": 12}, {"b": 30}]


@pytest.mark.parametrize(("shipping", "tax"), [(6, 7), (5, 6)])
def test_the_shipping_bears_its_part_of_an_included_tax_if_the_rate_shows_that(shipping, tax, tmp_path):
    rows = f"|1,36,{shipping},{tax},{36 + shipping},a,12|1,,,,,b,24"
    text = "order,Subtotal,Shipping,Taxes,Total,item,price" + rows
    assert baskets(read(table(tmp_path, text))) == [{"a": 10, "b": 20}]


def test_a_total_must_reconcile_although_the_price_was_named(tmp_path):
    path = table(tmp_path, UNCLEAR["a total that is lower"][0])
    by_total, by_price = advice(path, "but total is", price_column="price")
    assert (baskets(read(path, **by_total)), baskets(read(path, **by_price))[0]) == (
        NET,
        {"tea": 10, "mug": 10},
    )


def test_a_placeholder_is_no_id(tmp_path):
    with pytest.raises(BadInput, match='line 2: order is "NA", which stands for no id'):
        read(table(tmp_path, "order,item,utility|NA,a,1|7,a,1|NA,b,1"))


def test_a_named_price_that_grows_with_the_quantity_still_stops(tmp_path):
    path = table(tmp_path, "order,item,qty,price|1,a,1,2|2,a,2,4|3,a,3,6|4,a,1,2")
    [options] = advice(path, "grows with the quantity", price_column="price")
    assert baskets(read(path, utility_column=options["utility_column"])) == [
        {"a": 2},
        {"a": 4},
        {"a": 6},
        {"a": 2},
    ]


def test_an_order_total_is_never_taken_for_each_line(tmp_path):
    path = table(tmp_path, "order,item,total|1,a,9|1,b,9|2,a,7|2,c,7")
    assert baskets(read(path, **advice(path, "only whole orders' totals")[0])) == [
        {"a": 1, "b": 1},
        {"a": 1, "c": 1},
    ]


@pytest.mark.parametrize(
    ("shape", "more"), [("a share", []), ("square", []), ("odoo", [{"tea": 5, "mug": 10}])]
)
def test_gross_takes_nothing_off(shape, more, tmp_path):
    gross = [{"tea": 10, "mug": 10}, {"tea": 5, "jam": 12}, *more]
    assert baskets(read(table(tmp_path, SAME[shape]), gross=True)) == gross


def test_a_profit_is_not_discounted_again(tmp_path):
    path = table(tmp_path, "order,item,quantity,sales,discount,profit|1,tea,2,8,0.2,3")
    assert baskets(read(path)) == [{"tea": 3}]
    assert baskets(read(path, profits={"tea": 2})) == [{"tea": 4}]


def test_the_note_says_how_a_line_is_priced_and_what_was_left_out(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "miner"):
        read(table(tmp_path, SAME["magento"]))
    [note] = caplog.messages
    assert note.endswith(
        'a line earns "row_total", less "discount_amount", '
        'for the units that "qty_canceled" and "qty_refunded" leave; '
        "left out as cancelled, voided or refunded: 1 order and 1 line"
    )


def test_a_skipped_line_keeps_its_part_of_the_discount(tmp_path):
    path = table(tmp_path, SAME["the order's on each line"])
    assert baskets(read(path, skip_line_when="item=m*")) == [{"tea": 8}, NET[1]]


def test_a_condition_that_matches_nothing_says_so(tmp_path, caplog):
    path = table(tmp_path, "order,item,utility,channel|1,tea,1,web|C2,tea,-1,till")
    assert read(path, skip_when="order=C*").ids == ["1"]
    assert "matches nothing" not in caplog.text
    assert len(read(path, skip_when="channel=Web")) == 2
    assert 'did you mean "web"' in caplog.text


def test_orders_of_one_item_each_cast_doubt_on_the_order_column(tmp_path, caplog):
    read(table(tmp_path, "order,item,utility" + "".join(f"|{n},tea,1" for n in range(30))))
    assert 'Is "order" the order\'s id?' in caplog.text


def test_a_column_named_order_that_holds_a_rank_is_not_the_id(tmp_path):
    rows = "".join(f"|{n // 2},1,item {n % 2},1" for n in range(60))
    assert len(read(table(tmp_path, "transaction_id,order,item,utility" + rows))) == 30


def test_only_rows_that_earn_nothing_are_advised_to_be_skipped(tmp_path):
    with pytest.raises(BadInput, match="item is blank; --skip-bad-rows"):
        read(table(tmp_path, "order,item,qty,price|1,tea,1,5|2,,-9,0"))
    assert advice(table(tmp_path, "order,item,qty,price|1,tea,1,5|2,,1,5"), "item is blank") == []


@pytest.mark.parametrize("skipped", [(), "order=3"])
def test_the_ids_of_many_orders_act_as_a_list(skipped, tmp_path):
    every = list(map(str, range(100_002)))
    path = table(tmp_path, "order,item,utility" + "".join(f"|{id},tea,1" for id in every))
    batch, ids = read(path, skip_when=skipped), [id for id in every if f"order={id}" != skipped]
    assert not isinstance(batch.ids, list)
    assert (batch.ids, batch.ids[-1], batch.ids[2:5], batch[1:].ids) == (ids, "100001", ids[2:5], ids[1:])
    assert (miner := Miner()).add(batch).duplicates == 0
    assert miner.add(batch[:]).duplicates == len(ids)


def test_a_label_is_the_items_commonest_name_or_else_its_first(tmp_path):
    path = table(
        tmp_path, "order,sku,product name,utility|1,T,mailout,1|2,T,Tea,1|3,T,Tea,1|3,J,Jam,1|4,J,Jelly,1"
    )
    assert read(path).labels == {"T": "Tea", "J": "Jam"}


def test_a_bare_name_is_a_label_only_if_it_is_the_items(tmp_path):
    assert read(table(tmp_path, "order,sku,name,utility|1,T,Tea,1|1,J,Jam,1")).labels == {
        "T": "Tea",
        "J": "Jam",
    }
    assert read(table(tmp_path, "order,sku,name,utility|1,T,Ann,1|1,J,Ann,1|2,T,Bob,1")).labels is None


def test_an_id_of_several_columns_keeps_them_apart(tmp_path):
    path = save(tmp_path, "a,b,item,utility\nx|y,z,tea,1\nx,y|z,tea,2\nx,y|z,jam,2\n")
    assert len(set(read(path, order_column=["a", "b"]).ids)) == 2


COUNTED = [{"rice": 1, "beans": 1}, {"lime": 1}, {"beans": 1, "lime": 1, "rice": 1}]


@pytest.mark.parametrize(
    "text",
    [
        "rice,beans|lime|beans,lime,rice",
        "Item 1,Item 2,Item 3|rice,beans,|lime,,|beans,lime,rice",
        "Item(s),Item 1,Item 2,Item 3|2,rice,beans,|1,lime,,|3,beans,lime,rice",
        "0,1,2|rice,beans,|lime,,|beans,lime,rice",
        ",rice,beans,lime|0,True,True,False|1,False,False,True|2,True,True,True",
        "Basket ID;rice;beans;lime|a;1;1;|b;;;1|c;1;1;1",
        "order,items|1,\"['rice', 'beans']\"|2,['lime']|3,\"['beans', 'lime', 'rice']\"",
        "Products,Buyer|rice + beans,x|lime,y|beans + lime + rice,z",
    ],
)
def test_basket_data_is_told_by_its_shape(text, tmp_path):
    path = table(tmp_path, text)
    assert baskets(read(path, **advice(path)[0])) == COUNTED


def test_names_with_commas_are_no_lists(tmp_path):
    path = table(tmp_path, 'order,item,utility|1,"Cap, red",1|2,"Cap, blue",1|3,"Hat, red",1')
    assert list(read(path).names) == ["Cap, red", "Cap, blue", "Hat, red"]


@pytest.mark.parametrize("price", ["120.000 ₫", "Rp 120.000", "120000"])
def test_a_currency_of_large_numbers_needs_no_decimals(price, tmp_path):
    rows = "".join(f"|{n},a,5000,{price},1|{n},b,2500,{price}," for n in range(12_000))
    miner = Miner(Query(top_k=1))
    miner.add(read(table(tmp_path, "order,item,qty,price,Order discount amount" + rows)))
    assert [pattern.utility for pattern in miner.patterns()] == [12_000 * (900_000_000 - 1)]


CATALOG = "SKU,Title,Cost per item,Category\ntea,Green tea,1.50,drinks\nmug,Mug,3,ware\njam,Jam,,\n"


def test_a_catalog_gives_labels_costs_and_levels(tmp_path):
    orders, catalog = table(tmp_path, SAME["square"]), save(tmp_path, CATALOG, "catalog.csv")
    assert advice(orders, 'line 5: "jam" has no cost in the catalog', catalog=catalog) == []
    catalog.write_text(CATALOG.replace("Jam,,", "Jam,0,"))
    batch = read(orders, catalog=catalog)
    assert baskets(batch) == [{"tea": 5, "mug": 5}, {"tea": Decimal("3.5"), "jam": 12}]
    assert (batch.labels["tea"], batch.levels) == (
        "Green tea",
        {"category": {"tea": "drinks", "mug": "ware"}},
    )


def test_orders_that_come_again_under_other_profits_are_duplicates(tmp_path):
    path, miner = table(tmp_path, "order,item,qty|1,tea,2|2,tea,1"), Miner()
    miner.add(read(path, profits={"tea": 1}))
    assert miner.add(read(path, profits={"tea": 2})).duplicates == 2


@pytest.mark.parametrize("last", ["drinks", "gifts"])
def test_a_column_of_the_file_is_a_level(last, tmp_path):
    path = table(tmp_path, f"order,item,Aisle,utility|1,tea,drinks,1|1,gin,drinks,2|1,mug,,4|2,tea,{last},8")
    miner = Miner(Query(min_utility=1, max_size=1), level="aisle")
    miner.add(read(path, level="aisle"))
    expected = Counter(drinks=3, mug=4) + Counter({last: 8})
    assert {pattern.items[0]: pattern.utility for pattern in miner.patterns()} == expected
    with pytest.raises(BadInput, match=r'no column "shelf" \(--level\)'):
        read(path, level="shelf")


def test_two_spellings_of_one_outlet_do_not_divide_an_order(tmp_path):
    rows = "|1,Caf\u00e9,tea,1|1,Cafe\u0301 ,jam,2|2,web,tea,1"
    assert baskets(read(table(tmp_path, "order,store,item,utility" + rows)))[0] == {"tea": 1, "jam": 2}
