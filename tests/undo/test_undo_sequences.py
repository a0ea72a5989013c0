"""Undo when more has happened than one run: the person's own work, a moved workspace, a cleaned one, a second try."""

import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from product import missing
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

from surehand import _scan
from surehand._scan import birth_time, lasting_birth_time
from surehand.events import ModelReplied
from surehand.exceptions import ConfigError
from surehand.journal._file import find_run
from surehand.run import Run
from surehand.snapshots import _snapshots as snapshots
from surehand.undo import _moves as moves


@pytest.fixture
def home_on_another_disk(workspace, monkeypatch):
    monkeypatch.setattr(moves, "can_rename", lambda first, second: second.is_relative_to(workspace))


async def two_requests(workspace, first, between, second):
    async with Run(workspace=workspace, journal=True, on_event=lambda event: None):
        await agent_doing(first).run("One.")
        between()
        await agent_doing(second).run("Two.")


def move_all_into(folder):
    files = [path for path in folder.parent.rglob("*") if path.is_file()]
    folder.mkdir()
    for path in files:
        path.rename(folder / path.name)


@pytest.mark.parametrize("follow_up", ["moves", "deletes", "rewrites"])
async def test_what_the_person_wrote_between_requests_comes_back(workspace, follow_up):
    write(workspace, {"old": "first"})
    mine = {"old": "my edit", "new": "my file", "out/note": "in the run's folder"}
    second = {
        "moves": lambda: move_all_into(workspace / "archive"),
        "deletes": lambda: [(workspace / name).unlink() for name in mine],
        "rewrites": lambda: write(workspace, dict.fromkeys(mine, "the run's")),
    }[follow_up]
    await two_requests(workspace, lambda: write(workspace, {"out/made": "1"}), lambda: write(workspace, mine), second)
    before = state_of(workspace)
    assert is_whole(undo())
    assert texts(workspace) == mine
    assert is_whole(redo())
    assert state_of(workspace) == before


async def test_the_persons_edit_of_the_runs_work_stays_when_a_follow_up_moves_it(workspace):
    write(workspace, {"old": "first"})
    await two_requests(
        workspace,
        lambda: write(workspace, {"old": "second", "made": "new"}),
        lambda: write(workspace, {"old": "my edit", "made": "my other edit"}),
        lambda: move_all_into(workspace / "archive"),
    )
    assert not is_whole(undo())
    assert texts(workspace) == {"archive/old": "my edit", "made": "my other edit"}


async def test_a_file_that_was_made_elsewhere_between_requests_stays(workspace, tmp_path):
    if birth_time(tmp_path) is None:
        pytest.skip("This disk does not record when a file was made.")

    def download():
        time.sleep(0.03)
        write(tmp_path, {"scan": "the only copy"})
        time.sleep(0.03)

    def fetch():
        (tmp_path / "scan").rename(workspace / "scan")
        write(workspace, {"second": "2"})

    await two_requests(workspace, lambda: write(workspace, {"first": "1"}), download, fetch)
    assert not is_whole(undo())
    assert texts(workspace) == {"scan": "the only copy"}


async def test_what_another_runs_undo_brought_back_meanwhile_stays(workspace):
    write(workspace, {"thesis": "mine"})
    first = await run_doing(workspace, (workspace / "thesis").unlink)

    def undo_between_calls(event):
        if isinstance(event, ModelReplied) and texts(workspace) == {"made": "new"}:
            undo(first.run_id)

    async with Run(workspace=workspace, journal=True, on_event=undo_between_calls):
        second = await agent_doing(lambda: write(workspace, {"made": "new"}), lambda: None).run("Go.")
    assert [change.name for change in undo(second.run_id).kept] == ["thesis"]
    assert texts(workspace) == {"thesis": "mine"}


