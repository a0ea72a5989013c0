"""The commands, with runs in this process: what is refused, delivered, held back and told."""

import base64
import json
import plistlib
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from product import FIXTURES, need_powershell, python
from schedules import NOTE, REPORT, add, command, delivered, schedule_in, stored
from undoing import redo, undo

from surehand.cli import main
from surehand.schedule import _settling
from surehand.schedule._places import sqlite_file, workspace_of
from surehand.schedule._running import _has_begun
from surehand.schedule._sending import send_what_is_due
from surehand.schedule._settling import Settler
from surehand.session import StoredRun
from surehand.testing import ScriptedModel, call

pytestmark = pytest.mark.slow


def listed(capsys, name):
    capsys.readouterr()
    assert command("list", name, "--json") == 0
    return json.loads(capsys.readouterr().out)


def last_run():
    with stored() as store:
        return store.firings()[-1].run_id


def use(model, monkeypatch):
    for name, value in model.environment.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cron", "0 7 1 *"], "is no cron line"),
        (["--cron", "0 25 * * *"], "is no cron line"),
        (["--cron", "R 7 * * *"], "is no cron line"),
        (["--cron", "0 7 30 2 *"], "never comes"),
        (["--zone", "Berlin"], "no time zone 'Berlin'"),
        (["--zone", "../x"], "no time zone"),
        (["--set", "perod=today"], "Did you mean period?"),
        (["--set", "period=soon"], "needs a period"),
        (["--set", "csv=none.csv"], "there is nothing at"),
        (["--file", "none.csv"], "no such file"),
        (["--watch", "nowhere"], "Cannot watch"),
        (["--watch", ".", "--as", "period"], "period"),
        (["--out", "sales.csv"], "it is a file"),
        (["--notify", "team@example.com"], "is not one that apprise can use"),
        (["--notify", "nothing://user:hunter2-of-ours@host"], "nothing://... is not one"),
        (["--notify", "{{secret:chat}}"], "There is no secret chat"),
        (["--notify-success"], "needs an address"),
        (["--allow", "everything"], "which is no rule"),
    ],
)
def test_add_refuses_at_once_what_would_fail_later(capsys, flags, cause):
    add("monthly", *flags, code=2)
    assert cause in (said := capsys.readouterr().err)
    assert "hunter2" not in said
    with stored() as store:
        assert store.schedules() == []


@pytest.mark.parametrize(
    ("workflow", "cause"),
    [
        (NOTE.replace("file_saver", "file_saber"), "Did you mean file_saver?"),
        (NOTE + '[[steps]]\ntext = "Comment"', "model"),
        (NOTE.replace("[inputs]", '[inputs]\nkey = { type = "secret" }'), "surehand secret set key"),
        (REPORT.replace("text = open", 'secret("portal"); text = open'), "There is no secret portal"),
        (NOTE.replace("note.txt", "~/.bashrc"), "denied or private"),
    ],
    ids=["tool", "model", "secret input", "secret in code", "private file"],
)
def test_add_checks_the_workflow(capsys, workflow, cause):
    add("monthly", workflow=workflow, code=2)
    assert cause in capsys.readouterr().err


def test_add_prints_the_next_three_times_and_replaces_only_when_told(capsys):
    add("月报", "--cron", "0 7 1 * *", "--zone", "Asia/Shanghai")
    assert capsys.readouterr().out.count("-01 07:00 CST") == 3
    add("月报", code=2)
    assert command("pause", "月报") == 0
    assert listed(capsys, "月报")["next"] is None
    assert command("resume", "月报") == 0
    assert listed(capsys, "月报")["next"].endswith("-01T07:00:00+08:00")
    add("月报", "--replace")
    assert listed(capsys, "月报")["cron"] is None
    assert command("remove", "月报") == 0
    assert command("run", "月报") == 2
    add("a/b", code=2)


def test_each_run_gets_fresh_files_and_a_folder_of_its_own(mailbox):
    Path("exports").mkdir()
    Path("exports/2026-02.csv").write_text("first")
    add("monthly", "--set", "csv=exports/${period}.csv", "--notify", mailbox.address, "--notify-success")
    assert command("run", "monthly", "--for", "2026-03-01") == 0
    Path("exports/2026-02.csv").write_text("second")
    assert command("run", "monthly", "--for", "2026-03-01") == 0
    assert delivered("monthly") == ["2026-02 first", "2026-02 second"]
    assert {path.name for path in Path("out/monthly").glob("2026-03-01_*/*")} == {"report.txt"}
    assert [message["Subject"] for message in mailbox.messages] == ["Surehand: monthly is done"] * 2
    (attached,) = mailbox.messages[1].iter_attachments()
    assert (attached.get_filename(), attached.get_payload(decode=True)) == ("report.txt", b"2026-02 second")


