import shutil

import pytest

from tests.deploy.tools import need
from tests.http.served import client_of, write_shop
from tests.processes import IIHUM, PATIENCE, Process

CONFIG = """
stream-column = "store"

[views.stores]

[views.chain]
total = true
window = "14d"
"""
QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def shop_file(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop"))


def serving(folder, *arguments):
    with Process([*IIHUM, "serve", "--port", 0, *arguments], folder) as process:
        yield client_of(process)
        assert process.stop() == 0
        assert "cannot answer" not in process.log


@pytest.fixture(scope="session")
def plain(shop_file):
    """The file as one stream, with no views."""
    yield from serving(shop_file[0].parent, *shop_file)


@pytest.fixture(scope="session")
def config(shop_file):
    (path := shop_file[0].with_name("views.toml")).write_text(CONFIG)
    return path


@pytest.fixture(scope="session")
def viewed(shop_file, config):
    """The file by store and in total."""
    yield from serving(config.parent, *shop_file, "--config", config)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    program = program or need("Chromium on the PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_BROWSER)


@pytest.fixture
def page(browser):
    """A tab in which no script may fail, open a dialog, break the policy or reach another host."""
    faults = []

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:", "file:")):
            faults.append(request.url)

    with browser.new_context(viewport={"width": 1280, "height": 900}, locale="en-US") as context:
        context.set_default_timeout(PATIENCE * 1000)
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        tab.on("request", note_request)
        yield tab
    assert faults == []
