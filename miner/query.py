"""What to look for, and how much looking may cost."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, make_dataclass, replace
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from fractions import Fraction
from functools import partial
from math import ceil
from typing import Any, ClassVar, Literal, NamedTuple, Self, get_args

from miner.common.amounts import Number, to_decimal
from miner.common.setting import ABOVE_ZERO, check_settings, parse_bytes, setting
from miner.common.text import clean_name
from miner.common.times import parse_zone, to_time
from miner.errors import BadInput, BadSetting

Rank = Literal["utility", "surplus", "loss", "rise", "fall"]
Every = Literal["day", "week", "month"]

MIN_CUSTOMERS = 10
MAX_BUNDLE = 100  # items

_MOST_INCLUDED = 62  # a search has one bit of a word for each, and one for `include_any`
_MOST = 2**62 - 1  # of any count
_EVER = 2**62  # milliseconds; further from 1970 than any time


def _read_count(name: str, value: Any, least: int = 1) -> int:
    if type(value) is bool or not hasattr(value, "__index__") or not least <= value.__index__() <= _MOST:
        raise BadSetting(name, f"is {value!r}, but must be a whole number of at least {least}")
    return int(value)


def _read_share(name: str, value: Number) -> Decimal:
    text = str(value).strip()
    share = to_decimal(text.removesuffix("%"), name)
    if text.endswith("%"):
        share = share.scaleb(-2)
    if not 0 <= share <= 1:
        raise BadSetting(name, f"is {text}, but must be from 0 to 1, or a percentage such as 0.2%")
    return share


def _read_support(name: str, value: Any) -> int | str:
    """A count, or a share as a percentage. A plain 1 is a count."""
    text = str(value).strip()
    if text.isdecimal() and len(text) < 20:
        return _read_count(name, int(text))
    try:
        share = _read_share(name, text)
    except BadSetting:
        share = None
    if share is None or (share == 1 and not text.endswith("%")):
        raise BadSetting(
            name, f"is {value!r}, but must be a whole number of at least 1, or a share such as 1%"
        )
    return f"{share.scaleb(2).normalize():f}%"


def read_items(name: str, items: object) -> tuple[str, ...]:
    if type(items) is tuple and not items:  # as most filters are, on every request
        return ()
    if isinstance(items, str | int):
        items = [items]
    if not isinstance(items, Iterable):
        raise BadSetting(name, f"is {items!r}, but must be a list of items")
    return tuple(sorted(set(map(clean_name, items))))


def _read_time(name: str, value: object) -> str:
    try:
        return datetime.fromisoformat(str(value).strip()).isoformat()
    except ValueError:
        raise BadSetting(
            name, f"is {value!r}, but must be a date or time such as 2027-03-01 or 2027-03-01T09:30Z"
        ) from None


def _in_zone(time: str | date, zone: tzinfo) -> datetime:
    moment = datetime.fromisoformat(str(time))
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def split_term(term: str) -> tuple[str, str]:
    """The column and the value of `COLUMN=VALUE`. Both are blank for any other text."""
    column, equals, value = term.partition("=")
    return (column.strip(), value.strip()) if equals and column else ("", "")


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Which items a pattern or a suggestion may have. A term is an item, a label or `COLUMN=VALUE`."""

    include: Collection[str] = setting(
        (), "Only with this item, label or COLUMN=VALUE. Repeatable: each must be there.", metavar="ITEM"
    )
    include_any: Collection[str] = setting(
        (), "Only with at least one of these items, labels or COLUMN=VALUE. Repeatable.", metavar="ITEM"
    )
    exclude: Collection[str] = setting(
        (), "Never with this item, label or COLUMN=VALUE, as in department=FUEL. Repeatable.", metavar="ITEM"
    )
    across: str | None = setting(
        None, "Never two items with the same value in this column, such as category.", metavar="COLUMN"
    )
    looked_up: Collection[str] = ()  # a bundle's items: terms like the others, but they rule nothing out

    def __post_init__(self) -> None:
        for name in "include", "include_any", "exclude", "looked_up":
            terms = getattr(self, name)
            object.__setattr__(self, name, () if terms is None else read_items(name, terms))
        if not isinstance(self.across, str | None):
            raise BadSetting("across", f"is {self.across!r}, but must be the name of one column")
        object.__setattr__(self, "across", clean_name(self.across or "") or None)
        if len(self.include) > _MOST_INCLUDED:
            raise BadSetting("include", f"has {len(self.include):,} values; the limit is {_MOST_INCLUDED}")
        if both := {*self.include, *self.include_any} & set(self.exclude):
            raise BadInput(f"{min(both)!r} is both included and excluded")

    @property
    def terms(self) -> set[str]:
        return {*self.include, *self.include_any, *self.exclude, *self.looked_up}

    @property
    def columns(self) -> list[str]:
        """Those that it names. What looks like `COLUMN=VALUE` may yet be an item's code or label."""
        return sorted({self.across or "", *(split_term(term)[0] for term in self.terms)} - {""})

    def only_filters(self) -> "Filters":
        """Without what a subclass adds."""
        return Filters(**{one.name: getattr(self, one.name) for one in fields(Filters)})


