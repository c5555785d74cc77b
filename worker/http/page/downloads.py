"""What is on screen, as a file with the page's headings that is named for it."""

import asyncio
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from urllib.parse import quote

from starlette.responses import Response

from miner.patterns import PatternSet
from miner.query import RulesQuery
from miner.result import Result, window_ends
from miner.writers.lines import header_line, lines
from miner.writers.workbook import workbook
from worker.http import report
from worker.http.page.periods import period_in_words
from worker.http.page.request import TOGETHER, PageRequest
from worker.text import printable

_LONGEST_NAME = 200  # bytes; file systems take 255


async def list_file(request: PageRequest) -> Response:
    """Every page of the list."""
    result: PatternSet = await request.answer(await request.list_question())
    return await _file(request, result, report.HEADINGS[result.query.rank])


async def partners_file(request: PageRequest) -> Response:
    result = await request.answer(await request.question(RulesQuery(), query=request.filters))
    return await _file(request, result, "Partners")


async def bundle_file(request: PageRequest) -> Response:
    found = await request.bundle()
    return await _file(request, found, report.bundle_name(found))


async def _file(request: PageRequest, result: Result, title: str) -> Response:
    form, noun = request.address.format, request.store_noun
    level = request.address.level or request.view.level
    period = period_in_words(result.window.length if result.window else None)
    tags = {"view": request.view.name, noun or "": noun and (request.store or TOGETHER), "level": level}
    named = {kind: name for kind, name in tags.items() if name}
    words = (name if name == TOGETHER else f"{kind.capitalize()} {name}" for kind, name in named.items())
    about = ", ".join([request.source.name, *words, period, *_filters(request)])
    result = result.labelled(request.names(list(result.labels), result.labels))

    def write() -> bytes:
        if form == "html":
            return report.html_report([(about, result)])
        return _csv(result, named | {"period": period}) if form == "csv" else workbook([(named, result)])

    name = re.sub(r'[\\/:*?"<>|]', "_", printable(f"{title[:80]} - {about}"))
    name = name.encode()[:_LONGEST_NAME].decode(errors="ignore")
    saved = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}.{form}"}
    return Response(await asyncio.to_thread(write), 200, saved, report.MEDIA_TYPES[form])


def _filters(request: PageRequest) -> Iterator[str]:
    address = request.address
    names = request.names([*address.include, *address.exclude], {})
    for word, terms in {"with": address.include, "without": address.exclude}.items():
        yield from (f"{word} {names.get(term, term)}" for term in terms)
    if address.across:
        yield f"across {address.across}"


def _csv(result: Result, tags: dict[str, str]) -> bytes:
    """For a spreadsheet, which needs the byte-order mark to know UTF-8. Each row says what it is about."""
    ending = window_ends(result.window) | ({"not_complete": result.reason} if result.reason else {})
    table = next(iter(result.tables("people").values())).between({}, tags | ending)
    header = header_line([column.heading for column in table.columns])
    return b"".join([BOM_UTF8, header, *lines(table, "csv")])
