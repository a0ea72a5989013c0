"""The sessions that this server holds open."""

import asyncio
import shutil
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request

from .._encoding import printable
from .._secrets import masked
from ..config import config, refresh_settings, with_model
from ..exceptions import LLMError, RunStopped
from ..llm import require_a_model
from ..logger import logger
from ..run import new_run_id
from ..session import Order, Past, Setup, StandardSession, StoredRun
from ..workflow import load
from ._drafts import Drafts
from ._markdown import Place
from ._models import Accepted, Answer, NewMessage, NewRun, OpenQuestion, Problem, RunState
from ._page_events import question_as_shown
from ._pictures import BrowserPictures
from ._plans import answer_with
from ._stored import own_workspace, state_at_rest, workflow_named
from ._uploads import forget, uploaded_files
from ._workflow_inputs import place_inputs

MAX_AT_ONCE = 50
MAX_IDLE, IDLE_SECONDS = 10, 900
"""So many sessions at rest keep their Python, shell and browser, for so long."""


class OpenSession(StandardSession):
    def __init__(self, setup: Setup, planned: bool, stored: StoredRun, workspace: Path) -> None:
        self.workspace, self.models, self.drafts = workspace, _models_of(setup), Drafts()
        self.keeper: asyncio.Task[None] | None = None
        watching: dict[str, Any] = {"on_event": self.drafts.note, "hooks": [BrowserPictures(), self.drafts]}
        super().__init__(setup.worker(planned), stored, workspace=workspace, wait_for_answers=True, **watching)


