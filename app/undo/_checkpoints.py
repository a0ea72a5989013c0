"""Takes a run's snapshots as it goes, so that it can be undone, and can tell after a resume what it made."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from .._disk import walk
from .._scan import Tree
from .._threads import in_thread
from ..exceptions import ConfigError
from ..journal import JournalWriter
from ..snapshots import Snapshots, expire_snapshots
from ._announcements import half_undone_runs
from ._authors import changed_by_the_run
from ._live_work import LiveWork, has_work_running
from ._moves import has_had_an_undo, refuse_if_half_undone
from ._open_files import disks_inside
from ._overlap import runs_met, start_working, stop_working
from ._replay_guard import refuse_to_replay_over_only_copies


class Checkpoints:
    """Without `takes_snapshots`, it only lists the files that the run began with."""

    def __init__(self, journal: JournalWriter, workspace: Path, takes_snapshots: bool) -> None:
        self._journal, self._run_id, self._workspace = journal, journal.path.stem, workspace
        self._snapshots = Snapshots(self._run_id, workspace) if takes_snapshots else None
        self._is_working = self._left_work_running = False
        self.recent_scan: Tree | None = None
        """That of the snapshot between two steps, until the run does anything that takes time or changes files."""

    async def __aenter__(self) -> Self:
        if past := self._journal.past:
            await in_thread(lambda: refuse_if_half_undone(past))
            await in_thread(lambda: refuse_to_replay_over_only_copies(past))
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._left_work_running and not await in_thread(lambda: has_work_running(self._run_id)):
            await self.take("closed")
        await self._stop_working()

    async def _stop_working(self) -> None:
        if self._is_working:
            self._is_working = False
            await in_thread(lambda: stop_working(self._run_id))

    async def take(self, when: Literal["start", "step", "end", "closed"], completed: Sequence[int] = ()) -> list[str]:
        """Returns what the person should be told."""
        if self._journal.failure or not self._snapshots:
            return []
        try:
            runs_on = when == "end" and await in_thread(lambda: has_work_running(self._run_id))
            digest, news = await in_thread(self._snapshots.take)
            self._journal.write(
                "snapshot",
                digest=digest,
                when=when,
                completed=list(completed),
                left_work_running=runs_on,
                disks=disks_inside(self._workspace),
            )
            self._left_work_running = runs_on
            self.recent_scan = self._snapshots.tree if when == "step" else None
        except ConfigError as error:
            news = [f"The workspace could not be snapshotted, so undo cannot return to this point: {error}"]
        if when == "end":
            await self._stop_working()
            with suppress(ConfigError):
                await in_thread(lambda: expire_snapshots(has_had_an_undo))
        return news

    def watch(self, pid: int | None, is_busy: Callable[[], bool], is_job: bool = False, depth: int = 1) -> LiveWork:
        return LiveWork(self._run_id, self._workspace, pid, is_busy, is_job, depth)

    async def note_as_given(self, names: list[str]) -> None:
        """Stores files that the person added, since the run could change them before its next snapshot."""
        digest, names = None, await in_thread(lambda: self._with_contents(names))
        if names and (snapshots := self._snapshots):
            with suppress(ConfigError):
                digest = await in_thread(lambda: snapshots.take_files(names))
        self._journal.note_as_given(names, digest)

    def _with_contents(self, names: list[str]) -> list[str]:
        folders = [path for name in names if (path := self._workspace / name).is_dir() and not path.is_symlink()]
        inside = (Path(entry.path).relative_to(self._workspace) for folder in folders for entry in walk(folder))
        return [*names, *(path.as_posix() for path in inside)]

    async def overlaps(self) -> list[str]:
        """Notes that the run is at work, and warns of each other run that has worked beside it, or lies half undone."""
        if not self._snapshots:
            return []
        if not self._is_working:
            self._is_working = True
            await in_thread(lambda: start_working(self._run_id, self._workspace))
        unfinished = [
            f"An undo of the run {other} was cut short, so some of this workspace's files may not be in their "
            f"places. Finish it with `surehand undo {other}`, or add --redo to take it back."
            for other in await in_thread(lambda: half_undone_runs(self._workspace))
        ]
        return unfinished + [
            f"The run {other} worked in this workspace at the same time. Each may have changed the other's "
            "files, and undo keeps those that it cannot tell apart."
            for other in runs_met(self._run_id)
        ]

    def list_files(self, states: Mapping[str, Sequence[int]]) -> None:
        if not self._snapshots and self._listing() is None:
            self._journal.write("listing", files={name: state[:2] for name, state in states.items()})

    async def files_from_earlier(self, states: Mapping[str, Sequence[int]]) -> list[str]:
        """What the run made or changed before it was resumed."""
        if (listing := self._listing()) is not None:
            return [name for name, state in states.items() if listing.get(name) != list(state[:2])]
        past = self._journal.past
        try:
            return await in_thread(lambda: changed_by_the_run(past)) if past else []
        except (OSError, ConfigError):
            return past.files if past else []

    def _listing(self) -> dict[str, list[int]] | None:
        records = self._journal.past.records if self._journal.past else []
        return next((record["files"] for record in records if record["type"] == "listing"), None)
