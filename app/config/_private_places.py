"""The places that the agent's tools and code may not see, and those outside the workspace that they may read."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .._disk import expanded
from ._config import config
from ._locations import PROJECT_CONFIG, home_dotfiles, home_folder, trust_folder, user_config_file
from ._trust import planted_link

SHIPPED_SUITES = Path(__file__).parent.parent / "eval" / "suites"
_HIDDEN = "SUREHAND_HIDDEN_PLACES"


def settings_files() -> list[Path]:
    """Those that a start in this folder may read, whether or not they exist."""
    configs = {config.path, PROJECT_CONFIG, user_config_file()}
    return [file for path in configs if path for file in (path, path.with_name("mcp.json"))]


def private_places() -> list[Path]:
    """Skills are among them and among the shared places too, which leaves them readable but not writable."""
    logins = [expanded(folder)] if (folder := config.browser_config.user_data_dir) else []
    answers = [SHIPPED_SUITES, *json.loads(os.environ.get(_HIDDEN, "[]"))]
    places = (*settings_files(), home_folder(), trust_folder(), *logins, *home_dotfiles(), *_skill_places(), *answers)
    linked = [undos] if os.path.islink(undos := home_folder() / "undo") else []  # noqa: PTH114 (it never raises)
    return [Path(os.path.realpath(place)) for place in (*places, *linked)]


@contextmanager
def hiding(places: Iterable[Path]) -> Iterator[None]:
    """Makes more places private. They travel in the environment, so that worker processes hide them too."""
    before = os.environ.get(_HIDDEN, "[]")
    os.environ[_HIDDEN] = json.dumps([*json.loads(before), *map(str, places)])
    try:
        yield
    finally:
        os.environ[_HIDDEN] = before


def shared_places() -> list[Path]:
    """Folders outside the workspace that the user has opened for reading."""
    named = map(expanded, config.sandbox.readable)
    return [folder.resolve() for folder in named if not planted_link(folder)] + _skill_places()


def skill_roots() -> list[Path]:
    """The folders that hold skills, the strongest first."""
    named = [expanded(folder).absolute() for folder in config.skills.folders]
    shared_with_other_agents = [folder for folder in [expanded("~/.agents/skills")] if skill_files(folder)]
    return list(dict.fromkeys([home_folder() / "skills", *named, *shared_with_other_agents]))


def skill_files(root: Path) -> list[Path]:
    """The SKILL.md of each folder in the root, or the root's own if it is one skill itself."""
    if own := _skill_file(root):
        return [own]
    return [file for name in _listing(root) if not name.startswith(".") and (file := _skill_file(root / name))]


def _skill_places() -> list[Path]:
    """The roots, and the folders that skills in them are links to."""
    places = []
    # Code in the sandbox could make a missing root in its workspace a link, to have any folder opened.
    for root in filter(os.path.isdir, skill_roots()):
        if not planted_link(root):
            real = root.resolve()
            folders = [file.parent.resolve() for file in skill_files(root) if not planted_link(file.parent)]
            if folders or real == root:
                places += [real, *(folder for folder in folders if not folder.is_relative_to(real))]
    return places


def _skill_file(folder: Path) -> Path | None:
    return next((folder / name for name in _listing(folder) if name.lower() == "skill.md"), None)


def _listing(folder: Path) -> list[str]:
    try:
        return sorted(path.name for path in folder.iterdir())
    except OSError:
        return []
