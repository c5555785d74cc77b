import pytest

from tests.worker.running import Harness


@pytest.fixture
def work(shop):
    """Runs workers inside this process, on the shop's topics."""
    with Harness(shop) as harness:
        yield harness
