"""What bash and PowerShell report of a command, and of the failures inside it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from product import need_powershell

from surehand.exceptions import ToolError
from surehand.learning import _shell_code as shell_code
from surehand.run import Run
from surehand.sandbox._shell import CheckShell, PersistentShell, exit_code_of, take_marks, watching_shells
from surehand.sandbox._shells import PowerShell
from surehand.undo import Programs, has_live_work

EXITS = "python -c 'raise SystemExit({})'".format
NOISY = "python -c 'import sys; print(1, file=sys.stderr)'"
# As 5.1 reports a program that wrote to stderr and ended with 0.
AS_ON_5_1 = (
    "function Noisy { [CmdletBinding()] param() "
    "$PSCmdlet.WriteError([Management.Automation.ErrorRecord]::new('note', 'NativeCommandError', 0, $null)) }; Noisy"
)


@pytest.fixture
async def opened(workspace, configure):
    """Gives a session as a function from a command to its exit code, its output and what it swallowed."""
    configure("[sandbox]\nuse_sandbox = false")
    sessions = []

    def open_session(session):
        async def run(command):
            with watching_shells() as swallowed:
                finished = await session.run(command, workspace, 60)
            assert not finished.timed_out
            return exit_code_of(finished), finished.output, swallowed

        sessions.append(session)
        return run

    yield open_session
    for session in sessions:
        await session.close()


@pytest.fixture
def powershell():
    need_powershell()
    return PowerShell()


async def test_bash_tells_of_a_failure_that_the_exit_code_hides(opened):
    run = opened(PersistentShell())
    lines = {
        "cat gone": "a command in",
        "cat gone | sort": "a command before the pipe in",
        "cat gone | sort && echo fine": "a command before the pipe in",
        "cat gone | while read -r line; do :; done": "a command before the pipe in",
        "n=$(cat gone | wc -l)": "a command before the pipe in",
        "n=$(cat gone)": "a command in",
        "(cat gone; true)": "a command in",
        "d=$(date); (cat gone; true)": "a command in",
        "(cat gone | sort)": "a command before the pipe in",
        "f() { cat gone; true; }; f": "a command in",
        "for n in 1 2; do cat gone; true; done": "a command in",
        "IFS=,; set -u; cat gone | sort; unset IFS": "a command before the pipe in",
    }
    for line, part in lines.items():
        code, output, swallowed = await run(f"true\n{line}\necho end")
        assert swallowed == [f"{part} `{line}` failed with exit code 1"]
        assert code == 0
        assert output.endswith("end\n")
        assert "\x1f" not in output
    assert (await run("cat gone | sort"))[2]
    assert (await run("cat gone | sort; exit 0"))[2]


async def test_bash_is_silent_on_a_failure_that_is_handled_or_harmless(opened):
    run = opened(PersistentShell())
    for line in [
        "cat gone || true",
        "if cat gone; then :; fi",
        "! cat gone",
        "test -f gone && echo there",
        "n=$(cat gone) || n=0",
        "(cat gone) || true",
        "test $(echo a | grep -c b) = 0",
        "test $(grep b /dev/null | wc -l) = 0",
        "! grep a /dev/null | grep b",
        "yes | head -1",
        "n=$(seq 1000000 | head -1)",
        "seq 1000000 | grep -q 1 && true",
        "python -c 'while True: print(1)' | head -1",
    ]:
        assert (await run(f"{line}\necho end"))[2] == [], line


async def test_a_watched_command_runs_as_any_other(opened, workspace):
    run, plain = opened(PersistentShell()), PersistentShell()
    commands = [
        "false; echo $?; true | false | true; echo ${PIPESTATUS[@]}; mkdir -p sub && cd $_; basename $PWD",
        "[[ ab =~ a(b) ]]; echo ${BASH_REMATCH[1]}; kept=1; f() { return 3; }; f",
        "echo $kept; cat <<END\nit's $kept\nEND",
        "cat <<END\nleft open",
        "echo first\nif then",
        "(cd . && sleep 9) & until grep -qs sleep /proc/$!/comm || ! kill -0 $!; do :; done; kill $!; echo $?",
        "true\nno-such-program # a comment",
        "(trap 'echo bye' EXIT; exit 4); echo $?; echo $(exit 5) $?",
        "trap 'echo trapped' ERR; f; g() { false; true; }; g",
        "false; true; trap - ERR",
        "set -e; false; echo unreached",
    ]
    try:
        for command in commands:
            expected = await plain.run(command, workspace, 60)
            assert (await run(command))[:2] == (exit_code_of(expected), expected.output), command
    finally:
        await plain.close()


@given(st.lists(st.text("a1 \n\x1f中"), min_size=2, max_size=5), st.integers(0, 9))
def test_marks_are_taken_out_wherever_they_fall_and_the_rest_is_kept(pieces, line):
    output, failures = take_marks("cat gone", f"\x1fswallowed exit {line} 2\n".join(pieces))
    assert output == "".join(pieces)
    assert failures == ["a command in `cat gone` failed with exit code 2"]


async def test_powershell_lasts_and_reports_exit_codes(opened, powershell):
    run = opened(PersistentShell(powershell))
    await run("$colour = '蓝'; New-Item -ItemType Directory sub; cd sub")
    assert (await run("$colour; Split-Path -Leaf $PWD"))[1].split() == ["蓝", "sub"]
    assert (await run(EXITS(7)))[0] == 7
    assert (await run("no-such-command"))[0] == 1
    assert await run("python -c 'import sys; print(len(sys.stdin.read()))'") == (0, "0\n", [])
    assert await run(NOISY) == (0, "1\n", [])
    assert await run(AS_ON_5_1) == (0, "note\n", [])
    assert (await run(f"{AS_ON_5_1}; {EXITS(3)}"))[0] == 3
    assert (await run(f"{AS_ON_5_1}; Get-Item gone"))[0] == 1
    assert await run("Test-Path gone") == (0, "False\n", [])
    await run(powershell.export("INPUT_CSV", "a $b.csv"))
    assert (await run(powershell.variable("INPUT_CSV")))[1] == "a $b.csv\n"


async def test_powershell_fails_a_check_that_says_false_and_tells_of_hidden_failures(opened, powershell):
    session = CheckShell(strict=True)
    session.shell = powershell
    run = opened(session)
    assert await run("Test-Path .") == (0, "True\n", [])
    assert (await run("Test-Path gone"))[0] == 1
    assert (await run("Test-Path gone\nTest-Path ."))[0] == 1
    assert await run("if (Test-Path gone) { 1 }; Get-Item gone -ErrorAction SilentlyContinue; 2") == (0, "2\n", [])
    assert (await run(f"1\n{EXITS(3)}\n{EXITS(0)}"))[2] == [f"a command in `{EXITS(3)}` failed with exit code 3"]
    code, _, [swallowed] = await run("1\nGet-Item gone\n2")
    assert code == 0
    assert swallowed.startswith("`Get-Item gone` failed (Cannot find path")


@pytest.mark.parametrize(
    ("command", "learned"),
    [
        ("cat may.csv | sort", 'cat "${env:INPUT_CSV}" | sort'),
        ("cat 'may.csv'", 'cat "${env:INPUT_CSV}"'),
        ('cp x "old/may.csv"', 'cp x "old/${env:INPUT_CSV}"'),
        ("cat 'old/may.csv'", None),
    ],
)
def test_a_command_learned_on_powershell_reads_its_inputs_from_the_environment(monkeypatch, command, learned):
    monkeypatch.setattr(shell_code, "native_shell", PowerShell)
    assert shell_code.with_inputs(command, {"csv": "may.csv"}, re.compile(r"(may\.csv)")) == learned


@pytest.mark.parametrize("kind", ["bash", "powershell"])
async def test_a_new_shell_starts_in_the_folder_of_the_last_or_runs_nothing(opened, workspace, request, kind):
    run = opened(PersistentShell(request.getfixturevalue(kind) if kind == "powershell" else None))
    leave = "exit" if kind == "bash" else "[Environment]::Exit(0)"
    (workspace / "it's").mkdir()
    await run('cd "it\'s"')
    await run(leave)
    await run("echo 1 > inside")
    await run(leave)
    (workspace / "it's/inside").unlink()
    (workspace / "it's").rmdir()
    with pytest.raises(ToolError, match=r"Not run: this tool was in .*it's, which is gone"):
        await run("echo 1 > stray")
    await run("echo 1 > meant")
    assert [path.name for path in workspace.glob("[!.]*")] == ["meant"]


async def test_powershells_variables_outlast_an_undo(opened, powershell, workspace):
    run = opened(session := PersistentShell(powershell))
    await run("$text = 'only copy'")
    await session.reset_for_an_undo()
    with pytest.raises(ToolError, match="does not reset this shell"):
        await run("$text")
    _, output, _ = await run("$text")
    assert output.strip() == "only copy"


@pytest.mark.parametrize(
    ("trap", "setting_off"),
    [
        ("trap 'rm -f data' EXIT", "exit 1"),
        ("trap 'rm -f data' ERR", "false"),
        ("trap 'rm -f data' DEBUG", "true"),
        ("trap 'rm -f data' USR1", "kill -USR1 $$"),
        ("Register-EngineEvent PowerShell.Exiting -Action { Remove-Item data }", "exit 1"),
    ],
)
async def test_a_trap_does_not_follow_the_shell_to_where_an_undo_puts_it(opened, request, workspace, trap, setting_off):
    (workspace / "scratch").mkdir(parents=True)
    (workspace / "data").write_text("mine")
    session = PersistentShell(None if trap.startswith("trap") else request.getfixturevalue("powershell"))
    run = opened(session)
    await session.run(f"cd scratch; {trap}", workspace, 60)
    await session.reset_for_an_undo()
    with pytest.raises(ToolError, match="traps have been turned off"):
        await run("pwd")
    assert " data" in (await run('echo "$traps_before_undo"'))[1]
    await run(setting_off)
    assert (workspace / "data").read_text() == "mine"


async def test_an_idle_powershell_is_not_a_running_program(opened, powershell, workspace):
    run = opened(PersistentShell(powershell))
    async with Run(workspace=workspace, journal=True, on_event=lambda event: None) as work:
        await run("$text = 'idle'")
        assert has_live_work(work.id)
        assert Programs(work.id, workspace).names == []
        await run("$job = Start-Process sleep 600 -PassThru")
        assert Programs(work.id, workspace).names == ["sleep"]
