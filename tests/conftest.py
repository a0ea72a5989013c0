import os

import pytest
from hypothesis import HealthCheck, settings
from product import Product

from surehand._gc import raise_gc_threshold
from surehand.config import config

raise_gc_threshold()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

MARKER_FOR_FIXTURE = {
    "engine": "browser",
    "chromium": "browser",
    "cluster": "database",
    "real_model": "model",
    "product": "process",
    "installed": "process",
    "server": "process",
    "servers": "process",
    "address": "process",
    "back_end": "slow",
    "needs_a_sandbox": "slow",
    "python": "slow",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks each test by the fixtures that it uses, directly or through others, before `-m` chooses among them."""
    for item in items:
        for fixture in MARKER_FOR_FIXTURE.keys() & set(item.fixturenames) - parameters_of(item):
            item.add_marker(MARKER_FOR_FIXTURE[fixture])


def parameters_of(item):
    """pytest lists these among the fixtures."""
    given = [mark.args[0] for mark in item.iter_markers("parametrize")]
    return {name.strip() for names in given for name in (names.split(",") if isinstance(names, str) else names)}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has a folder, a home and an empty config of its own."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "SUREHAND_")) or name == "NO_COLOR":
            monkeypatch.delenv(name)
    (tmp_path / "settings").mkdir()
    (tmp_path / "settings" / "config.toml").touch()
    (tmp_path / "workspace").mkdir()
    monkeypatch.setenv("SUREHAND_CONFIG", str(tmp_path / "settings" / "config.toml"))
    monkeypatch.setenv("SUREHAND_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user-settings"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setattr("surehand._secrets._passwords", {})
    for module in ("_playback", "_spares"):  # syncing the whole disk would wait for all other tests' files
        monkeypatch.setattr(f"surehand.undo.{module}.sync", lambda *arguments, **options: None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "_loaded", None)
    monkeypatch.setattr("surehand.compat._imports._importer", None)  # some test files import `app`
    return tmp_path / "workspace"


@pytest.fixture
def configure(tmp_path):
    """Writes the config file, and makes the next use of `config` read it."""

    def write(content):
        path = tmp_path / "settings" / "config.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        config._loaded = None
        return path

    return write


@pytest.fixture
def product(tmp_path):
    return Product(tmp_path)
