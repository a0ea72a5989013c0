"""Which files and folders other programs are using. They go by inode, since a container knows them by other paths."""

import os
import stat
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from .._safe_disk import is_deleted_but_open
from ._databases import is_sqlite

FileId = tuple[int, int]


class OpenFiles:
    def __init__(self, ignored_pids: Container[int]) -> None:
        import psutil

        self._is_held = {file: True for pid, file, _ in _locks() if pid not in ignored_pids}
        for pid in (pid for pid in psutil.pids() if pid not in ignored_pids):
            with suppress(psutil.Error, OSError):
                for path, is_held in _used_by(pid):
                    with suppress(OSError):
                        found = path.stat()
                        key = found.st_dev, found.st_ino
                        self._is_held[key] = is_held or self._is_held.get(key, False)

    def is_open(self, path: Path) -> bool:
        return _id_of(path) in self._is_held

    def is_held(self, path: Path) -> bool:
        """Open for writing, locked, or a program's working folder."""
        return self._is_held.get(_id_of(path), False)


def unfinished_files(pid: int) -> Iterator[str]:
    """The names of those that would vanish, or stay incomplete, if it were killed.

    A SQLite connection is often left open, and holds a lock whenever its file is not whole.
    """
    if sys.platform != "linux":  # elsewhere a file's mode of opening is not to be had
        return
    yield from _deleted_and_mapped(pid)
    changing = {inode for owner, (_, inode), is_exclusive in _locks() if owner == pid and is_exclusive}
    with suppress(OSError):
        for link, is_held in _used_by(pid):
            with suppress(OSError):
                found, path = link.stat(), link.readlink()
                if not stat.S_ISREG(found.st_mode):
                    continue
                has_a_name = found.st_nlink and not is_deleted_but_open(path.name)
                if (not has_a_name and found.st_size) or (
                    has_a_name and is_held and (found.st_ino in changing or not _is_a_connection(link, path))
                ):
                    yield path.name


def _is_a_connection(link: Path, path: Path) -> bool:
    """SQLite opens a file to read and write, and never moves its position. Code that copies one does."""
    position = (link.parent.with_name("fdinfo") / link.name).read_text().split()[1]
    return bool(link.lstat().st_mode & stat.S_IRUSR) and position == "0" and is_sqlite(path)


def _deleted_and_mapped(pid: int) -> set[str]:
    """But for libraries that were upgraded, and shared memory."""
    with suppress(OSError):
        maps = [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines()]
        gone = [(each[1], each[5]) for each in maps if each[-1].endswith(" (deleted)")]
        paths = {path for _, path in gone} - {path for mode, path in gone if "x" in mode}
        return {Path(path).name for path in paths if not path.startswith(("/dev/", "/memfd:", "/SYSV", "/["))}
    return set()


def _id_of(path: Path) -> FileId:
    with suppress(OSError):
        found = path.lstat()
        return found.st_dev, found.st_ino
    return -1, -1


def _used_by(pid: int) -> Iterator[tuple[Path, bool]]:
    import psutil

    if sys.platform != "linux":
        yield Path((process := psutil.Process(pid)).cwd()), True
        yield from ((Path(file.path), True) for file in process.open_files())
        return
    yield Path(f"/proc/{pid}/cwd"), True
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            yield link, bool(link.lstat().st_mode & stat.S_IWUSR)


def _locks() -> Iterator[tuple[int, FileId, bool]]:
    """Each with its process, and whether it is for writing. Linux lists those of every account."""
    with suppress(OSError):
        for line in Path("/proc/locks").read_text().splitlines():
            with suppress(ValueError):
                kind, pid, place = line.split()[-5:-2]
                major, minor, inode = place.split(":")
                yield int(pid), (os.makedev(int(major, 16), int(minor, 16)), int(inode)), kind == "WRITE"
