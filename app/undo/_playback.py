"""Makes a log's moves on the disk. Nothing here deletes or overwrites a file."""

import os
import secrets
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from posixpath import basename

from .._safe_disk import copy, drafts, is_folder, pinned, rename, sync
from ..config import config
from ..exceptions import ConfigError
from ..snapshots import UNKNOWN, Entry, Listing, Store, write_entry
from ._databases import database_of, meets_a_stranger, would_leave_a_journal
from ._lease import writers_kept_waiting
from ._moves import Move, MoveLog, Place, Side, opposite
from ._obstacles import IN_THE_WAY, NOT_EMPTY, OPEN, find_obstacles, is_unlistable, make_room, names_in

VERSIONS_FOLDER = "your-versions"
VANISHED = "it was deleted while the undo was unfinished (a new undo restores what the snapshots hold)"
EMPTIED = "it was deleted while the undo was unfinished (look for it with --recover, and among the spares)"


def stage(log: MoveLog, target: Listing, versions: Iterable[tuple[str, Entry]], store: Store) -> list[str]:
    """Writes all that comes from the store, or none of it, before the workspace is touched.

    `versions` are files that neither side of the undo has. Returns the names of those that could be saved.
    """
    saved = [(name, entry) for name, entry in versions if store.get(entry.content) is not None]
    with drafts() as draft_of:
        for move in log.moves:
            if move.after and not move.before:
                with _blaming(move.name), pinned(draft_of(log.prepare_slot(move)), make_folders=True) as draft:
                    write_entry(store, target[move.name], draft)
                    _give_to_owner_of(log.workspace / move.name, draft)
                    _set_mtime(draft, move.after.mtime_ns)
                    found = draft.lstat()
                if move.after.kind != "folder":
                    move.after = move.after._replace(size=found.st_size, mtime_ns=found.st_mtime_ns)
        for number, (name, entry) in enumerate(saved, 1):
            path = log.folder / VERSIONS_FOLDER / str(number) / basename(name)
            with _blaming(name), pinned(draft_of(path), make_folders=True) as draft:
                write_entry(store, entry, draft)
                _set_mtime(draft, entry.mtime_ns)
    for move in log.moves:  # or after a power cut, finishing the undo would put empty files in place
        if move.after and not move.before and move.after.kind == "file":
            with suppress(OSError), pinned(log.slot_of(move)) as slot, slot.open("rb") as file:
                os.fsync(file.fileno())
    if any(move.is_folder and not move.before for move in log.moves):
        _sync_disks(log)
    return sorted({name for name, _ in saved})


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Or the error would be taken for the store's."""
    try:
        yield
    except OSError as error:
        raise ConfigError(f"{name}: {error.strerror}.") from None


def _give_to_owner_of(path: Path, draft: Path) -> None:
    """Or root would come to own what it restores in someone else's workspace."""
    with suppress(OSError, AttributeError):
        owner, own = next(filter(os.path.lexists, [path, *path.parents])).lstat(), draft.lstat()
        if (owner.st_uid, owner.st_gid) != (own.st_uid, own.st_gid):
            os.lchown(draft, owner.st_uid, owner.st_gid)
            if not draft.is_symlink():  # a change of owner clears the set-user and set-group bits
                draft.chmod(own.st_mode)
        if stat.S_ISREG((given := draft.lstat()).st_mode):  # the owner is only a guess, so it must not run as root
            as_root = (0 if given.st_uid else stat.S_ISUID) | (0 if given.st_gid else stat.S_ISGID)
            if given.st_mode & as_root:
                draft.chmod(given.st_mode & ~as_root)


