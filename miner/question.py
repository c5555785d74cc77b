"""A question, as any interface takes it, and the one way in which it is resolved against views."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from typing import Any, NamedTuple, Protocol, Self

from miner.catalog import column_key
from miner.common.setting import setting
from miner.common.text import clean_name, some
from miner.common.times import spell_zone
from miner.errors import BadSetting, NotFound
from miner.query import Budget, BundleQuery, Query, RulesQuery
from miner.suggestions.suggestions import Cart
from miner.view import DEFAULT_STREAM, ITEM_LEVEL, TOTAL, View
from miner.window import Window, parse_window

Wants = Cart | BundleQuery | RulesQuery

_BUDGET = Budget()


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which view, and which of its streams."""

    view: str | None = setting(
        None,
        "Use this view, which is one of the lists that the config file or the worker names.",
        metavar="NAME",
    )
    stream: str | None = setting(
        None, "Use only the orders of this stream, such as one store.", metavar="NAME", parse=clean_name
    )
    total: bool = setting(False, "Count all streams as one, which is named total.")

    def __post_init__(self) -> None:
        View(total=self.total).require_stream(self.stream)


@dataclass(frozen=True, kw_only=True)
class Scope(Choice):
    """Which orders a question is about."""

    level: str | None = setting(
        None,
        f"Replace each item by this column, such as category; {ITEM_LEVEL} for none. Default: the view's.",
        metavar="COLUMN",
    )
    window: Window | None = setting(
        None,
        "Use only recent orders: a number such as 50000, or a time such as 7d. Default: the view's window.",
        metavar="LENGTH",
        parse=parse_window,
    )


@dataclass(frozen=True, kw_only=True)
class Question(Scope):
    """What someone asks. Whatever it leaves out comes from the view."""

    query: Mapping[str, Any] = field(default_factory=dict)  # only the settings that were given
    replace_query: bool = False  # whether they are a whole query, and not changes to the view's
    budget: Mapping[str, Any] = field(default_factory=dict)  # likewise
    explain: bool = False
    wants: Wants | None = None  # what is asked for, if not patterns

    @classmethod
    def about(cls, view: View, is_whole: bool) -> Self:
        """What the options that made this view ask for."""
        return cls(
            view=view.name or None,
            total=view.total,
            level=view.level,
            window=view.window,
            query=view.query.given,
            replace_query=is_whole,
        )

    def changed(self, view: View) -> View:
        """The view with this question's query, window and level."""
        level = view.level if self.level is None else clean_name(self.level)
        if isinstance(self.wants, BundleQuery | RulesQuery):
            query = self.wants.filters({**({} if self.replace_query else view.query.given), **self.query})
        else:
            query = Query(**self.query) if self.replace_query else view.query.changed(**self.query)
        return replace(
            view,
            query=query,
            window=view.window if self.window is None else self.window,
            level=level,
            total=view.total or self.total,
        ).without_item_level()


class ResolvedQuestion(NamedTuple):
    """It leaves nothing open. Equal ones have the same answer."""

    view: View  # with the query, window and level in force
    stream: str
    budget: Budget
    explain: bool = False
    wants: Wants | None = None

    def with_query(self, query: Query) -> Self:
        return self._replace(view=replace(self.view, query=query))


class Answerer(Protocol):
    """What must be known of whoever answers: a file's streams, a shard or a group."""

    @property
    def views(self) -> Mapping[str, View]: ...

    @property
    def levels(self) -> Collection[str]: ...

    def names(self, view: str) -> list[str]:
        """The view's streams."""

    def has(self, view: str, stream: str) -> bool: ...


def resolve(
    question: Question, answerer: Answerer, zone: tzinfo = UTC, most: Budget = _BUDGET
) -> ResolvedQuestion:
    """Times that name no zone are in `zone`, and `most` caps the budget. Raises `BadInput`."""
    own = choose_view(question, answerer.views)
    own.require_stream(question.stream)
    view, wants = question.changed(own), question.wants
    if isinstance(wants, BundleQuery | RulesQuery) and wants.timezone:
        zone = wants.zone
    if isinstance(wants, BundleQuery):
        wants = replace(wants, timezone=wants.timezone or spell_zone(zone))
        if not question.stream and len(answerer.names(own.name)) > 1:  # it lists the streams side by side
            view = replace(view, total=True)
    view = replace(view, query=view.query.in_zone(zone))
    if view.level and view.level.casefold() == (own.level or "").casefold():
        view = replace(view, level=own.level)
    elif view.level and view.level.casefold() not in answerer.levels:
        advice = "To add one, count the orders with a catalog that has this column"
        raise NotFound("level", view.level, some([ITEM_LEVEL, *answerer.levels]), advice)
    for column in filter(None, [question.query.get("across"), getattr(question.wants, "across", None)]):
        if column_key(column) not in (*answerer.levels, "label"):
            raise NotFound("column", column, some([*answerer.levels]))
    stream = TOTAL if view.total > own.total else _choose_stream(question.stream, own.name, answerer)
    return ResolvedQuestion(view, stream, most.capping(question.budget), question.explain, wants)


def choose_view(choice: Choice, views: Mapping[str, View]) -> View:
    """The view that is named, or else the first. For a `total`, one that is a total already is preferred."""
    if choice.view is None:
        return max(views.values(), key=lambda view: view.total and choice.total)
    if choice.view not in views:
        raise NotFound("view", choice.view, some([*filter(None, views)]))
    return views[choice.view]


def _choose_stream(stream: str | None, view: str, answerer: Answerer) -> str:
    if stream and answerer.has(view, stream):
        return stream
    names = sorted(answerer.names(view))
    if stream:
        raise NotFound("stream", stream, some(names))
    if len(names) > 1:
        known = some(names).replace("{", "{{").replace("}", "}}")
        raise BadSetting(
            "stream", f"or {{}} must say which orders are meant; the streams are {known}", "total"
        )
    return names[0] if names else DEFAULT_STREAM
