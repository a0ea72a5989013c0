"""Random file operations, limits, kills and damage. UNDO_SEEDS=1000 tries more seeds than CI does."""

import os
import random
import shutil
import sqlite3
import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import pytest
from undoing import agent_doing, cut_journal, is_whole, killed_after, redo, run_doing, state_of, undo, write

from surehand import _safe_disk
from surehand.exceptions import ConfigError
from surehand.journal._file import find_run, read_records
from surehand.journal._past import Past
from surehand.run import Run
from surehand.snapshots import _snapshots as snapshots
from surehand.snapshots._listing import parents
from surehand.snapshots._store import store_path
from surehand.undo import _moves as moves

pytestmark = pytest.mark.slow
HARD_SEEDS = {427, 512, 1067, 1745, 2446}  # hard links, look-alike files, and folders that were removed since
SEEDS = sorted({*range(int(os.environ.get("UNDO_SEEDS", "60"))), *HARD_SEEDS})
UNSEEN = (".git", "node_modules")
NAMES = ["a", "b", "c", "d.txt", "e f", "照片", os.fsdecode(b"caf\xe9"), *UNSEEN]


class Meddler:
    def __init__(self, root, seeded, reaches_out=False):
        self.root, self.random, self.reaches_out = root, seeded, reaches_out
        self.outside = root.with_name("outside")
        self._linked = set()
        write(self.outside, {f"{folder}/{name}": "not the run's" for folder in "ab" for name in "abc"})

    def state_outside(self):
        """A hard link to a file of the workspace shares the mode and time that an undo gives back to that file."""
        state = state_of(self.outside)
        for name, (content, _, _) in state.items():
            with suppress(OSError):
                if content is not None and (self.outside / name).lstat().st_nlink > 1:
                    self._linked.add(name)
        return {name: facts[:1] if name in self._linked else facts for name, facts in state.items()}

    def paths(self, wanted=lambda path: True):
        found = [Path(folder, name) for folder, folders, files in os.walk(self.root) for name in folders + files]
        return sorted(path for path in found if ".surehand" not in path.parts and wanted(path))

    def any(self, wanted=lambda path: True):
        return self.random.choice(self.paths(wanted))

    def file(self):
        return self.any(lambda path: path.is_file() and not path.is_symlink())

    def place(self):
        folders = [self.root, self.root, *self.paths(lambda path: path.is_dir() and not path.is_symlink())]
        return self.random.choice(folders) / self.random.choice(NAMES)

    def write(self):
        if not (path := self.place()).is_symlink():
            path.write_bytes(self.random.randbytes(self.random.choice([0, 8, 8, 40, 300])))

    def make_folder(self):
        self.place().mkdir()

    def append(self):
        with self.file().open("ab") as file:
            file.write(self.random.randbytes(5))

    def move(self):
        self.any().rename(self.place())

    def swap(self):
        first, second = self.file(), self.file()
        first.rename(spare := self.root / "spare")
        second.rename(first)
        spare.rename(second)

    def remove(self):
        path = self.any()
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def copy(self):
        if not os.path.lexists(target := self.place()):
            shutil.copy2(self.file(), target)

    def link(self):
        self.place().symlink_to(self.random.choice(NAMES))

    def link_outside(self):
        """A folder is moved away, and a link stays in its place."""
        folder = self.any(lambda path: path.is_dir() and not path.is_symlink())
        folder.rename(away := self.outside / self.random.choice(NAMES))
        folder.symlink_to(away)

    def link_to_a_stranger(self):
        self.place().symlink_to(self.outside / self.random.choice("ab"))

    def replace_link(self):
        link = self.any(lambda path: path.is_symlink() and path.readlink().parent == self.outside)
        target = link.readlink()
        link.unlink()
        shutil.copytree(target, link, symlinks=True)

    def hard_link(self):
        self.place().hardlink_to(self.file())

    def change_mode(self):
        self.any(lambda path: not path.is_symlink()).chmod(self.random.choice([0o700, 0o755, 0o555, 0o500, 0o000]))

    def change_time(self):
        os.utime(self.file(), (0, self.random.choice([0, 10**9, 10**9, 4 * 10**9])))

    def do(self, count, building=False):
        operations = [self.write, self.write, self.make_folder]
        if building:
            operations = operations * 3 + [self.link, self.change_mode, self.change_time, self.hard_link]
        else:
            operations += [self.append, self.move, self.move, self.move, self.swap, self.remove, self.copy, self.link]
            operations += [self.hard_link, self.change_mode, self.change_time]
            operations += [self.link_outside, self.link_to_a_stranger, self.replace_link] if self.reaches_out else []
        for _ in range(count):
            with suppress(OSError, IndexError):
                self.random.choice(operations)()


