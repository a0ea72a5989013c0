"""Holds a workflow's data against its expectations. A surprise does not stop the run, but it needs a review."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .._text import some_of
from .._threads import in_thread
from ..events import Notice
from ..exceptions import ConfigError
from ..plan import PlanStepStatus
from ..run import ReviewReason, current_workspace, emit, warn
from ..workflow import Workflow, WorkflowStore, files_at
from ._state import FlowState

_FEW_FILES = 5


async def check_expectations(state: FlowState, of_outputs: bool) -> None:
    """Before the steps, of what they will read. After them, of what they fetched and saved."""
    workflow, values, plan = state.workflow, state.progress.inputs or {}, state.plan
    has_begun = any(step.status is not PlanStepStatus.NOT_STARTED for step in plan.steps)
    if not workflow or (not plan.is_complete if of_outputs else has_begun):
        return
    for name, declared in workflow.inputs.items():
        if declared.is_a_time and not of_outputs:
            emit(Notice(f"The input {name} is {values[name]}."))
    produced = {name for step in workflow.steps for name in step.produces} - workflow.inputs.keys()
    if not (keys := [key for key in workflow.expect if (key in produced) == of_outputs]):
        return
    from ..expectations import surprises, surveys_of

    def look() -> list[str]:
        surveys = surveys_of(workflow, keys, values, workspace)
        return [text for key, survey in surveys.items() for text in surprises(workflow.expect[key], survey)]

    workspace = current_workspace()
    for text in await in_thread(look):
        warn(ReviewReason(text))
    if not of_outputs and not produced & workflow.expect.keys() and state.progress.workflow_path:
        store = WorkflowStore.of(workflow, Path(state.progress.workflow_path))
        if text := await in_thread(lambda: _old_data(workflow, values, workspace, store)):
            warn(text)


async def check_what_came_of_it(state: FlowState, answer: str) -> None:
    await check_expectations(state, of_outputs=True)
    if state.workflow and state.workflow.second_look and state.plan.is_complete:
        from ._second_look import take_a_second_look

        await take_a_second_look(state, answer)


def _old_data(workflow: Workflow, values: Mapping[str, str], workspace: Path, store: WorkflowStore) -> str:
    """Running the same data again may be meant, but hardly for another period."""
    from ..datasets import TABLE_KINDS

    given = [values[name] for name, each in workflow.inputs.items() if each.is_a_path]
    paths = [path for value in given for path in files_at(workspace, value)]
    folders = {folder for folder, count in Counter(path.parent for path in paths).items() if count > _FEW_FILES}
    times = [name for name, each in workflow.inputs.items() if each.is_a_time]
    with suppress(ConfigError, OSError):
        for case in store.cases():
            is_another_period = any(case.facts.values.get(name) != values[name] for name in times)
            if len(old := case.has_read(paths)) == len(paths) > 0:
                text = f"There is no new data: the run {case.name} already read all of {some_of(given)}."
                return ReviewReason(text) if is_another_period and not _has_dates(workflow) else text
            # Last month's table, or a template, is often meant to come again. Part of last month's mail is not.
            if items := [
                path.name for path in old if path.parent in folders and path.suffix.lower() not in TABLE_KINDS
            ]:
                return ReviewReason(f"The run {case.name} already read {len(items)} of these files: {some_of(items)}.")
    return ""


def _has_dates(workflow: Workflow) -> bool:
    """Then one file may serve for many periods, as a ledger does."""
    columns = (
        column for each in workflow.expect.values() for table in each.tables for column in table.columns.values()
    )
    return any(shape.startswith("date") for column in columns for shape in column.holds)
