import io
import json
import shlex
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from miner import BadInput, Miner, Query, read
from miner.formats.files.catalog import read_catalog, read_labels
from miner.formats.files.jsonl import messages_as_written
from miner.formats.input_file import opened
from miner.formats.rejection import BadRows
from tests.data import data_file, digest, expected_rows
from tests.formats.saved import advice, baskets, save

EXAMPLES = Path(__file__).parents[2] / "examples"
MORNING = datetime(2027, 1, 2, 9, 30)
MORNING_MS = int(MORNING.replace(tzinfo=UTC).timestamp() * 1000)
LINES = {
    "order": [1, 2, 1],
    "time": [MORNING] * 3,
    "item": ["007", "tea", "tea"],
    "quantity": [2, 1, 3],
    "price": [1.234, 0.1, 0.1],
}
EXPECTED = [{"007": Decimal("2.468"), "tea": Decimal("0.3")}, {"tea": Decimal("0.1")}]


def read_profits(path):
    return read_catalog(path, only="profit").profits


def check(batch):
    assert (baskets(batch), batch.ids, batch.times.tolist()) == (EXPECTED, ["1", "2"], [MORNING_MS] * 2)


def typed(name, kind):
    return pa.table(LINES | {name: pa.array(LINES[name]).cast(kind)})


FRAMES = {
    "arrow": lambda: pa.table(LINES),
    "arrow in chunks": lambda: pa.concat_tables([pa.table(LINES)[:1], pa.table(LINES)[1:]]),
    "decimal": lambda: typed("price", pa.decimal128(9, 3)),
    "float32": lambda: typed("price", pa.float32()),
    "price as text": lambda: typed("price", pa.string()),
    "float ids": lambda: typed("order", pa.float64()),
    "bytes": lambda: typed("item", pa.binary()),
    "zone": lambda: typed("time", pa.timestamp("ns", "Asia/Tokyo")),
    "pandas": lambda: pd.DataFrame(LINES),
    "pandas index": lambda: pd.DataFrame(LINES).set_index("order").astype({"item": "category"}),
    "pandas mixed": lambda: pd.DataFrame(LINES | {"order": [1, "2", "1"], "other": [object(), 1, "a"]}),
    "polars": lambda: pl.DataFrame(LINES),
    "polars categories": lambda: pl.DataFrame(LINES).cast({"item": pl.Categorical}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames(kind):
    check(read(FRAMES[kind](), decimals=9))


@pytest.mark.parametrize("frame", [pa.table(LINES), pd.DataFrame(LINES), pl.DataFrame(LINES)])
def test_a_frame_without_rows(frame):
    assert len(read(frame[:0])) == 0


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"price": [1.0, None, 1.0]}, "row 1: price is blank"),
        ({"price": [1.0, 1.0, float("inf")]}, "row 2: price is inf"),
        ({"item": ["a", None, "b"]}, "row 1: item is missing"),
        ({"quantity": [True] * 3}, "row 0: quantity is true"),
        ({"item": [["a"], ["b"], ["c"]]}, "several items in one cell"),
        ({"item": [{"a": 1}] * 3}, "one row for each order line"),
    ],
)
def test_a_bad_row_of_a_frame_is_named(make, change, message):
    with pytest.raises(BadInput, match=message):
        read(make(LINES | change))


def test_what_is_no_frame_is_refused():
    with pytest.raises(BadInput, match="give a path, or an Arrow"):
        read([1])
    with pytest.raises(TypeError, match="item_colunm"):
        read(pa.table(LINES), item_colunm="item")


def test_bytes_that_are_no_text_are_refused():
    with pytest.raises(BadInput, match="the frame cannot be read"):
        read(pa.table(LINES | {"item": [b"\xff"] * 3}))


def test_parquet(tmp_path):
    parquet.write_table(pa.table(LINES), path := tmp_path / "orders", row_group_size=1)
    check(read(path))
    with pytest.raises(BadInput, match="cannot be read"):
        read(save(tmp_path, path.read_bytes()[:-20], "cut.parquet"))


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return save(folder, data.getvalue(), "orders.xlsx")


SHEET = [list(LINES), *map(list, zip(*LINES.values(), strict=True))]


