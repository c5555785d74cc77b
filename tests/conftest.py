"""Fixtures for tests on a real broker."""

import gc
import logging
import os
from contextlib import ExitStack

import pytest

from miner.errors import spelling
from tests.broker import NoBroker, Remote, new_broker
from tests.shop import Shop
from worker.option import FLAGS


def pytest_configure():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command that starts compiles the source anew


def pytest_collection_finish():
    """A full collection walks all that the tests import, and holds up a search that has a short limit."""
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker("broker")


def skip_without_broker(error):
    """In CI a missing broker is a failure, so that the delivery tests cannot pass by skipping."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs a Kafka broker, but {error}")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real broker at `.address`, which all tests share."""
    with ExitStack() as stack:
        try:
            named = os.environ.get("IIHUM_TEST_BROKERS")
            found = (
                Remote(named) if named else stack.enter_context(new_broker(tmp_path_factory.mktemp("kafka")))
            )
        except NoBroker as error:
            skip_without_broker(error)
        yield found


@pytest.fixture
def shop(broker, tmp_path):
    """Topics and processes for one test. Their logs are shown if it fails."""
    with Shop(broker.address, tmp_path) as shop:
        yield shop
        print(*map(repr, shop.processes), sep="\n")


@pytest.fixture(autouse=True)
def library_logger(monkeypatch):
    """A command that runs in this process turns the library's notes on."""
    logger = logging.getLogger("miner")
    monkeypatch.setattr(logger, "handlers", [])
    yield
    logger.setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def flags():
    """Most tests follow advice as a user of the commands would, though they call no command."""
    with spelling(FLAGS):
        yield
