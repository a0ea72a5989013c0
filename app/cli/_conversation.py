"""Takes one prompt after another to an agent or a flow, which stays open between them.

What a person types at the prompt is one run with follow-ups, to undo or learn from.
Each piped prompt is a run of its own.
"""

import asyncio
import os
import signal
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..config import config
from ..events import Event, ModelReplied, ToolFinished, WorkStarted
from ..exceptions import ConfigError, LLMError, RunStopped
from ..plan import Plan
from ..run import FINISHED, Question, RunResult, RunStatus, make_result, outcome_of
from ..schema import Message, Usage
from ..session import StandardSession, StoredRun, UndoReport, Worker
from ._details import CODE_TOOLS
from ._display import Display
from ._inputs import copy_files_in, is_exit, workflow_inputs
from ._report import report
from ._settings import setup_from
from ._streams import can_draw, has_a_person, tell

if TYPE_CHECKING:
    from ._line import Line
    from ._steering import Steering


@dataclass
class Resumption:
    """What `--resume` takes up, and what `--prompt` means beside it."""

    run: StoredRun
    workspace: Path
    is_a_flow: bool
    needs_a_model: bool
    message: str


class Conversation:
    def __init__(self, flags: Namespace, resumption: Resumption | None, at_a_prompt: bool) -> None:
        self.flags, self._at_a_prompt = flags, at_a_prompt
        self.is_planned = resumption.is_a_flow if resumption else flags.command == "flow"
        self.stored = resumption.run if resumption else None
        """None until a prompt has been taken up."""
        self.usage, self.earlier_usage = Usage(), Usage()
        """Of this conversation, and of those before it in this process. What was undone still counts."""
        self.is_told_to_end = False
        self._files = copy_files_in(flags.file) if not resumption or resumption.message else {}
        self._runner, self._held = asyncio.Runner(), AsyncExitStack()
        self._worker: Worker | None = None
        self._session: StandardSession | None = None
        self._display = Display()
        self._line: Line | None = None
        self._steering: Steering | None = None
        self._too_late: list[str] = []
        self._earlier_talk: Sequence[Message] = ()
        self._ran_code = self._was_offered = False
        if resumption and at_a_prompt:
            self.usage = resumption.run.read().usage

    def __enter__(self) -> Self:
        self._end_on_sigterm()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._runner:
            self.close_tools()
        for text in [*self._too_late, self._line.text if self._line else ""]:
            if text.strip() and not is_exit(text):
                tell(f"Not sent, as the work had ended: {text}")

    @property
    def plan(self) -> Plan | None:
        return self._display.plan

    def listen(self, line: "Line", run_command: Callable[[str], bool]) -> None:
        """From now on, this line stays open during the work."""
        from ._steering import Steering

        self._line = line
        if os.environ.get("TERM") != "dumb":
            self._steering = Steering(line, run_command, self._too_late.append)

    def next_line(self) -> str:
        assert self._line
        if self._too_late:
            return self._too_late.pop(0)
        try:
            return self._runner.run(self._line.read("plan> " if self.is_planned else "> "))
        except asyncio.CancelledError:
            self._line.clear()
            raise KeyboardInterrupt from None

    def take_typed(self, typed: str) -> None:
        assert self._line
        if message := self._line.with_its_files(typed):
            self.take(*message)

    def take(self, prompt: str, files: Sequence[Path] = ()) -> RunStatus:
        """Works on it, and reports. An empty one stands for the workflow, or for what is left of a stopped run."""
        has_files, self._ran_code = bool(files or self._files), False
        session = self.open_tools()
        earlier = session.result
        self._display, started = make_display(redraws=not self._steering), time.monotonic()
        with self._display, suppress(KeyboardInterrupt, asyncio.CancelledError):
            work = self._work(session, prompt, files)
            self._runner.run(self._steering.attend(work, session, self._display) if self._steering else work)
        result = self._runner.run(session.stop())
        if result is None or result is earlier:
            result = make_result(outcome_of(KeyboardInterrupt()), session.id)
        if not self._at_a_prompt:
            self.stored = self._session = None
        if result.exception and not isinstance(result.exception, LLMError | RunStopped):
            raise result.exception
        seconds = time.monotonic() - started
        report(result, seconds, self.flags.json, self._display.last_streamed, self._at_a_prompt)
        if self._at_a_prompt and self.is_planned and result.status not in FINISHED:
            tell("What you type next corrects this plan. For another task, use /new.")
        if result.ok and self._ran_code and (has_files or result.files):
            self._offer_to_keep(result)
        return result.status

    def start_anew(self, planned: bool, earlier_talk: Sequence[Message] = ()) -> None:
        self._earlier_talk = earlier_talk
        self.close_tools()
        self.earlier_usage.add(self.usage)
        self.stored, self.is_planned, self.usage = None, planned, Usage()
        self._display, self._was_offered = Display(), False

    def open_tools(self) -> StandardSession:
        if not self._worker:
            setup = setup_from(self.flags, confirm_plan=has_a_person() and not self.flags.yes)
            worker = setup.worker(self.is_planned, self._earlier_talk)
            self._runner.run(self._held.enter_async_context(worker))
            self._worker = worker
        if not self._session:
            ask = self._ask if has_a_person() else None
            self._session = StandardSession(
                self._worker, self.stored, workspace=config.workspace_root, on_event=self._hear, ask=ask
            )
            if self._at_a_prompt:
                self._runner.run(self._held.enter_async_context(self._session))
        return self._session

    def close_tools(self) -> None:
        """The next prompt sets the agent up again, with the settings of that moment and the stored conversation."""
        self._worker = self._session = None
        self._runner.run(self._held.aclose())

    @property
    def undo_was_cut_short(self) -> bool:
        return bool(self.stored and self.stored.undo_was_cut_short)

    def undo(self, redo: bool, force: bool) -> UndoReport:
        """Takes back the latest request."""
        if not self.stored:
            raise ConfigError("There is nothing to take back yet.")
        has_follow_up = sum(work.outermost for work in self.stored.read().works.values()) > 1
        self.stored.make_way_for_undo(None, has_follow_up, redo, force)
        self._was_offered &= has_follow_up
        if self._session:
            self._runner.run(self._session.reset_tools_for_an_undo())
        with self.stored.undoing(None, has_follow_up, redo, force) as (_, carry_out):
            return carry_out(force)

    async def _work(self, session: StandardSession, prompt: str, files: Sequence[Path]) -> RunResult:
        flags, copies, self._files = self.flags, self._files, {}
        if prompt:
            return await session.send(prompt, [*(config.workspace_root / name for name in copies.values()), *files])
        if self.stored:
            return await session.resume()
        inputs = workflow_inputs(flags, copies)
        return await session.run_workflow(flags.workflow, inputs, repair=not flags.no_repair)

    def _hear(self, event: Event) -> None:
        if isinstance(event, ModelReplied):
            self.usage.add(event.usage)
        elif isinstance(event, WorkStarted) and not self.stored:
            self.stored = StoredRun.with_id(event.run_id)
        elif isinstance(event, ToolFinished) and not event.failed and event.call.saved_index is None:
            self._ran_code |= event.call.function.name in CODE_TOOLS
        self._display.show(event)

    async def _ask(self, question: Question) -> str:
        return await (self._steering or self._display).ask(question)

    def _offer_to_keep(self, result: RunResult) -> None:
        if has_a_person() and not (self._was_offered or self.flags.json or self.flags.workflow):
            way = "/learn" if self._at_a_prompt else f"surehand learn {result.run_id} -o job.toml"
            tell(f"To keep this job as a workflow that you can run again: {way}")
            self._was_offered = True

    def _end_on_sigterm(self) -> None:
        def end(number: int, frame: object) -> None:
            self.is_told_to_end = True
            if not callable(interrupt := signal.getsignal(signal.SIGINT)):
                raise SystemExit(130)
            interrupt(signal.SIGINT, None)

        if threading.current_thread() is threading.main_thread():
            # A shell starts background jobs with SIGINT ignored, and asyncio would then not handle it.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, end)


def make_display(redraws: bool) -> Display:
    if not can_draw(sys.stderr):
        return Display()
    from ._live import LiveDisplay

    return LiveDisplay(redraws)
