"""Starting, watching and steering runs."""

import asyncio
import json
import shutil
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.responses import HTMLResponse, Response, StreamingResponse

from .._encoding import printable
from ..session import EDITED, StoredRun, delete_runs, points_between_steps
from ._models import (
    Accepted,
    Answer,
    Change,
    NewMessage,
    NewRun,
    Problem,
    Review,
    RunChanges,
    RunDetail,
    RunSummary,
    UndoChoice,
    UndoReport,
)
from ._page_events import plan_as_shown
from ._replay import replay_page
from ._sessions import OurSessions
from ._stored import Listed, TheRun, own_workspace, tell_apart
from ._stream import event_stream

router = APIRouter(prefix="/runs", tags=["runs"])


class _EventStream(StreamingResponse):
    media_type = "text/event-stream"


@router.get("")
def list_runs(
    sessions: OurSessions,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 50,
    q: Annotated[str, Query(max_length=200, description="Words that its title, requests or answers hold.")] = "",
) -> list[RunSummary]:
    """The last active first, those of the commands too."""
    found: list[Listed] = []
    for run in StoredRun.newest_first():
        with suppress(FileNotFoundError):
            state = sessions.state_if_running(run)
            listed = Listed(run, state.status if state else None)
            if not q or listed.matches(q):
                found.append(listed)
        if len(found) == limit:
            break
    tell_apart(found)
    return [listed.summary for listed in found]


@router.post("", status_code=201)
async def start_run(sessions: OurSessions, new: NewRun) -> Accepted:
    """Starts a task or a saved workflow in a new workspace."""
    return await sessions.start(new)


@router.get("/{run_id}", response_model=RunDetail)
async def read_run(sessions: OurSessions, run: TheRun) -> Response:
    """The run's status, open question, answer, warnings, files, usage and plan."""
    state, past = await sessions.state_of(run), await asyncio.to_thread(run.read)
    outcome = past.main.outcome if past.main else None
    detail = RunDetail(
        **(await asyncio.to_thread(Listed, run)).summary.model_dump() | state.model_dump(),
        workspace=str(past.workspace),
        answer=outcome.answer if outcome else "",
        error=outcome.error if outcome else None,
        files=past.files,
        usage=past.usage,
        plan=plan_as_shown(past.plan) if past.plan else None,
        model=(await asyncio.to_thread(run.labels)).model,
        undo_points=[count for count in points_between_steps(past) if past.plan and 0 < count < len(past.plan.steps)],
    )
    # Escaped, since a file's name may hold what UTF-8 cannot.
    return Response(json.dumps(detail.model_dump()), media_type="application/json")


@router.patch("/{run_id}", status_code=204)
def change_run(run: TheRun, changes: RunChanges) -> None:
    """Renames a run, or chooses its model."""
    run.label(**changes.model_dump(exclude_none=True))


@router.delete("/{run_id}", status_code=204)
async def delete_run(sessions: OurSessions, run: TheRun, files: bool = False) -> None:
    """Deletes a run and its snapshots. With `files`, also the workspace that this server made for it."""
    async with sessions.not_running(run):
        await sessions.let_go(run.id)
        news = await asyncio.to_thread(delete_runs, [run])
        if await asyncio.to_thread(run.path.exists):
            raise Problem(409, news[0])
        if files:
            with suppress(FileNotFoundError):
                await asyncio.to_thread(shutil.rmtree, own_workspace(run))


@router.get("/{run_id}/events", response_class=_EventStream)
async def watch_run(
    sessions: OurSessions,
    run: TheRun,
    after: Annotated[int, Query(ge=0)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0)] = None,
) -> Response:
    """Server-sent events after the given id, each a JSON object with a `type`. It ends when the run is at rest.

    Give the id as `Last-Event-ID` or `?after=`. Stored events have a rising `id`, the plan's `step`, and the `seconds`
    of work so far. `markdown` is the text as a tree: a node is a string or `[tag, attributes, ...children]`.
    A failed `result` has an `excuse` if the call was denied, skipped or stopped. That of a browser's action has
    the `role` and `name` of each element that it `acted_on`.

    | `type` | Holds |
    |---|---|
    | `request`, `resumed` | `text`, and a workflow's `plan` |
    | `reply` | `text`, `markdown`, and `calls`, each with `call` (its id), `tool` and `arguments` |
    | `call`, `result`, `view` | For one `call`: its start; its `text`, `failed` and `image`; a screenshot's `file` |
    | `cut_off` | The `text` and `markdown` of a reply that was stopped or broke off |
    | `plan`, `usage`, `notice` | The whole `plan`; the `usage` so far; a `text` |
    | `question`, `answer` | `kind`, `heading` and `detail`; `text` |
    | `correction`, `heard` | `number` and `text`; the `number` of one that a model has read |
    | `step_ended`, `ended` | `status`, `answer`, `markdown`, `error` and its `cause`, `warnings`, `files` |
    | `undo`, `redo`, `reset` | `reset` comes first: forget all earlier events. Those that still count come again |
    | `drafts` (no id) | What models are saying now, or their `progress`. Each such event replaces the last |
    | `state` (no id) | `status`, the open `question`, `can_resume`, and `is_ours` if this server runs it |
    """
    await asyncio.to_thread(run.read)  # so that a damaged journal is an error, and not a broken stream
    events = event_stream(sessions, run, after if last_event_id is None else last_event_id)
    return _EventStream(events, headers={"X-Accel-Buffering": "no"})


