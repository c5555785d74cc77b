"""The page's jobs, in Chromium, on a file and on a live group of the same orders."""

import csv
import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.deploy.tools import run
from tests.http import chain
from tests.http.chain import bundles, download, pick, says, search, summary
from tests.http.firefox import ENTER, firefox
from tests.http.proxy import Proxy
from tests.http.served import FORMULA, IMAGE, SCRIPT, client_of
from tests.processes import IIHUM, Process, wait_for
from tests.shop import Shop

BEST = "Oat milk + Green tea"
CREME = "İstanbul coffee + Crème brûlée"


@pytest.fixture(scope="module")
def on_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("file")
    options = [folder / "orders.csv", "--stream-column", "store", *chain.write_files(folder)]
    with Process([*IIHUM, "serve", "--port", 0, *options], folder) as server:
        yield client_of(server)
        assert "cannot answer" not in server.log


@pytest.fixture(scope="module")
def on_group(broker, tmp_path_factory):
    with Shop(broker.address, tmp_path_factory.mktemp("group")) as shop:
        shop.create()
        shop.send(chain.orders())
        shop.worker("--stream-field", "store", *chain.write_files(shop.folder))
        server = shop.start("serve", "--port", 0)
        client = client_of(server)
        shop.wait_until(lambda: client.json("status")["offsets"] == shop.ends(), "every order")
        yield client
        assert "cannot answer" not in server.log


@pytest.fixture(params=["on_file", pytest.param("on_group", marks=pytest.mark.broker)])
def site(request):
    return request.getfixturevalue(request.param)


def amounts(node):
    return node.locator("data").evaluate_all("all => all.map(one => +one.value)")


def test_it_opens_on_all_stores_with_the_figures_of_the_api_and_names_as_text(page, site):
    page.goto(site.address)
    expect(bundles(page).first).to_have_text(BEST)
    expect(summary(page)).to_contain_text("1,200 orders")
    expect(page.get_by_role("combobox", name="Store")).to_have_value("All together")
    expect(page.locator("#key")).to_be_in_viewport()
    expect(page.locator("#own-filters")).to_have_text("This view leaves out Postage.")
    shown = set(bundles(page).all_inner_texts())
    assert {f"{SCRIPT} + {FORMULA}", f"{IMAGE} + Fig jam", "Ice + Lime (l1)"} <= shown
    best = site.json("patterns", view="stores", total="true")["patterns"][0]
    assert amounts(page.locator("#bundles tbody tr").first) == [
        float(best["surplus"]),
        float(best["utility"]),
    ]
    expect(bundles(page, "rise").first).to_have_text(CREME)
    expect(bundles(page, "fall").first).to_have_text("Ice + Lime (l1)")
    assert page.locator("main img, main script").count() == 0


def test_each_level_is_offered_once_and_a_files_own_column_too(page, site):
    page.goto(f"{site.address}?view=categories")
    expect(page.locator("#level option:checked")).to_have_text("Category")
    own = [] if site.json("status")["live"] else ["Department"]
    assert sorted(page.locator("#level option").all_inner_texts()) == ["Category", *own, "Item"]


def test_a_store_is_searched_for_and_stays_chosen(page, site):
    page.goto(site.address)
    page.get_by_role("combobox", name="Store").click()
    offered = ["All together", "9396 orders", "10396 orders", "Closed12 orders", "Zürich396 orders"]
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(offered)
    pick(page, "Store", "zurich")
    expect(summary(page)).to_contain_text("396 orders")
    page.locator("#view").select_option("chain")
    expect(page.get_by_role("combobox", name="Store")).to_be_disabled()
    expect(page.locator("#window option").first).to_have_text("Last 14 days")
    page.locator("#view").select_option("latest")
    page.reload()
    expect(page.get_by_role("combobox", name="Store")).to_have_value("Zürich")
    expect(summary(page)).to_contain_text("100 orders")


