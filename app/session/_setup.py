"""The agent and the flow as Surehand's own commands and servers set them up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..agent import BaseAgent, DataAnalysis, Manus
from ..config import LLMSettings, config
from ..flow import PlanningFlow, begin_after
from ..hook import Approval, FinishCheck, Hook, LongTermMemory, Skills
from ..llm import LLM
from ..run import BeforeCall
from ..schema import Message
from ._copying import Worker
from ._saved_workflows import saved_workflows
from ._session import Session
from ._stored import StoredRun
from ._turn import Order, TakenAs


@dataclass(frozen=True)
class Setup:
    warn: Callable[[str], None]
    assume_yes: bool = False
    model: LLMSettings | None = None
    """One that was asked for by name. It outranks a profile that is named like the agent."""
    max_steps: int | None = None
    parallel: int | None = None
    confirm_plan: bool = False
    remembers: bool = True

    def worker(self, planned: bool, earlier_talk: Sequence[Message] = ()) -> Worker:
        """`earlier_talk` is for a flow that takes over from an agent."""
        if not planned:
            return self.agent()
        flow = self.flow()
        if earlier_talk:
            begin_after(flow, list(earlier_talk))
        return flow

    def agent(self) -> BaseAgent:
        return self._preset(Manus, self._hooks())

    def flow(self) -> PlanningFlow:
        hooks, settings = self._hooks(), config.run_flow_config
        agents = {"manus": self._preset(Manus, hooks)}
        if settings.use_data_analysis_agent:
            agents["data_analysis"] = self._preset(DataAnalysis, hooks)
        return PlanningFlow(
            agents,
            llm=LLM(llm_config=self.model),
            parallel=self.parallel or settings.parallel,
            review_every=settings.review_every,
            max_replans=settings.max_replans,
            confirm_plan=self.confirm_plan,
        )

    def _hooks(self) -> list[Hook]:
        memory = [LongTermMemory()] if self.remembers and config.memory.enabled else []
        return [Approval(assume_yes=self.assume_yes), Skills(saved_workflows(self.warn)), *memory, FinishCheck()]

    def _preset(self, preset: type[Manus | DataAnalysis], hooks: list[Hook]) -> BaseAgent:
        agent = preset(llm=LLM(llm_config=self.model)) if self.model else preset()
        agent.max_steps = self.max_steps or config.limits.max_steps or agent.max_steps
        agent.hooks += hooks
        return agent


class StandardSession(Session):
    """As the commands and servers use it. It refuses a run that a program made, whose tools it does not have.

    `hooks` are for every agent in it. A batch gives `before_call`, to hold its jobs back, and takes no snapshots.
    """

    def __init__(
        self,
        worker: Worker,
        stored: StoredRun | None = None,
        *,
        hooks: Sequence[Hook] = (),
        before_call: BeforeCall | None = None,
        takes_snapshots: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(worker, **options)
        self._stored = stored or self._stored
        self._options.is_standard, self._options.takes_snapshots = True, takes_snapshots
        self._options.hooks, self._options.before_call = list(hooks), before_call

    async def start(self, order: Order) -> TakenAs:
        """As `submit`, for an order of any kind."""
        return await self._start(order)

    async def correct(self, text: str, files: Sequence[Path] = ()) -> bool:
        """As `submit`, but it never starts work. False if there is none under way to take the message."""
        async with self._one_at_a_time:
            return bool(self._turn and self.is_running and await self._turn.correct(Order(text, files)))

    async def reset_tools_for_an_undo(self) -> None:
        await self._reset_code_tools()

    def _own(self, agent: Worker) -> Worker:
        return agent
