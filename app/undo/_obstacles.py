"""Finds which of a log's moves cannot be made in the workspace as it is now, and why."""

import errno
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from posixpath import dirname

from .._disk import links_and_target
from .._safe_disk import folded, is_folder, refuse_links
from ..snapshots import parents
from ._databases import database_of, parted_from_its_database
from ._live_work import pids_of
from ._moves import Move, MoveLog, Place, Side, undo_folder
from ._open_files import OpenFiles, disks_inside

EDITED = "it was edited since"
GONE = "it is no longer at"
IN_THE_WAY = "something else is in its place"
NOT_EMPTY = "it holds other files, or a program is working in it"
OPEN = "a program is using it, so close that and ask again"
HOLDS_KEPT = "it holds a file that cannot go back to its own place"
LEADS_HOME = "SUREHAND_HOME is reached through it"


def find_obstacles(log: MoveLog, side: Side, overwrite: bool, held: dict[int, str] | None = None) -> dict[int, str]:
    """By the move's index. Nothing leaves its place unless it, and what replaces it, can go."""
    moves, held, remaining = log.moves, dict(held or {}), log.remaining(side)
    sources = {
        index: place
        for index in remaining
        if not log.is_in_slot(move := moves[index]) and (place := move.place(move.at))
    }
    for index in remaining:
        if reason := _own_obstacle(log, moves[index], sources.get(index), side, overwrite):
            held.setdefault(index, reason)
    way_home = _way_to_the_home(log) & {place.name for place in sources.values() if place.kind != "folder"}
    held |= {index: LEADS_HOME for index in remaining if not moves[index].stays and moves[index].names & way_home}
    in_use = OpenFiles(pids_of(log.run_id))
    held |= {index: OPEN for index in remaining if _is_in_use(log, moves[index], sources.get(index), side, in_use)}
    forced = (at for at in sources if overwrite and _own_obstacle(log, moves[at], sources[at], side, False))
    done = set(range(len(moves))).difference(remaining)
    edited = {place.name for at in forced if (place := moves[at].place(side))}

    def can_go(folder: str, leaving: _Departures) -> bool:
        return leaving.empties(folder) and not in_use.is_held(log.workspace / folder)

    while True:
        free = [index for index in remaining if index not in held and not moves[index].stays]
        leaving = _Departures(log.workspace, (sources[index].name for index in free if index in sources))
        unfilled = {place.name: held[at] for at in held if (place := moves[at].place(side))}
        unmade = {moves[at].name: held[at] for at in held if moves[at].is_folder and at not in sources}
        around_held = {parent for index in held if index in sources for parent in parents(sources[index].name)}
        going = {sources[index].name for index in free if index in sources}
        stuck = {name for at in held for name in moves[at].names}
        stuck |= log.problems.keys() if side == "after" else set()
        stuck |= edited
        found, arriving = {}, {place.name for index in [*free, *done] if (place := moves[index].place(side))} - edited
        for index in free:
            source, target = sources.get(index), moves[index].place(side)
            if source and not target and source.name in unfilled:
                found[index] = unfilled[source.name]
            elif source and source.kind == "folder" and not can_go(source.name, leaving):
                found[index] = NOT_EMPTY
            elif source and source.kind == "unseen" and source.name in around_held:
                found[index] = HOLDS_KEPT
            elif why := parted_from_its_database(log.workspace, source, target, going, arriving, stuck):
                found[index] = why
            elif target and leaving.occupant_of(target):
                found[index] = IN_THE_WAY
            elif target and (folder := next((name for name in parents(target.name) if name in unmade), None)):
                found[index] = unmade[folder]
        if not found:
            return held
        held |= found


def make_room(log: MoveLog, side: Side) -> None:
    """Adds a move that sets aside each file that is in the way."""
    moves = log.renames(side)
    names = (place.name for move in moves if not log.is_in_slot(move) and (place := move.place(move.at)))
    leaving = _Departures(log.workspace, names)
    group = f"replaced-{len(log.moves)}"
    for target in (place for move in moves if (place := move.place(side))):
        if (name := leaving.occupant_of(target)) and not is_folder(log.workspace / name):
            found = (log.workspace / name).lstat()
            place = Place(name, "file", stat.S_IMODE(found.st_mode), found.st_size, found.st_mtime_ns)
            move = Move(place, None) if side == "after" else Move(None, place, at="after")
            log.add(move, group)
            leaving.names.add(name)