def test_every_choice_gets_an_answer_or_the_reason(page, site):
    closed = "Store Closed sold nothing in this period."
    for address, panels in {
        "stream=Closed&window=3d": {"bundles": closed, "rise": closed},
        "stream=gone": {"bundles": "No order of 'gone' is kept"},
        "view=latest&rank=rise": {"bundles": "against the period before"},
        "view=latest&stream=Closed": {"rise": "There is no earlier period to compare with."},
        "view=year": {"rise": "The last 30 days, against the 30 days before."},
        "exclude=Green+tee": dict.fromkeys(["bundles", "suggestions"], "Green tee. Did you mean Green tea?"),
        "include=post": {"bundles": "No bundle can be both with Postage and without it."},
        "view=gone": {"bundles": "There is no view 'gone'."},
    }.items():
        page.goto(f"{site.address}?{address}")
        for panel, words in panels.items():
            expect(page.locator(f"#{panel}")).to_contain_text(words)
    says(page, "Not all could be shown")


@pytest.mark.broker
def test_a_window_that_has_emptied_says_so(page, on_group):
    page.goto(f"{on_group.address}?view=brief")
    expect(page.locator("#bundles .empty")).to_have_text("Nothing was sold in this period.")


def test_fall_names_its_period_and_lists_what_fell_below_the_views_threshold(page, site):
    page.goto(f"{site.address}?view=long&rank=fall")
    expect(page.locator("#window option:checked")).to_have_text("Last 30 days")
    assert "All orders" not in page.locator("#window option").all_inner_texts()
    for panel in ("bundles", "fall"):
        expect(bundles(page, panel).first).to_have_text("Ice + Lime (l1)")
    page.goto(f"{site.address}?window=3d")
    expect(page.locator("#window option:checked")).to_have_text("Last 3 days")


def test_a_long_list_comes_a_page_at_a_time(page, site):
    whole = site.json("patterns", view="long")["patterns"]
    assert len(whole) > 500
    assert len(site.get("/v1/page/list", view="long").body) < 20_000
    page.goto(f"{site.address}?view=long")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#bundles-card .pager")).to_contain_text(f"21 to 40 of {len(whole):,}")
    assert amounts(page.locator("#bundles table")) == [float(one["utility"]) for one in whole[20:40]]
    expect(page.locator("#bundles tbody tr").first).to_be_in_viewport()
    expect(page).to_have_url(re.compile("page=2"))


def test_search_ignores_accents_tells_items_apart_and_says_when_more_match(page, site):
    page.goto(f"{site.address}?window=7d")
    for typed, offered in {
        "brulee": [re.compile("^Crème brûlée")],
        "istanbul": [re.compile("^İstanbul coffee")],
        "lime": ["Lime (l1)no orders here", "Lime (l2)no orders here"],
    }.items():
        expect(search(page, "Add to the cart", typed)).to_have_text(offered)
        page.keyboard.press("Escape")
    offered = search(page, "Add to the cart", "mug")
    expect(offered.last).to_contain_text("10 more match")
    page.keyboard.press("ArrowUp")
    expect(offered.nth(29)).to_be_in_viewport()
    page.keyboard.press("Escape")
    pick(page, "Add to the cart", "l1")
    page.wait_for_url("**cart=l1**")
    page.reload()
    expect(page.locator("#cart button")).to_have_text(["Lime (l1)"])
    expect(page.locator("#suggestions")).to_contain_text("No order here holds Lime (l1).")


def test_a_double_click_adds_once_and_the_cart_outlasts_a_change_of_level(page, site):
    page.goto(f"{site.address}?cart=jam&exclude=ice")
    expect(page.locator("#suggestions li").first).to_contain_text(f"{IMAGE}In 100% of orders with Fig jam")
    search(page, "Add to the cart", "green").first.dblclick(position={"x": 30, "y": 15})
    expect(page.locator("#cart button")).to_have_text(["Fig jam", "Green tea"])
    page.get_by_label("Suggest by").select_option("earnings")
    expect(page.locator("#suggestions li").first).to_contain_text(
        re.compile(r"Should add \d+\.\d\d to an order")
    )
    expect(page.locator("#suggestions")).not_to_contain_text("Postage")
    page.get_by_label("Level").select_option("category")
    expect(bundles(page).filter(has_text="bakery + pantry").first).to_be_visible()
    expect(page.locator("#suggestions li").first).to_contain_text("with pantry")
    expect(page.locator(".chips button")).to_have_text(["Without Ice", "Fig jam", "Green tea"])


