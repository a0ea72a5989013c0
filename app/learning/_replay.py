"""Runs a workflow on one set of data, in a scratch folder, with no repairs."""

import json
import re
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from .._secret_store import secret_names
from .._threads import in_thread
from ..agent import BaseAgent, ToolCallAgent, close_fork, fork
from ..config import changed_settings
from ..exceptions import ToolError
from ..flow import PlanningFlow, replay_workflow, validate_plan
from ..hook import Hook, NextTool
from ..plan import Call, PlanStepStatus, Step
from ..run import Run, RunStatus, current_scope, scoped
from ..sandbox import is_isolated
from ..schema import ToolCall
from ..tool import ToolResult
from ..workflow import Workflow, text_of
from ._judgements import RecordedJudgements
from ._outputs import ANSWER, Output, outputs_of, steady

Files = dict[str, bytes]
MayRepeat = Callable[[str, str], Awaitable[bool]]

_FILE_TOOLS = ("file_saver", "str_replace_editor", "file_search")
_LOCAL_TOOLS = (*_FILE_TOOLS, "python_execute", "bash", "read_result", "terminate")
_USES_THE_NETWORK = re.compile(
    r"\b(requests|urllib\.request|urlopen|httpx|smtplib|socket|boto3|psycopg|pymysql"
    r"|curl|wget|ssh|scp|rsync|git push|pip3? install)\b|read_\w+\(f?['\"]https?://"
    rf"|(?<![\w.])tools(\.|\[['\"])(?!{'|'.join(_LOCAL_TOOLS)})"
)


@dataclass(frozen=True)
class Sample:
    """One set of data for a workflow."""

    files: Files
    values: dict[str, str]
    stand_ins: Files = field(default_factory=dict)
    """What the steps that are not run would have made."""
    restore: Callable[[str], str] | None = None
    """For changed data: gives a text the names back that it would have had."""
    swap: Callable[[str], str] | None = None
    """The opposite of `restore`, where names have changed places."""


@dataclass
class Replay:
    files: Files
    outputs: dict[str, Output]
    error: str | None
    failed_step: int
    doubts: list[str]
    """Its reasons for a review."""
    skipped: dict[int, str]
    """The steps that were not run, each with the reason."""


