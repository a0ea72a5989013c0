"""Decides what a request to undo or redo means for a run, given the undos that its journal already has."""

from contextlib import suppress
from pathlib import Path

from .._disk import SCRATCH_FOLDER
from ..exceptions import ConfigError
from ..journal import JournalFile, Past, PastSnapshot, Record
from ..snapshots import Snapshots, differences
from ._authors import Authors, find_authors
from ._moves import MoveLog, undo_folder, undo_in_effect, unfinished_log
from ._obstacles import EDITED
from ._return_point import later_steps_tried_before, point_to_return_to
from ._undo import NewUndo, Undo
from ._workspace import past_in_workspace


def plan_undo(
    journal: JournalFile, steps_kept: int | None = None, follow_up: bool = False, workspace: Path | None = None
) -> Undo:
    past, records = past_in_workspace(journal, workspace), journal.records
    if log := (unfinished := unfinished_log(past)) or _log_with_stranded_files(past):
        last, problem = records[-1], "was cut short" if unfinished else "could not put every file back"
        if last["side"] == "after":
            return Undo(log, "after", None, f"The last undo {problem}. This finishes it.")
        taken_back = {name: value for name, value in records[last["to"]].items() if name not in ("n", "time", "crc")}
        return Undo(log, "after", taken_back, f"The last redo {problem}. This takes it back.")
    to, to_record = point_to_return_to(past, steps_kept, follow_up)
    now = Snapshots(past.id, past.workspace).look(reads_all=True)
    undo = NewUndo(past, now, to, to_record, find_authors(past, records, to, now))
    if steps_kept:
        for number in later_steps_tried_before(past, to, steps_kept):
            undo.notes.append(f"Step {number} was also tried before step {steps_kept} ended. What it did then stays.")
    if "moves" in records[-1]:
        try:
            MoveLog.read(past.id, records[-1]["moves"], past.workspace)
        except ConfigError as damage:
            undo.notes.append(str(damage))
    undo.is_repeat = bool((latest := undo_in_effect(records)) and latest["to"] == to_record)
    return undo


def _log_with_stranded_files(past: Past) -> MoveLog | None:
    """A new undo would not know where they are."""
    last = past.records[-1]
    if (last.get("when"), last.get("side")) in (("undo", "after"), ("redo", "before")):
        with suppress(ConfigError):
            log = MoveLog.read(past.id, last["moves"], past.workspace)
            return log if log.stranded() else None
    return None


def plan_redo(journal: JournalFile, overwrite: bool = False, workspace: Path | None = None) -> Undo:
    past, records = past_in_workspace(journal, workspace), journal.records
    last, undone = records[-1], undo_in_effect(records)
    if last.get("when") == "redo":
        if log := unfinished_log(past):
            return Undo(log, last["side"], None, "The last redo was cut short. This finishes it.")
        if (overwrite or not undone) and (again := _same_redo_again(past, records)):
            left = again.preview()
            if left.changes or left.kept or (left.failed and not undone):
                return again
    if not undone:
        problem = f"The last thing done to the run {past.id} was not an undo, so there is none to take back."
        if (folder := undo_folder(past.id)).exists():
            problem += f" What earlier undos set aside is in {folder}, or in the workspace's {SCRATCH_FOLDER}/undo."
        raise ConfigError(problem)
    if "moves" not in undone:
        return _redo_from_snapshots(past, undone)
    record = {"type": "undo", "when": "redo", "to": undone["n"] - 1, "digest": undone["before"]}
    log = MoveLog.read(past.id, undone["moves"], past.workspace)
    redo = Undo(log, "before", record)
    if undo_in_effect(records[: undone["n"] - 1]):
        redo.notes.append("An earlier undo still stands. To take that back too, redo again.")
    return redo


def _same_redo_again(past: Past, records: list[Record]) -> Undo | None:
    """For the files that the last redo kept, or could not bring back."""
    last = records[-1]
    with suppress(ConfigError):
        if "moves" not in (undone := records[last["to"]]):
            return _redo_from_snapshots(past, undone)
        return Undo(MoveLog.read(past.id, last["moves"], past.workspace), last["side"], None)
    return None


def _redo_from_snapshots(past: Past, undone: Record) -> Undo:
    """An undo by the first release kept no log. It is taken back by going to the snapshot from just before it."""
    snapshots = Snapshots(past.id, past.workspace)
    now = snapshots.look(reads_all=True)
    before, after = snapshots.listing(undone["before"]), snapshots.listing(undone["digest"])
    authors = Authors(before, differences(before, after), dict.fromkeys(differences(after, now), EDITED))
    to = PastSnapshot(undone["n"], undone["before"], "undo", [], undone["time"], undone["time"], 0)
    redo = NewUndo(past, now, to, undone["n"] - 1, authors)
    assert redo.record
    redo.record["when"] = "redo"
    return redo
