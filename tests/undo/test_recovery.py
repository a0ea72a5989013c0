import errno
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from product import FIXTURES
from undoing import redo, run_doing, texts, undo, write

from surehand.config import home_folder
from surehand.exceptions import ConfigError
from surehand.session import StoredRun
from surehand.snapshots import _snapshots as snapshots
from surehand.snapshots import forget_runs
from surehand.snapshots._reading import own_descriptors, read_in_parts, reading
from surehand.snapshots._store import digest_of
from surehand.undo import _neighbours, _playback, undos_since
from surehand.undo._obstacles import IN_THE_WAY


@pytest.mark.parametrize("seed", range(8))
async def test_all_that_an_undo_or_redo_found_can_be_had_again(seed, workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 20)
    monkeypatch.setattr(snapshots, "_PART_BYTES", 7)
    draw, found = random.Random(seed), []

    def scribble():
        names = draw.sample(["a", "b", "db/0", "db/1", "db/log"], 3)
        write(workspace, {name: draw.randbytes(draw.randrange(60)).hex() for name in names})

    scribble()
    run = StoredRun.find((await run_doing(workspace, scribble)).run_id)
    for action in (undo, redo):
        scribble()
        found.append(texts(workspace))
        action(force=draw.random() < 0.5)
    scribble()
    copies = run.recover(tmp_path / "recovered")
    assert [texts(copy) for copy in copies] == found
    assert list(copies.values()) == [[], []]


async def test_a_damaged_copy_in_the_store_is_replaced_from_the_file(workspace, tmp_path):
    write(workspace, {"untouched": "whole on the disk"})
    run = StoredRun.find((await run_doing(workspace, (workspace / "new").touch)).run_id)
    with closing(sqlite3.connect(home_folder() / "snapshots.sqlite")) as store, store:
        damaged = store.execute("UPDATE contents SET data = x'00' WHERE digest = ?", [digest_of(b"whole on the disk")])
        assert damaged.rowcount == 1
    undo()
    [copy] = run.recover(tmp_path / "out")
    assert texts(copy) == {"untouched": "whole on the disk", "new": ""}


async def test_what_it_lacks_is_named_and_nothing_is_overwritten(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 5)
    monkeypatch.setattr(snapshots, "MAX_NEW_BYTES", 20)
    write(workspace, {"clip": "a short film", "film": "a film that is far too long", ".git/HEAD": "main"})
    run = StoredRun.find((await run_doing(workspace, (workspace / "new").touch)).run_id)
    with pytest.raises(ConfigError, match="No undo"):
        run.recover(tmp_path / "out")
    undo()
    with pytest.raises(ConfigError, match="Name a new folder"):
        run.recover(workspace)
    [(copy, lacking)] = run.recover(tmp_path / "out").items()
    assert texts(copy) == {"clip": "a short film", "new": ""}
    assert lacking == [".git", "film"]
    forget_runs([run.id])
    with pytest.raises(ConfigError, match="expired"):
        run.recover(tmp_path / "later")


@pytest.mark.skipif(sys.platform == "win32", reason="Its locks belong to a handle.")
async def test_a_snapshot_leaves_the_programs_own_database_locked(workspace):
    taking = "import sqlite3; sqlite3.connect('d.db', timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(workspace / "d.db", isolation_level=None)) as own:
        own.executescript("CREATE TABLE rows (n); BEGIN IMMEDIATE")
        await run_doing(workspace, (workspace / "new").touch)
        undo()
        other = subprocess.run([sys.executable, "-c", taking], cwd=workspace, capture_output=True)
    assert b"locked" in other.stderr


def test_the_list_of_undos_of_format_1_is_read_and_a_damaged_one_is_passed_over():
    home_folder().mkdir(parents=True, exist_ok=True)
    stored = Path(shutil.copy(FIXTURES / "undos-format-1.json", home_folder() / "undos.json"))
    [found] = undos_since(0, [Path("/projects")])
    assert found.left == "film.mov (it was left out of the snapshot)"
    assert undos_since(0, [Path("/projects/notes")]) == []
    for damage in ("[]", "{}", '{"format": 1, "undos": [[1]]}', '{"format": 1}', '{"form'):
        stored.write_text(damage)
        assert undos_since(0, [Path("/projects")]) == []


@pytest.mark.parametrize("force", [False, True])
async def test_newer_files_that_stay_beside_older_ones_are_copied(workspace, monkeypatch, force):
    monkeypatch.setattr(_neighbours, "MAX_COPIED_BYTES", 20)
    write(workspace, {"db/index": "1", "db/log": "1"})
    await run_doing(workspace, lambda: write(workspace, {"db/index": "22", "db/log": "22"}))
    write(workspace, {"db/index": "333", "db/table": "mine", "db/film": "far too long to be copied", "other/a": "a"})
    report = undo(force=force)
    [copies] = home_folder().glob("undo/*/*/copies-*")
    assert texts(copies).keys() == {"db/table", "db/film"} | (set() if force else {"db/index"})
    assert [(workspace / "db" / name).stat().st_nlink for name in ("table", "film")] == [1, 2]
    assert any(str(copies) in note for note in report.notes)


