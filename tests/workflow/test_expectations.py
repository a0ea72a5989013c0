import importlib.util
import io
import json
import random
from datetime import date
from itertools import product

import pytest
from openpyxl import Workbook
from product import ROOT, python

from surehand.agent import Manus
from surehand.datasets import read_data
from surehand.expectations import surprises, surveys_of
from surehand.flow import PlanningFlow
from surehand.session import Session, expectations_with
from surehand.testing import ScriptedModel
from surehand.workflow import WorkflowStore, load, parse, with_findings

COUNT = """\
format = 2
# My own note
[inputs]
branches = { type = "folder", default = "branches" }
[[steps]]
text = "Count"
produces = ["out.txt"]
calls = [{ tool = "file_saver", arguments = { file_path = "out.txt", content = "counted" } }]
"""


def export(name, scale=1.0, rows=12):
    return "Region,Revenue\n" + "".join(f"{name},{(90 + n * 7 % 23) * scale + n / 100:.2f}\n" for n in range(rows))


MARCH = {f"branches/{name}.csv": export(name).encode() for name in ("Leeds", "York", "Derby")}


@pytest.fixture
def run(tmp_path, workspace):
    async def run(changes, text=COUNT, model=None):
        if not (path := tmp_path / "job.toml").exists():
            workflow = parse(text, "job")
            expect = expectations_with(workflow, ["branches"], workflow.values_for({}), MARCH)
            path.write_text(with_findings(text, None, expect))
        (workspace / "branches").mkdir(exist_ok=True)
        for name, data in MARCH.items():
            (workspace / name).write_bytes(data)
        for name, content in changes.items():
            file = workspace / "branches" / name
            file.unlink() if content is None else file.write_text(content)
        session = Session(PlanningFlow(Manus(llm=model and model.llm())))
        return session, await session.run_workflow(path)

    return run


async def test_growth_a_new_branch_and_a_new_column_pass(run):
    wider = export("Leeds", 2, 30).replace("\n", ",x\n")
    _, result = await run({"Leeds.csv": wider, "Hull.csv": export("Hull", 0.3, 3), "~$York.csv": "lock"})
    assert (result.status, result.warnings) == ("success", [])


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"York.csv": export("York", 100)}, "In York.csv, Revenue is typically 9,950. Earlier runs had 99.6."),
        ({"York.csv": "Region,Revenue\n"}, "York.csv has 0 rows. Earlier runs had 12."),
        ({"York.csv": ""}, "York.csv: the file is empty."),
        ({"York.csv": None}, "branches lacks York.csv"),
        ({"York.csv": export("York") + "Total,1205.66\n"}, "York.csv has a total row"),
        ({"York (1).csv": export("York")}, "the very same content"),
        ({"York.csv": export("York").replace("Revenue", "Net")}, "lacks the column Revenue"),
        ({"Hull.xls": "x"}, "Hull.xls: earlier runs had only .csv files"),
    ],
)
async def test_data_that_has_gone_wrong_ends_as_needs_review(run, changes, warning):
    _, result = await run(changes)
    assert result.status == "needs_review"
    assert warning in "\n".join(result.warnings)


async def test_accepting_a_run_widens_what_is_expected_and_keeps_a_case(run, tmp_path):
    session, _ = await run({"York.csv": export("York", 100)})
    await session.review(True)
    workflow, text = load(tmp_path / "job.toml")
    store = WorkflowStore.of(workflow, tmp_path / "job.toml")
    assert "# My own note" in text
    assert [version.number for version in store.versions()] == [1, 2]
    assert [(sorted(case.files("inputs")), case.files("outputs")) for case in store.cases()] == [
        (sorted(MARCH), {"out.txt": b"counted"})
    ]
    assert (await run({"York.csv": export("York", 110)}))[1].status == "success"


