"""The `iihum` command. Each module here that is named after a command holds a function of that name."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from miner.errors import BadInput, TotalOverflow
from worker.cli.terminal import BAD_INPUT, FAILED, say
from worker.errors import Failure

COMMANDS = ["demo", "mine", "run", "produce", "watch", "ask", "status", "replay", "reset"]

_VARIABLES = "Every option is also a variable: --min-share is IIHUM_MIN_SHARE."


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"iihum {version('iihum')}")
        raise typer.Exit


def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the combinations of items that earn the most: exactly, from a file or live from Kafka."""


def application(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_overview,
        epilog=_VARIABLES,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they would show local variables, and so secrets
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in commands:
        app.command(name, epilog=_VARIABLES)(getattr(import_module(f"worker.cli.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    named = [name for name in COMMANDS if arguments[:1] == [name]]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    try:
        application(named or COMMANDS)(arguments, prog_name="iihum")
    except (BadInput, Failure, TotalOverflow) as error:
        say(f"error: {error}")
        sys.exit(BAD_INPUT if isinstance(error, BadInput) else FAILED)
    except (OSError, MemoryError) as error:  # such as a full disk; Typer has already ended on a closed pipe
        say(f"error: {str(error) or 'out of memory'}")
        sys.exit(FAILED)