class Unmatched(NamedTuple):
    """A filter's term that no item matches, or a column of `across` or `level` in which none has a value."""

    filter: str
    text: str
    near: list[str]  # what may have been meant

    @property
    def is_column(self) -> bool:
        return self.filter in ("across", "level")

    def __str__(self) -> str:
        cause = "has a value in the column" if self.is_column else "matches"
        hint = f"; did you mean {' or '.join(map(repr, self.near))}?" if self.near else ""
        return f"no item {cause} {self.text!r}{hint}"


@dataclass(frozen=True, kw_only=True)
class Query(Filters):
    """Which patterns to report. With no threshold, `top_k` or `rank`, it asks for the best bundles.

    The fields always hold the query in force:

    >>> Query().as_dict()
    {'rank': 'surplus', 'top_k': 100, 'max_repeats': 2, 'min_size': 2, 'max_size': 3, 'min_support': 2}
    >>> Query(rank="utility").as_dict()
    {'top_k': 100, 'min_size': 2, 'max_size': 3, 'min_support': 2}
    """

    rank: Rank | None = setting(
        None,
        "What comes first: surplus (earnings beyond chance), utility, loss, or rise or fall since the window "
        "before. Default: surplus, or with a threshold or --top-k, utility.",
    )
    min_utility: Number | None = setting(None, "Report patterns that earn at least this.", metavar="AMOUNT")
    min_share: Number | None = setting(
        None,
        "Report patterns that earn at least this share of all earnings before losses, such as 0.2% or 0.002.",
        metavar="SHARE",
    )
    top_k: int | None = setting(None, "Report only the best K patterns.", metavar="K")
    max_repeats: int | None = setting(
        None, "List an item in at most N patterns. 0 means no limit.", metavar="N"
    )
    min_size: int | None = setting(None, "Fewest items in a pattern.", metavar="N")
    max_size: int | None = setting(
        None, "Most items in a pattern. A low limit makes a search much quicker.", metavar="N"
    )
    min_support: int | float | str | None = setting(
        None,
        "Fewest orders that must hold a pattern: a number such as 20, or a share such as 1%.",
        metavar="N",
    )
    closed: bool = setting(False, "Leave out a pattern if a larger one is in exactly the same orders.")
    min_customers: int | None = setting(
        None,
        "A clear bundle needs this many customers, and none who gave over half of its earnings. 1 turns "
        "both tests off. "
        f"Default: {MIN_CUSTOMERS}.",
        metavar="N",
    )
    only_clear: bool = setting(
        False, "List only clear bundles: those that many customers buy more often than chance explains."
    )
    since: str | date | None = setting(None, "Count only orders from this date or time on.", metavar="TIME")
    until: str | date | None = setting(None, "Count only orders before this date or time.", metavar="TIME")
    given: Mapping[str, Any] = field(init=False, repr=False, compare=False)  # without the defaults

    def __post_init__(self) -> None:
        stated = [one.name for one in fields(self) if one.init and getattr(self, one.name) is not one.default]
        super().__post_init__()
        for values in (self._read, self._defaults):
            for name, value in values().items():
                object.__setattr__(self, name, value)
        object.__setattr__(self, "given", {name: getattr(self, name) for name in stated})
        if self.max_size is not None and self.max_size < (self.min_size or 1):
            raise BadSetting(
                "max_size", f"is {self.max_size}, which is under {{}}, {self.min_size}", "min_size"
            )
        if not self.tests_bundles and (given := self._test_given):
            raise BadSetting(given, f"needs {{}} surplus, rise or fall, but that is {self.rank}", "rank")
        if self.min_customers == MIN_CUSTOMERS:  # it has chosen the rank, and equal queries must be equal
            object.__setattr__(self, "min_customers", None)
        if self.period and self.period[0] >= self.period[1]:
            raise BadSetting("until", f"is {self.until}, which is not after {{}}, {self.since}", "since")

    def _read(self) -> dict[str, Any]:
        """The given fields, each in its one form."""
        if self.rank is not None and self.rank not in get_args(Rank):
            raise BadSetting("rank", f"is {self.rank!r}, but must be one of {', '.join(get_args(Rank))}")
        for name in "closed", "only_clear":
            if not isinstance(value := getattr(self, name), bool):
                raise BadSetting(name, f"is {value!r}, but must be true or false")
        readers: dict[str, Callable[[str, Any], object]] = {
            **dict.fromkeys(("top_k", "min_size", "max_size", "min_customers"), _read_count),
            **dict.fromkeys(("since", "until"), _read_time),
            "max_repeats": partial(_read_count, least=0),
            "min_support": _read_support,
            "min_share": _read_share,
            "min_utility": lambda name, value: to_decimal(value, name),
        }
        given = {name: getattr(self, name) for name in readers}
        return {name: None if value is None else readers[name](name, value) for name, value in given.items()}

    def _defaults(self) -> dict[str, Any]:
        is_bounded = self.has_threshold or self.top_k is not None
        rank = self.rank or ("utility" if is_bounded and not self._test_given else "surplus")
        values: dict[str, Any] = {}
        if rank != "utility" or not is_bounded:
            min_size = self.min_size or min(2, self.max_size or 2)
            max_size = max(3, min_size, len(self.include) + bool(self.include_any) + 1)
            values |= {"top_k": 100, "min_size": min_size, "max_size": max_size, "min_support": 2}
        missing = {name: value for name, value in values.items() if getattr(self, name) is None}
        if rank == "utility":
            return missing | {"rank": rank, "max_repeats": self.max_repeats or None}
        return missing | {"rank": rank, "max_repeats": 2 if self.max_repeats is None else self.max_repeats}

    @property
    def _test_given(self) -> str | None:
        """A given setting that has a meaning only where bundles are tested."""
        if self.only_clear:
            return "only_clear"
        return None if self.min_customers is None else "min_customers"

    @property
    def tests_bundles(self) -> bool:
        """Whether clear bundles come first."""
        return self.rank == "surplus" or self.compares

    @property
    def least_customers(self) -> int:
        """`min_customers`, or its default."""
        return self.min_customers or MIN_CUSTOMERS

    @property
    def has_threshold(self) -> bool:
        return self.min_utility is not None or self.min_share is not None

    @property
    def compares(self) -> bool:
        """Whether it needs the window before."""
        return self.rank in ("rise", "fall")

    @property
    def period(self) -> tuple[int, int] | None:
        """`since` and `until` in milliseconds, if either is set. A time without a zone is UTC."""
        if not (self.since or self.until):
            return None
        since, until = (to_time(_in_zone(time, UTC)) if time else None for time in (self.since, self.until))
        return -_EVER if since is None else since, _EVER if until is None else until

    def in_zone(self, zone: tzinfo) -> Self:
        """The query with `since` and `until` in this zone, unless they state their own."""
        times = {"since": self.since, "until": self.until}
        return self.changed(**{name: _in_zone(time, zone) for name, time in times.items() if time})

    def changed(self, **settings: Any) -> Self:
        """The query with these settings in place of its own, and the defaults that then apply.

        `top_k` only sets the length of its list, unless another `rank` asks for another list.

        >>> Query().changed(top_k=3).rank, Query(top_k=3).rank
        ('surplus', 'utility')
        """
        top_k = settings.pop("top_k", None) if settings.get("rank") in (None, self.rank) else None
        kept = dict(self.given)
        if settings.get("rank") in ("utility", "loss"):  # these test no bundles
            kept |= {"only_clear": False, "min_customers": None}
        query = type(self)(**kept | settings) if settings else self
        return query if top_k is None else replace(query, top_k=top_k)

    def threshold(self, gains: int, decimals: int) -> int:
        """The least utility, in units, that passes, given the sum of all positive utilities."""
        absolute = ceil(Fraction(self.min_utility) * 10**decimals) if self.min_utility else 1
        relative = ceil(Fraction(self.min_share) * gains) if self.min_share else 1
        return max(1, absolute, relative)

    def least_support(self, transactions: int) -> int:
        """The least support that passes, among so many transactions."""
        if isinstance(self.min_support, str):
            return max(1, ceil(Fraction(self.min_support.removesuffix("%")) * transactions / 100))
        return int(self.min_support or 1)

    def as_dict(self) -> dict[str, Any]:
        """The fields that are set. `Query(**query.as_dict())` equals `query`."""
        return {name: value for name, unset in _UNSET.items() if (value := getattr(self, name)) != unset}


