"""Splits a file's transactions by stream."""

import numpy as np

from miner.batch import Batch, rows_by_stream
from miner.common.text import clean_name, some
from miner.errors import BadInput
from miner.native.arrays import Int64Array


def chosen_streams(data: Batch, only: str | None) -> dict[str | None, Int64Array]:
    """The rows of each stream by ascending name, or of `only` one. Without streams, the key is None."""
    if data.streams is None:
        if only is not None:
            raise BadInput("--stream needs --stream-column or --stream-field, to say where streams are named")
        return {None: np.arange(len(data))}
    rows = rows_by_stream(data.streams)
    names = sorted(rows)
    if only is not None:
        if clean_name(only) not in rows:
            raise BadInput(f"there is no stream {only!r}; the file has {some(names)}")
        names = [clean_name(only)]
    return {name: rows[name] for name in names}
