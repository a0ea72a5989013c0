"""Python or a shell as a lasting process, which takes one job at a time and is started again when it dies."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from .._threads import LoopSafeLock, in_thread
from ..exceptions import ToolError
from ..run import current_scope, run_context
from ._backend import Backend, backend_for
from ._bubblewrap import Bubblewrap, keep_sandboxes
from ._channel import Channel
from ._output import Output
from ._process import Process, wait_for_any

if TYPE_CHECKING:
    from ..undo import LiveWork

_HAS_THREADS = b"\0has threads"
_NOT_RUN = (
    "Not run: the user undid some of this conversation. Do not count on this tool's variables or its "
    "folder. Look at the files, and then call it again."
)


@dataclass
class JobResult:
    output: str
    report: bytes | None
    """None if the job did not come to its end."""
    timed_out: bool
    exit_code: int | None
    """Set if the process itself is gone."""
    after_restart: bool
    """An earlier process was lost, and no result has said so."""


class PersistentProcess(ABC):
    _offline = False

    def __init__(self) -> None:
        self._process: Process | None = None
        self._backend: Backend | None = None
        self._output = Output()
        self._workspace: Path | None = None
        self._folder: Path | None = None
        """Where the last job ended, as the process saw it: in a sandbox, the host may not have that folder."""
        self._lock = LoopSafeLock()
        self._unreported_restart = self._has_left_its_folder = False
        self._undo_news = ""
        """What an undo has made of its variables, until the model is told."""
        self._inputs: Mapping[str, str] | None = None
        self._has_threads = self._has_worked = False
        self._refused_turn: object = None
        self._watched_by: dict[Process, dict[str, LiveWork]] = {}
        """By the id of each run that has used it."""
        self._sandbox = ExitStack()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)()

    @abstractmethod
    def _start(self, backend: Backend, workspace: Path) -> Process: ...

    @abstractmethod
    def _message(self, job: str) -> bytes: ...

    @abstractmethod
    def _assignment(self, inputs: Mapping[str, str]) -> str:
        """A job that hands a workflow's inputs to later jobs, as data."""

    @abstractmethod
    async def _enter(self, process: Process, folder: Path) -> bool:
        """False if the folder is gone."""

    @abstractmethod
    async def _start_over(self, process: Process, workspace: Path) -> str:
        """After an undo. A variable may hold a file's only copy, so none is dropped. Says what became of them."""

    def saved_state(self) -> dict[str, Any]:
        """What the next process needs, to go on where this one is."""
        if not (self._workspace and self._folder):
            return {}
        is_inside = self._folder.is_relative_to(self._workspace)
        return {"folder": str(self._folder.relative_to(self._workspace) if is_inside else self._folder)}

    def restore_state(self, state: dict[str, Any], workspace: Path) -> None:
        """Code that was written for the earlier process must not run somewhere else."""
        if state:
            self._workspace = workspace
            self._take_on(state, workspace)
        elif self._has_worked and (not self._process or self._is_due_to_restart(self._process)):  # it was all undone
            self._take_on({"folder": "."}, workspace)

    def _take_on(self, state: dict[str, Any], workspace: Path) -> None:
        self._folder = Path(os.path.normpath(workspace / state["folder"]))

    async def _interrupt(self, process: Process, report: Future[bytes], seconds: float) -> bool:
        """Stops the job and keeps the process, if that can be done in the time."""
        return False

    async def run(self, job: str, workspace: Path, timeout: float) -> JobResult:
        async with self._lock:
            self._check_the_turn()
            if workspace != self._workspace:
                await self.close()
                self._backend = None
            await self._refuse_once_after_an_undo()
            if self._process and self._process.exit_code.done():
                await self._stop()
                self._unreported_restart = True
            after_restart, self._unreported_restart = self._unreported_restart, False
            if self._process is None:
                self._workspace, self._output, self._inputs = workspace, Output(), None
                self._backend = self._backend or backend_for(workspace, self._offline)
                self._process = self._start(self._backend, workspace)
                self._has_threads, self._has_worked, self._has_left_its_folder = False, True, True
                self._keep_the_sandbox(workspace)
            elif isinstance(self._backend, Bubblewrap):
                self._backend.hide_what_is_new()
            if self._has_left_its_folder:
                await self._return_to_folder(self._process)
            self._watch(self._process, self._is_busy)
            if (inputs := current_scope().inputs) is not None and inputs != self._inputs:
                await self._prepare(self._process, self._assignment(inputs))
                self._inputs = inputs
            process, report = self._process, self._output.next_report()
            channel = Channel(process.send)
            self._output.on_request = channel.feed
            self._note_work(process, True)
            process.send(self._message(job))
            try:
                in_time = await _wait([report, process.exit_code, channel.has_stopped], timeout, channel)
                if channel.stop:
                    raise channel.stop
            except BaseException:
                channel.cancel()
                await self._halt(process, report, 0.3)
                self._output.take()
                self._unreported_restart = self._process is None
                raise
            else:
                channel.cancel()
                if not in_time:
                    await self._halt(process, report, 2)
                elif process.exit_code.done():
                    await self._stop()
            finally:
                self._output.on_request = None
                self._has_threads = not report.done() or report.result().endswith(_HAS_THREADS)
                self._note_work(process, self._has_threads)
                await channel.close()
            exit_code = process.exit_code.result() if process.exit_code.done() else None
            reported = report.result().removesuffix(_HAS_THREADS) if report.done() else None
            return JobResult(self._output.take(), reported, not in_time, exit_code, after_restart)

    async def _refuse_once_after_an_undo(self) -> None:
        """With an empty or a later value, `rm -r ./$OUT` would delete other files. Its text cannot tell."""
        if is_due := bool(self._process and self._is_due_to_restart(self._process)):
            self._undo_news = await self._set_variables_aside()
        if is_due or self._undo_news:
            news, self._undo_news = self._undo_news, ""
            self._refuse(f"{_NOT_RUN} {news}".strip())

    async def reset_for_an_undo(self) -> None:
        """The next job takes its folder from the journal."""
        async with self._lock:
            self._undo_news = await self._set_variables_aside() or self._undo_news
            self._folder = None

    async def _set_variables_aside(self) -> str:
        if not (process := self._process) or not self._workspace or process.has_children():
            return ""
        resetting = asyncio.ensure_future(self._reset(process, self._workspace))
        try:
            return await asyncio.shield(resetting)
        except asyncio.CancelledError:  # stopping it midway would end the process
            self._undo_news = await resetting
            raise

    async def _reset(self, process: Process, workspace: Path) -> str:
        where = await self._start_over(process, workspace)
        if process.exit_code.done():
            await self._stop()
        await self._stop_watching(process)
        self._unreported_restart, self._has_left_its_folder, self._inputs = not where, True, None
        return where

    def _refuse(self, reason: str) -> NoReturn:
        """Also the later calls of the same reply, which were written before the model knew."""
        self._refused_turn = _current_turn()
        raise ToolError(reason)

    def _check_the_turn(self) -> None:
        if self._refused_turn and self._refused_turn == _current_turn():
            raise ToolError("Not run, since an earlier call of this reply was not.")

    def _keep_the_sandbox(self, workspace: Path) -> None:
        """A restart, or an undo, must not take the files in /tmp with it."""
        with self._sandbox:
            self._sandbox = keep_sandboxes(workspace)

    def _watch(self, process: Process, is_busy: Callable[[], bool], is_job: bool = False) -> None:
        """So that an undo knows of it."""
        watched, run = self._watched_by.setdefault(process, {}), run_context()
        if run and run.checkpoints and run.run.id not in watched and (pid := process.host_pid()):
            watched[run.run.id] = run.checkpoints.watch(pid, is_busy, is_job, process.depth)

    def _note_work(self, process: Process, may_be_at_work: bool) -> None:
        for work in self._watched_by.get(process, {}).values():
            work.note_work(may_be_at_work)

    def _is_busy(self) -> bool:
        process = self._process
        return bool(process and not process.exit_code.done() and (self._has_threads or process.has_children()))

    def _was_undone(self, process: Process) -> bool:
        return any(work.was_undone for work in self._watched_by.get(process, {}).values())

    def _is_due_to_restart(self, process: Process) -> bool:
        """After an undo, but not while that would end a program in the middle of its work."""
        return self._was_undone(process) and not self._is_busy()

    async def _end(self, process: Process) -> None:
        await process.stop()
        await self._stop_watching(process)

    async def _stop_watching(self, process: Process) -> None:
        for work in self._watched_by.pop(process, {}).values():
            await in_thread(work.note_end)

    async def _return_to_folder(self, process: Process) -> None:
        self._has_left_its_folder = False
        if (folder := self._folder) and folder != self._workspace and not await self._enter(process, folder):
            self._folder = None
            if process.exit_code.done():
                await self._stop()
            self._refuse(f"Not run: this tool was in {folder}, which is gone. Its next call is in the workspace.")

    async def _prepare(self, process: Process, job: str) -> bytes | None:
        report = self._output.next_report()
        process.send(self._message(job))
        try:
            await wait_for_any([report, process.exit_code], 60)
        except asyncio.CancelledError:
            self._unreported_restart = True
            await self._stop()  # or the late report would be taken for the next job's
            raise
        return report.result() if report.done() else None

    async def close(self) -> None:
        self._unreported_restart, self._folder = self._unreported_restart or self._process is not None, None
        self._undo_news = ""
        with self._sandbox:
            await self._stop()

    async def _halt(self, process: Process, report: Future[bytes], seconds: float) -> None:
        kept = False
        try:
            kept = await self._interrupt(process, report, seconds)
        finally:
            if not kept:
                await self._stop()

    async def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            # After an undo it returns to the same sandbox and its /tmp, even if the settings have changed.
            if not (self._was_undone(process) and isinstance(self._backend, Bubblewrap)):
                self._backend = None
            await self._end(process)


def _current_turn() -> object:
    work = current_scope().work
    return work and (work, getattr(work.owner, "current_step", None))


async def _wait(ends: list[Future[Any]], timeout: float, channel: Channel) -> bool:
    """Whether one of them came in time. The code's waits for a person, or for `llm.each`, do not count."""
    waits = [channel.excused, run.asking] if (run := run_context()) else []

    def now() -> float:
        return time.monotonic() - sum(wait.seconds for wait in waits)

    deadline = now() + timeout
    while not await wait_for_any(ends, timeout):
        if not channel.was_used or (timeout := deadline - now()) <= 0:
            return False
        timeout = max(timeout, 1 if any(wait.is_running for wait in waits) else 0)
    return True
