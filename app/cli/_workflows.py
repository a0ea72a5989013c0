"""`surehand workflow`."""

import asyncio
from argparse import Namespace
from datetime import datetime

from .._text import counted
from ..approval import diff
from ..exceptions import ConfigError
from ..workflow import KnownWorkflow, known_workflows, load, workflow_named
from ._streams import agrees, has_a_person, safe, tell


def manage_workflows(flags: Namespace) -> int:
    if flags.action in (None, "list"):
        return _list()
    actions = {"show": _show, "test": _test, "history": _history, "rollback": _roll_back, "delete": _delete}
    return actions[flags.action](workflow_named(flags.name), flags)


def _list() -> int:
    for known in (every := known_workflows()):
        try:
            about = load(known.path)[0].title
        except ConfigError:
            about = "(it cannot be read)" if known.path.exists() else "(its file is gone)"
        kept = f"{counted(len(known.store.versions()), 'version')}, {counted(len(known.store.cases()), 'case')}"
        print(safe(f"{known.path.stem}  {about}\n  {known.path} ({kept})"))
    if not every:
        tell("There is no workflow yet. Do a job once, then run: surehand learn last -o job.toml")
    return 0


def _show(known: KnownWorkflow, flags: Namespace) -> int:
    workflow, cases = load(known.path)[0], known.store.cases()
    tested = workflow.tested
    inputs = [
        f"{name} ({each.type}{f', default {each.default}' if each.default else ''}) {each.description}"
        for name, each in workflow.inputs.items()
    ]
    steps = [
        f"{number}. {step.text}{' (needs a model)' if step.needs_a_model else ''}"
        for number, step in enumerate(workflow.steps, 1)
    ]
    sections = {
        "Inputs": inputs,
        "Steps": [*steps, "Then a model takes a second look, if one is set up."] if workflow.second_look else steps,
        "When it was learned, it held with": tested.held if tested else [],
        "Not tested": tested.untested if tested else [],
        f"Cases, with your data, in {known.store.folder / 'cases'}": [case.name for case in cases],
    }
    parts = ["\n  ".join([f"{heading}:", *lines]) for heading, lines in sections.items() if lines]
    print(safe("\n".join([f"{workflow.title} ({known.path})", *filter(None, [workflow.description]), *parts])))
    return 0


def _test(known: KnownWorkflow, flags: Namespace) -> int:
    from ..learning import try_cases
    from ._learn import Approver
    from ._settings import load_settings, setup_from

    load_settings(flags, needs_a_model=False)
    results = asyncio.run(try_cases(load(known.path)[0], known.path, setup_from(flags), Approver(flags.yes)))
    for result in results:
        verdict = "FAILED" if result.failures else "passed" if result.has_run else "not run"
        print(safe("\n".join([f"{result.name}: {verdict}", *result.failures, *result.remarks])))
    if not any(result.has_run for result in results):
        tell("Nothing was tested. Cases come from `surehand learn`, and from runs that you accept in a review.")
        return 1
    return int(any(result.failures for result in results))


def _history(known: KnownWorkflow, flags: Namespace) -> int:
    versions = known.store.versions()
    if flags.diff:
        before = known.version(flags.diff - 1).text if flags.diff > 1 else ""
        print(safe(diff(before, known.version(flags.diff).text)))
        return 0
    for version in versions:
        print(safe(f"{version.number}  {datetime.fromtimestamp(version.time):%Y-%m-%d %H:%M}  {version.note}"))
    if not versions:
        tell("No version of it is kept yet.")
    elif known.is_edited:
        tell(f"{known.path} has been changed since. To try that on the cases: surehand workflow test {known.path}")
    return 0


def _roll_back(known: KnownWorkflow, flags: Namespace) -> int:
    restored, new = known.roll_back(flags.version)
    tell(f"{known.path} is as it was in version {restored.number}. That is now version {new.number}.")
    return 0


def _delete(known: KnownWorkflow, flags: Namespace) -> int:
    cases = {case.name: case for case in known.store.cases()}
    if unknown := [name for name in flags.case if name not in cases]:
        raise ConfigError(f"It has no case {unknown[0]}. Its cases are: {', '.join(cases) or 'none'}.")
    if flags.case or flags.cases:
        known.store.delete_cases(chosen := [cases[name] for name in flags.case or cases])
        tell(f"Deleted {counted(len(chosen), 'case')}.")
        return 0
    if name := _schedule_that_runs(known):
        raise ConfigError(f"A schedule runs it. Remove that first: surehand schedule remove {name}")
    what = f"{known.path}, its versions and {counted(len(cases), 'case')}"
    if known.copy:
        what = f"{known.path} (its versions and cases stay, since {known.copy} shares them)"
    if not flags.yes and not (has_a_person() and agrees(f"Delete {what}?")):
        tell(f"Nothing was deleted. To delete {what}, add --yes.")
        return 1 if has_a_person() else 4
    known.delete()
    tell(f"Deleted {what}.")
    return 0


def _schedule_that_runs(known: KnownWorkflow) -> str | None:
    """Of those on this machine's own database."""
    from ..schedule import has_schedules
    from ._schedule import opened_schedules

    if not has_schedules(None):
        return None
    with opened_schedules(None) as schedules:
        return next((view.name for view in schedules.views(1) if view.workflow == str(known.path)), None)
