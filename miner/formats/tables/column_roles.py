"""Gives each role a column: the one that the user named, else the one that its name and its cells suggest."""

import shlex
from collections.abc import Mapping
from functools import cache

import numpy as np

from miner.errors import BadInput
from miner.formats.rejection import shown
from miner.formats.tables.column_names import key, plain, rank
from miner.formats.tables.table import Column, Table


def option(name: str, value: str = "") -> str:
    """An option as a person would type it."""
    return f"--{name.replace('_', '-')} {shlex.quote(' '.join(value.split())[:200])}"


def alike(first: Column, second: Column) -> bool:
    """Whether two columns sort the rows into the same groups."""
    return bool(np.array_equal(first.take(slice(None)).codes, second.take(slice(None)).codes))


class Header:
    def __init__(self, table: Table, named: Mapping[str, str]) -> None:
        self.names, self.file, self.peek = table.header, table.name, cache(table.peek)
        self.named = frozenset(named)  # also the roles that were said to have no column
        self.chosen = {role: self.find(name, f"--{role}-column") for role, name in named.items() if name}
        self.order: list[int] = []  # the columns of the order's id

    def shown(self, place: int) -> str:
        return shown(self.names[place])

    def option(self, role: str, place: int) -> str:
        return option(f"{role}-column", self.names[place])

    def refusal(self, cause: str) -> BadInput:
        found = [shown(name) for name in self.names if name]
        return BadInput(f"{self.file} {cause}. Its columns are {', '.join(found[:100])}")

    def look_for(self, name: str) -> list[int]:
        found = (
            [at for at, own in enumerate(self.names) if form(own) == form(name)]
            for form in (str.strip, plain, key)
        )
        return next(filter(None, found), [])

    def find(self, name: str, option: str) -> int:
        places, option = self.look_for(name), option.replace("_", "-")
        if len(places) > 1:
            raise self.refusal(f"has {len(places)} columns named like {shown(name)} ({option})")
        if not places:
            raise self.refusal(f"has no column {shown(name)} ({option})")
        return places[0]

    def fits(self, place: int, role: str) -> bool:
        return rank(self.names[place], role) is not None

    def is_free(self, place: int) -> bool:
        return place not in self.order and all(
            place != at or role == "stream" for role, at in self.chosen.items()
        )

    def holds_values(self, place: int) -> bool:
        """Rather than lists or records."""
        try:
            self.peek(place)
        except BadInput:
            return False
        return True

    def is_filled(self, place: int) -> bool:
        return self.holds_values(place) and not (len(blanks := self.peek(place).blanks()) and blanks.all())

    def like(self, *roles: str) -> list[int]:
        """The free columns whose names fit any of the roles, the likeliest first."""
        ranks = [
            (at, rank(name, role), place)
            for at, role in enumerate(roles)
            for place, name in enumerate(self.names)
        ]
        fitting = sorted(found for found in ranks if found[1] is not None)
        return list(dict.fromkeys(place for _, _, place in fitting if self.is_free(place)))

    def best(self, role: str, places: list[int], remedy: str = "") -> int | None:
        """The first of these that is filled, unless another fits as well and holds something else."""
        places = [place for place in places if self.is_filled(place)] or places
        for rival in places[1:]:
            if rank(self.names[rival], role) != rank(self.names[places[0]], role):
                break
            first, second = self.peek(places[0]), self.peek(rival)
            if not (
                alike(first, second)
                and (role in ("order", "item") or list(first.values) == list(second.values))
            ):
                remedy = remedy or f"give `{self.option(role, places[0])}` or `{self.option(role, rival)}`"
                rivals = f"{self.shown(places[0])} and {self.shown(rival)}"
                raise BadInput(f"{self.file} has {rivals}, which could each be the {role}; {remedy}")
        return places[0] if places else None

    def choose(self, role: str, places: list[int] | None = None, remedy: str = "") -> bool:
        """Whether `role` has a column, after looking for one among `places` or by its name."""
        if role not in self.named and role not in self.chosen:
            place = self.best(role, self.like(role) if places is None else places, remedy)
            if place is not None:
                self.chosen[role] = place
        return role in self.chosen

    def offer(self, role: str) -> bool:
        """Choose a column that the orders can do without: the likeliest that is filled."""
        return self.choose(role, [place for place in self.like(role) if self.is_filled(place)][:1])
