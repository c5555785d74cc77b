"""Reads output messages, whether they are published sets or answers. Its import loads nothing heavy."""

import json
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from miner.common.amounts import exact_places
from miner.query import BundleQuery, Query, RulesQuery, Unmatched
from miner.window import Span, parse_window
from worker.errors import Failure
from worker.protocol.encoding import SCHEMA

if TYPE_CHECKING:
    from miner.patterns import PatternSet
    from miner.result import Result

Message = dict[str, Any]  # amounts are `Decimal` or `int`
LISTS = (
    "patterns",
    "rules",
    "periods",
    "streams",
    "members",
)  # the fields whose rows are shared out over parts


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
    """One message with the rows of all the parts. Suggestions come whole."""
    if "parts" not in parts[0]:
        return parts[0]
    lists = {name: [row for part in parts for row in part[name]] for name in LISTS if name in parts[0]}
    return parts[0] | {"parts": 1, **lists}


def to_result(message: Message) -> "PatternSet":
    import numpy as np

    from miner.common.itemsets import Itemsets
    from miner.patterns import FAILED_TESTS, PatternSet, column_names
    from miner.result import read_table

    patterns = message["patterns"]
    about = _about(message, Query(**message["query"]), patterns)
    known = column_names(about["query"], "json", has_labels=False, is_explained=True)
    stated = patterns[0].keys() & known if patterns else ["items", "utility", "support"]
    columns = {own.name: own.values for own in read_table(stated, patterns, about["decimals"]).columns}
    start, item, names, *_ = columns.pop("items")
    if "failed_test" in columns:
        columns["failed_test"] = np.array(
            list(map(FAILED_TESTS.index, columns["failed_test"].words)), np.uint8
        )
    if "parts" in columns:
        columns["parts"] = columns["parts"].entries
    return PatternSet(
        itemsets=Itemsets(start, item, columns.pop("utility"), columns.pop("support")),
        names=names,
        item_support=np.zeros(0, np.int64),
        min_utility=Decimal(message["min_utility"]),
        lifts=columns.pop("lift", np.full(len(patterns), np.nan)),
        labels=dict(pair for p in patterns for pair in zip(p["items"], p.get("labels", ()), strict=False)),
        **columns,
        **about,
    )


def to_answer(message: Message) -> "Result":
    """Patterns, rules or a bundle, whichever the message has."""
    from miner.bundles import BUNDLE_COLUMNS, RULE_COLUMNS, Bundle, Rules
    from miner.patterns import column_names
    from miner.result import read_table

    if "patterns" in message:
        return to_result(message)
    kind = RulesQuery if "rules" in message else BundleQuery
    asked = kind(**{name: value for name, value in message["query"].items() if name not in kind.FILTERS})
    rows = [row for name in LISTS for row in message.get(name, ())]
    about = _about(message, query := asked.filters(message["query"]), rows)
    if isinstance(asked, RulesQuery):
        labels = {row[side]: row[f"{side}_label"] for row in rows for side in RULE_COLUMNS[:2]}
        return Rules(read_table(RULE_COLUMNS, rows, about["decimals"]), asked, labels=labels, **about)
    own = {name: message[name] for name in [*column_names(query, "json", "labels" in message, False), "lift"]}
    pattern = to_result(message | {"query": query.as_dict(), "min_utility": 0, "patterns": [own]})
    lists = {
        name: read_table(names, message[name], about["decimals"]) for name, names in BUNDLE_COLUMNS.items()
    }
    return Bundle(pattern, lists, asked, message["filtered_out"], labels=pattern.labels, **about)


def _about(message: Message, query: Query, rows: list[Message]) -> dict[str, Any]:
    """The fields that every `Result` has, with as many decimals as the rows' amounts need."""
    amounts = [row.get(name, 0) for row in rows for name in ("utility", "surplus", "previous_utility")]
    amounts += [part for row in rows for part in row.get("parts", ())]
    return {
        "decimals": max((exact_places(Decimal(amount)) for amount in amounts), default=0),
        "query": query,
        "level": message.get("level"),
        "reason": message["reason"],
        "transactions": message["transactions"],
        "total_utility": Decimal(message["total_utility"]),
        "missing": message.get("missing"),
        "unmatched": [Unmatched(**one) for one in message.get("unmatched", ())],
        "waiting": message.get("waiting", 0),
        "window": to_span(message["window"]),
    }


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
    leaders = ((result.names[n], int(counts[n])) for n in np.argsort(-counts, kind="stable") if counts[n])
    others = (one for one in leaders if asked.isdisjoint([one[0], result.labels.get(one[0])]))
    name, count = next(others, (None, 0))
    return Summary(
        patterns=len(result),
        clear=0 if result.clear is None else int(result.clear.sum()),
        bought_once=int(np.count_nonzero(support == 1)),
        commonest=name,
        commonest_label=name and result.labels.get(name, name),
        commonest_patterns=count,
    )
