"""Reads any file of orders."""

from typing import Any

from miner.amounts import DECIMALS
from miner.batch import Batch
from miner.formats.source import opened
from miner.formats.spmf import read_spmf


def read(source: Any, *, decimals: int = DECIMALS, **keywords: Any) -> Batch:
    """The transactions of a file."""
    with opened(source) as file:
        return read_spmf(file, decimals)
