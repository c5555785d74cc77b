"""Helpers for the tests of the file readers."""

import re
import shlex
from dataclasses import replace
from itertools import pairwise

import pytest

from miner import BadInput, read
from miner.common.amounts import to_amount
from miner.errors import Unclear, typed
from miner.formats.files.read import read_batches, read_settings
from miner.formats.layout import Layout, Pricing
from miner.formats.settings import Columns


def save(folder, content, name="orders.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def keywords(options):
    """Options as they are typed, as the keywords of `read`."""
    words, found = shlex.split(options), {}
    while words:
        name = words.pop(0).removeprefix("--").replace("-", "_")
        value = True if name in ("count", "no_header", "gross", "lines", "literal_items") else words.pop(0)
        found[name] = (
            (*found.get(name, ()), value)
            if name in ("order_column", "sheet", "skip_line_when", "return_when")
            else value
        )
    return found


def advice(source, match=None, **options):
    """Each set of options that the reading stops with."""
    with pytest.raises(BadInput, match=match) as stop:
        read(source, **options)
    assert "--skip-bad-rows" not in str(stop.value)
    return [options | keywords(text) for text in re.findall("`(.*?)`", str(stop.value))]


def settled(source, **options):
    """The batch that comes of following the reader's one stop, if it has one."""
    try:
        return read(source, **options)
    except Unclear as stop:
        text, words = str(stop), typed(stop.options)
    assert words in text
    return read(source, **options | keywords(words))


def baskets(batch):
    """Each transaction as a dict of items and exact amounts."""
    start, item, utility = (array.tolist() for array in batch.rows)
    found = [
        {batch.names[item[entry]]: to_amount(utility[entry], batch.decimals) for entry in range(*ends)}
        for ends in pairwise(start)
    ]
    assert sum(map(len, found)) == len(item), "an item is twice in a row"
    assert len(set(batch.names)) == len(batch.names)
    return found


def in_batches(source, progress=lambda *done: None, layout=None, **changes):
    request = read_settings(Columns(), Pricing(), layout or Layout(), 6, False, ())
    return list(read_batches(source, replace(request, **changes), progress))
