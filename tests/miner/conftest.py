import pytest

from miner import harvest
from miner.iihum import crew, tracker
from miner.iihum.payoff import Payoff


@pytest.fixture
def hurried(monkeypatch):
    """Makes tiny searches pause, share work and break ties, as only large ones would."""
    monkeypatch.setattr(crew, "FIRST_QUOTA", 1)
    monkeypatch.setattr(harvest, "MAX_TIES", 0)


@pytest.fixture
def always_tracking(monkeypatch):
    """Makes tiny miners refresh incrementally, though a full search would be quicker."""
    monkeypatch.setattr(Payoff, "should_track", lambda *_: True)
    monkeypatch.setattr(Payoff, "allowance", lambda *_: 60)
    monkeypatch.setattr(Payoff, "keeps_paying", lambda _, seconds, entries, answered: answered)
    monkeypatch.setattr(tracker, "CHEAP_STEPS", 0)
