"""A backup on disk: an SQLite database of the changelog's live records, which keep their checksums."""

import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson

from miner.errors import BadInput
from worker.errors import Failure
from worker.state.records import STATE, Damaged, Record, ShardState, load, seal, unseal

_APPLICATION_ID = int.from_bytes(b"iihb")
_ABOUT = -1, b"about"  # the one record that is not the changelog's


class BackupFile:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def put(self, shard: int, records: Iterable[Record]) -> None:
        for key, value in records:
            if value is None:
                self._database.execute("DELETE FROM records WHERE shard = ? AND key = ?", (shard, key))
            else:
                self._database.execute("REPLACE INTO records VALUES (?, ?, ?)", (shard, key, value))

    def finish(self, about: dict[str, Any]) -> None:
        [count] = self._database.execute("SELECT count(*) FROM records").fetchone()
        self.put(_ABOUT[0], [seal(_ABOUT[1], orjson.dumps(about | {"records": count}))])

    def records(self) -> Iterator[tuple[int, bytes, bytes]]:
        """In the sequence in which they were written."""
        return self._database.execute("SELECT * FROM records WHERE shard >= 0 ORDER BY rowid")

    def states(self) -> dict[int, ShardState]:
        rows = self._database.execute(
            "SELECT shard, value FROM records WHERE key = ? ORDER BY shard", (STATE,)
        )
        return {shard: load(ShardState, STATE, value) for shard, value in rows}

    def verified(self) -> dict[str, Any]:
        """What `finish` was given, once every record has been found and has passed its checksum."""
        row = self._database.execute(
            "SELECT value FROM records WHERE shard = ? AND key = ?", _ABOUT
        ).fetchone()
        about: dict[str, Any] = orjson.loads(unseal(_ABOUT[1], row[0] if row else b""))
        if sum(unseal(key, value) is not None for _, key, value in self.records()) != about["records"]:
            raise sqlite3.DatabaseError("records are missing")
        return about


def _is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        return int.from_bytes(file.read(72)[68:]) == _APPLICATION_ID


@contextmanager
def writing(path: Path) -> Iterator[BackupFile]:
    """The file appears whole or not at all, and only its owner may read it."""
    if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_backup(path))):
        raise BadInput(f"{path} exists and is not a backup, so it is not overwritten")
    try:
        handle, draft = tempfile.mkstemp(".part", f".{path.name}.", path.parent)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    try:
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA auto_vacuum = FULL;"
                f"PRAGMA application_id = {_APPLICATION_ID};"
                "CREATE TABLE records (shard INTEGER, key BLOB, value BLOB, UNIQUE (shard, key))"
            )
            yield BackupFile(database)
            database.commit()
        os.fsync(handle)
        Path(draft).replace(path)
    except sqlite3.Error as error:
        raise Failure(f"cannot write {path}: {error}") from None
    finally:
        os.close(handle)
        Path(draft).unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[tuple[BackupFile, dict[str, Any]]]:
    try:
        if not _is_backup(path):
            raise BadInput(f"{path} was not written by `iihum backup`")
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        try:
            about = (file := BackupFile(database)).verified()
        except (sqlite3.Error, Damaged, TypeError):
            raise BadInput(f"the backup {path} is damaged or cut short; nothing was restored") from None
        yield file, about
