"""Finds the files behind what a user names: files, folders and zips."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from os import PathLike, fspath
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from miner.errors import BadInput
from miner.formats.input_file import InputFile, explained, opened, unpacked

Name = str | PathLike[str] | InputFile

_DATA = re.compile(r"\.(csv|tsv|txt|dat|xlsx?|ods|parquet|parq|pq|jsonl?|ndjson|zip)(\.gz)?$|^[^.]*$", re.I)
_NO_DATA = re.compile(r"[._~]|(readme|licen[cs]e|changelog)\b", re.IGNORECASE)
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


class Source(NamedTuple):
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


def _in_zip(path: Path, encoding: str | None) -> list[Source] | None:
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
        Source(f"{path}/{inner}", partial(open_member, members[inner]), _partition(inner))
        for inner in _data_files(members, str(path))
    ]


def _of_file(name: str, encoding: str | None) -> list[Source]:
    path = Path(name)
    if name == "-" or not path.is_file():
        return [Source("standard input" if name == "-" else name, partial(opened, name, encoding), {}, True)]
    with explained(name), path.open("rb") as file:
        is_zip = file.read(4) in (b"PK\x03\x04", b"PK\x05\x06") and path.suffix.lower() != ".xlsx"
    return (is_zip and _in_zip(path, encoding)) or [Source(name, partial(opened, name, encoding), {})]


def _of_name(name: Name, encoding: str | None) -> list[Source]:
    if isinstance(name, InputFile):
        return [Source(name.name, lambda: nullcontext(name), {}, True)]
    if fspath(name) == "-" or not (folder := Path(name)).is_dir():
        return _of_file(fspath(name), encoding)
    with explained(str(folder)):
        paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return [
        source._replace(partition=_partition(inner) | source.partition)
        for inner in _data_files(paths, str(folder))
        for source in _of_file(str(folder / inner), encoding)
    ]


def sources(names: Iterable[Name], encoding: str | None) -> list[Source]:
    """In the order given. A folder's or a zip's files come in the order of their names."""
    found = list({source.name: source for name in names for source in _of_name(name, encoding)}.values())
    if not found:
        raise BadInput("no file is given")
    for source in found if len(found) > 1 else ():
        if source.once:
            with source.open():  # which explains a file that is not there
                raise BadInput(f"{source.name} is a pipe, and can be read only alone")
    return found