def damage_the_store(seeded):
    path, how = store_path(), seeded.choice(["junk", "junk", "rows", "truncate", "delete", "bits", "bits"])
    if how == "truncate":
        os.truncate(path, seeded.randrange(path.stat().st_size))
    elif how == "bits":
        stored = bytearray(path.read_bytes())
        for at in seeded.sample([at for at in range(100, len(stored)) if stored[at]], 5):
            stored[at] ^= 1 << seeded.randrange(8)
        path.write_bytes(stored)
    elif how == "delete":
        path.unlink()
    else:
        with closing(sqlite3.connect(path)) as store, store:
            change = "UPDATE contents SET data = x'00'" if how == "junk" else "DELETE FROM contents"
            store.execute(f"{change} WHERE rowid % 3 = ? AND length(data) < 100", [seeded.randrange(3)])


def contents_in(*folders):
    found = Counter()
    for folder in folders:
        found.update(content for content, _, _ in state_of(folder).values() if content is not None)
    return found


def seen_part(state):
    """Without what lies in the folders that snapshots do not enter, nor those folders' times."""
    seen = {name: facts for name, facts in state.items() if not set(name.split("/")[:-1]) & set(UNSEEN)}
    return {name: facts[:2] if name.split("/")[-1] in UNSEEN else facts for name, facts in seen.items()}


@pytest.mark.parametrize("seed", SEEDS)
async def test_undo_loses_nothing_tells_the_truth_and_is_taken_back_exactly(seed, workspace, tmp_path, monkeypatch):
    seeded = random.Random(seed)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", seeded.choice([20, 100, 10**6, 10**6]))
    monkeypatch.setattr(snapshots, "MAX_NEW_BYTES", seeded.choice([30, 10**6, 10**6]))
    if seeded.random() < 0.25:  # the home is on another disk
        monkeypatch.setattr(moves, "can_rename", lambda first, second: second.is_relative_to(workspace))
    meddler = Meddler(workspace, seeded)
    meddler.do(seeded.randrange(5, 30), building=True)
    at_the_start = state_of(workspace)
    closed = meddler.paths(lambda path: path.is_dir() and not os.access(path, os.R_OK))  # none, for root
    actions = [lambda: meddler.do(seeded.randrange(1, 6))] * seeded.randrange(1, 4)
    run_id = (await run_doing(workspace, *actions)).run_id
    is_killed, is_edited, is_damaged, force = (seeded.random() < 0.25 for _ in range(4))
    if is_killed:
        cut_journal(run_id, seeded.choice(["call", "result"]))
    at_the_end = state_of(workspace)
    if is_edited:
        meddler.do(3)
    if is_damaged:
        damage_the_store(seeded)
    places = (workspace, workspace / ".surehand", tmp_path / "home" / "undo")
    before, contents = state_of(workspace), contents_in(*places)

    def is_cut_short():
        return moves.unfinished_log(Past.read(find_run(run_id))) is not None

    def is_undone():
        return read_records(find_run(run_id))[0][-1].get("when") == "undo"

    report = None
    try:
        with killed_after(seeded.choice([seeded.randrange(60), 10**6])):
            report = undo(run_id, force)
        while not report:
            assert not contents - contents_in(*places)
            if is_cut_short() and seeded.random() < 0.4:
                with killed_after(seeded.choice([seeded.randrange(20), 10**6])):
                    assert is_whole(redo(run_id))
                    assert state_of(workspace) == before
            else:
                with killed_after(seeded.choice([seeded.randrange(20), 10**6])):
                    report = undo(run_id, force)
    except ConfigError:
        assert is_damaged
        assert state_of(workspace) == before
        return
    assert is_undone()
    assert not contents - contents_in(*places)
    after = state_of(workspace)
    if not is_edited and is_whole(report) and not closed:
        assert seen_part(after) == seen_part(at_the_start)
    if not is_edited and not force:
        from_the_start = {facts[0] for facts in seen_part(at_the_start).values() if facts[0]}
        assert from_the_start & {facts[0] for facts in before.values()} <= {facts[0] for facts in after.values()}
    if not force and not is_killed:
        earlier = {facts[0] for facts in at_the_end.values()}
        assert {facts[0] for facts in before.values()} - earlier - {None} <= {facts[0] for facts in after.values()}

    report = None
    while not report:
        with killed_after(seeded.choice([seeded.randrange(20), 10**6])):
            report = redo(run_id)
        assert not contents - contents_in(*places)
    assert is_whole(report)
    assert state_of(workspace) == before


def assert_is_true_of_the_disk(report, before, after):
    arrived = {change.name for change in report.changes if change.action != "set aside"}
    left = {change.moved_from or change.name for change in report.changes}
    assert arrived <= after.keys()
    assert not (left - arrived) & after.keys()
    for name in before.keys() | after.keys():
        old, new = before.get(name, (None,))[0], after.get(name, (None,))[0]
        assert old == new or not (arrived | left).isdisjoint([name, *parents(name)])