async def test_files_that_move_back_without_their_fellows_are_copied(workspace):
    write(workspace, {"db/index": "old", "db/table": "only copy", "photo": "apart"})
    os.utime(workspace / "db/index", (1e9, 1e9))

    def archive():
        (workspace / "db").rename(workspace / "archive")
        (workspace / "photo").rename(workspace / "archive/photo")

    await run_doing(workspace, archive)
    write(workspace, {"db/index": "a fresh one"})
    report = undo()
    assert [why for change, why in report.kept.items() if change.name == "db/index"] == [IN_THE_WAY]
    [copies] = home_folder().glob("undo/*/*/copies-*")
    assert texts(copies) == {"archive/table": "only copy", "db/index": "a fresh one"}


async def test_a_whole_undo_copies_nothing_that_stays(workspace):
    await run_doing(workspace, (workspace / "made").touch)
    write(workspace, {"mine": "later"})
    undo()
    assert not list(home_folder().glob("undo/*/*/copies-*"))


async def test_an_original_that_cannot_go_back_is_written_out(workspace):
    write(workspace, {"thesis": "the original"})
    await run_doing(workspace, lambda: write(workspace, {"thesis": "junk"}))
    write(workspace, {"thesis": "junk, edited"})
    assert undo().kept
    assert [path.read_text() for path in home_folder().glob("undo/*/*/your-versions/*/thesis")] == ["the original"]


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
async def test_a_link_is_not_pointed_at_another_database_under_a_journal(workspace):
    def point_at(name):
        (workspace / "app.duckdb").unlink(missing_ok=True)
        (workspace / "app.duckdb").symlink_to(name)

    write(workspace, {"live": "1", "trial": "2"})
    point_at("live")
    await run_doing(workspace, lambda: point_at("trial"))
    write(workspace, {"app.duckdb.wal": "drop the table"})
    report = undo()
    assert (workspace / "app.duckdb").readlink() == Path("trial")
    assert "app.duckdb" in [*report.failed, *(change.name for change in report.kept)]


@pytest.mark.parametrize("is_small", [False, True])
@pytest.mark.parametrize("is_cleared", [False, True])
async def test_a_file_that_no_snapshot_holds_outlasts_a_clear_out_during_an_unfinished_undo(
    workspace, monkeypatch, is_cleared, is_small
):
    def cut_short(log, move):
        raise KeyboardInterrupt

    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data == b"a key")
    monkeypatch.setattr(_neighbours, "_MAX_SPARE_COPY_BYTES", 9999 if is_small else 1)
    write(workspace, {"db/index": "1", "db/table": "a key"})
    changed = (workspace / "db/table").stat().st_ctime_ns
    await run_doing(workspace, lambda: write(workspace, {"db/index": "22"}))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_playback, "_put_in", cut_short)
        undo()
    assert not is_small or (workspace / "db/table").stat().st_ctime_ns == changed
    if is_cleared:
        (workspace / "db/table").unlink()
    report = undo()
    assert [path.read_text() for path in home_folder().glob("undo/*/*/held/db/table")] == ["a key"] * is_cleared
    assert any("while the undo was unfinished" in note for note in report.notes) == is_cleared
    assert is_cleared or (workspace / "db/table").stat().st_nlink == 1


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells a process of its own locks.")
def test_a_lock_that_is_taken_while_a_file_is_read_is_kept(workspace):
    def is_locked():
        trial = "import sqlite3; sqlite3.connect('a.db', timeout=0).execute('BEGIN EXCLUSIVE')"
        return bool(subprocess.run([sys.executable, "-c", trial], cwd=workspace, capture_output=True).returncode)

    (path := workspace / "a.db").touch()
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        with reading(str(path), None):
            database.execute("BEGIN IMMEDIATE")
        assert is_locked()
    assert list(read_in_parts(Path(__file__)))
    assert path.stat().st_ino not in own_descriptors()


async def test_a_database_is_never_taken_from_a_journal_that_could_not_be_moved(workspace, monkeypatch):
    moved = []

    def rename(source, target, **options):
        if source.name == "app.db-wal":
            raise OSError(errno.ENOSPC, "No space left on device")
        moved.append(source.name)
        real(source, target, **options)

    real = _playback.rename
    await run_doing(workspace, lambda: write(workspace, {"app.db": "old rows", "app.db-wal": "new rows"}))
    monkeypatch.setattr(_playback, "rename", rename)
    assert sorted(undo().failed) == ["app.db", "app.db-wal"]
    assert not moved


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
async def test_an_old_journal_does_not_come_back_beside_a_link_to_a_newer_database(workspace):
    write(workspace, {"data/real": "1", "app.duckdb.wal": "old rows"})
    (workspace / "app.duckdb").symlink_to("data/real")
    await run_doing(workspace, (workspace / "app.duckdb.wal").unlink, lambda: write(workspace, {"data/real": "22"}))
    write(workspace, {"data/real": "333"})
    undo()
    assert not (workspace / "app.duckdb.wal").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
async def test_an_old_database_does_not_come_back_behind_a_link_with_a_newer_journal(workspace):
    write(workspace, {"data/real": "1"})
    (workspace / "app.duckdb").symlink_to("data/real")
    await run_doing(workspace, lambda: write(workspace, {"data/real": "22"}))
    write(workspace, {"app.duckdb.wal": "new rows"})
    assert list(undo().failed) == ["data/real"]
    assert (workspace / "data/real").read_text() == "22"
