"""Says what an undo would do, or did, in terms of files."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from .._text import some_of
from ._moves import Move, MoveLog, Side, opposite
from ._obstacles import GONE, IN_THE_WAY, NOT_EMPTY


class Change(NamedTuple):
    action: str
    """One of set aside, restore, bring back and move back; or, in a redo, move."""
    name: str
    moved_from: str | None = None


@dataclass
class UndoReport:
    """What would happen, or what did. The workspace is as it should be only if nothing is kept and nothing failed."""

    changes: list[Change] = field(default_factory=list)
    kept: dict[Change, str] = field(default_factory=dict)
    """With why. Overwriting makes these changes too."""
    failed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    running: list[str] = field(default_factory=list)
    """In a dry run, the run's programs that are in the way."""


def report_on(
    log: MoveLog, side: Side, indexes: list[int], held: dict[int, str], held_even_so: dict[int, str]
) -> UndoReport:
    """`held` are the moves that are not made, and `held_even_so` those of them that overwriting would not make."""
    report = UndoReport(failed=dict(log.problems) if side == "after" else {})
    moves = {index: log.moves[index] for index in sorted(indexes, key=lambda index: log.moves[index].name)}
    arriving = {place.name for move in moves.values() if (place := move.place(side))}
    leaving = {place.name for move in moves.values() if (place := move.place(opposite(side)))}
    # What is in a restored file's way is mostly its own later version, which has the better reason.
    staying = {place.name: index for index in held if (place := log.moves[index].place(opposite(side)))}
    not_empty = []
    for index, move in moves.items():
        if not (change := _change(move, side, arriving, leaving)):
            continue
        if index not in held:
            report.changes.append(change)
        elif held[index] == NOT_EMPTY:
            not_empty += [change.name] if index in held_even_so else []
        elif index in held_even_so:
            is_there = change.moved_from and os.path.lexists(log.workspace / change.moved_from)
            still = (
                f", and it is still at {change.moved_from}"
                if is_there and not held_even_so[index].startswith(GONE)
                else ""
            )
            report.failed[change.name] = held_even_so[index] + still
        elif held[index] == IN_THE_WAY and not change.moved_from and change.name in staying:
            if (later := staying[change.name]) in held_even_so and held[later] != NOT_EMPTY:
                report.failed[change.name] = held_even_so[later]
            else:
                report.kept[change] = held[later]
        else:
            report.kept[change] = held[index]
    if not_empty:
        report.notes.append(f"Folders that stay, since they hold other files or are in use: {some_of(not_empty, 20)}")
    return report


def _change(move: Move, side: Side, arriving: set[str], leaving: set[str]) -> Change | None:
    """None for the half of a replacement that leaves, and for a folder's time."""
    source, target = move.place(opposite(side)), move.place(side)
    if not target:
        return Change("set aside", source.name) if source and source.name not in arriving else None
    if not source:
        return Change("restore" if target.name in leaving else "bring back", target.name)
    if not move.stays:
        return Change("move back" if side == "after" else "move", target.name, source.name)
    return None if target.kind == "folder" and source.mode == target.mode else Change("restore", target.name)
