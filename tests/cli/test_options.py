from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import pytest

from miner import BadInput, Budget, Query
from miner.options import Options
from worker.cli.options import Command, Option


@dataclass(frozen=True)
class Nested:
    query: Query = field(default=Query())
    budget: Budget = field(default=Budget(max_seconds=10))
    options: Options = field(default=Options())


def parsed(*arguments):
    got = []

    @Command
    def probe(nested: Nested, dry_run: Annotated[int, Option()] = 0):
        got.extend([nested, dry_run])

    probe.run(arguments)
    return got


def test_nested_defaults_hold_and_the_default_query_yields_to_a_threshold():
    assert parsed() == [Nested(), 0]
    nested, _ = parsed("--min-share", "1%", "--max-patterns", "5", "--window", "2h")
    assert nested.query.as_dict() == {"min_share": Decimal("0.01")}
    assert nested.budget == Budget(max_seconds=10, max_patterns=5)
    assert nested.options.window == timedelta(hours=2)


def test_every_option_is_a_variable_and_the_option_wins(monkeypatch):
    for name, value in {
        "TOP_K": "3",
        "MAX_SIZE": "9",
        "CLOSED": "true",
        "DRY_RUN": "4",
        "WINDOW": "",
    }.items():
        monkeypatch.setenv(f"IIHUM_{name}", value)
    assert parsed("--max-size", "2") == [Nested(query=Query(top_k=3, max_size=2, closed=True)), 4]


@pytest.mark.parametrize(
    ("text", "items"),
    [("green tea, loose", ("green tea, loose",)), ("a b\nc\n", ("a b", "c")), ('["a b", 7]', ("7", "a b"))],
)
def test_a_repeatable_variable_keeps_spaces_and_commas(monkeypatch, text, items):
    monkeypatch.setenv("IIHUM_EXCLUDE", text)
    assert parsed()[0].query.exclude == items
    assert parsed("--exclude", "x", "--exclude", "y z")[0].query.exclude == ("x", "y z")


def test_a_broken_list_is_named(monkeypatch):
    monkeypatch.setenv("IIHUM_EXCLUDE", "[a, b]")
    with pytest.raises(BadInput, match="IIHUM_EXCLUDE"):
        parsed()


def test_an_option_of_one_value_is_not_given_twice():
    with pytest.raises(BadInput, match="--top-k takes one value, but was given 2 times"):
        parsed("--top-k", "3", "--top-k=4")
    assert parsed("--closed", "--closed")[0].query.closed


def test_a_value_may_start_with_a_hyphen():
    assert parsed("--exclude", "-x", "--exclude", "--closed")[0].query.exclude == ("--closed", "-x")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("mine x --topk 3", "does not take '--topk'; did you mean --top-k?"),
        ("mine x --top-k", "--top-k: expected one argument"),
        ("mine x --batches 0", "--batches is 0, but must be at least 1"),
        ("mien", "there is no command 'mien'; did you mean mine?"),
    ],
)
def test_bad_words_are_named(iihum, words, said):
    assert said in iihum(*words.split(), status=2).log
