"""Reads a workspace's file without disturbing the program that Surehand runs in."""

import os
import re
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

Read = Callable[[int, int], bytes]
"""Takes a size and an offset."""
_FLOCK = struct.Struct("hhqqi0q")
_SHARED_MAP = re.compile(rb" .w.s \w+ \w+:\w+ (\d+)")
_to_close: list[BinaryIO] = []
_closing = threading.Lock()


def own_descriptors() -> dict[int, int]:
    """Those that this process has open, by inode."""
    found = {}
    with suppress(OSError):
        for path in Path("/dev/fd").iterdir():
            with suppress(OSError):
                found[os.fstat(int(path.name)).st_ino] = int(path.name)
    return found


def mapped_inodes() -> set[int]:
    """Of the files that a program writes through a memory map. Only its first write to a page sets their times."""
    found: set[int] = set()
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found.update(map(int, _SHARED_MAP.findall((path / "maps").read_bytes())))
    return found


@contextmanager
def reading(path: str, open_as: int | None) -> Iterator[Read]:
    """Closing any descriptor of a file drops all the process's locks on it, and SQLite relies on those.

    So a file that is open already, as `open_as`, is read through that descriptor.
    """
    if sys.platform != "win32" and open_as is not None and _can_read(open_as, path):

        def read_borrowed(size: int, offset: int) -> bytes:
            data = os.pread(open_as, size, offset)
            return data if _can_read(open_as, path) else b""  # another thread may have closed it

        yield read_borrowed
        return
    with opened(path) as file:

        def read(size: int, offset: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        yield read


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    file = open(path, "rb", opener=_open_plain_file)  # noqa: SIM115
    try:
        yield file
    finally:
        _close_once_unlocked(file)


def _close_once_unlocked(file: BinaryIO) -> None:
    """Another thread may have opened and locked it meanwhile. It then stays open until a later call."""
    with _closing:
        _to_close.append(file)
        for each in [each for each in _to_close if not _is_locked(each)]:
            each.close()
            _to_close.remove(each)


def _is_locked(file: BinaryIO) -> bool:
    """By any process, since only the first lock is told. Unlike F_GETLK, this sees our own too."""
    if sys.platform != "linux":
        return False
    import fcntl

    with suppress(OSError):
        lock = fcntl.fcntl(file, fcntl.F_OFD_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
        return bool(_FLOCK.unpack(lock)[0] != fcntl.F_UNLCK)
    return False


def read_in_parts(path: Path, size: int = 8_000_000) -> Iterator[bytes]:
    with reading(str(path), own_descriptors().get(path.lstat().st_ino)) as read:
        offset = 0
        while part := read(size, offset):
            yield part
            offset += len(part)


def _can_read(descriptor: int, path: str) -> bool:
    with suppress(OSError):
        if sys.platform != "win32" and os.path.samestat(os.fstat(descriptor), os.lstat(path)):
            os.pread(descriptor, 1, 0)
            return True
    return False


def _open_plain_file(path: str, flags: int) -> int:
    """A link or a pipe may have taken the file's place since the scan."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))
