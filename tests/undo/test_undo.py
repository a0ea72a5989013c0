import os
import sqlite3
import subprocess
from contextlib import closing
from unittest.mock import patch

import pexpect
import pytest
from product import bash, plan, wait_until
from undoing import Killed, cut_journal, undo

from surehand.agent import Manus
from surehand.run import Run
from surehand.snapshots import _snapshots as snapshots
from surehand.testing import ScriptedModel
from surehand.undo import _playback


def state_of(folder):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and (path.read_bytes(), path.stat().st_mode)

    return {str(path.relative_to(folder)): content(path) for path in folder.rglob("*") if ".surehand" not in path.parts}


async def run(command):
    events = []
    with ScriptedModel(bash(command), "Done.") as model:
        async with Run(journal=True, on_event=events.append):
            await Manus(llm=model.llm()).run("Go.")
    return repr(events)


async def test_all_that_code_did_is_undone_and_the_undo_can_be_undone(product, workspace):
    setting = "git init -q; mkdir empty tree; echo 1 | tee edited gone mode swapped tree/leaf; ln -s edited link"
    subprocess.run(setting, shell=True, cwd=workspace, check=True, capture_output=True)
    (workspace / os.fsdecode(b"caf\xe9")).write_text("odd name")
    before = state_of(workspace)
    await run(
        "echo 2 > edited; rm -r gone caf* swapped tree; chmod +x mode; mkdir -p new/deep swapped; rmdir empty; "
        "touch new/deep/a swapped/b; ln -sf mode link; ln -s /usr tree"
    )
    after = state_of(workspace)
    unasked = product.run("undo", "last")
    assert unasked.code == 4 and "bring back gone" in unasked.out and state_of(workspace) == after
    assert product.run("undo", "last", "--yes").code == 0 and state_of(workspace) == before
    assert "undone already" in product.run("undo", "last", "--yes").err
    assert product.run("undo", "last", "--redo", "--yes").code == 0 and state_of(workspace) == after
    assert "success" in product.run("runs").out


def test_a_resume_that_is_refused_takes_no_name_that_the_unfinished_undo_needs(product, workspace, tmp_path):
    (workspace / "sales.csv").write_text("old")
    (tmp_path / "sales.csv").write_text("new")
    with ScriptedModel(bash("mv sales.csv moved.csv"), "Done.") as model:
        product.run("main.py", "--yes", "-p", "Go.", model=model)
        with patch.object(_playback, "_put_in", side_effect=Killed), pytest.raises(Killed):
            undo()
        ran = product.run(
            "main.py", "--resume", "last", "-p", "Now this.", "--file", tmp_path / "sales.csv", model=model
        )
    assert ran.code == 2 and "was cut short" in ran.err
    assert product.run("undo", "last", "--yes").code == 0
    assert (workspace / "sales.csv").read_text() == "old"


async def test_what_was_edited_since_is_kept_unless_forced_and_even_then_is_not_lost(product, workspace):
    await run("echo run | tee a b")
    (workspace / "a").write_text("mine")
    (workspace / "unrelated").write_text("mine")
    ran = product.run("undo", "last", "--yes")
    assert ran.code == 1 and "edited since: a" in ran.err and sorted(state_of(workspace)) == ["a", "unrelated"]
    product.run("undo", "last", "--yes", "--force")
    assert sorted(state_of(workspace)) == ["unrelated"]
    product.run("undo", "last", "--redo", "--yes")
    assert (workspace / "a").read_text() == "mine"


async def test_a_terminal_is_asked(product, workspace):
    await run("touch a")
    with product.in_a_terminal("undo", "last") as terminal:
        terminal.expect("Go ahead")
        terminal.sendline("y")
        terminal.expect(pexpect.EOF)
    assert not state_of(workspace)


def test_to_a_step_restores_files_and_plan_and_resume_goes_on_from_there(product, workspace):
    first = [
        plan("One", "Two", "Three"),
        bash("echo 1 > log"),
        "1",
        bash("echo wrong >> log; touch x"),
        "2",
        "3",
        "Done.",
    ]
    with ScriptedModel(*first, bash("echo right >> log"), "2", "3", "Done again.") as model:
        product.run("run_flow.py", "--yes", "-p", "Go.", model=model)
        assert "only 3 steps" in product.run("undo", "last", "--to-step", 9, "--yes").err
        product.run("undo", "last", "--to-step", 1, "--yes")
        assert (workspace / "todo.md").read_text().count("[x]") == 1 and not (workspace / "x").exists()
        assert product.run("run_flow.py", "--yes", "--resume", "last", model=model).out == "Done again.\n"
    assert (workspace / "log").read_text() == "1\nright\n" and "echo wrong" not in str(model.requests[7].body)
    product.run("undo", "last", "--yes")
    assert not state_of(workspace)


