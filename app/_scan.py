"""Reads the state of every file in a workspace, and compares two such readings. It runs at each step of a plan."""

import ctypes
import os
import struct
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from stat import S_ISDIR

from ._disk import CACHE_FOLDERS, SCRATCH_FOLDER, TOOL_FOLDERS
from ._safe_disk import AT_FDCWD, libc

State = tuple[int, int, int, int, int]
"""Type and mode, size, modification time, change time and inode."""
Tree = dict[str, dict[str, State]]
"""By folder, as "" or "a/b/", and then by name. A folder that was not looked into is listed only in its parent."""

CLOCK_GRAIN_NS = 2_000_000_000
"""A file that changed more lately than this could change again and keep its times."""

_AT_SYMLINK_NOFOLLOW, _STATX_BTIME = 0x100, 0x800
_STATX_BYTES, _BTIME_OFFSET = 256, 80
_OVERLAYFS_SUPER_MAGIC = 0x794C7630

state_of = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def scan(root: Path, skipped: Iterable[Path] = (), recent: Tree | None = None) -> Tree:
    """Does not follow links, nor enter tools' own folders, skipped ones and those that cannot be read.

    With a `recent` scan it is much quicker, but misses an old file that was edited in place since.
    """
    tree: Tree = {}
    waiting, skipped, settled = [""], list(skipped), time.time_ns() - CLOCK_GRAIN_NS
    unwanted, skipped_inodes = names_below(root, skipped), _by_inode(skipped)
    while waiting:
        prefix = waiting.pop()
        path = f"{root}/{prefix}"
        with suppress(OSError):
            if not recent or prefix not in recent:
                tree[prefix] = _read_folder(path)
            elif (own := state_of(os.lstat(path))) == state_in(recent, prefix[:-1]) and own[3] < settled:
                tree[prefix] = recent[prefix]
            else:
                tree[prefix] = _read_folder_again(path, recent[prefix])
            folders = [name for name, state in tree[prefix].items() if S_ISDIR(state[0]) and name not in TOOL_FOLDERS]
            for name in folders:
                twin = skipped_inodes.get(tree[prefix][name][4])
                if prefix + name not in unwanted and not (twin and twin.samefile(path + name)):
                    waiting.append(f"{prefix}{name}/")
    tree.get("", {}).pop(SCRATCH_FOLDER, None)
    return tree


def _by_inode(paths: list[Path]) -> dict[int, Path]:
    """A container may have one of them under two paths."""
    found = {}
    for path in paths:
        with suppress(OSError):
            found[path.stat().st_ino] = path
    return found


def names_below(root: Path, paths: Iterable[Path]) -> set[str]:
    return {path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)}


def _read_folder(path: str) -> dict[str, State]:
    if os.stat in os.supports_dir_fd:  # so that the system does not walk the whole path again for each file
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            with suppress(FileNotFoundError):
                return {name: state_of(os.lstat(name, dir_fd=folder)) for name in os.listdir(folder)}  # noqa: PTH208
        finally:
            os.close(folder)
    return _read_folder_again(path, {})


def _read_folder_again(path: str, known: dict[str, State]) -> dict[str, State]:
    states, settled = {}, time.time_ns() - CLOCK_GRAIN_NS
    with os.scandir(path) as entries:
        for entry in entries:
            if (state := known.get(entry.name)) and state[4] == entry.inode() and state[3] < settled:
                states[entry.name] = state
            else:
                with suppress(FileNotFoundError):
                    states[entry.name] = state_of(os.lstat(entry.path))
    return states


def changes(before: Tree, after: Tree) -> Iterator[tuple[str, State | None]]:
    """Each name whose state differs, with its new state, or None if it is gone."""
    for prefix in before.keys() | after.keys():
        old, new = before.get(prefix, {}), after.get(prefix, {})
        if old != new:
            yield from ((prefix + name, None) for name in old.keys() - new.keys())
            yield from ((prefix + name, state) for name, state in new.items() if old.get(name) != state)


def state_in(tree: Tree, name: str) -> State | None:
    folder, slash, last = name.rpartition("/")
    return tree.get(folder + slash, {}).get(last)


def birth_time(path: Path) -> float | None:
    """When a file was made, if the disk keeps that. A rename keeps it, and a copy or an unpacked file does not."""
    with suppress(OSError, AttributeError):
        if sys.platform != "linux":
            return getattr(path.lstat(), "st_birthtime", None) or None
        found = ctypes.create_string_buffer(_STATX_BYTES)  # on Linux, os.stat does not give it
        failed = libc().statx(AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, found)
        if not failed and struct.unpack_from("I", found)[0] & _STATX_BTIME:
            seconds, nanoseconds = struct.unpack_from("qI", found, _BTIME_OFFSET)
            return float(seconds + nanoseconds / 1e9) or None
    return None


def lasting_birth_time(path: Path) -> float | None:
    """None on an overlay too, as in a container: there the first write to an old folder gives it a new time."""
    if sys.platform == "linux":
        found = ctypes.create_string_buffer(_STATX_BYTES)
        if libc().statfs(os.fsencode(path), found) or struct.unpack_from("l", found)[0] == _OVERLAYFS_SUPER_MAGIC:
            return None
    return birth_time(path)


class FileStates(Mapping[str, tuple[int, int, int]]):
    """The modification time, size and inode of all in a tree that is not a folder."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def __getitem__(self, name: str) -> tuple[int, int, int]:
        if not (state := state_in(self.tree, name)) or S_ISDIR(state[0]):
            raise KeyError(name)
        return state[2], state[1], state[4]

    def __iter__(self) -> Iterator[str]:
        for prefix, states in self.tree.items():
            yield from (prefix + name for name, state in states.items() if not S_ISDIR(state[0]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def written_since(self, before: "FileStates") -> set[str]:
        return {name for name, _ in changes(before.tree, self.tree) if name in self and self[name] != before.get(name)}

    def changed_since(self, before: "FileStates") -> set[str]:
        """Folders, modes and removals too. What happens in a folder is no change of the folder's own."""
        found = (name for name, _ in changes(before.tree, self.tree) if name.rpartition("/")[2] not in CACHE_FOLDERS)
        return {name for name in found if f"{name}/" not in self.tree or f"{name}/" not in before.tree}

    def entries_of(self, folder: str) -> list[str]:
        """Paths. That of a folder ends in a slash, here and in `folder`; the workspace itself is ""."""
        states = self.tree.get(folder, {})
        names = sorted(states.keys() - TOOL_FOLDERS)
        return [f"{folder}{name}/" if S_ISDIR(states[name][0]) else folder + name for name in names]

    def from_the_top(self) -> Iterator[str]:
        folders = deque([""])
        while folders:
            entries = self.entries_of(folders.popleft())
            folders += [entry for entry in entries if entry.endswith("/")]
            yield from entries

    def paths_of(self, name: str) -> list[str]:
        """Of the files with this name, in any folder."""
        return [folder + name for folder, states in self.tree.items() if name in states and folder + name in self]
