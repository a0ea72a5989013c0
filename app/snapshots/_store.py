"""The SQLite file that holds every run's snapshots, and each content once.

Runs share it, so its lock is held only to write a batch that is ready: never while files are read or compressed.
Once any damage is seen, the file is set aside as it is, since a write to it could destroy what is still whole.
"""

import json
import math
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from ..config import config, home_folder
from ..exceptions import ConfigError
from ._connection import Connection, Replaced
from ._damaged import salvaged, set_aside
from ._listing import Entry, Listing, entry_of_format_1
from ._packing import digest_of, pack, unpack

T = TypeVar("T")
FORMAT = 3
_DAY = 86_400
_BATCH_BYTES, _BATCH_ROWS = 4_000_000, 2_000
_CHECK, _QUICKLY_CHECKED_BYTES = "PRAGMA integrity_check(1)", 50_000_000
_DELETE = "DELETE FROM contents WHERE rowid IN (SELECT rowid FROM contents WHERE digest = ?) AND +digest = ?"
"""The plus asks the row itself, since a damaged index may point to another."""
_MIGRATIONS = [
    [
        "CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
        "CREATE TABLE IF NOT EXISTS kept (run TEXT, listing TEXT, PRIMARY KEY (run, listing))",
    ],
    [
        "ALTER TABLE kept ADD COLUMN taken REAL",
        "UPDATE kept SET taken = strftime('%s')",
        "DROP TABLE IF EXISTS seen",
        "CREATE TABLE latest (workspace BLOB PRIMARY KEY, listing TEXT NOT NULL, settled INTEGER NOT NULL)",
    ],
    ["ALTER TABLE kept ADD COLUMN keep_days REAL NOT NULL DEFAULT 9e999"],  # what was stored before never expires
]


class MissingSnapshot(ConfigError):
    def __init__(self) -> None:
        super().__init__(
            f"A snapshot of this run is missing from {store_path()}: it has expired (see keep_days under [undo]), "
            "or the file was damaged or replaced."
        )


class _Damaged(Exception):
    """In a way that SQLite does not notice."""


def store_path() -> Path:
    return home_folder() / "snapshots.sqlite"


def with_store(work: Callable[["Store"], T]) -> T:
    """A damaged store is set aside, where what is still whole in it can be read, and the work starts over."""
    path, was_damaged = store_path(), False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(10):
            try:
                with closing(connection := Connection(path)):
                    return work(_opened(connection))
            except Replaced:
                continue
            except Exception as error:
                if not _is_damage(error):
                    raise
            if was_damaged:
                break
            set_aside(path, connection.inode)
            was_damaged = True
    except (sqlite3.Error, OSError) as error:
        raise ConfigError(f"Cannot use the snapshots in {path}: {getattr(error, 'strerror', error)}.") from None
    raise ConfigError(f"Cannot use the snapshots in {path}: the disk does not keep what is written.")


def _is_damage(error: Exception) -> bool:
    if isinstance(error, sqlite3.DatabaseError):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    if isinstance(error, UnicodeDecodeError):  # SQLite's complaint about a damaged schema quotes the damage
        return b"malformed database schema" in error.object
    return isinstance(error, _Damaged)


def check_the_store() -> None:
    """Sets it aside if its structure is damaged. SQLite would write on, over what is still whole."""
    with suppress(ConfigError, OSError):
        if store_path().stat().st_size < _QUICKLY_CHECKED_BYTES or not _seems_whole():
            with_store(Store.check)


def _seems_whole() -> bool:
    """It takes no lock, so it holds up no run. Hence another process, since closing the file would drop our locks."""
    code = (
        "import sqlite3, sys; store = sqlite3.connect(sys.argv[1], uri=True)\n"
        f"sys.exit(store.execute({_CHECK!r}).fetchall() != [('ok',)])"
    )
    command = [sys.executable, "-I", "-S", "-c", code, f"{store_path().resolve().as_uri()}?immutable=1"]
    return not subprocess.run(command, capture_output=True).returncode


def _opened(connection: Connection) -> "Store":
    try:
        return Store(connection)
    except sqlite3.OperationalError as error:  # a damaged header can name any format
        raise _Damaged if error.sqlite_errorcode == sqlite3.SQLITE_ERROR else error from None


