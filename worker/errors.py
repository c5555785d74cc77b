"""Why a worker or a command cannot go on."""


class Failure(Exception):
    """Something that only the operator can mend. The message names the cause and the remedy."""
