"""Standard output, or the file of --output."""

import os
import shutil
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from miner.errors import BadInput
from worker.cli.output.display import Output


@contextmanager
def destination(output: Output, inputs: Iterable[object] = ()) -> Iterator[BinaryIO]:
    """A file is replaced only if the block succeeds, and never if it is one of the command's `inputs`."""
    if (path := output.output) is None or str(path) == "-":
        if output.form == "xlsx" and sys.stdout.isatty():
            raise BadInput("--format xlsx needs --output FILE")
        yield sys.stdout.buffer
        return
    _check(path, [Path(name) for name in inputs if isinstance(name, str | Path)])
    yield (buffer := BytesIO())
    content = buffer.getvalue()
    # Without the mark, Excel takes a file for its local encoding.
    _replace(path, BOM_UTF8 + content if output.form == "csv" and not content.isascii() else content)


def _check(path: Path, inputs: list[Path]) -> None:
    for source in filter(Path.exists, inputs):
        if path.exists() and path.samefile(source):
            raise BadInput(f"--output {path} would overwrite the input")
        if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
            raise BadInput(f"--output {path} is in the folder that is read, and would be read next time")
    if path.is_dir():
        raise BadInput(f"--output {path} is a folder")
    if not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
        raise BadInput(f"--output {path} cannot be written: its folder is missing, or it is read-only")


def _replace(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".iihum-{os.urandom(6).hex()}")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
