from contextlib import ExitStack

import pytest

from tests.broker import JarBroker, NoBroker
from tests.conftest import skip_without_broker
from tests.faults.workers import Workers, compile_once


@pytest.fixture(scope="session", autouse=True)
def compiled():
    compile_once()


@pytest.fixture
def crew(shop):
    return Workers(shop)


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    """Starts a broker that a test may stop or configure. It lasts until the end of the module."""

    def start(kind=JarBroker):
        try:
            return stack.enter_context(kind(tmp_path_factory.mktemp("kafka")))
        except NoBroker as error:
            skip_without_broker(error)

    with ExitStack() as stack:
        yield start
