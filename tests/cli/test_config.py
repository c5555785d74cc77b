from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest

from miner import BadInput, Query
from miner.options import Options
from miner.view import View
from worker.cli.options import Command, Option

VIEWS = """
top-k = 7
[views.hour]
window = "1h"
top-k = 3
[views.chain]
total = true
level = "category"
"""


@dataclass(frozen=True)
class Chosen:
    query: Query = field(default=Query())
    options: Options = field(default=Options())
    views: tuple[View, ...] = ()


@pytest.fixture
def chosen(tmp_path):
    def read(text, *words):
        got = []

        @Command
        def probe(settings: Chosen, view: Annotated[str | None, Option()] = None):
            got.append(settings)

        (tmp_path / "shop.toml").write_text(text)
        probe.run(["--config", str(tmp_path / "shop.toml"), *words])
        return got[0]

    return read


def test_keys_are_options_and_yield_to_variables_and_options(chosen, monkeypatch):
    text = "\ufeffmin-utility = 0.10000000000000000001\ntop-k = 1\nmin-size = 1\nclosed = true\n"
    text += 'exclude = ["a", 7]'
    query = {"min_utility": Decimal("0.10000000000000000001"), "closed": True}
    assert chosen(text).query == Query(**query, top_k=1, min_size=1, exclude=["a", "7"])
    for name, value in {"TOP_K": "2", "MIN_SIZE": "2", "EXCLUDE": "b"}.items():
        monkeypatch.setenv(f"IIHUM_{name}", value)
    assert chosen(text, "--top-k", "3").query == Query(**query, top_k=3, min_size=2, exclude=["b"])


def test_a_view_inherits_what_it_does_not_say(chosen):
    assert chosen(VIEWS, "--window", "9").views == (
        View(name="hour", query=Query(top_k=3), window=timedelta(hours=1)),
        View(name="chain", query=Query(top_k=7), window=9, level="category", total=True),
    )


def test_options_refine_the_view_that_is_picked(chosen):
    settings = chosen(VIEWS, "--view", "hour", "--top-k", "5")
    assert settings.views == (View(name="hour", query=Query(top_k=5), window=timedelta(hours=1)),)
    with pytest.raises(BadInput, match="no view 'day'; it has 'hour', 'chain'"):
        chosen(VIEWS, "--view", "day")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("top_k = 3", "shop.toml: unknown key 'top_k'; did you mean top-k"),
        ("config = 'other.toml'", "unknown key 'config'"),
        ("[views.a]\ndecimals = 2", "view a: unknown key 'decimals'. A view takes"),
        ("[views.a]\nwindow = 'soon'", "view a: window is 'soon'"),
        ("[views.a]\nwindow = 0", "view a: window is 0"),
        ("[views.a]\ntop-k = 0", "view a: top-k is 0"),
        ("[views.'a b']", "view is 'a b'"),
        ("[[views]]", "each view must be a table"),
        ("top-k = [1, 2]", "top-k takes one value"),
        ("exclude = true", "exclude has the wrong kind of value"),
        ("closed = 'maybe'", "closed is 'maybe', but must be true or false"),
        ("top-k = 1\ntop-k = 2\n", "cannot be read as TOML.*line 2"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(chosen, text, said):
    with pytest.raises(BadInput, match=said):
        chosen(text)


def test_one_file_serves_every_command(iihum, tmp_path):
    path = tmp_path / "shop.toml"
    path.write_text('brokers = "kafka:9092"\ntop-k = 2\nformat = "jsonl"')
    assert len(iihum("mine", "examples/orders.csv", "--config", path).lines) == 2
