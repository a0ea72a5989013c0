"""Processes and threads that a run started, and that may outlast its work. Each has a note in the home.

Their changes must not pass for the person's, so the journal says that they ran on, and when they were over. And their
variables are from the work that is taken back, so an undo marks their notes, from whichever process, and their owner
then sets those aside or warns of them. No undo ends a program, since it may hold an only copy in its memory.
"""

import json
import os
import secrets
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from .._scan import changes, scan
from .._text import some_of
from ..config import home_folder
from ..exceptions import ConfigError
from ..journal import JournalFile, Past, is_held, path_of
from ..snapshots import Snapshots
from ._open_files import FileId, id_of, unfinished_files
from ._overlap import overlap, unfinished_work_in

PATIENCE_SECONDS = 10
_in_this_process: "WeakSet[LiveWork]" = WeakSet()
_lock = threading.Lock()


class _Note(NamedTuple):
    run_id: str
    workspace: str
    pid: int
    started: float
    """When the process did, since its id is used again."""
    is_thread: bool
    is_job: bool = False
    """Otherwise the process is a Python or a shell, which waits for calls."""
    may_be_at_work: bool = False
    """From the start of each call, until it is known to have ended with no thread left."""
    booted: float = 0
    """The machine's start. On Linux, setting the clock shifts that and `started` alike."""
    namespace: int = 0
    """Of process ids. In another container, `pid` means nothing."""
    kernel: str = ""
    """Nor does it on another machine that shares the home."""
    depth: int = 1
    """How many processes the Python or shell is, each a child of the one before."""


class _Program(NamedTuple):
    pid: int
    name: str


class LiveWork:
    def __init__(
        self,
        run_id: str,
        workspace: Path,
        pid: int | None,
        is_busy: Callable[[], bool],
        is_job: bool = False,
        depth: int = 1,
    ) -> None:
        """With no `pid` it is a thread. `is_busy` says whether it could change a file without being called again."""
        self.run_id, self._workspace, self.is_busy = run_id, workspace, is_busy
        self.is_in_journal = False
        self._note: Path | None = None
        with _lock:
            _in_this_process.add(self)
        note = _Note(
            run_id, str(workspace), pid or os.getpid(), _start_time(pid or os.getpid()) or 0, pid is None, is_job
        )
        note = note._replace(booted=_boot_time(), namespace=_pid_namespace(), kernel=_boot_id(), depth=depth)
        with suppress(OSError):
            (path := home_folder() / "live" / secrets.token_hex(8)).parent.mkdir(mode=0o700, exist_ok=True)
            path.write_text(json.dumps(note))
            self._note = path

    @property
    def has_a_note(self) -> bool:
        return bool(self._note)

    @property
    def was_undone(self) -> bool:
        """Whether there has been an undo of its run."""
        return bool(self._note and not self._note.exists())

    def note_work(self, may_be_at_work: bool) -> None:
        for path in self._names_of_the_note():
            with suppress(OSError, ValueError), path.open("r+") as file:  # never anew: an undo may have renamed it
                note = _Note(*json.load(file))._replace(may_be_at_work=may_be_at_work)
                file.seek(0)
                file.write(json.dumps(note) + " ")

    def _names_of_the_note(self) -> list[Path]:
        return [self._note, self._note.with_suffix(".undone")] if self._note else []

    def note_end(self) -> None:
        """It may take a snapshot, so it blocks."""
        with _lock:
            _in_this_process.discard(self)
        for path in self._names_of_the_note():
            with suppress(OSError):
                path.unlink()
        if self.is_in_journal and not has_work_running(self.run_id):
            with suppress(ConfigError, OSError):
                _take_closing_snapshot(self.run_id, self._workspace)


def has_work_running(run_id: str) -> bool:
    """If so, the caller writes that down, and whichever of it ends last takes a snapshot."""
    with _lock:
        own = [work for work in _in_this_process if work.run_id == run_id]
    if is_running := any(work.is_busy() for work in own):
        for work in own:
            work.is_in_journal = True
    return is_running


def _take_closing_snapshot(run_id: str, workspace: Path) -> None:
    """The journal is held only for a moment, and keeps its time, so that the run does not become the "last" one."""
    if not (path := path_of(run_id)).exists() or is_held(path):
        return
    before, past = path.stat(), Past.read(path)
    if not past.snapshots or not past.snapshots[-1].left_work_running or not workspace.is_dir():
        return
    digest, _ = Snapshots(run_id, workspace).take()
    with closing(JournalFile(path)) as journal:
        if journal.records[-1:] == past.records[-1:]:
            journal.append({"type": "snapshot", "digest": digest, "when": "closed"}, sync=True)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def has_live_work(run_id: str) -> bool:
    return any(note.run_id == run_id for _, note in _notes())


def has_processes(run_id: str) -> bool:
    return bool(_processes_of(run_id))


def running_programs(run_id: str, moving: Container[FileId]) -> list[str]:
    """The names of those that are in the middle of their work, or of a file that is to move."""
    with _lock:
        has_unnoted = any(work.run_id == run_id and not work.has_a_note for work in _in_this_process)
    names = {"one that was started while the disk was full"} if has_unnoted else set()
    return sorted(names.union(*(_in_the_way(note, moving) for note in _processes_of(run_id).values())))


def _in_the_way(note: _Note, moving: Container[FileId]) -> set[str]:
    names = set()
    for process, is_at_work in _programs_under(note):
        if is_at_work:
            names.add(process.name)
        elif files := sorted(set(unfinished_files(process.pid, moving))):
            names.add(f"{process.name} (has not closed {some_of(files)})")
    return names


