"""Keeps an agent's part of the journal, and on a resume plays its unfinished turn back from there."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from .._agent_state import state_of
from .._text import counted
from .._tool_result import UnknownOutcome, as_message, flat_result
from ..events import Notice
from ..exceptions import NeedsInput, ToolError
from ..run import Outcome, RunStatus, current_scope, emit, run_context, scoped
from ..schema import Message, ToolCall, add_note
from ..tool import PlanningTool, ToolFailure, ToolResult, store_of
from ._finish import json_in
from ._hook import ModelRequest, NextModel, NextRun, NextTool, TurnHook, all_tools_of
from ._undo_watch import UndoWatch

if TYPE_CHECKING:
    from ..agent import BaseAgent, ToolCallAgent
    from ..journal import PastCall, PastCodeCall, PastWork, Track, TrackWriter, Turn

_UNKNOWN = UnknownOutcome(
    error="The run was cut off while this call was under way, so its outcome is unknown: it may have done all, "
    "part or none of its work. Check before you repeat it."
)
_CALLS_ARE_KEPT = (
    "Its code had finished {} through `tools`. If you send the very same arguments again, the code runs from its "
    "start, but those calls are answered from the journal and not repeated."
)
_RUNS_AGAIN = (
    "The code runs again from its first line. Tool calls that had finished are not repeated, but all else in it is."
)
_NOT_RUN = ToolFailure(error="Not run: the run stopped first.")
_RESUMED, _FOLLOWED_UP = "the run was stopped, and has now been resumed.", "this request comes after a pause."
_RESET = (
    "Files are as they were left, unless the user has changed them. "
    "Python variables and the shell were reset, and the browser may have been. "
    "Python has only its folder, and the shell its folder and exported variables."
)


class Journaling(TurnHook):
    """The outermost hook, made for one piece of work. `innermost` goes inside all the others."""

    def __init__(self, track: "TrackWriter", past: "PastWork | None") -> None:
        self._track, self._past = track, past
        self._unfinished: Turn | None = None
        self._known: dict[str, PastCall] = {}
        self._calls_of_code: dict[str, dict[str, PastCodeCall]] = {}
        self.was_reset = self._owes_a_note = False
        self._undos = UndoWatch(has_earlier_talk=False)
        self._earlier_task: Message | None = None
        self.innermost = _BeforeEachRequest(self._follow)

    async def around_run(self, agent: "BaseAgent", request: str | None, proceed: NextRun) -> Outcome:
        state = state_of(agent)
        self._earlier_task, past = state.message, self._past
        run = run_context()
        assert run and run.journal
        if track := self._track.recall(agent.messages):
            self._restore(agent, track, is_live=run.journal.live_agents.get(self._track.name) is agent)
        elif agent.messages and self._track.name not in run.journal.live_agents:
            self._undos = UndoWatch(has_earlier_talk=True)
        run.journal.live_agents[self._track.name] = agent
        if past and past.is_over and past.outcome:
            return _with_its_output(past.outcome, agent)
        if past:
            request = past.request if past.task is None else None
            if track and track.work is past:
                state.message = None if past.task is None else next(iter(agent.messages[past.task :]), None)
                self._unfinished = past.turns[-1] if past.turns else None
                self._calls_of_code = past.calls_of_code
        try:
            return await proceed(request)
        finally:
            self._follow(agent)

    async def around_model(self, agent: "ToolCallAgent", request: ModelRequest, proceed: NextModel) -> Message:
        turn, self._unfinished, self._known = self._unfinished, None, {}
        if turn and (at := _start_of_last_turn(agent.messages)) is not None and agent.messages[at] == turn.reply:
            self._known = turn.calls
            del agent.messages[at:]
            agent.current_step -= 1
            return (
                turn.reply if turn.calls else turn.reply.model_copy()
            )  # words count as an answer only if they are new
        notes = [f"{_RESUMED if self._past else _FOLLOWED_UP} {_RESET}"] if self._owes_a_note else []
        if note := " ".join([*notes, await self._undos.tell(agent)]).strip():
            passing, self._owes_a_note = request.messages[len(agent.messages) :], False
            add_note(agent.memory, note)
            request = replace(request, messages=[*agent.messages, *passing])
        reply = await proceed(request)
        self._follow(agent, reply)
        return reply

    async def around_tool(self, agent: "ToolCallAgent", call: ToolCall, proceed: NextTool) -> ToolResult:
        if agent.messages and agent.messages[-1].tool_calls and not self._track.has_followed(agent.messages[-1]):
            # The reply came from a `think` of their own.
            self._track.follow_memory(agent.messages, state_of(agent).message, new_turn=True)
        known, tool = self._known.get(call.id), all_tools_of(agent).get_tool(call.function.name)
        if known and known.result:
            result = _as_result(known.result)
            await agent._handle_special_tool(name=call.function.name, result=result)
            return result
        may_repeat = (tool and tool._picks_up_after_a_crash) or (known and known.waits_for_the_model)
        if known and known.state == "started" and not may_repeat:
            result = self._unknown_outcome(call)
        elif (
            known
            and self.was_reset
            and call.function.name == "python_execute"
            and not (tool and tool._saved_state())  # the first release did not store Python's folder
            and _has_changed_folder(agent.messages[:-1])
        ):
            result = ToolFailure(
                error="Not run: Python was reset, and is no longer in the folder that it had changed to."
            )
        else:
            if known and (known.made_by_its_code or known.waits_for_the_model):
                emit(Notice(_RUNS_AGAIN))
            with scoped(earlier_answers=dict(known.answers) if known and known.state == "waiting" else None):
                result = await self._call(agent, call, proceed)
            if tool:
                self._track.follow_tool(tool.name, tool._saved_state())
        self._track.write_result(as_message(result, call), _why_not_run(call) if result.error else None)
        return result

    def take_calls_of_code(self, digest: str) -> "dict[str, PastCodeCall]":
        """By key, the calls that this code made before it was paused or cut off."""
        return self._calls_of_code.pop(digest, {})

    def _unknown_outcome(self, call: ToolCall) -> ToolResult:
        made = [each for calls in self._calls_of_code.values() for each in calls.values()]
        if not (finished := sum(each.call.parent_id == call.id and each.state == "finished" for each in made)):
            return _UNKNOWN
        return _UNKNOWN.replace(system=_CALLS_ARE_KEPT.format(counted(finished, "call")))

    async def _call(self, agent: "ToolCallAgent", call: ToolCall, proceed: NextTool) -> ToolResult:
        run = run_context()
        assert run

        def hold_back_after_an_undo() -> None:
            if (current_scope().call or call).parent_id:  # those that code makes are part of work under way
                return
            if call.saved_index is None:
                self._undos.check(agent)
            elif call.function.name != "terminate":
                self._undos.check_saved_call()

        if run.before_call:  # so that a job which is held back is not left with a call of unknown outcome
            await run.clear_to_call("tool")
        self._track.write("call", call=call.id)
        await run.clear_to_call("tool")
        try:
            with scoped(recheck_call=hold_back_after_an_undo):
                hold_back_after_an_undo()
                returned = await proceed(call)
        except ToolError as refusal:
            return ToolFailure(error=str(refusal))
        except NeedsInput as need:
            self._track.write("question", call=call.id, about="unanswered", heading=str(need), detail="")
            raise
        return returned if isinstance(returned, ToolResult) else ToolResult(output=returned)

    def _follow(self, agent: "BaseAgent", reply: Message | None = None) -> None:
        task = state_of(agent).message
        task = None if task is self._earlier_task else task
        self._track.follow_memory([*agent.messages, reply] if reply else agent.messages, task, new_turn=bool(reply))

    def _restore(self, agent: "BaseAgent", track: "Track", is_live: bool) -> None:
        """`is_live` means that its tools are as the journal left them."""
        messages = list(track.messages)
        if track.turn and (at := _start_of_last_turn(messages)) is not None and messages[at] == track.turn.reply:
            # An agent that has stayed open saw its calls stop, and its own results say why.
            has_true_results = is_live and not self._past and len(messages[at + 1 :]) == len(track.turn.calls)
            if not has_true_results:
                messages[at:] = [track.turn.reply, *map(_true_result, track.turn.calls.values())]
        agent.messages[:] = messages
        if is_live:
            return
        self.was_reset = True
        used = {message.name for message in messages if message.role == "tool"} - {"planning", "terminate"}
        self._owes_a_note = bool(used if self._past else used & {"python_execute", "bash", "browser_use"})
        tools = all_tools_of(agent)
        for tool in tools:  # one with no state may have had some before an undo
            tool._restore_state(track.standings.get(tool.name, {}))
        planning = tools.get_tool("planning")
        if track.plan and isinstance(planning, PlanningTool):
            store_of(planning).activate(track.plan)


@dataclass
class _BeforeEachRequest(TurnHook):
    """Records what other hooks did to memory, such as a summary, which was itself a model call."""

    follow: Callable[["BaseAgent"], None]

    async def around_model(self, agent: "ToolCallAgent", request: ModelRequest, proceed: NextModel) -> Message:
        self.follow(agent)
        return await proceed(request)


def _why_not_run(call: ToolCall) -> str | None:
    if not (work := current_scope().work):
        return None
    return "skipped" if call.id in work.held_back else "denied" if call.id in work.refused else None


def _start_of_last_turn(messages: list[Message]) -> int | None:
    at = next((at for at in reversed(range(len(messages))) if messages[at].role != "tool"), None)
    return at if at is not None and messages[at].role == "assistant" else None


def _has_changed_folder(messages: list[Message]) -> bool:
    return any("chdir(" in call.function.arguments for message in messages for call in message.tool_calls or ())


def _true_result(known: "PastCall") -> Message:
    result = _UNKNOWN if known.state == "started" else _NOT_RUN
    return known.result or as_message(result, known.call)


def _as_result(message: Message) -> ToolResult:
    if message.is_outcome_unknown:
        return _UNKNOWN
    return flat_result(message.content, message.is_error, message.base64_image, message.acted_on)


def _with_its_output(outcome: Outcome, agent: "BaseAgent") -> Outcome:
    kind = getattr(agent, "output_type", None)
    if kind is None or outcome.status not in (RunStatus.SUCCESS, RunStatus.NEEDS_REVIEW):
        return outcome
    return replace(outcome, output=TypeAdapter(kind).validate_json(json_in(outcome.answer)))
