import json
import random
import re

import pytest
from openpyxl import Workbook
from openpyxl.comments import Comment
from openpyxl.styles import Font

from surehand.agent import Manus
from surehand.expectations import excerpt
from surehand.flow import PlanningFlow
from surehand.sandbox import is_isolated
from surehand.session import Session
from surehand.testing import ScriptedModel, call, fail
from surehand.tool import tool

JOB = """\
format = 2
description = "Total the sales"
second_look = true
[inputs]
sales = { type = "folder", default = "sales" }
[[steps]]
text = "Total"
produces = ["out.txt"]
calls = [{ tool = "file_saver", arguments = { file_path = "out.txt", content = "It is 42" } }]
"""
IN_ORDER = json.dumps({"answer": [], "unsure": False})


def orders(count, seed=0):
    draw = random.Random(seed)
    return [
        f"SO-{10_000 + n},{draw.choice(['Acme', 'Birch', 'Corva'])},{draw.randrange(100, 999)}" for n in range(count)
    ]


def shown(request):
    return request.messages[-1]["content"]


def doubting(words):
    def reply(request):
        line = int(re.search(rf"(?m)^(\d+): .*{words}", shown(request).partition("THIS RUN'S DATA\n")[2])[1])
        return json.dumps({"answer": [{"line": line, "problem": "A test order was counted."}], "unsure": False})

    return reply


@pytest.fixture
def run(tmp_path, workspace):
    (workspace / "sales").mkdir()

    async def run(model, rows, text=JOB, **settings):
        (tmp_path / "job.toml").write_text(text)
        (workspace / "sales/a.csv").write_text("\n".join(["Order,Customer,Amount", *rows]))
        session = Session(PlanningFlow(Manus(llm=model and model.llm(**settings))))
        return session, await session.run_workflow(tmp_path / "job.toml")

    return run


async def test_a_doubt_quotes_its_line_and_what_was_accepted_is_shown_next_time(run):
    with ScriptedModel(doubting("TEST"), IN_ORDER) as model:
        session, doubted = await run(model, [*orders(9), "SO-10009,TEST,999"])
        await session.review(True)
        _, ordinary = await run(model, orders(12, seed=1))
    assert doubted.status == "needs_review"
    assert doubted.warnings == ['On a second look: A test order was counted. See "SO-10009,TEST,999"']
    assert (ordinary.status, ordinary.warnings) == ("success", [])
    assert "It is 42" in shown(model.requests[0])
    assert "TEST" in shown(model.requests[1]).partition("THIS RUN'S DATA")[0]


async def test_the_odd_row_of_a_large_table_is_shown_to_a_small_model(run):
    rows = orders(20_000)
    rows[13_579] = "SO-23579,TEST,999"
    with ScriptedModel(doubting("TEST"), context_window=8_000) as model:
        _, result = await run(model, rows, context_window=8_000)
    assert result.status == "needs_review"
    assert "of its 20,001 lines)" in shown(model.requests[0])
    assert "a.csv: 20,000 rows" in shown(model.requests[0])


async def test_what_code_would_pass_over_in_a_workbook_is_shown(run, workspace):
    book = Workbook()
    for row in [["Order", "Amount"], ["A", 1], ["B", 2]]:
        book.active.append(row)
    book.active["B2"].comment, book.active["A3"].font = Comment("in dollars", "Ann"), Font(strike=True)
    book.save(workspace / "sales/b.xlsx")
    with ScriptedModel(IN_ORDER) as model:
        await run(model, orders(3))
    assert "in dollars" in shown(model.requests[0])
    assert "<s>B</s>" in shown(model.requests[0])


@pytest.mark.skipif(not is_isolated(), reason="Without a sandbox, code can read the file itself.")
async def test_no_link_leads_it_out_of_the_workspace(run, workspace, tmp_path):
    (tmp_path / "private.csv").write_text("Name,Pay\n" + "Zed,1\n" * 4)
    (workspace / "sales/b.csv").symlink_to(tmp_path / "private.csv")
    with ScriptedModel(IN_ORDER) as model:
        await run(model, orders(3))
    assert "Zed" not in shown(model.requests[0])


@pytest.mark.parametrize(
    "replies", [[fail(401, "bad key")], [json.dumps({"answer": [{"line": 9_999, "problem": "Made up."}]})] * 3]
)
async def test_a_look_that_fails_is_no_success(run, replies):
    with ScriptedModel(*replies) as model:
        _, result = await run(model, orders(3))
    assert result.status == "needs_review"
    assert result.warnings[0].startswith("The data got no second look.")


async def test_it_runs_with_no_model_and_says_so(run):
    _, result = await run(None, orders(3))
    assert result.status == "success"
    assert result.warnings[0].startswith("No model is set up, so the data got no second look.")


async def test_no_model_is_asked_unless_the_file_says_so(run):
    with ScriptedModel() as model:
        _, result = await run(model, orders(3), JOB.replace("second_look = true", ""))
    assert (result.status, result.warnings) == ("success", [])


@pytest.mark.parametrize("seed", range(20))
def test_an_excerpt_fits_its_room_and_names_what_it_leaves_out(seed):
    draw = random.Random(seed)
    texts = {f"{n}.csv": orders(draw.randrange(1, 60), n) for n in range(draw.randrange(1, 12))}
    lines = excerpt(texts, room := draw.randrange(100, 8_000))
    assert sum(map(len, lines)) <= room + 30
    is_whole = sum(line.startswith("SO-") for line in lines) == sum(map(len, texts.values()))
    assert is_whole != any(line.endswith((" lines)", "left out]")) for line in lines)


async def test_a_notice_that_code_did_not_save_is_shown(workspace, tmp_path):
    @tool
    def portal() -> str:
        """The orders."""
        return "Only the first 45 orders are listed.\n| SO-1 | 5 |"

    fetching = (
        """{ tool = "python_execute", arguments = { code = "open('out.txt', 'w').write(tools.portal()[-9:])" } }"""
    )
    (tmp_path / "job.toml").write_text(re.sub(r"\{ tool = .*\}", lambda _: fetching, JOB))
    (workspace / "sales").mkdir()
    with ScriptedModel(IN_ORDER) as model:
        await Session(PlanningFlow(Manus(llm=model.llm(), tools=[portal]))).run_workflow(tmp_path / "job.toml")
    assert "Only the first 45" in shown(model.requests[0])


async def test_it_is_told_where_a_repair_took_the_programs_place(run):
    failing = JOB.replace('file_path = "out.txt"', 'file_path = "sales"')
    saving = call("file_saver", file_path="out.txt", content="It is 43")
    with ScriptedModel(saving, "I left out the voided order.", IN_ORDER) as model:
        await run(model, orders(3), failing)
    assert "Step 1: I left out the voided order." in shown(model.requests[-1]).partition("THIS RUN'S DATA")[0]
