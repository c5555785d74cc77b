"""The public data sets give their known answers."""

import shlex

import pytest

from tests.data import data_file, digest, expected_rows
from tests.shop import triples


@pytest.mark.parametrize("batches", [1, 5])
@pytest.mark.parametrize(
    "row", expected_rows(), ids=lambda row: f"{row['file']} {row['options'].split()[-1]}"
)
def test_expected_answer(iihum, row, batches):
    options = shlex.split(row["options"])
    patterns = iihum(
        "mine", data_file(row["file"]), *options, "--batches", batches, "--format", "jsonl"
    ).lines
    assert (len(patterns), digest(triples(patterns))) == (int(row["patterns"]), row["digest"])


def test_a_table_by_utility_of_a_real_export_points_past_postage(iihum):
    table = iihum("mine", data_file("online_retail.csv.gz"), "--rank", "utility").output
    assert table.startswith("100 patterns in 25,900 transactions worth 9,747,747.934\n")
    assert "JUMBO BAG RED RETROSPOT + DOTCOM POSTAGE" in table
    assert "DOTCOM POSTAGE is in 100 of 100 patterns. To leave it out, add --exclude DOT" in table


@pytest.mark.parametrize(
    "command", [["mine"], ["demo", "--rate", "1e9", "--rows", "100"]], ids=["mine", "demo"]
)
def test_a_table_by_utility_of_real_baskets_is_complete(iihum, command):
    last = iihum(*command, data_file("journey.txt.gz"), "--rank", "utility").output.rpartition("== ")[2]
    assert "100 patterns in 155,370 transactions" in last
    assert "\n  1  777,955   1,906" in last


def test_a_cliff_gives_the_exact_answer_or_an_honest_part(iihum):
    bms = data_file("bms.txt.gz")
    known = iihum("mine", bms, "--min-share", "1.9%", "--format", "jsonl").lines
    ran = iihum("mine", bms, "--min-share", "1%", "--max-seconds", "1", "--format", "jsonl", status=3)
    stated = float(ran.log.rpartition("pattern that earns ")[2].split()[0].replace(",", ""))
    assert "--max-seconds 1" in ran.log
    assert ran.lines[: len(known)] == [pattern for pattern in known if pattern["utility"] >= stated]
    assert all(pattern["utility"] >= stated for pattern in ran.lines)
