import json
import re
import shutil

import pytest
from learned_jobs import APRIL, BEST, LOOK, MAILS, MARCH, TOTALS, inbox, sales, submit, workflow, write, writing
from product import FIXTURES, bash, plan, python

from surehand.config import home_folder
from surehand.exceptions import ConfigError
from surehand.learning import SecondPeriod, try_cases
from surehand.learning import _shell_code as shell_code
from surehand.learning._inputs import Inputs
from surehand.learning._parameters import Parameterizer
from surehand.learning._python_code import statements
from surehand.testing import ScriptedModel, call
from surehand.workflow import Input, KnownWorkflow, load

ASK = "Name the best region of sales.csv in out.txt."


async def test_looking_and_dead_ends_are_dropped_and_the_period_has_no_default(job):
    script = [
        bash("ls -l; head -n 2 sales_2026-03.csv"),
        python(TOTALS.replace("sales", "sales_2026-03") + "rows[0]['Amount']"),
        python("unused = sorted(rows, key=str)\nunused"),
        write("str(t)"),
        write("'Revenue for 2026-03: ' + max(t, key=t.get)"),
    ]
    await job.do({"sales_2026-03.csv": MARCH["sales.csv"]}, "Report on the sales of 2026-03.", *script)
    learned = await job.learn()
    assert [word for word in ("unused", "head -n", "Amount", "str(t)") if word in learned.text] == []
    assert {name: each.get("default") for name, each in job.toml["inputs"].items()} == {
        "period": None,
        "sales": "sales_${period}.csv",
    }
    await job.replay({"sales_2026-04.csv": APRIL["sales.csv"]}, period="April 2026")
    assert job.read() == "Revenue for 2026-04: South"


async def test_two_periods_files_are_before_and_after(job):
    code = writing("str([len(open(name).readlines()) for name in ('mar/export.csv', 'apr/export.csv')])")
    files = {"apr/export.csv": APRIL["sales.csv"], "mar/export.csv": MARCH["sales.csv"]}
    await job.do(files, "Compare mar/export.csv with apr/export.csv.", python(code))
    await job.learn()
    assert {name: "mar/" in each["description"] for name, each in job.toml["inputs"].items()} == {
        "before": True,
        "after": False,
    }
    assert [each.get("default") for each in job.toml["inputs"].values()] == [None, None]


async def test_a_whole_conversation_is_learned_without_its_blocked_step(job):
    blocked = [write("'half'", "scrap.txt"), call("terminate", status="failure", answer="No way.")]
    replan = call("planning", command="update", steps=["Name the best"])
    first = [plan("Try"), *blocked, replan, LOOK, write(BEST), "Named.", "Done."]
    second = [plan("Count"), write("str(len(open('sales.csv').readlines()))", "count.txt")]
    await job.do(MARCH, ASK, *first, *second, planned=True, follow_up="Count its lines too.")
    await job.learn()
    assert [(step["text"], step["produces"]) for step in job.toml["steps"]] == [
        ("Name the best", ["out.txt"]),
        ("Count", ["count.txt"]),
    ]


async def test_a_script_and_shell_commands_take_the_input_as_data(job):
    script = call("str_replace_editor", command="create", path="n.py", file_text="print(len(open('sales.csv').read()))")
    edit = call("str_replace_editor", command="str_replace", path="n.py", old_str=".read()", new_str=".readlines()")
    await job.do(
        MARCH,
        "Count sales.csv.",
        script,
        edit,
        bash(f"python n.py > out.txt; wc -l < '{job.workspace}/sales.csv' >> out.txt"),
    )
    await job.learn()
    await job.replay({"it's.csv": APRIL["sales.csv"]}, sales="it's.csv")
    assert job.read().split() == ["17", "17"]