async def test_a_file_that_was_attached_midway_stays_when_the_run_moves_it(workspace):
    def attach():
        write(workspace, {"late": "mine"})
        run._state.journal.note_as_given(["late"])

    async with Run(workspace=workspace, journal=True, on_event=lambda event: None) as run:
        await agent_doing(attach, lambda: move_all_into(workspace / "in")).run("Go.")
    assert not is_whole(undo())
    assert texts(workspace) == {"in/late": "mine"}


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("beneath", [{}, {"usb/NOT MOUNTED": "stub"}])
async def test_nothing_goes_back_into_the_folder_of_a_disk_that_is_away(
    workspace, tmp_path, monkeypatch, is_killed, beneath
):
    write(workspace, {"usb/photo": "mine", "usb/other": "mine too"})
    disks = [usb := SimpleNamespace(mountpoint=f"{workspace}/usb")]
    monkeypatch.setattr("psutil.disk_partitions", lambda **_: disks)
    result = await run_doing(workspace, lambda: (workspace / "usb/photo").rename(workspace / "photo"))
    if is_killed:
        cut_journal(result.run_id, "result")
    (workspace / "usb").rename(tmp_path / "disk")
    (workspace / "usb").mkdir()
    write(workspace, beneath)
    disks.clear()
    with pytest.raises(ConfigError, match=r"unmounted where .*usb/photo"):
        undo()
    assert texts(workspace) == {"photo": "mine"} | beneath
    shutil.rmtree(workspace / "usb")
    (tmp_path / "disk").rename(workspace / "usb")
    disks.append(usb)
    assert is_whole(undo())
    assert texts(workspace) == {"usb/photo": "mine", "usb/other": "mine too"}


async def test_a_forced_undo_goes_on_without_a_disk_that_is_gone(workspace, monkeypatch):
    write(workspace, {"usb/photo": "mine"})
    with monkeypatch.context() as mounted:
        mounted.setattr("psutil.disk_partitions", lambda **_: [SimpleNamespace(mountpoint=f"{workspace}/usb")])
        await run_doing(workspace, (workspace / "usb/photo").unlink)
    assert is_whole(undo(force=True))
    assert texts(workspace) == {"usb/photo": "mine"}


async def test_a_workspace_that_was_a_mount_only_in_a_container_is_undone(workspace, monkeypatch):
    write(workspace, {"a": "old", "b": "old"})
    with monkeypatch.context() as container:
        container.setattr("psutil.disk_partitions", lambda **_: [SimpleNamespace(mountpoint=str(workspace))])
        await run_doing(workspace, (workspace / "a").unlink)
    assert is_whole(undo())
    assert texts(workspace) == {"a": "old", "b": "old"}


async def test_a_new_file_that_goes_along_with_its_folder_is_named(workspace):
    write(workspace, {"node_modules/old": "old"})

    def work():
        (workspace / "node_modules").rename(workspace / "vendor")
        time.sleep(0.05)
        write(workspace, {"vendor/report": "new"})

    await run_doing(workspace, work)
    assert "These were written since, and move along with their folder: vendor/report" in undo().notes
    assert texts(workspace) == {"node_modules/old": "old", "node_modules/report": "new"}


async def test_a_folder_with_a_disk_inside_is_not_set_aside(workspace, monkeypatch):
    await run_doing(workspace, lambda: write(workspace, {".venv/data/photo": "mine"}))
    monkeypatch.setattr("psutil.disk_partitions", lambda **_: [SimpleNamespace(mountpoint=f"{workspace}/.venv/data")])
    assert undo(force=True).failed == {".venv": "a disk is mounted inside it"}
    assert texts(workspace) == {".venv/data/photo": "mine"}


async def test_a_folder_that_the_person_renamed_after_a_kill_stays_renamed(workspace):
    write(workspace, {"photos/a": "mine"})
    cut_journal((await run_doing(workspace, lambda: write(workspace, {"made": "new"}))).run_id, "result")
    time.sleep(0.03)
    (workspace / "photos").rename(workspace / "pictures")
    undo()
    assert texts(workspace) == {"pictures/a": "mine"}


