"""Turns a function and its settings dataclasses into a command with options, variables and a config file.

It stands on argparse: Typer took 0.17 s to load and check one command line, a quarter of a small `mine`.
"""

from worker.cli.options.commands import Command, command
from worker.option import Argument, Option, flag

__all__ = ["Argument", "Command", "Option", "command", "flag"]