async def test_the_model_is_shown_what_went_wrong_until_its_program_holds(job):
    await job.do(MARCH, ASK, LOOK, write("'Best region: North'"))
    tries = [
        workflow(TOTALS + writing("f'Best region: North of {len(t)}'")),
        workflow(TOTALS + writing(BEST), check="test -s out.txt"),
        workflow(TOTALS + writing(BEST)).replace("print('Wrote out.txt.')", ""),
        workflow(TOTALS + writing(BEST)),
    ]
    with ScriptedModel(*map(submit, tries), "Finished.") as teacher:
        learned = await job.learn(teacher)
    typed, weak, mute, good = teacher.requests[-1].results
    assert 'with other names, out.txt still names "North"' in typed
    assert "passes on damaged files" in weak
    assert "Print what a person would want" in mute
    assert good.startswith("Accepted")
    assert '"code"' in teacher.requests[0].text
    assert "No step needs a model." in learned.summary
    await job.replay(APRIL)
    assert job.read() == "Best region: South"


async def test_judgement_becomes_a_call_of_the_model_which_the_experiments_do_not_pay_for(job):
    def judge(request):
        return json.dumps(
            {"answer": next(kind for kind, text in MAILS.items() if text in request.text), "unsure": False}
        )

    def teach(request):
        return (
            "Finished." if request.results else submit(workflow(code, "inbox = { type = 'folder', default = 'inbox' }"))
        )

    listing = writing("''.join(f'{f.name}: {k}\\n' for f, k in zip(files, kinds))")
    reading = "from pathlib import Path\nfiles = sorted(Path('inbox').iterdir())\n"
    code = (
        reading.replace("'inbox'", "inputs['inbox']")
        + f"kinds = llm.each('Which kind?', files, returns={[*MAILS]})\n{listing}"
    )
    kinds = [*MAILS] * 2
    await job.do(
        inbox(*kinds),
        "Sort inbox: refund, delivery or praise.",
        python(reading + "files"),
        python(f"kinds = {kinds}\n{listing}"),
    )
    with ScriptedModel(otherwise=lambda request: teach(request) if request.tools else judge(request)) as model:
        learned = await job.learn(model)
        assert len([request for request in model.requests if not request.tools]) == 6
        await job.replay(inbox("praise", "refund", "delivery"), model)
    assert "needs a model for its judgements: 6 requests" in learned.summary
    assert job.read() == "0.txt: praise\n1.txt: refund\n2.txt: delivery\n"


async def test_a_models_comment_on_named_files_holds_when_they_swap_names(job):
    def branches(**amounts):
        return {f"shops/{name}.csv": sales(Tea=n, Mugs=n / 2, Jam=n / 3) for name, n in amounts.items()}

    def answer(request):
        if not request.tools:
            totals = json.loads(re.search(r"\{.*\}", request.text.partition("Comment on")[2])[0])
            return json.dumps({"answer": f"{max(totals, key=totals.get)} did best.", "unsure": False})
        return "Finished." if request.results else submit(workflow(code, "shops = { type = 'folder' }"))

    totals = (
        "import csv, json, pathlib\n"
        "t = {f.stem: round(sum(float(r['Revenue']) for r in csv.DictReader(f.open())))\n"
        "     for f in sorted(pathlib.Path('shops').iterdir())}\n"
    )
    code = totals.replace("'shops'", "inputs['shops']")
    lines = "''.join(f'{shop}: {total}\\n' for shop, total in t.items())"
    code += writing(f"{lines} + llm('Comment on ' + json.dumps(t))")
    doing = python(totals + writing(f"{lines} + 'Leeds did best.'"))
    await job.do(branches(Leeds=900, York=600, Bath=300), "Comment on the files in shops.", doing)
    april = {name: text.encode() for name, text in branches(Leeds=300, York=990, Bath=600).items()}
    with ScriptedModel(otherwise=answer) as model:
        learned = await job.learn(model, second=SecondPeriod(april, {}))
    assert "llm(" in learned.text
    assert "another order of rows and files" in job.toml["tested"]["held"]


async def test_a_value_that_the_model_calls_a_constant_is_shown_to_the_user(job):
    code = TOTALS + writing("f\"Ours: {t['North']:.1f}\"")
    await job.do(MARCH, "Total our own sales in sales.csv.", python(code))
    with ScriptedModel(submit(workflow(code), constants=["North"]), "Finished.") as teacher:
        assert "relies on these fixed values: North" in (await job.learn(teacher)).summary