def work_of_others(run_id: str, workspace: Path) -> list[str]:
    """What other runs have under way there. It rests on the files as they are, so no undo goes past it."""
    found = set(unfinished_work_in(workspace, except_for=run_id))
    for _, note in _notes():
        if not note.is_thread and note.run_id != run_id and overlap(workspace, Path(note.workspace)):
            at_work = (process for process, is_at_work in _programs_under(note) if is_at_work)
            found |= {f"{process.name} (process {process.pid}) of the run {note.run_id}" for process in at_work}
    return sorted(found)


def _programs_under(note: _Note) -> Iterator[tuple[_Program, bool]]:
    """Each with whether it is at work, and not just waiting for a call."""
    import psutil

    with suppress(psutil.Error):
        guard = psutil.Process(note.pid)
        # Its later children are detached programs, which it has adopted.
        waiting = [guard]
        for _ in range(0 if note.is_job else note.depth):
            waiting += sorted(waiting[-1].children(), key=lambda each: (each.create_time(), each.pid))[:1]
        for process in guard.children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:  # only its first has ended
                    yield _Program(process.pid, process.name()), process not in waiting or note.may_be_at_work


def refuse_to_disturb_work(run_id: str, workspace: Path) -> None:
    """A program that is rewriting a file may hold the only copy in its memory."""
    if others := work_of_others(run_id, workspace):
        raise ConfigError(
            f"Nothing was undone, since other work is still running in this workspace: {some_of(others)}. "
            "Wait for it, or stop it."
        )


def pids_of(run_id: str) -> set[int]:
    import psutil

    pids = set()
    for note in _processes_of(run_id).values():
        with suppress(psutil.Error):
            pids |= {note.pid, *(child.pid for child in psutil.Process(note.pid).children(recursive=True))}
    return pids


def make_way(run_id: str, workspace: Path, moving: Container[FileId]) -> None:
    """Before an undo of that run. It waits for threads that were stopped, and raises if a program is in the way."""

    def threads() -> list[_Note]:
        return [note for _, note in _notes() if note.is_thread and note.run_id == run_id]

    _wait_until_none(threads, f"Nothing was undone. A tool of the run {run_id} was stopped, but is still at work")
    refuse_to_disturb_work(run_id, workspace)
    if names := running_programs(run_id, moving):
        raise ConfigError(
            f"Nothing was undone, since programs that the agent started are still running: {some_of(names)}. "
            "Wait for them, or have the agent finish them. To end them, and lose what is only in their memory, use "
            f"/kill or `surehand kill {run_id}`."
        )
    for path in _processes_of(run_id):
        with suppress(OSError):
            path.rename(path.with_suffix(".undone"))


class Programs:
    """Those of a run that are at work, or in the middle of a file of its workspace. Later ones are not among them."""

    def __init__(self, run_id: str, workspace: Path) -> None:
        files = {id_of(workspace / name) for name, _ in changes({}, scan(workspace))}
        found = {note: _in_the_way(note, files) for note in _processes_of(run_id).values()}
        self._notes = [note for note in found if found[note]]
        self.names = sorted(set[str]().union(*found.values()))

    def kill(self) -> None:
        """All are stopped first: a job that reads from another would take that one's end for success, and clean up."""
        import psutil

        def programs() -> Iterator[psutil.Process]:
            for note in filter(_is_alive, self._notes):
                with suppress(psutil.Error):
                    yield from psutil.Process(note.pid).children(recursive=True)

        stopped: set[psutil.Process] = set()
        while found := [process for process in programs() if process not in stopped]:
            stopped.update(found)
            for process in found:
                with suppress(psutil.Error):
                    process.suspend()
        for note in filter(_is_alive, self._notes):
            with suppress(psutil.Error):
                psutil.Process(note.pid).terminate()  # it is a guard, which ends all that its command started
        _wait_until_none(lambda: list(filter(_is_alive, self._notes)), "A program could not be ended")


def _processes_of(run_id: str) -> dict[Path, _Note]:
    return {path: note for path, note in _notes() if note.run_id == run_id and not note.is_thread}


def _wait_until_none(find: Callable[[], list[_Note]], problem: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while notes := find():
        if time.monotonic() > deadline:
            pids = some_of(sorted({str(note.pid) for note in notes}))
            raise ConfigError(f"{problem}, in the process {pids}. Ask again once it has ended.")
        time.sleep(0.02)


def _notes() -> Iterator[tuple[Path, _Note]]:
    for path in (home_folder() / "live").glob("[0-9a-f]" * 16 + "*"):
        with suppress(OSError, ValueError, TypeError):
            note = _Note(*json.loads(path.read_bytes()))
            if note.namespace not in (0, _pid_namespace()) or note.kernel not in ("", _boot_id()):
                continue
            if _is_alive(note):
                yield path, note
            else:
                path.unlink()


def _is_alive(note: _Note) -> bool:
    if (started := _start_time(note.pid)) is None:
        return False
    shift = started - note.started
    return abs(shift) < 2 or abs(shift - (_boot_time() - note.booted)) < 0.02


def _pid_namespace() -> int:
    with suppress(OSError):
        return Path("/proc/self/ns/pid").stat().st_ino
    return 0


def _boot_id() -> str:
    """Only Linux has one."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""


def _boot_time() -> float:
    import psutil

    return psutil.boot_time()


def _start_time(pid: int) -> float | None:
    import psutil

    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return process.create_time()
    return None
