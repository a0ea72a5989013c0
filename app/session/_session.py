"""The one way to start, steer, answer, stop, resume and undo a piece of work."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Generic, Self

from .._disk import expanded
from .._outcome import OutputT
from .._question import Question
from .._threads import LoopSafeLock, in_thread
from ..agent import BaseAgent, Files, as_paths, tools_of
from ..config import changed_settings, config
from ..events import Event, PictureTaken, ReplyCutOff, TokensSpent
from ..exceptions import ConfigError
from ..flow import PlanningFlow
from ..run import Ask, RunResult, answer_as_text, new_run_id
from ..sandbox import keep_sandboxes
from ..tool import Bash, PythonExecute
from ..undo import UndoReport
from ._copying import Worker, agents_of, copy_of, held_open
from ._stored import StoredRun
from ._turn import Options, Order, TakenAs, Turn


class Session(Generic[OutputT]):
    """A conversation with an agent or a flow. It is stored under its id, and opens again in any process.

    It works on its own copy of the agent, `agent`, so one agent can serve many sessions at once.
    Inside `async with`, Python, the shell and the browser stay open between messages. Once work has begun, every
    path ends in a result. What is refused before that, such as an answer to a closed question, raises `ConfigError`.

    `settings` changes sections of the config for this session alone, as `{"limits": {"max_seconds": 60}}` does.
    `context` goes to your tools' `Context[...]` parameters. A question goes to `ask`. With none, the work pauses
    with the status needs_input; or, with `wait_for_answers`, it waits in this process for `answer`.
    """

    def __init__(
        self,
        agent: BaseAgent[OutputT] | PlanningFlow,
        *,
        id: str | None = None,  # noqa: A002
        workspace: str | Path | None = None,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        context: Any = None,
        on_event: Callable[[Event], object] | None = None,
        ask: Ask | None = None,
        wait_for_answers: bool = False,
    ) -> None:
        if not isinstance(agent, BaseAgent | PlanningFlow):
            raise TypeError(f"A Session takes an agent or a PlanningFlow, not {type(agent).__name__}.")
        self.agent, self._stored = self._own(agent), StoredRun.with_id(new_run_id() if id is None else id)
        folder = expanded(workspace).resolve() if workspace else None
        self._options = Options(agent, folder, settings or {}, context, ask, wait_for_answers)
        self._on_event, self._one_at_a_time = on_event, LoopSafeLock()
        self._streams: list[asyncio.Queue[Event | None]] = []
        self._turn: Turn | None = None
        self._senders = 0
        self._result: RunResult | None = None
        self._pending: Question | None = None
        self._held = AsyncExitStack()
        with changed_settings(self._options.settings):  # so that a wrong one is named now
            if "max_steps" in self._options.settings.get("limits", ()):
                for each in agents_of(self.agent):
                    each.max_steps = config.limits.max_steps or each.max_steps

    @property
    def id(self) -> str:
        return self._stored.id

    @property
    def is_running(self) -> bool:
        """In this object. Work that waits for an answer counts."""
        return bool(self._turn and not self._turn.task.done())

    @property
    def result(self) -> RunResult[OutputT] | None:
        """That of the latest work that this object has seen come to rest."""
        return self._turn.result if self._turn and not self.is_running else self._result

    @property
    def pending(self) -> Question | None:
        """The question that the work waits for, or stopped at."""
        if not (turn := self._turn):
            return self._pending
        if not self.is_running:
            return turn.result.pending
        return turn.waiting

    async def __aenter__(self) -> Self:
        if not self._options.is_closed:
            raise RuntimeError("This Session is open already.")
        await self.wait()
        await self._read_pending()
        await self._held.enter_async_context(held_open(self.agent, self._options.original))
        if workspace := self._options.workspace:  # an earlier session may have left files in its /tmp
            self._held.enter_context(keep_sandboxes(workspace))
        self._options.is_closed, self._options.live_agents = False, {}
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._held:
            self._options.is_closed = True
            await self.stop()

    async def send(self, text: str, files: Files = ()) -> RunResult[OutputT]:
        """Gives a message, and waits until the work is at rest. `files` are as for an agent's `run`.

        While work is under way, or a plan is unfinished, the message is a correction: the model reads it before any
        call that has not begun. If the work paused at a question, it is the answer. Otherwise it is a request.
        """
        return await self._carry_out(_message(text, files))

    async def submit(self, text: str, files: Files = ()) -> TakenAs:
        """As `send`, but returns once the message is stored, and says how it was taken."""
        return await self._start(_message(text, files))

    async def stream(self, text: str, files: Files = ()) -> AsyncIterator[Event]:
        """As `send`, with the events as they happen. `result` is set afterwards. Leaving early stops the work."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        self._streams.append(events)
        sending = asyncio.create_task(self.send(text, files))
        sending.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            await sending
        finally:
            self._streams.remove(events)
            sending.cancel()
            await asyncio.wait([sending])

    async def answer(self, question_id: str, answer: bool | str) -> RunResult[OutputT]:
        """Answers that one question, and goes on. True approves; False or words refuse, or reply to a question."""
        return await self._carry_out(Order(answer_as_text(answer), question_id=question_id))

    async def run_workflow(
        self, path: str | Path, inputs: Mapping[str, object] | None = None, *, files: Files = (), repair: bool = True
    ) -> RunResult[OutputT]:
        """For a session with a flow."""
        if not isinstance(self.agent, PlanningFlow):
            raise ConfigError("A workflow needs a flow. Give the session PlanningFlow(agent).")
        return await self._carry_out(Order(files=files, workflow=Path(path), inputs=inputs, repair=repair))

    async def resume(self) -> RunResult[OutputT]:
        """Goes on from where the work stopped. If it had finished, its result is returned."""
        return await self._carry_out(Order())

    async def wait(self) -> RunResult[OutputT] | None:
        """Until the work under way is at rest. Cancelling this does not stop the work."""
        if turn := self._turn:
            await asyncio.wait([turn.task])
            try:
                await turn.listener.drain()
            except Exception as error:
                turn.result.warnings.append(f"on_event failed: {type(error).__name__}: {error}")
            return turn.result
        return self._result

    async def stop(self) -> RunResult[OutputT] | None:
        """Ends the work under way, if there is any, so that it can be resumed."""
        if (turn := self._turn) and self.is_running:
            await turn.stop()
            await self._read_pending()
            return turn.result
        return self.result

    async def undo(
        self,
        *,
        to_step: int | None = None,
        follow_up: bool = False,
        redo: bool = False,
        force: bool = False,
        dry_run: bool = False,
    ) -> UndoReport:
        """As `surehand undo`: takes back all of the session, its latest follow-up, or what came after a step.

        The variables of its Python and shell are set aside. It is refused while they are running a program.
        """

        def undo(dry_run: bool) -> UndoReport:
            with self._stored.undoing(to_step, follow_up, redo, force, self._options.workspace) as (plan, carry_out):
                return plan.preview() if dry_run else carry_out(force)

        async with self._one_at_a_time:
            if self.is_running or not self._stored.exists:
                raise ConfigError("Stop the work first." if self.is_running else "There is nothing to undo yet.")
            if not dry_run and not self._options.is_closed:
                await in_thread(
                    lambda: self._stored.make_way_for_undo(to_step, follow_up, redo, force, self._options.workspace)
                )
                await self._reset_code_tools()
            report = await in_thread(lambda: undo(dry_run))
            await self._read_pending()
            return report

    async def review(self, accept: bool) -> RunResult[OutputT]:
        """As `surehand review`: settles a result with the status needs_review, which becomes success or failure."""
        async with self._one_at_a_time:
            if self.is_running or not self._stored.exists:
                raise ConfigError("This session has no result that needs a review.")
            await in_thread(lambda: self._stored.review(accept))
        return await self.resume()

    async def history(self) -> list[Event]:
        """All that is stored and not undone, from any process. Streamed text is there as whole replies."""
        entries = await in_thread(self._stored.history().read) if self._stored.exists else []
        return [
            entry.event for entry in entries if not isinstance(entry.event, TokensSpent | PictureTaken | ReplyCutOff)
        ]

    async def _carry_out(self, order: Order) -> RunResult[OutputT]:
        earlier = self._turn
        self._senders += 1
        try:
            await self._start(order)
            result = await self.wait()
        except asyncio.CancelledError:
            # Only who started the work stops it, and not while another waits for it.
            if self._turn not in (earlier, None) and self._senders == 1:
                await self.stop()
            raise
        finally:
            self._senders -= 1
        assert result is not None
        return result

    async def _start(self, order: Order) -> TakenAs:
        async with self._one_at_a_time:
            if (turn := self._turn) and self.is_running:
                if taken_as := await self._steer(turn, order):
                    return taken_as
                await asyncio.wait([turn.task])
            self._result = self.result
            new = Turn(self._stored.path, self.agent, order, self._options, self._hear)
            self._turn = new
            try:
                await new.begun()
            except Exception:
                self._turn = turn
                raise
            return new.taken_as

    async def _steer(self, turn: Turn, order: Order) -> TakenAs | None:
        """None if the work ends before it can take the message."""
        if order.question_id is not None:
            if not self._options.waits_for_answers:  # the work may be just pausing at that question
                return None
            if not (question := turn.waiting) or question.id != order.question_id:
                raise ConfigError("That question is no longer open. Read `pending` again.")
            await turn.reply(question, order)
            return "answer"
        if not order.text:
            raise ConfigError(f"The session {self.id} is at work. Stop it, or wait until it ends.")
        return "correction" if await turn.correct(order) else None

    async def _reset_code_tools(self) -> None:
        """Nothing else is reset: a browser or a server may be in the middle of a job, and the sandbox has its /tmp."""
        self._held.enter_context(keep_sandboxes((await in_thread(self._stored.read)).workspace))
        self._options.live_agents.clear()
        for tool in (tool for agent in agents_of(self.agent) for tool in tools_of(agent)):
            if isinstance(tool, PythonExecute | Bash):
                await tool._reset_for_an_undo()

    async def _read_pending(self) -> None:
        pending = (await in_thread(self._stored.read)).pending if self._stored.exists else None
        if not self.is_running:
            self._result, self._pending, self._turn = self.result, pending, None

    def _own(self, agent: Worker) -> Worker:
        return copy_of(agent)

    def _hear(self, event: Event) -> object:
        for stream in self._streams:
            stream.put_nowait(event)
        return self._on_event(event) if self._on_event is not None else None


def _message(text: str, files: Files) -> Order:
    if not text.strip():
        raise ConfigError("The message is empty. To go on with stopped work, call `resume`.")
    return Order(text, as_paths(files))
