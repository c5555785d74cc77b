"""Compares a worker's settings with those that its stored state was built on."""

from collections.abc import Collection
from typing import Any

from miner.window import parse_window, spell_window
from worker.errors import Failure
from worker.settings import Settings
from worker.state.records import ShardState


def basis(settings: Settings, shards: int) -> dict[str, Any]:
    """The settings that cannot change without misreading what is stored."""
    return {
        "input_topic": settings.topics.input_topic,
        "decimals": settings.options.decimals,
        "keyed": settings.keyed,
        "stream_field": settings.layout.stream_field or None,
        "shards": shards,
    }


def window_text(settings: Settings) -> str | None:
    return None if settings.options.window is None else spell_window(settings.options.window)


def moved_keys(settings: Settings, before: int, now: int) -> Failure:
    return Failure(
        f"{settings.topics.input_topic} has {now} partitions, but group {settings.topics.group} has state "
        f"for {before}. With --keyed, added partitions move keys away from their history, and a group that "
        "began without --keyed cannot change. Use a new --group, or start afresh with `iihum reset`"
    )


def require_same_basis(state: ShardState, settings: Settings, shards: int) -> None:
    for name, value in basis(settings, shards).items():
        if (stored := state.basis.get(name)) == value:
            continue
        if name == "shards":
            raise moved_keys(settings, state.basis[name], shards)
        raise Failure(
            f"group {settings.topics.group} was started {_given(name, stored)}, but this worker runs "
            f"{_given(name, value)}. Go back to that setting, use a new --group, or start afresh with "
            "`iihum reset`"
        )
    if _loses_history(state.window, settings) and not settings.shorten_window:
        raise Failure(
            f"group {settings.topics.group} has run {_given('window', state.window)}, so --window "
            f"{window_text(settings)} would delete part of its history for good. Add --shorten-window to "
            "agree to that"
        )


def agree(settings: Settings, states: Collection[ShardState], shards: int) -> Settings:
    """The settings with which to join a group that has these states. Raises if there are none."""
    for state in states:
        require_same_basis(state, settings, shards)
    return settings


def _loses_history(stored: str | None, settings: Settings) -> bool:
    old, new = stored and parse_window(stored), settings.options.window
    return new is not None and (type(old) is not type(new) or new < old)  # type: ignore[operator]


def _given(name: str, value: object) -> str:
    option = "--" + name.replace("_", "-")
    if value is None or value is False:
        return f"without {option}"
    return f"with {option}" if value is True else f"with {option} {value}"
