"""The prompt as a person uses it: a line that stays open, commands, and files."""

import json
import os
import signal
import sys
from pathlib import Path

import pexpect
import pytest
from product import PROMPT, bash, plan, python, wait_until

from surehand.cli._slash_commands import SlashCommands
from surehand.session import StoredRun
from surehand.testing import ScriptedModel, call, fail

WAIT = python("import os, time\nopen('waiting', 'w').close()\nwhile not os.path.exists('go'): time.sleep(0.02)")
TOTAL = python("open('total.txt', 'w').write(str(sum(map(int, open('销售.csv').read().split()[1:]))))")
DOUBLE = python("open('double.txt', 'w').write(str(2 * int(open('total.txt').read())))")
LIME = "**结论：**青柠<br>Lime."
CLEAR_THE_LINE = "\x15"


def say(terminal, line, *expected):
    terminal.send(line + "\r")
    for text in expected:
        terminal.expect_exact(text)


def ask(terminal, line, *expected):
    """Waits for the work to end, since a line that is typed before that is a correction."""
    say(terminal, line, *expected, " s, run ")


def leave(terminal):
    say(terminal, "/exit")
    terminal.expect(pexpect.EOF)
    terminal.close()
    assert terminal.exitstatus == 0


def said_by_the_user(request):
    return [message["content"] for message in request.messages if message["role"] == "user"]


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}], ids=["drawn", "plain"])
def test_a_question_waits_for_a_half_typed_correction(product, workspace, env):
    with (
        ScriptedModel(WAIT, call("ask_human", inquire="Which year?"), "Done.") as model,
        product.in_a_terminal("main.py", "--yes", model=model, env=env) as terminal,
    ):
        terminal.expect(PROMPT)
        say(terminal, "Report.", "Type to correct it")
        wait_until((workspace / "waiting").exists)
        say(terminal, "/undo", "The agent is at work")
        terminal.send("用欧元")
        terminal.expect("元")
        (workspace / "go").touch()
        terminal.expect("waits")
        say(terminal, ", please", "Correction 1 is noted", "? Which year?")
        say(terminal, "/cost", "This conversation: 2 requests")
        ask(terminal, "2026", "The model has read correction 1")
        leave(terminal)
    assert model.requests[2].results[-1] == "2026"
    assert "follow it:\n用欧元, please" in model.requests[2].text


def test_a_half_typed_yes_approves_nothing_and_is_not_lost_at_the_end(product, workspace, tmp_path):
    outside = tmp_path / "outside.txt"

    def once_typed(request):
        wait_until((workspace / "typed").exists)
        return "Done."

    with (
        ScriptedModel(once_typed, call("file_saver", file_path=str(outside), content="x"), once_typed) as model,
        product.in_a_terminal("main.py", "-p", "Go.", model=model) as terminal,
    ):
        terminal.expect(PROMPT)
        wait_until(lambda: model.requests)
        say(terminal, "Save it.", "Correction 1 is noted")
        terminal.send("yes")
        terminal.expect("s")
        (workspace / "typed").touch()
        terminal.expect("A question waits")
        (workspace / "typed").unlink()
        assert not outside.exists()
        terminal.send(CLEAR_THE_LINE)
        terminal.expect("outside the workspace")
        say(terminal, "好的", "+x", "Type to correct it")
        terminal.send("and 再")
        terminal.expect("再")
        (workspace / "typed").touch()
        terminal.expect("Not sent, as the work had ended: and 再")
    assert outside.read_text() == "x"


