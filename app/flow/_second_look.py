"""A model reads a finished workflow's data and result, for what figures cannot show. It can only ask for a review."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from .._encoding import printable
from .._secrets import mask_secrets, masked_passwords
from .._text import cut
from .._threads import in_thread
from ..agent import ToolCallAgent
from ..code_api import ask_for_verdict
from ..events import Notice
from ..exceptions import ConfigError, LLMError, ToolError
from ..expectations import Survey, Texts, beginnings, excerpt, figures_of, files_to_read, surveys_of, texts_of
from ..judge import Item, Judgement, Throttle, UnusableReply
from ..llm import BYTES_PER_TOKEN, LLM, active_endpoint, byte_length, is_set_up
from ..run import ReviewReason, current_scope, current_workspace, emit, warn
from ..workflow import CODE_ARGUMENTS, Workflow, WorkflowStore
from ._state import FlowState
from ._step import has_a_model

MAX_CHARACTERS, _MAX_DOUBTS = 60_000, 8

_PROMPT = """\
A saved program has just done a recurring job on new data, with nobody watching. You are the last to see its result \
before people rely on it. Go through the data as a careful clerk would, and name whatever a person should confirm first:
- data that is incomplete, cut off, repeated, outdated or of another period
- entries that are not real or do not count, such as tests, drafts, transfers and cancellations, but were counted
- a figure in another unit, currency or sign, or one that is plainly a slip
- a note in the data that the program could not heed
- a result or a sentence that does not follow from the data

Change is ordinary: growth, a fall, another winner, new names, more or fewer rows. So is what the accepted data had \
too. A false alarm teaches people to ignore you, so name only what could make this result wrong. Repeat nothing \
under NOTICED ALREADY, unless you can add its cause. For each, give the number of the line that best shows it, and one \
sentence in the job's language. If all is in order, answer with an empty list."""


@dataclass
class _Data:
    surveys: list[Survey]
    texts: Texts


async def take_a_second_look(state: FlowState, answer: str) -> None:
    agent = state.flow.primary_agent
    if not isinstance(agent, ToolCallAgent) or not has_a_model(agent):
        warn("No model is set up, so the data got no second look. To do without it, delete second_look in the file.")
        return
    emit(Notice("Taking a second look at the data."))
    background, lines = await _to_be_read(state, answer, _room_in(agent.llm))
    judgement = Judgement(_PROMPT, _schema(len(lines)))
    numbered = "\n".join(f"{number}: {line}" for number, line in enumerate(lines, 1))
    try:
        item = Item(text=masked_passwords(f"{background}\n\n{numbered}"))
        verdict = await ask_for_verdict(agent, agent.llm, Throttle(agent.llm), judgement, item)
    except (LLMError, UnusableReply, ToolError) as error:
        warn(ReviewReason(f"The data got no second look. {error}"))
        return
    for doubt in verdict["answer"][:_MAX_DOUBTS]:
        text = f'On a second look: {cut(doubt["problem"], 400)} See "{cut(lines[doubt["line"] - 1], 200)}"'
        warn(ReviewReason(mask_secrets(printable(text))))
    if verdict["unsure"] and not verdict["answer"]:
        warn(ReviewReason("On a second look, the model was unsure whether the data is in order."))


def _room_in(llm: LLM) -> int:
    window = active_endpoint(llm).likely_window if is_set_up(llm) else None
    return min(MAX_CHARACTERS, int(window * BYTES_PER_TOKEN / 3)) if window else MAX_CHARACTERS


def _schema(lines: int) -> dict[str, Any]:
    fields = {"line": {"type": "integer", "minimum": 1, "maximum": lines}, "problem": {"type": "string"}}
    return {"type": "array", "items": {"type": "object", "properties": fields, "required": [*fields]}}


async def _to_be_read(state: FlowState, answer: str, room: int) -> tuple[str, list[str]]:
    """The job and the last accepted data, and then the lines of this run."""
    workflow, values, workspace = state.workflow, state.progress.inputs or {}, current_workspace()
    assert workflow
    paths = [name for name, each in workflow.inputs.items() if each.is_a_path]
    keys = list(dict.fromkeys([*workflow.expect, *paths]))
    now = await _read(workflow, keys, values, [workspace])
    read = {path for survey in now.surveys for path in survey.files.values()}
    produced = [name for step in state.plan.steps for name in step.produces]
    made = await in_thread(lambda: [path for name in produced for path in files_to_read(workspace, name)])
    outputs = await texts_of({path.name: path for path in made if path not in read})
    if sample := "".join(line for lines in now.texts.values() for line in lines[:50]):
        room = room * len(sample) // byte_length(sample)  # a Chinese character takes three bytes

    code = (str(call.arguments.get(CODE_ARGUMENTS.get(call.tool, ""), "")) for s in workflow.steps for call in s.calls)
    background = [f"THE JOB, run on {date.today()}", cut(state.progress.request, room // 20), _inputs(workflow, values)]
    background += ["ITS PROGRAM", cut("\n".join(code), room // 10)]
    if repaired := [f"Step {at}: {step.result}" for at, step in enumerate(state.plan.steps, 1) if step.repaired]:
        background += ["WHERE IT FAILED, AN AGENT WORKED ANOTHER WAY, AND SAID", cut("\n".join(repaired), room // 20)]
    earlier = _Data([], {})
    with suppress(ConfigError, OSError, KeyError):  # the cases may be gone, or be of an older version's inputs
        for case in WorkflowStore.of(workflow, Path(state.progress.workflow_path or "")).cases()[-1:]:
            earlier = await _read(workflow, keys, case.facts.values, [case.folder / "inputs", case.folder / "outputs"])
            background += ["THE LAST DATA THAT WAS ACCEPTED", _inputs(workflow, case.facts.values)]
            background += [*figures_of(earlier.surveys, room // 10), *beginnings(earlier.texts, room // 25)]
    if warnings := current_scope().warnings:
        background += ["NOTICED ALREADY", cut("\n".join(warnings), room // 20)]

    lines = ["THIS RUN'S DATA, IN FIGURES", *figures_of(now.surveys, room // 6)]
    result = ["THE RESULT", *excerpt({"the answer": answer.splitlines(), **outputs}, room // 10)]
    if pages := {"what the tools said, each line once": list(state.heard)} if state.heard else {}:
        lines += ["FROM OUTSIDE", *excerpt(pages, room // 10)]
    left = room - sum(map(len, [*background, *lines, *result]))
    lines += ["THIS RUN'S DATA", *await in_thread(lambda: excerpt(now.texts, left, earlier.texts))]
    return "\n".join(background), [*lines, *result]


async def _read(workflow: Workflow, keys: list[str], values: Mapping[str, str], folders: Iterable[Path]) -> _Data:
    """Each key is read from the first of the folders that has it."""
    found: dict[str, Survey] = {}
    for folder in folders:
        surveys = await in_thread(partial(surveys_of, workflow, [k for k in keys if k not in found], values, folder))
        found |= {key: survey for key, survey in surveys.items() if survey.files}
    files = {
        name if len(survey.files) == 1 else f"{survey.name}/{name}": path
        for survey in found.values()
        for name, path in survey.files.items()
    }
    return _Data(list(found.values()), await texts_of(files))


def _inputs(workflow: Workflow, values: Mapping[str, str]) -> str:
    told = (f"{name} = {cut(values[name], 200)}" for name, each in workflow.inputs.items() if each.type != "secret")
    return f"Inputs: {', '.join(told) or 'none'}"
