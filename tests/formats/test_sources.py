"""Several files, folders and zips, and files that unpack to far more than their size."""

import gzip
import io
import re
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from miner import BadInput, read
from miner.formats import input_file
from miner.formats.layout import Layout
from tests.formats.saved import advice, baskets, in_batches, save

JANUARY = "order,item,qty,price\n1,tea,2,5\n1,mug,1,10\n2,tea,1,5\nTotal,,4,\n"
FEBRUARY = "Price;Qty;Item;Order;Discount\n4,50;2;jam;3;10%\n"
BOTH = [{"tea": 10, "mug": 10}, {"tea": 5}, {"jam": Decimal("8.1")}]


def test_several_files_a_folder_and_a_zip_are_one_table(tmp_path):
    (folder := tmp_path / "year").mkdir()
    files = {"part 2.csv": JANUARY.encode(), "part 10.csv.gz": gzip.compress(FEBRUARY.encode())}
    paths = [save(folder, content, name) for name, content in files.items()]
    with zipfile.ZipFile(tmp_path / "year.zip", "w") as archive:
        for name, content in (files | dict.fromkeys(["README.txt", ".hidden.csv", "logo.png"], b"?")).items():
            archive.writestr(f"export/{name}", content)
            save(folder, content, name)
    for source in paths, folder, tmp_path / "year.zip":
        assert baskets(read(source)) == BOTH
        assert [basket for batch in in_batches(source) for basket in baskets(batch)] == BOTH


def test_a_bad_row_is_named_by_its_own_file_and_line(tmp_path):
    paths = [save(tmp_path, JANUARY, "a.csv"), save(tmp_path, FEBRUARY + "x;1;jam;4;\n", "b.csv")]
    with pytest.raises(BadInput, match=r'b\.csv line 3: price is "x"'):
        read(paths)


def test_a_file_of_something_else_among_the_orders_is_named(tmp_path):
    save(tmp_path, JANUARY, "orders.csv")
    save(tmp_path, "item,label,aisle\ntea,Tea,4\n", "products.csv")
    with pytest.raises(BadInput, match=r"products\.csv has other columns"):
        read(tmp_path)
    with pytest.raises(BadInput, match=r"missing\.csv cannot be read"):
        read([tmp_path / "orders.csv", tmp_path / "missing.csv"])


def test_exports_that_overlap_count_an_order_once_and_as_the_later_has_it(tmp_path):
    header = "order,item,utility,status\n"
    first = save(tmp_path, header + "1,tea,1,paid\n2,tea,2,paid\n2,jam,3,paid\n3,jam,3,paid\n", "a.csv")
    second = save(tmp_path, header + "2,jam,3,paid\n2,tea,2,paid\n3,jam,3,refunded\n4,tea,4,paid\n", "b.csv")
    assert baskets(read([first, second])) == [{"tea": 1}, {"tea": 2, "jam": 3}, {"tea": 4}]


def test_one_id_with_other_lines_in_two_files_stops(tmp_path):
    paths = [save(tmp_path, f"order,item,utility\n1,tea,{n}\n", f"{n}.csv") for n in (1, 2)]
    [options] = advice(paths, r"2\.csv line 2: the order .1. is also at .*1\.csv line 2")
    assert baskets(read(paths, **options)) == [{"tea": 1}, {"tea": 2}]


def test_a_file_may_end_in_the_middle_of_an_order_but_two_shops_are_not_joined(tmp_path):
    first = save(tmp_path, "order,item,sales\n1,tea,1\n2,tea,2\n", "a.csv")
    second = save(tmp_path, "order,item,sales\n2,jam,3\n", "b.csv")
    assert baskets(read([first, second])) == [{"tea": 1}, {"tea": 2, "jam": 3}]
    for line in "1,jam,3", "1,tea,3":
        second.write_text(f"order,item,sales\n{line}\n")
        assert len(read([first, second], **advice([first, second], "is also at")[0])) == 3


def test_a_partitioned_parquet_folder(tmp_path):
    lines = {
        "order": [1, 1, 1, 1],
        "store": ["a b", "a b", "a b", "c"],
        "item": ["tea"] * 4,
        "utility": [2, 2, 2, 5],
    }
    parquet.write_to_dataset(pa.table(lines), tmp_path, ["store"], max_rows_per_file=1, row_group_size=1)
    save(tmp_path, "", "_SUCCESS")
    batch = read(tmp_path, stream_column="store")
    assert (batch.streams, baskets(batch)) == (["a b", "c"], [{"tea": 6}, {"tea": 5}])


def test_several_files_of_messages(tmp_path):
    save(tmp_path, '{"id": "1", "items": {"tea": 1}}', "a.jsonl")
    save(tmp_path, '{"time": 1800000000, "items": {"jam": 2, "tea": 3}}', "b.jsonl")
    batch = read(tmp_path)
    assert (batch.ids, baskets(batch)) == (["1", None], [{"tea": 1}, {"jam": 2, "tea": 3}])


