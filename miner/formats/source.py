"""A file or standard input, plain or gzipped, as bytes or as UTF-8 lines."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import BinaryIO

from isal import igzip, isal_zlib

from miner.errors import BadInput

BLOCK = 2**19  # small enough to stay in the cache between inflating and parsing
MAX_LINE_BYTES = 2**26


class Source:
    """An open file that is read once, from start to end."""

    def __init__(self, name: str, stream: BinaryIO, size: int, encoding: str | None) -> None:
        self.name = name
        self.size = size  # a guess at the number of bytes, to spare readers from growing their arrays
        self.head = stream.read(BLOCK)
        self._stream = stream
        self._encoding = encoding

    def content(self) -> bytes:
        return self.head + self._stream.read()

    def lines(self) -> Iterator[bytes]:
        """The text in blocks of whole lines. The next block is inflated while the caller parses one."""
        blocks = self._whole_lines()
        if len(self.head) < BLOCK:
            yield from blocks
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = [reader.submit(next, blocks, b"") for _ in range(4)]
            while block := ahead.pop(0).result():
                ahead.append(reader.submit(next, blocks, b""))
                yield block

    def _whole_lines(self) -> Iterator[bytes]:
        rest = b""
        for block in self._utf8():
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end:
                yield b"".join([rest, memoryview(block)[:end]])
                rest = b""
            rest += block[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise BadInput(f"{self.name} has a line of over {MAX_LINE_BYTES:,} bytes")
        if rest:
            yield rest + b"\n"

    def _utf8(self) -> Iterator[bytes]:
        block = self.head
        while block and block.isascii() and not self._encoding:
            yield block
            block = self._stream.read(BLOCK)
        if block:
            from charset_normalizer import from_bytes

            text = str(from_bytes(block + self._stream.read()).best()).encode()
            yield from (text[at : at + BLOCK] for at in range(0, len(text), BLOCK))


@contextmanager
def opened(path: str | PathLike[str], encoding: str | None = None) -> Iterator[Source]:
    """The file at `path`, or standard input for `-`. A failure to read it becomes `BadInput`."""
    name = "standard input" if path == "-" else fspath(path)
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            size = 0 if path == "-" else Path(path).stat().st_size
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream, size = stack.enter_context(igzip.open(stream)), 6 * size
            yield Source(name, stream, min(size, 2**27), encoding)
    except (OSError, EOFError, isal_zlib.error) as error:
        raise BadInput(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None
