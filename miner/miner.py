"""The library's front door."""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from miner.asking.stream_miner import StreamMiner
from miner.batch import Batch
from miner.errors import BadInput
from miner.formats.layout import Layout, Pricing
from miner.ledger.update import Outcome
from miner.options import Options
from miner.query import Budget, Query
from miner.streams import Streams
from miner.view import View

if TYPE_CHECKING:
    from miner.formats.messages.decoder import Decoder

_BUDGET, _PRICING = Budget(), Pricing()


class Miner(StreamMiner):
    """Keeps transactions and reports their high-utility patterns, exactly. Threads take turns.

    >>> miner = Miner(Query(top_k=1))
    >>> _ = miner.add([{"items": {"milk": 0.7, "tea": 1.2}}, {"items": {"tea": 0.6}}])
    >>> list(miner.patterns())
    [Pattern(items=('milk', 'tea'), utility=Decimal('1.9'), support=1)]
    """

    def __init__(
        self,
        query: Query | None = None,
        *,
        engine: str = "iihum",
        budget: Budget = _BUDGET,
        pricing: Pricing = _PRICING,
        **options: Any,
    ) -> None:
        chosen = Options(**options)
        view = View(query=query or Query(), window=chosen.window, level=chosen.level, total=True)
        self.__setstate__((Streams([view], chosen, engine, budget), pricing, "decimals" not in options))

    def __getstate__(self) -> tuple[Streams, Pricing, bool]:
        return self._streams, self._pricing, self._takes_decimals

    def __setstate__(self, state: tuple[Streams, Pricing, bool]) -> None:
        self._streams, self._pricing, self._takes_decimals = state
        self.options = self._streams.options
        super().__init__(self._streams.datasets, self._streams.views[""])
        self.engine = self.dataset.whole.engine  # made now, so that it follows every batch

    @property
    def budget(self) -> Budget:
        return self._streams.shared.budget

    @budget.setter
    def budget(self, budget: Budget) -> None:
        self._streams.shared.budget = budget

    def add(self, transactions: Batch | Iterable[Mapping[str, Any]]) -> Outcome:
        """Count one incremental database: all of it or, if a transaction is bad, none."""
        with self._streams.shared.turn:
            batch = transactions if isinstance(transactions, Batch) else self._decode(transactions)
            waiting, outcome = self._streams.waiting, self._streams.add(self._fitted(batch))
            if self._streams.waiting > waiting:
                warnings.warn(self._streams.explain_waiting(), stacklevel=2)
            return outcome

    def accept(self, batch: Batch, now_ms: int | None = None) -> Outcome:
        """Count the good transactions of a batch, and report the others."""
        with self._streams.shared.turn:
            return self._streams.accept(self._fitted(batch), now_ms)

    def describe(
        self, labels: Mapping[str, str] | None = None, levels: Mapping[str, Mapping[str, str]] | None = None
    ) -> None:
        """Note items' labels, and their values in columns such as category. "" takes one away."""
        self._streams.describe(labels, levels)

    @property
    def streams(self) -> dict[str, StreamMiner]:
        """A miner for each stream that the batches named. This one counts them all together."""
        return {name: StreamMiner(self._datasets, self._view, name) for name in sorted(self._streams)}

    def _fitted(self, batch: Batch) -> Batch:
        """A file in a currency of large numbers is read with fewer decimals, and the first batch decides."""
        if self._takes_decimals and len(batch) and not len(self._streams):
            self._streams.decimals = min(batch.decimals, self.options.decimals)
        return batch

    @cached_property
    def _decoder(self) -> "Decoder":
        from miner.formats.files.read import with_profits_read
        from miner.formats.messages.decoder import Decoder

        return Decoder(Layout(), with_profits_read(self._pricing), self.options.decimals)

    def _decode(self, messages: Iterable[Mapping[str, Any]]) -> Batch:
        decoded = self._decoder.decode_objects(
            [messages] if isinstance(messages, Mapping) else list(messages)
        )
        if decoded.rejects:
            raise BadInput(f"transaction {decoded.rejects[0].message + 1}: {decoded.rejects[0].detail}")
        return decoded.batch
