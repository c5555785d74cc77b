"""The same question gives the same answer in every interface. `python -m tests.model` asks many more."""

import pytest

from tests.model import questions
from tests.model.interfaces import SHARDINGS


def test_the_library_agrees_with_the_model(tmp_path):
    for seed in range(25):
        questions.check_library(seed, tmp_path)


@pytest.mark.parametrize("seed", range(2))
def test_mine_and_a_server_of_a_file_agree_with_the_model(seed, tmp_path):
    questions.check_files(seed, tmp_path)


@pytest.mark.parametrize("sharding", SHARDINGS)
def test_run_ask_and_a_server_of_a_group_agree_with_the_model(sharding, shop):
    questions.check_group(0, sharding, shop)
