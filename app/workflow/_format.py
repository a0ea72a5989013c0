"""A plan as a TOML file, with inputs."""

import re
from collections.abc import Callable, Mapping
from datetime import date, time
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from .._disk import expanded
from ..config import Section, TomlFile, parse_toml, read_toml
from ..exceptions import ConfigError
from ..plan import MAX_STEPS, Call, Plan, Step
from ._expect import Expected, ExpectedColumn, ExpectedTable
from ._inputs import Input, as_text

FORMAT = 2
CODE_ARGUMENTS = {"python_execute": "code", "bash": "command", "browser_use": "script"}
_ASKS_THE_MODEL = re.compile(r"(?<![\w.])llm(\.each)?\(")
_PLACEHOLDER = re.compile(r"\$(\$?)\{(\w+)\}")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def _spelled_out(declared: object) -> object:
    return declared if isinstance(declared, dict | Input) else {"default": declared}


class SavedCall(Section):
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class SavedStep(Section):
    text: str = Field(pattern=r"\S")
    needs: Annotated[list[int] | None, BeforeValidator(_as_list)] = None
    produces: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    check: str | None = None
    tools: Annotated[list[str] | None, BeforeValidator(_as_list)] = None
    calls: list[SavedCall] = Field(default_factory=list)

    @property
    def needs_a_model(self) -> bool:
        code = [str(call.arguments.get("code")) for call in self.calls if call.tool == "python_execute"]
        return not self.calls or any(map(_ASKS_THE_MODEL.search, code))


class Tested(Section):
    """What learning found out, for the file's reader."""

    held: list[str] = Field(default_factory=list)
    """The changes to the data that the outputs followed."""
    untested: list[str] = Field(default_factory=list)
    constants: list[str] = Field(default_factory=list)
    """Text from the data that the code names on purpose."""


class Workflow(Section):
    format: Literal[1, 2] = 1
    id: str | None = Field(default=None, pattern=r"^[0-9a-z]{4,40}$")
    """Its versions and cases are kept under this, so they follow the file when it moves."""
    title: str = ""
    description: str = ""
    """Shown to the agent as the user's request."""
    repairs: Literal["review", "accept"] = "review"
    """In format 2, whether a person must look at a run that the agent repaired."""
    second_look: bool = False
    """Whether a model, if there is one, reads each run's data and result for what a person should confirm."""
    inputs: dict[str, Annotated[Input, BeforeValidator(_spelled_out)]] = Field(default_factory=dict)
    steps: list[SavedStep] = Field(min_length=1, max_length=MAX_STEPS)
    tested: Tested | None = None
    expect: dict[str, Expected] = Field(default_factory=dict)
    """By an input's name, or by a file name or pattern."""

    @property
    def needs_a_model(self) -> bool:
        return any(step.needs_a_model for step in self.steps)

    def values_for(self, given: Mapping[str, object], today: date | None = None) -> dict[str, str]:
        """Every input's value, checked. A period such as last-month is counted from `today`."""
        for name in given.keys() - self.inputs.keys():
            near = "".join(f" Did you mean {match}?" for match in get_close_matches(name.lower(), self.inputs, 1))
            raise ConfigError(
                f"The workflow has no input {name}.{near} Its inputs are: {', '.join(self.inputs) or 'none'}."
            )
        chosen = {name: self._chosen(name, given) for name in self.inputs}
        if missing := [name for name, value in chosen.items() if value is None]:
            raise ConfigError("\n".join(map(self._missing, missing)))
        values: dict[str, str] = {}
        for name, declared in sorted(self.inputs.items(), key=lambda item: item[1].is_a_path):
            text = str(as_text(chosen[name]))
            if declared.is_a_path and chosen[name] is declared.default:
                text = filled(text, values, f"the default of {name}")
            values |= declared.values(name, text, today or date.today())
        return values

    def _chosen(self, name: str, given: Mapping[str, object]) -> object:
        declared = self.inputs[name]
        if name in given and (declared.type == "text" or given[name] not in (None, "")):
            return given[name]
        return declared.default or name if declared.type == "secret" else declared.default

    def request(self, values: Mapping[str, str]) -> str:
        return filled(self.description or self.title, values, "the description")

    def plan(self, values: Mapping[str, str], plan_id: str) -> Plan:
        steps = [_filled_step(step, values, name_of(index, step.text)) for index, step in enumerate(self.steps)]
        try:
            return Plan(plan_id=plan_id, title=filled(self.title, values, "the title"), steps=steps)
        except ValidationError as error:
            raise ConfigError(f"In the workflow, {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None

    def _missing(self, name: str) -> str:
        uses = re.compile(rf"\$\{{{name}\}}|INPUT_{name.upper()}\b|inputs\W+{name}\b")
        users = [name_of(at, step.text) for at, step in enumerate(self.steps) if uses.search(step.model_dump_json())]
        about = f" ({described})" if (described := self.inputs[name].description) else ""
        needed = f", and {users[0]} needs it" if users else ""
        return f"The input {name}{about} is missing{needed}. Give --set {name}=VALUE."


def name_of(index: int, text: object) -> str:
    return f'step {index + 1} ("{" ".join(str(text).split())[:60]}")'


def load(path: Path) -> tuple[Workflow, str]:
    """The workflow, and the file's text."""
    file = read_toml(expanded(path))
    return _checked(file), "\n".join(file.lines)


def parse(text: str, name: str) -> Workflow:
    return _checked(parse_toml(text, Path(name)))


def _checked(file: TomlFile) -> Workflow:
    if isinstance(version := file.tables.get("format"), int) and version > FORMAT:
        raise ConfigError(
            f"{file.path} has format {version}; this Surehand reads up to format {FORMAT}. Upgrade Surehand."
        )
    try:
        workflow = Workflow.model_validate({"title": file.path.stem} | file.tables)
    except ValidationError as error:
        raise ConfigError("\n".join(_explained(file, problem) for problem in error.errors()[:8])) from None
    for name in workflow.inputs:
        if (
            not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)
            or [*map(str.upper, workflow.inputs)].count(name.upper()) > 1
        ):
            raise ConfigError(
                f"{file.place_of('inputs', name)}: the input {name} needs a name of ASCII letters, digits and _, "
                "that differs from the others in more than case."
            )
        owner = re.sub("_(start|end)$", "", name)
        if owner != name and workflow.inputs.get(owner, Input()).type == "period":
            raise ConfigError(f"{file.place_of('inputs', name)}: the period {owner} gives {name} by itself.")
    newer = workflow.model_fields_set & {"id", "repairs", "second_look", "tested", "expect"}
    newer |= {key for each in workflow.inputs.values() for key in each.model_fields_set - {"description", "default"}}
    if workflow.format == 1 and newer:
        raise ConfigError(f"{file.path}: the key {min(newer)} needs format = 2 on the file's first line.")
    return workflow


