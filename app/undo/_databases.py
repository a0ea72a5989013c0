"""Keeps a database with its journals: SQLite and DuckDB play whichever journal they find into the file beside it.

They are known by their names, since an encrypted one has no header to tell.
"""

from contextlib import suppress
from pathlib import Path

from ._moves import Place

STALE = "its database is not as it was, and an old journal would damage it"
_JOURNAL_ENDINGS = ("-wal", "-journal", ".wal")


def database_of(name: str) -> str | None:
    """The name of the database whose journal this would be."""
    return next((name.removesuffix(end) for end in (*_JOURNAL_ENDINGS, "-shm") if name.endswith(end)), None)


def parted_from_its_database(
    workspace: Path, source: Place | None, target: Place | None, going: set[str], arriving: set[str], stuck: set[str]
) -> str | None:
    """Why this move would damage a database. `stuck` are the names that should change, and cannot."""
    source, target = (place if place and place.kind in ("file", "left out") else None for place in (source, target))
    if source and database_of(source.name) in stuck:
        return "its database stays, and needs it"
    if target and (database := database_of(target.name)) and database not in arriving:
        path = workspace / database
        if database in stuck or (
            database not in going and path.is_file() and path.stat().st_mtime_ns > target.mtime_ns
        ):
            return STALE
    journals = {place.name + end for place in (source, target) if place for end in _JOURNAL_ENDINGS}
    if any(_is_live(workspace / name) for name in journals - going):
        return "a newer journal of this database stands beside it"
    return None


def _is_live(journal: Path) -> bool:
    """One that is done with is emptied, or begins with zeros."""
    with suppress(OSError):
        if journal.is_file():
            with journal.open("rb") as file:
                return any(file.read(8))
    return False
