"""What can be wrong with input."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, NamedTuple, Self

Keywords = Mapping[str, Any]  # settings and their values, as the library takes them
Choice = tuple[Keywords, str]  # a way out, and the words that say when it is right


class Reason(StrEnum):
    """Why a transaction was rejected: a stable code, and what it means."""

    meaning: str

    def __new__(cls, code: str, meaning: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_ = code
        member.meaning = meaning
        return member

    EMPTY = "empty", "The message has no value."
    TOO_LARGE = "too_large", "The message is over the size limit."
    TOO_DEEP = "too_deep", "The message nests arrays and objects past the limit."
    BAD_UTF8 = "bad_utf8", "The message is not valid UTF-8."
    BAD_JSON = "bad_json", "The message is not valid JSON."
    BAD_AVRO = "bad_avro", "The message is Avro without --schema-registry, or does not fit its schema."
    PROTOBUF = "protobuf", "The message is Protobuf without --schema-registry, or does not fit its schema."
    BAD_LAYOUT = (
        "bad_layout",
        "An order, its items or a line has the wrong type, such as text in place of an object.",
    )
    NO_ITEMS = "no_items", "The transaction has no lines, and is not a cancel."
    TOO_MANY_ITEMS = "too_many_items", "The transaction has more lines than the limit."
    BAD_ITEM = "bad_item", "A line's item is missing, blank, too long, or neither text nor a number."
    BAD_NUMBER = "bad_number", "A utility, quantity, price or cost is not a finite number of a usable size."
    NO_PRICE = "no_price", "A line has no utility, and lacks its quantity, its price or a cost that it needs."
    NOT_IN_CATALOG = "not_in_catalog", "The catalog has no cost or profit for an item."
    CURRENCY = "other_currency", "The order is in another currency than those before it; see --currency."
    OVER_MAX_AMOUNT = (
        "over_max_amount",
        "A line is worth more than --max-amount, or the order's total is too large for --decimals.",
    )
    BAD_ID = "bad_id", "The id is too long, a placeholder, of another type, or missing where it is needed."
    BAD_OP = "bad_op", "The op is not add, replace or cancel."
    BAD_TIME = "bad_time", "The time is neither ISO 8601 nor a number since 1970, or may be a count of days."
    BAD_STREAM = "bad_stream", "The stream's name is missing, too long, or neither text nor a number."
    TOO_MANY_STREAMS = (
        "too_many_streams",
        "The order would start a new stream, but there are --max-streams already.",
    )
    SPLIT_STREAM = (
        "split_stream",
        "With --keyed or --spread, the message came in another partition than its key belongs to.",
    )
    CONFLICT = "conflict", "The id is already counted with other items or amounts."
    CANCELLED = "cancelled", "The id was cancelled, and comes again with other items or amounts."
    BAD_VERSION = "bad_version", "The version is neither a number nor a time."
    OVERFLOW = (
        "overflow",
        (
            "With this order, the window's total would be too large to keep exactly. Lower --decimals, or "
            "shorten --window."
        ),
    )
    FUTURE_TIME = "future_time", "Under time windows, the time is over a day in the future."
    MISSING_TIME = "missing_time", "Under a time window, a row of a database's snapshot has no time."


class RejectedRow(NamedTuple):
    """One row of a batch that was not counted."""

    row: int
    reason: Reason
    detail: str


class BadInput(ValueError):
    """Input or a setting that cannot be used. The message names the cause and the place."""


class BadSetting(BadInput):
    """A setting that cannot be used. `{}` in the complaint stands for each of the `others` in turn."""

    def __init__(self, setting: str, complaint: str, *others: str) -> None:
        super().__init__(setting, complaint, *others)

    def spelled(self, spell: Callable[[str], str]) -> str:
        """The message, with settings named as the user's interface names them."""
        setting, complaint, *others = self.args
        return f"{spell(setting)} {complaint.format(*map(spell, others)) if others else complaint}"

    def __str__(self) -> str:
        return self.spelled(str)


class Unclear(BadInput):
    """Input that can be read in more than one way. `options` are those of the likeliest."""

    def __init__(self, text: str, options: Keywords) -> None:
        super().__init__(text, options)
        self.options = options

    def __str__(self) -> str:
        return str(self.args[0])


class NotFound(BadInput):
    """A view, stream or level that does not exist. `known` lists some that do."""

    def __init__(self, setting: str, name: str, known: str, advice: str = "") -> None:
        others = "there are none" if known == "none" else f"the {setting}s are {known}"
        super().__init__(f"there is no {setting} {name[:100]!r}; {others}{advice and f'. {advice}'}")
        self.setting = setting


class TotalOverflow(OverflowError):
    """The totals would no longer fit 64 bits. Nothing was changed."""


class Spelling(NamedTuple):
    """How an interface writes the name of a setting, and some settings with their values."""

    name: Callable[[str], str]
    values: Callable[[Keywords], str]


KEYWORDS = Spelling(str, lambda options: ", ".join(f"{name}={value!r}" for name, value in options.items()))
_spellings = [KEYWORDS]


@contextmanager
def spelling(own: Spelling) -> Iterator[None]:
    """While this lasts, the errors, rejections and notes of every thread name settings in this way."""
    _spellings.append(own)
    try:
        yield
    finally:
        _spellings.pop()


def option(setting: str) -> str:
    """The name of a setting, for a sentence: `max_amount` in the library, `--max-amount` in a command."""
    return _spellings[-1].name(setting)


def typed(options: Keywords) -> str:
    """Settings and their values, as the user would type them."""
    return _spellings[-1].values(options)


def advice(*choices: Choice) -> str:
    """A sentence that offers each choice."""
    return "Give " + ", or ".join(f"`{typed(options)}` {when}".strip() for options, when in choices)


def unclear(seen: str, *choices: Choice) -> Unclear:
    """The stop that says what was seen, and then the choices, of which the first is the likeliest."""
    return Unclear(f"{seen}. {advice(*choices)}", choices[0][0])