@pytest.mark.parametrize("kind", ["glob", "folder"])
@pytest.mark.parametrize("place", ["data", "../data"])
def test_a_folder_or_a_pattern_reaches_the_run_from_anywhere(tmp_path, monkeypatch, kind, place):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    Path(place).mkdir()
    Path(place, "a.csv").write_text("a")
    workflow = NOTE.replace("[inputs]", f'[inputs]\nfiles = {{ type = "{kind}" }}').replace("${period}", "${files}")
    add("all", "--set", f"files={place}{'/*.csv' if kind == 'glob' else ''}", workflow=workflow)
    assert command("run", "all") == 0
    assert delivered("all", "note.txt") == ["data/*.csv" if kind == "glob" else "data"]
    assert (workspace_of(last_run()) / "data/a.csv").read_text() == "a"


def test_a_run_that_needs_review_is_held_back_until_accepted(capsys, mailbox):
    Path("sales.csv").write_text(words := "odd <a href='http://example.com'>x</a>\r\nBcc: a@example.com")
    add("monthly", "--notify", mailbox.address)
    assert command("run", "monthly") == 5
    rejected = last_run()
    assert command("run", "monthly") == 5
    assert len(listed(capsys, "monthly")["waiting"]) == 2
    message = mailbox.messages[1]
    assert (message["Subject"], message["Bcc"]) == ("Surehand: monthly needs a review", None)
    assert [part.get_content_type() for part in message.walk()] == ["text/plain"]
    assert f"surehand review {last_run()} --accept" in message.get_content()
    assert words.splitlines()[0] in message.get_content()
    assert main(["review", rejected, "--reject"]) == 0
    assert delivered("monthly") == []
    assert main(["review", last_run(), "--accept"]) == 0
    assert len(delivered("monthly")) == 1
    assert [run["status"] for run in listed(capsys, "monthly")["runs"]] == ["success", "failure"]
    assert len(mailbox.messages) == 2


def test_failures_in_a_row_alert_and_then_pause_the_schedule(capsys, webhook, monkeypatch):
    monkeypatch.setenv("SUREHAND_SECRET_HOOK", webhook.address)
    add("monthly", "--cron", "@monthly", "--notify", "{{secret:hook}}", "--max-failures", "2")
    for text, code in [("bad one", 1), ("fine", 0), ("bad two", 1)]:
        Path("sales.csv").write_text(text)
        assert command("run", "monthly") == code
    assert listed(capsys, "monthly")["paused"] is None
    Path("sales.csv").unlink()
    assert command("run", "monthly") == 1
    assert listed(capsys, "monthly")["paused"] == "Failures in a row: 2."
    first, _, last = webhook.messages
    assert (first["title"], first["type"]) == ("Surehand: monthly failed", "failure")
    assert "AssertionError: bad one" in first["message"]
    assert "surehand schedule run monthly --for" in first["message"]
    assert "there is nothing at" in last["message"]
    assert "surehand schedule resume monthly" in last["message"]
    assert webhook.address.encode() not in b"".join(path.read_bytes() for path in sqlite_file().parent.glob("*.db*"))


def test_an_alert_that_fails_is_shown_and_tried_again(capsys, webhook):
    webhook.status = 503
    flags = ("monthly", "--notify", webhook.address, "--notify-success")
    add(*flags, "--test-alert", workflow=NOTE, code=2)
    add(*flags, workflow=NOTE)
    assert command("run", "monthly", "--for", "2026-01-01") == 0
    assert command("list") == 0
    assert "problem: Alerts not sent yet: 1. Attempts: 1. JSON: " in capsys.readouterr().out
    webhook.status = 200
    with stored() as store:
        store.update_alert(store.alerts()[0].model_copy(update={"retry_at": 0}))
        send_what_is_due(store, print)
    assert listed(capsys, "monthly")["problems"] == []
    ((attached,),) = (message["attachments"] for message in webhook.messages)
    assert (attached["filename"], base64.b64decode(attached["base64"])) == ("note.txt", b"2025-12")


