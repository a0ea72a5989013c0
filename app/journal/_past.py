"""What a journal's records add up to."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from .._outcome import FINISHED, Outcome, ReviewReason, RunStatus
from .._question import Question, id_of_question
from .._secrets import remember_password, typed_password
from ..exceptions import ConfigError
from ..plan import Plan, PlanStepStatus, Step
from ..schema import Function, Message, ToolCall, Usage
from ._file import read_records
from ._records import Record

CLOCK_LAG = 0.02
"""How many seconds a file's times may lag behind the clock that the journal reads."""
TIME_ROUNDING = 0.001
"""A record's time is kept to the millisecond."""
_PERSONS_WORDS = {"work": "request", "answer": "answer", "correction": "text"}


@dataclass
class PastCall:
    call: ToolCall
    state: Literal["unstarted", "started", "waiting", "finished"] = "unstarted"
    """Waiting means for the person, with nothing done yet."""
    result: Message | None = None
    made_by_its_code: "dict[str, PastCodeCall]" = field(default_factory=dict)
    """By id, since a call that paused begins twice."""
    answers: dict[tuple[str, str, str], str] = field(default_factory=dict)
    """What the person said while it ran, by the id of the call that asked, and the question's heading and detail."""
    waits_for_the_model: bool = False
    """Its code has started, and has not yet had its first answer from `llm`."""


@dataclass
class PastCodeCall(PastCall):
    """One that the agent's Python made."""

    text: str = ""
    failed: bool = False
    is_json: bool = False


@dataclass
class Turn:
    reply: Message
    calls: dict[str, PastCall]


@dataclass
class PastWork:
    """One request that an agent or a flow took up."""

    track: str
    key: str
    request: str | None
    agent: str | None
    step: int | None
    outermost: bool
    outcome: Outcome | None = None
    turns: list[Turn] = field(default_factory=list)
    progress: dict[str, Any] = field(default_factory=dict)
    plan: Plan | None = None
    task: int | None = None
    """Where the request stands in its track's messages, once it is there."""
    number: int = 0
    """Of its first record."""
    calls_before: int = 0
    """How many tool calls the run had made by then."""
    warnings: list[str] = field(default_factory=list)
    """Those that `warn` added while it was the outermost work."""
    begun: set[int] = field(default_factory=set)
    """The steps that were worked on since the last snapshot between steps."""
    step_text: str | None = None
    """That of `step` when the work began. A later plan may have the step at another index."""
    calls_of_code: dict[str, dict[str, PastCodeCall]] = field(default_factory=dict)
    """By the digest of code that has not come to its end, and then by key."""

    @property
    def is_over(self) -> bool:
        return bool(self.outcome and self.outcome.status in FINISHED)


@dataclass
class Track:
    """One agent's memory, or one flow's plan, through the requests that it takes up."""

    messages: list[Message] = field(default_factory=list)
    plan: Plan | None = None
    work: PastWork | None = None
    turn: Turn | None = None
    results: dict[str, Message] = field(default_factory=dict)
    standings: dict[str, dict[str, Any]] = field(default_factory=dict)
    answers: int = 0
    code_calls: dict[str, PastCodeCall] = field(default_factory=dict)
    """By id."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of the code that calls ran, by their arguments: the same code, sent again, ends what the first call began."""

    def call_with_id(self, call_id: str) -> PastCall | None:
        return self.code_calls.get(call_id) or (self.turn.calls.get(call_id) if self.turn else None)


@dataclass
class PastSnapshot:
    number: int
    digest: str
    when: Literal["start", "step", "end", "closed", "undo", "redo"]
    """An undo's digest is what it went back to, and a redo's is what the undo had found.

    Closed is when the work that an end left running was over.
    """
    completed: list[int]
    time: float
    last_sign_of_life: float
    """The time of the run's last record before it."""
    calls_made: int
    steps: list[Step] = field(default_factory=list)
    """The plan as it was then, for a snapshot between steps."""
    unfinished: set[int] = field(default_factory=set)
    """The steps that were worked on just before it, and failed or were stopped."""
    left_work_running: bool = False
    """A background job or a thread could still change files after it."""
    disks: list[str] = field(default_factory=list)
    """Where in the workspace one was mounted."""


@dataclass
class Correction:
    number: int
    text: str
    is_read: bool = False


