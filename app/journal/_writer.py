"""Writes a run down as it goes. The disk is reached from a thread, so that no run waits for another's."""

import asyncio
import hashlib
import threading
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

from .._secrets import masked
from .._threads import in_thread
from ..exceptions import ConfigError, JournalFailed
from ._file import JournalFile, encoded
from ._past import Past, PastWork, Track
from ._records import FORMAT, Record, RecordType
from ._track import TrackWriter


class JournalWriter:
    """`write` returns at once, and keeps the order. Await `flush` before anything that must not be done twice."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, JournalFile(path)
        records, self._file.records = self._file.records, []
        self.past = Past(records) if records else None
        """What the journal held when it was opened."""
        self.began = self.past.began if self.past else time.time()
        self.failure: JournalFailed | None = None
        self.live_agents: dict[str, object] = {}
        """By track, those whose tools have stayed open since their last record."""
        self._opening: list[Record] = []
        self._tracks: dict[str, TrackWriter] = {}
        self._owners: dict[str, list[int]] = {}
        self._seen: Counter[tuple[str, str]] = Counter()
        self._waiting: deque[bytes] = deque()
        self._queue_lock, self._file_lock = threading.Lock(), threading.Lock()
        self._is_writing = self._is_closed = self._expects_the_same = False
        self._written = self._synced = self.record_count = len(records)

    @classmethod
    @asynccontextmanager
    async def opened(cls, path: Path) -> AsyncIterator[Self]:
        """The journal is this process's alone until the end."""
        opening = asyncio.ensure_future(in_thread(lambda: cls(path)))
        try:
            yield await asyncio.shield(opening)
        finally:
            with suppress(ConfigError):  # it was raised above
                await in_thread((await opening)._close)

    def start(self, workspace: Path, is_standard: bool) -> None:
        """A stored run is added to only once something is done, so that a refused request leaves no trace."""
        self._workspace = workspace
        self._has_workspace = self.past.has_workspace if self.past else workspace.is_dir()
        if self.past:
            self._opening = [{"type": "resumed", "workspace": str(workspace)}]
        else:
            about = {"workspace": str(workspace), "has_workspace": self._has_workspace, "is_standard": is_standard}
            self._enqueue({"format": FORMAT, "type": "run", "id": self.path.stem, **about})

    def write(self, kind: RecordType, /, track: str | None = None, **fields: Any) -> None:
        self._enqueue({"type": kind, "track": track, **masked(fields)})

    def _enqueue(self, record: Record) -> None:
        with self._queue_lock:
            if self._is_closed or self.failure:
                return
            records, self._opening = [*self._opening, record], []
            self._waiting.extend(map(encoded, records))
            self.record_count += len(records)
            if not self._is_writing:
                self._is_writing = True
                threading.Thread(target=self._write_out).start()

    async def flush(self) -> None:
        """Afterwards all is on the disk, unless `failure` is set."""
        if self._synced < self.record_count and not self.failure:
            await in_thread(lambda: self._write_out(sync=True))

    def _write_out(self, sync: bool = False) -> None:
        with self._file_lock:
            try:
                while record := self._next_to_write():
                    self._file.append_encoded(record)
                    self._written += 1
                if sync and self._synced < self._written and not self.failure:
                    self._file.sync()
                    self._synced = self._written
            except OSError as error:
                cause = f"The journal {self.path} cannot be written: {error.strerror}."
                self.failure = JournalFailed(f"{cause} Mend that, then resume the run.")

    def _next_to_write(self) -> bytes | None:
        with self._queue_lock:
            self._is_writing = bool(self._waiting) and not self.failure
            return self._waiting.popleft() if self._is_writing else None

    def _close(self) -> None:
        self._is_closed = True
        self._write_out(sync=True)
        if not self.past and not self._seen:  # no work began: it must not be the "last" run
            for path in (self.path, self.path.with_suffix(".lock")):
                with suppress(OSError):
                    path.unlink()
        self._file.close()

    def track(self, name: str) -> TrackWriter:
        if name not in self._tracks:
            self._tracks[name] = TrackWriter(self.write, name, self.past.tracks.get(name) if self.past else None)
        return self._tracks[name]

    def place_for(self, owner: object, name: str, request: str | None) -> tuple[TrackWriter, str, PastWork | None]:
        """The track and key of a piece of work, the same on every resume, and what is known of it."""
        owners = self._owners.setdefault(name, [])
        if id(owner) not in owners:
            owners.append(id(owner))
        if owners[0] != id(owner):
            name += f"#{owners.index(id(owner)) + 1}"
        latest = self.past and self.past.tracks.get(name, Track()).work
        goes_on, self._expects_the_same = not request or self._expects_the_same, False
        if goes_on and latest and not self._seen[name, ""]:
            self._seen[name, ""] += 1
            return self.track(name), latest.key, latest
        # A password in the request may have been stored before it was known to be one.
        plain, key = _key_of(request or ""), _key_of(masked(request or ""))
        return self.place_at(name, plain if self.past and (name, f"{plain}.1") in self.past.works else key)

    def place_at(self, name: str, key: str) -> tuple[TrackWriter, str, PastWork | None]:
        self._seen[name, key] += 1
        key = f"{key}.{self._seen[name, key]}"
        return self.track(name), key, self.past.works.get((name, key)) if self.past else None

    def expect_the_same_request(self) -> None:
        """The next work is the latest one again, whatever an override of `run` makes of an empty request."""
        self._expects_the_same = True

    def expect_a_new_request(self) -> None:
        """The next request is a follow-up, even if an earlier one had the same words."""
        for work in self.past.works.values() if self.past else ():
            if work.outermost:
                words, _, count = work.key.rpartition(".")
                self._seen[work.track, words] = max(self._seen[work.track, words], int(count))

    def note_as_given(self, files: Collection[str], digest: str | None = None) -> None:
        if files:
            inodes = []
            for name in files:
                with suppress(OSError):
                    inodes.append((self._workspace / name).lstat().st_ino)
            record = {"type": "given", "track": None, "files": masked(list(files)), "inodes": inodes, "digest": digest}
            if self._opening:  # the request may yet be refused
                self._opening.append(record)
            else:
                self._enqueue(record)

    def note_use_of_workspace(self) -> None:
        if not self._has_workspace:
            self._has_workspace = True
            self.write("workspace used")


def _key_of(request: str) -> str:
    return hashlib.sha256(request.encode(errors="replace")).hexdigest()[:8]
