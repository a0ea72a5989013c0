"""Changes to files that neither replace anything nor pass through a link. Undo makes no others.

Paths are absolute. Only the last name of one may be a link, and then the link itself is meant.
"""

import ctypes
import errno
import os
import re
import secrets
import shutil
import stat
import struct
import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from ._safe_reading import read_in_parts

AT_FDCWD = -100
_LINUX_RENAME_NOREPLACE, _MACOS_RENAME_EXCL = 1, 4
_FS_IOC_FSGETXATTR, _FSXATTR_BYTES, _PROJECT_OFFSET = 0x801C581F, 28, 12
_FS_IOC_GET_ENCRYPTION_POLICY_EX, _POLICY_BYTES = 0xC0096616, 24
_HELD_BY_THE_DISK = re.compile(r"(^|/)\.(fuse_hidden|nfs)[0-9a-f]{16,}$")
_DESCRIPTORS = Path("/proc/self/fd")


@cache
def libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)  # noqa: PTH112, PTH114 (a Path raises in a closed folder)


def total_size(top: Path) -> int:
    size, waiting = 0, [top]
    while waiting:
        with suppress(OSError):
            if stat.S_ISDIR((found := (path := waiting.pop()).lstat()).st_mode):
                waiting += path.iterdir()
            else:
                size += found.st_size
    return size


def refuse_links(path: Path) -> None:
    if os.path.realpath(path.parent) != str(path.parent):
        raise OSError(errno.ELOOP, "a link now stands where its folder was", str(path))


@contextmanager
def pinned(path: Path, make_folders: bool = False) -> Iterator[Path]:
    """The path to use instead. On Linux it stays in its folder even if a link takes that folder's name meanwhile."""
    refuse_links(path)
    if sys.platform != "linux" or not _DESCRIPTORS.is_dir():
        if make_folders:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield path
        return
    flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
    folder = os.open("/", flags)
    try:
        for name in path.parent.parts[1:]:
            if make_folders and not os.access(name, os.F_OK, dir_fd=folder):
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
            outer, folder = folder, os.open(name, flags, dir_fd=folder)
            os.close(outer)
        yield _DESCRIPTORS / str(folder) / path.name
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        os.close(folder)


def rename(source: Path, target: Path, source_is_private: bool = False, may_go_by_a_look: bool = True) -> None:
    """Raises FileExistsError if the target's name is taken. Nobody else writes to the name of a private source.

    With no exclusive rename and no hard link, only a look tells that the name is free, and it may be out of date.
    A folder can take the place of nothing but an empty one.
    """
    with pinned(source) as old, pinned(target, make_folders=True) as new:
        if _rename_exclusively(old, new):
            return
        if not is_folder(old) and _hard_link(old, new):  # a second name is never made over another either
            if source_is_private:
                old.unlink()
                return
            new.unlink()  # the old name may be another file's by now, so this only showed that it can come back
        elif not is_folder(old) and not may_go_by_a_look:
            raise OSError(errno.ENOTSUP, "this disk cannot move it without the risk of replacing a file")
        if os.path.lexists(new):
            raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
        old.rename(new)


def _rename_exclusively(source: Path, target: Path) -> bool:
    """False where the system or the disk has no such call, as on NFS."""
    old, new = os.fsencode(source), os.fsencode(target)
    if sys.platform == "win32":
        source.rename(target)
        return True
    if hasattr(libc(), "renameat2"):
        failed = libc().renameat2(AT_FDCWD, old, AT_FDCWD, new, _LINUX_RENAME_NOREPLACE)
    elif hasattr(libc(), "renamex_np"):
        failed = libc().renamex_np(old, new, _MACOS_RENAME_EXCL)
    else:
        return False
    if failed and (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code))
    return not failed


def _hard_link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:  # the disk's own answer, where a look at the name may get one from a cache
        raise
    except OSError:
        return False
    if target.is_symlink() and not source.is_symlink():  # as a pool of disks may make in its stead
        target.unlink()
        return False
    return True


def folded(name: str) -> str:
    """Many disks take names that differ only in case, or in the form of their accents, as one."""
    return unicodedata.normalize("NFD", name).casefold()


