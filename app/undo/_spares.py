"""Keeps a second copy of each file that an undo exposes to other programs.

A running `mv` deletes a file that arrives in its folder. A program that reads its folders as a whole, as LevelDB does,
clears away what an older or missing index does not list. So each such file is in a snapshot that does not expire, or
else has a spare. An undo that runs through, and leaves just the files that the workspace once had, lets go of all but
the spares of what it brought.
"""

import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from posixpath import basename, dirname, join

from .._disk import MADE_AGAIN
from .._safe_disk import copy, is_folder, pinned, total_size
from .._text import some_of
from ..config import private_places
from ..exceptions import ConfigError
from ..snapshots import Listing, Snapshots, differences, part_name, without_parts
from ._moves import MoveLog, Side, undo_folder
from ._obstacles import find_obstacles, names_in

_GROUP = "spares-"
_MAX_COPIED_BYTES, _BLOCK_BYTES = 5_000_000, 4096


def needs_its_snapshots(run_id: str) -> bool:
    return any(undo_folder(run_id).glob(f"*/{_GROUP}*"))


def files_of_another_age(log: MoveLog, aimed_at: str) -> set[str] | None:
    """Those that it leaves alone, though they are not as in that snapshot. None if that cannot be told."""
    moved = {place.name for move in log.moves if not move.stays for place in (move.before, move.after) if place}
    snapshots = Snapshots(log.run_id, log.workspace)
    with suppress(ConfigError, IndexError):
        sides = without_parts(snapshots.listing(log.found[-1][1])), snapshots.listing(aimed_at)
        others = differences(*sides) - moved
        return {name for name in others for side in sides if name in side and side[name].is_file}
    return None


def _top_folder(name: str) -> str:
    """An index may lie far from what it lists, as a repository's does."""
    return dirname(name).partition("/")[0]


