"""Reads output messages, whether they are published sets or answers. Its import loads nothing heavy."""

import json
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from miner.common.amounts import exact_places
from miner.query import Query
from miner.window import Span, parse_window
from worker.errors import Failure
from worker.protocol.encoding import SCHEMA

if TYPE_CHECKING:
    from miner.patterns import PatternSet

Message = dict[str, Any]  # amounts are `Decimal` or `int`


def loads(value: bytes) -> Any:
    return json.loads(value, parse_float=Decimal)


def read_part(value: bytes, place: str) -> Message:
    try:
        part: Message = loads(value)
        schema, *_ = part["schema"], part["stream"], part["parts"], part["patterns"], _place(part)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise Failure(f"{place} holds something other than a pattern set; check --output-topic") from None
    if schema != SCHEMA:
        raise Failure(f"{place} has schema {schema}, which this version cannot read; upgrade iihum")
    return part


def _place(part: Message) -> tuple[Any, ...]:
    """Answers can share a version, but not a time."""
    return part["epoch"], part["version"], part.get("published_at"), part["part"]


class Joiner:
    """Takes parts in the order of their topic, and gives those of a set once it has them all."""

    def __init__(self) -> None:
        self._begun: dict[str, list[Message]] = {}

    def add(self, part: Message) -> list[Message] | None:
        parts = self._begun.pop(part["stream"], [])
        if part["part"] == 1:
            parts = []
        elif not parts or _place(part) != (*_place(parts[0])[:-1], len(parts) + 1):
            return None  # compaction took the parts before it, so a newer set follows
        parts.append(part)
        if len(parts) == part["parts"]:
            return parts
        self._begun[part["stream"]] = parts
        return None


def joined(parts: list[Message]) -> Message:
    """One message with the patterns of all the parts."""
    return parts[0] | {"parts": 1, "patterns": [pattern for part in parts for pattern in part["patterns"]]}


def to_result(message: Message) -> "PatternSet":
    import numpy as np

    from miner.common.itemsets import Itemsets
    from miner.native.arrays import starts
    from miner.patterns import FAILED_TESTS, UNKNOWN_CUSTOMERS, PatternSet

    patterns, query = message["patterns"], Query(**message["query"])
    stated = patterns[0].keys() if patterns else {"utility"}
    amounts = {
        name: [Decimal(value) for p in patterns for value in (p[name] if name == "parts" else [p[name]])]
        for name in stated & {"utility", "parts", "surplus", "previous_utility"}
    }
    decimals = max((exact_places(amount) for column in amounts.values() for amount in column), default=0)
    columns: dict[str, Any] = {
        name: np.array([int(amount.scaleb(decimals)) for amount in column], np.int64)
        for name, column in amounts.items()
    }
    kinds = {"expected": float, "top_customer_share": float, "clear": bool, "previous_support": np.int64}
    columns |= {name: np.array([p[name] for p in patterns], kinds[name]) for name in stated & kinds.keys()}
    if "customers" in stated:
        counts = [UNKNOWN_CUSTOMERS if p["customers"] is None else p["customers"] for p in patterns]
        columns["customers"] = np.array(counts, np.int64)
        columns["failed_test"] = np.array([FAILED_TESTS.index(p["failed_test"]) for p in patterns], np.uint8)
    names = sorted({name for pattern in patterns for name in pattern["items"]})
    number = {name: place for place, name in enumerate(names)}
    return PatternSet(
        itemsets=Itemsets(
            starts(np.array([len(pattern["items"]) for pattern in patterns], np.int64)),
            np.array([number[name] for pattern in patterns for name in pattern["items"]], np.int32),
            columns.pop("utility"),
            np.array([pattern["support"] for pattern in patterns], np.int64),
        ),
        names=names,
        item_support=np.zeros(0, np.int64),
        decimals=decimals,
        query=query,
        min_utility=Decimal(message["min_utility"]),
        reason=message["reason"],
        transactions=message["transactions"],
        total_utility=Decimal(message["total_utility"]),
        missing=message.get("missing"),
        waiting=message.get("waiting", 0),
        window=to_span(message["window"]),
        lifts=np.array([pattern.get("lift", np.nan) for pattern in patterns], np.float64),
        labels={
            item: label
            for p in patterns
            for item, label in zip(p["items"], p.get("labels", ()), strict=False)
        },
        **columns,
    )


def to_span(window: Message | None) -> Span | None:
    if window is None:
        return None
    ends = [window.get(name) for name in Span._fields[1:]]
    ends = [datetime.fromisoformat(end) if isinstance(end, str) else end for end in ends]
    return Span(parse_window(str(window["length"])), *ends)


class Summary(NamedTuple):
    """What is said about a whole result where only its first patterns are shown or sent."""

    patterns: int
    clear: int
    bought_once: int
    commonest: str | None  # the item in most patterns that was not asked for
    commonest_label: str | None
    commonest_patterns: int


def summarize(result: "PatternSet") -> Summary:
    import numpy as np

    _, item, _, support = result.itemsets
    asked, counts = {*result.query.include, *result.query.include_any}, np.bincount(item)
    leaders = np.argsort(-counts, kind="stable")[: len(asked) + 1].tolist()
    name, count = next(
        ((result.names[n], int(counts[n])) for n in leaders if result.names[n] not in asked), (None, 0)
    )
    return Summary(
        patterns=len(result),
        clear=0 if result.clear is None else int(result.clear.sum()),
        bought_once=int(np.count_nonzero(support == 1)),
        commonest=name,
        commonest_label=name and result.labels.get(name, name),
        commonest_patterns=count,
    )
