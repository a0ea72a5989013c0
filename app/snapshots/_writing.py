"""Makes files again from what the store holds."""

import os
import stat
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from posixpath import dirname

from .._safe_disk import pinned
from ._listing import Entry, Listing
from ._store import MissingSnapshot, Store, with_store


def write_entry(store: Store, entry: Entry, path: Path) -> None:
    """Only where nothing is yet. A folder stays open to its owner, since its files are yet to come."""
    if entry.kind == "folder":
        path.mkdir()
        path.chmod(entry.mode | stat.S_IRWXU)
    elif entry.kind == "link":
        path.symlink_to(entry.content)
    elif (data := store.get(entry.content)) is None:
        raise MissingSnapshot
    else:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        path.chmod(entry.mode)


def part_name(file: str, number: int) -> str:
    """In a listing, a large file's content stands in parts below its name."""
    return f"{file}/{number}"


def _without_parts(listing: Listing) -> Listing:
    return {name: entry for name, entry in listing.items() if not listing.get(dirname(name), Entry("")).is_file}


def write_out(listing: Listing, folder: Path) -> list[str]:
    """Makes a new folder of a whole snapshot. Returns the names that it lacks."""
    folder.mkdir()
    lacking = []
    for name, entry in sorted(_without_parts(listing).items()):
        try:
            with pinned(folder / name, make_folders=True) as path:
                if os.path.lexists(path):  # a disk may take two of its names as one
                    lacking.append(name)
                    continue
                if entry.kind in ("left out", "unseen"):
                    with_store(partial(_join_parts, listing=listing, name=name, path=path))
                else:
                    with_store(partial(write_entry, entry=entry, path=path))
                if entry.is_file:
                    os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))
        except MissingSnapshot:
            lacking.append(name)
    return lacking


def _join_parts(store: Store, listing: Listing, name: str, path: Path) -> None:
    if not (parts := list(takewhile(listing.__contains__, (part_name(name, number) for number in count())))):
        raise MissingSnapshot
    try:
        with path.open("xb") as file:
            for part in parts:
                if (data := store.get(listing[part].content)) is None:
                    raise MissingSnapshot
                file.write(data)
    except MissingSnapshot:
        path.unlink()
        raise
    path.chmod(listing[name].mode)
