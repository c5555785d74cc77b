"""Requests that are not answered, and what is said instead."""

from starlette.responses import Response

from worker.protocol.encoding import dumps

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "GET, HEAD"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Refusal(Exception):
    """An HTTP status, and a sentence for the caller. The page folds a `detail` away under it."""

    def __init__(self, status: int, sentence: str, detail: str | None = None) -> None:
        super().__init__(sentence if sentence.endswith((".", "?")) else f"{sentence}.")
        self.status, self.detail = status, detail

    def response(self) -> Response:
        content = {"error": str(self)} | ({"detail": self.detail} if self.detail else {})
        return Response(dumps(content), self.status, _HEADERS.get(self.status), "application/json")
