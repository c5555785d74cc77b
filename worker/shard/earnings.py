"""A group counts revenue or profit, and never a mix of them. The catalog decides which at the first order."""

import logging

from miner.catalog import Catalog
from worker.kafka.catalog_topic import expect_costs
from worker.kafka.placement import KeyOwners
from worker.observe.logs import RateLimit
from worker.state.table import EARNINGS, StateTable

log = logging.getLogger("worker")

_REVENUE, _PROFIT = _KINDS = b"revenue", b"profit"


class Earnings:
    """`key_owners` lets several shards agree. With `is_reconfigured`, the catalog decides again."""

    def __init__(
        self, table: StateTable, catalog: Catalog, key_owners: KeyOwners | None, is_reconfigured: bool
    ) -> None:
        self._table, self._catalog, self._rate_limit = table, catalog, RateLimit()
        self._key_owners = None if is_reconfigured else key_owners
        self._kind = None if is_reconfigured else table.get(EARNINGS)

    def agree(self) -> None:
        """Call it before reading orders. It may wait for Kafka."""
        if self._key_owners and not self._kind:
            self._kind = _KINDS[self._key_owners.agree_on("counts profit", self._has_costs)]

    def enforce(self) -> None:
        """Keep the catalog to what the group counts. Call it with the compute lock."""
        if self._kind == _PROFIT:
            expect_costs(self._catalog)
        elif self._kind == _REVENUE and self._has_costs:
            self._catalog.costs.clear()
            self._catalog.profits.clear()
            self._catalog.version += 1
            if self._rate_limit.allows("costs"):
                log.warning(
                    "the catalog now has costs, but this group has counted revenue, so they are not used. To "
                    "count all orders less their costs, run `iihum reset`; for new orders only, restart with "
                    "--reconfigure"
                )

    def note_counted(self) -> None:
        if self._kind or self._catalog.columns:
            self._kind = self._kind or _KINDS[self._has_costs]
            self._table.put(EARNINGS, self._kind)

    @property
    def _has_costs(self) -> bool:
        return bool(self._catalog.costs or self._catalog.profits)
