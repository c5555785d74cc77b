"""A table's header, while its columns are given their roles."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import islice

import numpy as np

from miner.errors import BadInput, Keywords, Unclear, unclear
from miner.formats import roles
from miner.formats.rejection import shown
from miner.formats.roles import key, plain, rank
from miner.formats.tables.table import InputTable
from miner.formats.values.item_text import is_blank, is_placeholder

_MOST_LISTED = 30
_SHARED = ("stream", "customer")  # their columns may have another role as well


def look_for(names: Iterable[str], name: str) -> list[int]:
    """The places of a name as it is written or, failing that, without regard to case, marks and units."""
    forms = str.strip, plain, key
    found = ([at for at, own in enumerate(names) if form(own) == form(name)] for form in forms)
    return next(filter(None, found), [])


class TableHeader:
    def __init__(self, table: InputTable, named: Collection[str] = (), has_options: bool = True) -> None:
        self.table, self.names, self.peek = table, table.header, cache(table.peek)
        self.named = frozenset(named)  # the roles that options speak of, if only to say that there is none
        self._has_options = has_options  # by which its columns can be named, as a catalog's cannot
        self.chosen: dict[str, list[int]] = {}
        self.unnamed_totals: list[int] = []  # known by their values

    def place(self, role: str) -> int | None:
        return next(iter(self.chosen.get(role, ())), None)

    def shown(self, place: int) -> str:
        return shown(self.names[place])

    def naming(self, **places: int | None) -> Keywords:
        """The options that give these roles these columns, or none."""
        return {
            f"{role}_column": "" if place is None else " ".join(self.names[place].split())[:200]
            for role, place in places.items()
        }

    def refusal(self, cause: str, options: Keywords | None = None, top: str = "columns are") -> BadInput:
        names = [shown(name) for name in self.names if name]
        more = f" and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)
        text = f"{self.table.name} {cause}. Its {top} {', '.join(names[:_MOST_LISTED])}{more}"
        return Unclear(text, options) if options else BadInput(text)

    def find(self, name: str, option: str) -> int:
        places = look_for(self.names, name)
        if len(places) > 1:
            raise self.refusal(f"has {len(places)} columns named like {shown(name)} ({option})")
        if not places:
            raise self.refusal(f"has no column {shown(name)} ({option})")
        return places[0]

    def fits(self, place: int, *wanted: str) -> bool:
        return roles.fits(self.names[place], *wanted) or ("total" in wanted and place in self.unnamed_totals)

    def says(self, place: int, words: str) -> bool:
        return roles.says(self.names[place], words)

    def is_free(self, place: int) -> bool:
        return not any(place in places for role, places in self.chosen.items() if role not in _SHARED)

    def holds_values(self, place: int) -> bool:
        """Rather than records."""
        try:
            self.peek(place)
        except BadInput:
            return False
        return True

    def values(self, place: int) -> list[object]:
        """The first few distinct values of a column, without blanks and placeholders."""
        values = self.peek(place).values if self.holds_values(place) else ()
        return list(islice((value for value in values if not (is_blank(value) or is_placeholder(value))), 20))

    def is_filled(self, place: int) -> bool:
        """A table without rows is given the benefit of the doubt."""
        return self.holds_values(place) and bool(self.values(place) or not len(self.peek(place).codes))

    def filled(self, places: Iterable[int]) -> list[int]:
        return list(filter(self.is_filled, places))

    def others(self) -> list[int]:
        """The first of the filled columns that have no role yet."""
        return self.filled(filter(self.is_free, range(min(len(self.names), 100))))

    def like(self, *wanted: str) -> list[int]:
        """The free columns whose names fit any of these roles, the likeliest first."""
        fitting = sorted(
            (at, found, place)
            for at, role in enumerate(wanted)
            for place, name in enumerate(self.names)
            if (found := rank(name, role)) is not None
        )
        places = [place for _, _, place in fitting] + self.unnamed_totals * ("total" in wanted)
        return list(filter(self.is_free, dict.fromkeys(places)))

    def choose(self, role: str, places: list[int] | None = None) -> bool:
        """Whether `role` has a column, after a look among `places` or for its name. Stops at a tie."""
        if role not in self.named and role not in self.chosen:
            places = self.like(role) if places is None else places
            if places := self.filled(places) or places:
                self._refuse_rivals(role, *places)
                self.chosen[role] = places[:1]
        return role in self.chosen

    def offer(self, role: str) -> bool:
        """Choose a column that the orders can do without: the likeliest that is filled."""
        return self.choose(role, self.filled(self.like(role))[:1])

    def _refuse_rivals(self, role: str, best: int, *others: int) -> None:
        for rival in others:
            if rank(self.names[rival], role) != rank(self.names[best], role):
                return
            first, second = (self.peek(place).take(slice(None)) for place in (best, rival))
            are_alike = np.array_equal(first.codes, second.codes)
            if not (are_alike and (role in ("order", "item") or list(first.values) == list(second.values))):
                raise self.tie(role, best, rival)

    def tie(self, role: str, one: int, other: int) -> BadInput:
        rivals, meaning = (
            f"{self.shown(one)} and {self.shown(other)}",
            role.removeprefix("catalog_").replace("_", " "),
        )
        seen = f"{self.table.name} has {rivals}, which could each be the {meaning}"
        if not self._has_options:
            return BadInput(f"{seen}; rename the one that is meant")
        return unclear(seen, (self.naming(**{role: one}), ""), (self.naming(**{role: other}), ""))
