"""Works out the moves that take a workspace back to a snapshot, and what must be left as it is."""

from collections import Counter, defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname

from .._disk import CACHE_FOLDERS, INSTALLED_FOLDERS
from .._safe_disk import is_deleted_but_open
from .._scan import birth_time
from .._text import some_of
from ..journal import CLOCK_LAG
from ..snapshots import (
    DAMAGED,
    UNKNOWN,
    Entry,
    Listing,
    Store,
    agree,
    differences,
    has_same_content,
    is_below,
    parents,
    with_store,
)
from ._authors import Authors
from ._databases import databases_among, moved_apart, tied_through_links
from ._moves import Move, Place
from ._obstacles import EDITED, IN_THE_WAY
from ._open_files import FileId, id_of
from ._spares import spare_files

LEFT_OUT = "it was left out of the snapshot"
UNSEEN = "no snapshot looked inside it"
OLDER = "it is older than the request, and came from a place that no snapshot saw"
UNSURE = "it changed when the run may not have been at work"
DERIVED = "it may have been made from something that cannot be put back"


class UndoPlan:
    def __init__(self, workspace: Path, now: Listing, taken: float, authors: Authors) -> None:
        """`taken` is when the snapshot to return to was."""
        target = authors.start
        self._workspace, self._now, self._target = workspace, now, target
        self._taken, self._authors = taken, authors
        self._inodes_seen = {entry.inode for entry in target.values()}
        self._alike: dict[tuple[str, str], set[int]] = defaultdict(set)
        """The inodes of the files, by size and time, and then by last name or by none."""
        for name, entry in target.items():
            if entry.is_file:
                for last in ("", basename(name)):
                    self._alike[_size_and_time(entry), last].add(entry.inode)
        differing = set(differences(now, target, times=True))
        differing -= {name for name in differing if name not in target and is_deleted_but_open(name)}
        once_hidden = {name for name in differing if authors.closed and is_below(name, authors.closed)}
        self._unsure = authors.unsure | once_hidden
        # A tool makes its cache again, so one that the run deleted or rebuilt is no loss.
        names = {name for name in (authors.by_the_run & differing) | once_hidden if not _is_cache(name, target)}
        self.moves: list[Move] = []
        self.kept: dict[int, str] = {}
        """The moves that are made only if the person insists, with why."""
        self.lost: dict[str, str] = {}
        """The names that cannot be put back, with why."""

        changed = names - {name for name in names if self._needs_only_attributes(name)}
        changed = changed.union(*databases_among(changed, target, now).values())
        wanted = sorted(name for name in changed if name in target)
        leaving = sorted(name for name in changed if name in now)
        unavailable = with_store(lambda store: self._unavailable(store, wanted))
        sources = self._find_moved(wanted, leaving, unavailable)
        for name in moved_apart(sources, target, now):
            sources.pop(name, None)
        self.lost = {name: why for name, why in unavailable.items() if name not in sources}
        tied = tied_through_links(workspace, now.keys() - (changed - authors.by_others.keys()), now)
        self.lost |= {name: why for name, why in tied.items() if name in wanted and name not in sources}
        self._plan_arrivals(wanted, sources)
        self._plan_departures(leaving, sources)
        self._plan_attributes(names - changed)
        for name in names.union(*map(parents, authors.by_the_run)) & target.keys() & now.keys():
            if (target[name].kind, now[name].kind) == ("folder", "unseen"):
                self.lost[name] = "it cannot be read now, so what is in it stays until you undo again"

    def _needs_only_attributes(self, name: str) -> bool:
        now, target = self._now.get(name), self._target.get(name)
        if not now or not target or not has_same_content(now, target):
            return False
        # An equal file may be a hard link to another, whose mode and time must not change with it.
        return now.kind == "folder" or agree(now.inode, target.inode)

    def _unavailable(self, store: Store, wanted: list[str]) -> dict[str, str]:
        """Reads and verifies every content that may be needed."""
        found = {}
        for name in wanted:
            entry = self._target[name]
            if entry.kind in ("left out", "unseen"):
                found[name] = LEFT_OUT
            elif entry.kind == "file" and store.get(entry.content) is None:
                found[name] = DAMAGED
        return found

    def _find_moved(self, wanted: list[str], leaving: list[str], unavailable: dict[str, str]) -> dict[str, str]:
        """For each wanted name, the name that the same thing has now."""
        by_inode: dict[int, list[str]] = defaultdict(list)
        for name in leaving:
            by_inode[self._now[name].inode].append(name)
        sources: dict[str, str] = {}
        for name in wanted:
            candidates = by_inode[self._target[name].inode]
            if source := next((found for found in candidates if self._is_same(name, found)), None):
                sources[name] = source
                candidates.remove(source)
        # With no inode to go by, or after a copy, an equal file is as good: first one of the same name, then any.
        for by_name in (True, False):
            equal: dict[tuple[str, str], list[str]] = defaultdict(list)
            for name in sorted(set(leaving) - set(sources.values())):
                entry, last = self._now[name], basename(name) if by_name else ""
                if entry.kind == "file":
                    equal[entry.content, last].append(name)
                if entry.is_file and entry.inode not in self._alike[_size_and_time(entry), ""]:
                    equal[_size_and_time(entry), last].append(name)
            taken: set[str] = set()
            for name in wanted:
                entry, last = self._target[name], basename(name) if by_name else ""
                if name in sources or not entry.is_file or (name not in unavailable and entry.inode != UNKNOWN):
                    continue
                found = equal[entry.content or _size_and_time(entry), last]
                is_only_match = len(found) == 1 and not self._has_lookalike(entry, "" if name in found else last)
                is_sure = entry.kind == "file" or (is_only_match and (by_name or entry.inode == UNKNOWN))
                if found and found[-1] not in taken and is_sure:
                    sources[name] = found.pop()
                    taken.add(sources[name])
        return sources

    def _has_lookalike(self, entry: Entry, last_name: str = "") -> bool:
        """Files from one archive often share a size and a time, so a copy of one could pass for another."""
        return entry.kind == "left out" and len(self._alike[_size_and_time(entry), last_name]) > 1

    def _is_same(self, wanted: str, name: str) -> bool:
        """An inode is used again after a deletion, so it proves nothing alone."""
        entry, found = self._target[wanted], self._now[name]
        if self._has_lookalike(entry):
            is_older = self._is_older(name)
            if not (basename(name) == basename(wanted) if is_older is None else is_older):
                return False
        if entry.kind != "unseen":
            return entry.kind != "folder" and found.kind != "unseen" and has_same_content(entry, found)
        if name in self._target and self._target[name].kind == "folder":
            return False
        return found.mtime_ns == entry.mtime_ns or bool(self._is_older(name))

    def _is_older(self, name: str) -> bool | None:
        """Whether it was made before the snapshot. None where the disk cannot tell."""
        born = birth_time(self._workspace / name)
        return None if born is None else born < self._taken - CLOCK_LAG

    def _plan_arrivals(self, wanted: list[str], sources: dict[str, str]) -> None:
        """Whoever made an unsure change, moving a file back or bringing one back takes nothing from them."""
        for name in wanted:
            if name not in self.lost:
                source = sources.get(name)
                before = _place(source, self._now[source]) if source else None
                why = self._authors.by_others.get(name) or self._authors.by_others.get(source or "")
                if why == EDITED and source and source not in self._authors.by_others and name in self._now:
                    why = IN_THE_WAY
                self._add(Move(before, _place(name, self._target[name])), why)
        around = {parent for name in wanted if name not in self.lost for parent in parents(name)}
        removed_since = (around & self._target.keys()) - self._now.keys() - set(wanted)
        for name in sorted(removed_since):
            self._add(Move(None, _place(name, self._target[name])), EDITED)

    def _plan_departures(self, leaving: list[str], sources: dict[str, str]) -> None:
        now, moved = self._now, set(sources.values())
        moved_whole = {source for name, source in sources.items() if self._target[name].kind == "unseen"}
        for index, move in enumerate(self.moves):
            if move.before and move.before.name in moved_whole:
                self.moves[index].before = move.before._replace(kind="unseen")
                if carried := self._changed_by_others_in(move.before.name, moved):
                    self.kept[index] = f"{some_of(carried)} changed since, and would move with it"
        stored = {entry.content for entry in self._target.values() if entry.kind == "file"}
        stored -= {self._target[name].content for name in self.lost}
        missing = {self._target[name].inode for name in self.lost if self._is_gone(name)}
        is_work_lost = any(basename(name) not in INSTALLED_FOLDERS for name in self.lost)
        occupied = {dirname(name) for name in now}
        is_format_1 = UNKNOWN in self._inodes_seen
        for name in leaving:
            if name in moved or name in self.lost or is_below(name, moved_whole):
                continue
            entry, why = now[name], self._authors.by_others.get(name)
            is_stored = entry.kind == "file" and entry.content in stored
            if name in self._unsure and name not in occupied:
                why = why or UNSURE
            if entry.kind == "folder":  # one that holds anything goes only if all of that does
                if name not in occupied and (missing or not is_format_1) and self._came_from_unseen(name):
                    why = why or OLDER
            elif entry.kind == "unseen" and is_format_1 and self._is_older(name) is not False:
                continue  # that format did not list these, so it may have been there all along
            elif missing and not is_stored and self._may_be_one_of(missing, name):
                self.lost[name] = "it may be the only copy of something that cannot be put back"
                continue
            elif self._came_from_unseen(name):
                why = why or OLDER
            elif entry.kind == "unseen":
                why = None if _is_cache(name, now) else why or UNSEEN
            elif is_work_lost and entry.is_file and name not in self._target and not is_stored:
                why = why or DERIVED  # such as an archive, a backup or a converted photo
            self._add(Move(_place(name, entry), None), why)
        self._keep_possible_copies_whole(occupied)

    def _keep_possible_copies_whole(self, occupied: set[str]) -> None:
        """A copy of a repository, say, needs its empty folders too."""
        derived = (self.moves[index].name for index, why in self.kept.items() if why == DERIVED)
        around_derived = {parent for name in derived for parent in parents(name) if parent not in self._target}
        around_lost = {parent for name in self.lost for parent in parents(name) if parent not in self._target}
        for index, move in enumerate(self.moves):
            if move.is_folder and not move.after and move.name not in occupied:
                if is_below(move.name, around_lost):
                    move.after = move.before
                elif is_below(move.name, around_derived):
                    self.kept.setdefault(index, DERIVED)

    def _changed_by_others_in(self, folder: str, moved: set[str]) -> list[str]:
        names = (name for name in self._authors.by_others if name in self._now and is_below(name, [folder]))
        return sorted(name for name in names if name not in moved and not _is_cache(name, self._now))

    def _is_gone(self, name: str) -> bool:
        return name not in self._now or self._now[name].inode != self._target[name].inode

    def _may_be_one_of(self, missing_inodes: set[int], name: str) -> bool:
        entry = self._now[name]
        if entry.kind in ("left out", "unseen") or entry.mtime_ns / 1e9 < self._taken - CLOCK_LAG:
            return True
        return (entry.inode in missing_inodes and self._is_older(name) is not False) or self._came_from_unseen(name)

    def _came_from_unseen(self, name: str) -> bool:
        """It is older than a snapshot, and yet not in it; and is not merely a new hard link to an old file."""
        was_edited_in_place = name in self._target and self._target[name].inode == UNKNOWN
        if was_edited_in_place or self._now[name].inode in self._inodes_seen:
            return False
        if not self._is_older(name) and not self._was_made_elsewhere_in_a_pause(name):
            return False
        with suppress(OSError):
            if self._now[name].is_file and self._links_to(name) > 1:
                return any(map(self._came_from_unseen, parents(name)))
        return True

    def _links_to(self, name: str) -> int:
        """Without the spares that earlier undos gave it."""
        if (links := (path := self._workspace / name).lstat().st_nlink) == 1:
            return links
        return links - self._spare_links[id_of(path)]

    @cached_property
    def _spare_links(self) -> Counter[FileId]:
        return Counter(map(id_of, spare_files(self._workspace)))

    def _was_made_elsewhere_in_a_pause(self, name: str) -> bool:
        pauses = [(began, ended) for began, ended, seen in self._authors.pauses if self._now[name].inode not in seen]
        born = birth_time(self._workspace / name) if pauses else None
        return born is not None and any(began < born < ended - CLOCK_LAG for began, ended in pauses)

    def _plan_attributes(self, names: set[str]) -> None:
        """The folders that things move in or out of are among them, since that changes their times."""
        now, target = self._now, self._target
        moving = {name for move in self.moves for name in move.names}
        around = {parent for name in moving for parent in parents(name)} - moving
        for name in sorted(names | {name for name in around if name in now and now[name].kind == "folder"}):
            before = _place(name, now[name])
            is_as_it_was = name in target and target[name].mtime_ns == before.mtime_ns
            after = before if is_as_it_was else before._replace(mtime_ns=UNKNOWN)
            after = _place(name, target[name]) if name in names else after
            why = self._authors.by_others.get(name) if name in names else None
            if name in names and name in self._unsure:
                why = why or UNSURE
            if why and before.kind == "folder":  # things may still have to pass through it
                if before.mode != after.mode:
                    self.lost[name] = f"{EDITED}, so its mode stays"
                after, why = before._replace(mtime_ns=UNKNOWN), None
            self._add(Move(before, after), why)

    def _add(self, move: Move, why_kept: str | None) -> None:
        if move.before and move.after:  # it is one thing on both sides, though format 1 knew less of it
            mtime_ns = move.after.mtime_ns
            if mtime_ns == UNKNOWN and not move.is_folder:
                mtime_ns = move.before.mtime_ns
            move.after = move.after._replace(size=move.before.size, mtime_ns=mtime_ns)
        if why_kept:
            self.kept[len(self.moves)] = why_kept
        self.moves.append(move)

    def last_copies(self, held: dict[int, str]) -> dict[int, str]:
        """The moves that would set aside a copy of a file which, with those held, does not come back."""
        arrivals = (move.after for index in held if (move := self.moves[index]).after and not move.before)
        entries = {place.name: self._target[place.name] for place in arrivals if place}
        originals = {entry.content: name for name, entry in entries.items() if entry.kind == "file" and entry.size}
        leaving = {at: self._now[move.name] for at, move in enumerate(self.moves) if not move.after and at not in held}
        return {
            index: f"it is a copy of the earlier {originals[entry.content]}, which does not come back"
            for index, entry in leaving.items()
            if entry.content in originals
        }

    def carried_along(self) -> list[str]:
        """Files that were written since the snapshot, in a folder that goes back whole."""
        sources = [move.before for move in self.moves if move.before and move.after]
        whole = {place.name for place in sources if place.kind == "unseen"}
        files = {name: entry for name, entry in self._now.items() if whole and entry.is_file and is_below(name, whole)}
        written = {name for name, entry in files.items() if entry.mtime_ns / 1e9 > self._taken}
        return sorted(written - {place.name for place in sources})

    def unseen(self) -> list[str]:
        """What is there on both sides, and was not looked into."""
        there = self._now.keys() | {move.name for move in self.moves}
        names = (name for name, entry in self._target.items() if entry.kind == "unseen" and name in there)
        return sorted(name for name in names if not _is_cache(name, self._target) and name not in self.lost)


def _is_cache(name: str, listing: Listing) -> bool:
    return name in listing and listing[name].kind == "unseen" and basename(name) in CACHE_FOLDERS


def _place(name: str, entry: Entry) -> Place:
    return Place(name, entry.kind, entry.mode, entry.size, entry.mtime_ns)


def _size_and_time(entry: Entry) -> str:
    return f"{entry.size} {entry.mtime_ns}"
