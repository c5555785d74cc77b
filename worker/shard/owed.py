"""The sets that do not yet hold all of a shard's input."""

import secrets
from collections.abc import Iterable, Mapping

from worker.observe.compute import Clock
from worker.state.replica import Replica
from worker.state.table import SetName


class Owed:
    def __init__(self, replica: Replica, clock: Clock) -> None:
        self._replica, self._clock = replica, clock
        # In each view, since when each stream has had unpublished input, oldest first.
        self._since: dict[str, dict[str, float]] = {view: {} for view in replica.views}
        self._paid: dict[SetName, object] = {}  # the input and the clock of each latest set
        self._leader, self._changes = secrets.token_hex(4), dict[SetName, int]()
        for view, streams in replica.state.owed.items() if replica.state else ():
            self.add(view, self._with_content(view) if streams is None else streams)

    def streams(self) -> dict[str, Mapping[str, float]]:
        """By view, oldest first."""
        for view, streams in self._replica.streams.take_changed().items():
            self.add(view, streams)
        return {view: streams for view, streams in self._since.items() if streams}

    def seconds(self, view: str) -> float:
        """How long the view's oldest has waited. Another thread may ask."""
        since = list(self._since[view].values())[:1]
        return self._clock() - since[0] if since else 0

    def revision(self, name: SetName) -> str:
        """It differs after any further change to the stream."""
        self.streams()
        return f"{self._leader}-{self._changes.setdefault(name, 0)}"

    def add(self, view: str, streams: Iterable[str]) -> None:
        streams = dict.fromkeys(streams)
        if streams and view in self._replica.merged:
            streams = {self._replica.merged[view]: None}
        since = self._since[view]
        since |= dict.fromkeys([stream for stream in streams if stream not in since], self._clock())
        for name in self._changes:
            self._changes[name] += name.view == view and name.stream in streams

    def add_published(self) -> None:
        for view in self._since:
            self.add(view, self._with_content(view))

    def add_behind(self, offsets: Mapping[int, int]) -> None:
        """Every stream of its own whose set states other offsets, or another end of its window."""
        place = self.place(offsets)
        for view in self._since.keys() - self._replica.merged.keys():
            names = self._replica.names(view)
            self.add(view, [stream for stream in names if self._paid.get(SetName(view, stream)) != place])

    def place(self, offsets: Mapping[int, int]) -> object:
        return offsets, self._replica.streams.clock.ends

    def pay(self, name: SetName, place: object, revision: str | None = None) -> None:
        """If the stream has changed since `revision`, it is owed again from now."""
        has_changed = revision is not None and revision != self.revision(name)
        self._since[name.view].pop(name.stream, None)
        self._paid[name] = place
        if has_changed:
            self._since[name.view][name.stream] = self._clock()

    def _with_content(self, view: str) -> list[str]:
        replica = self._replica
        if view in replica.merged:
            return replica.names(view)
        names = replica.names(view)
        return [s for s in names if replica.version(view, s) or replica.streams.transactions(view, s)]
