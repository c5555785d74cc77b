import random
from collections import Counter

import pytest

from tests.fuzz import changelog, messages, spmf


@pytest.mark.parametrize(("target", "cases"), [(messages, 250), (spmf, 300), (changelog, 100)])
def test_a_short_run(target, cases):
    tally = sum((target.run(random.Random(seed)) for seed in range(cases)), Counter())
    # Both outcomes must be common, or the damage is too light or too heavy to find anything.
    assert 0.02 < tally["counted"] / tally["inputs"] < 0.9
