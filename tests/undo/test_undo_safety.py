"""What undo does with moves, with what no snapshot saw, with other runs and with a damaged store."""

import asyncio
import itertools
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from product import FIXTURES
from undoing import (
    Killed,
    agent_doing,
    cut_journal,
    is_whole,
    killed_after,
    redo,
    run_doing,
    state_of,
    texts,
    undo,
    write,
)

from surehand._scan import birth_time
from surehand.exceptions import ConfigError
from surehand.journal._file import JournalFile, find_run, read_records
from surehand.journal._past import Past
from surehand.run import Run
from surehand.session import StoredRun, delete_runs
from surehand.snapshots import _snapshots as snapshots
from surehand.snapshots import damaged_stores, with_store
from surehand.snapshots._damaged import set_aside
from surehand.snapshots._packing import digest_of
from surehand.snapshots._snapshots import Snapshots, forget_runs
from surehand.snapshots._store import store_path
from surehand.undo import _playback, undo_folder


def in_the_store(statement):
    with closing(sqlite3.connect(store_path())) as store, store:
        return store.execute(statement).fetchall()


@pytest.mark.parametrize("last_record", ["snapshot", "result", "call"])
async def test_what_was_moved_is_moved_back_even_if_it_was_never_stored(workspace, monkeypatch, last_record):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 5)
    write(workspace, {"a.jpg": "large photo", "b.jpg": "small", ".git/HEAD": "history"})
    before, inode = state_of(workspace), (workspace / "b.jpg").stat().st_ino

    def sort_them():
        time.sleep(0.02)
        (workspace / "2024").mkdir()
        for name in ("a.jpg", "b.jpg", ".git"):
            (workspace / name).rename(workspace / "2024" / f"{name}.old")

    cut_journal((await run_doing(workspace, sort_them)).run_id, last_record)
    assert is_whole(undo())
    assert state_of(workspace) == before
    assert (workspace / "b.jpg").stat().st_ino == inode


async def test_what_may_be_the_only_copy_stays_even_when_forced(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 5)
    write(workspace, {"film": "a long film", "list": "old"})
    time.sleep(0.05)

    def rework():
        (workspace / "film").rename(workspace / "cut")
        write(workspace, {"cut": "a long film, with credits", "note": "new", "list": "new"})

    await run_doing(workspace, rework)
    assert sorted(undo(force=True).failed) == ["cut", "film"]
    assert texts(workspace) == {"cut": "a long film, with credits", "list": "old"}


async def test_a_file_from_outside_stays_but_an_unpacked_one_goes(workspace, tmp_path):
    write(tmp_path, {"downloads/scans/a": "the only copy", "downloads/scans/b": "", "downloads/packed": "a copy"})
    write(workspace, {"blank": ""})
    (tmp_path / "downloads/scans/empty").mkdir()
    if birth_time(tmp_path) is None:
        pytest.skip("This disk does not record when a file was made.")
    time.sleep(0.05)

    def fetch():
        (tmp_path / "downloads/scans").rename(workspace / "scans")
        shutil.copy2(tmp_path / "downloads/packed", workspace)

    await run_doing(workspace, fetch)
    assert [change.name for change in undo().kept] == ["scans/a", "scans/b", "scans/empty"]
    assert texts(workspace) == {"blank": "", "scans/a": "the only copy", "scans/b": ""}


async def test_unseen_folders_are_named_and_a_new_cache_goes_quietly(workspace):
    write(workspace, {"node_modules/x": "old"})
    await run_doing(
        workspace, lambda: write(workspace, {"node_modules/x": "new", ".git/a": "1", "p/__pycache__/a": "2"})
    )
    report = undo()
    assert [change.name for change in report.kept] == [".git"]
    assert "Not looked into, so what is in them stays as it is: node_modules" in report.notes
    assert texts(workspace) == {"node_modules/x": "new", ".git/a": "1"}


async def test_with_no_snapshot_from_the_start_nothing_is_undone(workspace):
    store_path().mkdir(parents=True)
    await run_doing(workspace, store_path().rmdir, lambda: write(workspace, {"a": "new"}))
    with pytest.raises(ConfigError, match="no snapshot before it began"):
        undo()


