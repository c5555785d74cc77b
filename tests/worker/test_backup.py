"""`iihum backup` and `iihum restore`, on real brokers."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from miner import Query
from miner.view import View
from tests.baskets import basket_maker, messages
from tests.faults.topics import delete_before
from tests.shop import parse, triples
from worker.cli import main

TEA = {"items": {"tea": 1}}


def baskets(count):
    basket = basket_maker(Random(8))
    return [basket() for _ in range(count)]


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


def test_a_restored_group_takes_the_backups_input_and_its_changes_begin_anew(shop, work, iihum, tmp_path):
    shop.create()
    shop.send([TEA])
    work.drain(top_k=1, changes_topic=f"{shop.group}-changes")
    iihum("backup", file := str(tmp_path / "shop.backup"))
    shop.delete(shop.changelog)
    with pytest.raises(SystemExit, match="0"):  # the fixture would name the input topic
        main(
            ["restore", file, "--brokers", shop.address, "--group", shop.group, "--output-topic", shop.output]
        )
    work.drain(top_k=1, changes_topic=(topic := f"{shop.group}-other"))
    assert [(event["change"], event["items"]) for event in map(parse, shop.read(topic))] == [
        ("entered", ["tea"])
    ]


@pytest.mark.parametrize("way", ["reset", "restore", "restore after the changelog and old changes are lost"])
def test_the_changes_add_up_to_the_set_across_epochs(way, shop, work, iihum, tmp_path):
    given, file = {"top_k": 2, "changes_topic": (topic := f"{shop.group}-changes")}, str(tmp_path / "backup")
    shop.create()
    shop.send([TEA])
    work.drain(**given)
    iihum("backup", file)
    shop.send([{"items": {"jam": 2}}, {"items": {"egg": 3}}])
    work.drain(**given)
    events = shop.read(topic)
    if "lost" in way:
        shop.delete(shop.changelog)
        delete_before(shop, topic, shop.ends(topic)["0"])
    else:
        iihum("reset", "--yes")
    if way != "reset":
        iihum("restore", file)
    shop.send([{"items": {"tea": 9}}])
    work.drain(**given)
    inside = Counter()
    for event in map(parse, events + [one for one in shop.read(topic) if one.offset() > events[-1].offset()]):
        inside[event["items"][0]] += 1 if event["change"] == "entered" else -1
    assert inside == Counter(tea=1, egg=1)


def test_the_changes_of_a_removed_view_add_up_to_nothing(shop, work):
    topic, views = f"{shop.group}-changes", tuple(View(name=name, query=Query(top_k=2)) for name in "ab")
    shop.create()
    shop.send([TEA])
    work.drain(views=views, changes_topic=topic)
    work.drain(views=views[:1], changes_topic=topic)
    events = sorted((event["view"], event["change"]) for event in map(parse, shop.read(topic)))
    assert events == [("a", "entered"), ("b", "entered"), ("b", "left")]


def test_an_edit_that_is_replayed_from_a_new_input_topic_is_the_later_one(shop, work, iihum, tmp_path):
    """Its offset is lower than that of the edit in the old topic."""
    edit = {"id": "o-1", "op": "replace"}
    shop.create()
    shop.send([TEA, TEA, edit | {"items": {"jam": 5}}])
    work.drain(top_k=1)
    iihum("backup", file := str(tmp_path / "shop.backup"))
    shop.delete(shop.changelog)
    shop.create(new := f"{shop.group}-new")
    iihum("restore", file, "--input-topic", new)
    shop.send([edit | {"items": [{"item": "jam", "quantity": 1}]}], new)
    given = {"topics": replace(work.topics, input_topic=new), "top_k": 1}
    work.drain(**given)
    assert "Sent 1 message" in iihum("replay").err
    work.drain(**given, profits={"jam": 10}, reconfigure=True)
    assert triples(work.latest()["default"]["patterns"]) == [(("jam",), 10, 1)]
