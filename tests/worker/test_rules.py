"""One bundle, and rules, from a running group: by its commands and over HTTP, on a real broker."""

from datetime import datetime
from random import Random

import pytest

from tests import bundles as model
from tests.http.served import client_of
from worker.protocol.reading import loads

GROUPS = {
    "one shard": {"stream_field": "stream", "total": True},
    "spread": {"spread": True},
    "keyed": {"keyed": True, "total": True},
}


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(GROUPS)))
def test_both_agree_with_enumeration(shop, work, iihum, tmp_path, seed, kind):
    dice, (messages, zone) = Random(seed), model.shop(seed, 400)
    if kind == "spread":
        messages = [one | {"stream": "default"} for one in messages]
    shop.create(partitions=3)
    shop.send_keyed((one["stream" if kind == "keyed" else "id"], one) for one in messages)
    work.start(timezone=zone, catalog=model.catalog_file(tmp_path), **GROUPS[kind]).wait_until_published(
        len(messages)
    )
    client = client_of(shop.start("serve", "--port", 0, "--timezone", zone))
    shop.wait_until(lambda: client.get("/v1/patterns").json.get("transactions") == len(messages), "the set")
    for _ in range(4):
        period, kept = model.period_filters(dice, messages, zone)
        asked = model.bundle_question(dice)
        expected = model.bundle(kept, zone, **asked)
        model.require_same(
            loads(iihum("bundle", *model.as_options(asked | period), "--format=json").out), expected
        )
        model.require_same(client.json("bundle", **asked, **period), expected)
        asked = model.rules_question(dice)
        expected = {"rules": model.rules(kept, **asked)}
        model.require_same(
            loads(iihum("rules", *model.as_options(asked | period), "--format=json").out), expected
        )
        model.require_same(client.json("rules", **asked, **period), expected)
    elsewhere = loads(iihum("bundle", "--item=a", "--every=day", "--timezone=UTC", "--format=json").out)
    model.require_same(elsewhere, model.bundle(messages, "UTC", "a", "day"))
    elsewhere = client.json("bundle", item="a", every="day", timezone="Asia/Tokyo")
    model.require_same(elsewhere, model.bundle(messages, "Asia/Tokyo", "a", "day"))
    day = messages[200]["time"][:10]
    later = loads(iihum("rules", f"--since={day}", "--timezone=UTC", "--format=json").out)
    assert later["transactions"] == sum(one["time"] >= day for one in messages)
    words = "--window=3d", f"--until={day}", "--timezone=UTC", "--format=json"
    found = loads(iihum("bundle", "--item=a", "--item=b", "--every=day", *words).out)
    after = datetime.fromisoformat(found["window"]["after"]).isoformat()
    kept = [one for one in messages if after < one["time"] < day]
    model.require_same(found, model.bundle(kept, "UTC", "ab", "day"))
    model.require_same(loads(iihum("rules", *words).out)["rules"], model.rules(kept, 5, "5%"))
    assert "Tea -> Jam" in iihum("rules").out
    assert "Orders against chance" in iihum("bundle", "--item=a", "--item=b").out


def test_a_label_that_only_the_askers_file_has_stands_for_its_items(shop, work, iihum, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("item,label\na,Apple\nb,Bread\nc,Bread\nx,d\n")
    shop.create()
    shop.send([{"items": dict.fromkeys("abcd", 1)}] * 3)
    work.start().wait_until_published(3)

    def answer(*words):
        return loads(iihum(*words, "--labels", str(labels), "--format=json").out)

    assert answer("bundle", "--item=Apple", "--item=d")["items"] == ["a", "d"]
    assert [one["items"] for one in answer("ask", "--exclude=Bread")["patterns"]] == [["a", "d"]]
    assert [one["item"] for one in answer("recommend", "--cart=a", "--exclude=Bread")["recommendations"]] == [
        "d"
    ]
    assert "give one of them" in iihum("rules", "--include=Bread", "--labels", str(labels), status=2).err


def test_a_keyed_group_says_how_to_choose_among_its_streams(shop, work, iihum):
    shop.create(partitions=2)
    shop.send_keyed((store, {"items": {"a": 1}}) for store in ("north", "south"))
    work.start(keyed=True).wait_until_leading(2).wait_until_published(2)
    assert "'north', 'south'" in iihum("rules", status=2).err
    assert "--stream must say" in iihum("bundle", "--item=a", status=2).err


def test_a_level_and_a_filter_that_no_item_has_are_logged_and_published(shop, work, iihum, caplog, tmp_path):
    shop.create()
    shop.send([{"items": {"a": 1, "b": 1}}] * 2)
    (history := tmp_path / "past.csv").write_text("order,item,price\n1,a,2\n")
    work.drain(history=(history,))  # its files may have had levels, so no catalog is required
    work.drain(level="aisle", exclude=["aisle=fuel"])
    warnings = "no item has a value in the column 'aisle'", "no item matches 'aisle=fuel'"
    shown = iihum("watch", "--once").err
    assert all(warning in caplog.text and warning in shown for warning in warnings)