async def test_what_was_set_aside_outlives_the_store_and_the_run(workspace, product, tmp_path):
    run_id = (await run_doing(workspace, lambda: write(workspace, {"report": "made"}))).run_id
    undo()
    store_path().unlink()
    assert is_whole(redo())
    assert texts(workspace) == {"report": "made"}
    (workspace / "report").unlink()
    second = await run_doing(workspace, lambda: write(workspace, {"other": "made too"}))
    undo()
    assert product.run("runs", "--prune", 0).err.count("was kept, since it was undone") == 2
    assert "What undo set aside stays in" in product.run("runs", "--delete", second.run_id).err
    assert [path.read_text() for path in (tmp_path / "home/undo").rglob("other")] == ["made too"]
    shutil.rmtree(tmp_path / "home/undo" / run_id)
    assert "Deleted 1 run" in product.run("runs", "--prune", 0).err


async def test_a_redo_keeps_what_was_written_since_the_undo(workspace):
    write(workspace, {"edited": "first"})
    await run_doing(workspace, lambda: write(workspace, {"edited": "the run's", "new": "the run's"}))
    undo()
    write(workspace, {"edited": "mine", "new": "mine too"})
    assert len(redo().kept) == 2
    assert texts(workspace) == {"edited": "mine", "new": "mine too"}
    report = redo(force=True)
    assert texts(workspace) == {"edited": "the run's", "new": "the run's"}
    folders = [Path(note.rpartition(" is in ")[2]) for note in report.notes]
    assert sorted(text for folder in folders for text in texts(folder).values()) == ["mine", "mine too"]


async def test_a_half_undone_run_is_neither_resumed_nor_deleted(workspace, product):
    files = {str(number): str(number) for number in range(40)}
    run_id = (await run_doing(workspace, lambda: write(workspace, files))).run_id
    with killed_after(40):
        undo()
    assert 0 < len(texts(workspace)) < 40
    with pytest.raises(ConfigError, match="was cut short"):
        async with Run(resume=run_id):
            pass
    assert "so it was kept" in product.run("runs", "--delete", run_id).err
    assert is_whole(redo())
    assert texts(workspace) == files


async def half_undone(workspace):
    write(workspace, {f"old/{number}": str(number) for number in range(40)})
    run_id = (await run_doing(workspace, lambda: (workspace / "old").rename(workspace / "new"))).run_id
    real_move, moves = _playback._move, itertools.count()

    def move(*places, **options):
        if next(moves) == 20:
            raise Killed
        real_move(*places, **options)

    with patch.object(_playback, "_move", move), pytest.raises(Killed):
        undo()
    assert len(texts(workspace)) == 20
    return run_id


async def test_another_run_is_warned_of_a_half_undone_workspace(workspace, tmp_path):
    run_id = await half_undone(workspace)
    [warning] = (await run_doing(workspace)).warnings
    assert f"surehand undo {run_id}" in warning
    assert not (await run_doing(tmp_path / "elsewhere")).warnings
    assert is_whole(undo(run_id))
    assert not (await run_doing(workspace)).warnings


async def test_an_undo_that_was_finished_during_another_run_is_not_that_runs_work(workspace):
    run_id = await half_undone(workspace)
    os.utime(find_run(run_id), (0, 0))
    agent = agent_doing(lambda: write(workspace, {"made": "new"}))
    ask = agent.llm.ask_tool

    async def ask_after_an_undo(**request):
        if (workspace / "made").exists() and (workspace / "new").exists():
            await asyncio.to_thread(undo, run_id)
        return await ask(**request)

    agent.llm.ask_tool = ask_after_an_undo
    async with Run(workspace=workspace, journal=True, on_event=lambda event: None):
        result = await agent.run("Go.")
    undo(result.run_id)
    assert texts(workspace) == {f"old/{number}": str(number) for number in range(40)}


