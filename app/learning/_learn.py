"""From a stored run to a tested workflow: draft it, test it, let the model rewrite it, and keep what passed."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from .._secrets import MASK, mask_anything_like_a_key
from .._threads import in_thread
from ..agent import offered_tools
from ..events import Event
from ..exceptions import ConfigError, LLMError
from ..flow import has_a_model
from ..journal import Past
from ..run import Run
from ..schema import Usage
from ..session import Setup, expectations_with, is_at
from ..workflow import (
    CaseFacts,
    Tested,
    Workflow,
    WorkflowStore,
    load,
    parse,
    periods_in,
    relative_period,
    with_findings,
    with_id,
)
from ._cases import CaseResult, dropped_guards, try_case
from ._draft import Draft, Drafter
from ._editor import Candidate, improved
from ._inputs import secrets_in
from ._outputs import ANSWER
from ._replay import Files, MayRepeat, Replay, Replayer, Sample, reaches_outside
from ._report import Fault, Report
from ._testing import Claims, SecondPeriod, Tester
from ._trace import Trace, trace_of

_MAX_DRAFTS = 8


@dataclass
class NewCase:
    name: str
    facts: CaseFacts
    inputs: Files
    outputs: Files


@dataclass
class LearnResult:
    text: str
    summary: str
    """For the person: what was varied and held, which text is fixed, what needs a model, what could not be tested."""
    passed: bool
    """One that did not pass must not be saved."""
    earlier_text: str | None = None
    """That of the workflow that was run, if a repair was learned."""
    dropped_guards: list[str] = field(default_factory=list)
    usage: Usage | None = None
    """None if no model was asked."""
    is_faithful: bool = False
    """Every step was run, and made what the run had made."""
    note: str = ""
    cases: list[NewCase] = field(default_factory=list)

    def save(self, path: Path, old_text: str | None) -> WorkflowStore:
        """Writes the file as a new version, and keeps its cases. This blocks."""
        store = WorkflowStore.of(parse(self.text, str(path)), path)
        store.save(path, self.text, self.note, old_text)
        for case in self.cases:
            store.keep_case(case.name, case.facts, case.inputs, case.outputs)
        return store


async def learn(
    past: Past,
    setup: Setup,
    may_repeat: MayRepeat,
    use_model: bool,
    tell: Callable[[str], None],
    on_event: Callable[[Event], object] | None = None,
    second: SecondPeriod | None = None,
    may_drop_guards: bool = False,
    output: Path | None = None,
) -> LearnResult:
    """`output` is where the result will be saved, so that what was changed there since the run is not lost."""
    # The replay asks for itself, a step at a time. Deny rules still hold.
    async with replace(setup, assume_yes=True, remembers=False).flow() as flow:
        agent = flow.primary_agent
        assert agent
        tools = {tool.name: tool for tool in await offered_tools(agent)}
        trace, use_model = await in_thread(lambda: trace_of(past, tools)), use_model and has_a_model(agent)
        path = past.main.progress.get("workflow_path") if past.main else None
        if trace.workflow and path and output:
            trace.workflow = _present_text(trace.workflow, Path(path), output)
        tester = Tester(trace, Replayer(flow.agents, may_repeat, use_model), second)
        learner = _Learner(trace, tester, Path(path) if path else None, may_drop_guards)
        tell("Testing a draft on the run's data, and on changed copies of it.")
        best, usage, said = await learner.faithful_draft(), None, ""
        if use_model:
            tell(f"Asking {flow.llm.model} to write the workflow.")
            async with Run(workspace=past.workspace, on_event=on_event) as run:
                try:
                    written, said = await improved(trace, best, learner.test_a_submission, flow.llm)
                    best = written or best
                except LLMError as error:
                    tell(f"{error} Going on with the draft.")
            usage = run.usage
        if best.report.faults and not trace.workflow:
            best = await learner.with_faults_left_to_the_agent(best)
        result = await in_thread(lambda: learner.result_for(best, second is not None))
        if not result.passed and said:
            result.summary += f"\nThe model said: {said}"
        return replace(result, usage=usage)


def _present_text(ran: str, path: Path, output: Path) -> str:
    """The text that a repair is learned into: the output's, if that is a later version of the workflow that ran."""
    then = parse(ran, "The workflow")
    try:
        now, text = load(output)
    except ConfigError:
        return ran
    if then.format == 1 or WorkflowStore.of(now, output) != WorkflowStore.of(then, path):
        return ran
    if (now.steps, now.inputs) != (then.steps, then.inputs):
        raise ConfigError(
            f"The steps or inputs in {output} have changed since this run, and learning would discard that. "
            "Run the workflow on the same data again. If it still needs a repair, learn that run."
        )
    return text