def test_a_conversation_is_one_run_to_undo_and_learn_from(product, workspace, tmp_path):
    (tmp_path / "销售.csv").write_text("n\n1\n2\n")
    park, fetch = bash('echo x | tee first.txt > "$TMPDIR/parked"'), bash('mv "$TMPDIR/parked" junk.txt')
    script = [park, "Made.", TOTAL, "It is 3.", fetch, fetch, "Made."]  # a first call after an undo is not run
    with (
        ScriptedModel(*script, DOUBLE, DOUBLE, "It is 6.", "Hello.") as model,
        product.in_a_terminal("main.py", "--yes", model=model) as terminal,
    ):
        terminal.expect(PROMPT)
        say(terminal, "/learn", "Do a job first")
        ask(terminal, "A false start")
        say(terminal, "/undo", "set aside  first.txt")
        say(terminal, "/undo", "nothing to undo")
        terminal.send("汇总 @销")
        terminal.expect("csv")
        ask(terminal, "\t", "copied in as 销售.csv")
        terminal.expect("To keep this job as a workflow that you can run again: /learn")
        ask(terminal, "Make junk")
        say(terminal, "/undo", 'Undid "Make junk"')
        say(terminal, "/redo", "bring back junk.txt")
        say(terminal, "/undo", "set aside  junk.txt")
        ask(terminal, "Double it")
        say(terminal, "/files", "Made or changed here: double.txt, total.txt", "Others: 销售.csv")
        say(terminal, "/cost", "This conversation: 10 requests")
        say(terminal, "/learn sums --no-model", "Saved.")
        say(terminal, "/new", "surehand --resume")
        ask(terminal, "Who are you?")
        leave(terminal)
    assert not (workspace / "junk.txt").exists()
    assert "junk" not in str(model.requests[7].messages[1:])
    assert "total.txt" not in str([message for message in model.requests[10].messages if message["role"] != "user"])
    assert len(StoredRun.newest_first()) == 2
    learned = (tmp_path / "home" / "workflows" / "sums.toml").read_text()
    assert "sum(" in learned
    assert "double.txt" in learned
    assert "junk" not in learned
    assert "false start" not in learned


def test_another_model_goes_on_with_the_conversation(product, configure, tmp_path):
    with ScriptedModel("Noted.", fail(401, "Key revoked")) as first, ScriptedModel("It was 7.") as second:
        own = f'[llm]\nmodel = "one"\nbase_url = "{first.url}"\n'
        configure(own)
        with product.in_a_terminal("main.py", "--workspace", "elsewhere") as terminal:
            terminal.expect(PROMPT)
            say(terminal, "/resume", "Nothing is left")
            ask(terminal, "The number is 7.")
            ask(terminal, "Which number?", "Key revoked")
            configure("[llm")
            say(terminal, "/model other", "config.toml")
            configure(f'{own}[llm.other]\nmodel = "two"\nbase_url = "{second.url}"\ninput_price = 1\noutput_price = 2')
            say(terminal, "/model other", "The model is now two.")
            say(terminal, "/model", "other: two")
            ask(terminal, "/resume", "It was 7.")
            say(terminal, "/cost", "estimated cost")
            say(terminal, "/files", str(tmp_path / "elsewhere"))
            terminal.kill(signal.SIGTERM)
            terminal.expect(pexpect.EOF)
            terminal.close()
    assert terminal.exitstatus == 130
    assert {"The number is 7.", "Which number?"} <= set(said_by_the_user(second.requests[0]))


def test_a_plan_knows_what_was_said_and_plain_words_approve_it(product):
    script = ["Not gone.csv, then.", plan("Think"), "Thought.", "Lemon.", plan("Think again"), "Thought.", LIME]
    with ScriptedModel(*script) as model, product.in_a_terminal("main.py", model=model) as terminal:
        terminal.expect(PROMPT)
        ask(terminal, "Which flavour is best?")
        say(terminal, "/plan Which is next?", "Go ahead with this plan?")
        ask(terminal, "ＯＫ！", "Lemon.")
        say(terminal, "/plan", "[x] 1. Think")
        say(terminal, "还有呢？", "Go ahead with this plan?")
        ask(terminal, "好的", "\x1b[1m结论：\x1b[0m青柠", "\nLime.")
        leave(terminal)
    assert "Which flavour is best?" in said_by_the_user(model.requests[1])
    assert "Which flavour is best?" in said_by_the_user(model.requests[2])


