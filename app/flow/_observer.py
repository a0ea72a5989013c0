"""Watches a step at work, to tell its own changes from those of earlier steps, parallel steps and checks."""

import asyncio
import hashlib
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal

from .._disk import walk_files
from .._text import cut
from .._threads import LoopSafeLock, in_thread
from ..agent import ToolCallAgent
from ..hook import Hook, NextTool
from ..plan import Evidence
from ..run import current_workspace
from ..sandbox import is_isolated, watching_shells
from ..schema import ToolCall
from ..tool import ToolResult
from ._state import FlowState, Observed, Write
from ._workspace_copy import WorkspaceCopy

_WORKSPACE_TOOLS = ("python_execute", "bash", "file_saver", "str_replace_editor", "file_search", "terminate")
_MAX_LINES_HEARD = 20_000


@dataclass(eq=False)
class WriteWindow:
    """A time in which a step may be writing: one tool call, or the whole step."""

    observer: "StepObserver"
    arguments: str
    overlapping: list["WriteWindow"] = field(default_factory=list)
    """Those of other steps."""

    def claim_on(self, path: Path) -> int:
        is_named = re.search(rf"(?<![\w.-]){re.escape(path.name)}(?![\w.-])", self.arguments)
        return self.observer.must_produce(path) + bool(is_named)