class Past:
    def __init__(self, records: list[Record], workspace: Path | None = None) -> None:
        self.records = without_the_undone(records)
        self.id, self.began = records[0]["id"], records[0]["time"]
        # No undo takes a workspace back to where it stood, so the undone records count here.
        self.workspace = workspace or Path(next(r["workspace"] for r in reversed(records) if "workspace" in r))
        self.workspaces = {self.workspace, *(Path(r["workspace"]) for r in records if "workspace" in r)}
        """Wherever it has stood."""
        self.has_workspace = records[0].get("has_workspace", True) or any(
            r["type"] == "workspace used" for r in records
        )
        self._is_standard: bool | None = records[0].get("is_standard")
        self._read_message = Message.model_validate if "is_standard" in records[0] else _message_of_first_release
        self.corrections: list[Correction] = []
        """Those of the latest request, and earlier ones that no model has read."""
        self.last_correction = max((r["number"] for r in records if r["type"] == "correction"), default=0)
        self.grants: set[tuple[str, str]] = set()
        self._unanswered: dict[tuple[str, str | None], Question] = {}
        self.tracks: dict[str, Track] = {}
        self.works: dict[tuple[str, str], PastWork] = {}
        self.snapshots: list[PastSnapshot] = []
        self.usage, self.last_sign_of_life = Usage(), self.began
        self._is_only_resumed = False
        """Until a resumed run has taken a snapshot or made a call, what it writes says nothing of when it stopped."""
        self.files: list[str] = []
        self.given: set[str] = set()
        """Files that the person added after the run began."""
        self.calls_made = 0
        self._call_times: list[list[float]] = []
        self._open_calls: dict[tuple[str, str], list[float]] = {}
        for record in self.records:
            self._take(record)
            self._time_calls(record)

    @classmethod
    def read(cls, path: Path) -> "Past":
        return cls(read_records(path)[0])

    @property
    def main(self) -> PastWork | None:
        """The person's latest request."""
        return next((work for work in reversed(self.works.values()) if work.outermost), None)

    @property
    def requests(self) -> list[PastWork]:
        """The person's, but for one that was undone whole and then replaced. Until then it can be resumed."""
        works = [work for work in self.works.values() if work.outermost]
        undos = [snapshot for snapshot in self.snapshots if snapshot.when == "undo"]
        return [
            work
            for work, later in zip(works, [*works[1:], None], strict=False)
            if work.outcome
            or not later
            or not any(
                work.number < undo.number < later.number and undo.calls_made == work.calls_before for undo in undos
            )
        ]

    @property
    def plan(self) -> Plan | None:
        return self.main.plan if self.main else None

    @property
    def warnings(self) -> list[str]:
        """Those of the latest request's result, or those so far if it has none."""
        main = self.main
        return list(main.outcome.warnings if main.outcome else main.warnings) if main else []

    @property
    def pending(self) -> Question | None:
        """The question that the run stopped at."""
        return next(iter(self._unanswered.values()), None) if self.main and not self.main.is_over else None

    @property
    def status(self) -> str:
        """How it stands if nothing is running it."""
        if self.main and self.main.outcome:
            return self.main.outcome.status
        last = next(record for record in reversed(self.records) if record.get("when") != "redo")
        return "undone" if last["type"] == "undo" else "interrupted"

    @property
    def kind(self) -> Literal["agent", "flow", "workflow"]:
        if not self.main or self.main.agent:
            return "agent"
        return "workflow" if self.main.progress.get("workflow") else "flow"

    def mask_typed_passwords(self) -> None:
        """From now on, in this process too: those that the person gave in a message, and the model then typed."""
        said = [record.get(_PERSONS_WORDS.get(record["type"], "")) or "" for record in self.records]
        for made in (made for work in self.works.values() for turn in work.turns for made in turn.calls.values()):
            typed = made.result and typed_password(made.call.function.arguments, made.result.content or "")
            if typed and any(typed in text for text in said):
                remember_password(typed)

    def refuse_if_a_programs(self) -> None:
        """Our own commands do not have its tools. In the first release, only its agents' names tell."""
        has_our_names = {work.agent for work in self.works.values()} <= {None, "Manus", "Data_Analysis", "planner"}
        if not (has_our_names if self._is_standard is None else self._is_standard):
            raise ConfigError(
                f"A program made the run {self.id}, with its own agent and tools. Go on with it from that program."
            )

    def workspace_to_go_on_in(self, given: Path | None) -> Path:
        own = self.workspace
        if given and given != own and own.is_dir():
            raise ConfigError(f"The run {self.id} worked in {own}, and must go on there.")
        if not given and self.has_workspace and not own.is_dir():
            raise ConfigError(
                f"The run {self.id} worked in {own}, which is gone. If it moved, name it with --workspace."
            )
        return given or own

    def _take_what_the_person_said(self, record: Record, track: Track) -> None:
        match record["type"]:
            case "work" if record["outermost"]:
                self._unanswered = {}
                if (record["track"], record["key"]) not in self.works:
                    self.corrections = [each for each in self.corrections if not each.is_read]
            case "question" if record["about"] != "unanswered":
                name, heading, detail = record["track"] or "", record["heading"], record["detail"]
                known = track.call_with_id(record["call"])
                question_id = id_of_question(name, track.answers, heading, detail)
                question = Question._of(record["about"], heading, detail, known.call if known else None, question_id)
                self._unanswered[record["track"], record["call"]] = question
            case "answer" | "result" | "code result":
                track.answers += record["type"] == "answer"
                asked = self._unanswered.pop((record["track"], record["call"]), None)
                if record["type"] == "answer" and asked and (known := track.call_with_id(record["call"])):
                    outer = track.call_with_id(known.call.parent_id) if known.call.parent_id else known
                    (outer or known).answers[record["call"], asked.heading, asked.detail] = record["answer"]
            case "grant":
                self.grants.add((record["kind"], record["subject"]))
            case "correction":
                self.corrections.append(Correction(record["number"], record["text"]))
            case "heard":
                for correction in self.corrections:
                    correction.is_read |= correction.number == record["number"]

    def _work_around(self, name: str) -> PastWork | None:
        """The outermost work that a track belongs to."""
        works = (track.work for outer, track in self.tracks.items() if f"{name}/".startswith(f"{outer}/"))
        return next((work for work in works if work and work.outermost), None)

    def was_in_a_call(self, moment: float) -> bool:
        """Whether a tool may have been at work when a file got this time."""
        return any(began - CLOCK_LAG <= moment <= ended + TIME_ROUNDING for began, ended in self._call_times)

    def _time_calls(self, record: Record) -> None:
        if record["type"] == "call":
            self._open_calls[record["track"], record["call"]] = times = [record["time"], math.inf]
            self._call_times.append(times)
            self.calls_made += 1
        elif record["type"] == "result" and (key := (record["track"], record["call"])) in self._open_calls:
            self._open_calls.pop(key)[1] = record["time"]

    def _take(self, record: Record) -> None:
        track = self.tracks.setdefault(record.get("track") or "", Track())
        self._take_what_the_person_said(record, track)
        match record["type"]:
            case "work":
                known = [record[name] for name in ("track", "key", "request", "agent", "step", "outermost")]
                work = PastWork(*known)
                work.number, work.calls_before = record["n"], self.calls_made
                if work.step is not None and (plan := self.plan) and work.step < len(plan.steps):
                    work.step_text = plan.steps[work.step].text
                track.work = self.works.setdefault((record["track"], record["key"]), work)
                track.work.outcome = None
                track.work.progress |= record.get("progress", {})
                if record.get("plan"):
                    track.plan = track.work.plan = Plan.model_validate(record["plan"])
            case "ended" if track.work:
                status, warnings = RunStatus(record["status"]), tuple(record.get("warnings", ()))
                track.work.outcome = Outcome(status, record["answer"], record["error"], warnings=warnings)
                self.files = record["files"] if track.work.outermost else self.files
            case "warning" if outer := self._work_around(record["track"]):
                outer.warnings.append(ReviewReason(record["text"]) if record.get("needs_review") else record["text"])
            case "review" if (main := self.main) and main.outcome:
                rejected = replace(main.outcome, status=RunStatus.FAILURE, error="It was rejected in a review.")
                main.outcome = replace(main.outcome, status=RunStatus.SUCCESS) if record["accepted"] else rejected
            case "given":
                self.given.update(record["files"])
            case "memory":
                _follow_memory(track, record, self._read_message)
            case "call" | "question" | "answer" if call := track.call_with_id(record["call"]):
                call.state = "waiting" if record["type"] == "question" else "started"
                call.waits_for_the_model = False
                if call.call.parent_id and (parent := track.call_with_id(call.call.parent_id)):
                    parent.state = call.state
            case "code call" if track.work:
                track.code_calls[record["call"]] = made = PastCodeCall(call_by_code(record), "started")
                calls = track.work.calls_of_code.setdefault(record["code"], {})
                calls.pop(record["key"], None)  # they are kept in the order in which they last began
                calls[record["key"]] = made
                if parent := track.call_with_id(record["parent"]):
                    track.digests[parent.call.function.arguments] = record["code"]
                    parent.made_by_its_code[record["call"]] = made
            case "code wait" if call := track.call_with_id(record["call"]):
                call.waits_for_the_model = record["is_waiting"]
            case "code result" if done := track.code_calls.get(record["call"]):
                done.state, done.text = "finished", record["text"]
                done.failed, done.is_json = record["failed"], record["is_json"]
            case "result":
                track.results[record["call"]] = result = self._read_message(record["message"])
                if track.turn and (call := track.turn.calls.get(record["call"])):
                    call.state, call.result = "finished", result
                    if track.work and not result.is_outcome_unknown and not record.get("not_run"):
                        track.work.calls_of_code.pop(track.digests.pop(call.call.function.arguments, ""), None)
            case "tool":
                track.standings[record["name"]] = record["standing"]
            case "usage":
                self.usage.add(Usage(**record["usage"]))
            case "plan":
                track.plan = Plan.model_validate(record["plan"])
                if track.work:
                    track.work.plan = track.plan
                    _note_begun(track.work, enumerate(track.plan.steps))
            case "steps" if track.plan:
                changed = {int(index): Step.model_validate(step) for index, step in record["steps"].items()}
                for index, step in changed.items():
                    track.plan.steps[index] = step
                if track.work:
                    _note_begun(track.work, changed.items())
            case "progress" if track.work:
                track.work.progress |= record["changes"]
                for name, entries in record.get("entries", {}).items():
                    merged = track.work.progress[name] | entries
                    track.work.progress[name] = {key: value for key, value in merged.items() if value is not None}
            case "snapshot" | "undo":
                when, completed = record.get("when", "undo"), record.get("completed", [])
                facts = (record["time"], self.last_sign_of_life, self.calls_made)
                self.snapshots.append(snapshot := PastSnapshot(record["n"], record["digest"], when, completed, *facts))
                snapshot.left_work_running = record.get("left_work_running", False)
                snapshot.disks = record.get("disks", [])
                if when == "step" and (main := self.main) and main.plan:
                    snapshot.steps, snapshot.unfinished = list(main.plan.steps), main.begun - set(completed)
                    main.begun = set()
        if record["type"] in ("resumed", "snapshot", "call"):
            self._is_only_resumed = record["type"] == "resumed"
        if not self._is_only_resumed and record["type"] not in ("work", "undo", "review"):
            self.last_sign_of_life = record["time"]


