"""Tells a run's changes to its workspace from those of the person and of other runs."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from ..exceptions import ConfigError
from ..journal import CLOCK_LAG, TIME_ROUNDING, Past, PastSnapshot, Record, is_held, path_of
from ..snapshots import UNKNOWN, Entry, Listing, MissingSnapshot, Snapshots, differences, is_below, parents
from ._databases import databases_among
from ._moves import MoveLog, undo_in_effect
from ._obstacles import EDITED
from ._open_files import disks_inside
from ._overlap import runs_beside

Period = tuple[PastSnapshot, PastSnapshot]
AWAY = "a disk has been mounted or unmounted there since"


@dataclass
class Authors:
    start: Listing
    """What the run found: its first snapshot, with what the person put before each later request."""
    by_the_run: set[str] = field(default_factory=set)
    by_others: dict[str, str] = field(default_factory=dict)
    """With the reason to think so."""
    unsure: set[str] = field(default_factory=set)
    """Changed where no snapshot marks the edge of the run's work, as after a kill."""
    closed: set[str] = field(default_factory=set)
    """Folders that the run made unreadable, so that no snapshot saw what else it did in them."""
    pauses: list[tuple[float, float, set[int]]] = field(default_factory=list)
    """The times between requests, each with the inodes that were seen at its end."""
    other_runs: set[str] = field(default_factory=set)
    versions: list[tuple[str, Entry]] = field(default_factory=list)
    """The files that the person gave, or may have written, after the run began."""
    uncovered: list[tuple[str, Entry]] = field(default_factory=list)
    """Files that came into sight only later but are dated earlier, such as those of a renamed `.git`."""


def find_authors(past: Past, records: list[Record], to: PastSnapshot, now: Listing) -> Authors:
    authors = _authors_before_undos(past, records, to, now)
    last = next(snapshot for snapshot in reversed(past.snapshots) if snapshot.when not in ("undo", "redo"))
    for folder in set(last.disks) ^ set(disks_inside(past.workspace)):
        seen = Snapshots(past.id, past.workspace).listing(last.digest)
        # In a workspace that was copied, or that a container sees, the same files lie on other disks.
        if not any(name.startswith(folder) and entry.is_file and name in now for name, entry in seen.items()):
            authors.by_others |= {name: AWAY for name in {*authors.start, *now} if f"{name}/".startswith(folder)}
    return authors


def _authors_before_undos(past: Past, records: list[Record], to: PastSnapshot, now: Listing) -> Authors:
    """The run is judged as it was before the undos that stand, so that what those had to keep is still its work."""
    standing = []
    while undone := undo_in_effect(records):
        standing.append(undone)
        # An undo that took back an unfinished redo repeats an earlier record, and its files are as old as that.
        first = next((r for r in records if "moves" in r and r["moves"] == undone.get("moves")), undone)
        records = records[: first["n"] - 1]
    if not standing:
        return _authors_since(past, to, now)
    snapshots = Snapshots(past.id, past.workspace)
    found, aimed_at = snapshots.listing(standing[-1]["before"]), snapshots.listing(standing[0]["digest"])
    authors = _authors_since(Past(records, past.workspace), to, found)
    suspects, not_as_aimed = dict.fromkeys(differences(found, now), EDITED), differences(aimed_at, now)
    authors.by_others = {name: why for name, why in (suspects | authors.by_others).items() if name in not_as_aimed}
    authors.by_others |= _authors_since(past, to, aimed_at).by_others
    return authors


