import re

import pytest

HOSTILE = ["\x1b[2J\x1b]0;x\x07", "[bold red]x[/]", "[/]", ":smile:", "a\nb\rc", "\u202eabc", "\x9b31m"]


def rows(table):
    return [re.split(r"\s{2,}", line.strip()) for line in table.splitlines() if re.match(r" *\d+  ", line)]


def test_a_row_has_rank_utility_support_lift_and_items(iihum, jsonl):
    path = jsonl(*[{"items": {"tea": 1000, "milk": 0.25}}] * 2, *[{"items": {"jam": 1}}] * 4)
    table = iihum("mine", path, "--top-k", 2).output
    assert table.startswith("2 patterns in 6 transactions worth 2,004.50\nQuery: --top-k 2\n")
    assert rows(table) == [
        ["1", "2,000.50", "2", "3.00", "milk + tea"],
        ["2", "2,000.00", "2", "1.00", "tea"],
    ]
    assert rows(iihum("mine", path, "--explain").output)[0][-1] == "milk (0.50) + tea (2,000.00)"


def test_labels_replace_codes_and_twins_keep_theirs(iihum, jsonl, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("item,label\n007,Tea\n008,Mug\n009,Mug\n")
    path = jsonl({"items": {"007": 1, "008": 1, "009": 1, "010": 1}})
    table = iihum("mine", path, "--top-k", 1, "--labels", labels).output
    assert rows(table)[0][-1] == "Tea + Mug (008) + Mug (009) + 010"


def test_rows_that_are_left_out_are_counted(iihum):
    table = iihum("mine", "examples/orders.csv", "--rows", 3).output
    assert len(rows(table)) == 3
    assert "and 97 more" in table
    assert len(rows(iihum("mine", "examples/orders.csv", "--top-k", 150).output)) == 150


def test_hints(iihum, jsonl):
    path = jsonl(*({"items": {"free post": 5, f"good {n}": 1}} for n in range(6)))
    table = iihum("mine", path, "--top-k", 7).output
    assert "free post is in 7 of 7 patterns. To see past it: --exclude 'free post'" in table
    assert "6 of 7 patterns were bought only once" in table
    assert "--exclude" not in iihum("mine", path, "--top-k", 7, "--include", "free post").output
    assert "No pattern passes" in iihum("mine", path).output
    assert "Hint" not in iihum("mine", "examples/orders.csv", "--exclude", "POSTAGE").output


@pytest.mark.parametrize("terminal", [False, True])
@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(iihum, jsonl, monkeypatch, name, terminal):
    if terminal:
        monkeypatch.setenv("TTY_COMPATIBLE", "1")
        monkeypatch.setenv("COLUMNS", "300")
    path = jsonl(*({"shop": name, "items": {name: 5, f"good {n}": 1}} for n in range(6)))
    ran = iihum("mine", path, "--top-k", 7, "--stream-field", "shop", "--exclude", name + "!")
    text = re.sub(r"\x1b\[[\d;]*m", "", ran.output) if terminal else ran.output
    assert all(line.isprintable() for line in (text + ran.log).split("\n"))
    spelled = name.encode("unicode_escape").decode()
    assert text.count(spelled) == 1 + 1 + 7 + 2  # the title, the query, the rows and the hint


def test_real_names_are_not_escaped(iihum, jsonl):
    names = ["café crème", "抹茶", "👩\u200d🍳", "क्\u200cष"]
    table = iihum("mine", jsonl({"items": dict.fromkeys(names, 1)}), "--top-k", 1).output
    assert rows(table)[0][-1] == " + ".join(sorted(names))