def call_by_code(record: Record) -> ToolCall:
    function = Function(name=record["name"], arguments=record["arguments"])
    return ToolCall(id=record["call"], function=function, parent_id=record["parent"])


def _note_begun(work: PastWork, steps: Iterable[tuple[int, Step]]) -> None:
    work.begun |= {index for index, step in steps if step.status is PlanStepStatus.IN_PROGRESS}


def without_the_undone(records: list[Record]) -> list[Record]:
    """An undo names the record that it goes back to, which may lie before or after another undo."""
    kept, number = [], len(records)
    while number:
        kept.append(record := records[number - 1])
        number = record["to"] if record["type"] == "undo" else number - 1
    return kept[::-1]


def is_redo(record: Record, records: list[Record]) -> bool:
    """A redo is held as an undo that goes back to just before another. Older ones have no mark of their own."""
    if record["type"] != "undo" or "when" in record:
        return record.get("when") == "redo"
    return bool(record["to"] == record["n"] - 2 and records[record["to"]]["type"] == "undo")


def _message_of_first_release(stored: Record) -> Message:
    """That release put in ids and in text what fields now say."""

    def saved_index(call_id: str | None) -> int | None:
        found = re.match(r"saved_[0-9a-f]{8}_(\d+|end)", call_id or "")
        return None if not found else 0 if found[1] == "end" else int(found[1])

    message = Message.model_validate(stored)
    for call in message.tool_calls or ():
        call.saved_index = saved_index(call.id)
    if message.role == "tool":
        result, opening, notes = (message.content or "").partition("\n\n[Note from the system: ")
        message.saved_index, message.notes = saved_index(message.tool_call_id), opening + notes
        message.is_outcome_unknown = result.startswith("Error: The run was cut off while this call was under way")
    return message


def _follow_memory(track: Track, record: Record, read_message: Callable[[Record], Message]) -> None:
    messages: list[Message] = []
    for piece in record["pieces"]:
        if isinstance(piece, list):
            messages += track.messages[piece[0] : piece[1]]
        elif isinstance(piece, str):
            messages.append(track.results[piece])
        else:
            messages.append(read_message(piece))
    track.messages = messages
    if record.get("new_turn"):
        track.results = {}
        track.turn = Turn(messages[-1], {call.id: PastCall(call) for call in messages[-1].tool_calls or ()})
    if track.work:
        track.work.task = record.get("task", track.work.task)
        track.work.turns += [track.turn] if record.get("new_turn") and track.turn else []
