"""Versions, which are numbers or times, as integers in the same order."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta, tzinfo
from decimal import Decimal

import numpy as np

from miner.batch import NO_VERSION
from miner.common.amounts import to_amount
from miner.errors import Reason
from miner.formats.rejection import Rejection, Rejections, shown
from miner.formats.values.times import EPOCH, from_iso, to_moment
from miner.native.arrays import Int64Array

# Below this a number keeps six decimals, so that seconds since 1970 and a time come out alike.
_FINE, _PARTS = 10**11, 10**6
_LARGEST = 9 * 10**18


def _to_version(value: object, zone: tzinfo) -> int:
    if isinstance(value, str) and (":" in value or value.count("-") > 1):
        value = from_iso(value)
    if moment := to_moment(value, zone):
        return (moment - EPOCH) // timedelta.resolution
    number = value if type(value) is int else Decimal(str(value))
    if not -_FINE < number < _LARGEST:
        raise ValueError
    return int(number * _PARTS) if number < _FINE else _FINE * _PARTS + int(number) - _FINE


def spell_version(version: int) -> str:
    """A number that is read as this version."""
    return str(to_amount(version, 6) if version < _FINE * _PARTS else version - _FINE * _PARTS + _FINE)


def read_versions(values: Sequence[object], name: str, zone: tzinfo) -> tuple[Int64Array, Rejections]:
    """None and "" give `NO_VERSION`, and no rejection."""
    versions, rejections = np.full(len(values), NO_VERSION), {}
    for index, value in enumerate(values):
        if value is None or (isinstance(value, str) and not value):
            continue
        with suppress(ValueError, TypeError, ArithmeticError):
            versions[index] = _to_version(value, zone)
            continue
        detail = f"{name} is {shown(value)}, which is neither a number nor a time like 2027-01-02T09:30:00Z"
        rejections[index] = Rejection(Reason.BAD_VERSION, detail)
    return versions, rejections
