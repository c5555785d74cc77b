import pytest

from tests.worker.running import Harness
from worker.cli import main


@pytest.fixture
def work(shop):
    """Runs workers inside this process, on the shop's topics."""
    with Harness(shop) as harness:
        yield harness


@pytest.fixture
def iihum(shop, monkeypatch, capsys):
    """Runs a command in this process, and gives its standard output and error."""
    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(arguments)
        captured = capsys.readouterr()
        assert ended.value.code == status, captured
        shop.settle()
        return captured

    return run