_UNSET = {
    one.name: "utility" if one.name == "rank" else one.default
    for one in sorted(fields(Query), key=lambda one: hasattr(Filters, one.name))  # the filters come last
    if one.init
}


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What one search may cost. Past it, the result is a true beginning of the whole one, and says why."""

    max_seconds: float = setting(60.0, "Time allowed for one search.", metavar="SECONDS", min=ABOVE_ZERO)
    max_patterns: int = setting(1_000_000, "Most patterns in one result.", metavar="N", min=1, max=_MOST)
    max_bytes: int = setting(
        2**32,
        "Memory allowed for one search and its result, such as 4G.",
        metavar="SIZE",
        parse=parse_bytes,
        min=1,
        max=_MOST,
    )
    abridge: bool = False  # an incomplete result will be `abridged`, so the search need not look further

    def __post_init__(self) -> None:
        check_settings(self)

    def capping(self, asked: Mapping[str, Any]) -> Self:
        """The budget that is asked for, as far as this one allows it."""
        if not asked:
            return self
        checked = replace(self, **asked)
        return replace(self, **{name: min(getattr(checked, name), getattr(self, name)) for name in asked})


@dataclass(frozen=True, kw_only=True)
class _OwnQuery:
    """Asks for something other than patterns. Of a `Query`, only the `FILTERS` apply to it."""

    FILTERS: ClassVar[tuple[str, ...]] = (
        *("include", "include_any", "exclude", "across"),
        *("min_customers", "since", "until"),
    )

    timezone: str | None = setting(
        None, "The zone of the periods, and of dates that name none. Default: the server's.", metavar="ZONE"
    )

    def __post_init__(self) -> None:
        check_settings(self)
        parse_zone(self.timezone or "UTC")

    @property
    def zone(self) -> tzinfo:
        return parse_zone(self.timezone or "UTC")

    def filters(self, settings: Mapping[str, Any]) -> Query:
        """A query with those of the settings that apply."""
        return Query(**{name: settings[name] for name in self.FILTERS if name in settings})

    def changed(self, query: Query, settings: Mapping[str, Any]) -> Query:
        """The query's filters, with these in place of its own."""
        if unknown := settings.keys() - set(self.FILTERS):
            raise BadSetting(min(unknown), f"does not apply here; the filters are {', '.join(self.FILTERS)}")
        changed = self.filters({**query.given, **settings})
        return changed.in_zone(self.zone) if self.timezone else changed

    def stated(self, query: Query) -> dict[str, Any]:
        """Its settings, and the filters that were given."""
        given = query.given.keys() & self.FILTERS
        filters = {name: value for name, value in query.as_dict().items() if name in given}
        own = sorted(vars(self).items(), key=lambda pair: pair[0] == "timezone")  # which matters least
        return {name: value for name, value in own if value is not None} | filters


