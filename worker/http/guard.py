"""What every request must pass, and what every response carries."""

import re
from hmac import compare_digest

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worker.http.errors import Refusal
from worker.http.settings import Serving
from worker.webserver import MAX_ADDRESS_BYTES

# Probes and scrapers come by whatever name they find. These pages hold no names or amounts.
_PROBES = ("/healthz", "/readyz", "/metrics")
_DATA = "/v1/"
_HOST = re.compile(r"(?P<address>[0-9.]+|\[[0-9a-f:.]+\])(:\d+)?|(?P<name>[\w.-]+?)\.?(:\d+)?", re.ASCII)
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class Guard:
    """Lets through only reading, by a known name, from the page or a program, with the token."""

    def __init__(self, app: ASGIApp, serving: Serving) -> None:
        self._app, self._origins = app, serving.allow_origin
        self._token = serving.token.encode() if serving.token else None
        self._names = {name.lower() for name in ("localhost", serving.host, *serving.allow_host)}
        # A page that points its own name at this address still lacks the token.
        self._takes_any_name = bool(serving.token) and not serving.is_local and not serving.allow_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app = self._app
        try:
            self._check(scope)
        except Refusal as refusal:
            app = refusal.response()
        await app(scope, receive, send_guarded)

    def _check(self, scope: Scope) -> None:
        headers, path = dict(Headers(scope=scope).items()), scope["path"]
        if scope["method"] not in ("GET", "HEAD"):
            raise Refusal(405, "This server only reads: use GET.")
        if len(scope["query_string"]) + len(path) > MAX_ADDRESS_BYTES:
            raise Refusal(400, f"The address is longer than the limit of {MAX_ADDRESS_BYTES:,} bytes.")
        if headers.get("content-length", "0") != "0" or "transfer-encoding" in headers:
            raise Refusal(400, "A request has no body: put its parameters in the address.")
        if path in _PROBES:
            return
        if not self._knows(headers.get("host", "")):
            raise Refusal(400, "The Host header is not a name of this server. Add it with --allow-host.")
        if not path.startswith(_DATA):
            return
        if self._is_from_another_site(headers):
            raise Refusal(400, "Another site's page may not call this API. Add it with --allow-origin.")
        if self._token:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not compare_digest(token.strip().encode(), self._token):
                raise Refusal(401, "Send the server's token, in the header Authorization: Bearer TOKEN.")

    def _knows(self, host: str) -> bool:
        """Only a name can be pointed at this machine by someone else, so an address always passes."""
        match = _HOST.fullmatch(host.lower())
        return self._takes_any_name or bool(match and (match["address"] or match["name"] in self._names))

    def _is_from_another_site(self, headers: dict[str, str]) -> bool:
        """A browser would hide the answer from that page, but the page could still start searches."""
        is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site")
        is_allowed = "*" in self._origins or headers.get("origin") in self._origins
        return is_foreign and not is_allowed and headers.get("sec-fetch-dest") != "document"
