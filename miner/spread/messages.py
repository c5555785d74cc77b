"""What a round's request and reports hold, and their form as bytes."""

import json
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from miner.common import times as clock
from miner.common.itemsets import Patterns
from miner.common.rows import Rows
from miner.errors import BadInput
from miner.ledger.filters import ItemFilter, Match, MatchKind
from miner.native.arrays import Int32Array, Int64Array
from miner.query import Filters, Query, Unmatched
from miner.ranking.chance import BINS
from miner.spread.purchases import COLUMNS, ShardPurchases
from miner.window import Span

_VERSION = 3


class Probe(NamedTuple):
    """A search of every shard, for the patterns that earn `share` of its gains: at most `depth` of them."""

    skipped: list[str]
    share: float
    depth: int | None


class RequestedPatterns(NamedTuple):
    """The patterns that every shard counts. Their items index `names`."""

    names: list[str]
    most_customers: int  # that a shard lists for one pattern, if it cannot list them all
    candidates: Patterns  # with their items in the order of their names
    sized: Patterns  # those whose orders are counted by size
    bought: Patterns  # those whose customers are listed


class ReportRequest(NamedTuple):
    serial: int
    query: Query
    explain: bool
    most_entries: int  # a shard that has no more sends its transactions
    probes: list[Probe]
    asked: RequestedPatterns
    item_filter: ItemFilter  # as all shards together resolved it in the last round

    def encode(self) -> bytes:
        head = [
            self.serial,
            self.query.as_dict(),
            self.explain,
            self.most_entries,
            self.probes,
            *self.asked[:2],
            _write_filter(self.item_filter),
        ]
        return _encode(head, [array for patterns in self.asked[2:] for array in patterns])

    @classmethod
    def decode(cls, message: bytes) -> Self:
        (serial, query, explain, most, probes, names, customers, item_filter), arrays = _decode(message)
        asked = RequestedPatterns(
            names, customers, *(_patterns(arrays[at], arrays[at + 1], names) for at in (0, 2, 4))
        )
        query, probes = Query(**query), list(map(Probe._make, probes))
        return cls(serial, query, explain, most, probes, asked, _read_filter(query, *item_filter))


class ProbeResult(NamedTuple):
    """What a probe found in one shard, candidates aside."""

    unseen: int  # the most that any other pattern earns there
    limit: str | None  # the name of the `Limit` that ran out
    is_filled: bool  # there may be more than the probe's depth
    patterns: Patterns
    utility: Int64Array


class ShardCounts(NamedTuple):
    """A shard's part of each figure. Those of all shards add up."""

    totals: Int64Array  # transactions, gains, net and entries: of what is shown, and of what is searched
    item_support: Int64Array  # for each of the request's names
    searched: Int64Array  # utility and support of each candidate
    shown: Int64Array  # the same in the window alone, under rise and fall
    parts: Int64Array  # with `explain`, for each entry of the candidates


class ShardOrders(NamedTuple):
    rows: Rows
    names: list[str]
    times: Int64Array
    customers: Int64Array
    stream_names: list[str]
    streams: Int32Array  # places among those names


class ShardReport(NamedTuple):
    serial: int
    failure: str | None  # why the request's patterns were not counted
    decimals: int
    span: Span | None
    names: list[str]  # the request's, and then others
    labels: dict[str, str]
    item_filter: ItemFilter  # as this shard resolves it, with the values of only the items that it names
    counted: ShardCounts
    common: Int64Array  # with `closed`: candidates, each with another item that all its transactions hold
    sizes: Int32Array  # histograms: of all orders, of each of the request's names, and of its patterns
    bought: ShardPurchases
    findings: list[ProbeResult]
    transactions: list[ShardOrders]  # if they were asked for: of the window, and of the one before

    def encode(self) -> bytes:
        findings = [finding[:3] for finding in self.findings]
        head = [
            *self[:3],
            _write_span(self.span),
            self.names,
            self.labels,
            _write_filter(self.item_filter),
            findings,
            [(own.names, own.stream_names) for own in self.transactions],
        ]
        found = [array for finding in self.findings for array in (*finding.patterns, finding.utility)]
        sent = [
            array for own in self.transactions for array in (*own.rows, own.times, own.customers, own.streams)
        ]
        return _encode(head, [*self.counted, self.common, _packed(self.sizes), *self.bought, *found, *sent])

    @classmethod
    def decode(cls, message: bytes) -> Self:
        (serial, failure, decimals, span, names, labels, item_filter, heads, windows), arrays = _decode(
            message
        )
        rest = iter(arrays)
        counted, common = ShardCounts._make(next(rest) for _ in ShardCounts._fields), next(rest)
        sizes, bought = _unpacked(next(rest)), _bought(*islice(rest, 3))
        findings = [
            ProbeResult(unseen, limit, is_filled, _patterns(next(rest), next(rest), names), next(rest))
            for unseen, limit, is_filled in heads
        ]
        sent = [_transactions(items, streams, *islice(rest, 6)) for items, streams in windows]
        return cls(
            serial,
            failure,
            decimals,
            _read_span(span),
            names,
            labels,
            _read_filter(Filters(), *item_filter),
            counted,
            common,
            sizes,
            bought,
            findings,
            sent,
        )


