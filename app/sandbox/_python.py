"""The agent's Python, seen from outside: it keeps its variables, and its folder even across a restart."""

import json
import os
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ._backend import Backend
from ._persistent import JobResult, PersistentProcess
from ._process import Process, wait_for_any

_FOLDER, _ENVIRONMENT = b"\0folder ", b"\0environment "
_SET_ASIDE = (
    "An undo has moved the earlier variables and imports into the dict before_undo. "
    "Its functions now meet the files, folder and os.environ as the undo left them. "
    "A module that you import again still has what was set in it, even by undone work."
)
_STILL_THERE = "The variables of this tool could not be set aside, so it still has them, even from undone work."


class PersistentPython(PersistentProcess):
    """A job's report is empty if the code ran through, and otherwise names what it raised."""

    _environment = ""
    """The process's key for its os.environ, as the last job that the model knows of left it."""

    def saved_state(self) -> dict[str, Any]:
        state = super().saved_state()
        return state | {"environment": self._environment} if state and self._environment else state

    def _take_on(self, state: dict[str, Any], workspace: Path) -> None:
        super()._take_on(state, workspace)
        self._environment = state.get("environment", "")

    async def reset_for_an_undo(self) -> None:
        self._environment = ""
        await super().reset_for_an_undo()

    async def _return_to_folder(self, process: Process) -> None:
        if self._environment:
            await self._runs_through(process, f"__environments__.return_to({self._environment!a})")
        await super()._return_to_folder(process)

    def _start(self, backend: Backend, workspace: Path) -> Process:
        command = [backend.python, "-P", str(Path(__file__).with_name("_python_worker.py"))]
        return Process(backend, command, workspace, backend.environment(), self._output.feed)

    def _message(self, job: str) -> bytes:
        return json.dumps({"code": job, "marker": self._output.marker}).encode() + b"\n"

    def _assignment(self, inputs: Mapping[str, str]) -> str:
        return f"inputs = {dict(inputs)!a}"

    async def _enter(self, process: Process, folder: Path) -> bool:
        return await self._runs_through(process, f"__import__('os').chdir({str(folder)!a})")

    async def _start_over(self, process: Process, workspace: Path) -> str:
        if await self._runs_through(process, "__start_over__()"):
            return _SET_ASIDE
        return "" if process.exit_code.done() else _STILL_THERE

    async def _runs_through(self, process: Process, job: str) -> bool:
        report = await self._prepare(process, job)
        self._output.take()
        return report is not None and not report.partition(b"\0")[0]

    async def run(self, job: str, workspace: Path, timeout: float) -> JobResult:
        finished = await super().run(job, workspace, timeout)
        if finished.report is not None:
            finished.report, _, folder = finished.report.partition(_FOLDER)
            finished.report, _, environment = finished.report.partition(_ENVIRONMENT)
            self._environment = environment.decode()
            self._folder = Path(os.fsdecode(bytes.fromhex(folder.decode()))) if folder else self._folder
        return finished

    async def _interrupt(self, process: Process, report: Future[bytes], seconds: float) -> bool:
        if not process.interrupt():
            return False
        await wait_for_any([report, process.exit_code], seconds)
        process.end_children()
        return report.done() and b"\0threads" not in report.result()
