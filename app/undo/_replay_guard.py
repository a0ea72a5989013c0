"""Keeps an undone workflow from being resumed where its saved calls could destroy an only copy."""

from contextlib import suppress
from posixpath import basename

from .._disk import MADE_AGAIN
from .._text import some_of
from ..config import private_places
from ..exceptions import ConfigError
from ..journal import Past
from ..snapshots import UNKNOWN, Listing, MissingSnapshot, Snapshots, differences


def refuse_to_replay_over_only_copies(past: Past) -> None:
    """A workflow's saved calls cannot look first. So all that no snapshot holds must be as they first met it."""
    last = past.snapshots[-1] if past.snapshots else None
    if past.kind != "workflow" or not last or last.when not in ("undo", "redo") or not past.main or past.main.is_over:
        return
    snapshots, then = Snapshots(past.id, past.workspace), Listing()
    with suppress(MissingSnapshot):
        then = snapshots.listing(last.digest)
    now, private = snapshots.look(), private_places()
    is_format_1 = any(entry.inode == UNKNOWN for entry in then.values())  # it did not list a .git
    kinds = ("left out",) if is_format_1 else ("left out", "unseen")
    unstored = {name for side in (now, then) for name, entry in side.items() if entry.kind in kinds}
    changed = (name for name in differences(now, then) & unstored if basename(name) not in MADE_AGAIN)
    if names := sorted(name for name in changed if past.workspace / name not in private):
        raise ConfigError(
            f"The run {past.id} was undone, but these are not as its saved calls first met them, and no snapshot can "
            f"hold them: {some_of(names)}. Those calls could destroy an only copy. Take the undo back with --redo, "
            "or check the files and start the workflow anew."
        )
