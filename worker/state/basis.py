"""The settings and views as a shard's state records them, and whether a worker's own agree with them."""

import logging
from collections.abc import Collection
from dataclasses import fields, replace
from decimal import Decimal
from typing import Any

from miner.common.amounts import to_decimal
from miner.common.times import MILLISECOND
from miner.formats.layout import Layout, Pricing
from miner.ledger.retention import Extent, Retention
from miner.query import Query
from miner.streams import kept_extents
from miner.view import DEFAULT_STREAM, TOTAL, View
from miner.window import parse_window, spell_window
from worker.errors import Failure
from worker.settings import Settings
from worker.state.records import ShardState

log = logging.getLogger("worker")


_FREE = {"schema_registry", "max_amount"}  # they decide only whether an order is read at all
_INHERITED = "inherited"  # in place of `gross`: the group began when every sale counted gross
_NET_RULES = {"layout", "discount_field", "order_discount_field", "kept_field"}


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


def basis(settings: Settings, shards: int) -> dict[str, Any]:
    """The settings that cannot change without misreading what is stored."""
    return {
        "input_topic": settings.topics.input_topic,
        "decimals": settings.options.decimals,
        "keyed": settings.keyed,
        "stream_field": settings.layout.stream_field or None,
        "lines": settings.layout.lines or None,
        "unique_line_ids": (settings.layout.lines and settings.options.unique_line_ids) or None,
        "spread": settings.spread or None,
        "shards": shards,
    }


def rules(settings: Settings, stored: ShardState | None = None) -> dict[str, Any]:
    """The settings that decide what an order counts for, where they are not the default."""
    pricing = replace(settings.pricing, amount_scale=to_decimal(settings.pricing.amount_scale, ""))
    given = {
        field.name: value
        for own, default in ((settings.layout, Layout(layout=settings.layout.layout)), (pricing, Pricing()))
        for field in fields(own)
        if (value := getattr(own, field.name)) != getattr(default, field.name)
    }
    given |= {"layout": settings.layout.layout, "catalog_topic": settings.catalog_topic is not None}
    given |= {name: True for name in ("catalog", "profits") if name in given}  # the contents may change
    if settings.options.on_duplicate != "reject":
        given["on_duplicate"] = settings.options.on_duplicate
    if given.get("gross") and stored and _inherits_gross(stored):
        given["gross"] = _INHERITED
    left_out = _FREE | basis(settings, 1).keys()
    return {
        name: plain(value)
        for name, value in given.items()
        if name not in left_out and value is not None and value is not False
    }


def adopt(settings: Settings, state: ShardState) -> Settings:
    """The settings of a reader, which holds what the group does whatever its own options say."""
    stored = state.basis
    return replace(
        settings,
        options=replace(settings.options, decimals=stored["decimals"], compare=state.compare),
        layout=Layout(stream_field=stored["stream_field"], lines=bool(stored.get("lines"))),
        keyed=stored["keyed"],
        spread=bool(stored.get("spread")),
        views=stored_views(state),
    )


def agree(settings: Settings, states: Collection[ShardState], shards: int) -> Settings:
    """The settings with which to join a group that has these states. Raises if there are none."""
    is_free = not (settings.pricing.gross or settings.reconfigure or _NET_RULES & rules(settings).keys())
    if is_free and any(map(_inherits_gross, states)):
        log.warning(
            f"group {settings.topics.group} began when sales counted before discounts, so it goes on as with "
            "--gross. To count new orders net, start it once with --reconfigure"
        )
        settings = replace(settings, pricing=replace(settings.pricing, gross=True))
    if any(state.has_counted and _stored_basis(state).get("unique_line_ids") for state in states):
        settings = replace(settings, options=replace(settings.options, unique_line_ids=True))
    for state in states:
        require_same_basis(state, settings, shards)
    return settings


def _stored_basis(state: ShardState) -> dict[str, Any]:
    """Before format 3, every line's id held across orders."""
    return {"unique_line_ids": state.basis.get("lines")} | state.basis


def _inherits_gross(state: ShardState) -> bool:
    return state.has_counted and (state.rules is None or state.rules.get("gross") == _INHERITED)


def moved_keys(settings: Settings, before: int, now: int) -> Failure:
    option = "--spread" if settings.spread else "--keyed"
    return Failure(
        f"{settings.topics.input_topic} has {now} partitions, but group {settings.topics.group} has state "
        f"for {before}. With {option}, added partitions move keys away from their history, and a group that "
        f"began without {option} cannot change. Use a new --group, or start afresh with `iihum reset`"
    )


def require_same_basis(state: ShardState, settings: Settings, shards: int) -> None:
    """Refuse a worker that would not count as its group has."""
    group = settings.topics.group
    for name, value in basis(settings, shards).items():
        if (stored := _stored_basis(state).get(name)) == value or (
            name not in ("input_topic", "shards") and not state.has_counted
        ):
            continue
        if name == "shards":
            raise moved_keys(settings, state.basis[name], shards)
        raise Failure(
            f"group {group} was started {_given(name, stored)}, but this worker runs {_given(name, value)}. "
            "Go back to that setting, use a new --group, or start afresh with `iihum reset`"
        )
    if state.has_counted and not settings.reconfigure:
        _require_same_windows(state, settings)
        ours = rules(settings, state)
        theirs = ours | {"gross": _INHERITED} if state.rules is None else state.rules
        if differing := [name for name in theirs | ours if theirs.get(name) != ours.get(name)]:
            was, now = (" and ".join(_given(n, r.get(n)) for n in differing) for r in (theirs, ours))
            raise Failure(
                f"group {group} has counted its orders {was}, but this worker runs {now}. Go back to that, "
                "or add --reconfigure to count new orders in the new way"
            )


def _require_same_windows(state: ShardState, settings: Settings) -> None:
    theirs = adopt(settings, state)
    old, new, longest = reach(theirs), reach(settings), spell_longest(settings)
    was = f"group {settings.topics.group} has run {_given('window', spell_longest(theirs))}"
    if not retention(settings).includes(retention(theirs)) and not settings.shorten_window:
        if new.includes(old):
            raise Failure(
                f"group {settings.topics.group} keeps the window before its own, for rises and falls, and "
                "this worker would delete it for good. Add --compare to keep it, or --shorten-window"
            )
        raise Failure(
            f"{was}, so --window {longest} would delete part of its history for good. Add --shorten-window "
            "to agree to that"
        )
    # A named view says what it is for, so one that looks further back may simply be added.
    if new.includes(old) and not old.includes(new) and not settings.views:
        raise Failure(
            f"{was}, but this worker runs {_given('window', longest)}. Go back to that, or add "
            "--reconfigure to keep more from now on"
        )


def _given(name: str, value: object) -> str:
    option = "--" + name.replace("_", "-")
    if value is None or value is False:
        return f"without {option}"
    if value is True or (name, value) == ("gross", _INHERITED):
        return f"with {option}"
    return "with " + " ".join(
        f"{option} {one or repr(one)}" for one in (value if isinstance(value, list) else [value])
    )


def _stored_query(view: dict[str, Any]) -> Query:
    """With only the settings that were given, so that its defaults follow what a question changes."""
    whole = Query(**{"rank": "utility"} | view.get("query", {}))
    stated = Query(**{name: getattr(whole, name) for name in view.get("given", whole.given)})
    return stated if stated == whole else whole
