"""What a flow and its steps share while it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, Field

from ..exceptions import ToolError
from ..plan import Plan, PlanStepStatus
from ..run import Outcome, RunStatus, Work, run_context
from ..tool import store_of
from ..workflow import Workflow, parse
from ._todo import TodoFile

if TYPE_CHECKING:
    from ._observer import StepObserver, WriteWindow
    from .planning import PlanningFlow

Stage = Literal["planning", "confirming", "working", "reviewing"]


class Write(BaseModel, defer_build=True):
    """The last change that a step made to a file that it must produce."""

    fingerprint: str
    kind: Literal["own", "failed", "shared"]
    """Failed: its call did, and none has worked since. Shared: other work may have had a part in it."""


class Observed(BaseModel, defer_build=True):
    """What a step has been seen to do so far."""

    writes: dict[str, Write] = Field(default_factory=dict)
    swallowed: list[str] = Field(default_factory=list)
    """Failures inside its saved commands, which went on regardless."""


class Progress(BaseModel, defer_build=True):
    """Where a flow stands, apart from its plan. The journal follows it, so a resumed flow stands there too."""

    request: str = ""
    stage: Stage = "planning"
    comment: str = ""
    """The person's, on the plan."""
    round: int = 0
    """Each word from the planner begins one. With `reopenings`, it is how a resumed run knows its earlier work."""
    reopenings: int = 0
    replans: int = 0
    completed_at_review: int = 0
    setback: RunStatus = RunStatus.FAILURE
    """How the step that was last blocked ended."""
    on_a_fork: dict[int, bool] = Field(default_factory=dict)
    problems: dict[int, list[str]] = Field(default_factory=dict)
    """For each step under way, why its tries so far did not count."""
    observed: dict[int, Observed] = Field(default_factory=dict)
    history_starts: dict[str, int] = Field(default_factory=dict)
    """In a long plan, how many messages each executor had before its first step."""

    workflow: str | None = None
    """The text of the workflow file, where there is no planner."""
    workflow_path: str | None = None
    inputs: dict[str, str] | None = None
    repair: bool = True

    def reopen(self, plan: Plan) -> None:
        """The steps that ran out of turns get a fresh allowance."""
        self.stage = "working" if self.stage == "reviewing" else self.stage
        self.reopenings += 1
        for step in plan.steps:
            step.status = PlanStepStatus.NOT_STARTED if step.status == "blocked" else step.status

    def forget_step(self, index: int) -> None:
        for known in (self.on_a_fork, self.problems, self.observed):
            known.pop(index, None)


@dataclass(eq=False, repr=False)
class FlowState:
    flow: "PlanningFlow"
    progress: Progress
    work: Work | None = None
    skip: Callable[[int], bool] | None = None
    todo: TodoFile = field(default_factory=TodoFile)
    verdict: Outcome = field(default_factory=Outcome)
    """The planner's, at its last review."""
    verified: set[int] = field(default_factory=set)
    observers: dict[int, "StepObserver"] = field(default_factory=dict)
    write_windows: list["WriteWindow"] = field(default_factory=list)
    heard: dict[str, None] = field(default_factory=dict)
    """For a second look: the lines that tools brought from outside, each once. A page's notice is saved in no file."""

    def start_from(self, progress: Progress, plan: Plan | None) -> None:
        """In a resumed run, what the journal holds takes their place."""
        if self.work and (past := self.work.past):
            progress, plan = Progress.model_validate(past.progress), past.plan
            if plan and past.outcome and past.outcome.status in (RunStatus.LIMIT, RunStatus.STUCK):
                progress.reopen(plan)
        if not plan and not progress.request:
            raise ValueError("There is no request, and no stored plan to run.")
        self.progress, store, plan_id = progress, store_of(self.flow.planning_tool), self.flow.active_plan_id
        if plan:
            store.save(plan.model_copy(update={"plan_id": plan_id}))
        else:
            store.delete(plan_id)

    @property
    def workflow(self) -> Workflow | None:
        return _parsed(self.progress.workflow) if self.progress.workflow else None

    @property
    def declared_secrets(self) -> tuple[str, ...]:
        values, declared = self.progress.inputs or {}, self.workflow.inputs if self.workflow else {}
        return tuple(values[name].lower() for name, each in declared.items() if each.type == "secret")

    def stored_plan(self) -> Plan | None:
        return store_of(self.flow.planning_tool).get(self.flow.active_plan_id)

    @property
    def plan(self) -> Plan:
        if plan := self.stored_plan():
            return plan
        raise ToolError(f"There is no plan {self.flow.active_plan_id!r}.")

    async def save(self, plan: Plan) -> None:
        store_of(self.flow.planning_tool).save(plan)
        await self.todo.write(plan)

    def mark(self, index: int, **changes: Any) -> None:
        plan = self.plan
        store_of(self.flow.planning_tool).replace_step(plan, index, plan.steps[index].model_copy(update=changes))

    def record_progress(self) -> None:
        if self.work and self.work.track:
            self.work.track.follow_progress(self.progress.model_dump(mode="json"))

    def enter(self, stage: Stage) -> None:
        progress = self.progress
        if progress.stage in ("planning", "reviewing"):
            progress.round += 1
            progress.on_a_fork, progress.problems, progress.observed = {}, {}, {}
        progress.stage = stage
        self.record_progress()

    def label(self, track: str, key: str) -> tuple[str, str]:
        """The place in the journal of work that the flow is about to start."""
        own_track, own_key = (self.work.track.name, self.work.key) if self.work and self.work.track else ("", "")
        return f"{own_track}/{track}", f"{own_key} round {self.progress.round} {key}"


@lru_cache(maxsize=32)
def _parsed(text: str) -> Workflow:
    return parse(text, "The workflow")


def stop_if_out_of_budget() -> None:
    if (run := run_context()) and run.budget.exhausted:
        raise run.budget.exhausted
