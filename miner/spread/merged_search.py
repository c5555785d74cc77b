"""A search of all shards: it answers from the latest round's reports, and plans the next round."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from miner.common.itemsets import Itemsets, Patterns
from miner.engine.collector import Collector
from miner.engine.contract import Deadline, Found, Goal, Limit
from miner.engine.numbering import Numbering
from miner.engine.selection import empty, join, names_added, take
from miner.ledger.store import Store
from miner.native.arrays import BoolArray, Int32Array, Int64Array
from miner.ranking.goals import admitted
from miner.spread.candidates import Candidates
from miner.spread.messages import Probe, ProbeResult, ShardReport

# The shards' bars add up to this much of the cutoff. The gap lets a rising pattern become a candidate
# before it can enter, so that the usual refresh takes one round. It narrows if many patterns are in it.
_FIRST_RATIO, _MIN_RATIO, _MAX_RATIO = 0.97, 0.75, 0.99
# A shard lists too few or too many patterns at these times the number that is needed, plus the spare ones.
_TOO_FEW, _TOO_MANY, SPARE_PATTERNS = 2, 6, 2_000
_DEEPER = 4
_KEPT = 0.9  # of a shard's bar: a candidate that is under it in every shard can go

_Key = tuple[int, ...]  # a goal's skipped items


@dataclass
class _ProbePlan:
    depth: int | None
    share: float
    ratio: float = _FIRST_RATIO


class _ProbeResults:
    """All shards' findings for one probe, joined."""

    def __init__(
        self, plan: _ProbePlan, findings: Sequence[ProbeResult], items: Sequence[Int32Array]
    ) -> None:
        self.plan, self.findings = plan, findings
        self.unseen = np.array([finding.unseen for finding in findings])
        numbering = Numbering()
        numbers = [
            numbering.number(Patterns(finding.patterns.start, item))
            for finding, item in zip(findings, items, strict=True)
        ]
        most = np.full(numbering.count, self.unseen.sum())
        for finding, own in zip(findings, numbers, strict=True):
            most[own] += finding.utility - finding.unseen
        self.others = Itemsets(*numbering.listed(), most, most)  # each with the most that it can earn in all


