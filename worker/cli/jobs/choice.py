"""Which view and stream a command is about."""

from collections.abc import Sequence
from dataclasses import dataclass

from miner.common.setting import setting
from miner.common.text import clean_name
from miner.errors import BadSetting
from miner.view import TOTAL, View
from worker.cli.terminal import say
from worker.text import some


@dataclass(frozen=True, kw_only=True)
class Choice:
    view: str | None = setting(None, "Only this view, of --config or of the worker.", metavar="NAME")
    stream: str | None = setting(None, "Only this stream.", metavar="NAME", parse=clean_name)
    total: bool = setting(False, "All streams as one, named total.")

    def __post_init__(self) -> None:
        if self.view is not None:
            View(name=self.view)  # checks the name
        if self.total and self.stream not in (None, TOTAL):
            raise BadSetting("stream", "picks one stream, but {} makes one of them all", "total")

    def one_of(self, views: Sequence[View]) -> View | None:
        """For a command that takes one view: the first of the config file's that fits, if it has any."""
        fitting = [view for view in views if view.total or not self.total]
        if views and not fitting:
            raise BadSetting("total", "needs a view with `total = true`")
        if len(fitting) > 1:
            say(
                f"Using the view {fitting[0].name}; --view picks among {some([view.name for view in views])}."
            )
        return fitting[0] if fitting else None
