import shutil
import tomllib

import pytest

from surehand.config import config
from surehand.learning import learn
from surehand.session import Setup, StandardSession, StoredRun
from surehand.testing import ScriptedModel


class Job:
    """Does a job once, learns it, and replays it on other files."""

    def __init__(self, workspace, path):
        self.workspace, self.path, self.asked = workspace, path, []

    def lay(self, files):
        shutil.rmtree(self.workspace)
        self.workspace.mkdir()
        for name, content in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def setup(self, model):
        settings = model and config.llm["default"].model_copy(update={"model": "scripted", "base_url": model.url})
        return Setup(print, assume_yes=True, model=settings)

    async def do(self, files, request, *script, planned=False, follow_up=None):
        self.lay(files)
        with ScriptedModel(*script, otherwise=lambda request: "Done.") as model:
            session = StandardSession(self.setup(model).worker(planned))
            for text in filter(None, [request, follow_up]):
                assert (await session.send(text)).ok
        self.run_id = session.id

    async def learn(self, teacher=None, repeat=False, **options):
        async def may_repeat(heading, detail):
            self.asked.append(heading)
            return repeat or "sandbox" in heading

        past = StoredRun.find(self.run_id).read()
        learned = await learn(
            past, self.setup(teacher), may_repeat, bool(teacher), lambda news: None, output=self.path, **options
        )
        if learned.passed:
            learned.save(self.path, None)
        self.toml = tomllib.loads(learned.text)
        return learned

    async def replay(self, files, model=None, **inputs):
        self.lay(files)
        session = StandardSession(self.setup(model).flow())
        self.run_id = session.id
        return await session.run_workflow(self.path, inputs)

    def read(self, name="out.txt"):
        return (self.workspace / name).read_text()


@pytest.fixture
def job(workspace, tmp_path):
    return Job(workspace, tmp_path / "job.toml")


def pytest_itemcollected(item):
    if "job" in item.fixturenames:
        item.add_marker("slow")
