"""The safe defaults, on a server inside the test's process."""

import socket
from contextlib import ExitStack

import pytest

from miner.errors import BadSetting
from tests.http.inside import served, small_source
from worker.http.settings import Serving

TOKEN = {"Authorization": "Bearer sesame"}
FOREIGN = {"Origin": "https://shop.example", "Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "empty"}


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(served(small_source(), Serving(**settings)))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "shop.example"])
def test_any_host_but_loopback_needs_a_token_or_consent(host):
    with pytest.raises(BadSetting, match="add token, or no_auth"):
        Serving(host=host)
    Serving(host=host, token="sesame")
    Serving(host=host, no_auth=True)


def test_the_token_guards_all_data_and_nothing_else(start):
    client = start(token="sesame")
    for name in ("patterns", "page/list", "recommendations", "items", "streams", "views", "status"):
        for wrong in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": "Basic s\xe9same"}):
            reply = client.get(f"/v1/{name}", wrong)
            assert (reply.status, reply.headers["www-authenticate"]) == (401, "Bearer")
        assert client.get(f"/v1/{name}", TOKEN).status == 200
    for path in ("/", "/static/page.js", "/openapi.json", "/healthz", "/readyz", "/metrics"):
        reply = client.get(path)
        assert reply.status == 200
        assert b"sesame" not in reply.body
        assert b"oolong" not in reply.body


@pytest.mark.parametrize(
    ("settings", "passing", "refused"),
    [
        (
            {},
            ["localhost:8080", "127.0.0.1", "[::1]:80"],
            ["shop.example", "localhost.example", "1.example", ""],
        ),
        ({"token": "sesame"}, ["LOCALHOST"], ["shop.example"]),
        ({"host": "0.0.0.0", "no_auth": True}, ["127.0.0.2:80"], ["shop.example"]),
        ({"host": "0.0.0.0", "token": "sesame"}, ["shop.example"], []),
        (
            {"host": "0.0.0.0", "token": "sesame", "allow_host": ("a.example",)},
            ["a.example:443"],
            ["b.example"],
        ),
    ],
    ids=str,
)
def test_the_host_header_is_checked(start, settings, passing, refused):
    client = start(**settings)
    statuses = {host: client.get("/v1/status", TOKEN | {"Host": host}).status for host in passing + refused}
    assert statuses == dict.fromkeys(passing, 200) | dict.fromkeys(refused, 400)
    assert client.get("/readyz", {"Host": "probe.example"}).status == 200


def test_another_site_gets_nothing_unless_it_is_allowed(start):
    reply = start().get("/v1/patterns", FOREIGN)
    assert (reply.status, reply.headers["access-control-allow-origin"]) == (400, None)
    client = start(allow_origin=("https://shop.example",), token="sesame")
    asking = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "authorization"}
    for reply in (
        client.get("/v1/patterns", FOREIGN | asking, "OPTIONS"),
        client.get("/v1/patterns", FOREIGN | TOKEN),
    ):
        assert (reply.status, reply.headers["access-control-allow-origin"]) == (200, "https://shop.example")
    assert client.get("/v1/patterns", FOREIGN | TOKEN | {"Origin": "https://other.example"}).status == 400


def test_it_only_reads_and_takes_no_large_request(start):
    client = start()
    assert {client.get("/v1/patterns", method=method).status for method in ("POST", "PUT", "DELETE")} == {405}
    assert "no body" in client.get("/v1/patterns", body=b"x").json["error"]
    assert "limit" in client.get("/v1/items", q="x" * 40_000).json["error"]
    assert "parameters" in client.get("/v1/patterns", exclude=["x"] * 1001).json["error"]
    with socket.create_connection(("127.0.0.1", client.port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX: " + b"x" * 65_536)  # and never ends
        assert b"larger than the limit" in connection.makefile("rb").read()
    assert client.get("/v1/status").status == 200
