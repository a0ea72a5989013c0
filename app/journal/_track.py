"""One agent's or flow's part of a journal. It remembers what was written, so that only changes are added."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from .._question import id_of_question
from .._secrets import masked
from ..events import (
    CorrectionRead,
    CorrectionSent,
    Event,
    ModelReplied,
    Notice,
    PictureTaken,
    PlanChanged,
    QuestionAnswered,
    QuestionAsked,
    ReplyCutOff,
)
from ..plan import Plan
from ..schema import Message, ToolCall, Usage
from ._past import Track
from ._records import Record, RecordType, stored_message

_SECONDS_BETWEEN_USAGES = 0.25


class TrackWriter:
    def __init__(self, write: Callable[..., None], name: str, past: Track | None) -> None:
        self.name, self._write, self._past = name, write, past
        self._answers = past.answers if past else 0
        self._messages: list[Message] = []
        self._contents: list[str | None] = []
        self._results: dict[str | None, Message] = {}
        self._standings: dict[str, dict[str, Any]] = {}
        self._plan: Plan | None = None
        self._progress: dict[str, Any] = {}
        self._unwritten_usage, self._usage_written_at = Usage(), 0.0

    def write(self, kind: RecordType, /, **fields: Any) -> None:
        self._write_usage()
        self._write(kind, track=self.name or None, **fields)

    def _write_usage(self) -> None:
        if self._unwritten_usage.requests:
            usage, self._unwritten_usage, self._usage_written_at = self._unwritten_usage, Usage(), time.monotonic()
            self._write("usage", track=self.name or None, usage=asdict(usage))

    def begin(self, **facts: Any) -> None:
        self._plan, self._progress = None, facts.get("progress", {})
        self.write("work", **facts)

    def recall(self, in_memory: list[Message]) -> Track | None:
        """The track as the journal left it; given once. Messages that the agent still has stay the same objects."""
        track, self._past = self._past, None
        if track:
            for at, message in enumerate(in_memory[: len(track.messages)]):
                if message == track.messages[at]:
                    if track.turn and track.turn.reply is track.messages[at]:
                        track.turn.reply = message  # or it would be written as a new turn, with no call finished
                    track.messages[at] = message
            self._remember(track.messages)
        return track

    def question_id(self, heading: str, detail: str) -> str:
        return id_of_question(self.name, self._answers, masked(heading), masked(detail))

    def write_result(self, message: Message, not_run: str | None = None) -> None:
        reason = {"not_run": not_run} if not_run else {}
        self.write("result", call=message.tool_call_id, message=stored_message(message), **reason)
        self._results[message.tool_call_id] = message

    def has_followed(self, message: Message) -> bool:
        return any(known is message for known in reversed(self._messages))

    def follow_memory(self, messages: list[Message], task: Message | None, new_turn: bool = False) -> None:
        pieces, known = self._pieces(messages), len(self._messages)
        if pieces == [[0, known]] or not (messages or known):
            return
        only_grew = pieces[:1] == [[0, known]] and not any(message is task for message in messages[known:])
        place = None if only_grew else next((at for at, message in enumerate(messages) if message is task), None)
        extras = ({} if place is None else {"task": place}) | ({"new_turn": True} if new_turn else {})
        self.write("memory", pieces=pieces, **extras)
        self._remember(messages)
        if new_turn:
            self._results = {}

    def follow_progress(self, progress: dict[str, Any]) -> None:
        """Of a dict, which may have an entry for each step, only the entries that changed are written."""
        before, self._progress = self._progress, progress
        changes, entries = {}, {}
        for name, new in progress.items():
            if (old := before.get(name, ...)) == new:
                continue
            if isinstance(old, dict) and isinstance(new, dict):
                entries[name] = {key: new.get(key) for key in old | new if new.get(key) != old.get(key)}
            else:
                changes[name] = new
        if changes or entries:
            self.write("progress", changes=changes, entries=entries)

    def follow_tool(self, name: str, standing: dict[str, Any]) -> None:
        if standing != self._standings.get(name, {}):
            self._standings[name] = standing
            self.write("tool", name=name, standing=standing)

    def follow_event(self, event: Event, call: ToolCall | None) -> None:
        call_id = call.id if call else None
        match event:
            case ModelReplied(usage=usage):
                self._unwritten_usage.add(usage)
                # One call of code may make thousands of requests, which then share records.
                if not call or time.monotonic() - self._usage_written_at > _SECONDS_BETWEEN_USAGES:
                    self._write_usage()
            case Notice(text):
                self.write("notice", text=text)
            case QuestionAsked(kind, heading, detail):
                self.write("question", call=call_id, about=kind, heading=heading, detail=detail)
            case QuestionAnswered(answer):
                self._answers += 1
                self.write("answer", call=call_id, answer=answer)
            case CorrectionSent(number, text):
                self.write("correction", number=number, text=text)
            case CorrectionRead(number):
                self.write("heard", number=number)
            case PictureTaken(pictured, file):
                self.write("view", call=pictured, file=file)
            case ReplyCutOff(text):
                self.write("cut off", text=text)
            case PlanChanged(plan):
                self._follow_plan(plan)

    def _follow_plan(self, plan: Plan) -> None:
        old, self._plan = self._plan, plan
        if old is None or (old.plan_id, old.title, len(old.steps)) != (plan.plan_id, plan.title, len(plan.steps)):
            self.write("plan", plan=plan.model_dump(mode="json", exclude_defaults=True))
        elif changed := [at for at, was in enumerate(old.steps) if was is not plan.steps[at] and was != plan.steps[at]]:
            steps = {at: plan.steps[at].model_dump(mode="json", exclude_defaults=True) for at in changed}
            self.write("steps", steps=steps)

    def _remember(self, messages: list[Message]) -> None:
        self._messages, self._contents = list(messages), [message.content for message in messages]

    def _pieces(self, messages: list[Message]) -> list[list[int] | str | Record]:
        """A piece is a range of the old messages, the id of a call whose result is recorded, or a new message."""
        same = 0
        for message, known, content in zip(messages, self._messages, self._contents, strict=False):
            if message is not known or message.content is not content:
                break
            same += 1
        pieces: list[list[int] | str | Record] = [[0, same]] if same else []
        places = {id(self._messages[at]): at for at in range(same, len(self._messages))}
        for message in messages[same:]:
            at = places.get(id(message))
            if at is None or message.content is not self._contents[at]:
                is_recorded = message.tool_call_id and self._results.get(message.tool_call_id) == message
                pieces.append(str(message.tool_call_id) if is_recorded else stored_message(message))
            elif pieces and isinstance(last := pieces[-1], list) and last[1] == at:
                last[1] += 1
            else:
                pieces.append([at, at + 1])
        return pieces
