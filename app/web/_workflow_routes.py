"""Saved workflows: listing them, and learning one from a run."""

import asyncio
from pathlib import Path

from fastapi import APIRouter

from .._encoding import printable
from ..exceptions import ConfigError
from ..learning import learn
from ..workflow import KnownWorkflow, load
from ._models import Learned, NewWorkflow, Problem, WorkflowEntry
from ._sessions import OurSessions
from ._stored import run_named, workflow_named, workflows_folder
from ._workflow_inputs import fields_of

router = APIRouter(prefix="/workflows", tags=["workflows"])


@router.get("")
def list_workflows() -> list[WorkflowEntry]:
    """The saved workflows."""
    return [*map(_entry, sorted(workflows_folder().glob("*.toml")))]


@router.get("/{name}")
def read_workflow(name: str) -> WorkflowEntry:
    """One saved workflow."""
    return _entry(workflow_named(name))


@router.post("", status_code=201)
async def save_workflow(sessions: OurSessions, new: NewWorkflow) -> Learned:
    """Learns a workflow from a run that succeeded. It answers after the test, and saves none that fails it."""
    path = workflows_folder() / f"{new.name.strip()}.toml"
    if path.exists() and not new.replace:
        raise Problem(409, f'There is a workflow "{path.stem}" already. Choose another name, or replace it.')

    async def may_repeat(heading: str, detail: str) -> bool:
        return new.repeat_effects or sessions.setup.assume_yes

    news: list[str] = []
    async with sessions.at_rest(run := run_named(new.run_id)) as past:
        try:
            outcome = await learn(
                past, sessions.setup_for(run.labels().model), may_repeat, new.use_model, news.append, output=path
            )
        except asyncio.CancelledError:
            if not sessions.is_closed:
                raise
            raise Problem(503, "The server was stopped, and nothing was saved.") from None
    if not outcome.passed:
        raise Problem(422, printable(f"The workflow failed its test, so it was not saved.\n{outcome.summary}"))
    await asyncio.to_thread(lambda: outcome.save(path, KnownWorkflow.at(path).text))
    text, said = printable(outcome.text), printable(outcome.summary)
    return Learned(name=path.stem, text=text, report=said, is_faithful=outcome.is_faithful)


def _entry(path: Path) -> WorkflowEntry:
    try:
        workflow, _ = load(path)
    except ConfigError as error:
        return WorkflowEntry(name=printable(path.stem), error=printable(str(error)))
    return WorkflowEntry(
        name=printable(path.stem),
        title=workflow.title,
        description=workflow.description,
        inputs=fields_of(workflow),
        format=workflow.format,
        needs_a_model=workflow.needs_a_model,
        second_look=workflow.second_look,
        steps=[step.text for step in workflow.steps],
    )