async def test_a_half_undone_run_with_a_damaged_journal_is_not_deleted(workspace, tmp_path):
    run = StoredRun.find(await half_undone(workspace))
    run.path.write_bytes(run.path.read_bytes().replace(b"Go.", b"No."))
    assert "--recover" in delete_runs([run])[0]
    assert max(len(texts(copy)) for copy in run.recover(tmp_path / "recovered")) == 40
    shutil.rmtree(undo_folder(run.id))
    delete_runs([run])
    assert not run.exists


async def test_follow_ups_are_undone_one_by_one_and_come_back_in_order(workspace):
    async with Run(workspace=workspace, journal=True):
        for name in ("one", "two", "three"):
            await agent_doing(lambda name=name: write(workspace, {name: name, "last": name})).run(name)
    undo(follow_up=True)
    assert texts(workspace) == {"one": "one", "two": "two", "last": "two"}
    assert Past.read(find_run("last")).main.request == "two"
    undo(follow_up=True)
    assert texts(workspace) == {"one": "one", "last": "one"}
    with pytest.raises(ConfigError, match="no follow-up"):
        undo(follow_up=True)
    assert is_whole(undo())
    assert texts(workspace) == {}
    for last in ("one", "two", "three"):
        assert is_whole(redo())
        assert texts(workspace)["last"] == last
    with pytest.raises(ConfigError, match="none to take back"):
        redo()


async def test_an_edit_between_two_requests_is_still_the_persons_after_the_follow_up_is_undone(workspace):
    async with Run(workspace=workspace, journal=True):
        await agent_doing(lambda: write(workspace, {"a": "first"})).run("One.")
        write(workspace, {"a": "mine"})
        await agent_doing(lambda: write(workspace, {"a": "second"})).run("Two.")
    assert is_whole(undo(follow_up=True))
    assert not is_whole(undo())
    assert texts(workspace) == {"a": "mine"}


async def test_what_the_person_moved_after_a_kill_between_calls_stays_moved(workspace):
    write(workspace, {"a": "mine"})
    cut_journal((await run_doing(workspace, lambda: write(workspace, {"made": "new"}))).run_id, "result")
    time.sleep(0.03)
    (workspace / "a").rename(workspace / "b")
    undo()
    assert texts(workspace) == {"b": "mine"}


@pytest.mark.parametrize("folder", [".", "inner"])
async def test_two_runs_in_one_workspace_are_warned_and_each_undoes_its_own(workspace, folder):
    (theirs := workspace / folder).mkdir(exist_ok=True)
    write(theirs, {"old": "old"})

    async def second_run():
        await asyncio.sleep(0.05)
        return await run_doing(theirs, lambda: write(theirs, {"b": "b"}), (theirs / "old").unlink)

    results = []
    first = await run_doing(
        workspace,
        lambda: write(workspace, {"a": "a"}),
        lambda: asyncio.to_thread(in_a_new_context, second_run, results),
    )
    assert results[0].run_id in first.warnings[0]
    assert first.run_id in results[0].warnings[0]
    assert not is_whole(undo(first.run_id))
    assert list(texts(workspace).values()) == ["b"]
    assert not (await run_doing(workspace)).warnings


def in_a_new_context(job, results):
    thread = threading.Thread(target=lambda: results.append(asyncio.run(job())))
    thread.start()
    thread.join()


def test_a_snapshot_that_is_reading_files_holds_up_no_other(workspace, tmp_path, monkeypatch):
    write(tmp_path, {"workspace/first": "1", "workspace/slow": "slow", "other/quick": "quick"})
    taken = []

    def meanwhile(data):
        if data == b"slow":
            taken.append(Snapshots("other", tmp_path / "other").take()[0])
            forget_runs(["gone"])  # which sweeps away "first", since no snapshot names it yet

    monkeypatch.setattr("surehand.snapshots._store._BATCH_ROWS", 1)
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: not taken and meanwhile(data))
    slow = Snapshots("slow", workspace)
    listing = slow.listing(slow.take()[0])
    assert list(slow.listing(taken[0])) == ["quick"]
    assert slow.content(listing["first"].content) == b"1"


