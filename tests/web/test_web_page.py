"""The page in real Chromium. An uncaught error in it fails the test."""

import ast
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browsing import Site, browser_program
from playwright.sync_api import expect, sync_playwright
from product import ROOT, plan, python
from web_server import TOKEN, Gate, half_said, save, serving

from surehand.testing import call, calls, fail

expect.set_options(timeout=40_000)
TOTAL = "rows = open('march.csv').read().split()[1:]\nopen('total.txt', 'w').write(str(sum(map(int, rows))))"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("web")) as started:
        yield started


@pytest.fixture(scope="module")
def chromium():
    program = browser_program()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_page(chromium, server):
    contexts, errors = [], []

    def opened(run=None, address=None, **settings):
        contexts.append(chromium.new_context(**{"locale": "en-US"} | settings))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        page.goto(address or server.address + (f"#/runs/{run}" if run else ""))
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not errors


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


def csv(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def dot(size):
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="{size}" height="{size}"/>'


def replay_of(server, run, folder):
    (folder / "replay.html").write_bytes(server.http.get(f"runs/{run}/replay").content)
    return (folder / "replay.html").as_uri()


def test_a_planned_task_from_an_upload_to_a_saved_workflow(server, open_page, tmp_path):
    (outside := tmp_path / "notes.txt").write_text("Totals are in euros.")
    steps = [
        {"text": "Add it up", "produces": ["total.txt"], "check": "test -s total.txt"},
        {"text": "Read the notes", "needs": []},
    ]
    work = {
        "Add it up": [python(TOTAL), held := Gate("Added.")],
        "Consult the notes": [call("str_replace_editor", command="view", path=str(outside))],
    }
    prompt = server.script(planner=[plan(*steps), "The total is **5**."], steps=work)
    page = open_page()
    page.locator("input[type=file]").set_input_files(csv("march.csv", "amount\n2\n3\n"))
    expect(page.locator(".composer .chip > svg")).to_be_visible()
    page.reload()
    press(page, "Plan first")
    say(page, prompt)

    press(page, "Edit plan")
    page.get_by_label("Step 2", exact=True).fill("[NOBODY] Consult the notes")
    press(page, "Done editing")
    press(page, "Approve plan")
    expect(page.locator(".question h2")).to_contain_text("which is no executor")
    press(page, "Edit plan")
    page.get_by_label("Step 2", exact=True).fill("Consult the notes")
    page.reload()
    say(page, "好的")

    expect(page.locator(".question h2")).to_contain_text("outside the workspace")
    held.wait()
    page.get_by_label("Message").fill("ok")
    page.reload()
    expect(page.locator(".plan li[data-status=in_progress]", has_text="in parallel")).to_have_count(2)
    page.get_by_label("Message").press("Enter")
    expect(page.locator(".note", has_text="outside the workspace")).to_contain_text("Approved")
    held.open()
    expect(page.locator(".answer strong")).to_have_text("5")
    expect(page.locator(".plan").get_by_text("checked")).to_have_count(1)
    expect(page.locator(".meter")).to_have_text(re.compile(r"[\d.]+K tokens · \d:\d\d"))

    press(page, "Undo")
    expect(page.locator(".changes")).to_contain_text("total.txt")
    expect(page.get_by_label("Go back to")).to_have_count(0)  # the steps ran side by side
    page.keyboard.press("Escape")

    page.locator(".answer").get_by_role("button", name="total.txt").click()
    with page.expect_download() as download:
        page.get_by_role("dialog").get_by_role("link", name="Download total.txt").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("total.txt", "5")
    page.keyboard.press("Escape")

    press(page, "Save as workflow")
    page.get_by_label("Let the model improve it").uncheck()
    page.get_by_label("Name", exact=True).fill("totals.v1")
    expect(page.locator("dialog input:invalid")).to_have_count(1)
    page.get_by_label("Name", exact=True).fill("合计 v-1")
    press(page, "Save")
    page.get_by_role("link", name="Open workflow").click()
    page.get_by_label("Other files").set_input_files(csv("april.csv", "amount\n4\n2\n"))
    press(page, "Run workflow")
    page.wait_for_url(re.compile("#/runs/"))
    run = page.url.rpartition("/")[2]
    if server.settled(run)["question"]:
        press(page, "Allow once")
    expect(page.locator(".top .badge")).to_have_text("Done")
    assert (server.workspace(run) / "total.txt").read_text() == "6"


def test_a_restart_a_resume_a_question_a_stop_and_an_undo(server, open_page):
    ask = call("ask_human", inquire="Which colour?")
    prompt = server.script(
        save("a.txt", "one"), lost := Gate("Lost."), ask, half_said("So **blue**, and"), "Blue it is."
    )
    page = open_page(run := server.run(prompt))
    expect(page.locator(".activity .added")).to_have_text("+ one")
    lost.wait()
    server.stop(kill=True)
    expect(page.get_by_text("Connection lost")).to_be_visible()
    server.start()
    press(page, "Resume")
    expect(page.get_by_placeholder("Your answer")).to_be_visible()
    say(page, "Blue")
    expect(page.locator(".draft strong")).to_have_text("blue")
    page.reload()
    expect(page.locator(".draft")).to_have_text("So blue, and")
    press(page, "Stop")
    expect(page.locator(".top .badge")).to_have_text("Stopped")
    expect(page.locator(".cut-off .markdown")).to_have_text("So blue, and")
    expect(page.locator(".draft")).to_have_count(0)
    say(page, "Finish")
    expect(page.locator(".answer").last).to_have_text("Blue it is.")
    expect(page.locator(".call:visible")).to_have_count(1)
    assert "Blue" in server.requests[prompt][-1].results[-1]
    lost.open()

    press(page, "Undo")
    expect(page.locator(".changes")).to_have_text("set asidea.txt")
    press(page.get_by_role("dialog"), "Undo")
    expect(page.locator(".top .badge")).to_have_text("Undone")
    assert not page.locator(".call").count() and not (server.workspace(run) / "a.txt").exists()
    press(page, "Redo")
    press(page.get_by_role("dialog"), "Redo")
    expect(page.locator(".actions").get_by_role("button", name="Undo")).to_be_visible()
    expect(page.get_by_text("was undone")).to_have_count(0)


@pytest.mark.skipif(sys.platform == "win32", reason="It uses bash.")
def test_an_undo_waits_until_the_runs_programs_are_ended(server, open_page):
    server.settled(run := server.run(server.script(call("bash", command="touch made; sleep 600 &"), "Started.")))
    press(page := open_page(run), "Undo")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("Still running, so the undo must wait: sleep.")
    expect(dialog.get_by_role("button", name="Undo")).to_be_disabled()
    press(dialog, "End these programs, and lose what is only in their memory")
    expect(dialog).not_to_contain_text("Still running")
    press(dialog, "Undo")
    expect(page.locator(".top .badge")).to_have_text("Undone")
    assert not (server.workspace(run) / "made").exists()


def test_a_question_that_was_stopped_stays_in_view_and_a_deleted_run_says_so(server, open_page):
    asking = [call("ask_human", inquire="Which colour?"), call("ask_human", inquire="This blue?")]
    server.settled(run := server.run(server.script(*asking)))
    server.post(f"runs/{run}/messages", text="See this", files=[server.upload("colours.csv", b"blue")])
    page = open_page(run)
    expect(page.locator(".request", has_text="See this").locator(".chip")).to_have_text("colours.csv")
    press(page, "Stop")
    expect(page.locator(".call > summary")).to_have_text("AskWhich colour?Stopped")
    press(page, "Resume")
    expect(page.locator(".question")).to_contain_text("This blue?")  # the model has read the message first
    (server.home / "runs" / f"{run}.jsonl").unlink()
    expect(page.locator(".offline")).to_contain_text("no such run")


def test_text_stays_text_and_a_made_page_reaches_nothing(server, open_page, product, tmp_path):
    with Site() as elsewhere:
        markup = f'<img src="{elsewhere.url}/tag" onerror="document.title=1"></script><script>document.title=1</script>'
        words = f"{markup}\n\n![remote]({elsewhere.url}/md) [link](javascript:alert(1)) ![own](dot.svg) sk-{'a1' * 12}"
        script = f"""
            const tried = (work) => Promise.resolve().then(work).then(() => "reached", () => "blocked");
            Promise.all([
                () => fetch("{server.url}/api/runs", {{credentials: "include", mode: "no-cors"}}),
                () => fetch("{elsewhere.url}/fetch", {{mode: "no-cors"}}),
                () => parent.document.title, () => document.cookie,
            ].map(tried)).then((ends) => (out.textContent = ends.join()));"""
        made = f'<img id="own" src=dot.svg><img src="{elsewhere.url}/frame"><p id="out"></p><script>{script}</script>'
        made += (
            f'<a href="{server.url}/api/runs">Leave</a><form action="{elsewhere.url}/form"><button>Post</button></form>'
        )
        made += f'<a href="{elsewhere.url}/source">Source</a>'
        dot = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>document.title=1</script></svg>'
        files = calls(save("page.html", made), save("dot.svg", dot), save("<b>.md", words))
        run = server.run(server.script(files, words, prompt=f"Show {markup}"))
        server.settled(run)

        page = open_page(run)
        expect(page.locator(".answer .markdown")).to_contain_text(markup)
        expect(page.locator(".answer img")).to_have_js_property("naturalWidth", 7)
        assert page.locator(".answer a").all_inner_texts() == ["remote"]
        press(page, "<b>.md")
        expect(page.get_by_role("dialog")).to_contain_text(markup)
        page.keyboard.press("Escape")
        press(page, "page.html")
        frame = page.frame_locator("iframe")
        expect(frame.locator("#out")).to_have_text("blocked,blocked,blocked,blocked")
        expect(frame.locator("#own")).to_have_js_property("naturalWidth", 7)
        frame.get_by_text("Source").click()
        expect(page.get_by_role("dialog").get_by_role("link", name=f"{elsewhere.url}/source")).to_be_visible()
        frame.get_by_text("Post").click()
        expect(frame.get_by_text("Post")).to_have_count(0)
        press(page, "Back to the first page")
        with page.expect_response(f"{server.url}/api/runs") as left:
            frame.get_by_text("Leave").click()
        assert left.value.status == 403
        assert page.goto(f"{server.url}/{page.locator('iframe').get_attribute('src')}").status == 403
        page.goto(f"{server.url}/api/runs/{run}/files/dot.svg?inline=true")
        assert page.title() != "1"

        product.run("show", run, "--html", replay := tmp_path / "replay.html", env=server.environment)
        page = open_page(address=replay.as_uri(), offline=True)
        expect(page.locator(".answer .markdown")).to_contain_text(markup)
        expect(page.locator(".answer img")).to_have_js_property("naturalWidth", 7)
        page.get_by_label("Position").press("Home")
        expect(page.locator(".answer")).to_have_count(0)
        press(page, "Play")
        expect(page.locator(".call")).to_have_count(3)
        assert page.title().startswith("Show") and "a1a1" not in replay.read_text(encoding="utf-8")
        assert not elsewhere.seen


def test_without_the_token_neither_the_page_nor_another_site_gets_anything(server, open_page):
    locked = open_page(address=f"{server.url}/?token=wrong")
    (page := locked.context.new_page()).goto(server.url)
    page.get_by_label("Token").fill(f"{TOKEN}x")
    press(page, "Unlock")
    expect(page.get_by_role("alert")).to_contain_text("not this server's token")
    page.get_by_label("Token").fill(server.address)
    press(page, "Unlock")
    for tab in page, locked:
        expect(tab.get_by_label("Message")).to_be_visible()
    assert "token" not in page.url
    with Site() as neighbour:
        post = f"fetch('{server.url}/api/uploads?name=x', {{method: 'POST', mode: 'no-cors', credentials: 'include'}})"
        neighbour.pages["/"] = f"<script>{post}.catch(() => {{}}).then(() => document.title = 'tried')</script>"
        page.goto(neighbour.url)
        expect(page).to_have_title("tried")
    assert not list(server.home.glob("uploads/*/x"))


def test_the_browsers_view_in_chinese_on_a_phone(server, open_page):
    with Site() as site, Site() as other:
        site.pages["/"] = "<h1>汇率</h1><button>欧元</button>"
        actions = [
            call("browser_use", action="go_to_url", url=site.url),
            call("browser_use", action="click_element", index=1),
        ]
        run = server.run(prompt := server.script(*actions, call("browser_use", action="go_to_url", url=other.url)))
        page = open_page(run, locale="zh-CN", viewport={"width": 360, "height": 700}, color_scheme="dark")
        expect(page.locator(".question h2")).to_have_text(f"连接本机或内网的 {site.host} 吗？")
        press(page, "允许一次")
        expect(page.locator(".question h2")).to_contain_text(other.host)
    expect(page.locator(".call .gist").nth(1)).to_have_text('点击 button "欧元"')
    press(page, "详情")
    expect(page.locator(".activity .label")).to_have_text("正在处理")
    page.locator(".activity .seen").click()  # that of the action before
    page.wait_for_function("() => document.querySelector('dialog img').naturalWidth > 360")
    server.post(f"runs/{run}/stop")
    assert page.evaluate("() => document.querySelector('.scene').scrollWidth") <= 360
    assert "image_url" not in str(server.requests[prompt][-1].body)


def test_every_word_of_the_page_has_its_chinese():
    static = ROOT / "app" / "web" / "static"
    chinese = (static / "words.js").read_text(encoding="utf-8").partition("ENGLISH")[0]
    known = {quoted or bare for quoted, bare in re.findall(r'(?:"([^"]+)"|(\w+)):\s+"', chinese)}
    sources = "".join(path.read_text(encoding="utf-8") for path in static.glob("*.js"))
    used = set(re.findall(r'\bt\("([^"]+)"', sources))
    assert len(used) > 50
    assert not used - known


def test_every_refusal_of_the_server_has_its_chinese():
    def template(message):
        parts = message.values if isinstance(message, ast.JoinedStr) else [message]
        return "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)

    nodes = [node for path in (ROOT / "app" / "web").glob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    said = {
        template(node.args[1]) for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Problem"
    }
    known = (ROOT / "app" / "web" / "static" / "sentences.js").read_text(encoding="utf-8")
    assert len(said) > 20
    assert not {line for message in said for line in message.splitlines() if line not in known}


def test_a_failing_endpoint_is_explained_in_the_pages_language_and_names_no_command(server, open_page):
    replies = [fail(status, "不行") for status in (400, 401, 404, 500)] + [half_said("到此为止", is_dropped=True)]
    with server.configured("[llm]\nmax_retries = 0"):
        runs = [server.run(server.script(*[reply] * 5)) for reply in replies]
        assert {server.settled(run)["status"] for run in runs} == {"error"}
    for locale, unwanted in {"zh-CN": r"[A-Za-z]+ [a-z]+", "en-US": r"surehand |--"}.items():
        page = open_page(locale=locale)
        for run in runs:
            page.goto(f"{server.url}/#/runs/{run}")
            expect(page.locator(f".actions a[href*='{run}']")).to_be_attached()
            expect(page.locator(".outcome a")).to_have_attribute("href", "#/settings")
            assert not re.findall(unwanted, page.locator(".outcome").inner_text())


def test_warnings_stand_under_the_answer_and_mark_the_run(server, open_page, tmp_path):
    steps = [{"text": text, "produces": ["<b>.md"]} for text in ("Draft", "Polish")]
    prompt = server.script(planner=[plan(*steps)], steps={"Draft": [save("<b>.md", "x")], "Polish": []})
    server.answer(run := server.run(prompt, planned=True), "yes")
    [warning] = server.settled(run)["warnings"]
    assert warning.startswith("Step 2: Nothing shows that this step wrote <b>.md.")
    in_a_replay = open_page(address=replay_of(server, run, tmp_path))
    expect(in_a_replay.locator(".answer .warnings > *")).to_have_text(["Warnings", warning])
    page = open_page(run, locale="zh-CN")
    expect(page.locator(".answer .warnings")).to_contain_text("警告第 2 步：")
    expect(page.locator(".plan").get_by_text("已写入文件")).to_have_count(1)
    expect(page.locator(".entry", has_text=prompt).get_by_role("img", name="有警告")).to_be_visible()


@pytest.fixture
def hub(tmp_path):
    """Serves one model, and holds its end back until `rest` is set."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path.endswith("/tiny.gguf") else 404)
            for name, value in {"X-Repo-Commit": "a" * 40, "ETag": "b" * 64, "Content-Length": "12000000"}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"GGUF".ljust(11_000_000))
            server.rest.wait(60)
            self.wfile.write(bytes(1_000_000))

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hub")}
        server.rest = threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.rest.set()
        server.shutdown()


def test_a_first_model_is_set_up_a_refused_key_is_corrected_and_a_task_gets_another_model(open_page, hub, tmp_path):
    def if_the_key_is_right(request):
        return (
            "Hello." if request.headers.get("authorization") == "Bearer right-key-0123" else fail(401, "Incorrect key")
        )

    (tmp_path / "new").mkdir()
    with serving(tmp_path / "new", environment=hub.env) as new:
        new.script(*[if_the_key_is_right] * 2, prompt="the one word: ready")
        prompt = new.script(*[if_the_key_is_right] * 3)
        page = open_page(address=new.address, locale="zh-CN")
        page.get_by_label("服务商").select_option("其他兼容 OpenAI 的地址")
        page.get_by_label("地址").fill(new.model.url)
        page.get_by_label("API 密钥").fill("wrong-key-0123")
        page.get_by_label("模型", exact=True).fill("mine")
        press(page, "测试")
        expect(page.locator(".result")).to_contain_text("服务商拒绝了密钥")
        press(page, "保存")
        page.get_by_label("消息").fill(prompt)
        press(page, "发送")
        expect(page.locator(".outcome")).to_contain_text("请更正密钥")

        page.get_by_role("link", name="打开设置").click()
        page.get_by_label("API 密钥").fill("right-key-0123")
        press(page, "保存")
        expect(page.locator(".result")).to_contain_text("已保存")
        press(page, "测试")
        expect(page.locator(".result")).to_contain_text("作出了回答")
        expect(page.get_by_label("API 密钥")).to_have_value("")
        page.go_back()
        press(page, "继续运行")
        expect(page.locator(".answer").last).to_have_text("Hello.")

        page.get_by_role("link", name="新任务").click()
        page.locator(".welcome .model").select_option(listed := new.model.environment["SUREHAND_MODEL"])
        page.get_by_label("消息").fill(prompt)
        press(page, "发送")
        expect(page.locator(".answer")).to_have_text("Hello.")

        page.get_by_role("link", name="设置").click()
        press(page, "添加模型")
        page.get_by_label("名称").fill("tiny")
        page.get_by_label("服务商").select_option("本机上的模型")
        page.get_by_label("模型", exact=True).fill("local:me/mine/tiny.gguf")
        press(page, "保存")
        expect(page.locator(".result")).to_contain_text("MB / 12.0 MB")
        page.reload()
        expect(page.get_by_role("progressbar")).to_be_visible()
        hub.rest.set()
        expect(page.get_by_role("button", name="tiny")).to_be_visible()
        page.close()
    assert [request.body["model"] for request in new.requests[prompt]] == ["mine", "mine", listed]


def test_an_edited_plan_keeps_its_order_over_a_stop_and_reaches_the_planner_with_words(server, open_page):
    steps = [
        "Load",
        {"text": "Chart", "needs": [0]},
        {"text": "Table", "needs": [0]},
        {"text": "Send", "needs": [1, 2]},
    ]
    revised = Gate(plan("Shorter", command="update"))
    run = server.run(prompt := server.script(planner=[plan(*steps), revised]), planned=True)
    page = open_page(run)
    press(page, "Edit plan")
    press(page, "Add a step after step 1")
    page.keyboard.type("Costs ${x}")
    press(page, "Move step 2 up")
    press(page, "Remove step 4")
    expect(page.locator("dialog .checklist .text")).to_have_text(["1. Costs ${x}", "2. Load", "3. Chart", "4. Send"])
    press(page, "Done editing")
    for width, height in (667, 340), (320, 568):
        page.set_viewport_size({"width": width, "height": height})
        for name in "Approve plan", "Stop", "Send":
            expect(page.get_by_role("button", name=name, exact=True)).to_be_in_viewport(ratio=1)
        expect(page.get_by_label("Message")).to_be_in_viewport(ratio=1)
    press(page, "Stop")
    press(page, "Resume")
    expect(page.locator(".question .text").first).to_have_text("1. Costs ${x}")
    say(page, "Make it shorter")
    revised.wait()
    edited = server.http.get(f"runs/{run}").json()["plan"]["steps"]
    assert [step["needs"] for step in edited] == [[], [0], [0, 1], [0, 2]]
    assert "0. [ ] Costs ${x}" in server.requests[prompt][-1].text
    assert "sent it back: Make it shorter" in server.requests[prompt][-1].text
    revised.open()
    expect(page.locator(".question .text")).to_have_text(["1. Shorter"])
    server.post(f"runs/{run}/stop")


def test_words_go_where_they_were_meant_to(server, open_page, tmp_path):
    outside = calls(save(str(tmp_path / "outside.txt")), save("inside.txt"))
    held = Gate(call("ask_human", inquire="**结论：**哪一个？\n\n| A |\n|---|\n| x<br>y |"))
    page = open_page(server.run(prompt := server.script(outside, held, call("ask_human", inquire="More?"))))
    expect(page.locator(".call .state").last).to_have_text("Not begun")
    expect(page.locator(".question")).to_be_visible()
    say(page, "no")
    expect(page.locator(".call .state").first).to_have_text("Denied")

    page.get_by_label("Message").fill("Use euros")
    held.open()
    expect(page.locator(".question strong")).to_have_text("结论：")
    expect(page.locator(".question td br")).to_have_count(1)
    expect(page.get_by_text("sent as a correction")).to_be_visible()
    press(page, "Send")
    expect(page.get_by_text("Waiting to be read")).to_be_visible()

    picker = page.locator("input[type=file]")
    picker.set_input_files(csv("long" * 60, ""))
    expect(page.locator(".toast")).to_contain_text("longlong")
    picker.set_input_files(csv("first.csv", "a"))
    say(page, "The first one")
    expect(page.get_by_text("Read by the agent")).to_be_visible()
    expect(page.locator(".question")).to_contain_text("More?")
    picker.set_input_files(csv(".surehand", "b"))
    press(page, "Send")
    expect(page.locator(".top .badge")).to_have_text("Done")
    told = server.requests[prompt][-1]
    assert [told.text.count(words) for words in ("Use euros", "The first one", "\nfirst.csv")] == [1, 1, 1]
    assert told.results[-1].endswith("\n.surehand-2")


def test_each_answer_keeps_its_own_files_in_a_replay_too(server, open_page, tmp_path):
    def with_a_link(request):
        return f"See [the notes]({server.workspace(run)}/notes.md)."

    first = calls(save("chart.svg", dot(7)), save("notes.md", "# Old"))
    second = calls(save("chart.svg", dot(9)), save("notes.md", "# New"))
    server.settled(run := server.run(server.script(first, "I drew chart.svg.", second, with_a_link)))
    server.post(f"runs/{run}/messages", text="Larger")
    server.settled(run)
    for page in open_page(run), open_page(address=replay_of(server, run, tmp_path), offline=True):
        for at, (width, opener, text) in enumerate([(7, "notes.md", "Old"), (9, "the notes", "New")]):
            expect(page.locator(".answer").nth(at).locator("img")).to_have_js_property("naturalWidth", width)
            press(page.locator(".answer").nth(at), opener)
            expect(page.locator(".shown h1")).to_have_text(text)
            page.keyboard.press("Escape")


def test_a_made_site_works_in_its_preview(server, open_page):
    def first_page(request):
        form = "<form action=more/two.html target=_blank onsubmit='localStorage.who=who.value'><input name=who></form>"
        return save("index.html", f"<!doctype html><img src='{server.workspace(run)}/dot.svg'>{form}")

    second = """<p id=out></p><a href="/" target=_blank>Back</a><a href=data.json download>Export</a>
        <script type=module>
        const { sum } = await (await fetch("data.json")).json();
        out.textContent = [localStorage.getItem("who"), location.search, sum];</script>"""
    parts = calls(save("more/two.html", second), save("more/data.json", '{"sum": 5}'), save("dot.svg", dot(7)))
    run = server.run(server.script(held := Gate(parts), first_page))
    held.open()
    page = open_page(run)
    press(page.locator(".answer"), "index.html")
    frame = page.frame_locator("iframe")
    frame.get_by_role("textbox").fill("Ann")
    frame.get_by_role("textbox").press("Enter")
    expect(frame.locator("#out")).to_have_text("Ann,?who=Ann,5")
    frame.get_by_text("Export").click()
    expect(page.get_by_text("A preview cannot save files")).to_be_visible()
    frame.get_by_text("Back").click()
    expect(frame.locator("img")).to_have_js_property("naturalWidth", 7)


def test_runs_are_told_apart_searched_renamed_and_deleted(server, open_page):
    for region in ("Ｎorth", "South"):
        server.settled(run := server.run(server.script(prompt=f"Task: summarise the sales of {region} in a table")))
    page = open_page(run)
    page.get_by_label("Search runs").fill("SUMMARISE sales")
    expect(page.locator(".entry .differs")).to_have_text(["… South in a table", "… Ｎorth in a table"])
    press(page, "Rename")
    page.get_by_label("Name", exact=True).fill("华南")
    press(page, "Save")
    expect(page.locator(".top h1")).to_have_text("华南")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.get_by_label("Search runs").fill("华南")
    expect(page.locator(".entry[href^='#/runs/'] .name")).to_have_text(["华南"])
    press(page, "Delete this run")
    page.get_by_label("Also delete its files").check()
    press(page, "Delete")
    expect(page.get_by_text("No run has those words")).to_be_visible()
    assert not list(server.home.glob(f"*/{run}*"))


COMPARE = """format = 2
inputs.before.type = "file"
inputs.after.type = "file"
inputs.notes.type = "folder"
inputs.month = { type = "period", default = "last-month" }
inputs.due = { type = "date", default = "yesterday" }
inputs.limit.type = "number"
inputs.region = { type = "choice", choices = ["North", "South"] }
[[steps]]
text = "Compare"
[[steps.calls]]
tool = "bash"
arguments.command = """ + repr(
    'echo $(cat "$INPUT_BEFORE" "$INPUT_AFTER" "$INPUT_NOTES"/*) $INPUT_MONTH $INPUT_DUE $INPUT_LIMIT $INPUT_REGION'
)


def test_a_workflows_form_checks_typed_inputs_and_keeps_two_files_of_one_name_apart(server, open_page):
    (server.home / "workflows").mkdir(parents=True, exist_ok=True)
    (server.home / "workflows" / "对比.toml").write_text(COMPARE)
    page = open_page(address=f"{server.address}#/workflows/对比", locale="zh-CN")
    expect(page.get_by_text("无需模型")).to_be_visible()
    page.get_by_label("before").set_input_files(csv("export.csv", "march\n"))
    page.get_by_label("notes").set_input_files([csv("a.txt", "a\n"), csv("b.txt", "b\n")])
    for name, value in {"month": "soon", "due": "2026-04-30", "limit": "2.5"}.items():
        page.get_by_label(name).fill(value)
    page.get_by_label("region").select_option("South")
    press(page, "运行工作流")
    expect(page.locator(".toast")).to_have_text("请为 after 选择文件。")
    page.reload()
    page.get_by_label("after").set_input_files(csv("export.csv", "april\n"))
    page.get_by_label("其他文件").set_input_files(csv("notes", "It has the name of a folder."))
    press(page, "运行工作流")
    expect(page.locator(".toast")).to_contain_text("输入项 month 需要")
    page.get_by_label("month").fill("2026-04")
    press(page, "运行工作流")
    expect(page.locator(".answer")).to_contain_text("march april a b 2026-04 2026-04-30 2.5 South")
    expect(page.locator(".top h1")).to_have_text("对比")
