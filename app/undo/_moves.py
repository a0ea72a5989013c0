"""The changes that an undo makes to a workspace, as a log of renames that can be played in either direction.

Each thing that moves has a slot outside the workspace's files: first all that must leave go to their slots, and then
all that must arrive come from theirs. So after a kill each thing is in its slot if that exists, and otherwise on the
side that the log names, and the work can go on in either direction.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename, dirname
from typing import Literal, NamedTuple, Self

from .._disk import SCRATCH_FOLDER, write_atomically
from .._safe_disk import can_rename, folded, is_folder, pinned, sync
from ..config import home_folder
from ..exceptions import ConfigError
from ..journal import Past, Record, is_redo, path_of, read_records
from ..snapshots import parents

FORMAT = 1
_MARK = ".mounted"
"""It lies beside the runs' undo folders, and tells their disk from the bare folder that it is mounted on."""
_LONGEST_SLOT_NAME = 500
"""In bytes. A slot lies deeper than its file did, and must not pass the system's limit for a path."""
Side = Literal["before", "after"]


class Place(NamedTuple):
    name: str
    kind: str
    """A folder moves only when it is empty. An unseen one moves with all that it holds."""
    mode: int
    size: int
    mtime_ns: int


class Slot(NamedTuple):
    scratch: str
    """The workspace's scratch folder that it is in. Empty if it is in SUREHAND_HOME."""
    group: str
    name: str


@dataclass
class Move:
    """With the same name on both sides, it has no slot, and only sets the mode and time."""

    before: Place | None
    after: Place | None
    slot: Slot | None = None
    at: Side = "before"

    def place(self, side: Side) -> Place | None:
        return self.before if side == "before" else self.after

    @property
    def name(self) -> str:
        place = self.after or self.before
        assert place
        return place.name

    @property
    def names(self) -> set[str]:
        return {place.name for place in (self.before, self.after) if place}

    @property
    def is_folder(self) -> bool:
        return any(place.kind == "folder" for place in (self.before, self.after) if place)

    @property
    def stays(self) -> bool:
        return bool(self.before and self.after and self.before.name == self.after.name)


def opposite(side: Side) -> Side:
    return "after" if side == "before" else "before"


def undo_folder(run_id: str) -> Path:
    return home_folder() / "undo" / run_id


def has_had_an_undo(run_id: str) -> bool:
    """Until the person deletes what it set aside, the run's snapshots are kept too. A disk that is away cannot tell."""
    folder = undo_folder(run_id)
    if folder.exists() or any(path.is_symlink() and not path.exists() for path in (folder, folder.parent)):
        return True
    if not folder.parent.exists() or folder.with_name(_MARK).exists():
        return False
    try:
        return any("moves" in record for record in read_records(path_of(run_id))[0])
    except ConfigError:
        return path_of(run_id).exists()


