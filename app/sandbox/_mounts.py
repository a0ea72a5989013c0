"""What a bubblewrap sandbox is made of, and what code in it may do with the folders that it sees."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from .._disk import SCRATCH_FOLDER
from .._safe_disk import can_rename
from .._scan import birth_time
from ..config import home_folder, own_files_in, package_folders, private_places, shared_places

HOME = "/tmp/home"
PYTHON = Path("/run/surehand/python")
"""A link to the environment that code runs in, which the spawner makes wherever there is room."""
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/var/cache/fontconfig")
_READABLE_BY_ROOT = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS")


def isolation(network: bool) -> list[str]:
    flags = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    return [*flags, "--share-net"] if network else flags


def system_mounts() -> list[str]:
    flags = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--dir", HOME, "--tmpfs", str(PYTHON.parent)]
    for path in (*_SYSTEM, os.path.realpath("/etc/resolv.conf"), "/sys/devices/system/cpu"):
        flags += ["--symlink", str(Path(path).readlink()), path] if Path(path).is_symlink() else _read_only(path)
    return flags


def mounts(workspace: Path) -> list[str]:
    """Outer folders first, so that the innermost rule for a path is the one that holds."""
    readable, undone = _readable(workspace), _undo_folders(workspace)
    with suppress(OSError):  # so that a background job never sees it
        undos = home_folder() / "undo"
        if undone and not can_rename(workspace, undos if undos.is_dir() else home_folder()):
            undone[0].mkdir(0o700, parents=True, exist_ok=True)
    visible = [workspace, *readable, *map(Path, _SYSTEM)]
    hidden = [
        place
        for place in dict.fromkeys([*private_places(), *undone, *map(Path, _READABLE_BY_ROOT)])
        if os.path.exists(place) and place not in visible and _is_within(place, visible)  # noqa: PTH110
    ]
    layers = [(workspace, ["--bind", str(workspace), str(workspace)])]
    # A mount point cannot be renamed, so the folder of a hidden or read-only file cannot be swapped for another.
    guarded = [*hidden, *(path for path in readable if os.path.lexists(path) and os.path.realpath(path) == str(path))]
    holders = {folder for place in guarded for folder in place.parents if workspace in folder.parents}
    layers += [(folder, ["--bind", str(folder), str(folder)]) for folder in holders if not _is_within(folder, guarded)]
    layers += [(path, _read_only(path)) for path in readable]
    layers += [(p, ["--tmpfs", str(p)] if p.is_dir() else ["--ro-bind", "/dev/null", str(p)]) for p in hidden]
    ordered = [flag for _, flags in sorted(layers, key=lambda layer: len(layer[0].parts)) for flag in flags]
    sealed = [flag for place in (*filter(Path.is_dir, hidden), "/") for flag in ("--remount-ro", str(place))]
    return [*system_mounts(), *ordered, *sealed]


def private_in(workspace: Path) -> list[Path]:
    """What is hidden in the workspace, or is to be once it exists."""
    places = (place for place in (*private_places(), *_undo_folders(workspace)) if workspace in place.parents)
    readable = _readable(workspace)
    return [place for place in dict.fromkeys(places) if place not in readable]


def identity_of(place: Path) -> tuple[int, float | None] | None:
    """A mount hides one file or folder, and not another that later takes its name."""
    with suppress(OSError):
        return place.lstat().st_ino, birth_time(place)
    return None


def _readable(workspace: Path) -> list[Path]:
    opened = dict.fromkeys([*_python_folders(), *own_files_in(workspace), *shared_places()])
    return [path for path in opened if path != workspace]


def _undo_folders(workspace: Path) -> list[Path]:
    """Where the home is on another disk, this holds what undo set aside, and the files of an unfinished undo."""
    return [path for path in [workspace / SCRATCH_FOLDER / "undo"] if os.path.realpath(path) == str(path)]


def _is_within(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _python_folders() -> list[Path]:
    """The interpreter, its packages, our scripts, and the certificates that pip was told to trust."""
    certificates = [os.environ[name] for name in _CERTIFICATE_VARIABLES if os.environ.get(name)]
    interpreter = Path(sys.executable).resolve()
    prefixes: list[str | Path] = [sys.prefix, sys.base_prefix, Path(sys.base_prefix).resolve()]
    found = [*prefixes, interpreter, Path(__file__).parent, *package_folders(), *certificates]
    paths = [path for path in map(Path, found) if path.is_absolute()]
    outer = [*paths, *map(Path, _SYSTEM)]
    return [path for path in paths if not any(path != other and path.is_relative_to(other) for other in outer)]


def _read_only(path: str | Path) -> list[str]:
    return ["--ro-bind-try", str(path), str(path)]


def sandbox_can_access(mode: int, folder: Path) -> bool:
    """As `os.access`, but in the sandbox root has no more rights over a file than any other user."""
    if sys.platform == "win32" or os.geteuid() != 0:
        return os.access(folder, mode)
    status = folder.stat()
    if status.st_uid == 0:
        granted = status.st_mode >> 6
    elif status.st_gid in (os.getegid(), *os.getgroups()):
        granted = status.st_mode >> 3
    else:
        granted = status.st_mode
    return granted & mode == mode and os.access(folder, mode)


def ownership_advice(folder: Path) -> str:
    if sys.platform == "win32" or (uid := folder.stat().st_uid) == os.geteuid():
        return f"Change the permissions of {folder}, or use another workspace."
    try:
        owner = folder.owner()
    except KeyError:
        owner = str(uid)
    return f"{folder} belongs to the user {owner}. Run Surehand as that user, or work on a copy."
