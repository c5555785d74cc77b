"""Lets `python -m worker` stand for `iihum`."""

from worker.cli import main

main()
