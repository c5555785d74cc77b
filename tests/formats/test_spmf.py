import gzip
import io
import logging
import random
import sys
from decimal import ROUND_HALF_EVEN, Decimal

import pytest

from miner import BadInput, read
from miner.batch import NO_TIME
from miner.formats import input_file
from miner.formats.limits import MAX_ITEMS, MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from tests.formats.saved import baskets, save

CLEAN = "1 2 3:60:10 20 30\n2 007:-5:2.5 -7.5\n7:1:1\n"
EXPECTED = [{"1": 10, "2": 20, "3": 30}, {"2": Decimal("2.5"), "007": Decimal("-7.5")}, {"7": 1}]

SAME = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "spaces": "  " + CLEAN.replace(" ", "  ").replace(":", " : ").replace("\n", " \n"),
    "tabs": CLEAN.replace(" ", "\t"),
    "no-break spaces": CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
    "comments": "# a, b; c\n% 1:2:3\n@CONVERTED_FROM_TEXT\n\n" + CLEAN.replace("\n", "\n \n#\n"),
    "wrong totals": "1 2 3:999:10 20 30\n2 007::2.5 -7.5\n7:x:1\n",
    "repeats, unsorted": "3 1 2 1:0:30 4 20 6\n007 2:0:-7.5 2.5\n7 7:0:2 -1\n",
    "exponents": "1 2 3:0:1e1 +2.0E+1 300e-1\n2 007:0:.25e1 -7.50\n7:0:1.\n",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip, joined": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
}


@pytest.mark.parametrize("way", SAME)
def test_each_way_of_saving_gives_the_same_baskets(way, tmp_path):
    assert baskets(read(save(tmp_path, SAME[way], "baskets.txt"))) == EXPECTED


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"])))
    assert baskets(read("-")) == EXPECTED


def test_an_empty_file_has_no_transactions(tmp_path):
    assert len(read(save(tmp_path, "", "baskets.txt"))) == 0


def test_labels_and_times(tmp_path):
    batch = read(save(tmp_path, "@ITEM=1=crème = cream \r\n1:1:1:1291191960\n1:1:1\n1:1:1:0\n", "a.txt"))
    assert batch.labels == {"1": "crème = cream"}
    assert batch.times.tolist() == [1_291_191_960_000, NO_TIME, 0]


def test_two_spellings_of_a_name_are_one_item(tmp_path):
    assert baskets(read(save(tmp_path, "caf\u00e9 cafe\u0301:3:1 2\n", "a.txt"))) == [{"café": 3}]


def test_amounts_in_cents(tmp_path):
    path = save(tmp_path, "1:5:5\n", "a.txt")
    assert baskets(read(path, amount_scale="0.01")) == [{"1": Decimal("0.05")}]
    with pytest.raises(BadInput, match="power of ten"):
        read(path, amount_scale=2)


BAD = {
    "1 2 3": "not items:total:utilities",
    "1 2:3": "not items:total:utilities",
    ":3:": "not items:total:utilities",
    "1 2:3:1": "one utility for each item",
    "1 2:3:1 2 3": "one utility for each item",
    "1 2:3:1:2": "one utility for each item",
    "1 2:3:1 NaN": '"NaN", which is not a number',
    "1 2:3:1 2,5": '"2,5", which is not a number',
    "1 2:3:1 -": '"-", which is not a number',
    "1:3:1e999999": '"1e999999", which is over the limit',
    "1:3:-1000000000.000001": "over the limit of 1000000000",
    "1:3:" + "9" * 40: "over the limit",
    "1:3:3:noon": 'the time is "noon"',
    "x" * (MAX_NAME_LENGTH + 1) + ":1:1": "longer than the limit",
    "1 " * (MAX_ITEMS + 1) + ":1:" + "1 " * (MAX_ITEMS + 1): "more items than the limit",
}


@pytest.mark.parametrize("line", BAD, ids=lambda line: line[:20])
def test_a_bad_line_is_named_or_skipped(line, tmp_path, caplog):
    path = save(tmp_path, f"# top\r\n1:1:1\r\n\r\n{line}\r\n2:2:2\r\n", "a.txt")
    with pytest.raises(BadInput, match=f"a.txt line 4: .*{BAD[line]}.*--skip-bad-rows"):
        read(path)
    with caplog.at_level(logging.WARNING):
        assert baskets(read(path, skip_bad_rows=True)) == [{"1": 1}, {"2": 2}]
    assert "Skipped 1 bad row;" in caplog.text


def test_repeats_that_overflow_are_refused(tmp_path):
    with pytest.raises(BadInput, match=r"order 1: .*64 bits"):
        read(save(tmp_path, "1 " * 19_000 + ":0:" + "999999999 " * 19_000, "a.txt"))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(BadInput, match="a line that is over the limit"):
        read(save(tmp_path, gzip.compress(b"1 " * MAX_MESSAGE_BYTES, 1), "a.txt"))


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:12] + b"\xff" * 9 + data[21:]])
def test_a_damaged_gzip_is_refused(damage, tmp_path):
    with pytest.raises(BadInput, match="cannot be read"):
        read(save(tmp_path, damage(SAME["gzip"]), "a.txt.gz"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"nothing\.txt cannot be read: No such file"):
        read(tmp_path / "nothing.txt")


@pytest.mark.parametrize("decimals", [0, 2, 6, 12])
def test_random_files_agree_with_decimal_arithmetic(decimals, tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "BLOCK", 1000)
    rng = random.Random(decimals)
    names = [
        rng.choice(["", "0", "product-", "a-very-long-product-"]) + str(number) for number in range(9000)
    ]
    lines, expected = [], []
    for _ in range(3000):
        items = rng.choices(names, k=rng.randint(1, 8))
        amounts = [
            f"{rng.choice(['', '-'])}{rng.randrange(10 ** rng.randint(1, 3))}"
            + rng.choice(
                ["", ".5", ".125", ".0000005", ".00000050001", f".{rng.randrange(10**14)}", "e-2", ".5E1"]
            )
            for _ in items
        ]
        lines.append(f"{' '.join(items)}:0:{' '.join(amounts)}" + rng.choice(["\n", "\r\n", "\r"]))
        expected.append(basket := dict.fromkeys(items, 0))
        for item, amount in zip(items, amounts, strict=True):
            basket[item] += Decimal(amount).quantize(Decimal(10) ** -decimals, ROUND_HALF_EVEN)
    path = save(tmp_path, "".join(lines), "a.txt")
    assert baskets(read(path, decimals=decimals)) == expected
    with pytest.raises(BadInput, match="line 3001:"):
        read(save(tmp_path, "".join(lines) + "bad", "a.txt"))
