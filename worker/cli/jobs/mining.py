"""Feeds a file's transactions to a miner for each stream."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import pairwise

from miner.batch import Batch
from miner.errors import BadInput
from miner.formats.writers.columns import Tags
from miner.history.admission import name_transaction
from miner.miner import Miner
from miner.native.arrays import Int64Array
from miner.options import Options
from miner.patterns import PatternSet
from miner.query import Budget, Query
from worker.cli.jobs.streams import chosen_streams
from worker.cli.output.progress import progress
from worker.cli.output.wording import counted
from worker.cli.terminal import say, stop_on_signals


def warn_of_unknown_items(data: Batch, query: Query) -> None:
    named = {*query.include, *query.exclude}
    for item in sorted(named.difference(data.names) if named else ()):
        codes = (code for code, label in (data.labels or {}).items() if label.casefold() == item.casefold())
        near = next((name for name in data.names if name.casefold() == item.casefold()), next(codes, None))
        say(f"warning: no transaction holds {item!r}" + (f"; did you mean {near!r}?" if near else ""))


class Mining:
    """One run of `iihum mine`, and the count of what became of its transactions."""

    def __init__(self, query: Query, budget: Budget, options: Options, engine: str, skip_bad: bool) -> None:
        self._query, self._budget, self._options, self._engine = query, budget, options, engine
        self._skip_bad = skip_bad
        self._left_out: Counter[str] = Counter()
        self._counters: Counter[str] = Counter()

    def run(
        self, data: Batch, only: str | None, batches: int, each: bool, explain: bool
    ) -> Iterator[tuple[Tags, PatternSet]]:
        """The result of each stream: after its last batch, or after `each` one."""
        warn_of_unknown_items(data, self._query)
        for stream, rows in chosen_streams(data, only).items():
            miner = Miner(self._query, engine=self._engine, budget=self._budget, **asdict(self._options))
            tags: Tags = {} if stream is None else {"stream": stream}
            count = max(1, min(batches, len(rows)))
            pieces = [rows[a:b] for a, b in pairwise(len(rows) * n // count for n in range(count + 1))]
            for number, step in enumerate([[piece] for piece in pieces] if each else [pieces], 1):
                self._count(miner, data, step)
                result = self._search(miner, each, explain)
                yield {**tags, "batch": number} if each else tags, result
            work = {name: count for name, count in asdict(miner.work).items() if isinstance(count, int)}
            self._counters.update((work if self._engine == "iihum" else {}) | miner.counters)

    def _search(self, miner: Miner, standing: bool, explain: bool) -> PatternSet:
        with progress("Searching", self._budget.max_seconds, against_clock=True):
            with stop_on_signals() as stop:
                search = miner.patterns if standing else partial(miner.mine, self._query)
                result = search(stop=stop, explain=explain)
            if stop.is_set():
                raise KeyboardInterrupt
            return result

    def _count(self, miner: Miner, data: Batch, pieces: list[Int64Array]) -> None:
        with progress("Counting", sum(map(len, pieces))) as bar:
            for rows in pieces:
                outcome = miner.accept(data if len(rows) == len(data) else data[rows])
                if outcome.rejections and not self._skip_bad:
                    first = outcome.rejections[0]
                    raise BadInput(
                        f"{name_transaction(data, int(rows[first.row]))}: {first.detail}. "
                        "--skip-bad-rows leaves out such transactions"
                    )
                self._left_out.update(f"rejected as {rejection.reason}" for rejection in outcome.rejections)
                self._left_out["that came twice"] += outcome.duplicates
                bar.done += len(rows)

    def report(self, counters: bool) -> None:
        for why, count in (+self._left_out).items():
            say(f"Left out {counted(count, 'transaction')} {why}.")
        if counters:
            counts = ", ".join(
                f"{name.replace('_', ' ')} {count:,}" for name, count in self._counters.items()
            )
            say(f"Engine {self._engine}: {counts}")
