"""Which files and folders other programs are using. They go by inode, since a container knows them by other paths."""

import os
import re
import stat
import sys
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from .._safe_disk import is_deleted_but_open, is_folder

FileId = tuple[int, int]


class OpenFiles:
    def __init__(self, ignored_pids: Container[int]) -> None:
        import psutil

        self._is_held = {file: True for pid, file in _locks() if pid not in ignored_pids}
        pids = [pid for pid in psutil.pids() if pid not in ignored_pids]
        self._mount_points = set(_mount_points(pids))
        for pid in pids:
            with suppress(psutil.Error, OSError):
                for path, is_held in _used_by(pid):
                    with suppress(OSError):
                        found = path.stat()
                        key = found.st_dev, found.st_ino
                        could_save_in_it = stat.S_ISDIR(found.st_mode) and pid != os.getpid()
                        self._is_held[key] = is_held or could_save_in_it or self._is_held.get(key, False)

    def is_open(self, path: Path) -> bool:
        return id_of(path) in self._is_held

    def is_held(self, path: Path) -> bool:
        """Open for writing or locked; or a folder that a program has open, works in, or has mounted a disk on."""
        is_mounted_on = (id_of(path.parent), path.name) in self._mount_points and is_folder(path)
        return is_mounted_on or self._is_held.get(id_of(path), False)


def unfinished_files(pid: int, moving: Container[FileId]) -> Iterator[str]:
    """The names of those that it could write to after they have moved, or that exist only while it has them open."""
    import psutil

    with suppress(OSError, psutil.Error):
        for link, is_held in _used_by(pid):
            with suppress(OSError):
                found, name = link.stat(), link.resolve().name
                is_memory = name.startswith("memfd:")  # such as PowerShell's compiled code
                has_no_name = found.st_size and not is_memory and (not found.st_nlink or is_deleted_but_open(name))
                if stat.S_ISREG(found.st_mode) and (
                    has_no_name or (is_held and (found.st_dev, found.st_ino) in moving)
                ):
                    yield name


def disks_inside(folder: Path) -> list[str]:
    """Where they are mounted, as "a/b/", or as "" for the folder itself."""
    import psutil

    with suppress(OSError):
        places = {Path(disk.mountpoint) for disk in psutil.disk_partitions(all=True)}
        inside = (place.relative_to(folder) for place in places if place.is_relative_to(folder))
        return sorted("".join(f"{part}/" for part in place.parts) for place in inside)
    return []


def id_of(path: Path) -> FileId:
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


def _mount_points(pids: list[int]) -> Iterator[tuple[FileId, str]]:
    """Each as its folder and name. Linux lets one of another namespace be moved, which takes the disk from it."""
    seen: set[int] = set()
    for pid in ("self", *pids):
        with suppress(OSError):
            if (namespace := Path(f"/proc/{pid}/ns/mnt").stat().st_ino) not in seen and seen:
                for line in Path(f"/proc/{pid}/mountinfo").read_bytes().splitlines():
                    place = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4])
                    folder, _, name = os.fsdecode(place).rpartition("/")
                    with suppress(OSError):
                        found = Path(f"/proc/{pid}/root{folder}").stat()
                        yield (found.st_dev, found.st_ino), name
            seen.add(namespace)


def _locks() -> Iterator[tuple[int, FileId]]:
    """Each with its process. Linux lists those of every account."""
    with suppress(OSError):
        for line in Path("/proc/locks").read_text().splitlines():
            with suppress(ValueError):
                pid, place = line.split()[-4:-2]
                major, minor, inode = place.split(":")
                yield int(pid), (os.makedev(int(major, 16), int(minor, 16)), int(inode))