async def test_a_store_with_a_damaged_schema_is_set_aside(workspace):
    await run_doing(workspace, lambda: write(workspace, {"a": "first"}))
    store_path().write_bytes(store_path().read_bytes().replace(b"CREATE TABLE kept", b"CREATE \xcbABLE kept"))
    await run_doing(workspace, lambda: write(workspace, {"a": "second"}))
    assert len(damaged_stores()) == 1
    assert is_whole(undo())
    assert texts(workspace) == {"a": "first"}


def point_the_index_at_another_row(content, other):
    with closing(sqlite3.connect(store_path())) as store:
        rows = dict(store.execute("SELECT digest, rowid FROM contents"))
    key, stored = digest_of(content).encode(), store_path().read_bytes()
    entry = key + bytes([rows[digest_of(content)]])
    assert stored.count(entry) == 1
    store_path().write_bytes(stored.replace(entry, key + bytes([rows[digest_of(other)]])))


async def test_a_damaged_index_costs_no_content(workspace):
    write(workspace, {"0": "", "a": "the first", "b": "the second"})
    await run_doing(workspace, (workspace / "a").unlink, (workspace / "b").unlink)
    point_the_index_at_another_row(b"the first", b"the second")
    assert is_whole(undo())
    assert texts(workspace) == {"0": "", "a": "the first", "b": "the second"}


async def test_forgetting_a_run_through_a_damaged_index_leaves_another_runs_content(workspace):
    write(workspace, {"0": "", "a": "the first"})
    first = (await run_doing(workspace, (workspace / "a").unlink)).run_id
    write(workspace, {"b": "the second"})
    await run_doing(workspace, (workspace / "b").unlink)
    point_the_index_at_another_row(b"the first", b"the second")
    forget_runs([first])
    assert is_whole(undo())
    assert texts(workspace) == {"0": "", "b": "the second"}


@pytest.mark.parametrize("damage", ["UPDATE contents SET data = x'00'", "DELETE FROM contents"])
async def test_what_a_damaged_listing_named_is_not_swept_away(workspace, damage):
    write(workspace, {"a": "the only copy"})
    await run_doing(workspace, (workspace / "a").unlink)
    in_the_store(f"{damage} WHERE digest IN (SELECT listing FROM kept)")
    forget_runs([])
    assert digest_of(b"the only copy").encode() in damaged_stores()[0].read_bytes()


SNAPSHOT_THAT_WAITS = """
from surehand.snapshots import with_store

def work(store):
    print("open", flush=True)
    input()
    return store.keep("other", None, {})

print(with_store(work))
"""


async def test_a_store_that_is_set_aside_while_another_process_has_it_open_stays_whole(workspace):
    write(workspace, {"photo": "the only copy"})
    await run_doing(workspace, (workspace / "photo").unlink)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SNAPSHOT_THAT_WAITS], **pipes) as other:
        assert other.stdout.readline() == "open\n"
        before = store_path().read_bytes()
        set_aside(store_path(), store_path().stat().st_ino)
        with closing(sqlite3.connect(store_path(), isolation_level=None)) as new:
            new.executescript("PRAGMA synchronous = OFF; BEGIN IMMEDIATE; CREATE TABLE filling (x)")
            print(file=other.stdin, flush=True)
            time.sleep(0.5)  # the new store's journal is there meanwhile
        digest = other.communicate("\n")[0].split()[-1]
    assert [each.read_bytes() for each in damaged_stores()] == [before]
    assert in_the_store("SELECT run, listing FROM kept") == [("other", digest)]
    assert is_whole(undo())
    assert texts(workspace) == {"photo": "the only copy"}


def test_a_store_is_not_set_aside_in_the_middle_of_a_write():
    def write_slowly(store):
        with store._db.writing():
            mover = threading.Thread(target=set_aside, args=[store_path(), store_path().stat().st_ino])
            mover.start()
            mover.join(0.2)
            assert not damaged_stores()
        mover.join()

    with_store(write_slowly)
    assert len(damaged_stores()) == 1


