"""Several files as one table. Columns are matched by name, and one that a file lacks is blank."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from itertools import chain, count
from typing import NamedTuple

from miner.errors import BadInput
from miner.formats.rejection import shown
from miner.formats.roles import plain
from miner.formats.tables.table import (
    FILE,
    Cells,
    CodedColumn,
    InputTable,
    RowOrigin,
    constant,
    joined_pieces,
)


class TablePart(NamedTuple):
    """A file or a sheet."""

    name: str
    open: Callable[[], AbstractContextManager[InputTable]]
    partition: dict[str, str]  # the columns that its folders give


_Key = tuple[str, int]  # a plain name, and how often it stood before in its header
_Holdings = dict[_Key, int | str]  # a part's own place of each column, or what its name and its folders say


def _keys(header: Iterable[str]) -> list[_Key]:
    seen: defaultdict[str, Iterator[int]] = defaultdict(count)
    return [(name, next(seen[name])) for name in map(plain, header)]


def joint_table(parts: Sequence[TablePart], stack: ExitStack) -> InputTable:
    """Its pieces can be read again and again. The first part with rows stays open in `stack`."""
    names, holdings, tables = dict[_Key, str](), list[_Holdings](), list[tuple[int, bool]]()
    top: tuple[_Holdings, InputTable] | None = None
    for part in parts:
        with ExitStack() as own:
            table = own.enter_context(part.open())
            tables.append((len(table.header), table.decimal_point))
            keys = _keys(table.header)
            if names and 2 * len(names.keys() & keys) <= min(len(keys), tables[0][0]):
                raise BadInput(
                    f"{part.name} has other columns than {parts[0].name}: {shown(table.header)}; "
                    "name only the files that hold the orders"
                )
            given = part.partition | ({FILE: part.name} if parts[1:] else {})
            for key, name in zip([*keys, *_keys(given)], [*table.header, *given], strict=True):
                names.setdefault(key, name)
            holdings.append(dict(chain(zip(_keys(given), given.values(), strict=True), zip(keys, count()))))
            if top is None and (part is parts[-1] or len(table.peek(0).codes)):
                top = holdings[-1], table
                stack.enter_context(own.pop_all())
    assert top
    keys, (top_holdings, top_table) = list(names), top

    def column(held: _Holdings, place: int, own: Callable[[int], CodedColumn], rows: int) -> CodedColumn:
        found, name = held.get(keys[place]), names[keys[place]]
        return own(found)._replace(name=name) if isinstance(found, int) else constant(name, found, rows)

    def each_part(places: list[int], size: int, may_repeat: Collection[int]) -> Iterator[Cells]:
        origins, offset = list[RowOrigin](), 0
        for part, held in zip(parts, holdings, strict=True):
            own = {at: found for at in places if isinstance(found := held.get(keys[at]), int)}
            earlier, last = origins, 1
            with part.open() as table:
                repeating = [own[at] for at in may_repeat if at in own]
                for cells in table.pieces([*own.values()] or [0], size, repeating):
                    origins = [*earlier, *(one._replace(offset=one.offset + offset) for one in cells.origins)]
                    last = max(last, int(cells.numbers.max(initial=0)), *(f.number for f in cells.broken))
                    rows = len(cells.numbers)
                    columns = {at: column(held, at, cells.columns.__getitem__, rows) for at in places}
                    broken = [fault._replace(number=fault.number + offset) for fault in cells.broken]
                    yield Cells(columns, cells.numbers + offset, origins, broken)
            offset += last

    rows = cache(lambda: len(top_table.peek(0).codes))
    return InputTable(
        parts[0].name + f" and {len(parts) - 1:,} more" * (len(parts) > 1),
        list(names.values()),
        lambda places, size, may_repeat=(): joined_pieces(each_part(places, size, may_repeat), size),
        lambda place: column(top_holdings, place, top_table.peek, rows()),
        all(point for _, point in tables),
        top_table.is_parquet,
    )
