"""An undo or a redo that is ready: to be previewed, and then carried out."""

import secrets
from contextlib import suppress

from filelock import FileLock

from .._disk import SCRATCH_FOLDER
from .._text import some_of
from ..exceptions import ConfigError
from ..journal import JournalFile, Past, PastSnapshot, Record
from ..snapshots import DAMAGED, UNKNOWN, Listing, Snapshots, check_the_store, damaged_stores, with_store
from ._announcements import announce, undo_lock_path, withdraw
from ._authors import AWAY, Authors
from ._databases import database_of
from ._home_copies import make_home_copies
from ._live_work import has_processes, make_way, refuse_to_disturb_work, running_programs, work_of_others
from ._moves import Move, MoveLog, Side, logs_of
from ._obstacles import EDITED, IN_THE_WAY, find_obstacles
from ._open_files import FileId, id_of
from ._overlap import working_in
from ._plan import UndoPlan
from ._playback import VERSIONS_FOLDER, play, stage
from ._recovery import note_what_is_found
from ._report import UndoReport, report_on
from ._spares import make_spares
from ._unsafe_disks import refuse_to_risk_replacing


class Undo:
    """Plays a log of moves that is on the disk: to finish an undo, or to take one back."""

    def __init__(self, log: MoveLog, side: Side, record: Record | None, *notes: str) -> None:
        """`record` is for the journal, unless it is there already."""
        log.refuse_to_cross_disks(side)
        refuse_to_risk_replacing(log, side)
        self.log, self.side, self.record, self.notes = log, side, record, list(notes)
        self.notes += _left_by_other_redos(log)
        self.is_repeat = False
        self._unmoved: set[str] = set()
        """Where the files are whose moves were left out of the log."""

    def preview(self) -> UndoReport:
        report = self._report(self.log.remaining(self.side), self._obstacles(False), self._obstacles(True))
        if names := running_programs(self.log.run_id, self._files_that_move()):
            report.running = names
            report.notes.append(f"Still running, so the undo must wait: {some_of(names)}.")
        if others := work_of_others(self.log.run_id, self.log.workspace):
            report.notes.append(f"Still running, so the undo must wait: {some_of(others)}.")
        elif has_processes(self.log.run_id) and not names:
            report.notes.append("An open Python has its variables set aside too. An open shell keeps its own.")
        return report

    def make_way(self) -> None:
        make_way(self.log.run_id, self.log.workspace, self._files_that_move())

    def _files_that_move(self) -> set[FileId]:
        names = {name for move in self.log.renames(self.side) for name in move.names}
        return {id_of(self.log.workspace / name) for name in {*names, *map(database_of, names)} if name}

    def _report(self, indexes: list[int], held: dict[int, str], held_even_so: dict[int, str]) -> UndoReport:
        report = report_on(self.log, self.side, indexes, held, held_even_so)
        report.notes[:0] = self.notes
        return report

    def _obstacles(self, overwrite: bool) -> dict[int, str]:
        found = find_obstacles(self.log, self.side, overwrite)
        return {index: why for index, why in found.items() if not overwrite or why != IN_THE_WAY}

    def carry_out(self, journal: JournalFile, overwrite: bool) -> UndoReport:
        """Waits for any other undo, since that may be moving the same files."""
        try:
            with FileLock(undo_lock_path(), mode=0o600):
                check_the_store()
                return self._carry_out(journal, overwrite)
        except OSError as error:
            raise ConfigError(
                f"The undo was cut short: {error.strerror} ({error.filename or journal.path}). Nothing is lost. "
                f"Mend that, and then ask for the same again. Until then do not delete {self.log.folder} or the "
                f"workspace's {SCRATCH_FOLDER}: your own files may be only there."
            ) from None

    def _carry_out(self, journal: JournalFile, overwrite: bool) -> UndoReport:
        log = self.log
        remaining, count = log.remaining(self.side), len(log.moves)
        paths = {str(log.workspace), *(record["workspace"] for record in journal.records if "workspace" in record)}
        problems = log.problems if self.side == "after" else {}
        arriving = (move.place(self.side) for move in log.renames(self.side))
        only_copies = [place.name for place in arriving if place and place.kind in ("left out", "unseen")]
        names = sorted({log.moves[index].name for index in remaining})
        begun = announce(paths, log.run_id, names, problems, only_copies)
        try:
            refuse_to_disturb_work(log.run_id, log.workspace)  # a call that begins from now on is held back
        except ConfigError:
            withdraw(begun)
            raise
        log.guard_the_homes_folder()
        self.notes += note_what_is_found(log)
        self.notes += make_spares(log, self.side, {*log.problems, *self._unmoved}, begun)
        if self.record:
            log.finished = None
            log.save()
            facts = {"moves": log.name, "side": self.side, "workspace": str(log.workspace)}
            journal.append(self.record | facts, sync=True)
        else:
            with suppress(OSError):
                journal.path.touch()  # other runs find those that worked beside them by this time
        failed = play(log, self.side, overwrite)
        uncopied = make_home_copies(log)
        hard = {index: why for index, why in failed.items() if overwrite or why not in (EDITED, IN_THE_WAY)}
        report = self._report(list({*remaining, *failed, *range(count, len(log.moves))}), failed, hard)
        left = report.failed | {change.moved_from or change.name: why for change, why in report.kept.items()}
        changed = [name for change in report.changes for name in (change.moved_from, change.name) if name]
        announce(paths, log.run_id, changed, left, only_copies, in_place_of=begun)
        log.finished = self.side
        log.save()
        for index in failed:
            if log.is_in_slot(move := log.moves[index]) and move.before:
                report.notes.append(f"{move.before.name} is for now at {log.slot_of(move)}")
        report.notes += [f"What was set aside is in {folder}" for folder in log.folders_set_aside()]
        if uncopied:
            report.notes.append(
                f"{some_of(uncopied, 20)} could not be copied to {log.folder} as well, so deleting "
                f"the workspace's {SCRATCH_FOLDER} would delete the only copy."
            )
        return report


