"""A session's own copy of its agent or flow, so that one agent can serve many people."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypeVar

from ..agent import BaseAgent, close_fork, fork, has_override
from ..flow import PlanningFlow
from ..hook import FinishCheck

Worker = BaseAgent | PlanningFlow
W = TypeVar("W", bound=Worker)


def agents_of(worker: Worker) -> list[BaseAgent]:
    return list(worker.agents.values()) if isinstance(worker, PlanningFlow) else [worker]


def copy_of(worker: Worker) -> Worker:
    """It starts with what the original remembers, and its answers are checked."""
    if has_override(worker, object):
        raise TypeError("A Session works on a copy, so a method that is set on the instance would miss it. Subclass.")
    if isinstance(worker, PlanningFlow):
        agents = {key: copy_of(agent) for key, agent in worker.agents.items()}
        flow = worker.model_copy(update={"agents": agents, "planning_tool": worker.planning_tool.fork()})
        for name, declared in PlanningFlow.__private_attributes__.items():
            setattr(flow, name, declared.get_default(call_default_factory=True))
        return _with_own_containers(flow)
    agent = _with_own_containers(fork(worker))
    agent.messages = [message.model_copy() for message in worker.messages]
    if not any(isinstance(hook, FinishCheck) for hook in agent.hooks):
        agent.hooks = [*agent.hooks, FinishCheck()]
    return agent


def _with_own_containers(copy: W) -> W:
    """A subclass may gather what it learns in a list of its own."""
    for values in (vars(copy), copy.model_extra or {}, copy.__pydantic_private__ or {}):
        values.update({name: value.copy() for name, value in values.items() if isinstance(value, list | dict | set)})
    return copy


@asynccontextmanager
async def held_open(copy: Worker, original: Worker) -> AsyncIterator[None]:
    """What the two share, such as MCP servers, closes when its last user lets go."""
    async with original:
        try:
            yield
        finally:
            await _close_own_tools(copy, original)


async def _close_own_tools(copy: Worker, original: Worker) -> None:
    async with AsyncExitStack() as closing:
        for own, shared in zip(agents_of(copy), agents_of(original), strict=True):
            closing.push_async_callback(close_fork, own, shared)
