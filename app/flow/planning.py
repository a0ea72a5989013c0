"""Plan, work through the steps, verify each, and close with an answer built from the results."""

import secrets
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from pydantic import Field, PrivateAttr, SkipValidation

from .._agent_state import LentTask, has_a_small_model
from .._disk import expanded
from .._threads import in_thread
from ..agent import BaseAgent, ToolCallAgent, has_override
from ..llm import LLM
from ..plan import Plan, PlanStepStatus, Step
from ..run import Outcome, RunResult, RunStatus, Work, current_scope, scoped
from ..schema import Message
from ..tool import PlanningTool, Terminate, ToolCollection, store_of
from ..workflow import Workflow, load
from ._expecting import check_expectations, check_what_came_of_it
from ._planner import Planner, PlanWriter, plan_request, review_request
from ._prompts import REVISION_REQUEST
from ._scheduler import work_through
from ._state import FlowState, Progress, stop_if_out_of_budget
from ._step import StepRunner, run_step
from ._todo import is_our_todo
from ._validation import confirm_with_person, require_inputs, validate_plan
from .base import Agents, BaseFlow

__all__ = ["PlanStepStatus", "PlanningFlow"]


class PlanningFlow(BaseFlow):
    """Plans a request and has its agents do the steps, or runs a workflow. Give it an agent, a list or a dict."""

    llm: SkipValidation[LLM] = Field(default=cast(LLM, None))
    """The planner's model. Left out, it is the primary agent's."""
    planning_tool: PlanningTool = Field(default_factory=PlanningTool)
    executor_keys: list[str] = Field(default_factory=list)
    active_plan_id: str = Field(default_factory=lambda: f"plan_{secrets.token_hex(4)}")
    current_step_index: int | None = None

    parallel: int = Field(default=4, gt=0)
    max_step_retries: int = Field(default=2, ge=0)
    max_replans: int = Field(default=2, ge=0)
    review_every: int | None = Field(default=None, gt=0)
    confirm_plan: bool = False
    """Show the run's person the plan first."""

    _planner: Planner | None = PrivateAttr(None)
    _latest_state: FlowState | None = PrivateAttr(None)

    def __init__(self, agents: Agents, **data: Any) -> None:
        renamed = {"executors": "executor_keys", "plan_id": "active_plan_id"}
        super().__init__(agents, **{renamed.get(key, key): value for key, value in data.items() if value is not None})
        if self.llm is None:
            self.llm = self.primary_agent.llm if self.primary_agent else LLM()
        self.executor_keys = self.executor_keys or list(self.agents)

    def add_agent(self, key: str, agent: BaseAgent) -> None:
        if self.executor_keys == list(self.agents) and key not in self.agents:
            self.executor_keys.append(key)
        super().add_agent(key, agent)

    def get_executor(self, step_type: str | None = None) -> BaseAgent:
        """The agent whose key is `step_type`, in any letter case, or else the default one."""
        tagged = (agent for key, agent in self.agents.items() if key.lower() == (step_type or "").lower())
        return next(tagged, None) or self.agents[self._default_key()]

    async def execute(self, input_text: str) -> RunResult:
        """With no text, run what is left of the stored plan. Raises `LLMError` if the endpoint fails for good."""
        if input_text.strip():
            return await self._perform(input_text, Progress(request=input_text), None)
        kept = self._run_state.progress.model_dump(include={"request", "workflow", "workflow_path", "inputs", "repair"})
        return await self._perform("", Progress(stage="working", **kept), self._run_state.stored_plan())

    async def execute_workflow(
        self, path: str | Path, inputs: Mapping[str, object] | None = None, *, repair: bool = True
    ) -> RunResult:
        """Run a workflow file, with no planner. A fault in it or its inputs raises `ConfigError` before any step."""
        workflow, text = load(Path(path))
        values = workflow.values_for(inputs or {})
        plan, request = workflow.plan(values, self.active_plan_id), workflow.request(values)
        progress = Progress(request=request, stage="working", workflow=text, inputs=values, repair=repair)
        progress.workflow_path = str(expanded(path).absolute())
        await in_thread(lambda: require_inputs(workflow, values))
        async with self:
            await validate_plan(plan, self._executors(), self.get_executor)
            return await self._perform(request, progress, plan)

    async def _create_initial_plan(self, request: str) -> None:
        state = self._run_state
        if comment := state.progress.comment:
            await self._ask_planner(REVISION_REQUEST.format(request=request, plan=state.plan, comment=comment))
            return
        is_small = has_a_small_model(self)
        await self._ask_planner(await plan_request(request, self._executors(), self._default_key(), is_small))
        if not state.stored_plan():
            store_of(self.planning_tool).save(_one_step_plan(self.active_plan_id, request))

    async def _execute_step(self, executor: BaseAgent, step_info: dict[str, Any]) -> str:
        known = (current_scope().step, self.current_step_index, *self._run_state.plan.ready())
        index = next(index for index in known if index is not None)
        outcome = await StepRunner(self._run_state, index, executor).execute(step_info["text"])
        return outcome.answer if outcome.status is RunStatus.SUCCESS else f"Error: {outcome.error}"

    async def _finalize_plan(self) -> str:
        """Show the planner the results. It answers, gives up, or changes the plan."""
        state, progress, plan = self._run_state, self._run_state.progress, self._run_state.plan
        files = await state.work.files_so_far() if state.work else []
        frozen = progress.replans >= self.max_replans
        request = await review_request(progress.request or plan.title, plan, files, frozen)
        review = await self._ask_planner(request, frozen)
        state.verdict = Outcome(review.status, review.answer, review.error, warnings=tuple(review.warnings))
        if review.status not in (RunStatus.SUCCESS, RunStatus.FAILURE):
            state.verdict = replace(state.verdict, error=f"The planner did not accept the results. {review.error}")
        if self._planner and self._planner.has_written:
            progress.replans += 1
        await state.save(state.plan)
        return review.answer or "\n\n".join(step.result for step in plan.steps if step.result)

    async def _get_plan_text(self) -> str:
        return str(self._run_state.plan)

    @property
    def _run_state(self) -> FlowState:
        """A subclass may call the four methods above outside a run, or on a copy of the flow."""
        if (latest := self._latest_state) is None or latest.flow is not self:
            self._latest_state = latest = FlowState(self, latest.progress if latest else Progress())
        return latest

    async def _perform(
        self, request: str, progress: Progress, plan: Plan | None, skip: Callable[[int], bool] | None = None
    ) -> RunResult:
        if self._run_state.work and self._run_state.work.running:
            raise RuntimeError("This flow is running already: use one flow for each job.")
        self._default_key()
        opening = {
            "progress": progress.model_dump(mode="json"),
            "plan": plan and plan.model_dump(mode="json", exclude_defaults=True),
        }
        work = Work(self, None, opening)
        self._latest_state = state = FlowState(self, self._run_state.progress, work, skip)

        async def job() -> Outcome:
            state.start_from(progress, plan)
            if work.past and work.past.is_over and work.past.outcome:
                return work.past.outcome
            with scoped(inputs=state.progress.inputs, declared_secrets=state.declared_secrets):
                return await self._run_stages(work)

        return await work.perform(request, job, lambda: deepcopy(state.stored_plan()))

    async def _run_stages(self, work: Work) -> Outcome:
        state, progress = self._run_state, self._run_state.progress
        state.record_progress()
        while True:
            match progress.stage:
                case "planning":
                    await self._create_initial_plan(progress.request)
                    await state.save(state.stored_plan() or _one_step_plan(self.active_plan_id, progress.request))
                    state.enter("confirming" if self.confirm_plan else "working")
                case "confirming":
                    await self._confirm()
                case "working":
                    await check_expectations(state, of_outputs=False)
                    await work_through(
                        self._startable,
                        partial(run_step, state, self._execute_step),
                        self._width(),
                        lambda: work.take_snapshot("step", state.plan.completed()),
                    )
                    self.current_step_index = None
                    if progress.workflow:
                        await check_what_came_of_it(state, answer := _workflow_answer(state.plan))
                        return _final_outcome(state, answer)
                    state.enter("reviewing")
                case "reviewing":
                    state.verdict = Outcome()
                    answer = str(await self._finalize_plan() or "")
                    if state.verdict.status is not RunStatus.SUCCESS or not state.plan.ready():
                        return _final_outcome(state, answer)
                    progress.completed_at_review = len(state.plan.completed())
                    state.enter("working")

    async def _confirm(self) -> None:
        state = self._run_state
        validate = partial(validate_plan, keys=self._executors(), executor_for=self.get_executor, can_ask_a_model=True)
        plan, comment = await confirm_with_person(state.plan, validate) if self.confirm_plan else (state.plan, "")
        await state.save(plan)
        if comment:
            state.progress.comment = comment
            state.progress.request += f"\n\nOn seeing a first plan, the user added: {comment}"
        state.enter("planning" if comment else "working")

    def _startable(self) -> list[int]:
        plan, progress = self._run_state.plan, self._run_state.progress
        every = None if progress.workflow else self.review_every
        review_is_due = every and len(plan.completed()) - progress.completed_at_review >= every
        return [index for index in plan.ready() if not review_is_due or index in progress.on_a_fork]

    def _width(self) -> int:
        overridden = has_override(self, PlanningFlow, "_execute_step") or any(
            has_override(agent, ToolCallAgent, "execute_tool") for agent in self.agents.values()
        )
        return 1 if overridden else self.parallel

    async def _ask_planner(self, request: str, frozen: bool = False) -> RunResult:
        state = self._run_state
        self._planner = planner = self._planner or Planner(llm=self.llm)
        routes_by_itself = has_override(self, PlanningFlow, "get_executor", "_execute_step")
        writer = PlanWriter.of(self.planning_tool, self.active_plan_id, self._executors(), frozen, routes_by_itself)
        planner.llm, planner.available_tools = self.llm, ToolCollection(writer, Terminate())
        closing = LentTask(state.progress.request, done_in=state.work, is_the_flows_own=is_our_todo)
        is_closing = (plan := state.stored_plan()) and plan.is_complete
        planner.check_answer_against(closing if is_closing else None, self.agents[self._default_key()])
        with scoped(label=state.label("planner", f"planner {state.progress.reopenings}")):
            result = await planner.run(request)
        stop_if_out_of_budget()
        return result

    def _executors(self) -> dict[str, BaseAgent]:
        return {key: self.agents[key] for key in self.executor_keys or self.agents}

    def _default_key(self) -> str:
        if unknown := [key for key in [*self.executor_keys, self.primary_agent_key] if key not in self.agents]:
            raise ValueError(
                f"The flow has no agent {unknown[0]!r}. Its agents are: {', '.join(self.agents) or 'none'}."
            )
        chosen = self.executor_keys if self.executor_keys != list(self.agents) else []
        return next(iter(chosen), self.primary_agent_key or "")