def moves_may_replace(folder: Path) -> bool:
    """Whether its disk has neither an exclusive rename nor hard links. Then only a look tells that a name is free."""
    first, second = (folder / f".trial-{secrets.token_hex(8)}" for _ in range(2))
    try:
        first.touch(0o600, exist_ok=False)
        return not _rename_exclusively(first, second) and not _hard_link(first, second)
    finally:
        for path in (first, second):
            with suppress(OSError):
                path.unlink()


def kind_of_disk(device: int) -> str:
    """Such as ext4, nfs4 or fuse.rclone. Only Linux tells."""
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
                return line.partition(" - ")[2].split()[0]
    return ""


def is_deleted_but_open(name: str) -> bool:
    """FUSE and NFS keep such a file under a name of their own, and delete it when it is closed, whatever its name."""
    return bool(_HELD_BY_THE_DISK.search(name))


def sync(folder: Path, whole_disk: bool = False) -> None:
    """So that a power cut does not take back the changes to it. Only Linux can sync a whole disk."""
    with suppress(OSError, AttributeError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            libc().syncfs(descriptor) if whole_disk and sys.platform == "linux" else os.fsync(descriptor)
        finally:
            os.close(descriptor)


def can_rename(first: Path, second: Path) -> bool:
    """Two mounts of one disk have the same device. Linux refuses a rename between them before it looks for the file."""
    absent = f".absent-{secrets.token_hex(8)}"
    try:
        (first / absent).rename(second / absent)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return False
    return first.stat().st_dev == second.stat().st_dev and _compartment_of(first) == _compartment_of(second)


def _compartment_of(folder: Path) -> bytes:
    """A folder with a quota or an encryption key of its own takes no file by a rename from outside."""
    attributes = ctypes.create_string_buffer(_FSXATTR_BYTES)
    policy = ctypes.create_string_buffer(struct.pack("Q", _POLICY_BYTES) + bytes(_POLICY_BYTES))
    if sys.platform == "linux":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            libc().ioctl(descriptor, ctypes.c_ulong(_FS_IOC_FSGETXATTR), attributes)
            libc().ioctl(descriptor, ctypes.c_ulong(_FS_IOC_GET_ENCRYPTION_POLICY_EX), policy)
            os.close(descriptor)
    return attributes.raw[_PROJECT_OFFSET : _PROJECT_OFFSET + 4] + policy.raw


@contextmanager
def drafts() -> Iterator[Callable[[Path], Path]]:
    """Gives each new file a random name to be written under, and its own name once all of them are whole.

    After an error the drafts are deleted. Nothing else ever is.
    """
    targets: dict[Path, Path] = {}

    def draft_of(target: Path) -> Path:
        draft = target.with_name(f".draft-{secrets.token_hex(8)}")
        targets[draft] = target
        return draft

    try:
        yield draft_of
        for draft, target in targets.items():
            rename(draft, target, source_is_private=True)
    except BaseException:
        for draft in targets:
            with suppress(OSError, RecursionError), pinned(draft) as path:
                shutil.rmtree(path) if is_folder(path) else path.unlink()
        raise


def copy(source: Path, target: Path) -> None:
    """A file, link or folder, with its modes and times. A part of it never has the target's name."""
    with drafts() as draft_of, pinned(source) as old, pinned(draft_of(target), make_folders=True) as new:
        _copy(old, new)


def _copy(source: Path, target: Path) -> None:
    found = source.lstat()
    if stat.S_ISDIR(found.st_mode):
        target.mkdir(mode=0o700)
        for child in source.iterdir():
            _copy(child, target / child.name)
    elif stat.S_ISLNK(found.st_mode):
        shutil.copyfile(source, target, follow_symlinks=False)
    elif stat.S_ISREG(found.st_mode):  # `shutil` would drop the locks that this process has on it
        with open(target, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(read_in_parts(source))
    else:
        raise OSError(errno.EINVAL, "Not a regular file", str(source))
    with suppress(OSError, AttributeError):  # or root would come to own what it copies
        os.lchown(target, found.st_uid, found.st_gid)
    try:
        shutil.copystat(source, target, follow_symlinks=False)
    except OSError:  # some cloud drives fail when asked for extended attributes
        shutil.copymode(source, target, follow_symlinks=False)
        os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns), follow_symlinks=False)
