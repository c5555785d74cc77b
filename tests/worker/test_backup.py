"""`iihum backup` and `iihum restore`, on real brokers."""

import stat
from dataclasses import replace
from random import Random

from miner import Query
from tests.baskets import basket_maker, messages
from tests.oracle import answer
from tests.shop import Shop, triples
from tests.worker.running import Harness

TEA = {"items": {"tea": 1}}


def baskets(count):
    basket = basket_maker(Random(8))
    return [basket() for _ in range(count)]


def options(shop):
    names = shop.address, shop.group, shop.input, shop.output
    return [
        f"--{o}={name}"
        for o, name in zip(("brokers", "group", "input-topic", "output-topic"), names, strict=True)
    ]


def restores_and_goes_on(shop, work, iihum, there, file):
    orders, given = baskets(400), {"keyed": True, "window": 120, "top_k": 15}
    shop.create(partitions=2)
    sent = [("ab"[n % 2], order | {"id": n}) for n, order in enumerate(messages(orders))]
    shop.send_keyed(sent[:100])
    work.drain(**given)
    shop.send_keyed(sent[100:300])
    worker = work.start(**given).wait_until_published(200)
    assert "Saved 240 transactions" in iihum("backup", str(file)).err
    worker.stop()

    there.create(partitions=2)
    assert "from its beginning" in iihum("restore", str(file), *options(there)).err
    with Harness(there) as other:
        other.drain(**given)
        for stream in "ab":
            assert other.latest()[stream]["patterns"] == work.latest()[stream]["patterns"] != []
        there.send_keyed(sent[290:])  # some again
        assert other.drain(**given).metric("duplicates_total") == 10
        assert triples(other.latest()["b"]["patterns"]) == answer(orders[1::2][-120:], Query(top_k=15))


def test_a_restore_under_other_names_gives_the_same_sets_and_goes_on(shop, work, iihum, tmp_path):
    with Shop(shop.address, tmp_path) as there:
        restores_and_goes_on(shop, work, iihum, there, file := tmp_path / "shop.backup")
        assert "has state already" in iihum("restore", str(file), *options(there), status=1).err
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_lost_changelog_is_restored_and_the_input_since_is_counted_once(shop, work, iihum, tmp_path):
    unpriced, file = {"items": [{"item": "tea", "quantity": 1}]}, str(tmp_path / "shop.backup")
    shop.create()
    shop.send([TEA, unpriced])
    work.drain(top_k=1)
    iihum("backup", file)
    shop.send([TEA, unpriced])
    work.drain(top_k=1)
    shop.delete(shop.changelog)
    assert "from the backup's offsets" in iihum("restore", file).err
    work.drain(top_k=1, profits={"tea": 10}, reconfigure=True)
    assert "Sent 1 message" in iihum("replay").err
    work.drain(top_k=1, profits={"tea": 10}, reconfigure=True)
    assert triples(work.latest()["default"]["patterns"]) == [(("tea",), 22, 4)]


def test_a_copy_of_the_input_is_recognised_and_a_doubtful_one_is_asked_about(shop, work, iihum, tmp_path):
    orders, file = messages(baskets(30)), str(tmp_path / "shop.backup")
    shop.create()
    shop.send(orders[:20])
    work.drain(top_k=1)
    iihum("backup", file)
    for name, copied in (("copy", orders), ("part", orders[5:])):
        shop.create(f"{shop.group}-{name}")
        shop.send(copied, f"{shop.group}-{name}", timestamp=1_600_000_000_000)
    elsewhere = "restore", file, f"--group={shop.group}-b", f"--output-topic={shop.output}-b"
    assert "--resume is needed" in iihum(*elsewhere, f"--input-topic={shop.group}-part", status=2).err
    iihum(*elsewhere, f"--input-topic={shop.group}-copy")
    topics = replace(
        work.topics,
        group=f"{shop.group}-b",
        input_topic=f"{shop.group}-copy",
        output_topic=f"{shop.output}-b",
    )
    assert work.drain(topics=topics, top_k=1).metric("stored_transactions") == 30

    whole = (tmp_path / "shop.backup").read_bytes()
    at = whole.index(b'"epoch"')
    for content in (whole[:-4096], whole[:at] + b"x" + whole[at + 1 :]):
        (tmp_path / "shop.backup").write_bytes(content)
        assert "damaged or cut short" in iihum(*elsewhere, status=2).err
    (tmp_path / "shop.backup").write_text("order,item\n")
    assert "is not a backup" in iihum("backup", file, status=2).err
