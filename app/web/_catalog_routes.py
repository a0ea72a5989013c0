"""Every workflow that Surehand knows of, wherever its file lies: its versions and runs, and editing and testing it."""

import asyncio
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import BaseModel, Field

from .._encoding import printable
from ..exceptions import ConfigError
from ..learning import try_cases
from ..session import Setup, StoredRun
from ..workflow import KnownWorkflow, Workflow, WorkflowStore, known_workflows, load, parse
from ._models import Problem, RunSummary
from ._schedule_routes import OurSchedules, SharedSchedules
from ._sessions import OurSessions
from ._stored import Listed, workflow_run_by, workflows_folder

router = APIRouter(prefix="/catalog", tags=["workflows"])
_RUNS_SEARCHED, _RUNS_SHOWN = 1_000, 10


class VersionEntry(BaseModel):
    number: int
    time: float
    note: str


class CatalogEntry(BaseModel):
    key: str
    name: str
    path: str
    has_a_form: bool = Field(description="It is among the saved workflows, which `POST /runs` starts by name.")
    description: str = ""
    error: str | None = Field(default=None, description="Why the file cannot be run.")
    versions: list[VersionEntry] = []
    is_edited: bool = Field(default=False, description="Its file is not the latest version.")
    cases: int = 0
    schedules: list[str] = Field(description="Their names.")
    runs: list[RunSummary] = Field(description="The latest ten among the last 1,000 of any kind.")


class Text(BaseModel):
    text: str


class Edit(Text):
    based_on: str = Field(description="The text as it was read, so that no other edit is lost.")
    even_if_it_fails: bool = False


class Restore(BaseModel):
    version: int = Field(ge=1)


class CaseOutcome(BaseModel):
    name: str
    has_run: bool
    failures: list[str]
    remarks: list[str]


class Edited(BaseModel):
    is_saved: bool
    cases: list[CaseOutcome]


def _every(shared: SharedSchedules) -> dict[str, KnownWorkflow]:
    every = {known.path: known for known in known_workflows()}
    for path in {Path(view.workflow) for view in shared.views() if view.workflow} - every.keys():
        every[path] = KnownWorkflow.at(path)
    ordered = sorted(every.values(), key=lambda known: (known.path.stem, known.path))
    return {hashlib.sha256(bytes(known.path)).hexdigest()[:12]: known for known in ordered}


def _with_key(shared: OurSchedules, key: str) -> KnownWorkflow:
    if not (known := _every(shared).get(key)):
        raise Problem(404, "There is no such workflow. It may have been deleted.")
    return known


TheWorkflow = Annotated[KnownWorkflow, Depends(_with_key)]


@router.get("")
def list_catalog(sessions: OurSessions, shared: OurSchedules) -> list[CatalogEntry]:
    """Those that were saved on the page, learned in a terminal, or scheduled."""
    runs: dict[Path | None, list[RunSummary]] = {}
    for run in StoredRun.newest_first()[:_RUNS_SEARCHED]:
        with suppress(FileNotFoundError):
            if (path := workflow_run_by(run)) and len(runs.setdefault(path, [])) < _RUNS_SHOWN:
                state = sessions.state_if_running(run)
                runs[path].append(Listed(run, state.status if state else None).summary)
    views = shared.views()
    return [
        _entry(key, known, [view.name for view in views if view.workflow == str(known.path)], runs.get(known.path, []))
        for key, known in _every(shared).items()
    ]


@router.get("/{key}/text")
def read_text(known: TheWorkflow) -> Text:
    """The workflow's file."""
    return Text(text=known.text or "")


@router.put("/{key}/text")
async def edit_text(sessions: OurSessions, known: TheWorkflow, edit: Edit) -> Edited:
    """Saves it as a new version, if it passes the workflow's cases."""
    workflow = parse(edit.text, known.path.name)
    if known.store.versions() and WorkflowStore.of(workflow, known.path) != known.store:
        raise Problem(422, "Leave its id as it is. Its versions and cases are kept under that.")
    cases = [] if edit.even_if_it_fails else await _tried(workflow, known.path, sessions.setup_for())
    if any(case.failures for case in cases):
        return Edited(is_saved=False, cases=cases)
    await asyncio.to_thread(_save, known, WorkflowStore.of(workflow, known.path), edit)
    return Edited(is_saved=True, cases=cases)


@router.post("/{key}/test")
async def run_cases(sessions: OurSessions, known: TheWorkflow) -> list[CaseOutcome]:
    """Runs it on each of its cases. A step that reaches outside the sandbox is left out."""
    return await _tried(load(known.path)[0], known.path, sessions.setup_for())


@router.post("/{key}/rollback", status_code=204)
def roll_back(known: TheWorkflow, restore: Restore) -> None:
    """Makes an earlier version the latest."""
    known.roll_back(restore.version)


@router.delete("/{key}", status_code=204)
def delete_workflow(shared: OurSchedules, known: TheWorkflow) -> None:
    """Deletes its file, versions and cases."""
    if name := next((view.name for view in shared.views() if view.workflow == str(known.path)), None):
        raise Problem(409, f"A schedule runs it. Remove that first: surehand schedule remove {name}")
    known.delete()


def _entry(key: str, known: KnownWorkflow, schedules: list[str], runs: list[RunSummary]) -> CatalogEntry:
    name, path = printable(known.path.stem), printable(str(known.path))
    has_a_form = known.path.parent == workflows_folder()
    entry = CatalogEntry(key=key, name=name, path=path, has_a_form=has_a_form, schedules=schedules, runs=runs)
    try:
        entry.versions = [VersionEntry(**each.model_dump()) for each in reversed(known.store.versions())]
        entry.cases, entry.is_edited = len(known.store.cases()), known.is_edited
        workflow = load(known.path)[0]
        entry.description = workflow.description or workflow.title
    except ConfigError as error:
        entry.error = printable(str(error))
    return entry


def _save(known: KnownWorkflow, store: WorkflowStore, edit: Edit) -> None:
    with store.lock():
        if ((old := known.text) or "").splitlines() != edit.based_on.splitlines():
            raise Problem(409, "The file has changed since you opened it. Copy your text, cancel, and open it again.")
        note = "Edited on the page, and not tested." if edit.even_if_it_fails else "Edited on the page."
        store.save(known.path, edit.text, note, old)


async def _tried(workflow: Workflow, path: Path, setup: Setup) -> list[CaseOutcome]:
    async def may_run(heading: str, detail: str) -> bool:
        return setup.assume_yes

    return [
        CaseOutcome(
            name=result.name,
            has_run=result.has_run,
            failures=[*map(printable, result.failures)],
            remarks=[*map(printable, result.remarks)],
        )
        for result in await try_cases(workflow, path, setup, may_run)
    ]
