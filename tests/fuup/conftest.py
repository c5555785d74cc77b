import pytest

from miner.engine import collector
from miner.engine.fuup import engine, growth, search


@pytest.fixture
def hurried(monkeypatch):
    """Makes tiny searches pause and cut their candidates into chunks, as only large ones would."""
    monkeypatch.setattr(search, "QUOTA", 1)
    monkeypatch.setattr(growth, "CHUNK", 3)
    monkeypatch.setattr(collector, "MAX_TIES", 0)


@pytest.fixture
def no_drift(monkeypatch):
    """In a tiny tree the order drifts at once, and the rebuilds would hide any fault of the upkeep."""
    monkeypatch.setattr(engine, "MAX_DRIFT", 1)
