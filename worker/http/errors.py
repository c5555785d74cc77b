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
    """An HTTP status, and a sentence for the caller."""

    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(sentence if sentence.endswith((".", "?")) else f"{sentence}.")
        self.status = status

    def response(self) -> Response:
        return Response(
            dumps({"error": str(self)}), self.status, _HEADERS.get(self.status), "application/json"
        )