def _explained(file: TomlFile, problem: Mapping[str, Any]) -> str:
    keys, where = problem["loc"], str(file.path)
    if keys[0] == "steps" and len(keys) > 1 and isinstance(step := file.tables["steps"][keys[1]], dict):
        where += f", {name_of(keys[1], step.get('text', ''))}"
    key = next(key for key in reversed(keys) if isinstance(key, str))
    if problem["type"] == "extra_forbidden":
        within: dict[str, type[Section]] = {"steps": SavedStep, "inputs": Input, "calls": SavedCall, "tested": Tested}
        within |= {"expect": Expected, "tables": ExpectedTable, "columns": ExpectedColumn}
        kind: type[Section] = next((within[key] for key in reversed(keys[:-1]) if key in within), Workflow)
        return f"{where}: {key} is not a key here. The keys are {', '.join(kind.model_fields)}."
    if problem["type"] == "list_type" and key in ("steps", "calls"):
        return (
            f"{where}: write each of the {key} under double brackets: [[{'steps.calls' if key == 'calls' else key}]]."
        )
    said = (
        "is missing"
        if problem["type"] == "missing" or (problem["type"], key) == ("string_pattern_mismatch", "text")
        else problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
    )
    return f"{where}: {key} {said}."


def _filled_step(step: SavedStep, values: Mapping[str, str], name: str) -> Step:
    def fill(text: str) -> str:
        return filled(text, values, name)

    calls = [Call(tool=call.tool, arguments=with_data_changed(call.tool, call.arguments, fill)) for call in step.calls]
    if not (text := fill(step.text)).strip():
        raise ConfigError(f"In the workflow, {name} has no text once its inputs are filled in.")
    return Step(
        text=text,
        needs=step.needs,
        produces=[*map(fill, step.produces)],
        check=step.check,
        tools=step.tools,
        calls=calls,
    )


def with_data_changed(tool: str, arguments: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Code is left alone: a value that is put into code stops being data."""

    def changed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(changed, value)]
        return change(value) if isinstance(value, str) else str(value) if isinstance(value, date | time) else value

    return {name: value if name == CODE_ARGUMENTS.get(tool) else changed(value) for name, value in arguments.items()}


def filled(text: str, values: Mapping[str, str], where: str) -> str:
    def value_of(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        if found[2] not in values:
            raise ConfigError(
                f"In the workflow, {where} uses {found[0]}, which is not under [inputs]. "
                f"For the text itself, write ${found[0]}."
            )
        return values[found[2]]

    return _PLACEHOLDER.sub(value_of, text)


def escaped(text: str) -> str:
    return _PLACEHOLDER.sub(lambda found: f"${found[0]}", text)


def workflow_of(plan: Plan) -> Workflow:
    def saved(step: Step) -> SavedStep:
        calls = [SavedCall(tool=c.tool, arguments=with_data_changed(c.tool, c.arguments, escaped)) for c in step.calls]
        rest = step.model_dump(include={"needs", "check", "tools"})
        return SavedStep(text=escaped(step.text), produces=[*map(escaped, step.produces)], calls=calls, **rest)

    return Workflow(title=escaped(plan.title), steps=[*map(saved, plan.steps)])
