"""Finds the files behind a name, a folder or a zip, and reads each, plain or gzipped, as bytes or lines."""

import codecs
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from io import BufferedReader
from itertools import chain
from os import PathLike, fspath
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import webencodings
from isal import igzip
from isal.isal_zlib import IsalError

from miner.errors import BadInput, typed
from miner.formats.limits import MAX_MESSAGE_BYTES

BLOCK = 2**19  # small enough to stay in the cache between inflating and parsing
MAX_HELD_BYTES = 2**29  # of a file that is held whole: a workbook, or Parquet that is packed or piped

Part = TypeVar("Part")


_DATA = re.compile(r"\.(csv|tsv|txt|dat|xlsx?|ods|parquet|parq|pq|jsonl?|ndjson|zip)(\.gz)?$|^[^.]*$", re.I)
_NO_DATA = re.compile(r"[._~]|(readme|licen[cs]e|changelog)\b", re.IGNORECASE)
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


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
        f"`{typed({'encoding': 'cp1252'})}` if it is from Windows in a Western language, or another "
        "such as cp1250, cp1251, gbk or shift_jis"
    )


class InputFile:
    """An open file that is read once, from start to end."""

    def __init__(self, name: str, stream: Any, size: int, encoding: str | None, path: Path | None) -> None:
        self.name = name
        self.size = size  # a guess at the number of bytes, to spare readers from growing their arrays
        self.path = path  # if these very bytes are on disk, where a reader can seek
        self.head: bytes = stream.read(BLOCK)
        self.is_small = len(self.head) < BLOCK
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
        return blocks if self.is_small else ahead(blocks)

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


Name = str | PathLike[str] | InputFile


class FoundFile(NamedTuple):
    name: str
    open: Callable[[], AbstractContextManager[InputFile]]
    partition: dict[str, str]  # the columns that its folders give, as in store=7/part-0.parquet
    once: bool = False  # a pipe


def _data_files(paths: Iterable[PurePath], container: str) -> list[PurePath]:
    """Without hidden files and notes, and with part 2 before part 10."""

    def natural(path: PurePath) -> list[str]:
        return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts] + [str(path)]

    found = [path for path in paths if _DATA.search(path.name) and not any(map(_NO_DATA.match, path.parts))]
    if not found:
        raise BadInput(f"{container} holds no CSV, Parquet, workbook, JSON or SPMF file")
    return sorted(found, key=natural)


def _partition(path: PurePath) -> dict[str, str]:
    pairs = (folder.split("=", 1) for folder in path.parts[:-1] if "=" in folder)
    return {unquote(key): "" if value in _NULL_PARTITIONS else unquote(value) for key, value in pairs}


def _in_zip(path: Path, encoding: str | None) -> list[FoundFile] | None:
    """None for a workbook, which is a zip too."""
    import zipfile
    import zlib

    failures = zipfile.BadZipFile, zlib.error, NotImplementedError

    @contextmanager
    def open_member(member: zipfile.ZipInfo) -> Iterator[InputFile]:
        name = f"{path}/{member.filename}"
        if member.flag_bits & 1:
            raise BadInput(f"{name} has a password; unpack it first")
        with (
            explained(name, *failures),
            zipfile.ZipFile(path) as archive,
            archive.open(member) as stream,
            unpacked(name, stream, member.file_size, encoding) as file,
        ):
            yield file

    with explained(str(path), *failures), zipfile.ZipFile(path) as archive:
        members = {PurePath(info.filename): info for info in archive.infolist() if not info.is_dir()}
    if members.keys() & {PurePath("[Content_Types].xml"), PurePath("mimetype")}:
        return None
    return [
        FoundFile(f"{path}/{inner}", partial(open_member, members[inner]), _partition(inner))
        for inner in _data_files(members, str(path))
    ]


def _of_file(name: str, encoding: str | None) -> list[FoundFile]:
    path, open_file = Path(name), partial(opened, name, encoding)
    if name == "-" or not path.is_file():
        return [FoundFile("standard input" if name == "-" else name, open_file, {}, once=True)]
    with explained(name), path.open("rb") as file:
        is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06") and path.suffix.lower() != ".xlsx"
    return (is_zip and _in_zip(path, encoding)) or [FoundFile(name, open_file, {})]


def _of_name(name: Name, encoding: str | None) -> list[FoundFile]:
    if isinstance(name, InputFile):
        return [FoundFile(name.name, lambda: nullcontext(name), {}, True)]
    if fspath(name) == "-" or not (folder := Path(name)).is_dir():
        return _of_file(fspath(name), encoding)
    with explained(str(folder)):
        paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return [
        source._replace(partition=_partition(inner) | source.partition)
        for inner in _data_files(paths, str(folder))
        for source in _of_file(str(folder / inner), encoding)
    ]


def find_files(names: Iterable[Name], encoding: str | None) -> list[FoundFile]:
    """In the order given. A folder's or a zip's files come in the order of their names."""
    found = list({source.name: source for name in names for source in _of_name(name, encoding)}.values())
    if not found:
        raise BadInput("no file is given")
    for source in found if len(found) > 1 else ():
        if source.once:
            with source.open():  # which explains a file that is not there
                raise BadInput(f"{source.name} is a pipe, so it cannot be read together with other files")
    return found
