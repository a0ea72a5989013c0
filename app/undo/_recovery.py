"""The workspace as each undo or redo found it.

An undo that is done in part leaves files of two ages, and a program or the agent may then destroy some. No rule
foresees every such case, so all that was there can be had again.
"""

import secrets
import shutil
import stat
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from posixpath import dirname, join

from .._safe_disk import drafts, pinned
from .._text import some_of
from ..config import home_folder
from ..exceptions import ConfigError
from ..journal import CLOCK_LAG, Past, Record
from ..snapshots import MissingSnapshot, Snapshots, read_in_parts, write_out
from ._moves import MoveLog, undo_folder
from ._obstacles import names_in

MAX_COPIED_BYTES = 1_000_000_000


def note_what_is_found(log: MoveLog) -> list[str]:
    """Returns what the person should be told. The undo does not depend on it, since that may be what frees the disk."""
    at_stake = {*log.problems, *(place.name for move in log.moves for place in (move.before, move.after) if place)}
    try:
        log.found.append((time.time(), Snapshots(log.run_id, log.workspace).take_with_large_files(at_stake)))
    except (OSError, ConfigError) as error:
        return [f"The workspace could not be copied for --recover first: {error}"]
    return []


def copy_what_stays(log: MoveLog, moving: list[int], since: float) -> list[str]:
    """Copies the files that changed since that time, and stay beside some that move. Returns what to tell.

    Those are the ones that a program would clear away. Unlike a snapshot, a copy never expires and may hold a secret.
    """
    moves = [move for index in moving if not (move := log.moves[index]).stays]
    folders = {dirname(place.name) for move in moves for place in (move.before, move.after) if place}
    leaving = {place.name for move in moves if (place := move.place(move.at)) and not log.is_in_slot(move)}
    sizes = {}
    for name in {join(folder, last) for folder in folders for last in names_in(log.workspace / folder)} - leaving:
        with suppress(OSError):
            found = (log.workspace / name).lstat()
            if stat.S_ISREG(found.st_mode) and found.st_ctime > since - CLOCK_LAG:
                sizes[name] = found.st_size
    target, uncopied = log.folder / f"stayed-{secrets.token_hex(3)}", set(sizes)
    room = min(MAX_COPIED_BYTES, shutil.disk_usage(home_folder()).free // 3)
    for name in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[name]) >= 0:
            with suppress(OSError):
                _copy(log.workspace / name, target / name)
                uncopied.remove(name)
    notes = (
        [f"Newer files stay beside older ones, so they were copied to {target}"] if len(uncopied) < len(sizes) else []
    )
    if uncopied:
        notes.append(
            f"Newer files stay beside older ones, and could not be copied: {some_of(sorted(uncopied), 20)}. "
            "Copy them before you start a program that reads their folder as a whole."
        )
    return notes


def _copy(source: Path, target: Path) -> None:
    """`shutil` would drop the locks that this process has on the file."""
    with drafts() as draft_of, pinned(source) as old, pinned(draft_of(target), make_folders=True) as new:
        with new.open("xb") as file:
            file.writelines(read_in_parts(old))
        shutil.copystat(old, new)


def recover(records: list[Record], folder: Path) -> dict[Path, list[str]]:
    """Makes a folder inside it for each time, and returns those with the names that each lacks."""
    past, found = Past(records), set()
    for name in {record["moves"] for record in records if "moves" in record}:
        with suppress(ConfigError):
            found |= set(MoveLog.read(past.id, name, past.workspace).found)
    if not found:
        raise ConfigError(f"No undo of the run {past.id} is on record in {undo_folder(past.id)}.")
    snapshots, made = Snapshots(past.id, past.workspace), {}
    try:
        folder.mkdir(mode=0o700, parents=True)
        for number, (moment, digest) in enumerate(sorted(found), 1):
            with suppress(MissingSnapshot):
                path = folder / f"{number}-{datetime.fromtimestamp(moment):%Y%m%d-%H%M%S}"
                made[path] = write_out(snapshots.listing(digest), path)
    except OSError as error:
        raise ConfigError(f"Cannot write {folder}: {error.strerror}. Name a new folder, with room.") from None
    if not made:
        folder.rmdir()
        raise ConfigError(f"The snapshots of the run {past.id} have expired, or are damaged.")
    return made
