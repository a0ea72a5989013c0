"""A database and its journals are one thing: they come from one snapshot, and move together or not at all.

SQLite and DuckDB play whichever journal they find into the file beside it, so a pair of two ages destroys data.
Journals are known by their names, since an encrypted database has no header to tell. One that holds no changes may
move alone, but no database is put under it: it may belong to a program that is about to write.
"""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from ..snapshots import Entry, Listing
from ._moves import MoveLog, Place

_INDEX = "-shm"
_ENDINGS = ("-wal", "-journal", ".wal", _INDEX)
_MAY_BE_A_DATABASE = ("file", "left out", "link")
"""DuckDB keeps its journal beside the link that it was opened by."""
_STALE = "its database is not as it was, and an old journal would damage it"
_TAKEN = "a newer journal of this database stands beside it"


def database_of(name: str) -> str | None:
    """The name of the database whose journal this would be."""
    return next((name.removesuffix(end) for end in _ENDINGS if name.endswith(end)), None)


def _holds_changes(name: str, file: Entry | Place | None) -> bool:
    is_a_journal = bool(database_of(name)) and not name.endswith(_INDEX)
    return bool(is_a_journal and file and file.kind in ("file", "left out") and file.size)


def _journals_in(listing: Listing, database: str) -> list[str]:
    if database not in listing or listing[database].kind not in _MAY_BE_A_DATABASE:
        return []
    return [name for name in (database + end for end in _ENDINGS) if name in listing and listing[name].is_file]


def databases_among(names: Iterable[str], *listings: Listing) -> dict[str, set[str]]:
    """Each database that has journals, and whose content these names bear on, with all its files."""
    found = {}
    for name in names:
        is_needed = any(_holds_changes(name, listing.get(name)) for listing in listings)
        database = (is_needed and database_of(name)) or name
        if journals := [journal for listing in listings for journal in _journals_in(listing, database)]:
            found[database] = {database, *journals}
    return found


def moved_apart(sources: dict[str, str], target: Listing, now: Listing) -> set[str]:
    """The wanted names whose file cannot simply be moved back, since its database or journal cannot."""
    apart = set()
    for database in {database_of(name) or name for name in sources} & target.keys():
        source = sources.get(database, "")
        endings = {
            journal.removeprefix(name)
            for listing, name in ((target, database), (now, source))
            for journal in _journals_in(listing, name)
            if _holds_changes(journal, listing[journal])
        }
        if any(sources.get(database + end) != source + end for end in endings):
            apart |= {database, *_journals_in(target, database)}
        journals = _journals_in(target, database)  # any two empty ones look alike
        apart |= {journal for journal in journals if sources.get(journal) != source + journal.removeprefix(database)}
    return apart


def tied_through_links(workspace: Path, journals: Iterable[str], now: Listing) -> dict[str, str]:
    """The databases that cannot go back, with why, since one of those names is a journal beside a link to them."""
    databases = (str(database_of(name)) for name in journals if _holds_changes(name, now.get(name)))
    return {real: _TAKEN for name in databases for real in _with_what_it_points_to(workspace, name)[1:]}


def parted_from_its_database(
    workspace: Path,
    source: Place | None,
    target: Place | None,
    going: Container[str],
    arriving: Container[str],
    stuck: Container[str],
) -> str | None:
    """Why this move would part them. `arriving` are only those that come unedited, and `stuck` cannot move."""
    if source and _holds_changes(source.name, source._replace(size=_size_of(workspace / source.name))):
        database = str(database_of(source.name))
        if _is_file(workspace / database) and database not in going:
            return "its database stays, and needs it"
    if target and _holds_changes(target.name, target):
        name = str(database_of(target.name))
        is_vacated = name in going and name not in arriving and name not in stuck
        for database in [] if is_vacated else _with_what_it_points_to(workspace, name):
            stays = database in stuck or (_is_file(workspace / database) and database not in going)
            if stays and database not in arriving:
                return _STALE
    files = (place.name for place in (source, target) if place and place.kind in _MAY_BE_A_DATABASE)
    journals = (name + end for name in files for end in _ENDINGS)
    return _TAKEN if any(_is_file(workspace / name) and name not in going for name in journals) else None


def would_leave_a_journal(workspace: Path, place: Place) -> str | None:
    """Asked just before a file is taken out. Its journals go first, so one that is still there could not."""
    journals = (place.name + end for end in _ENDINGS if place.kind in _MAY_BE_A_DATABASE)
    return "its journal could not be moved" if any(_is_file(workspace / name) for name in journals) else None


def meets_a_stranger(log: MoveLog, place: Place) -> str | None:
    """Asked just before a file is put in its place, since a program may have used the database after a kill."""

    def is_as_logged(name: str) -> bool:
        moves = [move for move in log.moves if (own := move.place(move.at)) and own.name == name]
        moves = [move for move in moves if not move.is_folder]
        if not _is_file(path := log.workspace / name):
            return not moves
        found = path.lstat()
        sides = (side for move in moves if not log.is_in_slot(move) for side in (move.before, move.after) if side)
        return any((side.size, side.mtime_ns) == (found.st_size, found.st_mtime_ns) for side in sides)

    if _holds_changes(place.name, place) and not is_as_logged(str(database_of(place.name))):
        return _STALE
    journals = (place.name + end for end in _ENDINGS if place.kind in _MAY_BE_A_DATABASE)
    return _TAKEN if any(_is_file(log.workspace / name) and not is_as_logged(name) for name in journals) else None


def _with_what_it_points_to(workspace: Path, name: str) -> list[str]:
    if not os.path.islink(path := workspace / name):  # noqa: PTH114 (it never raises)
        return [name]
    return [name, os.path.relpath(os.path.realpath(path), workspace).replace(os.sep, "/")]


def _is_file(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file() or path.is_symlink()
    return False


def _size_of(path: Path) -> int:
    with suppress(OSError):
        return path.lstat().st_size
    return 0