@pytest.mark.parametrize(("setting", "status"), [("", "needs_review"), ('repairs = "accept"\n', "success")])
async def test_what_a_repair_assumed_is_a_warning(run, setting, status):
    text = setting + COUNT.replace('file_path = "out.txt"', 'file_path = "branches"')
    with ScriptedModel(python("open('out.txt', 'w').write('x')"), "York looks like pence. Confirm it.") as model:
        _, result = await run({}, text, model)
    assert result.status == status
    assert "York looks like pence. Confirm it." in result.warnings[0]


async def test_a_doubt_of_code_that_then_failed_is_said_to_be_from_before_the_repair(run):
    failing = """{ tool = "python_execute", arguments = { code = "review('York was skipped'); 1 / 0" } }, """
    with ScriptedModel(python("open('out.txt', 'w').write('x')"), "Counted York too.") as model:
        _, result = await run({}, COUNT.replace("calls = [", f"calls = [{failing}"), model)
    assert result.warnings[0] == "York was skipped"
    assert result.warnings[1].startswith("Step 1 asked for a review before it failed.")


async def test_accepting_a_repair_holds_for_that_run_only(run, tmp_path):
    text, pence = COUNT.replace('file_path = "out.txt"', 'file_path = "branches"'), {"York.csv": export("York", 100)}
    with ScriptedModel(python("open('out.txt', 'w').write('x')"), "Divided by 100.") as model:
        session, _ = await run(pence, text, model)
    before = (tmp_path / "job.toml").read_text()
    assert (await session.review(True)).ok
    assert (tmp_path / "job.toml").read_text() == before


def test_few_broken_months_are_missed_and_few_ordinary_ones_doubted():
    spec = importlib.util.spec_from_file_location("rates", ROOT / "benchmarks" / "expectations.py")
    spec.loader.exec_module(rates := importlib.util.module_from_spec(spec))
    alarms, tried, missed = rates.measure(range(20), breaks_for_each=2)
    assert len(alarms) <= 1
    assert missed.total() <= tried.total() * 0.05


def workbook():
    book, data = Workbook(), io.BytesIO()
    for row in [["Sales in March"], [], ["Region", "Revenue"], ["North", 10.5], ["South", 7], ["Total", 17.5]]:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", "Sales in March\r\n\r\nRegion;Revenue\r\nNorth;10,5\r\nSouth;7\r\nTotal;17,5\r\n".encode("utf-16")),
        ("a.xlsx", workbook()),
        ("a.json", json.dumps({"x": [{"Region": "North", "Revenue": 10.5}, {"Region": "South"}]}).encode()),
        ("a.jsonl", b'{"Region": "North", "Revenue": 10.5}\n{"Region": "South", "Revenue": 7}\n'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_is_found_in_its_file_and_written_back(name, data):
    file = read_data(data, name)
    [table] = file.tables
    assert (table.header, [row[0] for row in table.rows]) == (["Region", "Revenue"], ["North", "South"])
    table.rows.reverse()
    assert read_data(file.write([table]), name).tables == [table]


def month_of_workbooks(month, change=lambda branch, sheet: None):
    """Each branch's workbook for that month and the one before. Only the later ones are changed."""
    files = {}
    for branch, each in product(("Leeds", "York", "Derby"), (month - 1, month)):
        draw, book, data = random.Random(f"{branch}{each}"), Workbook(), io.BytesIO()
        book.active.append(["Date", "Amount"])
        for day in range(1, 29):
            book.active.append([date(2026, each, day), round(draw.uniform(50, 400), 2)])
        if each == month:
            change(branch, book.active)
        book.save(data)
        files[f"branches/{branch}_2026-{each:02}.xlsx"] = data.getvalue()
    return files


def in_euros(sheet):
    for cell in sheet["B"]:
        cell.number_format = "#,##0.00 [$€-407]"


def with_a_status(sheet):
    for row in range(1, sheet.max_row + 1):
        sheet.cell(row, 3, "Status" if row == 1 else "VOID" if row % 4 else "OK")


def as_last_month(sheet):
    draw = random.Random("York3")
    for cell in sheet["B"][1:]:
        cell.value = round(draw.uniform(50, 400), 2)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (lambda sheet: None, None),
        (None, "lacks York_#.xlsx"),
        (in_euros, "In York_2026-04.xlsx, Amount is shown in €"),
        (with_a_status, "York_2026-04.xlsx (Status): the other files lack this column"),
        (as_last_month, "the very same figures"),
        (lambda sheet: sheet.delete_rows(18, 20), "York_2026-04.xlsx (2026-04-17 to 2026-04-28): these days have no"),
        (lambda sheet: sheet.delete_rows(2, 12), "York_2026-04.xlsx (2026-04-01 to 2026-04-12)"),
        (lambda sheet: sheet.delete_rows(9, 10), "York_2026-04.xlsx (2026-04-08 to 2026-04-17)"),
        (lambda sheet: sheet.parent.copy_worksheet(sheet), "several sheets have the same columns"),
    ],
)
def test_workbooks_of_two_months_are_compared_with_each_other(tmp_path, change, warning):
    workflow, values = parse(COUNT, "job"), {"branches": "branches"}
    expected = expectations_with(workflow, ["branches"], values, month_of_workbooks(3))["branches"]
    (tmp_path / "branches").mkdir()
    for name, data in month_of_workbooks(
        4, lambda branch, sheet: branch == "York" and change and change(sheet)
    ).items():
        if change or "York" not in name:
            (tmp_path / name).write_bytes(data)
    found = surprises(expected, surveys_of(workflow, ["branches"], values, tmp_path)["branches"])
    assert warning in "\n".join(found) if warning else found == []


