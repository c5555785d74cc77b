"""The question that a command's options put."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from miner.common.text import some
from miner.question import Choice, Question, choose_view
from miner.view import View
from worker.cli.terminal import say


def one_view(choice: Choice, views: Sequence[View]) -> View:
    """For a command that takes one of the config file's views. Without any, it has the name of --view."""
    if not views[0].name:
        return replace(views[0], name=choice.view or "")
    view = choose_view(choice, {view.name: view for view in views})
    if len(views) > 1:
        say(f"Using the view {view.name}; --view picks among {some([view.name for view in views])}.")
    return view


def question_of(choice: Choice, views: Sequence[View], **rest: Any) -> Question:
    """It holds all that the options and the config file say of the view."""
    question = Question.about(one_view(choice, views), is_whole=bool(views[0].name))
    return replace(question, stream=choice.stream, total=question.total or choice.total, **rest)
