"""Columns and sheets that bear on what a table's lines earn, and the likeliest choice where that is open."""

import logging

import openpyxl
import pytest

from miner import read
from miner.formats.files import tables
from miner.formats.files.read import read_all, read_settings
from miner.formats.infer import sample
from miner.formats.layout import Layout, Pricing
from miner.formats.rules.plan import ReadReport
from miner.formats.settings import Columns
from tests.formats.saved import advice, baskets, in_batches, save, settled


def table(folder, text, name="orders.csv"):
    return save(folder, text.replace("|", "\n"), name)


def found_options(path):
    read_all(path, read_settings(Columns(), Pricing(), Layout(), 6, False, ()), report := ReadReport())
    return report.plan.options()


LINES = "order,item,qty,price,"
CLEAR = {
    "refunds of lines": (LINES + "Refunded Amount|1,a,2,5,10|1,b,1,4,0|2,a,1,5,5", [{"b": 4}]),
    "a refund of an order": (LINES + "Refunded Amount|1,a,2,5,14|1,b,1,4,|2,a,1,5,0", [{"a": 5}]),
    "a refund of a part": (LINES + "Refunded Amount|1,a,2,5,6|1,b,1,4,6", [{"a": 10, "b": 4}]),
    "a refund beside net sales": ("order,item,Net sales,Refunds|1,a,5,5", [{"a": 5}]),
    "two discounts": (
        LINES + "Item Discount,Loyalty Discount|1,a,2,5,2,1|1,b,1,9,0,3|2,a,1,5,1,0",
        [{"a": 7, "b": 6}, {"a": 4}],
    ),
    "two discounts and a gross total": (
        LINES + "Item Discount,Loyalty Discount,Subtotal|1,a,2,5,2,1,10|1,b,1,9,0,3,9|2,a,1,5,1,0,5",
        [{"a": 7, "b": 6}, {"a": 4}],
    ),
    "a discount that includes the other": (
        LINES + "Discount,Loyalty Discount,Total|1,a,2,5,3,2,7|1,b,1,9,4,3,5|2,a,1,5,1,0,4",
        [{"a": 7, "b": 5}, {"a": 4}],
    ),
    "one discount twice": (LINES + "Discount,Promo Amount|1,a,2,5,2,-2|1,b,1,9,3,-3", [{"a": 8, "b": 6}]),
    "ways of selling": (LINES + "Order Type|1,a,2,5,Sale|2,b,1,4,Pre-order", [{"a": 10}, {"b": 4}]),
    "a promotion": (LINES + "Promo Amount|1,a,2,5,-2|1,b,1,9,0", [{"a": 8, "b": 9}]),
    "a price that says it has tax": (
        "order,item,qty,Unit Price (incl. VAT),VAT Amount|1,a,1,12,2|1,b,2,15,5",
        [{"a": 10, "b": 25}],
    ),
    "a total in two currencies": (
        LINES + "Total,Total (EUR)|1,a,2,5,10,9.2|1,b,1,4,4,3.68",
        [{"a": 10, "b": 4}],
    ),
}


@pytest.mark.parametrize("case", CLEAR)
def test_it_needs_no_options_and_the_options_found_read_it_alike(case, tmp_path):
    text, right = CLEAR[case]
    path = table(tmp_path, text)
    assert baskets(read(path)) == right
    assert baskets(read(path, **found_options(path))) == right


@pytest.mark.parametrize(
    ("text", "right"),
    [
        (LINES + "Order Type|1,a,2,5,Sale|2,b,1,4,Pre-order|3,b,1,4,Quote", [{"a": 10}, {"b": 4}]),
        (LINES + "Order Type|1,a,2,5,Sale|2,b,1,4,Void", [{"a": 10}]),
        (
            LINES + "Amount Paid,Balance Due|1,a,2,5,14,0|1,b,1,4,14,0|2,a,1,5,2,7|2,b,1,4,2,7",
            [{"a": 10, "b": 4}, {"a": 5, "b": 4}],
        ),
    ],
)
def test_the_first_choice_keeps_the_sales(text, right, tmp_path):
    path = table(tmp_path, text)
    assert baskets(read(path, **advice(path)[0])) == right


