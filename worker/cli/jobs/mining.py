"""Counts the transactions of files, and puts each view's query to them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, Self, TypeVar

import numpy as np

from miner.batch import ANY_STREAM, UNDATED, Batch
from miner.catalog import column_key
from miner.common.text import some
from miner.common.times import parse_zone
from miner.engine.contract import ANY_SIZE, SHORT
from miner.engine.iihum.search.loading import compiling_search, load_search
from miner.errors import BadInput, BadSetting, Reason, RejectedRow, TotalOverflow, option
from miner.formats.values.dictionary import DistinctTexts
from miner.ledger.admission import name_transaction
from miner.ledger.filters import near
from miner.options import Options
from miner.patterns import PatternSet
from miner.query import Budget, BundleQuery, Filters, RulesQuery
from miner.question import Choice, Question, choose_view, resolve
from miner.result import Result, Tags
from miner.streams import Streams
from miner.suggestions.suggestions import Cart
from miner.view import DEFAULT_STREAM, TOTAL, View
from worker.cli.jobs.reading import ReadOptions
from worker.cli.output.display import ordered_streams
from worker.cli.output.progress import progress
from worker.cli.terminal import say, stop_on_signals
from worker.protocol.suggestions import suggestions
from worker.text import counted

Found = TypeVar("Found")

_BUDGET = Budget()
_MANY_STREAMS = 50
_FEW_SLIPS = 5  # more than these are a fault of the file, not slips


def file_views(views: Sequence[View], choice: Choice) -> list[View]:
    """Those of the views that can have the chosen stream."""
    if choice.view and not views[0].name:
        raise BadSetting("view", "needs a {} file that has views", "config")
    if choice.stream not in (None, TOTAL):
        views = [view for view in views if not view.total] or views
        views[0].require_stream(choice.stream)
    return [view.without_item_level() for view in views]


class Mining:
    """One run of a command on files."""

    def __init__(
        self,
        views: Sequence[View],
        options: Options,
        reading: ReadOptions,
        labels: Mapping[str, str] | None = None,
        budget: Budget = _BUDGET,
        engine: str | None = None,
    ) -> None:
        self._zone = parse_zone(reading.layout.timezone)
        self._views = [replace(view, query=view.query.in_zone(self._zone)) for view in views]
        self._options, self._reading, self._budget, self._engine = options, reading, budget, engine
        self._labels = labels  # they win over the file's
        self._left_out: Counter[str] = Counter()
        self._counters: dict[tuple[str, str], dict[str, int]] = {}

    @classmethod
    def of_question(
        cls,
        question: Question,
        views: Sequence[View],
        options: Options,
        reading: ReadOptions,
        labels: Mapping[str, str],
    ) -> Self:
        """With only the view that it is about."""
        view = choose_view(question, {view.name: view for view in file_views(views, question)})
        return cls([question.changed(view)], options, reading, labels)

    def run(
        self, files: Sequence[str], only: str | None, batches: int, each: bool, explain: bool
    ) -> Iterator[tuple[Tags, PatternSet]]:
        """The result of each view and stream: after the last batch, or after `each` one."""
        with _compiling(self._views[0].query.max_size):
            data = self._read(files)
            subjects = self._subjects(only)
            count = max(1, min(batches, len(data)))
            pieces = [range(*ends) for ends in pairwise(len(data) * n // count for n in range(count + 1))]
            for number, step in enumerate([[piece] for piece in pieces] if each else [pieces], 1):
                self._count(data, step)
                if not each:
                    data = data[:0]  # so that the search has its memory
                for view, stream in self._ordered(subjects):
                    tags: dict[str, str | int] = {"view": view.name} if len(self._views) > 1 else {}
                    tags |= {} if data.streams is None and not view.total else {"stream": stream}
                    result = self._search(view, stream, each, explain)
                    yield {**tags, "batch": number} if each else tags, result
        self._report()

    def load(
        self, files: Sequence[str], filters: Sequence[Filters] = (), offers_columns: bool = False
    ) -> Streams:
        """All the files counted, for questions with these filters or, if it `offers_columns`, with any."""
        data = self._read(files, filters, offers_columns)
        is_counted = any(isinstance(view.window, int) for view in self._views)
        if data.times is not None and data.ops is None and not is_counted:
            data = data[np.argsort(data.times, kind="stable")]  # suggestions go by the newest orders
        self._count(data, [range(len(data))])
        self._report()
        return self._streams

    def recommend(self, files: Sequence[str], question: Question) -> dict[str, Any]:
        streams = self.load(files, [question.wants] if isinstance(question.wants, Filters) else [])
        view, stream, _, _, cart = resolve(question, streams, self._zone)
        assert isinstance(cart, Cart)
        answer = suggestions(miner := streams.miner(view, stream), cart)
        for item in answer["unknown"]:
            if meant := _meant(item, miner.items(), streams.labels):
                say(f"Hint: for {item!r}, did you mean {meant!r}?")
        return answer

    def answer(self, files: Sequence[str], question: Question) -> Iterator[tuple[Tags, Result]]:
        """A bundle or the rules: of the stream that is named, or else of each of the view's."""
        data, [view] = self._read(files), self._views
        subjects = self._subjects(None if view.total else question.stream)
        is_tagged = data.streams is not None
        self._count(data, [range(len(data))])
        del data
        for _, stream in self._ordered(subjects):
            asked = resolve(
                replace(question, stream=stream), self._streams, self._zone, Budget(**question.budget)
            )
            assert isinstance(asked.wants, BundleQuery | RulesQuery)
            miner = self._streams.miner(asked.view, asked.stream)
            result = _searched(
                partial(miner.answer, asked.view.query, asked.wants, asked.budget), asked.budget
            )
            yield {"stream": stream} if is_tagged else {}, result
        self._report()

    def report_work(self) -> None:
        work = {name: count for name, count in asdict(self._streams.work).items() if isinstance(count, int)}
        counters = Counter(work if self._engine == "iihum" else {})
        for own in self._counters.values():
            counters.update(own)
        counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counters.items())
        say(f"Engine {self._engine}: {counts}")

    def _read(
        self, files: Sequence[str], filters: Sequence[Filters] = (), offers_columns: bool = False
    ) -> Batch:
        data = self._reading.read_for(
            files, self._options.decimals, self._views, filters=filters, offers_columns=offers_columns
        )
        known = [*map(column_key, data.levels or ()), "label"]
        for across in filter(None, (own.across for own in [*filters, *(view.query for view in self._views)])):
            if column_key(across) not in known:
                problem = f"is {across!r}, but neither the file nor a {option('catalog')} has that column"
                raise BadSetting("across", problem)
        self._names = None if data.streams is None else sorted(set(data.streams) - {ANY_STREAM})
        options = replace(self._options, decimals=data.decimals)
        self._streams = Streams(self._views, options, self._engine or "iihum", self._budget)
        # An order without a time is not of the moment at which the file is read.
        return replace(data, arrivals=np.full(len(data), UNDATED))

    def _subjects(self, only: str | None) -> list[tuple[View, str]]:
        if self._names is None and only is not None:
            raise BadInput("--stream needs --stream-column or --stream-field, to say where streams are named")
        names = self._names or [DEFAULT_STREAM]
        subjects = [(view, name) for view in self._views for name in ([TOTAL] if view.total else names)]
        if chosen := [(view, name) for view, name in subjects if only in (None, name)]:
            return chosen
        raise BadInput(f"there is no stream {only!r}; the file has {some([name for _, name in subjects])}")

    def _ordered(self, subjects: list[tuple[View, str]]) -> Iterator[tuple[View, str]]:
        for view, own in groupby(subjects, itemgetter(0)):
            sizes = {stream: self._streams.transactions(view.name, stream) for _, stream in own}
            yield from ((view, stream) for stream in ordered_streams(sizes))

    def _search(self, view: View, stream: str, standing: bool, explain: bool) -> PatternSet:
        # Small streams have a quicker way, which pays when there are many, but uses no engine.
        is_many = len(self._names or ()) > _MANY_STREAMS and self._engine is None
        miner = None if is_many else self._streams.miner(view.name, stream)
        if miner:
            search = miner.patterns if standing else partial(miner.mine, view.query)
        else:
            search = partial(self._streams.patterns, view.name, stream)
        result = _searched(partial(search, explain=explain), self._budget)
        self._counters[view.name, stream] = miner.counters if miner else {}
        return result

    def _count(self, data: Batch, pieces: list[range]) -> None:
        # Distinct ids, as a large table has, can be neither repeated nor cancelled.
        plain = replace(data, ids=None) if isinstance(data.ids, DistinctTexts) else data
        with progress("Counting", sum(map(len, pieces))) as bar:
            for rows in pieces:
                outcome = self._streams.accept(
                    plain if len(rows) == len(data) else plain[rows.start : rows.stop]
                )
                self._report_rejections(data, [bad._replace(row=rows[bad.row]) for bad in outcome.rejections])
                self._left_out["that came twice"] += outcome.duplicates
                self._left_out["that cancelled no counted order"] += outcome.unmatched
                bar.done += len(rows)
        self._streams.describe(self._labels)

    def _report_rejections(self, data: Batch, rejections: list[RejectedRow]) -> None:
        """A few orders that are dated in the future are named and passed over, since no window holds them."""
        are_few = len(rejections) <= min(_FEW_SLIPS, len(data) // 10)
        are_slips = are_few and all(bad.reason == Reason.FUTURE_TIME for bad in rejections)
        for row, reason, detail in rejections:
            if are_slips:
                say(f"warning: {name_transaction(data, row)} does not count: {detail}")
            elif self._reading.columns.skip_bad_rows:
                self._left_out[f"rejected as {reason}"] += 1
            else:
                error = TotalOverflow if reason == Reason.OVERFLOW else BadInput
                raise error(f"{name_transaction(data, row)}: {detail}")

    def _report(self) -> None:
        for why, count in (+self._left_out).items():
            say(f"Left out {counted(count, 'transaction')} {why}.")
        if self._streams.waiting:
            say(f"warning: {self._streams.explain_waiting()}")


def _searched(search: Callable[..., Found], budget: Budget) -> Found:
    """With a progress bar, and until Ctrl-C."""
    with progress("Searching", budget.max_seconds, against_clock=True):
        with stop_on_signals() as stop:
            result = search(stop=stop)
        if stop.is_set():
            raise KeyboardInterrupt
    return result


@contextmanager
def _compiling(max_size: int | None) -> Iterator[None]:
    with compiling_search(max_size) as is_first:
        if is_first:
            say("First start: compiling the search for this machine, which takes some seconds.")
        yield
        if is_first:  # a job that needed no search still waits for it, or every start would be the first
            load_search((max_size or ANY_SIZE) <= SHORT)


def _meant(text: str, items: Iterable[str], labels: Mapping[str, str]) -> str | None:
    """The item whose code or label is nearest to the text."""
    spelled = {own: item for item in items for own in (labels.get(item, item), item)}
    return next((spelled[own] for own in near(text, spelled)), None)