async def test_a_damaged_content_is_kept_for_whoever_can_mend_it(workspace):
    write(workspace, {"a": "text"})
    await run_doing(workspace, (workspace / "a").unlink)
    in_the_store(f"UPDATE contents SET data = 'most of it' WHERE digest = '{digest_of(b'text')}'")
    before, report = store_path().read_bytes(), undo()
    assert list(report.failed) == ["a"] and str(damaged_stores()[0]) in str(report.notes)
    assert damaged_stores()[0].read_bytes() == before


@pytest.mark.parametrize("quickly_checked", [0, 10**9])
async def test_undo_writes_nothing_to_a_store_whose_structure_is_damaged(workspace, monkeypatch, quickly_checked):
    monkeypatch.setattr("surehand.snapshots._store._QUICKLY_CHECKED_BYTES", quickly_checked)
    await run_doing(workspace, lambda: write(workspace, {"a": "text"}))
    assert is_whole(undo()) and is_whole(redo()) and not damaged_stores()
    in_the_store("INSERT INTO contents VALUES ('filler', randomblob(100000))")
    stored = bytearray(store_path().read_bytes())
    stored[28:32] = (int.from_bytes(stored[28:32]) - 10).to_bytes(4)  # the number of pages
    store_path().write_bytes(stored)
    assert is_whole(undo())
    assert damaged_stores()[0].read_bytes() == stored


@pytest.mark.parametrize(("at", "value"), [(47, 9), (63, 1)])
async def test_a_store_with_a_damaged_header_is_set_aside(workspace, at, value):
    await run_doing(workspace, lambda: write(workspace, {"a": "first"}))
    stored = bytearray(store_path().read_bytes())
    stored[at] = value
    store_path().write_bytes(stored)
    await run_doing(workspace, lambda: write(workspace, {"a": "second"}))
    assert len(damaged_stores()) == 1 and is_whole(undo())


async def test_with_no_birth_times_a_lookalike_that_got_a_files_inode_is_not_taken_for_it(workspace, monkeypatch):
    monkeypatch.setattr("surehand.snapshots._snapshots.MAX_FILE_BYTES", 1)
    monkeypatch.setattr("surehand.undo._plan.birth_time", lambda path: None)

    def copy_the_second_into_the_firsts_inode():
        (workspace / "1").rename(workspace / "copy-of-2")
        shutil.copy2(workspace / "2", workspace / "copy-of-2")

    write(workspace, {"1": "one", "2": "two"})
    for name in "12":
        os.utime(workspace / name, (1, 1))
    await run_doing(workspace, copy_the_second_into_the_firsts_inode)
    assert "1" in undo().failed and not (workspace / "1").exists()


async def test_a_lookalike_in_an_unstored_files_own_place_is_not_taken_for_it(workspace, monkeypatch):
    def back_up_and_replace():
        shutil.copy2(workspace / "1", workspace / "backup")
        Path(shutil.copy2(workspace / "2", workspace / "draft")).replace(workspace / "1")

    monkeypatch.setattr("surehand.snapshots._snapshots.MAX_FILE_BYTES", 1)
    write(workspace, {"1": "one", "2": "two"})
    for name in "12":
        os.utime(workspace / name, (1, 1))
    await run_doing(workspace, back_up_and_replace)
    assert "1" in undo().failed
    assert (workspace / "backup").read_text() == "one"


async def test_an_unstored_files_copy_is_moved_back_though_it_got_another_files_inode(workspace, monkeypatch):
    monkeypatch.setattr("surehand.snapshots._snapshots.MAX_FILE_BYTES", 3)

    def copy_and_delete():
        (workspace / "sorted").mkdir()
        (workspace / "old").rename(workspace / "sorted/photo")
        shutil.copy2(workspace / "photo", workspace / "sorted/photo")
        (workspace / "photo").unlink()

    write(workspace, before := {"old": "1", "photo": "large"})
    await run_doing(workspace, copy_and_delete)
    assert is_whole(undo()) and texts(workspace) == before