def begin_after(flow: PlanningFlow, talk: list[Message]) -> None:
    """Its planner and agents remember that talk. It is no part of the request, which the answer is checked against."""
    flow._planner = Planner(llm=flow.llm)
    for agent in (flow._planner, *flow.agents.values()):
        agent.messages = [message.model_copy() for message in talk]


def latest_work_of(flow: PlanningFlow) -> Work | None:
    return flow._run_state.work


async def replay_workflow(
    flow: PlanningFlow, workflow: Workflow, text: str, values: dict[str, str], skip: Callable[[int], bool]
) -> RunResult:
    """With no repairs. `skip` is asked when a step's turn comes, and a step that it skips counts as completed."""
    progress = Progress(request=workflow.request(values), stage="working", workflow=text, inputs=values, repair=False)
    return await flow._perform(progress.request, progress, workflow.plan(values, flow.active_plan_id), skip)


def _one_step_plan(plan_id: str, request: str) -> Plan:
    return Plan(plan_id=plan_id, title=" ".join(request.split())[:60], steps=[Step(text=request)])


def _final_outcome(state: FlowState, answer: str) -> Outcome:
    """Success only if every step is completed and the planner's verdict is no failure."""
    blocked = [
        f'Step {number} ("{step.text[:80]}") is blocked: {step.notes}'
        for number, step in enumerate(state.plan.steps, 1)
        if step.status is PlanStepStatus.BLOCKED
    ]
    outcome = replace(state.verdict, answer=answer)
    return replace(outcome, status=state.progress.setback, error="\n".join(blocked)) if blocked else outcome


def _workflow_answer(plan: Plan) -> str:
    """The results of the steps that no other waits for."""
    needed = {need for index in range(len(plan.steps)) for need in plan.needs_of(index)}
    return "\n\n".join(dict.fromkeys(plan.steps[index].result for index in plan.completed() if index not in needed))
