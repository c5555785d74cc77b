"""What a question is about, and its answer."""

from collections.abc import Mapping
from dataclasses import replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from miner.asking.stream_miner import StreamMiner
from miner.patterns import PatternSet
from miner.query import Budget, BundleQuery, RulesQuery
from miner.question import ResolvedQuestion
from miner.result import Result
from miner.suggestions.suggestions import Cart
from worker.protocol import output
from worker.protocol.encoding import dumps
from worker.protocol.reading import summarize
from worker.protocol.suggestions import suggestions

MAX_ANSWER = 32 * 2**20


class Subject(NamedTuple):
    """The transactions that a question is about, and what its answer says of them."""

    miner: StreamMiner
    label: Mapping[str, Any]
    offsets: Mapping[int, int]


def suggest(question: ResolvedQuestion, subject: Subject) -> bytes:
    assert isinstance(question.wants, Cart)
    return dumps({**subject.label, "offsets": subject.offsets, **suggestions(subject.miner, question.wants)})


def search(
    question: ResolvedQuestion,
    rows: int | None,
    subject: Subject,
    budget: Budget,
    stop: Event,
    why_hurried: str | None = None,
) -> tuple[bool, list[bytes]]:
    """Whether the answer is complete, and its messages."""
    query, wants = question.view.query, question.wants
    result: Result
    if isinstance(wants, BundleQuery | RulesQuery):
        result = subject.miner.answer(query, wants, budget, stop)
    else:
        result = subject.miner.mine(query, budget, stop, explain=question.explain)
    if result.is_cut_short and why_hurried:
        result = replace(result, reason=f"{why_hurried}: {result.reason}")
    label = subject.label
    if rows and isinstance(result, PatternSet):
        label = {**label, "summary": summarize(result)._asdict()}
        result = result.take(np.arange(min(rows, len(result))))
    result, parts = output.split(result, label, subject.offsets, MAX_ANSWER, lift=bool(rows))
    return result.complete, parts