def test_a_runs_text_mentions_nobody_in_a_chat(webhook):
    Path("sales.csv").write_text('odd @channel <!here> <at user_id="all"></at>')
    add("monthly", "--notify", f"mmost://127.0.0.1:{webhook.server_port}/abc123")
    assert command("run", "monthly") == 5
    assert "odd" in (text := webhook.messages[0]["text"])
    assert "@channel" not in text
    assert "<at" not in text


def test_outputs_that_cannot_be_delivered_are_shown_and_delivered_later(capsys, webhook):
    add("monthly", "--notify", webhook.address, workflow=NOTE)
    Path("out/monthly").rmdir()
    Path("out/monthly").touch()
    assert command("run", "monthly") == 1
    assert "Cannot put the outputs in" in listed(capsys, "monthly")["problems"][0]
    with stored() as store:
        Settler(store, print).settle(last_run())
        Path("out/monthly").unlink()
        Settler(store, print).settle(last_run())
        send_what_is_due(store, print)
    assert len(delivered("monthly", "note.txt")) == 1
    assert [each["title"].partition("monthly ")[2] for each in webhook.messages] == [
        "could not deliver its outputs",
        "is done",
    ]


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_delivery_that_is_cut_off_at_its_last_step_happens_once(monkeypatch, is_renamed):
    def cut_off(draft, folder, rename=Path.rename):
        if is_renamed:
            rename(draft, folder)
        raise SystemExit

    add("monthly", workflow=NOTE)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "rename", cut_off)
        command("run", "monthly")
    with stored() as store:
        Settler(store, print).settle(last_run())
    assert len(list(Path("out/monthly").iterdir())) == len(delivered("monthly", "note.txt")) == 1


def test_add_records_the_approvals_that_it_shows_and_anything_else_pauses(capsys, configure, webhook, tmp_path):
    configure("[sandbox]\nuse_sandbox = false")
    outside = f'[[steps.calls]]\ntool = "file_saver"\narguments = {{ file_path = "{tmp_path}/x", content = "x" }}'
    workflow = REPORT.replace("produces", 'check = "test -s report.txt && true"\nproduces') + outside
    add("monthly", "--notify", webhook.address, workflow=workflow)
    shown = capsys.readouterr().out
    for need in ("python: text = open(", "shell: test -s report.txt && true", f"write: {tmp_path}/x"):
        assert f"step 1, {need}" in shown
    assert command("run", "monthly") == 0
    Path("job.toml").write_text(workflow.replace('" "', '"!"'))
    assert command("run", "monthly") == 4
    assert f"surehand --resume {last_run()} -p yes" in webhook.messages[0]["message"]
    assert "Run this Python on your computer" in webhook.messages[0]["message"]
    assert len(delivered("monthly")) == 1


def test_a_prompt_runs_within_its_limit(capsys, monkeypatch):
    with ScriptedModel(call("file_saver", file_path="news.txt", content="Calm."), otherwise="All calm.") as model:
        use(model, monkeypatch)
        add("news", "-p", "Sum up the news", "--file", "sales.csv", workflow=None)
        assert command("run", "news", "--for", "2026-03-02") == 0
        assert "for Mon 2026-03-02" in model.requests[0].text
        assert "sales.csv" in model.requests[0].text
        assert (delivered("news", "news.txt"), delivered("news", "answer.md")) == (["Calm."], ["All calm.\n"])
        add("tight", "-p", "Sum up the news", "--max-total-tokens", "10", workflow=None)
        assert command("run", "tight") == 1
    assert listed(capsys, "tight")["runs"][0]["status"] == "limit"


def test_a_repair_is_told_and_a_link_out_of_the_workspace_is_not_delivered(configure, webhook, monkeypatch, tmp_path):
    configure("[approvals]\nallow = ['python:*']")
    Path("sales.csv").write_text("bad")
    repair = python(f"import os; open('report.txt', 'w').write('mended'); os.symlink('{tmp_path}/job.toml', 'link')")
    with ScriptedModel(repair, otherwise="I skipped a row.") as model:
        use(model, monkeypatch)
        add("monthly", "--notify", webhook.address, workflow='repairs = "accept"' + REPORT)
        assert command("run", "monthly") == 0
    assert [path.name for path in Path("out/monthly").glob("*/*")] == ["report.txt"]
    assert webhook.messages[0]["title"] == "Surehand: monthly was repaired"
    assert "I skipped a row." in webhook.messages[0]["message"]


