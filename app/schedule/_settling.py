"""Acts on how a firing's run stands: delivers its outputs or holds them back, counts failures, and writes alerts."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .._secrets import mask_secrets
from .._text import cut
from ..exceptions import ConfigError
from ..run import FINISHED, RunStatus
from ..session import Past, StoredRun, delete_runs
from ._alerts import alerts_for
from ._delivery import deliver
from ._places import arrival_folder, lock, workspace_of
from ._records import Firing, Schedule
from ._store import Store

KEPT_RUNS, _FORGOTTEN_AT_ONCE = 100, 20
WAITING = (RunStatus.NEEDS_REVIEW, RunStatus.NEEDS_INPUT)
_RETRY_SECONDS = 30


@dataclass(frozen=True)
class Settler:
    store: Store
    tell: Callable[[str], None]
    page: str | None = None
    """The web page's address, for links in alerts."""

    def has_news(self, firing: Firing) -> bool:
        """For an open one: a person has reviewed or resumed its run, or its delivery is due again."""
        stored = StoredRun.with_id(firing.run_id)
        is_due = firing.retry_at is not None and firing.retry_at <= time.time()
        return (is_due or _size(stored) != firing.journal_size) and not stored.is_running

    def settle(self, run_id: str, fault: str | None = None) -> None:
        """`fault` is what went wrong outside the journal. This blocks, and may be repeated."""
        if not (known := self.store.firing(run_id)):
            return
        with lock(f"{known.schedule_id}.settle"):
            firing, schedule = self.store.firing(run_id), self.store.schedule(known.schedule_id)
            if firing and schedule and firing.state != "closed":
                self._settle(schedule, firing, fault)
                self._forget_old_runs(schedule)

    def _settle(self, schedule: Schedule, firing: Firing, fault: str | None) -> None:
        before = firing.model_copy()
        past = _read_into(firing, fault)
        if past and firing.status == RunStatus.SUCCESS:
            self._deliver(schedule, firing, past)
        can_go_on = past and (firing.status not in FINISHED or firing.status in WAITING or firing.delivery_error)
        firing.state = "open" if can_go_on else "closed"
        with self.store.changing(schedule.id) as change:
            has_paused = _count_failures(change.schedule, firing, is_first=before.status is None)
            change.save(firing)
            for alert in alerts_for(change.schedule, before, firing, past, has_paused, self.page):
                change.add_alert(alert)
        if (firing.status, firing.delivery_error) != (before.status, before.delivery_error):
            detail = firing.delivery_error or firing.delivered_to or firing.error or ""
            self.tell(f"{schedule.name}: {firing.run_id}: {firing.status}. {detail}".splitlines()[0].strip())
        if has_paused:
            self.tell(f"{schedule.name} is paused. {change.schedule.paused}")

    def _deliver(self, schedule: Schedule, firing: Firing, past: Past) -> None:
        def remember(folder: Path) -> None:
            with self.store.changing(schedule.id) as change:
                change.save(change.firing(firing.run_id).model_copy(update={"delivered_to": str(folder)}))
            firing.delivered_to = str(folder)

        try:
            deliver(schedule, firing, past, remember)
            firing.delivery_error = firing.retry_at = None
        except OSError as error:
            firing.delivery_error = f"Cannot put the outputs in {schedule.out}: {error.strerror or error}."
            firing.retry_at = time.time() + _RETRY_SECONDS

    def _forget_old_runs(self, schedule: Schedule) -> None:
        """Their outputs stay. A run that waits for a person or for its delivery, or that one has undone, is kept."""
        at_rest = self.store.firings("open", "closed", of=schedule.id)[:-KEPT_RUNS]
        old = [each for each in at_rest if each.status not in WAITING and not each.delivery_error]
        old = [each for each in old if not StoredRun.with_id(each.run_id).has_had_an_undo]
        if len(old) >= _FORGOTTEN_AT_ONCE:
            delete_runs([run for each in old if (run := StoredRun.with_id(each.run_id)).path.exists()], are_pruned=True)
            gone = [each for each in old if not StoredRun.with_id(each.run_id).path.exists()]
            for firing in gone:
                delete_folders(firing)
            with self.store.changing(schedule.id) as change:
                for firing in gone:
                    change.forget(firing)


def delete_folders(firing: Firing) -> None:
    for folder in (workspace_of(firing.run_id), arrival_folder(firing.run_id)):
        shutil.rmtree(folder, ignore_errors=True)


def _read_into(firing: Firing, fault: str | None) -> Past | None:
    stored, past = StoredRun.with_id(firing.run_id), None
    firing.journal_size = _size(stored)
    try:
        past = stored.read() if stored.exists else None
    except ConfigError as damage:
        fault = fault or str(damage)
    outcome = past.main.outcome if past and past.main else None
    if past and (past.main or past.status == "undone") and not (fault and past.status == RunStatus.INTERRUPTED):
        firing.status, error = str(past.status), outcome.error if outcome else None
    else:
        firing.status, error, past = (
            RunStatus.FAILURE.value,
            fault or "It was stopped before it began, or deleted.",
            None,
        )
    firing.error = cut(mask_secrets(error), 2_000) if error else None
    firing.warnings = [cut(mask_secrets(text), 2_000) for text in (past.warnings if past else [])[:20]]
    firing.delivery_error = firing.retry_at = None
    return past


def _count_failures(schedule: Schedule, firing: Firing, is_first: bool) -> bool:
    """True if that has paused the schedule. Only a run's first end counts against it: later ones had a person."""
    if firing.status == RunStatus.SUCCESS:
        schedule.failures = 0
    elif is_first and firing.status not in (*WAITING, RunStatus.INTERRUPTED):
        schedule.failures += 1
        if schedule.failures >= schedule.max_failures and not schedule.paused:
            schedule.paused, schedule.next_due = f"Failures in a row: {schedule.failures}.", None
            return True
    return False


def _size(stored: StoredRun) -> int:
    with suppress(OSError):
        return stored.path.stat().st_size
    return 0
