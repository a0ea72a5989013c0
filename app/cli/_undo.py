"""`surehand undo`."""

from argparse import Namespace

from .._disk import expanded
from .._text import some_of
from ..exceptions import ConfigError
from ..session import Change, StoredRun, UndoReport
from ._streams import agrees, has_a_person, safe, tell

_LISTED = 200


def undo_run(flags: Namespace) -> int:
    run, workspace = StoredRun.find(flags.run), expanded(flags.workspace).resolve() if flags.workspace else None
    if flags.recover:
        return _recover(run, flags.recover)
    with run.undoing(flags.to_step, flags.follow_up, flags.redo, flags.force, workspace) as (undo, carry_out):
        preview = undo.preview()
        if undo.is_repeat and not (preview.changes or preview.kept or preview.failed):
            tell(f"That is undone already. To take the undo back: surehand undo {run.id} --redo")
            return 0
        print(safe("\n  ".join([f"In {undo.log.workspace}:", *change_lines(preview, flags.force)])), flush=True)
        for note in preview.notes:
            tell(note)
        if preview.running:
            raise ConfigError(
                "Nothing was undone. Wait for those programs. To end them, and lose what is only in their memory: "
                f"surehand kill {run.id}"
            )
        if not flags.yes and not has_a_person():
            tell("Nothing was changed. Add --yes to go ahead.")
            return 4
        if not flags.yes and not agrees("Go ahead?"):
            return 1
        ask = bool(preview.kept) and not flags.yes
        overwrite = flags.force or (ask and agrees("Also change the files that would be kept? They are set aside."))
        try:
            report = carry_out(overwrite)
        except KeyboardInterrupt:
            tell("Stopped, and nothing is lost. The same command again finishes it.")
            raise
    _tell_outcome(report, preview, _how_to_force(flags))
    is_whole = not report.kept and not report.failed
    ending = "Done." if is_whole else "Done only in part."
    if report.changes and not flags.redo:
        ending += f" --redo takes this back, and `surehand --resume {run.id}` goes on from here."
    tell(ending)
    if report.changes and (flags.force or not is_whole):
        tell(f"For a copy of the workspace as it was just before: surehand undo {run.id} --recover DIR")
    return 0 if is_whole else 1


def _recover(run: StoredRun, folder: str) -> int:
    copies = run.recover(expanded(folder).resolve())
    for copy, gaps in copies.items():
        if gaps is None:
            tell(f"{copy.name} could not be written: its snapshot has expired, or is damaged.")
            continue
        print(safe(f"{copy} (without {some_of(gaps.left_out, _LISTED)})" if gaps.left_out else str(copy)))
        _tell_failures("Not written", gaps.failed)
    return 0 if all(gaps and not gaps.failed for gaps in copies.values()) else 1


def _tell_failures(what: str, failed: dict[str, str]) -> None:
    for why in dict.fromkeys(failed.values()):
        tell(f"{what}, as {why}: {some_of([name for name in failed if failed[name] == why], _LISTED)}")


def change_lines(report: UndoReport, force: bool) -> list[str]:
    def line(change: Change) -> str:
        return f"{change.action:11}{change.name}" + (f" (from {change.moved_from})" if change.moved_from else "")

    kept = [
        f"{line(change)} (although {why})" if force else f"{'keep':11}{change.moved_from or change.name} ({why})"
        for change, why in report.kept.items()
    ]
    failed = [f"{'cannot':11}{name} ({why})" for name, why in report.failed.items()]
    lines = []
    for group in ([*map(line, report.changes)], kept, failed):
        lines += group[:_LISTED]
        if len(group) > _LISTED:
            lines.append(f"... and {len(group) - _LISTED:,} more")
    return lines or ["no file changes"]


def _how_to_force(flags: Namespace) -> str:
    """After an undo, the same flag may mean an earlier request, or a step of an earlier plan."""
    if flags.to_step is not None:
        return f"--redo and then --to-step {flags.to_step} --force"
    return "--redo and then --follow-up --force" if flags.follow_up else "--force"


def _tell_outcome(report: UndoReport, preview: UndoReport, way: str) -> None:
    _tell_failures("Not put back", report.failed)
    for why in dict.fromkeys(report.kept.values()):
        changes = [change for change in report.kept if report.kept[change] == why]
        names = [change.moved_from or change.name for change in changes]
        effect = "moves them" if all(change.moved_from for change in changes) else "sets them aside"
        tell(f"Kept, as {why}: {some_of(names, _LISTED)}. {way} {effect}.")
    for note in report.notes:
        if note not in preview.notes:
            tell(note)
