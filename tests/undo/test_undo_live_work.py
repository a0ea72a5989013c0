"""Work that outlasts a request, and files that come while one is under way."""

import asyncio
import errno
import mmap
import os
import shutil
import sys
import threading
import time

import psutil
import pytest
from product import bash, python
from undoing import is_whole, redo, run_doing, state_of, texts, undo, write

from surehand.agent import Manus, ToolCallAgent
from surehand.config import home_folder
from surehand.exceptions import ConfigError, ToolError
from surehand.hook import _undo_watch
from surehand.run import Run
from surehand.sandbox import PersistentPython, is_isolated
from surehand.schema import Message
from surehand.session import Session, StoredRun
from surehand.snapshots import Snapshots, _snapshots, expire_snapshots
from surehand.snapshots._store import Store, with_store
from surehand.testing import ScriptedModel, call, calls
from surehand.tool import ToolCollection, tool
from surehand.undo import _live_work as live_work
from surehand.undo import _undo, undos_since

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="It uses bash, modes or long paths.")
MOVE_ON_CUE = "until [ -d .git ]; do sleep 0.02; done; mv mine moved; echo late > late; touch .git/over; sleep 600"
IN_A_THREAD = """
import os, threading, time
def later():
    while not os.path.isdir('.git'):
        time.sleep(0.02)
    os.rename('mine', 'moved'); open('late', 'w').close(); open('.git/over', 'w').close()
threading.Thread(target=later).start()
"""


def scripted(*replies):
    waiting = list(replies)

    def answer(request):
        reply = waiting.pop(0) if request.tools and waiting else "Done."
        return reply(request) if callable(reply) else reply

    return ScriptedModel(otherwise=answer)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def undo_from_outside(run_id, force=False, follow_up=False):
    """As the command does, knowing nothing of the session."""

    def carry_out():
        with StoredRun.find(run_id).undoing(None, follow_up, False, force) as (_, carry_out):
            return carry_out(force)

    return await asyncio.to_thread(carry_out)


async def kill(run_id):
    await asyncio.to_thread(StoredRun.find(run_id).programs().kill)


def sleepers():
    return [child for child in psutil.Process().children(recursive=True) if child.name() == "sleep"]


WRITING_THREAD = """
import threading, time
file = open('half.csv', 'w')
threading.Thread(target=time.sleep, args=[600]).start()
open('begun', 'w').close()
"""


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    "starting",
    [
        call("bash", command="touch begun; sleep 600", background=True),
        bash("(touch begun; sleep 600) &"),
        bash("(nohup sleep 600 > /dev/null 2>&1 &); touch begun"),
        python(WRITING_THREAD),
    ],
)
async def test_a_running_program_is_ended_by_no_undo(workspace, starting):
    with scripted(starting) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await until((workspace / "begun").exists)
            for undoing in (session.undo(), session.undo(force=True), undo_from_outside(session.id, force=True)):
                with pytest.raises(ConfigError, match="still running"):
                    await undoing
            assert (await session.undo(dry_run=True)).running
            await kill(session.id)
            assert is_whole(await session.undo(force=True))
            await until(lambda: not sleepers())