class Replayer:
    def __init__(self, agents: Mapping[str, BaseAgent], may_repeat: MayRepeat, has_a_model: bool) -> None:
        self._agents, self._may_repeat, self._has_a_model = agents, may_repeat, has_a_model
        self._may_run_code: bool | None = True if is_isolated() else None
        self._repeated: set[str] = set()
        self.judgements = RecordedJudgements()

    async def validate(self, workflow: Workflow, values: dict[str, str]) -> None:
        """Raises `ConfigError`."""
        flow = PlanningFlow(self._agents)
        await validate_plan(workflow.plan(values, "trial"), self._agents, flow.get_executor, can_ask_a_model=True)

    async def replay(self, workflow: Workflow, sample: Sample, may_go_out: bool = False) -> Replay:
        """Unless `may_go_out`, nothing outside the folder is touched, and the sandbox's network is off."""
        plan = workflow.plan(sample.values, "trial")
        reasons = {
            at: await self._reason_to_skip(workflow, sample.values, at, step, may_go_out)
            for at, step in enumerate(plan.steps)
        }
        skipped = {at: reason for at, reason in reasons.items() if reason}
        for at in list(skipped):
            if plan.steps[at].produces and not made_by(plan.steps[at], sample.stand_ins):
                later = (other for other in range(len(plan.steps)) if at in plan.builds_on(other))
                skipped |= {other: f"it needs the files of step {at + 1}" for other in later if other not in skipped}
        outside = {at for at, step in enumerate(plan.steps) if at not in skipped and reaches_outside(step)}
        borrowed: set[str] = set()
        with tempfile.TemporaryDirectory(prefix="surehand-", ignore_cleanup_errors=True) as name:
            folder = Path(name).resolve()  # noqa: ASYNC240
            await in_thread(lambda: _lay(folder, sample.files))

            def skip(index: int) -> bool:
                if index in skipped:
                    borrowed.update(files := made_by(plan.steps[index], sample.stand_ins))
                    _lay(folder, files)
                return index in skipped

            async with AsyncExitStack() as closing:
                agents = {key: fork(agent) for key, agent in self._agents.items()}
                for key, agent in agents.items():
                    agent.hooks = [_StaysInside(outside), *agent.hooks]
                    closing.push_async_callback(close_fork, agent, self._agents[key])
                closing.enter_context(changed_settings({} if outside else {"sandbox": {"network_enabled": False}}))
                await closing.enter_async_context(Run(workspace=folder, on_event=lambda event: None))
                closing.enter_context(scoped(around_judging=self.judgements.for_data(sample.restore, sample.swap)))
                bare = workflow.model_copy(update={"expect": {}, "tested": None, "second_look": False})
                result = await replay_workflow(
                    PlanningFlow(agents, parallel=1), bare, text_of(bare), sample.values, skip
                )
            files = await in_thread(lambda: _read(folder, [name for name in result.files if name not in borrowed]))
        has_ended = result.status in (RunStatus.SUCCESS, RunStatus.NEEDS_REVIEW)
        steps = result.plan.steps if result.plan else []
        failed = next((at for at, step in enumerate(steps) if step.status is PlanStepStatus.BLOCKED), 0)
        outputs = await outputs_of(files, date.today())
        if has_ended and len(plan.steps) - 1 not in skipped:
            outputs[ANSWER] = Output(steady(result.answer.replace(str(folder), "."), date.today()))
        doubts = result.warnings if result.status is RunStatus.NEEDS_REVIEW else []
        return Replay(files, outputs, None if has_ended else result.error or result.status, failed, doubts, skipped)

    async def _reason_to_skip(
        self, workflow: Workflow, values: dict[str, str], index: int, step: Step, may_go_out: bool
    ) -> str | None:
        if not step.calls:
            return "the agent does it"
        if workflow.steps[index].needs_a_model and not self._has_a_model:
            return "it asks a model, and none was used"
        shown = "\n".join(map(_shown, step.calls))
        for name in (name for name, each in workflow.inputs.items() if each.type == "secret"):
            secret = (workflow.inputs[name].default or name).lower()
            if name in workflow.steps[index].model_dump_json() and secret not in await in_thread(secret_names):
                return f"it needs a secret that is not stored yet (surehand secret set {secret})"
        if reaches_outside(step):
            # The same calls are repeated at most once, however many drafts are tried.
            is_new = may_go_out and (key := json.dumps([shown, values])) not in self._repeated
            if is_new:
                self._repeated.add(key)
            heading = f"Step {index + 1} reaches outside the workspace. Repeat it, to test the workflow?"
            return None if is_new and await self._may_repeat(heading, shown) else REACHES_OUTSIDE
        if self._may_run_code is None:
            heading = "Run the workflow's code on your computer, with no sandbox, to test it?"
            self._may_run_code = await self._may_repeat(heading, shown)
        return None if self._may_run_code else "there is no sandbox to run its code in (add --yes to run it anyway)"


REACHES_OUTSIDE = "it reaches outside the workspace"


class _StaysInside(Hook):
    """What was overlooked in a step's text is refused here."""

    def __init__(self, cleared: set[int]) -> None:
        self._cleared = cleared

    async def around_tool(self, agent: ToolCallAgent, call: ToolCall, proceed: NextTool) -> ToolResult:
        made = Call(tool=call.function.name, arguments=json.loads(call.function.arguments or "{}"))
        if call.parent_id and current_scope().step not in self._cleared and _reaches_outside(made):
            raise ToolError(f"This call of {made.tool} reaches outside the workspace, which a test may not do.")
        return await proceed(call)


def made_by(step: Step, files: Files) -> Files:
    """Those of the files that the step produces, by name or in a folder."""
    return {name: data for name, data in files.items() if any(map(Path(name).is_relative_to, step.produces))}


def reaches_outside(step: Step) -> bool:
    return any(map(_reaches_outside, step.calls))


def _reaches_outside(call: Call) -> bool:
    text = "\n".join(map(str, call.arguments.values()))
    if call.tool in _FILE_TOOLS:
        path = str(call.arguments.get("file_path") or call.arguments.get("path") or "")
        runs_later = path.endswith((".py", ".sh", ".js")) and _USES_THE_NETWORK.search(text)
        return Path(path).is_absolute() or path.startswith("~") or ".." in Path(path).parts or bool(runs_later)
    return call.tool not in _LOCAL_TOOLS or bool(_USES_THE_NETWORK.search(text))


def _shown(call: Call) -> str:
    return f"{call.tool}: " + " ".join(map(str, call.arguments.values()))


def _lay(folder: Path, files: Files) -> None:
    for name, data in files.items():
        path = folder / name
        if path.resolve().is_relative_to(folder):  # code may have left a link there
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def _read(folder: Path, names: list[str]) -> Files:
    paths = {name: folder / name for name in names if not name.startswith("todo")}
    return {name: path.read_bytes() for name, path in paths.items() if path.resolve() == path and path.is_file()}
