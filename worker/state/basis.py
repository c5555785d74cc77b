"""The settings as a shard's state records them, and whether a worker's own agree with them."""

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

from miner.common.amounts import to_decimal
from miner.formats.layout import Layout, Pricing
from worker.errors import Failure
from worker.settings import Settings
from worker.state.records import ShardState
from worker.state.views import plain, reach, retention, spell_longest, stored_views

_MOVABLE = "input_topic", "spread", "shards"  # a restore can change these
_FREE = {"schema_registry", "max_amount"}  # they decide only whether an order is read at all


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


def rules(settings: Settings) -> dict[str, Any]:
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
    left_out = _FREE | basis(settings, 1).keys()
    return {
        name: plain(value)
        for name, value in given.items()
        if name not in left_out and value is not None and value is not False
    }


def adopt(settings: Settings, state: ShardState) -> Settings:
    """These settings, with the views and the basis that the state records in place of their own."""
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
    """The settings with which to join a group that has these states. Raises if they conflict with it."""
    if any(state.has_counted and state.basis.get("unique_line_ids") for state in states):
        settings = replace(settings, options=replace(settings.options, unique_line_ids=True))
    for state in sorted(states, key=lambda state: not state.has_counted):  # those say best what differs
        require_same_basis(state, settings, shards)
    return settings


def other_partitions(settings: Settings, before: int, now: int) -> Failure:
    topics = settings.topics
    return Failure(
        f"{topics.input_topic} has {now} partitions, but group {topics.group} has state for {before}. To "
        f"move it to {now} shards {_how_to_move(settings)}"
    )


def _how_to_move(settings: Settings, options: str = "") -> str:
    """The end of a sentence. `options` are for `iihum restore`."""
    topics, file = settings.topics, f"{settings.topics.group}.backup"
    steps = ", ".join(map(topics.command, [f"backup {file}", "reset --yes", f"restore {file}{options}"]))
    registry = " Give `restore` the --schema-registry too." * bool(settings.layout.schema_registry)
    return (
        "with nothing lost, stop all its workers, run these commands against the same brokers, and start the "
        f"workers again: {steps}.{registry}"
    )


def starts_afresh(settings: Settings, states: Collection[ShardState], shards: int) -> bool:
    """Whether the group has counted nothing, and this worker would read other partitions than it has."""
    if not states or any(state.has_counted or state.clock.get("unpriced") for state in states):
        return False
    stored, ours = next(iter(states)).basis, basis(settings, shards)
    differing = {
        name for name in ("input_topic", "shards", "keyed", "spread") if stored.get(name) != ours[name]
    }
    if differing == {"shards"}:  # a later --start would now skip orders
        return settings.start == "earliest"
    return bool(differing & {"input_topic", "shards"})


def require_same_basis(state: ShardState, settings: Settings, shards: int) -> None:
    """Refuse a worker that would not count as its group has."""
    topics, group = settings.topics, settings.topics.group
    # A move is advised last, since it is of no use while anything else differs.
    for name, value in sorted(basis(settings, shards).items(), key=lambda pair: pair[0] in _MOVABLE):
        is_free = name not in ("input_topic", "shards") and not state.has_counted
        is_free |= name == "spread" and shards == state.basis["shards"] == 1  # which stores the same
        if is_free or (stored := state.basis.get(name)) == value:
            continue
        if name == "shards":
            raise other_partitions(settings, state.basis[name], shards)
        conflict = (
            f"group {group} was started {_given(name, stored)}, but this worker runs {_given(name, value)}. "
            "Go back to that setting"
        )
        if name in _MOVABLE:
            options = f" --input-topic {topics.input_topic} --shards {shards}"
            raise Failure(f"{conflict}. Or, to move the group {_how_to_move(settings, options)}")
        raise Failure(
            f"{conflict}, use a new --group, or delete what the group has counted with "
            f"{topics.command('reset')}"
        )
    if state.has_counted and not settings.reconfigure:
        _require_same_windows(state, settings)
        ours = rules(settings)
        # Format 1 stored no rules, and took no discounts off.
        theirs = ours | {"gross": True} if state.rules is None else state.rules
        if differing := [name for name in theirs | ours if theirs.get(name) != ours.get(name)]:
            was, now = (" and ".join(_given(n, r.get(n)) for n in differing) for r in (theirs, ours))
            raise Failure(
                f"group {group} has counted its orders {was}, but this worker runs {now}. Go back to that "
                f"and run it {was}, or add --reconfigure for one start to count new orders in the new way"
            )


def _require_same_windows(state: ShardState, settings: Settings) -> None:
    theirs = adopt(settings, state)
    old, new, longest = reach(theirs), reach(settings), spell_longest(settings)
    was = f"group {settings.topics.group} has run {_given('window', spell_longest(theirs))}"
    if not retention(settings).includes(retention(theirs)) and not settings.shorten_window:
        if new.includes(old):
            raise Failure(
                f"group {settings.topics.group} keeps the previous period, to show what is rising or "
                "falling, and this worker would delete it for good. Add --compare to keep it, or "
                "--shorten-window to delete it"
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
    if value is True:
        return f"with {option}"
    return "with " + " ".join(
        f"{option} {one or repr(one)}" for one in (value if isinstance(value, list) else [value])
    )
