"""A quick share of the generated cases, without Kafka. `make model` runs more."""

import pytest

from tests.model.interfaces import check_leader, check_library, check_mine

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("first", range(0, 150, 25))
def test_the_library_agrees_with_the_model(first):
    for seed in range(first, first + 25):
        check_library(seed)


def test_mine_agrees_with_the_model(tmp_path):
    for seed in range(40):
        check_mine(seed, tmp_path)


def test_a_leader_that_is_killed_agrees_with_the_model():
    for seed in range(30):
        check_leader(seed)
