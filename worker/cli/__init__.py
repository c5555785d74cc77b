"""The `iihum` command. Each module here that is named after a command holds a `Command` of that name."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from miner.errors import BadInput, BadSetting, TotalOverflow, spelling
from worker.cli.options import Command, Option, flag
from worker.cli.options.help import HELP_FLAGS, overview
from worker.cli.terminal import BAD_INPUT, FAILED, INTERRUPTED, say
from worker.errors import Failure
from worker.option import FLAGS
from worker.text import did_you_mean

_GROUPS = {
    "Try it": ["demo"],
    "Ask a file of orders": ["mine"],
    "Ask a file, or the running worker": ["bundle", "rules", "recommend", "serve"],
    "Live on Kafka": ["run", "produce", "watch", "ask"],
    "Look after a group of workers": ["status", "replay", "reset", "backup", "restore"],
}
COMMANDS = [name for names in _GROUPS.values() for name in names]

_SUMMARY = "Find the combinations of items that earn the most: exactly, from a file or live from Kafka."


def load(name: str) -> Command:
    found: Command = getattr(import_module(f"worker.cli.{name}"), name)
    return found


def _every_option() -> list[Option]:
    return [option for name in COMMANDS for option in load(name).options]


def _overview(words: Sequence[str]) -> None:
    """Without a command: help, the version, or an error."""
    word = "".join(words[:1])
    if word == "--version":
        from importlib.metadata import version

        print(f"iihum {version('iihum')}")
        return
    if word not in ("", *HELP_FLAGS):
        raise BadInput(
            f"there is no command {word!r}{did_you_mean(word, COMMANDS) or '; see `iihum --help`'}"
        )
    groups = {
        heading: {name: load(name).about.partition("\n")[0] for name in names}
        for heading, names in _GROUPS.items()
    }
    print(overview(_SUMMARY, groups))
    if not word:
        sys.exit(BAD_INPUT)


def _start_quickly(command: str) -> None:
    """For a process of our own. Most of a small job's time is that of loading NumPy and Numba."""
    gc.set_threshold(200_000)  # imports and batches make many objects and few cycles
    # No kernel does linear algebra, for which NumPy starts threads and Numba loads SciPy if it is there.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # It loads the other two as well, which only other commands may need.
    for unused in ("scipy", "yaml", "cffi") if command in ("mine", "bundle", "rules") else ("scipy",):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]


def _end_quickly(status: list[int]) -> None:
    """The last exit handler to matter. Taking the modules apart would be a tenth of a small job."""
    for code in status:
        for stream in sys.stdout, sys.stderr:
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        os._exit(code)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    words, status = sys.argv[1:] if arguments is None else list(arguments), list[int]()
    if arguments is None:
        _start_quickly("".join(words[:1]))
        atexit.register(_end_quickly, status)
    status.append(_run(words))
    sys.exit(*status)


@spelling(FLAGS)
def _run(words: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    try:
        if words and words[0] in COMMANDS:
            load(words[0]).run(words[1:], _every_option)
        else:
            _overview(words)
        sys.stdout.flush()
    except (BadInput, Failure, TotalOverflow) as error:
        say(f"error: {error.spelled(flag) if isinstance(error, BadSetting) else error}")
        return BAD_INPUT if isinstance(error, BadInput) else FAILED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush would complain
        return FAILED
    except (OSError, MemoryError) as error:  # such as a full disk
        say(f"error: {str(error) or 'out of memory'}")
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
