"""What the messages with one id come to, in any sequence of reading: one rule for orders and lines."""

import numpy as np

from miner.batch import NO_TIME, OFFSET_BITS
from miner.ledger.update import (
    A_CANCEL,
    A_REPLACE,
    AN_ADD,
    HAS_ADD,
    HAS_ENTRIES,
    INHERITS,
    KIND,
    NO_MESSAGE,
    NONE,
    REDATED,
    TIMED,
    VERSIONED,
)
from miner.native.arrays import Records, record
from miner.native.jit import inner

ACCEPTED, UNMATCHED, DUPLICATE, LATE = range(4)  # the verdicts on a message
CONFLICT, CANCELLED, FUTURE_TIME, OVERFLOW, NO_ORDER, MANY_STREAMS, TOO_MANY_LINES = range(
    4, 11
)  # rejections

# A record while a batch is merged, or a message, which is a record of itself. `update.py` has the columns.
# `priced` is a hash of its entries. `item` is a line's item, or the row that has an order's entries.
# `order` is a line's. `read_at` is the batch's row that gave it its content, or NONE.
RECORD = record(
    "id_low time version stamp position content priced dated_at customer serial overall expires "
    "utility first_stamp first_position",
    **dict.fromkeys(("id_high", "first_content", "stream", "item", "order", "lines", "read_at"), np.int32),
    state=np.uint16,
    **dict.fromkeys(("op", "is_replayed", "is_stale", "is_changed"), np.uint8),
)

_BEFORE_ANY_EDIT = -(2**62)


@inner
def is_later(message: Records, known: Records) -> bool:
    """By their places in the input. `message` was read after `known`."""
    if not message.position or not known.position:  # a file is read in sequence, and before the topic
        return bool(message.position or not known.position)
    if (message.position ^ known.position) >> OFFSET_BITS == 0:
        # Kafka gives a partition in sequence, even if its offsets begin again. Only a replay is out of turn.
        return not (message.is_replayed and message.position < known.position)
    return bool((message.stamp, message.position) > (known.stamp, known.position))


@inner
def _differ_in_version(message: Records, known: Records) -> bool:
    return bool(message.state & known.state & VERSIONED and message.version != known.version)


@inner
def is_newer(message: Records, known: Records) -> bool:
    kind, known_kind = message.state & KIND, known.state & KIND
    if known_kind == NO_MESSAGE:
        return True
    if _differ_in_version(message, known):
        return bool(message.version > known.version)
    if kind == AN_ADD and known_kind == AN_ADD:
        if (message.state ^ known.state) & VERSIONED:
            return bool(message.state & VERSIONED)
        return not is_later(message, known)  # the first holds
    if kind == AN_ADD or known_kind == AN_ADD:
        return bool(known_kind == AN_ADD)
    if min(kind, known_kind) == A_REPLACE and max(kind, known_kind) == A_CANCEL:
        return bool(kind == A_CANCEL)
    return is_later(message, known)


@inner
def is_same(message: Records, known: Records) -> bool:
    """By what was sent, or by what that was priced at."""
    if message.state & KIND == A_CANCEL or not known.content:
        return False
    return bool(known.content in (message.content, message.priced) or known.priced == message.priced)


@inner
def is_first_add(message: Records, known: Records) -> bool:
    """Whether it repeats the add of an order that has been edited since."""
    first = known.first_content
    return bool(first and first in (np.int32(message.content), np.int32(message.priced)))


@inner
def _refusal(message: Records, known: Records) -> int:
    """Why a message with other content cannot just be passed over as an older one, or 0."""
    kind, is_cancelled = message.state & KIND, known.state & KIND == A_CANCEL
    if _differ_in_version(message, known):
        return 0
    if kind == AN_ADD and known.state & HAS_ADD and known.content and not is_first_add(message, known):
        return CANCELLED if is_cancelled else CONFLICT
    return (
        CANCELLED if kind == A_REPLACE and is_cancelled and known.content and is_later(message, known) else 0
    )


@inner
def _age(message: Records) -> int:
    """Rises from the oldest message to the newest, as far as one number can."""
    if message.state & VERSIONED:
        return int(message.version)
    return int(_BEFORE_ANY_EDIT - message.stamp if message.state & KIND == AN_ADD else message.stamp)


@inner
def _take_time(known: Records, message: Records, is_newest: bool) -> None:
    """The newest time that was given or, if none was, the first arrival."""
    if message.state & TIMED:
        known.state |= REDATED * (known.state & TIMED != 0 and known.time != message.time)
        if is_newest:
            known.time, known.dated_at, known.state = message.time, 0, known.state & ~INHERITS | TIMED
        elif not known.state & TIMED or (known.state & INHERITS and _age(message) > known.dated_at):
            known.time, known.dated_at, known.state = (
                message.time,
                _age(message),
                known.state | INHERITS | TIMED,
            )
    elif known.state & TIMED:
        if is_newest and not known.state & INHERITS:
            known.dated_at, known.state = _age(known), known.state | INHERITS
    elif message.state & KIND != A_CANCEL and (known.time == NO_TIME or message.time < known.time):
        known.time = message.time


@inner
def take_version(known: Records, message: Records) -> None:
    said = KIND | VERSIONED | HAS_ENTRIES
    known.state = known.state & ~said | message.state & said
    known.version, known.stamp, known.position = message.version, message.stamp, message.position
    known.is_replayed, known.is_changed = message.is_replayed, True


@inner
def merge(known: Records, message: Records) -> int:
    """Let a record take a message in, and give the verdict. A rejection changes nothing."""
    is_newest, same = is_newer(message, known), is_same(message, known)
    is_cancel, kind = message.state & KIND == A_CANCEL, known.state & KIND
    refusal = 0 if is_newest or same or is_cancel else _refusal(message, known)
    if refusal:
        return refusal
    before = known.state, known.time, known.dated_at, known.customer
    had_entries = known.state & HAS_ENTRIES != 0
    if is_newest and not same and kind == AN_ADD and message.state & (KIND | VERSIONED) == AN_ADD:
        # The add that was read first came later, so it is the one in conflict, and leaves no trace.
        known.state, known.time, known.customer = known.state & ~(TIMED | INHERITS | REDATED), NO_TIME, 0
    _take_time(known, message, is_newest)
    if is_newest and kind == AN_ADD and message.state & KIND != AN_ADD:
        known.first_content = known.content
    elif not is_newest and message.state & KIND == AN_ADD and not known.state & HAS_ADD:
        known.first_content = message.content
    known.state |= message.state & HAS_ADD
    if message.customer and (is_newest or not known.customer):
        known.customer = message.customer
    if not is_newest:
        known.item = message.item if known.item == NONE else known.item
        known.is_changed |= before != (known.state, known.time, known.dated_at, known.customer)
        return DUPLICATE
    take_version(known, message)
    if is_cancel:
        return DUPLICATE if kind == A_CANCEL else UNMATCHED if kind == NO_MESSAGE else ACCEPTED
    known.content = message.content
    if same and had_entries:  # so it keeps the cost at which it was first priced
        return DUPLICATE if known.time == before[1] else ACCEPTED
    known.priced, known.item, known.utility = message.priced, message.item, message.utility
    return ACCEPTED
