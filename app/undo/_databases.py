"""A database and its journals are one thing: they come from one snapshot, and move together or not at all.

SQLite and DuckDB play whichever journal they find into the file beside it, so a pair of two ages destroys data.
Journals are known by their names, since an encrypted database has no header to tell. An empty one does not count.
"""

from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from ..snapshots import Listing
from ._moves import Place

_ENDINGS = ("-wal", "-journal", ".wal")


def database_of(name: str) -> str | None:
    """The name of the database whose journal this would be."""
    return next((name.removesuffix(end) for end in _ENDINGS if name.endswith(end)), None)


def _journals_in(listing: Listing, database: str) -> set[str]:
    """Their endings."""
    if database not in listing or not listing[database].is_file:
        return set()
    return {end for end in _ENDINGS if (entry := listing.get(database + end)) and entry.is_file and entry.size}


def databases_among(names: Iterable[str], *listings: Listing) -> dict[str, set[str]]:
    """Each database that has journals, and of which a file is named, with all its files."""
    found = {}
    for database in {database_of(name) or name for name in names}:
        if endings := set().union(*(_journals_in(listing, database) for listing in listings)):
            found[database] = {database, *(database + end for end in endings)}
    return found


def moved_apart(sources: dict[str, str], target: Listing, now: Listing) -> set[str]:
    """The wanted names whose file cannot simply be moved back, since its database or journal cannot."""
    apart = set()
    for database in {database_of(name) or name for name in sources} & target.keys():
        source = sources.get(database, "")
        endings = _journals_in(target, database) | _journals_in(now, source)
        if any(sources.get(database + end) != source + end for end in endings):
            apart |= {database, *(database + end for end in endings)}
    return apart


def parted_from_its_database(
    workspace: Path,
    source: Place | None,
    target: Place | None,
    going: Container[str],
    arriving: Container[str],
    stuck: Container[str],
) -> str | None:
    """Why this move would part them. `arriving` are only those that come unedited, and `stuck` cannot move."""
    source, target = (place if place and place.kind in ("file", "left out") else None for place in (source, target))
    if source and source.size and (database := database_of(source.name)):
        has_a_database = (workspace / database).is_file()
        if has_a_database and database not in going:
            return "its database stays, and needs it"
    if target and target.size and (database := database_of(target.name)):
        has_a_database = database in stuck or (workspace / database).is_file()
        if has_a_database and database not in arriving:
            return "its database is not as it was, and an old journal would damage it"
    for name in (place.name + end for place in (source, target) if place for end in _ENDINGS):
        if _has_content(workspace / name) and name not in going:
            return "a newer journal of this database stands beside it"
    return None


def _has_content(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file() and path.stat().st_size > 0
    return False
