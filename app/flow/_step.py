"""Runs one step of a plan: the executor's tries, the verification, and the mark that it gets."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from .._agent_state import LentTask, since_the_task, state_of
from .._text import cut
from ..agent import BaseAgent, ToolCallAgent, close_fork, fork, has_override
from ..events import Notice
from ..exceptions import ConfigError, NeedsInput, SurehandError
from ..hook import Hook
from ..llm import LLM, active_endpoint, require_a_model
from ..plan import PlanStepStatus, Step
from ..run import Outcome, ReviewReason, RunStatus, Work, current_scope, emit, outcome_of, result_of, scoped, warn
from ._observer import StepObserver
from ._prompts import STEP_UNVERIFIED
from ._state import FlowState, stop_if_out_of_budget
from ._step_checks import StepProblem, verify_step
from ._step_context import LongPlanContext, is_long, step_prompt
from ._step_hooks import OfferTerminate, SavedCallPlayer, ToolAllowlist

ExecuteStep = Callable[[BaseAgent, dict[str, Any]], Awaitable[str]]
"""The flow's `_execute_step`, which calls `StepRunner.execute` unless a subclass overrides it."""


async def run_step(state: FlowState, execute_step: ExecuteStep, index: int, has_company: bool) -> None:
    """A step that starts beside others runs on a fork of its executor."""
    if state.skip and state.skip(index):
        state.mark(index, status=PlanStepStatus.COMPLETED)
        return
    step = state.plan.steps[index]
    own = state.flow.get_executor(step.executor)
    executor = fork(own) if state.progress.on_a_fork.setdefault(index, has_company) else own
    state.record_progress()
    keys = (key for key, agent in state.flow.agents.items() if agent is executor)
    track = next(keys, f"step-{index}-{hashlib.sha256(step.text.encode(errors='replace')).hexdigest()[:6]}")
    try:
        with scoped(step=index, label=state.label(track, f"step {index}")):
            await StepRunner(state, index, executor).supervise(execute_step)
        if index in state.plan.completed():
            state.progress.forget_step(index)
        state.record_progress()
    finally:
        if executor is not own:
            await close_fork(executor, own)
        await state.todo.write(state.plan)