def test_it_filters_by_item_and_category_and_across_categories(page, site):
    page.goto(site.address)
    pick(page, "Item or category", "dair")
    expect(bundles(page).first).to_have_text(CREME)
    page.reload()
    page.get_by_role("button", name="With dairy (category)").press("Enter")
    expect(bundles(page).first).to_have_text(BEST)
    page.get_by_role("switch", name="Only bundles across").check()
    expect(bundles(page).filter(has_text=CREME).first).to_be_visible()
    expect(bundles(page).filter(has_text=BEST)).to_have_count(0)
    page.go_back()
    page.get_by_label("What to do with it").select_option("exclude")
    pick(page, "Item or category", "green")
    expect(bundles(page).filter(has_text=CREME).first).to_be_visible()
    expect(bundles(page).filter(has_text=re.compile("Green tea|Postage"))).to_have_count(0)


def test_a_click_opens_a_bundle(page, site):
    page.goto(site.address)
    page.get_by_role("link", name=BEST).first.click()
    page.reload()
    expect(page.locator("#bundle-heading")).to_have_text(BEST)
    counted = site.json("bundle", item=["milk", "tea"])
    expect(page.locator("#bundle .chart g")).to_have_count(len(counted["periods"]))
    expect(page.locator("#bundle")).to_contain_text(f"{counted['customers']} customers bought it")
    parts = [float(one["utility"]) for one in counted["members"]]
    assert amounts(page.locator("#bundle table").last) == parts
    expect(bundles(page, "stores")).to_have_text([one["stream"] for one in counted["streams"]])
    page.get_by_label("Chart by").select_option("day")
    page.get_by_role("link", name="Zürich").click()
    expect(summary(page, "bundle")).to_contain_text("396 orders")
    expect(page.locator("#bundle h3").first).to_have_text("Orders by day")
    page.get_by_role("link", name="All bundles").click()
    expect(summary(page)).to_contain_text("396 orders")


def test_an_opened_bundle_has_the_figures_of_its_row_at_any_level(page, site):
    for filters in ("include=tea", "exclude=jam"):
        page.goto(f"{site.address}?level=category&{filters}")
        row = page.locator("#bundles tbody tr", has_text=re.compile("Green tea|pantry")).first
        row.wait_for()
        listed = amounts(row)
        row.get_by_role("link").click()
        page.locator("#bundle .facts").wait_for()
        assert amounts(page.locator("#bundle .facts")) == listed


def test_on_a_slow_network_old_figures_never_stand_under_a_new_choice(page, site):
    with Proxy(site) as proxy:
        page.goto(proxy.address)
        expect(summary(page)).to_contain_text("1,200 orders")
        with proxy.holding("window=7d"):
            page.locator("#window").select_option("7d")
            expect(page.locator("#bundles")).to_have_text("Working it out…")
            assert page.locator(".panel data").count() == 0
            says(page, "Loading")
            page.go_back()
            expect(summary(page)).to_contain_text("1,200 orders")
        proxy.failing = "page/list"
        pick(page, "Store", "closed")
        expect(page.locator("#bundles")).to_contain_text("The server does not answer.")
        says(page, "Not all could be shown")
        assert page.locator("#bundles data").count() == 0
        proxy.failing = None
        expect(summary(page)).to_contain_text("12 orders")
        assert proxy.strays == []


def test_a_new_views_figures_never_stand_under_the_last_views_store_and_period(page, site):
    store, period = page.get_by_role("combobox", name="Store"), page.locator("#window option:checked")
    with Proxy(site) as proxy:
        page.goto(f"{proxy.address}?view=chain&stream=9")
        expect(store).to_have_value("All together")
        proxy.failing = "page/choices"
        page.locator("#view").select_option("latest")
        expect(summary(page)).to_contain_text("100 orders")
        assert (store.input_value(), period.count()) == ("", 0)
        expect(page.locator("#notices")).to_contain_text("The pickers could not be filled.")
        proxy.failing = None
        expect(store).to_have_value("9")
        expect(period).to_have_text("Last 100 orders")


