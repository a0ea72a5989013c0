"""The agent's Python, seen from outside: it keeps its variables, and its folder even across a restart."""

import json
import os
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path

from ._backend import Backend
from ._persistent import JobResult, PersistentProcess
from ._process import Process, wait_for_any

_FOLDER = b"\0folder "
_STILL_THERE = "The variables of this tool could not be set aside, so it still has them, even from undone work."


class PersistentPython(PersistentProcess):
    """A job's report is empty if the code ran through, and otherwise names what it raised."""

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
            return "An undo has moved the earlier variables and imports into the dict before_undo."
        return "" if process.exit_code.done() else _STILL_THERE

    async def _runs_through(self, process: Process, job: str) -> bool:
        report = await self._prepare(process, job)
        self._output.take()
        return report is not None and not report.partition(b"\0")[0]

    async def run(self, job: str, workspace: Path, timeout: float) -> JobResult:
        finished = await super().run(job, workspace, timeout)
        if finished.report is not None:
            finished.report, _, folder = finished.report.partition(_FOLDER)
            self._folder = Path(os.fsdecode(bytes.fromhex(folder.decode()))) if folder else self._folder
        return finished

    async def _interrupt(self, process: Process, report: Future[bytes], seconds: float) -> bool:
        if not process.interrupt():
            return False
        await wait_for_any([report, process.exit_code], seconds)
        process.end_children()
        return report.done() and b"\0threads" not in report.result()
