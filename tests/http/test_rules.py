"""One bundle, and rules, over HTTP on a file."""

import json
from random import Random

import pytest

from tests import bundles as model
from tests.http.conftest import serving
from tests.http.served import IMAGE, SCRIPT
from tests.http.test_report import Report
from tests.miner.test_rules import many_items, mined
from worker.protocol import output
from worker.protocol.reading import joined, loads, to_answer


@pytest.fixture(scope="module")
def shop_served(tmp_path_factory):
    (messages, zone), folder = model.shop(2, 400), tmp_path_factory.mktemp("rules")
    (path := folder / "orders.jsonl").write_text("\n".join(map(json.dumps, messages)))
    options = "--stream-field=stream", f"--timezone={zone}", "--catalog", model.catalog_file(folder)
    for client in serving(folder, path, *options):
        yield client, messages, zone


@pytest.mark.parametrize("seed", range(10))
def test_both_agree_with_enumeration(shop_served, seed):
    (client, messages, zone), dice = shop_served, Random(seed)
    period, kept = model.period_filters(dice, messages, zone)
    asked = model.bundle_question(dice)
    model.require_same(client.json("bundle", **asked, **period), model.bundle(kept, zone, **asked))
    asked = model.rules_question(dice)
    model.require_same(
        client.json("rules", total="true", **asked, **period)["rules"], model.rules(kept, **asked)
    )
    south = [one for one in kept if one["stream"] == "south"]
    model.require_same(
        client.json("rules", stream="south", **asked, **period)["rules"], model.rules(south, **asked)
    )


def test_downloads_are_named_and_users_text_stays_text(plain):
    for path, asked in ("bundle", {"item": [SCRIPT, "bread"]}), ("rules", {}):
        for form in "csv", "xlsx", "html":
            reply = plain.get(f"/v1/{path}", format=form, **asked)
            assert (reply.status, reply.headers["Content-Disposition"]) == (
                200,
                f'attachment; filename="{path}.{form}"',
            )
        assert "&lt;script&gt;" in reply.body.decode()
        assert SCRIPT not in reply.body.decode()
        assert IMAGE not in reply.body.decode()
    assert plain.get("/v1/bundle").status == plain.get("/v1/rules", k=0).status == 400


def test_the_chart_has_a_bar_and_a_line_to_scale_for_each_period():
    bundle = mined(model.shop(0)[0]).bundle(["a", "b"], "day")
    report = Report(("", bundle))
    marks = {
        kind: [own for _, own in report.tags if own.get("class") == kind and ("x" in own or "x1" in own)]
        for kind in ("utility", "chance")
    }
    top = max(
        int(text) for text in report.texts[report.texts.index("Orders by day") :][:4] if text.isdecimal()
    )
    heights = [float(bar["height"][:-1]) * top / 100 for bar in marks["utility"]]
    chances = [(100 - float(line["y1"][:-1])) * top / 100 for line in marks["chance"]]
    assert heights == pytest.approx([row.support for row in bundle.periods], abs=0.01)
    assert chances == pytest.approx([row.expected for row in bundle.periods], abs=0.01)
    assert not [tag for tag, own in report.tags if tag == "script" or "style" in own]


def test_long_answers_are_sent_in_parts_and_cut_between_antecedents(monkeypatch):
    monkeypatch.setattr(output, "MAX_PART", 1500)
    rules, bundle = many_items().rules(), mined(model.shop(0)[0]).bundle(["a", "b"], "day")
    for result in rules, bundle:
        _, parts = output.split(result, {}, {})
        assert len(parts) > 2
        assert max(map(len, parts)) <= 1500
        assert output.whole(to_answer(joined(list(map(loads, parts)))), {}) == output.whole(result, {})
    sent, _ = output.split(rules, {}, {}, most_bytes=5000)
    assert list(sent) == list(rules)[: len(sent)]
    assert "try a smaller --k" in sent.reason
