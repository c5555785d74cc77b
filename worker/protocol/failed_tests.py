"""Says how many bought a bundle, and why it is not clear. Its import loads nothing heavy."""

from miner.query import Query

_SENTENCES = {
    "size": "it is a single item",
    "support": "fewer than 10 orders hold it, which is too few to rule out chance",
    "chance": "it is not in enough orders beyond those that chance would give",
    "customers": "fewer than {min_customers:,} customers bought it",
    "top_customer": "one customer gave over half of its gains",
    "parts": "it holds no clear bundle of one item fewer",
}


def explain(failed_test: str, query: Query) -> str:
    """A sentence that is true of every pattern which fails this test under this query."""
    text = _SENTENCES[failed_test].format(min_customers=query.least_customers)
    if query.rank == "fall" and failed_test != "size":
        text = f"in the earlier window, {text}".replace("orders hold", "orders held")
    return f"{text[0].upper()}{text[1:]}."


def spell_customers(count: int | None) -> str:
    """Shards leave them uncounted only where there are hundreds."""
    return "many" if count is None else f"{count:,}"
