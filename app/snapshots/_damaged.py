"""Sets a damaged store aside, and reads from it what is still whole. Nothing writes to it again."""

import sqlite3
import time
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..config import home_folder
from ._connection import is_in_place, locked
from ._packing import unpack


def damaged_stores() -> list[Path]:
    return sorted(home_folder().glob("snapshots-damaged-*.sqlite"))


def set_aside(path: Path, inode: int) -> None:
    with locked(path, is_shared=False):
        if is_in_place(path, inode):  # or else another process has done it
            damaged = path.with_name(f"snapshots-damaged-{time.time_ns()}.sqlite")
            with suppress(FileNotFoundError):
                Path(f"{path}-journal").rename(f"{damaged}-journal")
            path.rename(damaged)
            path.touch(0o600)


def salvaged(digest: str) -> bytes | None:
    """By its index, or else by its table."""
    for path in damaged_stores():
        if (data := _read_from(path, digest, "digest", digest)) is not None:
            return data
        if (row := _rows_in(path).get(digest)) and (data := _read_from(path, digest, "rowid", row)) is not None:
            return data
    return None


def _read_from(path: Path, digest: str, column: str, value: object) -> bytes | None:
    for (packed,) in _query_damaged(path, f"SELECT CAST(data AS BLOB) FROM contents WHERE {column} = ?", value):
        return unpack(digest, packed)
    return None


@lru_cache(maxsize=8)
def _rows_in(path: Path) -> dict[str, int]:
    """From either end, as far as the table can be read."""
    query = "SELECT digest, rowid FROM contents NOT INDEXED ORDER BY rowid"
    return dict([*_query_damaged(path, query), *_query_damaged(path, f"{query} DESC")])


def _query_damaged(path: Path, query: str, *values: object) -> list[Any]:
    """The rows that come before any error."""
    rows, address = [], f"{path.resolve().as_uri()}?immutable=1"
    with suppress(sqlite3.Error, UnicodeError), closing(sqlite3.connect(address, uri=True)) as damaged:
        damaged.execute("PRAGMA writable_schema = ON")  # or a file that is too short is refused whole
        for row in damaged.execute(query, values):
            rows.append(row)
    return rows