async def test_a_truncated_store_is_set_aside_and_what_is_whole_in_it_is_still_used(workspace):
    write(workspace, {"a": "first"})
    run_id = (await run_doing(workspace, lambda: write(workspace, {"a": "second"}))).run_id
    in_the_store("INSERT INTO contents VALUES ('filler', randomblob(100000))")
    os.truncate(store_path(), store_path().stat().st_size - 50_000)
    await run_doing(workspace, lambda: write(workspace, {"b": "new"}))
    assert len(damaged_stores()) == 1
    assert is_whole(undo())
    assert is_whole(undo(run_id))
    assert texts(workspace) == {"a": "first"}


async def test_an_empty_journal_is_named(workspace):
    find_run((await run_doing(workspace)).run_id).write_bytes(b"")
    with pytest.raises(ConfigError, match="is empty"):
        undo()


@pytest.mark.parametrize(("setting", "expires"), [("", True), ("keep_days = 60", False), ("keep_days = 0", False)])
async def test_old_snapshots_expire_and_their_journal_stays(workspace, configure, setting, expires):
    configure(f"[undo]\n{setting}")
    write(workspace, {"a": "first"})
    old = (await run_doing(workspace, lambda: write(workspace, {"a": "second"}))).run_id
    in_the_store("UPDATE kept SET taken = taken - 40 * 86400")
    await run_doing(workspace, lambda: write(workspace, {"a": "third"}))
    assert is_whole(undo())
    assert Past.read(find_run(old)).main.outcome.status == "success"
    if expires:
        with pytest.raises(ConfigError, match="it has expired"):
            undo(old)
    else:
        assert is_whole(undo(old))
    assert texts(workspace) == {"a": "second" if expires else "first"}


async def test_another_projects_setting_does_not_shorten_a_runs_time(workspace, configure):
    write(workspace, {"thesis": "the only copy"})
    configure("[undo]\nkeep_days = 0")
    old = (await run_doing(workspace, (workspace / "thesis").unlink)).run_id
    in_the_store("UPDATE kept SET taken = taken - 40 * 86400")
    configure("[undo]\nkeep_days = 1")
    await run_doing(workspace)
    assert is_whole(undo(old))
    assert texts(workspace) == {"thesis": "the only copy"}


def load_undone_run(version, workspace, tmp_path):
    shutil.copytree(FIXTURES / f"undone-run-format-{version}", tmp_path, dirs_exist_ok=True)
    records = read_records(path := find_run("last"))[0]
    path.unlink()
    with closing(JournalFile(path)) as journal:
        for record in records:
            if "workspace" in record:
                record["workspace"] = str(workspace)
            journal.append({name: value for name, value in record.items() if name != "crc"})
    return path.stem


async def test_an_undo_by_the_first_release_never_expires(workspace, tmp_path):
    run_id = load_undone_run(1, workspace, tmp_path)
    await run_doing(workspace)
    in_the_store("UPDATE kept SET taken = taken - 40 * 86400")
    await run_doing(workspace)
    assert is_whole(redo(run_id))
    assert texts(workspace)["made.txt"] == "made\n"


def test_an_undo_by_the_first_release_is_deleted_only_by_name(workspace, tmp_path):
    run = StoredRun.find(load_undone_run(1, workspace, tmp_path))
    assert f"runs --delete {run.id}" in delete_runs([run], are_pruned=True)[0]
    assert is_whole(redo())
    assert texts(workspace)["made.txt"] == "made\n"
    assert delete_runs([run])[0].startswith("Deleted 1 run.")


def test_the_redo_of_an_undo_by_the_first_release_can_be_forced_afterwards(workspace, tmp_path):
    load_undone_run(1, workspace, tmp_path)
    write(workspace, {"edited.txt": "mine"})
    assert not is_whole(redo())
    assert is_whole(redo(force=True))
    assert texts(workspace)["edited.txt"] == "second\n"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_undo_is_taken_back_and_done_again(workspace, tmp_path, version):
    load_undone_run(version, workspace, tmp_path)
    assert is_whole(redo(force=True))  # a checkout has modification times of its own
    assert texts(workspace) == {"edited.txt": "second\n", "made.txt": "made\n", "new.txt": "moved\n"}
    assert is_whole(undo(force=True))
    assert texts(workspace) == {"edited.txt": "first\n", "old.txt": "moved\n"}


