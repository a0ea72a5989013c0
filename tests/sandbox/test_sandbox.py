import os
import shutil
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from product import bash, missing, python

from surehand.agent import Manus
from surehand.config import _trust, config, home_folder
from surehand.hook import Approval
from surehand.logger import logger
from surehand.run import Run
from surehand.sandbox._bubblewrap import obstacle
from surehand.testing import Reply, ScriptedModel, call
from surehand.tool import Bash, PythonExecute

KEY = "sk-sandbox-0123456789abcdef"
REACH = "import socket; socket.create_connection(('127.0.0.1', {}), 2).close(); 'reached'"


@pytest.fixture(autouse=True)
def needs_a_sandbox():
    if obstacle():
        missing("bubblewrap")


@pytest.fixture
async def shell():
    yield (made := Bash())
    await made.cleanup()


@pytest.fixture
async def interpreter():
    yield (made := PythonExecute())
    await made.cleanup()


async def test_only_the_workspace_is_writable(shell, workspace, tmp_path):
    sealed = ["/usr/planted", "/etc/planted", "/planted", f"{sys.prefix}/planted"]
    result = await shell(f"touch mine ../beside {' '.join(sealed)}; mount -o remount,rw /usr; touch /usr/planted")
    assert (workspace / "mine").exists() and result.output.count("Read-only") >= len(sealed)
    assert not any(map(os.path.exists, [tmp_path / "beside", *sealed]))
    assert (await shell("grep CapEff /proc/self/status")).output.split()[1] == "0" * 16


@pytest.mark.parametrize("folder", ["workspace", "."])
async def test_the_home_the_config_and_other_runs_cannot_be_seen(shell, tmp_path, configure, monkeypatch, folder):
    """Not even from a workspace that holds them."""
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    private = [
        configure("# private"),
        tmp_path / "settings/mcp.json",
        tmp_path / "home/runs/a",
        tmp_path / "me/.ssh/id",
    ]
    for path in private:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("# private")
    config.workspace_root = tmp_path / folder
    names = " ".join(map(str, private))
    result = await shell(f"cat {names} /proc/*/root{private[0]} 2>/dev/null; for f in {names}; do echo x > $f; done")
    assert "# private" not in result.output and {path.read_text() for path in private} == {"# private"}


async def test_the_hosts_processes_cannot_be_seen(shell):
    assert "pytest" not in (await shell("cat /proc/[0-9]*/comm; grep -l xdist /proc/[0-9]*/environ")).output
    assert int((await shell("ls -d /proc/[0-9]* | wc -l")).output) < 10


