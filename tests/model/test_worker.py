"""A quick share of the generated cases, on a real broker."""

import pytest

from tests.model.interfaces import SHARDINGS, check_worker


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("sharding", SHARDINGS)
def test_the_worker_agrees_with_the_model(seed, sharding, shop):
    check_worker(seed, sharding, shop)
