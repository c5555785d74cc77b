"""Views as a shard's state records them, and how much history they keep."""

from decimal import Decimal
from typing import Any

from miner.common.times import MILLISECOND
from miner.ledger.retention import Extent, Retention
from miner.query import Query
from miner.streams import kept_extents
from miner.view import DEFAULT_STREAM, TOTAL, View
from miner.window import parse_window, spell_window
from worker.settings import Settings
from worker.state.records import ShardState


def reach(settings: Settings) -> Retention:
    """How far back the views' own windows go."""
    return Retention.of(Extent.of(view.window, view.total) for view in settings.all_views)


def retention(settings: Settings) -> Retention:
    """What the log keeps: each view's window, and the one before if it compares."""
    return Retention.of(kept_extents(settings.all_views, settings.options.compare))


def spell_longest(settings: Settings) -> str | None:
    """The longest window of each kind; None if one has all orders."""
    is_everything, stream_count, total_count, time, _ = reach(settings)
    windows = () if is_everything else (time * MILLISECOND, max(stream_count, total_count))
    return " and ".join(spell_window(window) for window in windows if window) or None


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
    scope = {"window": window, "level": view.level, "total": view.total}
    return {"query": query, "given": sorted(view.query.given), **scope}


def publishes_alike(view: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Whether two stored views give the same messages.

    `given` matters only to questions. Format 2 has no `changes`, which is the id of the changes topic.
    """
    return view == {"changes": view.get("changes")} | stored | {"given": view["given"]}


def depends_on_log(view: View) -> bool:
    """Whether a log in a new format, or for other windows, can change the view's sets.

    It can move the ends of a window or a period, and the formats differ in what the tests of bundles need.
    """
    return view.window is not None or view.query.period is not None or view.query.tests_bundles


def stored_views(state: ShardState) -> tuple[View, ...]:
    """Format 1 has only the window."""
    return tuple(
        View(
            name=name,
            query=_stored_query(view),
            window=view["window"] and parse_window(view["window"]),
            level=view.get("level"),
            total=view.get("total", False),
        )
        for name, view in state.views.items()
    )


def _stored_query(view: dict[str, Any]) -> Query:
    """With only the settings that were given, so that its defaults follow what a question changes."""
    whole = Query(**{"rank": "utility"} | view.get("query", {}))
    stated = Query(**{name: getattr(whole, name) for name in view.get("given", whole.given)})
    return stated if stated == whole else whole
