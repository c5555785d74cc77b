"""What a question is about, and its answer."""

from collections.abc import Mapping
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from miner.asking.stream_miner import StreamMiner
from miner.errors import BadSetting
from miner.query import Budget
from miner.view import TOTAL, View
from worker.protocol import output
from worker.protocol.encoding import dumps
from worker.protocol.reading import summarize
from worker.protocol.suggestions import suggestions
from worker.questions.question import Question
from worker.settings import DEFAULT_STREAM
from worker.text import some

MAX_ANSWER = 32 * 2**20


def resolved(question: Question, views: Mapping[str, View]) -> Question:
    """With its view, stream and query filled in. Without a name, the view is the first that fits."""
    names = [name for name in views if name]
    if question.view is not None and question.view not in views:
        raise BadSetting("view", f"is {question.view!r}, but the worker's views are {some(names)}")
    among = views.values() if question.view is None else [views[question.view]]
    view = next((view for view in among if view.total or not question.total), None)
    if view is None:
        raise BadSetting("total", "needs a view with `total = true`, or a worker that runs with {}", "total")
    stream = question.stream or (TOTAL if view.total else DEFAULT_STREAM)
    return replace(question, view=view.name, stream=stream, query=question.query or view.query)


class Subject(NamedTuple):
    """The transactions that a question is about, and what its answer says of them."""

    miner: StreamMiner
    label: Mapping[str, Any]
    offsets: Mapping[int, int]


def suggest(question: Question, subject: Subject) -> bytes:
    assert question.cart
    return dumps({**subject.label, "offsets": subject.offsets, **suggestions(subject.miner, question.cart)})


def search(
    question: Question, subject: Subject, budget: Budget, stop: Event, why_hurried: str | None = None
) -> tuple[bool, list[bytes]]:
    """Whether the answer is complete, and its messages."""
    assert question.query
    result = subject.miner.mine(question.query, budget, stop, explain=question.explain)
    if result.is_cut_short and why_hurried:
        result = replace(result, reason=f"{why_hurried}: {result.reason}")
    label = subject.label
    if question.rows:
        label = {**label, "summary": summarize(result)._asdict()}
        result = result.take(np.arange(min(question.rows, len(result))))
    result, parts = output.split(result, label, subject.offsets, MAX_ANSWER, lift=bool(question.rows))
    return result.complete, parts
