"""No damaged content may pass its seal. Behind a forged seal, it must be refused or be fit for the miner."""

from collections import Counter
from contextlib import suppress

from miner import Miner
from tests.fuzz.mutation import mutated
from tests.fuzz.rows import check_rows
from worker.errors import Failure
from worker.state import codec, records

WORDS = [b"\0", b"\1", b"\2", b"\x7f", b"\x80", b"\xff", b"\xff" * 4, b"\xff" * 9 + b"\1", b"\x80" * 11]
WORDS += [b'"', b",", b'"a"', b"[", b"]", b"1", b"\0\0\0\0", b"\1\0\0\0", b"\xff\xff\xff\x7f"]


def some_order(rng):
    items = {name: rng.choice([1, -2.5, 0, 1e-6, 1e9]) for name in rng.sample("abcdé🍵", rng.randint(1, 4))}
    order = {"items": items, "time": rng.choice([None, 1_600_000_000 + rng.randrange(10**6)])}
    return order | ({"id": rng.randrange(9), "op": "replace"} if rng.random() < 0.6 else {})


def some_blocks(rng):
    miner, blocks = Miner(), []
    for _ in range(rng.randint(1, 3)):
        orders = [some_order(rng) for _ in range(rng.choice([1, 3, 12]))]
        blocks.append(codec.encode(miner.add(orders).update))
    if ids := [order["id"] for order in orders if "id" in order]:
        blocks.append(codec.encode(miner.add([{"id": ids[0], "op": "cancel"}]).update))
    return b"".join(blocks)


def as_lists(update):
    columns = {name: column.tolist() for name, column in update.orders.items()}
    return [column.tolist() for column in update.rows], columns, list(update.names)


def run(rng):
    data, tally = some_blocks(rng), Counter()
    key, sealed = records.seal(b"log/0/0", data)
    _, state = records.dump(records.STATE, records.ShardState(epoch="0123abcd", basis={}, next=3))
    for _ in range(20):
        tally["inputs"] += 1
        with suppress(Failure):
            records.unseal(key, broken := mutated(rng, sealed, WORDS))
            assert broken == sealed
        forged = records.seal(records.STATE, mutated(rng, records.unseal(records.STATE, state), WORDS))
        with suppress(records.Damaged):
            records.load(records.ShardState, *forged)
        try:
            update = codec.decode(mutated(rng, data, WORDS))
        except ValueError:
            tally["refused"] += 1
            continue
        check_rows(update.rows, update.names)
        assert as_lists(codec.decode(codec.encode(update))) == as_lists(update)
        tally["counted"] += 1
    return tally
