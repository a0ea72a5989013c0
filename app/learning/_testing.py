"""The whole test of a workflow: on the run's data, on a second period, and on changed data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from .._text import counted, cut
from .._threads import in_thread
from ..session import is_at
from ..workflow import Workflow, read_period
from ._data import Data
from ._experiments import SCRIPTS, Experiments, check_that_cannot_fail, step_of
from ._literals import literals_of
from ._outputs import ANSWER, changed_figures, difference, outputs_of, says_the_same
from ._replay import Files, Replay, Replayer, Sample, made_by, reaches_outside
from ._report import Fault, Report
from ._trace import Trace
from ._typed_in import Given, copied_from_the_run, has_word, old_periods

_MAX_COPIED_FILES, _MAX_COPIED_BYTES = 500, 100_000_000


@dataclass(frozen=True)
class SecondPeriod:
    """What `--also` and `--set` give. A folder's files lie under its name."""

    files: Files
    settings: dict[str, str]


@dataclass
class Claims:
    """What the model says of its workflow, which the test cannot find out."""

    constants: list[str] = field(default_factory=list)
    order_matters: bool = False


class Tester:
    def __init__(self, trace: Trace, replayer: Replayer, second: SecondPeriod | None) -> None:
        self._trace, self.replayer, self._second = trace, replayer, second
        self._made = trace.files.contents(trace.files.end, trace.outputs)
        self._fetched: Files = {}

    def sample_for(self, workflow: Workflow, values: dict[str, str]) -> tuple[Sample, list[str]]:
        """With the files, folders and patterns that are its data."""
        files = self._trace.files
        every = [name for name, entry in files.start.items() if entry.kind == "file"]
        is_small = (
            len(every) <= _MAX_COPIED_FILES and sum(files.start[name].size for name in every) <= _MAX_COPIED_BYTES
        )
        read = files.read_by(workflow, values)
        places = [values[name] for name, each in workflow.inputs.items() if each.is_a_path]
        places += [value for value in values.values() if value in files.start and value not in places]
        places += [
            name
            for name in read
            if not any(map(PurePosixPath(name).is_relative_to, places))
            and not any(map(PurePosixPath(name).match, places))
        ]
        if not places and is_small:  # code may find its files by listing the workspace
            own = (PurePosixPath(name) for name in every if name not in self._trace.outputs and "/." not in f"/{name}")
            places = sorted({str(path.with_name(f"*{path.suffix}")) for path in own if path.suffix})
        plan = workflow.plan(values, "trial")
        borrowing = [
            step for at, step in enumerate(plan.steps) if workflow.steps[at].needs_a_model or reaches_outside(step)
        ]
        stand_ins = {
            name: data for step in borrowing for name, data in made_by(step, self._made | self._fetched).items()
        }
        return Sample(files.contents(files.start, every if is_small else read), values, stand_ins), places

    async def test(self, workflow: Workflow, values: dict[str, str], claims: Claims, is_the_runs_code: bool) -> Report:
        """Raises `ConfigError` if the workflow is not valid."""
        await self.replayer.validate(workflow, values)
        sample, places = await in_thread(lambda: self.sample_for(workflow, values))
        report, judgements = Report(constants=claims.constants), self.replayer.judgements
        judgements.requests = judgements.tokens = 0
        report.replay = baseline = await self.replayer.replay(workflow, sample, may_go_out=True)
        report.costs = list(self._costs(workflow))
        if baseline.error:
            is_the_check = "The check `" in baseline.error
            report.faults.append(
                Fault(baseline.failed_step, f"it failed on the run's own data. {baseline.error}", "", is_the_check)
            )
            return report
        await self._compare_with_the_run(workflow, values, report, is_the_runs_code)
        await self._try_the_second_period(workflow, sample, report)
        plan = workflow.plan(values, "trial")
        outside = [at for at, step in enumerate(plan.steps) if reaches_outside(step)]
        for at in outside:
            self._fetched |= made_by(plan.steps[at], baseline.files)
        not_run = {*outside, *baseline.skipped}
        stand_ins = {n: d for at in not_run for n, d in made_by(plan.steps[at], self._made | self._fetched).items()}
        is_runnable = len(not_run) < len(plan.steps)
        data = await in_thread(lambda: Data(replace(sample, stand_ins=stand_ins if is_runnable else {}), places))
        given = Given("\n".join([self._trace.lasting_text(values), *claims.constants]))
        report.faults += self._copied(workflow, data, given, outside)
        if not (is_the_runs_code and report.faults):
            test = Experiments(
                workflow, data, baseline, self.replayer, given, self._trace.day, report, claims.order_matters
            )
            await test.run(is_runnable)
        for at in range(len(plan.steps)) if not is_the_runs_code and not report.faults else ():
            if at not in baseline.skipped and (
                fault := await check_that_cannot_fail(workflow, at, sample, baseline, self.replayer)
            ):
                report.faults.append(fault)
        report.untested += self._untested(workflow, baseline, outside, data, claims)
        if (
            is_runnable
            and report.untested
            and not report.held
            and data.items
            and any("stopped" in each for each in report.untested)
        ):
            report.faults.append(Fault(len(plan.steps) - 1, "it stopped on every change of the data."))
        return report

    async def _compare_with_the_run(
        self, workflow: Workflow, values: dict[str, str], report: Report, must_match: bool
    ) -> None:
        assert report.replay
        replay, plan = report.replay, workflow.plan(values, "trial")
        judged = {at for at, step in enumerate(workflow.steps) if step.needs_a_model or reaches_outside(plan.steps[at])}
        for name, old in (await outputs_of(self._made, self._trace.day)).items():
            step, new = step_of(name, workflow, values), replay.outputs.get(name)
            may_differ = bool(judged & {step, *plan.builds_on(step)})
            if step in replay.skipped or (new and name.endswith(SCRIPTS)):  # a script now reads the inputs
                continue
            if not new and has_word(self._trace.request, PurePosixPath(name).name) and not replay.skipped:
                report.faults.append(Fault(step, f"it did not make {name}.", name))
            elif not new:
                report.differences.append(f"{name} was not made.")
            elif old == new or (old.is_readable and says_the_same(old.text, new.text)):
                report.same.append(name)
            elif not old.is_readable:
                report.differences.append(f"{name} is not the run's, byte for byte, and has no text to compare.")
            elif not may_differ and (must_match or changed_figures(old.text, new.text)):
                report.faults.append(
                    Fault(step, f"{name} differs from the run's:\n{difference(old.text, new.text)}", name)
                )
            else:
                report.differences.append(f"{name} differs from the run's:\n{difference(old.text, new.text)}")
        report.differences += [f"On the run's own data it asks for a review: {doubt}" for doubt in replay.doubts]
        answer = replay.outputs.get(ANSWER)
        if not must_match and answer and replay.files and re.fullmatch(r"\d*|Done\.", answer.text.strip()):
            report.faults.append(
                Fault(len(plan.steps) - 1, f'its answer is "{answer.text}". Print what a person would want to know.')
            )

    async def _try_the_second_period(self, workflow: Workflow, sample: Sample, report: Report) -> None:
        if not self._second or not report.replay:
            return
        second = self.second_sample(workflow, sample)
        report.second = result = await self.replayer.replay(workflow, second, may_go_out=True)
        if result.error:
            report.faults.append(Fault(result.failed_step, f"it failed on the second period. {result.error}"))
        elif result.outputs and result.outputs == report.replay.outputs:
            report.faults.append(Fault(len(workflow.steps) - 1, "the second period gave the very same outputs."))
        elif result.outputs:
            report.held.append("a second real period")
            shown = (
                f"{name}:\n{cut(output.text.strip(), 600)}"
                for name, output in result.outputs.items()
                if output.is_readable
            )
            report.differences.append("\n".join(["On the second period it gave:", *shown]))

    def second_sample(self, workflow: Workflow, first: Sample) -> Sample:
        """Its files go to the inputs that `--set` names, and otherwise to the file inputs in their order."""
        assert self._second
        files, settings = self._second.files, dict(self._second.settings)
        times = [name for name, each in workflow.inputs.items() if each.is_a_time]
        if len(times) == len(settings) == 1:  # the person could not know what the input would be called
            settings = {times[0]: next(iter(settings.values()))}
        tops = [top for top in dict.fromkeys(name.partition("/")[0] for name in files) if top not in settings.values()]
        free = [name for name, each in workflow.inputs.items() if each.is_a_path and name not in settings]
        same_name = {name: top for name in free for top in tops if PurePosixPath(first.values[name]).name == top}
        free, tops = (
            [name for name in free if name not in same_name],
            [top for top in tops if top not in same_name.values()],
        )
        chosen = same_name | {
            name: top for name, top in zip(free, tops, strict=False) if workflow.inputs[name].type != "glob"
        }
        others = {name: first.values[name] for name in workflow.inputs if name not in times}
        replaced = [
            first.values[name]
            for name, each in workflow.inputs.items()
            if name in chosen or name in settings or each.type == "glob"
        ]
        kept = {name: data for name, data in first.files.items() if not is_at(name, replaced)}
        return Sample(kept | files, workflow.values_for(others | chosen | settings), first.stand_ins)

    def _copied(self, workflow: Workflow, data: Data, given: Given, outside: list[int]) -> Iterator[Fault]:
        values, day = data.sample.values, self._trace.day
        times = [
            read_period(values[name], day, each.written) for name, each in workflow.inputs.items() if each.is_a_time
        ]
        for at, step in enumerate(workflow.steps):
            literals = literals_of(step)
            findings = [*copied_from_the_run(literals, self._trace.seen_figures, data, given)]
            findings += old_periods(literals, [*filter(None, times)], day, is_untestable=at in outside)
            for name, each in workflow.inputs.items():
                if each.is_a_path and any(
                    text.rstrip("/") == values[name] or text.startswith(f"{values[name]}/") for text in literals.texts
                ):
                    findings.append((f'it spells out "{values[name]}" in the place of the input {name}', values[name]))
            browsing = [call.arguments for call in step.calls if call.tool == "browser_use"]
            if any("index" in each for each in browsing):
                findings.append(("a browser index does not last: give role and name", "index"))
            if twice := next(
                (each for each in browsing if each.get("action") == "click_element" and browsing.count(each) > 1), None
            ):
                findings.append(
                    (f'it clicks "{twice.get("name")}" as many times as this run had to', str(twice.get("name")))
                )
            yield from (Fault(at, f"{text}.", clue) for text, clue in findings)

    def _untested(
        self, workflow: Workflow, baseline: Replay, outside: list[int], data: Data, claims: Claims
    ) -> Iterator[str]:
        for at, step in enumerate(workflow.steps):
            if at in baseline.skipped and step.calls:
                yield f"step {at + 1} was not run, since {baseline.skipped[at]}."
            elif at in outside:
                yield f"step {at + 1} reaches outside, so it ran only on real data."
            elif step.calls and step.needs_a_model:
                yield f"whether the model judges rightly in step {at + 1}. Its answers were reused on the changed data."
        if claims.order_matters:
            yield "another order of rows and files, since the job is said to depend on their order."
        if closed := [item.path.suffix or item.name for item in data.items if not item.tables and item.text is None]:
            yield f"other contents of {', '.join(dict.fromkeys(closed))} files, which cannot be changed for a test."
        if data.items and not workflow.second_look:
            yield "what later data means, as with a test order among real ones. For that, add second_look = true."
        if not data.items and len(baseline.skipped) + len(outside) < len(workflow.steps):
            yield "other data, since it reads no file."

    def _costs(self, workflow: Workflow) -> Iterator[str]:
        judgements = self.replayer.judgements
        asking = [str(at + 1) for at, step in enumerate(workflow.steps) if step.calls and step.needs_a_model]
        by_the_agent = [str(at + 1) for at, step in enumerate(workflow.steps) if not step.calls]
        if asking:
            cost = (
                f": {counted(judgements.requests, 'request')} and about {judgements.tokens:,} tokens for data like this"
            )
            yield f"Step {' and '.join(asking)} needs a model for its judgements{cost if judgements.requests else ''}."
        if by_the_agent:
            cost = f"The whole run took {self._trace.tokens:,} tokens."
            yield f"Step {' and '.join(by_the_agent)} needs a model, as the agent does it. {cost}"
        if not asking and not by_the_agent:
            yield "No step needs a model."
        if workflow.second_look:
            yield (
                "If a model is set up, it takes a second look at each run's data: one request, of up to about 60,000 "
                "characters. To do without, delete second_look in the file."
            )
