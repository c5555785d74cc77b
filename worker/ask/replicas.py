"""Finds the orders that a question is about, among the shards of a group that a process holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from miner.errors import BadSetting
from miner.question import ResolvedQuestion
from miner.view import View
from worker.ask.runner import Position, Target, find_miner
from worker.ask.spread.merged import MergedViews
from worker.observe.memory import MemoryLimit
from worker.state.replica import Replica


@dataclass(frozen=True)
class Replicas:
    """An `Answerer`. It has the views that span the shards only if it has `merged` to search them."""

    held: Sequence[Replica]
    shards: int  # in the whole group
    memory: MemoryLimit
    merged: MergedViews | None = None

    @property
    def views(self) -> Mapping[str, View]:
        return self.held[0].views

    @property
    def levels(self) -> list[str]:
        return sorted({level for replica in self.held for level in replica.levels})

    def names(self, view: str) -> list[str]:
        return list(dict.fromkeys(name for replica in self.held for name in replica.names(view)))

    def answers(self, view: str) -> bool:
        """False if the view spans the shards, and another worker merges them."""
        return bool(self.merged) or view not in self.held[0].merged

    def has(self, view: str, stream: str) -> bool:
        return self.answers(view) and any(replica.has(view, stream) for replica in self.held)

    def holder(self, stream: str) -> Replica:
        """The one that has this stream, or else the first."""
        return next((replica for replica in self.held if stream in replica.streams), self.held[0])

    def find(self, question: ResolvedQuestion) -> Target:
        view, stream = question.view, question.stream
        if self.merged and view.name in self.merged:
            return self.merged.find(question)
        if self.shards > 1 and view.total:
            raise self._no_total()
        replica = self.holder(stream)
        assert replica.state is not None
        position = Position(replica.epoch, replica.version(view.name, stream), replica.state.positions)
        return Target(find_miner(replica.streams, question, self.memory), position)

    def _no_total(self) -> BadSetting:
        if name := next((view.name for view in self.views.values() if view.total), None):
            return BadSetting("total", f"cannot add up the shards in this view. Give {name} as {{}}", "view")
        advice = "Give the workers a view with `total = true`, or restart them with {}"
        return BadSetting("total", f"cannot add up this group's shards. {advice}", "total")
