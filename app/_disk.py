"""Walking folders and replacing files."""

import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

SCRATCH_FOLDER = ".surehand"
CACHE_FOLDERS = frozenset({"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
INSTALLED_FOLDERS = frozenset({".venv", "node_modules"})
MADE_AGAIN = CACHE_FOLDERS | INSTALLED_FOLDERS
TOOL_FOLDERS = MADE_AGAIN | {SCRATCH_FOLDER, ".git", ".hg", ".svn"}
_MAX_LINKS = 40


def expanded(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` raises on a name such as "~$draft.docx", where no user is meant."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def links_and_target(path: Path) -> list[Path]:
    links: list[Path] = []
    reached, waiting = Path(path.anchor), list(path.parts[1:])
    while waiting and len(links) < _MAX_LINKS:
        name = waiting.pop(0)
        step = reached.parent if name == ".." else reached / name
        try:
            target = step.readlink()
        except (OSError, ValueError):
            reached = step
        else:
            links.append(step)
            waiting[:0] = target.parts  # an absolute target's first part starts afresh from the root
    return [*links, Path(os.path.realpath(path))]


def walk(root: Path, skipped: Iterable[Path] = ()) -> Iterator[os.DirEntry[str]]:
    """All below `root`, in order of name. Links are not followed, and tools' own folders are left out."""
    waiting, unwanted = [str(root)], set(map(str, skipped))
    while waiting:
        try:
            with os.scandir(waiting.pop()) as listing:
                entries = sorted(
                    (entry for entry in listing if entry.path not in unwanted), key=lambda entry: entry.name
                )
        except OSError:
            continue
        folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name not in TOOL_FOLDERS]
        waiting += [folder.path for folder in reversed(folders)]
        yield from (entry for entry in entries if not entry.is_dir(follow_symlinks=False))
        yield from folders


def walk_files(root: Path) -> Iterator[os.DirEntry[str]]:
    return (entry for entry in walk(root) if not entry.is_dir(follow_symlinks=False))


def write_atomically(path: Path, data: bytes, new_file_mode: int = 0o666) -> None:
    """After a crash or a full disk the file is whole, old or new. Its mode and links to it are kept."""
    path = path.resolve()
    old = path.stat() if path.exists() else None
    if old and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    if old and not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    mode = stat.S_IMODE(old.st_mode) if old else new_file_mode
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if old:
            with suppress(OSError, AttributeError):
                os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