async def test_a_second_period_is_tested_and_kept(job):
    await job.do(MARCH, ASK, LOOK, write(BEST))
    learned = await job.learn(second=SecondPeriod({"april.csv": APRIL["sales.csv"].encode()}, {}))
    assert "On the second period it gave:\nout.txt:\nBest region: South" in learned.summary
    assert [sorted(case.inputs) for case in learned.cases] == [["sales.csv"], ["april.csv"]]


@pytest.mark.parametrize("repeat", [False, True])
async def test_what_reaches_outside_is_repeated_once_at_most_and_only_if_approved(job, repeat):
    with ScriptedModel(otherwise=lambda request: "Received.") as service:
        post = (
            f"import urllib.request as web\nanswer = web.urlopen('{service.url}/chat/completions', b'{{}}')\n"
            + writing("str(answer.status)")
        )
        await job.do(MARCH, f"Post to {service.url}/chat/completions", python(post))
        learned = await job.learn(repeat=repeat)
    assert len(service.requests) == 1 + repeat
    assert ("ran only on real data" if repeat else "was not run") in learned.summary


async def test_a_typed_password_becomes_a_secret(job, monkeypatch):
    await job.do({}, "Measure it. Use the password hunter22.", write("str(len('hunter22'))"))
    learned = await job.learn()
    assert "hunter22" not in learned.text
    assert "surehand secret set password" in learned.summary
    monkeypatch.setenv("SUREHAND_SECRET_PASSWORD", "a-longer-one")
    await job.replay({})
    assert job.read() == "12"


class TestRepairs:
    GUARD = "assert max(t.values()) < 50 * min(t.values()), 'One region is far above the rest'\n"

    async def repaired(self, job, files, code):
        await job.do(MARCH, ASK, LOOK, write(BEST))
        with ScriptedModel(submit(workflow(TOTALS + self.GUARD + writing(BEST))), "Finished.") as teacher:
            await job.learn(teacher)
        job.path.write_text("# My own note\n" + job.path.read_text())
        with ScriptedModel(python(code), "Mended.") as model:
            assert (await job.replay(files, model)).status == "needs_review"

    async def test_one_that_would_spoil_an_earlier_month_is_not_learned(self, job):
        mended = TOTALS + "t['North'] /= 100\n" + self.GUARD.replace("50", "500") + writing(BEST)
        await self.repaired(job, {"sales.csv": sales(North=13010, South=100.2, East=80.3)}, mended)
        learned = await job.learn()
        assert not learned.passed
        assert "on the kept case" in learned.summary

    async def test_one_that_drops_a_guard_needs_the_users_word(self, job):
        either = TOTALS.replace("r['Revenue']", "r.get('Net') or r['Revenue']")
        await self.repaired(job, {"sales.csv": APRIL["sales.csv"].replace("Revenue", "Net")}, either + writing(BEST))
        refused = await job.learn()
        assert (refused.passed, "far above the rest" in refused.summary) == (False, True)
        learned = await job.learn(may_drop_guards=True)
        assert "1 kept case" in learned.summary
        assert job.path.read_text().startswith("# My own note")
        assert (await job.replay({"sales.csv": APRIL["sales.csv"].replace("Revenue", "Net")})).status == "success"

    async def test_what_was_changed_since_the_run_is_not_lost(self, job):
        either = TOTALS.replace("r['Revenue']", "r.get('Net') or r['Revenue']") + self.GUARD
        await self.repaired(job, {"sales.csv": APRIL["sales.csv"].replace("Revenue", "Net")}, either + writing(BEST))
        noted = "# A later note\n" + job.path.read_text()
        job.path.write_text(guarded := noted.replace("import csv", "import csv\nassert inputs, 'A later guard'"))
        with pytest.raises(ConfigError, match="have changed since this run"):
            await job.learn()
        assert job.path.read_text() == guarded
        job.path.write_text(noted)
        assert (await job.learn(may_drop_guards=True)).passed
        assert job.path.read_text().startswith("# A later note")


