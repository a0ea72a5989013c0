from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar, Self

from pydantic import Field, PrivateAttr

from .._tool_result import CLIResult
from ..approval import Access, permit
from ..prompt import CODE_API
from ..run import current_workspace, shortened
from ..sandbox import JobResult, PersistentPython, is_isolated
from ._schema import argument, takes
from .base import BaseTool

__all__ = ["PythonExecute"]

_WORTH_NAMING = ("pandas", "numpy", "matplotlib", "openpyxl", "docx", "pptx", "pypdf")
_GONE = "Python was restarted: earlier variables and imports are gone."


@cache
def _description() -> str:
    installed = ", ".join(name for name in _WORTH_NAMING if find_spec(name))
    return (
        "Run Python in the workspace. Variables and imports last between calls. Returns stdout, stderr, the last "
        "expression's value and any traceback; long output is saved to a file. There is no input() and no "
        "display: save charts to files." + (f" Installed: {installed}." if installed else "") + CODE_API
    )


class PythonResult(CLIResult):
    """Also reads like a dict with the keys `observation` and `success`."""

    def __getitem__(self, key: str) -> Any:
        return {"observation": str(self), "success": not self.error}[key]

    def __contains__(self, key: str) -> bool:
        return key in ("observation", "success")

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class PythonExecute(BaseTool):
    """Runs Python in a process that keeps its variables between calls, in the sandbox if there is one."""

    name: str = "python_execute"
    description: str = Field(default_factory=_description)
    parameters: dict[str, Any] | None = takes(
        "code",
        code=argument("string"),
        timeout=argument("number", "Seconds; default 120.", minimum=0.1, maximum=86_400),
    )

    _runs_code: ClassVar[bool] = True
    _session: PersistentPython = PrivateAttr(default_factory=PersistentPython)

    async def execute(self, code: str, timeout: float = 120) -> PythonResult:
        await permit(Access("python", code, is_isolated(), lambda: code))
        finished = await self._session.run(code, current_workspace(), timeout)
        return PythonResult(
            output=await shortened(finished.output),
            error=_failure(finished, timeout),
            system=_remark(finished),
        )

    def _saved_state(self) -> dict[str, Any]:
        return self._session.saved_state()

    def _restore_state(self, saved: dict[str, Any]) -> None:
        self._session.restore_state(saved, current_workspace())

    async def _reset_for_an_undo(self) -> None:
        await self._session.reset_for_an_undo()

    def fork(self) -> Self:
        twin = self.model_copy()
        twin._session = PersistentPython()
        return twin

    async def cleanup(self) -> None:
        await self._session.close()


def _remark(finished: JobResult) -> str | None:
    return f"[Before this call, {_GONE}]" if finished.after_restart else None


def _failure(finished: JobResult, timeout: float) -> str | None:
    if finished.timed_out:
        state = "Variables are kept." if finished.exit_code is None else _GONE
        return (
            f"The code timed out after {timeout:g} s, and was stopped with all its child processes. {state} "
            "Pass a larger timeout, or do less in one call."
        )
    if finished.report is None:
        return f"The Python process died with exit code {finished.exit_code}. {_GONE}"
    return f"The code raised {finished.report.decode()}." if finished.report else None