def _encode(head: list[Any], arrays: list[Any]) -> bytes:
    """A line of JSON, and then the arrays' integers, little-endian."""
    shapes = [(array.itemsize, array.shape) for array in arrays]
    line = json.dumps([_VERSION, shapes, *head], default=str).encode() + b"\n"
    return b"".join([line, *(array.astype(f"<i{array.itemsize}", copy=False).tobytes() for array in arrays)])


def _decode(message: bytes) -> tuple[list[Any], list[Any]]:
    try:
        at, arrays = message.index(b"\n") + 1, []
        version, shapes, *head = json.loads(message[:at])
        if version != _VERSION:
            raise ValueError(f"it has version {version}, and this is version {_VERSION}")
        for size, shape in shapes:
            arrays.append(np.ndarray(shape, f"<i{size}", message, at).astype(f"i{size}"))
            at += arrays[-1].nbytes
    except (ValueError, TypeError) as error:
        raise BadInput(f"a message between shards cannot be read: {error}") from None
    return head, arrays


def _patterns(start: Any, item: Any, names: list[str]) -> Patterns:
    """Kernels trust their input, so it is checked here."""
    is_sound = (start.dtype, item.dtype, start.ndim, item.ndim) == (np.int64, np.int32, 1, 1) and len(start)
    is_sound = is_sound and start[0] == 0 and start[-1] == len(item) and (np.diff(start) > 0).all()
    if not (is_sound and ((item >= 0) & (item < len(names))).all()):
        raise BadInput("a message between shards has patterns that make no sense")
    return Patterns(start, item)


def _packed(sizes: Int32Array) -> Any:
    """Without the bins that no order is in, and in as few bytes as hold the counts."""
    width = len(np.trim_zeros(sizes[0], "b")) if len(sizes) else 0
    return sizes[:, :width].astype(np.int16 if sizes[:1].max(initial=0) < 2**15 else np.int32)


def _unpacked(packed: Any) -> Int32Array:
    sizes = np.zeros((len(packed), BINS), np.int32)
    sizes[:, : packed.shape[1]] = packed
    return sizes


def _bought(purchases: Any, gains: Any, unlisted: Any) -> ShardPurchases:
    is_sound = (purchases.dtype, purchases.shape[1:], gains.shape) == (np.int64, (COLUMNS,), unlisted.shape)
    if not (is_sound and ((purchases[:, 0] >= 0) & (purchases[:, 0] < len(gains))).all()):
        raise BadInput("a message between shards has customers that make no sense")
    return ShardPurchases(purchases, gains, unlisted)


def _transactions(names: list[str], stream_names: list[str], *arrays: Any) -> ShardOrders:
    (start, item), (utility, times, customers, streams) = _patterns(arrays[0], arrays[1], names), arrays[2:]
    is_sound = utility.shape == item.shape and times.shape == customers.shape == streams.shape == (
        len(start) - 1,
    )
    if not is_sound or len(set(names)) < len(names):
        raise BadInput("a message between shards has transactions that make no sense")
    return ShardOrders(Rows(start, item, utility), names, times, customers, stream_names, streams)


def _write_filter(item_filter: ItemFilter) -> list[Any]:
    matches = {term: (by, sorted(items)) for term, (by, items) in item_filter.matches.items()}
    return [matches, item_filter.values, item_filter.unmatched]


def _read_filter(filters: Filters, matches: Any, values: dict[str, str], unmatched: list[Any]) -> ItemFilter:
    matches = {term: Match(MatchKind(by), frozenset(items)) for term, (by, items) in matches.items()}
    return ItemFilter(filters, matches, values, list(map(Unmatched._make, unmatched)))


def _write_span(span: Span | None) -> list[Any] | None:
    if span is None or isinstance(span.length, int):
        return span and [False, *span]
    ends = (None if end is None or isinstance(end, int) else clock.to_time(end) for end in span[1:3])
    return [True, span.length // clock.MILLISECOND, *ends]


def _read_span(written: list[Any] | None) -> Span | None:
    if written is None or not written[0]:
        return (written and Span(*written[1:])) or None
    after, through = (None if end is None else clock.to_datetime(end) for end in written[2:])
    return Span(timedelta(milliseconds=written[1]), after, through)
