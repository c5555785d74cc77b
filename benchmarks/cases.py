"""The data sets and thresholds that are measured."""

from functools import cache
from typing import NamedTuple

from benchmarks.quest import quest
from miner import Batch, Query, read
from tests.data import FOLDER

_GENERATED = {
    "T10I4D1000K": lambda: quest(1_000_000, seed=1),
    "T20I6D100K": lambda: quest(100_000, 20, 6, 2_000, seed=2),
    "T5I3D500K": lambda: quest(500_000, 5, 3, 20_000, seed=3),
}


class Case(NamedTuple):
    data: str
    share: str | None  # None is the default query

    def __str__(self) -> str:
        return f"{self.data} {self.share or 'default'}"

    @property
    def query(self) -> Query:
        return Query(min_share=self.share)


@cache
def load(name: str) -> Batch:
    if name == "online_retail":
        columns = {"item_column": "StockCode", "quantity_column": "Quantity", "price_column": "UnitPrice"}
        return read(FOLDER / "online_retail.csv.gz", order_column="InvoiceNo", **columns)
    return _GENERATED[name]() if name in _GENERATED else read(FOLDER / f"{name}.txt.gz")


DENSE = [Case("chess", "20%"), Case("mushroom", "5%"), Case("connect", "30%")]
SPARSE = [
    Case("foodmart", "0.02%"),
    Case("bms", "1.9%"),
    Case("ecommerce", "0.2%"),
    Case("retail", "0.02%"),
    Case("t10i4d100k", "0.01%"),
    Case("journey", "0.03%"),
]
# The search was not tuned on these.
UNSEEN = [
    Case("chess", "17%"),
    Case("mushroom", "3%"),
    Case("retail", "0.1%"),
    Case("T20I6D100K", "0.05%"),
    Case("T5I3D500K", "0.01%"),
]