def test_a_server_that_hangs_is_given_up(page, site):
    with Proxy(site) as proxy:
        page.clock.install()
        page.goto(proxy.address)
        settled = re.compile("Read from a file|Live")
        says(page, settled)
        with proxy.holding("v1/"):
            page.get_by_label("Ranked by").select_option("utility")
            page.clock.run_for(31_000)
            expect(page.locator("#bundles")).to_contain_text("does not answer within 30 seconds")
            says(page, "Not up to date")
        says(page, settled)


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_a_download_is_what_is_on_screen_and_is_named_for_it(page, site, tmp_path):
    page.goto(f"{site.address}?{urlencode({'stream': 'Zürich', 'rank': 'rise', 'window': '30d'})}")
    expect(bundles(page).first).to_have_text(CREME)
    shown, headings = (page.locator(f"#bundles {one}").all_inner_texts() for one in ("th a", "thead th"))
    change = amounts(page.locator("#bundles tbody tr").first)[0]
    saved = download(page, "Download the list", "CSV", tmp_path)
    assert re.fullmatch(r"Rising bundles - .+, Store Zürich, Last 30 days\.csv", saved.name)
    assert saved.read_bytes().startswith(b"\xef\xbb\xbf")
    first = rows_of(saved)[0]
    assert list(first)[: len(headings) - 1] == headings[1:]
    assert (first["Bundle"], float(first["Change"]), first["Store"]) == (CREME, change, "Zürich")
    partners = rows_of(download(page, "partners", "CSV", tmp_path))
    assert ("Green tea", "Oat milk") in {(row["Item's label"], row["Partner's label"]) for row in partners}
    page.get_by_role("switch").check()
    saved = download(page, "partners", "CSV", tmp_path)
    assert "across category" in saved.name
    assert {(row["Item"], row["Partner"]) for row in rows_of(saved)} & {
        ("tea", "milk"),
        ("jam", "bread"),
    } == {("jam", "bread")}
    page.go_back()
    page.goto(download(page, "Download the list", "Report", tmp_path).as_uri())
    rows = page.locator("tbody th").all_inner_texts()[: len(shown)]
    assert [row.splitlines()[0] for row in rows] == shown


def test_it_fits_a_phone_and_a_link_lands_on_the_cart(page, on_file):
    page.set_viewport_size({"width": 320, "height": 640})
    for address in ("?bundle=bread&bundle=jam", "?cart=bread#cart-card"):
        page.goto(on_file.address + address)
        says(page, "Read from a file")
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
    expect(page.locator("#cart-heading")).to_be_in_viewport()
    heights = page.locator("a:visible, button:visible").evaluate_all(
        "all => all.map(one => one.offsetHeight)"
    )
    assert min(heights) >= 44


def test_downloads_open_in_libreoffice_with_accents_and_numbers(on_file, tmp_path):
    best = on_file.json("patterns", view="stores", total="true")["patterns"][0]
    options = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--convert-to", "fods"
    # Without its import dialog, LibreOffice 7.4 does not look at a byte-order mark. 76 is its code for UTF-8.
    for form, dialog in {"xlsx": [], "csv": ["--infilter=CSV:44,34,76"]}.items():
        (tmp_path / f"{form}.{form}").write_bytes(on_file.get("/v1/page/list-file", format=form).body)
        run("soffice", *options, *dialog, f"{form}.{form}", cwd=tmp_path)
        sheet = (tmp_path / f"{form}.fods").read_text(encoding="utf-8")
        assert f">{CREME}<" in sheet
        assert ">Bundle<" in sheet
        assert "of:=1+1" not in sheet
        numbers = set(map(float, re.findall(r'value-type="float" office:value="(.+?)"', sheet)))
        assert {float(best[name]) for name in ("surplus", "utility", "support")} <= numbers


def test_the_main_jobs_in_firefox(on_file, tmp_path):
    with firefox(tmp_path) as browser:
        browser.send("Navigate", url=on_file.address)
        browser.find("#bundles .summary", "1,200 orders")
        browser.type("#stream", f"zurich{ENTER}")
        browser.find("#bundles .summary", "396 orders")
        browser.type("#cart-search", "green")
        browser.find("#cart-search-list li:only-child", "Green tea")
        browser.click("#cart-search-list li", "Green tea")
        browser.find("#suggestions li", "Oat milkIn 100% of orders with Green tea")
        browser.type("#item-search", f"dairy{ENTER}")
        browser.find("#filters button", "dairy")
        browser.click("#bundles tbody tr:first-child a", CREME)
        browser.find("#bundle .chart")
        browser.click("#close")
        browser.click("[data-what=list] [value=csv]")
        saved = wait_for(
            lambda: [one for one in tmp_path.glob("*.csv") if one.stat().st_size], "the download"
        )
    assert "Zürich" in saved[0].name
    assert rows_of(saved[0])[0]["Bundle"] == CREME