@pytest.mark.parametrize("original", ["deleted", "emptied"])
async def test_what_may_be_made_from_an_unstored_file_is_kept(workspace, monkeypatch, original):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 10)
    write(workspace, {"log": "a very long log", "list": "old"})

    def pack():
        write(workspace, {"log.gz": "packed", "list": "new", "log": ""})
        if original == "deleted":
            (workspace / "log").unlink()

    await run_doing(workspace, pack)
    assert [change.name for change in undo().kept] == ["log.gz"]
    assert texts(workspace)["log.gz"] == "packed"
    assert texts(workspace)["list"] == "old"


async def test_a_copy_stays_while_its_original_does_not_come_back(workspace):
    write(workspace, {"report": "last year's"})
    await run_doing(workspace, lambda: write(workspace, {"old/report": "last year's"}), (workspace / "report").unlink)
    write(workspace, {"report": "this year's"})
    assert not is_whole(undo())
    assert texts(workspace) == {"old/report": "last year's", "report": "this year's"}
    assert is_whole(undo(force=True))
    assert texts(workspace) == {"report": "last year's"}


async def test_a_history_that_was_made_anew_is_named_even_with_the_same_inode(workspace, monkeypatch):
    if lasting_birth_time(workspace) is None:
        pytest.skip("This disk does not record when a folder was made.")
    monkeypatch.setattr(_scan, "state_of", lambda s: (s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, 1))
    write(workspace, {".git/HEAD": "years of history"})
    time.sleep(0.02)
    await run_doing(workspace, lambda: shutil.rmtree(workspace / ".git"), (workspace / ".git").mkdir)
    assert list(undo().failed) == [".git"]


@pytest.fixture
def ordinary_user(monkeypatch):
    read_folder = _scan._read_folder

    def as_an_ordinary_user(path):
        if not Path(path).stat().st_mode & 0o100:
            raise PermissionError
        return read_folder(path)

    monkeypatch.setattr(_scan, "_read_folder", as_an_ordinary_user)


@pytest.mark.usefixtures("ordinary_user")
async def test_a_folder_that_was_closed_since_and_hides_the_runs_work_is_named(workspace):
    write(workspace, {"d/a": "mine"})
    await run_doing(workspace, lambda: write(workspace, {"d/a": "the run's"}))
    (workspace / "d").chmod(0o644)
    assert list(undo().failed) == ["d"]
    (workspace / "d").chmod(0o755)
    assert is_whole(undo())
    assert texts(workspace) == {"d/a": "mine"}


@pytest.mark.usefixtures("ordinary_user")
async def test_a_second_undo_mends_the_inside_of_a_folder_that_the_run_closed(workspace):
    write(workspace, {"d/a": "mine"})
    await run_doing(workspace, (workspace / "d/a").unlink, lambda: (workspace / "d").chmod(0o644))
    assert not is_whole(undo())
    assert is_whole(undo())
    assert texts(workspace) == {"d/a": "mine"}


@pytest.mark.usefixtures("home_on_another_disk")
async def test_a_slot_that_is_its_own_home_copy_keeps_its_name(workspace, monkeypatch):
    monkeypatch.setattr(moves.MoveLog, "home_copy_of", lambda log, move: move.slot and log.slot_of(move))
    await run_doing(workspace, lambda: write(workspace, {"a": "made"}))
    assert is_whole(undo()) and is_whole(redo())
    assert texts(workspace) == {"a": "made"}


@pytest.mark.usefixtures("home_on_another_disk")
async def test_what_was_set_aside_in_the_workspace_outlives_a_cleaning_of_it(workspace):
    write(workspace, {"edited": "first"})
    await run_doing(workspace, lambda: write(workspace, {"edited": "second", "out/report": "made", ".git/HEAD": "new"}))
    write(workspace, {"edited": "a day's work"})
    before = state_of(workspace)
    undo(force=True)
    shutil.rmtree(workspace / ".surehand")
    assert is_whole(redo())
    assert state_of(workspace) == before


@pytest.mark.usefixtures("home_on_another_disk")
async def test_git_clean_spares_the_files_of_an_unfinished_undo(workspace, monkeypatch):
    if not shutil.which("git"):
        missing("git")
    write(workspace, {"a": "1"})
    await run_doing(workspace, lambda: move_all_into(workspace / "sorted"))
    kill_midway(monkeypatch)
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    subprocess.run(["git", "clean", "-xfdq"], cwd=workspace, check=True)
    assert is_whole(undo())
    assert (workspace / "a").read_text() == "1"


