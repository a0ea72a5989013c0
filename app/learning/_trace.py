"""What a successful run did, follow-ups included, read from its journal."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

from ..agent import without_files
from ..exceptions import ConfigError
from ..journal import Past, PastWork
from ..plan import Step
from ..run import RunStatus
from ..schema import ActedOn
from ..session import RunFiles
from ..tool import BaseTool
from ._outputs import all_figures_in

_SHOWN_BYTES = 2_000
_SHOW_NO_DATA = ("file_saver", "planning", "terminate")


@dataclass
class TracedCall:
    """One call that ran."""

    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool
    after_reading: bool
    """The model had been shown data before it wrote this call."""
    acted_on: list[ActedOn] | None = None

    @property
    def shows_data(self) -> bool:
        is_an_edit = self.tool == "str_replace_editor" and self.arguments.get("command") != "view"
        return self.tool not in _SHOW_NO_DATA and not is_an_edit and self.result.strip() not in ("", "(no output)")


@dataclass
class TracedStep:
    """A plan's step; or, without a plan, the whole conversation."""

    step: Step
    calls: list[TracedCall]


@dataclass
class Trace:
    run_id: str
    request: str
    answer: str
    day: date
    steps: list[TracedStep]
    files: RunFiles
    outputs: list[str]
    workflow: str | None
    """The text of the workflow that was run, if one was."""
    inputs: dict[str, str]
    tools: Mapping[str, BaseTool]
    tokens: int

    @property
    def calls(self) -> list[TracedCall]:
        return [made for traced in self.steps for made in traced.calls]

    @cached_property
    def seen_figures(self) -> list[float]:
        """Those that the tools showed the model, and those at the top of the files that the request names."""
        shown = [re.sub(r"(?m)^\d+\t", "", made.result) for made in self.calls if made.shows_data]
        named = self.files.contents(self.files.start, [name for name in self.files.start if name in self.request][:4])
        shown += [
            data[:_SHOWN_BYTES].decode(errors="replace") for data in named.values() if b"\0" not in data[:_SHOWN_BYTES]
        ]
        return sorted({figure for text in shown for figure in all_figures_in(text)})

    def lasting_text(self, values: Mapping[str, str]) -> str:
        """What holds for every run: the request, the workflow that was run, and calls made before any data was seen."""
        blind = [str(value) for made in self.calls if not made.after_reading for value in made.arguments.values()]
        text = "\n".join([self.request, *blind])
        for value in sorted(filter(None, values.values()), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", " ", text)
        return f"{text}\n{(self.workflow or '').partition('[tested]')[0].partition('[expect.')[0]}"

    def final_content(self, name: str) -> bytes | None:
        return self.files.contents(self.files.end, [name]).get(name)


def trace_of(past: Past, tools: Mapping[str, BaseTool]) -> Trace:
    main = past.main
    status = main.outcome.status if main and main.outcome else "unfinished"
    is_repaired = bool(past.plan and any(step.repaired for step in past.plan.steps))
    if status is RunStatus.NEEDS_REVIEW and not is_repaired:
        raise ConfigError(f"The run {past.id} needs a review first: surehand review {past.id}")
    if not main or not main.outcome or status not in (RunStatus.SUCCESS, RunStatus.NEEDS_REVIEW):
        raise ConfigError(f"Only a run that succeeded can be learned, and {past.id} is {status}.")
    turns = [work for work in past.requests if work.track == main.track]
    turns = [main] if main.progress.get("workflow") else turns
    requests = [without_files(work.progress.get("request") or work.request or "") for work in turns]
    request = "\n\nThen: ".join(filter(None, [*requests, *(each.text for each in past.corrections)]))
    files = RunFiles(past)
    # The head of a file that the request names is shown with it.
    whole_request = " ".join(work.request or "" for work in turns)
    reader = _CallReader(past, tools, has_read=any(name in whole_request for name in files.start))
    if main.agent is None and main.plan:
        steps = _planned_steps(turns, past, reader)
    else:
        own = [work for work in past.works.values() if work.track == main.track]
        steps = [TracedStep(Step(text=request, result=main.outcome.answer), reader.calls_in(own))]
    kept = json.dumps([made.arguments for traced in steps for made in traced.calls], ensure_ascii=False)
    every = json.dumps([made.arguments for made in reader.calls_in(list(past.works.values()))], ensure_ascii=False)
    outputs = [name for name in files.outputs if name in kept or name not in every]
    day, tokens = date.fromtimestamp(past.began), past.usage.input_tokens + past.usage.output_tokens
    workflow, inputs = main.progress.get("workflow"), main.progress.get("inputs") or {}
    return Trace(past.id, request, main.outcome.answer, day, steps, files, outputs, workflow, inputs, tools, tokens)


def _planned_steps(turns: list[PastWork], past: Past, reader: "_CallReader") -> list[TracedStep]:
    """The completed steps of each turn's plan. Those of a follow-up wait for all before them."""
    steps: list[TracedStep] = []
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        own = [w for w in past.works.values() if turn.number < w.number < (following.number if following else 1e18)]
        done, earlier = turn.plan.completed() if turn.plan else [], len(steps)
        for index in done:
            assert turn.plan
            needs = [earlier + done.index(need) for need in turn.plan.needs_of(index) if need in done]
            step = turn.plan.steps[index].model_copy(update={"needs": needs or list(range(earlier))})
            steps.append(TracedStep(step, reader.calls_in(_works_on(step, own))))
    return steps


def _works_on(step: Step, works: list[PastWork]) -> list[PastWork]:
    """By the step's text, since replanning may have moved it. An agent that was called as a tool is left out."""
    works = [work for work in works if work.step_text == step.text]
    return [work for work in works if not any(work.track.startswith(f"{caller.track}/") for caller in works)]


@dataclass
class _CallReader:
    past: Past
    tools: Mapping[str, BaseTool]
    has_read: bool

    def calls_in(self, works: list[PastWork]) -> list[TracedCall]:
        calls = []
        for turn in (turn for work in works for turn in work.turns):
            after_reading = self.has_read and all(each.call.saved_index is None for each in turn.calls.values())
            for known in turn.calls.values():
                name, arguments = known.call.function.name, self._arguments(known.call.function.arguments)
                if (result := known.result) and arguments is not None:
                    arguments = self.tools[name].normalize(arguments) if name in self.tools else arguments
                    text = result.content or ""
                    calls.append(TracedCall(name, arguments, text, result.is_error, after_reading, result.acted_on))
                    self.has_read |= calls[-1].shows_data
        return calls

    def _arguments(self, written: str) -> dict[str, Any] | None:
        """With the workspace's own path taken out, since the workflow will run in others."""
        folder = json.dumps(str(self.past.workspace), ensure_ascii=False)[1:-1]
        try:
            given = json.loads(written.replace(f"{folder}/", "").replace(folder, ".") or "{}")
        except ValueError:
            return None
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else None