async def test_an_old_journal_is_not_put_beside_a_database_that_has_changed(workspace):
    with closing(sqlite3.connect(workspace / "d.db")) as database:
        database.execute("CREATE TABLE rows (n)")
    await run_doing(workspace, lambda: write(workspace, {"d.db-wal": "old"}))
    pair = state_of(workspace)
    assert is_whole(undo())
    write(workspace, {"d.db": "with the person's rows"})
    assert not is_whole(redo())
    assert not (workspace / "d.db-wal").exists()
    assert is_whole(redo(force=True))
    assert state_of(workspace) == pair


async def test_a_database_is_not_restored_under_the_persons_newer_journal(workspace):
    def execute(statement):
        with closing(sqlite3.connect(workspace / "d.db", isolation_level=None)) as database:
            database.execute("PRAGMA journal_mode = WAL")
            return database.execute(statement).fetchall()

    execute("CREATE TABLE rows (n)")
    await run_doing(workspace, lambda: execute("INSERT INTO rows VALUES ('agent')"))
    with closing(sqlite3.connect(workspace / "d.db", isolation_level=None)) as own:
        own.execute("INSERT INTO rows VALUES ('mine')")
        as_after_a_crash = {path: path.read_bytes() for path in workspace.glob("d.db*")}
    for path, data in as_after_a_crash.items():
        path.write_bytes(data)
    assert "d.db" in [change.name for change in undo().kept]
    assert execute("SELECT n FROM rows") == [("agent",), ("mine",)]


async def test_a_database_that_cannot_be_put_back_keeps_its_journal_even_when_forced(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 5_000)
    with closing(sqlite3.connect(tmp_path / "d.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE rows (text)")
        database.executemany("INSERT INTO rows VALUES (?)", [["old" * 1_000]] * 30)
        shutil.copy(tmp_path / "d.db", workspace)
        database.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE rows SET text = upper(text)")
        await run_doing(workspace, lambda: [shutil.copy(path, workspace) for path in tmp_path.glob("d.db*")])
    assert "needs it" in undo(force=True).failed["d.db-journal"]
    with closing(sqlite3.connect(workspace / "d.db")) as database:
        assert database.execute("SELECT DISTINCT substr(text, 1, 3) FROM rows").fetchall() == [("old",)]


@pytest.mark.parametrize("journal", ["d.db-wal", "d.db.wal"])
@pytest.mark.parametrize("fate", ["edited", "moved away", "replaced by an older one"])
async def test_a_journal_does_not_come_back_without_its_own_database(workspace, tmp_path, journal, fate):
    write(workspace, {"d.db": "encrypted", journal: "old pages", "my-journal": "Dear diary"})
    await run_doing(workspace, (workspace / journal).unlink, (workspace / "my-journal").unlink)
    if fate == "moved away":
        (workspace / "d.db").rename(tmp_path / "d.db")
    else:
        write(workspace, {"d.db": "encrypted, with more rows"})
    if fate == "replaced by an older one":
        os.utime(workspace / "d.db", (0, 0))
    assert not is_whole(undo())
    assert texts(workspace).keys() - {"d.db"} == {"my-journal"}
    assert is_whole(undo(force=True))
    assert texts(workspace) == {"d.db": "encrypted", journal: "old pages", "my-journal": "Dear diary"}


async def test_a_database_that_a_program_has_open_is_left_alone(workspace):
    with closing(sqlite3.connect(workspace / "d.db", isolation_level=None)) as app:
        app.executescript("PRAGMA journal_mode = WAL; CREATE TABLE rows (n)")
        await run_doing(workspace, lambda: app.execute("INSERT INTO rows VALUES (1)"), (workspace / "new").touch)
        report = undo(force=True)
        assert "a program is using it" in report.failed["d.db-wal"]
        assert [change.name for change in report.changes] == ["new"]
        app.execute("INSERT INTO rows VALUES (2)")
    with closing(sqlite3.connect(workspace / "d.db")) as database:
        assert database.execute("SELECT n FROM rows").fetchall() == [(1,), (2,)]


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("UNDO_SEEDS", "60")) // 2), 219, 228}))
async def test_a_journal_only_ever_stands_beside_the_database_it_was_written_for(seed, workspace, monkeypatch):
    """Here a journal's text names the version of its database."""
    draw, numbers = random.Random(seed), itertools.count(1)
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", draw.choice([10**6, 30]))

    def version():
        number = next(numbers)
        return f"version {number}".ljust(draw.choice([12, 40]) + number % 7)

    def use():
        name, other = draw.sample(["a.db", "b.db", "c.db"], 2)
        database, journal = workspace / name, workspace / f"{name}-wal"
        act = (
            draw.choice(["write", "write", "open", "checkpoint", "rename", "delete"])
            if database.exists()
            else "checkpoint"
        )
        if act == "write":
            journal.write_text(f"{database.read_text().strip()}:{next(numbers)}")
        elif act == "open":
            journal.touch()
        elif act == "rename" and not any(workspace.glob(f"{other}*")):
            for end in ("", "-wal") if journal.exists() else ("",):
                (workspace / f"{name}{end}").rename(workspace / f"{other}{end}")
        else:
            database.unlink() if act == "delete" else database.write_text(version())
            journal.unlink(missing_ok=True)
        time.sleep(0.005)  # so that no two versions have one time

    def use_often(most):
        for _ in range(draw.randrange(most + 1)):
            use()

    use_often(6)
    async with Run(workspace=workspace, journal=True, on_event=lambda event: None):
        for request in range(draw.randrange(1, 4)):
            await agent_doing(lambda: use_often(4)).run(f"Request {request}.")
            use_often(2)
    for _ in range(5):
        with suppress(ConfigError), killed_after(draw.choice([draw.randrange(40), 10**6])):
            force = draw.random() < 0.4
            redo(force=force) if draw.random() < 0.5 else undo(force=force, follow_up=draw.random() < 0.3)
        files = texts(workspace)
        for name in (name for name in files if name.endswith("-wal") and files[name]):
            assert files[name].partition(":")[0] == files.get(name.removesuffix("-wal"), "").strip()
        use_often(2)


