"""Finds the folder to undo a run in, and refuses one that is not its workspace."""

from contextlib import suppress
from pathlib import Path

from ..exceptions import ConfigError
from ..journal import JournalFile, Past
from ..snapshots import UNKNOWN, Entry, Listing, MissingSnapshot, Snapshots, has_same_content
from ._moves import MoveLog, undo_in_effect, unfinished_log


def past_in_workspace(journal: JournalFile, moved_to: Path | None) -> Past:
    if not journal.records:
        raise ConfigError(f"{journal.path} is empty, so nothing is known of that run, and it cannot be undone.")
    past = Past(journal.records)
    own = past.workspace
    if own.is_dir() and own.resolve() == own:
        if moved_to in (None, own):
            return past
        # A folder that was only named to an undo may have been the wrong one, such as a copy.
        worked_in = next(r["workspace"] for r in reversed(journal.records) if r["type"] in ("run", "resumed"))
        if Path(worked_in) == own:
            raise ConfigError(f"The run {past.id} worked in {own}, which is still there, and is undone only there.")
        if undo_in_effect(journal.records) or unfinished_log(past):
            raise ConfigError(f"The run {past.id} was undone in {own}. Take that back first, with --redo alone.")
    if not moved_to:
        raise ConfigError(
            f"The run {past.id} worked in {own}, which is {'reached through a link now' if own.is_dir() else 'gone'}. "
            "If it moved, name it with --workspace. If it was deleted, make that folder again."
        )
    if not moved_to.is_dir():
        raise ConfigError(f"{moved_to} is not a folder.")
    if not _could_be_the_workspace(moved := Past(journal.records, moved_to)):
        raise ConfigError(
            f"{moved_to} does not look like the workspace of the run {past.id}: its files are not those that were last "
            f"seen in {own}. Nothing was changed. Name the folder that the workspace moved to, or move it back."
        )
    return moved


def _could_be_the_workspace(past: Past) -> bool:
    """Whether it has at least half of the files that were last seen, or, if there were none, has none either."""
    snapshots, log = Snapshots(past.id, past.workspace), unfinished_log(past)
    in_transit = {name for move in (log.moves if log else []) for name in move.names}

    def files(listing: Listing) -> Listing:
        return {name: entry for name, entry in listing.items() if entry.is_file and name not in in_transit}

    def is_same(a: Entry, b: Entry) -> bool:
        """An edit in place keeps the inode, and a move to another disk keeps the rest."""
        return a.inode == b.inode or has_same_content(a._replace(inode=UNKNOWN), b)

    digests = [snapshot.digest for snapshot in past.snapshots[-1:]]
    if found_by_undo := past.records[-1].get("before"):
        digests.append(found_by_undo)
    last_seen = []
    for digest in digests:
        with suppress(MissingSnapshot):  # a redo needs no snapshot
            last_seen.append(files(snapshots.listing(digest)))
    now = files(snapshots.look())
    for known in last_seen or [files(_left_by_last_undo(past))]:
        found = sum(name in now and is_same(entry, now[name]) for name, entry in known.items())
        if 2 * found >= len(known) and (known or not now):
            return True
    return False


def _left_by_last_undo(past: Past) -> Listing:
    """The files that it put in place, by size and time."""
    with suppress(ConfigError, KeyError):
        log = MoveLog.read(past.id, past.records[-1]["moves"], past.workspace)
        places = (move.place(move.at) for move in log.moves)
        files = (place for place in places if place and place.kind in ("file", "left out"))
        return {file.name: Entry("left out", size=file.size, mtime_ns=file.mtime_ns) for file in files}
    return {}
