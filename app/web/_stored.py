"""Finds stored runs and saved workflows by the names that a request gives, and sums runs up."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from os.path import commonprefix
from pathlib import Path
from typing import Annotated

from fastapi import Depends

from .._encoding import printable
from ..config import home_folder
from ..exceptions import ConfigError
from ..session import FileVersions, Past, StoredRun, without_files
from ._models import Problem, RunState, RunSummary

_TITLE_CHARACTERS = 200
_SEARCHED_CHARACTERS = 20_000
_READ_AT_A_GLANCE = 16
"""So many characters of a title, the sidebar is sure to show."""


@dataclass(frozen=True)
class _Digest:
    summary: RunSummary
    can_resume: bool = False
    workspace: Path | None = None
    request: str = ""
    """The first one on one line, with the names of its files."""
    words: str = ""
    """What a search looks through: the requests and their answers."""
    workflow: Path | None = None


def run_named(run_id: str) -> StoredRun:
    with suppress(ConfigError):
        if (run := StoredRun.with_id(run_id)).path.is_file():
            return run
    raise Problem(404, "There is no such run. It may have been deleted.")


TheRun = Annotated[StoredRun, Depends(run_named)]


def workspace_of(run: StoredRun) -> Path:
    return _digest_of(run).workspace or run.read().workspace


def workflow_run_by(run: StoredRun) -> Path | None:
    return _digest_of(run).workflow


def versions_of(run: StoredRun) -> FileVersions:
    return _versions(run, run.path.stat().st_size)


def state_at_rest(run: StoredRun) -> RunState:
    digest = _digest_of(run)
    return RunState(status=digest.summary.status, can_resume=digest.can_resume)


class Listed:
    """A run as a list has it. `status` is that of one which is under way."""

    def __init__(self, run: StoredRun, status: str | None = None) -> None:
        # What a list needs stands in the first records, so a journal that keeps growing is not read again and again.
        digest = _read(run, 0) if status and _read(run, 0).request else _digest_of(run)
        name = printable(run.labels().title)
        changes = {"status": status, "updated": run.path.stat().st_mtime, "warnings": []} if status else {}
        self.summary = digest.summary.model_copy(update=changes | {"title": name or digest.summary.title})
        self.request, self._words = "" if name else digest.request, digest.words

    def matches(self, query: str) -> bool:
        searched = _folded(f"{self.summary.run_id} {self.summary.title} ") + self._words
        return all(word in searched for word in _folded(query).split())


def tell_apart(runs: list[Listed]) -> None:
    """Gives a gist to each run whose request begins as another's does."""
    requests = sorted({run.request for run in runs})
    places = {request: at for at, request in enumerate(requests)}
    for run in runs:
        at = places[run.request]
        neighbours = [*requests[max(at - 1, 0) : at], *requests[at + 1 : at + 2]]
        shared = max((commonprefix([run.request, other]) for other in neighbours), key=len, default="")  # noqa: RUF071
        if len(shared) > _READ_AT_A_GLANCE:
            half_a_word = re.match(r"[!-~]{0,30}", shared[::-1])
            run.summary.gist = run.request[len(shared) - (half_a_word.end() if half_a_word else 0) :][:80].strip()


def _digest_of(run: StoredRun) -> _Digest:
    return _read(run, run.path.stat().st_size)


@lru_cache(maxsize=2_000)
def _read(run: StoredRun, size: int) -> _Digest:
    """A journal only grows, so its size tells whether it has changed."""
    known = {"run_id": run.id, "updated": run.path.stat().st_mtime}
    try:
        past = run.read()
    except ConfigError:
        return _Digest(RunSummary.model_validate(known | {"status": "unreadable", "kind": "", "title": run.id}))
    known |= {"status": past.status, "kind": past.kind, "title": title_of(past)}
    known["warnings"] = [*map(printable, past.warnings)]
    works = past.requests
    said = [text for work in works for text in (work.request, work.outcome and work.outcome.answer) if text]
    request = printable(" ".join(said[0].split())) if said else ""
    words = _folded(" ".join(text[:_SEARCHED_CHARACTERS] for text in said))
    can_resume = bool(past.main and not past.main.is_over)
    workflow = Path(path) if works and (path := works[0].progress.get("workflow_path")) else None
    summary = RunSummary.model_validate(known)
    return _Digest(summary, can_resume, past.workspace, request[:_SEARCHED_CHARACTERS], words, workflow)


@lru_cache(maxsize=8)
def _versions(run: StoredRun, size: int) -> FileVersions:
    return FileVersions(run.read())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def title_of(past: Past) -> str:
    first = next(iter(past.requests), None)
    workflow = first and first.progress.get("workflow") and first.plan and first.plan.title
    title = workflow or without_files((first and first.request) or past.id)
    return printable(" ".join(title.split())[:_TITLE_CHARACTERS])


def own_workspace(run: StoredRun) -> Path:
    """Where a run that was started on the page works."""
    return (home_folder() / "workspaces").resolve() / run.id


def workflows_folder() -> Path:
    return home_folder() / "workflows"


def workflow_named(name: str) -> Path:
    if not (path := next((path for path in workflows_folder().glob("*.toml") if path.stem == name), None)):
        raise Problem(404, f'There is no saved workflow "{name[:100]}".')
    return path