def test_the_commands_learn_test_roll_back_and_delete(product, workspace, tmp_path):
    (workspace / "sales.csv").write_text(MARCH["sales.csv"])
    with ScriptedModel(LOOK, write(BEST), "Done.", call("terminate", status="failure")) as model:
        product.run("main.py", "--yes", "-p", ASK, model=model)
        (path := tmp_path / "job.toml").write_text("mine")
        assert product.run("learn", "last", "-o", "job.toml").code == 4
        assert product.run("learn", "last", "-o", "job.toml", "--yes").code == 0
        product.run("main.py", "-p", "Fail.", model=model)
    assert "succeeded" in product.run("learn", "last", "-o", "other.toml").err
    assert "2 versions, 1 case" in product.run("workflow").out
    assert "Cases, with your data" in product.run("workflow", "show", "job").out
    path.write_text(path.read_text().replace("max(", "min("))
    failed = product.run("workflow", "test", "job", "--yes")
    assert (failed.code, "+Best region: East" in failed.out) == (1, True)
    assert product.run("workflow", "rollback", "job").code == 0
    assert product.run("workflow", "test", "job", "--yes").code == 0
    assert "Edited by hand." in product.run("workflow", "history", "job").out
    assert product.run("workflow", "delete", "job").code == 4
    (tmp_path / "twin.toml").write_text(path.read_text())
    assert product.run("workflow", "rollback", "twin.toml").code == 0
    assert str(path) in product.run("workflow").out
    assert "cases stay" in product.run("workflow", "delete", "twin", "--yes").err
    assert product.run("workflow", "delete", "job", "--yes").code == 0
    assert (path.exists(), list((tmp_path / "home" / "workflow-store").iterdir())) == (False, [])


@pytest.mark.parametrize(
    ("command", "looks"),
    [
        ("ls -l && head a.csv | cut -d, -f1 2>/dev/null", True),
        ("sed -n 1,5p a", True),
        ("sed -i s/a/b/ a", False),
        ("cat a > b", False),
        ("ls\nrm a", False),
        ('echo "$(rm a)"', False),
    ],
)
def test_looking_is_told_from_doing_in_the_shell(command, looks):
    assert shell_code.only_looks(command) == looks


def test_an_input_is_lifted_only_where_it_stands_whole():
    lifter = Parameterizer(Inputs({"csv": Input(), "date": Input()}, {"csv": "a.csv", "date": "2026-10"}))
    assert (
        lifter.text("a.csv data.csv old_a.csv out_2026-10.md ${x}") == "${csv} data.csv old_a.csv out_${date}.md $${x}"
    )
    assert lifter.command("""cp a.csv "b a.csv" 'c a.csv d'""") == (
        """cp "${INPUT_CSV}" "b ${INPUT_CSV}" 'c '"${INPUT_CSV}"' d'"""
    )


async def test_a_stored_workflow_of_format_2_keeps_its_version_case_and_expectations(job):
    shutil.copy(FIXTURES / "workflow-format-2.toml", job.path)
    shutil.copytree(FIXTURES / "workflow-store-format-1", home_folder() / "workflow-store")
    assert KnownWorkflow.at(job.path).version(1).text == job.path.read_text()

    async def may_run(heading, detail):
        return True

    [case] = await try_cases(load(job.path)[0], job.path, job.setup(None), may_run)
    assert (case.has_run, case.failures) == (True, [])
    in_pence = "region,revenue\nNorth,12050\nSouth,8000\nEast,5525\n" + "North,3000\nSouth,4100\nEast,1200\n"
    assert (await job.replay({"sales.csv": in_pence})).status == "needs_review"


def test_an_input_that_is_named_as_its_value_is_read_once():
    lifter = Parameterizer(Inputs({"branches": Input(type="folder")}, {"branches": "branches"}))
    code = "files = os.listdir(inputs['branches']) + os.listdir('branches')"
    assert (
        lifter.python(statements(code)) == "files = os.listdir(inputs['branches']) + os.listdir(inputs['branches'])\n"
    )