def _authors_since(past: Past, first: PastSnapshot, now: Listing) -> Authors:
    snapshots = Snapshots(past.id, past.workspace)
    periods = [(a, b) for a, b in _periods(past) if a.number >= first.number]
    others = runs_beside(past, first.time)
    before = snapshots.listing(first.digest)
    authors, edits = Authors(dict(before)), set[str]()
    all_given = [record for record in past.records if record["type"] == "given"]
    for a, b in periods:
        after = snapshots.listing(b.digest) if b.digest else now
        given = [record for record in all_given if a.number < record["n"] < (b.number or math.inf)]
        files = _as_given(snapshots, given)
        authors.versions += files
        if added := _added_midway(dict(files), before) if _was_working(a, b) else {}:
            before = before | added
            authors.by_others |= dict.fromkeys(added, EDITED)
            edits |= added.keys()
        changed = differences(before, after)
        arrived = ((name, after[name]) for name in changed if _kind(after, name) == "file" and after[name].size)
        authors.uncovered += [(name, e) for name, e in arrived if 0 <= e.mtime_ns / 1e9 < first.time - TIME_ROUNDING]
        if a.when not in ("start", "step") or b.when not in ("step", "end"):
            authors.versions += [(name, after[name]) for name in sorted(changed & after.keys())]
        if not _was_working(a, b):
            untimed = {name for name in changed if _changed_without_a_trace(before.get(name), after.get(name))}
            authors.by_the_run |= untimed
            authors.unsure |= untimed
            authors.by_others |= dict.fromkeys(changed, EDITED)
            edits |= changed
            if b.digest:
                _note_pause(authors, a.time, b.time, {entry.inode for entry in after.values()})
        else:
            _add_to_start(authors, edits - authors.by_the_run, before)
            edits = set()
            _follow_edited_files(authors, changed, before, after)
            unstored = [record for record in given if not record.get("digest")]
            theirs = (changed & {name for record in unstored for name in record["files"]}) - before.keys()
            authors.by_others |= dict.fromkeys(theirs | _given_and_moved(unstored, before, after), EDITED)
            authors.by_the_run |= differences(before, after, times=True) - theirs
            authors.closed |= {n for n in changed if (_kind(before, n), _kind(after, n)) == ("folder", "unseen")}
            if a.when not in ("start", "step"):
                authors.unsure |= changed
            elif b.when not in ("step", "end"):
                _note_late_changes(authors, past, b.last_sign_of_life, _when_changed(changed, before, after), after)
                authors.unsure |= changed - after.keys()
            for other in others:
                if shared := _also_changed_by(other, past, (a, b), changed, after):
                    authors.by_others |= dict.fromkeys(shared, f"the run {other.id} worked on it too")
                    authors.other_runs.add(other.id)
        before = after
    return authors


def _note_pause(authors: Authors, began: float, ended: float, seen: set[int]) -> None:
    """An undo splits a pause, and what it restores is seen only after the last part."""
    if authors.pauses and authors.pauses[-1][1] == began:
        began, _, seen_earlier = authors.pauses.pop()
        seen = seen | seen_earlier
    authors.pauses.append((began, ended, seen))


def _kind(listing: Listing, name: str) -> str | None:
    return listing[name].kind if name in listing else None


def _changed_without_a_trace(old: Entry | None, new: Entry | None) -> bool:
    """As through a memory map. Snapshots go by a file's times, so it may have happened during the run."""
    return bool(old and new and old.kind == "file" and old._replace(content=new.content) == new)


def _add_to_start(authors: Authors, names: set[str], found: Listing) -> None:
    """Makes the person's versions the ones to return to, where they fit beside what the run is to give back."""
    start = authors.start
    for database, files in databases_among(names, start, found).items():
        is_theirs = database in names or database not in authors.by_the_run
        names = names | files if is_theirs else names - files
    # A journal is known only by its name, so what the run took away may have been a diary.
    authors.versions += [(name, start[name]) for name in sorted(names & authors.by_the_run & start.keys())]
    needed_folders = {parent for name in authors.by_the_run if name in start for parent in parents(name)}
    for name in sorted(names):
        kind = _kind(found, name)
        if (name in needed_folders and kind != "folder") or {kind, _kind(start, name)} == {"folder", "unseen"}:
            continue
        if not kind:
            start.pop(name, None)
        elif all(_kind(start, parent) in (None, "folder") for parent in parents(name)):
            start |= {parent: found[parent] for parent in parents(name) if parent not in start} | {name: found[name]}
        else:
            continue
        authors.by_others.pop(name, None)
    # A folder that was unreadable when it went did not take its contents along.
    if not_folders := {name for name in names if _kind(start, name) != "folder"}:
        authors.start = {name: entry for name, entry in start.items() if not is_below(name, not_folders)}


def _follow_edited_files(authors: Authors, changed: set[str], before: Listing, after: Listing) -> None:
    """A file of the run's that the person edited stays theirs, when the run goes on to move or delete it."""
    edited = {name for name in changed if authors.by_others.get(name) == EDITED and _kind(before, name)}
    edited = {name for name in edited if before[name].kind != "folder"}
    _add_to_start(authors, edited - after.keys() - authors.start.keys(), before)
    versions = [before[name] for name in edited if name in authors.by_others]
    marks = {mark for entry in versions for mark in (entry.inode, entry.content)} - {UNKNOWN, ""}
    for name in changed & after.keys():
        if after[name].kind != "folder" and marks & {after[name].inode, after[name].content}:
            authors.by_others[name] = EDITED


def _as_given(snapshots: Snapshots, given: list[Record]) -> list[tuple[str, Entry]]:
    listings = (snapshots.listing(record["digest"]) for record in given if record.get("digest"))
    return [file for listing in listings for file in listing.items()]


