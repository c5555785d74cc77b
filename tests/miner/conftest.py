import pytest

from miner import harvest
from miner.iihum import crew


@pytest.fixture
def hurried(monkeypatch):
    """Makes tiny searches pause, share work and break ties, as only large ones would."""
    monkeypatch.setattr(crew, "FIRST_QUOTA", 1)
    monkeypatch.setattr(harvest, "MAX_TIES", 0)