@dataclass(frozen=True, kw_only=True)
class BundleQuery(_OwnQuery):
    """Which items to look into, and by which calendar."""

    item: Collection[str] = setting(
        (), "An item of the bundle, by code or label. Repeatable.", metavar="ITEM"
    )
    every: Every = setting("week", "The length of a period. Weeks start on Monday.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "item", read_items("item", self.item))
        if not 1 <= len(self.item) <= MAX_BUNDLE:
            raise BadSetting("item", f"names {len(self.item):,} items, but must name from 1 to {MAX_BUNDLE}")

    def filters(self, settings: Mapping[str, Any]) -> Query:
        return super().filters(settings).changed(looked_up=self.item)


@dataclass(frozen=True, kw_only=True)
class RulesQuery(_OwnQuery):
    """Which partners each item gets."""

    FILTERS = "min_support", *_OwnQuery.FILTERS

    k: int = setting(5, "The most partners of one item.", metavar="N", min=1, max=1_000)
    min_confidence: Number = setting(
        "5%", "The least share of an item's orders that hold the partner: 5% or 0.05.", metavar="SHARE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "k", int(self.k))
        object.__setattr__(self, "min_confidence", _read_share("min_confidence", self.min_confidence))


def _options_for(name: str, kind: type[_OwnQuery]) -> Any:
    """The settings of a `Query` that apply to this kind, for an interface to offer."""
    chosen = (one for one in fields(Query) if one.name in kind.FILTERS)
    declared = [(one.name, one.type, field(default=one.default, metadata=one.metadata)) for one in chosen]
    return make_dataclass(name, declared, frozen=True, kw_only=True)


BundleFilters = _options_for("BundleFilters", BundleQuery)
RulesFilters = _options_for("RulesFilters", RulesQuery)