def test_a_mistake_reaches_no_model_unless_the_person_insists(product):
    with (
        ScriptedModel(otherwise=lambda request: "Yes.") as model,
        product.in_a_terminal("main.py", model=model) as terminal,
    ):
        terminal.expect(PROMPT)
        say(terminal, "/help", "/learn", "@ completes")
        say(terminal, "／HELP", "/learn", "@ completes")
        say(terminal, "/undoo", "There is no command /undoo. Did you mean /undo?")
        say(terminal, "/帮助", "There is no command /帮助. /help lists them.")
        say(terminal, "/cost now", "takes nothing after it")
        say(terminal, "What is @app.route?", "There is no file @app.route?")
        assert not model.requests
        ask(terminal, "")
        ask(terminal, " /undoo?")
        ask(terminal, "/usr/bin is what?")
        ask(terminal, "/tmp is what?")
        leave(terminal)
    sent = [text for text in said_by_the_user(model.requests[-1]) if text.endswith("?")]
    assert sent == ["What is @app.route?", "/undoo?", "/usr/bin is what?", "/tmp is what?"]


def test_an_edit_shows_its_diff_and_a_command_the_end_of_its_output(product, workspace):
    (workspace / "notes.txt").write_bytes("一月的销售报告\n旧的内容在这里\n".encode("gbk"))
    edit = call("str_replace_editor", command="str_replace", path="notes.txt", old_str="旧", new_str="新")
    with (
        ScriptedModel(edit, bash("seq 1001 1040"), "Done.") as model,
        product.in_a_terminal("main.py", "--yes", "-p", "Go.", model=model) as terminal,
    ):
        shown = terminal.read()
    assert "-旧的内容在这里" in shown
    assert "+新的内容在这里" in shown
    assert "    1036" in shown
    assert "    1035" not in shown
    assert f"surehand learn {StoredRun.find('last').id}" in shown


def test_lines_typed_ahead_are_left_to_the_shell(product, tmp_path):
    with ScriptedModel("Done.") as model:
        command = " ".join(product.command("main.py", ["-p", "Go."]))
        environment = os.environ | model.environment | {"TERM": "xterm"}
        shell = pexpect.spawn("sh", env=environment, encoding="utf-8", timeout=40)
        shell.send(f"{command}\ntouch after\nexit\n")
        shell.expect(pexpect.EOF)
    assert (tmp_path / "after").exists()


def test_in_a_pipe_a_slash_is_a_prompt_and_each_line_a_run(product):
    with ScriptedModel("One.", "Two.") as model:
        ran = product.run("main.py", "--json", model=model, typed="/help\n/exit @who\n")
    assert said_by_the_user(model.requests[1]) == ["/help", "/exit @who"]
    assert len({result["run_id"] for result in ran.results}) == 2
    assert "/learn" not in ran.err


def test_an_undo_leaves_mcp_servers_and_jobs_and_a_kill_asks_first(product, workspace, tmp_path):
    shop = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "mcp_servers.py"), "stdio"]}
    (tmp_path / "settings/mcp.json").write_text(json.dumps({"mcpServers": {"shop": shop}}))
    script = [call("mcp_shop_pid"), bash("touch made; sleep 600 &"), "Made.", call("mcp_shop_pid"), "Asked."]
    with ScriptedModel(*script) as model, product.in_a_terminal("main.py", "--yes", model=model) as terminal:
        terminal.expect(PROMPT)
        ask(terminal, "First")
        say(terminal, "/kill", "End them midway?")
        terminal.sendline("n")
        terminal.expect(PROMPT)
        say(terminal, "/undo --force", "still running: sleep")
        assert (workspace / "made").exists()
        say(terminal, "/kill", "End them midway?")
        say(terminal, "y", "Ended.")
        say(terminal, "/undo", "set aside  made")
        ask(terminal, "Second")
        leave(terminal)
    [before], [after] = model.requests[1].results, model.requests[4].results
    assert int(before) == int(after)
    assert "First" not in str(said_by_the_user(model.requests[4]))


def test_a_command_that_breaks_does_not_end_the_conversation(monkeypatch, capsys):
    monkeypatch.setattr(SlashCommands, "_redo", lambda *arguments: 1 / 0)
    assert SlashCommands(None).run("/redo")
    assert "/redo failed: ZeroDivisionError" in capsys.readouterr().err
