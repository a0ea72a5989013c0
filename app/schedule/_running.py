"""Takes one firing from wherever it stands to rest. Its journal is its checkpoint, so this can be cut off anywhere."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import Timeout

from .._encoding import printable
from ..config import LLMSettings, config, with_model
from ..exceptions import ConfigError
from ..run import BeforeCall, RunResult, outcome_of, scoped
from ..session import Setup, StandardSession, StoredRun, with_files
from ..workflow import load
from ._inputs import fill_workspace
from ._places import arrival_folder, lock, workspace_of
from ._records import Firing, Schedule
from ._settling import Settler
from ._store import Store

MAX_STARTS, _POLL_SECONDS = 20, 0.2


@asynccontextmanager
async def turn_of(schedule_id: str) -> AsyncIterator[None]:
    """The queue hands out one firing at a time. This also keeps out `schedule run`, and a server that was frozen."""
    held = lock(f"{schedule_id}.run")
    while not held.is_locked:
        try:
            held.acquire(blocking=False)
        except Timeout:
            await asyncio.sleep(_POLL_SECONDS)
    try:
        yield
    finally:
        held.release()


def model_of(schedule: Schedule) -> LLMSettings | None:
    name = schedule.model or os.environ.get("SUREHAND_MODEL")
    return (config.llm.get(name) or with_model(config.llm["default"], name)) if name else None


class FiringRun:
    """Use it within the schedule's turn."""

    def __init__(self, store: Store, settler: Settler, firing: Firing, before_call: BeforeCall | None = None) -> None:
        self._store, self._settler, self._firing, self._before_call = store, settler, firing, before_call
        self._stored = StoredRun.with_id(firing.run_id)

    async def carry_out(self, even_if_paused: bool = False) -> None:
        if not (schedule := await asyncio.to_thread(self._begin, even_if_paused)):
            return
        try:
            if self._firing.starts > MAX_STARTS:
                raise ConfigError(f"The run was cut off {MAX_STARTS} times, so it is not taken up again.")
            with scoped(repeats_saved_calls=schedule.is_repeatable):
                result = await self._run(schedule)
            fault = result.error if result.exception else None
        except Exception as error:
            fault = str(error) if isinstance(error, ConfigError) else outcome_of(error).error
        await asyncio.to_thread(self._settler.settle, self._firing.run_id, fault)

    def _begin(self, even_if_paused: bool) -> Schedule | None:
        with self._store.changing(self._firing.schedule_id) as change:
            self._firing = firing = change.firing(self._firing.run_id)
            if firing.state in ("open", "closed"):
                return None
            if must_wait := change.schedule.paused and not even_if_paused:
                firing.state, firing.turn = "new", firing.turn + 1
            else:
                firing.state, firing.starts = "running", firing.starts + 1
            change.save(firing)
        return None if must_wait else change.schedule

    async def _run(self, schedule: Schedule) -> RunResult:
        stored, workspace = self._stored, workspace_of(self._firing.run_id)
        while stored.exists and stored.is_running:  # noqa: ASYNC110 (a person has resumed it, in another process)
            await asyncio.sleep(_POLL_SECONDS)
        setup = Setup(self._settler.tell, model=model_of(schedule), remembers=False)
        session = StandardSession(
            setup.worker(bool(schedule.workflow)),
            stored,
            workspace=workspace,
            settings=_settings(schedule),
            before_call=self._before_call,
        )
        if await asyncio.to_thread(_has_begun, stored):
            return await session.resume()
        inputs, names = await asyncio.to_thread(self._prepare, schedule, workspace)
        if schedule.workflow:
            return await session.run_workflow(schedule.workflow, inputs)
        meant_for = f"This is a scheduled run, for {schedule.written(self._firing.due)}."
        return await session.send(with_files(f"{schedule.prompt}\n\n{meant_for}", names))

    def _prepare(self, schedule: Schedule, workspace: Path) -> tuple[dict[str, str], list[str]]:
        firing = self._firing
        self._stored.path.unlink(missing_ok=True)  # a start that was killed before it took up its task
        shutil.rmtree(workspace, ignore_errors=True)
        workspace.mkdir(parents=True)
        arrived = arrival_folder(firing.run_id) / Path(firing.file).name if firing.file else None
        workflow = load(Path(schedule.workflow))[0] if schedule.workflow else None
        filled = fill_workspace(workspace.resolve(), schedule, workflow, schedule.local(firing.due).date(), arrived)
        self._stored.path.parent.mkdir(mode=0o700, exist_ok=True)
        about = printable(arrived.name) if arrived else f"{schedule.local(firing.due):%Y-%m-%d %H:%M}"
        self._stored.label(title=f"{schedule.name}: {about}")
        return filled


def _has_begun(stored: StoredRun) -> bool:
    with suppress(FileNotFoundError):
        return b"\n" in stored.path.read_bytes() and (stored.read().main is not None or stored.has_had_an_undo)
    return False


def _settings(schedule: Schedule) -> dict[str, dict[str, Any]]:
    """Where the config has a limit too, the lower one holds."""
    limits = {
        name: min(own, getattr(config.limits, name) or own)
        for name in ("max_total_tokens", "max_cost", "max_seconds")
        if (own := getattr(schedule, name))
    }
    return {"limits": limits, "approvals": {"allow": [*config.approvals.allow, *schedule.allow]}}
