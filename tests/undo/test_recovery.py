import asyncio
import errno
import os
import random
import shutil
import sqlite3
import subprocess
import sys
from argparse import Namespace
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from product import FIXTURES
from undoing import agent_doing, is_whole, redo, run_doing, state_of, texts, undo, write

from surehand import _safe_disk
from surehand._safe_disk import pinned
from surehand._safe_reading import own_descriptors, read_in_parts, reading
from surehand._scan import birth_time
from surehand.agent import Manus
from surehand.cli._undo import undo_run
from surehand.config import home_folder
from surehand.events import ToolFinished
from surehand.exceptions import ConfigError
from surehand.flow import PlanningFlow
from surehand.sandbox import is_isolated
from surehand.session import Session, StoredRun, delete_runs
from surehand.snapshots import UNKNOWN, _writing, damaged_stores, forget_runs
from surehand.snapshots import _snapshots as snapshots
from surehand.snapshots._packing import digest_of
from surehand.tool import ToolCollection, tool
from surehand.undo import _playback, _spares, undos_since
from surehand.undo._moves import _make_undo_folder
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
    assert [texts(copy) for copy in copies][:2] == found
    assert list(copies.values())[:2] == [([], {}), ([], {})]


async def test_a_damaged_copy_in_the_store_is_replaced_from_the_file(workspace, tmp_path):
    write(workspace, {"untouched": "whole on the disk"})
    run = StoredRun.find((await run_doing(workspace, (workspace / "new").touch)).run_id)
    with closing(sqlite3.connect(home_folder() / "snapshots.sqlite")) as store, store:
        damaged = store.execute("UPDATE contents SET data = x'00' WHERE digest = ?", [digest_of(b"whole on the disk")])
        assert damaged.rowcount == 1
    undo()
    [copy, _] = run.recover(tmp_path / "out")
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
    [(copy, lacking), _] = run.recover(tmp_path / "out").items()
    assert texts(copy) == {"clip": "a short film", "new": ""}
    assert lacking == ([".git", "film"], {})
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
    mistyped = '{"format": 1, "undos": [["/projects", "noon", "", ""]]}'
    for damage in ("[]", "{}", '{"format": 1, "undos": [[1]]}', '{"format": 1}', '{"form', mistyped):
        stored.write_text(damage)
        assert undos_since(0, [Path("/projects")]) == []


def spares():
    return {path.read_text() for path in home_folder().glob("undo/*/*/spares-*/**/*") if path.is_file()}