@router.post("/{run_id}/messages", status_code=202)
async def send_message(sessions: OurSessions, run: TheRun, message: NewMessage) -> Accepted:
    """Corrects a run that is under way, or follows one up."""
    return await sessions.tell(run, message)


@router.post("/{run_id}/answer", status_code=204)
async def answer_question(sessions: OurSessions, run: TheRun, answer: Answer) -> None:
    """To an approval: yes, always, or no with a reason. To a plan: yes, no, a comment, or its edited text."""
    await sessions.answer(run, answer)


@router.post("/{run_id}/stop", status_code=204)
async def stop_run(sessions: OurSessions, run: TheRun) -> None:
    """Ends the work under way, so that it can be resumed."""
    await sessions.ours(run).stop()


@router.post("/{run_id}/resume", status_code=202)
async def resume_run(sessions: OurSessions, run: TheRun) -> Accepted:
    """Goes on with a run that was stopped."""
    return await sessions.resume(run)


@router.post("/{run_id}/review", status_code=204)
async def review_run(sessions: OurSessions, run: TheRun, review: Review) -> None:
    """Settles a run whose status is needs_review."""
    async with sessions.at_rest(run):
        await asyncio.to_thread(run.review, review.accept)


@router.post("/{run_id}/undo")
async def undo_run(sessions: OurSessions, run: TheRun, choice: UndoChoice) -> UndoReport:
    """Takes back what the run did to its workspace.

    The reply has `changes`, `problems` and `notes`. A change whose action is `delete` sets the file aside.
    """
    async with sessions.at_rest(run):
        if not choice.dry_run:
            await asyncio.to_thread(
                run.make_way_for_undo, choice.to_step, choice.follow_up, choice.redo, choice.overwrite
            )
            await sessions.reset_tools_for_an_undo(run.id)
        return await asyncio.to_thread(_undo, run, choice)


@router.post("/{run_id}/kill", status_code=204)
async def kill_programs(sessions: OurSessions, run: TheRun) -> None:
    """Ends the programs that the run has left running. What they hold only in memory is lost."""
    async with sessions.at_rest(run):
        await asyncio.to_thread(lambda: run.programs().kill())


@router.get("/{run_id}/replay", response_class=HTMLResponse)
def download_replay(run: TheRun) -> Response:
    """One page that replays the run, with no server."""
    headers = {"Content-Disposition": f'attachment; filename="{run.id}.html"'}
    return HTMLResponse(replay_page(run), headers=headers)


def _undo(run: StoredRun, choice: UndoChoice) -> UndoReport:
    with run.undoing(choice.to_step, choice.follow_up, choice.redo, choice.overwrite) as (undo, carry_out):
        report = undo.preview() if choice.dry_run else carry_out(choice.overwrite)
    problems = [f"{name}: {why}" for name, why in report.failed.items()]
    kept = {change.moved_from or change.name: why for change, why in report.kept.items()}
    if not choice.dry_run:
        problems += [f"{name}: {why}, so it was kept" for name, why in kept.items()]
    else:  # the page marks each kept file as edited, so any other reason is spelled out
        report.notes += [f"{name}: {why}" for name, why in kept.items() if why != EDITED]
    changes = [
        Change(path=printable(name), action="delete" if action == "set aside" else action, edited_since=is_kept)
        for listed, is_kept in ((report.changes, False), (report.kept, True))
        for action, name, _ in listed
    ]
    notes, running = [*map(printable, report.notes)], [*map(printable, report.running)]
    return UndoReport(changes=changes, problems=[*map(printable, problems)], notes=notes, running=running)
