"""Gives a spare to all in the workspace, caches apart, that the snapshot for --recover could not hold.

An undo changes what other programs go by. An older index, or an older .gitignore, may have one of them clear away a
file that the undo never touched, and a running `mv` deletes one that arrives. No rule tells which files are safe.
"""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from posixpath import basename, dirname

from .._disk import CACHE_FOLDERS, SCRATCH_FOLDER
from .._safe_disk import copy, is_folder, pinned, sync, total_size
from .._scan import changes, scan
from .._text import some_of
from ..config import home_folder, private_places
from ..exceptions import ConfigError
from ..snapshots import Store, contents_of, with_store
from ._databases import database_of
from ._moves import MoveLog, Side
from ._obstacles import find_obstacles
from ._open_files import FileId, id_of

_NOT_WORK = CACHE_FOLDERS | {SCRATCH_FOLDER}
_MAX_COPIED_BYTES, _MAX_EXPOSED_BYTES, _BLOCK_BYTES = 5_000_000, 10_000_000_000, 4096


def make_spares(log: MoveLog, side: Side, left: set[str], begun: float) -> list[str]:
    """Once that snapshot is taken, since `begun`. `left` are known not to go back. Returns what to tell the person."""
    group, folders, linked, lacking = f"spares-{secrets.token_hex(3)}", set(), [], []
    log.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    free, exposed = shutil.disk_usage(log.folder).free, _beyond_a_links_help(log, side, left)
    rooms = {True: min(_MAX_EXPOSED_BYTES, free // 3), False: min(_MAX_COPIED_BYTES, free // 10)}
    private = set(private_places())

    def is_copied(size: int, path: Path, place: Path, is_exposed: bool) -> bool:
        if (size := max(size, _BLOCK_BYTES)) <= rooms[is_exposed]:
            with suppress(OSError, RecursionError):
                copy(path, log.folder / group / place)
                rooms[is_exposed] -= size
                folders.add(log.folder / group)
                return True
        return False

    unstored = sorted(_unstored_files(log, side, begun), key=lambda file: (file[1] not in private, file))
    for number, (size, path, name) in enumerate(unstored, 1):
        # One from a slot may share its name. And beside a journal, opening a spare would write to both.
        own_place = Path(f"{number}-aside", name)
        place = Path(name) if path == log.workspace / name and not database_of(name) else own_place
        # A link sets the change time, by which a config is known to be the person's.
        if is_copied(size, path, place, name in exposed):
            continue
        if path in private:  # a link might lie where the sandbox can read it
            lacking.append(name)
            continue
        try:
            _link(path, (folder := log.prepare_folder_on_the_disk_of(dirname(name), group)) / place)
        except (OSError, RecursionError):  # as for another account's file, or on a disk with no links
            if not is_copied(size, path, own_place, True):
                lacking.append(name)
        else:
            folders.add(folder)
            linked.append(name)
    for folder in folders:
        sync(folder, whole_disk=True)
    return _notes(folders, linked, lacking)


def spare_folders(workspace: Path) -> list[Path]:
    return [folder for top in (home_folder(), workspace / SCRATCH_FOLDER) for folder in top.glob("undo/*/*/spares-*")]


def _notes(folders: set[Path], linked: list[str], lacking: list[str]) -> list[str]:
    notes = []
    if folders:
        notes.append(f"The files that --recover lacks have a spare in {', '.join(map(str, sorted(folders)))}")
    if linked:
        notes.append(
            "These spares are hard links, which guard against deletion but not against a program that writes over "
            f"the file: {some_of(sorted(linked), 20)}"
        )
    if lacking:
        notes.append(
            f"These have no spare: {some_of(sorted(lacking), 20)}. Copy them before you start a program that moves "
            "or clears their folder."
        )
    return notes


def _beyond_a_links_help(log: MoveLog, side: Side, left: set[str]) -> set[str]:
    """One that should move and cannot is the likeliest to be written over. A link inside the workspace goes with it."""
    moves = {index: log.moves[index] for index in log.remaining(side)}
    stuck = find_obstacles(log, side, False)
    at_risk = (move for index, move in moves.items() if index in stuck or (log.home_copy_of(move) and move.place(side)))
    return left | {place.name for move in at_risk for place in (move.before, move.after) if place}


def _unstored_files(log: MoveLog, side: Side, begun: float) -> Iterator[tuple[int, Path, str]]:
    """Each with its size, where it is, and its name. A folder that is not looked into counts as one."""
    tree = scan(log.workspace, private_places())
    own = set(map(id_of, [*(home := home_folder().resolve()).parents, home, *log.folder.parents]))
    files = {log.workspace / name: name for name, _ in changes({}, tree) if f"{name}/" not in tree}
    inside = _home_among([home] if home.is_relative_to(log.workspace) else [log.workspace / SCRATCH_FOLDER, *files])
    if inside:
        files |= {path: path.relative_to(log.workspace).as_posix() for path in inside.iterdir() if path.name != "undo"}
    # Whatever clears the workspace, or a repository around it, may take the store too.
    stored = set() if inside or not own.isdisjoint(_repositories_around(log.workspace)) else _stored_files(log, begun)
    is_first_play = log.finished is None and len(log.found) < 2 and side == "after"
    for move in log.renames(side):
        target = move.place(side)
        if not target or target.kind == "folder" or not log.is_in_slot(move):
            continue
        if move.before or not is_first_play:  # or it has only just come from the store
            files[log.slot_of(move)] = (move.before or target).name
    for path, name in files.items():
        with suppress(OSError):
            found = path.lstat()
            is_stored = (name, found.st_size, found.st_mtime_ns) in stored
            is_a_file = stat.S_ISREG(found.st_mode) and found.st_size
            is_a_folder = stat.S_ISDIR(found.st_mode) and basename(name) not in _NOT_WORK and id_of(path) not in own
            if (is_a_file and not is_stored) or is_a_folder:
                yield total_size(path), path, name


def _home_among(paths: Iterable[Path]) -> Path | None:
    """A container may have it under two paths."""
    home = id_of(home_folder().resolve())
    return next((path for path in paths if id_of(path) == home), None)


def _repositories_around(workspace: Path) -> list[FileId]:
    return [id_of(top) for top in workspace.parents if any(os.path.lexists(top / name) for name in (".git", ".hg"))]


def _stored_files(log: MoveLog, begun: float) -> set[tuple[str, int, int]]:
    """The store may have been damaged since an earlier snapshot, so what only that one holds is read first."""
    known: set[tuple[str, int, int]] = set()

    def whole_files(store: Store, digest: str, is_fresh: bool) -> set[tuple[str, int, int]]:
        listing, files = store.listing(digest), set()
        for name, entry in listing.items():
            file, contents = (name, entry.size, entry.mtime_ns), contents_of(listing, name)
            is_new = contents and file not in known
            if is_new and (is_fresh or all(store.get(content) is not None for content in contents)):
                files.add(file)
        return files

    for taken, digest in reversed(log.found):
        with suppress(ConfigError):
            known |= with_store(partial(whole_files, digest=digest, is_fresh=taken >= begun))
    return known


def _link(source: Path, target: Path) -> None:
    link = partial(os.link, follow_symlinks=False)
    with pinned(source) as old, pinned(target, make_folders=True) as new:
        shutil.copytree(old, new, symlinks=True, copy_function=link) if is_folder(old) else link(old, new)
