"""Why a worker or a command cannot go on."""


class Failure(Exception):
    """Something that only the operator can fix. The message names the cause and the remedy."""


class RegistryDown(Exception):
    """The registry gave no answer about a schema. Nothing is wrong with the message: try it again."""


class Unavailable(Failure):
    """A question cannot be answered now, but may be later."""


class Busy(Unavailable):
    """Too many questions are waiting."""
