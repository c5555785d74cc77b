"""The generated files."""

from itertools import combinations

import pytest

from deploy.generate.__main__ import files
from tests.deploy.tools import panels
from tests.processes import ROOT

FILES = files()


@pytest.mark.parametrize("name", FILES)
def test_it_is_current(name):
    assert (ROOT / name).read_text(encoding="utf-8") == FILES[name], "run `make docs`"


def test_no_panel_covers_another_or_leaves_the_grid():
    boxes = [panel["gridPos"] for panel in panels()]
    cells = [
        {(x, y) for x in range(box["x"], box["x"] + box["w"]) for y in range(box["y"], box["y"] + box["h"])}
        for box in boxes
    ]
    assert all(box["x"] + box["w"] <= 24 for box in boxes)
    assert not any(one & other for one, other in combinations(cells, 2))
