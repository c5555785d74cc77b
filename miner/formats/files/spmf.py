"""Reads SPMF's utility format: `items:total:utilities`, and perhaps `:time`."""

import logging
import re
from decimal import Decimal

import numpy as np

from miner.amounts import MAX_TOTAL, to_amount, to_decimal
from miner.batch import NO_TIME, Batch
from miner.errors import BadInput
from miner.formats.bad_rows import BadRows
from miner.formats.files import spmf_lines
from miner.formats.input_file import BLOCK, InputFile
from miner.formats.layout import Pricing
from miner.formats.limits import MAX_ITEMS, MAX_NAME_LENGTH
from miner.formats.questions import question
from miner.formats.rejection import shown
from miner.formats.request import Request
from miner.formats.values.dictionary import PADDING, Dictionary
from miner.formats.values.item_text import read_names
from miner.formats.values.packed_text import page_of
from miner.formats.values.times import from_epoch
from miner.native.arrays import grown
from miner.rows import Rows

log = logging.getLogger("miner")

_LABEL = re.compile(r"@ITEM=([^=\r\n]+)=([^\r\n]*)")
_OTHER_SPACE = re.compile(r"[^\S\0-\x7f]|\ufeff")  # as in text pasted from the web, or files joined together
_TOKEN = re.compile(rb"[^\s:]{0,80}")
_CAUSES = {
    spmf_lines.SHAPE: "it is not items:total:utilities, such as 1 4 7:60:10 20 30",
    spmf_lines.COUNT: "it does not have one utility for each item",
    spmf_lines.NUMBER: "a utility is {token}, which is not a number",
    spmf_lines.TOO_LARGE: "a utility is {token}, which is over the limit of {limit} (--max-amount)",
    spmf_lines.TIME: "the time is {token}, which is not a count of seconds since 1970",
    spmf_lines.TOO_MANY: f"it has more items than the limit of {MAX_ITEMS:,}",
    spmf_lines.TOO_LONG: f"an item is longer than the limit of {MAX_NAME_LENGTH:,} bytes",
}


def _rules(pricing: Pricing, decimals: int) -> spmf_lines.Rules:
    scale = to_decimal(pricing.amount_scale, "amount_scale")
    if scale != Decimal(10) ** scale.adjusted():
        raise BadInput(f"amount_scale is {scale}, but for an SPMF file must be a power of ten, such as 0.01")
    limit = min(int(to_decimal(pricing.max_amount, "max_amount").scaleb(decimals)), MAX_TOTAL)
    return spmf_lines.Rules(decimals + scale.adjusted(), limit, MAX_ITEMS, MAX_NAME_LENGTH)


class _Reader:
    """The arrays that `read_lines` fills, which it cannot grow itself."""

    def __init__(self, size: int, rules: spmf_lines.Rules) -> None:
        self.rules = rules
        self.names, self._last_line = Dictionary(size=2**15), np.zeros(0, np.int64)
        block = min(size, 2 * BLOCK)
        rows, entries = size // 24 + block // 5 + 2, size // 5 + block // 2
        self.rows = Rows(np.zeros(rows, np.int64), np.empty(entries, np.int32), np.empty(entries, np.int64))
        self.stamps = np.zeros(rows, np.int64)
        self._states = np.zeros(1, spmf_lines.STATE)
        self.state = self._states[0]
        self.state["line"] = 1

    def begin(self, block: bytes) -> None:
        self._page = page_of(np.frombuffer(block + PADDING, np.uint8))
        self.state["at"] = 0
        (start, item, utility), count = self.rows, self.state["rows"]
        self.stamps = grown(self.stamps, rows := count + len(block) // 5 + 2)
        start = grown(start, rows)
        entries = start[count] + len(block) // 2
        self.rows = Rows(start, grown(item, entries), grown(utility, entries))

    def next_bad_line(self) -> int:
        """Read on in the block. Gives the status of the next bad line, or DONE."""
        while True:
            table = self.names.make_room(len(self._page.text))
            if len(self._last_line) < len(table.keys):
                self._last_line = np.zeros(len(table.keys), np.int64)
            items = spmf_lines.Items(table, self._last_line)
            status = spmf_lines.read_lines(
                self._page, items, self.rows, self.stamps, self._states, self.rules
            )
            if status != spmf_lines.FULL:
                return status

    def transactions(self, bad: BadRows) -> tuple[Rows, list[str]]:
        start = self.rows.start[: self.state["rows"] + 1]
        rows = Rows(start, self.rows.item[: start[-1]], self.rows.utility[: start[-1]])
        pool = self.names.lines()
        names = pool.decode().split("\n")[:-1]
        if not pool.isascii():  # two spellings may be one name
            names, codes, _ = read_names(names, "an item")
            rows = rows._replace(item=codes[rows.item])
        if self.state["repeats"] or not pool.isascii():
            rows = bad.add_up(rows, len(names), lambda row: row + 1)
        return rows, names


def _check_fit(source: InputFile, request: Request) -> None:
    layout, named = request.layout, request.named_columns()
    rows = [line for line in source.head.splitlines()[:100] if line.strip()[:1] not in b"#%@"]
    if rows and not request.columns.input_format and not any(b":" in line for line in rows):
        raise question(
            f"{source.name} has a basket on each line, it seems", ({"input_format": "baskets"}, "")
        )
    if named.get("stream") or layout.skip_when or layout.cancel_when or layout.skip_line_when:
        raise BadInput(f"{source.name} is in SPMF's format, which has no fields for a stream or a condition")
    if request.catalog.profits or request.catalog.costs:
        log.warning(
            "%s gives each utility itself, so the catalog's costs and --profits are not used", source.name
        )
    for role in named:
        log.warning(
            "%s is in SPMF's format, so %s has no effect on it", source.name, request.option_for(role)
        )


def read_spmf(source: InputFile, request: Request, bad: BadRows) -> Batch:
    _check_fit(source, request)
    pricing, decimals = request.pricing, request.decimals
    reader = _Reader(min(source.size, 2**27), _rules(pricing, decimals))
    state = reader.state
    labels: dict[str, str] = {}
    for block in source.lines():
        if not block.isascii():
            block = _OTHER_SPACE.sub(" ", block.decode()).encode()
        if (last := block.rfind(b"@")) >= 0:
            labels.update(_LABEL.findall(block[: last + MAX_NAME_LENGTH].decode(errors="replace")))
        reader.begin(block)
        while status := reader.next_bad_line():
            token = shown(
                _TOKEN.findall(block, state["token"], state["token"] + 80)[0].decode(errors="replace")
            )
            cause = _CAUSES[status].format(token=token, limit=to_amount(reader.rules.max_units, decimals))
            bad.add(f"line {state['line'] - 1}", cause)
    rows, names = reader.transactions(bad)
    if pricing.count:
        rows.utility[:] = 10**decimals
    stamps = reader.stamps[: state["rows"]]
    times = np.where(stamps > 0, from_epoch(stamps - 1), NO_TIME) if state["timed"] else None
    labels = {item.strip(): label.strip() for item, label in labels.items()}
    return Batch(rows, names, decimals, times=times, labels=labels or None)