async def test_data_that_was_read_before_is_named_and_is_doubted_for_a_new_period(run):
    monthly = COUNT.replace("[[steps]]", 'month = { type = "period", default = "2026-03" }\n[[steps]]')
    session, _ = await run({"York.csv": export("York", 100)}, monthly)
    await session.review(True)
    path = WorkflowStore.all()[0].path
    again = await Session(PlanningFlow(Manus())).run_workflow(path)
    assert again.ok
    assert again.warnings == [f"There is no new data: the run {session.id} already read all of branches."]
    assert (await Session(PlanningFlow(Manus())).run_workflow(path, {"month": "2026-04"})).status == "needs_review"


def orders(month, rename=str, again=0, seed=None):
    draw = random.Random(seed or month)
    rows = [(draw.randint(1, 28), draw.choice(["Desk", "Lamp", "Store A"]), draw.uniform(9, 900)) for _ in range(60)]
    lines = (
        f"SO-{number},2026-0{month}-{day:02},{rename(item) if number % 2 else item},{amount:.2f}\n"
        for number, (day, item, amount) in enumerate(rows + rows[:again], 1000)
    )
    return "Order,Date,Item,Amount\n" + "".join(lines)


@pytest.mark.parametrize(
    ("april", "warning"),
    [
        (orders(4, lambda item: item.replace("Store A", "Store B")), None),
        (orders(4, lambda item: item.replace("Desk", "Desks")), 'has "Desks", where earlier runs had "Desk"'),
        (orders(4, again=10), "14% of the rows repeat another"),
        (orders(4).replace("SO-1007", "SO-1007 VOID"), "(SO-1007 VOID): this is not numbered as the other rows are"),
    ],
    ids=["new category", "respelled", "imported twice", "void"],
)
def test_a_respelled_category_and_rows_under_new_numbers_are_doubted(tmp_path, april, warning):
    workflow, values = parse(COUNT, "job"), {"branches": "orders.csv"}
    expected = expectations_with(workflow, ["branches"], values, {"orders.csv": orders(3).encode()})["branches"]
    (tmp_path / "orders.csv").write_text(april)
    found = surprises(expected, surveys_of(workflow, ["branches"], values, tmp_path)["branches"])
    assert warning in "\n".join(found) if warning else found == []