@pytest.mark.usefixtures("home_on_another_disk")
async def test_what_the_home_has_no_room_for_is_named(workspace, monkeypatch):
    await run_doing(workspace, lambda: write(workspace, {"small": "1", "large": "1" * 100}))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    assert undo().notes[-1].startswith("large could not be copied to")


@pytest.mark.usefixtures("home_on_another_disk")
async def test_a_finished_undo_names_what_was_deleted_while_it_was_cut_short(workspace, monkeypatch):
    write(workspace, {"a": "1", "b": "2"})
    await run_doing(workspace, lambda: move_all_into(workspace / "sorted"))
    kill_midway(monkeypatch)
    shutil.rmtree(workspace / ".surehand")
    assert sorted(undo().failed) == ["a", "b"]
    assert is_whole(undo())
    assert texts(workspace) == {"a": "1", "b": "2"}


def kill_midway(monkeypatch, action=undo, before="_put_in"):
    """By default, with its files in their slots."""
    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(f"surehand.undo._playback.{before}", Mock(side_effect=Killed))
        action()


async def test_what_undo_restored_is_still_the_runs_after_a_redo_is_taken_back(workspace, monkeypatch):
    await two_requests(workspace, lambda: write(workspace, {"n": "1"}), list, lambda: write(workspace, {"n": "2"}))
    time.sleep(0.05)
    undo(follow_up=True)
    time.sleep(0.05)
    kill_midway(monkeypatch, redo)
    undo()
    assert is_whole(undo())
    assert texts(workspace) == {}


@pytest.mark.usefixtures("home_on_another_disk")
async def test_a_home_copy_is_renewed_after_a_change_that_keeps_size_and_time(workspace, monkeypatch):
    await run_doing(workspace, lambda: write(workspace, {".git/refs/main": "one"}))
    undo(force=True)
    kill_midway(monkeypatch, redo, before="_set_attributes")
    write(workspace, {".git/refs/main": "two"})
    undo()
    shutil.rmtree(workspace / ".surehand")
    assert is_whole(redo())
    assert texts(workspace) == {".git/refs/main": "two"}


async def test_a_redo_can_be_given_again_once_the_way_is_clear(workspace):
    await run_doing(workspace, lambda: write(workspace, {"out/report": "the run's"}))
    undo()
    write(workspace, {"out/report": "mine"})
    assert not is_whole(redo())
    (workspace / "out/report").rename(workspace / "mine")
    assert is_whole(redo())
    assert texts(workspace) == {"out/report": "the run's", "mine": "mine"}
    with pytest.raises(ConfigError, match="none to take back"):
        redo()


@pytest.mark.parametrize("leaves_a_link", [False, True])
async def test_a_moved_workspace_is_named_once(workspace, product, tmp_path, leaves_a_link):
    write(workspace, {"a": "first"})
    await run_doing(workspace, lambda: write(workspace, {"a": "second"}))
    moved = workspace.rename(tmp_path / "moved")
    if leaves_a_link:
        workspace.symlink_to(moved)
    with pytest.raises(ConfigError, match="name it with --workspace"):
        undo()
    assert product.run("undo", "last", "--yes", "--workspace", moved).code == 0
    assert texts(moved) == {"a": "first"}
    assert is_whole(redo())
    assert texts(moved) == {"a": "second"}


async def test_an_undo_leaves_a_run_in_the_workspace_that_it_was_resumed_in(workspace, tmp_path):
    run_id = (await run_doing(workspace, lambda: write(workspace, {"a": "made"}))).run_id
    moved = workspace.rename(tmp_path / "moved")
    async with Run(resume=run_id, workspace=moved):
        await agent_doing(lambda: write(moved, {"b": "made too"})).run("More.")
    workspace.mkdir()
    assert is_whole(undo())
    assert is_whole(redo())
    assert texts(moved) == {"a": "made", "b": "made too"}
    assert texts(workspace) == {}


