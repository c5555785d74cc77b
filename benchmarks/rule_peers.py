"""Other tools' rules, as whole commands: `python -m benchmarks.rule_peers NAME LINES RULES MIN_SUPPORT`.

Each writes the pairs with that support and a confidence of 5%, as Parquet. It is spared the money, the
customers and the tests of chance, and it first drops the items that are too rare to be in a pair.
"""

import resource
import sys

MEMORY_GB = 6

_SELF_JOIN = """
    with lines as materialized (select distinct order_id, item::int item from '{source}'),
    items as materialized (select item, count(*) orders from lines group by all having orders >= {least}),
    kept as materialized (from lines semi join items using (item)),
    pairs as materialized (
        select a.item antecedent, b.item consequent, count(*) support
        from kept a join kept b on a.order_id = b.order_id and a.item < b.item
        group by all having support >= {least}
    ),
    rules as (from pairs union all select consequent, antecedent, support from pairs)
    select rules.*, support / orders confidence
    from rules join items on item = antecedent where 20 * support >= orders
"""


def self_join(source: str, target: str, least: int) -> None:
    import duckdb

    duckdb.sql(f"set memory_limit = '{MEMORY_GB}GB'; set temp_directory = '{target}.tmp'")
    duckdb.sql("set preserve_insertion_order = false; set enable_progress_bar = false")
    duckdb.sql(_SELF_JOIN.format(source=source, least=least)).write_parquet(target)


def apriori(source: str, target: str, least: int) -> None:
    """Quicker for pairs than its FP-growth. The table of orders is dense if it fits, which is quicker."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_GB << 30,) * 2)
    import numpy as np
    import pandas as pd
    from mlxtend.frequent_patterns import apriori, association_rules
    from scipy.sparse import csc_matrix

    lines = pd.read_parquet(source, columns=["order_id", "item"]).drop_duplicates()
    lines = lines[lines.groupby("item")["item"].transform("size") >= least]
    (rows, orders), (columns, items) = map(pd.factorize, (lines["order_id"], lines["item"]))
    cells = csc_matrix((np.ones(len(rows), bool), (rows, columns)))
    if len(orders) * len(items) < (MEMORY_GB << 30) // 2:
        baskets = pd.DataFrame(cells.toarray(), copy=False)
    else:
        baskets = pd.DataFrame.sparse.from_spmatrix(cells)
    frequent = apriori(baskets, (least - 0.5) / len(orders), max_len=2, low_memory=True)
    found = association_rules(frequent, len(orders), min_threshold=0.05 - 1e-12)
    rules = {side: items[list(map(min, found[f"{side}s"]))] for side in ("antecedent", "consequent")}
    rules["support"] = (found["support"] * len(orders)).round().astype(int).to_numpy()
    pd.DataFrame(rules | {"confidence": found["confidence"].to_numpy()}).to_parquet(target)


PEERS = {"DuckDB": self_join, "mlxtend": apriori}

if __name__ == "__main__":
    name, source, target, least = sys.argv[1:]
    PEERS[name](source, target, int(least))
