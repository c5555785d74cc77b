"""What speaks against the figures, in a shop's words."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from worker.http.source import Source
from worker.text import counted


class Notice(NamedTuple):
    kind: str
    text: str
    detail: str | None = None  # for whoever runs the server


def _is_recent(time: str) -> bool:
    return datetime.fromisoformat(time) > datetime.now(UTC) - timedelta(days=1)


def notices(source: Source) -> Iterator[Notice]:
    if stale := source.staleness():
        yield Notice("stale", stale)
    if source.rejected_at and (_is_recent(source.rejected_at) or not source.has_counted):
        text = f"{counted(source.rejected, 'order')} could not be read or counted, and the figures leave "
        detail = (
            f"The count is since the group began, and the latest was at {source.rejected_at}. "
            "The group's topic of rejected messages has each one, with its reason."
        )
        yield Notice("rejected", text + ("it out." if source.rejected == 1 else "them out."), detail)
    if source.waiting:
        verb = "is" if source.waiting == 1 else "are"
        detail = (
            "An order waits if it is dated far after the others, or if the catalog lacks one of its items."
        )
        yield Notice("waiting", f"{counted(source.waiting, 'order')} {verb} not counted yet.", detail)
    for view in source.uncovered:
        text = f"The orders do not reach back over the whole period{f' of the view {view}' if view else ''}."
        yield Notice("uncovered", text)
