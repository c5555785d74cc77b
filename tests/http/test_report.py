"""The report that stands alone."""

from dataclasses import replace
from datetime import timedelta
from html.parser import HTMLParser

from miner import Budget, Miner, Query
from worker.http.report import html_report

NASTY = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "=1+1", "{style}", "a&amp;b"]


class Report(HTMLParser):
    def __init__(self, *results):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html_report(results).decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def values(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.tags if name == tag]


def mined(orders, query, **options):
    miner = Miner(query, **options)
    miner.add(orders)
    return miner.patterns()


def test_names_labels_and_titles_stay_text_and_nothing_is_loaded():
    result = mined(
        [{"items": dict.fromkeys([*NASTY, "sku"], 1)}], Query(top_k=50, max_size=1, exclude=["<i>"])
    )
    report = Report(("<u>title", result.labelled({"sku": "<b>label"})))
    assert {*NASTY, "<b>label", "<u>title"} <= set(report.texts)
    assert not {"script", "img", "link", "i", "u"} & {tag for tag, _ in report.tags}
    assert not [name for _, attributes in report.tags for name in attributes if name in ("src", "href")]


def test_amounts_are_exact_and_bars_are_in_proportion():
    report = Report(("", mined([{"items": {"tea": 1200.125}}, {"items": {"jam": 300}}], Query(top_k=2))))
    assert report.values("data", "value") == ["1500.125", "1200.125", "300"]
    assert {"1,200.12", "300.00"} <= set(report.texts)
    assert report.values("rect", "width") == ["100.0%", "25.0%"]


def test_it_says_when_a_list_is_not_complete():
    orders = [{"items": dict.fromkeys("abcdefgh", 1)}]
    result = mined(orders, Query(min_utility=1), budget=Budget(max_patterns=10))
    assert "This list is not complete." in Report(("", result)).texts


def test_it_states_the_window():
    orders = [{"time": "2021-03-09T12:00:00Z", "items": {"tea": 1}}]
    report = Report(("", mined(orders, Query(top_k=1), window=timedelta(days=7))))
    window = ", from 2 Mar 2021, 12:00 to 9 Mar 2021, 12:00 UTC."
    assert f"{window} The orders cover this period only from 9 Mar 2021, 12:00." in report.texts
    orders.insert(0, {"time": "2021-03-01T12:00:00Z", "items": {"tea": 1}})
    report = Report(("", mined(orders, Query(top_k=1), window=timedelta(days=7))))
    assert window in report.texts
    assert "not counted" not in "".join(report.texts)


def test_it_says_that_orders_wait_or_are_missing():
    orders = [{"time": "2021-03-09T12:00:00Z", "items": {"tea": 1, "jam": 1}}]
    result = mined(orders, Query(rank="rise"), window=timedelta(days=7), compare=True)
    text = "".join(Report(("", replace(result, waiting=1200))).texts)
    assert "1,200 more orders are not counted yet." in text
    assert "This list is not complete. Orders are missing: the window before holds no order" in text
    assert "exact" not in text
