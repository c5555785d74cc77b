import csv
import io
import json
import random
from dataclasses import replace
from decimal import Decimal
from urllib.parse import unquote

import numpy as np
import pytest

from miner import Miner, PatternSet, Query
from miner.formats.writers.patterns import render
from miner.itemsets import Itemsets
from miner.native.arrays import starts

AWKWARD = [
    "=1+1",
    "+a",
    "-b",
    "@c",
    'say "hi"',
    "a,b",
    ",",
    '","',
    "a;=cmd()",
    "a\\;-1",
    "two\nlines",
    "a\tb",
]
AWKWARD += [
    "\x1b[2J",
    "\x7f",
    "\x9b1m",
    "a\u2028b",
    "\u202egnp",
    "50%",
    "%20",
    "#UTIL: 1",
    "é",
    "🍵",
    "x" * 1000,
]


def result_of(names, count, decimals=6, seed=0):
    rng = random.Random(seed)
    items = [sorted(rng.sample(range(len(names)), rng.randint(1, min(6, len(names))))) for _ in range(count)]
    item = np.array([code for codes in items for code in codes], np.int32)

    def amounts(size):
        return np.array(
            [rng.randrange(10 ** rng.randint(1, 9)) * 10 ** rng.randint(0, 9) for _ in range(size)], np.int64
        )

    support = np.array([rng.randint(1, 1000) for _ in items], np.int64)
    sets = Itemsets(starts(np.array(list(map(len, items)), np.int64)), item, amounts(count), support)
    parts = amounts(len(item)) * np.array(rng.choices([1, -1], k=len(item)), np.int64)
    frequency = np.array([1000 * 10 ** rng.randint(0, 6) for _ in names], np.int64)
    return PatternSet(
        sets, sorted(names), frequency, decimals, Query(), Decimal(1), None, 10**9, Decimal(0), None, parts
    )


def text_of(*arguments, **keywords):
    chunks = list(render(*arguments, **keywords))
    assert all(chunk.endswith(b"\n") for chunk in chunks)
    return b"".join(chunks).decode()


def objects(text):
    return [json.loads(line, parse_float=Decimal) for line in text.splitlines()]


def test_the_three_forms():
    miner = Miner(Query(min_utility=2))
    miner.add([{"items": {"1": 1.5, "2": 2}}, {"items": {"1": 0.25}}])
    result = miner.patterns(explain=True)
    assert text_of(result, "jsonl") == (
        '{"items":["1","2"],"utility":3.5,"support":1}\n{"items":["2"],"utility":2,"support":1}\n'
    )
    assert text_of(result, "csv") == 'items,utility,support\n"[""1"",""2""]",3.5,1\n"[""2""]",2,1\n'
    assert text_of(result, "spmf") == "1 2 #UTIL: 3.5\n2 #UTIL: 2\n"
    assert text_of(result, "spmf", True).startswith("1 2 #UTIL: 3.5 #SUP: 1 #LIFT: 1 #PARTS: 1.5,2\n")


@pytest.mark.parametrize("decimals", [0, 2, 6, 12])
@pytest.mark.parametrize(
    ("names", "count"), [(AWKWARD, 3_000), (list(map(str, range(5_000))), 20), (["a"], 1)]
)
def test_every_form_reads_back(names, count, decimals):
    result = result_of(names, count, decimals)
    expected = [(list(items), utility, support) for items, utility, support in result]
    jsonl, table, spmf = (text_of(result, form) for form in ("jsonl", "csv", "spmf"))
    assert [tuple(line.values()) for line in objects(jsonl)] == expected
    rows = list(csv.reader(io.StringIO(table)))[1:]
    assert [
        (json.loads(items), Decimal(utility), int(support)) for items, utility, support in rows
    ] == expected
    pairs = [line.split("#UTIL:") for line in spmf.splitlines()]
    assert [(list(map(unquote, items.split())), Decimal(utility)) for items, utility in pairs] == [
        row[:2] for row in expected
    ]
    assert [row[1] for row in rows] == [format(utility, "f") for _, utility, _ in expected]
    assert (jsonl + table + spmf).replace("\n", "").isprintable()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("stream", [*AWKWARD, " =1", "'"])
def test_no_cell_is_a_formula(stream, separator):
    table = text_of(result_of(AWKWARD, 60), "csv", True, {"batch": 1, "stream": stream})
    cells = [cell for row in csv.reader(io.StringIO(table), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    written = next(csv.DictReader(io.StringIO(table)))["stream"]
    assert json.loads(f'"{written.removeprefix(chr(39))}"') == stream


def test_explanations():
    result = result_of(AWKWARD, 2_000)
    lines = objects(text_of(result, "jsonl", explain=True))
    assert result.lift().max() > 1e20
    assert result.lift().min() < 1e-6
    assert [float(line["lift"]) for line in lines] == pytest.approx(result.lift(), rel=1e-5, abs=0)
    assert [part * 10**6 for line in lines for part in line["parts"]] == result.parts.tolist()
    row = next(csv.DictReader(io.StringIO(text_of(result, "csv", explain=True))))
    assert {key: json.loads(cell, parse_float=Decimal) for key, cell in row.items()} == lines[0]
    with pytest.raises(ValueError, match="explain"):
        text_of(replace(result, parts=None), "jsonl", explain=True)


def test_the_largest_amounts():
    result = result_of(["a"], 2, 12)
    result.itemsets.utility[:] = 2**63 - 1, 1
    assert text_of(result, "spmf") == "a #UTIL: 9223372.036854775807\na #UTIL: 0.000000000001\n"


def test_tags_and_headers():
    result, tags = result_of(["a"], 1), {"stream": 'Le"eds', "batch": 3}
    assert text_of(result, "jsonl", tags=tags).startswith('{"stream":"Le\\"eds","batch":3,"items":["a"],')
    assert text_of(result, "csv", tags={"batch": 3}, header=False).startswith('3,"[""a""]",')


def test_an_empty_result():
    result = result_of(["a"], 0)
    assert [text_of(result, form) for form in ("jsonl", "csv", "spmf")] == ["", "items,utility,support\n", ""]