class StepObserver(Hook):
    def __init__(self, state: FlowState, index: int) -> None:
        step, progress = state.plan.steps[index], state.progress
        self._observed = progress.observed.setdefault(index, Observed())
        self._record, self._windows = state.record_progress, state.write_windows
        self._workspace, self._has_check = current_workspace(), bool((step.check or "").strip())
        paths = {name: Path(os.path.normpath(self._workspace / name)) for name in step.produces}
        # Any write at all changes the workspace itself, so naming it proves nothing.
        self._outputs = {name: path for name, path in paths.items() if not self._workspace.is_relative_to(path)}
        self._fingerprints: dict[str, str] = {}
        self._turn = LoopSafeLock()
        self.is_saved = bool(progress.workflow)
        """The step is a workflow's, and not a planner's."""
        self.is_strict = not state.workflow or state.workflow.format > 1
        """A failure inside its check, or inside a saved command, fails it."""
        self._heard = state.heard if state.workflow and state.workflow.second_look else None
        self._tests_the_check = state.skip is None
        self.control: WorkspaceCopy | None = None
        """The workspace as it would be without this step's work."""
        self.check_needs_the_work = False
        self.swallowed_in_check: list[str] = []

    @asynccontextmanager
    async def watching(self, between_calls_too: bool) -> AsyncIterator[None]:
        with ExitStack() as stack:
            # Outside a sandbox a second run could repeat an effect, and a workflow's check was written to run once.
            if self._has_check and self._tests_the_check and (not self.is_saved or is_isolated()):
                self.control = WorkspaceCopy(self._workspace)
                stack.callback(self.control.remove)
                await in_thread(self._make_control)
            if self._outputs:
                self._fingerprints = await asyncio.to_thread(self._take_fingerprints)
            if between_calls_too:
                stack.enter_context(self._write_window(""))
            yield

    def _make_control(self) -> None:
        """It lacks what the step wrote before a resume, and what a workflow's earlier runs left."""
        assert self.control
        stale = [path for name, path in self._outputs.items() if self.is_saved or self._is_own(name)]
        self.control.update(leave_out=lambda path: any(map(path.is_relative_to, stale)))

    async def around_tool(self, agent: ToolCallAgent, call: ToolCall, proceed: NextTool) -> ToolResult:
        result = await self._watched(call, proceed)
        if self._heard is not None and call.function.name not in _WORKSPACE_TOOLS:
            lines = (cut(line.strip(), 400) for line in str(result).splitlines() if line.strip()[:1] not in ("", "|"))
            self._heard |= dict.fromkeys(islice(lines, max(_MAX_LINES_HEARD - len(self._heard), 0)))
        return result

    async def _watched(self, call: ToolCall, proceed: NextTool) -> ToolResult:
        if call.function.name == "terminate" or call.parent_id:  # code is watched as a whole
            return await proceed(call)
        await self.look()
        is_a_saved_command = call.saved_index is not None and call.function.name == "bash"
        with self._write_window(call.function.arguments.replace("\\n", " ")):
            try:
                with watching_shells(self.is_strict) if is_a_saved_command else nullcontext(list[str]()) as swallowed:
                    result = await proceed(call)
                if swallowed and self.is_strict and not result.error:
                    result = result.replace(error=f"The command does not pass, because {swallowed[0]}.")
            except Exception:
                await self.look("failed")
                raise
            failed = bool(getattr(result, "error", None))
            await self.look("failed" if failed else "own")
            if not failed:
                self._observed.swallowed += swallowed
                for write in self._observed.writes.values():
                    write.kind = "own" if write.kind == "failed" else write.kind
                self._record()
        return result

    def begin_a_retry(self) -> None:
        """The agent is about to mend what the saved commands did."""
        self._observed.swallowed = []

    async def look(self, kind: Literal["own", "failed"] = "own") -> None:
        """Notes who made each change since the last look."""
        async with self._turn:
            if self.control:
                await asyncio.to_thread(self.control.update, lambda path: self._author_of(path) == "this step")
            for name, fingerprint in (await self._changed_outputs()).items():
                author = self._author_of(self._outputs[name])
                if author != "others" or name in self._observed.writes:
                    write = Write(fingerprint=fingerprint, kind=kind if author == "this step" else "shared")
                    self._observed.writes[name] = write
                    self._record()

    async def look_after_the_check(self) -> None:
        """What a check writes is not the step's work, and takes nothing from it."""
        if self.control:
            await asyncio.to_thread(self.control.update)
        for name, fingerprint in (await self._changed_outputs()).items():
            if write := self._observed.writes.get(name):
                write.fingerprint = fingerprint
                self._record()

    async def verdict(self) -> tuple[Evidence, list[str]]:
        """The evidence that the completed step has, and warnings."""
        await self.look()
        warnings = [f"It went on, although {failure}." for failure in self._observed.swallowed]
        warnings += [f"Its check passed, although {failure}." for failure in self.swallowed_in_check]
        for name in self._outputs:
            write = self._observed.writes.get(name)
            if not write:
                warnings.append(f"Nothing shows that this step wrote {name}. It may be left from earlier work.")
            elif write.fingerprint != self._fingerprints.get(name):
                warnings.append(f"{name} was changed while the run was stopped.")
            elif write.kind == "failed":
                warnings.append(f"{name} was written by a call that failed, so it may be incomplete.")
        if warnings or not all(map(self._is_own, self._outputs)):
            return "word", warnings
        if self.check_needs_the_work:
            return "check", []
        return "files" if self._outputs else "word", []

    def must_produce(self, path: Path) -> bool:
        return any(path.is_relative_to(output) or output.is_relative_to(path) for output in self._outputs.values())

    def _is_own(self, name: str) -> bool:
        write = self._observed.writes.get(name)
        return write is not None and write.kind == "own"

    def _author_of(self, path: Path) -> Literal["this step", "others", "unclear"]:
        """The disk does not say who wrote a file. Of calls that overlap, it goes to the one with the better claim."""
        ours = [window for window in self._windows[:] if window.observer is self]
        theirs = [other for window in ours for other in window.overlapping]
        if not theirs:
            return "this step" if ours else "others"
        lead = max(each.claim_on(path) for each in ours) - max(each.claim_on(path) for each in theirs)
        return "this step" if lead > 0 else "others" if lead < 0 else "unclear"

    @contextmanager
    def _write_window(self, arguments: str) -> Iterator[None]:
        window = WriteWindow(self, arguments, [other for other in self._windows if other.observer is not self])
        for other in window.overlapping:
            other.overlapping.append(window)
        self._windows.append(window)
        try:
            yield
        finally:
            self._windows.remove(window)

    async def _changed_outputs(self) -> dict[str, str]:
        if not self._fingerprints:
            return {}
        before, self._fingerprints = self._fingerprints, await asyncio.to_thread(self._take_fingerprints)
        return {name: now for name, now in self._fingerprints.items() if now != before[name]}

    def _take_fingerprints(self) -> dict[str, str]:
        return {name: _fingerprint(path) for name, path in self._outputs.items()}


def _fingerprint(path: Path) -> str:
    """Of a file, or of all the files in a folder. Writing the same bytes again changes it too."""
    states = []
    with suppress(OSError, ValueError):
        for entry in walk_files(path) if path.is_dir() else [path]:
            with suppress(FileNotFoundError):
                state = entry.stat()
                states.append((entry.name, state.st_mtime_ns, state.st_size, state.st_ino))
    return hashlib.sha256(ascii(states).encode()).hexdigest()[:16]
