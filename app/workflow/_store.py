"""A workflow's versions and cases, in SUREHAND_HOME/workflow-store. The workflow's file stands without them."""

import filecmp
import hashlib
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal, Self, TypeVar

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from .._disk import expanded, write_atomically
from ..config import home_folder
from ..exceptions import ConfigError
from ._format import Workflow

MAX_CASES, MAX_CASE_BYTES = 24, 500_000_000


class _Stored(BaseModel, defer_build=True):
    format: Literal[1] = 1


class _Location(_Stored):
    path: str
    copies: list[str] = []
    """Where else it has been saved under the same id."""


class Version(_Stored):
    number: int
    time: float
    note: str
    text: str


class CaseFacts(_Stored):
    values: dict[str, str]
    day: date
    answer: str = ""
    time: float = 0


S = TypeVar("S", bound=_Stored)


@dataclass(frozen=True)
class Case:
    """An accepted run: the folder `inputs` has what it read, and `outputs` what it made."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def facts(self) -> CaseFacts:
        return _read(CaseFacts, self.folder / "case.json")

    def has_read(self, paths: Iterable[Path]) -> list[Path]:
        """Those of these files that have the content of one of its inputs, under any name."""
        by_size = defaultdict(list)
        for kept in filter(Path.is_file, (self.folder / "inputs").rglob("*")):
            by_size[kept.stat().st_size].append(kept)
        return [path for path in paths if any(filecmp.cmp(kept, path, False) for kept in by_size[path.stat().st_size])]

    def files(self, part: Literal["inputs", "outputs"]) -> dict[str, bytes]:
        paths = sorted(path for path in (self.folder / part).rglob("*") if path.is_file())
        return {path.relative_to(self.folder / part).as_posix(): path.read_bytes() for path in paths}


@dataclass(frozen=True)
class WorkflowStore:
    folder: Path

    @classmethod
    def of(cls, workflow: Workflow | None, path: Path) -> Self:
        """A workflow with no id is known by its path."""
        by_path = hashlib.sha256(bytes(expanded(path).resolve())).hexdigest()[:12]
        return cls(home_folder() / "workflow-store" / ((workflow and workflow.id) or by_path))

    @classmethod
    def all(cls) -> list[Self]:
        return [cls(path.parent) for path in sorted((home_folder() / "workflow-store").glob("*/location.json"))]

    @property
    def path(self) -> Path | None:
        """Where the workflow's file was last saved."""
        return next(iter(self.paths), None)

    @property
    def paths(self) -> list[Path]:
        """With the earlier places that still have a file."""
        if not (location := self.folder / "location.json").exists():
            return []
        known = _read(_Location, location)
        return [Path(known.path), *(Path(copy) for copy in known.copies if os.path.exists(copy))]  # noqa: PTH110

    def lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock", is_singleton=True)

    def versions(self) -> list[Version]:
        return sorted((_read(Version, path) for path in self.folder.glob("versions/*.json")), key=lambda v: v.number)

    def save(self, path: Path, text: str, note: str, old_text: str | None) -> Version:
        """Writes the file. `old_text`, what it held until now, becomes a version first if it is not the latest."""
        with self.lock():
            if old_text is not None:
                self._add_version(old_text, "Edited by hand." if self.versions() else "The file as it was before.")
            try:
                write_atomically(path, text.encode(errors="replace"))
            except OSError as error:
                raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
            copies = [str(other) for other in self.paths if other != path.absolute()]
            _write(self.folder / "location.json", _Location(path=str(path.absolute()), copies=copies))
            return self._add_version(text, note)

    def _add_version(self, text: str, note: str) -> Version:
        latest = next(reversed(self.versions()), None)
        if latest and latest.text.strip().splitlines() == text.strip().splitlines():
            return latest
        version = Version(number=latest.number + 1 if latest else 1, time=time.time(), note=note, text=text)
        _write(self.folder / "versions" / f"{version.number}.json", version)
        return version

    def cases(self) -> list[Case]:
        """The oldest first."""
        cases = [Case(path.parent) for path in self.folder.glob("cases/*/case.json")]
        return sorted(cases, key=lambda case: case.facts.time)

    def keep_case(self, name: str, facts: CaseFacts, inputs: dict[str, bytes], outputs: dict[str, bytes]) -> bool:
        """False if it is too large. Beyond `MAX_CASES`, the oldest but the first makes room."""
        if sum(map(len, [*inputs.values(), *outputs.values()])) > MAX_CASE_BYTES:
            return False
        with self.lock():
            case = Case(self.folder / "cases" / name)
            self.delete_cases([case])
            for part, files in (("inputs", inputs), ("outputs", outputs)):
                for file, data in files.items():
                    (path := case.folder / part / file).parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(data)
            _write(case.folder / "case.json", facts.model_copy(update={"time": time.time()}))  # last: now it counts
            self.delete_cases(self.cases()[1 : 1 - MAX_CASES])
        return True

    def delete_cases(self, cases: Iterable[Case]) -> None:
        for case in cases:
            (case.folder / "case.json").unlink(missing_ok=True)
            if case.folder.exists():
                shutil.rmtree(case.folder)

    def delete(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)


def _read(kind: type[S], path: Path) -> S:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValidationError:
        raise ConfigError(f"{path} is damaged, or from a later Surehand. Upgrade Surehand, or delete it.") from None


def _write(path: Path, stored: _Stored) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, stored.model_dump_json(indent=1).encode(errors="replace"), 0o600)