def play(log: MoveLog, side: Side, overwrite: bool) -> dict[int, str]:
    """Brings the workspace to that side, and leaves the log unfinished. Returns the moves that failed, with why."""
    was_cut_short = log.finished is None
    _open_folders(log)
    if was_cut_short:
        _drop_second_names(log)
    _refill_slots(log, side, was_cut_short)
    if overwrite:
        make_room(log, side)
    failed, everything = find_obstacles(log, side, overwrite), range(len(log.moves))
    log.finished = None
    log.save()
    going = [index for index in log.remaining(side) if index not in failed]
    emptied = [index for index in everything if side == "after" and _has_left_its_slot(log, log.moves[index])]
    for together in _in_groups(log, _in_order(log, going, opposite(side))[::-1], opposite(side)):
        if reason := _take_out_together(log, [log.moves[index] for index in together]):
            failed |= dict.fromkeys(together, reason)
    failed = find_obstacles(log, side, True, failed) if failed else failed
    for index, move in enumerate(log.moves):
        if index not in failed:
            move.at = side
    _sync_disks(log)
    log.save()
    for together in _in_groups(log, _in_order(log, everything, side), side):
        failed = _put_in_together(log, together, side) | failed
    failed |= _fill_gaps(log, going, failed, side)
    for index in everything if was_cut_short else going:
        if _has_vanished(log, log.moves[index], side):
            failed.setdefault(index, VANISHED)
    failed = dict.fromkeys(emptied, EMPTIED) | failed
    forced = set(going) - failed.keys()
    for index in _in_order(log, everything, side)[::-1]:
        if reason := _set_attributes(log, log.moves[index], overwrite and index in forced):
            failed.setdefault(index, reason)
    _sync_disks(log)
    return failed


def _in_order(log: MoveLog, indexes: Iterable[int], side: Side) -> list[int]:
    """A folder comes before what it holds."""
    return sorted(indexes, key=lambda at: (log.moves[at].place(side) or log.moves[at]).name)


def _in_groups(log: MoveLog, indexes: list[int], side: Side) -> Iterable[list[int]]:
    """A file with its journals, and anything else alone."""
    groups: dict[str | int, list[int]] = defaultdict(list)
    for index in indexes:
        place = (move := log.moves[index]).place(side)
        is_a_file = place and place.kind not in ("folder", "unseen") and not move.stays
        groups[_main_file(place) if place and is_a_file else index].append(index)
    return groups.values()


def _main_file(place: Place) -> str:
    return database_of(place.name) or place.name


def _open_folders(log: MoveLog) -> None:
    """A folder that is closed to its owner lets nothing in or out. Its mode is set again at the end."""
    places = (move.place(move.at) for move in log.moves if not log.is_in_slot(move))
    for place in sorted(place for place in places if place and place.kind in ("folder", "unseen")):
        with suppress(OSError), pinned(log.workspace / place.name) as path:
            if is_folder(path) and _is_closed(place):
                path.chmod(place.mode | stat.S_IRWXU)


def _is_closed(place: Place) -> bool:
    return place.mode & stat.S_IRWXU != stat.S_IRWXU


def _drop_second_names(log: MoveLog) -> None:
    """Where a move is a link and then an unlink, as on NFS, a kill between them leaves the file in both places."""
    for move in log.moves:
        if move.slot and (place := move.place(move.at)):
            with suppress(OSError), pinned(log.slot_of(move)) as slot, pinned(log.workspace / place.name) as path:
                if (found := slot.lstat()).st_nlink > 1 and os.path.samestat(found, path.lstat()):
                    slot.unlink()


def _refill_slots(log: MoveLog, side: Side, was_cut_short: bool) -> None:
    for move in log.moves:
        if move.place(side) and log.has_home_copy(move) and not log.is_in_slot(move):
            is_due = not move.place(move.at) or (was_cut_short and _has_vanished(log, move, side))
            if is_due and (home_copy := log.home_copy_of(move)):
                copy(home_copy, log.prepare_slot(move))


def _has_vanished(log: MoveLog, move: Move, side: Side) -> bool:
    """By the log it has arrived."""
    place = move.place(side)
    return bool(place and move.at == side and not move.stays and not os.path.lexists(log.workspace / place.name))


def _has_left_its_slot(log: MoveLog, move: Move) -> bool:
    """By the log it has been set aside."""
    is_set_aside = move.at == "after" and not move.after and not move.is_folder
    return is_set_aside and not log.is_in_slot(move) and not log.has_home_copy(move)