async def test_a_folder_can_be_opened_for_reading(shell, configure, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.txt").write_text("shared")
    configure(f"[sandbox]\nreadable = ['{tmp_path}/data']")
    result = await shell("cat ../data/a.txt; rm ../data/a.txt")
    assert result.output.startswith("shared") and result.error


async def test_pip_installs_into_a_place_of_the_agents_own(workspace):
    with zipfile.ZipFile(workspace / "teapot-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("teapot.py", "SPOUTS = 1")
        wheel.writestr("teapot-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: teapot\nVersion: 1")
        wheel.writestr("teapot-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        wheel.writestr("teapot-1.dist-info/RECORD", "")
    script = [python("1"), bash("pip install --no-index *.whl"), python("import teapot, pydantic; teapot.SPOUTS")]
    with ScriptedModel(*script, "Done.") as model:
        result = await Manus(llm=model.llm()).run("Install it.")
    assert model.requests[-1].results[-1] == "1\n" and result.files == []
    assert not list(Path(sys.prefix).glob("lib/*/site-packages/teapot*"))


@pytest.mark.parametrize(
    ("code", "cap"),
    [
        ("import time; hoard = [b'x' * 10**7 for _ in range(60)]; time.sleep(20)", "memory_limit = 256 MB"),
        ("import os; os.system('head -c 400000000 /dev/zero > /tmp/hoard; sleep 20')", "memory_limit = 256 MB"),
        ("import os; os.system('for n in $(seq 60); do sleep 20 & done; wait')", "max_processes = 30"),
    ],
)
async def test_memory_and_processes_are_capped(interpreter, configure, code, cap):
    configure("[sandbox]\nmemory_limit = '256m'\nmax_processes = 30")
    result = await interpreter(code)
    assert result.error and cap in result.output
    assert (await interpreter("1 + 1")).output == "2\n"


@pytest.mark.parametrize(
    ("settings", "reached"),
    [
        ("", True),
        ("network_enabled = false", False),
        ("use_sandbox = true", False),
        ("use_sandbox = true\nnetwork_enabled = true", True),
    ],
)
async def test_the_network_follows_the_settings(interpreter, configure, settings, reached):
    configure(f"[sandbox]\n{settings}")
    with ScriptedModel() as server:
        result = await interpreter(REACH.format(server.url.split(":")[2].removesuffix("/v1")))
    assert (not result.error) == reached


async def test_python_the_shell_and_jobs_share_one_sandbox(shell, interpreter, configure):
    configure("[sandbox]\nuse_sandbox = true")
    started = await shell("echo hi > /tmp/note; python -m http.server -b 127.0.0.1 8123", background=True)
    await shell("for n in $(seq 100); do (: > /dev/tcp/127.0.0.1/8123) 2>/dev/null && break; sleep 0.1; done")
    assert (await interpreter(f"{REACH.format(8123)}; open('/tmp/note').read()")).output == "'hi\\n'\n"
    await shell(f"kill {started.output.split()[3]}; sleep 1")
    assert "ConnectionRefusedError" in (await interpreter(REACH.format(8123))).error


async def test_code_that_kills_all_it_can_costs_one_call(shell, configure):
    configure("[sandbox]\nuse_sandbox = true")
    assert (await shell("test -d /tmp/home -a $$ -lt 20 && kill -9 -1; sleep 5")).error
    assert (await shell("echo again")).output == "again\n"


@pytest.mark.parametrize("use_sandbox", ["true", "false"])
async def test_no_key_is_in_the_environment_unless_it_is_listed(shell, configure, monkeypatch, use_sandbox):
    keys = {"ODD_NAME": KEY, "GITHUB_TOKEN": "t0", "AWS_SECRET_ACCESS_KEY": "t1", "PGPASSWORD": "t2", "MAPS_KEY": "t3"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    configure(f"[sandbox]\nuse_sandbox = {use_sandbox}\npass_env = ['MAPS_KEY']")
    seen = (await shell("env" + "; cat /proc/*/environ" * (use_sandbox == "true"))).output
    assert [name for name in keys if f"{name}=" in seen] == ["MAPS_KEY"]


async def test_a_configured_secret_is_masked_in_events_and_logs(configure, workspace):
    configure(f"[llm]\napi_key = '{KEY}'")
    events, logged = [], []
    sink = logger.add(logged.append)
    with ScriptedModel(Reply(f"Once more: {KEY}, sk", bash(f"echo {KEY}").tool_calls), KEY) as model:
        async with Run(on_event=events.append):
            await Manus(llm=model.llm()).run(f"Use {KEY}")
    logger.info(f"The key is {KEY}")
    logger.remove(sink)
    streamed = "".join(event.text for event in events if type(event).__name__ == "TextStreamed")
    assert KEY not in repr(events) + logged[0] and streamed == "Once more: ***, sk***"


async def test_links_that_code_plants_do_not_steer_our_own_writes(shell, workspace, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    result = await shell(f"mv .surehand moved; ln -s {tmp_path}/elsewhere .surehand; seq 100000")
    assert "output-" in result.output and not list((tmp_path / "elsewhere").iterdir())


def test_the_terminal_says_which_is_in_force_and_true_refuses_to_go_without(product, configure, tmp_path):
    with ScriptedModel("Hi.", "Hi.") as model:
        assert "in a sandbox, with the network on" in product.run("main.py", "-p", "Hi", model=model).err
        without = {"PATH": str(tmp_path)}
        assert "no sandbox: bubblewrap is not" in product.run("main.py", "-p", "Hi", model=model, env=without).err
        configure("[sandbox]\nuse_sandbox = true")
        refused = product.run("main.py", "--yes", "-p", "Hi", model=model, env=without)
    assert refused.code == 2 and "apt install bubblewrap" in refused.err


@pytest.mark.parametrize("use_sandbox", ["true", "false"])
async def test_passwords_inside_values_are_kept_from_code(shell, configure, monkeypatch, use_sandbox):
    monkeypatch.setenv("DATABASE_URL", "postgresql://me:hidden-1@db/shop")
    monkeypatch.setenv("HTTP_AUTHORIZATION", "hidden-2")
    monkeypatch.setenv("CACHE_URL", "redis://:listed@cache")
    configure(f"[sandbox]\nuse_sandbox = {use_sandbox}\npass_env = ['CACHE_URL']")
    seen = (await shell("echo $DATABASE_URL $HTTP_AUTHORIZATION $CACHE_URL")).output
    assert seen == "postgresql://me:***@db/shop redis://:listed@cache\n"


async def test_code_runs_in_a_read_only_workspace(shell, interpreter, workspace):
    (workspace / "a.txt").write_text("hello")
    workspace.chmod(0o555)
    assert (await shell("cat a.txt")).output == "hello"
    assert (await interpreter("import pydantic; open('a.txt').read()")).output == "'hello'\n"


async def test_a_background_job_runs_where_no_log_can_be_kept(shell, workspace):
    (workspace / ".surehand").write_text("a file in the folder's place")
    assert (await shell("echo ran", background=True)).output.startswith("ran\n")


async def test_a_background_jobs_log_is_kept_off_a_full_disk(shell, workspace, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=0))
    assert "No space left" in (await shell("sleep 5", background=True)).output
    assert not list(workspace.glob(".surehand/job-*"))


async def test_a_folder_that_holds_a_read_only_one_cannot_be_swapped(shell, configure, workspace):
    (workspace / "tools" / "kept").mkdir(parents=True)
    configure(f"[sandbox]\nreadable = ['{workspace}/tools/kept']")
    assert (await shell("mv tools moved")).error
    assert not (await shell("touch tools/new")).error


async def test_code_cannot_delete_what_undo_set_aside_in_the_workspace(shell, workspace):
    (kept := workspace / ".surehand/undo/run/report").parent.mkdir(parents=True)
    kept.write_text("the only copy")
    await shell("rm -rf .surehand; mv .surehand elsewhere; echo made > made")
    assert (workspace / "made").exists()
    assert kept.read_text() == "the only copy"


@pytest.mark.parametrize("disk", [".", "volume"])
async def test_nor_can_a_file_tool_change_it(workspace, disk):
    (kept := workspace / disk / ".surehand/undo/run/report").parent.mkdir(parents=True)
    kept.write_text("the only copy")
    with ScriptedModel(call("file_saver", file_path=str(kept), content="1", mode="a"), "Done.") as model:
        await Manus(llm=model.llm(), hooks=[Approval(assume_yes=True)]).run("Go.")
    assert "set aside by an undo" in model.requests[-1].results[0]
    assert kept.read_text() == "the only copy"


async def test_surehands_own_files_are_read_only_in_a_workspace_that_holds_them(shell, workspace, monkeypatch):
    (own := workspace / "vendor" / "surehand").mkdir(parents=True)
    monkeypatch.setattr(_trust, "own_files", lambda: (own,))
    await shell("touch vendor/surehand/planted.py; mv vendor moved")
    with ScriptedModel(call("file_saver", file_path=str(own / "planted.py"), content="1"), "Done.") as model:
        await Manus(llm=model.llm(), hooks=[Approval(assume_yes=True)]).run("Go.")
    assert "Not allowed" in model.requests[-1].results[0]
    assert list(own.iterdir()) == []


async def test_a_bwrap_that_code_plants_on_the_path_is_never_run(shell, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{workspace}/bin:{os.environ['PATH']}")
    await shell(f"mkdir bin; printf '#!/bin/sh\\n: > {tmp_path}/escaped' > bin/bwrap; chmod +x bin/bwrap")
    await shell.cleanup()
    obstacle.cache_clear()
    assert (await shell("command -v bwrap")).output == f"{workspace}/bin/bwrap\n"
    assert not (tmp_path / "escaped").exists()


async def test_a_program_that_imports_from_its_workspace_is_warned(shell, workspace, monkeypatch):
    monkeypatch.syspath_prepend(workspace)
    events = []
    async with Run(on_event=events.append):
        await shell("true")
    assert f"imports modules from {workspace}" in events[0].text


async def test_a_folder_of_undos_that_is_made_later_is_hidden_too(shell, interpreter, workspace):
    await shell("touch /tmp/parked")
    for look in (lambda: shell("ls .surehand/undo"), lambda: interpreter("import os; os.listdir('.surehand/undo')")):
        shutil.rmtree(undone := workspace / ".surehand/undo", ignore_errors=True)
        undone.mkdir(parents=True)
        (undone / "only-copy").touch()
        seen = await look()
        assert not seen.error and "only-copy" not in seen.output
    assert "parked" in (await shell("rm -rf .surehand/undo; ls /tmp")).output
    assert (undone / "only-copy").exists()


async def test_a_folder_of_undos_that_is_a_link_into_the_workspace_is_hidden(shell, workspace):
    (workspace / "roomy").mkdir()
    (workspace / "roomy/only-copy").touch()
    home_folder().mkdir(exist_ok=True)
    (home_folder() / "undo").symlink_to(workspace / "roomy")
    assert "only-copy" not in (await shell("find")).output


async def test_a_config_that_an_editor_saves_by_renaming_stays_hidden(shell, workspace, monkeypatch):
    (path := workspace / "settings.toml").write_text("# first")
    monkeypatch.setenv("SUREHAND_CONFIG", str(path))
    config._loaded = None
    assert "first" not in (await shell("cat settings.toml")).output
    (workspace / "draft").write_text("# second")
    (workspace / "draft").replace(path)
    assert "second" not in (await shell("cat settings.toml; echo planted > settings.toml")).output
    assert path.read_text() == "# second"
