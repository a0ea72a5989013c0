"""The workspace as each undo or redo found it, and as it was at the point that each undo aimed for.

An undo that is done in part leaves files of two ages, and a program or the agent may then destroy some. No rule
foresees every such case, so all that was there can be had again. So can an original that the undo did not put back.
"""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from .._secret_store import remember_named_secrets
from ..exceptions import ConfigError
from ..snapshots import Gaps, MissingSnapshot, Snapshots, write_out
from ._moves import MoveLog, logs_of, undo_folder


def note_what_is_found(log: MoveLog) -> list[str]:
    """Returns what the person should be told. The undo does not depend on it, since that may be what frees the disk."""
    at_stake = {*log.problems, *(place.name for move in log.moves for place in (move.before, move.after) if place)}
    remember_named_secrets()
    try:
        log.found.append((time.time(), Snapshots(log.run_id, log.workspace).take_with_large_files(at_stake)))
    except (OSError, ConfigError) as error:
        return [f"The workspace could not be copied for --recover first: {error}"]
    return []


def recover(run_id: str, folder: Path) -> dict[Path, Gaps | None]:
    """Makes a folder inside it for each snapshot, and returns those with the names that each lacks.

    One whose snapshot is gone is not made, and has None. The journal is not read, since it may be damaged.
    """
    logs = logs_of(run_id, folder)
    if not (found := sorted({each for log in logs for each in log.found})):
        raise ConfigError(f"No undo of the run {run_id} is on record in {undo_folder(run_id)}.")
    digests = {
        f"{number}-{datetime.fromtimestamp(moment):%Y%m%d-%H%M%S}": digest
        for number, (moment, digest) in enumerate(found, 1)
    }
    points = dict.fromkeys(point for log in sorted(logs, key=lambda log: log.found) for point in log.restore_points)
    digests |= {f"restore-point-{number}": digest for number, digest in enumerate(points, 1)}
    snapshots = Snapshots(run_id, folder)
    made: dict[Path, Gaps | None] = {}
    try:
        folder.mkdir(mode=0o700, parents=True)
        for name, digest in digests.items():
            made[path := folder / name] = None
            with suppress(MissingSnapshot):
                made[path] = write_out(snapshots.listing(digest), path)
    except OSError as error:
        raise ConfigError(f"Cannot write {folder}: {error.strerror}. Name a new folder, with room.") from None
    if not any(folder.iterdir()):
        folder.rmdir()
        raise ConfigError(f"The snapshots of the run {run_id} have expired, or are damaged.")
    return made
