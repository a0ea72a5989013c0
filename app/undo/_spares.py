"""Gives a spare to all in the workspace that the snapshot for --recover could not hold.

An undo changes what other programs go by. An older index, or an older .gitignore, may have one of them clear away a
file that the undo never touched, and a running `mv` deletes one that arrives. No rule tells which files are safe.
"""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname

from .._disk import CACHE_FOLDERS, SCRATCH_FOLDER
from .._safe_disk import copy, is_folder, pinned, sync
from .._text import some_of
from ..config import home_folder, private_places
from ..snapshots import is_below
from ._databases import database_of
from ._moves import MoveLog, Side, opposite
from ._obstacles import find_obstacles
from ._unstored import unstored_files

_MAX_COPIED_BYTES, _MAX_EXPOSED_BYTES, _BLOCK_BYTES = 5_000_000, 10_000_000_000, 4096


def make_spares(log: MoveLog, side: Side, left: set[str], begun: float) -> list[str]:
    """Once that snapshot is taken, since `begun`. `left` are known not to go back. Returns what to tell the person."""
    group, folders, linked, lacking = f"spares-{secrets.token_hex(3)}", set(), [], []
    log.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    free, is_beyond_a_links_help = shutil.disk_usage(log.folder).free, _beyond_a_links_help(log, side, left)
    rooms = {True: min(_MAX_EXPOSED_BYTES, free // 3), False: min(_MAX_COPIED_BYTES, free // 10)}
    private, reserves = set(private_places()), dict[Path, int]()

    def is_copied(size: int, path: Path, place: Path, is_exposed: bool) -> bool:
        if (size := max(size, _BLOCK_BYTES)) <= rooms[is_exposed]:
            with suppress(OSError, RecursionError):
                copy(path, log.folder / group / place)
                rooms[is_exposed] -= size
                folders.add(log.folder / group)
                return True
        return False

    unstored = sorted(unstored_files(log, side, begun))
    unstored.sort(key=lambda file: (file[1] not in private, _is_cache(file[2])))
    for number, (size, path, name) in enumerate(unstored, 1):
        # One from a slot may share its name. And beside a journal, opening a spare would write to both.
        own_place = Path(f"{number}-aside", name)
        place = Path(name) if path == log.workspace / name and not database_of(name) else own_place
        # A link sets the change time, by which a config is known to be the person's.
        if is_copied(size, path, place, is_beyond_a_links_help(name)):
            continue
        if path in private:  # a link might lie where the sandbox can read it
            lacking.append(name)
            continue
        try:
            folder = log.prepare_folder_on_the_disk_of(dirname(name), group)
            if folder not in reserves:
                reserves[folder] = shutil.disk_usage(next(filter(is_folder, folder.parents))).free // 2
            _link(path, folder / place, reserves[folder])
        except (OSError, RecursionError):  # as for another account's file, or on a disk with no links
            if not is_copied(size, path, own_place, True):
                lacking.append(name)
        else:
            folders.add(folder)
            linked.append(name)
    for folder in folders:
        sync(folder, whole_disk=True)
    return _notes(folders, _as_shown(linked, log, side), _as_shown(lacking, log, side))


def _as_shown(names: list[str], log: MoveLog, side: Side) -> list[str]:
    """The notes are read after the moves, so a file that moves gets both its names."""
    ends = ((move.place(opposite(side)), move.place(side)) for move in log.renames(side))
    moving = {old.name: f"{old.name} -> {new.name}" for old, new in ends if old and new}
    return [moving.get(name, name) for name in names if not _is_cache(name)]


def _is_cache(name: str) -> bool:
    return basename(name) in CACHE_FOLDERS


def spare_files(workspace: Path) -> Iterator[Path]:
    for top in (home_folder(), workspace / SCRATCH_FOLDER):
        for spares in top.glob("undo/*/*/spares-*"):
            yield from (Path(folder, name) for folder, _, names in os.walk(spares) for name in names)


def _notes(folders: set[Path], linked: list[str], lacking: list[str]) -> list[str]:
    notes = []
    if folders:
        notes.append(f"The files that --recover lacks have a spare in {', '.join(map(str, sorted(folders)))}")
    if linked:
        notes.append(
            "These spares are hard links. They guard against deletion, but writing over a file or its spare, as "
            f"`shred` does, changes both: {some_of(sorted(linked), 20)}"
        )
    if lacking:
        notes.append(
            f"These have no spare: {some_of(sorted(lacking), 200)}. Copy them before you start a program that moves "
            "or clears their folder."
        )
    return notes


def _beyond_a_links_help(log: MoveLog, side: Side, left: set[str]) -> Callable[[str], bool]:
    """One that should move and cannot is the likeliest to be written over. A link inside the workspace goes with it."""
    moves = {index: log.moves[index] for index in log.remaining(side)}
    stuck = find_obstacles(log, side, False)
    at_risk = (move for index, move in moves.items() if index in stuck or log.home_copy_of(move))
    places = [place for move in at_risk for place in (move.before, move.after) if place]
    names = left | {place.name for place in places}
    moved_whole = {place.name for place in places if place.kind == "unseen"}
    return lambda name: name in names or is_below(name, moved_whole)


def _link(source: Path, target: Path, reserve: int) -> None:
    """On an overlay, as in a container, a link copies its file. So it stops once only `reserve` bytes are free."""

    def link(file: str | Path, spare: str | Path) -> None:
        if shutil.disk_usage(Path(spare).parent).free < reserve:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        # Beside its old journal, opening the spare of a database would play that into the file itself.
        os.link(file, f"{spare}.spare" if database_of(str(spare)) and is_a_folder else spare, follow_symlinks=False)

    with pinned(source) as old, pinned(target, make_folders=True) as new:
        is_a_folder = is_folder(old)
        shutil.copytree(old, new, symlinks=True, copy_function=link) if is_a_folder else link(old, new)