class Store:
    def __init__(self, connection: Connection) -> None:
        self._db = connection
        self._batch: dict[str, bytes] = {}
        self._batch_bytes = 0
        if (version := self._version()) > FORMAT:
            raise ConfigError(f"{store_path()} has format {version}; this Surehand reads {FORMAT}. Upgrade Surehand.")
        self._db.execute("PRAGMA journal_mode = TRUNCATE")  # many small commits, with no file made for each
        if version < FORMAT:
            self.check()  # an upgrade would write over what is still whole
            self._db.execute("PRAGMA auto_vacuum = FULL")
            with self._db.writing():
                for statements in _MIGRATIONS[self._version() :]:
                    for statement in statements:
                        self._db.execute(statement)
                self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def _version(self) -> int:
        return int(self._db.execute("PRAGMA user_version")[0][0])

    def check(self) -> None:
        if self._db.execute(_CHECK) != [("ok",)]:
            raise _Damaged

    def has(self, digest: str) -> bool:
        return digest in self._batch or not self.lacking([digest])

    def lacking(self, digests: Iterable[str]) -> set[str]:
        wanted = list(lacking := set(digests))
        for batch in (wanted[start : start + 500] for start in range(0, len(wanted), 500)):
            query = f"SELECT digest FROM contents WHERE digest IN ({','.join('?' * len(batch))})"
            lacking.difference_update(digest for (digest,) in self._db.execute(query, batch))
        return lacking

    def put(self, digest: str, data: bytes) -> None:
        self._batch[digest] = packed = pack(data)
        self._batch_bytes += len(packed)
        if self._batch_bytes > _BATCH_BYTES or len(self._batch) >= _BATCH_ROWS:
            with self._db.writing():
                self._write_batch()

    def _write_batch(self) -> None:
        self._db.execute_for_each("INSERT OR IGNORE INTO contents VALUES (?, ?)", self._batch.items())
        self._batch, self._batch_bytes = {}, 0

    def get(self, digest: str) -> bytes | None:
        """Only what matches its digest."""
        return salvaged(digest) if (data := self.verify(digest)) is None else data

    def verify(self, digest: str) -> bytes | None:
        """The content, if this store has it. If its copy is damaged, `with_store` starts over in a new one."""
        for (packed,) in self._db.execute("SELECT CAST(data AS BLOB) FROM contents WHERE digest = ?", [digest]):
            if (data := unpack(digest, packed)) is None:
                raise _Damaged
            return data
        return None

    def keep(self, run_id: str, base: str | None, entries: Mapping[str, Entry | None]) -> str:
        """Stores a listing: whole, or as its differences from `base`. Returns its digest."""
        data = json.dumps({"format": FORMAT, "base": base, "entries": entries}, sort_keys=True).encode()
        self.verify(digest := digest_of(data))
        self._batch[digest] = pack(data)
        with self._db.writing():
            self._write_batch()
            self._db.execute(
                "INSERT INTO kept VALUES (?, ?, ?, ?) ON CONFLICT (run, listing) "
                "DO UPDATE SET taken = excluded.taken, keep_days = max(keep_days, excluded.keep_days)",
                [run_id, digest, time.time(), _keep_days()],
            )
        return digest

    def listing(self, digest: str) -> Listing:
        base, entries = self._stored_listing(digest)
        whole = (self.listing(base) if base else {}) | entries
        return {name: entry for name, entry in whole.items() if entry}

    def _stored_listing(self, digest: str) -> tuple[str | None, dict[str, Entry | None]]:
        if (data := self.get(digest)) is None:
            raise MissingSnapshot
        stored = json.loads(data)
        read = Entry._make if "format" in stored else entry_of_format_1
        return stored["base"], {name: read(fields) if fields else None for name, fields in stored["entries"].items()}

    def note_latest(self, workspace: Path, digest: str, settled_ns: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO latest VALUES (?, ?, ?)", [os.fsencode(workspace), digest, settled_ns])

    def latest(self, workspace: Path) -> Listing:
        """The files of a workspace's last snapshot, but for those that had only just changed."""
        query = "SELECT listing, settled FROM latest WHERE workspace = ?"
        for digest, settled in self._db.execute(query, [os.fsencode(workspace)]):
            with suppress(MissingSnapshot):
                entries = self.listing(digest).items()
                return {name: e for name, e in entries if e.kind == "file" and max(e.mtime_ns, e.ctime_ns) < settled}
        return {}

    def expired_runs(self, extra_days: float) -> list[str]:
        """Projects share the store but not their settings, so both a run's own and the present one must allow it."""
        query = "SELECT run FROM kept GROUP BY run HAVING (? - max(taken)) / ? > max(max(keep_days), ?) + ?"
        return [run_id for (run_id,) in self._db.execute(query, [time.time(), _DAY, _keep_days(), extra_days])]

    def forget(self, choose_runs: Callable[[], list[str]]) -> None:
        """Drops their snapshots, and every content that no other run needs. None can be added while they are chosen."""
        with self._db.writing():
            self._db.execute_for_each("DELETE FROM kept WHERE run = ?", [[run_id] for run_id in choose_runs()])
            self._db.execute("DELETE FROM latest WHERE listing NOT IN (SELECT listing FROM kept)")
        followed: set[str] = set()
        needed: set[str] = set()

        def follow(digest: str | None) -> None:
            while digest and digest not in followed:  # and then its base
                followed.add(digest)
                needed.add(digest)
                digest, entries = self._stored_listing(digest)
                needed.update(entry.content for entry in entries.values() if entry)

        def follow_new_listings() -> None:
            for (digest,) in self._db.execute("SELECT DISTINCT listing FROM kept"):
                try:
                    follow(digest)
                except MissingSnapshot:  # what it named is unknown, unless another process has just forgotten it
                    if (digest,) in self._db.execute("SELECT listing FROM kept"):
                        raise _Damaged from None

        stored = self._db.execute("SELECT digest FROM contents")
        follow_new_listings()
        waiting = [digest for (digest,) in stored if digest not in needed]
        while waiting:
            deadline = time.monotonic() + 0.05
            with self._db.writing():
                follow_new_listings()  # other runs go on taking snapshots meanwhile
                while waiting:
                    if (digest := waiting.pop()) not in needed:
                        self._db.execute(_DELETE, [digest, digest])
                    if time.monotonic() > deadline:
                        break
            if waiting:
                time.sleep(0.1)  # a writer that waits for the lock tries it this often

    def compact(self) -> None:
        """A store that began in format 1 does not shrink by itself until this has been done once."""
        if not self._db.execute("PRAGMA auto_vacuum")[0][0]:
            with suppress(sqlite3.OperationalError):  # with no room to compact the file, its free pages are used again
                self._db.execute("PRAGMA auto_vacuum = FULL")
                self._db.execute("VACUUM")


def _keep_days() -> float:
    return config.undo.keep_days or math.inf
