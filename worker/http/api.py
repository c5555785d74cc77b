"""What the API answers. An operation takes the values of its parameters, and its docstring describes it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple

from starlette.responses import Response

from miner.common.text import clean_name
from miner.patterns import PatternSet
from miner.query import Budget, BundleFilters, BundleQuery, Query, RulesFilters, RulesQuery
from miner.question import ITEM_LEVEL, Choice, Question, ResolvedQuestion, Scope, choose_view, resolve
from miner.view import DEFAULT_STREAM
from miner.window import Window, spell_window
from miner.writers.lines import render
from miner.writers.workbook import workbook
from worker.http.errors import Refusal
from worker.http.parameters import Cart, Download, Form, Lookup, Values, ViewChoice
from worker.http.periods import Period, periods
from worker.http.report import fragment, html_report
from worker.http.searches import Answer, Searches
from worker.http.source import Source
from worker.protocol import output
from worker.protocol.encoding import dumps

MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "html": "text/html",
}

_BEST_ITEMS = Query(top_k=10_000, max_size=1)


class Api:
    def __init__(self, source: Source, budget: Budget) -> None:
        self._source, self._budget, self.searches = source, budget, Searches(source)

    async def patterns(self, scope: Values, query: Values, budget: Values, form: Values) -> Response:
        """A view's patterns, or any query's, as one output message. The server's budget caps yours."""
        chosen = Form(**form)
        question = self._resolve(
            scope, query=query, budget=budget, explain=chosen.explain, replace_query=chosen.replace_query
        )
        return await self._download(question, chosen.format, "bundles")

    async def bundle(self, scope: Values, asked: Values, filters: Values, form: Values) -> Response:
        """Any items together: by calendar period, stream and item. Without a stream, in all of them."""
        question = self._resolve(scope, query=filters, wants=BundleQuery(**asked))
        return await self._download(question, Download(**form).format, "bundle")

    async def rules(
        self, scope: Values, asked: Values, filters: Values, budget: Values, form: Values
    ) -> Response:
        """Each item's best partners among the clear pairs, by surplus. The server's budget caps yours."""
        question = self._resolve(scope, query=filters, budget=budget, wants=RulesQuery(**asked))
        return await self._download(question, Download(**form).format, "rules")

    async def table(self, scope: Values, query: Values) -> Response:
        """The same as a piece of HTML, for the page."""
        body = await self._written(self._resolve(scope, query=query), "fragment")
        return Response(body, media_type="text/html")

    async def recommendations(self, scope: Values, cart: Values) -> Response:
        """What to suggest for a cart, with the evidence. An empty cart gets best sellers."""
        source, asked, (view, stream) = self._source, Cart(**cart), self._resolve(scope)[:2]
        if source.spanning(view):
            raise Refusal(
                400, "Suggestions need a stream that one shard holds whole; this one spans them all"
            )
        with source.reading:
            found = source.miner(view, stream).recommend(asked.item, asked.k, asked.by, exclude=asked.exclude)
            return self._json(**found.as_dict())

    async def items(self, scope: Values, lookup: Values) -> Response:
        """Items by their name or label: an exact match first, then the most often bought."""
        source, asked, question = self._source, Lookup(**lookup), self._resolve(scope)
        view, stream = question[:2]
        if source.spanning(view):
            result, stamp, *_ = await self.searches.answer(question.with_query(_BEST_ITEMS))
            assert isinstance(result, PatternSet)
            supports, labels = {one.items[0]: one.support for one in result}, result.labels
            offsets = stamp.offsets
        else:
            with source.reading:
                miner, offsets = source.miner(view, stream), source.offsets
                supports, labels = miner.items(), miner.labels
        found = await asyncio.to_thread(_found_items, supports, labels, asked)
        return self._json(items=found, offsets=offsets)

    async def streams(self, choice: Values, lookup: Values) -> Response:
        """The streams of a view, by name."""
        asked = Lookup(**lookup)
        with self._source.reading:
            names = self._source.names(choose_view(Choice(**choice), self._source.views).name)
        found = sorted(_matching(asked.q, ((name, name) for name in names)))
        return self._json(streams=found[: asked.limit], count=len(found))

    async def views(self) -> Response:
        """The views, and the levels that can be asked for."""
        views = [
            vars(view) | {"query": view.query.as_dict(), "window": _spelled(view.window)}
            for view in self._source.views.values()
        ]
        with self._source.reading:
            return self._json(views=views, levels=[ITEM_LEVEL, *self._source.levels])

    async def periods(self, scope: Values) -> Response:
        """The windows that the page offers."""
        source, (view, stream) = self._source, self._resolve(scope)[:2]
        with source.reading:
            if source.spanning(view):
                compares = view.query.compares or source.holder(stream).options.compare
                offered = [Period(None, view.window if compares else None)]
            else:
                offered = periods(source.miner(view, stream), source.holder(stream).retention)
        return self._json(periods=[{"window": _spelled(a), "compared": _spelled(b)} for a, b in offered])

    async def status(self) -> Response:
        """Whether answers are up to date."""
        source = self._source
        return self._json(
            source=source.name,
            live=source.is_live,
            revision=source.revision,
            counted_at=source.counted_at,
            stale=source.staleness(),
        )

    def _json(self, **content: Any) -> Response:
        return Response(
            dumps(content | {"offsets": content.get("offsets", self._source.offsets)}),
            media_type="application/json",
        )

    def _resolve(self, scope: Values, **rest: Any) -> ResolvedQuestion:
        with self._source.reading:
            return resolve(Question(**scope, **rest), self._source, self._source.zone, self._budget)

    async def _download(self, question: ResolvedQuestion, form: str, name: str) -> Response:
        saved = None if form == "json" else {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
        return Response(await self._written(question, form), 200, saved, MEDIA_TYPES[form])

    async def _written(self, question: ResolvedQuestion, form: str) -> bytes:
        answer = await self.searches.answer(question)
        if form not in answer.bodies:
            answer.bodies[form] = await asyncio.to_thread(_write, answer, question, form, self._source.name)
        return answer.bodies[form]


def _found_items(supports: Mapping[str, int], labels: Mapping[str, str], asked: Lookup) -> list[Values]:
    names, exact = sorted(supports, key=supports.__getitem__, reverse=True), clean_name(asked.q)
    others = _matching(asked.q, ((name, f"{name} {labels.get(name, '')}") for name in names if name != exact))
    found = islice(chain([exact] if exact in supports else [], others), asked.limit)
    return [{"item": name, "label": labels.get(name, name), "support": supports[name]} for name in found]


def _spelled(window: Window | None) -> str | None:
    return None if window is None else spell_window(window)


def _matching(words: str, named: Iterable[tuple[str, str]]) -> Iterator[str]:
    """The names whose text holds every word."""
    wanted = set(clean_name(words).casefold().split())
    return (name for name, text in named if all(map(text.casefold().__contains__, wanted)))


def _write(answer: Answer, question: ResolvedQuestion, form: str, source: str) -> bytes:
    result, stamp, view = answer.result, answer.stamp, question.view
    named = {"view": view.name, "stream": question.stream, "level": view.level}
    tags = {kind: name for kind, name in named.items() if name and name != DEFAULT_STREAM}
    if form == "json":
        label = output.label(question.stream, stamp.epoch, stamp.version, view.name)
        return output.whole(result, label, stamp.offsets)
    if form == "csv":
        return b"".join(render(result, "csv"))
    if form == "xlsx":
        return workbook([(tags, result)])
    if form == "html":
        return html_report([(", ".join([source, *map(" ".join, tags.items())]), result)])
    return fragment(result).encode()


class Operation(NamedTuple):
    answer: Callable[..., Awaitable[Response]]
    parameters: tuple[type, ...]
    searches: bool = False  # and so may take long

    @property
    def name(self) -> str:
        return self.answer.__name__

    @property
    def path(self) -> str:
        return f"/v1/{self.name}"


OPERATIONS = [
    Operation(Api.recommendations, (Scope, Cart)),
    Operation(Api.patterns, (Scope, Query, Budget, Form), searches=True),
    Operation(Api.bundle, (Scope, BundleQuery, BundleFilters, Download), searches=True),
    Operation(Api.rules, (Scope, RulesQuery, RulesFilters, Budget, Download), searches=True),
    Operation(Api.table, (Scope, Query), searches=True),
    Operation(Api.items, (Scope, Lookup)),
    Operation(Api.streams, (ViewChoice, Lookup)),
    Operation(Api.views, ()),
    Operation(Api.periods, (Scope,)),
    Operation(Api.status, ()),
]
