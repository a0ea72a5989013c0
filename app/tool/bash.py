import errno
import os
import secrets
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Self

from pydantic import Field, PrivateAttr

from .._threads import in_thread
from .._tool_result import CLIResult
from ..approval import Access, permit
from ..exceptions import ToolError
from ..run import current_workspace, scratch_folder, shortened
from ..sandbox import JobResult, PersistentShell, as_text, exit_code_of, is_isolated, wait_for_any
from ._schema import argument, takes
from .base import BaseTool

__all__ = ["Bash"]

_NEW_SHELL = "A new shell has the folder and exported variables from before this command; jobs started with & ended."


def _description() -> str:
    shell = "PowerShell (this is Windows: do not use bash syntax)" if sys.platform == "win32" else "bash"
    return (
        f"Run a command in {shell}. It starts in the workspace; the folder and variables last between calls. "
        "Stdin is closed, so nothing interactive works. Returns stdout, stderr and any exit code but 0; long "
        "output is saved to a file."
    )


class Bash(BaseTool):
    """A shell that keeps its folder and variables between calls. On Windows it is PowerShell."""

    name: str = "bash"
    description: str = Field(default_factory=_description)
    parameters: dict[str, Any] | None = takes(
        "command",
        command=argument("string"),
        timeout=argument("number", "Seconds; default 120.", minimum=0.1, maximum=86_400),
        background=argument("boolean", "For servers and long jobs: returns at once, with a pid and a log file."),
        restart=argument("boolean", "First end all jobs and start a fresh shell."),
    )

    _session: PersistentShell = PrivateAttr(default_factory=PersistentShell)

    def normalize(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"command": ""} | arguments if arguments.get("restart") else arguments

    async def execute(
        self, command: str = "", restart: bool = False, timeout: float = 120, background: bool = False
    ) -> CLIResult:
        if "\0" in command:
            raise ToolError("A command cannot hold a NUL character. Write one with printf '\\0'.")
        if not command.strip() and not restart:
            raise ToolError("The command is empty.")
        await permit(Access("shell", command, is_isolated(), lambda: command))
        if restart:
            await self._session.close()
        if background:
            return await self._start_job(command)
        finished = await self._session.run(command, current_workspace(), timeout)
        return CLIResult(
            output=await shortened(finished.output), error=_failure(finished, timeout), system=_remark(finished)
        )

    def _saved_state(self) -> dict[str, Any]:
        return self._session.saved_state()

    def _restore_state(self, saved: dict[str, Any]) -> None:
        self._session.restore_state(saved, current_workspace())

    async def _reset_for_an_undo(self) -> None:
        await self._session.reset_for_an_undo()

    def fork(self) -> Self:
        twin = self.model_copy()
        twin._session = PersistentShell()
        return twin

    async def cleanup(self) -> None:
        await self._session.close()

    async def _start_job(self, command: str) -> CLIResult:
        writer, reader, whereabouts = await in_thread(_open_log)
        with reader:
            job = await self._session.start_job(command, current_workspace(), writer)
            ended = await wait_for_any([job.exit_code], 0.5)
            output = await shortened(as_text(reader.read()))
        if ended:
            code = job.exit_code.result()
            return CLIResult(output=output, error=f"The job ended at once, with exit code {code}." if code else None)
        started = f"Running as pid {job.pid} until you kill it or the task ends. {whereabouts}"
        return CLIResult(output=f"{started}\n{output}".strip())


def _open_log() -> tuple[BinaryIO, BinaryIO, str]:
    """Both ends are opened before the job starts, since it could put a link in the file's place."""
    try:
        log = scratch_folder() / f"job-{secrets.token_hex(3)}.log"
        if not shutil.disk_usage(log.parent).free:  # an empty file can often still be made
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return log.open("x+b", buffering=0), log.open("rb"), f"Its output goes to {log}"
    except OSError as error:
        lost = f"The workspace cannot keep its output ({error.strerror}): to read that later, redirect it to /tmp."
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log = Path(folder, "job.log")
        return log.open("x+b", buffering=0), log.open("rb"), lost


def _failure(finished: JobResult, timeout: float) -> str | None:
    if finished.timed_out:
        return (
            f"The command timed out after {timeout:g} s, and was stopped with all that it started. "
            "Pass a larger timeout, or background=true."
        )
    code = exit_code_of(finished)
    return f"The command ended with exit code {code}." if code else None


def _remark(finished: JobResult) -> str | None:
    if finished.exit_code is not None:
        return f"[The shell ended. {_NEW_SHELL}]"
    return "[This ran in a new shell: check your folder and variables.]" if finished.after_restart else None