@pytest.mark.parametrize("seed", range(30))
async def test_all_that_a_program_clears_away_after_an_undo_can_be_had_again(seed, workspace, tmp_path, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", draw.choice([0, 10_000]))
    names = [f"{folder}/{name}" for folder in ("db", "old") for name in "abc"]

    def scribble():
        for _ in range(3):
            name, other = draw.sample(names, 2)
            if draw.random() < 0.4 and (workspace / name).exists():
                (workspace / name).replace(workspace / other)
            else:
                write(workspace, {name: draw.choice(["key", "plain"]) + draw.randbytes(draw.randrange(4, 40)).hex()})
                os.utime(workspace / name, (1e9, 1e9 + draw.randrange(10**8)))

    def cut_short(log, move):
        if draw.random() < 0.3:
            raise KeyboardInterrupt
        return put_in(log, move)

    put_in = _playback._put_in
    write(workspace, {"db/a": "key one", "old/a": "plain one"})
    run = StoredRun.find((await run_doing(workspace, scribble)).run_id)
    if is_a_redo := seed % 2:
        undo()
    scribble()
    aside = [path for path in home_folder().glob("undo/*/*/set-aside/**/*") if path.is_file()]
    before = {*texts(workspace).values(), *(path.read_text() for path in aside)}
    monkeypatch.setattr(_playback, "_put_in", cut_short if seed % 3 == 0 else put_in)
    with suppress(KeyboardInterrupt):
        (redo if is_a_redo else undo)(force=draw.random() < 0.5)
    shutil.rmtree(workspace)
    with closing(sqlite3.connect(home_folder() / "snapshots.sqlite")) as store, store:
        store.execute("UPDATE kept SET taken = 0")
    await run_doing(tmp_path / "elsewhere")
    delete_runs([run], are_pruned=True)
    run.recover(tmp_path / "out")
    places = (tmp_path / "out", home_folder() / "undo")
    assert before <= {text for place in places for text in texts(place).values()}


async def test_finishing_a_killed_undo_gives_a_later_file_a_spare(workspace, monkeypatch):
    def play(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    await run_doing(workspace, lambda: write(workspace, {"db/index": "new"}))
    with monkeypatch.context() as killing, suppress(KeyboardInterrupt):
        killing.setattr("surehand.undo._undo.play", play)
        undo()
    write(workspace, {"data/mine": "key"})
    assert is_whole(undo())
    assert spares() == {"key"}


async def test_git_clean_skips_the_spares_on_a_disk_where_nothing_moves(workspace, monkeypatch):
    monkeypatch.setattr(
        "surehand.undo._moves.can_rename", lambda *paths: len({"volume" in path.parts for path in paths}) == 1
    )
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(workspace, {"volume/film": "key"})
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    subprocess.run("git init -q && git clean -xfdq", shell=True, cwd=workspace, check=True)
    assert [(path.parts[-3][:6], path.read_text()) for path in workspace.rglob("film")] == [("spares", "key")]


@pytest.mark.parametrize("home", [".agent", ".surehand"])
@pytest.mark.parametrize("flags", ["-fdq", "-fdqx", "-fdqX"])
async def test_a_home_in_the_workspace_is_not_relied_on_and_has_spares_too(workspace, monkeypatch, home, flags):
    monkeypatch.setenv("SUREHAND_HOME", str(workspace / home))
    write(workspace, {"notes": "mine", f"{home}/skills/own/SKILL.md": "my skill"})
    run = await run_doing(workspace, lambda: write(workspace, {".gitignore": f"{home}\nnotes\n"}))
    assert is_whole(undo())
    subprocess.run(f"git init -q && git clean {flags}", shell=True, cwd=workspace, check=True)
    kept = {path.name for path in home_folder().glob("undo/*/*/spares-*/**/*")}
    assert {"notes", "SKILL.md", "snapshots.sqlite", f"{run.run_id}.jsonl"} <= kept
    if (home, flags) == (".agent", "-fdqX"):
        assert (home_folder() / "skills/own/SKILL.md").exists()


async def test_so_does_the_rest_of_an_installed_folder_that_holds_the_home(workspace, monkeypatch):
    monkeypatch.setenv("SUREHAND_HOME", str(workspace / ".venv/var/home"))
    write(workspace, {".venv/var/own.py": "mine"})
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    assert [path.read_text() for path in home_folder().glob("undo/**/own.py")] == ["mine"]
    assert not any(home_folder().glob("undo/*/*/spares-*/**/undo"))


async def test_what_moves_on_another_disk_is_copied_to_the_home(workspace, monkeypatch):
    monkeypatch.setattr(
        "surehand.undo._moves.can_rename", lambda *paths: len({path.is_relative_to(workspace) for path in paths}) == 1
    )
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(workspace, {"trip/film": "key"})
    await run_doing(workspace, lambda: (workspace / "trip/film").rename(workspace / "film"))
    assert is_whole(undo())
    shutil.rmtree(workspace)
    assert spares() == {"key"}


@pytest.mark.parametrize("room", [0, 10_000])
async def test_an_only_copy_outlasts_its_folder_whether_or_not_the_undo_moved_it(workspace, monkeypatch, room):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", room)
    write(workspace, {"trip/film": "key, moved", "trip/other": "key, untouched"})
    await run_doing(workspace, lambda: (workspace / "trip/film").rename(workspace / "film"))
    report = undo()
    assert is_whole(report)
    assert any(note.endswith("changes both: film -> trip/film, trip/other") for note in report.notes) == (not room)
    shutil.rmtree(workspace / "trip")
    assert spares() == {"key, moved", "key, untouched"}


@pytest.mark.parametrize("room", [0, 10_000])
async def test_so_do_a_repository_with_its_empty_folders_and_an_installed_folder(workspace, monkeypatch, room):
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", room)
    write(workspace, {"site/.git/objects/ab": "history", "site/node_modules/lib": "installed", ".hg/a": "untouched"})
    (workspace / "site/.git/refs").mkdir()
    await run_doing(workspace, lambda: (workspace / "site").rename(workspace / "renamed"))
    assert is_whole(undo())
    shutil.rmtree(workspace / "site")
    assert spares() == {"history", "installed", "untouched"}
    assert any(home_folder().glob("undo/*/*/spares-*/renamed/.git/refs"))


async def test_the_spare_of_a_file_that_cannot_go_back_outlasts_writing_over_it(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(workspace, {"data": "key", "old-pages": "to be played"})
    await run_doing(workspace, (workspace / "old-pages").unlink, lambda: write(workspace, {"data": "key and rows"}))
    assert list(undo().failed) == ["data"]
    (workspace / "data").write_text("played over")
    assert spares() == {"key and rows"}


async def test_an_undo_that_can_move_nothing_still_makes_spares_and_stores_no_named_secret(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 40)
    write(workspace, {"data": "x" * 50, "archive/list": ""})
    packed = {"archive/data.tar": "opens-the-portal-7319"}
    await run_doing(workspace, (workspace / "data").unlink, lambda: write(workspace, packed))
    monkeypatch.setenv("SUREHAND_SECRET_PORTAL", "opens-the-portal-7319")
    assert not undo().changes
    assert spares() == {"opens-the-portal-7319"}


ARCHIVING = """format = 2
description = "Archive"
[[steps]]
text = "Archive"
calls = [{ tool = "bash", arguments = { command = "cat data > packed && rm data" } }]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It uses bash.")
@pytest.mark.parametrize(("content", "named"), [("key", "data, mine/.git, packed"), ("plain", "mine/.git")])
async def test_a_workflow_is_not_replayed_over_an_only_copy(workspace, tmp_path, monkeypatch, content, named):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    write(workspace, {"data": content})
    (tmp_path / "job.toml").write_text(ARCHIVING)
    session = Session(PlanningFlow(Manus()))
    await session.run_workflow(tmp_path / "job.toml")
    await session.undo()
    (workspace / "mine/.git").mkdir(parents=True)
    with pytest.raises(ConfigError, match=f"hold them: {named}[.]"):
        await session.resume()
    if content == "plain":
        shutil.rmtree(workspace / "mine")
        assert (await session.resume()).status == "success"


@pytest.mark.skipif(sys.platform == "win32", reason="It uses bash.")
async def test_a_repository_that_format_1_did_not_list_does_not_stop_a_replay(workspace, tmp_path, monkeypatch):
    def as_in_format_1(self, digest):
        entries = listing(self, digest).items()
        return {name: entry._replace(inode=UNKNOWN) for name, entry in entries if entry.kind != "unseen"}

    write(workspace, {"data": "plain", ".git/HEAD": "main"})
    (tmp_path / "job.toml").write_text(ARCHIVING)
    session = Session(PlanningFlow(Manus()))
    await session.run_workflow(tmp_path / "job.toml")
    await session.undo()
    listing = snapshots.Snapshots.listing
    monkeypatch.setattr(snapshots.Snapshots, "listing", as_in_format_1)
    assert (await session.resume()).status == "success"


@pytest.mark.parametrize(("content", "is_held"), [("key", True), ("plain", False)])
async def test_a_workflow_stops_once_another_runs_undo_brings_an_only_copy(
    workspace, tmp_path, monkeypatch, content, is_held
):
    @tool
    def meanwhile() -> str:
        """Undoes the other run."""
        return str(is_whole(undo(other.run_id)))

    @tool
    def empty_the_inbox() -> None:
        """Empties it."""
        shutil.rmtree(workspace / "inbox")

    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr("surehand.undo._undo.refuse_to_disturb_work", lambda *arguments: None)
    write(workspace, {"inbox/a": content})
    other = await run_doing(workspace, lambda: (workspace / "inbox/a").rename(workspace / "a"))
    calls = 'calls = [{ tool = "meanwhile" }, { tool = "empty_the_inbox" }]'
    (tmp_path / "job.toml").write_text(ARCHIVING.partition("calls")[0] + calls)
    session = Session(PlanningFlow(Manus(available_tools=ToolCollection(meanwhile, empty_the_inbox))))
    result = await session.run_workflow(tmp_path / "job.toml", repair=False)
    assert ("Start the workflow anew" in (result.error or ""), (workspace / "inbox/a").exists()) == (is_held, is_held)


async def test_no_undo_goes_past_a_workflow_that_is_between_two_calls(workspace, tmp_path):
    def between_calls(event):
        if isinstance(event, ToolFinished):
            with pytest.raises(ConfigError, match="the workflow of the run") as refusal:
                undo(other.run_id)
            refusals.append(refusal)

    write(workspace, {"data": "plain"})
    other, refusals = await run_doing(workspace, (workspace / "made").touch), []
    (tmp_path / "job.toml").write_text(ARCHIVING)
    await Session(PlanningFlow(Manus()), on_event=between_calls).run_workflow(tmp_path / "job.toml")
    assert refusals
    assert (workspace / "made").exists()


async def test_a_file_that_cannot_be_moved_back_is_copied_from_where_it_is(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(workspace, {"inbox/a": "key", "work/list": ""})
    await run_doing(workspace, lambda: (workspace / "inbox/a").rename(workspace / "work/a"))
    write(workspace, {"inbox/a": "the next"})
    assert undo().kept
    (workspace / "work/a").write_text("written over")
    assert spares() == {"key"}


async def test_no_spare_lies_beside_its_journal(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    write(workspace, {"app.db": "key of the first"})

    def replace():
        (workspace / "app.db").rename(workspace / "old.db")
        write(workspace, {"app.db": "key of the second", "app.db-wal": "key in its journal"})

    await run_doing(workspace, replace)
    write(workspace, {"notes": "later"})
    undo()
    [journal] = home_folder().glob("undo/*/*/spares-*/**/app.db-wal")
    assert (list(journal.parent.iterdir()), len(spares())) == ([journal], 3)


async def test_a_small_files_spare_leaves_its_change_time_and_a_stored_one_gets_none(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", 10)
    write(workspace, {".env": "key one", "film": "stored only in parts"})
    changed = (workspace / ".env").stat().st_ctime_ns
    await run_doing(workspace, lambda: write(workspace, {"made": "plain"}))
    assert is_whole(undo())
    assert is_whole(redo())
    assert ((workspace / ".env").stat().st_ctime_ns, spares()) == (changed, {"key one"})


@pytest.mark.parametrize("room", [0, 100_000])
async def test_a_private_folder_is_copied_or_named_but_never_linked(workspace, configure, monkeypatch, room):
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", room)
    write(workspace, {"profile/cookies": "private"})
    configure(f"[browser]\nuser_data_dir = '{workspace / 'profile'}'")
    await run_doing(workspace, (workspace / "made").touch)
    is_named = any(note.startswith("These have no spare: profile.") for note in undo().notes)
    assert (spares(), is_named) == (({"private"}, False) if room else (set(), True))


async def test_a_file_that_cannot_move_back_is_not_said_to_be_edited(workspace):
    write(workspace, {"index": "old"})
    await run_doing(workspace, lambda: (workspace / "index").rename(workspace / "archive"))
    write(workspace, {"index": "a fresh one"})
    assert list(undo().kept.values()) == [IN_THE_WAY]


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


@pytest.mark.parametrize("stuck", ["app.db", "app.db-wal"])
async def test_a_database_and_its_journal_stay_together_if_one_cannot_be_moved(workspace, monkeypatch, stuck):
    def rename(source, target, **options):
        if source == workspace / stuck:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(source, target, **options)

    real = _playback.rename
    await run_doing(workspace, lambda: write(workspace, {"app.db": "old rows", "app.db-wal": "new rows"}))
    monkeypatch.setattr(_playback, "rename", rename)
    assert sorted(undo().failed) == ["app.db", "app.db-wal"]
    assert texts(workspace) == {"app.db": "old rows", "app.db-wal": "new rows"}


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
    assert [path.read_text() for path in home_folder().glob("undo/*/*/your-versions/*/real")] == ["1"]


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
async def test_a_deleted_link_with_a_journal_beside_it_can_be_redone(workspace):
    write(workspace, {"real": "1", "app.duckdb.wal": "rows"})
    (workspace / "app.duckdb").symlink_to("real")
    await run_doing(workspace, (workspace / "app.duckdb").unlink)
    after = state_of(workspace)
    assert is_whole(undo())
    assert is_whole(redo())
    assert state_of(workspace) == after


async def test_a_folder_that_cannot_be_listed_is_not_taken_for_empty(workspace, monkeypatch):
    def iterdir(path):
        if path.name == "inbox":
            raise PermissionError
        return listed(path)

    (workspace / "inbox").mkdir()
    await run_doing(workspace, (workspace / "inbox").rmdir)
    undo()
    write(workspace, {"inbox/mine": "dropped in"})
    listed, access = Path.iterdir, os.access
    monkeypatch.setattr(Path, "iterdir", iterdir)
    monkeypatch.setattr(
        os, "access", lambda path, mode, **more: Path(path).name != "inbox" and access(path, mode, **more)
    )
    assert not redo().changes
    assert (workspace / "inbox/mine").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="It uses modes.")
async def test_nor_is_it_taken_for_the_folder_that_comes_back(workspace, monkeypatch):
    await run_doing(workspace, (workspace / "inbox").mkdir)
    undo()
    (workspace / "inbox").mkdir(mode=0o300)
    access = os.access
    monkeypatch.setattr(
        os, "access", lambda path, mode, **more: Path(path).name != "inbox" and access(path, mode, **more)
    )
    assert not is_whole(redo())
    assert (workspace / "inbox").stat().st_mode & 0o777 == 0o300


def test_the_guard_against_git_clean_is_mended_after_a_full_disk(tmp_path):
    _make_undo_folder(folder := tmp_path / "undo")
    (folder / ".git/HEAD").write_text("")
    shutil.rmtree(folder / ".git/refs")
    _make_undo_folder(folder)
    assert (folder / ".git/HEAD").read_text().startswith("ref:")
    assert (folder / ".git/refs").is_dir()
    assert all(any(path.iterdir()) if path.is_dir() else path.stat().st_size for path in folder.rglob("*"))


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
async def test_a_database_that_the_run_made_behind_a_link_is_set_aside(workspace):
    await run_doing(workspace, lambda: write(workspace, {"real": "made"}))
    (workspace / "app.duckdb").symlink_to("real")
    write(workspace, {"app.duckdb.wal": "new rows"})
    assert [change.name for change in undo().changes] == ["real"]


@pytest.mark.skipif(sys.platform == "win32", reason="It syncs a file that is open for reading.")
async def test_a_restored_file_is_synced_before_anything_moves(workspace, monkeypatch):
    write(workspace, {"thesis": "mine"})
    await run_doing(workspace, (workspace / "thesis").unlink)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, texts(workspace))))
    undo()
    assert ((workspace / "thesis").stat().st_ino, {}) in synced


async def test_the_disk_is_synced_after_the_spares_and_after_each_half_of_the_moves(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    write(workspace, {"old": "key"})
    await run_doing(workspace, lambda: (workspace / "old").rename(workspace / "new"))
    synced = []
    for module in (_spares, _playback):
        monkeypatch.setattr(module, "sync", lambda folder, whole_disk: synced.append(list(texts(workspace))))
    undo()
    assert synced == [["new"], [], ["old"]]


async def test_a_copy_whose_snapshot_is_gone_is_named(workspace, tmp_path):
    run = StoredRun.find((await run_doing(workspace, lambda: write(workspace, {"a": "1"}))).run_id)
    undo()
    forget_runs([run.id])
    redo()
    copies = run.recover(tmp_path / "out")
    assert [(copy.exists(), lacking) for copy, lacking in copies.items()][:2] == [(False, None), (True, ([], {}))]


async def test_force_is_not_advised_where_the_disk_refuses_the_move(workspace, monkeypatch):
    def move(source, target, is_from_a_slot):
        raise OSError(errno.EBUSY, "Device or resource busy")

    write(workspace, {"mounted": "old"})
    await run_doing(workspace, lambda: write(workspace, {"mounted": "new"}))
    monkeypatch.setattr(_playback, "_move", move)
    report = undo()
    assert (report.kept, report.failed) == ({}, {"mounted": "Device or resource busy"})


async def test_a_folder_that_force_would_set_aside_is_not_said_to_stay(workspace):
    run = await run_doing(workspace, lambda: write(workspace, {"made/.git/HEAD": "main"}))
    with StoredRun.find(run.run_id).undoing(None, False, False, True, None) as (planned, _):
        preview = planned.preview()
    assert ([change.name for change in preview.kept], preview.notes) == (["made/.git"], [])


async def test_a_move_back_from_another_disk_is_not_promised(workspace, monkeypatch):
    monkeypatch.setattr(
        "surehand.undo._moves.can_rename", lambda *paths: len({"usb" in path.parts for path in paths}) == 1
    )
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    write(workspace, {"film": "key", "usb/other": ""})
    run = await run_doing(workspace, lambda: (workspace / "film").rename(workspace / "usb/film"))
    with StoredRun.find(run.run_id).undoing(None, False, False, False, None) as (planned, _):
        assert planned.preview().failed == {"film": "it is on another disk now, and it is still at usb/film"}


@pytest.mark.skipif(not is_isolated(), reason="It needs bubblewrap.")
async def test_a_folder_that_a_container_has_mounted_a_disk_on_stays(workspace):
    await run_doing(workspace, (workspace / "my out").mkdir, (workspace / "other").mkdir)
    mounts = ["--ro-bind", "/", "/", "--tmpfs", "/mnt", "--bind", workspace, "/mnt/app", "--tmpfs", "/mnt/app/my out"]
    command = ["bwrap", *mounts, "sh", "-c", "echo; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as container:
        container.stdout.readline()
        report = undo()
    assert [change.name for change in report.changes] == ["other"]
    assert any(note.endswith("in use: my out") for note in report.notes)


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
async def test_a_home_that_the_workspace_has_under_another_path_is_not_undone(workspace, tmp_path, monkeypatch):
    (workspace / "state").mkdir()
    (mounted := tmp_path / "mounted").symlink_to(workspace / "state")
    monkeypatch.setenv("SUREHAND_HOME", str(mounted))
    for module in (snapshots, _spares):  # as with a mount, its path does not lead into the workspace
        monkeypatch.setattr(module, "private_places", lambda: [mounted])
    await run_doing(workspace, (workspace / "made").touch)
    report = undo()
    assert ([change.name for change in report.changes], is_whole(report)) == (["made"], True)
    assert not any(home_folder().glob("undo/*/*/spares-*/state/undo"))


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
@pytest.mark.parametrize("limit", [5, 500])
async def test_recovering_to_a_disk_that_ignores_case_writes_through_no_link(workspace, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(snapshots, "MAX_FILE_BYTES", limit)
    write(workspace, {"data": "as the undo found it"})
    (workspace / "Data").symlink_to(workspace / "data")
    run = StoredRun.find((await run_doing(workspace, (workspace / "made").touch)).run_id)
    undo()
    write(workspace, {"data": "later work"})
    for module in (_writing, _safe_disk):
        monkeypatch.setattr(module, "pinned", lambda path, **more: pinned(path.with_name(path.name.lower()), **more))
    assert next(iter(run.recover(tmp_path / "out").values())) == ([], {"data": "File exists"})
    assert (workspace / "data").read_text() == "later work"


@pytest.mark.parametrize("room", [0, 10_000])
async def test_a_file_that_cannot_be_linked_is_copied_or_named(workspace, monkeypatch, room):
    def link(*arguments):
        raise PermissionError

    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    for name, value in {"_MAX_COPIED_BYTES": 0, "_MAX_EXPOSED_BYTES": room, "_link": link}.items():
        monkeypatch.setattr(_spares, name, value)
    write(workspace, {"theirs": "key"})
    await run_doing(workspace, (workspace / "made").touch)
    is_named = any(note.startswith("These have no spare: theirs.") for note in undo().notes)
    assert (spares(), is_named) == (({"key"}, False) if room else (set(), True))


async def test_a_file_whose_stored_copy_was_damaged_since_the_undo_gets_a_spare(workspace):
    await run_doing(workspace, lambda: write(workspace, {"result": "damaged", "other": "whole"}))
    undo()
    with closing(sqlite3.connect(home_folder() / "snapshots.sqlite")) as store, store:
        store.execute("UPDATE contents SET data = x'00' WHERE digest = ?", [digest_of(b"damaged")])
    assert is_whole(redo())
    assert spares() == {"damaged"}


async def test_an_original_can_be_recovered_whatever_became_of_it(workspace, tmp_path):
    write(workspace, {"notes": "original"})
    run = await run_doing(workspace, lambda: write(workspace, {"notes": "rewritten"}))
    undo()
    (workspace / "notes").unlink()
    (stored := StoredRun.find(run.run_id)).path.write_text("damaged\n")
    copies = stored.recover(tmp_path / "out")
    assert [texts(copy) for copy in copies] == [{"notes": "rewritten"}, {"notes": "original"}]
    assert [*copies][-1].name == "restore-point-1"


async def test_a_file_that_an_undo_unknown_to_the_journal_has_stranded_is_named(workspace, monkeypatch):
    def put_in(log, move):
        raise KeyboardInterrupt

    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    write(workspace, {"old": "key"})
    run = await run_doing(workspace, lambda: (workspace / "old").rename(workspace / "new"))
    before = (path := StoredRun.find(run.run_id).path).read_bytes()
    with monkeypatch.context() as killing, suppress(KeyboardInterrupt):
        killing.setattr(_playback, "_put_in", put_in)
        undo()
    path.write_bytes(before)
    [place] = [note.removeprefix("old is for now at ") for note in undo().notes if note.startswith("old is")]
    assert Path(place).read_text() == "key"


async def test_links_that_take_space_leave_half_of_it(workspace, monkeypatch):
    def disk_usage(path):
        linked = sum(path.stat().st_nlink - 1 for path in (workspace / ".git").iterdir())
        return SimpleNamespace(free=1000 - 200 * linked)

    write(workspace, {f".git/{number}": "history" for number in range(5)})
    await run_doing(workspace, (workspace / "made").touch)
    monkeypatch.setattr(_spares, "shutil", SimpleNamespace(disk_usage=disk_usage, copytree=shutil.copytree))
    assert any(note.startswith("These have no spare: .git") for note in undo().notes)
    assert disk_usage(workspace).free == 400


async def test_what_the_person_added_between_requests_can_be_recovered_too(workspace, tmp_path):
    agent = agent_doing(lambda: write(workspace, {"notes": "rewritten"}))
    calls, agent.llm.calls = agent.llm.calls, []
    async with Session(agent) as session:
        await session.send("First")
        write(workspace, {"notes": "mine"})
        session.agent.llm.calls = calls
        await session.send("Second")
        await session.undo()
    (workspace / "notes").unlink()
    copies = StoredRun.find(session.id).recover(tmp_path / "out")
    assert [texts(copy) for copy in copies] == [{"notes": "rewritten"}, {}, {"notes": "mine"}]


async def _requests_doing(*actions):
    """A conversation with one request for each action."""
    async with Session(agent_doing(*actions)) as session:
        for number in range(len(actions)):
            session.agent.llm.calls = [number]
            await session.send(f"Request {number}")
    return StoredRun.find(session.id)


@pytest.mark.parametrize("seed", range(6))
async def test_all_that_any_snapshot_held_can_be_had_after_undos_and_more_work(seed, workspace, tmp_path):
    draw, seen = random.Random(seed), set()

    def scribble():
        write(workspace, {name: draw.randbytes(9).hex() for name in draw.sample(["a", "b", "c/d", "c/e"], 2)})
        (workspace / draw.choice(["a", "b", "c/d"])).unlink(missing_ok=True)
        seen.update(texts(workspace).values())

    async with Session(agent_doing(scribble)) as session:
        for number in range(6):
            session.agent.llm.calls = [0]
            await session.send(f"Request {number}")
            if number % 3 == 2:
                await session.undo(follow_up=draw.random() < 0.5)
    StoredRun.find(session.id).recover(tmp_path / "out")
    assert set(texts(tmp_path / "out").values()) == seen


async def test_an_old_file_that_only_a_later_snapshot_saw_is_named_and_recovered(workspace, tmp_path):
    write(workspace, {".git/HEAD": "main", ".git/object": "history"})
    os.utime(workspace / ".git/object", (1, 1))

    def rename():
        (workspace / ".git").rename(workspace / "old")
        write(workspace, {"scratch": "the run's own"})

    run = await _requests_doing(rename, lambda: [(workspace / name).unlink() for name in ("old/object", "scratch")])
    [note] = [note for note in undo().notes if note.startswith("These look older")]
    assert ": old/object. " in note
    run.recover(tmp_path / "out")
    [folder] = (tmp_path / "out").glob("in-between-*")
    assert texts(folder) == {"old/object": "history", "scratch": "the run's own"}


async def test_an_undo_that_finds_no_room_leaves_no_file_behind(workspace, monkeypatch):
    def write_entry(store, entry, path):
        _writing.write_entry(store, entry, path)
        if _playback.VERSIONS_FOLDER in str(path.resolve()):
            raise OSError(errno.ENOSPC, "No space left on device")

    write(workspace, {"notes": "original"})
    async with Session(agent_doing(lambda: write(workspace, {"notes": "rewritten"}))) as session:
        await session.send("First")
        write(workspace, {"notes": "mine"})
        session.agent.llm.calls = [0]
        await session.send("Second")
    monkeypatch.setattr(_playback, "write_entry", write_entry)
    with pytest.raises(ConfigError, match=r"Nothing was undone.* notes: No space"):
        undo()
    assert texts(home_folder() / "undo") == {}


@pytest.mark.parametrize("is_set_aside", [False, True])
async def test_what_a_killed_undo_left_on_another_disk_has_a_copy_in_the_home(workspace, monkeypatch, is_set_aside):
    def put_in(log, move):
        raise KeyboardInterrupt

    def act():
        write(workspace, {"film": "key"}) if is_set_aside else (workspace / ".git").rename(workspace / "old")

    monkeypatch.setattr(
        "surehand.undo._moves.can_rename", lambda *paths: len({path.is_relative_to(workspace) for path in paths}) == 1
    )
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(workspace, {".git/pack": "history" if is_set_aside else "key"})
    await run_doing(workspace, act)
    with monkeypatch.context() as killing, suppress(KeyboardInterrupt):
        killing.setattr(_playback, "_put_in", put_in)
        undo()
    shutil.rmtree(workspace / ".surehand")
    assert list(undo().failed) == ["film" if is_set_aside else ".git"]
    assert "key" in spares()


async def test_an_undone_run_is_kept_while_the_disk_of_its_undo_is_away(workspace, tmp_path):
    never_undone = StoredRun.find((await run_doing(workspace)).run_id)
    run = StoredRun.find((await run_doing(workspace, (workspace / "made").touch)).run_id)
    undo(run.id)
    (folder := home_folder() / "undo").rename(tmp_path / "disk")
    folder.mkdir()
    assert run.has_had_an_undo and not never_undone.has_had_an_undo
    (tmp_path / "disk").replace(folder)
    shutil.rmtree(folder / run.id)
    assert not run.has_had_an_undo


async def test_the_restore_point_is_recovered_though_the_undo_had_no_room(workspace, tmp_path, monkeypatch):
    def take(self, first):
        raise OSError(errno.ENOSPC, "No space left on device")

    write(workspace, {"notes": "original"})
    run = StoredRun.find((await run_doing(workspace, (workspace / "notes").unlink)).run_id)
    monkeypatch.setattr(snapshots.Snapshots, "take_with_large_files", take)
    undo()
    assert [texts(copy) for copy in run.recover(tmp_path / "out")] == [{"notes": "original"}]


async def test_no_spare_in_a_linked_folder_lies_beside_its_journal(workspace, monkeypatch):
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(workspace, {".venv/chats.db": "rows", ".venv/chats.db-wal": "more"})
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    [folder] = home_folder().glob("undo/*/*/spares-*/.venv")
    assert texts(folder) == {"chats.db": "rows", "chats.db-wal.spare": "more"}


async def test_recovering_fails_if_a_stored_file_is_damaged(workspace, tmp_path, capsys):
    await run_doing(workspace, lambda: write(workspace, {"result": "damaged", "other": "whole"}))
    undo()
    with closing(sqlite3.connect(home_folder() / "snapshots.sqlite")) as store, store:
        store.execute("UPDATE contents SET data = x'00' WHERE digest = ?", [digest_of(b"damaged")])
    assert undo_run(Namespace(run="last", workspace=None, recover=str(tmp_path / "out"))) == 1
    assert "Not written, as its copy in the store is damaged or missing: result" in capsys.readouterr().err
    assert list(texts(tmp_path / "out").values()) == ["whole"]


@pytest.mark.parametrize("later", [{"app.db": "edited"}, {"app.db": "edited", "app.db-wal": "new rows"}])
async def test_a_file_goes_back_to_its_place_if_its_replacement_cannot_come(workspace, monkeypatch, later):
    def rename(source, target, **options):
        if "restored" in source.parts:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        real(source, target, **options)

    real = _playback.rename
    write(workspace, {"app.db": "old"})
    await run_doing(workspace, lambda: write(workspace, later))
    with monkeypatch.context() as refusing:
        refusing.setattr(_playback, "rename", rename)
        report = undo()
    assert (report.changes, set(report.failed), texts(workspace)) == ([], set(later), later)
    assert is_whole(undo())
    assert texts(workspace) == {"app.db": "old"}


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
async def test_a_linked_folder_of_undos_outlasts_git_clean_and_its_run_outlasts_its_absence(workspace, tmp_path):
    (workspace / "state").mkdir()
    home_folder().mkdir(parents=True, exist_ok=True)
    (home_folder() / "undo").symlink_to(workspace / "state")
    run = StoredRun.find((await run_doing(workspace, lambda: write(workspace, {"made": "work"}))).run_id)
    undo()
    subprocess.run("git init -q && git clean -fdxq", shell=True, cwd=workspace, check=True)
    (workspace / "state").rename(tmp_path / "away")
    delete_runs([run], are_pruned=True)
    (tmp_path / "away").rename(workspace / "state")
    assert is_whole(redo())
    assert (workspace / "made").read_text() == "work"


async def test_a_spare_does_not_make_a_file_that_was_moved_in_look_new(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(tmp_path, {"film": "key"})
    if birth_time(tmp_path / "film") is None:
        pytest.skip("This disk does not record when files were made.")
    await asyncio.sleep(0.1)
    first = await run_doing(workspace, lambda: (tmp_path / "film").rename(workspace / "film"))
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    assert [change.name for change in undo(first.run_id).kept] == ["film"]


async def test_nor_one_that_was_moved_out_of_an_installed_folder(workspace, monkeypatch):
    monkeypatch.setattr(_spares, "_MAX_COPIED_BYTES", 0)
    write(workspace, {"node_modules/patch": "mine"})
    if birth_time(workspace / "node_modules/patch") is None:
        pytest.skip("This disk does not record when files were made.")
    await asyncio.sleep(0.1)
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    await run_doing(workspace, lambda: (workspace / "node_modules/patch").rename(workspace / "patch"))
    assert [change.name for change in undo().kept] == ["patch"]


async def test_nor_one_made_there_between_requests_however_many_pauses_follow(workspace):
    write(workspace, {"node_modules/lib": "installed"})
    if birth_time(workspace / "node_modules/lib") is None:
        pytest.skip("This disk does not record when files were made.")
    agent = agent_doing(
        (workspace / "made").touch, lambda: (workspace / "node_modules/patch").rename(workspace / "patch")
    )
    agent.llm.calls = [0]
    async with Session(agent) as session:
        await session.send("First")
        await asyncio.sleep(0.1)
        write(workspace, {"node_modules/patch": "mine"})
        await asyncio.sleep(0.1)
        agent.llm.calls = [1]
        await session.send("Second")
        await session.send("Third")
    assert [change.name for change in undo().kept] == ["patch"]


async def test_a_deleted_file_that_is_named_like_the_journal_of_an_edited_one_is_saved(workspace):
    write(workspace, {"work": "first", "work-journal": "diary"})
    async with Session(agent_doing((workspace / "work-journal").unlink)) as session:
        await session.send("First")
        write(workspace, {"work": "edited"})
        await session.send("Second")
        report = await session.undo()
    assert any(note.startswith("Versions of work-journal") for note in report.notes)
    assert [path.read_text() for path in home_folder().glob("undo/*/*/your-versions/*/work-journal")] == ["diary"]


async def test_a_home_in_one_repository_with_the_workspace_is_not_relied_on(workspace, tmp_path):
    write(workspace, {"notes": "mine"})
    await run_doing(workspace, lambda: write(workspace, {".gitignore": "notes"}))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    undo()
    subprocess.run(["git", "clean", "-fdq"], cwd=tmp_path, check=True)
    assert "mine" in spares()


async def test_a_restored_file_gets_a_spare_where_the_store_may_go_with_it(workspace, tmp_path):
    write(workspace, {"notes": "original"})
    await run_doing(workspace, lambda: write(workspace, {"notes": "rewritten"}))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    undo()
    subprocess.run(["git", "clean", "-fdq"], cwd=tmp_path, check=True)
    assert "original" in spares()


@pytest.mark.skipif(sys.platform == "win32", reason="It makes links.")
@pytest.mark.parametrize("is_store_at_risk", [False, True])
async def test_so_does_a_link(workspace, tmp_path, is_store_at_risk):
    (workspace / "link").symlink_to("far/away")
    await run_doing(workspace, (workspace / "made").touch)
    if is_store_at_risk:
        (tmp_path / ".git").mkdir()
    undo()
    assert any(path.is_symlink() for path in home_folder().glob("undo/*/*/spares-*/*")) == is_store_at_risk


@pytest.mark.parametrize("folder", ["__pycache__", "old/.surehand"])
async def test_no_folder_goes_without_a_spare_for_its_name(workspace, folder):
    write(workspace, {f"{folder}/file": "only copy"})
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    assert spares() == {"only copy"}


@pytest.mark.parametrize("is_set_aside", [False, True])
async def test_an_edit_that_keeps_size_and_time_gets_a_spare(workspace, monkeypatch, is_set_aside):
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    write(workspace, {"vault": "plain"})
    await run_doing(workspace, lambda: write(workspace, {"made": "plain"}))
    undo()
    path = next(home_folder().glob("undo/*/*/set-aside/made")) if is_set_aside else workspace / "vault"
    before = path.stat()
    path.write_text("key 2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    redo()
    assert spares() == {"key 2"}


@pytest.mark.skipif(sys.platform != "linux", reason="Paths have another limit elsewhere.")
async def test_a_file_whose_path_is_too_long_gets_a_spare(workspace):
    with pinned(workspace.joinpath(*["d" * 200] * 22, "deep"), make_folders=True) as path:
        path.write_text("only copy")
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    found = subprocess.run(["grep", "-rh", "only copy", home_folder() / "undo"], capture_output=True, text=True)
    assert found.stdout == "only copy\n"


async def test_an_undo_brings_back_a_file_that_a_redo_left_between_its_two_names(workspace, monkeypatch):
    def move(source, target, is_from_a_slot):
        if is_from_a_slot:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(source, target, is_from_a_slot)

    real = _playback._move
    monkeypatch.setattr(snapshots, "holds_a_secret", lambda data: data.startswith(b"key"))
    write(workspace, {"old": "key"})
    await run_doing(workspace, lambda: (workspace / "old").rename(workspace / "new"))
    undo()
    with monkeypatch.context() as full:
        full.setattr(_playback, "_move", move)
        assert (list(redo().failed), texts(workspace)) == (["new"], {})
    assert (is_whole(undo()), texts(workspace)) == (True, {"old": "key"})
    assert (is_whole(redo()), texts(workspace)) == (True, {"new": "key"})


def test_a_damaged_store_of_an_older_format_is_set_aside_before_any_upgrade():
    home_folder().mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path := home_folder() / "snapshots.sqlite")) as store:
        store.executescript("CREATE TABLE contents (digest TEXT PRIMARY KEY, data BLOB NOT NULL)")
    damaged = bytearray(path.read_bytes())
    damaged[39] = 1  # the header now counts a free page that is not there
    path.write_bytes(damaged)
    forget_runs([])
    assert [each.read_bytes() for each in damaged_stores()] == [damaged]