def _take_out_together(log: MoveLog, moves: list[Move]) -> str | None:
    """All or none. What a program put in, or began to use, at the last moment shows only once they are out."""
    places = {
        log.slot_of(move): (move, place)
        for move in moves
        if (place := move.place(move.at)) and not move.stays and not log.is_in_slot(move)
    }
    taken, reason = [], None
    with ExitStack() as leases:
        names = {name for _, place in places.values() for name in (place.name, _main_file(place))}
        are_wanted = [leases.enter_context(writers_kept_waiting(log.workspace / name)) for name in names]

        def obstacle(path: Path, place: Place) -> str | None:
            if place.kind == "folder" and (names_in(path) or is_unlistable(path)):
                return NOT_EMPTY
            return OPEN if any(is_wanted() for is_wanted in are_wanted) else would_leave_a_journal(log.workspace, place)

        for slot, (move, place) in places.items():
            if os.path.lexists(path := log.workspace / place.name):
                try:
                    if not (reason := obstacle(path, place)):
                        _move(path, log.prepare_slot(move), is_from_a_slot=False)
                        taken.append((slot, path))
                        reason = obstacle(slot, place)
                except OSError as error:
                    reason = error.strerror
                if reason:
                    break
        with suppress(OSError):  # no journal returns without its database
            for slot, path in reversed(taken) if reason else ():
                _move(slot, path, is_from_a_slot=True)
    return reason


def _put_in_together(log: MoveLog, indexes: list[int], side: Side) -> dict[int, str]:
    """No program writes to a database before its journals have come too."""
    failed, first = {}, log.moves[indexes[0]]
    with writers_kept_waiting(log.slot_of(first)) if indexes[1:] and first.slot else nullcontext():
        for index in indexes:
            if reason := _put_in(log, move := log.moves[index]):
                failed[index] = reason
                if move.at == side and move.place(opposite(side)):  # better where it was than out of sight
                    move.at = opposite(side)
                    log.save()
                    _put_in(log, move)
    return failed


def _fill_gaps(log: MoveLog, going: list[int], failed: dict[int, str], side: Side) -> dict[int, str]:
    """What was set aside for a file that then could not come in goes back. Returns those moves, with why."""
    arrivals = ((at, place) for at in going if (place := log.moves[at].place(side)))
    gaps, filled = {}, set()
    for index, place in arrivals:
        if os.path.lexists(log.workspace / place.name):
            filled.add(_main_file(place))
        elif index in failed:
            gaps[_main_file(place)] = failed[index]
    returning = {
        index: gaps[name]
        for index in going
        if not (move := log.moves[index]).place(side) and log.is_in_slot(move)
        if (own := move.place(opposite(side))) and (name := _main_file(own)) in gaps and name not in filled
    }
    if returning:
        for index in returning:
            log.moves[index].at = opposite(side)
        log.save()
        for together in _in_groups(log, _in_order(log, returning, opposite(side)), opposite(side)):
            _put_in_together(log, together, opposite(side))
    return returning


def _put_in(log: MoveLog, move: Move) -> str | None:
    if (place := move.place(move.at)) and log.is_in_slot(move):
        path = log.workspace / place.name
        try:
            # A journal that was empty when it was logged may have been filled before it was set aside.
            if why := meets_a_stranger(log, place._replace(size=log.slot_of(move).lstat().st_size)):
                return why
            if place.kind == "folder" and is_folder(path):
                slot = log.slot_of(move)  # removing it would end any mount on it, even in a container
                _move(slot, slot.with_name(f"{slot.name}-{secrets.token_hex(3)}"), is_from_a_slot=True)
            else:
                _move(log.slot_of(move), path, is_from_a_slot=True)
        except OSError as error:
            return IN_THE_WAY if isinstance(error, FileExistsError) else error.strerror
    return None


def _move(source: Path, target: Path, is_from_a_slot: bool) -> None:
    rename(source, target, source_is_private=is_from_a_slot, may_go_by_a_look=config.undo.allow_any_disk)


def _sync_disks(log: MoveLog) -> None:
    """Or after a power cut, the log would be ahead of the moves."""
    for scratch in {move.slot.scratch for move in log.moves if move.slot}:
        sync(log.workspace / scratch if scratch else log.folder, whole_disk=True)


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
