"""The default query on real shops, and what a query means."""

from datetime import date
from decimal import Decimal
from itertools import pairwise
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from miner import BadInput, Miner, Query, read
from tests.baskets import messages
from tests.data import data_file
from tests.oracle import Order, trial


@pytest.mark.parametrize(
    ("name", "utility"), [("online_retail.csv.gz", None), ("journey_lines.parquet", "net_sales")]
)
def test_a_shops_bundles_are_the_same_whole_and_in_50_batches_and_their_figures_are_right(name, utility):
    data, whole, stepwise = read(data_file(name), utility_column=utility), Miner(), Miner()
    whole.add(data)
    for step in range(50):
        stepwise.add(data[len(data) * step // 50 : len(data) * (step + 1) // 50])
        if step >= 48:  # so that the last answer is a refresh
            stepwise.patterns()
    result = whole.patterns()
    assert result.to_arrow() == stepwise.patterns().to_arrow()
    assert result.clear.tolist() == [True] * 100
    start, item, amount = (column.tolist() for column in data.rows)
    customers = [None] * len(data) if data.customers is None else data.customers.tolist()
    orders = [
        Order({data.names[item[entry]]: amount[entry] for entry in range(*ends)}, customer)
        for ends, customer in zip(pairwise(start), customers, strict=True)
    ]
    pair = next(pattern for pattern in result if len(pattern.items) == 2)
    assert (pair.expected, pair.customers, pair.top_customer_share, None) == trial(pair.items, orders)


@pytest.mark.parametrize(
    ("given", "in_force"),
    [
        ({}, ("surplus", 100, 2, 3, 2, 2)),
        ({"rank": "utility"}, ("utility", 100, 2, 3, 2, None)),
        ({"top_k": 5}, ("utility", 5, None, None, None, None)),
        ({"rank": "loss", "top_k": 5, "max_repeats": 0}, ("loss", 5, 2, 3, 2, 0)),
        ({"rank": "surplus", "min_utility": 9}, ("surplus", 100, 2, 3, 2, 2)),
        ({"include": [*"abc"], "min_support": 0.015}, ("surplus", 100, 2, 4, "1.5%", 2)),
    ],
)
def test_the_defaults_of_a_ranking(given, in_force):
    query = Query(**given)
    names = "rank", "top_k", "min_size", "max_size", "min_support", "max_repeats"
    assert tuple(getattr(query, name) for name in names) == in_force
    assert Query(**query.as_dict()) == query


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rank": "lift"}, "one of utility, surplus"),
        ({"min_support": 2.5}, "share such as 1%"),
        ({"min_support": "101%"}, "share such as 1%"),
        ({"max_repeats": -1}, "at least 0"),
        ({"since": "last week"}, "such as 2027-03-01"),
        ({"since": "2020-02-01", "until": "2020-02-01"}, "not after since"),
        ({"include_any": ["a", "b"], "exclude": ["b"]}, "both"),
    ],
)
def test_a_bad_query_is_named(given, message):
    with pytest.raises(BadInput, match=message):
        Query(**given)


def test_a_period_is_in_the_given_zone_unless_it_states_its_own():
    query = Query(since=date(1970, 1, 2), until="1970-01-03T00:00Z")
    assert query.period == (86_400_000, 172_800_000)
    assert query.in_zone(ZoneInfo("Asia/Tokyo")).period == (54_000_000, 172_800_000)


@pytest.fixture
def result():
    miner = Miner()
    miner.add(messages([{"1": 2, "2": 0.5}] * 20 + [{"3": 1, "4": 1}] * 50 + [{"5": 1, "6": 4}] * 2))
    return miner.patterns(explain=True).labelled({"1": "<b>Tea</b>", "2": "Mi\x1blk"})


def test_a_frame_has_labels_measures_and_parts(result):
    table = result.to_arrow()
    assert " ".join(table.column_names) == (
        "items labels utility support lift expected surplus clear "
        "customers top_customer_share failed_test parts"
    )
    assert table["parts"].to_pylist() == [[40, 10], [50, 50], [2, 8]]
    assert table["clear"].to_pylist() == [True, False, False]
    assert table["failed_test"].to_pylist() == [None, "chance", "support"]
    assert table["surplus"][0].as_py() == result[0].surplus == Decimal("36.111111")
    frame = pd.DataFrame.from_arrow(result.to_arrow(floats=True))
    assert frame.nlargest(1, "utility")["utility"].tolist() == [100.0]


def test_a_result_prints_briefly_and_names_stay_text(result):
    assert repr(result).splitlines() == [
        "<PatternSet of 3 patterns by surplus in 72 transactions>",
        "labels                   utility  support  expected  surplus  clear  customers  failed_test",
        "<b>Tea</b> + 'Mi\\x1blk'    50.00       20       5.6    36.11    yes         20            -",
        "3 + 4                     100.00       50      34.7    30.56     no         50       chance",
        "5 + 6                      10.00        2       0.1     9.72     no          2      support",
    ]
    assert "<td>&lt;b&gt;Tea&lt;/b&gt; + " in result._repr_html_()
