"""Refuses an undo on a disk where a move may replace whatever has the new name.

A cloud drive's mount may answer from a listing that is minutes old, or list two names that the drive takes as one.
No trial shows that a FUSE program keeps its word: some accept an exclusive rename, and then replace.
"""

from contextlib import suppress
from pathlib import Path
from posixpath import dirname, join

from .._safe_disk import folded, kind_of_disk, moves_may_replace, pinned
from .._text import some_of
from ..config import config
from ..exceptions import ConfigError
from ._moves import Move, MoveLog, Side
from ._obstacles import names_in


def refuse_to_risk_replacing(log: MoveLog, side: Side) -> None:
    moves = log.renames(side)
    scratches = {folder: log.scratch_on_the_disk_of(folder) for folder in {dirname(move.name) for move in moves}}
    unsafe = set(filter(_is_unsafe, set(scratches.values())))
    if not (moves := [move for move in moves if scratches[dirname(move.name)] in unsafe]):
        return
    if not config.undo.allow_any_disk:
        raise ConfigError(
            f"Nothing was changed, since on the disk that holds {log.workspace / moves[0].name} a move may replace a "
            "file of the same name. A cloud drive may hide a file that someone has just saved, which would then be "
            "lost. If nobody else writes there, or once you have refreshed its mount, set allow_any_disk = true under "
            "[undo] in the config, and ask again."
        )
    if names := _namesakes(log.workspace, moves, side):
        raise ConfigError(
            f"Nothing was changed, since this disk may take {some_of(names)} for a file that comes back under almost "
            "the same name, and replace it. Rename that, and ask again."
        )


def _is_unsafe(folder: Path) -> bool:
    """Where the trial fails, as on a full disk, each move finds out for itself."""
    with suppress(OSError):
        if kind_of_disk(next(filter(Path.exists, [folder, *folder.parents])).stat().st_dev).startswith("fuse"):
            return True
        with pinned(folder / "trial", make_folders=True) as path:
            return moves_may_replace(path.parent)
    return False


def _namesakes(workspace: Path, moves: list[Move], side: Side) -> list[str]:
    """What stays, and differs only in case or accents from a name that is free and is to be filled."""
    arriving = {place.name for move in moves if (place := move.place(side))}
    leaving = {place.name for move in moves if (place := move.place(move.at))}
    present = {join(folder, last) for folder in set(map(dirname, arriving)) for last in names_in(workspace / folder)}
    wanted = set(map(folded, arriving - present))
    return sorted(name for name in present - leaving if folded(name) in wanted)
