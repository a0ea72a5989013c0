"""A run as it is stored: what can be read of it, and done to it, with no agent. These calls block."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol, Self

from filelock import Timeout

from .._text import counted
from ..exceptions import ConfigError
from ..journal import History, JournalFile, Past, find_run, is_held, lock_for, path_of, read_records, stored_runs
from ..run import RunStatus
from ..snapshots import Gaps, check_the_store, damaged_stores, forget_runs
from ..undo import (
    Programs,
    Undo,
    UndoReport,
    has_had_an_undo,
    has_live_work,
    has_unlogged_undo,
    logs_of,
    plan_redo,
    plan_undo,
    recover,
    refuse_if_half_undone,
    undo_folder,
    unfinished_log,
)
from ._accepting import learn_from_acceptance
from ._labels import Labels


class CarryOut(Protocol):
    def __call__(self, changes_the_kept: bool) -> UndoReport: ...


@dataclass(frozen=True)
class StoredRun:
    path: Path

    @classmethod
    def find(cls, name: str) -> Self:
        """By its id, a part of that, or "last"."""
        return cls(find_run(name))

    @classmethod
    def with_id(cls, run_id: str) -> Self:
        """It need not exist yet."""
        if not re.fullmatch(r"\w[\w.-]{0,99}", run_id, re.ASCII) or run_id == "last":
            raise ConfigError(
                f"{run_id[:120]!r} cannot be a session's id. Use up to 100 ASCII letters, digits, _, . and -, "
                'starting with a letter or a digit, and not "last".'
            )
        return cls(path_of(run_id))

    @classmethod
    def newest_first(cls) -> list[Self]:
        return [cls(path) for path in reversed(stored_runs())]

    @property
    def id(self) -> str:
        return self.path.stem

    @property
    def exists(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    @property
    def is_running(self) -> bool:
        return is_held(self.path)

    def read(self) -> Past:
        return Past.read(self.path)

    def history(self, after: int = 0) -> History:
        return History(self.path, after)

    def labels(self) -> Labels:
        return Labels.read(self._labels_path)

    def label(self, **changes: str) -> None:
        self.labels().model_copy(update=changes).write(self._labels_path)

    @property
    def _labels_path(self) -> Path:
        return self.path.with_suffix(".labels.json")

    def summary(self) -> dict[str, Any]:
        """As `surehand runs --json` prints it."""
        try:
            past = self.read()
        except ConfigError as error:
            cause = str(error).replace(str(self.path), "It")
            return {"run_id": self.id, "status": "unreadable", "kind": "", "request": cause, "warnings": []}
        warnings = past.warnings
        if unfinished_log(past):
            warnings.append(f"An undo was cut short. To finish it: surehand undo {past.id}")
        return {
            "run_id": past.id,
            "status": "running" if self.is_running else past.status,
            "kind": past.kind,
            "request": (past.main.request if past.main else None) or "",
            "warnings": warnings,
            "began": datetime.fromtimestamp(past.began).astimezone().isoformat(timespec="seconds"),
            "workspace": str(past.workspace),
            "usage": asdict(past.usage),
        }

    @contextmanager
    def undoing(
        self, to_step: int | None, follow_up: bool, redo: bool, overwrite: bool, workspace: Path | None = None
    ) -> Iterator[tuple[Undo, CarryOut]]:
        """The undo, to look at, and a function that carries it out. Nothing else can open the run meanwhile."""
        with closing(JournalFile(self.path)) as journal:

            def plan() -> Undo:
                try:
                    if redo:
                        return plan_redo(journal, overwrite, workspace)
                    return plan_undo(journal, to_step, follow_up, workspace)
                except OSError as error:
                    raise ConfigError(
                        f"Nothing was changed: {error.strerror} ({error.filename}). Mend that, and ask again."
                    ) from None

            def carry_out(changes_the_kept: bool) -> UndoReport:
                undo.make_way()
                return (plan() if had_live_work else undo).carry_out(journal, changes_the_kept)

            had_live_work = has_live_work(self.id)
            undo = plan()
            yield undo, carry_out

    def recover(self, folder: Path) -> dict[Path, Gaps | None]:
        """Copies out the workspace as each undo and redo found it. Returns each copy, with what it lacks."""
        return recover(self.id, folder)

    @property
    def undo_was_cut_short(self) -> bool:
        return bool(unfinished_log(self.read()))

    def refuse_if_half_undone(self) -> None:
        if not self.is_running:  # an undo that is under way has not been cut short
            refuse_if_half_undone(self.read())

    def make_way_for_undo(
        self, to_step: int | None, follow_up: bool, redo: bool, overwrite: bool, workspace: Path | None = None
    ) -> None:
        """Before its tools are reset. Raises if the undo would be refused."""
        with self.undoing(to_step, follow_up, redo, overwrite, workspace) as (undo, _):
            pass  # the journal is let go first, since a program's end may add to it
        undo.make_way()
        check_the_store()  # their reset may take a snapshot

    def programs(self) -> Programs:
        return Programs(self.id, self.read().workspace)

    @property
    def has_had_an_undo(self) -> bool:
        return has_had_an_undo(self.id)

    def review(self, accept: bool) -> list[str]:
        """Settles a run that needs a review, as a success or a failure. Returns what the person should be told."""
        with closing(JournalFile(self.path)) as journal:
            if unfinished_log(past := Past(journal.records)):
                raise ConfigError(f"An undo of this run was cut short. Finish it first: surehand undo {self.id}")
            if (status := past.status) != RunStatus.NEEDS_REVIEW:
                raise ConfigError(f"The run {self.id} needs no review: its status is {status}.")
            journal.append({"type": "review", "accepted": accept}, sync=True)
        return learn_from_acceptance(self.read()) if accept else []

    def _delete(self, is_pruned: bool) -> str | None:
        """Why it was kept, if it was."""
        try:
            with lock_for(self.path).acquire(blocking=False):
                was_undone = self.has_had_an_undo
                try:
                    if unfinished_log(self.read()):
                        return f"An undo of {self.id} was cut short, so it was kept. To finish: surehand undo {self.id}"
                    was_undone = was_undone or has_unlogged_undo(read_records(self.path)[0])
                except ConfigError:
                    if any(not log.finished for log in logs_of(self.id, Path())):
                        return (
                            f"An undo of {self.id} was cut short and its journal is damaged, so it was kept. Copy out "
                            f"your files with `surehand undo {self.id} --recover DIR`, and then delete "
                            f"{undo_folder(self.id)}."
                        )
                if is_pruned and was_undone:
                    return (
                        f"{self.id} was kept, since it was undone, and only its snapshots may hold what the undo "
                        f"found. To delete it anyway: surehand runs --delete {self.id}"
                    )
                self.path.unlink()
        except Timeout:
            return f"{self.id} is running, and was kept."
        for companion in (self.path.with_suffix(".lock"), self._labels_path):
            with suppress(OSError):
                companion.unlink()
        return None


def delete_runs(runs: list[StoredRun], are_pruned: bool = False) -> list[str]:
    """Returns what the person should be told."""
    reasons = {run.id: run._delete(are_pruned) for run in runs}
    if deleted := [run_id for run_id, reason in reasons.items() if not reason]:
        forget_runs(deleted)
    set_aside = filter(Path.exists, map(undo_folder, deleted))
    return [
        *filter(None, reasons.values()),
        f"Deleted {counted(len(deleted), 'run')}. No workspace was touched.",
        *(f"What undo set aside stays in {folder} until you delete it." for folder in set_aside),
        *(
            f"{store} is a damaged store of snapshots. Delete it once you need to undo no run from before it."
            for store in damaged_stores()
        ),
    ]
