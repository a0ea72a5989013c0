"""The latest undos and redos of all runs, so that no agent goes on from a picture of the files that one made untrue."""

import json
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from .._disk import write_atomically
from .._text import some_of
from ..config import home_folder
from ..exceptions import ConfigError
from ..journal import Past, is_held, path_of
from ._moves import unfinished_log
from ._overlap import overlap

_KEPT, _NAMED = 200, 60


class Announcement(NamedTuple):
    workspace: str
    time: float
    changed: str
    left: str
    """The files that did not go back, each with why."""
    run_id: str = ""
    """The run that was undone or redone, whose history went along with the files."""
    only_copies: str = ""
    """What it put in place that no snapshot holds."""
    has_ended: bool = True


_LIST = TypeAdapter(list[Announcement])


def _path() -> Path:
    return home_folder() / "undos.json"


def undo_lock_path() -> Path:
    return home_folder() / "undo.lock"


def is_an_undo_under_way() -> bool:
    with suppress(OSError):
        return is_held(undo_lock_path())
    return False


def _read() -> list[Announcement]:
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(_path().read_bytes())
        return _LIST.validate_python(stored["undos"]) if stored["format"] == 1 else []
    return []


def announce(
    workspaces: Collection[str],
    run_id: str,
    changed: list[str],
    left: dict[str, str],
    only_copies: list[str],
    in_place_of: float = 0,
) -> float:
    """Under the lock that undos share. `workspaces` are the paths that one folder has had. Returns its time.

    An undo is announced as it begins, and again, in place of that, when it has ended.
    """
    reasons, now = some_of([f"{name} ({why})" for name, why in left.items()], _NAMED), time.time()
    facts = (some_of(changed, _NAMED), reasons, run_id, some_of(only_copies), bool(in_place_of))
    new = (Announcement(workspace, now, *facts) for workspace in workspaces)
    undos = [*(each for each in _read() if each.time != in_place_of), *new][-_KEPT:]
    try:
        _write(undos)
    except OSError:  # on a full disk, the names may be too much
        _write([each._replace(changed="", left="") for each in undos])
    return now


def withdraw(moment: float) -> None:
    with suppress(OSError):
        _write([each for each in _read() if each.time != moment])


def _write(undos: list[Announcement]) -> None:
    write_atomically(_path(), json.dumps({"format": 1, "undos": undos}).encode(), 0o600)


def undos_since(moment: float, workspaces: Collection[Path]) -> list[Announcement]:
    with suppress(OSError):
        if _path().stat().st_mtime > moment - 2:
            later = (each for each in _read() if each.time > moment)
            return [each for each in later if any(overlap(own, Path(each.workspace)) for own in workspaces)]
    return []


def half_undone_runs(workspace: Path) -> list[str]:
    latest, found = {each.run_id: each for each in undos_since(0, [workspace])}, []
    for run_id, announcement in latest.items():
        with suppress(OSError, ConfigError):
            if not announcement.has_ended and not is_held(path := path_of(run_id)) and unfinished_log(Past.read(path)):
                found.append(run_id)
    return found