@pytest.mark.parametrize("kind", ["decimal32", "decimal64", "decimal128", "decimal256"])
def test_parquet_with_uuids_and_each_kind_of_decimal(kind, tmp_path):
    if not hasattr(pa, kind):
        pytest.skip(f"this Arrow has no {kind}")
    ids = [uuid.UUID(int=2**127 + n) for n in (1, 1, 2)]
    amounts = pa.array(
        map(Decimal, ["1.234", "-2", "0.5"]), getattr(pa, kind)(9 if "256" not in kind else 50, 3)
    )
    lines = pa.table(
        {"order": pa.array([id.bytes for id in ids], pa.uuid()), "item": list("aba"), "utility": amounts}
    )
    parquet.write_table(lines, tmp_path / "a.parquet")
    for batch in read(tmp_path), read(lines):
        assert batch.ids == [str(ids[0]), str(ids[2])]
        assert baskets(batch) == [{"a": Decimal("1.234"), "b": -2}, {"a": Decimal("0.5")}]


def workbook(folder, rows, **cells):
    sheet = (book := openpyxl.Workbook()).active
    for row in rows:
        sheet.append(row)
    for name, value in cells.items():
        sheet[name] = value
    book.save(data := io.BytesIO())
    return save(folder, data.getvalue(), "orders.xlsx")


@pytest.mark.parametrize("column", ["cost", "discount"])
@pytest.mark.parametrize(("cell", "seen"), [("#N/A", "#N/A"), ("=VLOOKUP(B3,X:Y,2)", "#FORMULA")])
def test_a_failed_formula_is_a_bad_row_and_not_zero(column, cell, seen, tmp_path):
    rows = [["order", "item", "qty", "price", column], [1, "tea", 1, 5, 2], [2, "jam", 1, 5, cell]]
    with pytest.raises(BadInput, match=f'row 3: {column} is "{seen}"'):
        read(workbook(tmp_path, rows))


def test_a_workbook_with_a_far_cell_is_refused_before_it_is_loaded(tmp_path):
    with pytest.raises(BadInput, match="1,048,576 rows and 78 columns with only 7 cells"):
        read(workbook(tmp_path, [["order", "item", "utility"], [1, "tea", 1]], BZ1048576=1))


def test_an_ods_file_is_read_unless_it_has_a_far_cell(tmp_path):
    def row(*texts, gap=""):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row>{gap}{''.join(map(cell.format, texts))}</table:table-row>"

    def saved(rows):
        with zipfile.ZipFile(path := tmp_path / "orders.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
        return path

    rows = row("order", "item", "utility") + row(1, "tea", 2)
    rows += '<table:table-row table:number-rows-repeated="1048000"><table:table-cell/></table:table-row>'
    assert baskets(read(saved(rows))) == [{"tea": 2}]
    with pytest.raises(BadInput, match="1,048,003 rows and 78 columns"):
        read(saved(rows + row("x", gap='<table:table-cell table:number-columns-repeated="77"/>')))


@pytest.mark.parametrize(("start", "limit"), [("é,".encode(), "line"), (b"PAR1", "Parquet")])
def test_a_gzip_of_one_endless_thing_is_refused_at_a_limit(start, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "MAX_HELD_BYTES", 2**23)
    # The damage at its end shows if the reader goes on for that long.
    path = save(tmp_path, gzip.compress(start) + gzip.compress(b"x" * 2**20) * 20 + b"\x1f\x8b?", "orders.gz")
    with pytest.raises(BadInput, match=f"(?=.*over the limit).*{limit}"):
        read(path)


PEAK = """
import sys, resource
from miner import read
peaks = [(len(read(path)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) for path in sys.argv[1:]]
print(peaks[1][0], (peaks[1][1] - peaks[0][1]) // 1024)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is in kilobytes only there")
def test_blank_lines_take_no_memory(tmp_path):
    blank = gzip.compress(b"\n" * 2**20 + b",,,\n" * 2**18)
    bomb = save(tmp_path, gzip.compress(JANUARY.encode()) + blank * 32, "orders.csv.gz")
    run = subprocess.run(
        [sys.executable, "-c", PEAK, save(tmp_path, JANUARY), bomb], capture_output=True, check=True
    )
    orders, megabytes = map(int, re.findall(rb"\d+", run.stdout))
    assert orders == 2
    assert megabytes < 60


def test_a_condition_shared_with_a_topic_need_not_name_a_column(tmp_path, caplog):
    options = {"layout": Layout(skip_when=["meta.test=true", "item=mug"]), "shares_conditions": True}
    assert [batch.ids for batch in in_batches(save(tmp_path, JANUARY), **options)] == [["2"]]
    assert "no column for --skip-when meta.test=true" in caplog.text
