"""The page's routes. Each answer names its commit, and each refusal is in a shop's words."""

from collections.abc import Awaitable, Callable
from html import escape

from starlette.responses import Response

from miner.errors import BadInput, BadSetting, NotFound
from miner.query import Budget
from worker.errors import Busy, Unavailable
from worker.http.errors import Refusal
from worker.http.page import choices, downloads, panels
from worker.http.page.choices import Content
from worker.http.page.request import Address, NothingToShow, PageRequest
from worker.http.report import paragraph
from worker.http.searches import Searches
from worker.http.source import Source
from worker.protocol.encoding import dumps

Handler = Callable[[PageRequest], Awaitable[Content | Response]]

ROUTES: dict[str, Handler] = {
    "choices": choices.choices,
    "streams": choices.streams,
    "items": choices.items,
    "filters": choices.filters,
    "list": panels.bundles,
    "trend": panels.trend,
    "cart": panels.cart,
    "bundle": panels.bundle,
    "stores": panels.stores,
    "list-file": downloads.list_file,
    "partners-file": downloads.partners_file,
    "bundle-file": downloads.bundle_file,
}


async def answer_page(
    route: str, source: Source, searches: Searches, budget: Budget, address: Address
) -> Response:
    try:
        request = await source.read(lambda: PageRequest(address, source, searches, budget))
        content = await ROUTES[route](request)
    except NothingToShow as nothing:
        if route.endswith("-file"):
            raise
        content = {"html": paragraph("empty", escape(str(nothing)))}
    except Unavailable as error:
        sentence = "The server is busy" if isinstance(error, Busy) else "This cannot be worked out just now"
        raise Refusal(503, sentence, str(error)) from None
    except BadInput as error:
        raise _in_plain_words(error, address) from None
    if isinstance(content, Response):
        return content
    held = request.commit._asdict() | {"stale": source.staleness()}
    return Response(dumps(content | held), media_type="application/json")


def _in_plain_words(error: BadInput, address: Address) -> Refusal:
    """The error's own words are the detail, for whoever runs the server."""
    cause = str(error)
    if isinstance(error, NotFound):
        name = getattr(address, error.setting)
        if error.setting == "stream":
            return Refusal(404, f"No order of {name[:100]!r} is kept, so there is nothing to show", cause)
        return Refusal(404, f"There is no {error.setting} {name[:100]!r}", cause)
    if isinstance(error, BadSetting) and error.args[0] == "window":
        return Refusal(400, "The orders of this period are not kept. Choose another period", cause)
    if isinstance(error, BadSetting):
        return Refusal(400, "These choices do not go together", cause)
    return Refusal(400, cause[:1].upper() + cause[1:])