class MoveLog:
    def __init__(self, run_id: str, name: str, workspace: Path) -> None:
        self.run_id, self.name, self.workspace = run_id, name, workspace
        self.folder = Path(os.path.realpath(undo_folder(run_id) / name))
        self.moves: list[Move] = []
        self.finished: Side | None = None
        self.problems: dict[str, str] = {}
        """What the undo knew from the start that it would not put back, and why."""
        self.found: list[tuple[float, str]] = []
        """Each time that it was played, with a snapshot of the workspace just before."""
        self.restore_points: list[str] = []
        """The snapshot that it goes back to, and that with the person's later changes, if there are any."""
        self.history: list[str] = []
        """All the snapshots that the run had. No later undo reaches those that this one goes back past."""
        self._below = f"undo/{run_id}/{name}"
        self._all_undos = undo_folder(run_id).parent
        self._scratches: dict[str, str] = {}
        self._prepared: set[str] = set()
        self._slot_names: set[str] = set()
        self._slot_folders: set[str] = set()

    @classmethod
    def read(cls, run_id: str, name: str, workspace: Path) -> Self:
        log = cls(run_id, name, workspace)
        path = log.folder / "moves.json"
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored["format"]) > FORMAT:
                raise ConfigError(f"{path} has format {version}; this Surehand reads {FORMAT}. Upgrade Surehand.")
            log.finished, log.problems = stored["finished"], stored["problems"]
            log.found = [(time, digest) for time, digest in stored.get("found", ())]
            log.restore_points = stored.get("restore_points", [])
            log.history = stored.get("history", [])
            for before, after, text, at in stored["moves"]:
                scratch, _, inside = text.partition(f"/{log._below}/")
                slot = Slot(scratch, *inside.split("/", 1)) if text else None
                log.moves.append(Move(before and Place(*before), after and Place(*after), slot, at))
        except (OSError, ValueError, KeyError, TypeError):
            raise ConfigError(
                f"{path} is missing or damaged, so that undo can be neither finished nor taken back. What it moved is "
                f"in that folder, or in {workspace / SCRATCH_FOLDER / log._below}."
            ) from None
        return log

    def save(self) -> None:
        def text_of(slot: Slot | None) -> str:
            return f"{slot.scratch}/{self._below}/{slot.group}/{slot.name}" if slot else ""

        moves = [[move.before, move.after, text_of(move.slot), move.at] for move in self.moves]
        stored = {
            "format": FORMAT,
            "finished": self.finished,
            "problems": self.problems,
            "found": self.found,
            "restore_points": self.restore_points,
            "history": self.history,
            "moves": moves,
        }
        write_atomically(self.folder / "moves.json", json.dumps(stored).encode(), 0o600)
        sync(self.folder)

    def add(self, move: Move, group: str) -> None:
        """The slot repeats the name, so that a person can find a file without this log."""
        if not move.stays:
            group, name = ("folders", str(len(self.moves))) if move.is_folder else (group, move.name)
            if len(os.fsencode(name)) > _LONGEST_SLOT_NAME:
                name = basename(name)
            if not self._claim(folded(f"{group}/{name}")):
                group = f"{group}-{len(self.moves)}"
            move.slot = Slot(self._scratch_for(dirname(move.name)), group, name)
        self.moves.append(move)

    def _claim(self, name: str) -> bool:
        """No slot may be another, or lie inside another, on any disk."""
        is_free = name not in self._slot_folders and self._slot_names.isdisjoint([name, *parents(name)])
        self._slot_names.add(name)
        self._slot_folders.update(parents(name))
        return is_free

    def _scratch_for(self, folder: str) -> str:
        """A rename cannot cross disks. So where the home is on another, slots go in a scratch folder on this one."""
        if folder not in self._scratches:
            path, above = self.workspace / folder, dirname(folder)
            if folder and (not is_folder(path) or can_rename(path, self.workspace / above)):
                self._scratches[folder] = self._scratch_for(above)
            else:
                self._all_undos.mkdir(mode=0o700, parents=True, exist_ok=True)
                is_on_homes_disk = can_rename(path, self._all_undos)
                self._scratches[folder] = "" if is_on_homes_disk else f"{folder}/{SCRATCH_FOLDER}".lstrip("/")
        return self._scratches[folder]

    def are_on_one_disk(self, folder: str, other: str) -> bool:
        return self._scratch_for(folder) == self._scratch_for(other)

    def refuse_to_cross_disks(self, side: Side) -> None:
        """The workspace, or the home, may have moved since the slots were chosen."""
        moves = (self.moves[index] for index in self.remaining(side))
        for folder in {dirname(move.name) for move in moves if move.slot and not move.slot.scratch}:
            path = self.workspace / folder
            if not can_rename(next(filter(is_folder, [path, *path.parents])), self.folder):
                raise ConfigError(
                    f"{self.workspace} is now on another disk than {self.folder}, which holds what the undo set aside. "
                    "Nothing was changed. Move the workspace back to that disk and ask again, with --workspace if its "
                    "path is new; or copy what you need from that folder."
                )

    def stranded(self) -> list[Move]:
        """Those whose file was in the workspace and is to be there, but could go back to neither of its names."""
        return [move for move in self.moves if move.before and move.after and self.is_in_slot(move)]

    def still_set_aside(self) -> list[Move]:
        return [move for move in self.moves if move.before and not move.is_folder and self.is_in_slot(move)]

    def _group_folder(self, slot: Slot) -> Path:
        return (self.workspace / slot.scratch / self._below if slot.scratch else self.folder) / slot.group

    def slot_of(self, move: Move) -> Path:
        assert move.slot
        return self._group_folder(move.slot) / move.slot.name

    def _prepare(self, scratch: str) -> None:
        if scratch and scratch not in self._prepared:
            with pinned(self.workspace / scratch / "undo", make_folders=True) as folder:
                _make_undo_folder(folder)
                _write_if_missing(folder.with_name(".gitignore"), "*\n")
            self._prepared.add(scratch)

    def guard_the_homes_folder(self) -> None:
        """A link or a mount may put it in the workspace, and the .gitignore that names it may be about to go back."""
        with suppress(OSError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _make_undo_folder(self.folder.parent)
            (self._all_undos / _MARK).touch()
        with suppress(OSError), self._all_undos.with_name(".gitignore").open("x") as file:
            file.write("/undo/\n")  # no more than this, since `git clean -X` takes all that is ignored

    def prepare_slot(self, move: Move) -> Path:
        self._prepare(move.slot.scratch if move.slot else "")
        return self.slot_of(move)

    def prepare_folder_on_the_disk_of(self, folder: str, group: str) -> Path:
        """Beside the slots of that folder of the workspace, so that its files can be linked there."""
        self._prepare(scratch := self._scratch_for(folder))
        return self._group_folder(Slot(scratch, group, ""))

    def scratch_on_the_disk_of(self, folder: str) -> Path:
        return self.workspace / scratch if (scratch := self._scratch_for(folder)) else self._all_undos

    def is_in_slot(self, move: Move) -> bool:
        """A move that has no slot yet is being planned, and what it brings will be in one."""
        return os.path.lexists(self.slot_of(move)) if move.slot else move.before is None

    def home_copy_of(self, move: Move) -> Path | None:
        """A slot in the workspace is easily deleted with the scratch folder, so it gets a copy in the home."""
        return self.folder / move.slot.group / move.slot.name if move.slot and move.slot.scratch else None

    def has_home_copy(self, move: Move) -> bool:
        return bool((copy := self.home_copy_of(move)) and os.path.lexists(copy))

    def folders_set_aside(self) -> list[Path]:
        slots = (move.slot for move in self.moves if move.slot and not move.is_folder and self.is_in_slot(move))
        return sorted(set(map(self._group_folder, slots)))

    def remaining(self, side: Side) -> list[int]:
        """The moves that have something left to do, to reach that side."""
        return [
            index
            for index, move in enumerate(self.moves)
            if (bool(move.place(side)) if self.is_in_slot(move) else move.at != side)
        ]

    def renames(self, side: Side) -> list[Move]:
        """The remaining moves, without those that only set a mode or a time."""
        return [move for index in self.remaining(side) if not (move := self.moves[index]).stays]


def _make_undo_folder(folder: Path) -> None:
    """`git clean -xfd` and `hg purge` skip a folder that holds a repository. This is the least that passes."""
    if not is_folder(folder):  # the sandbox makes it early, to hide it
        folder.mkdir(mode=0o700)
    for name in (".git", ".git/objects", ".git/refs", ".hg"):
        if not is_folder(folder / name):
            (folder / name).mkdir()
    _write_if_missing(folder / ".git/HEAD", "ref: refs/heads/main\n")
    for name in (".git/objects", ".git/refs", ".hg"):  # tidying tools and copies drop empty folders
        _write_if_missing(folder / name / ".keep", "\n")


def _write_if_missing(path: Path, text: str) -> None:
    if os.path.lexists(path) and not path.lstat().st_size:  # a full disk has left it so
        path.unlink()
    with suppress(FileExistsError), path.open("x") as file:
        file.write(text)


def undo_in_effect(records: list[Record]) -> Record | None:
    """The latest undo that has not been taken back, unless the run has gone on since."""
    record = records[-1]
    while is_redo(record, records) or record["type"] in ("resumed", "review"):
        record = records[record.get("to", record["n"] - 1) - 1]
    return record if record["type"] == "undo" else None


def logs_of(run_id: str, workspace: Path) -> list[MoveLog]:
    """All that can be read, whether or not the journal knows of them."""
    logs = []
    for path in undo_folder(run_id).glob("*/moves.json"):
        with suppress(ConfigError):
            logs.append(MoveLog.read(run_id, path.parent.name, workspace))
    return logs


def unfinished_log(past: Past) -> MoveLog | None:
    """That of an undo or a redo which was cut short."""
    if "moves" in (last := past.records[-1]):
        with suppress(ConfigError):  # nothing can be finished without it
            log = MoveLog.read(past.id, last["moves"], past.workspace)
            return log if log.finished != last["side"] else None
    return None


def has_unlogged_undo(records: list[Record]) -> bool:
    """An undo by the first release set nothing aside, so what it replaced is only in the run's snapshots."""
    return any(record["type"] == "undo" and "moves" not in record for record in records)


def refuse_if_half_undone(past: Past) -> None:
    if unfinished_log(past):
        raise ConfigError(
            f"An undo of the run {past.id} was cut short, and some files are not in their places. "
            f"Finish it with `surehand undo {past.id}`, or add --redo to take it back."
        )
