"""Messages that the person sends while the work is under way."""

from dataclasses import replace
from weakref import WeakSet

from ..agent import BaseAgent, ToolCallAgent, take_attachments
from ..events import CorrectionRead, CorrectionSent
from ..exceptions import AnswerRejected, ToolError
from ..flow import has_a_model
from ..hook import ModelRequest, NextFinish, NextModel, NextRun, NextTool, TurnHook
from ..journal import Correction, Past
from ..run import Outcome, ReviewReason, RunContext, Work, current_scope, scoped, warn
from ..schema import Message, ToolCall
from ..tool import ToolResult

_HELD_BACK = "Not run: the user sent a correction before this call began. Read it, and then decide what to do."


class Corrections(TurnHook):
    """Puts each correction before every agent that works from then on, and holds back calls made without it."""

    def __init__(self, run: RunContext, past: Past | None) -> None:
        self._run, self._count = run, past.last_correction if past else 0
        self._standing = past.corrections if past else []
        self._asking: WeakSet[Work] = WeakSet()
        self.open_reviews: list[str] = []
        """Reasons that the person has not seen, since their correction turned into the next request at once."""
        run.persons_words += [correction.text for correction in self._standing]

    def add(self, text: str) -> None:
        self._count += 1
        self._standing.append(Correction(self._count, text))
        self._run.persons_words.append(text)
        self._run.emit(CorrectionSent(self._count, text))

    @property
    def are_waiting(self) -> bool:
        return not all(correction.is_read for correction in self._standing)

    def as_a_request(self, newer: str = "") -> str:
        """Ends those that stand. What no model has read goes first in the next request, since it was sent first."""
        unread = [correction.text for correction in self._standing if not correction.is_read]
        self._mark_read(self._standing)
        self._standing = []
        return "\n\n".join(filter(None, [*unread, newer]))

    async def around_run(self, agent: BaseAgent, request: str | None, proceed: NextRun) -> Outcome:
        while self.open_reviews:
            warn(ReviewReason(self.open_reviews.pop(0)))
        return await proceed(request)

    async def around_model(self, agent: ToolCallAgent, request: ModelRequest, proceed: NextModel) -> Message:
        if work := current_scope().work:
            self._asking.add(work)
        return await proceed(replace(request, messages=[*request.messages, *self._tell(agent)]))

    async def around_tool(self, agent: ToolCallAgent, call: ToolCall, proceed: NextTool) -> ToolResult:
        reply = next((message for message in reversed(agent.messages) if message.role != "tool"), None)
        replied = reply.tool_calls or () if reply else ()
        made = next((made for made in replied if made.id == (call.parent_id or call.id)), None)  # a step's check is not
        if call.function.name == "terminate" or not made or not (work := current_scope().work):
            return await proceed(call)

        outer_check = current_scope().recheck_call or (lambda: None)

        def hold_back_if_overtaken() -> None:
            outer_check()
            if made.saved_index is not None:  # a workflow's was made without any. The agent takes the step over
                is_overtaken = bool(self._standing) and has_a_model(agent)
            elif is_overtaken := bool(self._new_to(agent)):
                work.before_next_step = lambda: self._tell(agent)  # a `think` of their own passes no hook
            if is_overtaken:
                work.held_back.add(made.id)
                raise ToolError(_HELD_BACK)

        hold_back_if_overtaken()
        with scoped(recheck_call=hold_back_if_overtaken):
            return await proceed(call)

    async def around_finish(self, agent: BaseAgent, outcome: Outcome, proceed: NextFinish) -> Outcome:
        can_go_on = current_scope().work in self._asking and agent.current_step < agent.max_steps
        if can_go_on and (new := self._new_to(agent)):
            self._mark_read_by_the_agent(new[:1])
            raise AnswerRejected(_worded(new[0]))
        return await proceed(outcome)

    def _tell(self, agent: BaseAgent) -> list[Message]:
        new, attached = self._new_to(agent), take_attachments(agent)
        agent.memory.add_messages(told := [Message.user_message(_worded(correction)) for correction in new])
        self._mark_read_by_the_agent(new)
        return [*attached, *told]

    def _mark_read_by_the_agent(self, corrections: list[Correction]) -> None:
        if work := current_scope().work:
            work.was_steered |= bool(self._standing)
            if not work.is_delegated:  # a sub-agent forgets its task
                self._mark_read(corrections)

    def _new_to(self, agent: BaseAgent) -> list[Correction]:
        """Read from its memory, so that this holds for a fork, after a resume, and after a summary."""
        known = {message.content for message in agent.messages if message.role == "user"} if self._standing else set()
        newest_known = max((each.number for each in self._standing if _worded(each) in known), default=0)
        return [correction for correction in self._standing if correction.number > newest_known]

    def _mark_read(self, corrections: list[Correction]) -> None:
        for correction in corrections:
            if not correction.is_read:
                correction.is_read = True
                self._run.emit(CorrectionRead(correction.number))


def _worded(correction: Correction) -> str:
    return (
        f"Correction {correction.number} from the user, sent while the work was under way. "
        f"Where it differs from the request or the plan, follow it:\n{correction.text}"
    )
