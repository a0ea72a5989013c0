"""Remembers which folders have been workspaces, since the agent may have written anything in them.

A file in one is obeyed only if it is older than the workspace, or has content that the user trusted.
Each record is a small file in SUREHAND_HOME/trust, named by a hash of its path, so a look-up reads no list.
"""

import hashlib
import json
import os
import secrets
import shlex
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .._disk import links_and_target, write_atomically
from ._locations import home_dotfiles, home_folder, trust_folder

_FORMAT = 1
_SYSTEM_PROGRAMS = ("/usr", "/bin", "/sbin")


@dataclass(frozen=True)
class WorkspaceRecord:
    folder: Path
    since: int
    """When it first became one, in nanoseconds. What is older is the user's."""
    hidden: tuple[Path, ...] = ()
    """The home folder's dotfiles that it held then, which the agent never sees."""


_unsaved: dict[Path, WorkspaceRecord] = {}


def record_path(kind: str, path: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(os.path.normcase(path))).hexdigest()
    return trust_folder() / f"{kind}-{digest[:32]}.json"


def is_recorded(folder: Path) -> bool:
    record = record_path("workspace", folder)
    return record in _unsaved or os.path.lexists(record)


def record_workspace(folder: Path) -> None:
    """Raises OSError if the record cannot be saved. It then holds for this process alone."""
    record = record_path("workspace", folder)
    hidden = [path for path in home_dotfiles() if folder in path.parents and not path.is_symlink()]
    draft = record.with_suffix(f".{secrets.token_hex(6)}.tmp")
    try:
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with draft.open("x", encoding="utf-8") as file:
            # Files are stamped by a coarser clock than time.time_ns(), so the time is taken from a file.
            since = os.fstat(file.fileno()).st_mtime_ns
            json.dump({"format": _FORMAT, "folder": str(folder), "since": since, "hidden": [*map(str, hidden)]}, file)
        draft.replace(record)
    except OSError:
        _unsaved[record] = WorkspaceRecord(folder, time.time_ns(), tuple(hidden))
        with suppress(OSError):
            draft.unlink()
        raise


def forget_workspace(folder: Path) -> None:
    record_path("workspace", folder).unlink(missing_ok=True)


def _read_record(folder: Path) -> WorkspaceRecord | None:
    record = record_path("workspace", folder)
    try:
        fields = json.loads(record.read_bytes())
        return WorkspaceRecord(folder, int(fields["since"]), tuple(map(Path, fields["hidden"])))
    except OSError:
        return _unsaved.get(record)
    except (ValueError, KeyError, TypeError):
        return WorkspaceRecord(folder, 0)  # a damaged record vouches for nothing


def writable_parts(path: str | Path) -> dict[Path, WorkspaceRecord]:
    """What the agent could have replaced to change what `path` gives: the file itself, and each link on the way."""
    parts = {part: _workspace_of(part) for part in links_and_target(Path(path).absolute())}
    return {part: workspace for part, workspace in parts.items() if workspace}


def _workspace_of(path: Path) -> WorkspaceRecord | None:
    """The oldest one that holds the path, unless a folder between the two is closed to the agent."""
    closed, found = {*own_files(), Path(os.path.realpath(home_folder()))}, []
    for folder in (path, *path.parents):
        workspace = _read_record(folder)
        if workspace and not any(map(path.is_relative_to, workspace.hidden)):
            found.append(workspace)
        if folder in closed:
            break
    return min(found, key=lambda workspace: workspace.since, default=None)


@cache
def own_files() -> tuple[Path, ...]:
    """What Surehand itself runs on. The agent cannot write to these, even in a workspace that holds them."""
    prefixes: list[str | Path] = [sys.prefix, sys.base_prefix, Path(sys.prefix, "pyvenv.cfg")]
    python = [*prefixes, Path(sys.executable).parent, sys.executable]
    places = [*python, *package_folders(), Path(__file__).parents[1], *_SYSTEM_PROGRAMS]
    return tuple(dict.fromkeys(Path(os.path.realpath(place)) for place in places))


def own_files_in(workspace: Path) -> list[Path]:
    return [place for place in own_files() if workspace in place.parents and place.exists()]


def package_folders() -> list[str]:
    return [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]


def is_trusted(path: Path, content: bytes | None = None) -> bool:
    """Give the `content` that will be obeyed, if it has been read: the file may have changed since."""
    if not (parts := writable_parts(path)):
        return True
    try:
        if all(_predates(part, workspace) for part, workspace in parts.items()):
            return True
        return _trusted_digest(path) == _digest(path, content)
    except OSError:
        return False


def was_ever_trusted(path: Path) -> bool:
    return _trusted_digest(path) is not None


def trust(path: Path) -> None:
    """Trusts the file's present content. Raises OSError."""
    fields = {"format": _FORMAT, "file": str(path.absolute()), "sha256": _digest(path)}
    write_atomically(_file_record(path), json.dumps(fields).encode(), new_file_mode=0o600)


def why_untrusted(path: Path) -> str:
    return (
        f"{path.absolute()} is in a workspace, where the agent may have written it, and is new or changed. "
        f"Read it, and if it is yours run: {trust_command(path)}"
    )


def trust_command(path: Path) -> str:
    name = str(path.absolute())
    return f'surehand trust "{name}"' if os.name == "nt" else f"surehand trust {shlex.quote(name)}"


def planted_link(path: Path) -> str | None:
    """A complaint, if the way to a folder goes through a link that the agent may have aimed."""
    for part, workspace in writable_parts(path).items():
        if os.path.islink(part) and has_changed(part.lstat(), workspace):  # noqa: PTH114
            return (
                f"{part} is a new link in a workspace, so the agent may have made it. "
                f"Name the folder that it leads to, or run: {trust_command(workspace.folder)}"
            )
    return None


def has_changed(status: os.stat_result, workspace: WorkspaceRecord) -> bool:
    """No program can set st_ctime back. On Windows it is the time of creation, so st_mtime is needed there."""
    changed = max(status.st_ctime_ns, status.st_mtime_ns) if os.name == "nt" else status.st_ctime_ns
    return changed >= workspace.since


def _predates(path: Path, workspace: WorkspaceRecord) -> bool:
    # Renaming a folder puts old files in a new place, and changes only the folder's time.
    places = [path] if path.parent == workspace.folder else [path, path.parent]
    return not any(has_changed(place.lstat(), workspace) for place in places)


def _file_record(path: Path) -> Path:
    return record_path("file", Path(os.path.normpath(path.absolute())))


def _trusted_digest(path: Path) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(_file_record(path).read_bytes())["sha256"])
    return None


def _digest(path: Path, content: bytes | None = None) -> str:
    if content is not None:
        return hashlib.sha256(content).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
