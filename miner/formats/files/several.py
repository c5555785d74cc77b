"""Several files as one table. Columns are matched by name, and one that a file lacks is blank."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cache
from itertools import count
from typing import NamedTuple

from miner.errors import BadInput
from miner.formats.rejection import shown
from miner.formats.roles import plain
from miner.formats.tables.table import FILE, Cells, Column, Origin, Table, constant, join_cells


class Part(NamedTuple):
    """A file or a sheet."""

    name: str
    open: Callable[[], AbstractContextManager[Table]]
    partition: dict[str, str]  # the columns that its folders give


class _Member(NamedTuple):
    source: Part
    places: dict[int, int]  # for a place in the joint header, the file's own
    constants: dict[int, str]  # what its name and its folders say


def _keys(header: Sequence[str]) -> list[tuple[str, int]]:
    """Each name, and how often it stood before."""
    seen: defaultdict[str, Iterator[int]] = defaultdict(count)
    return [(name, next(seen[name])) for name in map(plain, header)]


def joint_table(sources: Sequence[Part], stack: ExitStack) -> Table:
    """Its pieces can be read again and again. The first file with rows stays open in `stack`."""
    names: dict[tuple[str, int], str] = {}
    members, points, top = list[_Member](), [], None
    for source in sources:
        with ExitStack() as own:
            table = own.enter_context(source.open())
            keys = _keys(table.header)
            if names and 2 * len(names.keys() & keys) < min(len(keys), len(members[0].places)) + 1:
                raise BadInput(
                    f"{source.name} has other columns than {sources[0].name}: {shown(table.header)}; "
                    "name only the files that hold the orders"
                )
            given = source.partition | ({FILE: source.name} if len(sources) > 1 else {})
            extra = {
                key: name for key, name in zip(_keys(list(given)), given, strict=True) if key not in keys
            }
            for key, name in [*zip(keys, table.header, strict=True), *extra.items()]:
                names.setdefault(key, name)
            place = {key: at for at, key in enumerate(names)}
            places = {place[key]: at for at, key in enumerate(keys)}
            members.append(_Member(source, places, {place[key]: given[name] for key, name in extra.items()}))
            points.append(table.decimal_point)
            if top is None and (source is sources[-1] or len(table.peek(0).codes)):
                top = members[-1], table
                stack.enter_context(own.pop_all())
    header = list(names.values())
    assert top
    top_member, top_table = top

    def column(member: _Member, place: int, own: Callable[[int], Column], rows: int) -> Column:
        if place in member.places:
            return own(member.places[place])._replace(name=header[place])
        return constant(header[place], member.constants.get(place), rows)

    def parts(places: list[int], size: int, amounts: Collection[int]) -> Iterator[Cells]:
        origins, offset = list[Origin](), 0
        for member in members:
            with member.source.open() as table:
                last, earlier = 0, origins
                own = {at: member.places[at] for at in places if at in member.places}
                of_amounts = [own[at] for at in amounts if at in own]
                for cells in table.pieces(list(own.values()) or [0], size, of_amounts):
                    origins = [*earlier, *(one._replace(offset=one.offset + offset) for one in cells.origins)]
                    rows, broken = len(cells.numbers), cells.broken
                    last = max(1, last, int(cells.numbers.max(initial=0)), broken.number if broken else 0)
                    columns = {at: column(member, at, cells.columns.__getitem__, rows) for at in places}
                    broken = broken and broken._replace(number=broken.number + offset)
                    yield Cells(columns, cells.numbers + offset, origins, broken)
                offset += last

    def pieces(places: list[int], size: int, amounts: Collection[int] = ()) -> Iterator[Cells]:
        gathered: list[Cells] = []
        for part in parts(places, size, amounts):
            if sum(len(cells.numbers) for cells in gathered) >= size:
                yield join_cells(gathered)
                gathered = []
            gathered.append(part)
        gathered = [join_cells(gathered)]
        yield gathered.pop()

    rows = cache(lambda: len(top_table.peek(0).codes))
    name = sources[0].name + f" and {len(sources) - 1:,} more" * (len(sources) > 1)
    return Table(
        name,
        header,
        pieces,
        lambda at: column(top_member, at, top_table.peek, rows()),
        all(points),
        top_table.is_parquet,
    )


def joint_sheets(sheets: Sequence[Table]) -> Table:
    def part(sheet: Table) -> Part:
        return Part(sheet.name, lambda: nullcontext(sheet), {})

    return joint_table(list(map(part, sheets)), ExitStack()) if sheets[1:] else sheets[0]
