"""Undo never replaces a file or follows a link, whatever the snapshots say and whatever others do meanwhile."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from filelock import FileLock, Timeout
from undoing import (
    Killed,
    agent_doing,
    cut_journal,
    is_whole,
    redo,
    run_doing,
    state_of,
    texts,
    undo,
    write,
)

from surehand import _safe_disk, _scan
from surehand._safe_disk import folded
from surehand.exceptions import ConfigError
from surehand.run import Run
from surehand.snapshots import Snapshots
from surehand.snapshots._store import store_path
from surehand.undo import _playback as playback
from surehand.undo._moves import Move, MoveLog, Place


def just_before_each_rename(monkeypatch, action, is_exclusive=True):
    """The action gets the target, once all checks are over."""
    real = _safe_disk._rename_exclusively

    def rename(source, target):
        if not target.name.startswith(".trial-"):
            action(target.resolve())
        return is_exclusive and real(source, target)

    monkeypatch.setattr(_safe_disk, "_rename_exclusively", rename)


@pytest.mark.parametrize("is_exclusive", [True, False])
async def test_a_file_that_appears_at_the_last_moment_stays(workspace, monkeypatch, is_exclusive):
    write(workspace, {"a": "old"})
    await run_doing(workspace, (workspace / "a").unlink)
    just_before_each_rename(monkeypatch, lambda to: to == workspace / "a" and to.write_text("new work"), is_exclusive)
    assert [change.name for change in undo().kept] == ["a"]
    assert texts(workspace) == {"a": "new work"}


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere the check for links comes just before the move.")
async def test_a_link_that_appears_at_the_last_moment_is_not_followed(workspace, tmp_path, monkeypatch):
    write(workspace, {"data/a": "old"})
    (outside := tmp_path / "outside").mkdir()
    await run_doing(workspace, (workspace / "data/a").unlink)

    def swap(target):
        if target == workspace / "data/a":
            (workspace / "data").rename(workspace / "elsewhere")
            (workspace / "data").symlink_to(outside)

    just_before_each_rename(monkeypatch, swap)
    assert not is_whole(undo())
    assert texts(outside) == {}


async def test_a_file_that_is_put_in_a_leaving_folder_stays_in_sight(workspace, monkeypatch):
    await run_doing(workspace, (workspace / "out").mkdir)
    just_before_each_rename(monkeypatch, lambda to: to.parent.name == "folders" and write(workspace, {"out/a": "mine"}))
    undo()
    assert texts(workspace) == {"out/a": "mine"}


async def test_a_folder_that_became_a_link_while_unreadable_comes_back_as_the_link(workspace, tmp_path, monkeypatch):
    write(workspace, {"data/x": "old"})
    data, away, read_folder = workspace / "data", tmp_path / "away", _scan._read_folder

    def unless_data(path):
        if path == f"{data}/":
            raise PermissionError
        return read_folder(path)

    async with Run(workspace=workspace, journal=True, on_event=lambda event: None):
        await agent_doing().run("One.")
        with monkeypatch.context() as patched:
            patched.setattr(_scan, "_read_folder", unless_data)
            await agent_doing().run("Two.")
        data.symlink_to(data.rename(away))
        await agent_doing(data.unlink, lambda: shutil.copytree(away, data)).run("Three.")
    write(away, {"x": "a week's work"})
    outside = state_of(away)
    assert is_whole(undo())
    assert data.readlink() == away
    assert is_whole(redo())
    assert state_of(away) == outside


@pytest.mark.parametrize("names", [("notes", "Notes"), ("Data", "data/x"), ("data/x", "Data"), ("\xe9", "e\u0301")])
def test_slots_do_not_clash_on_a_disk_that_ignores_case(workspace, names):
    log = MoveLog("run", "log", workspace)
    for name in names:
        log.add(Move(None, Place(name, "link", 0o777, 1, 1)), "restored")
    shorter, longer = sorted((folded(f"{log.slot_of(move)}/") for move in log.moves), key=len)
    assert not longer.startswith(shorter)


async def test_when_files_cannot_be_made_ready_only_the_drafts_are_deleted(workspace, tmp_path, monkeypatch):
    write(workspace, {"a": "1", "b": "2"})
    await run_doing(workspace, lambda: write(workspace, {"a": "one", "b": "two"}))
    write_entry = playback.write_entry

    def until_the_disk_is_full(store, entry, path):
        write_entry(store, entry, path)
        if path.read_text() == "2":
            write(path.parent, {"stranger": "not a draft"})
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(playback, "write_entry", until_the_disk_is_full)
    with pytest.raises(ConfigError, match="Nothing was undone"):
        undo()
    assert texts(workspace) == {"a": "one", "b": "two"}
    assert list(texts(tmp_path / "home/undo").values()) == ["not a draft"]


async def test_undos_take_turns(workspace, tmp_path, monkeypatch):
    await run_doing(workspace, lambda: write(workspace, {"a": "made"}))
    refusals = []

    def try_the_lock(target):
        with pytest.raises(Timeout) as refusal:
            FileLock(tmp_path / "home/undo.lock").acquire(blocking=False)
        refusals.append(refusal)

    just_before_each_rename(monkeypatch, try_the_lock)
    assert is_whole(undo())
    assert refusals


async def test_the_folder_of_undos_may_itself_be_a_link(workspace, tmp_path):
    await run_doing(workspace, lambda: write(workspace, {"a": "made"}))
    (roomy := tmp_path / "roomy").mkdir()
    (tmp_path / "home/undo").symlink_to(roomy)
    assert is_whole(undo())
    assert is_whole(redo())
    assert texts(workspace) == {"a": "made"}


async def test_with_no_snapshot_left_a_redo_still_refuses_a_wrong_folder(workspace, tmp_path):
    write(workspace, {"a": "first"})
    await run_doing(workspace, lambda: write(workspace, {"a": "second"}))
    undo()
    store_path().unlink()
    moved = workspace.rename(tmp_path / "moved")
    write(tmp_path, {"wrong/other": "mine"})
    with pytest.raises(ConfigError, match="does not look like the workspace"):
        redo(workspace=tmp_path / "wrong")
    assert is_whole(redo(workspace=moved))
    assert texts(moved) == {"a": "second"}


async def test_a_folder_that_the_person_renamed_and_added_to_after_a_kill_stays(workspace):
    write(workspace, {"docs/a": "mine"})
    cut_journal((await run_doing(workspace, lambda: write(workspace, {"made": "new"}))).run_id, "result")
    time.sleep(0.03)
    (workspace / "docs").rename(workspace / "papers")
    write(workspace, {"papers/b": "mine too"})
    undo()
    assert texts(workspace) == {"papers/a": "mine", "papers/b": "mine too"}


def test_a_workspace_that_is_the_home_is_not_snapshotted(workspace, monkeypatch):
    monkeypatch.setenv("SUREHAND_HOME", str(workspace))
    with pytest.raises(ConfigError, match="both the workspace and SUREHAND_HOME"):
        Snapshots("run", workspace).take()


@pytest.fixture
def cloud_drive(monkeypatch):
    def no_links(*arguments, **options):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(_safe_disk, "_rename_exclusively", lambda source, target: False)
    monkeypatch.setattr(os, "link", no_links)


@pytest.mark.usefixtures("cloud_drive")
async def test_a_disk_whose_moves_replace_is_refused_until_the_config_trusts_it(workspace, configure):
    write(workspace, {"a": "old"})
    await run_doing(workspace, lambda: (workspace / "a").rename(workspace / "b"))
    before = state_of(workspace)
    with pytest.raises(ConfigError, match="allow_any_disk"):
        undo(force=True)
    assert state_of(workspace) == before
    configure("[undo]\nallow_any_disk = true")
    assert is_whole(undo()) and texts(workspace) == {"a": "old"}
    configure("")
    with pytest.raises(ConfigError, match="allow_any_disk"):
        redo()


@pytest.mark.usefixtures("cloud_drive")
async def test_a_trusted_drive_may_still_take_two_spellings_for_one_name(workspace, configure):
    configure("[undo]\nallow_any_disk = true")
    write(workspace, {"Report": "old", "Notes": "old"})
    await run_doing(workspace, (workspace / "Report").unlink, lambda: (workspace / "Notes").rename(workspace / "notes"))
    write(workspace, {"report": "mine"})
    with pytest.raises(ConfigError, match="may take report for"):
        undo()
    (workspace / "report").rename(workspace / "mine")
    assert is_whole(undo())
    assert texts(workspace) == {"Report": "old", "Notes": "old", "mine": "mine"}


async def test_a_kill_between_a_link_and_its_unlink_leaves_no_second_name(workspace, monkeypatch):
    write(workspace, {"a": "old"})
    await run_doing(workspace, lambda: (workspace / "a").rename(workspace / "b"))
    monkeypatch.setattr(_safe_disk, "_rename_exclusively", lambda source, target: False)
    link = _safe_disk._hard_link

    def link_and_die(source, target):
        if link(source, target) and target.name == "a":
            raise Killed
        return True

    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(_safe_disk, "_hard_link", link_and_die)
        undo()
    assert is_whole(undo()) and is_whole(redo())
    assert texts(workspace) == {"b": "old"}


async def test_a_file_whose_names_were_both_taken_after_a_kill_comes_back_when_forced(workspace, monkeypatch):
    monkeypatch.setattr("surehand.snapshots._snapshots.MAX_FILE_BYTES", 5)
    write(workspace, {"a": "the only copy"})
    await run_doing(workspace, lambda: (workspace / "a").rename(workspace / "b"))

    def die(target):
        if target == workspace / "a":
            raise Killed

    with monkeypatch.context() as patched, pytest.raises(Killed):
        just_before_each_rename(patched, die)
        undo()
    write(workspace, {"a": "1", "b": "2"})
    assert undo().kept
    assert is_whole(undo(force=True))
    assert texts(workspace) == {"a": "the only copy", "b": "2"}


_COMMIT = """import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("INSERT INTO t VALUES ('mine')")
print(flush=True)
sys.stdin.read()
database.close()"""


def is_waiting_for_a_lease(process):
    return any(
        "BREAKER" in line and f" {process.pid} " in line for line in Path("/proc/locks").read_text().splitlines()
    )


@pytest.mark.process
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has leases.")
@pytest.mark.parametrize("has_leases", [True, False])
async def test_a_row_that_is_committed_as_its_database_is_moved_stays(workspace, monkeypatch, has_leases):
    def execute(script):
        with closing(sqlite3.connect(workspace / "db")) as database:
            return database.executescript(script).execute("SELECT * FROM t").fetchall()

    def commit(target):
        if target.parent.name == "set-aside" and not writers:
            command = [sys.executable, "-c", _COMMIT, workspace / "db"]
            writers.append(writer := subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            while writer.poll() is None and not (workspace / "db-wal").exists() and not is_waiting_for_a_lease(writer):
                time.sleep(0.005)

    writers = []
    execute("PRAGMA journal_mode = wal; CREATE TABLE t (x)")
    await run_doing(workspace, lambda: execute("INSERT INTO t VALUES ('run')"))
    just_before_each_rename(monkeypatch, commit)
    if not has_leases:
        monkeypatch.setattr("surehand.undo._lease._lease", lambda path, stack: lambda: False)
    assert list(undo().failed) == ["db"]
    writers[0].communicate()
    assert execute("") == [("run",), ("mine",)]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has leases.")
async def test_a_file_stays_that_a_program_which_cannot_be_seen_is_writing(workspace, monkeypatch):
    await run_doing(workspace, lambda: write(workspace, {"log": "1", "other": "2"}))
    monkeypatch.setattr("surehand.undo._open_files._used_by", lambda pid: ())
    with (workspace / "log").open("a") as file:
        assert list(undo(force=True).failed) == ["log"]
        file.write("2")
    assert texts(workspace) == {"log": "12"}


def test_a_copy_is_made_from_a_disk_that_fails_on_extended_attributes(workspace, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(errno.EIO, "Input/output error")

    write(workspace, {"a/file": "text"})
    os.utime(workspace / "a/file", (1, 1))
    monkeypatch.setattr(shutil, "copystat", fail)
    _safe_disk.copy(workspace / "a", workspace / "b")
    assert state_of(workspace / "b") == state_of(workspace / "a")


async def test_a_fuse_disk_is_refused_whatever_it_seems_to_do(workspace, monkeypatch):
    await run_doing(workspace, (workspace / "a").touch)
    monkeypatch.setattr("surehand.undo._unsafe_disks.kind_of_disk", lambda device: "fuse.rclone")
    with pytest.raises(ConfigError, match="allow_any_disk"):
        undo()


async def test_a_file_that_could_come_back_only_by_a_replacing_move_stays_where_it_is(workspace, monkeypatch):
    write(workspace, {"theirs": "1", "ours": "2"})
    await run_doing(workspace, lambda: [path.rename(f"{path}.old") for path in list(workspace.glob("*rs"))])
    link = _safe_disk._hard_link
    monkeypatch.setattr(_safe_disk, "_rename_exclusively", lambda source, target: False)
    monkeypatch.setattr(_safe_disk, "_hard_link", lambda old, new: "theirs" not in old.name and link(old, new))
    assert list(undo(force=True).failed) == ["theirs"]
    assert texts(workspace) == {"theirs.old": "1", "ours": "2"}


async def test_a_file_that_the_disk_is_about_to_delete_is_not_moved_back(workspace):
    write(workspace, {"notes": "old"})
    held = workspace / ".nfs000000000123456700000001"
    await run_doing(workspace, lambda: (workspace / "notes").rename(held))
    assert is_whole(undo())
    held.unlink()
    assert texts(workspace) == {"notes": "old"}


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="It needs root.")
async def test_root_brings_back_no_program_that_would_run_as_root(workspace):
    write(workspace, {"tool": "someone else's"})
    (workspace / "tool").chmod(0o4755)
    await run_doing(workspace, (workspace / "tool").unlink)
    undo()
    assert state_of(workspace)["tool"][1] == 0o755
