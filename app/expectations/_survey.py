"""Reads the files of one run, and pools the tables that have the same columns."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, count, islice
from pathlib import Path, PurePosixPath

from ..datasets import MAIL_HEADER, MAIL_KINDS, TABLE_KINDS, Cell, Table, mail_row, read_data
from ..sandbox import is_isolated
from ..workflow import Workflow, files_at, filled, periods_in
from ._misfits import misfits
from ._pool import Pool, Span

MAX_TABLE_FILES, _MAX_MAIL_BYTES = 200, 50_000_000
_MAIL = "e-mails"


@dataclass
class Survey:
    name: str
    """The file, the folder or the pattern."""
    periods: dict[str, Span]
    files: dict[str, Path] = field(default_factory=dict)
    oddities: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The files that have each."""
    pools: list[Pool] = field(default_factory=list)
    real_names: dict[str, str] = field(default_factory=dict)

    def add(self, path: Path, name: str, digests: dict[bytes, str], is_alone: bool) -> None:
        self.files[name] = path
        with path.open("rb") as file:
            digest, size = hashlib.file_digest(file, "sha256").digest(), file.tell()
        kind = path.suffix.lower()
        if not size:
            self.oddities["empty file"].append(name)
        elif digest in digests:
            self.oddities["same file twice"] += [digests[digest], name]
        digests.setdefault(digest, name)
        if kind in MAIL_KINDS and not is_alone and size < _MAX_MAIL_BYTES and (row := mail_row(path.read_bytes())):
            self._add_mail(row)
        if not size or len(self.real_names) >= MAX_TABLE_FILES or kind not in (*TABLE_KINDS, ".log"):
            return
        if not (tables := _tables_in(path)):
            self.oddities["no table"].append(name)
        for table in tables:
            has_twins = sum(set(other.header) == set(table.header) for other in tables) > 1
            parts = ["" if is_alone else _lasting(name), _lasting(table.sheet) if has_twins else ""]
            label = " ".join(filter(None, parts))
            pool = next((pool for pool in self.pools if set(pool.header) == set(table.header)), None)
            if not pool:
                self.pools.append(pool := Pool(table.header))
            label = _numbered(label, pool.tables)
            if has_twins:
                self.oddities["sheets alike"].append(name)
            pool.tables[label] = table
            self.real_names[label] = f"{name}, sheet {table.sheet}," if has_twins else name

    def _add_mail(self, row: list[Cell]) -> None:
        if _MAIL not in self.real_names:
            self.pools.append(Pool(MAIL_HEADER, {_MAIL: Table(MAIL_HEADER, [])}))
            self.real_names[_MAIL] = self.name
        next(pool for pool in self.pools if _MAIL in pool.tables).tables[_MAIL].rows.append(row)

    @property
    def labels(self) -> set[str]:
        """The lasting names of its tables and of its files."""
        of_files: set[str] = set()
        for name in islice(self.files, MAX_TABLE_FILES):
            of_files.add(_numbered(_lasting(name), of_files))
        return of_files | self.real_names.keys()

    def compare_files(self, known: Container[str]) -> None:
        """Notes the files that do not fit with the others."""
        for oddity, table, detail in misfits(self.pools, self.periods.values(), known):
            name = self.real_names[table]
            if oddity != "same figures twice" or name not in self.oddities.get("same file twice", ()):
                self.oddities[oddity].append(f"{name} ({detail})" if detail else name)


def _tables_in(path: Path) -> list[Table]:
    if path.suffix.lower() == ".log":
        with path.open("rb") as lines:
            return [Table([], [], unread=sum(1 for _ in lines))]
    file = read_data(path.read_bytes(), path.name)
    return file.tables if file else []


def _numbered(label: str, taken: Container[str]) -> str:
    labels = chain([label], (f"{label} ({number})" for number in count(2)))
    return next(each for each in labels if each not in taken)


def _lasting(name: str) -> str:
    for mention in periods_in(name, date.today(), any_case=True):
        name = name.replace(mention.text, "#")
    return re.sub(r"\d{5,}", "#", name)


def surveys_of(
    workflow: Workflow, keys: Iterable[str], values: Mapping[str, str], workspace: Path
) -> dict[str, Survey]:
    """A key is an input's name, or a file name or pattern. This blocks."""
    periods = {
        name: (date.fromisoformat(values[f"{name}_start"]), date.fromisoformat(values[f"{name}_end"]))
        for name, each in workflow.inputs.items()
        if each.type == "period"
    }
    surveys = {}
    for key in keys:
        value = values[key] if key in workflow.inputs else filled(key, values, "[expect]")
        surveys[key] = survey = Survey(value, periods)
        base, digests = workspace / value, dict[bytes, str]()
        for path in files_to_read(workspace, value):
            inside = base if base.is_dir() else workspace
            name = path.relative_to(inside).as_posix() if path.is_relative_to(inside) else path.name
            try:
                survey.add(path, name, digests, is_alone=path == base)
            except OSError:
                survey.oddities["unreadable file"].append(name)
        survey.compare_files({"", *(workflow.expect[key].names if key in workflow.expect else survey.real_names)})
    return surveys


def files_to_read(workspace: Path, value: str) -> list[Path]:
    """Sandboxed code could plant a link, to have a file that it cannot see quoted in a warning or sent to a model."""
    paths, root = files_at(workspace, value), workspace.resolve()
    leaving = {path for path in paths if path.is_relative_to(workspace) and not path.resolve().is_relative_to(root)}
    return [path for path in paths if path not in leaving] if leaving and is_isolated() else paths


def kind_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