def _added_midway(files: Listing, before: Listing) -> Listing:
    """Those that count as having been there when the period began."""
    blocked = {parent for name in files for parent in parents(name) if _kind(before, parent) not in (None, "folder")}
    return {name: entry for name, entry in files.items() if name not in before and not is_below(name, blocked)}


def _given_and_moved(given: list[Record], before: Listing, after: Listing) -> set[str]:
    """The present names of attached files that no snapshot saw under their own."""
    inodes = {inode for record in given for inode in record.get("inodes", ())}
    if inodes:
        inodes -= {entry.inode for entry in before.values()}
    return {name for name, entry in after.items() if entry.inode in inodes} if inodes else set()


def _note_late_changes(authors: Authors, past: Past, killed: float, moments: dict[str, float], after: Listing) -> None:
    for name, moment in moments.items():
        if moment > killed + TIME_ROUNDING:
            authors.unsure.add(name)
            if after[name].kind != "folder" and not past.was_in_a_call(moment):
                authors.by_others[name] = EDITED


def _when_changed(changed: set[str], before: Listing, after: Listing) -> dict[str, float]:
    """Renaming a folder changes no time of what it holds, and of its own only the change time."""
    moments = {name: after[name].changed_at for name in changed & after.keys()}
    old_inodes = {entry.inode for entry in before.values() if entry.kind == "folder"} - {UNKNOWN}
    new = {name: after[name] for name in moments if name not in before}
    renamed = {name for name, entry in new.items() if entry.inode in old_inodes or entry.ctime_ns > entry.mtime_ns}
    return {name: max([own, *(moments[p] for p in parents(name) if p in renamed)]) for name, own in moments.items()}


def _periods(past: Past) -> Iterator[Period]:
    """From the run's first record to the present. Neither of those has a digest."""
    opening = PastSnapshot(0, "", "end", [], past.began, past.began, 0)
    present = PastSnapshot(0, "", "start", [], math.inf, past.last_sign_of_life, past.calls_made)
    return pairwise([opening, *past.snapshots, present])


def _was_working(a: PastSnapshot, b: PastSnapshot) -> bool:
    if b.when in ("step", "end") or b.calls_made > a.calls_made or a.left_work_running:
        return True
    return a.when in ("start", "step") and b.when != "undo"


def _also_changed_by(other: Past, past: Past, period: Period, changed: set[str], after: Listing) -> set[str]:
    """Those of the changes in a period that may be the other run's."""
    began, ended = period[0].time, period[1].time
    is_running = is_held(path_of(other.id))
    snapshots, theirs = Snapshots(other.id, other.workspace), set[str]()
    for a, b in _periods(other):
        is_closed = b.when in ("step", "end")
        until = b.time if is_closed or (is_running and not b.digest) else b.last_sign_of_life
        if not _was_working(a, b) or a.time > ended or until < began:
            continue
        if is_closed:
            with suppress(MissingSnapshot):
                names = differences(snapshots.listing(a.digest), snapshots.listing(b.digest))
                theirs |= changed & {_name_in(past, other, name) for name in names}
                continue
        inside = (name for name in changed if (past.workspace / name).is_relative_to(other.workspace))
        theirs |= {name for name in inside if name not in after or after[name].changed_at >= a.time - CLOCK_LAG}

    def is_surely_ours(name: str) -> bool:
        moment = after[name].changed_at if name in after else None
        return moment is not None and past.was_in_a_call(moment) and not other.was_in_a_call(moment)

    undone = changed & {_name_in(past, other, name) for name in _moved_by_undos(other, began, ended)}
    return undone | {name for name in theirs if not is_surely_ours(name)}


def _moved_by_undos(run: Past, began: float, ended: float) -> Iterator[str]:
    """Only its log tells when an undo that was cut short was finished."""
    for record in run.records:
        if "moves" in record and record["time"] <= ended:
            with suppress(ConfigError):
                log = MoveLog.read(run.id, record["moves"], run.workspace)
                if began <= record["time"] or any(began <= moment <= ended for moment, _ in log.found):
                    yield from (place.name for move in log.moves for place in (move.before, move.after) if place)


def _name_in(past: Past, other: Past, name: str) -> str:
    return os.path.relpath(other.workspace / name, past.workspace).replace(os.sep, "/")


def changed_by_the_run(past: Past) -> list[str]:
    if not past.snapshots:
        return past.files
    snapshots = Snapshots(past.id, past.workspace)
    now, first = snapshots.look(), past.snapshots[0]
    names = _authors_since(past, first, now).by_the_run & differences(snapshots.listing(first.digest), now)
    return sorted(name for name in names if name in now and now[name].kind not in ("folder", "unseen"))