class Sessions:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.is_closed = False
        self._closing: set[asyncio.Task[None]] = set()
        self._open: dict[str, OpenSession] = {}
        """The one that was used last comes last."""
        self._probing = threading.Lock()
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def start(self, new: NewRun) -> Accepted:
        setup, run = self.setup_for(new.model), StoredRun.with_id(new_run_id())
        workspace = own_workspace(run)
        workspace.mkdir(mode=0o700, parents=True)
        try:
            order = await asyncio.to_thread(_first_order, new, setup, workspace)
            session = OpenSession(setup, new.planned or bool(new.workflow), run, workspace)
            async with self._locks[run.id]:
                accepted = await self._launch(session, order)
        except Exception:
            await asyncio.to_thread(shutil.rmtree, workspace, ignore_errors=True)
            raise
        if new.workflow or new.model:
            await asyncio.to_thread(run.label, title=new.workflow or "", model=new.model)
        await forget([*new.files, *chain.from_iterable(new.input_files.values())])
        return accepted

    async def tell(self, run: StoredRun, message: NewMessage) -> Accepted:
        order = Order(message.text, uploaded_files(message.files))
        async with self._locks[run.id]:
            if not (session := self.running(run)):
                past = await self._past_at_rest(run)
                session = await self._session_for(run, past)
                if past.main and past.main.progress.get("stage") == "confirming":
                    order = replace(order, text=answer_with(message.plan, message.text))
            accepted = await self._launch(session, order)
        await forget(message.files)
        return accepted

    async def answer(self, run: StoredRun, answer: Answer) -> None:
        session = self.ours(run)
        if not session.pending or session.pending.id != answer.question:
            raise Problem(409, "That question is no longer open. Read the run again.")
        text = answer_with(answer.plan, answer.text) if session.pending.kind == "plan" else answer.text
        await session.start(Order(text, uploaded_files(answer.files), question_id=answer.question))
        await forget(answer.files)

    async def resume(self, run: StoredRun) -> Accepted:
        async with self.at_rest(run) as past:
            if not past.main or past.main.is_over:
                raise Problem(409, "This run has nothing left to do. Send a message to follow it up.")
            # With no model, any other would end as a failure, which cannot be resumed.
            session = await self._session_for(run, past, needs_a_model=past.kind != "workflow")
            return await self._launch(session, Order())

    def setup_for(self, model: str = "") -> Setup:
        """From the config as it is now. `model` is a profile's or a model's name."""
        for warning in refresh_settings():
            self.setup.warn(warning)
        if model:
            return replace(self.setup, model=config.llm.get(model) or with_model(config.llm["default"], model))
        return replace(self.setup, model=self.setup.model and config.llm["default"])

    @asynccontextmanager
    async def not_running(self, run: StoredRun) -> AsyncIterator[None]:
        """As `at_rest`, for a run that may be damaged or have lost its workspace."""
        async with self._locks[run.id]:
            self._refuse_if_running(run)
            yield

    @asynccontextmanager
    async def at_rest(self, run: StoredRun) -> AsyncIterator[Past]:
        """Nothing else that is asked of this run begins meanwhile."""
        async with self._locks[run.id]:
            yield await self._past_at_rest(run)

    def running(self, run: StoredRun) -> OpenSession | None:
        return session if (session := self._open.get(run.id)) and session.is_running else None

    def ours(self, run: StoredRun) -> OpenSession:
        if not (session := self.running(run)):
            raise Problem(409, "This server is not running that run.")
        return session

    def state_if_running(self, run: StoredRun) -> RunState | None:
        if not (session := self.running(run)):
            with self._probing:  # a probe holds the run's lock for an instant, and a second one would see that
                return RunState(status="running") if run.is_running else None
        if (asked := session.pending) is None:
            return RunState(status="running", is_ours=True)
        heading, detail = (printable(masked(text)) for text in (asked.heading, asked.detail))
        tree = question_as_shown(asked.kind, heading, detail, Place(session.workspace))
        question = OpenQuestion(id=asked.id, kind=asked.kind, heading=heading, detail=detail, markdown=tree)
        return RunState(status="waiting", is_ours=True, question=question)

    async def state_of(self, run: StoredRun) -> RunState:
        return self.state_if_running(run) or await asyncio.to_thread(state_at_rest, run)

    async def reset_tools_for_an_undo(self, run_id: str) -> None:
        if session := self._open.get(run_id):
            await session.reset_tools_for_an_undo()

    async def let_go(self, run_id: str) -> None:
        """Stops its work, and closes its tools."""
        if session := self._open.pop(run_id, None):
            if session.keeper and session.keeper is not asyncio.current_task():
                session.keeper.cancel()
            self._closing.add(closing := asyncio.create_task(session.__aexit__()))
            closing.add_done_callback(self._closing.discard)
            await asyncio.shield(closing)

    async def close(self) -> None:
        await asyncio.gather(*(session.stop() for session in self._open.values()))
        self.is_closed = True
        await asyncio.gather(*map(self.let_go, list(self._open)), *self._closing)

    async def _session_for(self, run: StoredRun, past: Past, needs_a_model: bool = True) -> OpenSession:
        """One that is still open is used again, unless it holds a model or a key that has been changed since."""
        setup = self.setup_for((await asyncio.to_thread(run.labels)).model)
        if needs_a_model:
            require_a_model_in(setup)
        if (session := self._open.get(run.id)) and session.models == _models_of(setup):
            return session
        await self.let_go(run.id)
        return OpenSession(setup, past.kind != "agent", run, past.workspace)

    def _refuse_if_running(self, run: StoredRun) -> None:
        if (state := self.state_if_running(run)) and state.is_ours:
            raise Problem(409, "This run is under way. Stop it, or wait until it ends.")
        if state:
            raise Problem(409, "This run is under way in another process. Stop it, or wait until it ends.")

    async def _past_at_rest(self, run: StoredRun) -> Past:
        self._refuse_if_running(run)
        past = await asyncio.to_thread(run.read)
        if past.has_workspace and not past.workspace.is_dir():
            raise Problem(409, f"This run worked in {past.workspace}, which is gone. Start a new task.")
        return past

    async def _launch(self, session: OpenSession, order: Order) -> Accepted:
        if not session.is_running and sum(other.is_running for other in self._open.values()) >= MAX_AT_ONCE:
            raise Problem(429, f"{MAX_AT_ONCE} runs are under way. Stop one, or wait until one ends.")
        if not self._open.pop(session.id, None):
            await session.__aenter__()
        self._open[session.id] = session
        if session.keeper:
            session.keeper.cancel()
        try:
            return Accepted(run_id=session.id, taken_as=await session.start(order))
        finally:
            session.keeper = asyncio.create_task(self._keep(session))

    async def _keep(self, session: OpenSession) -> None:
        result = await session.wait()
        if result is not None and result.exception and not isinstance(result.exception, LLMError | RunStopped):
            logger.opt(exception=result.exception).error("The run {} failed.", session.id)
        self._open[session.id] = self._open.pop(session.id)
        idle = [other for other in self._open.values() if not other.is_running and not self._locks[other.id].locked()]
        await asyncio.shield(asyncio.gather(*(self.let_go(other.id) for other in idle[:-MAX_IDLE])))
        await asyncio.sleep(0 if result is None else IDLE_SECONDS)
        await self.let_go(session.id)


def _first_order(new: NewRun, setup: Setup, workspace: Path) -> Order:
    if not new.workflow:
        files = uploaded_files(new.files)
        require_a_model_in(setup)
        return Order(new.prompt or "", files)
    workflow, _ = load(path := workflow_named(new.workflow))
    if not all(step.calls for step in workflow.steps):
        require_a_model_in(setup)
    return Order(workflow=path, inputs=place_inputs(workflow, new, workspace))


def _models_of(setup: Setup) -> list[dict[str, Any]]:
    return [profile.model_dump() for profile in (setup.model or config.llm["default"], *config.llm.values())]


def require_a_model_in(setup: Setup) -> None:
    if not (profile := setup.model or config.llm["default"]).model:
        raise Problem(400, "No model is set up. Choose one under Settings.")
    require_a_model(profile)


async def _sessions_of(request: Request) -> Sessions:
    sessions: Sessions = request.app.state.sessions
    return sessions


OurSessions = Annotated[Sessions, Depends(_sessions_of)]