def test_an_export_with_a_filter_left_on_is_doubted(tmp_path):
    workflow, values = parse(COUNT, "job"), {"branches": "branches"}
    files = {f"branches/{name}.csv": orders(3, seed=name).encode() for name in ("Leeds", "York", "Derby")}
    expected = expectations_with(workflow, ["branches"], values, files)["branches"]
    (tmp_path / "branches").mkdir()
    for name, data in files.items():
        lines = [line for line in data.splitlines(keepends=True) if b"Desk" not in line or "York" not in name]
        (tmp_path / name).write_bytes(b"".join(lines))
    [found] = surprises(expected, surveys_of(workflow, ["branches"], values, tmp_path)["branches"])
    assert found.startswith("York.csv (Item Desk): no row has this")


async def test_mail_that_was_left_in_the_folder_is_named(run, workspace):
    mail = {f"{number}.txt": f"Mail {number}" for number in range(6)}
    session, _ = await run(mail)
    await session.review(True)
    _, result = await run({name: f"New {text}" for name, text in mail.items() if name != "2.txt"})
    assert result.warnings == [f"The run {session.id} already read 1 of these files: 2.txt."]
    assert result.status == "needs_review"


def mails(month, days):
    headers = (f"From: c{day}@example.com\nDate: {date(2025, month, day):%a, %d %b %Y} 09:00:00 +0000" for day in days)
    return {f"inbox/{month}-{n}.eml": f"{text}\n\nOrder {month}{n}".encode() for n, text in enumerate(headers)}


@pytest.mark.parametrize(
    ("april", "warning"),
    [
        (mails(4, [*range(1, 31, 2), 4, 4, 9]), None),
        (mails(4, range(1, 14)), "inbox (2025-04-14 to 2025-04-30): these days have no rows"),
        (mails(4, range(1, 31, 2)) | mails(2, [3, 9]), "Date is outside the input month in 2 of 17 rows"),
    ],
)
def test_a_folder_of_mail_is_held_against_its_period(tmp_path, april, warning):
    text = COUNT.replace('branches = { type = "folder", default = "branches" }', 'month = { type = "period" }')
    workflow = parse(text, "job")
    march = mails(3, range(1, 31))
    expected = expectations_with(workflow, ["inbox"], workflow.values_for({"month": "2025-03"}), march)["inbox"]
    (tmp_path / "inbox").mkdir()
    for name, data in april.items():
        (tmp_path / name).write_bytes(data)
    survey = surveys_of(workflow, ["inbox"], workflow.values_for({"month": "2025-04"}), tmp_path)["inbox"]
    assert [warning in text for text in surprises(expected, survey)] == ([True] if warning else [])


async def test_a_format_with_no_column_in_common_does_not_replace_the_first(run):
    def month(header):
        return {f"{n}.csv": export(n, 1.1).replace("Region,Revenue", header) for n in ("Leeds", "York", "Derby")}

    session, first = await run(month("Area,Net"))
    assert "unlike any table" in first.warnings[0]
    await session.review(True)
    for header in ("Region,Revenue", "Area,Net"):
        _, result = await run({name: text + "York,99\n" for name, text in month(header).items()})
        assert (result.status, result.warnings) == ("success", [])


async def test_once_both_formats_are_accepted_either_passes(run):
    renamed = {f"{name}.csv": export(name, 1.1).replace("Revenue", "Net") for name in ("Leeds", "York", "Derby")}
    session, first = await run(renamed)
    assert "lacks the column Revenue" in first.warnings[0]
    await session.review(True)
    for column in ("Revenue", "Net"):
        _, result = await run({name: text.replace("Net", column) + "York,99\n" for name, text in renamed.items()})
        assert (result.status, result.warnings) == ("success", [])
    _, pence = await run({"York.csv": export("York", 100)})
    assert pence.status == "needs_review"