@pytest.mark.parametrize("seed", range(len(SEEDS) // 3))
async def test_what_the_person_wrote_stays_through_any_order_of_runs_and_undos(seed, workspace, tmp_path, monkeypatch):
    seeded = random.Random(seed)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", seeded.choice([100, 10**6, 10**6]))
    if seeded.random() < 0.25:
        monkeypatch.setattr(moves, "can_rename", lambda first, second: second.is_relative_to(workspace))
    if seed % 3 == 0:  # as on NFS
        monkeypatch.setattr(_safe_disk, "_rename_exclusively", lambda source, target: False)
    meddler = Meddler(workspace, seeded, reaches_out=seed % 2 == 0)
    places = (workspace, workspace / ".surehand", tmp_path / "home" / "undo")
    persons, run_ids = set(), []

    def in_sight():
        return {content for content, _, _ in state_of(workspace).values() if isinstance(content, bytes)}

    def anywhere():
        bookkeeping = (b'{"format"', b"ref: ")  # a log of moves, and the mark that stops git clean
        return {c for c in contents_in(*places) if isinstance(c, str) or not c.startswith(bookkeeping)}

    def edit():
        before = in_sight()
        meddler.do(seeded.randrange(4))
        seen = {facts[0] for facts in seen_part(state_of(workspace)).values()}
        return {content for content in (in_sight() & seen) - before if len(content) > 5}

    meddler.do(seeded.randrange(5, 20), building=True)
    for _ in range(seeded.randrange(1, 3)):
        async with Run(workspace=workspace, journal=True, on_event=lambda event: None) as run:
            for request in range(seeded.randrange(1, 4)):
                await agent_doing(lambda: meddler.do(seeded.randrange(1, 6))).run(f"Request {request}.")
                persons |= edit()
        run_ids.append(run.id)
        if seeded.random() < 0.2:
            cut_journal(run.id, "result")

    for _ in range(6):
        run_id, force = seeded.choice(run_ids), seeded.random() < 0.2
        before, seen, contents = state_of(workspace), in_sight(), anywhere()
        is_redo, follow_up = seeded.random() < 0.3, seeded.random() < 0.4
        length, outside = len(read_records(find_run(run_id))[0]), meddler.state_outside()
        try:
            report = redo(run_id, force) if is_redo else undo(run_id, force, follow_up=follow_up)
        except ConfigError as error:
            assert "no follow-up" in str(error) or "none to take back" in str(error)
            assert state_of(workspace) == before
            continue
        assert contents <= anywhere()
        assert meddler.state_outside() == outside
        assert_is_true_of_the_disk(report, seen_part(before), seen_part(state_of(workspace)))
        if force or is_redo:
            persons &= seen & in_sight()
        else:
            # A run's copy of a file that lies outside is the run's own.
            assert persons & seen <= in_sight() | contents_in(meddler.outside).keys()
        if not is_redo and len(read_records(find_run(run_id))[0]) > length and seeded.random() < 0.4:
            assert is_whole(redo(run_id))
            assert state_of(workspace) == before
            assert meddler.state_outside() == outside
        persons |= edit()


@pytest.mark.parametrize("seed", range(len(SEEDS) // 6))
async def test_what_another_program_writes_during_an_undo_is_never_lost(seed, workspace, tmp_path, monkeypatch):
    seeded = random.Random(seed)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    if seed % 3 == 0:
        monkeypatch.setattr(moves, "can_rename", lambda first, second: second.is_relative_to(workspace))
    meddler = Meddler(workspace, seeded, reaches_out=True)
    meddler.do(20, building=True)
    await run_doing(workspace, lambda: meddler.do(12))
    places = (workspace, workspace / ".surehand", tmp_path / "home" / "undo")
    contents, outside, rename = contents_in(*places), meddler.state_outside(), _safe_disk._rename_exclusively

    def interfere(source, target):
        """At the last moment, takes the name that is moved from or to, or swaps its folder for a link."""
        path, chance = seeded.choice([source, target]), seeded.random()
        folder = path.parent.resolve()
        if folder.is_relative_to(workspace) and ".surehand" not in folder.parts:
            with suppress(OSError):
                if chance < 0.4:
                    with (path / "new" if _safe_disk.is_folder(path) else path).open("xb") as file:
                        file.write(data := seeded.randbytes(9))
                    contents[data] += 1
                elif chance < 0.6 and folder != workspace and sys.platform == "linux":
                    folder.rename(workspace / f"swapped {chance}")
                    folder.symlink_to(meddler.outside / "a")
        return seed % 2 == 0 and rename(source, target)

    monkeypatch.setattr(_safe_disk, "_rename_exclusively", interfere)
    for action in (undo, redo, redo, undo):
        with suppress(ConfigError):
            action(force=seeded.random() < 0.5)
        assert not contents - contents_in(*places)
        assert meddler.state_outside() == outside
