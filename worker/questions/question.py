"""A question as the worker receives it."""

import json
from dataclasses import asdict
from typing import NamedTuple

from miner.errors import BadInput
from miner.query import Budget, Query
from worker.settings import DEFAULT_STREAM

MAX_QUESTION_BYTES = 65_536


class Question(NamedTuple):
    id: bytes  # the key of the question and of every reply
    stream: str
    query: Query
    budget: Budget
    explain: bool


def read_question(key: bytes, value: bytes, most: Budget) -> Question:
    """Raises `BadInput`. The budget is cut down to `most`."""
    if len(value) > MAX_QUESTION_BYTES:
        raise BadInput(f"the question has {len(value):,} bytes; the limit is {MAX_QUESTION_BYTES:,}")
    try:
        fields = json.loads(value, parse_float=str)
        json.dumps(fields, ensure_ascii=False).encode()  # refuses half a surrogate pair
        asked = asdict(most) | fields.get("budget", {})
        budget = Budget(
            max_seconds=min(float(asked["max_seconds"]), most.max_seconds),
            max_patterns=min(asked["max_patterns"], most.max_patterns),
        )
        stream, query = str(fields.get("stream", DEFAULT_STREAM)), Query(**fields.get("query", {}))
        return Question(key, stream, query, budget, fields.get("explain") is True)
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise BadInput(f"the question cannot be read: {str(error)[:500]}") from None
