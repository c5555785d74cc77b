"""Exact high-utility pattern mining over a changing set of transactions."""

from importlib import import_module
from typing import TYPE_CHECKING

from miner.catalog import Catalog
from miner.errors import BadInput, TotalOverflow
from miner.options import Options
from miner.query import Budget, Query
from miner.view import View

if TYPE_CHECKING:
    from miner.batch import Batch
    from miner.formats.files.read import read
    from miner.miner import Miner
    from miner.patterns import Pattern, PatternSet
    from miner.streams import Streams

__all__ = [
    "BadInput",
    "Batch",
    "Budget",
    "Catalog",
    "Miner",
    "Options",
    "Pattern",
    "PatternSet",
    "Query",
    "Streams",
    "TotalOverflow",
    "View",
    "read",
]

# These load on first use, so that `iihum --help` does not wait for NumPy and Numba.
_HOMES = {
    "Batch": "miner.batch",
    "Miner": "miner.miner",
    "Pattern": "miner.patterns",
    "PatternSet": "miner.patterns",
    "Streams": "miner.streams",
    "read": "miner.formats.files.read",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'miner' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
