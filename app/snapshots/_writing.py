"""Makes files again from what the store holds."""

import os
import stat
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

from .._safe_disk import drafts, pinned
from ._listing import UNKNOWN, Entry, Listing
from ._store import MissingSnapshot, Store, with_store

DAMAGED = "its copy in the store is damaged or missing"


def write_entry(store: Store, entry: Entry, path: Path) -> None:
    """Only where nothing is yet. A folder stays open to its owner, since its files are yet to come."""
    if entry.kind == "folder":
        path.mkdir()
        path.chmod(entry.mode | stat.S_IRWXU)
    elif entry.kind == "link":
        path.symlink_to(entry.content)
    else:
        _write_file(store, [entry.content], entry.mode, path)


def _write_file(store: Store, contents: list[str], mode: int, path: Path) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        for content in contents:
            if (data := store.get(content)) is None:
                raise MissingSnapshot
            file.write(data)
    path.chmod(mode)


def part_name(file: str, number: int) -> str:
    """In a listing, a large file's content stands in parts below its name."""
    return f"{file}/{number}"


def contents_of(listing: Listing, name: str) -> list[str]:
    """The digests that make up a file, in order. There are none if it was not stored."""
    if (entry := listing[name]).kind != "left out":
        return [entry.content] if entry.kind == "file" else []
    return [listing[part].content for part in takewhile(listing.__contains__, map(partial(part_name, name), count()))]


def _without_parts(listing: Listing) -> Listing:
    return {name: entry for name, entry in listing.items() if not listing.get(dirname(name), Entry("")).is_file}


class Gaps(NamedTuple):
    """The names that a copy of a snapshot lacks."""

    left_out: list[str]
    failed: dict[str, str]
    """Those that the snapshot does list with their content, with why."""


def write_out(listing: Listing, folder: Path) -> Gaps:
    """Makes a new folder of a whole snapshot."""
    folder.mkdir()
    gaps = Gaps([], {})
    for name, entry in sorted(_without_parts(listing).items()):
        if entry.kind in ("left out", "unseen") and not contents_of(listing, name):
            gaps.left_out.append(name)
        elif why := with_store(partial(_write_one, listing=listing, name=name, folder=folder)):
            gaps.failed[name] = why
    return gaps


def _write_one(store: Store, listing: Listing, name: str, folder: Path) -> str | None:
    """Returns why it could not. A disk may take two of the names as one, so nothing is written over."""
    entry = listing[name]
    try:
        if not entry.is_file:
            with pinned(folder / name, make_folders=True) as path:
                write_entry(store, entry, path)
            return None
        with drafts() as draft_of, pinned(draft_of(folder / name), make_folders=True) as draft:
            _write_file(store, contents_of(listing, name), entry.mode, draft)
            if entry.mtime_ns != UNKNOWN:
                os.utime(draft, ns=(entry.mtime_ns, entry.mtime_ns))
    except MissingSnapshot:
        return DAMAGED
    except OSError as error:
        return error.strerror
    return None
