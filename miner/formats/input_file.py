"""A file or standard input, plain or gzipped, as bytes or as UTF-8 lines."""

import codecs
import logging
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from isal import igzip
from isal.isal_zlib import IsalError

from miner.errors import BadInput
from miner.formats.limits import MAX_MESSAGE_BYTES

log = logging.getLogger("miner")

BLOCK = 2**19  # small enough to stay in the cache between inflating and parsing
# A word in another script, a stretch of UTF-8, or Polish letters that Windows-1252 has as raised digits.
_NOT_WESTERN = re.compile(rb"[\x80-\x9f\xa1-\xff]{4}|\xc3[\x80-\xbf]|[\xb3\xb9][a-z]")


class InputFile:
    """An open file that is read once, from start to end."""

    def __init__(self, name: str, stream: Any, size: int, encoding: str | None) -> None:
        self.name = name
        self.size = size  # a guess at the number of bytes, to spare readers from growing their arrays
        self.head: bytes = stream.read(BLOCK)
        self._stream = stream
        self._encoding = encoding

    def content(self) -> bytes:
        return b"".join([self.head, self._stream.read()])

    def lines(self, *, unicode_only: bool = False) -> Iterator[bytes]:
        """The text in blocks of whole lines. The next blocks are inflated while the caller parses one.

        With `unicode_only`, text in no Unicode encoding is passed on as it is, for the caller to refuse.
        """
        blocks = self._whole_lines(self._utf8(unicode_only))
        if len(self.head) < BLOCK:
            yield from blocks
            return
        with ThreadPoolExecutor(1) as reader:
            ahead = [reader.submit(next, blocks, b"") for _ in range(4)]
            while block := ahead.pop(0).result():
                ahead.append(reader.submit(next, blocks, b""))
                yield block

    def _whole_lines(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        for block in blocks:
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end:
                yield b"".join([rest, memoryview(block)[:end]])
                rest = b""
            rest += block[end:]
            if len(rest) > MAX_MESSAGE_BYTES:
                raise BadInput(
                    f"{self.name} has a line that is over the limit of {MAX_MESSAGE_BYTES:,} bytes"
                )
        if rest:
            yield rest + b"\n"

    def _utf8(self, unicode_only: bool) -> Iterator[bytes]:
        block = self.head
        while block and block.isascii() and not self._encoding:
            yield block
            block = self._stream.read(BLOCK)
        if block:
            text = self._recode(block + self._stream.read(), unicode_only)
            yield from (text[at : at + BLOCK] for at in range(0, len(text), BLOCK))

    def _recode(self, data: bytes, unicode_only: bool) -> bytes:
        from bs4.dammit import UnicodeDammit

        # Statistical detectors misread the few accents of a small file, so only these are tried.
        stated = codecs.lookup(self._encoding or "cp1252").name
        text = UnicodeDammit(data, user_encodings=[stated] if stated.startswith("utf") else ["utf-8", stated])
        found = "" if text.contains_replacement_characters else str(text.original_encoding)
        if found == "utf-8":
            return text.markup
        if not found.startswith(("utf-16", "utf-32")) and not (self._encoding and found == stated):
            if self._encoding:
                raise BadInput(f"{self.name} is not {self._encoding} text (--encoding)")
            if unicode_only:
                return data
            if found != stated or _NOT_WESTERN.search(data):
                raise BadInput(
                    f"{self.name} is neither all UTF-8 nor Western Windows text; save it as UTF-8, "
                    "or give --encoding, such as cp1250, cp1251, gbk or shift_jis"
                )
            log.warning("%s is not UTF-8, and is read as Windows-1252; --encoding names another", self.name)
        return str(text.unicode_markup).encode()


@contextmanager
def opened(path: str | PathLike[str], encoding: str | None = None) -> Iterator[InputFile]:
    """The file at `path`, or standard input for `-`. A failure to read it becomes `BadInput`."""
    piped = fspath(path) == "-"
    name = "standard input" if piped else fspath(path)
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
            size = 0 if piped else Path(path).stat().st_size
            if not hasattr(stream, "peek"):  # a stand-in for standard input
                stream = BufferedReader(stream)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(igzip.open(stream))  # type: ignore[no-untyped-call]
                size *= 6
            yield InputFile(name, stream, min(size, 2**29), encoding)
    except (OSError, EOFError, IsalError) as error:  # type: ignore[misc]
        raise BadInput(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None