def test_a_killed_run_can_be_undone_and_what_came_later_is_not_taken_for_its_work(product, workspace):
    with (
        ScriptedModel(bash("touch made"), bash("touch began; sleep 60")) as model,
        product.started("main.py", "--yes", "-p", "Go.", model=model),
    ):
        wait_until((workspace / "began").exists)
    (workspace / "mine").touch()
    product.run("undo", "last", "--yes")
    assert (workspace / "mine").exists() and not (workspace / "made").exists()


def test_nor_is_it_when_the_run_is_resumed_with_a_correction(product, workspace):
    with ScriptedModel(plan("One"), bash("touch made"), "Made.", "Done.") as model:
        product.run("run_flow.py", "--yes", "-p", "Go.", model=model)
    cut_journal("last", "result")
    (workspace / "mine").touch()
    with ScriptedModel(otherwise=lambda request: "Done.") as model:
        product.run("run_flow.py", "--yes", "--resume", "last", "-p", "Be brief.", model=model)
    product.run("undo", "last", "--yes")
    assert (workspace / "mine").exists() and not (workspace / "made").exists()


async def test_a_large_file_or_one_with_a_key_is_left_out_by_name(product, workspace, configure, tmp_path):
    configure("[llm]\napi_key = 'sk-snapshot-0123456789'")
    with (workspace / "video.bin").open("wb") as large:
        large.truncate(snapshots.MAX_FILE_BYTES + 1)
    (workspace / "keys.txt").write_text("sk-snapshot-0123456789")
    assert "cannot restore keys.txt, video.bin" in await run("rm video.bin")
    ran = product.run("undo", "last", "--yes")
    assert ran.code == 1 and "cannot     video.bin" in ran.out


@pytest.mark.parametrize("folder", ["workspace", "."])
async def test_unchanged_files_are_stored_once_and_pruning_frees_them(product, workspace, tmp_path, configure, folder):
    configure(f"workspace_root = '{folder}'")
    (workspace / "data").write_bytes(os.urandom(1_000_000))
    for number in range(3):
        await run(f"touch {number}")
    store = tmp_path / "home" / "snapshots.sqlite"
    assert 1_000_000 < store.stat().st_size < 1_200_000
    product.run("runs", "--prune", 0)
    with closing(sqlite3.connect(store)) as connection:
        assert connection.execute("SELECT count(*) FROM contents").fetchone() == (0,)


async def test_a_folders_mode_comes_back_and_a_deleted_history_is_named(product, workspace):
    (workspace / "sub" / ".git").mkdir(parents=True)
    (workspace / "sub").chmod(0o700)
    await run("rm -r sub")
    ran = product.run("undo", "last", "--yes")
    assert ran.code == 1 and "cannot     sub/.git" in ran.out and (workspace / "sub").stat().st_mode & 0o777 == 0o700


def test_after_a_follow_up_a_step_is_one_of_the_latest_plan(product, workspace):
    def steps(*names):
        return [plan(*names), *(reply for name in names for reply in (bash(f"touch {name}"), "Made.")), "Done."]

    with ScriptedModel(*steps("a", "b"), *steps("c", "d")) as model:
        product.run("run_flow.py", "--yes", "-p", "Go.", model=model)
        product.run("run_flow.py", "--yes", "--resume", "last", "-p", "Go on.", model=model)
    assert product.run("undo", "last", "--to-step", 1, "--yes").code == 0
    assert sorted(state_of(workspace)) == ["a", "b", "c", "todo.md"]
    assert product.run("undo", "last", "--follow-up", "--yes").code == 0
    assert sorted(state_of(workspace)) == ["a", "b", "todo.md"]
    assert "[x] 2. b" in product.run("show", "last").out


def test_after_a_replan_a_step_is_one_of_the_new_plan(product, workspace):
    first = [plan("Draft"), bash("touch draft"), "Made."]
    second = [plan("Write", "Check", command="update"), bash("touch book"), "Made.", bash("touch notes"), "Made."]
    with ScriptedModel(*first, *second, "Done.") as model:
        product.run("run_flow.py", "--yes", "-p", "Go.", model=model)
    (workspace / "notes").write_text("mine")
    assert "--redo and then --to-step 1 --force" in product.run("undo", "last", "--to-step", 1, "--yes").err
    product.run("undo", "last", "--redo", "--yes")
    assert product.run("undo", "last", "--to-step", 1, "--force", "--yes").code == 0
    assert sorted(state_of(workspace)) == ["book", "draft", "todo.md"]