@dataclass
class StepRunner:
    state: FlowState
    index: int
    executor: BaseAgent
    _earlier_doubts: int = 0

    @property
    def step(self) -> Step:
        return self.state.plan.steps[self.index]

    @property
    def observer(self) -> StepObserver:
        if self.index not in self.state.observers:
            self.state.observers[self.index] = StepObserver(self.state, self.index)
        return self.state.observers[self.index]

    async def supervise(self, execute_step: ExecuteStep) -> None:
        """Whatever an override of `_execute_step` does, the step ends up completed or blocked, or the run stops."""
        state, index, earlier, step = self.state, self.index, state_of(self.executor).work, self.step
        state.mark(index, status=PlanStepStatus.IN_PROGRESS, notes="", warnings=[], evidence="word", checked=False)
        state.verified.discard(index)
        state.observers.pop(index, None)
        try:
            await state.todo.write(state.plan)  # meanwhile, steps that start with this one are marked as started
            works_in_calls = state.progress.on_a_fork.get(index) and isinstance(self.executor, ToolCallAgent)
            async with self.observer.watching(between_calls_too=not works_in_calls):
                state.flow.current_step_index = index
                tag = {"type": step.executor} if step.executor else {}
                said = await execute_step(self.executor, {"text": step.text} | tag)
                if index in state.plan.ready() or index in set(state.plan.completed()) - state.verified:
                    # An override did the work, and gets no second try.
                    outcome = _outcome_from(said, self.executor, earlier)
                    if outcome.status is RunStatus.SUCCESS and (problem := await self._verify()):
                        outcome = replace(outcome, status=RunStatus.FAILURE, error=problem.text)
                    await self._conclude(outcome)
        except BaseException as stop:
            if isinstance(stop, SurehandError) or not isinstance(stop, Exception):
                state.mark(index, status=PlanStepStatus.NOT_STARTED, notes=f"stopped: {outcome_of(stop).error}")
                raise
            await self._conclude(outcome_of(stop))

    async def execute(self, text: str) -> Outcome:
        outcome = await self._try_until_verified(text)
        await self._conclude(outcome)
        return outcome

    async def _try_until_verified(self, text: str) -> Outcome:
        problems = self.state.progress.problems.setdefault(self.index, [])
        self._earlier_doubts = _doubts()
        while True:
            outcome = await self._try(text, problems)
            if outcome.status is RunStatus.SUCCESS and self._is_repaired_only_in_words():
                error = f"A saved call failed, and the agent did nothing. It said: {outcome.answer}"
                return Outcome(RunStatus.FAILURE, error=error)
            if outcome.status is not RunStatus.SUCCESS or not (problem := await self._verify()):
                return outcome
            has_tries_left = len(problems) < self.state.flow.max_step_retries
            if not (has_tries_left and problem.can_be_mended and self._may_take_over(problem.text)):
                return replace(outcome, status=RunStatus.FAILURE, error=problem.text)
            problems.append(problem.text)
            self.observer.begin_a_retry()
            self.state.record_progress()

    async def _try(self, text: str, problems: list[str]) -> Outcome:
        step, (track, key) = self.step, current_scope().label or ("", "")
        hooks: list[Hook] = [OfferTerminate()]
        if step.tools is not None:
            hooks.append(ToolAllowlist(step.tools))
        if is_long(self.state.plan):
            hooks.append(LongPlanContext(self.state, self.index, track))
        if problems:
            prompt = STEP_UNVERIFIED.format(problem=problems[-1], task=text)
        else:
            prompt = await step_prompt(self.state, self.index, text, self.executor)
            if step.calls:
                hooks.append(SavedCallPlayer(step.calls, f"{key} {self.index}", self._may_take_over))
        overrides_run = has_override(self.executor, BaseAgent, "run")
        agent_state = state_of(self.executor)
        earlier, agent_state.lent_hooks = agent_state.work, [*hooks, self.observer]
        agent_state.lent_task = LentTask(text, is_verified=bool(step.produces or step.check), tools=step.tools)
        try:
            with scoped(label=(track, f"{key} try {len(problems)}"), lists_files=overrides_run):
                return _outcome_from(await self.executor.run(prompt), self.executor, earlier)
        finally:
            agent_state.lent_hooks, agent_state.lent_task = [], None

    def _is_repaired_only_in_words(self) -> bool:
        """With nothing to verify, a repair counts only if some call worked after the saved one failed."""
        results = (m for m in since_the_task(self.executor) if m.role == "tool" and m.name != "terminate")
        since_the_saved = takewhile(lambda result: result.is_error, results)
        unmended = any(result.saved_index is not None for result in since_the_saved)
        return unmended and not (self.step.produces or self.step.check)

    async def _verify(self) -> StepProblem | None:
        fresh_in = self.state.work if self.state.progress.workflow else None
        return await verify_step(self.step, self.executor, self.observer, fresh_in)

    def _may_take_over(self, problem: str) -> bool:
        name, cause = f"Step {self.index + 1}", problem.splitlines()[0]
        if not self.step.calls:
            emit(Notice(f"{name} is not done yet. {cause}"))
            return True
        if not self.state.progress.repair:
            return False
        if not has_a_model(self.executor):
            emit(Notice(f"{name} failed, and no model is set up to repair it."))
            return False
        emit(Notice(f"{name}: {cause} The agent takes over."))
        if not self.step.repaired and _doubts() > self._earlier_doubts:
            warn(f"{name} asked for a review before it failed. A repair may have settled that.")
        self.state.mark(self.index, repaired=True)
        return True

    async def _conclude(self, outcome: Outcome) -> None:
        state, index = self.state, self.index
        if outcome.status is RunStatus.SUCCESS:
            evidence, warnings = await self.observer.verdict()
            state.verified.add(index)
            if self.step.repaired:
                self._tell_of_the_repair(outcome.answer)
            known = {"result": outcome.answer, "warnings": [*outcome.warnings, *warnings], "evidence": evidence}
            return state.mark(index, status=PlanStepStatus.COMPLETED, checked=evidence != "word", **known)
        if outcome.status is RunStatus.NEEDS_INPUT:
            raise NeedsInput(outcome.error)
        stop_if_out_of_budget()
        state.progress.setback, reason = outcome.status, outcome.error or outcome.status
        state.record_progress()
        known = {"result": "" if outcome.answer == reason else outcome.answer, "warnings": list(outcome.warnings)}
        return state.mark(index, status=PlanStepStatus.BLOCKED, notes=reason, repaired=False, **known)

    def _tell_of_the_repair(self, answer: str) -> None:
        text = f"Step {self.index + 1} failed, and the agent repaired it. It said: {cut(answer.strip(), 2_000)}"
        workflow = self.state.workflow
        warn(ReviewReason(text) if workflow and workflow.format > 1 and workflow.repairs == "review" else text)


def _doubts() -> int:
    return sum(isinstance(text, ReviewReason) for text in current_scope().warnings or ())


def has_a_model(agent: BaseAgent) -> bool:
    try:
        if isinstance(agent.llm, LLM) and not active_endpoint(agent.llm).own_client:
            require_a_model(active_endpoint(agent.llm).settings)
    except ConfigError:
        return False
    return True


def _outcome_from(returned: object, executor: BaseAgent, earlier: Work | None) -> Outcome:
    """What a step came to, even where an override returned mere text. `earlier` is the executor's work before it."""
    text = str(returned or "")
    work = state_of(executor).work
    result = result_of(returned, work if work is not earlier else None)
    warnings = () if result is None else tuple(result.warnings)
    if result is not None and result.status is not RunStatus.SUCCESS:
        return Outcome(result.status, result.answer, result.error, warnings=warnings)
    if result is not returned and text.startswith("Error"):
        return Outcome(RunStatus.FAILURE, error=text)
    return Outcome(answer=text, warnings=warnings)