def _own_obstacle(log: MoveLog, move: Move, source: Place | None, side: Side, overwrite: bool) -> str | None:
    ends = [] if move.stays else [place for place in (source, move.place(side)) if place]
    if not all(_may_change_folder_of(log.workspace, place.name) for place in ends):
        return "its folder may not be written to"
    if any(_is_too_long(log.workspace / place.name) for place in ends):
        return "its path is too long"
    if len(ends) > 1 and not log.are_on_one_disk(dirname(ends[0].name), dirname(ends[1].name)):
        return "it is on another disk now"
    if not source:
        return None if log.is_in_slot(move) or log.has_home_copy(move) else f"it is no longer in {log.slot_of(move)}"
    path = log.workspace / source.name
    try:
        refuse_links(path)
        found = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        is_needed = move.place(side) and not (move.stays and source.kind == "folder")
        return f"{GONE} {source.name}" if is_needed else None
    except OSError as error:
        return error.strerror
    if source.kind == "unseen" and not move.place(side) and disks_inside(path):
        return "a disk is mounted inside it"  # it would go along, and be emptied with the undo's folder
    if source.kind in ("folder", "unseen"):
        return EDITED if source.kind == "folder" and not stat.S_ISDIR(found.st_mode) else None
    known = {(place.size, place.mtime_ns) for place in (move.before, move.after) if place}
    if stat.S_ISDIR(found.st_mode) or ((found.st_size, found.st_mtime_ns) not in known and not overwrite):
        return EDITED
    modes = {place.mode for place in (move.before, move.after) if place}
    return EDITED if len(modes) > 1 and stat.S_IMODE(found.st_mode) not in modes and not overwrite else None


def _way_to_the_home(log: MoveLog) -> set[str]:
    """The workspace's links and folders without which this log could not be found again."""
    steps = (step for part in links_and_target(undo_folder(log.run_id)) for step in (part, *part.parents))
    return {step.relative_to(log.workspace).as_posix() for step in steps if step.is_relative_to(log.workspace)}


def _is_in_use(log: MoveLog, move: Move, source: Place | None, side: Side, in_use: OpenFiles) -> bool:
    """A reader counts only where an only copy would take its file's name: gzip deletes that name when it is done."""
    if move.is_folder or move.stays:
        return False
    target = move.place(side)
    names = {place.name for place in (source, target) if place}
    if any(in_use.is_held(log.workspace / name) for name in {*names, *map(database_of, names)} if name):
        return True
    is_an_only_copy = bool(move.before)
    return bool(target and is_an_only_copy and in_use.is_open(log.workspace / target.name))


def _is_too_long(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return error.errno == errno.ENAMETOOLONG
    return False


def _may_change_folder_of(workspace: Path, name: str) -> bool:
    """A closed folder of one's own is opened for the time. The workspace itself is not."""
    for parent in parents(name):
        if is_folder(folder := workspace / parent):
            is_own = sys.platform == "win32" or folder.lstat().st_uid == os.geteuid()
            return is_own or os.access(folder, os.W_OK | os.X_OK)
    return os.access(workspace, os.W_OK | os.X_OK)


def names_in(folder: Path) -> set[str]:
    try:
        return {path.name for path in folder.iterdir()}
    except OSError:
        return set()


def is_unlistable(folder: Path) -> bool:
    """What it holds is unknown, so it is never taken for empty."""
    return is_folder(folder) and not os.access(folder, os.R_OK)


class _Departures:
    """The names that are about to be free."""

    def __init__(self, workspace: Path, names: Iterable[str]) -> None:
        self._workspace, self.names = workspace, set(names)
        self._folded = set(map(folded, self.names))
        self._spellings: dict[str, set[str]] = {}

    def empties(self, folder: str) -> bool:
        path = self._workspace / folder
        return not is_unlistable(path) and all(f"{folder}/{name}" in self.names for name in names_in(path))

    def occupant_of(self, target: Place) -> str | None:
        """What will still stand at a place, or where one of its folders must be."""
        for name in reversed([target.name, *parents(target.name)]):
            if self._frees(name) or not os.path.lexists(path := self._workspace / name):
                return None
            if not is_folder(path) or (name == target.name and (target.kind != "folder" or is_unlistable(path))):
                return name
        return None

    def _frees(self, name: str) -> bool:
        if name in self.names or folded(name) not in self._folded:
            return name in self.names
        folder, _, last = name.rpartition("/")
        if folder not in self._spellings:
            self._spellings[folder] = names_in(self._workspace / folder)
        return bool(self._spellings[folder]) and last not in self._spellings[folder]