async def test_a_change_of_case_is_undone_on_a_disk_that_ignores_case(workspace, monkeypatch):
    write(workspace, {"IMG.JPG": "photo"})
    await run_doing(workspace, lambda: (workspace / "IMG.JPG").rename(workspace / "img.jpg"))
    lexists = os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda p: lexists(p) or lexists(Path(p).with_name(Path(p).name.lower())))
    assert is_whole(undo())
    assert texts(workspace) == {"IMG.JPG": "photo"}


@pytest.mark.parametrize("deletes_first", [False, True])
async def test_a_copy_of_a_lookalike_does_not_pass_for_an_unstored_file(workspace, monkeypatch, deletes_first):
    if deletes_first and birth_time(workspace) is None:
        pytest.skip("This disk does not record when a file was made.")
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 3)
    write(workspace, shards := {"a/shard": "first", "b/shard": "other"})
    for name in shards:
        os.utime(workspace / name, (1e9, 1e9))
    actions = [lambda: shutil.copy2(workspace / "b/shard", workspace), (workspace / "a/shard").unlink]
    await run_doing(workspace, *(reversed(actions) if deletes_first else actions))
    assert "a/shard" in undo().failed
    assert "a/shard" not in texts(workspace)


async def test_a_file_that_root_restores_for_another_user_keeps_its_whole_mode(workspace):
    if not hasattr(os, "geteuid") or os.geteuid():
        pytest.skip("Only root can give a file away.")
    write(workspace, {"tool": "first"})
    os.chown(workspace / "tool", 1000, 1000)
    (workspace / "tool").chmod(0o2755)
    before = state_of(workspace)
    await run_doing(workspace, lambda: write(workspace, {"tool": "second"}))
    assert is_whole(undo())
    assert state_of(workspace) == before


async def test_the_advice_after_undoing_a_follow_up_spares_the_request_before(workspace, product):
    await two_requests(workspace, lambda: write(workspace, {"a": "1"}), Mock(), lambda: write(workspace, {"b": "2"}))
    write(workspace, {"b": "edited"})
    assert "--redo and then --follow-up --force" in product.run("undo", "last", "--yes", "--follow-up").err
    redo()
    assert is_whole(undo(force=True, follow_up=True))
    assert texts(workspace) == {"a": "1"}


@pytest.mark.parametrize("wrong", ["empty", "unrelated", "parent"])
async def test_a_folder_that_is_not_the_moved_workspace_is_refused(workspace, tmp_path, wrong):
    write(workspace, mine := {"a": "first", "b": "mine", "LICENSE": "MIT"})
    journal = find_run((await run_doing(workspace, lambda: write(workspace, {"a": "second"}))).run_id)
    write(tmp_path / "unrelated", {"a": "other", "LICENSE": "MIT"})
    (tmp_path / "empty").mkdir()
    (tmp_path / "parent").mkdir()
    moved, records = workspace.rename(tmp_path / "parent/moved"), journal.read_bytes()
    with pytest.raises(ConfigError, match="does not look like the workspace"):
        undo(workspace=tmp_path / wrong)
    assert journal.read_bytes() == records
    assert is_whole(undo(workspace=moved))
    assert texts(moved) == mine


async def test_a_copy_that_was_named_by_mistake_gives_way_after_a_redo(workspace, tmp_path):
    await run_doing(workspace, lambda: write(workspace, {"a": "made"}))
    copy, moved = shutil.copytree(workspace, tmp_path / "copy"), workspace.rename(tmp_path / "moved")
    undo(workspace=copy)
    with pytest.raises(ConfigError, match="Take that back first"):
        undo(workspace=moved)
    redo()
    assert is_whole(undo(workspace=moved))
    assert texts(moved) == {}
    assert texts(copy) == {"a": "made"}


