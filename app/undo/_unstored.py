"""Finds what is in the workspace, or about to come into it, and could not be had again from the snapshots."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from .._disk import SCRATCH_FOLDER
from .._safe_disk import is_folder, total_size
from .._safe_reading import own_descriptors, reading
from .._scan import changes, scan
from ..config import home_folder, private_places
from ..exceptions import ConfigError
from ..snapshots import Store, contents_of, with_store
from ._moves import MoveLog, Side
from ._open_files import FileId, id_of


def unstored_files(log: MoveLog, side: Side, begun: float) -> Iterator[tuple[int, Path, str]]:
    """Each with its size, where it is, and its name. A folder that is not looked into counts as one."""
    tree = scan(log.workspace, private_places())
    own = set(map(id_of, [*(home := home_folder().resolve()).parents, home, *log.folder.parents]))
    files = {log.workspace / name: name for name, _ in changes({}, tree) if f"{name}/" not in tree}
    homes = _homes_among([home] if home.is_relative_to(log.workspace) else [log.workspace / SCRATCH_FOLDER, *files])
    for folder in [*filter(is_folder, {*homes, *files})]:
        files.pop(folder, None)
        files |= {path: path.relative_to(log.workspace).as_posix() for path in _all_but_undos(folder, own, log)}
    # Whatever clears the workspace, or a repository around it, may take the store too.
    is_store_safe = not homes and own.isdisjoint(_repositories_around(log.workspace))
    is_first_play = log.finished is None and len(log.found) < 2 and side == "after"
    for move in log.renames(side):
        target = move.place(side)
        is_straight_from_the_store = is_store_safe and is_first_play and not move.before
        if target and target.kind != "folder" and log.is_in_slot(move) and not is_straight_from_the_store:
            files[log.slot_of(move)] = (move.before or target).name
    stored: set[Path] = set()
    for taken, digest in reversed(log.found) if is_store_safe else ():
        with suppress(ConfigError):
            rest = {path: name for path, name in files.items() if path not in stored}
            fresh_in = log.workspace if taken >= begun else None
            stored |= with_store(partial(_held_by, digest, rest, fresh_in))
    for path, name in files.items():
        if path not in stored and (size := _size_to_spare(path)) is not None:
            yield size, path, name


def _all_but_undos(path: Path, own_folders: set[FileId], log: MoveLog) -> Iterator[Path]:
    """Or spares would hold spares. A folder that has such a one inside is taken piece by piece."""
    is_surehands = path.name == SCRATCH_FOLDER or id_of(path) == id_of(home_folder().resolve())
    if not is_folder(path) or not (is_surehands or id_of(path) in own_folders):
        yield path
    elif id_of(path) != id_of(log.folder.parents[1]):
        with suppress(OSError):
            for part in path.iterdir():
                if not (is_surehands and part.name == "undo"):
                    yield from _all_but_undos(part, own_folders, log)


def _size_to_spare(path: Path) -> int | None:
    try:
        found = path.lstat()
    except OSError as error:
        return 0 if error.errno == errno.ENAMETOOLONG else None
    if stat.S_ISDIR(found.st_mode):
        return total_size(path)
    has_content = found.st_size and (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode))
    return found.st_size if has_content else None


def _homes_among(paths: Iterable[Path]) -> list[Path]:
    """A container may have it under two paths."""
    home = id_of(home_folder().resolve())
    return [path for path in paths if id_of(path) == home]


def _repositories_around(workspace: Path) -> list[FileId]:
    return [id_of(top) for top in workspace.parents if any(os.path.lexists(top / name) for name in (".git", ".hg"))]


def _held_by(digest: str, files: dict[Path, str], fresh_in: Path | None, store: Store) -> set[Path]:
    """Those whose content a snapshot holds. `fresh_in` is the workspace, if the snapshot has only just read it."""
    listing, descriptors = store.listing(digest), own_descriptors()

    def is_held(path: Path, name: str) -> bool:
        with suppress(OSError):
            found, entry, contents = path.lstat(), listing[name], contents_of(listing, name)
            if entry.kind == "link":
                return os.readlink(path) == entry.content  # noqa: PTH115 (a Path would tidy the target)
            if contents and (found.st_size, found.st_mtime_ns) == (entry.size, entry.mtime_ns):
                is_fresh = bool(fresh_in and path == fresh_in / name)
                return is_fresh or _is_made_of(path, descriptors.get(found.st_ino), map(store.get, contents))
        return False

    return {path for path, name in files.items() if name in listing and is_held(path, name)}


def _is_made_of(path: Path, open_as: int | None, parts: Iterable[bytes | None]) -> bool:
    """Both are read: the store may have been damaged since, and an edit may keep a file's size and time."""
    offset = 0
    with reading(str(path), open_as) as read:
        for part in parts:
            if part is None or read(len(part), offset) != part:
                return False
            offset += len(part)
    return True
