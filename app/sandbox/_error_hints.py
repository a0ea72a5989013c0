"""After an error in the agent's Python, names what does exist. It runs there, and imports nothing of ours."""

import importlib.util
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

_MAX_LISTED = 30
_MAX_FOLDERS = 500
_USUAL_IMPORTS = {
    "pd": "import pandas as pd",
    "np": "import numpy as np",
    "plt": "import matplotlib.pyplot as plt",
    "Path": "from pathlib import Path",
}


def hint_for(error: BaseException, namespace: dict[str, Any]) -> str:
    lines: Iterable[str] = ()
    if isinstance(error, FileNotFoundError) and error.filename:
        lines = _files_near(Path(error.filename))
    elif isinstance(error, NameError) and error.name:
        lines = [*_import_for(error.name)] or _set_aside_as(error.name, namespace)
    elif isinstance(error, KeyError | AttributeError):
        lines = _keys_in_use(error, namespace)
    elif isinstance(error, UnicodeDecodeError):
        lines = [f"The file is not in {error.encoding}: pass the encoding that it has."]
    return "".join(f"{line}\n" for line in islice(lines, 3))


def _files_near(missing: Path) -> Iterator[str]:
    if found := next(_files_named(missing.name), None):
        folder_name = found.parent.as_posix()
        yield f"Its path is {found.as_posix()}. Put the folder before each name: os.path.join({folder_name!r}, name)"
        return
    folder = next(parent for parent in (*missing.parents, Path()) if parent.is_dir())
    entries = islice((each for each in folder.iterdir() if not each.name.startswith(".")), 5_000)
    names = sorted(f"{each.name}/" if each.is_dir() else each.name for each in entries)
    near = get_close_matches(missing.name, names, 3)
    place = "the current folder" if folder == Path() else str(folder)
    yield f"In {place}: {_listed(dict.fromkeys([*near, *names])) or 'nothing'}."


def _files_named(name: str) -> Iterator[Path]:
    for folder, folders, files in islice(os.walk("."), _MAX_FOLDERS):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        if name in files:
            yield Path(folder, name)


def _import_for(name: str) -> Iterator[str]:
    if name in _USUAL_IMPORTS:
        yield f"Add: {_USUAL_IMPORTS[name]}"
    elif name in sys.stdlib_module_names and importlib.util.find_spec(name):
        yield f"Add: import {name}"


def _set_aside_as(name: str, namespace: dict[str, Any]) -> Iterator[str]:
    way = "before_undo"
    while isinstance(earlier := namespace.get("before_undo"), dict) and len(way) < 1000:
        if name in earlier:
            yield f"An undo set it aside, so it may be from undone work. It is in {way}[{name!r}]"
            return
        namespace, way = earlier, f"{way}['before_undo']"


def _keys_in_use(error: BaseException, namespace: dict[str, Any]) -> Iterator[str]:
    """Of the tables and dicts that the failing code names, those on its failing line first."""
    frames = [each for each in traceback.walk_tb(error.__traceback__) if each[0].f_globals is namespace]
    if not frames:
        return
    frame, number = frames[-1]
    line = traceback.StackSummary.extract(iter([(frame, number)]))[0].line or ""
    values = namespace | frame.f_locals
    used = [name for name in (*frame.f_code.co_varnames, *frame.f_code.co_names) if name in values]
    for name in sorted(dict.fromkeys(used), key=lambda name: name not in line):
        value = values[name]
        if type(value).__name__ == "DataFrame":
            yield f"The columns of {name} are: {_listed(map(repr, value.columns))}."
        elif isinstance(value, dict) and value and isinstance(error, KeyError) and name in line:
            yield f"The keys of {name} are: {_listed(map(repr, value))}."


def _listed(items: Iterable[str]) -> str:
    first = [item[:80] for item in islice(items, _MAX_LISTED + 1)]
    return ", ".join(first if len(first) <= _MAX_LISTED else [*first[:_MAX_LISTED], "and more"])