@pytest.mark.skipif(not is_isolated(), reason="Only the sandbox has a /tmp of its own.")
@pytest.mark.slow
@pytest.mark.parametrize("is_from_outside", [False, True])
async def test_an_undo_leaves_the_sandboxs_tmp_alone(workspace, configure, is_from_outside):
    fetching = [bash("mv /tmp/parked .")] * 2  # the first call after an undo is not run
    with scripted(bash("echo only copy > /tmp/parked; touch a"), "Done.", *fetching) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            configure("[sandbox]\ntimeout = 299\n")  # which a new shell would get a new sandbox for
            assert is_whole(await (undo_from_outside(session.id) if is_from_outside else session.undo()))
            await session.send("Second")
    assert texts(workspace) == {"parked": "only copy\n"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("is_from_outside", [False, True])
async def test_nothing_is_written_into_what_an_undo_set_aside(workspace, tmp_path, is_from_outside):
    opening = python("import os; os.mkdir('out'); log = open('out/log', 'w'); os.chdir('out')")
    later = python("open('new', 'w').write('work')\nif 'log' in dir(): print('more', file=log, flush=True)")
    job = call("bash", command="sleep 600", background=True)
    refused = [python("open('stale', 'w')")] * is_from_outside + [bash("touch stale")]
    with scripted(opening, bash("cd out"), job, "Done.", *refused, later, bash("echo work > newer")) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            assert "python (has not closed log), sleep" in (await session.undo(dry_run=True)).notes[-1]
            await kill(session.id)
            assert is_whole(
                await (undo_from_outside(session.id, True) if is_from_outside else session.undo(force=True))
            )
            await until(lambda: not sleepers())
            await session.send("Second")
    assert texts(workspace) == {"new": "work", "newer": "work\n"}
    set_aside = texts(tmp_path / "home/undo" / session.id)
    assert [text for name, text in set_aside.items() if "/set-aside/" in name] == [""]
    assert not list((tmp_path / "home/live").iterdir())


@posix_only
@pytest.mark.slow
async def test_a_run_at_work_waits_for_the_undo_and_keeps_its_variables(workspace, monkeypatch):
    first = await run_doing(workspace, lambda: write(workspace, {"out/made": ""}))
    is_thinking, has_moved, is_undone = threading.Event(), threading.Event(), threading.Event()

    def go_on_after_the_moves(log):
        has_moved.set()
        time.sleep(1)

    def during_the_undo(request):
        is_thinking.set()
        has_moved.wait(60)
        return bash("touch written-before-it-knew")

    def once_the_undo_is_over(request):
        is_undone.wait(60)
        return bash("echo $kept > new")

    monkeypatch.setattr(_undo, "make_home_copies", go_on_after_the_moves)
    with scripted(bash("kept=work"), during_the_undo, once_the_undo_is_over) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.submit("Go")
            await until(is_thinking.is_set)
            assert is_whole(await undo_from_outside(first.run_id))
            is_undone.set()
            await session.wait()
    assert texts(workspace) == {"new": "work\n"}


@posix_only
@pytest.mark.slow
async def test_code_goes_on_in_its_folder_and_with_no_empty_variable(workspace):
    write(workspace, {"film": "mine", "frames/film": "scratch"})
    first = [python("import os; os.chdir('frames')"), bash("OUT=frames"), "Done.", bash("touch x"), "Done."]
    later = [
        python("import os; os.remove('film')"),
        bash("ls"),
        bash('rm ./$(echo "$OUT")/film'),
        bash("echo $NEVER_SET > y"),
    ]
    with scripted(*first, *later) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.send("Second")
            await session.undo(follow_up=True)
            await session.send("Third")
    assert texts(workspace) == {"film": "mine", "y": "\n"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("then", ["true", "exit"])
async def test_a_change_of_folder_that_was_undone_from_outside_is_forgotten(workspace, then):
    write(workspace, {"archive/out": "mine"})
    second = [bash("cd archive; touch seen"), bash(then), "Done."]
    with scripted("Hello.", *second, *[bash("echo new > out")] * 2) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.send("Second")
            await undo_from_outside(session.id, follow_up=True)
            await session.send("Third")
    assert texts(workspace) == {"archive/out": "mine", "out": "new\n"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    "starting", [call("bash", command=MOVE_ON_CUE, background=True), bash(f"({MOVE_ON_CUE}) &"), python(IN_A_THREAD)]
)
async def test_what_runs_on_after_the_end_is_not_taken_for_the_person(workspace, starting):
    write(workspace, {"mine": "only copy", "other": "unwanted"})
    with scripted(starting) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("Go")
            (workspace / ".git").mkdir()
            await until((workspace / ".git/over").exists)
            later_run = await run_doing(workspace.with_name("elsewhere"))
    assert StoredRun.find("last").id == later_run.run_id
    (workspace / "other").unlink()
    report = undo(session.id)
    assert "late" in [change.name for change in report.kept]
    assert sorted(texts(workspace)) == [".git/over", "late", "mine"]


@posix_only
@pytest.mark.slow
async def test_idle_python_and_an_idle_shell_leave_later_changes_to_the_person(workspace):
    write(workspace, {"a": "unwanted"})
    with scripted(python("import json"), bash("echo made > made")) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("Go")
            (workspace / "a").rename(workspace / "b")
            assert is_whole(await session.undo())
    assert texts(workspace) == {"b": "unwanted"}


async def test_an_undo_waits_for_a_tool_that_could_not_be_stopped(workspace, monkeypatch):
    write(workspace, {"mine": "only copy"})
    has_begun, may_go_on = threading.Event(), threading.Event()

    @tool
    def tidy() -> str:
        """Tidy up."""
        has_begun.set()
        may_go_on.wait(60)
        return str((workspace / "mine").rename(workspace / "moved"))

    with scripted(call("tidy")) as model:
        session = Session(ToolCallAgent(llm=model.llm(), available_tools=ToolCollection(tidy)))
        await session.submit("Go")
        await until(has_begun.is_set)
        await session.stop()
    with monkeypatch.context() as patched, pytest.raises(ConfigError, match="still at work"):
        patched.setattr(live_work, "PATIENCE_SECONDS", 0)
        await session.undo()
    may_go_on.set()
    assert is_whole(await session.undo())
    assert texts(workspace) == {"mine": "only copy"}


def session_doing(model, *actions):
    waiting = list(actions)

    @tool
    async def act() -> str:
        """Do the next action."""
        if asyncio.iscoroutine(outcome := waiting.pop(0)()):
            await outcome
        return "Did it."

    return Session(ToolCallAgent(llm=model.llm(), available_tools=ToolCollection(act)))


@pytest.mark.parametrize("fate", ["deleted", "overwritten", "moved", "left"])
async def test_a_file_sent_with_a_correction_comes_back(workspace, tmp_path, fate):
    write(tmp_path, {"sent.txt": "only copy"})
    sent = workspace / "sent.txt"
    change = {"deleted": sent.unlink, "overwritten": lambda: sent.write_text("x"), "left": lambda: None}
    change["moved"] = lambda: sent.rename(workspace / "moved")
    with scripted(call("act"), call("act")) as model:
        session = session_doing(model, lambda: session.submit("Use this", [tmp_path / "sent.txt"]), change[fate])
        await session.send("Go")
    assert is_whole(await session.undo())
    assert texts(workspace) == {"sent.txt": "only copy"}


async def test_a_name_that_is_attached_later_was_still_the_runs_before(workspace):
    with scripted(call("act")) as model:
        session = session_doing(model, lambda: write(workspace, {"out.txt": "made"}))
        await session.send("Go")
        await session.send("Look at this", [workspace / "out.txt"])
    assert is_whole(await session.undo())
    assert texts(workspace) == {}


async def test_a_refused_request_with_a_file_leaves_the_redo(workspace, tmp_path):
    (tmp_path / "unreadable.bin").write_bytes(bytes(range(256)))
    with scripted("Hello.") as model:
        session = Session(ToolCallAgent(llm=model.llm(), available_tools=ToolCollection()))
        await session.send("Go")
        await session.undo()
        with pytest.raises(ConfigError, match="no tool to read it"):
            await session.send("Read this", [tmp_path / "unreadable.bin"])
    assert is_whole(await session.undo(redo=True))


async def test_the_persons_version_between_two_requests_outlasts_the_snapshots(workspace, tmp_path):
    write(workspace, {"a": "first"})
    with scripted(call("act"), "Done.", call("act")) as model:
        session = session_doing(model, lambda: write(workspace, {"a": "run"}), lambda: write(workspace, {"a": "again"}))
        await session.send("One")
        write(workspace, {"a": "a day's work"})
        await session.send("Two")
    report = await session.undo(force=True)
    [folder] = (tmp_path / "home/undo").glob("*/*/your-versions")
    assert texts(folder) == {"1/a": "a day's work"}
    assert any(str(folder) in note for note in report.notes)


def test_a_run_that_goes_on_while_snapshots_expire_keeps_them(workspace, monkeypatch):
    write(workspace, {"a": "only copy"})
    first, _ = Snapshots("run", workspace).take()
    with_store(lambda store: store._db.execute("UPDATE kept SET taken = 0"))
    forget = Store.forget

    def after_another_snapshot(*arguments):
        Snapshots("run", workspace).take()
        forget(*arguments)

    monkeypatch.setattr(Store, "forget", after_another_snapshot)
    expire_snapshots()
    snapshots = Snapshots("run", workspace)
    assert snapshots.content(snapshots.listing(first)["a"].content) == b"only copy"


@posix_only
@pytest.mark.parametrize("is_edited", [False, True])
async def test_a_redo_sets_the_mode_or_says_that_it_did_not(workspace, is_edited):
    write(workspace, {"a": "text"})
    await run_doing(workspace, lambda: (workspace / "a").chmod(0o755))
    undo()
    (workspace / "a").write_text("longer text") if is_edited else (workspace / "a").chmod(0o600)
    assert not is_whole(redo())
    assert is_whole(redo(force=True))
    assert (workspace / "a").stat().st_mode & 0o777 == 0o755


@posix_only
@pytest.mark.parametrize("spare_bytes", [1, 40])
async def test_a_file_whose_path_is_nearly_too_long_comes_back(workspace, spare_bytes):
    length, folder = os.pathconf(workspace, "PC_PATH_MAX") - spare_bytes, workspace
    while length - len(str(folder)) > 250:
        folder /= "d" * 200
    folder.mkdir(parents=True)
    (file := folder / ("f" * (length - len(str(folder)) - 1))).write_text("old")
    await run_doing(workspace, lambda: file.write_text("changed"))
    assert is_whole(undo())
    assert file.read_text() == "old"
    assert is_whole(redo())
    assert file.read_text() == "changed"


async def test_a_change_through_a_memory_map_is_seen(workspace, monkeypatch):
    monkeypatch.setattr(_snapshots, "CLOCK_GRAIN_NS", 0)
    write(workspace, {"db": "aaaa"})
    with (workspace / "db").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"b"  # only the first write to a page sets the file's times
        await run_doing(workspace, lambda: mapped.write(b"cccc"))
    report = undo()
    assert is_whole(report) == (texts(workspace) == {"db": "baaa"})
    assert is_whole(undo(force=True))
    assert texts(workspace) == {"db": "baaa"}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux lists memory maps.")
async def test_a_change_through_a_memory_map_between_runs_is_what_comes_back(workspace, monkeypatch):
    monkeypatch.setattr(_snapshots, "CLOCK_GRAIN_NS", 0)
    write(workspace, {"db": "aaaa"})
    with (workspace / "db").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"b"
        await run_doing(workspace, lambda: None)
        mapped[:] = b"mine"
    await run_doing(workspace, (workspace / "db").unlink)
    assert is_whole(undo())
    assert texts(workspace) == {"db": "mine"}


async def test_a_folder_that_came_with_a_follow_up_comes_back(workspace, tmp_path):
    write(tmp_path, {"mail/new/1.txt": "Mine"})
    with scripted("Done.", python("import shutil; shutil.rmtree('mail')")) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.send("Second", files=[tmp_path / "mail"])
            assert texts(workspace) == {}
            assert is_whole(await session.undo(follow_up=True))
    assert texts(workspace) == {"mail/new/1.txt": "Mine"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("force", [False, True])
async def test_no_undo_goes_past_another_runs_call_or_job(workspace, force):
    first = await run_doing(workspace, (workspace / "finished").mkdir)
    waiting = bash("sleep 600 & mkdir .git; until [ -e .git/go ]; do sleep 0.02; done; echo a > a; mv a finished")
    with scripted(waiting) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.submit("Go")
            await until((workspace / ".git").exists)
            with pytest.raises(ConfigError, match=f"a call of the run {session.id}"):
                await undo_from_outside(first.run_id, force)
            (workspace / ".git/go").touch()
            await session.wait()
            with pytest.raises(ConfigError, match=rf"sleep \(process \d+\) of the run {session.id}"):
                await undo_from_outside(first.run_id, force)
            assert [each.status() for each in sleepers()] == [psutil.STATUS_SLEEPING]
    assert texts(workspace) == {".git/go": "", "finished/a": "a\n"}


async def test_an_undo_that_meets_a_call_at_the_last_moment_is_not_announced(workspace):
    first = await run_doing(workspace, (workspace / "made").touch)

    def try_it():
        with pytest.raises(ConfigError, match="a call of the run"):
            undo(first.run_id)

    assert (await run_doing(workspace, try_it)).ok
    assert texts(workspace) == {"made": ""}
    assert not undos_since(0, [workspace])


@posix_only
@pytest.mark.slow
async def test_a_kill_lets_no_job_take_the_end_of_another_for_success(workspace):
    write(workspace, {"mine": "only copy"})
    feeding = call("bash", command="mkfifo pipe; sleep 600 > pipe", background=True)
    packing = call("bash", command="cat pipe && rm mine && mkdir .git", background=True)
    with scripted(feeding, packing) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("Go")
            await until(sleepers)
            await kill(session.id)
            report = await session.undo(force=True)
    assert "mine" not in [change.name for change in report.changes]
    assert not (workspace / ".git").exists()


@posix_only
@pytest.mark.slow
async def test_no_call_of_a_reply_runs_in_a_shell_that_was_reset_behind_its_back(workspace):
    write(workspace, {"film": "mine"})
    other = await run_doing(workspace, (workspace / "frames").mkdir)
    tidying = calls(bash("ls"), bash("pwd"), bash("rm film"), call("bash", command="rm film", background=True))
    with scripted(bash("cd frames"), "Done.", tidying) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await undo_from_outside(other.run_id)
            await session.send("Second")
    assert texts(workspace) == {"film": "mine"}


async def test_the_model_is_told_what_an_undo_could_not_put_back(workspace, monkeypatch):
    monkeypatch.setattr(_snapshots, "MAX_FILE_BYTES", 5)
    write(workspace, {"film": "a long film"})
    with scripted(call("file_saver", file_path="film", content="another film")) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("Go")
            assert "film" in (await session.undo()).failed
            asked = len(model.requests)
            await session.resume()
    assert "could not go back to how they were: film (it was left out" in str(model.requests[asked].messages)


@pytest.mark.parametrize("pause", ["while it thinks", "at a question", "between requests", "during its answer"])
async def test_another_run_is_told_of_an_undo_before_it_acts(workspace, pause):
    write(workspace, {"keys": "real"})
    swapping = [lambda: (workspace / "keys").rename(workspace / "old"), lambda: write(workspace, {"keys": "blank"})]
    other = await run_doing(workspace, *swapping)

    @tool(needs_approval=pause == "at a question")
    def overwrite() -> str:
        """Overwrite the blank."""
        write(workspace, {"keys": "new"})
        return "Done."

    def reply(request):
        if "It changed old, keys" in str(request.messages) or not request.tools:
            return "It is no longer blank."
        if pause in ("between requests", "during its answer") and "Second" not in str(request.messages):
            if pause == "during its answer":
                undo(other.run_id)
            return "It is blank."
        if pause == "while it thinks":
            undo(other.run_id)
        return calls(call("overwrite"), call("overwrite"))

    with ScriptedModel(otherwise=reply) as model:
        session = Session(ToolCallAgent(llm=model.llm(), tools=[overwrite]))
        result = await session.send("First")
        if pause in ("at a question", "between requests"):
            undo(other.run_id)
        if pause != "while it thinks":
            result = await (session.answer(result.pending.id, True) if result.pending else session.send("Second"))
    assert "It changed old, keys" in str([request.messages for request in model.requests])
    assert texts(workspace) == {"keys": "real"}


async def test_no_only_copy_takes_the_name_of_a_file_that_is_being_read(workspace):
    write(workspace, {"dump": "the original"})
    await run_doing(workspace, lambda: (workspace / "dump").rename(workspace / "old"), (workspace / "dump").touch)
    with (workspace / "dump").open():
        assert "a program is using it" in undo().failed["dump"]
    assert texts(workspace) == {"old": "the original", "dump": ""}
    assert is_whole(undo())


async def test_talk_from_before_a_run_is_told_of_an_undo_once(workspace, monkeypatch):
    await run_doing(workspace, (workspace / "made").touch)
    undo()
    monkeypatch.setattr(_undo_watch, "_PROGRAM_BEGAN", time.time())
    with scripted() as model:
        fresh, agent = ToolCallAgent(llm=model.llm()), ToolCallAgent(llm=model.llm())
        agent.messages = [Message.user_message("Is it there?"), Message.assistant_message("It is.")]
        for each in (fresh, agent, agent):
            async with Run(workspace=workspace, journal=True, on_event=lambda event: None):
                await each.run("Go on.")
    assert [str(each.messages).count("It changed made") for each in (fresh, agent)] == [0, 1]


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        "import _thread, time; _thread.start_new_thread(time.sleep, (600,))",
        "import signal; signal.alarm(600)",
        "copy = open('copy.db', 'w+b'); copy.write(b'SQLite format 3' + bytes(99)); copy.flush(); copy.write(b'tail')",
        "import psutil, subprocess, sys\n"
        "ends_first = 'import ctypes, threading, time; threading.Thread(target=time.sleep, args=[600]).start(); '\n"
        "child = subprocess.Popen([sys.executable, '-c', ends_first + 'ctypes.CDLL(None).pthread_exit(None)'])\n"
        "while psutil.Process(child.pid).status() != 'zombie': pass",
        "import ctypes, time; work = ctypes.CFUNCTYPE(None)(lambda: time.sleep(600))\n"
        "ctypes.CDLL(None).pthread_create(ctypes.byref(ctypes.c_ulong()), None, work, None); time.sleep(0.2)",
        "import os; open('a', 'w').write('only copy'); reader = open('a'); os.remove('a')",
        "import sqlite3; db = sqlite3.connect('a.db')\n"
        "db.executescript('PRAGMA journal_mode=MEMORY; CREATE TABLE t(x); BEGIN; INSERT INTO t VALUES (1)')",
        "import tempfile; kept = tempfile.TemporaryFile(); kept.write(b'only copy'); kept.flush()",
        "import zipfile; archive = zipfile.ZipFile('all.zip', 'w'); archive.writestr('a', 'with no index yet')",
        "report = open('report.txt', 'w'); report.write('still in the buffer')",
        "import threading, time; threading.Thread(target=time.sleep, args=[600]).start()\n"
        "try: open('begun', 'w').close(); time.sleep(600)\nexcept KeyboardInterrupt: pass",
    ],
)
async def test_a_python_that_only_seems_idle_is_not_ended_unasked(workspace, code):
    with scripted(python(code)) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.submit("Go")
            await (until((workspace / "begun").exists) if "begun" in code else session.wait())
            await session.stop()
            with pytest.raises(ConfigError, match="still running"):
                await session.undo()


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
async def test_an_idle_connection_stops_only_an_undo_that_moves_its_database(workspace, mode):
    script = f"PRAGMA journal_mode={mode}; CREATE TABLE t(x)"
    connecting = python(f"import sqlite3; db = sqlite3.connect('a.db'); db.executescript({script!r})")
    with scripted(connecting, "Done.", bash("touch report")) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.send("Second")
            assert is_whole(await undo_from_outside(session.id, follow_up=True))
            with pytest.raises(ConfigError, match=r"has not closed a\.db"):
                await session.undo(force=True)
            await kill(session.id)
            assert is_whole(await session.undo())
    assert not texts(workspace)


@posix_only
@pytest.mark.slow
async def test_force_does_not_end_a_job_that_began_after_the_preview(workspace):
    first = await run_doing(workspace, (workspace / "made").touch)
    with scripted(call("bash", command="sleep 600", background=True)) as model:
        async with Session(Manus(llm=model.llm())) as session:
            with StoredRun.find(first.run_id).undoing(None, False, False, True) as (plan, carry_out):
                assert not plan.preview().running
                await session.send("Go")
                await until(sleepers)
                with pytest.raises(ConfigError, match="still running"):
                    carry_out(True)
            assert sleepers()


@posix_only
@pytest.mark.slow
async def test_a_job_that_could_not_be_noted_is_not_ended_unasked(workspace, tmp_path):
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/live").touch()
    with scripted(call("bash", command="sleep 600", background=True)) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("Go")
            (tmp_path / "home/live").unlink()
            with pytest.raises(ConfigError, match="still running"):
                await session.undo()


@posix_only
@pytest.mark.slow
async def test_force_does_not_end_a_later_runs_job_in_the_same_shell(workspace):
    with scripted(bash("touch made"), "Done.", bash("sleep 600 &")) as model:
        async with Manus(llm=model.llm()) as agent:
            results = []
            for request in ("First", "Second"):
                async with Run(workspace=workspace, journal=True, on_event=lambda event: None):
                    results.append(await agent.run(request))
            with pytest.raises(ConfigError, match=f"of the run {results[1].run_id}"):
                await undo_from_outside(results[0].run_id, force=True)


@pytest.mark.slow
@pytest.mark.parametrize(("is_from_outside", "force"), [(False, False), (True, False), (True, True)])
async def test_pythons_variables_are_set_aside_through_any_number_of_undos(workspace, is_from_outside, force):
    def keeping(request):
        told.append(request.messages[-1]["content"])
        return python("open('saved', 'w').write(before_undo['before_undo']['data'] + os.getenv('MODE', ''))")

    told, refused = [], [python("1")]
    taking = python("import os; data = 'only copy'; os.environ['MODE'] = 'undone'; os.mkdir('out'); os.chdir('out')")
    second, third = [*refused, python("other = 1"), "Done."], [*refused, python("import os; data"), keeping]
    with scripted(taking, "Done.", *second, *third) as model:
        async with Session(Manus(llm=model.llm())) as session:
            for request in ("First", "Second"):
                await session.send(request)
                assert is_whole(await (undo_from_outside(session.id, force) if is_from_outside else session.undo()))
            await session.send("Third")
    assert "It is in before_undo['before_undo']['data']" in told[0]
    assert texts(workspace) == {"saved": "only copy"}


@pytest.mark.slow
async def test_python_is_not_ended_where_its_folder_is_gone(workspace):
    (workspace / "old").mkdir()
    first = [python("import os; os.chdir('old'); data = globals()[2024] = 'only copy'"), "Done.", python("1"), "Done."]
    with scripted(*first, *[python("open('saved', 'a').write(before_undo['data'])")] * 3) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.send("Second")
            await session.undo(follow_up=True)
            (workspace / "old").rmdir()
            await session.send("Third")
    assert texts(workspace) == {"saved": "only copy"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("is_from_outside", [False, True])
@pytest.mark.parametrize(
    ("taking", "showing"),
    [
        ("text=$(cat mine)", 'echo "$text"'),
        ('exec 3< <(echo "$(cat mine)"); sleep 0.2', "cat <&3"),
        ("mapfile -t < mine", 'echo "${MAPFILE[0]}"'),
        ("[[ $(cat mine) =~ .* ]]", 'echo "$BASH_REMATCH"'),
        ('eval "show() { echo $(cat mine); }"', "show"),
    ],
)
async def test_a_shell_keeps_all_that_it_holds(workspace, is_from_outside, taking, showing):
    write(workspace, {"mine": "only copy"})
    with scripted(bash(taking), "Done.", *[bash(f"[ -e saved ] || {showing} > saved")] * 2) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await (undo_from_outside(session.id) if is_from_outside else session.undo())
            await session.send("Second")
    assert texts(workspace)["saved"] == "only copy\n"


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("is_from_outside", [False, True])
async def test_what_a_lost_shell_had_exported_outlasts_an_undo(workspace, is_from_outside):
    first = [bash("export TEXT=kept"), bash("sleep 60", timeout=0.3), "Done.", "Done."]
    with scripted(*first, *[bash('echo "$TEXT" > saved')] * 2) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await (undo_from_outside(session.id) if is_from_outside else session.undo())
            await session.send("Second")
    assert texts(workspace) == {"saved": "kept\n"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(
    ("setting", "removing"),
    [("OLD=", 'rm "$OLD"'), ("export OLD=", "printenv OLD | xargs rm"), ('clean() { rm "$OLD"; }; OLD=', "clean")],
)
async def test_no_command_goes_by_a_value_from_undone_work(workspace, setting, removing, background):
    write(workspace, {"mine": "1", "scratch": "2"})
    replies = [
        bash(f"{setting}scratch"),
        "Done.",
        bash(f"{setting}mine"),
        "Done.",
        bash(removing, background=background),
    ]
    with scripted(*replies) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.send("Second")
            await session.undo(follow_up=True)
            await session.send("Third")
        assert any("from undone work. Its variables: OLD." in request.text for request in model.requests)
    assert texts(workspace) == {"mine": "1", "scratch": "2"}


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("way", ["in the session", "from outside", "and redone"])
async def test_pythons_environment_goes_back_to_what_the_kept_work_had_set(workspace, way):
    first, second = (python(f"import os; os.environ['OUT'] = {name!r}") for name in ("kept", "later"))
    using = python("import os; os.system('echo $OUT >> used')")
    with scripted(first, "Done.", second, "Done.", using, using) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.send("Second")
            await (
                undo_from_outside(session.id, follow_up=True) if way == "from outside" else session.undo(follow_up=True)
            )
            if way == "and redone":
                await session.undo(redo=True)
            await session.send("Third")
    assert texts(workspace) == {"used": "later\n" if way == "and redone" else "kept\n"}


@posix_only
@pytest.mark.slow
async def test_an_undo_sets_off_no_trap_of_the_shell(workspace):
    trapping = "mkdir out; cd out; set -E; trap 'mkdir \"$OLDPWD/trapped\"' ERR EXIT"
    with scripted(bash(trapping), "Done.", bash("touch refused"), bash("touch made")) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            assert is_whole(await session.undo())
            await session.send("Second")
            assert list(state_of(workspace)) == ["made"]


@pytest.mark.slow
async def test_cancelling_a_reset_does_not_end_python(workspace):
    session = PersistentPython()
    await session.run("data = 'only copy'", workspace, 60)
    resetting = asyncio.ensure_future(session.reset_for_an_undo())
    await asyncio.sleep(0)
    resetting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await resetting
    with pytest.raises(ToolError, match="before_undo"):
        await session.run("data", workspace, 60)
    finished = await session.run("before_undo['data']", workspace, 60)
    await session.close()
    assert "only copy" in finished.output


EARLIER_CODE = """
import json, pickle
SEP, count = ",", 0
def convert(path):
    global count
    text = open(path).read()
    with open(path, "w") as file:
        file.write(text.replace(";", SEP))
    count += 1
class Ledger:
    def save(self):
        with open("ledger", "wb") as file:
            pickle.dump(self, file)
        return json.dumps(type(pickle.load(open("ledger", "rb"))) is Ledger)
ledger = Ledger()
"""


@pytest.mark.parametrize("undos", [1, 2])
async def test_what_an_undo_set_aside_in_python_still_works(workspace, undos):
    write(workspace, {"feb.csv": "a;b"})
    session, earlier = PersistentPython(), "before_undo" + "['before_undo']" * (undos - 1)
    await session.run(EARLIER_CODE, workspace, 60)
    for _ in range(undos):
        await session.reset_for_an_undo()
        with pytest.raises(ToolError, match="before_undo"):
            await session.run("1", workspace, 60)
    using = f"SEP = '!'; old = {earlier}; old['convert']('feb.csv'); print(old['count'], old['ledger'].save())"
    finished = await session.run(f"{using}; print('convert' in globals())", workspace, 60)
    await session.close()
    assert finished.output.split() == ["1", "true", "False"]
    assert (workspace / "feb.csv").read_text() == "a,b"


@pytest.mark.slow
async def test_an_undone_modules_temporary_folder_stays(workspace):
    helper = "import tempfile; stage = tempfile.TemporaryDirectory()"
    first = python(f"import os, pathlib; pathlib.Path('helper.py').write_text({helper!r})")
    staging = python("place = __import__('helper').stage.name")
    looking = python("import gc, os; gc.collect(); os.listdir(before_undo['place']); open('there', 'w').close()")
    with scripted(first, staging, "Done.", looking, looking) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await session.undo()
            await session.send("Second")
    assert list(texts(workspace)) == ["there"]


async def test_a_full_disk_while_an_undo_is_planned_gets_advice(workspace, monkeypatch):
    def fail(path, other):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    run = await run_doing(workspace, (workspace / "made").touch)
    monkeypatch.setattr("surehand.undo._moves.can_rename", fail)
    with pytest.raises(ConfigError, match="Nothing was changed: No space left"):
        await undo_from_outside(run.run_id)


WORKERS = """
seq 12 | while read n; do bash -c 'trap "touch woken-$0" HUP; touch ready-$0; sleep 600 | cat | cat' $n & done
sleep 600
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It uses timeout.")
@pytest.mark.slow
async def test_a_kill_wakes_none_of_the_programs_that_it_ends(workspace):
    write(workspace, {"workers.sh": WORKERS})
    with scripted(call("bash", command="timeout 600 bash workers.sh; echo end", background=True)) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await until(lambda: len(sleepers()) == 13)
            await kill(session.id)
            report = await session.undo(force=True)
    assert {change.name.partition("-")[0] for change in report.changes} == {"ready"}


@posix_only
@pytest.mark.slow
async def test_the_store_is_checked_before_the_end_of_a_program_writes_to_it(workspace, monkeypatch):
    steps, keep = [], Store.keep
    with scripted(call("bash", command="sleep 600", background=True)) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await kill(session.id)
            monkeypatch.setattr(Store, "check", lambda store: steps.append("check"))
            monkeypatch.setattr(Store, "keep", lambda *arguments: steps.append("write") or keep(*arguments))
            await session.undo(force=True)
    assert steps[:2] == ["check", "write"]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has a boot id.")
async def test_another_machine_leaves_the_note_of_a_program_alone(workspace, monkeypatch):
    home_folder().mkdir(parents=True, exist_ok=True)
    work = live_work.LiveWork("run", workspace, os.getpid(), lambda: True)
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(live_work, "_boot_id", lambda: "another")
        elsewhere.setattr(live_work, "_start_time", lambda pid: None)
        assert not live_work.has_live_work("run")
    assert live_work.has_live_work("run")
    work.note_end()


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize("starting", [call("bash", command="sleep 600", background=True), bash("sleep 600 &")])
async def test_a_program_that_an_undo_has_missed_is_not_ended(workspace, starting):
    with scripted(starting) as model:
        async with Session(Manus(llm=model.llm())) as session:
            await session.send("First")
            await until(sleepers)
            shutil.rmtree(home_folder() / "live")
            write(home_folder(), {"live/scores.json": "[3, 1, 4, 1, 5]"})
            await session.undo()
            assert sleepers()
    await until(lambda: not sleepers())
    assert (home_folder() / "live/scores.json").exists()