def test_old_runs_are_forgotten_but_not_their_outputs_or_one_that_waits(monkeypatch):
    monkeypatch.setattr(_settling, "KEPT_RUNS", 1)
    monkeypatch.setattr(_settling, "_FORGOTTEN_AT_ONCE", 1)
    add("monthly")
    runs = []
    for text in ("odd", "fine", "fine"):
        Path("sales.csv").write_text(text)
        command("run", "monthly")
        runs.append(last_run())
    assert [StoredRun.with_id(run).exists for run in runs] == [True, False, True]
    assert [workspace_of(run).exists() for run in runs] == [True, False, True]
    assert len(delivered("monthly")) == 2


def test_an_undone_run_is_neither_forgotten_nor_begun_again(monkeypatch):
    monkeypatch.setattr(_settling, "KEPT_RUNS", 1)
    monkeypatch.setattr(_settling, "_FORGOTTEN_AT_ONCE", 1)
    add("monthly")
    Path("sales.csv").write_text("odd")
    command("run", "monthly")
    undo(undone := last_run())
    assert _has_begun(StoredRun.with_id(undone))
    with stored() as store:
        _settling.Settler(store, print).settle(undone)
        assert store.firing(undone).status == "undone"
    Path("sales.csv").write_text("fine")
    command("run", "monthly")
    redo(undone)
    assert (workspace_of(undone) / "sales.csv").read_text() == "odd"
    assert StoredRun.with_id(undone).read().status == "needs_review"


def test_format_1_opens_and_a_later_one_is_refused(capsys):
    sqlite_file().parent.mkdir(parents=True)
    shutil.copyfile(FIXTURES / "schedules-format-1.db", sqlite_file())
    monthly = listed(capsys, "monthly")
    assert (monthly["cron"], monthly["zone"], monthly["queued"]) == ("0 7 1 * *", "Europe/Berlin", 1)
    assert [run["status"] for run in monthly["runs"]] == ["needs_review", "success"]
    assert monthly["problems"][0].startswith("Alerts not sent yet: 1.")
    with stored() as store:
        assert schedule_in(store, "monthly").inputs == {"period": "last-month"}
        assert schedule_in(store, "invoices").watch_as == "csv"
    with closing(sqlite3.connect(sqlite_file())) as database, database:
        database.execute("INSERT INTO surehand_format VALUES (2)")
    assert command("list") == 2
    assert "Upgrade Surehand" in capsys.readouterr().err


@pytest.fixture
def odd_config(tmp_path):
    (folder := tmp_path / "Ann's 100% $HOME & more").mkdir()
    (folder / "config.toml").touch()
    return folder / "config.toml"


def test_the_launchd_file_holds_the_command(capsys, odd_config):
    assert command("service", "--system", "launchd", "--config", odd_config) == 0
    arguments = plistlib.loads(capsys.readouterr().out.encode())["ProgramArguments"]
    assert arguments == [sys.executable, "-m", "surehand", "schedule", "serve", "--config", str(odd_config)]


def test_the_systemd_unit_escapes_what_systemd_would_expand(capsys, odd_config):
    assert command("service", "--system", "systemd", "--web", "--config", odd_config) == 0
    assert f'"web" "--config" "{odd_config.parent.parent}/Ann\'s 100%% $$HOME & more/' in capsys.readouterr().out


def test_powershell_reads_the_task_schedulers_command(capsys, odd_config):
    need_powershell()
    assert command("service", "--system", "windows", "--config", odd_config) == 0
    stand_ins = "function New-ScheduledTaskAction($Execute, $Argument, $WorkingDirectory) { Write-Host $Argument }\n"
    for name in ("New-ScheduledTaskTrigger", "New-ScheduledTaskSettingsSet", "Register-ScheduledTask"):
        stand_ins += f"function {name} {{ }}\n"
    Path("task.ps1").write_text(stand_ins + "function Start-ScheduledTask { }\n" + capsys.readouterr().out)
    ran = subprocess.run(["pwsh", "-NoProfile", "-File", "task.ps1"], capture_output=True, text=True, check=True)
    assert ran.stdout.strip() == f'-m surehand schedule serve --config "{odd_config}"'


def test_a_workflow_that_a_schedule_runs_is_not_deleted(capsys):
    add("monthly")
    assert main(["workflow", "delete", "job.toml", "--yes"]) == 2
    assert "surehand schedule remove monthly" in capsys.readouterr().err
    assert Path("job.toml").exists()
