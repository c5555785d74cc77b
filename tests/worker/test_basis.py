"""A worker counts as its group has, or refuses."""

from datetime import timedelta

import pytest

from miner.catalog import Catalog
from miner.view import View
from tests.worker.shard import Led
from worker.errors import Failure

TEA = {"items": {"tea": 200}}


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"amount_scale": "0.01"}, "--amount-scale 0.01"),
        ({"window": 1000}, "--window 1000"),
        ({"gross": True}, "--gross"),
        ({"count": True}, "--count"),
        ({"profits": {"tea": 1}}, "--profits"),
        ({"id_field": "number"}, "--id-field number"),
        ({"time_field": ""}, "--time-field ''"),
        ({"skip_when": ("test=true",)}, "--skip-when test=true"),
        ({"timezone": "Europe/Paris"}, "--timezone Europe/Paris"),
        ({"on_duplicate": "replace"}, "--on-duplicate replace"),
    ],
)
def test_other_rules_need_reconfigure_once_anything_is_counted(given, named):
    Led(Led(**given).count(b"nonsense"))
    led = Led(**given).count(TEA)
    with pytest.raises(Failure, match=rf"with {named}.*without.*--reconfigure"):
        Led(led)
    Led(led, **given)
    led = Led(Led(led, reconfigure=True))
    with pytest.raises(Failure, match=named):
        Led(led, **given)


def test_queries_and_a_catalogs_contents_and_the_spelling_of_a_rule_change_freely():
    led = Led(amount_scale=0.01, catalog=Catalog({"tea": {"label": "Tea"}}), skip_when=("a=1", "b=2")).count(
        TEA
    )
    catalog = Catalog({"tea": {"label": "Green tea"}})
    led = Led(
        led, amount_scale="0.010", catalog=catalog, skip_when=("b=2", "a=1"), top_k=1, max_amount=5
    ).count()
    assert led.latest()["default"]["patterns"] == [
        {"items": ["tea"], "labels": ["Green tea"], "utility": 2, "support": 1}
    ]


def test_a_longer_view_is_simply_added_and_taking_it_away_needs_consent():
    hour, day = View(name="hour", window=timedelta(hours=1)), View(name="day", window=timedelta(days=1))
    led = Led(Led(views=(hour,)).count(TEA), views=(hour, day))
    Led(led, views=(day,))
    with pytest.raises(Failure, match="--shorten-window"):
        Led(led, views=(hour,))
    with pytest.raises(Failure, match="--reconfigure"):
        Led(led)
    Led(led, views=(hour,), shorten_window=True)


@pytest.mark.parametrize("wrong", [{"stream_field": "shop"}, {"decimals": 0, "lines": True}, {"keyed": True}])
def test_a_group_that_has_counted_nothing_may_read_its_input_in_another_way(wrong):
    order = TEA | {"store": "north"}
    led = Led(**wrong, top_k=1).count(order)
    assert len(led.rejected()) == 1
    assert Led(led, stream_field="store", top_k=1).count(order).latest()["north"]["transactions"] == 1
