"""Finds the other runs that work, or worked, in the same folders."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..config import home_folder
from ..exceptions import ConfigError
from ..journal import Past, is_held, path_of, stored_runs


def overlap(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _note_of(run_id: str) -> Path:
    """A line with the run's workspace, and one for each run that it has met. It is there while the run works."""
    return home_folder() / "working" / run_id


def start_working(run_id: str, workspace: Path) -> None:
    with suppress(OSError):
        (own := _note_of(run_id)).parent.mkdir(mode=0o700, exist_ok=True)
        own.write_text(json.dumps(str(workspace)) + "\n")
        for other in working_in(workspace):
            if other != run_id:
                _add_to_note(run_id, other)
                _add_to_note(other, run_id)


def _add_to_note(run_id: str, met: str) -> None:
    with suppress(FileNotFoundError), _note_of(run_id).open("a") as note:
        note.write(met + "\n")


def runs_met(run_id: str) -> list[str]:
    with suppress(OSError):
        return sorted(set(_note_of(run_id).read_text().splitlines()[1:]))
    return []


def stop_working(run_id: str) -> None:
    with suppress(OSError):
        _note_of(run_id).unlink()


def working_in(workspace: Path) -> list[str]:
    found = []
    for note in (home_folder() / "working").glob("*"):
        with suppress(OSError, ValueError):
            if overlap(workspace, Path(json.loads(note.read_text().partition("\n")[0]))):
                if is_held(path_of(note.name)):
                    found.append(note.name)
                elif path_of(note.name).exists():  # it was killed
                    note.unlink()
    return found


def unfinished_work_in(workspace: Path, except_for: str) -> Iterator[str]:
    """Other runs' calls and workflows. An undo could stop a workflow for good, with a file halfway through its steps.

    A call that waits for a person has done nothing yet, and is held back after an undo.
    """
    for run_id in set(working_in(workspace)) - {except_for}:
        with suppress(OSError, ConfigError):
            past = Past.read(path_of(run_id))
            turns = (track.turn for track in past.tracks.values() if track.turn)
            if any(call.state == "started" for turn in turns for call in turn.calls.values()):
                yield f"a call of the run {run_id}"
            if past.kind == "workflow":
                yield f"the workflow of the run {run_id}"


def runs_beside(past: Past, since: float) -> list[Past]:
    """The other runs that have been in this run's workspace, or in a folder above or below it, since a moment."""
    working, found = working_in(past.workspace), []
    for path in stored_runs():
        with suppress(OSError, ValueError, KeyError, ConfigError):
            if path.stem != past.id and (path.stem in working or path.stat().st_mtime >= since - 2):
                with path.open("rb") as journal:
                    began_in = Path(json.loads(journal.readline())["workspace"])
                if overlap(past.workspace, began_in) or not began_in.exists():
                    found.append(Past.read(path))
    return [other for other in found if overlap(past.workspace, other.workspace)]
