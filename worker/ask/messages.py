"""A question and its refusal, as messages."""

import json
from dataclasses import fields, replace
from typing import Any

from miner.errors import BadInput, BadSetting
from miner.query import Budget, BundleQuery, Query, RulesQuery
from miner.question import Question
from miner.suggestions.suggestions import Cart
from miner.window import parse_window, spell_window
from worker.errors import Unavailable
from worker.option import flag

MAX_QUESTION_BYTES = 65_536

_WANTS = {"cart": Cart, "bundle": BundleQuery, "rules": RulesQuery}  # by the field that asks for it


def write_question(question: Question, rows: int | None = None) -> bytes:
    """With `rows`, only so many patterns are sent back, with their lift and a summary of them all."""
    content = {one.name: getattr(question, one.name) for one in fields(question)}
    content |= {name: vars(question.wants) for name, kind in _WANTS.items() if type(question.wants) is kind}
    content |= {"wants": None, "rows": rows, "window": question.window and spell_window(question.window)}
    return json.dumps({name: value for name, value in content.items() if value}, default=str).encode()


def read_question(value: bytes) -> tuple[Question, int | None]:
    """The question and its `rows`. Raises `BadInput`."""
    if len(value) > MAX_QUESTION_BYTES:
        raise BadInput(f"the question has {len(value):,} bytes; the limit is {MAX_QUESTION_BYTES:,}")
    try:
        content = json.loads(value, parse_float=str)
        json.dumps(content, ensure_ascii=False).encode()  # refuses half a surrogate pair
        budget = dict(content.get("budget", {}))
        question = Question(
            **{name: _text(content.get(name)) for name in ("view", "stream", "level")},
            total=content.get("total") is True,
            explain=content.get("explain") is True,
            window=parse_window(str(content["window"])) if "window" in content else None,
            query=dict(content.get("query", {})),
            budget=budget | {name: float(budget[name]) for name in {"max_seconds"} & budget.keys()},
            wants=next((kind(**content[name]) for name, kind in _WANTS.items() if name in content), None),
        )
        _ = Query(**question.query), Budget(**question.budget)  # which check them
        rows = max(1, int(content["rows"])) if "rows" in content else None
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise BadInput(f"the question cannot be read: {str(error)[:500]}") from None
    # Patterns that name no view are asked for as in `iihum mine`. A length alone is no query.
    is_whole = question.view is None and not question.wants and set(question.query) != {"top_k"}
    return replace(question, replace_query=is_whole or content.get("replace_query") is True), rows


def refusal(error: Exception) -> bytes:
    """The reply to a question that gets no answer."""
    if isinstance(error, Unavailable):
        return json.dumps({"error": str(error), "failed": True}).encode()
    if not isinstance(error, BadInput):
        return json.dumps(
            {
                "error": f"the worker failed to answer ({type(error).__name__}); its log has the cause",
                "failed": True,
            }
        ).encode()
    return json.dumps(
        {"error": error.spelled(flag) if isinstance(error, BadSetting) else str(error)}
    ).encode()


def _text(value: Any) -> Any:
    return None if value is None else str(value)
