"""Makes a log's moves on the disk. Nothing here deletes or overwrites a file."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from posixpath import basename

from .._safe_disk import copy, drafts, is_folder, pinned, rename
from ..exceptions import ConfigError
from ..snapshots import UNKNOWN, Entry, Listing, MissingSnapshot, Store, write_entry
from ._databases import database_of, meets_a_stranger, would_leave_a_journal
from ._moves import Move, MoveLog, Place, Side, opposite
from ._obstacles import IN_THE_WAY, NOT_EMPTY, find_obstacles, is_unlistable, make_room, names_in

VERSIONS_FOLDER = "your-versions"
VANISHED = "it was deleted while the undo was unfinished (a new undo restores what the snapshots hold)"


def stage(log: MoveLog, target: Listing, store: Store) -> None:
    """Writes each thing that comes from the store into its slot, whole, before the workspace is touched."""
    with drafts() as draft_of:
        for move in log.moves:
            if move.after and not move.before:
                try:
                    with pinned(draft_of(log.prepare_slot(move)), make_folders=True) as draft:
                        write_entry(store, target[move.name], draft)
                        _give_to_owner_of(log.workspace / move.name, draft)
                        _set_mtime(draft, move.after.mtime_ns)
                        found = draft.lstat()
                except OSError as error:
                    raise ConfigError(f"{move.name}: {error.strerror}.") from None
                if move.after.kind != "folder":
                    move.after = move.after._replace(size=found.st_size, mtime_ns=found.st_mtime_ns)
    for move in log.moves:  # or after a power cut, finishing the undo would put empty files in place
        if move.after and not move.before and move.after.kind == "file":
            with suppress(OSError), pinned(log.slot_of(move)) as slot, slot.open("rb") as file:
                os.fsync(file.fileno())


def save_versions(log: MoveLog, versions: Iterable[tuple[str, Entry]], store: Store) -> list[str]:
    """Writes out files that neither side of the undo has, since snapshots expire. Returns their names."""
    saved = set()
    for number, (name, entry) in enumerate(versions, 1):
        target = log.folder / VERSIONS_FOLDER / str(number) / basename(name)
        with suppress(MissingSnapshot), drafts() as draft_of, pinned(draft_of(target), make_folders=True) as draft:
            write_entry(store, entry, draft)
            _set_mtime(draft, entry.mtime_ns)
            saved.add(name)
    return sorted(saved)


def _give_to_owner_of(path: Path, draft: Path) -> None:
    """Or root would come to own what it restores in someone else's workspace."""
    with suppress(OSError, AttributeError):
        owner, own = next(filter(os.path.lexists, [path, *path.parents])).lstat(), draft.lstat()
        if (owner.st_uid, owner.st_gid) != (own.st_uid, own.st_gid):
            os.lchown(draft, owner.st_uid, owner.st_gid)
            if not draft.is_symlink():  # a change of owner clears the set-user and set-group bits
                draft.chmod(own.st_mode)


def play(log: MoveLog, side: Side, overwrite: bool) -> dict[int, str]:
    """Brings the workspace to that side, and leaves the log unfinished. Returns the moves that failed, with why."""
    was_cut_short = log.finished is None
    _open_folders(log)
    _refill_slots(log, side, was_cut_short)
    if overwrite:
        make_room(log, side)
    failed, everything = find_obstacles(log, side, overwrite), range(len(log.moves))
    log.finished = None
    log.save()
    going = [index for index in log.remaining(side) if index not in failed]
    for index in _in_order(log, going, opposite(side))[::-1]:
        if reason := _take_out(log, log.moves[index]):
            failed[index] = reason
    stuck = {place.name: why for index, why in failed.items() if (place := log.moves[index].place(opposite(side)))}
    for index in going:  # a journal that has gone ahead of its database returns to it
        if (place := log.moves[index].place(opposite(side))) and (why := stuck.get(database_of(place.name) or "")):
            failed.setdefault(index, why)
    failed = find_obstacles(log, side, True, failed) if failed else failed
    for index, move in enumerate(log.moves):
        if index not in failed:
            move.at = side
    log.save()
    for index in _in_order(log, everything, side):
        if reason := _put_in(log, move := log.moves[index]):
            failed.setdefault(index, reason)
            if move.at == side and move.place(opposite(side)):  # better where it was than out of sight
                move.at = opposite(side)
                log.save()
                _put_in(log, move)
    for index in everything if was_cut_short else going:
        if _has_vanished(log, log.moves[index], side):
            failed.setdefault(index, VANISHED)
    forced = set(going) - failed.keys()
    for index in _in_order(log, everything, side)[::-1]:
        if reason := _set_attributes(log, log.moves[index], overwrite and index in forced):
            failed.setdefault(index, reason)
    return failed


def _in_order(log: MoveLog, indexes: Iterable[int], side: Side) -> list[int]:
    """A folder comes before what it holds."""
    return sorted(indexes, key=lambda at: (log.moves[at].place(side) or log.moves[at]).name)


def _open_folders(log: MoveLog) -> None:
    """A folder that is closed to its owner lets nothing in or out. Its mode is set again at the end."""
    places = (move.place(move.at) for move in log.moves if not log.is_in_slot(move))
    for place in sorted(place for place in places if place and place.kind in ("folder", "unseen")):
        with suppress(OSError), pinned(log.workspace / place.name) as path:
            if is_folder(path) and _is_closed(place):
                path.chmod(place.mode | stat.S_IRWXU)


def _is_closed(place: Place) -> bool:
    return place.mode & stat.S_IRWXU != stat.S_IRWXU


