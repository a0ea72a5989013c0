"""The workspace as each undo or redo found it, and as it was at the point that each undo aimed for.

An undo that is done in part leaves files of two ages, and a program or the agent may then destroy some. No rule
foresees every such case, so all that was there can be had again. So can an original that the undo did not put back,
and a file that only a snapshot in between has seen.
"""

import time
from datetime import datetime
from pathlib import Path

from .._secret_store import remember_named_secrets
from ..exceptions import ConfigError
from ..snapshots import Gaps, Listing, MissingSnapshot, Snapshots, write_out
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
    if not (logs := sorted(logs_of(run_id, folder), key=lambda log: log.found)):
        raise ConfigError(f"No undo of the run {run_id} is on record in {undo_folder(run_id)}.")
    digests = {
        f"{number}-{datetime.fromtimestamp(moment):%Y%m%d-%H%M%S}": digest
        for number, (moment, digest) in enumerate(sorted({each for log in logs for each in log.found}), 1)
    }
    points = dict.fromkeys(point for log in logs for point in log.restore_points)
    digests |= {f"restore-point-{number}": digest for number, digest in enumerate(points, 1)}
    history = dict.fromkeys(digest for log in logs for digest in log.history if digest not in digests.values())
    extras = {f"in-between-{number}": digest for number, digest in enumerate(history, 1)}
    snapshots, written = Snapshots(run_id, folder), set[str]()
    made: dict[Path, Gaps | None] = {}
    try:
        folder.mkdir(mode=0o700, parents=True)
        for name, digest in (digests | extras).items():
            try:
                listing = snapshots.listing(digest)
            except MissingSnapshot:
                made[folder / name] = None
                continue
            if name in extras and not (listing := _files_not_among(written, listing)):
                continue
            made[folder / name] = write_out(listing, folder / name)
            written |= {entry.content for entry in listing.values()}
    except OSError as error:
        raise ConfigError(f"Cannot write {folder}: {error.strerror}. Name a new folder, with room.") from None
    if not any(folder.iterdir()):
        folder.rmdir()
        raise ConfigError(f"The snapshots of the run {run_id} have expired, or are damaged.")
    return made


def _files_not_among(contents: set[str], listing: Listing) -> Listing:
    stored = {name: entry for name, entry in listing.items() if entry.kind in ("file", "link")}
    return {name: entry for name, entry in stored.items() if entry.content not in contents}
