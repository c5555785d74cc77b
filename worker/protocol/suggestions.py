"""The answer about a cart."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from miner.miner import Miner
from miner.recommend.suggestions import Cart
from worker.protocol.output import window


def suggestions(miner: Miner, cart: Cart, labels: Mapping[str, str]) -> dict[str, Any]:
    """With the window, and the `labels` of the items that it names."""
    found = miner.recommend(**asdict(cart))
    named = [*cart.cart, *(suggestion.item for suggestion in found)]
    known = {item: labels[item] for item in named if item in labels}
    return {"window": window(miner.span), **found.as_dict(), "labels": known}
