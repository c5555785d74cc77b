"""A question, as it is sent and as the worker receives it."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from miner.errors import BadInput, BadSetting
from miner.query import Budget, Query
from miner.suggestions.suggestions import Cart
from worker.option import flag

MAX_QUESTION_BYTES = 65_536


@dataclass(frozen=True, kw_only=True)
class Question:
    """It asks for patterns or, with a `cart`, for suggestions. What is None is left to the view."""

    view: str | None = None
    stream: str | None = None
    level: str | None = None
    total: bool = False
    query: Query | None = None
    budget: Budget | None = None
    explain: bool = False
    rows: int | None = None  # only so many patterns are sent, with their lift and a summary of them all
    cart: Cart | None = None

    def written(self) -> bytes:
        fields = asdict(self) | {"query": self.query and self.query.as_dict()}
        return json.dumps({name: value for name, value in fields.items() if value}, default=str).encode()


def read_question(value: bytes, most: Budget) -> Question:
    """Raises `BadInput`. The budget is cut down to `most`."""
    if len(value) > MAX_QUESTION_BYTES:
        raise BadInput(f"the question has {len(value):,} bytes; the limit is {MAX_QUESTION_BYTES:,}")
    try:
        fields = json.loads(value, parse_float=str)
        json.dumps(fields, ensure_ascii=False).encode()  # refuses half a surrogate pair
        asked = asdict(most) | fields.get("budget", {})
        return Question(
            **{name: _text(fields.get(name)) for name in ("view", "stream", "level")},
            total=fields.get("total") is True,
            query=None if "view" in fields and "query" not in fields else Query(**fields.get("query", {})),
            budget=replace(
                most,
                max_seconds=min(float(asked["max_seconds"]), most.max_seconds),
                max_patterns=min(asked["max_patterns"], most.max_patterns),
                max_bytes=min(asked["max_bytes"], most.max_bytes),
            ),
            explain=fields.get("explain") is True,
            rows=max(1, int(fields["rows"])) if "rows" in fields else None,
            cart=Cart(**fields["cart"]) if "cart" in fields else None,
        )
    except (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise BadInput(f"the question cannot be read: {str(error)[:500]}") from None


def refusal(error: Exception) -> bytes:
    """The reply to a question that gets no answer."""
    if not isinstance(error, BadInput):
        return json.dumps(
            {"error": f"the worker met a {type(error).__name__}; see its log", "failed": True}
        ).encode()
    return json.dumps(
        {"error": error.spelled(flag) if isinstance(error, BadSetting) else str(error)}
    ).encode()


def _text(value: Any) -> Any:
    return None if value is None else str(value)
