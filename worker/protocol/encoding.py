"""What writers and readers of output messages share. It imports nothing heavy."""

from decimal import Decimal

import orjson

SCHEMA = 1


def _exact(value: object) -> orjson.Fragment:
    if not isinstance(value, Decimal):
        raise TypeError
    return orjson.Fragment(f"{value:f}")


def dumps(content: object) -> bytes:
    """JSON in which a `Decimal` is an exact number."""
    return orjson.dumps(content, _exact, orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS)