def _refill_slots(log: MoveLog, side: Side, was_cut_short: bool) -> None:
    for move in log.moves:
        if move.place(side) and log.has_spare_copy(move) and not log.is_in_slot(move):
            is_due = not move.place(move.at) or (was_cut_short and _has_vanished(log, move, side))
            if is_due and (spare := log.spare_copy_of(move)):
                copy(spare, log.prepare_slot(move))


def _has_vanished(log: MoveLog, move: Move, side: Side) -> bool:
    """By the log it has arrived."""
    place = move.place(side)
    return bool(place and move.at == side and not move.stays and not os.path.lexists(log.workspace / place.name))


def _take_out(log: MoveLog, move: Move) -> str | None:
    place = move.place(move.at)
    if not place or move.stays or log.is_in_slot(move) or not os.path.lexists(path := log.workspace / place.name):
        return None
    if place.kind == "folder" and (names_in(path) or is_unlistable(path)):
        return NOT_EMPTY
    if why := would_leave_a_journal(log.workspace, place):
        return why
    try:
        rename(path, slot := log.prepare_slot(move))
    except OSError as error:
        return error.strerror
    if place.kind == "folder" and names_in(slot):  # something was put in it just now
        return _put_in(log, move) or NOT_EMPTY
    return None


def _put_in(log: MoveLog, move: Move) -> str | None:
    if (place := move.place(move.at)) and log.is_in_slot(move):
        path = log.workspace / place.name
        try:
            # A journal that was empty when it was logged may have been filled before it was set aside.
            if why := meets_a_stranger(log, place._replace(size=log.slot_of(move).lstat().st_size)):
                return why
            if place.kind == "folder" and is_folder(path):
                with pinned(log.slot_of(move)) as slot:
                    slot.rmdir()
            else:
                rename(log.slot_of(move), path, source_is_private=True)
        except OSError as error:
            return IN_THE_WAY if isinstance(error, FileExistsError) else error.strerror
    return None


def _set_attributes(log: MoveLog, move: Move, is_forced: bool) -> str | None:
    """Only what the two sides differ in, or the moves disturbed. An edited file keeps its own, unless forced."""
    place, other = move.place(move.at), move.place(opposite(move.at))
    if not place or (place.kind != "folder" and log.is_in_slot(move)):
        return None
    try:
        with pinned(log.workspace / place.name) as path:
            found = path.lstat()
            if stat.S_ISDIR(found.st_mode) and place.kind in ("folder", "unseen"):
                sets_mode = not other or other.mode != place.mode or _is_closed(place)
                sets_time = place.kind == "folder" or bool(other and other.mtime_ns != place.mtime_ns)
            elif not stat.S_ISDIR(found.st_mode) and other and place.kind != "folder":
                is_as_long = found.st_size == place.size
                sets_mode = is_forced or (is_as_long and stat.S_IMODE(found.st_mode) == other.mode)
                sets_mode = sets_mode and other.mode != place.mode and not stat.S_ISLNK(found.st_mode)
                sets_time = is_as_long and found.st_mtime_ns == other.mtime_ns
            else:
                return None
            if sets_mode and stat.S_IMODE(found.st_mode) != place.mode:
                path.chmod(place.mode)
            if sets_time and found.st_mtime_ns != place.mtime_ns:
                _set_mtime(path, place.mtime_ns)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        is_only_a_folders_time = place.kind == "folder" and other and other.mode == place.mode
        return None if is_only_a_folders_time else error.strerror
    return None


def _set_mtime(path: Path, mtime_ns: int) -> None:
    if mtime_ns == UNKNOWN:
        return
    if os.utime in os.supports_follow_symlinks:
        os.utime(path, ns=(path.lstat().st_atime_ns, mtime_ns), follow_symlinks=False)
    elif not path.is_symlink():
        os.utime(path, ns=(path.stat().st_atime_ns, mtime_ns))


def make_spare_copies(log: MoveLog) -> list[str]:
    """Uses at most half of the room in the home, the smallest first. Returns the names that got no copy."""
    reserve, uncopied = shutil.disk_usage(log.folder).free // 2, []
    copies = [(move, spare) for move in log.moves if (spare := log.spare_copy_of(move)) and log.is_in_slot(move)]
    for move, spare in sorted(copies, key=lambda pair: _size_of(log.slot_of(pair[0]))):
        size = _size_of(slot := log.slot_of(move))
        with suppress(OSError):
            if os.path.lexists(spare):
                if _is_up_to_date(spare, slot):
                    continue
                rename(spare, spare.with_name(f"earlier-{secrets.token_hex(3)}{spare.suffix}"))
            if size <= shutil.disk_usage(log.folder).free - reserve:  # asked anew, since a small file takes a block
                copy(slot, spare)
                continue
        if not move.is_folder:
            uncopied.append(move.name)
    return sorted(uncopied)


def _is_up_to_date(spare: Path, slot: Path) -> bool:
    """Each move into a slot sets the change time, so an older copy may lack an edit."""
    copied, own = spare.lstat(), slot.lstat()
    is_alike = (_size_of(spare), copied.st_mtime_ns) == (_size_of(slot), own.st_mtime_ns)
    return is_alike and copied.st_ctime_ns > own.st_ctime_ns


def _size_of(path: Path) -> int:
    size = 0
    with suppress(OSError):
        found = path.lstat()
        size = sum(map(_size_of, path.iterdir())) if stat.S_ISDIR(found.st_mode) else found.st_size
    return size
