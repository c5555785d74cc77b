"""The sets that do not yet hold all of a shard's input."""

import secrets
from collections.abc import Iterable, Mapping

from worker.observe.compute import Clock
from worker.state.replica import Replica
from worker.state.table import SetName


class PendingSets:
    """A set is pending from a change of its stream until one that holds the change is published."""

    def __init__(self, replica: Replica, clock: Clock) -> None:
        self._replica, self._clock = replica, clock
        # In each view, since when each stream has had unpublished input, oldest first.
        self._since: dict[str, dict[str, float]] = {view: {} for view in replica.views}
        self._local = [view for view in replica.views if view not in replica.merged]
        self._progress: dict[SetName, object] = {}  # the `progress` that each latest set states
        self._leader, self._changes = secrets.token_hex(4), dict[SetName, int]()
        for view, streams in replica.state.unpublished.items() if replica.state else ():
            self.add(view, self._with_content(view) if streams is None else streams)

    def streams(self) -> dict[str, Mapping[str, float]]:
        """By view, oldest first."""
        for view, streams in self._replica.streams.take_changed().items():
            self.add(view, streams)
        return {view: streams for view, streams in self._since.items() if streams}

    def local(self) -> dict[str, Mapping[str, float]]:
        """Those that this shard can search without the others."""
        return {view: streams for view, streams in self.streams().items() if view in self._local}

    def seconds(self, view: str) -> float:
        """How long the view's oldest has waited. Another thread may ask."""
        since = list(self._since[view].values())[:1]
        return self._clock() - since[0] if since else 0

    def revision(self, name: SetName) -> str:
        """It differs after any further change to the stream."""
        self.streams()
        return f"{self._leader}-{self._changes.setdefault(name, 0)}"

    def progress(self, offsets: Mapping[int, int]) -> object:
        """How far the input and the windows have got."""
        return offsets, self._replica.streams.clock.ends

    def add(self, view: str, streams: Iterable[str]) -> None:
        streams = dict.fromkeys(streams)
        if streams and view not in self._local:  # any change is one to its only stream
            streams = dict.fromkeys(self._replica.names(view))
        since = self._since[view]
        since |= dict.fromkeys([stream for stream in streams if stream not in since], self._clock())
        for name in self._changes:
            self._changes[name] += name.view == view and name.stream in streams

    def add_all(self) -> None:
        for view in self._since:
            self.add(view, self._with_content(view))

    def add_outdated(self, offsets: Mapping[int, int]) -> None:
        """Every local set that states other offsets, or another end of its window."""
        progress = self.progress(offsets)
        for view in self._local:
            names = self._replica.names(view)
            self.add(view, [name for name in names if self._progress.get(SetName(view, name)) != progress])

    def remove(self, name: SetName, progress: object, revision: str | None = None) -> None:
        """Its set is published. If the stream has changed since `revision`, it is pending again from now."""
        has_changed = revision is not None and revision != self.revision(name)
        self._since[name.view].pop(name.stream, None)
        self._progress[name] = progress
        if has_changed:
            self._since[name.view][name.stream] = self._clock()

    def _with_content(self, view: str) -> list[str]:
        replica, names = self._replica, self._replica.names(view)
        if view not in self._local:
            return names
        return [s for s in names if replica.version(view, s) or replica.streams.transactions(view, s)]