async def test_an_undo_that_was_cut_short_is_finished_in_the_moved_workspace(workspace, tmp_path, monkeypatch):
    write(workspace, {"a": "1"})
    await run_doing(workspace, lambda: move_all_into(workspace / "sorted"))
    kill_midway(monkeypatch)
    assert is_whole(undo(workspace=workspace.rename(tmp_path / "moved")))
    assert texts(tmp_path / "moved") == {"a": "1"}


async def test_a_redo_on_another_disk_is_refused_with_advice_that_works(workspace, tmp_path, monkeypatch):
    write(workspace, {"a": "first"})
    await run_doing(workspace, lambda: write(workspace, {"a": "second"}))
    undo()
    far = shutil.copytree(workspace, tmp_path / "far")
    shutil.rmtree(workspace)
    monkeypatch.setattr(moves, "can_rename", lambda first, second: not first.is_relative_to(far))
    with pytest.raises(ConfigError, match="Move the workspace back to that disk"):
        redo(workspace=far)
    shutil.copytree(far, workspace)
    assert is_whole(redo())
    assert texts(workspace) == {"a": "second"}


@pytest.mark.parametrize(("later", "kept"), [("a", {"old", "old/a"}), ("old/notes", {"old"})])
async def test_a_renamed_folder_does_not_carry_the_persons_files_away(workspace, later, kept):
    if birth_time(workspace) is None:
        pytest.skip("This disk does not record when a file was made.")
    write(workspace, start := {".venv/python": "installed", "a": "mine"})
    time.sleep(0.03)
    old = workspace / "old"
    await run_doing(workspace, lambda: (workspace / ".venv").rename(old), lambda: (workspace / "a").rename(old / "a"))
    write(workspace, {later: "later"})
    before = state_of(workspace)
    assert {change.moved_from for change in undo().kept} - {None} == kept
    assert kept | {later} <= state_of(workspace).keys()
    assert is_whole(redo())
    assert state_of(workspace) == before
    assert is_whole(undo(force=True))
    assert texts(workspace) == start | ({} if later == "a" else {".venv/notes": "later"})


async def test_the_persons_edit_between_two_of_the_runs_comes_back_with_follow_up(workspace):
    write(workspace, {"a": "original"})
    await two_requests(workspace, *(partial(write, workspace, {"a": text}) for text in ("first", "mine", "second")))
    assert not is_whole(undo())
    assert texts(workspace) == {"a": "second"}
    redo()
    assert is_whole(undo(force=True))
    assert texts(workspace) == {"a": "original"}
    redo()
    assert is_whole(undo(follow_up=True))
    assert texts(workspace) == {"a": "mine"}


async def test_what_a_redo_left_set_aside_is_still_named_after_another_undo_and_redo(workspace):
    await run_doing(workspace, partial(write, workspace, {"a": "the run's", "b": "b"}))
    undo()
    write(workspace, {"a": "mine"})
    assert not is_whole(redo())
    for report in (undo(), redo()):
        [place] = [note.partition(": ")[2] for note in report.notes if note.startswith("An earlier redo")]
        assert Path(place).read_text() == "the run's"


@pytest.mark.parametrize("force", [False, True])
async def test_a_link_that_leads_to_the_home_stays_so_that_the_undo_can_be_taken_back(workspace, monkeypatch, force):
    write(workspace, {"a": "mine", "data/b": "mine too"})
    monkeypatch.setenv("SUREHAND_HOME", str(workspace / "data/home"))

    def move_and_link():
        (workspace / "a").unlink()
        (workspace / "data").rename(workspace / "archive")
        (workspace / "data").symlink_to("archive")

    await run_doing(workspace, move_and_link)
    assert undo(force=force).failed["data"] == "SUREHAND_HOME is reached through it"
    assert (workspace / "a").read_text() == "mine" and (workspace / "data/b").read_text() == "mine too"
    assert is_whole(redo())
    assert not (workspace / "a").exists()


async def test_a_file_that_is_only_named_like_one_held_by_the_disk_comes_back(workspace):
    write(workspace, start := {".nfs0000000000000001": "copied from a server"})
    await run_doing(workspace, (workspace / ".nfs0000000000000001").unlink)
    assert is_whole(undo())
    assert texts(workspace) == start