class Spares:
    def __init__(self, log: MoveLog, side: Side, left: set[str], others: set[str]) -> None:
        """Makes them, once the log's snapshot is taken. `left` cannot go back, and `others` are of another age."""
        self._log, self._group = log, f"{_GROUP}{secrets.token_hex(3)}"
        self._folders = {log.folder / self._group}
        self._twins: dict[Path, Path] = {}
        """Each spare that may be let go, with its file's place in the workspace."""
        self._lacking: set[str] = set()
        self._linked: set[str] = set()
        self._brought: set[str] = set()
        (log.folder / self._group).mkdir(mode=0o700, parents=True)
        free = shutil.disk_usage(log.folder).free
        # Those that should move and cannot are the likeliest to be written over, which a link does not outlast.
        stuck = {*left, *(log.moves[index].name for index in find_obstacles(log, side, False))}
        rooms = {True: free // 3, False: min(_MAX_COPIED_BYTES, free // 10)}
        for number, (size, path, name) in enumerate(sorted(_unstored_files(log, side, left | others)), 1):
            rooms[name in stuck] -= max(size, _BLOCK_BYTES)
            # A link sets the change time, by which a config file is known to be the person's own.
            is_copied = rooms[name in stuck] >= 0
            folder = log.folder / self._group if is_copied else log.folder_on_the_disk_of(dirname(name), self._group)
            spare = folder / str(number) / name  # alone, or opening a database there could play a stranger's journal
            try:
                (copy if is_copied else _link)(path, spare)
            except (OSError, RecursionError):
                self._lacking.add(name)
            else:
                self._linked.update([] if is_copied else [name])
            if path == log.workspace / name:
                self._twins[spare] = path
            else:
                self._brought.add(name)
            self._folders.add(folder)

    def let_go(self) -> None:
        """Of each whose file has stayed in its place, or is set aside."""
        log = self._log
        leaving = (move for move in log.moves if not move.stays and not move.place(move.at))
        slots = {log.workspace / move.name: log.slot_of(move) for move in leaving}
        for spare, twin in self._twins.items():
            for place in filter(None, (twin, slots.get(twin))):
                with suppress(OSError), pinned(spare) as path:
                    if _size_and_time(path) == _size_and_time(place):
                        path.unlink()
        around = {parent for spare in self._twins for parent in spare.parents if self._group in parent.parts}
        for folder in sorted(around | self._folders, reverse=True):
            with suppress(OSError), pinned(folder) as path:
                path.rmdir()
        self._lacking &= self._brought
        self._linked &= self._brought

    def notes(self) -> list[str]:
        folders = {folder for own in self._folders for folder in own.parent.glob(f"{_GROUP}*")}
        notes = []
        if filled := ", ".join(map(str, sorted(filter(names_in, folders)))):
            notes.append(f"Files that --recover lacks, and that a program could now destroy, have a spare in {filled}")
        if self._linked:
            notes.append(
                "These spares are hard links, which guard against deletion but not against a program that writes over "
                f"the file: {some_of(sorted(self._linked), 20)}"
            )
        if self._lacking:
            notes.append(
                f"These have no spare: {some_of(sorted(self._lacking), 20)}. Copy them before you start a program "
                "that moves their folder, or reads it as a whole."
            )
        return notes


def _unstored_files(log: MoveLog, side: Side, left: set[str]) -> Iterator[tuple[int, Path, str]]:
    """Each with its size, where it is now, and the name that it is to have. A repository that is brought is one."""
    moves = [move for index in log.remaining(side) if not (move := log.moves[index]).stays]
    folders = {dirname(place.name) for move in moves for place in (move.before, move.after) if place}
    names = {join(folder, last) for folder in folders for last in names_in(log.workspace / folder)}
    listings = list(_found(log))
    tops = {folder.partition("/")[0] for folder in folders}
    names.update(name for listing in listings[-1:] for name in listing if _top_folder(name) in tops)
    names.update(left)
    files = {log.workspace / name: (name, name) for name in names}
    is_first_play = log.finished is None and len(log.found) < 2 and side == "after"
    for move in moves:
        source, target = move.place(move.at), move.place(side)
        if not log.is_in_slot(move) and source:
            files[log.workspace / source.name] = source.name, (target or source).name
        elif target and not (is_first_play and not move.before):  # or it has only just come from the store
            files[log.slot_of(move)] = (move.before or target).name, target.name
    unseen = {place.name for move in moves if (place := move.place(side)) and place.kind == "unseen"}
    unseen = {name for name in unseen if basename(name) not in MADE_AGAIN}
    stored, private = {file for listing in listings for file in _stored_files(listing)}, set(private_places())
    for path, (known_as, name) in files.items():
        with suppress(OSError):
            found = path.lstat()
            is_stored = (known_as, found.st_size, found.st_mtime_ns) in stored
            is_a_file = stat.S_ISREG(found.st_mode) and found.st_size and not is_stored
            is_a_whole_folder = name in unseen and path != log.workspace / name and stat.S_ISDIR(found.st_mode)
            if (is_a_file or is_a_whole_folder) and path not in private:
                yield total_size(path), path, name


def _found(log: MoveLog) -> Iterator[Listing]:
    for _, digest in log.found:
        with suppress(ConfigError):
            yield Snapshots(log.run_id, log.workspace).listing(digest)


def _stored_files(listing: Listing) -> Iterator[tuple[str, int, int]]:
    for name, entry in listing.items():
        if entry.kind == "file" or part_name(name, 0) in listing:
            yield name, entry.size, entry.mtime_ns


def _size_and_time(path: Path) -> tuple[int, int]:
    return (found := path.lstat()).st_size, found.st_mtime_ns


def _link(source: Path, target: Path) -> None:
    link = partial(os.link, follow_symlinks=False)
    with pinned(source) as old, pinned(target, make_folders=True) as new:
        shutil.copytree(old, new, symlinks=True, copy_function=link) if is_folder(old) else link(old, new)
