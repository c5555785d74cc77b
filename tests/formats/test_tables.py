import csv
import gzip
import io
import logging
import random
import re
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from miner import BadInput, read
from miner.batch import NO_TIME
from miner.formats.limits import MAX_ITEMS, MAX_NAME_LENGTH
from tests.formats.saved import baskets, save

HEADER = ["Order ID", "Date", "Item", "Quantity", "Unit Price", "Note"]
ROWS = [
    ["1001", "2026-12-01 09:30", "Café", "2", "1234.50", "gift"],
    ["1001", "2026-12-01 09:30", "007", "1", "0.90", ""],
    ["1002", "2026-12-14 18:05", 'Pizza, 12"', "1200", "3.25", ""],
    ["1002", "2026-12-14 18:05", "Café", "-1", "1234.50", "return"],
    ["1001", "2026-12-01 09:31", "007", "2", "0.90", ""],
]
EXPECTED = [{"Café": 2469, "007": Decimal("2.7")}, {'Pizza, 12"': 3900, "Café": Decimal("-1234.5")}]


def moment(*parts):
    return int(datetime(*parts, tzinfo=UTC).timestamp() * 1000)


TIMES = [moment(2026, 12, 1, 9, 30), moment(2026, 12, 14, 18, 5)]


def written(rows=ROWS, header=HEADER, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def respelled(place, spell, **dialect):
    return written([[*row[:place], spell(row[place]), *row[place + 1 :]] for row in ROWS], **dialect)


def dated(form):
    return respelled(1, lambda text: datetime.fromisoformat(text).strftime(form))


def european(text):
    return f"{float(text):,.2f}".translate(str.maketrans(",.", ".,"))


CLEAN = written()
TOP, BODY = CLEAN.split("\n", 1)
SAME = {
    "clean": CLEAN,
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "bars": written(delimiter="|"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "spaces before quotes": written(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "spaces around cells": written([[f" {cell} " for cell in row] for row in ROWS]),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "european": respelled(4, lambda price: european(price) + " €", delimiter=";"),
    "windows text in a column that is not used": CLEAN.encode().replace(b"gift", b"g\xe2teau"),
    "excel unicode text": written(delimiter="\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Order report, December\nExported 2027-01-02 09:30:00\n\n" + CLEAN,
    "separator line": "sep=;\n" + written(delimiter=";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "rows of spaces": CLEAN.replace("\n", "\n  \n"),
    "totals": CLEAN + "Total,,,1204,,\n",
    "two exports joined": written(ROWS[:2]) + "\ufeff" + written(ROWS[2:]),
    "header case": TOP.upper().replace(" ", "_") + "\n" + BODY,
    "header units": CLEAN.replace("Unit Price", "Price (€) "),
    "german header": written(header=["Bestellnr.", "Datum", "Artikel", "Menge", "Einzelpreis", "Notiz"]),
    "columns reversed": written([row[::-1] for row in ROWS], HEADER[::-1]),
    "last empty cells left off": CLEAN.replace(",\n", "\n"),
    "a separator after each row": TOP + "\n" + BODY.replace("\n", ",\n"),
    "line breaks in a note": respelled(5, lambda note: f'a "{note}",\r\nb\n'),
    "loose quotes in a note": CLEAN.replace("gift", '"gift" wrap').replace("return", 'a 5" tear'),
    "codes guarded for excel": CLEAN.replace("007", '="007"'),
    "decimal comma": respelled(4, lambda price: price.replace(".", ",")),
    "dollars": respelled(4, lambda price: f"${float(price):,.2f}"),
    "grouped quantity": respelled(3, lambda count: f"{int(count):,}"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "dots": dated("%d.%m.%Y %H:%M:%S"),
    "year first": dated("%Y/%m/%d %H:%M"),
    "month name": dated("%d-%b-%y %H:%M"),
    "in words": dated("%A, %B %d, %Y at %I:%M%p"),
    "with a zone": dated("%Y-%m-%d %H:%M:%S +0000"),
    "digits only": dated("%Y%m%d%H%M%S"),
    "seconds since 1970": respelled(1, lambda text: int(datetime.fromisoformat(text + "Z").timestamp())),
    "days since 1900": respelled(
        1, lambda text: (datetime.fromisoformat(text) - datetime(1899, 12, 30)).total_seconds() / 86_400
    ),
    "date and time apart": written(
        [[*row[1].split(), row[0], *row[2:]] for row in ROWS], ["Date", "Time", HEADER[0], *HEADER[2:]]
    ),
}


@pytest.mark.parametrize("name", ["orders.csv", "orders.txt"])
@pytest.mark.parametrize("way", SAME)
def test_each_way_of_saving_gives_the_same_orders(way, name, tmp_path):
    batch = read(save(tmp_path, SAME[way], name))
    assert (baskets(batch), batch.ids, batch.times.tolist()) == (EXPECTED, ["1001", "1002"], TIMES)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["excel unicode text"])))
    assert baskets(read("-")) == EXPECTED


def test_shuffled_lines_give_the_same_orders_in_order_of_first_appearance(tmp_path):
    for seed in range(5):
        rows = random.Random(seed).sample(ROWS, len(ROWS))
        batch = read(save(tmp_path, written(rows)))
        step = 1 if rows[0][0] == "1001" else -1
        assert (baskets(batch)[::step], batch.times.tolist()[::step]) == (EXPECTED, TIMES)


def amounts(folder, cells, delimiter=";", **options):
    text = written(
        [[1, place, cell] for place, cell in enumerate(cells)],
        ["order", "item", "utility"],
        delimiter=delimiter,
    )
    return [str(amount) for amount in baskets(read(save(folder, text), **options))[0].values()]


@pytest.mark.parametrize(
    ("cell", "amount"),
    {
        "0,90 €": "0.9",
        "$1,234.50": "1234.5",
        "-$1.50": "-1.5",
        "$-1.50": "-1.5",
        "($1.50)": "-1.5",
        "1,50-": "-1.5",
        "\N{MINUS SIGN}2": "-2",
        "1\N{NARROW NO-BREAK SPACE}234,5 zł": "1234.5",
        "CHF 1'234.50": "1234.5",
        "₹1,23,456.00": "123456",
        "1.234.567": "1234567",
        "12,- €": "12",
        " $ -   ": "0",
        "0,125": "0.125",
        "1234,567": "1234.567",
        "1,5E-3": "0.0015",
        ".5": "0.5",
        "+3": "3",
        "0.0000025": "0.000002",
        "123456789.123456789": "123456789.123457",
    }.items(),
)
def test_spellings_of_an_amount(cell, amount, tmp_path):
    assert amounts(tmp_path, [cell]) == [amount]


@pytest.mark.parametrize(
    "cell",
    [
        "n/a",
        "NaN",
        "inf",
        "TRUE",
        "1e999999",
        "12%",
        "1.2.3",
        "1 2",
        "1€50",
        "50¢",
        "-",
        "--1",
        "1-2",
        "1,2,3",
        "$",
    ],
)
@pytest.mark.parametrize("first", ["1", "1.50", "1,50"])
def test_what_is_no_amount_is_refused_by_name(cell, first, tmp_path):
    with pytest.raises(BadInput, match=f'line 3: utility is "{re.escape(cell)}"'):
        amounts(tmp_path, [first, cell])


def test_an_ambiguous_mark_follows_its_column_or_the_option(tmp_path):
    assert amounts(tmp_path, ["1.234", "2,5"]) == ["1234", "2.5"]
    assert amounts(tmp_path, ["1.234", "2.5"]) == ["1.234", "2.5"]
    assert amounts(tmp_path, ["1.234"], delimiter=",") == ["1.234"]
    assert amounts(tmp_path, ["1.234"], decimal_mark="comma") == ["1234"]
    assert amounts(tmp_path, ["1,234"], decimal_mark="comma") == ["1.234"]
    for cells, delimiter in (["1.234"], ";"), (["1,234"], ","), (["1.234", "2.5", "2,5"], ","):
        with pytest.raises(BadInput, match=r"line 2: .* could be .*--decimal-mark"):
            amounts(tmp_path, cells, delimiter)
    with pytest.raises(BadInput, match='"2,5", which is not a number'):
        amounts(tmp_path, ["2,5"], decimal_mark="point")


def test_two_currencies_are_not_added_up(tmp_path):
    assert amounts(tmp_path, ["1 €", "EUR 2", "3"]) == ["1", "2", "3"]
    with pytest.raises(BadInput, match=r"line 3: .*the amounts above are in €"):
        amounts(tmp_path, ["1 €", "$2"])


AMBIGUOUS = "order,item,utility,date\n1,tea,1,01/02/2027\n"


def test_an_ambiguous_date_stops_only_a_run_that_needs_it(tmp_path, caplog):
    path = save(tmp_path, AMBIGUOUS)
    assert read(path).times is None
    assert "--date-order" in caplog.text
    for asked in ({"timed": True}, {"time_column": "date"}):
        with pytest.raises(BadInput, match=r'line 2: date is "01/02/2027".*--date-order'):
            read(path, **asked)
    assert read(path, date_order="dmy").times.tolist() == [moment(2027, 2, 1)]
    assert read(path, date_order="mdy", timezone="Asia/Tokyo").times.tolist() == [moment(2027, 1, 1, 15)]


def test_an_unreadable_date_stops_only_a_run_that_needs_it(tmp_path):
    path = save(tmp_path, "order,item,utility,date\n1,tea,1,2027-01-02\n2,tea,1,soon\n")
    assert read(path).times.tolist() == [moment(2027, 1, 2), NO_TIME]
    with pytest.raises(BadInput, match='line 3: date is "soon"'):
        read(path, timed=True)


def test_a_window_of_time_needs_a_time_for_each_order(tmp_path):
    path = save(tmp_path, "order,item,utility,date\n1,tea,1,\n1,jam,1,2027-01-02\n2,tea,1,\n")
    assert read(path).times.tolist() == [moment(2027, 1, 2), NO_TIME]
    with pytest.raises(BadInput, match="line 4: date is blank"):
        read(path, timed=True)
    with pytest.raises(BadInput, match="needs --time-column"):
        read(save(tmp_path, "order,item,utility\n1,tea,1\n"), timed=True)


BAD = {
    "1003,,tea,n/a,1,": 'Quantity is "n/a", which is not a number',
    "1003,,tea,1,,": "Unit Price is blank",
    "1003,,,1,1,": "Item is blank",
    ",,tea,1,1,": "Order ID is blank",
    "1003,,tea,1000000,1000000,": "over the limit of 1000000000",
    "1003,,tea,1,1,50,": "it has 7 cells and the header has 6",
    '1003,,tea,1,1,"oops': "a quote is opened and never closed",
    "1003,,4.00638E+12,1,1,": "a spreadsheet has rounded",
    f"1003,,{'x' * (MAX_NAME_LENGTH + 1)},1,1,": "the limit is 1,000",
}


@pytest.mark.parametrize("note", ["gift", "two\nlines"])
@pytest.mark.parametrize("row", BAD, ids=lambda row: row[:24])
def test_a_bad_row_is_named_by_its_true_line_or_skipped(row, note, tmp_path, caplog):
    above = "Report\n\n" + written([[*ROWS[0][:5], note], ROWS[1]]) + "\n"
    path = save(tmp_path, above + row + "\n" + written(ROWS[3:], ROWS[2]))
    with pytest.raises(BadInput, match=f"orders.csv line {above.count(chr(10)) + 1}: .*{BAD[row]}") as stop:
        read(path)
    is_surely_a_sale = re.search("Item is|ID is|limit|rounded", BAD[row])
    assert ("--skip-bad-rows" in str(stop.value)) == (not is_surely_a_sale)
    assert baskets(read(path, skip_bad_rows=True)) == EXPECTED
    assert "Skipped 1 bad row;" in caplog.text


def test_a_stray_quote_in_the_last_column_does_not_swallow_the_rows_below(tmp_path):
    with pytest.raises(BadInput, match="line 2: a quote is opened"):
        read(save(tmp_path, 'order,item,utility,note\n1,tea,1,"oops\n2,tea,1,\n3,tea,1,\n'))


def test_the_first_bad_row_is_named_and_the_rest_are_counted(tmp_path):
    with pytest.raises(BadInput, match=r'line 3: utility is "x".*2 more bad rows'):
        read(save(tmp_path, "order,item,utility\n1,a,1\n2,a,x\n2,,y\n,a,1\n"))


def test_skipping_every_row_is_an_error(tmp_path):
    with pytest.raises(BadInput, match="no row can be read"):
        read(save(tmp_path, "order,item,utility\n1,a,x\n"), skip_bad_rows=True)


def test_an_order_past_the_limit_is_refused(tmp_path):
    with pytest.raises(BadInput, match='line 2: the order "1" has more lines than the limit'):
        read(save(tmp_path, "order,item,utility\n" + "1,a,1\n" * (MAX_ITEMS + 1)))


def test_files_without_orders(tmp_path):
    assert len(read(save(tmp_path, TOP))) == 0
    with pytest.raises(BadInput, match="is empty"):
        read(save(tmp_path, "\n"))


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("молоко", "cp1251"),
        ("牛乳パン", "shift_jis"),
        ("čaj", "cp1250"),
        ("café", "cp1252"),
        ("tea", "utf-16-le"),
    ],
)
def test_other_encodings_need_the_option(name, encoding, tmp_path):
    path = save(tmp_path, f"order,item,utility\n1,{name},1\n".encode(encoding))
    with pytest.raises(BadInput, match="--encoding"):
        read(path)
    assert baskets(read(path, encoding=encoding)) == [{name: 1}]


def test_an_encoding_that_looks_like_ascii_is_obeyed(tmp_path):
    path = save(tmp_path, "order,item,utility\n1,牛乳,1\n".encode("iso2022_jp"))
    assert baskets(read(path, encoding="iso2022_jp")) == [{"牛乳": 1}]


def test_a_file_in_two_encodings_is_refused(tmp_path):
    with pytest.raises(BadInput, match="line 7 is not UTF-8"):
        read(save(tmp_path, CLEAN.encode() + BODY.encode("cp1252")))


def test_a_wrong_encoding_is_refused(tmp_path):
    with pytest.raises(BadInput, match="is not utf-8 text"):
        read(save(tmp_path, CLEAN.encode("cp1252")), encoding="utf-8")


@pytest.mark.parametrize(
    ("header", "options", "amount"),
    [
        ("quantity,price,cost", {}, 4),
        ("quantity,price,cost", {"price_column": "PRICE"}, 4),
        ("quantity,price,cost", {"price_column": "PRICE", "cost_column": ""}, 10),
        ("quantity,price,profit", {}, 3),
        ("quantity,price,profit", {"quantity_column": "quantity"}, 10),
        ("quantity,price,profit", {"profits": {"tea": 7}}, 14),
        ("quantity,price,other", {"amount_scale": 100}, 1000),
        ("quantity,weight,sales", {}, 3),
        ("a,b,c", {"quantity_column": "a", "price_column": "b", "cost_column": "c"}, 4),
    ],
)
def test_which_columns_price_a_line(header, options, amount, tmp_path):
    assert baskets(read(save(tmp_path, f"order,item,{header}\n1,tea,2,5,3\n"), **options)) == [
        {"tea": amount}
    ]


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("a,b,c,d", {}, 'needs --order-column .*, and --item-column .*, and either .* "c", "d"'),
        ("order,item,amount,price", {}, "`--quantity-column amount` if it is the quantity"),
        ("order,item,qty,quantity", {"count": True}, '"qty" and "quantity".*--quantity-column'),
        ("order,item,utility,d", {"item_column": "name"}, r'no column "name" \(--item-column\)'),
        ("order,item,x,x", {"utility_column": "x"}, "2 columns named like"),
        (
            "order,item,c,d",
            {"utility_column": "c", "price_column": "d"},
            "cannot be combined with price_column",
        ),
        ("order,item,qty,d", {"profits": {"jam": 1}}, 'line 2: "tea" has no profit in --profits'),
    ],
)
def test_unclear_columns_name_the_options(header, options, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        read(save(tmp_path, f"{header}\n1,tea,2,5\n"), **options)


def test_the_chosen_columns_are_logged(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "miner"):
        read(save(tmp_path, CLEAN))
    assert 'order is "Order ID", item is "Item", time is "Date"' in caplog.text


def test_one_id_in_two_streams_is_two_orders(tmp_path):
    path = save(tmp_path, "order,store,item,utility\n1,south,tea,1\n1,north,tea,2\n1,south,jam,3\n")
    batch = read(path, stream_column="store")
    assert (batch.ids, batch.streams) == (["1", "1"], ["south", "north"])
    assert baskets(batch) == [{"tea": 1, "jam": 3}, {"tea": 2}]


SHOPIFY = """\
Name,Financial Status,Total,Created at,\
Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at
#1,paid,9.00,2027-01-02 10:30:00 +0100,2,Green tea,3.00,T1,
#1,,,2027-01-02 10:30:00 +0100,1,Mug,3.00,M1,
#2,refunded,6.00,2027-01-02 11:00:00 +0100,1,Mug,3.00,M1,2027-01-02
#2,,,2027-01-02 11:00:00 +0100,1,Tip,3.00,,
"""


@pytest.mark.parametrize(
    "condition",
    [
        {"skip_when": "financial status!=paid"},
        {"skip_when": "Financial Status=refunded"},
        {"cancel_when": "Cancelled at=*"},
    ],
)
def test_a_condition_leaves_out_whole_orders(condition, tmp_path):
    batch = read(save(tmp_path, SHOPIFY), **condition)
    assert (batch.ids, baskets(batch)) == (["#1"], [{"T1": 6, "M1": 3}])
    assert (batch.times.tolist(), batch.labels) == (
        [moment(2027, 1, 2, 9, 30)],
        {"T1": "Green tea", "M1": "Mug"},
    )


def test_damaged_tables_are_read_or_refused_and_never_crash(tmp_path):
    rng, outcomes = random.Random(1), set()
    samples = [text if isinstance(text, bytes) else text.encode() for text in SAME.values()]
    for _ in range(600):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 1, 30])] = rng.choices(
                b'",;\t\n\r\0 .-:/9e\xff', k=rng.randint(0, 2)
            )
        try:
            baskets(
                read(save(tmp_path, bytes(data)), skip_bad_rows=rng.random() < 0.5, timed=rng.random() < 0.5)
            )
            outcomes.add("read")
        except BadInput:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_amounts_that_seldom_repeat_are_read_without_a_dictionary(tmp_path):
    lines = np.arange(120_000)
    text = "order,item,utility" + "".join(
        f"\n{n // 2}.5,item {n % 2},{n % 110_000}.25" for n in lines.tolist()
    )
    assert (read(save(tmp_path, text)).rows.utility == lines % 110_000 * 10**6 + 250_000).all()
    with pytest.raises(BadInput, match=r"line 120002: utility is blank \(1 more"):
        read(save(tmp_path, f"{text}\n1,a,\n2,a,\n3,a,1"))


def test_many_times_in_mixed_forms_are_each_read_as_they_are_alone(tmp_path):
    forms = ["%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S +0100", "%Y-%m-%d %H:%M:%S UTC", "%d.%m.%Y %H:%M"]
    moments = [datetime(2026, 1, 1) + timedelta(minutes=n) for n in range(6000)]
    rows = [f"{n},tea,1,{moment.strftime(forms[n % 4])}" for n, moment in enumerate(moments)]
    batch = read(save(tmp_path, "\n".join(["order,item,utility,time", *rows])), timezone="+02:00")
    ahead = np.resize([2, 1, 0, 2], len(rows)) * 3_600_000
    assert (batch.times == np.array(moments, "datetime64[ms]").astype(np.int64) - ahead).all()