async def test_no_database_is_put_under_the_empty_journal_of_a_program_that_cannot_be_seen(workspace):
    write(workspace, {"d.db": "all the orders"})
    await run_doing(workspace, lambda: (workspace / "d.db").rename(workspace / "old.db"), (workspace / "d.db").touch)
    write(workspace, {"d.db-wal": "", "d.db-shm": "index"})
    before = texts(workspace)
    assert not is_whole(undo())
    assert texts(workspace) == before


async def test_a_journal_that_the_run_left_without_its_database_is_redone_so(workspace):
    write(workspace, {"d.db": "rows", "d.db-wal": "more rows"})
    await run_doing(workspace, (workspace / "d.db").unlink)
    after = state_of(workspace)
    assert is_whole(undo())
    assert is_whole(redo())
    assert state_of(workspace) == after


async def test_a_file_that_is_only_named_like_a_folders_journal_comes_back(workspace):
    write(workspace, {"travel/plan": "old", "travel-journal": "old"})
    await run_doing(workspace, lambda: write(workspace, {"travel/plan": "new", "travel-journal": "new"}))
    assert is_whole(undo())
    assert texts(workspace) == {"travel/plan": "old", "travel-journal": "old"}


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copy])
async def test_what_may_be_the_only_copy_of_a_repository_keeps_its_empty_folders(workspace, copy):
    write(workspace, {".git/HEAD": "ref"})
    (workspace / ".git/refs/heads").mkdir(parents=True)
    os.utime(workspace / ".git/HEAD", (1, 1))

    def replace_it():
        shutil.copytree(workspace / ".git", workspace / "history", copy_function=copy)
        shutil.rmtree(workspace / ".git")
        os.utime(workspace / "history/refs/heads")

    await run_doing(workspace, replace_it, (workspace / "unrelated").mkdir)
    undo()
    assert set(state_of(workspace)) == {"history", "history/HEAD", "history/refs", "history/refs/heads"}
