"""A connection to the store that is never used once its file has been set aside.

SQLite knows a journal by its path. A connection to a renamed file would take the journal of the new store for its own,
and roll that back into the old one, which empties it. So each statement first checks that the file is in its place,
under a shared lock that keeps it there.
"""

import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock


class Replaced(Exception):
    """The file is no longer the store, so the work must start over."""


class Connection:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _kept_in_place(path):
            if not path.exists():
                path.touch(0o600)
            self.inode = path.stat().st_ino
            self._db = sqlite3.connect(path, timeout=120, isolation_level=None)

    def close(self) -> None:
        self._db.close()

    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self._in_place():
            return self._db.execute(statement, values).fetchall()

    def execute_for_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._in_place():
            self._db.executemany(statement, rows)

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._in_place():
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        if self._db.in_transaction:
            yield
            return
        with _kept_in_place(self._path):
            if not is_in_place(self._path, self.inode):
                raise Replaced
            yield


def is_in_place(path: Path, inode: int) -> bool:
    try:
        return path.stat().st_ino == inode
    except FileNotFoundError:
        return False


@contextmanager
def _kept_in_place(path: Path) -> Iterator[None]:
    with ExitStack() as held:
        with suppress(OSError):  # where there can be no lock, nobody sets the file aside
            held.enter_context(locked(path, is_shared=True))
        yield


@contextmanager
def locked(path: Path, is_shared: bool) -> Iterator[None]:
    """Statements share the lock. Whoever sets the file aside has it alone."""
    if sys.platform == "win32":  # which renames no open file
        with nullcontext() if is_shared else FileLock(path.with_suffix(".lock")):
            yield
        return
    import fcntl

    lock = os.open(path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # or a process that was forked meanwhile would keep it
    finally:
        os.close(lock)
