"""A file or standard input, plain or gzipped, as bytes or as UTF-8 lines."""

import codecs
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BufferedReader
from itertools import chain
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeVar

import webencodings
from isal import igzip
from isal.isal_zlib import IsalError

from miner.errors import BadInput
from miner.formats.limits import MAX_MESSAGE_BYTES

BLOCK = 2**19  # small enough to stay in the cache between inflating and parsing
MAX_HELD_BYTES = 2**29  # of a file that is held whole: a workbook, or Parquet that is packed or piped

Part = TypeVar("Part")


def ahead(parts: Iterator[Part]) -> Iterator[Part]:
    """The same parts, of which a thread makes the next few while the caller works on one."""
    with ThreadPoolExecutor(1) as maker:
        coming = [maker.submit(next, parts, None) for _ in range(3)]
        while (part := coming.pop(0).result()) is not None:
            coming.append(maker.submit(next, parts, None))
            yield part


def not_text(place: str, near: bytes | str, encoding: str = "UTF-8") -> str:
    raw = near.encode(errors="surrogateescape") if isinstance(near, str) else near
    return (
        f"{place} is not {encoding} text, near {repr(raw[:40])[1:]}. Save it as UTF-8, or give its encoding: "
        "`--encoding cp1252` for Western Windows, or else such as cp1250, cp1251, gbk or shift_jis"
    )


class InputFile:
    """An open file that is read once, from start to end."""

    def __init__(self, name: str, stream: Any, size: int, encoding: str | None, path: Path | None) -> None:
        self.name = name
        self.size = size  # a guess at the number of bytes, to spare readers from growing their arrays
        self.path = path  # if these very bytes are on disk, where a reader can seek
        self.head: bytes = stream.read(BLOCK)
        self._blocks = chain([self.head], iter(partial(stream.read, BLOCK), b""))
        self._encoding, self._errors = (encoding, "strict") if encoding else ("UTF-8", "surrogateescape")

    def content(self) -> bytearray:
        held = bytearray()
        for block in self._blocks:
            held += block
            if len(held) > MAX_HELD_BYTES:
                raise BadInput(
                    f"{self.name} is over the limit of {MAX_HELD_BYTES:,} bytes for a workbook, or for "
                    "Parquet that is packed or piped; give a plain Parquet or CSV file"
                )
        return held

    def lines(self, *, unicode_only: bool = False, longest: int = MAX_MESSAGE_BYTES) -> Iterator[bytes]:
        """The text in blocks of whole lines. The next blocks are inflated while the caller parses one.

        With `unicode_only`, and no encoding given, bytes that are not UTF-8 are the caller's to refuse.
        """
        blocks = self._whole_lines(self._utf8(self._errors if unicode_only else "strict"), longest)
        return blocks if len(self.head) < BLOCK else ahead(blocks)

    def _whole_lines(self, blocks: Iterator[bytes], longest: int) -> Iterator[bytes]:
        rest = bytearray()
        for block in blocks:
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end:
                yield b"".join([rest, memoryview(block)[:end]])
                rest.clear()
            rest += block[end:]
            if len(rest) > longest:
                raise BadInput(f"{self.name} has a line that is over the limit of {longest:,} bytes")
        if rest:
            yield b"".join([rest, b"\n"])

    def _utf8(self, errors: str) -> Iterator[bytes]:
        encoding = webencodings.Encoding(self._encoding, codecs.lookup(self._encoding))
        try:
            for text in webencodings.iter_decode(self._blocks, encoding, errors)[0]:
                yield text.encode(errors=errors)
        except UnicodeError as error:
            at = getattr(error, "start", 0)
            near = getattr(error, "object", b"")[max(0, at - 15) : at + 15]
            raise BadInput(not_text(self.name, near, self._encoding)) from None


@contextmanager
def unpacked(
    name: str, stream: Any, size: int, encoding: str | None, path: Path | None = None
) -> Iterator[InputFile]:
    """An open stream of bytes, inflated if it is gzipped."""
    with ExitStack() as stack:
        if not hasattr(stream, "peek"):  # a stand-in for standard input
            stream = BufferedReader(stream)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = stack.enter_context(igzip.open(stream))  # type: ignore[no-untyped-call]
            size, path = 6 * size, None
        yield InputFile(name, stream, min(size, 2**29), encoding, path)


@contextmanager
def explained(name: str, *others: type[Exception]) -> Iterator[None]:
    """A failure to read becomes `BadInput`."""
    try:
        yield
    except (OSError, EOFError, IsalError, *others) as error:  # type: ignore[misc]
        raise BadInput(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def opened(path: str | PathLike[str], encoding: str | None = None) -> Iterator[InputFile]:
    """The file at `path`, or standard input for `-`."""
    piped, path = fspath(path) == "-", Path(name := fspath(path))
    name = "standard input" if piped else name
    with explained(name), ExitStack() as stack:
        stream = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
        on_disk = None if piped or not path.is_file() else path
        yield stack.enter_context(
            unpacked(name, stream, path.stat().st_size if on_disk else 0, encoding, on_disk)
        )
