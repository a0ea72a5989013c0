"""Takes snapshots of a workspace, reads them back, and lets old ones expire."""

import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path

from .._safe_disk import is_folder, pinned
from .._safe_reading import mapped_inodes, own_descriptors, reading
from .._scan import CLOCK_GRAIN_NS, State, Tree, changes, lasting_birth_time, names_below, scan, state_in
from .._secrets import holds_a_secret
from .._text import some_of
from ..config import home_folder, private_places
from ..exceptions import ConfigError
from ..journal import is_held, path_of
from ._damaged import damaged_stores
from ._listing import Entry, Listing, parents
from ._packing import digest_of
from ._store import MissingSnapshot, Store, with_store
from ._writing import part_name, write_entry

MAX_FILE_BYTES = 50_000_000
MAX_NEW_BYTES = 1_000_000_000
"""What one snapshot may add to the store."""
_PART_BYTES = 8_000_000


class Snapshots:
    """A run's later snapshots read and store only what has changed since the one before."""

    def __init__(self, run_id: str, workspace: Path) -> None:
        self.run_id, self.workspace = run_id, workspace
        self._one_at_a_time = threading.Lock()  # a cancelled snapshot goes on in its thread
        self._told_of: set[str] = set()
        self._start_over()

    def _start_over(self) -> None:
        self._base: str | None = None
        self.tree: Tree = {}
        self._since_base: dict[str, Entry | None] = {}
        self._unsettled: set[str] = set()

    def take(self) -> tuple[str, list[str]]:
        """The snapshot's digest, and what the person should be told."""
        with self._one_at_a_time:
            damaged = damaged_stores()
            digest, left_out = with_store(self._take)
            news = [
                f"The store of snapshots was damaged, so a new one was begun. Undo still reads what is whole in {path}."
                for path in damaged_stores()
                if path not in damaged
            ]
            if left_out := sorted(set(left_out) - self._told_of):
                self._told_of.update(left_out)
                news.append(
                    f"If the run changes or deletes them, undo cannot restore {some_of(left_out)}: too large "
                    f"(over {MAX_FILE_BYTES // 10**6} MB, or {MAX_NEW_BYTES // 10**9} GB in all), unreadable, "
                    "or holding a key."
                )
            return digest, news

    def _take(self, store: Store) -> tuple[str, list[str]]:
        try:
            if self._base and not store.has(self._base):
                self._start_over()
            known = {} if self._base else store.latest(self.workspace)
            for _ in range(3):
                digest, entries = self._store_changes(store, known)
                # Expiry spares what a kept listing names. Until this one was kept, it may have dropped a content.
                lacking = store.lacking(entry.content for entry in entries.values() if entry.kind == "file")
                if not lacking:
                    return digest, [name for name, entry in entries.items() if entry.kind == "left out"]
                known = {name: entry for name, entry in known.items() if entry.content not in lacking}
                self._start_over()
            raise MissingSnapshot
        except BaseException:
            self._start_over()
            raise

    def _store_changes(self, store: Store, known: Listing) -> tuple[str, Listing]:
        settled = time.time_ns() - CLOCK_GRAIN_NS
        reader = _WorkspaceReader(self.workspace, store, known, stores_contents=True)
        changed = {name: state_in(reader.tree, name) for name in self._unsettled}
        changed.update(changes(self.tree, reader.tree))
        mapped = mapped_inodes() if changed else set()
        entries = reader.entries(changed)
        open_to_change = {name for name, entry in entries.items() if entry.kind == "file" and entry.inode in mapped}
        if self._base:
            self._since_base |= {name: entries.get(name) for name in changed}
        digest = store.keep(self.run_id, self._base, self._since_base if self._base else entries)
        store.note_latest(self.workspace, digest, min([settled, *(entries[name].ctime_ns for name in open_to_change)]))
        self._base, self.tree = self._base or digest, reader.tree
        self._unsettled = {name for name, entry in entries.items() if max(entry.mtime_ns, entry.ctime_ns) >= settled}
        self._unsettled |= open_to_change
        return digest, entries

    def take_files(self, names: list[str]) -> str:
        """A snapshot of these and their folders alone."""

        def take(store: Store) -> str:
            reader = _WorkspaceReader(self.workspace, store, {}, stores_contents=True)
            wanted = {*names, *(parent for name in names for parent in parents(name))}
            for _ in range(3):
                entries = reader.entries({name: state_in(reader.tree, name) for name in wanted})
                digest = store.keep(self.run_id, None, entries)
                if not store.lacking(entry.content for entry in entries.values() if entry.kind == "file"):
                    return digest
            raise MissingSnapshot

        return with_store(take)

    def take_with_large_files(self, first: Container[str]) -> str:
        """For `write_out`. It has `first`, then the smallest, up to `MAX_NEW_BYTES` or a third of the free space."""

        def take(store: Store) -> str:
            for _ in range(3):
                reader = _WorkspaceReader(self.workspace, store, {}, stores_contents=True)
                reader.room = min(MAX_NEW_BYTES, shutil.disk_usage(home_folder()).free // 3)
                reader.checks_the_store = True
                digest = store.keep(self.run_id, None, entries := reader.entries_with_large_files(first))
                if not store.lacking(entry.content for entry in entries.values() if entry.kind == "file"):
                    return digest
            raise MissingSnapshot

        return with_store(take)

    def look(self, reads_all: bool = False) -> Listing:
        """The workspace as it is now. Nothing is stored.

        A write through a memory map may change no time, so only `reads_all` is sure to see it.
        """

        def read(store: Store) -> Listing:
            known = {} if reads_all else store.latest(self.workspace)
            reader = _WorkspaceReader(self.workspace, store, known, stores_contents=False)
            return reader.entries(dict(changes({}, reader.tree)))

        return with_store(read)

    def keep(self, listing: Listing) -> str:
        return with_store(lambda store: store.keep(self.run_id, None, listing))

    def listing(self, digest: str) -> Listing:
        return with_store(lambda store: store.listing(digest))

    def content(self, digest: str) -> bytes:
        if (data := with_store(lambda store: store.get(digest))) is None:
            raise MissingSnapshot
        return data

    def copy_into(self, folder: Path, listing: Listing, names: Iterable[str]) -> None:
        """Fills a scratch folder. What cannot be written there is left out."""

        def copy(store: Store) -> None:
            for name in wanted:
                with suppress(OSError), pinned(folder / name, make_folders=True) as path:
                    if not is_folder(path):
                        path.unlink(missing_ok=True)
                        write_entry(store, listing[name], path)

        wanted = sorted(name for name in names if listing[name].kind in ("file", "folder", "link"))
        with_store(copy)


class _WorkspaceReader:
    """Scans a workspace, and makes entries. A file whose size, times and inode are `known` is not read again."""

    def __init__(self, workspace: Path, store: Store, known: Listing, stores_contents: bool) -> None:
        if workspace == home_folder().resolve():
            raise ConfigError(f"{workspace} is both the workspace and SUREHAND_HOME. Choose another folder for one.")
        private = private_places()
        self.tree, self._private = scan(workspace, private), names_below(workspace, private)
        self._workspace, self._store, self._known = workspace, store, known
        self._stores_contents, self.room = stores_contents, MAX_NEW_BYTES
        self._open, self.checks_the_store = own_descriptors(), False
        if "" not in self.tree and os.path.lexists(workspace):
            raise ConfigError(f"Cannot read the workspace {workspace}.")

    def entries(self, states: dict[str, State | None]) -> Listing:
        """Small files come first, so that the room in the store goes to as many as can be."""
        present = sorted(((name, state) for name, state in states.items() if state), key=lambda pair: pair[1][1])
        return {name: Entry(*self._read(name, state), stat.S_IMODE(state[0]), *state[1:]) for name, state in present}

    def entries_with_large_files(self, first: Container[str]) -> Listing:
        """A large file counts against the room even if the store has it, since reading it takes time."""
        states, entries, room = dict(changes({}, self.tree)), Listing(), self.room
        for is_first in (True, False):
            own = self.entries({name: state for name, state in states.items() if (name in first) == is_first})
            entries |= own
            for name, entry in sorted(own.items(), key=lambda pair: (pair[1].size, pair[0])):
                if entry.kind == "left out" and MAX_FILE_BYTES < entry.size <= min(room, self.room):
                    entries |= self._parts_of(name, entry)
                    room -= entry.size
        return entries

    def _read(self, name: str, state: State) -> tuple[str, str]:
        mode, size = state[:2]
        if stat.S_ISDIR(mode) or name in self._private:
            if f"{name}/" in self.tree:
                return "folder", ""
            return "unseen", str(lasting_birth_time(self._workspace / name) or "")
        if (known := self._known.get(name)) and known[3:] == state[1:]:
            return "file", known.content
        path, data = f"{self._workspace}/{name}", None
        with suppress(OSError):
            if stat.S_ISLNK(mode):
                return "link", os.readlink(path)  # noqa: PTH115 (a Path would tidy the target)
            if stat.S_ISREG(mode) and size <= min(MAX_FILE_BYTES, self.room):
                with reading(path, self._open.get(state[4])) as read:
                    data = read(size + 1, 0)
        if data is None or len(data) != size or holds_a_secret(data):
            return "left out", ""
        return "file", self._add(data)

    def _add(self, data: bytes) -> str:
        digest = digest_of(data)
        if self.checks_the_store:
            self._store.verify(digest)
        if not self._store.has(digest):
            self.room -= len(data)
            if self._stores_contents:
                self._store.put(digest, data)
        return digest

    def _parts_of(self, name: str, entry: Entry) -> Listing:
        """A large file's content, as entries below its name. None of it, if some cannot be had."""
        parts = Listing()
        with suppress(OSError), reading(f"{self._workspace}/{name}", self._open.get(entry.inode)) as read:
            for number, offset in enumerate(range(0, entry.size, _PART_BYTES)):
                data = read(size := min(_PART_BYTES, entry.size - offset), offset)
                if len(data) != size or holds_a_secret(data):
                    return {}
                parts[part_name(name, number)] = Entry("file", self._add(data), size=size)
            return parts
        return {}


def forget_runs(run_ids: list[str]) -> None:
    with_store(lambda store: store.forget(lambda: run_ids))
    with_store(Store.compact)


def expire_snapshots(is_needed: Callable[[str], bool] = lambda run_id: False) -> None:
    """Waits until some are a day overdue, so that the store is swept at most once a day."""

    def expire(store: Store) -> None:
        def expired(extra_days: float) -> list[str]:
            return [run for run in store.expired_runs(extra_days) if not is_held(path_of(run)) and not is_needed(run)]

        if expired(1):
            store.forget(lambda: expired(0))

    with_store(expire)