class MergedSearch:
    def __init__(self, store: Store, candidates: Candidates) -> None:
        self._store, self._candidates = store, candidates
        self._plans: dict[_Key, _ProbePlan] = {}
        self._results: dict[_Key, _ProbeResults] = {}
        self._next: dict[_Key, _ProbePlan] = {}
        self._promoted: list[Itemsets] = []
        self._wanted: BoolArray = np.zeros(0, np.bool_)
        self.can_go_on = True

    def probes(self) -> list[Probe]:
        text = self._candidates.names.text
        return [
            Probe([text[item] for item in skipped], plan.share, plan.depth)
            for skipped, plan in self._plans.items()
        ]

    def begin(self, reports: Sequence[ShardReport]) -> None:
        names, self._results = self._candidates.names, {}
        for index, (key, plan) in enumerate(self._plans.items()):
            findings = [report.findings[index] for report in reports]
            items = [names_added(names, r.names, r.findings[index].patterns.item) for r in reports]
            self._results[key] = _ProbeResults(plan, findings, items)
        self._next, self._promoted, self.can_go_on = {}, [], False
        self._wanted = np.zeros(len(self._candidates), np.bool_)

    def discard_findings(self) -> None:
        """The shards searched under another filter than the one in force, so they must search again."""
        self._results = {}

    def __call__(self, goal: Goal, deadline: Deadline) -> Found:
        key, candidates = goal.skipped, self._candidates
        known = candidates.itemsets
        has_items = admitted(known, goal._replace(min_support=0))
        passes = (
            (known.support >= goal.min_support) & (known.utility >= goal.threshold) & candidates.is_closed
        )
        chosen, collector = (
            np.flatnonzero(has_items & passes),
            Collector(self._store, goal._replace(closed=False)),
        )
        collector.add(take(known, chosen), chosen, deadline)
        collector.trim()
        if not (results := self._results.get(key)):
            depth = goal.top_k and 2 * goal.top_k
            self._plan(key, _ProbePlan(depth, _FIRST_RATIO * collector.bar / self._store.gains))
            self.can_go_on = True
            return Found(empty(), self._store.gains + 1)
        is_above = candidates.utilities > _KEPT * results.unseen[:, None]
        self._wanted |= has_items & is_above.any(axis=0)
        self._plan(key, self._tuned(results, goal, collector.bar, len(chosen), is_above[:, has_items]))
        found = collector.finish(int(results.others.utility.max(initial=results.unseen.sum())) + 1)
        limits = [Limit[finding.limit] for finding in results.findings if finding.limit]
        return found._replace(limit=limits[0]) if limits and found.limit is Limit.TIME else found

    def finish(self, is_complete: bool, goal: Goal | None) -> Limit | None:
        """Settle the next round's probes and candidates. Returns the limit that prevents more, if any."""
        candidates, promoted = self._candidates, join(self._promoted)
        # An incomplete ranking has not come to its later layers, but will again.
        self._plans = self._next if is_complete else self._plans | self._next
        if is_complete and len(candidates) > np.count_nonzero(self._wanted) * 3 // 2 + SPARE_PATTERNS:
            candidates.keep(self._wanted)
        entries = int(np.diff(promoted.start) @ np.diff(promoted.start)) if goal else 0  # with remainders
        if goal and (
            len(candidates) + len(promoted.utility) > goal.max_patterns or entries > 8 * goal.max_entries
        ):
            self.can_go_on = False
            return Limit.MEMORY
        candidates.add(promoted)
        return None

    def _tuned(
        self, results: _ProbeResults, goal: Goal, cutoff: int, passing: int, is_above: BoolArray
    ) -> _ProbePlan:
        """Promote the patterns that could soon enter, and set the bars under the cutoff."""
        plan, others = results.plan, results.others
        near: Int64Array = np.flatnonzero(others.utility >= cutoff * (1 + plan.ratio) / 2)
        near = near[np.argsort(-others.utility[near])[: goal.max_patterns + 1]]
        self._promoted.append(take(others, near))
        listed = int(is_above.sum(axis=1).max()) + max(len(finding.utility) for finding in results.findings)
        needed, ratio, depth = min(passing, goal.top_k or passing) or len(near), plan.ratio, plan.depth
        if listed < _TOO_FEW * needed + SPARE_PATTERNS:
            ratio = max(ratio - 0.04, _MIN_RATIO)
        elif listed > _TOO_MANY * needed + SPARE_PATTERNS:
            ratio = min((1 + ratio) / 2, _MAX_RATIO)
        is_short = goal.top_k and passing < goal.top_k
        is_shallow = results.unseen.sum() > cutoff * (1 + ratio) / 2 and not (
            is_short and len(near) > passing
        )
        if depth and is_shallow and any(finding.is_filled for finding in results.findings):
            depth = min(_DEEPER * depth, goal.max_patterns * _DEEPER)
        share = ratio * cutoff / self._store.gains
        is_limited = any(finding.limit for finding in results.findings)
        is_lower = share < plan.share and results.unseen.sum() >= cutoff and not is_limited
        self.can_go_on |= bool(is_lower or depth != plan.depth or (others.utility[near] >= cutoff).any())
        return _ProbePlan(depth, share, ratio)

    def _plan(self, key: _Key, plan: _ProbePlan) -> None:
        """Of two goals for the same items, the one that needs more decides."""
        other = self._next.get(key, plan)
        depth = plan.depth and other.depth and max(plan.depth, other.depth)
        self._next[key] = _ProbePlan(depth, min(plan.share, other.share), max(plan.ratio, other.ratio))