@pytest.mark.parametrize(("name", "cost"), [("Unit Cost", 3), ("COGS", 6)])
def test_a_cost_beside_a_total_is_offered(name, cost, tmp_path, caplog):
    path = table(tmp_path, f"order,item,Quantity,Revenue,{name}|1,a,2,10,{cost}")
    assert baskets(read(path, cost_column=name)) == [{"a": 4}]
    assert baskets(read(path, cost_column="")) == [{"a": 10}]
    assert "not subtracted" not in caplog.text
    assert baskets(read(path)) == [{"a": 10}]
    assert f'"{name}" is not subtracted. Give `--cost-column' in caplog.text


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in [("order", "item", "price"), *rows]:
            sheet.append(row)
    book.save(path := folder / "orders.xlsx")
    return path


def test_joined_sheets_are_named(tmp_path, caplog):
    caplog.set_level(logging.INFO, "miner")
    path = workbook(tmp_path, May=[(1, "a", 5)], June=[(2, "a", 6)])
    assert baskets(read(path)) == [{"a": 5}, {"a": 6}]
    assert 'the sheets "May", "June"' in caplog.text


def test_a_filtered_copy_of_a_sheet_is_left_out_by_the_first_choice(tmp_path, caplog):
    path = workbook(tmp_path, Some=[(1, "a", 5)], All=[(1, "a", 5), (1, "b", 4)])
    assert baskets(settled(path)) == [{"a": 5, "b": 4}]
    assert "no effect" not in caplog.text


def test_a_sheet_with_sales_of_its_own_is_no_copy(tmp_path):
    path = workbook(tmp_path, May=[(1, "a", 5), (1, "b", 4)], June=[(1, "a", 5), (2, "b", 4)])
    assert baskets(settled(path)) == [{"a": 5, "b": 4}, {"a": 5}, {"b": 4}]


@pytest.mark.parametrize(("option", "value"), [("sheet", ["May"]), ("lines", True), ("layout", "ga4")])
def test_an_option_that_a_csv_has_no_use_for_gets_a_warning(option, value, tmp_path, caplog):
    assert baskets(read(table(tmp_path, "order,item,price|1,a,5"), **{option: value})) == [{"a": 5}]
    assert f"--{option} has no effect" in caplog.text


def test_the_options_found_keep_the_decimal_mark(tmp_path):
    options = found_options(table(tmp_path, "order;item;price|1;a;1,25"))
    later = table(tmp_path, "order;item;price|1;a;1.250", "later.csv")
    assert baskets(read(later, **options)) == [{"a": 1250}]


@pytest.mark.parametrize(
    ("header", "first", "usual", "last", "total"),
    [
        ("status", "0,a,1,10,paid", "{0},a,1,10,cancelled|{0},b,1,10,", "0,b,1,10,", 20),
        ("discount", "0,a,1,10,2", "{0},a,1,10,0.5", "0,b,1,10,0", 18 + 9.5 * 3000),
    ],
)
def test_one_rare_value_means_the_same_in_pieces(header, first, usual, last, total, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PIECE", 500)
    monkeypatch.setattr(tables, "SAMPLE_LINES", 50)
    monkeypatch.setattr(sample, "SAMPLE_DISCOUNTS", 5)
    rows = [f"{row},{'x' * 1000}" for n in range(1, 3001) for row in usual.format(n).split("|")]
    path = table(tmp_path, "|".join([f"{LINES}{header},note", f"{first},", *rows, f"{last},"]))
    seen = []
    pieces = in_batches(path, progress=lambda *done: seen.append(done))
    assert len(seen) > 1
    for batches in (pieces, [read(path)]):
        assert sum(sum(basket.values()) for batch in batches for basket in baskets(batch)) == total
