"""Writes a workflow as TOML that a person can read: code stands on its own lines, without escapes."""

import re
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, Item, Table

from .._encoding import printable
from ._expect import Expected
from ._format import SavedCall, SavedStep, Tested, Workflow

_NEEDS_AN_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]|'''")


def text_of(workflow: Workflow) -> str:
    document = tomlkit.document()
    document["format"] = workflow.format
    if workflow.id:
        document["id"] = workflow.id
    document["title"] = _value(workflow.title)
    if workflow.description:
        document["description"] = _value(workflow.description)
    if workflow.repairs != "review":
        document["repairs"] = workflow.repairs
    if workflow.second_look:
        document["second_look"] = True
    if workflow.inputs:
        document["inputs"] = {
            name: _value(each.model_dump(exclude_defaults=True)) for name, each in workflow.inputs.items()
        }
    document["steps"] = _tables([_step_table(step) for step in workflow.steps])
    return with_findings(tomlkit.dumps(document), workflow.tested, workflow.expect)


def with_findings(text: str, tested: Tested | None, expect: Mapping[str, Expected]) -> str:
    """The file as its author wrote it, with new tables [tested] and [expect] at its end."""
    document, end = tomlkit.parse(text), tomlkit.document()
    for key in ("tested", "expect"):
        document.pop(key, None)
    if tested:
        lists = tested.model_dump(exclude_defaults=True)
        end["tested"] = {key: _array(lines).multiline(True) for key, lines in lists.items()}
    if expect:
        end["expect"] = {name: _expected_table(each) for name, each in expect.items()}
    return "\n\n".join(filter(None, [tomlkit.dumps(document).rstrip(), tomlkit.dumps(end).strip()])) + "\n"


def with_id(text: str, workflow_id: str) -> str:
    document = tomlkit.parse(text)
    document["id"] = workflow_id
    return tomlkit.dumps(document)


def _expected_table(expected: Expected) -> Table:
    def plain(values: dict[str, Any]) -> Table:
        table = tomlkit.table()
        table.update({key: _value(value) for key, value in values.items()})
        return table

    table, parts = plain(expected.model_dump(exclude_defaults=True, exclude={"tables"})), []
    for each in expected.tables:
        parts.append(part := plain(each.model_dump(exclude_defaults=True, exclude={"columns"})))
        for name, column in each.columns.items():
            part.add(tomlkit.key(["columns", printable(name)]), _value(column.model_dump(exclude_defaults=True)))
    if parts:
        table["tables"] = _tables(parts)
    return table


def with_new_calls(text: str, calls: dict[int, list[SavedCall]]) -> str:
    """The file as its author wrote it, but for the calls of some steps."""
    document: Any = tomlkit.parse(text)
    for index, new in calls.items():
        step = document["steps"][index]
        step.pop("calls", None)
        if new:
            inline = [_value(call.model_dump()) for call in new]
            step["calls"] = _tables([*map(_call_table, new)], spaced=True) if isinstance(step, Table) else inline
    return tomlkit.dumps(document)


def _step_table(step: SavedStep) -> Table:
    table = tomlkit.table()
    table.update(
        {key: _value(value) for key, value in step.model_dump(exclude_defaults=True, exclude={"calls"}).items()}
    )
    if step.calls:
        table["calls"] = _tables([*map(_call_table, step.calls)])
    return table


def _call_table(call: SavedCall) -> Table:
    table = tomlkit.table()
    table["tool"] = call.tool
    for name, value in call.arguments.items():
        if value is not None:
            table.add(tomlkit.key(["arguments", name]), _value(value))
    return table


def _tables(tables: list[Table], spaced: bool = False) -> AoT:
    listed = tomlkit.aot()
    for table in tables:
        listed.append(table.add(tomlkit.nl()) if spaced and table is tables[-1] else table)
    return listed


def _value(value: Any) -> Item:
    if isinstance(value, dict):
        inline = tomlkit.inline_table()
        inline.update({key: _value(item) for key, item in value.items() if item is not None})
        return inline
    if isinstance(value, list):
        return _array(value)
    return _string(printable(value)) if isinstance(value, str) else tomlkit.item(value)


def _array(items: list[Any]) -> Array:
    array = tomlkit.array()
    array.extend(_value(item) for item in items if item is not None)
    return array


def _string(text: str) -> Item:
    if not _NEEDS_AN_ESCAPE.search(text) and not text.endswith("'"):
        if "\n" in text or ("'" in text and re.search(r'["\\]', text)):
            return tomlkit.value(f"'''\n{text}'''" if "\n" in text else f"'''{text}'''")
        if re.search(r'["\\]', text):
            return tomlkit.string(text, literal=True)
    # tomlkit would write ESC as \e, which only TOML 1.1 reads.
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}
    written = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: escapes.get(found[0]) or f"\\u{ord(found[0]):04x}", text)
    return tomlkit.value(f'"{written}"')
