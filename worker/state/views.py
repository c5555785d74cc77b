"""Views as a shard's state records them, and how much history they keep."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from miner.query import Query
from miner.view import TOTAL, View
from miner.window import parse_window, spell_window
from worker.settings import DEFAULT_STREAM, Settings
from worker.state.records import ShardState


class Reach(NamedTuple):
    """The longest window of each kind. Without any, everything is kept."""

    time: timedelta = timedelta(0)
    count: int = 0  # type: ignore[assignment]
    total_count: int = 0  # of all streams together, if that reaches further

    @classmethod
    def of(cls, views: Iterable[View]) -> "Reach":
        time, count, total_count = timedelta(0), 0, 0
        for view in views:
            if view.window is None:
                return cls()
            if isinstance(view.window, timedelta):
                time = max(time, view.window)
            else:
                count, total_count = (
                    max(count, 0 if view.total else view.window),
                    max(total_count, view.window),
                )
        return cls(time, count, total_count)

    def covers(self, other: "Reach") -> bool:
        """Whether it is sure to hold all that the other does."""
        if not any(self) or not any(other):
            return not any(self)
        return self.time >= other.time and self.count >= other.count and self.total_count >= other.total_count

    @property
    def text(self) -> str | None:
        return (
            " and ".join(spell_window(window) for window in (self.time, self.total_count) if window) or None
        )


def retention(settings: Settings) -> Reach:
    """What the log keeps: each view's window, and the one before if it compares."""
    return Reach.of(
        replace(view, window=view.window * 2)
        if view.window and (settings.options.compare or view.query.compares)
        else view
        for view in settings.all_views
    )


def merged_views(settings: Settings, shards: int) -> dict[str, str]:
    """The views whose one stream spans the shards, and its name."""
    spanning = [view for view in settings.all_views if shards > 1 and (view.total or settings.spread)]
    return {view.name: TOTAL if view.total else DEFAULT_STREAM for view in spanning}


def plain(value: object) -> object:
    """A setting's value as JSON gives it back, in one spelling."""
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return sorted(value) if isinstance(value, tuple) else value


def describe_view(view: View) -> dict[str, Any]:
    query = {name: plain(value) for name, value in view.query.as_dict().items()}
    window = None if view.window is None else spell_window(view.window)
    return {"query": query, "window": window, "level": view.level, "total": view.total}


def stored_views(state: ShardState) -> tuple[View, ...]:
    """Format 1 has only the window."""
    return tuple(
        View(
            name=name,
            query=Query(**{"rank": "utility"} | view.get("query", {})),
            window=view["window"] and parse_window(view["window"]),
            level=view.get("level"),
            total=view.get("total", False),
        )
        for name, view in state.views.items()
    )
