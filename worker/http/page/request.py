"""Turns the choices in the page's address into questions, and gets their answers."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

from miner.bundles import Bundle
from miner.common.setting import check_settings, setting
from miner.common.text import clean_name
from miner.query import Budget, BundleQuery, Every, Query, Rank
from miner.question import Choice, Question, ResolvedQuestion, Wants, choose_view, resolve
from miner.suggestions.suggestions import By
from miner.view import DEFAULT_STREAM
from miner.window import Window, parse_window
from worker.ask import runner
from worker.ask.runner import Compute
from worker.http.errors import Refusal
from worker.http.lookup import natural_order
from worker.http.page.periods import Periods
from worker.http.searches import Searches
from worker.http.source import Source
from worker.text import printable

TOGETHER = "All together"

# Of a view's query, these also hold for a rise or fall. A threshold would hide what has fallen below it.
_FOR_TRENDS = {
    "include",
    "include_any",
    "exclude",
    "across",
    "min_size",
    "max_size",
    "min_customers",
    "until",
}
_FEWEST_BARS, _MOST_BARS = 6, 110


@dataclass(frozen=True, kw_only=True)
class Address:
    """The choices that static/address.js keeps, and what a search or a download adds to them."""

    view: str | None = setting(None, "Default: the first.")
    stream: str | None = setting(None, "Default: all together.", parse=clean_name)
    level: str | None = setting(None, "Default: the view's.")
    window: Window | None = setting(None, "Default: the view's.", parse=parse_window)
    rank: Rank | None = setting(None, "Default: the view's.")
    include: tuple[str, ...] = setting((), "Beside the view's own.")
    exclude: tuple[str, ...] = setting((), "Beside the view's own.")
    across: str | None = setting(None, "Default: the view's.")
    page: int = setting(1, "Of the list.", min=1)
    cart: tuple[str, ...] = setting((), "Its items.")
    by: By = setting("chance", "What suggestions go by.")
    bundle: tuple[str, ...] = setting((), "The items of the bundle that is open.")
    every: Every | None = setting(None, "Its chart's period. Default: one that fits.")
    stores: int = setting(1, "The page of its stores.", min=1)
    q: str = setting("", "What is typed into a search.")
    format: Literal["xlsx", "csv", "html"] = setting("xlsx", "Of a download.")

    def __post_init__(self) -> None:
        check_settings(self)


class PageRequest:
    """One request of the page. Make it through `Source.read`."""

    def __init__(self, address: Address, source: Source, searches: Searches, budget: Budget) -> None:
        self.address, self.source, self._searches, self._budget = address, source, searches, budget
        self.commit = source.commit  # that the answer holds for
        # Shards are added up only by a view that says so, so a sharded group opens on such a view.
        prefers_total = source.is_sharded and not address.stream
        self.view = view = choose_view(Choice(view=address.view, total=prefers_total), source.views)
        self.stores = [] if view.total else source.names(view.name)
        self.store = None if view.total else address.stream  # None for all together
        if source.is_sharded and self.stores and self.store_noun and not self.store:
            self.store = max(sorted(self.stores, key=natural_order), key=self.orders_of)
        self.streams = source.holder(self.store or DEFAULT_STREAM)
        self.columns = self.streams.levels

    def orders_of(self, store: str) -> int:
        return self.source.transactions(self.view.name, store)

    @property
    def store_noun(self) -> str | None:
        """What the shop calls a stream, by its column or field: Store for `order.storeId`."""
        if not (field := self.source.stream_field):
            return "Store" if len(self.stores) > 1 else None
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", field.rpartition(".")[2]).lower().strip()
        return re.sub(r" (id|key|code|name|no|number)$", "", words).capitalize() or "Store"

    async def question(self, wants: Wants | None = None, **changes: Any) -> ResolvedQuestion:
        """About the orders that the address chooses. `changes` are fields of a `Question`."""
        asked = Question(
            view=self.view.name,
            stream=self.store,
            total=not self.store and len(self.stores) > 1,
            level=self.address.level,
            window=self.address.window,
            wants=wants,
        )
        source, asked = self.source, replace(asked, **changes)
        return await source.read(lambda: resolve(asked, source, source.zone, self._budget))

    async def answer(self, question: ResolvedQuestion, compute: Compute = runner.answer) -> Any:
        answer, self.commit = await self._searches.dated(question, compute)
        return answer.result

    @property
    def filters(self) -> dict[str, Any]:
        """The reader's filters add to the view's own."""
        address, own = self.address, self.view.query
        if both := {*own.include, *own.include_any, *address.include} & {*own.exclude, *address.exclude}:
            name = printable(self.names(both, {}).get(min(both), min(both)))
            raise NothingToShow(f"No bundle can be both with {name} and without it.")
        lists = {name: getattr(address, name) for name in ("include", "exclude")}
        filters: dict[str, Any] = {name: (*getattr(own, name), *more) for name, more in lists.items() if more}
        return filters | ({"across": address.across} if address.across else {})

    @property
    def compares(self) -> bool:
        return Query(rank=self.address.rank or self.view.query.rank).compares

    async def periods(self) -> Periods:
        source, view = self.source, self.view
        if not source.is_local(view):  # only its own window can be asked for
            return Periods(view.window)
        question = await self.question(window=None)
        return await source.read(
            lambda: Periods.of(source.find(question).miner, self.streams.retention, question.view.total),
            builds=(question.view, question.stream),
        )

    async def compared(self) -> Window | None:
        """The period that a rise or fall is about, if any can be compared with the one before."""
        view, window = self.view, self.address.window or self.view.window
        if view.query.compares and window == view.window:
            return window
        if not self.source.is_local(view):
            return window if self.streams.options.compare else None
        return (await self.periods()).compared(window)

    async def list_question(self) -> ResolvedQuestion:
        rank, own = self.address.rank or self.view.query.rank, self.view.query
        query = self.filters | ({} if rank == own.rank else {"rank": rank})
        if not self.compares:
            return await self.question(query=query)
        if not (window := await self.compared()):
            if self.source.is_local(self.view):
                raise NothingToShow("There is no earlier period to compare with.")
            raise NothingToShow("This view adds up what several workers count, and keeps no earlier period.")
        if rank != own.rank:
            query = {name: value for name, value in own.given.items() if name in _FOR_TRENDS} | query
        return await self.question(query=query, replace_query=rank != own.rank, window=window)

    async def bundle_by(self, every: Every) -> Bundle:
        """Under the list's filters, since at a level they decide which items make up a category."""
        wants = BundleQuery(item=self.address.bundle, every=every)
        return cast(Bundle, await self.answer(await self.question(wants, query=self.filters)))

    async def bundle(self) -> Bundle:
        """The open bundle, by the period that is chosen, or else by one that gives a readable chart."""
        bundle = await self.bundle_by(self.address.every or "week")
        if self.address.every or _FEWEST_BARS <= len(bundle.periods) <= _MOST_BARS:
            return bundle
        return await self.bundle_by("day" if len(bundle.periods) < _FEWEST_BARS else "month")

    def names(self, items: Iterable[str], labels: Mapping[str, str]) -> dict[str, str]:
        """Each item's label, with its code if any other item has that label too, on screen or not."""
        known = {**labels, **self.streams.labels}
        uses = Counter(known.values())
        return {
            item: f"{label} ({item})" if uses[label] > 1 and label != item else label
            for item in items
            if (label := known.get(item))
        }


class NothingToShow(Refusal):
    """Nothing is wrong, so a panel says it calmly."""

    def __init__(self, sentence: str) -> None:
        super().__init__(400, sentence)
