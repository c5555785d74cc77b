"""What the API answers. An operation takes the values of its parameters, and its docstring describes it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import Response

from miner.query import Budget, BundleFilters, BundleQuery, Filters, Query, RulesFilters, RulesQuery
from miner.question import Choice, Question, ResolvedQuestion, Scope, choose_view, resolve
from miner.suggestions import suggestions
from miner.view import DEFAULT_STREAM, ITEM_LEVEL
from miner.window import Window, spell_window
from miner.writers.lines import render
from miner.writers.workbook import workbook
from worker.ask.runner import Answer
from worker.http.lookup import matching, matching_items
from worker.http.page.request import Address
from worker.http.page.routes import ROUTES, answer_page
from worker.http.parameters import (
    CartParameters,
    DownloadParameters,
    LookupParameters,
    PatternParameters,
    Values,
    ViewParameters,
)
from worker.http.report import MEDIA_TYPES, html_report
from worker.http.searches import Searches, item_supports
from worker.http.source import Source
from worker.http.status import notices
from worker.protocol import output
from worker.protocol.encoding import dumps


class Api:
    def __init__(self, source: Source, budget: Budget) -> None:
        self._source, self._budget, self.searches = source, budget, Searches(source)

    async def patterns(self, scope: Values, query: Values, budget: Values, form: Values) -> Response:
        """A view's patterns, or any query's, as one output message. The server's budget caps yours."""
        chosen = PatternParameters(**form)
        question = await self._resolve(
            scope, query=query, budget=budget, explain=chosen.explain, replace_query=chosen.replace_query
        )
        return await self._download(question, chosen.format, "bundles")

    async def bundle(self, scope: Values, asked: Values, filters: Values, form: Values) -> Response:
        """Any items together: by calendar period, stream and item. Without a stream, in all of them."""
        question = await self._resolve(scope, query=filters, wants=BundleQuery(**asked))
        return await self._download(question, DownloadParameters(**form).format, "bundle")

    async def rules(
        self, scope: Values, asked: Values, filters: Values, budget: Values, form: Values
    ) -> Response:
        """Each item's best partners among the clear pairs, by surplus. The server's budget caps yours."""
        question = await self._resolve(scope, query=filters, budget=budget, wants=RulesQuery(**asked))
        return await self._download(question, DownloadParameters(**form).format, "rules")

    async def recommendations(self, scope: Values, cart: Values, filters: Values) -> Response:
        """What to suggest for a cart, with the evidence. An empty cart gets best sellers."""
        asked = CartParameters(**cart)
        wants = suggestions.Cart(cart=asked.item, k=asked.k, by=asked.by, **filters)
        found, position, _ = await self.searches.answer(await self._resolve(scope, wants=wants))
        stated = {name: value for name, value in found.items() if name not in ("window", "labels")}
        return self._json(**stated, offsets=position.offsets)

    async def items(self, scope: Values, lookup: Values) -> Response:
        """Items by their name or label: an exact match first, then the most often bought."""
        asked, question = LookupParameters(**lookup), await self._resolve(scope)
        (supports, labels), position, _ = await self.searches.answer(question, item_supports)
        found = await asyncio.to_thread(_found_items, supports, labels, asked)
        return self._json(items=found, offsets=position.offsets)

    async def streams(self, choice: Values, lookup: Values) -> Response:
        """The streams of a view, by name."""
        source, asked = self._source, LookupParameters(**lookup)
        names = await source.read(lambda: source.names(choose_view(Choice(**choice), source.views).name))
        found = sorted(matching(asked.q, ((name, name) for name in names)))
        return self._json(streams=found[: asked.limit], count=len(found))

    async def views(self) -> Response:
        """The views, and the levels that can be asked for."""
        views = [
            vars(view) | {"query": view.query.as_dict(), "window": _spelled(view.window)}
            for view in self._source.views.values()
        ]
        levels = await self._source.read(lambda: self._source.levels)
        return self._json(views=views, levels=[ITEM_LEVEL, *levels])

    async def status(self) -> Response:
        """Whether answers are up to date."""
        source = self._source
        return self._json(
            source=source.name,
            live=source.is_live,
            **source.commit._asdict(),
            stale=source.staleness(),
            has_leader=source.has_leader,
            rejected=source.rejected,
            waiting=source.waiting,
            notices=[notice._asdict() for notice in notices(source)],
            max_seconds=self._budget.max_seconds,
        )

    async def page(self, route: str, address: Values) -> Response:
        return await answer_page(route, self._source, self.searches, self._budget, Address(**address))

    def _json(self, **content: Any) -> Response:
        return Response(
            dumps(content | {"offsets": content.get("offsets", self._source.offsets)}),
            media_type="application/json",
        )

    async def _resolve(self, scope: Values, **rest: Any) -> ResolvedQuestion:
        source, question = self._source, Question(**scope, **rest)
        return await source.read(lambda: resolve(question, source, source.zone, self._budget))

    async def _download(self, question: ResolvedQuestion, form: str, name: str) -> Response:
        saved = None if form == "json" else {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
        body = await self.searches.written(question, form, partial(_write, question, form, self._source.name))
        return Response(body, 200, saved, MEDIA_TYPES[form])


def _found_items(
    supports: Mapping[str, int], labels: Mapping[str, str], asked: LookupParameters
) -> list[Values]:
    found = matching_items(asked.q, supports, labels)[: asked.limit]
    return [{"item": name, "label": labels.get(name, name), "support": supports[name]} for name in found]


def _spelled(window: Window | None) -> str | None:
    return None if window is None else spell_window(window)


def _write(question: ResolvedQuestion, form: str, source: str, answer: Answer) -> bytes:
    result, position, view = answer.result, answer.position, question.view
    named = {"view": view.name, "stream": question.stream, "level": view.level}
    tags = {kind: name for kind, name in named.items() if name and name != DEFAULT_STREAM}
    if form == "json":
        label = output.label(question.stream, position.epoch, position.version, view.name)
        return output.whole(result, label, position.offsets)
    if form == "csv":
        return b"".join(render(result, "csv"))
    if form == "xlsx":
        return workbook([(tags, result)])
    return html_report([(", ".join([source, *map(" ".join, tags.items())]), result)])


class Operation(NamedTuple):
    answer: Callable[..., Awaitable[Response]]
    parameters: tuple[type, ...]
    searches: bool = False  # and so may take long
    route: str | None = None  # which one, of an operation that has several paths

    @property
    def name(self) -> str:
        return self.answer.__name__

    @property
    def path(self) -> str:
        return f"/v1/{self.name}/{self.route}" if self.route else f"/v1/{self.name}"


OPERATIONS = [
    Operation(Api.recommendations, (Scope, CartParameters, Filters)),
    Operation(Api.patterns, (Scope, Query, Budget, PatternParameters), searches=True),
    Operation(Api.bundle, (Scope, BundleQuery, BundleFilters, DownloadParameters), searches=True),
    Operation(Api.rules, (Scope, RulesQuery, RulesFilters, Budget, DownloadParameters), searches=True),
    Operation(Api.items, (Scope, LookupParameters)),
    Operation(Api.streams, (ViewParameters, LookupParameters)),
    Operation(Api.views, ()),
    Operation(Api.status, ()),
    *(Operation(Api.page, (Address,), searches=True, route=route) for route in ROUTES),
]