async def try_cases(workflow: Workflow, path: Path, setup: Setup, may_run: MayRepeat) -> list[CaseResult]:
    """Runs it on each kept case."""
    async with replace(setup, assume_yes=True, remembers=False).flow() as flow:
        assert flow.primary_agent
        replayer = Replayer(flow.agents, may_run, has_a_model(flow.primary_agent))
        return [await try_case(workflow, case, replayer) for case in WorkflowStore.of(workflow, path).cases()]


class _Learner:
    def __init__(self, trace: Trace, tester: Tester, path: Path | None, may_drop_guards: bool) -> None:
        self._trace, self._tester, self._drafter = trace, tester, Drafter(trace)
        self._old = parse(trace.workflow, "The workflow") if trace.workflow else None
        self._cases = WorkflowStore.of(self._old, path or Path()).cases() if self._old else []
        self._may_drop_guards = may_drop_guards
        if self._old and not any(traced.step.repaired for traced in trace.steps):
            raise ConfigError(
                f"The run {trace.run_id} is of a workflow, and no step was repaired: there is nothing to learn."
            )

    async def faithful_draft(self) -> Candidate:
        """With all the code that ran, if leaving some out has changed the result."""
        trimmed = await self._tested_draft()
        if trimmed.report.faults and not trimmed.report.same:
            self._drafter.keeps_all_code = True
            if self._drafter.draft().text != trimmed.draft.text and (whole := await self._tested_draft()).report.same:
                return whole
            self._drafter.keeps_all_code = False
        return trimmed

    async def with_faults_left_to_the_agent(self, best: Candidate) -> Candidate:
        for _ in range(_MAX_DRAFTS):
            if not best.report.faults or not self._drafter.avoid(best.draft, best.report.faults):
                break
            best = await self._tested_draft()
        return best

    async def _tested_draft(self) -> Candidate:
        draft = self._drafter.draft()
        return Candidate(draft, await self._test(draft, Claims(), is_the_runs_code=True))

    async def test_a_submission(self, draft: Draft, claims: Claims) -> Report:
        workflow = parse(draft.text, "The workflow")
        if workflow.format != (wanted := self._old.format if self._old else 2):
            raise ConfigError(f"Begin it with format = {wanted}.")
        if any(secret in draft.text for secret in secrets_in(self._trace) if secret.strip("*")):
            raise ConfigError('It holds a key or password. Declare an input with type = "secret" instead.')
        for name, each in workflow.inputs.items() if not self._old else ():
            default, day = each.default or "", self._trace.day
            if not relative_period(default, day) and any(periods_in(default, day, any_case=each.is_a_path)):
                raise ConfigError(f"The default of {name} holds a period, so a run without it would redo the old one.")
        if not self._old and all(step.calls for step in workflow.steps):
            uses = workflow.model_dump_json(include={"steps"}) + "".join(
                e.default or "" for e in workflow.inputs.values()
            )
            if unused := [name for name in workflow.inputs if name.lower() not in uses.lower()]:
                raise ConfigError(f"No step uses the input {unused[0]}.")
        return await self._test(draft, claims, is_the_runs_code=False)

    async def _test(self, draft: Draft, claims: Claims, is_the_runs_code: bool) -> Report:
        workflow, old = parse(draft.text, "The workflow"), self._old
        if old and old.tested:
            claims = replace(claims, constants=list(dict.fromkeys([*old.tested.constants, *claims.constants])))
        report = await self._tester.test(workflow, self._values(workflow, draft), claims, is_the_runs_code)
        if not old:
            return report
        changed = [at for at, step in enumerate(workflow.steps) if step not in old.steps]
        has_failed = bool(report.replay and report.replay.error)
        report.faults = [fault for fault in report.faults if has_failed or fault.step in changed]
        results = [await try_case(workflow, case, self._tester.replayer) for case in self._cases]
        at = changed[0] if changed else 0
        report.faults += [Fault(at, f"on the kept case {r.name}: {text}") for r in results for text in r.failures]
        if passed := [result for result in results if result.has_run and not result.failures]:
            report.held.append(f"{len(passed)} kept {'case' if len(passed) == 1 else 'cases'}")
        if not self._may_drop_guards and old.format > 1:
            report.faults += [Fault(at, f"it drops the guard: {guard}") for guard in dropped_guards(old, workflow)]
        return report

    def _values(self, workflow: Workflow, draft: Draft) -> dict[str, str]:
        known = {name: value for name, value in draft.inputs.items() if name in workflow.inputs}
        return workflow.values_for(known, self._trace.day)

    def result_for(self, best: Candidate, has_a_second_period: bool) -> LearnResult:
        trace, report, text = self._trace, best.report, best.draft.text
        workflow = parse(text, "The workflow")
        dropped = list(dropped_guards(self._old, workflow)) if self._old else []
        notes = [f"It no longer has the guard: {guard}" for guard in dropped if not report.faults]
        summary = "\n".join([*best.draft.remarks, str(report), *notes])
        result = LearnResult(text, summary, not report.faults, trace.workflow, dropped)
        result.is_faithful = bool(
            report.same and report.replay and not report.replay.skipped and not report.differences
        )
        result.note = f"Learned {'the repair in' if self._old else 'from'} the run {trace.run_id}."
        if result.passed and workflow.format > 1 and report.replay:
            first, places = self._tester.sample_for(workflow, self._values(workflow, best.draft))
            runs = {trace.run_id: (first, report.replay)}
            if has_a_second_period and report.second:
                runs[f"{trace.run_id}-also"] = (self._tester.second_sample(workflow, first), report.second)
            workflow.expect = dict(self._old.expect) if self._old else {}
            keys = self._keys_of_expectations(workflow, first, places)
            for name, (sample, replay) in runs.items():
                result.cases.append(case := self._case(name, workflow, sample, replay, places))
                workflow.expect = expectations_with(workflow, keys, sample.values, case.outputs | case.inputs)
            tested = Tested(held=report.held, untested=report.untested, constants=report.constants)
            old_id = self._old.id if self._old else secrets.token_hex(4)
            result.text = with_findings(with_id(text, old_id) if old_id else text, tested, workflow.expect)
        result.text, result.summary = self._masked(result.text), self._masked(result.summary)
        return result

    def _keys_of_expectations(self, workflow: Workflow, sample: Sample, places: list[str]) -> list[str]:
        """Its file inputs, other files that it reads, and what it fetches from outside."""
        paths = {sample.values[name]: name for name, each in workflow.inputs.items() if each.is_a_path}
        plan = workflow.plan(sample.values, "trial")
        fetched = [
            name
            for saved, step in zip(workflow.steps, plan.steps, strict=True)
            if reaches_outside(step)
            for name in saved.produces
        ]
        return [*workflow.expect, *(paths.get(place, place.replace("${", "$${")) for place in places), *fetched]

    def _case(self, name: str, workflow: Workflow, sample: Sample, replay: Replay, places: list[str]) -> NewCase:
        places = [*places, *(sample.values[name] for name, each in workflow.inputs.items() if each.is_a_path)]
        inputs = {file: data for file, data in sample.files.items() if is_at(file, places)}
        answer = replay.outputs[ANSWER].text if ANSWER in replay.outputs else ""
        facts = CaseFacts(values=sample.values, day=date.today(), answer=answer)
        return NewCase(name, facts, inputs, sample.stand_ins | replay.files)

    def _masked(self, text: str) -> str:
        for secret in secrets_in(self._trace):
            text = text.replace(secret, MASK)
        return mask_anything_like_a_key(text)
