"""The limits on input. Each is well above real use, and what passes one is refused."""

from miner.common.amounts import MAX_LINES

MAX_MESSAGE_BYTES = 8 * 2**20
MAX_DEPTH = 254  # nested arrays and objects: as deep as orjson writes
MAX_TRANSACTIONS = 100_000  # in one message
MAX_ITEMS = MAX_LINES
MAX_NAME_LENGTH = 1_000  # characters in an item, an id or a stream's name
MAX_FACTOR = 1e30  # the size of a quantity, price or cost; their product has its own limit, `max_amount`
MAX_DIGITS = 400  # digits needed to work out a line's amount exactly
MAX_STREAMS = 100_000  # in one shard, unless --max-streams says otherwise
