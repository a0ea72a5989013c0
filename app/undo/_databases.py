"""Keeps a SQLite database with its journals: SQLite plays whichever journal it finds into the database beside it."""

from contextlib import suppress
from pathlib import Path

from ._moves import Place

_JOURNALS = ("wal", "journal")
_DATABASE_MARKS = (b"SQLite format 3\0",)
_JOURNAL_MARKS = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9")


def parted_from_its_database(
    workspace: Path, source: Place | None, target: Place | None, going: set[str], arriving: set[str], stuck: set[str]
) -> str | None:
    """Why this move would damage a database. `stuck` are the names that should change, and cannot."""
    if source and (database := _database_of(workspace, source.name)) and database in stuck:
        return "its database stays, and needs it"
    if target and (database := _database_of(workspace, target.name)) and database not in arriving:
        has_changed = (workspace / database).stat().st_mtime_ns > target.mtime_ns
        if has_changed or database in stuck:
            return "its database has changed since, and an old journal would damage it"
    journals = {f"{place.name}-{kind}" for place in (source, target) if place for kind in _JOURNALS}
    if any(_starts_with(workspace / name, _JOURNAL_MARKS) for name in journals - going):
        return "a newer journal of this database stands beside it"
    return None


def _database_of(workspace: Path, journal: str) -> str | None:
    name, _, kind = journal.rpartition("-")
    return name if kind in (*_JOURNALS, "shm") and _starts_with(workspace / name, _DATABASE_MARKS) else None


def _starts_with(path: Path, marks: tuple[bytes, ...]) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(16).startswith(marks)
    return False
