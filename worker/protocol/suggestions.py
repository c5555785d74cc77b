"""The answer about a cart."""

from typing import Any

from miner.asking.stream_miner import StreamMiner
from miner.suggestions.suggestions import Cart
from worker.protocol.output import window


def suggestions(miner: StreamMiner, cart: Cart) -> dict[str, Any]:
    """With the window, and the labels of the items that it names."""
    found, labels = miner.answer_cart(cart), miner.labels
    named = [*cart.cart, *(item for one in found for item in (one.item, *one.because))]
    known = {item: labels[item] for item in named if item in labels}
    return {"window": window(miner.span), **found.as_dict(), "labels": known}