def _left_by_other_redos(log: MoveLog) -> list[str]:
    """Once another undo has followed a redo, no command brings back what that left."""
    others = (other for other in logs_of(log.run_id, log.workspace) if other.name != log.name)
    redone = (other for other in others if other.finished == "before")
    left = [str(other.slot_of(move)) for other in redone for move in other.still_set_aside()]
    return [f"An earlier redo could not bring these back: {some_of(left, 20)}"] if left else []


class NewUndo(Undo):
    """An undo that has been worked out, and of which nothing is on the disk yet."""

    def __init__(self, past: Past, now: Listing, to: PastSnapshot, to_record: int, authors: Authors) -> None:
        self._snapshots, self._now = Snapshots(past.id, past.workspace), now
        self._target = authors.start
        in_sight = {entry.content for listing in (now, authors.start) for entry in listing.values()}
        files = ((name, entry) for name, entry in authors.versions if entry.kind == "file" and entry.size)
        self._versions = {entry.content: (name, entry) for name, entry in files if entry.content not in in_sight}
        self._plan = plan = UndoPlan(past.workspace, now, to.time, authors)
        for name in plan.lost:
            self._save_the_original_of(name)
        log = MoveLog(past.id, f"{to_record}-{secrets.token_hex(3)}", past.workspace)
        log.moves, log.problems, log.restore_points = plan.moves, plan.lost, [to.digest]
        record = {"type": "undo", "when": "undo", "to": to_record, "digest": to.digest}
        super().__init__(log, "after", record)
        if DAMAGED in plan.lost.values():
            self.notes += [f"What is left of a damaged store is kept in {path}" for path in damaged_stores()]
        for earlier in logs_of(past.id, past.workspace) if plan.lost else ():
            self.notes += [f"{move.name} is for now at {earlier.slot_of(move)}" for move in earlier.stranded()]
        in_sight |= self._versions.keys()
        if older := sorted({name for name, entry in authors.uncovered if entry.content not in in_sight}):
            self.notes.append(
                f"These look older than the run, which later changed or deleted them: {some_of(older, 20)}. They do "
                "not come back, but after the undo --recover writes them out."
            )
        if carried := plan.carried_along():
            self.notes.append(f"These were written since, and move along with their folder: {some_of(carried, 20)}")
        if unseen := plan.unseen():
            self.notes.append(f"Not looked into, so what is in them stays as it is: {some_of(unseen, 20)}")
        self.notes += [f"The run {other} has worked in this workspace too." for other in sorted(authors.other_runs)]
        working = (other for other in working_in(past.workspace) if other != past.id)
        self.notes += [f"The run {other} is working in this workspace now." for other in working]

    def _save_the_original_of(self, name: str) -> None:
        """It does not go back, and no later undo may reach it."""
        if (entry := self._target.get(name)) and entry.kind == "file":
            self._versions.setdefault(entry.content, (name, entry))

    def _obstacles(self, overwrite: bool) -> dict[int, str]:
        held = find_obstacles(self.log, "after", False, {} if overwrite else self._plan.kept)
        while copies := self._plan.last_copies(held):
            held = find_obstacles(self.log, "after", False, held | copies)
        return held

    def _carry_out(self, journal: JournalFile, overwrite: bool) -> UndoReport:
        assert self.record
        held, planned = self._obstacles(overwrite), self.log.moves
        if away := sorted(planned[index].name for index, why in held.items() if why == AWAY):
            raise ConfigError(
                f"Nothing was undone, since a disk has been mounted or unmounted where {some_of(away)} would be. "
                "Mount it as it was during the run, and ask again. If it is gone for good, add --force."
            )
        left = self._report(list(range(len(planned))), held, self._obstacles(True))
        if self.is_repeat and not left.changes:
            return left
        self.record["before"] = self._snapshots.keep(self._now)
        if self._target != self._snapshots.listing(self.record["digest"]):
            self.log.restore_points.append(self._snapshots.keep(self._target))
        taken = (record.get("digest") for record in journal.records if record["type"] in ("snapshot", "given"))
        self.log.history = list(dict.fromkeys(filter(None, taken)))
        self._unmoved = {place.name for index in held if (place := planned[index].before)}
        self.log.moves = []
        self.log.problems = left.failed | {change.name: why for change, why in left.kept.items()}
        try:
            for index, move in enumerate(planned):
                if index not in held:
                    self.log.add(move, "restored" if move.after else "set-aside")
                elif not move.before:
                    self._save_the_original_of(move.name)
                elif self._now[move.before.name].kind == "folder":  # it stays, but things may leave it
                    folder = move.before._replace(kind="folder")
                    self.log.add(Move(folder, folder._replace(mtime_ns=UNKNOWN)), "")
            saved = with_store(lambda store: stage(self.log, self._target, self._versions.values(), store))
        except (OSError, ConfigError) as error:
            raise ConfigError(f"Nothing was undone, since the files could not be made ready. {error}") from None
        self.notes = left.notes
        if saved:
            self.notes.append(
                f"Versions of {some_of(saved, 20)} that may be yours, and that were replaced or deleted since, are in "
                f"{self.log.folder / VERSIONS_FOLDER}"
            )
        report = super()._carry_out(journal, False)
        report.kept |= left.kept
        for change in left.kept:
            del report.failed[change.name]
        return report