def test_a_workbook_with_a_cover_a_title_and_totals(tmp_path):
    rows = [[], [None, "Sales"], *([None, *row] for row in SHEET), [], [None, "Total", None, None, 6]]
    check(read(workbook(tmp_path, cover=[["Read me"]], blank=[], sales=rows)))


def test_a_workbook_of_mixed_cells(tmp_path):
    day, clock = date(2027, 1, 2), time(9, 30)
    rows = [
        ["order", "date", "time", "item", "quantity", "price"],
        [1, day, clock, "007", "2", 1.234],
        [2, "2 Jan 2027", "9:30", "tea", 1, "0,10 €"],
        ["1", day, clock, "tea", 3, 0.1],
    ]
    check(read(workbook(tmp_path, sales=rows)))


def test_an_id_merged_over_its_lines(tmp_path):
    path = workbook(tmp_path, sales=[SHEET[0], SHEET[1], SHEET[3], SHEET[2]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("B2:B3")
    book.save(path)
    check(read(path))


def test_sheets_with_one_header_are_one_table(tmp_path):
    check(read(workbook(tmp_path, first=[SHEET[0], SHEET[1], SHEET[3]], second=[SHEET[0], SHEET[2]])))


def test_sheets_that_may_not_belong_together_need_the_option(tmp_path):
    others = [["order", "item", "quantity", "price"], [9, "jam", 1, 1]]
    path = workbook(tmp_path, February=SHEET, Returns=SHEET[:2], Web=others)
    check(read(path, **advice(path, '"February", "Returns", "Web"')[0]))
    check(read(path, sheet="february"))
    assert read(path, sheet=["February", "Web"]).ids == ["1", "2", "9"]
    with pytest.raises(BadInput, match='no sheet "March"'):
        read(path, sheet="March")


def test_a_bad_row_of_a_sheet_has_the_number_that_the_sheet_shows(tmp_path):
    with pytest.raises(BadInput, match='row 6: quantity is "True"'):
        read(workbook(tmp_path, sales=[[], *SHEET, [3, MORNING, "tea", True, 1]]))


@pytest.mark.parametrize("name", ["orders.xlsx", "orders.parquet"])
def test_a_failed_export_is_refused(name, tmp_path):
    with pytest.raises(BadInput, match="is empty"):
        read(save(tmp_path, "", name))


def test_a_damaged_workbook_is_refused(tmp_path):
    with pytest.raises(BadInput, match="cannot be read as a workbook"):
        read(save(tmp_path, workbook(tmp_path, sales=SHEET).read_bytes()[:500], "cut.xlsx"))


MESSAGES = [
    {"id": "1", "items": {"café": 1.5}, "store": "north"},
    {"id": "2", "items": {"tea": 2}, "store": "web"},
]
JSON_LINES = "".join(json.dumps(message, ensure_ascii=False) + "\n" for message in MESSAGES)
JSON = {
    "lines": JSON_LINES,
    "crlf and empty lines": JSON_LINES.replace("\n", "\r\n \r\n"),
    "byte-order mark": JSON_LINES.encode("utf-8-sig"),
    "utf-16": JSON_LINES.encode("utf-16"),
    "array": json.dumps(MESSAGES),
    "indented array": json.dumps(MESSAGES, indent=2),
    "indented micro-batch": json.dumps({"transactions": MESSAGES}, indent=2),
}


@pytest.mark.parametrize("way", JSON)
def test_json(way, tmp_path):
    batch = read(save(tmp_path, JSON[way], "orders"), stream_column="store")
    assert (baskets(batch), batch.streams) == ([{"café": Decimal("1.5")}, {"tea": 2}], ["north", "web"])


@pytest.mark.parametrize("line", [b"{oops", b"[1]", b'{"items": {"caf\xe9": 1}}'])
def test_a_bad_json_line_is_named_or_skipped(line, tmp_path):
    path = save(tmp_path, b"\n" + line + b"\n" + JSON_LINES.encode(), "orders.jsonl")
    with pytest.raises(BadInput, match=r"orders\.jsonl line 2: "):
        read(path)
    assert baskets(read(path, skip_bad_rows=True)) == [{"café": Decimal("1.5")}, {"tea": 2}]
    with opened(path) as source:
        bad = BadRows(source.name, skip=True)
        written = [value for _, value in messages_as_written(source, bad)]
    assert (written, bad.count) == (JSON_LINES.encode().splitlines(), 1)


@pytest.mark.parametrize(
    "content",
    [
        "item,profit\n007,0.35\ncafé,-1200\n",
        "Price list\n\nName;SKU;Unit Profit (€)\na;007;0,35 €\n;;\nb;café;-1.200 €\na;007;0,35\n",
    ],
)
def test_profits(content, tmp_path):
    assert read_profits(save(tmp_path, content, "profits.csv")) == {"007": Decimal("0.35"), "café": -1200}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("item,profit\ntea,1\ntea,2\n", 'line 3: "tea" has the profit 2'),
        ("item,profit\ntea,1\njam,\n", "line 3: profit is blank$"),
        ("item,price\ntea,1\n", 'needs the columns item and profit. Its columns are "item", "price"'),
        ("tea 1\njam 2\n", "needs the columns item and profit"),
    ],
)
def test_bad_profits(content, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        read_profits(save(tmp_path, content, "profits.txt"))


def test_the_options_for_the_orders_do_not_misread_the_profits(tmp_path):
    orders = save(tmp_path, "order;item;quantity\n1;щи;1.000\n".encode("cp1251"))
    for profits in "item,profit\nщи,1.250\n", "item;profit\nщи;1,250\n".encode("cp1251"):
        path = save(tmp_path, profits, "profits.csv")
        assert baskets(read(orders, profits=path, encoding="cp1251", decimal_mark="comma")) == [{"щи": 1250}]


def test_labels(tmp_path):
    path = workbook(
        tmp_path, goods=[["StockCode", "Description"], [7, None], [7, " Tea "], [7, "lost"], ["007", "Jam"]]
    )
    assert read_labels(path) == {"7": "Tea", "007": "Jam"}


def test_the_examples_hold_the_same_orders():
    table, messages = read(EXAMPLES / "orders.csv"), read(EXAMPLES / "orders.jsonl")
    assert (baskets(table), table.ids, table.times.tolist()) == (
        baskets(messages),
        messages.ids,
        messages.times.tolist(),
    )
    cents = read(EXAMPLES / "baskets.txt", amount_scale=0.01)
    assert [
        {cents.labels[item]: amount for item, amount in row.items()} for row in baskets(cents)
    ] == baskets(table)
    assert (
        set(table.names)
        == set(read_profits(EXAMPLES / "profits.csv"))
        == set(read_labels(EXAMPLES / "labels.csv"))
    )


@pytest.mark.parametrize(
    "row", [row for row in expected_rows() if ".csv" in row["file"]], ids=lambda row: row["file"]
)
def test_real_exports_give_their_known_patterns(row):
    words = shlex.split(row["options"])
    options = {name[2:].replace("-", "_"): value for name, value in zip(words[::2], words[1::2], strict=True)}
    miner = Miner(Query(min_utility=options.pop("min_utility")))
    miner.add(read(data_file(row["file"]), **options))
    assert digest(miner.patterns()) == row["digest"]


@pytest.mark.parametrize("ids", [[1, 1, 2, 3], [1, 2, 1, 3]])
def test_ids_and_times_of_parquet_that_come_back_are_the_same(ids, tmp_path):
    times = np.array([1_000 * order for order in ids], "datetime64[s]")
    table = pa.table({"order": ids, "time": times, "item": list("abcd"), "profit": [1, 2, 4, 8]})
    parquet.write_table(table, path := tmp_path / "orders.parquet", row_group_size=3)
    for batch in (read(path), read(path, order_column="time", time_column="time")):
        assert baskets(batch) == baskets(read(table))
        assert (len(batch), batch.times.tolist()) == (3, [1_000_000, 2_000_000, 3_000_000])


def test_runs_of_an_id_in_parquet_that_comes_back_are_one_order(tmp_path):
    ids = np.repeat([7, 3, 7, 5], 4)
    table = pa.table({"order": ids, "item": list("abcdefghijklmnop"), "profit": range(1, 17)})
    parquet.write_table(table, path := tmp_path / "orders.parquet", row_group_size=6)
    assert ["".join(sorted(basket)) for basket in baskets(read(path))] == ["abcdijkl", "efgh", "mnop"]
