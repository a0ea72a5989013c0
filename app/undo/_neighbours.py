"""Protects the files that an undo parts from their fellows.

A program that reads its folder as a whole, as LevelDB does, clears away what an older or missing index does not list.
"""

import os
import secrets
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from posixpath import dirname, join

from .._safe_disk import drafts, is_folder, pinned
from .._text import some_of
from ..config import home_folder
from ..exceptions import ConfigError
from ..journal import CLOCK_LAG
from ..snapshots import Listing, Snapshots, part_name, read_in_parts
from ._moves import MoveLog, Side, opposite
from ._obstacles import names_in

_HELD = "held"
MAX_COPIED_BYTES = 1_000_000_000
_MAX_SPARE_COPY_BYTES, _BLOCK_BYTES = 5_000_000, 4096


def copy_what_is_parted(log: MoveLog, side: Side, held: Collection[int], since: float) -> list[str]:
    """For an undo that leaves files of two ages. Returns what to tell.

    At risk are the files that changed since that time and stay, and those that move to a folder without their fellows.
    Unlike a snapshot, a copy never expires and may hold a secret.
    """
    moving = [index for index in log.remaining(side) if index not in held]
    newer = {name: found for name, found in _neighbours(log, moving).items() if found.st_mtime > since - CLOCK_LAG}
    sizes = {name: found.st_size for name, found in newer.items()}
    unfilled = [*log.problems, *(place.name for index in held if (place := log.moves[index].place(side)))]
    incomplete = set(map(dirname, unfilled))
    for move in (log.moves[index] for index in moving):
        source, target = move.place(opposite(side)), move.place(side)
        is_a_moved_file = source and source.kind in ("file", "left out") and not (move.stays or log.is_in_slot(move))
        if source and target and is_a_moved_file and dirname(target.name) in incomplete:
            sizes[source.name] = source.size
    group, uncopied, folders = f"copies-{secrets.token_hex(3)}", [], set()
    room = min(MAX_COPIED_BYTES, shutil.disk_usage(home_folder()).free // 3)
    for name in sorted(sizes, key=sizes.__getitem__):
        has_room = (room := room - sizes[name]) >= 0
        folder = log.folder / group if has_room else log.folder_on_the_disk_of(dirname(name), group)
        try:
            (_copy if has_room else _link)(log.workspace / name, folder / name)
            folders.add(folder)
        except OSError:
            uncopied.append(name)
    notes = [f"Files of two ages are left side by side, so some have a copy in {each}" for each in sorted(folders)]
    if uncopied:
        notes.append(
            f"Files of two ages are left side by side, and these could not be copied: {some_of(sorted(uncopied), 20)}. "
            "Copy them before you start a program that reads their folder as a whole."
        )
    return notes


def hold_neighbours(log: MoveLog, moving: list[int]) -> None:
    """Keeps a spare of those that no snapshot holds, in case the undo is killed midway."""
    stored = Listing()
    with suppress(ConfigError):
        stored = Snapshots(log.run_id, log.workspace).listing(log.found[-1][1]) if log.found else stored
    sizes = {name: found.st_size for name, found in _neighbours(log, moving).items()}
    room = min(_MAX_SPARE_COPY_BYTES, shutil.disk_usage(home_folder()).free // 10)
    for name in sorted(sizes, key=sizes.__getitem__):
        if name in stored and stored[name].kind == "left out" and part_name(name, 0) not in stored:
            # A link sets the change time, by which a config file is known to be the person's own.
            make = _copy if (room := room - max(sizes[name], _BLOCK_BYTES)) >= 0 else _link
            with suppress(OSError):
                make(log.workspace / name, log.folder_on_the_disk_of(dirname(name), _HELD) / name)


def release_neighbours(log: MoveLog) -> list[str]:
    """Drops each spare whose file is as it was. Returns what to tell of the others."""
    notes = []
    for folder in {log.folder_on_the_disk_of(dirname(move.name), _HELD) for move in log.moves}:
        for path in sorted(folder.rglob("*"), reverse=True) if is_folder(folder) else ():
            with suppress(OSError), pinned(path) as held:
                if is_folder(held):
                    held.rmdir()
                elif _size_and_time(held) == _size_and_time(log.workspace / path.relative_to(folder)):
                    held.unlink()
        with suppress(OSError):
            folder.rmdir()
        if is_folder(folder):
            notes.append(f"Files that were deleted or replaced while the undo was unfinished are in {folder}")
    return notes


def _neighbours(log: MoveLog, moving: list[int]) -> dict[str, os.stat_result]:
    """The plain files that stay in the folders where something comes or goes."""
    moves = [move for index in moving if not (move := log.moves[index]).stays]
    folders = {dirname(place.name) for move in moves for place in (move.before, move.after) if place}
    leaving = {place.name for move in moves if (place := move.place(move.at)) and not log.is_in_slot(move)}
    files = {}
    for name in {join(folder, last) for folder in folders for last in names_in(log.workspace / folder)} - leaving:
        with suppress(OSError):
            if stat.S_ISREG((found := (log.workspace / name).lstat()).st_mode):
                files[name] = found
    return files


def _size_and_time(path: Path) -> tuple[int, int]:
    return (found := path.lstat()).st_size, found.st_mtime_ns


def _link(source: Path, target: Path) -> None:
    with pinned(source) as old, pinned(target, make_folders=True) as new:
        os.link(old, new, follow_symlinks=False)


def _copy(source: Path, target: Path) -> None:
    """`shutil` would drop the locks that this process has on the file."""
    with drafts() as draft_of, pinned(source) as old, pinned(draft_of(target), make_folders=True) as new:
        with open(new, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(read_in_parts(old))
        shutil.copystat(old, new)
