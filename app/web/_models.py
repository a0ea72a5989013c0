"""What the API takes and gives."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from ..plan import MAX_STEPS
from ..schema import Usage

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]
Uploads = Annotated[list[str], Field(description="Ids from POST /api/uploads, 50 at most.")]
SEE_THE_FILES = "See the attached files."


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


def _with_words(body: Any, field: str) -> Any:
    """Files may be sent alone."""
    is_wordless = isinstance(body, dict) and body.get("files") and not str(body.get(field) or "").strip()
    return body | {field: SEE_THE_FILES} if is_wordless and not body.get("workflow") else body


class NewRun(_Body):
    prompt: Text | None = None
    planned: bool = False
    model: Line = Field(default="", description="A profile's or a model's name, in place of the default one.")
    workflow: str | None = Field(default=None, description="The name of a saved workflow, in place of a prompt.")
    inputs: dict[str, Annotated[str, StringConstraints(max_length=100_000)]] = {}
    input_files: dict[str, list[str]] = Field(
        default={}, description="The ids of uploads, by the input that they are for."
    )
    files: Uploads = []

    @model_validator(mode="before")
    @classmethod
    def _has_words(cls, body: Any) -> Any:
        return _with_words(body, "prompt")

    @model_validator(mode="after")
    def _has_one_task(self) -> Self:
        if bool(self.prompt) == bool(self.workflow) or ((self.inputs or self.input_files) and not self.workflow):
            raise ValueError("give either a prompt, or a workflow and its inputs")
        return self


class EditedStep(_Body):
    text: Text
    needs: list[int] = Field(description="The indexes of the steps that it waits for.")
    produces: list[str] = []
    check: str | None = None


class EditedPlan(_Body):
    title: str = ""
    steps: list[EditedStep] = Field(min_length=1, max_length=MAX_STEPS)


class NewMessage(_Body):
    text: Text
    files: Uploads = []
    plan: EditedPlan | None = Field(default=None, description="It replaces a plan that waits to be approved.")

    @model_validator(mode="before")
    @classmethod
    def _has_words(cls, body: Any) -> Any:
        return _with_words(body, "text")


class Answer(NewMessage):
    question: str = Field(description="The id of the question, so that a late answer cannot approve another.")


class RunChanges(_Body):
    title: Line | None = Field(default=None, description="An empty one gives the run its first title back.")
    model: Line | None = Field(default=None, description="For the run's next message or resume.")


class UndoChoice(_Body):
    to_step: int | None = Field(default=None, ge=0, description="Keep this many of the plan's steps.")
    follow_up: bool = Field(default=False, description="Undo only the latest follow-up.")
    redo: bool = Field(default=False, description="Take the last undo back.")
    overwrite: bool = Field(default=False, description="Also overwrite files that were edited since.")
    dry_run: bool = Field(default=False, description="Only list what would change.")


class NewWorkflow(_Body):
    run_id: str
    name: str = Field(max_length=60, pattern=r"^\w[\w -]*$")
    use_model: bool = Field(default=True, description="Let the model improve the draft.")
    repeat_effects: bool = Field(default=False, description="Approve whatever the trial replay would ask.")
    replace: bool = False


class OpenQuestion(BaseModel):
    id: str
    kind: Literal["question", "approval", "plan"]
    heading: str
    detail: str
    markdown: list[Any] = []


class RunSummary(BaseModel):
    run_id: str
    status: str = Field(description="running, waiting (for an answer), undone, unreadable, or how the run ended.")
    kind: str = Field(description="agent, flow or workflow.")
    title: str
    gist: str = Field(default="", description="In a list: where its request differs from those that begin alike.")
    updated: float
    warnings: list[str] = Field(default=[], description="What to know before relying on the latest answer.")


class RunState(BaseModel):
    status: str
    is_ours: bool = Field(default=False, description="This server is running it, so it can be steered.")
    question: OpenQuestion | None = None
    can_resume: bool = False


class RunDetail(RunSummary, RunState):
    workspace: str
    answer: str
    error: str | None
    files: list[str]
    usage: Usage
    plan: dict[str, Any] | None
    model: str = Field(description="The one that was chosen for this run, if any.")
    undo_points: list[int] = Field(description="What `to_step` of an undo can be.")


class Accepted(BaseModel):
    run_id: str
    taken_as: Literal["task", "correction", "follow_up", "answer", "resume"]


class Review(BaseModel):
    accept: bool = Field(description="True makes the status success, and false makes it failure.")


class Change(BaseModel):
    path: str
    action: str = Field(description="delete (which sets the file aside), restore, bring back, move back or move.")
    edited_since: bool = Field(description="Whether the change is made only with `overwrite`.")


class UndoReport(BaseModel):
    changes: list[Change]
    problems: list[str]
    notes: list[str] = Field(description="What was not looked into, and where the files that were set aside are.")
    running: list[str] = Field(description="In a dry run, the run's programs that are in the way.")


class FileEntry(BaseModel):
    path: str
    size: int
    modified: float


class FileListing(BaseModel):
    files: list[FileEntry]
    is_complete: bool


class Upload(BaseModel):
    id: str
    name: str


class Preview(BaseModel):
    kind: Literal["image", "pdf", "html", "markdown", "table", "text", "none"]
    text: str = ""
    markdown: list[Any] = []
    rows: list[list[str]] = []
    site: str = Field(default="", description="For a page: an address that shows it in a frame, for an hour.")
    is_complete: bool = True


class WorkflowInput(BaseModel):
    name: str
    description: str
    default: str | None
    type: str = Field(description="text, file, folder, glob, date, period, number, choice or secret.")
    choices: list[str]
    unit: str | None = Field(description="How long a period must be.")
    takes_files: bool


class WorkflowEntry(BaseModel):
    name: str
    title: str = ""
    description: str = ""
    inputs: list[WorkflowInput] = []
    steps: list[str] = []
    format: int = 1
    needs_a_model: bool = False
    second_look: bool = False
    error: str | None = Field(default=None, description="Why the file cannot be run.")


class Learned(BaseModel):
    name: str
    text: str
    report: str
    is_faithful: bool = Field(description="A trial replayed every step, and made the same files as the run.")


class Problem(Exception):
    """A request that cannot be met. The message goes to the client, so say what to do next."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
