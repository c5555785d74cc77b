"""After every batch of a generated case, any query agrees with the model, and each change is reported."""

from dataclasses import replace
from random import Random

import pytest

from tests.baskets import random_query
from tests.model import model
from tests.model.cases import ITEMS, placed, random_case, shuffled
from tests.model.interfaces import PRESENT, Library, expected, stated
from tests.oracle import answer


def require_current(sets, counts, case, where):
    """A set need not be made again only because its window has moved."""
    compares = {view.name: view.compares for view in case.settings.views}
    for name, counted in counts.items():
        wanted = expected(counted, compares[name[0]]) | {"end": None}
        if name in sets or wanted["transactions"] or wanted["waiting"]:
            assert name in sets, where
            assert stated(sets[name]) | {"end": None} == wanted, (where, name)


@pytest.mark.usefixtures("always_tracking")
@pytest.mark.parametrize("seeds", [range(40), range(40, 80)], ids=str)
def test_streams_follow_the_model_after_every_batch(seeds):
    for seed in seeds:
        case, random = random_case(seed, PRESENT), Random(seed)
        messages, library = placed(case, shuffled(case, random), lambda _: 0), Library(case)
        streams, size = library.streams, 1 + len(messages) // 12
        sets, of_items = {}, random_query(random, f"{ITEMS}AB")
        of_categories = random_query(random, "ABYZ")  # a named item would stand for itself
        for end in range(size, len(messages) + size, size):
            library.accept(messages[end - size : end])
            changed = streams.take_changed()
            sets |= library.sets((view, stream) for view in changed for stream in changed[view])
            counts = model.count(messages[:end], case.settings, PRESENT)
            require_current(sets, counts, case, (seed, end))
            for (view, stream), counted in counts.items():
                miner = streams.miner(view, stream)
                miner = miner.snapshot() if random.random() < 0.3 else miner
                query = of_categories if streams.views[view].level else of_items
                baskets = [order.amounts for order in counted.orders]
                asked = replace(query, since=miner.query.since, until=miner.query.until)  # the view's period
                assert list(miner.mine(asked)) == answer(baskets, query), (seed, end, view, stream)
